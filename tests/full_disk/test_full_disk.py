"""The disk fills at each write in turn. Once there is room, all catches up with no operator."""

import collections
import errno
import os
import re
import signal
import zlib
from pathlib import Path

import pytest

from harness import (BUILD, DEADLINE, Cluster, fails_with, in_background, spec, wait_equal,
                     wait_until)
from harness.fetching import folders, parts, scratch, with_downloads
from harness.file_server import FileServer, tar_of
from harness.processes import send
from harness.scheduler import pids, run_healthy

# Each test takes one share of the calls, so that several run at once.
SHARES = 4
RUN = "#!/bin/sh\nwhile echo one; do sleep 0.1; done\n"


class Disk:
    """The folder `path`, for the programs that start behind `prefix`: see preload.c."""

    def __init__(self, cluster, pattern=None, nth=0):
        self.path = cluster.make_folder("disk", 0o755)
        self._full = self.path.with_suffix(".full")
        for ending in (".calls", ".matched"):
            self.path.with_suffix(ending).touch()
        options = cluster.environment.get("ASAN_OPTIONS", "")
        self.prefix = ["env", f"LD_PRELOAD={BUILD}/tests/full_disk/preload.so",
                       f"ASAN_OPTIONS={options}:verify_asan_link_order=0", f"FULL_DISK={self.path}"]
        if pattern:
            self.prefix += [f"FULL_DISK_AT={pattern}\n", f"FULL_DISK_NTH={nth}"]

    def is_full(self):
        return self._full.exists()

    def make_room(self):
        """Returns whether it was full. It does not fill after this."""
        with self.path.with_suffix(".matched").open("a") as matched:
            matched.write(100 * ".")
        was_full = self.is_full()
        self._full.unlink(missing_ok=True)
        return was_full

    def wait(self, probe):
        wait_until(lambda: self.is_full() or probe(), what=f"{probe} or a full disk")

    def calls(self):
        """A pattern and a number for the first two calls of each kind."""
        varying = r"(?<=log\.)\w+|(?<=snapshot\.)\w+|(?<=trash/|parts/).*|(?<=scratch/)[\w-]+|\d+"
        text = re.sub(varying, "*", self.path.with_suffix(".calls").read_text(), flags=re.M)
        counts = collections.Counter(text.splitlines())
        return [(pattern, nth) for pattern, count in sorted(counts.items())
                for nth in range(1, min(count, 2) + 1)]


def fill_at_each(zookeeper, scenario, share, paths, least):
    """A first run, with room, finds the calls. `scenario` returns whether the disk filled."""
    with Cluster(zookeeper) as cluster:
        disk = Disk(cluster)
        assert not scenario(cluster, disk)
        calls = [call for call in disk.calls() if re.search(paths, call[0])]
    assert len(calls) >= least
    filled = []
    for pattern, nth in calls:
        if (zlib.crc32(pattern.encode()) + nth) % SHARES != share:
            continue
        print("the disk fills at", pattern, nth)
        with Cluster(zookeeper) as cluster:
            cluster.expect_error("No space left|private ZooKeeper|cannot mount")
            try:
                filled.append(scenario(cluster, Disk(cluster, pattern, nth)))
            except AssertionError:
                print(*(text for _, text in cluster.logs()))
                raise
    # How often a file is written depends on what happens to arrive together.
    assert sum(filled) >= 0.8 * len(filled)


def runs(mount, version, workers):
    info = mount.info("web")
    return (info["health"], info["version"], info["workers-updated"], len(mount.heartbeat("web"))
            ) == ("healthy", str(version), str(workers), workers)


def supervise(cluster, disk):
    mount = cluster.add_mount(heartbeat_timeout=DEADLINE)
    node = cluster.add_supervisor(wait=False, prefix=disk.prefix, state_dir=disk.path / "state")
    disk.wait(lambda: mount.list("supervisors"))
    ini = spec("./run", stable_after=0.05)
    mount.submit("web", ini, {"run": RUN, "data/file": "text"})
    disk.wait(lambda: runs(mount, 1, 1))
    if not disk.is_full():
        send(pids(mount, "web")[0], signal.SIGKILL)
        disk.wait(lambda: mount.errors("web") and runs(mount, 1, 1))
    mount.control("deactivate web")
    mount.control("scale web 2")
    disk.wait(lambda: runs(mount, 1, 2))
    was_full = disk.make_room()

    def is_up():
        # One that cannot start says why, and its unit starts it again.
        if not node.running:
            assert node.wait_exit() == 1 and "No space left" in node.log()
            node.start(wait=False)
        return runs(mount, 1, 2)

    def files():
        return [[Path(each[f"TOPOFS_{name}_FILE"]).read_text() for name in ("STATUS", "ASSIGNMENT")]
                + [Path(f"/proc/{pid}/cwd/data/file").read_text()]
                for pid, each in node.workers().items()]

    wait_until(is_up)
    wait_equal(files, 2 * [["inactive\n", mount.read("topologies/web/assignment"), "text"]])
    for log in ("topologies/web/logs/0", "topologies/web/logs/1"):
        before = mount.read(log)
        wait_until(lambda: mount.read(log) != before and mount.read(log).endswith("one\n"))

    # What it has stored serves the next supervisor.
    wait_until(is_up)
    before = pids(mount, "web")
    node.restart()
    mount.control("activate web")
    wait_equal(lambda: [each[0] for each in files()], 2 * ["active\n"])
    wait_equal(node.worker_pids, sorted(before))
    return was_full


