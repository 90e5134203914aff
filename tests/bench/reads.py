"""Reading a topology's status, against bare libfuse and tmpfs."""

import tempfile
from pathlib import Path

from harness import spec

import rig
from figures import Figure, at_most


def against_bare(cluster, status):
    bare = rig.add_bare(cluster, 1) / "topologies/t0/status"
    ours, floor = rig.meter(50000, ["read", status], ["read", bare], warm_up=1000)
    return at_most(1.25, "open, read and close `status`", Figure.of(ours), "bare libfuse",
                   Figure.of(floor))


def against_tmpfs(status):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as copy:
        Path(copy.name).write_bytes(status.read_bytes())
        ours, floor = rig.meter(2000, ["run", "cat", status], ["run", "cat", copy.name], warm_up=20)
    return at_most(1.5, "`cat status`, whole process", Figure.of(ours), "`cat` on tmpfs",
                   Figure.of(floor))


def run(result):
    with rig.plain_cluster() as cluster:
        mount = rig.add_mount(cluster)
        cluster.add_supervisor(**rig.PLAIN_SUPERVISOR)
        mount.submit("web", spec())
        mount.wait("web", "healthy")
        status = mount / "topologies/web/status"
        result.add(against_bare(cluster, status), against_tmpfs(status))
