"""What the tests of a host's fetches ask of a supervisor and of its topologies."""

import os
from pathlib import Path

from .formats import spec
from .scheduler import pids
from .waiting import wait_equal, wait_until


def with_downloads(downloads, command="sleep 1000", **keys):
    lines = "".join(f"{path} = {source}\n" for path, source in downloads.items())
    return f"{spec(command, **keys)}\n[download]\n{lines}"


def _listing(folder):
    return sorted(os.listdir(folder)) if folder.exists() else []


def parts(node):
    return _listing(node.state_dir / "supervisor/parts")


def scratch(node):
    """Its fetches under way, and its copies that no worker has."""
    return _listing(node.state_dir / "supervisor/scratch")


def transfers(node):
    """The pids of its topofs-transfer programs."""
    children = Path(f"/proc/{node.pid}/task/{node.pid}/children").read_text().split()
    return [int(pid) for pid in children
            if Path(f"/proc/{pid}/comm").read_text() == "topofs-transfer\n"]


def folders(mount, name):
    """Each worker's working folder."""
    return [Path(os.readlink(f"/proc/{pid}/cwd")) for pid in pids(mount, name)]


def messages(mount, name):
    return [beat["message"] for beat in mount.heartbeat(name)]


def fetch_failure(mount, name):
    """Waits for a fetch to fail, and returns the cause."""
    return wait_until(lambda: [error["output"] for error in mount.errors(name)
                               if error["exit"] == "fetch"])[-1]


def failed_rollout(mount, name):
    """Waits for a rollout to fail in a fetch, and returns the cause."""
    wait_equal(lambda: mount.info(name)["rollout"], "failed")
    return fetch_failure(mount, name)
