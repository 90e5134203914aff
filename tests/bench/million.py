"""A million workers on simulated supervisors: their placing, a failover, and the loss of hosts."""

import os
import time

from harness import ZooKeeper, wait_equal, wait_until

import rig
import upsets
from figures import Figure, noted, within

TOPOLOGIES = int(os.environ.get("TOPOLOGIES", 1000))
WORKERS = SLOTS = 1000
SUPERVISORS = 1100
LOST = 50
PATIENCE = 1800


def wait_until_healthy(mount):
    def are_healthy():
        time.sleep(1)
        return rig.count_healthy(mount)
    wait_equal(are_healthy, TOPOLOGIES, PATIENCE)


def memory(mount, which):
    return within(1000 * rig.MB, f"the memory of {which}",
                  Figure(rig.memory("Pss", *rig.mount_pids(mount)), "B"),
                  f"its peak RSS: {Figure(rig.memory('VmHWM', mount.pid), 'B')}")


def assignments(mount):
    return [mount.read(f"topologies/t{number}/assignment") for number in range(TOPOLOGIES)]


def last_writes_of_orders(cluster):
    client = cluster.client()
    writes = {(number, client.exists(f"{cluster.root}/orders/s{number}").mzxid)
              for number in range(SUPERVISORS)}
    client.stop()
    return writes


def fail_over(leader, standby):
    placed, written = assignments(standby), last_writes_of_orders(leader.cluster)
    assigns = standby.read("events").count(" event=assign")
    leader.kill()
    seconds = rig.timed(upsets.until_command_works, standby)
    time.sleep(upsets.HEARTBEAT_TIMEOUT + upsets.MONITOR_INTERVAL + 1)
    moved = sum(len(set(before.splitlines()) - set(after.splitlines()))
                for before, after in zip(placed, assignments(standby)))
    # A worker that is placed again in its own slot shows only here.
    moved += standby.read("events").count(" event=assign") - assigns
    rewritten = last_writes_of_orders(leader.cluster) - written
    return [noted("`kill -9` of the leader to a command acknowledged", Figure(seconds),
                  "session-timeout: 6 s"),
            within(0, "workers moved by that, a timeout and a tick later", Figure(moved, "")),
            within(0, "hosts whose orders it wrote again", Figure(len(rewritten), ""))]


def lose_supervisors(mount, fleet):
    doomed = [f"s{number}" for number in range(SUPERVISORS - LOST, SUPERVISORS)]

    def workers_there():
        return sum(mount.read(f"supervisors/{name}/workers").count("\n") for name in doomed)

    def mend():
        fleet.kill()
        for name in doomed:
            mount.wait_supervisor(name, "lost", PATIENCE)
        wait_until(lambda: time.sleep(1) or workers_there() == 0, timeout=PATIENCE)
        wait_until_healthy(mount)

    work = f"`kill -9` of {LOST} supervisors, with {workers_there():,} workers, to all healthy"
    return noted(work, Figure(rig.timed(mend)), f"heartbeat-timeout: {upsets.HEARTBEAT_TIMEOUT} s")


def run(result):
    with ZooKeeper(as_deployed=True, heap="6g") as server, rig.plain_cluster(server) as cluster:
        leader = rig.add_mount(cluster)
        rig.add_fleet(leader, SUPERVISORS - LOST, SLOTS)
        doomed = rig.add_fleet(leader, LOST, SLOTS)
        seconds = rig.timed(rig.populate, leader, TOPOLOGIES, WORKERS, PATIENCE)
        result.add(noted(f"**{TOPOLOGIES * WORKERS:,} workers** on {SUPERVISORS:,} supervisors: "
                         "from the first submit to all healthy", Figure(seconds),
                         f"a second: {TOPOLOGIES * WORKERS / seconds:,.0f}"),
                   memory(leader, "the leader"))
        rig.wait_until_quiet(leader, TOPOLOGIES, PATIENCE)
        result.add(noted("the idle leader's share of a core",
                         Figure(rig.share_of_core(leader.pid, 15), "%")))

        began = time.monotonic()
        standby = rig.add_mount(cluster, wait=False)
        wait_until(lambda: (standby / "index").exists(), timeout=PATIENCE)
        wait_until_healthy(standby)
        result.add(noted("a standby's start", Figure(time.monotonic() - began)))
        result.add(*fail_over(leader, standby))
        result.add(lose_supervisors(standby, doomed))
        time.sleep(2 * upsets.CLEANUP_INTERVAL + 1)
        result.add(memory(standby, "the new leader after that"),
                   noted("ZooKeeper's JVM", Figure(rig.memory("Pss", server.process.pid), "B")))
