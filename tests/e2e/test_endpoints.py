"""What a proxy and a deploy script read: `endpoints`, the condition `canary`, and `specs/`."""

import contextlib
import errno
import threading

import pytest
from harness import crashing, fails_with, in_background, spec, stays, wait_equal, wait_until
from harness.inotify import Inotify
from harness.proxy import Proxy
from harness.scheduler import catch_up, role, run_healthy, wait_connection

ENDPOINTS = "topologies/web/endpoints"
SPECS = "topologies/web/specs"


def quick(**keys):
    return spec(**{"stable_after": 0.05, **keys})


def placed(mount):
    return "".join(f"{worker['host']}:{worker['port']}\n" for worker in mount.assignment("web"))


def rollout_metric(mount):
    [line] = [line for line in mount.read("metrics").splitlines()
              if line.startswith("topofs_topology_rollout{")]
    return line.split('"')[3]


@contextlib.contextmanager
def lists_seen(mount):
    """Every text that `endpoints` has within the block, as far as reading without pause shows."""
    seen, ending = set(), threading.Event()

    def read():
        while not ending.is_set():
            seen.add(mount.read(ENDPOINTS))

    reader = in_background(read)
    try:
        yield seen
    finally:
        ending.set()
        reader.result()


@contextlib.contextmanager
def unchanged(mount):
    """A watcher hears of every change, however brief."""
    before = mount.read(ENDPOINTS)
    assert before == placed(mount)
    with Inotify(mount, ENDPOINTS) as inotify:
        changed = (mount / ENDPOINTS).stat().st_mtime_ns
        yield
        assert (mount / ENDPOINTS).stat().st_mtime_ns == changed
        assert mount.read(ENDPOINTS) == before and inotify.heard() == []


def test_it_lists_the_workers_that_should_get_traffic(cluster, mount):
    observer = cluster.add_mount(observer=True)
    run_healthy(observer, "web", quick(workers=2))
    both = placed(observer)
    assert observer.read(ENDPOINTS) == both and observer.info("web")["endpoints"] == "2"
    with Inotify(observer, ENDPOINTS) as inotify:
        for command, lines in [("deactivate web", 0), ("activate web", 2), ("scale web 1", 1),
                               ("kill web 100", 0)]:
            inotify.forget()
            mount.control(command)
            inotify.expect(ENDPOINTS, "CLOSE_WRITE")
            assert observer.read(ENDPOINTS).splitlines() == both.splitlines()[:lines]


