"""A ZooKeeper that throttles, denies, has a quota or is far away. None of it stops a worker."""

import contextlib
import errno
import random
from concurrent import futures
from pathlib import Path

import pytest
from kazoo.security import OPEN_ACL_UNSAFE, make_digest_acl

from harness import DEADLINE, fails_with, in_background, spec, stays, wait_equal, wait_until
from harness.proxy import CALLS, Proxy
from harness.scheduler import all_alive, pids, report_1000_slots, role, run_healthy, wait_connection

# Every error that ZooKeeper's server or client has a name for, but ZNONODE.
CODES = [*range(-1, -10, -1), -12, -13, -14, -15, -100, -102, -103, -108, *range(-110, -126, -1),
         -127]


def assert_untouched(mount, name, before):
    mount.wait(name, "healthy")
    assert pids(mount, name) == before and all_alive(before)
    assert not mount.events(event="repair") and not mount.events(event="supervisor-lost")
    assert not mount.events(event="worker-exit")


@pytest.mark.parametrize("call", CALLS)
def test_no_error_in_any_kind_of_call_stops_a_worker(cluster, call):
    cluster.use_secret()
    chance, left = random.Random(call), list(CODES)
    with Proxy(cluster.zookeeper) as proxy:
        source = proxy.address + cluster.root
        # An observer reads on when `leader` is absent, which is the one use of `exists`.
        mount = cluster.add_mount(source=source, heartbeat_timeout=DEADLINE)
        observer = cluster.add_mount(source=source, observer=True)
        node = cluster.add_supervisor(source=source)
        before = run_healthy(mount, "web", spec(workers=3))
        if call == "exists":
            mount.stop()

        def refuse(number):
            return left.pop() if number == CALLS[call] and left and chance.random() < 0.7 else None

        def all_are_used():
            # A new connection makes every kind of call.
            if observer.cluster_info()["connection"] == "connected":
                proxy.cut()
            return not left

        proxy.refuse = refuse
        wait_until(all_are_used, timeout=3 * DEADLINE)
        if call == "exists":
            mount.start()
        wait_until(lambda: mount.control("scale web 4"))
        mount.wait("web", "healthy")
        assert pids(mount, "web")[:3] == before
        assert_untouched(mount, "web", pids(mount, "web"))
        for daemon in (node, observer, mount):
            daemon.stop()


def test_a_refused_read_is_not_a_failed_launch_and_the_assignment_file_catches_up(cluster):
    mount = cluster.add_mount()
    with Proxy(cluster.zookeeper) as proxy:
        node = cluster.add_supervisor(source=proxy.address + cluster.root)
        [pid] = run_healthy(mount, "web", spec())
        # The first read is of the orders, and the next three are of what they name.
        answers = [None, -1, -1, -1]
        proxy.refuse = lambda call: answers.pop(0) if call == CALLS["get"] and answers else None
        mount.control("scale web 2")
        path = Path(node.workers()[pid]["TOPOFS_ASSIGNMENT_FILE"])
        wait_equal(lambda: len(path.read_text().splitlines()), 2)
        mount.wait("web", "healthy")
        assert not answers and mount.errors("web") == []
        node.stop()


def test_a_takeover_on_a_throttling_server_stops_no_worker(lone_cluster):
    cluster = lone_cluster
    first = cluster.add_mount(heartbeat_timeout=DEADLINE)
    node = cluster.add_supervisor(slots=60)
    names = [f"t{number}" for number in range(60)]
    for name in names:
        first.submit(name, spec())
    for name in names:
        first.wait(name, "healthy")
    before = node.worker_pids()
    first.stop()

    def throttled():
        return int(dict(line.split("\t") for line in cluster.zookeeper.ask("mntr").splitlines())
                   ["zk_throttled_ops"])

    cluster.zookeeper.restart(throttled_op_wait_time=1, request_throttle_max_requests=1,
                              request_throttle_stall_time=2)
    second = cluster.add_mount(heartbeat_timeout=DEADLINE, command_timeout=DEADLINE)
    assert throttled() > 0 and second.list("topologies") == sorted(names)
    second.control("deactivate t0")
    for name in names:
        second.wait(name, "healthy")
    assert node.worker_pids() == before and not second.events(event="repair")


def test_a_record_that_is_closed_to_us_is_not_taken_for_deleted(cluster):
    client = cluster.client()
    old = cluster.add_mount(heartbeat_timeout=DEADLINE)
    cluster.add_supervisor()
    before = run_healthy(old, "web", spec(workers=2))
    path = f"{cluster.root}/assignments/{old.info('web')['id']}"
    old.stop()
    client.add_auth("digest", "other:secret")
    client.set_acls(path, [make_digest_acl("other", "secret", all=True)])

    cluster.expect_error("access is denied")
    old.start(wait=False)
    assert old.wait_exit() == 1 and f"{path}: access is denied" in old.log()
    client.set_acls(path, OPEN_ACL_UNSAFE)
    assert_untouched(old.start(), "web", before)


