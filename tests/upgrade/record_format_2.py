"""Records format 2's fixtures. `make record-format-2-fixtures` runs it."""

import os
import subprocess
import zlib

import archive
from harness import spec, wait_equal, wait_until
from harness.scheduler import run_healthy
from record import read_private, record_each, save, slots
from releases import PATIENT

# A first lasting folder, and a first lease, each wait for heartbeat-timeout.
SETTINGS = {**PATIENT, "heartbeat_timeout": 6}
LASTING_FILES = ("status", "spec", "versions", "errors", "assignment", "runs", "info")


def add_db(mount):
    run_healthy(mount, "db", spec('echo started >> "$TOPOFS_DATA/starts"; exec sleep 1000',
                                  data="on", exclusive="on", ports="admin", where="ssd",
                                  memory="8M", cpu=0.01))


def add_web(mount):
    """It uses `db`, is a package and a chain, and waits at its canary."""
    for verb, release in ("submit", "one"), ("apply", "two"):
        mount.stage("web", spec("./link", workers=8, uses="db", where="ssd", spread="zone",
                                heartbeat="exec true", check_interval=0.2, canary=1,
                                promote="manual", max_surge=1, env={"RELEASE": release}),
                    {"bin/run": f"#!/bin/sh\nexec sleep 1000 # {release}\n"})
        os.symlink("bin/run", mount / "inbox/web/link")
        mount.control(f"{verb} web")
        if verb == "submit":
            mount.wait("web", "deployed")
    wait_equal(lambda: mount.info("web")["rollout"], "paused")
    mount.wait("web", "healthy")


def add_jobs(mount):
    """`nightly` has a run that needed a retry, and `batch` is in mid-run."""
    mount.submit("nightly", 'kind = job\ncommand = echo "try $TOPOFS_JOB_TRY"; '
                 '[ "$TOPOFS_JOB_TRY" = 2 ]\nretries = 1\nwhere = ssd\n'
                 "schedule = 30 2 * * *\ntimezone = Europe/Berlin\n")
    mount.control("deactivate nightly\nrun nightly")
    mount.wait("nightly", "finished")
    mount.submit("batch", 'kind = job\ncommand = [ "$TOPOFS_JOB_TRY" = 2 ] || exec sleep 1000\n'
                 "retries = 1\nwhere = ssd\n")
    wait_equal(lambda: [beat["state"] for beat in mount.heartbeat("batch")], ["running"])


def shown_by(mount):
    names = ["audit"] + [
        f"topologies/{name}/{file}" for name in mount.list("topologies") for file in LASTING_FILES]
    return {name: mount.read(name).encode() for name in names if (mount / name).exists()}


def record_cluster(cluster):
    store = cluster.make_folder("store", 0o700)
    mount = cluster.add_mount(store=store, **SETTINGS)
    node = cluster.add_supervisor("node1", slots=slots(0, 16), labels="ssd zone=a", store=store)
    cluster.add_supervisor("node2", slots=slots(16, 2), labels="large", store=store)
    wait_until(lambda: len(mount.list("supervisors")) == 2)
    add_db(mount)
    add_web(mount)
    add_jobs(mount)
    run_healthy(mount, "model", spec(where="large"), {"weights": bytes(600 * 1024)})
    run_healthy(mount, "agent", spec(workers="each", where="zone=a"))
    for name in "db", "model", "agent":
        mount.wait(name, "deployed")

    observer = cluster.add_mount(observer=True, **SETTINGS)
    mount.stop()
    wait_equal(lambda: observer.cluster_info()["leader"], "-")
    save(cluster, "format-2-cluster-shown.txt", shown_by(observer))
    save(cluster, "format-2-cluster-tree.txt", archive.read_tree(cluster.client(), cluster.root))
    archive.save("format-2-store.txt",
                 {path.name: zlib.compress(path.read_bytes()) for path in store.iterdir()})
    node.stop()
    save(cluster, "format-2-cluster-state-dir.txt", archive.read_folder(node.state_dir))


def record_private(cluster):
    # ZooKeeper's log names data-dir and has checksums, so that must not be in the cluster's folder.
    subprocess.run(["mount", "-t", "tmpfs", "none", "/srv"], check=True)
    mount = cluster.add_private(id="node1", slots=slots(0, 16), labels="ssd zone=a",
                                heartbeat_interval=2, data_dir="/srv/data", **SETTINGS)
    add_web(mount)
    save(cluster, "format-2-private-shown.txt", shown_by(mount))
    mount.unmount()
    save(cluster, "format-2-private-state-dir.txt", read_private(mount))


if __name__ == "__main__":
    record_each(record_cluster, record_private)
