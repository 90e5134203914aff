"""Puts reservations, lasting data and leases through faults. The workers give the evidence."""

import argparse
import collections
import contextlib
import dataclasses
import logging
import shutil
import sys
from pathlib import Path

import faults
from drive import staged
from harness import wait_until
from stage import MOUNTS, NODES, PATIENCE

KEYS = {
    "one": "workers = 3\nexclusive = on\n[env]\nIS_EXCLUSIVE = yes",
    "db": "workers = 3\nexclusive = on\ndata = on\nmemory = 400M\n"
          "[env]\nIS_EXCLUSIVE = yes\nIS_LARGE = yes",
    # There is room for three of these beside db.
    "large": "workers = 5\nmemory = 400M\n[env]\nIS_LARGE = yes",
}
COMMANDS = ["restart {name}", "rebalance {name} 0", "kill {name} 0", "scale {name} {count}",
            "move {name} 0", "drain {node} 0 --force", "forget {node}"]

# A host's faults must often outlast the lease and the leader's wait.
LONG = (1, 5)
FREEZE = faults.Kind("freeze-supervisor", faults.freeze, NODES, seconds=(5, 5))
KINDS = [
    *(dataclasses.replace(kind, seconds=LONG) for kind in faults.KINDS
      if kind.harm not in (faults.kill_uploading_mount, faults.kill_fetching_supervisor)),
    faults.Kind("strand-workers", faults.strand_workers, NODES, seconds=LONG),
]

Line = collections.namedtuple("Line", "word name worker host token")


def read_log(evidence):
    return [Line(*line.split()) for line in (evidence / "log").read_text().splitlines()]


def violations(lines):
    places = collections.defaultdict(set)
    for line in lines:
        if line.word != "start":
            yield f"{line.word}: worker {line.worker} of {line.name}, on {line.host}"
        elif line.token != "-":
            places[line.name, line.worker].add((line.host, line.token))
    for (name, worker), seen in places.items():
        if len(seen) > 1:
            yield f"moved: worker {worker} of {name} ran in {sorted(seen)}"


class Trial:
    def __init__(self, stage):
        self.stage = stage
        self.evidence = stage.cluster.make_folder("evidence", 0o777)
        self.witness = shutil.copy(Path(__file__).with_name("witness"), self.evidence)
        self.mount = stage.daemons[MOUNTS[0]]

    def _submit(self, name):
        self.mount.submit(name, f"command = {self.witness}\nready-after = 0.1\nstable-after = 0.5\n"
                                f"stop-timeout = 0.5\n{KEYS[name]}\nEVIDENCE = {self.evidence}\n")

    def restore(self):
        """Undoes kills and drains. Returns whether all were undone already."""
        missing = [name for name in KEYS if name not in self.mount.list("topologies")]
        for name in missing:
            self._submit(name)
        for node in NODES:
            self.mount.control(f"resume {node}")
        return not missing

    def command(self, dice):
        """Whether it is taken does not matter: no outcome may break a promise."""
        with contextlib.suppress(OSError):
            self.restore()
        with contextlib.suppress(OSError):
            self.mount.control(dice.choice(COMMANDS).format(
                name=dice.choice(list(KEYS)), node=dice.choice(NODES), count=dice.randint(1, 3)))

    def settle(self):
        def is_settled():
            if not self.restore():
                return False
            # Its workers may have taken the room on a host to which another is bound.
            self.mount.control("scale large 0")
            return all(self.mount.health(name) == "healthy" and self.mount.status(name) == "active"
                       for name in KEYS)

        wait_until(is_settled, "every topology to be healthy", PATIENCE)
        self.mount.control("scale large 5")


def run(stage, options):
    trial = Trial(stage)
    trial.settle()
    for round in faults.schedule(options.seed, options.faults,
                                 [FREEZE] if options.leaseless else KINDS):
        if not options.leaseless:
            trial.command(round.dice)
        for fault in round.play(stage):
            print(f"{fault['kind']} {fault['victim']} for {fault['seconds']:.1f} s")
        stage.recover()
        if any(violations(read_log(trial.evidence))):
            break
    else:
        trial.settle()
    return read_log(trial.evidence)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the logs go")
    parser.add_argument("--jars", type=Path, required=True, help="the folder of ZooKeeper's")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--faults", type=int, required=True)
    parser.add_argument("--leaseless", action="store_true",
                        help="the keeper has no lease: succeed only if two copies are seen")
    options = parser.parse_args()
    logging.getLogger("kazoo").setLevel(logging.CRITICAL)

    print(f"==== placement, with {'no' if options.leaseless else 'a'} lease and seed {options.seed}")
    shutil.rmtree(options.folder, ignore_errors=True)
    (options.folder / "logs").mkdir(parents=True)
    with staged(options.folder, options.jars) as stage:
        lines = run(stage, options)
    found = list(violations(lines))
    starts = collections.Counter(line.name for line in lines if line.word == "start")
    print(*found, f"Starts: {dict(starts)}. Violations: {len(found)}.", sep="\n")
    if options.leaseless:
        return not any(violation.startswith("twice") for violation in found)
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
