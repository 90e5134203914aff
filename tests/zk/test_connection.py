"""src/zk against a real server: each way in which the client library misleads its callers."""

import queue
import shlex
import signal
import subprocess

import pytest
from kazoo.exceptions import NoAuthError

from harness import BUILD, DEADLINE, in_background, wait_equal, wait_until

KIB = 1024


class Driver:
    def __init__(self, cluster, *settings, source=None, before=""):
        command = [str(BUILD / "tests/zk/driver"), source or cluster.source, "session-timeout=2",
                   *settings]
        self.log = cluster.folder / "driver.log"
        with self.log.open("a") as log:
            self.process = cluster.spawn(f"exec {before} {shlex.join(command)}",
                                         stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        self.notices = []
        self._answers = queue.Queue()
        in_background(self._listen)

    def _listen(self):
        for line in self.process.stdout:
            (self._answers.put if line[0] == "=" else self.notices.append)(line[2:-1])

    def __call__(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self._answers.get(timeout=DEADLINE)

    def session(self, other_than=0):
        """Waits until it is connected in a session other than that one."""
        return wait_until(lambda: {int(self("session"))} - {0, other_than}).pop()

    def close(self):
        self.process.stdin.close()
        assert self.process.wait(DEADLINE) == 0, self.log.read_text()


@pytest.fixture
def drive():
    """Starts drivers, which must all exit cleanly. Name it after the cluster's fixture."""
    drivers = []

    def start(*arguments, connected=True, **keywords):
        drivers.append(Driver(*arguments, **keywords))
        if connected:
            drivers[-1].session()
        return drivers[-1]

    yield start
    for driver in drivers:
        driver.close()


@pytest.fixture
def zk(cluster, drive):
    driver = drive(cluster)
    assert driver("commit create '' 0 0") == "ok"
    return driver


def fill(cluster, prefix, count):
    client = cluster.client()
    for first in range(0, count, 1000):
        batch = client.transaction()
        for number in range(first, min(first + 1000, count)):
            batch.create(f"{cluster.root}/{prefix}{number}", str(number).encode())
        batch.commit()


def test_data_is_whole_however_big_or_absent(cluster, zk):
    cluster.client().create(f"{cluster.root}/big", b"x" * 1000 * KIB)
    cluster.client().create(f"{cluster.root}/null", None)
    assert zk("get big") == f"ok size={1000 * KIB} version=0"
    assert zk("get null") == "ok size=0 version=0"
    assert zk("list ''") == "ok big null"


def test_thirty_thousand_nodes_come_back_in_order(cluster, zk):
    fill(cluster, "n", 29990)
    assert zk("many n 30000") == "ok right=29990"


@pytest.mark.parametrize("operation, answer", [
    ("create a 0 0", "exists"), ("set a 0 7", "bad-version"), ("check gone 0 0", "no-node"),
    ("delete '' 0 -1", "not-empty"),
])
def test_a_refused_commit_names_its_culprit_and_does_nothing(zk, operation, answer):
    assert zk(f"commit create a 1 0 create b 1 0 {operation} create c 1 0") == f"{answer} culprit=2"
    assert zk("list ''") == "ok"


@pytest.mark.parametrize("path", ["a/", "a//b", "a/.", "../a", "a\x01b"])
def test_an_invalid_path_does_not_abort(zk, path):
    assert zk(f"commit create fine 0 0 create '{path}' 0 0") == "failed culprit=1"
    assert zk(f"get '{path}'") == "failed"


def test_too_big_a_commit_is_refused_and_keeps_the_connection(zk):
    assert zk(f"commit create a {600 * KIB} 0 create b {600 * KIB} 0") == "too-big culprit=1"
    assert zk(f"commit create a {959 * KIB} 0") == "ok"
    assert zk.notices == ["connected"]


def test_watches_fire_once_with_the_callers_path_even_on_an_absent_node(cluster, zk):
    assert zk("get later watch") == "no-node"
    assert zk("list '' watch") == "ok"
    cluster.client().create(f"{cluster.root}/later")
    wait_equal(lambda: zk.notices, ["connected", "changed later", "children "])
    assert zk("commit set later 1 0") == "ok"
    assert zk("get later") == "ok size=1 version=1"
    assert len(zk.notices) == 3


def test_closing_ends_the_session_at_once(cluster, zk):
    assert zk("commit ephemeral mine 0 0") == "ok"
    client = cluster.client()
    assert client.exists(f"{cluster.root}/mine").ephemeralOwner == zk.session()
    zk.close()
    assert not client.exists(f"{cluster.root}/mine")


def test_a_secret_closes_every_node_and_outlasts_an_expired_session(cluster, drive):
    zk = drive(cluster, f"secret-file={cluster.use_secret()}", source=cluster.source + "/deep")
    assert zk("parents") == "ok"
    assert zk("commit create '' 0 0 ephemeral mine 0 0") == "ok"
    for path in ("", "/deep", "/deep/mine"):
        with pytest.raises(NoAuthError):
            cluster.client(anonymous=True).get(cluster.root + path)

    first, client = zk.session(), cluster.client()
    zk.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: not client.exists(f"{cluster.root}/deep/mine"))
    zk.process.send_signal(signal.SIGCONT)
    # Whichever it is, a multi on the expired handle must not abort.
    assert zk("commit create late 0 0") in ("lost", "away", "ok")
    zk.session(other_than=first)
    assert zk("commit ephemeral mine 0 0") == "ok"
    assert zk("is-open mine") == "closed"
    assert zk.log.read_text() == ""


def test_an_open_node_can_be_closed_and_a_wrong_password_is_denied(cluster, zk, drive):
    owner = drive(cluster, f"secret-file={cluster.use_secret('topofs:right')}")
    assert owner("is-open ''") == "open"
    assert owner("restrict ''") == "ok"
    assert owner("is-open ''") == "closed"
    stranger = drive(cluster, f"secret-file={cluster.use_secret('topofs:wrong')}")
    assert stranger("get ''") == zk("get ''") == "denied"


def test_a_server_that_comes_late_still_gets_the_secret(lone_cluster, drive):
    lone_cluster.zookeeper.stop()
    zk = drive(lone_cluster, f"secret-file={lone_cluster.use_secret()}", connected=False)
    assert zk("get ''") == zk("commit create '' 0 0") == "away"
    assert zk("many n 3") == "away right=0"
    lone_cluster.zookeeper.start()
    zk.session()
    assert zk("commit create '' 0 0") == "ok"
    assert zk("is-open ''") == "closed"
    assert zk.log.read_text() == ""


def test_a_frozen_server_loses_the_reply_and_later_calls_fail_at_once(lone_cluster, drive):
    zk = drive(lone_cluster)
    lone_cluster.zookeeper.freeze()
    assert zk("commit create '' 0 0") == "lost"
    assert zk("commit create '' 0 0") == zk("get ''") == "away"
    lone_cluster.zookeeper.thaw()
    zk.session()


def test_a_restart_keeps_the_session_and_its_watches(lone_cluster, drive):
    zk = drive(lone_cluster, "session-timeout=20")
    first = zk.session()
    assert zk("get '' watch") == "no-node"
    lone_cluster.zookeeper.restart()
    assert zk.session() == first
    lone_cluster.client().create(lone_cluster.root)
    wait_equal(lambda: zk.notices, ["connected", "disconnected", "connected", "changed "])


def test_watches_too_many_to_restore_cost_the_session_and_not_the_connection(lone_cluster, drive):
    zk = drive(lone_cluster, "session-timeout=20")
    assert zk("commit create '' 0 0") == "ok"
    prefix = "n" * 500
    fill(lone_cluster, prefix, 2500)
    assert zk(f"many {prefix} 2500 watch") == "ok right=2500"
    first = zk.session()
    lone_cluster.zookeeper.restart()
    zk.session(other_than=first)
    assert zk("get ''") == "ok size=0 version=0"


def test_threads_call_on_through_a_wipe_and_a_restore(lone_cluster, drive):
    zk = drive(lone_cluster)

    def commit_some():
        before = int(zk("hammer"))
        wait_until(lambda: int(zk("hammer")) > before + 200)

    commit_some()
    lone_cluster.zookeeper.back_up()
    for disaster in (lone_cluster.zookeeper.restore, lone_cluster.zookeeper.wipe):
        commit_some()
        session = zk.session()
        disaster()
        zk.session(other_than=session)
    commit_some()


@pytest.mark.root
def test_a_name_is_looked_up_until_it_resolves_and_again_when_it_moves(cluster, drive):
    hosts, switch = cluster.folder / "hosts", cluster.folder / "nsswitch.conf"
    hosts.write_text("")
    switch.write_text("hosts: files\n")
    private_names = (f"unshare --mount sh -c 'mount --bind {hosts} /etc/hosts && "
                     f"mount --bind {switch} /etc/nsswitch.conf && exec \"$@\"' -")
    zk = drive(cluster, source=f"zk.test:{cluster.zookeeper.port}", before=private_names,
               connected=False)
    wait_until(lambda: "no host of zk.test" in zk.log.read_text())
    assert zk("get /") == "away"
    hosts.write_text("127.0.0.2 zk.test\n")
    wait_until(lambda: len(cluster.run(f"ls /proc/{zk.process.pid}/task").stdout.split()) >= 4,
               "the library's threads")
    hosts.write_text("127.0.0.1 zk.test\n")
    zk.session()
