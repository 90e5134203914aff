"""A mount of release 1 that is attached when the cluster moves to format 2 never writes again."""

import contextlib
import itertools
import re
import threading

import pytest

from harness import DEADLINE, in_background, spec, wait_equal, wait_until
from harness.proxy import CALLS, Proxy
from harness.scheduler import hosts, refusal, role, run_healthy, wait_at_rest, wait_connection
from releases import (NEW, OLD, PATIENT, TOO_NEW, move_to_format_2, nodes_of, records_of, running,
                      switch_mount, wait_specs_rewritten)

# A command on a stale mount waits this long before it is refused.
OLD_MOUNT = {**PATIENT, "build": OLD, "command_timeout": 5}


class Site:
    """A cluster in format 1 that is ready for the upgrade, and at rest."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.client = cluster.client()
        self.leader = cluster.add_mount(build=OLD, **PATIENT)
        cluster.add_supervisor()
        self.pids = sorted(run_healthy(self.leader, "web", spec(workers=2)))
        wait_at_rest(self.leader, self.client, "web")
        switch_mount(self.leader, NEW)

    def upgrade(self):
        move_to_format_2(self.leader)
        wait_specs_rewritten(self.cluster, self.client)
        self._remember(records_of)

    def lose_leader(self):
        """From now on nobody may write, not even a refusal."""
        self.leader.stop()
        self._remember(nodes_of)

    def _remember(self, read):
        self._read = lambda: read(self.cluster, self.client)
        self._before = self._read()

    def assert_unchanged(self):
        assert self._read() == self._before, "a node has changed"
        assert running(self.cluster) == self.pids

    def assert_refuses_kill(self, old):
        """Returns the errno's name and the outcome."""
        refused = refusal(old, "kill web 0")
        assert role(old) != "leader"
        self.assert_unchanged()
        return refused


@pytest.fixture
def site(cluster):
    cluster.expect_error(TOO_NEW)
    return Site(cluster)


def wait_stale(old):
    wait_connection(old, "stale")
    wait_until(lambda: TOO_NEW in old.log())


def test_attached_mounts_of_release_1_go_stale_and_never_lead(cluster, site):
    standby, observer = (cluster.add_mount(observer=each, **OLD_MOUNT) for each in (False, True))
    recent = cluster.add_mount(observer=True, **PATIENT)
    site.upgrade()
    for old in (standby, observer):
        wait_stale(old)
    assert site.assert_refuses_kill(observer)[0] == "EROFS"

    site.lose_leader()
    code, outcome = site.assert_refuses_kill(standby)
    assert code == "EROFS" and TOO_NEW in outcome

    switch_mount(standby, NEW)
    recent.control("deactivate web")
    assert role(standby) == "leader" and not recent.events(event="resync")


def test_a_leader_of_release_1_that_slept_through_the_upgrade_writes_nothing(cluster, site):
    old = cluster.add_mount(**{**OLD_MOUNT, "session_timeout": 3})
    site.leader.stop()
    wait_equal(lambda: role(old), "leader")
    site.leader.start()
    old.freeze()
    wait_equal(lambda: role(site.leader), "leader")
    site.upgrade()
    site.lose_leader()

    old.thaw()
    # Release 1 logs only the first cause of being stale, which here is its lost session.
    wait_until(lambda: TOO_NEW in site.assert_refuses_kill(old)[1])
    assert old.cluster_info()["connection"] == "stale"


class Link:
    """A way to the cluster that can hold a call, and so all that follow it."""

    # Pings are held too.
    SESSION = {"session_timeout": 100}

    def __init__(self, cluster, proxy):
        self.source = proxy.address + cluster.root
        self.holding = threading.Event()
        self.released = threading.Event()
        self._proxy = proxy

    def hold(self, kind, number=1):
        count = itertools.count(1)

        def wait(call):
            if call == CALLS[kind] and next(count) == number:
                self.holding.set()
                self.released.wait()

        self._proxy.refuse = wait

    @contextlib.contextmanager
    def held(self):
        wait_until(self.holding.is_set)
        yield
        self.released.set()


@pytest.fixture
def link(cluster):
    with Proxy(cluster.zookeeper) as proxy:
        made = Link(cluster, proxy)
        yield made
        made.released.set()
        for daemon in cluster.mounts + cluster.supervisors:
            if daemon.running:
                daemon.stop()


def start_late(site, link, leader_lives, observer=False, fence=True):
    """A mount of release 1 that reads the root before the upgrade, and the rest after it."""
    link.hold("get", 2)
    old = site.cluster.add_mount(wait=False, source=link.source, observer=observer,
                                 **{**OLD_MOUNT, **link.SESSION})
    with link.held():
        site.upgrade()
        if not leader_lives:
            site.lose_leader()
        if not fence:
            site.client.delete(f"{site.cluster.root}/leader/fence")
    return old


def assert_gives_up(site, old):
    wait_until(lambda: not old.running or "leading" in old.log())
    assert "leading" not in old.log(), "release 1 took the lead"
    assert old.wait_exit() == 1
    # Had it seen format 2 before it loaded, it would have exited with no such wait.
    assert re.search(f"cannot mount .* within .*{TOO_NEW}", old.log())
    site.assert_unchanged()


either_way = pytest.mark.parametrize("leader_lives", [True, False], ids=["led", "leaderless"])


@either_way
def test_a_standby_that_loads_just_after_the_upgrade_gives_up(site, link, leader_lives):
    assert_gives_up(site, start_late(site, link, leader_lives))


@either_way
def test_an_observer_that_loads_just_after_the_upgrade_goes_stale(site, link, leader_lives):
    old = start_late(site, link, leader_lives, observer=True)
    wait_until(lambda: (old / "topologies/web").exists())
    site.assert_refuses_kill(old)
    # It learns of the upgrade from the next commit.
    if not leader_lives:
        site.leader.start()
    site.leader.control("activate web")
    wait_stale(old)
    assert not site.leader.events(event="kill")


def test_a_command_that_release_1_sent_just_before_the_upgrade_is_refused(cluster, site, link):
    old = cluster.add_mount(source=link.source, observer=True, **{**OLD_MOUNT, **link.SESSION})
    requests = f"{cluster.root}/requests"
    link.hold("multi")
    kill = in_background(old.control, "kill web 0")
    with link.held():
        site.upgrade()
        changes = site.client.exists(requests).cversion
    # The request comes and goes.
    wait_equal(lambda: site.client.exists(requests).cversion, changes + 2)
    assert isinstance(kill.exception(DEADLINE), OSError)
    wait_stale(old)
    site.assert_unchanged()


def test_a_supervisor_that_joins_just_after_the_upgrade_gets_no_workers(cluster, site, link):
    link.hold("multi")
    cluster.add_supervisor("late", wait=False, source=link.source, build=OLD, **link.SESSION)
    with link.held():
        site.upgrade()
    wait_until(lambda: site.leader.pairs("supervisors/late/info")["reason"].startswith("too-old"))
    run_healthy(site.leader, "next", spec(workers=2))
    assert hosts(site.leader, "next") == ["node1"] * 2


def test_without_the_fence_the_standby_leads_and_each_check_fails(site, link):
    old = start_late(site, link, leader_lives=False, fence=False)
    with pytest.raises(AssertionError, match="release 1 took the lead"):
        assert_gives_up(site, old)
    with pytest.raises(AssertionError, match="a node has changed"):
        site.assert_unchanged()
    old.wait_ready()
    with pytest.raises(pytest.fail.Exception, match="DID NOT RAISE"):
        site.assert_refuses_kill(old)
