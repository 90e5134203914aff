"""Rollouts, and what happens when something else comes in the middle of one."""

import errno
import os

import pytest

from harness import crashing, in_background, spec, stays, wait_equal, wait_until
from harness.scheduler import all_alive, hosts, pids, power_off, refusal, run_healthy, wait_at_rest

# Worker N is ready once the gate of its release has a file N, or a file "all".
GATED = ('until [ -e "$GATE/$TOPOFS_WORKER" -o -e "$GATE/all" ]; do sleep 0.05; done; '
         "systemd-notify --ready; exec sleep 1000")


class Releases:
    """Versions of the topology `web`, whose workers become ready when the test says."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.leader = cluster.add_mount()
        self.mount = cluster.add_mount(observer=True)
        for _ in range(3):
            cluster.add_supervisor()
        self.open("one")
        self.first_pids = run_healthy(self.mount, "web", self.ini("one"))
        wait_at_rest(self.mount, cluster.client(), "web")

    def ini(self, release, **keys):
        return spec(GATED, heartbeat="notify", env={"GATE": self.cluster.make_folder(release)},
                    **{"workers": 3, **keys})

    def open(self, release, worker="all"):
        (self.cluster.make_folder(release) / str(worker)).touch()

    def running(self):
        """Each worker's release, from its process."""
        found = sorted((int(variables["TOPOFS_WORKER"]), os.path.basename(variables["GATE"]))
                       for node in self.cluster.supervisors
                       for variables in node.workers("web").values())
        return [release for _, release in found]

    def roll_halfway(self, **keys):
        """Returns a wait for `deployed`, with worker 0 replaced and worker 1 not yet ready."""
        self.open("two", 0)
        self.mount.apply("web", self.ini("two", **keys))
        file = open(self.mount / "wait/topologies/web/deployed")
        wait_equal(self.running, ["two", "two", "one"])

        def read():
            with file:
                return file.read().strip()

        return in_background(read)

    def rollouts(self):
        return [version["rollout"] for version in self.mount.records("topologies/web/versions")]


@pytest.fixture
def web(cluster):
    return Releases(cluster)


def assert_canceled(wait):
    assert wait.exception(30).errno == errno.ECANCELED


def test_a_kill_in_mid_rollout_ends_it(web):
    deployed = web.roll_halfway()
    web.mount.control("kill web 1h")
    assert_canceled(deployed)
    web.open("two")
    web.mount.wait("web", "healthy")
    stays(lambda: web.running() == ["two", "two", "one"], 0.5)
    assert web.rollouts() == ["done", "failed"]


def test_a_rebalance_in_mid_rollout_suspends_it(web):
    deployed = web.roll_halfway()
    web.mount.control("rebalance web 1 -n 4")
    web.open("two")
    assert deployed.result(30) == "deployed"
    assert web.running() == ["two"] * 4

    steps = [event.get("cause", event["event"]) for event in web.mount.events(topology="web")
             if event["event"] in ("assign", "do-rebalance") or event.get("to") == "rebalancing"]
    assert steps == ["submit", "rollout", "rollout",
                     "rebalance", "do-rebalance", "rebalance", "rollout", "rollout"]


def test_a_scale_in_mid_rollout_adds_a_proven_worker_and_outranks_the_file(web):
    deployed = web.roll_halfway(workers=6)
    web.mount.control("scale web 4")
    wait_equal(web.running, ["two", "two", "one", "one"])
    web.open("two")
    assert deployed.result(30) == "deployed"
    assert web.running() == ["two"] * 4


def test_a_later_apply_supersedes_an_earlier_one(web):
    deployed = web.roll_halfway()
    web.open("three")
    web.leader.apply("web", web.ini("three"))
    assert_canceled(deployed)
    web.mount.wait("web", "deployed")
    assert web.running() == ["three"] * 3 and web.rollouts() == ["done", "failed", "done"]


def test_two_applies_at_once_become_two_versions(web):
    senders = {"two": web.mount, "three": web.leader}
    for release, mount in senders.items():
        web.open(release)
        mount.stage("web", web.ini(release))
    calls = {release: in_background(mount.control, "apply web")
             for release, mount in senders.items()}
    by_version = {call.result(30)[-1]: release for release, call in calls.items()}
    assert sorted(by_version) == ["2", "3"]
    senders[by_version["3"]].wait("web", "deployed")
    assert web.running() == [by_version["3"]] * 3


