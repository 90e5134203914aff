"""A Storm mount over recorded nodes. tests/storm has the tests against Apache Storm itself."""

import errno
import gzip
import re
import subprocess

import pytest
from kazoo.security import make_digest_acl

from harness import stays, wait_equal, wait_until
from harness.storm_stand_in import WORDS, StandInStorm, refuse
from harness.storm_wire import INACTIVE, KILLED, Long, Struct, encode, recorded, storm_base


@pytest.fixture
def storm(cluster):
    with StandInStorm(cluster) as made:
        yield made


@pytest.fixture
def lone_storm(lone_cluster):
    with StandInStorm(lone_cluster) as made:
        yield made


def executors(mount):
    return [worker["executors"] for worker in mount.assignment("words")]


def refusal_to_mount(storm, **settings):
    storm.cluster.expect_error(re.escape(storm.cluster.root))
    mount = storm.add_mount(wait=False, **settings)
    assert mount.wait_exit() != 0
    return mount.log()


def test_only_what_storm_has_is_in_the_tree(storm):
    mount = storm.add_mount()
    assert mount.list(".") == ["cluster", "control", "events", "help", "inbox", "index",
                               "index.json", "metrics", "supervisors", "topologies", "wait"]
    assert mount.list("topologies/words") == [
        "assignment", "components", "config", "control", "errors", "events", "health", "heartbeat",
        "info", "info.json", "logs", "status"]
    assert mount.list(f"supervisors/{storm.supervisor}") == ["info", "status", "workers"]
    for condition in ("topologies/words/deployed", "topologies/words/canary",
                      f"supervisors/{storm.supervisor}/drained"):
        with pytest.raises(FileNotFoundError):
            mount.read(f"wait/{condition}")
    assert not re.search("rollback|drain|command =", mount.read("help"))
    assert max(map(len, mount.read("help").splitlines())) <= 100
    assert mount.read("events") == ""
    assert mount.cluster_info().items() >= {
        "role": "observer", "leader": "-", "slots": "4", "slots-free": "2"}.items()
    assert mount.info("words").items() >= {
        "id": WORDS, "version": "-", "rollout": "-", "workers-updated": "-",
        "workers-unready": "-", "workers-surging": "-", "endpoints": "-"}.items()
    assert not re.search(r"(endpoints|unready|surging|rollout)\{", mount.read("metrics"))
    assert {(worker["pid"], worker["message"]) for worker in mount.heartbeat("words")} == {
        ("-", "-")}
    for line in "scale words 2", "signal words HUP", "rollback words", "drain node":
        refuse(mount, line, errno.EOPNOTSUPP, line.split()[0])


def test_components_have_names_once_nimbus_tells_them(storm):
    mount = storm.add_mount()
    assert executors(mount) == ["-:1-1,-:3-4,-:7-7", "-:2-2,-:5-6"]
    assert mount.read("topologies/words/components") == "".join(
        f"component={name} kind=- executors=- emitted=- acked=- failed=- latency-ms=- capacity=-\n"
        for name in ("my%20bolt", "source"))
    storm.add_nimbus()
    wait_equal(lambda: executors(mount),
               ["__acker:1-1,my%20bolt:3-4,source:7-7", "__acker:2-2,my%20bolt:5-6"])


def test_topologies_that_nimbus_cannot_describe_hold_up_no_other(storm):
    nimbus = storm.add_nimbus()
    for number in range(10):
        storm.put(f"storms/huge{number}-1-1", storm_base(f"huge{number}"))
        storm.put(f"assignments/huge{number}-1-1", recorded("words.assignment"))
        nimbus.unanswerable.add(f"huge{number}-1-1")
    mount = storm.add_mount()
    wait_until(lambda: "source" in executors(mount)[0])
    assert len(re.findall("components have no names: Nimbus at .* over 32 MiB", mount.log())) == 1


def test_changes_come_by_watch_and_not_by_poll(storm):
    mount = storm.add_mount(monitor_interval="1h")
    storm.put("storms/-a b-2-1", storm_base("-a b", INACTIVE))
    wait_equal(lambda: mount.status("%2Da%20b"), "inactive")
    storm.put("assignments/-a b-2-1", recorded("rebalanced.assignment"))
    wait_until(lambda: mount.assignment("%2Da%20b"))
    storm.put("storms/-a b-2-1", storm_base("-a b", KILLED, wait=0))
    mount.wait("%2Da%20b", "killed")
    wait_until(lambda: mount.info("%2Da%20b")["pending-secs"].startswith("-"))
    storm.delete("storms/-a b-2-1")
    mount.wait("%2Da%20b", "removed")
    assert [event["event"] for event in mount.events() if event["event"] != "health"] == [
        "submit", "assign", "kill", "remove"]
    assert mount.events(event="kill", user="-", host="-", wait=0)
    numbers = [int(event["seq"]) for event in mount.events()]
    assert numbers == list(range(1, len(numbers) + 1))

    storm.delete(f"supervisors/{storm.supervisor}")
    mount.wait_supervisor(storm.supervisor, "lost")
    storm.delete(f"storms/{WORDS}")
    wait_equal(lambda: mount.list("supervisors"), [])


