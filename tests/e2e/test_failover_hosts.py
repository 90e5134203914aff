"""Hosts that die, fall silent, or keep failing their workers."""

import os
import time

from harness import crashing, is_alive, spec, wait_equal, wait_until
from harness.scheduler import (all_alive, hosts, pids, power_off, run_healthy, wait_dead,
                               wait_healthy_on)


def fails_under(supervisor):
    return (f"case $TOPOFS_STATUS_FILE in {supervisor.state_dir}/*) exit 9;; esac; "
            "systemd-notify --ready; exec sleep 1000")


def test_a_dead_hosts_workers_move_after_heartbeat_timeout(cluster):
    mount = cluster.add_mount(heartbeat_timeout=2)
    node1 = cluster.add_supervisor("node1", heartbeat_interval=0.1)
    cluster.add_supervisor("node2")
    before = run_healthy(mount, "web", spec(workers=2, executors={"count": 4}))
    for name, command in [("killed", "kill killed 1h"), ("paused", "deactivate paused")]:
        run_healthy(mount, name, spec(workers=2))
        mount.control(command)
    assert hosts(mount, "web") == ["node1", "node2"]

    silent_since = time.monotonic() - float(mount.heartbeat("web")[0]["age"]) - 0.2
    power_off(node1)
    mount.wait_supervisor("node1", "lost")
    assert time.monotonic() - silent_since >= 1.9
    wait_healthy_on(mount, "web", ["node2", "node2"])
    assert pids(mount, "web")[1] == before[1]
    wait_healthy_on(mount, "paused", ["node2", "node2"])
    assert hosts(mount, "killed") == ["node2"]
    assert mount.events(topology="web", event="health", reason="supervisor-lost")

    mount.control("forget node1")
    assert mount.list("supervisors") == ["node2"]
    node1.start()
    mount.wait_supervisor("node1", "up")
    assert hosts(mount, "web") == ["node2", "node2"]


def test_a_silent_host_leaves_two_copies_until_it_is_back(cluster):
    mount = cluster.add_mount(heartbeat_timeout=1.5)
    node1 = cluster.add_supervisor("node1", session_timeout=1.5)
    [stray] = run_healthy(mount, "web", spec(executors={"count": 1}))
    node2 = cluster.add_supervisor("node2")

    node1.freeze()
    wait_healthy_on(mount, "web", ["node2"])
    [old], [new] = node1.workers().values(), node2.workers().values()
    assert old["TOPOFS_TASKS_count"] == new["TOPOFS_TASKS_count"]
    assert int(old["TOPOFS_GENERATION"]) < int(new["TOPOFS_GENERATION"])

    node1.thaw()
    wait_dead([stray])
    mount.wait_supervisor("node1", "up")
    assert node2.worker_pids() == pids(mount, "web")


def test_waits_end_with_every_host_gone(cluster):
    mount = cluster.add_mount(heartbeat_timeout=1.5)
    node = cluster.add_supervisor("node1")
    for name in ("doomed", "moved"):
        run_healthy(mount, name, spec())
    power_off(node)
    mount.control("kill doomed 0\nrebalance moved 0 -n 2")
    mount.wait("doomed", "removed")
    mount.wait("moved", "active")
    wait_equal(lambda: hosts(mount, "moved"), [])
    assert mount.health("moved") == "down"
    assert "supervisor-lost" in mount.info("moved")["reason"]
    node.start()
    wait_healthy_on(mount, "moved", ["node1", "node1"])


def test_a_slot_and_then_a_host_that_fail_workers_are_avoided_for_a_while(cluster):
    mount = cluster.add_mount()
    bad = cluster.add_supervisor("bad", slots=16)
    cluster.add_supervisor("good", slots=4)
    ini = spec(fails_under(bad), heartbeat="notify")

    def avoided():
        return mount.pairs("supervisors/bad/info")["avoided"]

    mount.submit("first", ini)
    port = mount.assignment("first")[0]["port"]
    wait_healthy_on(mount, "first", ["good"])
    wait_equal(avoided, port)
    assert [error["supervisor"] for error in mount.errors("first")] == ["bad"] * 3

    mount.submit("second", ini)
    assert mount.assignment("second")[0]["port"] != port
    wait_equal(avoided, "host")
    assert "avoided" in mount.pairs("supervisors/bad/info")["reason"]
    mount.submit("third", ini)
    assert hosts(mount, "third") == ["good"]

    mount.restart(avoid_period=0.3)
    wait_equal(avoided, "-")


def test_a_worker_that_fails_everywhere_moves_once_and_blames_no_host(cluster):
    mount = cluster.add_mount()
    for name in ("node1", "node2"):
        cluster.add_supervisor(name)
    mount.submit("web", crashing())
    wait_until(lambda: len(mount.events(event="worker-exit", supervisor="node2")) >= 4)
    assert len(mount.events(event="assign", cause="crash-loop")) == 1
    assert hosts(mount, "web") == ["node2"] and not mount.events(event="slot-avoided")


def test_a_worker_that_crashes_restarts_in_place(cluster):
    mount = cluster.add_mount()
    for name in ("node1", "node2"):
        cluster.add_supervisor(name)
    victim, neighbour = run_healthy(mount, "web", spec(workers=2))
    os.kill(victim, 9)
    assert wait_until(lambda: mount.errors("web"))[0]["exit"] == "SIGKILL"
    mount.wait("web", "healthy")
    assert [beat["restarts"] for beat in mount.heartbeat("web")] == ["1", "0"]
    assert len(mount.events(event="assign")) == 1 and is_alive(neighbour)


def test_a_worker_that_is_never_ready_is_placed_again(cluster):
    mount = cluster.add_mount(launch_timeout=1.5)
    slow = cluster.add_supervisor("node1")
    cluster.add_supervisor("node2")
    command = (f"case $TOPOFS_STATUS_FILE in {slow.state_dir}/*) ;; *) systemd-notify --ready;; "
               "esac; exec sleep 1000")
    mount.submit("web", spec(command, heartbeat="notify"))
    wait_healthy_on(mount, "web", ["node2"])
    assert mount.events(event="health", reason="launch-timeout")
    assert all_alive(pids(mount, "web")) and not slow.workers()
