"""Labels, `each`, named ports, reservations, `move` and `usage`, with real supervisors."""

import os
import socket
import time

import pytest

from harness import is_alive, spec, stays, wait_equal, wait_until
from harness.scheduler import (all_alive, hosts, pids, power_off, refusal, run_healthy, wait_dead,
                               wait_healthy_on)

SLOW_TO_STOP = "trap '' TERM; exec sleep 1000"


@pytest.fixture
def mount(cluster):
    cluster.add_mount()
    return cluster.add_mount(observer=True)


def wait_reason(mount, name, reason):
    wait_equal(lambda: mount.info(name)["reason"], reason)


def test_workers_go_where_the_labels_match_and_follow_them(cluster, mount):
    node1 = cluster.add_supervisor("node1", labels="SSD zone=a")
    cluster.add_supervisor("node2", labels="ssd zone=b gpu")
    cluster.add_supervisor("node3", labels="zone=a")
    info = mount.pairs("supervisors/node1/info")
    assert info["labels"] == f"ssd zone=a id=node1 arch={os.uname().machine}"
    assert info["limits"] == "off" and info["memory"] == info["memory-free"] != "0"
    before = run_healthy(mount, "web", spec(workers=2, where="ssd zone=a,b !gpu"))
    assert hosts(mount, "web") == ["node1"] * 2

    cluster.add_supervisor("node4", labels="ssd zone=b")
    node1.restart(labels="zone=a")
    wait_healthy_on(mount, "web", ["node4"] * 2)
    wait_dead(before)
    assert len(mount.events(event="assign", cause="where")) == 2
    assert mount.events(event="supervisor-changed", supervisor="node1")


def test_a_worker_that_fits_nowhere_waits_and_counts_the_causes(cluster, mount):
    cluster.add_supervisor("node1")
    cluster.add_supervisor("node2")
    cluster.add_supervisor("node3", labels="ssd", memory="600M")
    assert "node3 has limits off" in mount.submit("first", spec(memory="100M", where="ssd"))
    causes = "no-host: of 3 supervisors, 2 lack ssd and 1 has under 512M free"
    assert f"warning: {causes}" in mount.submit("db", spec(where="ssd", memory="512M"))
    wait_reason(mount, "db", causes)
    cluster.add_supervisor("node4")
    wait_reason(mount, "db", "no-host: of 4 supervisors, 3 lack ssd and 1 has under 512M free")
    mount.control("kill first 0")
    wait_healthy_on(mount, "db", ["node3"])
    assert mount.pairs("supervisors/node3/info")["memory-free"] == str(88 << 20)


def test_a_worker_waits_for_the_memory_of_one_that_is_stopping(cluster, mount):
    node = cluster.add_supervisor(memory="1G")
    [old] = run_healthy(mount, "old", spec(SLOW_TO_STOP, memory="1G", stop_timeout=1000))
    mount.submit("new", spec(memory="1G", launch_timeout=0.2))
    mount.control("kill old 0")
    wait_until(lambda: any("waits for the memory" in beat["message"]
                           for beat in mount.heartbeat("new")))
    stays(lambda: node.worker_pids() == [old], 0.8)
    os.kill(old, 9)
    mount.wait("new", "healthy")
    assert not mount.events(cause="launch-timeout")


def test_a_host_that_shrinks_gives_up_its_newest_worker(cluster, mount):
    node1 = cluster.add_supervisor("node1", cpu=2)
    older = run_healthy(mount, "older", spec(cpu=1))
    run_healthy(mount, "newer", spec(cpu=1))
    cluster.add_supervisor("node2", cpu=1)
    node1.restart(cpu=1.5)
    wait_healthy_on(mount, "newer", ["node2"])
    assert pids(mount, "older") == older and mount.events(cause="overcommitted", topology="newer")


def test_named_ports_are_slots_that_the_worker_can_bind(cluster, mount):
    node = cluster.add_supervisor(slots=4)
    server = "python3 -m http.server -b 127.0.0.1 $TOPOFS_PORT_metrics"
    run_healthy(mount, "web", spec(server, ports="admin metrics"))
    [worker], [variables] = mount.assignment("web"), node.workers().values()
    admin, metrics = variables["TOPOFS_PORT_admin"], variables["TOPOFS_PORT_metrics"]
    assert worker["ports"] == f"admin:{admin},metrics:{metrics}"
    assert len({worker["port"], admin, metrics}) == 3
    assert mount.json("topologies/web/info.json")["workers"][0]["ports"] == worker["ports"]
    assert len(mount.read("index.json")) == (mount / "index.json").stat().st_size
    wait_until(lambda: socket.create_connection(("127.0.0.1", int(metrics))).close() is None)

    node.restart()
    stays(lambda: mount.pairs("supervisors/node1/info")["blocked"] == "-", 0.6)
    assert mount.pairs("supervisors/node1/info")["slots-free"] == "1"
    assert "only 1 of 2" in mount.control("scale web 2")
    mount.control("restart web 0")
    wait_until(lambda: mount.heartbeat("web")[0]["state"] == "running")
    assert mount.assignment("web") == [worker] and not mount.errors("web")


