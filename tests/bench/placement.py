"""What labels, reservations and leases cost, against the same cluster without them."""

import os
import random
import select
import time

from harness import wait_equal, wait_until

import rig
from figures import Figure, at_most, within

SUPERVISORS = 1000
SIZES = {5: 60, 1000: 7}
PLAIN = "command = ./serve\n"
CHOOSY = PLAIN + "where = ssd !gpu\nspread = zone\nmemory = 512M\n"
WAITING = 1000
# Three ticks of the monitor, and ten beats.
WINDOW_SECONDS = 30
CUTS = 3


def placing(mount, workers, rounds):
    def wait_settled(name, count):
        wait_equal(lambda: mount.info(name)["workers-running"], str(count), rig.PATIENCE)
        time.sleep(0.05 + workers / 1000)

    samples = {"plain": [], "choosy": []}
    for _ in range(1 + rounds):
        for name in random.sample(list(samples), len(samples)):
            samples[name].append(rig.timed(mount.control, f"scale {name} {workers}"))
            wait_settled(name, workers)
            mount.control(f"scale {name} 0")
            wait_settled(name, 0)
    return at_most(1.5, f"placing {workers:,} workers with `where`, `spread` and `memory` on "
                        f"{SUPERVISORS:,} supervisors", Figure.of(samples["choosy"][1:]),
                   "without", Figure.of(samples["plain"][1:]))


def waiting(mount):
    """Each is a topology of its own, which is the most that they can cost."""
    def share_of_core(workers):
        for number in range(WAITING):
            mount.control(f"scale t{number} {workers}")
        assert rig.count_healthy(mount) == 2 + WAITING * (1 - workers)
        rig.wait_for_trim(mount)
        return rig.share_of_core(mount.pid, WINDOW_SECONDS)

    for number in range(WAITING):
        mount.submit(f"t{number}", f"{PLAIN}where = ssd\nmemory = {65 * 1024 + number}M\n")
    shares = [share_of_core(workers) for workers in (1, 0, 1, 0)]
    return at_most(1.2, f"the leader's share of a core with {WAITING:,} workers that fit nowhere",
                   Figure(sum(shares[0::2]) / 2, "%"), "idle", Figure(sum(shares[1::2]) / 2, "%"))


def failover(cluster):
    """It is safe once the lease has ended, which the keeper shows by killing the old copy."""
    mount = rig.add_mount(cluster)
    nodes = {f"node{number}": cluster.add_supervisor(f"node{number}", **rig.PLAIN_SUPERVISOR)
             for number in range(1 + CUTS)}
    starts = cluster.make_folder("starts", 0o777) / "fifo"
    os.mkfifo(starts)
    starts.chmod(0o666)
    mount.submit("one", f"command = echo $$ > {starts}; exec sleep 1000\nexclusive = on\n")
    pid, gaps = int(starts.read_text()), []
    for _ in range(CUTS):
        wait_until(lambda: mount.health("one") == "healthy", timeout=rig.PATIENCE)
        ended = os.pidfd_open(pid)
        nodes[mount.assignment("one")[0]["supervisor"]].freeze()
        assert select.select([ended], [], [], rig.PATIENCE)[0], "the old copy lives on"
        safe = time.monotonic()
        pid = int(starts.read_text())
        gaps.append(time.monotonic() - safe)
        os.close(ended)
    return within(1, "an exclusive worker whose host is cut off: from the end of its lease to "
                     "running elsewhere", Figure.of(gaps))


def run(result):
    with rig.plain_cluster() as cluster:
        mount = rig.add_mount(cluster)
        rig.add_fleet(mount, SUPERVISORS)
        for name, ini in (("plain", PLAIN), ("choosy", CHOOSY)):
            mount.submit(name, ini)
            mount.control(f"scale {name} 0")
        result.add(*(placing(mount, workers, rounds) for workers, rounds in SIZES.items()))
        result.add(waiting(mount))
    with rig.plain_cluster() as cluster:
        result.add(failover(cluster))
