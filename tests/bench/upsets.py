"""What a large cluster does under listings, a reload, an outage, a failover and lost hosts."""

import time

from harness import wait_equal, wait_until

import rig
from figures import Figure, noted, within

# The defaults, with which the mounts run.
MONITOR_INTERVAL = 10
CLEANUP_INTERVAL = 10
HEARTBEAT_TIMEOUT = 30

LONGEST_HOLD = 0.05


def longest(times):
    return Figure(max(times))


def reader_of(site, mount):
    """With bare libfuse beside it, to show what the machine itself adds."""
    return rig.metering(["read", mount / "topologies/t0/status"],
                        ["read", site.bare / "topologies/t0/status"], pause_ms=1)


def held_reader(cause, times):
    ours, bare = times
    return within(LONGEST_HOLD, f"the longest read {cause}", longest(ours),
                  f"bare libfuse: {longest(bare)}")


def holds(site, cause, disturb):
    leader = site.leader
    timer = ["timer", leader / "topologies/t1/control", leader / "wait/topologies/t1/active"]
    # Side by side and not in turn, so that the write meets each of ZooKeeper's pauses too.
    with reader_of(site, leader) as reads, rig.metering(timer, pause_ms=0) as timers, \
            rig.metering(["zk-set", site.cluster.zookeeper.address], pause_ms=10) as writes:
        disturb()
    (late,), (write,) = timers, writes
    return [held_reader(cause, reads),
            within(LONGEST_HOLD, f"the most that a rebalance took beside its wait {cause}",
                   longest(late), f"the slowest sync write: {longest(write)}")]


def read_listings(mount):
    for name in 3 * ["index", "index.json", "metrics"]:
        mount.read(name)


def make_it_fall_behind(standby, leader, control):
    """A mount that has slept through more than the journal holds reads everything again."""
    standby.freeze()
    rig.meter(rig.JOURNAL_ENTRIES + 2, ["command", control])
    rig.wait_for_trim(leader)
    standby.thaw()


def has_reloaded(standby, leader):
    assert standby.running, f"the standby has exited:\n{standby.log()}"
    return "reloaded" in standby.log() and has_caught_up(standby, leader)


def reload(site, standby):
    make_it_fall_behind(standby, site.leader, site.folder / "control")
    with reader_of(site, standby) as reads:
        wait_until(lambda: has_reloaded(standby, site.leader), timeout=rig.PATIENCE)
    assert standby.read("events").count(" event=resync") == 1
    time.sleep(CLEANUP_INTERVAL + 1)
    return [held_reader("during a reload", reads),
            within(150 * rig.MB, "the standby's memory a `cleanup-interval` after that",
                   Figure(rig.memory("Pss", *rig.mount_pids(standby)), "B"),
                   f"its peak RSS: {Figure(rig.memory('VmHWM', standby.pid), 'B')}")]


def has_caught_up(mount, leader):
    ours, theirs = mount.cluster_info(), leader.cluster_info()
    return ours["connection"] == "connected" and ours["seq"] == theirs["seq"]


def placements(mount):
    """A worker that is placed again, even in its own slot, has a new generation."""
    return {(topology["name"], worker["worker"], worker["generation"])
            for topology in mount.json("index.json") for worker in topology["workers"]}


def until_command_works(mount):
    wait_until(lambda: mount.control("activate t0"), timeout=rig.PATIENCE)


def reconnect_and_fail_over(site, standby):
    mounts = [site.leader, standby]
    before = placements(standby)
    free_slots = standby.cluster_info()["slots-free"]
    site.cluster.zookeeper.restart()
    reconnect = rig.timed(until_command_works, standby)
    wait_equal(lambda: standby.cluster_info()["slots-free"], free_slots, rig.PATIENCE)

    leader, = (mount for mount in mounts if mount.cluster_info()["role"] == "leader")
    site.leader, = (mount for mount in mounts if mount is not leader)
    leader.kill()
    failover = rig.timed(until_command_works, site.leader)
    time.sleep(HEARTBEAT_TIMEOUT + MONITOR_INTERVAL + 1)
    moved = before - placements(site.leader)
    return [noted("ZooKeeper back after `kill -9`, to a command acknowledged", Figure(reconnect)),
            noted("`kill -9` of the leader to a command acknowledged", Figure(failover),
                  "session-timeout: 6 s"),
            within(0, "workers moved by those two, a timeout and a tick later",
                   Figure(len(moved), ""))]


def lose_supervisors(site):
    mount = site.leader
    doomed = [f"s{number}" for number in range(site.supervisors - site.tenth, site.supervisors)]
    workers = sum(mount.read(f"supervisors/{name}/workers").count("\n") for name in doomed)
    began = time.monotonic()
    site.last_tenth.kill()
    for name in doomed:
        mount.wait_supervisor(name, "lost", rig.PATIENCE)
    wait_until(lambda: rig.count_healthy(mount) == site.size, timeout=rig.PATIENCE)
    seconds = time.monotonic() - began

    assert not {worker["supervisor"] for topology in mount.json("index.json")
                for worker in topology["workers"]} & set(doomed)
    work = f"`kill -9` of {len(doomed)} supervisors, with {workers:,} workers, to all healthy"
    return within(HEARTBEAT_TIMEOUT + 2 * MONITOR_INTERVAL, work, Figure(seconds),
                  f"heartbeat-timeout: {HEARTBEAT_TIMEOUT} s, and a tick: {MONITOR_INTERVAL} s")


def run(result, site):
    result.add(*holds(site, "over four monitor ticks", lambda: time.sleep(4 * MONITOR_INTERVAL)))
    result.add(*holds(site, "while `index`, `index.json` and `metrics` are read",
                      lambda: read_listings(site.leader)))
    standby = rig.add_mount(site.cluster)
    result.add(*reload(site, standby))
    result.add(*reconnect_and_fail_over(site, standby))
    result.add(lose_supervisors(site))
