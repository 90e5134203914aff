"""Puts reservations, lasting data and leases through faults. The workers give the evidence."""

import collections
import contextlib
import shutil
import sys
from pathlib import Path

import faults
import side_run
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

# It outlasts the lease and the leader's wait.
FREEZE = faults.Kind("freeze-supervisor", faults.freeze, NODES, seconds=(5, 5))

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
                                 [FREEZE] if options.planted else side_run.KINDS):
        if not options.planted:
            trial.command(round.dice)
        side_run.play(stage, round)
        if any(violations(read_log(trial.evidence))):
            break
    else:
        trial.settle()
    lines = read_log(trial.evidence)
    print("Starts:", dict(collections.Counter(line.name for line in lines if line.word == "start")))
    return list(violations(lines))


if __name__ == "__main__":
    sys.exit(side_run.main(__doc__, run, {"twice"}))
