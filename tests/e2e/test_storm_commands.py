"""Commands on a Storm mount, against a Nimbus that fails at chosen moments."""

import errno
import os
import signal
import socket
import threading

import pytest

from harness import DEADLINE, in_background, wait_equal, wait_until
from harness.storm_stand_in import WORDS, StandInStorm, expect_refusal, refuse
from harness.storm_wire import KILLED, Struct, recorded, reply_frame, storm_base


@pytest.fixture
def storm(cluster):
    with StandInStorm(cluster) as made:
        yield made


class Gate:
    """An answer that Nimbus holds back until the test opens it."""

    def __init__(self, reply):
        self.reached = threading.Event()
        self.opened = threading.Event()
        self._reply = reply

    def __call__(self):
        self.reached.set()
        self.opened.wait(DEADLINE)
        return self._reply

    def wait(self):
        assert self.reached.wait(DEADLINE)


def test_a_dry_run_is_checked_and_never_sent(storm):
    nimbus = storm.add_nimbus()
    mount = storm.add_mount()
    events = mount.read("events")
    for verb in ("activate", "deactivate", "rebalance", "kill"):
        assert "dry run, nothing was done" in mount.control(f"{verb} words --dry-run")
    refuse(mount, "kill absent --dry-run", errno.ENOENT, "no topology")
    assert mount.read("events") == events
    storm.put(f"storms/{WORDS}", recorded("killed.base"))
    refuse(mount, "activate words --dry-run", errno.EBUSY, "killed")
    assert nimbus.commands == []


def test_a_write_returns_once_the_mount_shows_it(storm):
    def kill():
        storm.put(f"storms/{WORDS}", recorded("killed.base"))
        return recorded("kill.reply")

    storm.add_nimbus().answers["killTopologyWithOpts"] = kill
    mount = storm.add_mount()
    assert mount.control('kill words 30 --reason "too slow"') == "ok: kill words: removal in 30s"
    assert mount.status("words") == "killed"
    event, = mount.events(event="kill")
    assert event.items() >= {"from": "active", "wait": "30", "reason": "too slow"}.items()
    assert "-" not in (event["user"], event["host"])


def test_what_is_wrong_anyway_is_refused_without_nimbus(storm):
    storm.put("storms/doomed-2-1", storm_base("doomed", KILLED, wait=600))
    storm.put("storms/broken-3-1", b"junk")
    mount = storm.add_mount(command_timeout=60)
    refuse(mount, "kill nothing", errno.ENOENT, "no topology is named nothing")
    refuse(mount, "kill words 25d", errno.EFBIG, "Nimbus's timer")
    refuse(mount, "rebalance words -e bolt=2", errno.EINVAL, "it has my%20bolt, source")
    refuse(mount, "activate doomed", errno.EBUSY, r'is killed \(removal in .*\): only "kill"')
    refuse(mount, "kill broken", errno.EIO, "storms/broken-3-1: it is a damaged StormBase")


def test_a_command_waits_for_a_leader_until_its_deadline(storm):
    mount = storm.add_mount(command_timeout=1)
    refuse(mount, "kill words", errno.EROFS, "no Nimbus leads: nothing was done")
    patient = storm.add_mount()
    outcome = in_background(patient.control, "activate words")
    nimbus = storm.add_nimbus()
    assert outcome.result(DEADLINE) == "ok: activate words: already active"
    assert nimbus.commands == ["activate"]


def test_a_nimbus_that_does_not_lead_yet_is_asked_again(storm):
    nimbus = storm.add_nimbus()
    replies = [recorded(name) for name in ("illegal.reply", "unknown-name.reply", "activate.reply")]
    nimbus.answers["activate"] = lambda: replies.pop(0)
    mount = storm.add_mount()
    mount.control("activate words")
    assert len(nimbus.commands) == 3
    assert len(mount.events(event="activate")) == 1


