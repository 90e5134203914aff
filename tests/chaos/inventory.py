"""What shipping has left in ZooKeeper, in the store and on the hosts.

OSError means that the cluster changed meanwhile, or was away: ask again.
"""

import contextlib
import json
import os
import time
from pathlib import Path

from harness.processes import all_pids, is_alive
from kazoo.exceptions import KazooException, NoNodeError
from stage import MOUNTS, NODES, release_of
from store import FOREIGN

BARRIER = "/barrier"
# Under a state-dir: the parts, the fetches and copies that no worker has, and the workers' folders.
KEPT = ["supervisor/parts/*", "supervisor/scratch/*", "supervisor/trash/*", "topologies/*/*/"]


@contextlib.contextmanager
def _reading(stage):
    """Gives a reader of nodes, none of which is older than the start: a write proves that."""
    try:
        stage.client.ensure_path(BARRIER)
        stage.client.set(BARRIER, b"")
        yield lambda path: stage.client.get(f"{stage.cluster.root}/{path}")[0]
    except KazooException as error:
        raise OSError(repr(error)) from None


def _children(stage, folder):
    with contextlib.suppress(NoNodeError):
        return sorted(stage.client.get_children(f"{stage.cluster.root}/{folder}"))
    return []


def _version(read, topology, version):
    name = f"{topology}.{version['source']}"
    package = {}
    with contextlib.suppress(NoNodeError):
        if (files := read(f"files/{name}")).startswith(b'{"sha256"'):
            package = json.loads(files.partition(b"\n")[0])
    return {"number": version["number"], "rollout": version.get("rollout", "none"),
            "release": release_of(read(f"specs/{name}").decode()),
            "sha256": package.get("sha256"), "object": package.get("object")}


def _versions(stage, read):
    """The kept versions of each topology, oldest first. No file of a mount names their objects."""
    return {topology: [_version(read, topology, version)
                       for version in json.loads(read(f"topologies/{topology}"))["versions"]]
            for topology in _children(stage, "topologies")}


def sample(stage):
    began = time.monotonic()
    with _reading(stage) as read:
        versions = _versions(stage, read)
    mount = stage.daemons[MOUNTS[0]]
    return {"began": began, "versions": versions,
            "fetch-errors": [error for name in mount.list("topologies")
                             for error in mount.errors(name) if error["exit"] == "fetch"]}


def _transfers(stage):
    """The host of each topofs-transfer, by its network namespace: an orphan has no daemon."""
    hosts = {os.stat(host.namespace).st_ino: name for name, host in stage.network.hosts.items()}
    return sorted(hosts[os.stat(f"/proc/{pid}/ns/net").st_ino] for pid in all_pids()
                  if Path(f"/proc/{pid}/comm").read_text() == "topofs-transfer\n" and is_alive(pid))


def _kept(folder):
    return sorted(str(path.relative_to(folder))
                  for pattern in KEPT for path in folder.glob(pattern))


def remains(stage):
    with _reading(stage) as read:
        return {"versions": _versions(stage, read),
                "store": {"objects": sorted(stage.store.objects), "foreign": FOREIGN,
                          "records": _children(stage, "objects"),
                          "uploads": _children(stage, "uploads")},
                "kept": {name: _kept(stage.daemons[name].state_dir) for name in NODES},
                "transfers": _transfers(stage)}