def test_a_killed_topology_that_is_placed_again_is_followed(storm):
    """As after a Nimbus that died between the two deletions of a removal."""
    storm.put(f"storms/{WORDS}", recorded("killed.base"))
    mount = storm.add_mount(monitor_interval="1h")
    storm.delete(f"assignments/{WORDS}")
    storm.put("storms/later-2-1", storm_base("later"))
    wait_until(lambda: mount.status("later"))
    assert len(mount.assignment("words")) == 2
    storm.put(f"assignments/{WORDS}", recorded("rebalanced.assignment"))
    wait_equal(lambda: len(mount.assignment("words")), 1)


def test_errors_merge_the_last_with_the_recent(storm):
    reported = gzip.decompress(recorded("words.error"))
    storm.put(f"errors/{WORDS}/my+bolt/e0000000000", reported.replace(b"users", b"older"))
    storm.put(f"errors/{WORDS}/my+bolt/e0000000001", reported)
    storm.put(f"errors/{WORDS}/my+bolt-last-error", reported)
    storm.put(f"errors/{WORDS}/x-last-error", b"\7")
    storm.put(f"errors/{WORDS}/x-last-error-last-error", reported)
    errors = storm.add_mount().errors("words")
    cause = 'java.lang.IllegalArgumentException: no "table" named '
    assert [(error["component"], error["cause"]) for error in errors] == [
        ("my%20bolt", cause + "older"), ("my%20bolt", cause + "users"),
        ("x-last-error", cause + "users")]
    assert {(error["supervisor"], error["version"], error["exit"]) for error in errors} == {
        (storm.supervisor, "-", "-")}


@pytest.mark.parametrize("node", ["storms/{id}", "assignments/{id}",
                                  "workerbeats/{id}/{supervisor}-6700"])
def test_a_damaged_node_is_named_and_takes_nothing_else_down(storm, node):
    node = node.format(id=WORDS, supervisor=storm.supervisor)
    storm.put("storms/other-2-1", storm_base("other"))
    storm.put(node, recorded("words.report")[:-9])
    mount = storm.add_mount()
    assert mount.health("words") == "unknown"
    assert f"{storm.path(node)}: its gzip data is damaged" in mount.info("words")["reason"]
    assert mount.health("other") == "starting"
    storm.put(node, recorded({"s": "active.base", "a": "words.assignment",
                              "w": "words.report"}[node[0]]))
    wait_equal(lambda: mount.health("words"), "starting")
    assert mount.log().count(node) == 1


def test_a_damaged_lock_supervisor_or_error_is_named(storm):
    lock, machine, error = nodes = ["leader-lock/latch-0000000001", "supervisors/odd",
                                    f"errors/{WORDS}/source-last-error"]
    for node in nodes:
        storm.put(node, b"junk")
    mount = storm.add_mount(command_timeout=60)
    assert [mount.log().count(storm.path(node)) for node in nodes] == [1, 1, 1]
    refuse(mount, "kill words", errno.EIO, f"{lock}: it is not the leader's host:port")
    assert f"{machine}: it is a damaged" in mount.pairs("supervisors/odd/info")["reason"]
    assert f"{error}: it is a damaged" in mount.errors("words")[0]["cause"]
    assert mount.health("words") == "starting"


def test_two_topologies_with_one_name_both_show(storm):
    storm.put("storms/words-2-1", recorded("killed.base"))
    mount = storm.add_mount()
    assert mount.list("topologies") == ["@words-2-1", "words"]


def test_a_wrong_root_is_refused(storm):
    assert "holds no Storm cluster" in refusal_to_mount(storm, source=storm.cluster.source + "/x")


def test_java_serialisation_is_refused_by_name(storm):
    for node in f"storms/{WORDS}", f"assignments/{WORDS}", f"supervisors/{storm.supervisor}":
        storm.put(node, b"\xac\xed\0\5" + bytes(20))
    assert "Java serialisation" in refusal_to_mount(storm)


def test_storm_3s_zstd_and_its_wider_heartbeat_are_read(storm):
    def zstd(packed):
        return subprocess.run(["zstd"], input=gzip.decompress(packed), capture_output=True,
                              check=True).stdout

    storm.put(f"storms/{WORDS}", zstd(recorded("inactive.base")))
    storm.put(f"assignments/{WORDS}", zstd(recorded("words.assignment")))
    for port in 6700, 6701:
        storm.put(f"workerbeats/{WORDS}/{storm.supervisor}-{port}",
                  zstd(gzip.compress(encode(Struct({1: WORDS, 3: Long(1 << 32), 4: 99}))[1])))
    mount = storm.add_mount()
    assert (mount.status("words"), mount.health("words")) == ("inactive", "healthy")


