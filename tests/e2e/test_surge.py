"""max-surge and stop-delay, with real workers."""

import time

import pytest

from harness import in_background, wait_equal, wait_until
from harness.scheduler import all_alive, hosts, pids, refusal, wait_dead
from harness.service import Service


def fewest_listed_until_deployed(web):
    """The fewest endpoints that were seen."""
    deployed = in_background(web.mount.wait, "web", "deployed")
    counts = []
    wait_until(lambda: counts.append(len(web.endpoints())) or deployed.done())
    assert deployed.result() == "deployed"
    return min(counts)


def test_a_replacement_starts_beside_its_worker_and_takes_over_once_it_passes(cluster):
    web = Service(cluster, max_surge=1)
    before = web.mount.json("topologies/web/info.json")["workers"]
    listed = web.endpoints()
    web.apply("two")
    wait_equal(web.processes, ["0:one", "0:two", "1:one"])
    wait_until(lambda: web.mount.info("web")["reason"].endswith("closed"))
    assert (pids(web.mount, "web"), web.endpoints()) == (web.first_pids, listed)
    assert web.mount.health("web") == "healthy"

    web.let_pass("two")
    assert fewest_listed_until_deployed(web) == 2
    assert web.processes() == ["0:two", "1:two"]
    after = web.mount.json("topologies/web/info.json")["workers"]
    assert all(new["generation"] > old["generation"] for old, new in zip(before, after))
    assert sorted(hosts(web.mount, "web")) == ["node1", "node2"]


def test_without_a_spare_slot_it_waits_and_says_so(cluster):
    web = Service(cluster, slots=(2,), max_surge=1, max_unavailable=0)
    assert refusal(web.mount, "restart web 0")[0] == "ENOSPC"
    web.let_pass("two")
    web.apply("two")
    wait_until(lambda: web.mount.info("web")["reason"].startswith("no-slots: the rollout waits"))
    assert all_alive(web.first_pids)

    web.nodes.append(cluster.add_supervisor(slots=1))
    assert fewest_listed_until_deployed(web) == 2
    assert web.processes() == ["0:two", "1:two"]


def test_a_drain_and_a_restart_surge_too(cluster):
    web = Service(cluster, max_surge=1)
    # With no pause, the drain's wait of an hour does not apply.
    web.mount.control("drain node1 1h")
    web.mount.wait_supervisor("node1", "drained")
    assert hosts(web.mount, "web") == ["node2", "node2"]
    for command in ("restart web 1", "restart web"):
        before = pids(web.mount, "web")
        web.mount.control(command)
        assert fewest_listed_until_deployed(web) == 2
        assert pids(web.mount, "web")[1] not in before
    assert web.mount.events(event="worker-pause") == []


@pytest.mark.parametrize("command", ["restart web 0", "scale web 0", "kill web 0"])
def test_a_planned_stop_waits_for_stop_delay(cluster, command):
    web = Service(cluster, slots=(1,), workers=1, stop_delay=0.7)
    sent = time.time()
    web.mount.control(command)
    assert command.startswith("kill") or web.endpoints() == []
    wait_dead(web.first_pids)
    assert web.stopped_at("one", web.first_pids[0]) >= sent + 0.7


def test_with_no_workers_wanted_it_is_healthy_and_a_rollout_ends_at_once(cluster):
    web = Service(cluster, slots=(2,))
    web.mount.control("scale web 0")
    assert web.mount.health("web") == "healthy"
    web.apply("two", canary=1, promote="manual")
    assert web.mount.wait("web", "deployed") == "deployed"
    wait_equal(web.processes, [])

    web.mount.restart()
    web.let_pass("two")
    web.mount.control("scale web 1")
    wait_equal(web.processes, ["0:two"])
