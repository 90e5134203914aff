"""Logs in a cluster of format 1, between daemons of both releases."""

import os
import time

from harness import spec, stays, wait_until
from harness.logs import MISSING, Follower, Talker, count_gaps
from harness.scheduler import run_healthy, wait_healthy_on
from releases import NEW, OLD, PATIENT, switch_supervisor

LOG = "topologies/talk/logs/0"


def start(cluster, supervisor_build):
    """Release 1's mount leads."""
    old = cluster.add_mount(build=OLD, **PATIENT)
    new = cluster.add_mount(**PATIENT)
    node = cluster.add_supervisor(build=supervisor_build)
    talker = Talker(cluster)
    run_healthy(old, "talk", spec(talker.command))
    wait_until(lambda: "started version" in new.read(LOG))
    return old, new, node, talker


def test_a_follower_outlasts_an_upgrade_and_a_downgrade_of_the_supervisor(cluster):
    old, new, node, talker = start(cluster, OLD)
    follower = Follower(new)
    for build in (NEW, OLD, NEW):
        # Together these rotate the log, which release 1's keeper writes throughout.
        talker.say_lines(500)
        follower.wait_for_all(talker)
        switch_supervisor(node, build, cluster.client())
        talker.say_lines(500)
        follower.assert_has_each_line_once(talker)
        assert old.read(LOG) == new.read(LOG) == follower.text()[-65536:]


def test_a_burst_on_release_1_gives_a_marker_and_no_line_twice(cluster):
    _, new, node, talker = start(cluster, OLD)
    follower = Follower(new)
    # The second overlaps what was read before, but by too little to be sure of that.
    for count in (3000, 650):
        node.freeze()
        talker.say_lines(count)
        node.thaw()
        follower.wait_for_all(talker)
    assert count_gaps(follower.text()) == len(MISSING.findall(follower.text())) == 2


def test_an_empty_log_on_release_1_is_fetched_only_twice_a_second(cluster):
    _, new, node, _ = start(cluster, OLD)
    [log] = node.state_dir.glob("topologies/*/0.log")
    os.truncate(log, 0)
    client = cluster.client()

    def requests():
        return client.exists(f"{cluster.root}/fetches/node1").cversion // 2

    began, before = time.monotonic(), requests()
    with (new / LOG).open("rb"):
        stays(lambda: requests() - before <= 3 + 2 * (time.monotonic() - began), 1)


def test_release_1_reads_what_today_s_keeper_writes(cluster):
    old, new, node, talker = start(cluster, NEW)
    talker.say_lines(3000)
    written = "".join(f"<{number:097}>\n" for number in range(3000))[-65536:]
    wait_until(lambda: old.read(LOG) == written)
    switch_supervisor(node, OLD, cluster.client())
    assert old.read(LOG) == new.read(LOG) == written


def test_a_follower_goes_on_after_a_move_from_release_1(cluster):
    old, new, _, talker = start(cluster, OLD)
    cluster.add_supervisor()
    follower = Follower(new)
    talker.say_lines(5)
    follower.wait_for_all(talker)
    old.control("drain node1 0")
    wait_healthy_on(old, "talk", ["node2"])
    talker.say_lines(5)
    follower.wait_for_all(talker)
    assert count_gaps(follower.text()) == 0 and "moved from node1 to node2" in follower.text()
