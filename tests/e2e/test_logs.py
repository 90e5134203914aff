"""Following `logs/WORKER`: every line comes once, or a marker says that it is missing."""

import contextlib
import errno
import os
import re
import select
import signal
import subprocess
import time

import pytest

from harness import DEADLINE, fails_with, in_background, spec, stays, wait_equal, wait_until
from harness.logs import MARKER, MISSING, TAILS, Follower, Talker, count_gaps, numbers_in
from harness.scheduler import hosts, pids, power_off, run_healthy, wait_healthy_on

LOG = "topologies/talk/logs/0"


def start_talker(cluster, mount, on_stop=":", **keys):
    talker = Talker(cluster, on_stop=on_stop)
    run_healthy(mount, "talk", spec(talker.command, **keys))
    wait_until(lambda: "started version" in mount.read(LOG))
    return talker


def move(mount, old, new):
    mount.control(f"resume {new.id}")
    mount.control(f"drain {old.id} 0")
    wait_healthy_on(mount, "talk", [new.id])


def read_on(fd):
    """All that the descriptor has now, as a follower reads it."""
    os.fstat(fd)
    return b"".join(iter(lambda: os.read(fd, 1 << 17), b"")).decode()


@contextlib.contextmanager
def opened(path):
    with path.open("rb", buffering=0) as file:
        yield file.fileno()


def fetches(cluster, client):
    """How many requests node1 has now, and how many have come and gone."""
    stat = client.exists(f"{cluster.root}/fetches/node1")
    return stat.numChildren, stat.cversion


def follower_waits(cluster, client):
    """Whether node1's one request is unanswered. An answered one outlasts its open by a moment."""
    folder = f"{cluster.root}/fetches/node1"
    stats = [client.exists(f"{folder}/{name}") for name in client.get_children(folder)]
    return [stat and stat.version for stat in stats] == [0]


def test_every_tail_follows_through_rotations_a_restart_a_deploy_and_moves(cluster):
    mount = cluster.add_mount()
    first = cluster.add_supervisor()
    talker = start_talker(cluster, mount)
    second = cluster.add_supervisor()
    followers = [Follower(mount, tail) for tail in TAILS]

    for _ in range(5):
        talker.say_lines(1500)
        followers[0].wait_for_all(talker)
    [pid] = pids(mount, "talk")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: mount.errors("talk"))
    talker.say_lines(10)
    mount.apply("talk", spec(talker.command, env={"NEW": "1"}))
    mount.wait("talk", "deployed")
    talker.say_lines(10)
    for old, new in [(first, second), (second, first)]:
        move(mount, old, new)
        talker.say_lines(10)

    for follower in followers:
        follower.assert_has_each_line_once(talker)
        assert re.findall(r"started version \d|moved from \w+", follower.text()) == [
            "started version 1", "started version 1", "started version 2", "moved from node1",
            "started version 2", "moved from node2", "started version 2"]


def test_tail_follows_a_whole_topology_from_its_last_lines(cluster, mount):
    go = cluster.make_folder("cue") / "go"
    run_healthy(mount, "many", spec(f"seq 9000; until [ -e {go} ]; do sleep 0.02; done; "
                                    "echo late $TOPOFS_WORKER; exec sleep 1000", workers=3))
    wait_until(lambda: all("9000" in mount.read(f"topologies/many/logs/{n}") for n in range(3)))
    out = cluster.folder / "out"
    cluster.spawn(f"exec tail -q -s 0.01 -n 1 -f topologies/many/logs/* > {out} 2>&1",
                  cwd=mount.path)
    wait_equal(out.read_text, 3 * "9000\n")
    go.touch()
    wait_equal(lambda: sorted(out.read_text().splitlines()[3:]), ["late 0", "late 1", "late 2"])


@pytest.mark.parametrize("size, length", [("1K", 1024), ("512K", 512 * 1024)])
def test_an_open_starts_with_log_size_bytes_and_only_grows(cluster, mount, size, length):
    talker = start_talker(cluster, mount, log_size=size)
    talker.say_lines(11000)
    written = "".join(f"<{number:097}>\n" for number in range(11000))
    wait_until(lambda: mount.read(LOG) == written[-length:])
    with opened(mount / LOG) as fd:
        assert os.fstat(fd).st_size == length and read_on(fd) == written[-length:]
        talker.say("more\n")
        wait_equal(lambda: os.fstat(fd).st_size, length + 5)
        assert mount.read(LOG) == written[5 - length:] + "more\n"
        assert os.pread(fd, 1 << 20, 0).decode() == written[-length:] + "more\n"


