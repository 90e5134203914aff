"""The keeper's checks, its stop-delay, and what takes a running worker out of `endpoints`."""

import itertools
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import is_alive, spec, stays, wait_equal, wait_until
from harness.logs import MARKER, Follower
from harness.processes import parent_of, with_variable
from harness.scheduler import wait_dead

NUMBERS = itertools.count()

# Answers as the file `mode` says, and adds a line to `requests` for each connection.
SERVER = r"""#!/usr/bin/python3 -S
import os, signal, socket, sys, time
folder, host = os.environ["SHARED"], (sys.argv + ["127.0.0.1"])[1]

def note(name, text):
    with open(f"{folder}/{name}", "a") as file:
        file.write(f"{text}\n")

def on_term(*_):
    listener.close()
    note("stopped", time.monotonic())
    while os.path.exists(f"{folder}/linger"):
        time.sleep(0.01)
    os._exit(0)

def answer(client):
    note("requests", repr(client.recv(4096)))
    mode = open(f"{folder}/mode").read()
    if mode == "silent":
        client.recv(1)
    elif mode == "garbage":
        client.sendall(b"SSH-2.0-secret\r\n")
    elif mode == "hints":
        while True:
            client.sendall(b"HTTP/1.1 103 Early Hints\r\n\r\n")
    elif mode in ("endless", "trickle"):
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            client.sendall(b"x" * (65536 if mode == "endless" else 1))
            time.sleep(0 if mode == "endless" else 0.01)
    elif mode != "close":
        for part in b"HTTP/1.1 100 Continue\r\n\r\nHT", f"TP/1.0 {mode} X\r\n".encode(), b"\r\nok":
            client.sendall(part)
            time.sleep(0.002)

listener = socket.create_server((host, int(os.environ["TOPOFS_PORT"])),
                                family=socket.AF_INET6 if ":" in host else socket.AF_INET)
signal.signal(signal.SIGTERM, on_term)
while True:
    with listener.accept()[0] as client:
        try:
            answer(client)
        except OSError as error:
            note("errors", error)
"""


class Service:
    """A topology of one worker, which shares a folder with the test."""

    def __init__(self, mount, node):
        self.mount, self.node = mount, node
        self.name = f"service{next(NUMBERS)}"
        self.folder = mount.cluster.make_folder(self.name)
        self.put("mode", "200")

    def put(self, name, text=""):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").chmod(0o666)
        (self.folder / "draft").rename(self.folder / name)

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def wait_for_more(self, name, count):
        wanted = len(self.lines(name)) + count
        wait_until(lambda: len(self.lines(name)) >= wanted)

    def submit(self, command="./server", files=None, **keys):
        keys = {"heartbeat": "http /health", "check_interval": 0.05, **keys}
        self.mount.submit(self.name, spec(command, env={"SHARED": self.folder}, **keys),
                          {"server": SERVER, **(files or {})})

    def run(self, *command, **keys):
        self.submit(*command, **keys)
        return int(self.wait_for(state="running")["pid"])

    def control(self, command):
        self.mount.control(command, f"topologies/{self.name}")

    def beat(self):
        return (self.mount.heartbeat(self.name) or [{}])[0]

    def wait_for(self, **wanted):
        wait_equal(lambda: {key: self.beat().get(key) for key in wanted}, wanted)
        return self.beat()

    def port(self):
        return wait_until(lambda: self.mount.assignment(self.name))[0]["port"]

    def reason(self):
        return self.mount.json(f"topologies/{self.name}/info.json").get("reason") or ""

    def events(self, name):
        return self.mount.events(topology=self.name, event=name)

    def metric(self, name):
        start = f'topofs_{name}{{topology="{self.name}"}} '
        [line] = [line for line in self.mount.read("metrics").split("\n") if line.startswith(start)]
        return int(line.removeprefix(start))

    def endpoints(self):
        return self.mount.read(f"topologies/{self.name}/endpoints").split()

    def log(self):
        return self.mount.read(f"topologies/{self.name}/logs/0")

    def pids(self):
        """Of the worker and its checks."""
        return list(with_variable(f"SHARED={self.folder}\0"))


