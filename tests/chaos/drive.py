"""Runs writers against a cluster under faults, and hands the history to the checker."""

import argparse
import contextlib
import itertools
import json
import logging
import shutil
import sys
import time
import traceback
from pathlib import Path

import checker
import faults
import history
import inventory
import shipping_rules
from ensemble import Ensemble
from harness import Cluster, is_mounted, wait_until
from harness.places import make_folder
from harness.processes import detach_under
from network import Network
from stage import MOUNTS, NODES, PATIENCE, SERVERS, Stage

WRITERS_A_MOUNT = 2
# What a leader that is not fenced breaks, and that needs no finished run to be judged.
FENCE_RULES = [checker.mounts_agree]
# What only a whole run, with every kind of fault, can meet.
FINISHED_RULES = [checker.cluster_converges, shipping_rules.cut_transfers_are_retried]


class Driver:
    def __init__(self, stage, folder):
        self.stage = stage
        self.folder = folder
        self._view_numbers = itertools.count(1)

    @contextlib.contextmanager
    def writers(self, seed):
        running = [self.stage.start_writer(mount, f"{mount}w{number}", str(seed))
                   for mount, number in itertools.product(MOUNTS, range(WRITERS_A_MOUNT))]
        try:
            yield
        finally:
            for writer in running:
                writer.stdin.close()
        assert not any(writer.wait(PATIENCE) for writer in running), "a writer failed"

    def record_view(self, mount):
        def size_if_rotated():
            return (mount / "events.1").exists() and (mount / "events.1").stat().st_size

        while True:
            older = size_if_rotated()
            text = (mount.read("events.1") if older else "") + mount.read("events")
            if older == size_if_rotated():
                break
        name = f"{next(self._view_numbers):04}-{mount.name}"
        (self.folder / "events" / name).write_text(text)
        return name

    def record_views(self):
        return [self.record_view(self.stage.daemons[name]) for name in MOUNTS]

    def play(self, round):
        if any(kind.ends_mounts for kind in round.kinds):
            self.record_views()
        for fault in round.play(self.stage):
            self._append("faults", fault)
        self.stage.recover()
        self.record_sample()
        time.sleep(round.dice.uniform(0, 1))

    def _append(self, name, record):
        with (self.folder / name).open("a") as log:
            print(json.dumps(record), file=log)

    def record_sample(self):
        self._append("samples", wait_until(lambda: inventory.sample(self.stage), timeout=PATIENCE))

    def _observe(self, mounts):
        return wait_until(lambda: {**self.stage.observe(mounts), **inventory.remains(self.stage)})

    def record_ending(self):
        """Once the cluster is at rest, or has had long enough, with a new mount beside the rest."""
        fresh = self.stage.add_mount(MOUNTS[0], observer=True, command_timeout=PATIENCE)
        wait_until(lambda: is_mounted(fresh.path), timeout=PATIENCE)
        mounts = [*(self.stage.daemons[name] for name in MOUNTS), fresh]
        deadline = time.monotonic() + PATIENCE
        while True:
            ending = self._observe(mounts)
            is_busy = any(checker.unsettled(ending)) or any(shipping_rules.uncleaned(ending))
            if is_busy and time.monotonic() < deadline:
                time.sleep(0.2)
                continue
            views = [self.record_view(mount) for mount in mounts]
            if ending == self._observe(mounts) or time.monotonic() > deadline:
                break
        self.record_sample()
        (self.folder / "ending").write_text(
            json.dumps({**ending, "views": views, "fresh": views[-1]}, indent=1))


def run_real(driver, seed, count):
    with driver.writers(seed):
        done = 0
        for round in faults.schedule(seed, count, faults.KINDS):
            driver.play(round)
            done += len(round.kinds)
            if done % 25 < len(round.kinds):
                print(f"{done} of {count} faults")
    driver.record_ending()


def run_unfenced(driver, seed, count):
    """Not every deposed leader has a commit on its way, so this goes on until one had."""
    with driver.writers(seed):
        for round in faults.schedule(seed, count, [faults.DEPOSE]):
            driver.play(round)
            driver.record_views()
            if checker.check(history.load(driver.folder), FENCE_RULES):
                break
    driver.record_views()


@contextlib.contextmanager
def staged(options, stage_type=Stage):
    """Every daemon's log ends in the options' folder."""
    folder = options.folder
    scratch = make_folder()
    network = Network(scratch, SERVERS + MOUNTS + NODES)
    ensemble = Ensemble(scratch, [network.hosts[name] for name in SERVERS], options.jars,
                        options.tls)
    try:
        with Cluster(ensemble) as cluster:
            try:
                yield stage_type(cluster, network, folder)
            finally:
                for log in [*cluster.folder.glob("*.log"), *scratch.glob("*.log")]:
                    shutil.copy(log, folder / "logs")
    finally:
        for server in ensemble.servers:
            if server.running:
                server.kill()
        detach_under(scratch)
        shutil.rmtree(scratch)


def record(run, options):
    """Whether it ran to its end, with no daemon crashing, hanging or logging an error."""
    folder = options.folder
    for part in ("commands", "events", "logs"):
        shutil.rmtree(folder / part, ignore_errors=True)
        (folder / part).mkdir(parents=True)
    (folder / "ending").unlink(missing_ok=True)
    for part in ("faults", "requests", "samples"):
        (folder / part).write_text("")
    try:
        with staged(options) as stage:
            run(Driver(stage, folder), options.seed, options.faults)
    except (AssertionError, OSError):
        traceback.print_exc()
        return False
    return True


def parse_options(description, broken_flag, broken_help):
    """`broken_flag` says that the build has a fault which the run must find."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="where the run's records go")
    parser.add_argument("--jars", type=Path, required=True, help="the folder of ZooKeeper's")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--faults", type=int, required=True)
    parser.add_argument("--tls", action="store_true", help="the daemons use mutual TLS")
    parser.add_argument(broken_flag, action="store_true", help=broken_help)
    return parser.parse_args()


def main():
    options = parse_options(__doc__, "--unfenced",
                            "the build has no fencing: succeed only if the checker finds that")
    logging.getLogger("kazoo").setLevel(logging.CRITICAL)

    print(f"==== the {'unfenced' if options.unfenced else 'real'} build, with seed {options.seed}"
          + (", over TLS" if options.tls else ""))
    began = time.monotonic()
    finished = record(run_unfenced if options.unfenced else run_real, options)
    print(f"{time.monotonic() - began:.0f} s; the history is in {options.folder}")
    if not options.unfenced:
        return checker.main(options.folder) or not finished

    past = history.load(options.folder)
    violations = checker.check(past, [rule for rule in checker.RULES if rule not in FINISHED_RULES])
    checker.report(past, violations)
    caught = any(rule.__name__ in violations for rule in FENCE_RULES)
    print("The checker", "caught" if caught else "MISSED", "the planted fault.")
    return not caught


if __name__ == "__main__":
    sys.exit(main())
