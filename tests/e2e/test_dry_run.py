"""--dry-run: it changes nothing, and it says what the real command then does."""

import errno
import json
import os
import random
import re

import pytest
from harness import fails_with, spec, wait_equal, wait_until
from harness.formats import parse_logfmt
from harness.scheduler import catch_up, refusal, report_1000_slots, role, walk

DRY = "dry run, nothing was done"


def quick(**keys):
    return spec(**{"stable_after": 0.05, "max_unavailable": 4, **keys})


def stored(cluster):
    """Every node with its version, but for those that carry answers and reports."""
    client = cluster.client()
    paths = [path for path in walk(client, cluster.root)
             if not re.match("/(journal|head|(parts-of-)?reports|requests)",
                             path.removeprefix(cluster.root))]
    return {path: getattr(client.exists(path), "version", None) for path in paths}


def placements(mount):
    return {(topology["name"], worker["worker"]): (worker["supervisor"], worker["generation"])
            for topology in mount.json("index.json") for worker in topology["workers"]}


def actions(before, after):
    def action(old, new):
        if not old or not new:
            return "stop" if old else "start"
        return "move" if old[0] != new[0] else "replace"

    return {key: action(before.get(key), after.get(key))
            for key in {*before, *after} if before.get(key) != after.get(key)}


def foretold(outcome, name):
    lines = [line + "\n" for line in outcome.splitlines() if line.startswith("worker=")]
    return {(line.get("topology", name), int(line["worker"])): line["action"]
            for line in parse_logfmt("".join(lines))}


def settle(mount):
    """Waits until no rollout or drain has more to do."""
    def is_settled(topology):
        return (topology["rollout"] != "running" and topology["workers-surging"] == 0
                and all(worker["state"] == "running" for worker in topology["workers"]))

    wait_until(lambda: all(map(is_settled, mount.json("index.json"))))


def agree(mount, command, **wanted):
    """Runs the command dry and then for real. `wanted` has the workers of each action."""
    name = command.split()[1]
    before = placements(mount)
    dry = mount.control(f"{command} --dry-run")
    assert placements(mount) == before
    real = mount.control(command)
    assert dry.splitlines()[0].replace(f": {DRY}", "") == real.splitlines()[0]
    told = foretold(dry, name)
    assert sorted((action, key[1]) for key, action in told.items()) == sorted(
        (action, worker) for action, workers in wanted.items() for worker in workers)
    wait_equal(lambda: actions(before, placements(mount)), told)
    settle(mount)
    assert actions(before, placements(mount)) == told
    return dry


@pytest.fixture(scope="module")
def mounts(shared_cluster):
    """The leader, and a standby."""
    store = shared_cluster.make_folder("store", 0o700)
    both = [shared_cluster.add_mount(store=store), shared_cluster.add_mount(store=store)]
    shared_cluster.add_supervisor(slots=16, store=store)
    return both


@pytest.fixture(params=["leader", "standby"])
def either(mounts, request):
    [mount] = [each for each in mounts if role(each) == request.param]
    yield mount
    for name in mount.list("topologies"):
        mount.control(f"kill {name} 0")


pytestmark = pytest.mark.xdist_group("dry_run")


def test_each_verb_of_a_topology_does_what_its_dry_run_said(either):
    mount = either
    mount.stage("web", quick(workers=2))
    agree(mount, "submit web", start=[0, 1])
    mount.wait("web", "deployed")
    agree(mount, "deactivate web")
    agree(mount, "activate web")
    agree(mount, "scale web 3", start=[2])
    agree(mount, "restart web 1", replace=[1])
    agree(mount, "restart web", replace=[0, 1, 2])

    mount.stage("web", quick(workers=4))
    assert "\ndiffers: workers\n" in agree(mount, "apply web", start=[3])
    mount.stage("web", quick(workers=4))
    assert "\n" not in agree(mount, "apply web")
    mount.stage("web", quick(workers=2, max_surge=2), {"data": "1"})
    assert "\ndiffers: files, max-surge, workers\n" in agree(mount, "apply web", replace=[0, 1],
                                                             stop=[2, 3])
    agree(mount, "restart web 0", replace=[0])
    assert "\ndiffers: files, max-surge, workers\n" in agree(mount, "rollback web", replace=[0, 1],
                                                             start=[2, 3])
    assert "\ndiffers: workers\n" in agree(mount, "rollback web 1", stop=[2, 3])
    agree(mount, "rebalance web 0.05 -n 3", start=[2])
    agree(mount, "scale web 0", stop=[0, 1, 2])
    agree(mount, "scale web 1", start=[0])
    agree(mount, "kill web 0.05", stop=[0])


def test_a_new_count_replaces_the_workers_whose_executors_change(either):
    either.submit("split", quick(workers=2, executors={"count": 4}))
    either.wait("split", "deployed")
    agree(either, "rebalance split 0 -n 1", replace=[0], stop=[1])
    either.stage("split", quick(workers=2, executors={"count": 2}, tasks={"count": 4}))
    assert "differs: [executors] count, [tasks] count" in agree(either, "apply split", replace=[0])


def test_promote_lists_the_workers_that_the_canaries_left(either):
    keys = {"workers": 3, "canary": 1, "promote": "manual"}
    either.submit("web", quick(**keys))
    either.wait("web", "deployed")
    either.stage("web", quick(command="sleep 999", **keys))
    dry = either.control("apply web --dry-run")
    assert 'canaries: 1, and the rest after "promote"' in dry and len(foretold(dry, "web")) == 3
    either.control("apply web")
    either.wait("web", "canary")
    agree(either, "promote web", replace=[1, 2])


