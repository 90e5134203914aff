"""Today's programs open format 2 as it was released, which record_format_2.py left in fixtures/."""

import os
import zlib
from pathlib import Path

import pytest

import archive
from harness import parse_logfmt, parse_pairs, wait_equal
from releases import PATIENT
from test_fixtures import KEEP_AUDIT, LASTING_INFO, assert_extends, load_shown

# The first lease after a start waits for heartbeat-timeout.
SETTINGS = {**PATIENT, **KEEP_AUDIT, "heartbeat_timeout": 6}


def assert_shows(mount, shown):
    assert mount.cluster_info()["format"] == "2"
    assert set(mount.list("topologies")) == {
        path.split("/")[1] for path in shown if path.startswith("topologies/")}
    for path, text in shown.items():
        if path.endswith(("/status", "/spec")):
            assert mount.read(path) == text
        elif path.endswith("/info"):
            info, recorded = parse_pairs(mount.read(path)), parse_pairs(text)
            assert [info[key] for key in LASTING_INFO] == [recorded[key] for key in LASTING_INFO]
        else:
            assert_extends(mount.records(path), parse_logfmt(text))
    assert "damaged" not in mount.log()


def releases_of(daemon):
    return sorted(variables["RELEASE"] for variables in daemon.workers("web").values())


def assert_canary_is_promoted(mount, daemon):
    wait_equal(lambda: releases_of(daemon), 7 * ["one"] + ["two"])
    mount.control("promote web")
    mount.wait("web", "deployed")
    wait_equal(lambda: releases_of(daemon), 8 * ["two"])
    for pid in daemon.workers("web"):
        assert os.readlink(f"/proc/{pid}/cwd/link") == "bin/run"
    assert not mount.events(event="repair")


@pytest.fixture
def ports(cluster):
    return archive.restore_tree(cluster, "format-2-cluster-tree.txt")


def test_the_tree_has_each_kind_of_record():
    tree = archive.load("format-2-cluster-tree.txt")
    for start in "/parts-of-assignments/", "/parts-of-orders/", "/objects/", "/endpoints/":
        assert any(path.startswith(start) for path in tree)


def test_an_observer_shows_the_tree_as_it_was(cluster, ports):
    mount = cluster.add_mount(observer=True, **SETTINGS)
    assert_shows(mount, load_shown("format-2-cluster-shown.txt", ports))


def test_a_cluster_runs_again(cluster, ports):
    archive.write_folder(cluster.folder / "supervisor1.state", archive.relocate(
        archive.load("format-2-cluster-state-dir.txt"), cluster.folder, ports))
    store = cluster.make_folder("store", 0o700)
    for name, data in archive.load("format-2-store.txt").items():
        (store / name).write_bytes(zlib.decompress(data))
    mount = cluster.add_mount(store=store, **SETTINGS)
    node = cluster.add_supervisor("node1", slots=f"{ports[0]}-{ports[15]}", labels="ssd zone=a",
                                  store=store)
    other = cluster.add_supervisor("node2", slots=f"{ports[16]}-{ports[17]}", labels="large",
                                   store=store)
    mount.wait("db", "healthy")
    [db] = node.workers("db").values()
    assert Path(db["TOPOFS_DATA"], "starts").read_text() == 2 * "started\n"
    assert_canary_is_promoted(mount, node)
    for web in node.workers("web").values():
        wait_equal(Path(web["TOPOFS_ENDPOINTS"], "db").read_text,
                   f"127.0.0.1:{db['TOPOFS_PORT']}\n")
    mount.wait("agent", "healthy")
    mount.wait("model", "healthy")
    [pid] = other.worker_pids("model")
    assert Path(f"/proc/{pid}/cwd/weights").read_bytes() == bytes(600 * 1024)

    # Its first try ended with the host, and is not started again.
    mount.wait("batch", "finished")
    assert "try 2\n" in mount.read("topologies/nightly/logs/0")
    mount.control("run nightly")
    mount.wait("nightly", "finished")
    assert [run["result"] for run in mount.records("topologies/nightly/runs")] == ["done", "done"]


def test_a_private_cluster_runs_again(cluster):
    archive.write_folder(cluster.folder / "mount1.state", {
        key: data.replace(archive.FOLDER, bytes(cluster.folder))
        for key, data in archive.load("format-2-private-state-dir.txt").items()})
    # ZooKeeper's log has checksums, so it keeps the recorded ports. The workers move to free ones.
    mount = cluster.add_private(id="node1", slots=16, labels="ssd zone=a", **SETTINGS)
    shown = load_shown("format-2-private-shown.txt")
    assert_shows(mount, {path: text for path, text in shown.items()
                         if path.endswith(("/status", "/spec", "/versions", "audit"))})
    assert_canary_is_promoted(mount, mount)
