"""Records that someone has deleted or overwritten by hand."""

import json

import pytest

from harness import spec, stays, wait_equal, wait_until
from harness.scheduler import (all_alive, catch_up, pids, read_record, run_healthy, wait_at_rest,
                               wait_connection, wait_dead, walk)

either_way = pytest.mark.parametrize("garbage", [None, b"\xff not JSON"],
                                     ids=["deleted", "garbled"])


def delete_at_once(client, *paths):
    def attempt():
        together = client.transaction()
        for path in paths:
            for node in reversed(walk(client, path)):
                together.delete(node)
        return all(result is True for result in together.commit())

    wait_until(attempt)


class Site:
    """A leader, an observer, a host, and the topology `web`."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.client = cluster.client()
        self.leader = cluster.add_mount()
        self.observer = cluster.add_mount(observer=True)
        self.node = cluster.add_supervisor("node1")
        self.pids = run_healthy(self.observer, "web", spec(workers=2))
        wait_at_rest(self.observer, self.client, "web")
        self.id = self.observer.info("web")["id"]

    def path(self, node):
        return f"{self.cluster.root}/{node}".replace("ID", self.id)

    def damage(self, node, garbage=None):
        if garbage:
            self.client.set(self.path(node), garbage)
        else:
            delete_at_once(self.client, self.path(node))

    def assert_in_service(self):
        """Commands work, no worker of `web` has stopped, and a new mount sees the same."""
        run_healthy(self.observer, "later", spec())
        fresh = self.cluster.add_mount(observer=True)
        catch_up(fresh, self.observer)
        wait_equal(lambda: fresh.list("supervisors"), ["node1"])
        assert fresh.list("topologies") == ["later", "web"]
        wait_equal(lambda: pids(fresh, "web"), self.pids)
        assert fresh.info("web")["reason"] == "-" and all_alive(self.pids)


@pytest.fixture
def site(cluster):
    return Site(cluster)


@either_way
@pytest.mark.parametrize("node", ["head", "elected", "term", "orders/node1", "reports/node1"])
def test_what_is_only_bookkeeping_is_written_again(site, node, garbage):
    site.damage(node, garbage)
    site.assert_in_service()


@either_way
def test_a_daemon_starts_without_a_head(site, garbage):
    site.leader.stop()
    site.damage("head", garbage)
    site.leader.start()
    site.assert_in_service()
    seqs = [int(event["seq"]) for event in site.leader.events()]
    assert seqs == list(range(1, len(seqs) + 1))


@pytest.mark.parametrize("folder", ["journal", "audit", "requests", "orders", "fetches", "errors",
                                    "supervisors"])
def test_a_folder_is_made_again(site, folder):
    site.damage(folder)
    site.assert_in_service()
    wait_until(lambda: site.observer.read("topologies/web/logs/0"))


@pytest.mark.parametrize("node", ["topologies/ID", "assignments/ID"])
def test_a_leader_writes_one_deleted_record_again(site, node):
    site.damage(node)
    wait_until(lambda: site.observer.events(topology="web", event="repair"))
    site.assert_in_service()


def test_a_topology_whose_two_records_are_deleted_is_removed(site):
    delete_at_once(site.client, site.path("topologies/ID"), site.path("assignments/ID"))
    site.observer.wait("web", "removed")
    assert "deleted from ZooKeeper" in site.observer.events(event="remove")[0]["reason"]
    wait_dead(site.pids)


@either_way
def test_a_supervisors_record_is_made_again_from_its_report(site, garbage):
    site.leader.stop()
    site.damage("supervisors/node1", garbage)
    site.leader.start()
    site.assert_in_service()


@either_way
def test_a_topology_whose_assignment_is_lost_is_placed_again(site, garbage):
    site.leader.stop()
    site.damage("assignments/ID", garbage)
    site.leader.start()
    wait_dead(site.pids)
    for mount in (site.leader, site.observer):
        mount.wait("web", "healthy")
        wait_equal(lambda: sorted(pids(mount, "web")), site.node.worker_pids())
    assert site.observer.events(topology="web", event="repair")


@either_way
@pytest.mark.parametrize("node", ["files/ID.1", "specs/ID.1"])
def test_lost_files_fail_the_next_start_and_the_same_apply_mends_them(site, node, garbage):
    site.damage(node, garbage)
    site.observer.control("restart web 0")
    assert wait_until(lambda: site.observer.errors("web"))[0]["exit"] == "launch"
    site.observer.apply("web", spec(workers=2))
    site.observer.wait("web", "healthy")
    assert all_alive(site.pids[1:])


def test_strange_nodes_are_harmless(site):
    for folder in ("topologies", "assignments", "errors", "specs", "files", "supervisors",
                   "reports", "requests", "journal", "audit"):
        site.client.create(site.path(f"{folder}/strange node"), b"{}")
    site.leader.restart()
    site.assert_in_service()
    stays(lambda: site.leader.cluster_info()["role"] == "leader", 0.5)


@pytest.mark.parametrize("node", ["topologies/ID", "assignments/ID", "supervisors/node1"])
def test_a_leader_writes_an_overwritten_record_again(site, node):
    right = site.client.get(site.path(node))[0]
    site.damage(node, b"{")
    [repair] = wait_until(lambda: site.observer.events(event="repair"))
    assert "overwritten" in repair["reason"] and site.client.get(site.path(node))[0] == right
    site.assert_in_service()


def test_without_a_leader_an_overwritten_assignment_shows_on_a_new_mount(site):
    site.leader.stop()
    site.damage("assignments/ID", b"{")
    fresh = site.cluster.add_mount(observer=True)
    assert fresh.info("web")["reason"].startswith("damaged") and all_alive(site.pids)


@pytest.mark.parametrize("folder", ["topologies", "assignments"])
def test_a_folder_of_records_is_filled_again(site, folder):
    delete_at_once(site.client, site.path(folder))
    wait_until(lambda: site.observer.events(topology="web", event="repair"))
    site.assert_in_service()


def test_without_head_and_journal_workers_run_on_and_a_new_root_is_like_a_wipe(site):
    delete_at_once(site.client, site.path("head"), site.path("journal"))
    wait_connection(site.observer, "stale")
    assert "lost both its head and its journal" in site.observer.log()

    delete_at_once(site.client, site.cluster.root)
    wait_until(lambda: site.observer.events(event="resync"))
    wait_until(lambda: "holding" in site.observer.pairs("supervisors/node1/info")["reason"])
    assert site.observer.list("topologies") == [] and all_alive(site.pids)


def edit_while_no_mount_leads(site, node, change):
    site.leader.stop()
    record = read_record(site.client, site.path(node))
    change(record)
    site.damage(node, json.dumps(record).encode())
    return site.leader.start()


def test_of_two_placements_that_were_edited_into_the_only_slot_one_stays(site):
    port = site.observer.assignment("web")[0]["port"]

    def share_the_slot(assignment):
        assignment["placements"][1]["port"] = int(port)
        site.node.restart(slots=port)

    leader = edit_while_no_mount_leads(site, "assignments/ID", share_the_slot)
    wait_equal(lambda: [worker["port"] for worker in leader.assignment("web")], [port])
    assert [event for event in leader.events(event="assign") if ":0" in event["started"]] == []


def test_a_rollout_survives_a_record_whose_components_were_edited_away(site):
    def ini(executors):
        return spec(executors={"count": executors}, tasks={"count": 4})

    run_healthy(site.leader, "split", ini(2))
    site.id = site.leader.info("split")["id"]
    site.node.freeze()
    site.leader.apply("split", ini(4))
    leader = edit_while_no_mount_leads(site, "topologies/ID",
                                       lambda topology: topology["shape"].pop("components"))
    site.node.thaw()
    assert leader.wait("split", "deployed") == "deployed"
