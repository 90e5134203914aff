"""A topology's life, typed into both shells."""

import json
import time

import pytest

from harness import crashing, is_alive, spec, stays, wait_equal, wait_until
from harness.scheduler import (all_alive, hosts, pids, read_chained, refusal, run_healthy,
                               wait_dead, wait_healthy_on, walk)

both_shells = pytest.mark.parametrize("shell", ["bash", "dash"])

LIFE = r"""
set -e
is() { [ "$1" = "$2" ] || { echo "got \"$1\", not \"$2\"" >&2; exit 1; }; }
refused() { if echo "$1" > $t/control 2>/dev/null; then exit 1; fi; grep -q "$2" $t/control; }
await() { timeout 30 cat "wait/topologies/$name/$1" > /dev/null; }
t=topologies/$name

printf '%s' "$ini" > "inbox/$name.ini"
echo "submit $name --inactive" > control;   is "$(cat $t/status)" inactive
echo activate > $t/control;                 is "$(cat $t/status)" active
echo activate > $t/control;                 is "$(cat $t/status)" active
await healthy
echo deactivate > $t/control;               is "$(cat $t/status)" inactive
echo "INACTIVATE $name" > control;          is "$(cat $t/status)" inactive

echo "rebalance 0 -n 3 -e count=4" > $t/control
is "$(grep -c . $t/assignment)" 3
is "$(grep -o count: $t/assignment | wc -l)" 4
is "$(cat $t/status)" inactive
await healthy

printf 'activate\nscale 2\nrestart\n' > $t/control
await deployed
printf '# another\n%s' "$ini" > "inbox/$name.ini"
echo "apply $name" > control;               await deployed
echo rollback > $t/control;                 await deployed
is "$(grep -c rollout=done $t/versions)" 3

echo "rebalance 1h" > $t/control;           is "$(cat $t/status)" rebalancing
refused activate "is rebalancing"
echo "kill 1h" > $t/control;                is "$(cat $t/status)" killed
refused "rebalance 0" "is killed"
echo "kill $name -w 0" > control
test ! -e $t
"""


@pytest.fixture(scope="module")
def mount(shared_cluster):
    started = shared_cluster.add_mount()
    shared_cluster.add_supervisor("node1", slots=32)
    return started


@pytest.fixture
def name(request):
    """No other test of the shared cluster has it."""
    return "".join(letter if letter.isalnum() else "_" for letter in request.node.name)[-60:]


def status_file(cluster, pid):
    with open(cluster.supervisors[0].workers()[pid]["TOPOFS_STATUS_FILE"]) as file:
        return file.read().strip()


@both_shells
def test_every_verb_from_a_shell(shared_cluster, mount, name, shell):
    ini = spec(executors={"count": 2}, tasks={"count": 8}, stable_after=0.1)
    shared_cluster.run(LIFE, shell=shell, cwd=mount.path, env={"name": name, "ini": ini})

    moves = [(event["event"], event["from"], event["to"])
             for event in mount.events(topology=name)
             if "from" in event and event["event"] != "health"]
    assert moves == [
        ("submit", "-", "inactive"), ("activate", "inactive", "active"),
        ("activate", "active", "active"), ("deactivate", "active", "inactive"),
        ("deactivate", "inactive", "inactive"), ("rebalance", "inactive", "rebalancing"),
        ("do-rebalance", "rebalancing", "inactive"), ("activate", "inactive", "active"),
        ("scale", "active", "active"), ("restart", "active", "active"),
        ("apply", "active", "active"), ("rollback", "active", "active"),
        ("rebalance", "active", "rebalancing"), ("kill", "rebalancing", "killed"),
        ("kill", "killed", "killed"), ("remove", "killed", "-")]
    wait_equal(lambda: shared_cluster.supervisors[0].worker_pids(name), [])


@pytest.mark.parametrize("command, status", [("rebalance 1h", "rebalancing"),
                                             ("kill 1h", "killed")])
def test_a_waiting_topology_takes_only_kill(shared_cluster, mount, name, command, status):
    [pid] = run_healthy(mount, name, spec())
    mount.control(command, f"topologies/{name}")
    mount.stage(name, spec("sleep 2000"))
    for verb in ("activate", "deactivate", "rebalance", "rollback", "restart", "apply"):
        code, outcome = refusal(mount, f"{verb} {name}")
        assert code == "EBUSY" and f"is {status}" in outcome, verb
    assert refusal(mount, f"scale {name} 2")[0] == "EBUSY"
    assert refusal(mount, f"submit {name}")[0] == "EEXIST"
    assert mount.status(name) == status
    assert 3500 < float(mount.info(name)["pending-secs"]) <= 3601
    wait_equal(lambda: status_file(shared_cluster, pid), status)


