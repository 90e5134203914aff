"""The life of real worker processes, and the memory around them, against Nomad."""

import contextlib
import os
import select
import signal
import time

from harness import BUILD, wait_until

import nomad
import rig
from figures import Figure, beats, noted

LIVES = 40
CROWD = 100
CROWDS = 3
# Each step starts on a scheduler that has finished with the last.
SETTLE_SECONDS = 0.25
IDLE_SECONDS = 5


class Topofs:
    """With the methods of Nomad."""

    def __init__(self, cluster, build=BUILD):
        self.mount = rig.add_mount(cluster, build=build)
        self._supervisor = cluster.add_supervisor(slots=CROWD, build=build, **rig.PLAIN_SUPERVISOR)

    def submit(self, name, script):
        self.mount.submit(name, f"command = {script}\n")

    def kill(self, name):
        self.mount.control(f"kill {name} 0")

    def helper_pids(self):
        return self._supervisor.keeper_pids()

    def wait_idle(self):
        wait_until(lambda: not self.helper_pids() and not self.mount.list("topologies"))


class Doorbell:
    """A pipe on which each worker, whoever starts it, says its pid."""

    def __init__(self, cluster):
        path = cluster.folder / "doorbell"
        os.mkfifo(path)
        path.chmod(0o666)
        self._pipe = open(path, "r+b", buffering=0)
        self.script = f"echo $$ >{path}; exec sleep 1000"

    def next_pid(self):
        assert select.select([self._pipe], [], [], rig.PATIENCE)[0], "no worker has started"
        return int(self._pipe.readline())


def one_life(scheduler, doorbell, name):
    """The times of a start, a restart and a stop."""
    def measure(action, wait):
        time.sleep(SETTLE_SECONDS)
        began = time.perf_counter()
        action()
        result = wait()
        times.append(time.perf_counter() - began)
        return result

    times = []
    pid = measure(lambda: scheduler.submit(name, doorbell.script), doorbell.next_pid)
    pid = measure(lambda: os.kill(pid, signal.SIGKILL), doorbell.next_pid)
    with open(os.pidfd_open(pid), "rb") as process:
        assert measure(lambda: scheduler.kill(name),
                       lambda: select.select([process], [], [], rig.PATIENCE)[0]), "it runs on"
    scheduler.wait_idle()
    return times


def one_crowd(scheduler, doorbell, prefix):
    """The time until all run, and the memory of what attends each."""
    names = [f"{prefix}-{number}" for number in range(CROWD)]
    began = time.perf_counter()
    for name in names:
        scheduler.submit(name, doorbell.script)
    assert len({doorbell.next_pid() for _ in names}) == CROWD
    seconds = time.perf_counter() - began

    time.sleep(2)
    memory = rig.memory("Pss", *scheduler.helper_pids()) / CROWD
    for name in names:
        scheduler.kill(name)
    scheduler.wait_idle()
    return seconds, memory


def in_turn(rounds, trial, schedulers, doorbell):
    """For each of the trial's results, our series and then Nomad's, which may be None."""
    results = [[trial(scheduler, doorbell, f"{trial.__name__}{number}") for scheduler in schedulers]
               for number in range(rounds)]
    by_scheduler = [list(zip(*trials)) for trials in zip(*results)]
    return [(ours, theirs[0] if theirs else None) for ours, *theirs in zip(*by_scheduler)]


def compare(factor, work, series, name="Nomad", unit="s"):
    ours, theirs = (samples and Figure.of(samples, unit) for samples in series)
    return beats(factor, work, ours, name, theirs)


def idle_memory(ours, peer):
    time.sleep(IDLE_SECONDS)
    server = ours.mount.cluster.zookeeper.process.pid
    mount = Figure(rig.memory("Pss", *rig.mount_pids(ours.mount)), "B")
    return [
        beats(10, "an idle mount, with its poker", mount, "Nomad's agent",
              peer and Figure(rig.memory("Pss", peer.agent.pid), "B")),
        noted("ZooKeeper's JVM, beside that mount", Figure(rig.memory("Pss", server), "B")),
    ]


def run(result):
    with rig.plain_cluster() as cluster, contextlib.ExitStack() as stack:
        ours = Topofs(cluster)
        peer = nomad.PROGRAM and stack.enter_context(nomad.Nomad(cluster))
        schedulers = [ours, peer] if peer else [ours]
        result.peers += [nomad.version()] if peer else []
        result.add(*idle_memory(ours, peer))

        doorbell = Doorbell(cluster)
        start, restart, stop = in_turn(LIVES, one_life, schedulers, doorbell)
        result.add(compare(10, "submit to process running", start),
                   compare(10, "`kill -9` of a worker to its restart", restart),
                   compare(1, "`kill 0` to process gone", stop))
        crowd, memory = in_turn(CROWDS, one_crowd, schedulers, doorbell)
        result.add(compare(20, f"{CROWD} one-worker topologies, all running", crowd),
                   compare(100, f"a keeper, one of {CROWD}", memory, "Nomad's helpers a task", "B"))
