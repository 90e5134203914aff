"""A cluster that release 1 made goes from one release to the other while it works."""

import os
import signal
from pathlib import Path

import pytest

from harness import is_alive, spec, wait_equal
from harness.scheduler import catch_up, hosts, pids, role, run_healthy, wait_at_rest, wait_dead
from releases import (NEW, OLD, PATIENT, build_of, move_to_format_2, running, stored_format,
                      switch_all, switch_mount, switch_supervisor, wait_specs_rewritten)

# Worker N is ready once its gate has a file N.
GATED = ('until [ -e "$GATE/$TOPOFS_WORKER" ]; do sleep 0.1; done; '
         "systemd-notify --ready; exec sleep 1000")
SAY = {"run": "#!/bin/sh\ncat data\nexec sleep 1000\n"}
MISHAPS = {"worker-exit", "supervisor-lost", "rollout-failed", "repair", "resync"}


def wait_pids(mount, name, wanted):
    wait_equal(lambda: [beat["pid"] for beat in mount.heartbeat(name)], list(map(str, wanted)))


class Gate:
    def __init__(self, cluster, name):
        self.folder = cluster.make_folder(name)

    def ini(self, workers):
        return spec(GATED, heartbeat="notify", watchdog="1h", workers=workers,
                    env={"GATE": self.folder})

    def open(self, workers):
        for worker in workers:
            (self.folder / str(worker)).touch()

    def close(self):
        for file in self.folder.iterdir():
            file.unlink()


class BusyCluster:
    """`web` is being deployed, `mover` drained and `doomed` killed, and `steady` just runs.

    The deploy and the drain each wait for one worker, and go on to the next at `advance`.
    """

    WORKERS = 8

    def __init__(self, cluster):
        self.cluster = cluster
        self.client = cluster.client()
        self.mounts = [cluster.add_mount(build=OLD, observer=observer, **PATIENT)
                       for observer in (False, False, True)]
        self.mount = self.mounts[-1]
        leader = self.mounts[0]
        self.step = 0
        self.reasons = []

        first, self.deploy_gate, self.drain_gate = (
            Gate(cluster, name) for name in ("first", "second", "mover"))
        first.open(range(self.WORKERS))
        self.drain_gate.open(range(self.WORKERS))
        self.leaving = cluster.add_supervisor("leaving", slots=self.WORKERS, build=OLD)
        run_healthy(leader, "mover", self.drain_gate.ini(self.WORKERS))
        for name in ("node1", "node2"):
            cluster.add_supervisor(name, slots=16, build=OLD)
        run_healthy(leader, "web", first.ini(self.WORKERS))
        run_healthy(leader, "doomed", spec(workers=2))
        run_healthy(leader, "steady", spec("./run", workers=2, executors={"count": 4}),
                    {**SAY, "data": "steady at work\n"})

        self.drain_gate.close()
        self.before = self.processes()
        self.mount.apply("web", self.deploy_gate.ini(self.WORKERS))
        self.mount.control("kill doomed 1h")
        self.mount.control("drain leaving 0")
        self.await_step()

    def processes(self):
        return {(variables["TOPOFS_TOPOLOGY"], int(variables["TOPOFS_WORKER"])): pid
                for node in self.cluster.supervisors for pid, variables in node.workers().items()}

    def await_step(self):
        """Only the two workers whose turn it is may have new pids."""
        due = {("web", self.step), ("mover", self.step)}

        def replaced():
            now = self.processes()
            return {key for key, pid in self.before.items() if now.get(key) != pid}, len(now)

        wait_equal(replaced, (due, len(self.before)))
        self.before = self.processes()

    def advance(self):
        self.deploy_gate.open([self.step])
        self.drain_gate.open([self.step])
        self.step += 1
        self.await_step()

    def check(self, reason):
        """Every mount takes a command, and shows all three still under way."""
        for mount in self.mounts:
            self.reasons.append(f"{reason}, through {mount.name}")
            mount.control(f'activate steady --reason "{self.reasons[-1]}"')
            assert mount.info("web")["rollout"] == "running"
            assert mount.info("doomed")["pending"] == "remove"
            assert mount.read("supervisors/leaving/status") == "draining\n"
            wait_pids(mount, "steady", [self.before["steady", worker] for worker in (0, 1)])
        assert self.processes() == self.before

    def switch_mounts(self, build):
        for mount in self.mounts:
            switch_mount(mount, build)
            self.check(f"step {self.step}, after {mount.name}")
        self.advance()

    def switch_supervisors(self, build):
        for node in self.cluster.supervisors:
            switch_supervisor(node, build, self.client)
            self.check(f"step {self.step}, after {node.id}")
        assert "steady at work\n" in self.mount.read("topologies/steady/logs/0")
        self.advance()


