"""Records format 1's fixtures with release 1. `make record-upgrade-fixtures` runs it."""

import os
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import archive
from harness import Cluster, ZooKeeper, spec, wait_equal, wait_until
from harness.scheduler import pids, run_healthy
from releases import OLD, PATIENT

SCRIPT = '#!/bin/sh\necho "serving $(cat data/release)"\nexec sleep 1000\n'
BOOT_ID = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()


def become_anonymous():
    assert os.getpid() == 1, "run `make record-upgrade-fixtures`, which makes the namespaces"
    socket.sethostname("example")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.NamedTemporaryFile("w") as users:
        users.write("alice:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/sh\n")
        users.flush()
        os.chmod(users.name, 0o644)
        subprocess.run(["mount", "--bind", users.name, "/etc/passwd"], check=True)


def slots(first, count):
    return f"{archive.PORTS[first]}-{archive.PORTS[first + count - 1]}"


def web(release):
    return (spec("./run", workers=2, executors={"count": 4}, env={"RELEASE": release}),
            {"run": SCRIPT, "data/release": f"{release}\n", "data/bytes": bytes(range(256))})


def fill(mount):
    """Leaves a topology in each status. `web` has three versions, of which one failed."""
    run_healthy(mount, "web", *web("one"))
    mount.apply("web", spec("echo no such table; exit 3", workers=2, executors={"count": 4}))
    wait_equal(lambda: mount.info("web")["rollout"], "failed")
    mount.apply("web", *web("three"), arguments='--reason "mend the \\"table\\""')
    mount.wait("web", "deployed")

    for name in ("gone", "paused", "shuffled", "doomed"):
        run_healthy(mount, name, spec(executors={"count": 2}))
    os.kill(pids(mount, "paused")[0], signal.SIGKILL)
    wait_until(lambda: mount.errors("paused"))
    wait_until(lambda: mount.events(topology="paused", event="health")[2:])
    mount.wait("paused", "healthy")
    mount.control("kill gone 0\ndeactivate paused\nrebalance shuffled 1h -n 2\nkill doomed 1h")


def shown_by(mount):
    """What release 1 itself shows, less what changes with time."""
    names = ["events"] + [
        f"topologies/{name}/{file}" for name in mount.list("topologies")
        for file in ("status", "spec", "versions", "errors", "assignment", "info")]
    return {name: mount.read(name).encode() for name in names}


def save(cluster, name, entries):
    archive.save(name, {key: data.replace(os.fsencode(cluster.folder), archive.FOLDER)
                        .replace(BOOT_ID, b"00000000-0000-0000-0000-000000000000")
                        for key, data in entries.items()})


def record_cluster(cluster):
    mount = cluster.add_mount(build=OLD, **PATIENT)
    node = cluster.add_supervisor("node1", slots=slots(0, 8), build=OLD)
    cluster.add_supervisor("spare", slots=slots(8, 2), build=OLD)
    mount.control("drain spare 0 --reason repairs")
    mount.wait_supervisor("spare", "drained")
    fill(mount)
    wait_equal(lambda: len(node.keeper_pids()), 5)

    observer = cluster.add_mount(build=OLD, observer=True, **PATIENT)
    mount.stop()
    wait_equal(lambda: observer.cluster_info()["leader"], "-")
    save(cluster, "cluster-shown.txt", shown_by(observer))
    save(cluster, "cluster-tree.txt", archive.read_tree(cluster.client(), cluster.root))
    # With its workers running, as a power cut would leave it.
    node.stop()
    save(cluster, "cluster-state-dir.txt", archive.read_folder(node.state_dir))


def read_private(mount):
    """ZooKeeper pads its log with megabytes of zeros, and reads it as well without them."""
    return {key: data.rstrip(b"\0") if "/log." in key else data
            for key, data in archive.read_folder(mount.state_dir).items()}


def record_private(cluster):
    # Each beat would be a record in ZooKeeper's log.
    mount = cluster.add_private(build=OLD, id="node1", slots=slots(0, 8), heartbeat_interval=60,
                                **PATIENT)
    fill(mount)
    save(cluster, "private-shown.txt", shown_by(mount))
    mount.unmount()
    save(cluster, "private-state-dir.txt", read_private(mount))


def record_each(*recorders):
    become_anonymous()
    with ZooKeeper() as server:
        for record in recorders:
            with Cluster(server) as cluster:
                cluster.environment.update(PATH="/usr/bin:/bin", LANG="C.UTF-8")
                record(cluster)


if __name__ == "__main__":
    record_each(record_cluster, record_private)
