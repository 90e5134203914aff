"""What inotify and poll() say of changes, and the poker that makes inotify say it."""

import errno
import os
import random
import select
import signal
import time
from pathlib import Path

import pytest
from harness import (Inotify, fails_with, in_background, is_alive, spec, stays, wait_equal,
                     wait_until)

WEB = "topologies/web"


@pytest.fixture
def watched(cluster, web):
    """A read-only mount, on which every change comes from elsewhere."""
    web.wait("web", "deployed")
    return cluster.add_mount(ro=True)


def poker_of(mount):
    def find():
        children = Path(f"/proc/{mount.pid}/task/{mount.pid}/children").read_text().split()
        return [int(pid) for pid in children if is_alive(pid)
                and Path(f"/proc/{pid}/comm").read_text() == "topofs-poker\n"]

    return wait_until(find)[0]


def fill_events(mount, kilobytes):
    """Returns the reasons, which tell the lines apart."""
    reasons = [f"{random.getrandbits(64):016x}".ljust(4000, ".") for _ in range(kilobytes // 4)]
    with open(mount / "control", "w") as control:
        control.writelines(f"activate web --reason {reason}\n" for reason in reasons)
    return reasons


def test_exactly_the_changed_files_are_heard(web, watched):
    changed = {f"{WEB}/status", f"{WEB}/info", f"{WEB}/info.json", f"{WEB}/events",
               f"{WEB}/endpoints", "index", "index.json", "cluster", "events", "audit", "metrics"}
    with Inotify(watched, ".", WEB, f"{WEB}/logs", "topologies", "supervisors/node1") as inotify:
        def heard(kind):
            return inotify.paths(kind) - {f"{WEB}/heartbeat"}

        web.control("deactivate web")
        wait_equal(lambda: heard("CLOSE_WRITE"), changed)
        stays(lambda: heard("MODIFY") == changed, 0.3)
        assert {kind for _, kind in inotify.heard()} == {"MODIFY", "CLOSE_WRITE"}


def test_the_new_content_is_there_when_the_event_comes(web, watched):
    with Inotify(watched, f"{WEB}/status") as inotify:
        for verb, status in [("deactivate", "inactive"), ("activate", "active")] * 10:
            inotify.forget()
            web.control(f"{verb} web")
            inotify.expect(f"{WEB}/status", "CLOSE_WRITE")
            assert watched.status("web") == status


def test_only_heartbeats_stir_on_an_idle_cluster(watched):
    with Inotify(watched, ".", WEB, "topologies", "supervisors", "supervisors/node1") as inotify:
        inotify.expect(f"{WEB}/heartbeat", "CLOSE_WRITE")
        stays(lambda: {path for path, _ in inotify.heard()} == {f"{WEB}/heartbeat"}, 1.5)


def test_plain_beats_keep_to_a_budget(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor(heartbeat_interval="10ms")
    names = [f"t{number}" for number in range(8)]
    for name in names:
        mount.submit(name, spec())
    for name in names:
        mount.wait(name, "deployed")
    started = time.monotonic()
    with Inotify(mount, *(f"topologies/{name}/heartbeat" for name in names)) as inotify:
        def beats():
            return [path for path, kind in inotify.heard() if kind == "CLOSE_WRITE"]

        wait_until(lambda: len(beats()) > 40 and len(set(beats())) == 8)
        assert len(beats()) <= 20 * (time.monotonic() - started) + 8


def test_beats_are_heard_of_a_topology_that_takes_a_removed_ones_name(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor()
    for _ in range(2):
        mount.submit("web", spec())
        mount.wait("web", "deployed")
        with Inotify(mount, f"{WEB}/heartbeat") as inotify:
            wait_until(lambda: inotify.heard().count((f"{WEB}/heartbeat", "CLOSE_WRITE")) >= 3)
        mount.control("kill web 0")


def test_a_workers_crash_is_heard(cluster, web, watched):
    with Inotify(watched, WEB) as inotify:
        os.kill(cluster.supervisors[0].worker_pids()[0], signal.SIGKILL)
        for name in ("errors", "health", "heartbeat"):
            inotify.expect(f"{WEB}/{name}", "CLOSE_WRITE")


def test_topologies_and_supervisors_are_heard_coming_and_going(cluster, web, watched):
    with Inotify(watched, "topologies", "supervisors", WEB, f"{WEB}/status") as inotify:
        web.submit("new", spec())
        inotify.expect("topologies/new", "CREATE")
        web.control("kill web 0.1")
        for path, kind in [(f"{WEB}/status", "DELETE_SELF"), (f"{WEB}/spec", "DELETE"),
                           (WEB, "DELETE_SELF"), (WEB, "DELETE")]:
            inotify.expect(path, kind)
        node = cluster.add_supervisor("node2")
        inotify.expect("supervisors/node2", "CREATE")
        node.stop()
        wait_until(lambda: web.control("forget node2"))
        inotify.expect("supervisors/node2", "DELETE")


def test_a_name_that_comes_and_goes_quickly_is_heard_each_time(mount):
    with Inotify(mount, "topologies") as inotify:
        poker = poker_of(mount)
        os.kill(poker, signal.SIGSTOP)
        for turn in range(10):
            if turn == 5:
                os.kill(poker, signal.SIGCONT)
            mount.submit("web", spec())
            assert mount.status("web") == "active"
            mount.control("kill web 0")
            mount.wait("web", "removed")
            assert not (mount / WEB).exists()
        wait_equal(inotify.heard, [(WEB, "CREATE"), (WEB, "DELETE")] * 10)


def test_the_late_poke_of_a_removal_never_hides_its_successor(cluster):
    mount = cluster.add_mount()
    poker = poker_of(mount)
    mount.submit("web", spec())
    for _ in range(20):
        mount.status("web")
        with Inotify(mount, "topologies") as parent, Inotify(mount, f"{WEB}/versions") as last_file:
            os.kill(poker, signal.SIGSTOP)
            mount.control("kill web 0")
            mount.wait("web", "removed")
            mount.submit("web", spec())
            os.kill(poker, signal.SIGCONT)
            # The old folder's rmdir comes next, and the kernel says ENOENT in a folder so removed.
            while (f"{WEB}/versions", "DELETE_SELF") not in last_file.heard():
                last_file.await_any()
            assert mount.status("web") == "active"
            parent.expect(WEB, "CREATE")


def test_the_inbox_entry_that_a_submit_uses_is_heard_going(mount):
    mount.stage("web", spec(), {"a/b": ""})
    with Inotify(mount, "inbox") as inotify:
        mount.control("submit web")
        inotify.expect("inbox/web", "DELETE")


def test_going_stale_is_heard(lone_cluster):
    mount = lone_cluster.add_mount()
    mount.submit("web", spec())
    with Inotify(mount, "cluster", f"{WEB}/health") as inotify:
        lone_cluster.zookeeper.stop()
        inotify.expect(f"{WEB}/health", "CLOSE_WRITE")
        inotify.expect("cluster", "CLOSE_WRITE")
        assert mount.health("web") == "unknown"


@pytest.mark.parametrize("name", ["status", "events"])
def test_poll_tells_of_a_change_until_it_is_read(web, watched, name):
    with open(watched / WEB / name, "rb", buffering=0) as file:
        watcher = select.poll()
        watcher.register(file, select.POLLPRI)
        for verb, word in [("deactivate", b"inactive"), ("activate", b"active")]:
            file.read()
            assert watcher.poll(0) == []
            woken = in_background(watcher.poll, 30000)
            web.control(f"{verb} web")
            assert woken.result()[0][1] & select.POLLPRI
            file.seek(0)
            assert word in file.read()


def test_events_rotates_as_a_log_does(web):
    with Inotify(web, WEB) as inotify, open(web / WEB / "events") as first:
        reasons = fill_events(web, 160)
        for path, kind in [("events", "MOVED_FROM"), ("events.1", "MOVED_TO"),
                           ("events", "CREATE")]:
            inotify.expect(f"{WEB}/{path}", kind)
        assert os.stat(web / WEB / "events.1").st_ino == os.fstat(first.fileno()).st_ino
        lines = web.records(f"{WEB}/events.1") + web.records(f"{WEB}/events")
        assert [line["reason"] for line in lines if line["event"] == "activate"] == reasons

        # A reader that is left behind is told so, and keeps nothing in the daemon's memory.
        fill_events(web, 160)
        with fails_with(errno.ESTALE):
            first.read()
        assert sum(os.stat(web / WEB / name).st_size for name in ("events", "events.1")) < 256000


def test_the_end_of_events_never_moves_back(web):
    storm = in_background((web / WEB / "control").write_text, "deactivate\nactivate\n" * 150)
    with open(web / "events", "rb", buffering=0) as log:
        ends = [log.seek(0, os.SEEK_END)]
        while not storm.done():
            ends.append(log.seek(0, os.SEEK_END))
    assert ends == sorted(ends) and 0 < ends[0] < ends[-1]


def test_a_fresh_mount_has_all_its_history_in_events(cluster, web):
    reasons = fill_events(web, 160)
    fresh = cluster.add_mount()
    assert reasons[0] in fresh.read(f"{WEB}/events") and "events.1" not in fresh.list(WEB)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_poker_that_dies_or_sticks_is_replaced(web, number):
    with Inotify(web, f"{WEB}/status") as inotify:
        os.kill(poker_of(web), number)
        web.control("deactivate web")
        inotify.expect(f"{WEB}/status", "CLOSE_WRITE")
    assert "the poker" in web.log()


def test_the_poker_holds_nothing_of_the_daemons(mount):
    poker = poker_of(mount)
    held = [os.readlink(path) for path in Path(f"/proc/{poker}/fd").iterdir()]
    assert "/dev/fuse" not in held and sum(name.startswith("socket:") for name in held) == 1


@pytest.mark.timeout(600)
def test_killing_the_daemon_in_a_storm_leaves_nothing_unkillable(cluster, web):
    chance = random.Random(1)
    victim = cluster.add_mount(observer=True)
    for _ in range(100):
        with Inotify(victim, ".", WEB) as inotify:
            poker = poker_of(victim)
            storm = in_background((web / WEB / "control").write_text, "deactivate\nactivate\n" * 5)
            inotify.await_any()
            time.sleep(chance.uniform(0, 0.002))
            victim.kill()
        wait_until(lambda: not is_alive(poker))
        storm.result()
        victim.start()