@pytest.mark.timeout(400)
@pytest.mark.parametrize("share", range(SHARES))
def test_a_supervisor_and_its_keepers_catch_up(zookeeper, share):
    fill_at_each(zookeeper, supervise, share, "state/", least=30)


def fetch(cluster, disk):
    mount = cluster.add_mount(heartbeat_timeout=DEADLINE)
    # Another user could not write the files in which the disk counts calls.
    node = cluster.add_supervisor(prefix=disk.prefix, state_dir=disk.path / "state", slots=1,
                                  run_as=os.geteuid())
    files = {"run": RUN, "notes": "mine", "assets/css/site": "body {}"}
    with FileServer() as server:
        downloads = {"run": server.offer("/run", RUN.encode()),
                     "assets/": server.offer("/assets", tar_of({"css/site": "body {}"}))}
        mount.submit("web", with_downloads(downloads, "./run"), {"notes": "mine"})
        wait_until(lambda: mount.errors("web") or runs(mount, 1, 1))
        was_full = disk.make_room()
        assert all(re.search("No space left|is full", error["output"])
                   for error in mount.errors("web"))
        wait_until(lambda: runs(mount, 1, 1))
    assert {name: (folders(mount, "web")[0] / name).read_text() for name in files} == files
    assert len(parts(node)) == 2 and not scratch(node)
    return was_full


@pytest.mark.timeout(400)
@pytest.mark.parametrize("share", range(SHARES))
def test_a_fetch_is_tried_again_and_leaves_no_half_file(zookeeper, share):
    fill_at_each(zookeeper, fetch, share, "parts|scratch|/files", least=12)


def mount_privately(cluster, disk):
    mount = cluster.add_private(wait=False, prefix=disk.prefix, state_dir=disk.path / "state",
                                heartbeat_timeout=DEADLINE)
    submits = {}
    # The second start is where ZooKeeper writes a snapshot of what it has, and begins a new log.
    for name in ("one", "two"):
        disk.wait(lambda: (mount / "inbox").exists() and mount.cluster_info()["leader"] != "-")
        submits[name] = in_background(mount.submit, name, spec())
        disk.wait(submits[name].done)
        if disk.is_full() or name == "two":
            break
        mount.restart(wait=False)
    was_full = disk.make_room()

    def takes_commands():
        if not mount.running:
            assert mount.wait_exit() == 1
            mount.start(wait=False)
        return mount.apply("last", spec())

    wait_until(takes_commands)
    for name in ["last", *(name for name, submit in submits.items() if not submit.exception())]:
        mount.wait(name, "healthy")
    return was_full


@pytest.mark.timeout(400)
@pytest.mark.parametrize("share", range(SHARES))
def test_a_private_cluster_keeps_what_it_accepted(zookeeper, share):
    fill_at_each(zookeeper, mount_privately, share, "private/(data|zoo|secret)", least=12)


def test_meanwhile_the_reason_names_the_disk(cluster):
    disk = Disk(cluster)
    mount = cluster.add_mount()
    node = cluster.add_supervisor(prefix=disk.prefix, state_dir=disk.path / "state")
    [pid] = run_healthy(mount, "web", spec())
    disk.path.with_suffix(".full").touch()
    mount.control("deactivate web")
    wait_until(lambda: re.search("host-fault: .*No space left", mount.info("web")["reason"]))
    assert mount.health("web") == "degraded"
    disk.make_room()
    mount.wait("web", "healthy")
    assert Path(node.workers()[pid]["TOPOFS_STATUS_FILE"]).read_text() == "inactive\n"


@pytest.mark.root
def test_a_private_cluster_on_a_real_full_disk_names_it(cluster):
    disk = cluster.make_folder("disk")
    cluster.run(f"mount -t tmpfs -o size=48m,mode=755 none {disk}")
    cluster.expect_error("No space left|private ZooKeeper|is full")
    mount = cluster.add_private(state_dir=disk / "state", command_timeout=5)
    run_healthy(mount, "web", spec())

    def fill():
        cluster.run(f"! cat /dev/zero >> {disk}/filler")

    fill()
    with pytest.raises(OSError, match="is full"):
        for _ in range(20):
            mount.control(f"activate web --reason {4000 * '.'}")
    with fails_with(errno.EROFS, "is full"):
        mount.control("kill web")
    mount.stop()
    fill()
    os.truncate(disk / "filler", (disk / "filler").stat().st_size - 8192)
    mount.start(wait=False)
    assert mount.wait_exit() == 1 and "is full" in mount.log().splitlines()[-1]
    (disk / "filler").unlink()
    assert mount.start().wait("web", "healthy")


def test_a_try_that_cannot_be_recorded_does_not_start_and_a_result_is_not_lost(cluster):
    disk = Disk(cluster)
    mount = cluster.add_mount()
    node = cluster.add_supervisor(prefix=disk.prefix, state_dir=disk.path / "state")
    starts = cluster.make_folder("starts")
    full = disk.path.with_suffix(".full")
    mount.submit("job", spec(f"touch {starts}/$TOPOFS_JOB_RUN; "
                             f"until test -e {full}; do sleep 0.02; done", kind="job"))
    wait_until(lambda: (starts / "1").exists())
    full.touch()
    mount.wait("job", "finished")
    mount.control("run job")
    with fails_with(errno.ECANCELED):
        mount.wait("job", "finished")
    [error] = mount.errors("job")
    assert error["exit"] == "launch" and "No space left" in error["output"]
    assert os.listdir(starts) == ["1"] and node.running
