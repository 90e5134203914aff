"""Several mounts of one cluster, and the loss of the one that leads."""

import collections
import getpass
import itertools
import signal
import socket
import threading
import time

import pytest

from harness import ORDINARY_USER, in_background, spec, stays, wait_equal, wait_until
from harness.scheduler import (acl_schemes, all_alive, catch_up, pids, read_record, refusal,
                               report_1000_slots, role, run_healthy, type_interruptibly,
                               wait_at_rest, wait_connection)


def count_requests(cluster, client):
    return len(client.get_children(f"{cluster.root}/requests"))


def assert_same_events(first, *others):
    for other in others:
        wait_until(lambda: other.read("events") == first.read("events"))


@pytest.mark.parametrize("settings, wanted_role", [({}, "standby"),
                                                   ({"observer": True}, "observer")])
def test_a_command_from_another_mount_behaves_as_on_the_leader(cluster, settings, wanted_role):
    leader = cluster.add_mount()
    sender = cluster.add_mount(**settings)
    cluster.add_supervisor()
    assert (role(leader), role(sender)) == ("leader", wanted_role)

    run_healthy(sender, "web", spec("./run"), {"run": "#!/bin/sh\nexec sleep 1000\n"})
    assert sender.list("inbox") == []
    for verb, status in [("deactivate", "inactive"), ("activate", "active")] * 10:
        sender.control(f"{verb} web")
        assert sender.status("web") == status
    assert sender.control("kill web 30 --reason 'no more'").endswith(": removal in 30s")
    for command in ("kill nothing", "rollback nothing", "drain nobody", "forget node1"):
        assert refusal(sender, command) == refusal(leader, command)
    assert refusal(sender, "activate web")[0] == "EBUSY"

    [kill] = leader.events(event="kill")
    assert (kill["user"], kill["host"], kill["reason"]) == (
        getpass.getuser(), socket.gethostname(), "no more")
    assert_same_events(leader, sender)


@pytest.mark.root
def test_an_event_names_the_senders_user_and_host(cluster):
    leader = cluster.add_mount()
    laptop = cluster.add_mount(
        observer=True, allow_other=True, operators="adm",
        prefix=["unshare", "--uts", "sh", "-c", 'hostname laptop && exec "$@"', "-"])
    leader.submit("web", spec())
    catch_up(laptop, leader)
    cluster.run("echo deactivate web > control", cwd=laptop.path, user=ORDINARY_USER,
                groups=["adm"])
    [event] = wait_until(lambda: leader.events(event="deactivate"))
    assert (event["user"], event["host"]) == (ORDINARY_USER, "laptop")
    assert laptop.cluster_info()["leader"] == socket.gethostname()


@pytest.mark.parametrize("leave", ["unmount", "stop"])
def test_a_clean_exit_hands_over_without_waiting_for_the_session(cluster, leave):
    leader = cluster.add_mount(session_timeout=100)
    standby = cluster.add_mount()
    cluster.add_supervisor()
    before = run_healthy(leader, "web", spec(workers=2))
    getattr(leader, leave)()
    standby.control("deactivate web")
    assert role(standby) == "leader"
    assert [event["term"] for event in standby.events(event="leader")] == ["1", "2"]
    assert len(standby.events(event="assign")) == 1 and pids(standby, "web") == before


def test_commands_wait_through_a_failover_and_each_runs_once(cluster):
    leader = cluster.add_mount(session_timeout=2)
    senders = [cluster.add_mount(), cluster.add_mount(observer=True)]
    leader.submit("web", spec())
    acknowledged = []
    enough = threading.Event()

    def send(mount):
        catch_up(mount, leader)
        for number in itertools.count():
            mount.control(f"activate web --reason {mount.name}-{number}")
            acknowledged.append(f"{mount.name}-{number}")
            if enough.wait(0.005):
                return

    writers = [in_background(send, mount) for mount in senders]
    wait_until(lambda: len({reason.split("-")[0] for reason in acknowledged[-20:]}) == 2)
    leader.kill()
    wait_equal(lambda: role(senders[0]), "leader")
    enough.set()
    for writer in writers:
        writer.result(30)

    assert_same_events(*senders)
    ran = collections.Counter(event["reason"] for event in senders[0].events(event="activate"))
    assert ran == collections.Counter(acknowledged)


