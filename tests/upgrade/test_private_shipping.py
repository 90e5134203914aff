"""A private cluster of release 1 moves to format 2 when a command first needs that."""

import random
from pathlib import Path

from harness import spec
from harness.scheduler import all_alive, run_healthy
from releases import NEW, OLD, PATIENT


def test_a_large_submit_upgrades_a_private_cluster(cluster):
    mount = cluster.add_private(build=OLD, **PATIENT)
    mount.restart(build=NEW)
    before = run_healthy(mount, "small", spec())
    assert mount.cluster_info()["format"] == "1"

    model = random.Random(1).randbytes(600_000)
    [pid] = run_healthy(mount, "large", spec(), {"model": model})
    assert Path(f"/proc/{pid}/cwd/model").read_bytes() == model
    assert mount.cluster_info()["format"] == "2" and all_alive(before)