@pytest.fixture(scope="module")
def daemons(shared_cluster):
    return shared_cluster.add_mount(), shared_cluster.add_supervisor()


@pytest.fixture
def service(daemons):
    service = Service(*daemons)
    yield service
    if service.name in service.mount.list("topologies"):
        service.control("kill 0")
    wait_equal(service.node.keeper_pids, [])
    assert service.pids() == []


def test_a_worker_is_listed_while_it_passes(service):
    service.put("mode", "503")
    service.submit(heartbeat="http /health?token=secret")
    address = f"127.0.0.1:{service.port()}"
    service.wait_for(state="starting", message=f"{address} answered with status 503")
    assert service.endpoints() == []
    assert service.lines("requests")[0].startswith(
        rf"b'GET /health?token=secret HTTP/1.1\r\nHost: {address}\r\n")

    service.put("mode", "302")
    pid = service.wait_for(state="running", message="-")["pid"]
    assert service.endpoints() == [address]

    service.put("mode", "404")
    miss = f"{address} answered with status 404"
    service.wait_for(state="unready", message=miss)
    assert (service.endpoints(), service.metric("workers_unready")) == ([], 1)
    assert service.reason() == f"check-failing: worker 0 on node1: {miss}"
    assert wait_until(lambda: service.events("worker-unready"))[0]["message"] == miss

    service.put("mode", "200")
    service.wait_for(state="running", message="-", pid=pid, restarts="0")
    assert (service.endpoints(), service.metric("workers_unready")) == ([address], 0)
    wait_until(lambda: service.events("worker-ready"))
    assert f"pid {pid} misses its check: {miss}" in service.log()
    assert f"pid {pid} passes its check again" in service.log()


def test_it_takes_two_misses_in_a_row(service):
    service.put("plan", "0\n1\n0\n1\n0\n1\n2\n")
    service.submit("sleep 1000", check_interval=0.01, check_timeout=30, heartbeat=(
        "exec cd $SHARED; echo >> checks; exit $(head -n $(wc -l < checks) plan | tail -1)"))
    service.wait_for(state="unready", message="the check command gave exit=2")
    assert service.log().count("misses its check") == 1


def test_tcp_passes_while_the_port_is_open(service):
    service.put("mode", "500")
    service.put("linger")
    pid = service.run(heartbeat="tcp")
    assert wait_until(lambda: service.lines("requests"))[0] == "b''"
    os.kill(pid, signal.SIGTERM)
    service.wait_for(state="unready", pid=str(pid))
    (service.folder / "linger").unlink()


def test_a_topology_has_its_own_launch_timeout(service):
    service.submit("sleep 1000", heartbeat="tcp", launch_timeout=0.3)
    wait_until(lambda: service.reason().startswith(
        "launch-timeout: worker 0 was not running after 0.3s"))


def test_an_answer_is_read_to_its_end(service):
    service.run(check_interval=0.3)
    service.wait_for_more("requests", 1)
    assert service.lines("errors") == []


@pytest.mark.parametrize("mode, cause", [
    ("silent", "gave no answer within 0.5s"),
    ("garbage", "answered with something other than plain HTTP/1"),
    ("close", "closed the connection without an answer"),
    ("hints", "sent 32K with no final status"),
])
def test_an_answer_without_a_status_misses(service, mode, cause):
    service.put("mode", mode)
    service.submit(check_timeout=0.5 if mode == "silent" else 10)
    service.wait_for(state="starting", message=f"127.0.0.1:{service.port()} {cause}")


@pytest.mark.parametrize("mode", ["endless", "trickle"])
def test_the_status_alone_decides(service, mode):
    """kubernetes#122948: a 200, and then a body that never ends."""
    service.put("mode", mode)
    service.run(check_interval=600, check_timeout=600)
    wait_until(lambda: service.lines("errors"), "the keeper to hang up")
    assert service.beat()["state"] == "running"