def test_with_no_leader_a_command_fails_and_has_done_nothing(cluster):
    leader = cluster.add_mount()
    observer = cluster.add_mount(observer=True, command_timeout=2)
    cluster.add_supervisor()
    before = run_healthy(observer, "web", spec())
    leader.stop()
    wait_equal(lambda: observer.cluster_info()["leader"], "-")

    observer.stage("other", spec())
    for command in ("kill web 0", "submit other"):
        code, outcome = refusal(observer, command)
        assert code == "EROFS" and "nothing was done: no mount leads" in outcome
    assert observer.list("inbox") == ["other.ini"]
    assert observer.health("web") == "healthy" and role(observer) == "observer"

    leader.start()
    wait_until(lambda: observer.cluster_info()["leader"] != "-")
    observer.control("activate web")
    assert observer.list("topologies") == ["web"] and not observer.events(event="kill")
    assert all_alive(before)


def test_a_command_that_a_hung_leader_never_took_does_not_run_later(cluster):
    client = cluster.client()
    leader = cluster.add_mount(session_timeout=100)
    observer = cluster.add_mount(observer=True, command_timeout=2)
    observer.submit("web", spec())
    leader.freeze()

    typed = type_interruptibly(observer, "kill web 0")
    wait_equal(lambda: count_requests(cluster, client), 1)
    typed.send_signal(signal.SIGINT)
    assert typed.wait(30) == -signal.SIGINT
    wait_equal(lambda: count_requests(cluster, client), 0)

    code, outcome = refusal(observer, "deactivate web")
    assert code == "EROFS" and "did not answer in time" in outcome
    leader.thaw()
    observer.control("activate web")
    assert [event["event"] for event in observer.events() if "user" in event] == [
        "submit", "activate"]


@pytest.mark.parametrize("leave", ["stop", "kill"])
def test_a_standby_keeps_the_deadlines_of_a_leader_that_goes(cluster, leave):
    leader = cluster.add_mount(session_timeout=1.5)
    standby = cluster.add_mount()
    for name in ("doomed", "moved", "patient"):
        leader.submit(name, spec())
    began = time.monotonic()
    leader.control("kill patient 1h\nkill doomed 2.5\nrebalance moved 2.5 -n 2")
    catch_up(standby, leader)
    noted = time.monotonic()
    getattr(leader, leave)()

    def end_of(name, condition):
        standby.wait(name, condition)
        return time.monotonic()

    for end in [in_background(end_of, "doomed", "removed"),
                in_background(end_of, "moved", "active")]:
        assert end.result() - began >= 2.5
    assert standby.info("moved")["workers-wanted"] == "2"
    passed = time.monotonic() - noted
    assert 3500 < float(standby.info("patient")["pending-secs"]) <= 3601 - passed


def test_a_deposed_leader_that_wakes_writes_nothing(cluster):
    client = cluster.client()
    old = cluster.add_mount(session_timeout=1.5, heartbeat_timeout=2)
    new = cluster.add_mount()
    cluster.add_supervisor()
    before = run_healthy(old, "web", spec())
    old.submit("doomed", spec())
    old.control("kill doomed 1")
    old.freeze()
    wait_equal(lambda: role(new), "leader")
    new.wait("doomed", "removed")
    reborn = run_healthy(new, "doomed", spec())
    for name in ("web", "doomed"):
        wait_at_rest(new, client, name)
    head = read_record(client, f"{cluster.root}/head")

    old.thaw()
    wait_until(lambda: old.cluster_info()["seq"] == str(head["seq"]) and role(old) == "standby")
    stays(lambda: read_record(client, f"{cluster.root}/head") == head, 1)
    assert all_alive(before + reborn) and old.health("web") == "healthy"
    old.control("deactivate doomed")
    assert_same_events(old, new)


