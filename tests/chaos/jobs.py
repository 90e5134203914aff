"""Puts jobs through failovers, reboots, full disks and clock steps."""

import collections
import contextlib
import subprocess
import sys
import time

import faults
import side_run
from harness import wait_until
from harness.clock import Clock, seconds
from harness.scheduler import power_off
from stage import MOUNTS, NODES, PATIENCE, Stage

# A job's retries, and its other keys. Each try of cat fails, and each of dog is long.
JOBS = {
    "ant": (0, "schedule = * * * * *"),
    "bee": (1, "schedule = * * * * *\nworkers = 2\nexclusive = on\n[env]\nLASTS = 2"),
    "cat": (2, "schedule = * * * * *\nworkers = 2\n[env]\nSTATUS = 1"),
    "dog": (0, "workers = 3\n[env]\nLASTS = 4"),
}
SCHEDULED = [name for name, (_, keys) in JOBS.items() if "schedule" in keys]
# Under a minute, so that one step and one fault together do not span two due times.
STEP_SECONDS = 30


class JobStage(Stage):
    """Its mounts share a clock that can be set, and each supervisor has a small disk."""

    def __init__(self, cluster, network, folder):
        self.clock = Clock(cluster, "2030-03-04T00:00:00Z")
        super().__init__(cluster, network, folder)

    def prefix(self, host):
        return [*super().prefix(host), *(self.clock.prefix if host in MOUNTS else [])]

    def add_node(self, name):
        disk = self.cluster.make_folder(f"{name}-disk")
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m,mode=755", "none", disk], check=True)
        return super().add_node(name, state_dir=disk / "state")


def reboot(stage, victim, _dice):
    power_off(stage.daemons[victim])
    yield


def fill_disk(stage, victim, _dice):
    filler = stage.daemons[victim].state_dir.with_name("filler")
    with contextlib.suppress(OSError):
        filler.write_bytes(bytes(9 << 20))
    yield
    filler.unlink()


def set_clock_back(stage, _victim, dice):
    """The steps after it pass the same due times again."""
    stage.clock.step(-dice.uniform(40, 100))
    yield


# Shorter than heartbeat-timeout, so that the host returns to the same orders.
REBOOT = faults.Kind("reboot", reboot, NODES, seconds=(0, 0.2), alone=True)
FAILOVER = faults.Kind("kill-leader", faults.kill, MOUNTS, leader_share=1, alone=True)
KINDS = [*side_run.KINDS, REBOOT, REBOOT, FAILOVER, faults.Kind("fill-disk", fill_disk, NODES),
         faults.Kind("set-clock-back", set_clock_back, MOUNTS)]


class Trial:
    def __init__(self, stage):
        self.stage = stage
        self.mount = stage.daemons[MOUNTS[0]]
        self.log = stage.cluster.make_folder("evidence") / "log"
        self.runs = {name: {} for name in JOBS}
        self.missed = set()
        line = f"$TOPOFS_TOPOLOGY $TOPOFS_JOB_RUN $TOPOFS_WORKER >> {self.log}"
        for name, (retries, keys) in JOBS.items():
            wait_until(lambda: name in self.mount.list("topologies") or self.mount.submit(
                name, f"kind = job\nretries = {retries}\ncommand = echo start {line}; "
                      f"sleep ${{LASTS:-0.2}}; test -z \"$STATUS\" && echo done {line}\n{keys}\n"),
                timeout=PATIENCE)

    def observe(self):
        """Once the leader has dealt with what is due. No planted fault touches cat's schedule."""
        wait_until(lambda: seconds(self.mount.info("cat")["next-run"]) > self.stage.clock.now(),
                   "the due runs", PATIENCE)
        self.read_runs()

    def read_runs(self):
        for name, runs in self.runs.items():
            runs.update({int(run["run"]): run for run in
                         self.mount.records(f"topologies/{name}/runs")})
        for mount in MOUNTS:
            self.missed |= {(event["topology"], event["before"])
                            for event in self.stage.daemons[mount].events(event="runs-missed")}

    def begin_round(self):
        with contextlib.suppress(OSError):
            self.mount.control("run dog")
        time.sleep(0.3)
        self.stage.clock.step(STEP_SECONDS)

    def violations(self):
        text = self.log.read_text() if self.log.exists() else ""
        lines = collections.Counter(tuple(line.split()) for line in text.splitlines())
        for (word, name, run, worker), count in lines.items():
            if word == "start" and count > JOBS[name][0] + 1:
                yield f"tried too often: worker {worker} of {name}, {count} times in run {run}"
        for name, runs in self.runs.items():
            for number, run in runs.items():
                if run["result"] == "done" and not lines["done", name, str(number), "0"]:
                    yield f"falsely done: run {number} of {name}"
        for name in SCHEDULED:
            dues = [run["due"] for _, run in sorted(self.runs[name].items())]
            for before, due in zip(dues, dues[1:]):
                if due <= before:
                    yield f"twice: {name} runs for {due} after {before}"
                elif seconds(due) - seconds(before) > 60 and (name, due) not in self.missed:
                    yield f"dropped: {name} has no run between {before} and {due}"

    def finish(self):
        wait_until(lambda: len({self.mount.info(name)["next-run"] for name in SCHEDULED}) == 1,
                   "every schedule to be current", PATIENCE)
        for name in SCHEDULED:
            wait_until(lambda: self.mount.control(f"deactivate {name}"), timeout=PATIENCE)
        wait_until(lambda: all("=running" not in self.mount.read(f"topologies/{name}/runs")
                               for name in JOBS), "every run to end", PATIENCE)
        self.read_runs()
        results = collections.Counter(run["result"] for runs in self.runs.values()
                                      for run in runs.values())
        print(f"Runs: {dict(results)}")


PLANTED = {"tried too often", "twice", "dropped"}


def run(stage, options):
    trial = Trial(stage)
    for round in faults.schedule(options.seed, options.faults,
                                 [REBOOT, FAILOVER] if options.planted else KINDS):
        trial.begin_round()
        side_run.play(stage, round)
        trial.observe()
        if options.planted and side_run.kinds_of(trial.violations()) >= PLANTED:
            break
    else:
        trial.finish()
    return list(trial.violations())


if __name__ == "__main__":
    sys.exit(side_run.main(__doc__, run, PLANTED, JobStage))
