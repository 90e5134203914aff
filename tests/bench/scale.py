"""Cost against size. Each size runs beside a cluster of the smallest, and in turn with it."""

import os
import subprocess
import time

from harness import BUILD, is_mounted, wait_until

import rig
import upsets
from figures import Figure, at_most, noted, within

SIZES = [int(size) for size in os.environ.get("SIZES", "10 1000 10000").split()]
WORKERS = 5
WORKERS_A_SUPERVISOR = 50
MOST_GROWTH = 1.25  # of the cost of a command, from the smallest size
# Three monitor ticks and three passes of the cleanup.
IDLE_SECONDS = 30
# All that a mount reads when it starts.
FOLDERS = "supervisors topologies assignments errors specs journal audit reports".split()

LABELS = {"command": "a command", "read": "a read", "grep": "grep over every status",
          "start": "start-up", "memory": "memory", "idle": "idle CPU"}


class Site:
    """A cluster of one size. A command reaches WORKERS supervisors at every size."""

    def __init__(self, cluster, size):
        self.cluster = cluster
        self.size = size
        self.supervisors = max(WORKERS, size * WORKERS // WORKERS_A_SUPERVISOR)
        self.leader = rig.add_mount(cluster)
        self.tenth = self.supervisors // 10
        rig.add_fleet(self.leader, self.supervisors - self.tenth)
        self.last_tenth = rig.add_fleet(self.leader, self.tenth)
        self.filling = rig.timed(rig.populate, self.leader, size, WORKERS)
        self.bare = rig.add_bare(cluster, size)
        self.folder = self.leader / f"topologies/t{size // 2}"
        # The same work for each JVM, and a full journal at every size.
        for _ in range(3):
            rig.meter(1000, ["command", self.folder / "control"])


def in_turn(site, smallest, rounds, probe, file, **how):
    return [Figure.of(times) for times in
            rig.meter(rounds, [probe, site.folder / file], [probe, smallest.folder / file], **how)]


def grep_probe(root):
    return ["run", "sh", "-c", 'cd "$0" && grep . topologies/*/status', root]


def grep_all(site):
    probes = map(grep_probe, (site.leader.path, site.bare))
    return map(Figure.of, rig.meter(7, *probes, warm_up=1))


def list_root(site):
    """`ls -l` needs the sizes of the listings, and should not render them for that."""
    listings = [site.leader / name for name in ("index", "index.json", "metrics")]
    ours, reading = map(Figure.of, rig.meter(
        15, ["run", "ls", "-l", site.leader.path], ["run", "cat", *listings], pause_ms=1100))
    return at_most(0.1, f"`ls -l` of the root at {site.size:,}", ours,
                   "`cat index index.json metrics`", reading)


def start_up(site):
    """Both are whole processes. topofs returns once its mount answers."""
    cluster = site.cluster
    path = cluster.make_folder("fresh")
    mount = [BUILD / "topofs", cluster.source, path, "-o", "observer"]
    fetch = [rig.PROGRAMS / "meter", "1", "0", "zk-fetch", cluster.zookeeper.address,
             *(f"{cluster.root}/{folder}" for folder in FOLDERS)]

    def time_of(command):
        return rig.timed(lambda: subprocess.run(command, env=cluster.environment, check=True,
                                                capture_output=True))

    def time_both():
        before = set(cluster.pids())
        times = time_of(fetch), time_of(mount)
        assert len(os.listdir(path / "topologies")) == site.size
        subprocess.run(["fusermount3", "-u", path], check=True)
        wait_until(lambda: not is_mounted(path) and set(cluster.pids()) <= before)
        return times

    floor, ours = zip(*(time_both() for _ in range(5)))
    return Figure.of(ours), Figure.of(floor)


def idle_cpu(site):
    pids = rig.mount_pids(site.leader)
    before = rig.cpu_seconds(*pids)
    time.sleep(IDLE_SECONDS)
    return Figure(100 * (rig.cpu_seconds(*pids) - before) / IDLE_SECONDS, "%")


def measure(result, site, smallest):
    """Returns the costs for the plot. Those measured in turn with the smallest are multiples."""
    at = f"at {site.size:,}"
    result.add(noted(f"**{site.size:,} topologies** with {WORKERS * site.size:,} workers on "
                     f"{site.supervisors:,} supervisors: from the first submit to all healthy",
                     Figure(site.filling)))
    multiples = {"command": 1, "read": 1}
    if site is not smallest:
        command = in_turn(site, smallest, 400, "command", "control", pause_ms=20, warm_up=20)
        placing = in_turn(site, smallest, 200, "scale", "control", pause_ms=50, warm_up=20)
        read = in_turn(site, smallest, 20000, "read", "status", warm_up=100)
        for key, (ours, small) in ("command", command), ("read", read):
            most = MOST_GROWTH if key == "command" else 1.5
            result.add(at_most(most, f"{LABELS[key]} {at}", ours, f"at {smallest.size}", small))
            multiples[key] = ours.value / small.value
        result.add(at_most(MOST_GROWTH, f"`scale`, which places workers, {at}", placing[0],
                           f"at {smallest.size}", placing[1]))

    grep, bare_grep = grep_all(site)
    result.add(at_most(1.5, f"`grep . topologies/*/status` {at}", grep, "bare libfuse", bare_grep))
    rig.wait_for_trim(site.leader)
    start, fetch = start_up(site)
    result.add(at_most(3, f"a mount's start {at}", start, "fetching its records raw", fetch))

    idle = idle_cpu(site)
    memory = Figure(rig.memory("Pss", *rig.mount_pids(site.leader)), "B")
    server = Figure(rig.memory("Pss", site.cluster.zookeeper.process.pid), "B")
    result.add(
        within(0.1 if site is smallest else 5, f"the idle leader's share of a core {at}", idle),
        within(150 * rig.MB, f"the leader's memory {at}", memory, f"ZooKeeper's JVM: {server}"))
    return {"grep": grep.value, "start": start.value, "idle": idle.value, "memory": memory.value,
            **multiples}


def run(result):
    with rig.plain_cluster() as first:
        smallest = Site(first, SIZES[0])
        costs = [measure(result, smallest, smallest)]
        for size in SIZES[1:]:
            with rig.plain_cluster() as cluster:
                site = Site(cluster, size)
                costs.append(measure(result, site, smallest))
                if size == SIZES[-1]:
                    result.add(list_root(site))
                    upsets.run(result, site)
    for key, unit in ("memory", "B"), ("start", "s"):
        result.add(at_most(SIZES[-1] // SIZES[-2], f"{LABELS[key]} grows no faster than the size",
                           Figure(costs[-1][key], unit), f"at {SIZES[-2]:,}",
                           Figure(costs[-2][key], unit)))
    for key, label in LABELS.items():
        result.curves[label] = [(size, cost[key] / costs[0][key])
                                for size, cost in zip(SIZES, costs)]
