"""What the runs for placement and for jobs share: their faults, options and verdict."""

import dataclasses
import logging
import shutil

import faults
from drive import parse_options, staged
from stage import NODES, Stage

# A host's faults must often outlast a lease and the leader's wait.
LONG = (1, 5)
KINDS = [
    *(dataclasses.replace(kind, seconds=LONG) for kind in faults.KINDS
      if kind.harm not in (faults.kill_uploading_mount, faults.kill_fetching_supervisor)),
    faults.Kind("strand-workers", faults.strand_workers, NODES, seconds=LONG),
]


def play(stage, round):
    for fault in round.play(stage):
        print(f"{fault['kind']} {fault['victim']} for {fault['seconds']:.1f} s")
    stage.recover()


def kinds_of(violations):
    return {violation.split(":")[0] for violation in violations}


def main(description, run, planted_kinds, stage_type=Stage):
    """`run` takes the stage and the options, and returns the violations."""
    options = parse_options(description, "--planted",
                            "the build has planted faults: succeed only if they are found")
    logging.getLogger("kazoo").setLevel(logging.CRITICAL)

    print(f"==== {options.folder.name}, with seed {options.seed}")
    shutil.rmtree(options.folder, ignore_errors=True)
    (options.folder / "logs").mkdir(parents=True)
    with staged(options, stage_type) as stage:
        found = run(stage, options)
    print(*found, f"Violations: {len(found)}.", sep="\n")
    if not options.planted:
        return bool(found)
    missed = planted_kinds - kinds_of(found)
    print(f"The checks MISSED: {missed}" if missed else "The checks caught the planted faults.")
    return bool(missed)
