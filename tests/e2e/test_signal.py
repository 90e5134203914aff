"""The verb `signal`, with real workers."""

import os
import signal

from harness import spec, wait_equal, wait_until
from harness.scheduler import all_alive, pids, refusal, role, run_healthy, wait_dead
from harness.service import Service

# Python, unlike a shell, notes each of several real-time signals that come together.
WORKER = """#!/usr/bin/python3
import os, signal
wanted = {signal.SIGHUP, signal.SIGUSR1, 40, 41}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
with open(f"{os.environ['NOTES']}/{os.getpid()}", "w", buffering=1) as notes:
    while True:
        print(int(signal.sigwait(wanted)), file=notes)
"""


class Listeners:
    """A topology `web`, whose workers note the signals that they get."""

    def __init__(self, cluster, workers=1):
        self.mount = cluster.add_mount(heartbeat_timeout=60)
        self.node = cluster.add_supervisor()
        self.notes = cluster.make_folder("notes")
        ini = spec("./run", workers=workers, env={"NOTES": self.notes})
        self.pids = run_healthy(self.mount, "web", ini, {"run": WORKER})
        wait_equal(self.heard, [[]] * workers)

    def heard(self):
        return [list(map(int, (self.notes / str(pid)).read_text().split())) for pid in self.pids]


def test_it_reaches_one_worker_or_all(cluster):
    web = Listeners(cluster, workers=2)
    assert web.mount.control("signal web sighup").endswith("sending signal HUP to 2 processes")
    wait_equal(web.heard, [[1], [1]])
    assert "signal 40 to 2 processes" in web.mount.control("signal web 40 --dry-run")
    web.mount.control("signal USR1 1 --reason rotate", "topologies/web")
    wait_equal(web.heard, [[1], [1, 10]])
    # A signal that was sent in error would have come before this one.
    for _ in range(3):
        web.mount.control("signal web 41")
    wait_equal(web.heard, [[1, 41, 41, 41], [1, 10, 41, 41, 41]])

    event = web.mount.events(event="signal")[1]
    assert [event[key] for key in ("signal", "worker", "processes", "reason")] == [
        "USR1", "1", "1", "rotate"]
    assert len(web.mount.events(event="signal")) == 5 and pids(web.mount, "web") == web.pids
    for command, code, words in [("signal web HUP 2", "EINVAL", "web has no worker 2"),
                                 ("signal web HUP 2 --dry-run", "EINVAL", "web has no worker 2"),
                                 ("signal web HUB", "EINVAL", '"HUB" is not a signal'),
                                 ("signal db HUP", "ENOENT", "no topology is named db")]:
        found_code, outcome = refusal(web.mount, command)
        assert found_code == code and words in outcome


def test_it_is_sent_once_through_restarts_and_a_failover(cluster):
    web = Listeners(cluster)
    standby = cluster.add_mount(heartbeat_timeout=60)
    web.node.stop()
    web.mount.control("signal web 40")
    web.mount.stop()
    wait_equal(lambda: role(standby), "leader")
    # With no leader to take it out, the signal stays in the orders that each start reads.
    standby.stop()
    web.node.start()
    wait_equal(web.heard, [[40]])
    web.node.kill()
    joins = web.node.log().count("joined")
    web.node.start()
    wait_until(lambda: web.node.log().count("joined") > joins)

    standby.start()
    standby.control("signal web 41")
    wait_equal(web.heard, [[40, 41]])


def test_a_later_process_does_not_get_it(cluster):
    web = Listeners(cluster)
    web.node.stop()
    web.mount.control("signal web KILL")
    os.kill(web.pids[0], signal.SIGKILL)
    later = wait_until(lambda: [pid for pid in web.node.worker_pids() if pid not in web.pids])
    web.node.start()
    wait_until(lambda: "dropped signal KILL" in web.node.log())
    wait_equal(lambda: pids(web.mount, "web"), later)
    assert all_alive(later)


def test_a_replacement_that_has_started_gets_it_too(cluster):
    web = Service(cluster, slots=(2,), workers=1, max_surge=1)
    web.apply("two")
    wait_equal(web.processes, ["0:one", "0:two"])
    both = web.nodes[0].worker_pids()
    wait_until(lambda: web.mount.control("signal web KILL 0 --dry-run").endswith("2 processes"))
    web.mount.control("signal web KILL 0")
    wait_dead(both)
