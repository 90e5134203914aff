"""An upgrade that comes too early and a downgrade that comes too late are refused, harmlessly."""

import contextlib
import errno
import json
import socket

import pytest

from harness import fails_with, spec, stays, wait_equal, wait_until
from harness.scheduler import all_alive, read_record, refusal, role, run_healthy, wait_at_rest
from releases import (NEW, OLD, PATIENT, TOO_NEW, move_to_format_2, records_of, running,
                      stored_format, switch_all, switch_mount, switch_supervisor,
                      wait_specs_rewritten)


class Site:
    """A cluster of release 1, at rest, with two workers on node1."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.client = cluster.client()
        self.mount = cluster.add_mount(build=OLD, **PATIENT)
        self.node = cluster.add_supervisor(build=OLD)
        self.pids = sorted(run_healthy(self.mount, "web", spec(workers=2)))
        wait_at_rest(self.mount, self.client, "web")

    def upgrade(self):
        switch_all(self.cluster, NEW, self.client)
        move_to_format_2(self.mount)
        wait_specs_rewritten(self.cluster, self.client)

    @contextlib.contextmanager
    def unharmed(self):
        if self.mount.running:
            # Its commit carries whatever a new leader still had to write.
            refusal(self.mount, "activate nothing")
        before = records_of(self.cluster, self.client)
        yield
        assert records_of(self.cluster, self.client) == before
        assert running(self.cluster) == self.pids


@pytest.fixture
def site(cluster):
    return Site(cluster)


def test_the_upgrade_names_each_supervisor_of_release_1(cluster, site):
    switch_mount(site.mount, NEW)
    cluster.add_supervisor("recent")
    ancient = cluster.add_supervisor("ancient", build=OLD)
    with site.unharmed():
        code, outcome = refusal(site.mount, "upgrade-format 2")
    assert code == "EBUSY" and "node1" in outcome and "ancient" in outcome
    assert "recent" not in outcome and "forget" in outcome

    for node in (site.node, ancient):
        switch_supervisor(node, NEW, site.client)
    move_to_format_2(site.mount)
    assert running(cluster) == site.pids


def test_a_lost_supervisor_of_release_1_blocks_the_upgrade_until_it_is_forgotten(cluster, site):
    switch_all(cluster, NEW, site.client)
    away = cluster.add_supervisor("away", build=OLD)
    away.stop()
    # A new leader must know it from the records alone.
    site.mount.restart(heartbeat_timeout=5)
    site.mount.wait_supervisor("away", "lost")
    with site.unharmed():
        code, outcome = refusal(site.mount, "upgrade-format 2")
    assert code == "EBUSY" and "away" in outcome and "node1" not in outcome

    site.mount.control("forget away")
    site.mount.control("upgrade-format 2")
    assert stored_format(cluster, site.client) == 2 and running(cluster) == site.pids


def assert_blocked_by_node1(site):
    with site.unharmed():
        code, outcome = refusal(site.mount, "upgrade-format 2")
    assert code == "EBUSY" and "node1" in outcome


def wait_stored_format(site, number):
    """Of node1's record, which leaves out a field at its default."""
    path = f"{site.cluster.root}/supervisors/node1"
    wait_equal(lambda: read_record(site.client, path).get("format", 1), number)


@pytest.mark.parametrize("leader", [OLD, NEW], ids=["under an old leader", "under a new leader"])
def test_a_supervisor_that_was_downgraded_blocks_the_upgrade_again(cluster, site, leader):
    switch_all(cluster, NEW, site.client)
    wait_stored_format(site, 2)
    switch_mount(site.mount, leader)
    switch_supervisor(site.node, OLD, site.client)
    switch_mount(site.mount, NEW)
    wait_stored_format(site, 1)
    assert site.mount.pairs("supervisors/node1/info")["format"] == "1"
    assert_blocked_by_node1(site)

    # With no report left, only its record can tell.
    site.node.stop()
    site.mount.restart()
    assert_blocked_by_node1(site)