def test_a_secured_zookeeper_needs_its_password(storm):
    storm.client.set_acls(storm.path("storms"), [make_digest_acl("storm", "horse", all=True)])
    refusal = refusal_to_mount(storm)
    assert "this Storm cluster is secured" in refusal and "secret-file" in refusal
    assert "nimbus=HOST" in refusal
    storm.cluster.use_secret("storm:horse")
    assert storm.add_mount().status("words") == "active"


def last_transaction(storm):
    return int(re.search(r"Zxid: (\w+)", storm.cluster.zookeeper.ask("srvr"))[1], 16)


@pytest.mark.parametrize("root_data", [b"", b"\7"])
def test_forgetting_the_option_is_refused_and_writes_nothing(lone_storm, root_data):
    lone_storm.client.set(lone_storm.cluster.root, root_data)
    lone_storm.cluster.expect_error("-o storm")
    before = last_transaction(lone_storm)
    mount = lone_storm.cluster.add_mount(wait=False)
    assert mount.wait_exit() != 0
    assert "use -o storm" in mount.log()
    assert last_transaction(lone_storm) == before + 2  # its session's start and end


def test_it_never_writes_to_zookeeper(lone_storm):
    nimbus = lone_storm.add_nimbus()
    before = last_transaction(lone_storm)
    mount = lone_storm.add_mount()
    for line in "deactivate", "activate", "rebalance 0 -n 1", "kill 0":
        mount.control(line, "topologies/words")
    mount.unmount()
    assert len(nimbus.commands) == 4
    assert last_transaction(lone_storm) == before + 2


def test_it_is_stale_while_zookeeper_is_away_and_then_catches_up(lone_storm):
    server = lone_storm.cluster.zookeeper
    nimbus = lone_storm.add_nimbus()
    mount = lone_storm.add_mount(command_timeout=1)
    server.stop()
    wait_equal(lambda: mount.cluster_info()["connection"], "stale")
    assert (mount.status("words"), mount.health("words")) == ("active", "unknown")
    refuse(mount, "kill words", errno.EROFS, "ZooKeeper.*nothing was done")

    mount.freeze()
    server.start()
    lone_storm.client = lone_storm.cluster.client()
    lone_storm.delete(f"storms/{WORDS}")
    lone_storm.put("storms/words-2-1", recorded("inactive.base"))
    mount.thaw()
    wait_equal(lambda: mount.health("words"), "starting")
    assert mount.info("words").items() >= {"id": "words-2-1", "status": "inactive"}.items()
    assert [event["event"] for event in mount.events()] == ["resync", "remove", "submit"]
    assert nimbus.commands == []


@pytest.mark.parametrize("verb, method, status", [("kill", "killTopologyWithOpts", "killed"),
                                                  ("rebalance", "rebalance", "rebalancing")])
def test_a_command_that_cannot_be_read_back_still_shows(lone_storm, verb, method, status):
    def accept_as_zookeeper_goes():
        server.stop()
        return recorded(f"{verb}.reply")

    server = lone_storm.cluster.zookeeper
    lone_storm.add_nimbus().answers[method] = accept_as_zookeeper_goes
    mount = lone_storm.add_mount(command_timeout=3)
    assert mount.control(f"{verb} words").endswith("accepted it, but this mount is stale")
    assert mount.status("words") == status

    mount.freeze()
    server.start()
    lone_storm.client = lone_storm.cluster.client()
    lone_storm.put(f"storms/{WORDS}", recorded(f"{status}.base"))
    mount.thaw()
    wait_equal(lambda: mount.cluster_info()["connection"], "connected")
    assert mount.info("words")["pending-secs"] != "-"
    assert [event["event"] for event in mount.events()] == [verb, "resync"]


def test_past_the_watch_limit_it_polls_and_can_still_reconnect(lone_storm):
    """Watches on all of these would not fit in the one packet that a reconnect has."""
    ids = [f"t{number:03}-{'9' * 2000}-1" for number in range(300)]
    for id in ids:
        lone_storm.put(f"storms/{id}", storm_base(id[:4]))
        lone_storm.put(f"assignments/{id}", recorded("rebalanced.assignment"))
    mount = lone_storm.add_mount(session_timeout=30)
    assert "can watch only" in mount.log()

    lone_storm.cluster.zookeeper.restart()
    wait_until(lambda: "connected again" in mount.log())
    lone_storm.client = lone_storm.cluster.client()
    for id in ids:
        lone_storm.put(f"storms/{id}", storm_base(id[:4], INACTIVE))
    wait_equal(lambda: mount.read("index").count(" inactive "), len(ids))
    stays(lambda: mount.cluster_info()["connection"] == "connected", 0.5)
