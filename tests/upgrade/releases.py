"""The two releases, and what the tests ask of a cluster that has both."""

import contextlib
import os
from pathlib import Path

from kazoo.exceptions import NoNodeError

from harness import BUILD, wait_equal, wait_until
from harness.scheduler import read_nodes, read_record, walk

OLD = Path(os.environ.get("TOPOFS_RELEASE_1", BUILD / "release-1/build")).resolve()
NEW = BUILD

# A daemon that is being replaced, and a worker that a test holds back, must not count as lost.
PATIENT = {"heartbeat_timeout": 600, "launch_timeout": 600, "session_timeout": 10}

TOO_NEW = "stored in format 2, and this release reads format 1: upgrade topofs"


def build_of(pid):
    return Path(f"/proc/{pid}/exe").resolve().parent


def stored_format(cluster, client):
    return read_record(client, cluster.root)["format"]


def switch_mount(mount, build):
    mount.restart(build=build)
    assert build_of(mount.pid) == build


def switch_supervisor(node, build, client):
    """Returns once the leader has had a report from the new process."""
    path = f"{node.cluster.root}/reports/{node.id}"
    before = client.exists(path)
    node.restart(build=build)
    assert build_of(node.pid) == build

    def has_reported():
        stat = client.exists(path)
        return stat and stat.version > 0 and (not before or stat.czxid != before.czxid)

    wait_until(has_reported)


def switch_all(cluster, build, client):
    for mount in cluster.mounts:
        switch_mount(mount, build)
    for node in cluster.supervisors:
        switch_supervisor(node, build, client)


def move_to_format_2(mount):
    """Tries again, since the leader may not yet have read a new supervisor's first report."""
    wait_until(lambda: mount.control("upgrade-format 2"))
    wait_equal(lambda: mount.cluster_info()["format"], "2")


def wait_specs_rewritten(cluster, client):
    def rewritten():
        paths = walk(client, f"{cluster.root}/specs")[1:]
        # Those of a removed topology are deleted instead.
        with contextlib.suppress(NoNodeError):
            return paths and all("config" in read_record(client, path) for path in paths)

    wait_until(rewritten)


def running(cluster, name=None):
    """The pids of the workers that exist, whatever any mount believes."""
    return sorted(pid for node in cluster.supervisors for pid in node.worker_pids(name))


def nodes_of(cluster, client, leaving_out=()):
    """The data and last write of each lasting node, but for these children of the root."""
    nodes = {}
    for path, (data, stat) in read_nodes(client, cluster.root, client.get).items():
        name = path[len(cluster.root) + 1:]
        if name.split("/")[0] not in ("reports", "parts-of-reports", "fetches", "requests",
                                      *leaving_out):
            nodes[name] = data, stat.mzxid
    return nodes


def records_of(cluster, client):
    """All that a refusal must leave alone."""
    return nodes_of(cluster, client, leaving_out=("head", "journal"))
