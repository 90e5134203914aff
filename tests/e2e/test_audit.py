"""What a mount that was not there can still learn from `events`, and what `audit` keeps."""

import pytest

from harness import parse_logfmt, spec, wait_equal
from harness.scheduler import catch_up, refusal


def commands(mount):
    return [event for event in mount.events() if "user" in event]


@pytest.mark.timeout(300)
def test_the_events_of_commands_outlast_the_journal_until_audit_retention(cluster):
    client = cluster.client()
    leader = cluster.add_mount()
    sleeper = cluster.add_mount(observer=True)
    leader.submit("old", spec())
    catch_up(sleeper, leader)
    sleeper.freeze()
    leader.control("kill old 0 --reason missed")
    leader.submit("new", spec())
    # More commits than the journal keeps. A refusal is a commit with no event.
    for _ in range(1020):
        refusal(leader, "kill nothing")
    wait_equal(lambda: len(client.get_children(f"{cluster.root}/journal")), 1000)

    sleeper.thaw()
    wait_equal(lambda: sleeper.list("topologies"), ["new"])
    assert len(sleeper.events(event="resync")) == 1
    assert commands(sleeper) == commands(cluster.add_mount(observer=True)) == commands(leader)
    assert [event["event"] for event in commands(sleeper)] == ["submit", "kill", "submit"]

    leader.restart(audit_retention=0.1)
    wait_equal(lambda: client.get_children(f"{cluster.root}/audit"), [])
    fresh = cluster.add_mount(observer=True)
    assert commands(fresh) == [] and fresh.list("topologies") == ["new"]
    wait_equal(lambda: leader.read("audit"), "")


def test_audit_keeps_a_command_that_has_rotated_out_of_events(cluster):
    leader = cluster.add_mount()
    observer = cluster.add_mount(observer=True)
    leader.submit("web", spec())
    leader.control("kill web 0 --reason wanted")
    leader.submit("noisy", spec())
    # Over 8 MB of events, which is two rotations.
    for _ in range(70):
        leader.control("\n".join(30 * [f"activate noisy --reason {4000 * '.'}"]))

    catch_up(observer, leader)
    assert "wanted" not in observer.read("events") + observer.read("events.1")
    audit = observer.read("audit")
    assert [event["event"] for event in parse_logfmt(audit[:audit.index("topology=noisy")])] == [
        "submit", "kill", "remove"]
    assert audit == cluster.add_mount(observer=True).read("audit")
