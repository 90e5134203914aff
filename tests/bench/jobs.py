"""Jobs against Nomad's batch jobs, and what schedules cost while they are not due."""

import contextlib
import time

import nomad
import rig
import workers
from figures import Figure, at_most

SINGLES = 40
BATCH = 1000
SCHEDULES = 1000
# Three ticks of the monitor, and ten beats.
WINDOW_SECONDS = 30


class Topofs(workers.Topofs):
    """With the methods of Nomad."""

    def run_job(self, name, script, count, slots):
        assert self.mount.cluster_info()["slots"] == str(slots)
        self.mount.submit(name, f"kind = job\ncommand = {script}\nworkers = {count}\n")
        self.mount.wait(name, "finished", rig.PATIENCE)


def runs(schedulers, rounds, count):
    """Our times, and then Nomad's, which may be None."""
    def run_once(scheduler, name):
        time.sleep(workers.SETTLE_SECONDS)
        seconds = rig.timed(scheduler.run_job, name, "exec /bin/true", count, workers.CROWD)
        scheduler.kill(name)
        scheduler.wait_idle()
        return seconds

    ours, *theirs = zip(*([run_once(scheduler, f"job{count}-{number}") for scheduler in schedulers]
                          for number in range(rounds)))
    return ours, theirs and theirs[0]


def schedules(mount):
    def share_of_core(verb):
        for number in range(SCHEDULES):
            mount.control(f"{verb} t{number}")
        rig.wait_for_trim(mount)
        return rig.share_of_core(mount.pid, WINDOW_SECONDS)

    hour = (time.gmtime().tm_hour + 12) % 24
    for number in range(SCHEDULES):
        mount.submit(f"t{number}", f"kind = job\ncommand = true\ntimezone = Europe/Berlin\n"
                                   f"schedule = {number % 60} {hour} * * *\n")
    shares = [share_of_core(verb) for verb in 2 * ("activate", "deactivate")]
    return at_most(1.2, f"the leader's share of a core with {SCHEDULES:,} schedules that are not "
                        "due",
                   Figure(sum(shares[0::2]) / 2, "%"), "idle", Figure(sum(shares[1::2]) / 2, "%"))


def run(result):
    with rig.plain_cluster() as cluster:
        ours = Topofs(cluster)
        with contextlib.ExitStack() as stack:
            peer = nomad.PROGRAM and stack.enter_context(nomad.Nomad(cluster))
            schedulers = [ours, peer] if peer else [ours]
            result.peers += [nomad.version()] if peer else []
            result.add(workers.compare(10, "a one-worker job, from submit to `finished`",
                                       runs(schedulers, SINGLES, 1)))
            result.add(workers.compare(20, f"{BATCH:,} short workers through {workers.CROWD} slots",
                                       runs(schedulers, 1, BATCH)))
        result.add(schedules(ours.mount))