def test_a_stale_mount_gives_the_cause(cluster):
    client = cluster.client()
    with Proxy(cluster.zookeeper) as proxy:
        mount = cluster.add_mount(source=proxy.address + cluster.root, heartbeat_timeout=DEADLINE)
        cluster.add_supervisor()
        before = run_healthy(mount, "web", spec())
        client.add_auth("digest", "other:secret")
        path = f"{cluster.root}/reports/node1"
        client.set_acls(path, [make_digest_acl("other", "secret", all=True)])
        # ZooKeeper fires no watch for a node that is closed, but a new connection reads it.
        proxy.cut()

        wait_until(lambda: "reports/node1: access is denied" in mount.cluster_info()["reason"])
        assert mount.cluster_info()["connection"] == "stale"
        client.set_acls(path, OPEN_ACL_UNSAFE)
        wait_connection(mount, "connected")
        assert mount.cluster_info()["reason"] == "-"
        assert_untouched(mount, "web", before)
        mount.stop()


def used(client, root, key):
    text = client.get(f"/zookeeper/quota{root}/zookeeper_stats")[0].decode()
    return int(dict(pair.split("=") for pair in text.split(","))[key])


@pytest.mark.parametrize("flag, key, room", [("-N", "count", 30), ("-B", "bytes", 14000)])
def test_at_a_quota_a_submit_is_refused_and_all_else_goes_on(lone_cluster, flag, key, room):
    cluster = lone_cluster
    cluster.zookeeper.restart(enforceQuota="true")
    client = cluster.client()
    leader = cluster.add_mount(heartbeat_timeout=DEADLINE)
    other = cluster.add_mount(observer=True)
    standby = cluster.add_mount(heartbeat_timeout=DEADLINE)
    node = cluster.add_supervisor(slots=32)
    before = run_healthy(leader, "web", spec(workers=2))
    cluster.zookeeper.shell("setquota", "-n", "1000000", cluster.root)
    limit = used(client, cluster.root, key) + room
    cluster.zookeeper.shell("setquota", flag, str(limit), cluster.root)

    with fails_with(errno.ENOSPC, f"quota on {cluster.root} has no room"):
        for number in range(30):
            leader.submit(f"t{number}", spec())
    assert number > 1
    leader.stage("dry", spec(), {"data": bytes(400_000)})
    with fails_with(errno.ENOSPC, f"quota on {cluster.root} has no room"):
        leader.control("submit dry --dry-run")
    # One more may fit: the refusal's short journal entry lets the leader delete a longer one.
    with fails_with(errno.ENOSPC, f"of {limit} "):
        for number in range(3):
            other.submit(f"u{number}", spec())
    other.stage("more", spec())

    for name in set(leader.list("topologies")) - {"web"}:
        other.control(f"kill {name} 0")
    wait_until(lambda: other.control("submit more"))
    other.wait("more", "healthy")

    # Each of these makes a node, and together they need more than the journal had.
    for _ in range(15):
        leader.control("deactivate web")
        other.control("activate web")
    node.restart()
    leader.stop()
    wait_equal(lambda: role(standby), "leader")
    assert_untouched(standby, "web", before)
    other.control("kill web 0")
    other.wait("web", "removed")


def test_at_a_quota_a_placement_that_does_not_fit_holds_up_no_kill(lone_cluster):
    cluster = lone_cluster
    cluster.zookeeper.restart(enforceQuota="true")
    client = cluster.client()
    mount = cluster.add_mount(heartbeat_timeout=DEADLINE)
    cluster.add_supervisor(slots=1)
    before = run_healthy(mount, "web", spec())
    mount.submit("wide", spec(workers=1000))
    cluster.zookeeper.shell("setquota", "-n", "1000000", cluster.root)
    limit = used(client, cluster.root, "bytes") + 9000
    cluster.zookeeper.shell("setquota", "-B", str(limit), cluster.root)
    report_1000_slots(cluster)

    wait_until(lambda: "a commit was refused" in mount.log())
    wait_until(lambda: mount.control("kill wide 0"))
    assert mount.wait("web", "healthy") and pids(mount, "web") == before
    assert "started version 1" in mount.read("topologies/web/logs/0")


def test_no_other_work_delays_a_beat(cluster):
    mount = cluster.add_mount(heartbeat_timeout=3)
    with Proxy(cluster.zookeeper) as proxy:
        node = cluster.add_supervisor(source=proxy.address + cluster.root, slots=25,
                                      session_timeout=DEADLINE)
        before = run_healthy(mount, "web", spec(workers=24))
        proxy.round_trip = 1

        def read_log(worker):
            with contextlib.suppress(OSError):
                mount.read(f"topologies/web/logs/{worker}")

        readers = [in_background(read_log, worker) for worker in range(24)]
        mount.submit("other", spec())
        stays(lambda: mount.read("supervisors/node1/status") == "up\n", 6)
        assert not futures.wait(readers, DEADLINE).not_done
        proxy.round_trip = 0
        assert_untouched(mount, "web", before)
        assert "started version 1" in wait_until(lambda: mount.read("topologies/web/logs/0"))
        node.stop()