def test_a_nimbus_that_hangs_up_before_the_command_is_asked_again(storm):
    nimbus = storm.add_nimbus()
    replies = [None, b"\0\0\0\4junk and more", recorded("leader.reply")]
    nimbus.answers["getLeader"] = lambda: replies.pop(0)
    storm.add_mount().control("activate words")
    assert (replies, nimbus.commands) == ([], ["activate"])


def test_nimbus_calling_a_live_topology_unknown_is_not_believed(storm):
    storm.add_nimbus().answers["activate"] = lambda: recorded("unknown-name.reply")
    refuse(storm.add_mount(command_timeout=4), "activate words", errno.EROFS, "does not lead")


@pytest.mark.parametrize("node, number", [("killed.base", errno.EBUSY), (None, errno.ENOENT),
                                          ("inactive.base", errno.ETIMEDOUT)])
def test_zookeeper_decides_what_a_refusal_meant(storm, node, number):
    def change_and_refuse():
        if node:
            storm.put(f"storms/{WORDS}", recorded(node))
        else:
            storm.delete(f"storms/{WORDS}")
        return recorded("illegal.reply")

    nimbus = storm.add_nimbus()
    nimbus.answers["activate"] = change_and_refuse
    refuse(storm.add_mount(), "activate words", number, "words")
    assert nimbus.commands == ["activate"]


@pytest.mark.parametrize("reply", [None, b"", b"\0\0\0\4junk", b"\0\0\0\x40cut", b"\x7fhuge"])
def test_a_command_whose_reply_is_lost_is_not_sent_again(storm, reply):
    nimbus = storm.add_nimbus()
    nimbus.answers["rebalance"] = lambda: reply
    mount = storm.add_mount(command_timeout=2)
    refuse(mount, "rebalance words 0", errno.ETIMEDOUT, "Nimbus at .* may still run")
    assert nimbus.commands == ["rebalance"]


def test_a_command_never_reaches_a_newer_topology_of_the_same_name(storm):
    nimbus = storm.add_nimbus()
    probe = nimbus.answers["getLeader"] = Gate(recorded("leader.reply"))
    mount = storm.add_mount()
    outcome = in_background(mount.control, "kill words 0")
    probe.wait()
    storm.delete(f"storms/{WORDS}")
    storm.put("storms/words-2-1", recorded("active.base"))
    probe.opened.set()
    expect_refusal(outcome.result, errno.ENOENT, "removed")
    assert nimbus.commands == []


def test_a_name_that_two_topologies_share_is_not_sent(storm):
    nimbus = storm.add_nimbus()
    storm.put("storms/words-2-1", recorded("active.base"))
    mount = storm.add_mount()
    for name in "words", "@words-2-1":
        refuse(mount, f"kill {name}", errno.EIO, "two topologies have this name")
    storm.delete(f"storms/{WORDS}")
    mount.wait("words", "removed")
    mount.control("activate @words-2-1")
    assert nimbus.commands == ["activate"]


def test_a_frozen_leader_delays_no_change_and_gets_no_command(storm):
    frozen, standby = storm.add_nimbus(), storm.add_nimbus()
    probe = frozen.answers["getLeader"] = Gate(recorded("leader.reply"))
    mount = storm.add_mount()
    outcome = in_background(mount.control, "activate words")
    probe.wait()
    storm.put(f"storms/{WORDS}", recorded("inactive.base"))
    mount.wait("words", "inactive")
    assert not outcome.done()

    storm.delete(frozen.claim)
    outcome.result(DEADLINE)
    probe.opened.set()
    assert (frozen.commands, standby.commands) == ([], ["activate"])
    assert len(mount.events(event="leader")) == 1


