"""Today's programs open what release 1 wrote, as record.py left it in fixtures/."""

from pathlib import Path

import pytest

import archive
from harness import parse_logfmt, parse_pairs, wait_equal
from releases import PATIENT, move_to_format_2, wait_specs_rewritten

# The longest that it takes. Record the fixtures again before they are that old.
KEEP_AUDIT = {"audit_retention": "3650d"}
STATUSES = {"web": "active", "paused": "inactive", "shuffled": "rebalancing", "doomed": "killed"}
AUDITED = {"submit", "apply", "deactivate", "rebalance", "kill", "remove", "drain"}
# The rest of `info` depends on the time, or on whether the workers run.
LASTING_INFO = ("id", "status", "workers-wanted", "owner", "submitted", "pending", "version",
                "rollout")

either_format = pytest.mark.parametrize("upgrade", [False, True], ids=["format 1", "format 2"])


def assert_extends(records, recorded):
    """A later release may add fields."""
    assert [{key: record.get(key) for key in old} for record, old in zip(records, recorded)] == (
        recorded)


def assert_whole(mount, shown):
    """It shows what release 1 showed of the same cluster."""
    assert {name: mount.status(name) for name in mount.list("topologies")} == STATUSES
    for name in STATUSES:
        folder = f"topologies/{name}"
        assert mount.read(f"{folder}/spec") == shown[f"{folder}/spec"]
        info, recorded = mount.info(name), parse_pairs(shown[f"{folder}/info"])
        assert [info[key] for key in LASTING_INFO] == [recorded[key] for key in LASTING_INFO]
        for file in (f"{folder}/versions", f"{folder}/errors"):
            assert_extends(mount.records(file), parse_logfmt(shown[file]))
    assert [each["rollout"] for each in mount.records("topologies/web/versions")] == [
        "done", "failed", "done"]
    assert mount.errors("web")[0]["output"] == "no such table"

    audit = [event for event in parse_logfmt(shown["events"]) if event["event"] in AUDITED]
    assert len(audit) >= 12
    assert_extends(mount.records("audit"), audit)


def shipped(daemon):
    return [(variables["RELEASE"], Path(f"/proc/{pid}/cwd/data/release").read_text(),
             Path(f"/proc/{pid}/cwd/data/bytes").read_bytes())
            for pid, variables in daemon.workers("web").items()]


def assert_runs(mount, daemon, release, names=("web", "paused")):
    wait_equal(lambda: shipped(daemon), 2 * [(release, f"{release}\n", bytes(range(256)))])
    for name in names:
        mount.wait(name, "healthy")
        wait_equal(lambda: {Path(variables["TOPOFS_STATUS_FILE"]).read_text()
                            for variables in daemon.workers(name).values()},
                   {STATUSES[name] + "\n"})


def assert_goes_on(mount, daemon):
    """The first version's files are still there, and the kill can be hastened."""
    mount.control("rollback web")
    mount.wait("web", "deployed")
    assert_runs(mount, daemon, "one")
    mount.control("kill doomed 0")
    assert "doomed" not in mount.list("topologies")
    wait_equal(lambda: daemon.workers("doomed"), {})


def load_shown(name, ports=archive.PORTS):
    return {key: data.decode()
            for key, data in archive.relocate(archive.load(name), "", ports).items()}


@pytest.fixture
def ports(cluster):
    return archive.restore_tree(cluster, "cluster-tree.txt")


def test_an_observer_shows_the_tree_as_release_1_did(cluster, ports):
    mount = cluster.add_mount(observer=True, **PATIENT, **KEEP_AUDIT)
    shown = load_shown("cluster-shown.txt", ports)
    assert_whole(mount, shown)
    assert_extends(mount.events(), parse_logfmt(shown["events"]))
    for name in STATUSES:
        assert_extends(mount.assignment(name), parse_logfmt(shown[f"topologies/{name}/assignment"]))
    assert mount.read("supervisors/spare/status") == "drained\n"
    assert "damaged" not in mount.log()


@either_format
@pytest.mark.parametrize("state_dir", [True, False], ids=["its state-dir", "an empty state-dir"])
def test_a_cluster_runs_again(cluster, ports, upgrade, state_dir):
    client = cluster.client()
    shown = load_shown("cluster-shown.txt", ports)
    folder = cluster.folder / "supervisor1.state"
    if state_dir:
        archive.write_folder(folder, archive.relocate(archive.load("cluster-state-dir.txt"),
                                                      cluster.folder, ports))
    instance = state_dir and (folder / "supervisor/instance").read_text()
    mount = cluster.add_mount(**PATIENT, **KEEP_AUDIT)
    node = cluster.add_supervisor("node1", slots=f"{ports[0]}-{ports[7]}")
    cluster.add_supervisor("spare", slots=f"{ports[8]}-{ports[9]}")
    assert_runs(mount, node, "three", STATUSES)
    before = node.worker_pids()
    if upgrade:
        move_to_format_2(mount)
        wait_specs_rewritten(cluster, client)
    assert mount.cluster_info()["format"] == ("2" if upgrade else "1")

    for each in (mount, cluster.add_mount(observer=True, **PATIENT, **KEEP_AUDIT)):
        assert_whole(each, shown)
        for name in STATUSES:
            assert_extends(each.assignment(name),
                           parse_logfmt(shown[f"topologies/{name}/assignment"]))
        assert each.read("supervisors/spare/status") == "drained\n"
        assert not each.events(event="repair")
    if state_dir:
        assert "no such table\n" in mount.read("topologies/web/logs/0")
        assert (folder / "supervisor/instance").read_text() == instance
    assert node.worker_pids() == before
    assert_goes_on(mount, node)


@either_format
def test_a_private_cluster_runs_again(cluster, upgrade):
    folder = cluster.folder / "mount1.state"
    archive.write_folder(folder, {
        key: data.replace(archive.FOLDER, bytes(cluster.folder))
        for key, data in archive.load("private-state-dir.txt").items()})
    shown = load_shown("private-shown.txt")
    # ZooKeeper's log has checksums, so it keeps the recorded ports. The workers move to free ones,
    # but for those of a topology that is rebalancing or killed.
    mount = cluster.add_private(id="node1", **PATIENT, **KEEP_AUDIT)
    assert mount.cluster_info()["format"] == "1"
    assert_whole(mount, shown)
    if upgrade:
        move_to_format_2(mount)
        mount.restart()
        assert mount.cluster_info()["format"] == "2"
        assert_whole(mount, shown)
    assert_runs(mount, mount, "three")
    assert "no such table\n" in mount.read("topologies/web/logs/0")
    assert_goes_on(mount, mount)
