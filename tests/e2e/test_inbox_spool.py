"""Where the inbox keeps its bytes, and what it does when the state-dir fails it."""

import contextlib
import errno
import mmap
import os
import random
import resource
import stat
import subprocess
from pathlib import Path

import pytest
from harness import fails_with, spec, wait_equal, wait_until

KIB = 1024
MIB = KIB * KIB
NOISE = random.Random(0).randbytes(6 * MIB)


def spools(mount):
    """The status of each file that the daemon has open in its state-dir."""
    found = []
    for descriptor in Path(f"/proc/{mount.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if descriptor.readlink().parent == mount.state_dir:
                found.append(descriptor.stat())
    return found


def spooled_bytes(mount):
    return sum(512 * spool.st_blocks for spool in spools(mount))


def fill_until_refused(path):
    """Returns the number of bytes that were accepted."""
    written = 0
    with open(path, "wb", buffering=0) as file, fails_with(errno.ENOSPC):
        while written < 100 * MIB:
            written += file.write(NOISE[written % MIB:MIB])
    assert path.read_bytes() == (NOISE[:MIB] * (written // MIB + 1))[:written]
    return written


def test_files_share_one_unnamed_spool_which_shrinks_and_goes(cluster):
    mount = cluster.add_mount()
    mount.stage("small", spec(), {"data": NOISE[:500 * KIB]})
    assert not mount.state_dir.exists()

    mount.stage("one", spec(), {"data": NOISE})
    mount.stage("many", spec(), {str(n): NOISE[n:n + 10 * KIB] for n in range(500)})
    [spool] = spools(mount)
    assert (spool.st_nlink, stat.S_IMODE(spool.st_mode)) == (0, 0o600)
    assert os.listdir(mount.state_dir) == [] and spooled_bytes(mount) > 9 * MIB

    cluster.run("rm -r many", cwd=mount / "inbox")
    wait_until(lambda: spooled_bytes(mount) < 7 * MIB)
    assert (mount / "inbox/one/data").read_bytes() == NOISE
    cluster.run("rm -r one", cwd=mount / "inbox")
    wait_equal(lambda: spools(mount), [])


def test_mounts_share_a_state_dir_and_a_killed_one_leaves_nothing(cluster):
    first = cluster.add_mount()
    second = cluster.add_mount(state_dir=first.state_dir)
    first.stage("web", spec(), {"data": NOISE})
    second.stage("web", spec(), {"data": NOISE[::-1]})
    first.kill()
    assert os.listdir(first.state_dir) == []
    assert first.start().list("inbox") == []
    assert (second / "inbox/web/data").read_bytes() == NOISE[::-1]


def punch(fd, offset, length):
    subprocess.run(["fallocate", "-p", "-o", str(offset), "-l", str(length), f"/dev/fd/{fd}"],
                   pass_fds=[fd], check=True)


def write_mapped(fd, offset, data):
    if offset + len(data) <= os.fstat(fd).st_size:
        with mmap.mmap(fd, 0) as mapped:
            mapped[offset:offset + len(data)] = data
            mapped.flush()


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_give_what_they_give_on_a_disk(cluster, mount, seed):
    chance = random.Random(seed)
    folders = [mount / "inbox", cluster.make_folder("disk")]
    for step in range(150):
        name = chance.choice("abc")
        scale = chance.choice([100, 20 * KIB, 400 * KIB, 6 * MIB][:2 + step // 20])
        offset, length = chance.randrange(scale), chance.randrange(1, min(scale, MIB))
        data = NOISE[step:step + length]
        edit = chance.choice([
            lambda fd: os.pwrite(fd, data, offset),
            lambda fd: os.pwrite(fd, data, offset),
            lambda fd: os.ftruncate(fd, offset),
            lambda fd: os.posix_fallocate(fd, offset, length),
            lambda fd: punch(fd, offset // 2, length * 5),
            lambda fd: write_mapped(fd, offset, data),
        ])
        for folder in folders:
            with open(os.open(folder / name, os.O_RDWR | os.O_CREAT), "rb") as file:
                edit(file.fileno())
        same = (folders[0] / name).read_bytes() == (folders[1] / name).read_bytes()
        assert same, f"after step {step}"
        if chance.random() < 0.1:
            for folder in folders:
                (folder / name).unlink()


def test_a_sparse_file_takes_no_room(mount):
    with open(mount / "inbox/sparse", "w+b", buffering=0) as file:
        os.pwrite(file.fileno(), b"end", 5 << 30)
        assert os.pread(file.fileno(), 9, (5 << 30) - 2) == b"\0\0end"
    assert 0 < spooled_bytes(mount) < MIB


@pytest.mark.parametrize("kind, cause", [
    ("file", "Not a directory"), ("below", "the mount hides"), ("link", "the mount hides")])
def test_without_a_state_dir_the_inbox_takes_what_memory_holds(cluster, kind, cause):
    (cluster.folder / "file").touch()
    (cluster.folder / "link").symlink_to("mount1/inbox")
    place = {"below": "mount1"}.get(kind, kind)
    mount = cluster.add_mount(state_dir=cluster.folder / place / "state")
    assert os.statvfs(mount.path).f_bavail == 64 * MIB // 4096
    assert fill_until_refused(mount / "inbox/big") == 64 * MIB
    assert cause in mount.log() and os.statvfs(mount.path).f_bavail == 0
    mount.submit("web", spec(), {"data": NOISE[:400 * KIB]})


def test_a_limit_on_file_size_refuses_the_write_and_spares_the_daemon(cluster):
    mount = cluster.add_mount()
    resource.prlimit(mount.pid, resource.RLIMIT_FSIZE, (3 * MIB, 3 * MIB))
    assert fill_until_refused(mount / "inbox/big") > 2 * MIB
    assert "File too large" in mount.log()


@pytest.fixture
def small_disk(cluster):
    path = cluster.make_folder("disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=80m", "tmpfs", path], check=True)
    yield path
    subprocess.run(["umount", "-l", path], check=True)


@pytest.mark.root
def test_a_full_disk_refuses_the_write_and_still_takes_a_small_entry(cluster, small_disk):
    mount = cluster.add_mount(state_dir=small_disk / "state")
    assert os.statvfs(mount.path).f_bavail == 80 * MIB // 4096
    written = fill_until_refused(mount / "inbox/big")
    assert written > 79 * MIB and "No space left on device" in mount.log()
    mount.submit("web", spec(), {"data": NOISE[:400 * KIB]})

    os.truncate(mount / "inbox/big", written + MIB)
    assert (mount / "inbox/big").read_bytes()[written:] == bytes(MIB)
    (mount / "inbox/big").unlink()
    wait_equal(lambda: os.statvfs(small_disk).f_bavail, 80 * MIB // 4096)