def test_each_follows_the_hosts_and_keeps_their_numbers(cluster, mount):
    def numbers():
        return {worker["supervisor"]: worker["worker"] for worker in mount.assignment("agent")}

    node1 = cluster.add_supervisor("node1")
    cluster.add_supervisor("node2")
    cluster.add_supervisor("bare", labels="gpu")
    run_healthy(mount, "agent", spec(workers="each", where="!gpu"))
    cluster.add_supervisor("node3")
    wait_equal(numbers, {"node1": "0", "node2": "1", "node3": "2"})
    for command in ("scale agent 2", "rebalance agent -n 2", "move agent 0"):
        assert refusal(mount, command)[0] == "EINVAL"

    # kubernetes#73011: a rollout ends without a lost host, which catches up on its return.
    power_off(node1)
    mount.apply("agent", spec("sleep 2000", workers="each", where="!gpu"))
    mount.wait("agent", "deployed")
    assert mount.info("agent")["workers-wanted"] == "2"
    cluster.add_supervisor("node4")
    node1.start()
    wait_equal(numbers, {"node1": "0", "node2": "1", "node3": "2", "node4": "3"})
    mount.wait("agent", "deployed")
    assert {w["version"] for w in mount.json("topologies/agent/info.json")["workers"]} == {2}


def test_a_drain_stops_an_each_worker_last_and_needs_no_slot_for_it(cluster, mount):
    node1 = cluster.add_supervisor("node1", slots=2)
    run_healthy(mount, "web", spec(ready_after=0.5))
    cluster.add_supervisor("node2", slots=2)
    run_healthy(mount, "agent", spec(workers="each"))
    assert "moving 1 worker" in mount.control("drain node1 0")
    mount.wait_supervisor("node1", "drained")
    assert [event["topology"] for event in mount.events(event="assign", cause="drain")] == [
        "web", "agent"]
    assert not node1.worker_pids() and mount.health("agent") == "healthy"
    mount.control("resume node1")
    wait_healthy_on(mount, "agent", ["node1", "node2"])


def test_move_honours_stop_delay(cluster, mount):
    """nomad#25289."""
    cluster.add_supervisor("node1", labels="ssd")
    [old] = run_healthy(mount, "web", spec(stop_delay=1, where="ssd"))
    assert refusal(mount, "move web 0")[0] == "ENOSPC"
    cluster.add_supervisor("node2", labels="ssd")
    cluster.add_supervisor("node3")
    assert refusal(mount, "move web 0 --to node3") == (
        "ENOSPC", "error: move web 0 --to node3: worker 0 must run on node3, which lacks ssd")
    assert refusal(mount, "move web 0 --to nowhere")[0] == "ENOENT"
    assert refusal(mount, "move web 1")[0] == "EINVAL"
    assert refusal(mount, "move web 0 --without-data")[0] == "EINVAL"
    assert "already on node1" in mount.control("move web 0 --to node1")
    assert "worker=0 action=move" in mount.control("move web 0 --dry-run")

    began = time.monotonic()
    assert "to node2" in mount.control("move 0", "topologies/web")
    assert mount.read("topologies/web/endpoints") == ""
    wait_dead([old])
    assert time.monotonic() - began >= 1
    wait_healthy_on(mount, "web", ["node2"])


def test_move_surges(cluster, mount):
    cluster.add_supervisor("node1")
    [old] = run_healthy(mount, "web", spec(max_surge=1, ready_after=1))
    cluster.add_supervisor("node2")
    assert "worker=0 action=move" in mount.control("move web 0 --to node2 --dry-run")
    assert "once its replacement runs" in mount.control("move web 0 --to node2")
    assert is_alive(old) and hosts(mount, "web") == ["node1"]
    wait_healthy_on(mount, "web", ["node2"])
    assert [event["stopped"] != "-" for event in mount.events(event="assign", cause="move")] == [
        False, True]


def test_usage_adds_up_a_workers_processes(cluster, mount):
    cluster.add_supervisor("node1")
    node2 = cluster.add_supervisor("node2")
    hog = ("sleep 1000 & exec python3 -c 'import itertools; kept = b\"x\" * (64 << 20); "
           "any(False for _ in itertools.count())'")
    workers = run_healthy(mount, "hog", spec(f"test $TOPOFS_WORKER = 0 || exec sleep 1000; {hog}",
                                             workers=2))

    def usage():
        return mount.records("topologies/hog/usage")

    busy = wait_until(lambda: [line for line in usage() if line["cpu"] != "-"
                               and float(line["cpu"]) > 0 and int(line["memory"]) > 64 << 20])
    assert [(line["worker"], line["supervisor"], line["processes"]) for line in busy] == [
        ("0", "node1", "2")]
    assert float(busy[0]["cpu-secs"]) > 0
    [idle] = mount.records("supervisors/node2/usage")
    assert (idle["topology"], idle["worker"], idle["processes"]) == ("hog", "1", "1")
    assert 0 < int(idle["memory"]) < 16 << 20
    assert cluster.run("cp topologies/hog/usage ~/copy && wc -l < ~/copy",
                       cwd=mount.path).stdout == "2\n"

    node2.freeze()
    assert usage()[1] == {"worker": "1", "supervisor": "node2", "cpu": "-", "cpu-secs": "-",
                          "memory": "-", "processes": "-"}
    assert all_alive(workers)


def test_a_supervisor_whose_cgroup_is_unusable_runs_without_limits(cluster, mount):
    node = cluster.add_supervisor(cgroup=cluster.make_folder("not-a-cgroup"))
    run_healthy(mount, "web", spec(memory="10M"))
    assert mount.pairs("supervisors/node1/info")["limits"] == "off"
    assert node.log().count("limits are off") == 1