def test_a_signal_withdraws_a_command_that_is_not_sent_yet(storm):
    nimbus = storm.add_nimbus()
    probe = nimbus.answers["getLeader"] = Gate(recorded("leader.reply"))
    mount = storm.add_mount(command_timeout=600)
    writer = storm.cluster.spawn("exec /bin/echo kill words > control", cwd=mount.path)
    probe.wait()
    writer.send_signal(signal.SIGTERM)
    writer.wait(DEADLINE)
    probe.opened.set()
    wait_until(lambda: "nothing was done" in mount.outcome())
    mount.control("activate words")
    assert nimbus.commands == ["activate"]


def test_unmounting_does_not_wait_for_a_frozen_nimbus(storm):
    inquiry = storm.add_nimbus().answers["getTopologyInfoWithOpts"] = Gate(None)
    mount = storm.add_mount(command_timeout=600)
    inquiry.wait()
    mount.send_signal(signal.SIGTERM)
    assert mount.wait_exit(DEADLINE / 2) == 0


def test_many_writers_each_get_one_call_and_one_event(storm):
    nimbus = storm.add_nimbus()
    names = [f"t{number}" for number in range(12)]
    for name in names:
        storm.put(f"storms/{name}-1-1", storm_base(name))
    mount = storm.add_mount()
    outcomes = [in_background(mount.control, *how) for name in names
                for how in ((f"activate {name}",), ("activate", f"topologies/{name}"))]
    assert all(outcome.result(DEADLINE).startswith("ok") for outcome in outcomes)
    assert len(nimbus.commands) == len(outcomes)
    wait_equal(lambda: sorted(event["topology"] for event in mount.events(event="activate")),
               sorted(names * 2))


@pytest.mark.parametrize("method, reply, words", [
    ("getLeader", b"\x04\0\0\0\x10Invalid status 0", "secured with SASL"),
    ("getLeader", b"\x15\x03\x03\0\x02\x02\x50", "secured with TLS"),
    ("activate", reply_frame("activate", {2: Struct({1: "not yours"})}), "denies it .not yours"),
], ids=["sasl", "tls", "authoriser"])
def test_a_secured_nimbus_is_named(storm, method, reply, words):
    storm.add_nimbus().answers[method] = lambda: reply
    refuse(storm.add_mount(command_timeout=60), "activate words", errno.EACCES, words)


def test_a_nimbus_with_only_its_tls_port_open_is_named(storm):
    nimbus = storm.add_nimbus()
    closed, also_closed = storm.cluster.ports(2)
    mount = storm.add_mount(command_timeout=2)
    storm.put(nimbus.claim, f"127.0.0.1:{closed}:{also_closed}".encode())
    refuse(mount, "activate words", errno.EROFS, "does not answer")
    storm.put(nimbus.claim, f"127.0.0.1:{closed}:{nimbus.port}".encode())
    refuse(mount, "activate words", errno.EACCES, "secured with TLS")
    assert nimbus.commands == []


def test_a_name_that_resolves_slowly_has_a_deadline(storm):
    """The resolver reads this file before it asks any server, and the pipe never gives a byte."""
    os.mkfifo(storm.cluster.folder / "aliases")
    storm.cluster.environment["HOSTALIASES"] = str(storm.cluster.folder / "aliases")
    storm.put("leader-lock/latch-0000000001", b"slow-nimbus:6627:0")
    mount = storm.add_mount(command_timeout=1)
    refuse(mount, "activate words", errno.EROFS, "not resolved in time: nothing was done")
    mount.unmount()


def test_restart_and_log_level_are_checked_and_recorded(storm):
    nimbus = storm.add_nimbus()
    mount = storm.add_mount()
    refuse(mount, "restart words 2", errno.EINVAL, "has no worker 2")
    refuse(mount, "log-level words loud", errno.EINVAL, "none of all, trace")
    refuse(mount, "log-level words debug 0", errno.EINVAL, "more than 0")
    assert mount.control("restart words 1") == "ok: restart words: worker 1 restarts"
    assert mount.control("log-level words Warn").endswith("ROOT is at WARN for 10m")
    assert mount.control("log-level words reset --logger a.B").endswith("its own level again")
    assert nimbus.commands == ["setWorkerProfiler", "setLogConfig", "setLogConfig"]
    assert [(event["event"], event.get("worker"), event.get("level"))
            for event in mount.events()] == [("restart", "1", None), ("log-level", None, "WARN"),
                                             ("log-level", None, "-")]


