"""Checks and checked rollouts, against raw ZooKeeper calls and against Nomad."""

import contextlib
import time
from pathlib import Path

from harness import wait_until

import commands
import nomad
import rig
import workers
from figures import Figure, at_most

CHANGES = 400
ROLLED = 10
ROLLOUTS = 3
BEAT_SECONDS = 3
BEATS = 5
CHECKED = "heartbeat = http /\n"


class Topofs(workers.Topofs):
    """With the methods of Nomad."""

    least_check_seconds = 0.01

    def deploy(self, name, script, count, release, check_seconds):
        check = f"{CHECKED}check-interval = {check_seconds}\n" if check_seconds else ""
        self.mount.apply(name, f"command = {script.replace('$PORT', '$TOPOFS_PORT')}\n"
                               f"workers = {count}\nstable-after = 0\n{check}"
                               f"[env]\nRELEASE = {release}\n")
        self.mount.wait(name, "deployed", rig.PATIENCE)


def check_to_endpoints(ours):
    leader, cluster = ours.mount, ours.mount.cluster
    other = rig.add_mount(cluster)
    leader.submit("probed", f"command = sleep 1000\n{CHECKED}check-interval = 10ms\n"
                            "check-timeout = 20\n")
    wait_until(lambda: other.heartbeat("probed")[0]["pid"] != "-")
    leader.submit("warm", "command = sleep 1000\n")
    rig.commands_a_second([leader / "topologies/warm/control"], commands.WARM_UP_SECONDS)
    ours.kill("warm")

    changes, floor = rig.meter(
        CHANGES, ["check", leader.assignment("probed")[0]["port"],
                  other / "topologies/probed/endpoints"],
        ["zk-watch", cluster.zookeeper.address], pause_ms=commands.PAUSE_MS, warm_up=40)
    ours.kill("probed")
    other.stop()
    ours.wait_idle()
    return [at_most(5, f"a check's {result}, to `endpoints` on another mount", Figure.of(samples),
                    "set, watch and read", Figure.of(floor))
            for result, samples in (("pass", changes[0::2]), ("second miss", changes[1::2]))]


def rollouts(schedulers, script):
    def deploy(scheduler, release):
        time.sleep(workers.SETTLE_SECONDS)
        return rig.timed(scheduler.deploy, "rolled", script, ROLLED, release,
                         scheduler.least_check_seconds)

    # The first is the submit.
    _, *rounds = ([deploy(scheduler, release) for scheduler in schedulers]
                  for release in range(1 + ROLLOUTS))
    for scheduler in schedulers:
        scheduler.kill("rolled")
        scheduler.wait_idle()
    ours, *theirs = zip(*rounds)
    return workers.compare(10, f"a checked rollout of {ROLLED} workers, one at a time",
                           (ours, theirs and theirs[0]))


def memory(schedulers, script):
    def for_each_worker(scheduler):
        scheduler.deploy("crowd", script, workers.CROWD, 0, check_seconds=1)
        time.sleep(workers.IDLE_SECONDS)
        size = rig.memory("Pss", *scheduler.helper_pids()) / workers.CROWD
        scheduler.kill("crowd")
        scheduler.wait_idle()
        return [size]

    ours, *theirs = map(for_each_worker, schedulers)
    return workers.compare(100, f"a keeper that checks, one of {workers.CROWD}",
                           (ours, theirs and theirs[0]), "Nomad's helpers a task", "B")


def accepted_connections():
    """In this network namespace."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()
                     if line.startswith("Tcp:"))
    return int(values[names.index("PassiveOpens")])


def count_writes(ours, script, check_seconds):
    """ZooKeeper's transactions over some beats, and the checks meanwhile."""
    cluster = ours.mount.cluster
    client = cluster.client()

    def last_report():
        return client.exists(f"{cluster.root}/reports/node1").version

    def counters():
        last_report()
        return client.last_zxid, accepted_connections()

    ours.deploy("steady", script, ROLLED, 0, check_seconds)
    rig.wait_for_trim(ours.mount)
    # From half way between two beats, so that each window has the same number of them.
    for _ in range(2):
        before = last_report()
        wait_until(lambda: last_report() != before)
    time.sleep(BEAT_SECONDS / 2)
    start = counters()
    time.sleep(BEATS * BEAT_SECONDS)
    writes, checks = (now - then for now, then in zip(counters(), start))
    assert ours.mount.health("steady") == "healthy"
    ours.kill("steady")
    ours.wait_idle()
    return Figure(writes, ""), checks


def writes(ours, script):
    checked, checks = count_writes(ours, script, 0.1)
    unchecked, _ = count_writes(ours, script, None)
    assert checks > ROLLED, "no checks were made"
    return at_most(1, f"writes to ZooKeeper in {BEATS * BEAT_SECONDS} s, while {checks:,} checks "
                      "pass", checked, "the same workers with no check", unchecked)


def run(result):
    with rig.plain_cluster() as cluster, contextlib.ExitStack() as stack:
        site = cluster.make_folder("site", 0o755)
        (site / "index.html").write_text("ok\n")
        # It starts in a few milliseconds, so that a rollout's time is the scheduler's.
        script = f"exec busybox httpd -f -p 127.0.0.1:$PORT -h {site}"
        ours = Topofs(cluster)
        # First, since the end of each of the meter's sessions is a write too.
        result.add(writes(ours, script))
        result.add(*check_to_endpoints(ours))

        peer = nomad.PROGRAM and stack.enter_context(nomad.Nomad(cluster))
        schedulers = [ours, peer] if peer else [ours]
        result.peers += [nomad.version()] if peer else []
        result.add(rollouts(schedulers, script))
        result.add(memory(schedulers, script))