def test_a_refused_command_names_its_cause_and_changes_nothing(mount, name):
    before = run_healthy(mount, name, spec(executors={"count": 2}))
    mount.stage(name, spec(executors={"count": 3}))
    for command, wanted, cause in [
        ("explode NAME", "EINVAL", "explode"),
        ("kill NAME -5", "EINVAL", "-5"),
        ("kill NAME 31d", "EFBIG", "30"),
        ("kill NAME 30 junk", "EINVAL", "junk"),
        ("kill nothing", "ENOENT", "no topology is named nothing"),
        ("rebalance NAME -n 0", "EINVAL", "0"),
        ("rebalance NAME -n 1001", "EFBIG", "000"),
        ("rebalance NAME -e count=0", "EINVAL", "0"),
        ("rebalance NAME -n 2 -e cuont=2", "EINVAL", "it has count"),
        ("scale NAME -1", "EINVAL", "-1"),
        ("restart NAME 7", "EINVAL", "no worker 7"),
        ("rollback NAME", "EINVAL", "no earlier version"),
        ("rollback NAME 9", "EINVAL", "version 9"),
        ("submit NAME", "EEXIST", "already exists"),
        ("submit nothing", "ENOENT", "inbox"),
        ("apply NAME", "EINVAL", "tasks are fixed"),
        ("drain nobody", "ENOENT", "no supervisor"),
        ("forget node1", "EBUSY", "still reporting"),
    ]:
        command = command.replace("NAME", name)
        code, outcome = refusal(mount, command)
        assert code == wanted and cause in outcome.removeprefix(f"error: {command}"), outcome
    assert [event["event"] for event in mount.events(topology=name) if "user" in event] == [
        "submit"]
    assert mount.status(name) == "active" and pids(mount, name) == before
    assert f"{name}.ini" in mount.list("inbox")


@pytest.mark.parametrize("verb, end", [("kill", "removed"), ("rebalance", "active")])
def test_the_default_wait_is_message_timeout(mount, name, verb, end):
    run_healthy(mount, name, spec(message_timeout=0.7))
    began = time.monotonic()
    assert "in 0.7s" in mount.control(f"{verb} {name}").replace("700ms", "0.7s")
    mount.wait(name, end)
    assert time.monotonic() - began >= 0.7
    assert mount.events(topology=name, event=verb)[0]["wait"] == "0.7"


def test_a_second_kill_can_only_hasten_the_first(mount, name):
    mount.submit(name, spec())
    mount.control(f"kill {name} 1h")
    assert "earlier kill" in mount.control(f"kill {name} 2h")
    assert float(mount.info(name)["pending-secs"]) <= 3601
    mount.control(f"kill {name} 0")
    mount.wait(name, "removed")


def test_a_kill_drops_a_pending_rebalance(mount, name):
    before = run_healthy(mount, name, spec())
    mount.control(f"rebalance {name} 1 -n 2\nkill {name} 1h")
    stays(lambda: mount.status(name) == "killed", 1.3)
    assert not mount.events(topology=name, event="do-rebalance")
    assert pids(mount, name) == before


def test_a_rebalance_restarts_only_what_it_changes(mount, name):
    before = run_healthy(mount, name, spec(workers=2))
    mount.control(f"rebalance {name} 0 -n 3")
    mount.wait(name, "active")
    mount.wait(name, "healthy")
    assert len(pids(mount, name)) == 3 and pids(mount, name)[:2] == before


def test_a_program_that_does_not_exist_shows_in_health_reason_and_errors(mount, name):
    mount.submit(name, crashing("./no-such-program"))
    error = wait_until(lambda: mount.errors(name))[0]
    assert error["exit"] == "127" and "no-such-program" in error["output"]
    assert mount.health(name) == "down"
    reason = mount.json(f"topologies/{name}/info.json")["reason"]
    assert reason.startswith("crash-loop") and "command not found" in reason
    assert "no-such-program" not in reason, "info is for all to read, and a worker's output is not"
    mount.control(f"kill {name} 0")