def test_an_ipv6_address_is_in_brackets(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor(host="::1")
    run_healthy(mount, "web", quick())
    assert mount.read(ENDPOINTS) == f"[::1]:{mount.assignment('web')[0]['port']}\n"


@pytest.mark.parametrize("surge, unavailable", [(1, 0), (0, 1)])
def test_a_far_mount_never_lists_fewer_than_a_rollout_allows(cluster, mount, surge, unavailable):
    with Proxy(cluster.zookeeper) as proxy:
        far = cluster.add_mount(observer=True, source=proxy.address + cluster.root)
        run_healthy(far, "web", quick(workers=3, max_surge=surge, max_unavailable=unavailable))
        proxy.round_trip = 0.1
        with lists_seen(far) as seen:
            mount.control("restart web")
            mount.wait("web", "deployed")
            catch_up(far, mount)
            wait_until(lambda: placed(mount) in seen)
        far.stop()
    assert {text.count("\n") for text in seen} <= {3, 3 - unavailable}


def test_it_outlasts_restarts_failovers_and_reloads(lone_cluster):
    cluster = lone_cluster
    patient = {"session_timeout": 1, "heartbeat_timeout": 60}
    leader = cluster.add_mount(**patient)
    standby = cluster.add_mount(**patient)
    node = cluster.add_supervisor(session_timeout=1)
    client = cluster.client()
    run_healthy(standby, "web", quick(workers=2))
    standby.wait("web", "deployed")

    def wait_session(has_one):
        wait_until(lambda: standby.pairs("supervisors/node1/info")["reason"].startswith("away")
                   != has_one)

    with unchanged(standby):
        node.stop()
        wait_session(False)
        node.start()
        wait_session(True)
        stays(lambda: standby.health("web") == "healthy", 0.3)

        # Both sessions expire, and the standby finds no journal to follow and no report.
        standby.freeze()
        node.freeze()
        wait_until(lambda: not client.get_children(f"{cluster.root}/reports"))
        for _ in range(3):
            leader.control("activate web")
        for entry in sorted(client.get_children(f"{cluster.root}/journal"))[:-1]:
            client.delete(f"{cluster.root}/journal/{entry}")
        standby.thaw()
        wait_until(lambda: standby.events(event="resync"))
        assert standby.read(ENDPOINTS) == placed(standby)
        assert cluster.add_mount(observer=True, **patient).read(ENDPOINTS) == placed(standby)

        leader.stop()
        wait_equal(lambda: role(standby), "leader")
        node.thaw()
        wait_session(True)

        cluster.zookeeper.stop()
        wait_connection(standby, "stale")
        cluster.zookeeper.start()
        wait_connection(standby, "connected")
        wait_session(True)
        standby.control("activate web")


def test_a_new_mount_presumes_nothing_of_a_version_that_never_ran(cluster):
    leader = cluster.add_mount(heartbeat_timeout=60)
    node = cluster.add_supervisor()
    run_healthy(leader, "web", quick(workers=2))
    leader.wait("web", "deployed")
    leader.apply("web", quick(workers=2, heartbeat="tcp"))
    wait_until(lambda: leader.info("web")["workers-updated"] == "1")
    node.stop()
    wait_until(lambda: leader.pairs("supervisors/node1/info")["reason"].startswith("away"))
    late = cluster.add_mount(observer=True, heartbeat_timeout=60)
    assert late.read(ENDPOINTS) == leader.read(ENDPOINTS) == placed(leader).splitlines(True)[1]


def test_canary_holds_once_they_are_stable_and_fails_as_deployed_does(mount):
    keys = {"workers": 2, "canary": 1, "promote": "manual", "auto_rollback": "on"}
    mount.submit("web", quick(**keys))
    assert mount.wait("web", "canary") == "canary"
    mount.apply("web", quick(command="sleep 999", **keys))
    assert mount.wait("web", "canary") == "canary"
    assert (mount.info("web")["workers-updated"], rollout_metric(mount)) == ("1", "paused")
    mount.control("promote web")
    mount.wait("web", "deployed")
    assert rollout_metric(mount) == "done"

    mount.apply("web", crashing(**keys))
    with fails_with(errno.ECANCELED):
        mount.wait("web", "canary")
    assert (mount.info("web")["rolled-back"], rollout_metric(mount)) == ("3", "rolled-back")
    assert " event=auto-rollback " in mount.read("audit")
    with fails_with(errno.ENOENT):
        mount.wait("absent", "canary")


def test_a_waiting_reader_does_not_miss_canaries_that_passed(cluster):
    leader = cluster.add_mount()
    slow = cluster.add_mount(observer=True, session_timeout=20, heartbeat_timeout=60)
    leader.submit("web", quick(workers=2, canary=1))
    node = cluster.add_supervisor()
    leader.wait("web", "deployed")
    node.freeze()
    leader.apply("web", quick(command="sleep 999", workers=2, canary=1))
    catch_up(slow, leader)
    with open(slow / "wait/topologies/web/canary") as canary, \
            open(slow / "wait/topologies/web/deployed") as deployed:
        slow.freeze()
        node.thaw()
        leader.wait("web", "canary")
        leader.control("rollback web 1")
        slow.thaw()
        assert canary.read() == "canary\n"
        with fails_with(errno.ECANCELED):
            deployed.read()


def test_specs_has_each_kept_version(cluster, mount):
    def text(version):
        return quick(command=f"sleep 100{version}")

    mount.submit("web", text(1))
    mount.wait("web", "deployed")
    mount.apply("web", text(2))
    assert mount.list(SPECS) == ["1", "2"]
    diff = cluster.run("diff 1 2", cwd=mount / SPECS, check=False).stdout
    assert diff == "2c2\n< command = sleep 1001\n---\n> command = sleep 1002\n"

    with Inotify(mount, SPECS) as inotify:
        for version in range(3, 6):
            mount.apply("web", text(version))
        mount.wait("web", "deployed")
        mount.control("rollback web 2")
        inotify.expect(f"{SPECS}/6", "CREATE")
        inotify.expect(f"{SPECS}/1", "DELETE")
    assert {name: mount.read(f"{SPECS}/{name}") for name in mount.list(SPECS)} == {
        "2": text(2), "3": text(3), "4": text(4), "5": text(5), "6": text(2)}


@pytest.mark.root
def test_specs_is_private_and_endpoints_is_not(cluster):
    mount = cluster.add_mount(allow_other=True)
    mount.submit("web", quick())
    cluster.run(f"cat {ENDPOINTS}", cwd=mount.path, user="nobody")
    # `versions` is public too, and a `find` by any user must not stumble here.
    assert cluster.run(f"ls {SPECS}", cwd=mount.path, user="nobody").stdout == "1\n"
    denied = cluster.run(f"cat {SPECS}/1", cwd=mount.path, user="nobody", check=False)
    assert "Permission denied" in denied.stderr