def test_a_restart_in_turn_stops_at_a_worker_that_does_not_come_back(storm):
    nimbus = storm.add_nimbus()
    mount = storm.add_mount(launch_timeout=0.5)
    mount.control("restart words")
    event, = wait_until(lambda: mount.events(event="restart-failed", skipped=1))
    assert "worker 0 has not restarted" in event["reason"]
    assert nimbus.commands == ["setWorkerProfiler"]


@pytest.mark.parametrize("answer, number, words", [
    (None, errno.EROFS, "may not take SASL"),
    (b"\3\0\0\0\x1dUnsupported mechanism type \x1b.", errno.EACCES, "try nimbus-kerberos"),
    (b"\5\0\0\0\0", errno.EACCES, "did not prove"),
    (b"\2\0\0\0\4junk", errno.EACCES, "did not prove"),
    (b"\2\x7f\0\0\0", errno.EACCES, "does not speak SASL"),
], ids=["plain", "other", "unproved", "junk", "huge"])
def test_a_login_that_goes_wrong_is_named(storm, answer, number, words):
    def serve():
        while True:
            with listener.accept()[0] as connection:
                connection.recv(len(b"....." b"DIGEST-MD5" b"....."), socket.MSG_WAITALL)
                connection.sendall(answer or b"")

    secret = storm.cluster.folder / "nimbus-secret"
    secret.write_text("me:horse\n")
    secret.chmod(0o600)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        in_background(serve)
        storm.put("leader-lock/latch-0000000001", b"127.0.0.1:%d:0" % listener.getsockname()[1])
        refuse(storm.add_mount(nimbus_secret_file=secret, command_timeout=1), "activate words",
               number, words)


def test_a_mount_without_zookeeper_follows_nimbus_and_says_what_it_lacks(storm):
    def summary():
        return reply_frame("getClusterInfo", {0: Struct({
            1: [Struct({1: "127.0.0.1", 3: 4, 5: "node\n1", 12: True})],
            3: [Struct({1: WORDS, 2: "words", 6: 100, 7: "ACTIVE"})]})})

    nimbus = storm.add_nimbus()
    slots = [Struct({1: "node\n1", 2: "127.0.0.1", 3: port}) for port in (6700, 6701)]
    nimbus.answers.update(
        getLeader=lambda: reply_frame("getLeader", {0: Struct({1: "127.0.0.1", 2: nimbus.port})}),
        getClusterInfo=summary,
        getTopologyPageInfo=lambda: reply_frame("getTopologyPageInfo", {0: Struct({16: slots})}),
        getUserTopology=lambda: reply_frame("getUserTopology", {0: Struct({})}))
    closed, = storm.cluster.ports(1)
    mount = storm.add_mount(source="", nimbus=f"127.0.0.1:{closed},127.0.0.1:{nimbus.port}")
    assert "cannot show workers-wanted" in mount.cluster_info()["reason"]
    assert mount.info("words").items() >= {"workers-wanted": "-", "status": "active"}.items()
    assert [one["supervisor"] for one in mount.assignment("words")] == ["node%0A1"] * 2
    assert mount.pairs("supervisors/node%0A1/info").items() >= {
        "slots": "4", "ports": "-", "age": "-", "avoided": "host"}.items()
    assert mount.control("activate words").endswith("already active")

    nimbus.answers["getClusterInfo"] = lambda: None
    wait_equal(lambda: mount.health("words"), "unknown")
    nimbus.answers["getClusterInfo"] = summary
    wait_equal(lambda: mount.cluster_info()["connection"], "connected")