def test_a_supervisors_verbs_do_what_their_dry_runs_said(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor("node1", slots=3)
    mount.submit("a", quick(workers=2))
    mount.submit("b", quick(workers=1, max_surge=1))
    node2 = cluster.add_supervisor("node2", slots=3)
    settle(mount)
    assert "worker=0 action=move topology=b" in agree(mount, "drain node1 0", move=[0, 1, 0])
    mount.wait_supervisor("node1", "drained")
    agree(mount, "scale b 2")
    agree(mount, "resume node1", start=[1])
    mount.control("kill a 0")
    node2.stop()
    wait_until(lambda: mount.pairs("supervisors/node2/info")["reason"].startswith("away"))
    agree(mount, "forget node2", move=[0])


def test_it_gets_the_errno_of_the_real_command(either):
    either.submit("web", quick(executors={"count": 2}))
    either.submit("doomed", quick())
    either.control("kill doomed 100")
    either.stage("web", quick(executors={"count": 3}))
    either.stage("bad", "worker = 1\n")
    for command, wanted in {
        "submit web": "EEXIST", "submit bad": "EINVAL", "submit absent": "ENOENT",
        "apply web": "EINVAL", "activate doomed": "EBUSY", "deactivate absent": "ENOENT",
        "rebalance web -e absent=1": "EINVAL", "kill absent": "ENOENT", "rollback web": "EINVAL",
        "scale web 1001": "EFBIG", "restart web 7": "EINVAL", "promote web": "EBUSY",
        "drain node1": "ENOSPC", "resume absent": "ENOENT", "forget node1": "EBUSY",
        "upgrade-format 3": errno.errorcode[errno.EOPNOTSUPP],
    }.items():
        assert refusal(either, f"{command} --dry-run")[0] == refusal(either, command)[0] == wanted


def test_an_option_that_lacks_its_value_does_not_swallow_it(either):
    either.submit("web", quick())
    with fails_with(errno.EINVAL, "--reason needs a value"):
        either.control("kill web 0 --reason --dry-run")
    assert either.status("web") == "active"


def test_it_leaves_no_trace_and_shows_no_secret(shared_cluster, either):
    either.submit("web", quick(env={"TOKEN": "old-secret", "SAME": "1"}))
    either.wait("web", "deployed")
    wait_until(lambda: either.events(event="health", to="healthy", topology="web"))
    client = shared_cluster.client()
    for folder in ("specs", "files"):
        wait_until(lambda: len(client.get_children(f"{shared_cluster.root}/{folder}")) == 1,
                   "the cleanup of the earlier tests' topologies")
    # Its commit carries whatever the leader still had to write.
    refusal(either, "activate absent")

    def traces():
        counts = [line for line in either.read("metrics").splitlines() if "commands_total" in line]
        return (stored(shared_cluster), counts, either.read("events"), either.read("audit"),
                either.cluster_info()["seq"], os.listdir(either.settings["store"]))

    either.stage("web", quick(env={"TOKEN": "new-secret", "SAME": "1", "Added": "more-secret"}),
                 {"model": random.Random(1).randbytes(600_000)})
    before = traces()
    outcome = either.control("apply --dry-run", "topologies/web")
    assert outcome == (f"ok: apply web: {DRY}: rolling out version 2\n"
                       "differs: files, [env] Added, [env] TOKEN\nworker=0 action=replace")
    for command in ("submit other --from web", "kill web 0", "rebalance web 0 -n 2", "restart web",
                    "drain node1 --force", "deactivate web", "upgrade-format 2"):
        assert DRY in either.control(f"{command} --dry-run")
    assert DRY in either.control("drain --force --dry-run", "supervisors/node1")
    refusal(either, "kill absent --dry-run")
    assert traces() == before
    assert either.list("inbox/web") == ["model", "topology.ini"]
    either.cluster.run("rm -r inbox/web", cwd=either.path)


def test_late_refusals_and_a_long_list(cluster):
    leader = cluster.add_mount(heartbeat_timeout=600)
    standby = cluster.add_mount(heartbeat_timeout=600, store=cluster.folder / "absent")
    report_1000_slots(cluster)
    wait_until(lambda: standby.list("supervisors"))

    standby.stage("many", quick(workers=1000))
    lines = standby.control("submit many --dry-run").splitlines()
    assert lines[1:] == [*(f"worker={n} action=start" for n in range(50)), "workers: and 950 more"]

    every_limit = quick(workers=1000, executors={f"c{number:031}": 1000 for number in range(10)},
                        env={"PADDING": "\1" * 60_000})
    large = {"model": random.Random(1).randbytes(600_000)}
    for mount, name, ini, files, wanted, words in [
        (standby, "heavy", every_limit, {"data": bytes(500 << 10)}, "EFBIG", "928 KiB"),
        (leader, "large", quick(), large, "EFBIG", "store"),
        (standby, "large", quick(), large, "EROFS", "no such folder"),
    ]:
        mount.stage(name, ini, files)
        for command in (f"submit {name} --dry-run", f"submit {name}"):
            number, outcome = refusal(mount, command)
            assert number == wanted and words in outcome


def test_a_leader_that_lacks_it_never_gets_it(cluster):
    leader = cluster.add_mount()
    leader.submit("web", quick())
    client = cluster.client()
    path = f"{cluster.root}/elected"
    described = json.loads(client.get(path)[0])
    assert described.pop("dry-run")
    client.set(path, json.dumps(described).encode())
    observer = cluster.add_mount(observer=True)
    catch_up(observer, leader)
    with fails_with(errno.EOPNOTSUPP, "no --dry-run"):
        observer.control("kill web 0 --dry-run")
    assert leader.status("web") == "active"
