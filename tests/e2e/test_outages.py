"""ZooKeeper that refuses, hangs, or comes back with less than it had."""

import signal
import time

import pytest

from harness import in_background, spec, stays, wait_equal, wait_until
from harness.scheduler import (all_alive, pids, refusal, role, run_healthy, type_interruptibly,
                               wait_connection, wait_dead, wait_healthy_on)


def wait_for_service(*mounts):
    for mount in mounts:
        wait_until(lambda: mount.cluster_info()["leader"] != "-")


def wait_holding(mount, words):
    wait_until(lambda: words in mount.pairs("supervisors/node1/info")["reason"])


@pytest.mark.parametrize("go, come_back", [("stop", "start"), ("freeze", "thaw")])
def test_while_zookeeper_is_away_reads_answer_and_workers_run(lone_cluster, go, come_back):
    cluster = lone_cluster
    # The outage outlasts both the sessions and the heartbeat timeout.
    timeouts = {"session_timeout": 2, "command_timeout": 2, "heartbeat_timeout": 2}
    mounts = [cluster.add_mount(**timeouts), cluster.add_mount(**timeouts, observer=True)]
    cluster.add_supervisor(session_timeout=2)
    before = run_healthy(mounts[1], "web", spec(workers=2))
    assignment = mounts[1].read("topologies/web/assignment")

    getattr(cluster.zookeeper, go)()
    wait_connection(mounts[0], "stale")
    typed = type_interruptibly(mounts[0], "kill web 0")
    stays(lambda: typed.poll() is None, 0.2)
    typed.send_signal(signal.SIGINT)
    assert typed.wait(30) == -signal.SIGINT

    for mount in mounts:
        wait_connection(mount, "stale")
        assert mount.status("web") == "active" and mount.health("web") == "unknown"
        assert mount.read("topologies/web/assignment") == assignment
    parked = in_background(mounts[1].wait, "web", "active")
    for mount in mounts:
        code, outcome = refusal(mount, "kill web 0")
        assert code == "EROFS" and "nothing was done: no ZooKeeper answers" in outcome
    wait_until(lambda: float(mounts[0].cluster_info()["stale-secs"]) >= 2)
    assert all_alive(before) and not parked.done()

    getattr(cluster.zookeeper, come_back)()
    assert parked.result() == "active"
    wait_for_service(*mounts)
    wait_equal(lambda: mounts[0].pairs("supervisors/node1/info")["slots-free"], "6")
    run_healthy(mounts[1], "later", spec())
    assert pids(mounts[1], "web") == before and mounts[1].health("web") == "healthy"
    assert not mounts[1].events(event="kill") and not mounts[1].events(event="supervisor-lost")


def test_a_command_whose_reply_is_lost_times_out_and_runs_at_most_once(lone_cluster):
    cluster = lone_cluster
    timeouts = {"session_timeout": 30, "command_timeout": 1.5}
    mounts = [cluster.add_mount(**timeouts), cluster.add_mount(**timeouts, observer=True)]
    mounts[1].submit("web", spec())
    cluster.zookeeper.freeze()
    calls = [in_background(refusal, mount, f"deactivate web --reason {mount.name}")
             for mount in mounts]
    for call in calls:
        code, outcome = call.result(15)
        assert code == "ETIMEDOUT" and "events" in outcome

    cluster.zookeeper.thaw()
    for mount in mounts:
        mount.control("activate web")
    reasons = [event["reason"] for event in mounts[1].events(event="deactivate")]
    assert len(reasons) == len(set(reasons))
    assert mounts[1].status("web") == "active"


def test_a_wait_that_ends_in_an_outage_is_carried_out_afterwards(lone_cluster):
    mount = lone_cluster.add_mount()
    lone_cluster.add_supervisor()
    doomed = run_healthy(mount, "doomed", spec())
    run_healthy(mount, "moved", spec())
    mount.control("kill doomed 1\nrebalance moved 1 -n 2")
    due = time.monotonic() + 1
    lone_cluster.zookeeper.stop()
    wait_until(lambda: time.monotonic() > due)
    lone_cluster.zookeeper.start()
    mount.wait("doomed", "removed")
    wait_dead(doomed)
    wait_healthy_on(mount, "moved", ["node1", "node1"])


def test_a_wiped_zookeeper_stops_no_worker_until_resume(lone_cluster):
    cluster = lone_cluster
    leader = cluster.add_mount(session_timeout=2)
    observer = cluster.add_mount(session_timeout=2, observer=True)
    cluster.add_supervisor("node1", session_timeout=2)
    before = run_healthy(observer, "web", spec(workers=2))

    cluster.zookeeper.wipe()
    for mount in (leader, observer):
        wait_until(lambda: mount.events(event="resync"))
        wait_holding(mount, "another cluster's")
        assert mount.list("topologies") == []
    assert "only 0 of 2" in observer.submit("web", spec(workers=2))
    stays(lambda: all_alive(before), 0.5)

    observer.control("resume", "supervisors/node1")
    observer.wait("web", "healthy")
    wait_dead(before)


def test_a_supervisor_that_was_down_during_a_restore_still_holds(lone_cluster):
    cluster = lone_cluster
    mount = cluster.add_mount(session_timeout=2, heartbeat_timeout=600)
    node = cluster.add_supervisor("node1", session_timeout=2)
    old = run_healthy(mount, "old", spec())
    cluster.zookeeper.back_up()
    new = run_healthy(mount, "new", spec())
    node.stop()

    cluster.zookeeper.restore()
    wait_equal(lambda: (mount.list("topologies"), role(mount)), (["old"], "leader"))
    # The host's orders are then newer than those that it followed, in seq and in term.
    mount.control("activate old\n" * 20 + "deactivate old")
    node.start()
    wait_holding(mount, "back in time")
    assert all_alive(old + new)


def test_a_restored_zookeeper_stops_no_worker_until_resume(lone_cluster):
    cluster = lone_cluster
    mounts = [cluster.add_mount(session_timeout=2), cluster.add_mount(session_timeout=2)]
    cluster.add_supervisor("node1", session_timeout=2)
    old = run_healthy(mounts[0], "old", spec())
    cluster.zookeeper.back_up()
    new = run_healthy(mounts[0], "new", spec())

    cluster.zookeeper.restore()
    for mount in mounts:
        wait_equal(lambda: mount.list("topologies"), ["old"])
        wait_holding(mount, "back in time")
        assert mount.events(event="resync")
    wait_equal(lambda: sorted(map(role, mounts)), ["leader", "standby"])
    # The restored history now grows past the lost one, which must not end the hold.
    mounts[1].control("activate old\n" * 20)
    mounts[1].control("deactivate old")
    stays(lambda: all_alive(old + new), 0.5)

    mounts[1].control("resume node1")
    wait_dead(new)
    mounts[1].wait("old", "healthy")
    assert pids(mounts[1], "old") == old
