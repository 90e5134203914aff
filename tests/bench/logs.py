"""Following a log: how soon a line arrives, and what a thousand followers cost."""

import contextlib
import os
import random
import subprocess
import time

from harness import spec, wait_equal, wait_until

import nomad
import rig
from figures import Figure, at_most, beats, noted, within

LINES = 60
READERS = 1000
COMMANDS = 200
# The JVM compiles ZooKeeper's write path during these.
WARM_UP_SECONDS = 10


class Echo:
    """A worker's script, which writes each line that it is told."""

    def __init__(self, cluster, name):
        pipe = cluster.folder / f"{name}.pipe"
        os.mkfifo(pipe)
        pipe.chmod(0o666)
        self.script = f"echo ready; exec cat {pipe}"
        self._pipe = open(pipe, "r+b", buffering=0)

    def say(self, line):
        self._pipe.write(line)


def follow(cluster, *command):
    follower = rig.start(cluster, *command, stdout=subprocess.PIPE)
    assert b"ready\n" in follower.stdout
    return follower


def time_line(echo, follower):
    # Both followers poll, so a line must not come at a fixed point of their periods.
    time.sleep(random.uniform(0.05, 0.3))
    began = time.perf_counter()
    echo.say(b"a line\n")
    assert b"a line\n" in follower.stdout
    return time.perf_counter() - began


def latency(cluster, echo, log, peer):
    pairs = [(echo, follow(cluster, "tail", "-s", "0.01", "-f", log))]
    if peer:
        theirs = Echo(cluster, "nomad")
        peer.submit("echo", theirs.script)
        peer.wait_running("echo")
        pairs.append((theirs, follow(cluster, *peer.follow_command("echo"))))
    rounds = [[time_line(*pair) for pair in pairs] for _ in range(LINES)]
    for _, follower in pairs:
        follower.kill()
    ours, *theirs = map(Figure.of, zip(*rounds))
    return beats(1, "a line, from the worker to `tail -s 0.01 -f` on another mount", ours,
                 "`nomad alloc logs -f`", theirs[0] if theirs else None)


def crowd(cluster, echo, mount, log):
    """The worker writes ten lines a second throughout."""
    client = cluster.client()
    fetches = []

    def time_command():
        with rig.metering(["command", mount / "topologies/idle/control"], pause_ms=30) as times:
            for _ in range(COMMANDS // 3):
                echo.say(b"a line\n")
                fetches.append(client.exists(f"{cluster.root}/fetches/node1").numChildren)
                time.sleep(0.1)
        return Figure.of(times[0])

    usual = time_command()
    before = rig.memory("Pss", mount.pid)
    outputs = [cluster.folder / f"reader{number}" for number in range(READERS)]
    readers = []
    for output in outputs:
        with output.open("w") as file:
            readers.append(rig.start(cluster, "tail", "-f", log, stdout=file))
    wait_until(lambda: all(output.stat().st_size for output in outputs), timeout=rig.PATIENCE)
    fetches.clear()
    meanwhile = time_command()
    echo.say(b"the end\n")
    wait_until(lambda: all(output.read_text().endswith("the end\n") for output in outputs))
    added = max(rig.memory("Pss", mount.pid) - before, 0)
    for reader in readers:
        reader.kill()
    work = f"{READERS:,} `tail -f` of one log"
    return [
        within(1, f"{work}: the most fetches at a time", Figure(max(fetches), "")),
        at_most(2, f"{work}: a command meanwhile", meanwhile, "with no reader", usual),
        noted(f"{work}: the mount's added memory", Figure(added, "B")),
    ]


def run(result):
    with rig.plain_cluster() as cluster:
        leader, other = rig.add_mount(cluster), rig.add_mount(cluster)
        cluster.add_supervisor(**rig.PLAIN_SUPERVISOR)
        echo = Echo(cluster, "topofs")
        for name, ini in [("echo", spec(echo.script)), ("idle", spec())]:
            leader.submit(name, ini)
        wait_equal(lambda: rig.count_healthy(other), 2)
        rig.commands_a_second([other / "topologies/idle/control"], WARM_UP_SECONDS)

        log = "topologies/echo/logs/0"
        with nomad.Nomad(cluster) if nomad.PROGRAM else contextlib.nullcontext() as peer:
            result.peers += [nomad.version()] if peer else []
            result.add(latency(cluster, echo, other / log, peer))
        result.add(*crowd(cluster, echo, leader, leader / log))