def test_removal_leaves_nothing_in_zookeeper_or_on_the_host(shared_cluster, mount, name):
    client = shared_cluster.client()
    state_dir = shared_cluster.supervisors[0].state_dir
    script = '#!/bin/sh\ntest -e failed || { touch failed; exit 3; }\nexec sleep 1000\n'
    mount.submit(name, spec("./run"), {"run": script})
    wait_until(lambda: mount.errors(name))
    mount.wait(name, "healthy")
    workers, topology_id = pids(mount, name), mount.info(name)["id"]

    def folders():
        return {path.split("/")[2] for path in walk(client, shared_cluster.root)
                if topology_id in path}

    assert folders() == {"topologies", "assignments", "specs", "files", "errors"}
    assert (state_dir / "topologies" / topology_id).exists()
    mount.control(f"kill {name} 0")
    wait_dead(workers)
    wait_equal(folders, set())
    wait_until(lambda: not list(state_dir.rglob(f"*{topology_id}*")))
    for node in ("orders/node1", "reports/node1"):
        wait_until(lambda: topology_id not in str(read_chained(client, shared_cluster.root, node)))


def test_zookeepers_own_client_reads_the_records(shared_cluster, mount, name):
    run_healthy(mount, name, spec(), arguments="--inactive")
    topology_id = mount.info(name)["id"]
    nodes = [f"topologies/{topology_id}", f"assignments/{topology_id}", f"specs/{topology_id}.1",
             "supervisors/node1", "head"]
    commands = "".join(f"get {shared_cluster.root}/{node}\n" for node in nodes)
    done = shared_cluster.run(
        'printf %s "$commands" | /usr/share/zookeeper/bin/zkCli.sh -server "$address"',
        env={"commands": commands, "address": shared_cluster.zookeeper.address})
    topology, assignment, stored_spec, supervisor, head = (
        json.loads(line) for line in done.stdout.splitlines() if line.startswith("{"))
    assert (topology["name"], topology["status"]) == (name, "inactive")
    assert assignment["placements"][0]["port"] == int(mount.assignment(name)[0]["port"])
    assert stored_spec["text"] == spec()
    assert supervisor["id"] == "node1" and head["term"] == 1


def test_a_squeezed_topology_spreads_when_slots_come(cluster):
    mount = cluster.add_mount()
    assert "only 0 of 3" in mount.submit("web", spec(workers=3, executors={"count": 6}))
    assert mount.health("web") == "down" and "no-slots" in mount.info("web")["reason"]

    cluster.add_supervisor("node1", slots=1)
    wait_equal(lambda: mount.health("web"), "degraded")
    assert mount.assignment("web")[0]["executors"].count("count:") == 6
    assert "no-slots" in mount.info("web")["reason"]

    cluster.add_supervisor("node2", slots=2)
    wait_healthy_on(mount, "web", ["node1", "node2", "node2"])
    assert hosts(mount, "web")[0] == "node1"
    dealt = [worker["executors"].split(",") for worker in mount.assignment("web")]
    assert list(map(len, dealt)) == [2, 2, 2]
    assert sorted(sum(dealt, [])) == [f"count:{task}-{task}" for task in range(6)]


def test_a_removed_topologys_slot_goes_to_one_that_waits(cluster):
    mount = cluster.add_mount(monitor_interval="1h")
    cluster.add_supervisor(slots=1)
    [first] = run_healthy(mount, "first", spec())
    mount.submit("second", spec())
    mount.control("kill first 0")
    mount.wait("second", "healthy")
    assert not is_alive(first)


def test_only_a_rebalance_moves_workers_to_a_new_supervisor(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor("node1")
    before = run_healthy(mount, "web", spec(workers=2))
    cluster.add_supervisor("node2")
    stays(lambda: all_alive(before), 0.6)
    mount.control("rebalance web 0")
    wait_healthy_on(mount, "web", ["node1", "node2"])
    assert len(set(before) & set(pids(mount, "web"))) == 1


def test_waits_end_after_kill_9_of_the_daemon(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor()
    doomed = run_healthy(mount, "doomed", spec())
    kept = run_healthy(mount, "kept", spec())
    mount.control("kill doomed 2\nrebalance kept 2 -n 2")
    mount.kill()

    restarted = time.monotonic()
    mount.start()
    mount.wait("doomed", "removed")
    assert time.monotonic() - restarted >= 2, "a new daemon waits the whole delay again"
    wait_healthy_on(mount, "kept", ["node1", "node1"])
    assert mount.status("kept") == "active" and all_alive(kept)
    wait_dead(doomed)