@pytest.mark.timeout(300)
def test_up_down_up_and_on_to_format_2_with_a_deploy_a_kill_and_a_drain_under_way(cluster):
    busy = BusyCluster(cluster)
    mount = busy.mount
    first_events = mount.events()
    first_versions = mount.records("topologies/web/versions")

    # These orders put each release's leader over the other's supervisors.
    busy.switch_mounts(NEW)
    busy.switch_supervisors(NEW)
    busy.switch_mounts(OLD)
    busy.switch_supervisors(OLD)
    busy.switch_supervisors(NEW)
    busy.switch_mounts(NEW)
    assert stored_format(cluster, busy.client) == 1

    move_to_format_2(mount)
    busy.check("in format 2")
    wait_specs_rewritten(cluster, busy.client)
    busy.advance()
    next(each for each in busy.mounts if role(each) == "leader").restart()
    busy.check("under a second leader of format 2")

    busy.deploy_gate.open([busy.step])
    busy.drain_gate.open([busy.step])
    mount.wait("web", "deployed")
    mount.wait_supervisor("leaving", "drained")
    mount.wait("mover", "healthy")
    assert "leaving" not in hosts(mount, "mover") and busy.leaving.worker_pids() == []
    # Each new leader starts the wait again, so the test cannot choose one that ends just now.
    mount.control("kill doomed 0.5")
    mount.wait("doomed", "removed")
    wait_equal(busy.processes, {key: pid for key, pid in busy.before.items() if key[0] != "doomed"})

    fresh = cluster.add_mount(observer=True)
    audit = fresh.records("audit")
    assert [(event["event"], event["topology"]) for event in audit
            if event["event"] != "activate"] == [
        ("submit", "mover"), ("submit", "web"), ("submit", "doomed"), ("submit", "steady"),
        ("apply", "web"), ("kill", "doomed"), ("drain", "-"), ("upgrade-format", "-"),
        ("kill", "doomed"), ("remove", "doomed")]
    assert [event["reason"] for event in audit if event["event"] == "activate"] == busy.reasons
    for each in busy.mounts:
        catch_up(each, fresh)
        assert each.records("audit") == audit
        assert [event for event in each.events() if event["event"] in MISHAPS] == []
        wait_equal(lambda: each.records("topologies/web/versions"),
                   [{**version, "rollout": "done"} for version in first_versions])
    events = fresh.events()
    assert [int(event["seq"]) for event in events] == list(range(1, len(events) + 1))
    assert events[:len(first_events)] == first_events


def test_the_waits_that_release_1_began_end_by_themselves_in_format_2(cluster):
    mount = cluster.add_mount(build=OLD, **PATIENT)
    cluster.add_supervisor()
    doomed = run_healthy(mount, "doomed", spec())
    run_healthy(mount, "web", spec())
    mount.control("kill doomed 8\nrebalance web 8 -n 2")
    switch_mount(mount, NEW)
    move_to_format_2(mount)

    mount.wait("doomed", "removed")
    wait_dead(doomed)
    wait_equal(lambda: (mount.status("web"), len(running(cluster))), ("active", 2))
    order = [event["event"] for event in mount.events()]
    assert order.index("upgrade-format") < min(map(order.index, ("remove", "do-rebalance")))


@pytest.fixture(params=[(OLD, NEW), (NEW, OLD)], ids=["old keepers", "new keepers"])
def adopted(request, cluster):
    """A supervisor with two keepers of the other release, whose workers log their signals."""
    starter, adopter = request.param
    mount = cluster.add_mount(build=OLD, **PATIENT)
    node = cluster.add_supervisor(build=starter)
    script = """#!/bin/sh
        note() { echo "$1" >> "$NOTES/$TOPOFS_WORKER"; }
        trap 'note paused' USR1; trap 'note resumed' USR2; trap 'note stopped; exit' TERM
        systemd-notify --ready
        while :; do sleep 1000 & wait; done"""
    before = run_healthy(mount, "web", spec(
        "./run", workers=2, heartbeat="notify", watchdog="1h", pause_signal="USR1",
        resume_signal="USR2", env={"NOTES": cluster.make_folder("notes")}), {"run": script})
    keepers = node.keeper_pids()
    switch_supervisor(node, adopter, cluster.client())
    assert [build_of(pid) for pid in keepers] == [starter] * 2
    wait_pids(mount, "web", before)
    return mount, node, before, keepers


def notes(cluster):
    return [(cluster.folder / f"notes/{worker}").read_text().split() for worker in (0, 1)]


def test_an_adopted_keeper_pauses_resumes_and_stops(cluster, adopted):
    mount, node, before, keepers = adopted
    mount.control("deactivate web")
    wait_equal(lambda: notes(cluster), [["paused"]] * 2)
    mount.control("activate web")
    wait_equal(lambda: notes(cluster), [["paused", "resumed"]] * 2)
    assert node.worker_pids() == sorted(before)

    mount.control("kill web 0")
    wait_dead(before + keepers)
    assert [lines[-1] for lines in notes(cluster)] == ["stopped"] * 2
    wait_equal(lambda: list(node.state_dir.glob("topologies/*")), [])