@pytest.mark.parametrize("heartbeat", ["tcp", "http /"])
def test_a_worker_on_another_address_misses(service, heartbeat):
    """nomad#1574."""
    service.submit("./server 127.0.0.2", heartbeat=heartbeat, launch_timeout=600)
    port = service.port()
    wait_until(lambda: f"0200007F:{int(port):04X}" in Path("/proc/net/tcp").read_text())
    service.wait_for(message=f"127.0.0.1:{port} takes no connection: Connection refused")
    stays(lambda: service.beat()["state"] == "starting", 0.2)


def test_misses_end_in_a_restart(service):
    pid = service.run(watchdog=0.3)
    service.put("mode", "500")
    error = wait_until(lambda: service.mount.errors(service.name))[0]
    assert error["exit"] == "check"
    assert error["output"] == f"topofs: 127.0.0.1:{service.port()} answered with status 500"
    wait_until(lambda: len(service.mount.errors(service.name)) > 1, "the end of the next run too")
    service.put("mode", "200")
    assert int(service.wait_for(state="running")["pid"]) != pid


def test_no_check_is_made_during_a_stop(service):
    """kubernetes#52817: the worker closes its port on SIGTERM, and exits slowly."""
    service.put("linger")
    pid = service.run(watchdog=0.2, stop_timeout=60, stop_delay=0.3)
    service.wait_for_more("requests", 1)
    service.control("restart 0")
    wait_until(lambda: service.lines("stopped"))
    stays(lambda: is_alive(pid), 0.5)
    assert "misses" not in service.log()
    (service.folder / "linger").unlink()
    wait_until(lambda: service.beat()["state"] == "running" and service.beat()["pid"] != str(pid))
    assert service.mount.errors(service.name) == []
    assert service.events("worker-unready") == []


def test_checks_wait_while_it_is_paused_by_a_signal(service):
    pid = service.run(pause_signal="STOP", resume_signal="CONT", check_timeout=0.3, watchdog=0.1)
    service.control("deactivate")
    stays(lambda: service.beat()["state"] == "running", 1)
    service.control("activate")
    wait_until(service.endpoints)
    service.wait_for_more("requests", 2)
    service.wait_for(state="running", pid=str(pid), restarts="0")


def test_a_stop_waits_for_its_delay_and_sends_its_signal(service):
    service.run("trap 'echo QUIT > $SHARED/stopped; exit' QUIT; : > $SHARED/up; sleep 1000 & wait",
                heartbeat="exec test -e $SHARED/up", stop_signal="QUIT", stop_delay=1,
                stop_timeout=0.5)
    asked = time.monotonic()
    service.control("scale 0")
    assert service.endpoints() == []
    wait_equal(lambda: service.lines("stopped"), ["QUIT"])
    assert time.monotonic() - asked >= 1


def test_a_run_that_was_never_ready_stops_at_once(service):
    service.submit("sleep 1000", heartbeat="tcp", stop_delay=600)
    wait_until(service.node.worker_pids)
    service.control("scale 0")
    wait_equal(service.node.worker_pids, [])


def test_a_worker_withdraws_through_sd_notify(service):
    os.mkfifo(service.folder / "say")
    (service.folder / "say").chmod(0o666)
    service.submit("exec <> $SHARED/say; while read -r line; do systemd-notify $line; done",
                   heartbeat="notify")
    with open(service.folder / "say", "w", buffering=1) as say:
        for line, count in [("READY=1", 1), ("RELOADING=1", 0), ("READY=1", 1), ("STOPPING=1", 0)]:
            print(line, file=say)
            wait_equal(lambda: len(service.endpoints()), count)
            assert service.beat()["state"] == "running"


def test_an_exec_check_runs_as_the_worker_does(service):
    facts = 'echo "$(id) $PWD $TOKEN $TOPOFS_PORT ; # $(umask)"'
    service.run(f"{facts} > $SHARED/worker; exec sleep 1000", directory="sub", env_file="secrets",
                heartbeat=f"exec test -s $SHARED/worker && {facts} >> $SHARED/check",
                files={"sub/secrets": "TOKEN=hunter2\n"})
    assert service.lines("check")[0] == service.lines("worker")[0]
    assert "/sub hunter2 " in service.lines("check")[0]


