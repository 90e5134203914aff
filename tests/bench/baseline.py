"""Today's programs against those of an earlier commit, in turn and on one ZooKeeper server."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

from harness import BUILD, ZooKeeper, is_mounted, wait_equal, wait_until

import commands
import rig
import scale
import workers
from figures import Figure, at_least, at_most

BUILDS = [BUILD, Path(os.environ["TOPOFS_BASELINE"])]
SIZE = int(os.environ.get("SIZE", 1000))
MOST_WORSE = 1.1


def row(work, series, unit="s"):
    ours, theirs = (Figure.of(samples, unit) for samples in series)
    if unit == "/s":
        return at_least(round(1 / MOST_WORSE, 2), work, ours, "baseline", theirs)
    return at_most(MOST_WORSE, work, ours, "baseline", theirs)


def in_turn(rounds, trial, pair):
    """Our samples and the baseline's. They take turns at going first."""
    series = [[], []]
    for number in range(rounds):
        for side in (0, 1) if number % 2 else (1, 0):
            series[side].append(trial(pair[side]))
    return series


def metered(work, rounds, probe, pair, **how):
    return row(work, rig.meter(rounds, *map(probe, pair), **how))


@contextlib.contextmanager
def two_clusters():
    with ZooKeeper(as_deployed=True) as server, rig.plain_cluster(server) as ours, \
            rig.plain_cluster(server) as theirs:
        yield zip((ours, theirs), BUILDS)


def throughput(both):
    controls = [commands.control(both[0], number) for number in range(commands.WRITERS)]
    return rig.commands_a_second(controls, 0.5)


def compare_commands(result, clusters):
    pair = [commands.set_up(cluster, build) for cluster, build in clusters]
    control = commands.control
    status = "topologies/t2/status"
    pause = {"pause_ms": commands.PAUSE_MS, "warm_up": 40}
    result.add(
        metered("open, read and close `status`", 50000, lambda both: ["read", both[0] / status],
                pair, warm_up=1000),
        metered("`cat status`, whole process", 2000, lambda both: ["run", "cat", both[0] / status],
                pair, warm_up=20),
        metered("a command, acknowledged on the leader", 300,
                lambda both: ["command", control(both[0], 0)], pair, **pause),
        metered("a command, acknowledged on another mount", 300,
                lambda both: ["command", control(both[1], 1)], pair, **pause),
        metered("a command to its inotify event on another mount", 300,
                lambda both: ["notify", control(both[0], 2), both[1] / status], pair, **pause),
        row(f"commands from {commands.WRITERS} writers", in_turn(15, throughput, pair), "/s"))


def compare_workers(result, clusters):
    pair = [(workers.Topofs(cluster, build), workers.Doorbell(cluster))
            for cluster, build in clusters]
    time.sleep(workers.IDLE_SECONDS)
    result.add(row("an idle mount, with its poker", in_turn(
        1, lambda side: rig.memory("Pss", *rig.mount_pids(side[0].mount)), pair), "B"))

    def columns(rounds, trial):
        series = in_turn(rounds, lambda side: trial(*side, "t"), pair)
        return zip(*(zip(*samples) for samples in series))

    start, restart, stop = columns(workers.LIVES, workers.one_life)
    crowd, memory = columns(6, workers.one_crowd)
    result.add(row("submit to process running", start),
               row("`kill -9` of a worker to its restart", restart),
               row("`kill 0` to process gone", stop),
               row(f"{workers.CROWD} one-worker topologies, all running", crowd),
               row(f"a keeper, one of {workers.CROWD}", memory, "B"))


def start_of(leader):
    cluster = leader.cluster
    path = cluster.make_folder("fresh")
    before = set(cluster.pids())
    seconds = rig.timed(lambda: subprocess.run(
        [leader.build / "topofs", cluster.source, path, "-o", "observer"], env=cluster.environment,
        check=True, capture_output=True))
    subprocess.run(["fusermount3", "-u", path], check=True)
    wait_until(lambda: not is_mounted(path) and set(cluster.pids()) <= before)
    return seconds


def compare_scale(result, clusters):
    pair = [rig.add_mount(cluster, build=build) for cluster, build in clusters]
    for leader in pair:
        rig.add_fleet(leader, SIZE * scale.WORKERS // scale.WORKERS_A_SUPERVISOR)
    numbers = {leader: iter(range(SIZE)) for leader in pair}
    ini = rig.simulated_ini(scale.WORKERS)
    at = f"at {SIZE:,}"
    result.add(row(f"a submit, up to {SIZE:,}", in_turn(
        SIZE, lambda leader: rig.timed(leader.submit, f"t{next(numbers[leader])}", ini), pair)))
    for leader in pair:
        wait_equal(lambda: rig.count_healthy(leader), SIZE, rig.PATIENCE)

    control = f"topologies/t{SIZE // 2}/control"
    result.add(
        metered(f"a command {at}", 300, lambda leader: ["command", leader / control], pair,
                pause_ms=20, warm_up=20),
        metered(f"`scale` {at}", 150, lambda leader: ["scale", leader / control], pair,
                pause_ms=50, warm_up=20),
        metered(f"`grep . topologies/*/status` {at}", 15,
                lambda leader: scale.grep_probe(leader.path), pair, warm_up=1))
    for leader in pair:
        rig.wait_for_trim(leader)
    result.add(row(f"a mount's start {at}", in_turn(6, start_of, pair)))

    pids = [rig.mount_pids(leader) for leader in pair]
    before = [rig.cpu_seconds(*some) for some in pids]
    time.sleep(scale.IDLE_SECONDS)
    shares = [[100 * (rig.cpu_seconds(*some) - then) / scale.IDLE_SECONDS]
              for some, then in zip(pids, before)]
    result.add(row(f"the idle leader's share of a core {at}", shares, "%"),
               row(f"the leader's memory {at}", [[rig.memory("Pss", *some)] for some in pids], "B"))


def run(result):
    for compare in compare_commands, compare_workers, compare_scale:
        with two_clusters() as clusters:
            compare(result, clusters)
