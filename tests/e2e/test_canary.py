"""Canaries, automatic rollback, and the versions that restart nobody, with real workers."""

import errno

import pytest

from harness import stays, wait_equal
from harness.scheduler import pids, refusal
from harness.service import Service


def assert_canceled(mount, condition):
    with pytest.raises(OSError) as failure:
        mount.wait("web", condition)
    assert failure.value.errno == errno.ECANCELED


def test_a_manual_rollout_pauses_after_its_canary_through_a_failover(cluster):
    web = Service(cluster, workers=3, canary=1, promote="manual")
    assert refusal(web.mount, "promote web")[0] == "EBUSY"
    web.apply("two")
    assert "not stable yet" in refusal(web.mount, "promote web")[1]
    web.let_pass("two")
    assert web.mount.wait("web", "canary") == "canary"
    assert web.mount.info("web")["rollout"] == "paused"

    web.mount.restart()
    web.mount.control("scale web 4")
    wait_equal(web.processes, ["0:two", "1:one", "2:one", "3:one"])
    stays(lambda: web.rollouts() == ["done", "paused"], 0.4)
    web.mount.control("promote", "topologies/web")
    assert web.mount.wait("web", "deployed") == "deployed"
    assert web.processes() == ["0:two", "1:two", "2:two", "3:two"]


def test_a_canary_that_turns_unready_is_rolled_back_and_the_others_run_on(cluster):
    web = Service(cluster, canary=1, auto_rollback="on")
    web.let_pass("two")
    web.apply("two", stable_after="1h")
    wait_equal(lambda: (web.processes(), len(web.endpoints())), (["0:two", "1:one"], 2))
    web.let_miss("two")
    assert_canceled(web.mount, "canary")

    wait_equal(web.rollouts, ["done", "failed", "done"])
    assert web.processes() == ["0:one", "1:one"]
    assert pids(web.mount, "web")[1] == web.first_pids[1]
    [failed] = web.mount.events(event="rollout-failed")
    assert "turned unready before it was stable" in failed["reason"]
    assert [event["restores"] for event in web.mount.events(event="auto-rollback")] == ["1"]

    # A script that comes late must not take the rollback's success for its own.
    assert_canceled(web.mount, "deployed")
    assert "nothing restarts" in web.apply("one")
    assert web.mount.wait("web", "deployed") == "deployed"


def test_a_replacement_that_never_passes_leaves_every_worker_its_pid(cluster):
    web = Service(cluster, max_surge=2, auto_rollback="on")
    listed = web.endpoints()
    web.apply("two", launch_timeout=1)
    assert_canceled(web.mount, "deployed")
    wait_equal(web.rollouts, ["done", "failed", "done"])
    assert web.processes() == ["0:one", "1:one"]
    assert (pids(web.mount, "web"), web.endpoints()) == (web.first_pids, listed)
    assert "missed launch-timeout" in web.mount.events(event="rollout-failed")[0]["reason"]


def test_a_change_for_the_scheduler_alone_restarts_nobody(cluster):
    web = Service(cluster, slots=(4,))
    web.apply("one", workers=3, max_surge=1, canary=1, promote="manual")
    assert web.mount.wait("web", "deployed") == "deployed"
    workers = web.mount.json("topologies/web/info.json")["workers"]
    assert [worker["version"] for worker in workers] == [2, 2, 2]
    assert pids(web.mount, "web")[:2] == web.first_pids

    web.mount.apply("web", web.ini("one", workers=2), files={"new": "file"})
    web.mount.wait("web", "deployed")
    assert not set(pids(web.mount, "web")) & set(web.first_pids)