def test_what_a_check_says_stays_text_and_its_errors_stay_private(service):
    service.run("sleep 1000", heartbeat=r"""exec test -e $SHARED/miss || exit 0; """
                r"""printf 'a" b=\033[2J\377 %%s\nsecond line\n'; """
                r"""printf 'password\n--- topofs forged' >&2; exit 3""")
    service.put("miss")
    miss = 'the check command gave exit=3: a" b=\x1b[2J\ufffd %s'
    service.wait_for(message=miss)
    assert wait_until(lambda: service.events("worker-unready"))[0]["message"] == miss
    assert service.reason().endswith(miss)
    own = [f"topologies/{service.name}/{name}" for name in ("heartbeat", "info", "info.json")]
    for name in "index", "events", "metrics", *own:
        assert not re.search("\x1b|password|second line", service.mount.read(name)), name
    assert "[2J" not in service.mount.read("metrics")
    assert "\x1b" not in service.log()
    assert r"; stderr: password\n--- topofs forged ---" in service.log()


@pytest.mark.parametrize("status, state", [(0, "running"), (1, "unready")])
def test_the_same_result_changes_no_report(service, status, state):
    service.put("status", "0")
    service.run("sleep 1000", stable_after=0, check_interval=0.02,
                heartbeat="exec date +%N | tee -a $SHARED/checks; exit $(cat $SHARED/status)")
    service.put("status", str(status))
    before = service.wait_for(state=state)
    service.wait_for_more("checks", 20)
    assert service.beat().get("message") == before.get("message")
    assert service.log().count("misses its check") == status


def test_two_keepers_share_a_log_in_a_surge(service):
    def talker(name):
        return ("until test -e $SHARED/talk; do sleep 0.01; done; "
                f"for n in $(seq 30); do printf '{name} '; sleep 0.005; echo $n; done")

    keys = {"heartbeat": "exec true", "max_surge": 1}
    old = service.run(talker("old"), stop_delay=600, **keys)
    follower = Follower(service.mount, logs=f"topologies/{service.name}/logs/0")
    service.mount.apply(service.name, spec(talker("new") + "; exec sleep 1000",
                                           env={"SHARED": service.folder}, **keys))
    wait_until(lambda: service.beat()["pid"] != str(old))
    # Once the old worker has had the word `stop`, its exit only ends the delay.
    wait_until(lambda: "state=stopping" in service.mount.read("supervisors/node1/workers"))
    service.put("talk")
    follower.wait_for("new 30\n")
    follower.wait_for(f"pid {old} stopped, exit=0")
    follower.process.kill()
    follower.process.wait()
    for text in follower.text(), service.log():
        lines = [line for line in text.splitlines() if not MARKER.fullmatch(line)]
        assert sorted(lines, key=lambda line: line[:3]) == [
            f"{name} {n}" for name in ("new", "old") for n in range(1, 31)]
    assert service.mount.errors(service.name) == []


DAEMONISE = "(setsid env -i sleep 1000 & echo $! >> $SHARED/daemons)"


@pytest.mark.parametrize("rest, state", [
    ("true", "running"), ("sleep 1000", "starting"), ("yes", "starting"), ("yes >&2", "starting")])
def test_a_check_leaves_no_process_and_spares_the_workers(service, rest, state):
    service.submit("(setsid sleep 1000 & echo $! > $SHARED/own); exec sleep 1000",
                   heartbeat=f"exec {DAEMONISE}; {rest}", check_timeout=0.2 + 9 * (rest == "true"))
    service.wait_for_more("daemons", 3)
    assert not any(is_alive(int(pid)) for pid in service.lines("daemons")[:-1])
    assert is_alive(int(wait_until(lambda: service.lines("own"))[0]))
    service.wait_for(state=state, restarts="0", message="-" if rest == "true"
                     else "the check command did not end within 0.2s")
    service.control("kill 0")
    wait_equal(service.node.keeper_pids, [])
    assert not any(is_alive(int(pid)) for pid in service.lines("daemons"))


