"""Commands that change a running topology's status, against raw ZooKeeper calls."""

from harness import BUILD, spec, wait_equal

import rig
from figures import Figure, at_least, at_most

WRITERS = 32
ROUNDS = 400
# The JVM compiles ZooKeeper's write path during these.
WARM_UP_SECONDS = 15
# For the last sample's reports and inotify events to end.
PAUSE_MS = 30


def control(mount, number):
    return mount / f"topologies/t{number}/control"


def latencies(leader, other):
    server = leader.cluster.zookeeper.address
    on_leader, forwarded, heard, write, watch = map(Figure.of, rig.meter(
        ROUNDS, ["command", control(leader, 0)], ["command", control(other, 1)],
        ["notify", control(leader, 2), other / "topologies/t2/status"],
        ["zk-set", server], ["zk-watch", server], pause_ms=PAUSE_MS, warm_up=40))
    return [
        at_most(2, "a command, acknowledged on the leader", on_leader, "one sync write", write),
        at_most(5, "a command, acknowledged on another mount", forwarded, "one sync write", write),
        at_most(4, "a command to its inotify event on another mount", heard,
                "set, watch and read", watch),
    ]


def throughput(leader):
    controls = [control(leader, number) for number in range(WRITERS)]
    rates = [[rig.commands_a_second(some, 0.5) for some in (controls, controls[:1])]
             for _ in range(9)]
    many, one = (Figure(Figure.of(series).value, "/s") for series in zip(*rates))
    return at_least(3, f"commands from {WRITERS} writers on different topologies", many,
                    "one writer", one)


def set_up(cluster, build=BUILD):
    """Returns the leader and another mount, with a topology for each writer."""
    leader = rig.add_mount(cluster, build=build)
    other = rig.add_mount(cluster, build=build)
    cluster.add_supervisor(slots=WRITERS, build=build, **rig.PLAIN_SUPERVISOR)
    for number in range(WRITERS):
        leader.submit(f"t{number}", spec())
    wait_equal(lambda: rig.count_healthy(other), WRITERS)
    rig.commands_a_second([control(other, 0), control(leader, 1)], WARM_UP_SECONDS)
    return leader, other


def run(result):
    with rig.plain_cluster() as cluster:
        leader, other = set_up(cluster)
        result.add(*latencies(leader, other), throughput(leader))
