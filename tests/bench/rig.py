"""Clusters with default settings and fsync on, and the instruments that measure them."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

from harness import BUILD, Cluster, ZooKeeper, is_mounted, wait_equal, wait_until
from harness.cluster import MOUNT_DEFAULTS, SUPERVISOR_DEFAULTS

PROGRAMS = BUILD / "tests/bench"
PATIENCE = 300
MB = 1e6
JOURNAL_ENTRIES = 1000
LINES_A_WRITE = 2500

# The harness shortens periods for the tests. None gives each its default back.
PLAIN_MOUNT = dict.fromkeys(MOUNT_DEFAULTS)
PLAIN_SUPERVISOR = {**dict.fromkeys(SUPERVISOR_DEFAULTS), "host": "127.0.0.1"}


@contextlib.contextmanager
def plain_cluster(server=None):
    """On a server of its own, unless it is given one."""
    starting = contextlib.nullcontext(server) if server else ZooKeeper(as_deployed=True)
    with starting as server, Cluster(server) as cluster:
        # These are for the sanitizers: users run without them.
        del cluster.environment["G_SLICE"], cluster.environment["G_DEBUG"]
        yield cluster


def add_mount(cluster, **settings):
    return cluster.add_mount(**{**PLAIN_MOUNT, **settings})


def start(cluster, *command, **streams):
    """A process that ends with the cluster."""
    return subprocess.Popen(command, env=cluster.environment, cwd=cluster.folder,
                            **{"stdin": subprocess.DEVNULL, **streams})


def add_bare(cluster, topologies):
    """Mounts the bare libfuse filesystem, and returns its path."""
    path = cluster.make_folder(f"bare{topologies}")
    start(cluster, PROGRAMS / "bare", path, str(topologies))
    wait_until(lambda: is_mounted(path))
    return path


def add_fleet(mount, count, slots=64):
    """Adds simulated supervisors in one process, which it returns."""
    known = int(mount.cluster_info()["supervisors"])
    fleet = start(mount.cluster, PROGRAMS / "fleet", mount.cluster.source, str(known), str(count),
                  str(slots))
    wait_equal(lambda: int(mount.cluster_info()["supervisors"]), known + count, PATIENCE)
    return fleet


def count_healthy(mount):
    return mount.read("index").count(" healthy ")


def simulated_ini(workers):
    return (f"command = ./serve\nworkers = {workers}\n"
            f"[executors]\nread = {workers}\ncount = {workers}\n")


def populate(mount, count, workers, patience=PATIENCE):
    """Submits t0 and up, for simulated supervisors, with many lines in each write."""
    for first in range(0, count, LINES_A_WRITE):
        names = [f"t{number}" for number in range(first, min(first + LINES_A_WRITE, count))]
        for name in names:
            mount.stage(name, simulated_ini(workers))
        mount.control("\n".join(f"submit {name}" for name in names))
    wait_equal(lambda: count_healthy(mount), count, patience)


def wait_until_quiet(mount, count, patience=PATIENCE):
    """After `healthy`, hosts still report that workers are stable, and the leader commits that."""
    for number in range(count):
        mount.wait(f"t{number}", "deployed", patience)


def _meter_command(rounds, pause_ms, probes):
    words = [str(word) for probe in probes for word in (",", *probe)]
    return [PROGRAMS / "meter", str(rounds), str(pause_ms), *words[1:]]


def _columns(output):
    rounds = [[int(word) / 1e9 for word in line.split()] for line in output.splitlines()]
    return [list(column) for column in zip(*rounds)]


def meter(rounds, *probes, pause_ms=0, warm_up=0, env=None):
    """Each probe's times in seconds: see meter.c. The rounds of `warm_up` come first, unseen."""
    output = subprocess.check_output(_meter_command(warm_up + rounds, pause_ms, probes), env=env,
                                     timeout=PATIENCE)
    return [column[warm_up:] for column in _columns(output)]


@contextlib.contextmanager
def metering(*probes, pause_ms):
    """Gives a list, which holds each probe's times once the block has ended."""
    columns = []
    with subprocess.Popen(_meter_command(0, pause_ms, probes), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        yield columns
        columns += _columns(process.communicate(timeout=PATIENCE)[0])
    assert process.returncode == 0, "the meter failed"


def commands_a_second(controls, seconds):
    return float(subprocess.check_output(
        [PROGRAMS / "writers", str(round(1000 * seconds)), *controls], timeout=PATIENCE))


def timed(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def children(pid):
    return [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
            for child in (task / "children").read_text().split()]


def memory(kind, *pids):
    """In bytes: `kind` is "Pss", or a line of /proc/PID/status."""
    file = "smaps_rollup" if kind == "Pss" else "status"
    texts = [Path(f"/proc/{pid}/{file}").read_text() for pid in pids]
    return sum(1024 * int(text.split(f"\n{kind}:")[1].split()[0]) for text in texts)


def wait_for_trim(mount):
    """Until the journal is as short as it gets: each run of commands leaves it longer."""
    cluster = mount.cluster
    client = cluster.client()
    wait_until(lambda: client.exists(f"{cluster.root}/journal").numChildren <= JOURNAL_ENTRIES,
               timeout=PATIENCE)
    client.stop()


def cpu_seconds(*pids):
    return sum(int((task / "schedstat").read_text().split()[0]) / 1e9
               for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())


def share_of_core(pid, seconds):
    """In per cent, over the next `seconds`."""
    before = cpu_seconds(pid)
    time.sleep(seconds)
    return 100 * (cpu_seconds(pid) - before) / seconds


def descriptors(*pids):
    return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)


def mount_pids(mount):
    """The daemon and its poker."""
    return [mount.pid, *(pid for pid in children(mount.pid)
                         if Path(f"/proc/{pid}/comm").read_text() == "topofs-poker\n")]
