"""What only Nimbus's scheduler knows: why a topology has no place, and whom it distrusts."""

import pytest

from apache_storm import JVM_SECONDS, Storm
from harness import wait_equal, wait_until

pytestmark = pytest.mark.timeout(3 * JVM_SECONDS)


@pytest.fixture(scope="module")
def storm(shared_cluster):
    made = Storm(shared_cluster)
    made.add_nimbus({
        "storm.scheduler": "org.apache.storm.scheduler.resource.ResourceAwareScheduler",
        "blacklist.scheduler.tolerance.count": 1})
    made.add_slots("node", 8)
    made.mounts = made.add_mount(), made.add_nimbus_mount()
    return made


def test_storms_own_reason_shows_for_a_topology_that_is_not_scheduled(storm):
    id = storm.submit("hungry", conf={"topology.component.cpu.pcore.percent": 10000})
    told = wait_until(lambda: storm.call("info", id=id).get("sched_status"))
    assert "Not enough resources" in told
    for mount in storm.mounts:
        wait_until(lambda: mount.info("hungry")["reason"].endswith(f"and says: {told.strip()}"))
        assert mount.info("hungry")["reason"].startswith("no-slots")
        assert [(row["kind"], row["executors"], row["acked"]) for row in mount.records(
            "topologies/hungry/components")] == [("bolt", "0", "-"), ("spout", "0", "-")]
    storm.mounts[1].control("kill hungry 0")


def test_fewer_workers_than_asked_are_no_shortage_if_storm_is_content(storm):
    storm.submit("packed", workers=3)
    mount = storm.mounts[0]
    wait_until(lambda: (len(mount.assignment("packed")), mount.info("packed")["workers-wanted"],
                        mount.info("packed")["reason"]) == (1, "1", "-"))


def test_a_blacklisted_supervisor_is_avoided(storm):
    def blacklisted():
        return [one["supervisor_id"] for one in storm.call("cluster")["supervisors"]
                if one.get("blacklisted")]

    storm.add_slots("flaky", 2)
    # Nimbus notices a supervisor only at a tick, and so too that it has gone.
    storm.submit("tick", workers=1)
    wait_until(lambda: storm.mounts[0].assignment("tick"))
    storm.remove_slots("flaky")
    wait_until(lambda: "add supervisor flaky " in storm.nimbuses[0].log())
    storm.add_slots("flaky", 2)
    wait_equal(blacklisted, ["flaky"])
    for mount in storm.mounts:
        wait_equal(lambda: mount.pairs("supervisors/flaky/info")["avoided"], "host")
        info = mount.pairs("supervisors/flaky/info")
        assert info["reason"].startswith("blacklisted") and info["slots-free"] == "0"
        assert mount.pairs("supervisors/node/info")["avoided"] == "-"
