"""What a change costs in a large cluster, against release 1."""

import os
import re
import subprocess
import time
from pathlib import Path

from harness import BUILD, ZooKeeper, wait_equal, wait_until
from harness.wiretap import Wiretap

import rig
import scale
import upsets
from figures import Figure, at_least, at_most, noted, within

BUILDS = [BUILD, Path(os.environ["TOPOFS_RELEASE_1"])]
SIZE = int(os.environ.get("SIZE", 10000))
REAL_WORKERS = 1000
SLOTS = f"10000-{10000 + REAL_WORKERS - 1}"  # below the ports that connections get
BEAT_SECONDS = 3
BEATS = 10
WORKER = "sleep 86399"
ADDED_ROUND_TRIP = 0.05


def bytes_received(server):
    """By the server, over the connections that are open."""
    sockets = subprocess.check_output(["ss", "-Htni", f"sport = :{server.port}"], text=True)
    return sum(map(int, re.findall(r"bytes_received:(\d+)", sockets)))


def idle_bytes_a_second(server):
    before = bytes_received(server)
    time.sleep(BEATS * BEAT_SECONDS)
    return (bytes_received(server) - before) / (BEATS * BEAT_SECONDS)


def pss(mount):
    return Figure(rig.memory("Pss", *rig.mount_pids(mount)), "B")


def large_cluster(build):
    with rig.plain_cluster() as cluster:
        leader = rig.add_mount(cluster, build=build)
        rig.add_fleet(leader, SIZE * scale.WORKERS // scale.WORKERS_A_SUPERVISOR)
        seconds = rig.timed(rig.populate, leader, SIZE, scale.WORKERS)
        rig.wait_until_quiet(leader, SIZE)
        rig.wait_for_trim(leader)
        figures = {"placed": Figure(SIZE * scale.WORKERS / seconds, "/s"),
                   "idle": Figure(idle_bytes_a_second(cluster.zookeeper), "B"),
                   "memory": pss(leader)}
        standby = rig.add_mount(cluster, build=build, observer=True)
        upsets.make_it_fall_behind(standby, leader, leader / "topologies/t0/control")
        wait_until(lambda: upsets.has_reloaded(standby, leader), timeout=rig.PATIENCE)
        time.sleep(upsets.CLEANUP_INTERVAL + 1)
        return {**figures, "reloaded": pss(standby)}


def large_clusters(result):
    ours, theirs = map(large_cluster, BUILDS)

    def pair(key):
        return ours[key], "release 1", theirs[key]

    workers = f"{SIZE * scale.WORKERS:,} workers"
    result.add(at_least(9, f"workers placed and running, up to {workers}", *pair("placed")),
               at_most(0.05, f"bytes a second into ZooKeeper, idle with {workers}", *pair("idle")),
               at_most(0.5, f"a mount's memory at {SIZE:,} topologies", *pair("memory")),
               at_most(0.5, "the same after a reload", *pair("reloaded")))


def distant_command(build):
    with rig.plain_cluster() as cluster, Wiretap(cluster.zookeeper.port,
                                                 ADDED_ROUND_TRIP / 2) as distant:
        source = distant.address + cluster.root
        leader = rig.add_mount(cluster, build=build, source=source)
        rig.add_fleet(leader, scale.WORKERS)
        rig.populate(leader, 1, scale.WORKERS)
        standby = rig.add_mount(cluster, build=build, source=source)
        [times] = rig.meter(20, ["command", standby / "topologies/t0/control"], pause_ms=300,
                            warm_up=2)
        for mount in standby, leader:
            mount.stop()
        return Figure.of(times)


def count_workers():
    found = subprocess.run(["pgrep", "-cxf", WORKER], capture_output=True, text=True)
    return int(found.stdout)


def until_all_run(start):
    def start_and_wait():
        start()
        wait_equal(lambda: time.sleep(0.2) or count_workers(), REAL_WORKERS, rig.PATIENCE)
    return Figure(rig.timed(start_and_wait))


def shell_loop():
    with rig.plain_cluster() as cluster:
        script = f"""for i in $(seq {REAL_WORKERS}); do
            mkdir w$i; setsid sh -c 'exec {WORKER}' > w$i/log 2>&1 &
        done"""
        seconds = until_all_run(lambda: rig.start(cluster, "sh", "-c", script).wait())
        cluster.kill_everything()
    wait_equal(count_workers, 0, rig.PATIENCE)
    return seconds


def ini(version):
    return (f"command = exec {WORKER}\nworkers = {REAL_WORKERS}\nready-after = 0\n"
            f"stable-after = 0.1\n[env]\nVERSION = {version}\n[executors]\ncount = 10000\n")


def real_workers(result):
    floor = shell_loop()
    with ZooKeeper(as_deployed=True, heap="512m") as server, rig.plain_cluster(server) as cluster:
        mount = rig.add_mount(cluster)
        cluster.add_supervisor(slots=SLOTS, **rig.PLAIN_SUPERVISOR)
        time.sleep(BEAT_SECONDS + 1)
        empty = idle_bytes_a_second(server)
        starting = until_all_run(lambda: mount.submit("big", ini(1)))
        mount.wait("big", "deployed", rig.PATIENCE)
        time.sleep(BEAT_SECONDS + 1)
        full = idle_bytes_a_second(server)

        def roll_out():
            mount.apply("big", ini(2))
            mount.wait("big", "deployed", 3 * rig.PATIENCE)

        before = bytes_received(server)
        seconds = rig.timed(roll_out)
        each = (bytes_received(server) - before) / REAL_WORKERS
        assert mount.info("big")["workers-updated"] == str(REAL_WORKERS)
    result.add(
        at_most(2, f"bytes into ZooKeeper in one beat's time, with {REAL_WORKERS:,} real workers",
                Figure(full * BEAT_SECONDS, "B"), "with none", Figure(empty * BEAT_SECONDS, "B")),
        at_most(2, "starting those workers", starting, "a shell loop", floor),
        within(10e3, "their rollout, with 10,000 executors: bytes into ZooKeeper for each",
               Figure(each, "B")),
        noted("its time, one worker after another", Figure(seconds)))


def run(result):
    real_workers(result)
    ours, theirs = map(distant_command, BUILDS)
    result.add(at_most(0.5, "a command on a standby, with 50 ms added to each round trip", ours,
                       "release 1", theirs))
    large_clusters(result)
