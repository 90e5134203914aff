"""From `cp` of a program to its running worker, through a store that is a folder."""

import contextlib
import os
import shutil
import signal
import statistics
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path

from harness.fetching import transfers

import rig
from figures import Figure, at_most, noted, quantity, within
from workers import Doorbell

MB = 1_000_000
SMALL, LARGE = 200, 2000
FEW, MANY = 20_000, 200_000
FILES_IN_A_FOLDER = 50
ROUNDS = 3
# The original, the inbox, the package, the store, the host's part and the worker's copy, and spare.
DISK_NEEDED = 8 * LARGE * MB
DAEMONS = ["the mount", "the supervisor", "the keeper"]
TRANSFER = "`topofs-transfer`"
SAMPLE_SECONDS = 0.02


def make_program(home, name, doorbell):
    top = home.make_folder(name, 0o755)
    (top / "topology.ini").write_text(f"command = {doorbell.script}\n")
    return top


def add_data(top, megabytes):
    with (top / "data").open("wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(MB))
    return top


def add_files(top, count):
    """Of 0.1 to 1 kB. The topology file is one of `count`."""
    for number in range(1, count):
        package, module = divmod(number // FILES_IN_A_FOLDER, 10)
        folder = top / f"package{package}/module{module}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}").write_bytes(os.urandom(100 * (1 + number % 10)))
    return top


@contextlib.contextmanager
def sampling_transfers(daemons, peaks):
    """They end too soon to be asked afterwards."""
    def sample():
        while not done.wait(SAMPLE_SECONDS):
            # One that has just exited has no memory to show.
            with contextlib.suppress(OSError, IndexError):
                for pid in [pid for daemon in daemons for pid in transfers(daemon)]:
                    peaks[TRANSFER] = max(peaks.get(TRANSFER, 0), rig.memory("VmHWM", pid))

    done = threading.Event()
    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield
    finally:
        done.set()
        sampler.join()


@dataclass
class Series:
    """The trials of one entry. `program` is the folder that the worker must get."""

    entry: Path
    program: Path
    seconds: list = field(default_factory=list)
    peaks: dict = field(default_factory=dict)

    def ship(self, server, doorbell):
        """On new daemons, since a peak of memory is that of a whole life."""
        def copy_and_run():
            subprocess.check_call(["cp", "-r", self.entry, mount / "inbox"])
            mount.control(f"submit {self.program.name}")
            doorbell.next_pid()

        with rig.plain_cluster(server) as cluster:
            store = cluster.make_folder("store")
            mount = rig.add_mount(cluster, store=store)
            node = cluster.add_supervisor(store=store, **rig.PLAIN_SUPERVISOR)
            os.sync()
            with sampling_transfers([mount, node], self.peaks):
                self.seconds.append(rig.timed(copy_and_run))
            [worker], [keeper] = node.worker_pids(), node.keeper_pids()
            for name, pid in zip(DAEMONS, [mount.pid, node.pid, keeper]):
                self.peaks[name] = max(self.peaks.get(name, 0), rig.memory("VmHWM", pid))
            subprocess.check_call(["diff", "-r", "-x", "topology.ini", self.program,
                                   f"/proc/{worker}/cwd/"])
            # With this many files to remove, it may need longer than the harness waits.
            mount.send_signal(signal.SIGTERM)
            assert mount.wait_exit(rig.PATIENCE) == 0, mount.log()

    def time(self):
        return Figure(statistics.median(self.seconds))


def by_hand(home, archive):
    folder = home.make_folder("by-hand")
    os.sync()
    seconds = rig.timed(subprocess.check_call, [
        "sh", "-ec", 'cd "$1"; cp "$0" copy; sha256sum copy > sum; tar -xf copy', archive, folder])
    shutil.rmtree(folder)
    return seconds


def growth(name, small, large):
    before, after = small.peaks[name], large.peaks[name]
    return Figure(max(after - before, 0), "B"), f"{quantity(before, 'B')} to {quantity(after, 'B')}"


def measure_bytes(result, home, doorbell):
    small, large = (Series(top, top) for top in (
        add_data(make_program(home, f"data{size}", doorbell), size) for size in (SMALL, LARGE)))
    archive = Series(small.program.with_suffix(".tar"), small.program)
    subprocess.check_call(["tar", "-cf", archive.entry, "-C", small.program, "."])
    hand = []
    for _ in range(ROUNDS):
        hand.append(by_hand(home, archive.entry))
        for series in (small, archive, large):
            series.ship(home.zookeeper, doorbell)
    shutil.rmtree(large.program)

    floor = "`cp`, `sha256sum` and `tar -x`", Figure(statistics.median(hand))
    result.add(
        at_most(2, f"a folder of {SMALL} MB, from `cp` to running", small.time(), *floor),
        at_most(2, "the same as a `.tar`", archive.time(), *floor),
        at_most(12, f"a folder of {LARGE:,} MB", large.time(), f"{SMALL} MB", small.time()),
        *(within(16 * MB, f"the peak memory that it adds to {name}", *growth(name, small, large))
          for name in DAEMONS),
        noted(f"and to {TRANSFER}", *growth(TRANSFER, small, large)))


def measure_files(result, home, doorbell):
    few, many = (Series(top, top) for top in (
        add_files(make_program(home, f"files{count}", doorbell), count) for count in (FEW, MANY)))
    for _ in range(ROUNDS):
        for series in (few, many):
            series.ship(home.zookeeper, doorbell)
    result.add(at_most(12, f"{MANY:,} files, from `cp` to running", many.time(), f"{FEW:,} files",
                       few.time()),
               *(noted(f"the peak memory that they add to {name}", *growth(name, few, many))
                 for name in (DAEMONS[0], TRANSFER)))


def run(result):
    with rig.plain_cluster() as home:
        if (free := shutil.disk_usage(home.folder).free) < DISK_NEEDED:
            raise SystemExit(f"shipping needs {quantity(DISK_NEEDED, 'B')} in {home.folder.parent},"
                             f" which has {quantity(free, 'B')} free: make room, or set TMPDIR")
        doorbell = Doorbell(home)
        measure_bytes(result, home, doorbell)
        measure_files(result, home, doorbell)