def test_a_rollback_in_mid_rollout_returns_to_the_last_good_version(web):
    deployed = web.roll_halfway()
    assert "version 1 again, as version 3" in web.mount.control("rollback web")
    assert_canceled(deployed)
    web.mount.wait("web", "deployed")
    assert web.running() == ["one"] * 3


def test_a_rollout_goes_on_after_the_leaders_crash(web):
    deployed = web.roll_halfway()
    web.leader.kill()
    web.open("two")
    web.leader.start()
    assert deployed.result(30) == "deployed"
    assert web.running() == ["two"] * 3
    assert len(web.mount.events(event="assign", cause="rollout")) == 3


def test_a_rollout_goes_on_after_a_hosts_death(web):
    web.leader.restart(heartbeat_timeout=1.5)
    deployed = web.roll_halfway()
    assert hosts(web.mount, "web")[2] == "node3"
    power_off(web.cluster.supervisors[2])
    web.open("two")
    assert deployed.result(30) == "deployed"
    assert web.running() == ["two"] * 3


def test_a_drain_in_mid_rollout_takes_turns_with_it(web):
    deployed = web.roll_halfway()
    web.mount.control("drain node3 0")
    stays(lambda: all_alive(web.first_pids[2:]), 0.5)
    web.open("two")
    web.mount.wait_supervisor("node3", "drained")
    assert deployed.result(30) == "deployed"
    assert web.running() == ["two"] * 3


def test_a_worker_that_misses_launch_timeout_halts_a_rollout(web):
    web.leader.restart(launch_timeout=1)
    web.mount.apply("web", web.ini("two"))
    assert_canceled(in_background(web.mount.wait, "web", "deployed"))
    assert "launch-timeout" in web.mount.events(event="rollout-failed")[0]["reason"]
    assert all_alive(web.first_pids[1:])


def test_max_unavailable_workers_are_replaced_at_a_time(web):
    web.mount.apply("web", web.ini("two", max_unavailable=2))
    wait_equal(web.running, ["two", "two", "one"])
    stays(lambda: all_alive(web.first_pids[2:]), 0.3)
    info = web.mount.info("web")
    assert (info["version"], info["rollout"], info["workers-updated"]) == ("2", "running", "2")
    web.open("two", 1)
    wait_equal(web.running, ["two"] * 3)


def test_a_scaled_count_outlasts_an_apply_unless_the_file_changes_its_own(web):
    web.mount.control("scale web 2")
    assert pids(web.mount, "web") == web.first_pids[:2]
    for release, workers, wanted in [("two", 3, 2), ("three", 4, 4)]:
        web.open(release)
        web.mount.apply("web", web.ini(release, workers=workers))
        web.mount.wait("web", "deployed")
        assert web.running() == [release] * wanted


def test_restart_replaces_one_worker_or_each_in_turn(web):
    web.mount.control("restart web 1")
    web.mount.wait("web", "healthy")
    second = pids(web.mount, "web")
    assert [old == new for old, new in zip(web.first_pids, second)] == [True, False, True]
    web.mount.control("restart web")
    web.mount.wait("web", "deployed")
    assert not set(second) & set(pids(web.mount, "web"))
    assert web.rollouts() == ["done"]


def test_five_versions_are_kept(cluster):
    client = cluster.client()
    mount = cluster.add_mount()
    cluster.add_supervisor()
    for number in range(1, 8):
        mount.apply("web", spec(f"sleep {number}000", stable_after=0.05))
        mount.wait("web", "deployed")
    assert [version["version"] for version in mount.records("topologies/web/versions")] == list(
        "34567")
    for folder in ("specs", "files"):
        assert sorted(name[-1] for name in client.get_children(f"{cluster.root}/{folder}")) == list(
            "34567")
    assert refusal(mount, "rollback web 2")[0] == "EINVAL"

    # The version that this restores is also the one that it pushes out.
    mount.control("rollback web 3")
    mount.wait("web", "deployed")
    assert "sleep 3000" in mount.read("topologies/web/spec")


def test_a_first_version_that_crashes_fails_its_wait_and_an_apply_mends_it(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor()
    mount.apply("web", crashing(workers=2))
    assert_canceled(in_background(mount.wait, "web", "deployed"))
    mount.apply("web", spec(workers=2))
    mount.wait("web", "deployed")
    wait_until(lambda: mount.events(event="health", to="healthy"))
