"""Never two copies. Each copy takes one lock, and leaves a mark if another has it."""

import os
import signal

import pytest

from harness import spec, stays, wait_until
from harness.scheduler import all_alive, hosts, refusal, run_healthy, wait_dead, wait_healthy_on

LEASE = 2


class Singleton:
    """The lock is a child's too, so it is free only once all the worker's processes are gone."""

    def __init__(self, cluster):
        self.folder = cluster.make_folder("singleton")

    def spec(self, **keys):
        return spec(f"exec 9>>{self.folder}/lock; flock -n 9 || touch {self.folder}/twice; "
                    "sleep 1000 & exec sleep 1000", **{"exclusive": "on", **keys})

    @property
    def ran_twice(self):
        return (self.folder / "twice").exists()


@pytest.fixture
def singleton(cluster):
    return Singleton(cluster)


@pytest.fixture
def mount(cluster):
    return cluster.add_mount(heartbeat_timeout=LEASE)


def start_on_node1(cluster, mount, ini):
    node1 = cluster.add_supervisor("node1")
    cluster.add_supervisor("node2")
    [pid] = run_healthy(mount, "one", ini)
    assert hosts(mount, "one") == ["node1"]
    return node1, pid


def test_without_the_key_a_frozen_supervisor_leaves_two_copies(cluster, mount, singleton):
    node1, _ = start_on_node1(cluster, mount, singleton.spec(exclusive="off"))
    node1.freeze()
    wait_until(lambda: singleton.ran_twice)


@pytest.mark.parametrize("keeper_signal", [None, signal.SIGSTOP, signal.SIGKILL])
def test_the_old_copy_ends_with_no_help_from_its_supervisor(cluster, mount, singleton,
                                                            keeper_signal):
    node1, pid = start_on_node1(cluster, mount, singleton.spec())
    [keeper] = node1.keeper_pids()
    node1.freeze()
    if keeper_signal:
        os.kill(keeper, keeper_signal)
    wait_healthy_on(mount, "one", ["node2"])
    assert not singleton.ran_twice and not all_alive([pid])


def test_forget_does_not_cut_the_wait_short(cluster, singleton):
    mount = cluster.add_mount(heartbeat_timeout=2 * LEASE)
    node1, _ = start_on_node1(cluster, mount, singleton.spec())
    node1.stop()
    wait_until(lambda: mount.control("forget node1"))
    wait_healthy_on(mount, "one", ["node2"])
    assert not singleton.ran_twice


def test_a_killed_topology_keeps_its_name_until_its_worker_is_gone(cluster, mount, singleton):
    node1, _ = start_on_node1(cluster, mount, singleton.spec())
    node1.freeze()
    assert "once its workers are gone" in mount.control("kill one 0")
    mount.stage("one", singleton.spec())
    assert refusal(mount, "submit one")[0] == "EEXIST"
    mount.wait("one", "removed")
    mount.control("submit one")
    wait_healthy_on(mount, "one", ["node2"])
    assert not singleton.ran_twice


def test_a_lease_outlasts_the_leader_and_a_restart_of_the_supervisor(cluster, singleton):
    leader = cluster.add_mount(heartbeat_timeout=2 * LEASE)
    node = cluster.add_supervisor()
    before = run_healthy(leader, "one", singleton.spec())
    leader.stage("one", singleton.spec(exclusive="off"))
    assert "exclusive is fixed at submit" in refusal(leader, "apply one")[1]
    leader.stop()
    node.restart()
    stays(lambda: all_alive(before), 2.5 * LEASE)


def test_an_outage_stops_the_worker_until_it_is_over(lone_cluster):
    cluster = lone_cluster
    singleton = Singleton(cluster)
    # The mount must miss the server before it misses the supervisor, or it would move the worker.
    mount = cluster.add_mount(heartbeat_timeout=LEASE, session_timeout=LEASE)
    cluster.add_supervisor()
    before = run_healthy(mount, "one", singleton.spec())
    cluster.zookeeper.freeze()
    wait_dead(before)
    cluster.zookeeper.thaw()
    wait_until(lambda: mount.errors("one") or len(mount.events(event="assign")) > 1)
    assert mount.errors("one"), mount.read("events")
    mount.wait("one", "healthy")
    # A keeper that is held up for a quarter of a second is killed by the kernel.
    assert mount.errors("one")[0]["exit"] in ("lease", "keeper") and not singleton.ran_twice


def test_a_submit_after_a_wipe_waits_for_the_old_lease(lone_cluster):
    cluster = lone_cluster
    singleton = Singleton(cluster)
    mount = cluster.add_mount(heartbeat_timeout=3 * LEASE, session_timeout=2)
    cluster.add_supervisor("node1", session_timeout=2)
    cluster.add_supervisor("node2", session_timeout=2)
    before = run_healthy(mount, "one", singleton.spec())
    cluster.zookeeper.wipe()
    wait_until(lambda: mount.events(event="resync") and mount.cluster_info()["slots-free"] != "0")
    mount.submit("one", singleton.spec(where="id=node2"))
    wait_healthy_on(mount, "one", ["node2"])
    assert not singleton.ran_twice and not all_alive(before)


def test_a_private_cluster_waits_for_nothing(cluster, singleton):
    mount = cluster.add_private(heartbeat_timeout=1000)
    run_healthy(mount, "one", singleton.spec(data="on"))
    mount.control("restart one")
    mount.wait("one", "deployed")
    assert not singleton.ran_twice
