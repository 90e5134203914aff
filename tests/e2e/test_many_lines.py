"""The lines of one write share commits, and still run in order and stop at the first failure."""

import os

import pytest

from harness import spec, wait_until
from harness.scheduler import read_record, refusal, run_healthy

IDLE = spec()


@pytest.fixture(params=["leader", "standby"])
def sender(request, cluster):
    leader = cluster.add_mount()
    return leader if request.param == "leader" else cluster.add_mount()


def stage_all(mount, names, ini=IDLE):
    for name in names:
        mount.stage(name, ini)
    return "\n".join(f"submit {name}" for name in names)


def commands(mount):
    return [f"{event['event']} {event['topology']}" for event in mount.events() if "user" in event]


def test_many_lines_take_few_commits(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor()
    for sender in mount, cluster.add_mount():
        sender.submit(sender.name, IDLE)
        sender.wait(sender.name, "deployed")
        client = cluster.client()
        before = read_record(client, f"{cluster.root}/head")["commit"]
        lines = 150 * [f"deactivate {sender.name}", f"activate {sender.name}"]
        outcome = sender.control("\r\n\n# next\n".join(lines))
        assert outcome.startswith(f"ok: activate {sender.name}")
        assert read_record(client, f"{cluster.root}/head")["commit"] - before < 30
        assert commands(sender)[-300:] == lines


def test_a_refusal_stops_the_lines_after_it(cluster, sender):
    cluster.add_supervisor(slots=8)
    wait_until(lambda: sender.list("supervisors"))
    first, second = stage_all(sender, "abc"), stage_all(sender, "de")
    number, outcome = refusal(sender, f"{first}\nkill nothing\n{second}")
    assert number == "ENOENT" and outcome.startswith("error: kill nothing: no topology is named")
    assert commands(sender) == ["submit a", "submit b", "submit c"]
    assert sender.list("inbox") == ["d.ini", "e.ini"]


def test_a_line_sees_what_the_lines_before_it_did(cluster, sender):
    cluster.add_supervisor()
    wait_until(lambda: sender.list("supervisors"))
    sender.submit("web", IDLE)
    sender.stage("web", IDLE)
    assert sender.control("kill web 0\nsubmit web\ndeactivate web").startswith("ok: deactivate web")
    assert sender.status("web") == "inactive"

    sender.stage("once", IDLE)
    number, outcome = refusal(sender, "submit a --from once\nsubmit b --from once")
    assert number == "ENOENT" and outcome.startswith("error: submit b --from once")
    assert sender.list("topologies") == ["a", "web"]


def test_a_signal_is_ordered_before_the_next_line_kills(cluster, sender):
    node = cluster.add_supervisor()
    wait_until(lambda: sender.list("supervisors"))
    run_healthy(sender, "web", IDLE)
    node.stop()
    before = read_record(cluster.client(), f"{cluster.root}/head")["commit"]
    sender.control("signal web USR1\nkill web 0")
    entry = cluster.client().get(f"{cluster.root}/journal/{before + 1:012}")[0]
    assert b"USR1" in entry and b'"kill"' not in entry


def test_each_line_s_warnings_are_kept_in_order(cluster, sender):
    cluster.add_supervisor()
    wait_until(lambda: sender.list("supervisors"))
    # The mount warns of the first and the last, and the leader of the second.
    sender.stage("a", spec(env={"A": '"quoted"'}))
    sender.stage("b", spec(where="gpu"))
    sender.stage("c", spec(env={"C": '"quoted"'}))
    one_by_one = [line for name in "abc"
                  for line in sender.control(f"submit {name} --dry-run").splitlines()
                  if line.startswith("warning:")]
    assert len(one_by_one) == 3
    assert sender.control("submit a\nsubmit b\nsubmit c").splitlines()[1:] == one_by_one


def test_a_dry_run_and_a_package_take_their_turn(cluster, sender):
    cluster.add_supervisor()
    wait_until(lambda: sender.list("supervisors"))
    stage_all(sender, "ac")
    sender.stage("linked", IDLE, {"file": b"x"})
    os.symlink("file", sender / "inbox/linked/link")
    sender.control("submit a\nkill a --dry-run\nsubmit linked\nsubmit c")
    assert commands(sender) == ["submit a", "submit linked", "submit c"]
    assert sender.list("inbox") == []


def test_an_unknown_outcome_names_the_lines_that_share_it(lone_cluster):
    mount = lone_cluster.add_mount(command_timeout=1)
    mount.submit("web", IDLE)
    lone_cluster.zookeeper.freeze()
    try:
        number, outcome = refusal(mount, "deactivate web\nactivate web\nkill web")
    finally:
        lone_cluster.zookeeper.thaw()
    assert number == "ETIMEDOUT" and outcome.startswith("error: deactivate web: ")
    assert outcome.splitlines()[1].endswith("may have run after it: 2")
