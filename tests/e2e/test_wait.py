"""The reads under wait/ that block until a condition holds."""

import contextlib
import errno
import json
import os
import resource
import select
import signal
import subprocess

import pytest
from harness import (DEADLINE, crashing, fails_with, in_background, spec, stays, wait_equal,
                     wait_until, waits_for_mount)
from harness.scheduler import read_record


def begin(mount, name, condition, kind="topologies"):
    return open(mount / f"wait/{kind}/{name}/{condition}", "rb", buffering=0)


def is_over(wait):
    return bool(select.select([wait], [], [], 0)[0])


def test_a_condition_that_holds_answers_at_once(web):
    assert web.read("wait/topologies/web/active") == "active\n"
    assert web.read("wait/supervisors/node1/up") == "up\n"
    assert web.read("wait/topologies/nothing/removed") == "absent\n"


@pytest.mark.parametrize("path", [
    "topologies/nothing/active", "topologies/web/nonsense", "supervisors/nobody/drained"])
def test_what_is_not_there_is_enoent(web, path):
    with fails_with(errno.ENOENT):
        web.read(f"wait/{path}")


def test_the_folders_list_nothing(web):
    web.wait("web", "active")
    assert web.list("wait/topologies") == web.list("wait/topologies/web") == []


def test_a_read_blocks_until_the_condition_holds(web):
    word = in_background(web.read, "wait/topologies/web/inactive")
    stays(lambda: not word.done(), 0.3)
    web.control("deactivate web")
    assert word.result(10) == "inactive\n"


def test_no_status_is_too_brief(cluster, web):
    other = cluster.add_mount(observer=True)
    with begin(other, "web", "rebalancing") as rebalancing, begin(other, "web", "killed") as killed:
        # Frozen, it gets all of these changes at once.
        other.freeze()
        web.control("rebalance web 0")
        web.wait("web", "active")
        web.control("kill web 0")
        web.wait("web", "removed")
        other.thaw()
        other.wait("web", "removed")
        assert (rebalancing.read(), killed.read()) == (b"rebalancing\n", b"killed\n")


def test_no_status_of_a_supervisor_is_too_brief(cluster, mount):
    other = cluster.add_mount(observer=True)
    with begin(other, "node1", "drained", "supervisors") as drained:
        other.freeze()
        mount.control("drain node1")
        mount.wait_supervisor("node1", "drained")
        mount.control("resume node1")
        other.thaw()
        wait_until(lambda: other.events(event="resume"))
        assert is_over(drained) and drained.read() == b"drained\n"


def test_a_wait_is_bound_to_the_topology_at_its_open(web):
    with begin(web, "web", "inactive") as inactive, begin(web, "web", "removed") as removed:
        web.control("kill web 0")
        web.wait("web", "removed")
        web.submit("web", spec(), arguments="--inactive")
        assert removed.read() == b"removed\n"
        with fails_with(errno.ENOENT):
            inactive.read()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_a_wait(cluster, web, number):
    with begin(web, "web", "killed") as wait:
        reader = cluster.spawn("exec env --default-signal cat", stdin=wait)
    web.wait_parked(reader.pid)
    reader.send_signal(number)
    assert reader.wait(10) == -number


def test_deployed_is_bound_to_a_version(web):
    assert web.wait("web", "deployed") == "deployed"
    web.apply("web", spec("sleep 2000", workers=2, stable_after=600))
    with begin(web, "web", "deployed") as superseded:
        web.apply("web", spec("sleep 3000", workers=2))
        with fails_with(errno.ECANCELED):
            superseded.read()
    assert web.wait("web", "deployed") == "deployed"
    web.apply("web", crashing(workers=2))
    with fails_with(errno.ECANCELED):
        web.wait("web", "deployed")


def test_a_supervisor_can_be_awaited_before_it_joins(cluster):
    mount = cluster.add_mount(heartbeat_timeout=1)
    with begin(mount, "node1", "up", "supervisors") as up:
        # Long enough for the folders of unknown names to be swept.
        stays(lambda: not is_over(up), 2.2)
        node = cluster.add_supervisor()
        assert up.read() == b"up\n"
    node.kill()
    assert mount.wait_supervisor("node1", "lost") == "lost"


