"""writer.py MOUNTPOINT NAME SEED: sends random commands until its input ends.
writer.py MOUNTPOINT TAG VERB TOPOLOGY: ships one huge folder.

It prints a line of JSON for each one that reached write(), and judges none. It is a process of its
own because closing a file on a frozen mount blocks, even in a child between fork and exec.
"""

import contextlib
import ctypes
import errno
import itertools
import json
import os
import random
import select
import shutil
import signal
import sys
import time
from pathlib import Path

import programs
from harness import parse_pairs, spec

TOPOLOGIES = ["ant", "bee", "cat", "dog"]
SUPERVISORS = ["node1", "node2", "node3"]
WEIGHTS = {"submit": 8, "apply": 8, "activate": 22, "deactivate": 22, "rebalance": 4, "kill": 3,
           "scale": 5, "restart": 4, "rollback": 3, "drain": 1, "resume": 5}
# None is a topology file alone.
PROGRAMS = [None, None, "linked", "large"]
LONGEST_PAUSE = 0.4

# os.write would hide EINTR by writing again.
libc = ctypes.CDLL(None, use_errno=True)


def draw_arguments(dice, verb):
    wait = dice.choice([0, 0.3, 1, 3])
    workers = dice.randint(1, 4)
    return dice.choice({
        "submit": ["", "--inactive"],
        "kill": [f"{wait}"],
        "rebalance": [f"{wait}", f"{wait} -n {workers}", f"{wait} -e shard={workers + 1}"],
        "scale": [f"{workers}"],
        "restart": ["", f"{workers - 1}"],
        "drain": [f"{wait / 10}", f"{wait / 10} --force"],
    }.get(verb, [""]))


def topology_file(release, workers):
    return spec("sleep 86400", workers=workers, executors={"shard": 4}, tasks={"shard": 12},
                env={"RELEASE": release})


def draw_command(dice, tag):
    """Its draws do not depend on any outcome, so a seed always gives the same commands."""
    [verb] = dice.choices(list(WEIGHTS), WEIGHTS.values())
    for_supervisor = verb in ("drain", "resume")
    name = dice.choice(SUPERVISORS if for_supervisor else TOPOLOGIES)
    folder, words = ".", [verb, name, draw_arguments(dice, verb), "--reason", tag]
    ini = program = None
    if verb in ("submit", "apply"):
        words += ["--from", tag]
        ini, program = topology_file(tag, dice.randint(1, 4)), dice.choice(PROGRAMS)
    elif dice.random() < 0.7:
        folder = f"{'supervisors' if for_supervisor else 'topologies'}/{words.pop(1)}"
    return {"tag": tag, "verb": verb, "name": name, "folder": folder, "line": " ".join(words),
            "ini": ini, "program": program, "patience": dice.choice([0, 0, 0, 0, 0.01])}


def write(fd, command):
    """A command with a `patience` is then interrupted, as by Ctrl-C."""
    line = command["line"].encode() + b"\n"
    signal.setitimer(signal.ITIMER_REAL, command["patience"])
    written = libc.write(fd, line, ctypes.c_size_t(len(line)))
    failure = ctypes.get_errno()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return "ok" if written == len(line) else errno.errorcode.get(failure, "short")


def send(mountpoint, command):
    """Prints its record, or raises OSError if it cannot be written at all."""
    began = time.monotonic()
    ini, program = command.pop("ini"), command["program"]
    staged = mountpoint / "inbox" / (command["tag"] + ("" if program else ".ini"))
    if program:
        programs.make(staged, program, command["tag"], ini)
        command["files"] = programs.describe(staged)
    elif ini:
        staged.write_text(ini)
    fd = os.open(mountpoint / command["folder"] / "control", os.O_RDWR)
    record = {**command, "began": began, "result": write(fd, command), "ended": time.monotonic()}
    with contextlib.suppress(OSError):
        record["outcome"] = os.pread(fd, 4096, 0).decode().strip()
    with contextlib.suppress(OSError):
        os.close(fd)
    with contextlib.suppress(OSError):
        record["seen"] = int(parse_pairs((mountpoint / "cluster").read_text())["seq"])
        record["seen_by"] = time.monotonic()
        (shutil.rmtree if program else os.unlink)(staged)
    print(json.dumps({**record, "host": mountpoint.name}), flush=True)


def ship(mountpoint, tag, verb, name):
    send(Path(mountpoint), {
        "tag": tag, "verb": verb, "name": name, "folder": ".", "patience": 0, "program": "huge",
        "line": f"{verb} {name} --reason {tag} --from {tag}", "ini": topology_file(tag, 2)})


def main(mountpoint, name, seed):
    dice = random.Random(f"{seed} {name}")
    signal.signal(signal.SIGALRM, lambda *_: None)
    for number in itertools.count(1):
        if select.select([sys.stdin], [], [], dice.uniform(0, LONGEST_PAUSE))[0]:
            return
        with contextlib.suppress(OSError):
            send(Path(mountpoint), draw_command(dice, f"{name}-{number}"))


if __name__ == "__main__":
    (main if len(sys.argv) == 4 else ship)(*sys.argv[1:])