def test_a_check_dies_with_its_parent(service):
    service.submit("sleep 1000", check_interval=600, check_timeout=600, heartbeat=(
        "exec test -e $SHARED/pids && exit 0; sleep 1000 & echo $PPID $$ $! > $SHARED/pids; wait"))
    parent, *check = map(int, wait_until(lambda: service.lines("pids"))[0].split())
    wait_until(lambda: "poll" in Path(f"/proc/{parent}/wchan").read_text())
    os.kill(parent, signal.SIGKILL)
    wait_dead(check)
    service.wait_for(state="running", restarts="0")


def test_a_check_dies_with_its_keeper(cluster, mount):
    service = Service(mount, cluster.supervisors[0])
    service.submit("sleep 1000", heartbeat=f"exec {DAEMONISE}; sleep 1000", check_timeout=600)
    daemon = int(wait_until(lambda: service.lines("daemons"))[0])
    worker = int(wait_until(lambda: service.beat().get("pid", "").strip("-")))
    assert service.node.worker_pids() == [worker]
    service.node.stop()
    os.kill(parent_of(worker), signal.SIGKILL)
    wait_until(lambda: not is_alive(daemon))
    wait_equal(service.pids, [worker])


def test_checks_outlive_the_supervisor_and_follow_its_address(cluster):
    mount = cluster.add_mount(heartbeat_timeout=60)
    service = Service(mount, cluster.add_supervisor(host="localhost"))
    pid = service.run(watchdog=1)
    service.node.kill()
    service.put("mode", "500")
    wait_until(lambda: not is_alive(pid), "the keeper to restart it")
    service.put("mode", "200")
    service.node.start(wait=False)
    service.wait_for(state="running")
    assert wait_until(lambda: mount.errors(service.name))[0]["exit"] == "check"

    service.node.restart(host="127.0.0.2")
    service.wait_for(message=f"127.0.0.2:{service.port()} takes no connection: Connection refused")


def test_an_ipv6_address_is_checked(cluster):
    service = Service(cluster.add_mount(), cluster.add_supervisor(host="::1"))
    service.run("./server ::1")
    assert service.endpoints() == [f"[::1]:{service.port()}"]
    assert rf"Host: [::1]:{service.port()}\r\n" in service.lines("requests")[0]


def with_hosts_file(cluster, hosts):
    """Starts a supervisor, named "web1", that looks names up in that file alone."""
    switch = cluster.folder / "nsswitch.conf"
    switch.write_text("passwd: files\ngroup: files\nhosts: files\n")
    script = 'mount --bind "$0" /etc/hosts && mount --bind "$1" /etc/nsswitch.conf && shift && '
    return cluster.add_supervisor(host="web1", prefix=[
        "unshare", "--mount", "sh", "-c", script + 'exec "$@"', str(hosts), str(switch)])


@pytest.mark.root
def test_a_name_keeps_its_addresses_while_it_cannot_be_looked_up(cluster):
    hosts = cluster.folder / "hosts"
    hosts.write_text("")
    service = Service(cluster.add_mount(), with_hosts_file(cluster, hosts))
    service.submit()
    address = f"web1:{service.port()}"
    service.wait_for(message=f"{address} cannot be looked up: Name or service not known")
    hosts.write_text("::1 web1\n127.0.0.1 web1\n")
    service.wait_for(state="running")

    hosts.write_text("")
    service.put("mode", "500")
    assert "127.0.0.1" in service.wait_for(state="unready")["message"]
    service.wait_for_more("requests", 25)
    service.put("mode", "200")
    service.wait_for(state="running")


@pytest.mark.root
def test_a_look_up_that_hangs_stalls_nothing(cluster):
    os.mkfifo(cluster.folder / "hosts")
    service = Service(cluster.add_mount(), with_hosts_file(cluster, cluster.folder / "hosts"))
    service.submit(check_timeout=0.1, stop_timeout=600, stop_signal="USR1")
    service.wait_for(message=f"web1:{service.port()} could not be looked up within 0.1s")
    service.control("kill 0")
    wait_equal(service.node.keeper_pids, [])