def test_a_reader_is_told_of_the_end_although_the_kernel_splits_its_read_there(cluster, mount):
    talker = start_talker(cluster, mount)
    talker.say_lines(1000)
    wait_until(lambda: mount.read(LOG).endswith("999>\n"))
    with opened(mount / LOG) as fd:
        assert len(os.read(fd, 1 << 17)) == 65536
        talker.say("more\n")
        wait_until(lambda: mount.read(LOG).endswith("more\n"))
        assert [os.read(fd, 1 << 17), os.read(fd, 1 << 17)] == [b"", b"more\n"]


def test_poll_wakes_for_new_output(cluster, mount):
    talker = start_talker(cluster, mount)
    with opened(mount / LOG) as fd:
        read_on(fd)
        poll = select.poll()
        poll.register(fd, select.POLLPRI)
        assert poll.poll(0) == []
        woken = in_background(poll.poll, 1000 * DEADLINE)
        talker.say("news\n")
        assert woken.result() and read_on(fd) == "news\n" and poll.poll(0) == []


def test_every_cat_ends_on_a_flood_and_a_follower_gets_markers(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor()
    run_healthy(mount, "talk", spec("exec seq -f '<%097.0f>' 0 1e12"))
    with opened(mount / LOG) as fd:
        pieces = [read_on(fd)]
        for cat in ("cat", "busybox cat", "coreutils cat"):
            assert 0 < len(cluster.run(f"{cat} {LOG}", cwd=mount.path).stdout) <= 65536
        wait_until(lambda: pieces.append(read_on(fd)) or len(MISSING.findall("".join(pieces))) > 1)
    assert count_gaps("--- topofs mount: some output is missing here: the start ---\n"
                      + "".join(pieces)) > 0
    mount.control("kill talk 0")


def test_a_slow_reader_gets_a_marker_and_a_quick_one_every_line(cluster, mount):
    talker = start_talker(cluster, mount)
    quick = Follower(mount)
    with opened(mount / LOG) as fd:
        text = read_on(fd)
        while talker.count < 28000:
            talker.say_lines(2000)
            quick.wait_for_all(talker)
        size = os.fstat(fd).st_size
        text += read_on(fd)
        assert os.fstat(fd).st_size >= size
        talker.say_lines(1)
        text += wait_until(lambda: read_on(fd))
    assert count_gaps(text) == 1 and "this reader fell behind" in text
    assert numbers_in(text)[-1] == talker.count - 1
    quick.assert_has_each_line_once(talker)


def test_readers_share_a_fetch_and_nothing_flows_while_none_reads(cluster):
    mount, client = cluster.add_mount(), cluster.client()
    cluster.add_supervisor()
    talker = start_talker(cluster, mount)
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(opened(mount / LOG))
        others = [stack.enter_context(opened(mount / LOG)) for _ in range(200)]
        assert len({read_on(fd) for fd in [first, *others]}) == 1
        wait_until(lambda: os.fstat(first) and follower_waits(cluster, client))
        before = fetches(cluster, client)[1]
        talker.say("shared\n")
        for fd in [first, *others]:
            assert wait_until(lambda: read_on(fd)) == "shared\n"
        # One request has gone and the next has come, and again if this test was idle for 3 s.
        assert fetches(cluster, client)[1] - before <= 4

        wait_until(lambda: fetches(cluster, client)[0] == 0)
        before = fetches(cluster, client)
        talker.say("unheard\n")
        stays(lambda: fetches(cluster, client) == before, 0.3)
        assert wait_until(lambda: read_on(first)) == "unheard\n"
    wait_until(lambda: fetches(cluster, client)[0] == 0)


def test_cat_asks_the_host_even_while_another_reader_follows(cluster):
    mount, client = cluster.add_mount(heartbeat_timeout=DEADLINE), cluster.client()
    node = cluster.add_supervisor(session_timeout=DEADLINE)
    talker = start_talker(cluster, mount)
    follower = Follower(mount, "gnu -F")
    # The follower's checks by name cost no request.
    wait_until(lambda: follower_waits(cluster, client))
    before = fetches(cluster, client)
    stays(lambda: fetches(cluster, client) == before, 0.3)

    node.freeze()
    talker.say_lines(3)
    cats = [cluster.spawn(f"exec cat {LOG}", cwd=mount.path, stdout=subprocess.PIPE)
            for _ in range(10)]
    for cat in cats:
        mount.wait_parked(cat.pid)
    node.thaw()
    assert all(numbers_in(cat.communicate()[0]) == [0, 1, 2] for cat in cats)
    # The first cat asks, the others share a second request, and the follower then waits again.
    assert fetches(cluster, client)[1] - before[1] <= 6
    follower.assert_has_each_line_once(talker)


def test_cat_fails_on_a_silent_host_and_a_follower_goes_on(cluster):
    mount = cluster.add_mount(heartbeat_timeout=DEADLINE)
    node = cluster.add_supervisor(session_timeout=DEADLINE)
    talker = start_talker(cluster, mount)
    impatient = cluster.add_mount(observer=True, command_timeout=1)
    follower = Follower(impatient, "gnu -F")
    talker.say_lines(1)
    follower.wait_for_all(talker)
    node.freeze()
    with fails_with(errno.EHOSTUNREACH):
        impatient.read(LOG)
    talker.say_lines(1)
    node.thaw()
    follower.assert_has_each_line_once(talker)


def test_stat_does_not_wait_for_a_silent_host(cluster):
    mount, client = cluster.add_mount(heartbeat_timeout=DEADLINE), cluster.client()
    node = cluster.add_supervisor(session_timeout=DEADLINE)
    start_talker(cluster, mount)
    text = mount.read(LOG)
    wait_until(lambda: fetches(cluster, client)[0] == 0)
    node.freeze()
    reading = in_background(mount.read, LOG)
    wait_until(lambda: fetches(cluster, client)[0] == 1)
    assert (mount / LOG).stat().st_size == len(text) and not reading.done()
    node.thaw()
    assert reading.result(DEADLINE) == text


def test_the_end_in_mid_line_shows_before_the_new_host_s_part(cluster):
    mount = cluster.add_mount()
    old = cluster.add_supervisor()
    talker = start_talker(cluster, mount, on_stop="sleep 0.3; printf 'last wo'")
    new = cluster.add_supervisor()
    follower = Follower(mount)
    talker.say("before\n")
    move(mount, old, new)
    talker.say("after\n")
    follower.wait_for("after\n")

    old.restart()
    late = cluster.add_mount(observer=True)
    wait_until(lambda: not MISSING.search(late.read(LOG)))
    for text in follower.text(), late.read(LOG):
        assert re.fullmatch(r"--- .* started .*\nbefore\n(Terminated\n)?last wo\n--- .* stopped.*\n"
                            r"--- topofs mount: the worker moved from node1 to node2 ---\n"
                            r"--- .* started .*\nafter\n", text), text


def test_the_old_host_s_part_shows_after_a_time_without_a_slot(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor()
    talker = start_talker(cluster, mount)
    talker.say("before\n")
    mount.control("drain node1 0 --force")
    mount.wait_supervisor("node1", "drained")
    assert not hosts(mount, "talk")
    cluster.add_supervisor()
    wait_healthy_on(mount, "talk", ["node2"])
    assert re.search(r"\nbefore\n.*moved from node1 to node2", mount.read(LOG), re.S)


def test_a_retired_log_shows_before_the_leader_has_seen_the_stop(cluster):
    leader = cluster.add_mount()
    observer = cluster.add_mount(observer=True)
    old = cluster.add_supervisor()
    go = cluster.make_folder("cue") / "go"
    talker = start_talker(cluster, leader, f"echo stopping; until [ -e {go} ]; do sleep 0.02; done")
    talker.say("before\n")
    cluster.add_supervisor()
    leader.control("drain node1 0")
    wait_equal(lambda: hosts(observer, "talk"), ["node2"])
    wait_until(lambda: "stopping\n" in observer.read(LOG))
    leader.stop()
    go.touch()
    wait_until(lambda: list(old.state_dir.glob("supervisor/logs/*")))
    assert "\nbefore\n" in observer.read(LOG)


def test_the_old_host_s_part_never_leads_up_to_a_gap(cluster):
    mount = cluster.add_mount()
    old = cluster.add_supervisor()
    talker = start_talker(cluster, mount)
    talker.say("before\n")
    move(mount, old, cluster.add_supervisor())
    # The host then has less than the new log-size, and not the log's start.
    talker.say_lines(6000)
    mount.apply("talk", spec(talker.command, log_size="512K"))
    mount.wait("talk", "deployed")
    text = mount.read(LOG)
    assert "before" not in text and 0 < numbers_in(text)[0] < 3000


def test_followers_get_a_killed_worker_s_last_lines_and_one_by_name_the_next_log(cluster, mount):
    talker = start_talker(cluster, mount, on_stop="seq -f '<%097.0f>' 0 2399")
    follower, by_name = Follower(mount), Follower(mount, "gnu -F")
    mount.control("kill talk 0")
    follower.wait_for("stopped, exit")
    assert numbers_in(follower.text()) == list(range(2400))
    mount.submit("talk", spec(talker.command))
    talker.say("again\n")
    by_name.wait_for("again\n")


def test_a_log_is_removed_an_hour_after_its_worker_has_left(cluster):
    mount = cluster.add_mount()
    node = cluster.add_supervisor()
    run_healthy(mount, "web", spec(workers=3))
    node.stop()
    mount.control("scale web 1")
    node.start()
    retired = node.state_dir / "supervisor/logs"
    wait_until(lambda: len(list(retired.iterdir())) == 2)
    assert [path.name for path in node.state_dir.glob("topologies/*/*.log")] == ["0.log"]

    node.stop()
    expiring, kept = sorted(retired.iterdir())
    os.utime(expiring, (0, time.time() - 3598))
    os.utime(kept, (0, time.time() - 3000))
    with (retired / "over-the-cap").open("w") as file:
        file.truncate(256 << 20)
    os.utime(retired / "over-the-cap", (0, time.time() - 3599))
    node.start()
    wait_equal(lambda: list(retired.iterdir()), [kept])


def test_a_lost_host_gives_a_marker_and_the_log_goes_on(cluster):
    mount = cluster.add_mount(heartbeat_timeout=1)
    old = cluster.add_supervisor()
    talker = start_talker(cluster, mount)
    follower = Follower(mount)
    talker.say_lines(3)
    follower.wait_for_all(talker)
    power_off(old)
    # There is no slot for the worker at first.
    wait_until(lambda: not hosts(mount, "talk"))
    cluster.add_supervisor()
    talker.say_lines(3)
    follower.wait_for_all(talker)
    assert numbers_in(follower.text()) == list(range(6))
    assert "node1 does not answer" in MISSING.search(follower.text())[0]


def test_a_frozen_old_host_does_not_hold_up_an_open(cluster):
    mount = cluster.add_mount(heartbeat_timeout=DEADLINE)
    old = cluster.add_supervisor(session_timeout=DEADLINE)
    talker = start_talker(cluster, mount)
    move(mount, old, cluster.add_supervisor())
    talker.say("after\n")
    old.freeze()
    lines = mount.read(LOG).splitlines()
    assert MISSING.fullmatch(lines[0]) and lines[-1] == "after"
    assert all(map(MARKER.fullmatch, lines[:-1]))


def test_a_follower_outlasts_an_outage_and_a_supervisor_s_restart(lone_cluster):
    cluster = lone_cluster
    mount = cluster.add_mount(heartbeat_timeout=DEADLINE)
    node = cluster.add_supervisor()
    talker = start_talker(cluster, mount)
    followers = [Follower(mount, tail) for tail in ("gnu -F", "busybox -f")]
    talker.say_lines(1000)
    node.kill()
    talker.say_lines(2000)
    node.start()
    followers[0].wait_for_all(talker)

    cluster.zookeeper.stop()
    wait_equal(lambda: mount.cluster_info()["connection"], "stale")
    talker.say_lines(2000)
    with fails_with(errno.EHOSTUNREACH):
        mount.read(LOG)
    cluster.zookeeper.start()
    for follower in followers:
        follower.assert_has_each_line_once(talker)