def test_an_adopted_keeper_restarts_its_worker_and_reports_the_exit(adopted):
    mount, node, before, keepers = adopted
    os.kill(before[0], signal.SIGKILL)
    wait_equal(lambda: [error["exit"] for error in mount.errors("web")], ["SIGKILL"])
    wait_equal(lambda: mount.heartbeat("web")[0]["restarts"], "1")
    mount.wait("web", "healthy")
    assert node.keeper_pids() == keepers and pids(mount, "web")[1] == before[1]


def test_the_worker_of_an_adopted_keeper_that_dies_is_replaced(adopted):
    mount, node, before, keepers = adopted
    os.kill(keepers[0], signal.SIGKILL)
    wait_equal(lambda: [error["exit"] for error in mount.errors("web")], ["keeper"])
    wait_equal(lambda: (sorted(map(is_alive, before)), len(node.worker_pids())), ([False, True], 2))
    mount.wait("web", "healthy")


def test_stop_workers_stops_the_other_release_s_keepers(cluster, adopted):
    _, node, before, keepers = adopted
    node.stop()
    cluster.run(f"'{node.build}/topofs-supervisor' --stop-workers -o state-dir={node.state_dir}")
    wait_dead(before + keepers)
    assert notes(cluster) == [["stopped"]] * 2


# Between them: a folder and a lone file, defaults, and text that a parser might tidy.
ENTRIES = {
    "folder": (spec("./run", workers=2, executors={"count": 4}, tasks={"count": 8}),
               {**SAY, "data": "one\n", "lib/b": bytes(range(256)), "lib/a": "", "Z é": "z"}),
    "bare": ("# no section\r\ncommand = sleep 1000 # kept\r\n\r\nready-after=50ms ; dropped\r\n"
             "stable-after = 0.3\r\n[env]\r\nB = \"é\"\r\nA = $B", None),
}


def test_applying_again_what_release_1_stored_restarts_nobody(cluster):
    client = cluster.client()
    mount = cluster.add_mount(build=OLD, **PATIENT)
    cluster.add_supervisor(build=OLD)
    for name, entry in ENTRIES.items():
        run_healthy(mount, name, *entry)
    before = running(cluster)

    def apply_again():
        for name, entry in ENTRIES.items():
            assert "the same as version 1: nothing restarts" in mount.apply(name, *entry)
            mount.wait(name, "deployed")
            assert len(mount.records(f"topologies/{name}/versions")) == 1
        # The supervisor obeys in order, so it has done all that the applies asked of it.
        run_healthy(mount, "later", spec())
        mount.control("kill later 0")
        wait_equal(lambda: running(cluster), before)

    switch_all(cluster, NEW, client)
    apply_again()
    switch_all(cluster, OLD, client)
    apply_again()
    switch_all(cluster, NEW, client)
    move_to_format_2(mount)
    wait_specs_rewritten(cluster, client)
    apply_again()


def test_format_2_rolls_back_to_a_version_that_release_1_stored(cluster):
    client = cluster.client()
    mount = cluster.add_mount(build=OLD, **PATIENT)
    node = cluster.add_supervisor(build=OLD)
    first = spec("./run", workers=2, env={"RELEASE": "one"})
    run_healthy(mount, "web", first, {**SAY, "data": "one\n"})
    mount.apply("web", spec("./run", workers=2, env={"RELEASE": "two"}), {**SAY, "data": "two\n"})
    mount.wait("web", "deployed")
    switch_all(cluster, NEW, client)
    move_to_format_2(mount)

    mount.control("rollback web")
    mount.wait("web", "deployed")
    assert [(variables["RELEASE"], Path(f"/proc/{pid}/cwd/data").read_text())
            for pid, variables in node.workers().items()] == [("one", "one\n")] * 2
    assert mount.read("topologies/web/spec") == first
    wait_equal(lambda: [each["rollout"] for each in mount.records("topologies/web/versions")],
               ["done"] * 3)


def test_release_1_reads_and_runs_what_today_s_leader_stored_in_format_1(cluster):
    client = cluster.client()
    mount = cluster.add_mount(build=OLD, **PATIENT)
    cluster.add_supervisor(build=OLD)
    switch_mount(mount, NEW)
    for name, entry in ENTRIES.items():
        run_healthy(mount, name, *entry)
        wait_at_rest(mount, client, name)
    before = running(cluster)

    switch_mount(mount, OLD)
    for name, entry in ENTRIES.items():
        assert "the same as version 1: nothing restarts" in mount.apply(name, *entry)
        mount.wait(name, "healthy")
    assert running(cluster) == before and "damaged" not in mount.log()