def test_no_mount_upgrades_while_release_1_leads(cluster, site):
    switch_supervisor(site.node, NEW, site.client)
    standby = cluster.add_mount(**PATIENT)
    assert role(standby) == "standby"
    with site.unharmed():
        with fails_with(errno.EOPNOTSUPP, socket.gethostname()):
            standby.control("upgrade-format 2")
        with fails_with(errno.EINVAL, "unknown verb"):
            site.mount.control("upgrade-format 2")


def test_release_1_never_runs_a_dry_run(cluster, site):
    standby = cluster.add_mount(**PATIENT)
    with site.unharmed():
        with fails_with(errno.EOPNOTSUPP, "no --dry-run"):
            standby.control("kill web 0 --dry-run")

    # As if release 1 had taken over just after a later leader was sent the command.
    path = f"{cluster.root}/leader"
    site.client.set(path, json.dumps({**read_record(site.client, path), "dry-run": True}).encode())
    with site.unharmed():
        with fails_with(errno.EOPNOTSUPP, "the leader is an older release that has no --dry-run"):
            cluster.add_mount(observer=True, **PATIENT).control("kill web 0 --dry-run")


def test_a_dry_run_does_not_upgrade_a_private_cluster(cluster):
    mount = cluster.add_private(build=OLD, **PATIENT)
    run_healthy(mount, "web", spec())
    mount.restart(build=NEW)
    wait_until(lambda: "format: from 1 to 2" in mount.control("scale web 0 --dry-run"))
    assert mount.cluster_info()["format"] == "1"


def test_format_2_is_for_good(site):
    site.upgrade()
    with site.unharmed():
        with fails_with(errno.EINVAL, "restore a backup"):
            site.mount.control("upgrade-format 1")
        with fails_with(errno.EOPNOTSUPP, "upgrade topofs"):
            site.mount.control("upgrade-format 3")


@pytest.mark.parametrize("observer", [False, True], ids=["standby", "observer"])
def test_a_mount_of_release_1_exits_on_format_2(cluster, site, observer):
    site.upgrade()
    site.mount.stop()
    cluster.expect_error(TOO_NEW)
    with site.unharmed():
        assert site.mount.start(wait=False, build=OLD, observer=observer).wait_exit() == 1
    assert TOO_NEW in site.mount.log()


def test_a_supervisor_of_release_1_exits_on_format_2_and_leaves_its_workers(cluster, site):
    site.upgrade()
    cluster.expect_error(TOO_NEW)
    with site.unharmed():
        assert site.node.restart(wait=False, build=OLD).wait_exit() == 1
        assert TOO_NEW in site.node.log()
        switch_supervisor(site.node, NEW, site.client)
    site.mount.control("kill web 0")
    wait_equal(lambda: running(cluster), [])


def test_release_1_exits_on_a_private_cluster_of_format_2(cluster):
    mount = cluster.add_private(build=OLD, **PATIENT)
    run_healthy(mount, "web", spec(workers=2))
    mount.restart(build=NEW)
    move_to_format_2(mount)
    files = ("audit", "topologies/web/versions", "topologies/web/assignment", "topologies/web/spec")
    before = [mount.read(file) for file in files]

    cluster.expect_error(TOO_NEW)
    assert mount.restart(wait=False, build=OLD).wait_exit() == 1
    assert TOO_NEW in mount.log()
    wait_equal(cluster.pids, [])
    mount.start(build=NEW)
    mount.wait("web", "healthy")
    assert [mount.read(file) for file in files] == before


def test_a_wiped_root_is_made_again_in_a_format_that_release_1_can_join(lone_cluster):
    site = Site(lone_cluster)
    switch_mount(site.mount, NEW)
    lone_cluster.zookeeper.wipe()
    wait_until(lambda: site.mount.list("topologies") == [] and "holding" in site.mount.pairs(
        "supervisors/node1/info")["reason"])
    assert stored_format(lone_cluster, lone_cluster.client()) == 1
    stays(lambda: all_alive(site.pids), 0.5)
