"""Mutual TLS against plain text, in turn, on two ports of one server."""

import os
import subprocess

from harness import BUILD, SecureZooKeeper, is_mounted, wait_until
from harness.daemons import options
from harness.processes import children_named

import rig
from figures import Figure, at_most, noted

TOPOLOGIES = 1000
WORKERS = 5
SUPERVISORS = 100
FACTOR = 1.25


def commands(server):
    """Each side is a cluster of its own, whose leader and real supervisor both use its link."""
    with rig.plain_cluster(server) as secure, rig.plain_cluster(server) as plain:
        secure.use_tls(server.authority.daemon_settings())
        plain.source = server.plain_address + plain.root
        mounts = []
        for cluster in secure, plain:
            cluster.use_secret()
            mounts.append(rig.add_mount(cluster))
            cluster.add_supervisor(**rig.PLAIN_SUPERVISOR)
            mounts[-1].submit("t", "command = sleep 100000\n")
            mounts[-1].wait("t", "healthy")
        controls = [mount / "topologies/t/control" for mount in mounts]
        # The JVM compiles its TLS and its write path meanwhile.
        rig.commands_a_second(controls, 40)
        ours, theirs = map(Figure.of, rig.meter(600, *(["command", path] for path in controls),
                                                pause_ms=30, warm_up=40))
        helper = rig.memory("Pss", *children_named(mounts[0].pid, "topofs-tls"))
        return [at_most(FACTOR, "a command over TLS", ours, "in plain text", theirs),
                noted("the memory of a daemon's `topofs-tls`", Figure(helper, "B"))]


def start_up(server):
    with rig.plain_cluster(server) as cluster:
        secure = [cluster.source, *options(server.authority.daemon_settings())]
        cluster.source = server.plain_address + cluster.root
        leader = rig.add_mount(cluster)
        rig.add_fleet(leader, SUPERVISORS)
        rig.populate(leader, TOPOLOGIES, WORKERS)
        rig.wait_for_trim(leader)
        path = cluster.make_folder("fresh")

        def time_mount(arguments):
            before = set(cluster.pids())
            took = rig.timed(lambda: subprocess.run(
                [BUILD / "topofs", *arguments, path, "-o", "observer"], env=cluster.environment,
                check=True, capture_output=True))
            assert len(os.listdir(path / "topologies")) == TOPOLOGIES
            subprocess.run(["fusermount3", "-u", path], check=True)
            wait_until(lambda: not is_mounted(path) and set(cluster.pids()) <= before)
            return took

        rounds = [[time_mount(way) for way in (secure, [cluster.source])] for _ in range(55)]
        ours, theirs = map(Figure.of, zip(*rounds[30:]))
        return at_most(FACTOR, f"a mount's start at {TOPOLOGIES:,} topologies over TLS", ours,
                       "in plain text", theirs)


def run(result):
    with SecureZooKeeper(as_deployed=True, plain_too=True) as server:
        result.add(*commands(server), start_up(server))