def test_a_leader_whose_node_is_deleted_by_hand_leaves_one_leader(cluster):
    mounts = [cluster.add_mount(), cluster.add_mount()]
    mounts[0].submit("web", spec())
    cluster.client().delete(f"{cluster.root}/elected")
    for mount in mounts:
        wait_until(lambda: mount.events(event="leader", term=2))
        mount.control("activate web")
    wait_equal(lambda: sorted(map(role, mounts)), ["leader", "standby"])
    assert_same_events(*mounts)


def test_a_lone_leader_whose_session_expires_leads_again_and_moves_nothing(cluster):
    client = cluster.client()
    mount = cluster.add_mount(session_timeout=1.5, heartbeat_timeout=1.5)
    cluster.add_supervisor()
    before = run_healthy(mount, "web", spec(workers=2))
    mount.freeze()
    wait_until(lambda: not client.exists(f"{cluster.root}/elected"))
    mount.thaw()
    wait_until(lambda: mount.events(event="leader", term=2))
    wait_connection(mount, "connected")
    mount.control("activate web")
    stays(lambda: not mount.events(event="supervisor-lost"), 0.6)
    assert pids(mount, "web") == before


def test_with_a_secret_every_node_is_closed(cluster):
    cluster.use_secret()
    client = cluster.client()
    leader = cluster.add_mount(session_timeout=100)
    observer = cluster.add_mount(observer=True)
    node = cluster.add_supervisor(session_timeout=100)
    observer.submit("web", spec("false"))
    wait_until(lambda: observer.errors("web"))

    # A request and a fetch last only until they are answered.
    leader.freeze()
    node.freeze()
    parked = [in_background(observer.control, "activate web"),
              in_background(observer.read, "topologies/web/logs/0")]
    wait_until(lambda: count_requests(cluster, client)
               and client.get_children(f"{cluster.root}/fetches/node1"))
    schemes = acl_schemes(client, cluster.root)
    leader.thaw()
    node.thaw()
    for call in parked:
        call.result(30)

    assert schemes == {path: {"digest"} for path in schemes}
    nodes = {path[len(cluster.root) + 1:] for path in schemes}
    filled = {node.split("/")[0] for node in nodes if "/" in node}
    assert {node for node in nodes if "/" not in node} - filled == {"", "head", "elected", "term"}


def test_every_limit_at_once_passes_the_joint_one(cluster):
    mount = cluster.add_mount(heartbeat_timeout="1h")
    report_1000_slots(cluster)
    mount.wait_supervisor("simulated", "up")
    ini = spec(workers=1000, executors={f"c{number:031}": 1000 for number in range(10)},
               env={"PADDING": "\1" * 60_000})
    mount.stage("big", ini, {"data": bytes(500 << 10)})
    number, outcome = refusal(mount, "submit big")
    assert number == "EFBIG" and "over the limit of 928 KiB" in outcome
    assert mount.list("inbox") == ["big"] and mount.list("topologies") == []


def test_the_largest_topology_goes_through_an_observer(cluster):
    leader = cluster.add_mount(heartbeat_timeout="1h")
    observer = cluster.add_mount(heartbeat_timeout="1h", observer=True)
    report_1000_slots(cluster, "h" * 60)
    observer.wait_supervisor("simulated", "up")
    ini = spec(workers=1000, executors={"count": 10000}, env={"PADDING": "x" * 60_000})
    assert "with 1000 workers" in observer.submit("big", ini, {"data": bytes(440 << 10)})
    assert len(observer.assignment("big")) == 1000
    observer.control("scale big 500")
    assert observer.assignment("big") == leader.assignment("big")
    observer.control("kill big 0")
    observer.wait("big", "removed")