def test_no_status_of_an_empty_supervisor_is_missed(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor()
    with open(mount / "wait/supervisors/node1/draining", "rb", buffering=0) as draining:
        mount.control("drain node1")
        assert is_over(draining) and draining.read() == b"draining\n"


def test_a_drained_supervisor_that_stops_is_not_lost(cluster):
    mount = cluster.add_mount(heartbeat_timeout=1)
    node = cluster.add_supervisor()
    mount.control("drain node1")
    mount.wait_supervisor("node1", "drained")
    with open(mount / "wait/supervisors/node1/lost", "rb", buffering=0) as lost:
        node.stop()
        wait_until(lambda: mount.events(event="supervisor-lost", to="drained"))
        assert not is_over(lost)


def test_names_that_were_only_asked_about_are_forgotten(mount):
    def nodes():
        space = os.statvfs(mount.path)
        return space.f_files - space.f_ffree

    before = nodes()
    for number in range(50):
        mount.read(f"wait/topologies/name{number}/removed")
    wait_equal(nodes, before)
    assert mount.read("wait/topologies/name0/removed") == "absent\n"


def test_no_wait_ends_while_the_mount_is_stale(lone_cluster):
    mount = lone_cluster.add_mount()
    mount.submit("web", spec())
    lone_cluster.zookeeper.stop()
    wait_equal(lambda: mount.cluster_info()["connection"], "stale")
    with begin(mount, "web", "active") as active, begin(mount, "other", "removed") as removed:
        stays(lambda: not is_over(active) and not is_over(removed), 0.3)
        lone_cluster.zookeeper.start()
        assert (active.read(), removed.read()) == (b"active\n", b"absent\n")


def test_a_thousand_parked_readers_hold_nobody_up(web):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with contextlib.ExitStack() as stack:
        waits = [stack.enter_context(begin(web, "web", "killed")) for _ in range(1000)]
        words = [in_background(wait.read) for wait in waits]
        wait_until(lambda: sum(map(waits_for_mount, os.listdir("/proc/self/task"))) >= 1000)
        web.control("deactivate web")
        assert web.status("web") == "inactive" and not any(word.done() for word in words)
        web.control("kill web")
        assert {word.result(30) for word in words} == {b"killed\n"}


def test_stopping_the_daemon_fails_a_wait(cluster, web):
    with begin(web, "web", "killed") as wait:
        reader = cluster.spawn("exec cat", stdin=wait, stderr=subprocess.DEVNULL)
    web.wait_parked(reader.pid)
    web.stop()
    assert reader.wait(10) == 1


def test_a_wait_outruns_the_sweep_of_unused_names(cluster):
    mount = cluster.add_mount(cleanup_interval="1ms")
    for _ in range(1000):
        assert mount.read("wait/topologies/nothing/removed") == "absent\n"


def test_look_ups_of_absent_names_are_not_kept(cluster):
    mount = cluster.add_mount(cleanup_interval=3600)

    def inodes(numbers):
        return [(mount / f"wait/topologies/absent{number}").stat().st_ino for number in numbers]

    early = inodes(range(20))
    assert inodes(range(20)) == early
    inodes(range(20, 2000))
    # A folder that was forgotten comes back with a new number.
    wait_until(lambda: not set(inodes(range(20))) & set(early))


def commit_health_event(mount, name, old, new):
    """As a leader does that has read a report which this mount has not."""
    client, root = mount.cluster.client(), mount.cluster.root
    head = read_record(client, f"{root}/head")
    head.update(commit=head["commit"] + 1, seq=head["seq"] + 1)
    event = {"seq": head["seq"], "event": "health", "topology": name, "id": mount.info(name)["id"],
             "fields": {"from": old, "to": new}}
    entry = {"head": head, "previous": head["writer"], "events": [event]}
    client.create(f"{root}/journal/{head['commit']:012}", json.dumps(entry).encode())
    client.set(f"{root}/head", json.dumps(head).encode())
    wait_until(lambda: mount.events(seq=head["seq"]))


def test_healthy_waits_for_this_mounts_own_view_unless_it_is_over(cluster, mount):
    observer = cluster.add_mount(observer=True)
    observer.submit("web", spec(heartbeat="notify"))
    mount.stop()
    reader = cluster.spawn("exec cat wait/topologies/web/healthy", cwd=observer.path,
                           stdout=subprocess.PIPE)
    observer.wait_parked(reader.pid)
    commit_health_event(observer, "web", "starting", "healthy")
    observer.wait_parked(reader.pid)
    commit_health_event(observer, "web", "healthy", "degraded")
    assert reader.communicate(timeout=DEADLINE)[0] == "healthy\n"
