"""Finding and ending what a test started, however far it has detached itself."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

from .waiting import wait_until


def _proc(pid, name):
    # Not pathlib, which would take most of the time of each scan of all processes.
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def _status(pid):
    """The fields of /proc/PID/stat from the state on, or none."""
    return _proc(pid, "stat").rpartition(b")")[2].split()


def is_alive(pid):
    """A zombie is dead, once its other threads have gone too."""
    fields = _status(pid)
    return bool(fields) and (fields[0] not in b"ZX" or int(fields[17]) > 1)


def is_stopped(pid):
    return all(_status(f"{pid}/task/{task}")[:1] in ([b"T"], [])
               for task in os.listdir(f"/proc/{pid}/task"))


def waits_for_mount(pid):
    """Whether a process or thread is in a system call that a FUSE daemon has yet to answer."""
    return _proc(pid, "wchan") == b"request_wait_answer"


def switches_of(pid):
    return re.findall(rb"ctxt_switches:\s*(\d+)", _proc(pid, "status"))


def parent_of(pid):
    fields = _status(pid)
    return int(fields[1]) if fields else 0


def _parse_environment(block):
    return dict(entry.split("=", 1) for entry in os.fsdecode(block).split("\0") if "=" in entry)


def environment_of(pid):
    return _parse_environment(_proc(pid, "environ"))


def all_pids():
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def with_variable(start):
    """By pid, each environment with an entry that starts so. A NUL stands for the entry's end."""
    wanted = b"\0" + os.fsencode(start)
    return {pid: _parse_environment(block) for pid in all_pids()
            if wanted in b"\0" + (block := _proc(pid, "environ"))}


def children_named(parent, name):
    return [pid for pid in all_pids() if parent_of(pid) == parent and is_alive(pid)
            and _proc(pid, "comm") == f"{name}\n".encode()]


def _is_keeper_or_its_fork(pid):
    return b"--keeper" in _proc(pid, "cmdline").split(b"\0")


def launched(pid):
    """Returns a pid that a keeper has reported, once it has left the keeper's code or has ended."""
    wait_until(lambda: not _is_keeper_or_its_fork(pid), f"the exec of worker {pid}")
    return pid


def keepers_under(folder):
    """A keeper holds its slot's lock, which is a file in its supervisor's folder."""
    def holds_file(pid):
        with contextlib.suppress(OSError):
            for fd in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    if os.readlink(f"/proc/{pid}/fd/{fd}").startswith(f"{folder}/"):
                        return True
        return False

    found = [pid for pid in all_pids() if _is_keeper_or_its_fork(pid) and holds_file(pid)]
    return [pid for pid in found if parent_of(pid) not in (0, *found)]


def _runs_check(pid):
    """An exec check has its worker's variables. A parent that is gone was most likely a check's."""
    return _proc(pid, "comm") in (b"topofs-check\n", b"")


def workers_under(folder):
    """The environment of each worker's main process, by pid."""
    found = with_variable(f"TOPOFS_STATUS_FILE={folder}/")
    # A child that has just exited has no parent, and must not pass for a main process.
    return {pid: variables for pid, variables in found.items()
            if (parent := parent_of(pid)) not in (0, *found) and not _runs_check(parent)}


def _is_launching(pid):
    """Whether a keeper's child is before or in an exec, or has come out of it as a worker."""
    if _proc(pid, "comm") in (b"topofs-check\n", b"topofs-lookup\n"):
        return False
    is_early = _is_keeper_or_its_fork(pid) or not _proc(pid, "cmdline")
    is_worker = is_early or "TOPOFS_STATUS_FILE" in environment_of(pid)
    return is_worker and _status(pid)[:1] in ([b"R"], [b"S"], [b"D"])


def launched_workers_under(folder):
    """Like workers_under, but it waits for those that a keeper has forked.

    A keeper reports a pid at once, and a process shows no variables before or in an exec.
    """
    found = {}

    def none_is_missed():
        nonlocal found
        found = workers_under(folder)
        children = {int(child) for keeper in keepers_under(folder)
                    for child in _proc(keeper, f"task/{keeper}/children").split()}
        return not any(map(_is_launching, children - found.keys()))

    wait_until(none_is_missed, f"the exec of each worker of {folder}")
    return found


def started_under(folder):
    """Daemons and scripts carry the folder in a variable, and workers in their files' paths."""
    parents = {pid: parent_of(pid) for pid in all_pids()}
    found = set(with_variable(f"TOPOFS_TEST_FOLDER={folder}\0"))
    found.update(keepers_under(folder), workers_under(folder))
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return sorted(filter(is_alive, found))


def send(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def kill_under(folder):
    killed = set()

    def none_remains():
        pids = started_under(folder)
        # Stopped first, so that none starts a process in place of one that is killed.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                send(pid, number)
        killed.update(pids)
        return not pids and not any(map(is_alive, killed))

    wait_until(none_remains, f"the end of every process of {folder}")


def mountpoints():
    """From the kernel's table: stat would hang on a mount that does not answer."""
    lines = Path("/proc/self/mountinfo").read_text().splitlines()
    return [Path(re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), line.split()[4]))
            for line in lines]


def is_mounted(path):
    return Path(path) in mountpoints()


def detach_under(folder):
    command = ["umount", "-cl"] if os.geteuid() == 0 else ["fusermount3", "-uz"]
    for path in reversed(mountpoints()):
        if folder in path.parents:
            subprocess.run([*command, path], capture_output=True)
    assert not any(folder in path.parents for path in mountpoints()), f"mounts remain in {folder}"
