"""Twenty minutes of submits, rebalances, jobs and kills on a private cluster, with real workers."""

import collections
import itertools
import os
import time
from pathlib import Path

from harness import spec
from kazoo.client import KazooClient

import rig
from figures import Figure, at_most, noted

SECONDS = float(os.environ.get("SOAK_SECONDS", 20 * 60))
SAMPLES = 240
ALIVE = 4
# A steady pace: what the audit and the journal hold depends on it.
CYCLE_SECONDS = 0.2
FLAT = 1.1
# The default keeps each command's event for 30 days, up to 50,000: that is growth by design.
AUDIT_RETENTION = 60
# So that `events`, which is in memory, fills and rotates several times in each quarter.
REASON = "--reason " + 3000 * "x"

UNITS = {
    "memory of the leader": "B", "memory of an observer": "B", "memory of the supervisor": "B",
    "descriptors of the mount and the supervisor": "", "znodes": "",
    "disk of the supervisor": "B", "disk of ZooKeeper": "B",
}


def disk_use(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for path in parent, *(os.path.join(parent, name) for name in names):
            try:
                total += 512 * os.lstat(path).st_blocks
            except FileNotFoundError:
                pass
    return total


def heap(*pids):
    """Not PSS, which moves when other processes that share a library come and go."""
    return rig.memory("RssAnon", *pids)


def count_nodes(client, path):
    """Only the records' folders have children, so one level of their counts is all."""
    return sum(1 + client.exists(f"{path}/{name}").numChildren
               for name in client.get_children(path))


class Gauges:
    def __init__(self, mount):
        self.mount = mount
        self.supervisor, = (pid for pid in rig.children(mount.pid)
                            if b"topofs-supervisor" in Path(f"/proc/{pid}/cmdline").read_bytes())
        configuration, = mount.state_dir.rglob("zoo.cfg")
        self.server_folder = configuration.parent
        secret, = mount.state_dir.rglob("secret")
        address, _, self.root = mount.cluster_info()["source"].partition("/")
        self.client = KazooClient(address, auth_data=[("digest", secret.read_text().strip())])
        self.client.start()
        self.observer = rig.add_mount(mount.cluster, source=f"{address}/{self.root}",
                                      secret_file=secret, observer=True,
                                      audit_retention=AUDIT_RETENTION)

    def read(self):
        """In the order of UNITS."""
        mount_pids = rig.mount_pids(self.mount)
        server_disk = disk_use(self.server_folder)
        return [heap(*mount_pids), heap(*rig.mount_pids(self.observer)), heap(self.supervisor),
                rig.descriptors(*mount_pids, self.supervisor),
                count_nodes(self.client, f"/{self.root}"),
                disk_use(self.mount.state_dir) - server_disk, server_disk]


def cycle(mount, alive, name):
    mount.submit(name, spec(executors={"shard": 4}), files={"data": os.urandom(512).hex()},
                 arguments=REASON)
    mount.wait(name, "healthy")
    mount.control(f"rebalance {name} 0 -n 2 {REASON}")
    mount.wait(name, "active")
    alive.append(name)
    if len(alive) > ALIVE:
        mount.control(f"kill {alive[0]} 0 {REASON}")
        mount.wait(alive.popleft(), "removed")


def job_cycle(mount, name):
    """One job comes and goes, and another has one run after the other."""
    mount.submit(name, spec("echo done", kind="job"))
    mount.control("run lasting")
    mount.wait(name, "finished")
    mount.wait("lasting", "finished")
    mount.control(f"kill {name} 0")


def run(result):
    with rig.plain_cluster() as cluster:
        mount = cluster.add_private(slots=32, audit_retention=AUDIT_RETENTION,
                                    **{**rig.PLAIN_MOUNT, **rig.PLAIN_SUPERVISOR})
        gauges = Gauges(mount)
        mount.submit("lasting", spec("echo done", kind="job"), arguments="--inactive")
        mount.submit("minutely", spec("echo done", kind="job", schedule="* * * * *"))
        alive, numbers, samples = collections.deque(), itertools.count(), []
        began = time.monotonic()
        while len(samples) < SAMPLES:
            number = next(numbers)
            time.sleep(max(0, began + number * CYCLE_SECONDS - time.monotonic()))
            cycle(mount, alive, f"t{number}")
            job_cycle(mount, f"j{number}")
            if time.monotonic() - began >= SECONDS * (len(samples) + 1) / SAMPLES:
                samples.append(gauges.read())
        gauges.client.stop()

    quarter = SAMPLES // 4
    result.add(noted("services submitted, rebalanced and killed, each beside two runs of jobs, in "
                     f"{SECONDS / 60:.3g} minutes",
                     Figure(next(numbers), "")))
    for (name, unit), series in zip(UNITS.items(), zip(*samples)):
        result.add(at_most(FLAT, f"{name}: peak in the last quarter",
                           Figure(max(series[-quarter:]), unit), "in the second",
                           Figure(max(series[quarter:2 * quarter]), unit)))
