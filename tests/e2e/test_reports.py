"""Faults that Apache Storm's users reported. The supervisor's tests have STORM-112, 3655, 3723."""

import json
import os
import random
import signal
import time

import pytest

from harness import spec, stays, wait_equal, wait_until
from harness.scheduler import (all_alive, pids, power_off, read_chained, read_record, refusal, role,
                               run_healthy, wait_at_rest, wait_dead, wait_healthy_on)


def test_storm_856_a_restart_within_a_kills_default_wait(cluster):
    mount = cluster.add_mount()
    mount.submit("web", spec(message_timeout=2))
    mount.control("kill web")
    mount.kill()
    restarted = time.monotonic()
    mount.start()
    assert mount.status("web") == "killed"
    mount.wait("web", "removed")
    assert time.monotonic() - restarted >= 2


@pytest.mark.parametrize("place", ["same mountpoint", "another mountpoint"])
def test_storm_3516_leadership_comes_after_the_start(cluster, place):
    mount = cluster.add_mount(session_timeout=2)
    mount.submit("x", spec())
    mount.submit("y", spec(), arguments="--inactive")
    mount.control("kill x 1\nrebalance y 1")
    mount.kill()
    mount = mount.start() if place == "same mountpoint" else cluster.add_mount()
    mount.wait("x", "removed")
    mount.wait("y", "inactive")


@pytest.mark.timeout(300)
def test_storm_1984_a_crash_near_a_rebalances_deadline(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor()
    mount.submit("web", spec(), arguments="--inactive")
    chance = random.Random(1984)
    for turn in range(30):
        count = 2 + turn % 3
        mount.control(f"rebalance web 50ms -n {count}")
        time.sleep(chance.uniform(0.045, 0.06))
        mount.kill()
        mount.start()
        mount.wait("web", "inactive")
        assert mount.info("web")["workers-wanted"] == str(count)
    wait_healthy_on(mount, "web", ["node1"] * count)
    assert len(mount.events(event="do-rebalance")) == 30


def test_storm_1604_a_delayed_action_fires_after_leadership_is_lost(cluster):
    client = cluster.client()
    old = cluster.add_mount(session_timeout=1.5)
    new = cluster.add_mount()
    old.submit("web", spec())
    old.control("kill web 4")
    old.freeze()
    wait_equal(lambda: role(new), "leader")
    writer = read_record(client, f"{cluster.root}/head")["writer"]
    old.thaw()
    wait_until(lambda: old.events(event="remove"))
    assert [event["event"] for event in old.events()][-2:] == ["leader", "remove"]
    assert read_record(client, f"{cluster.root}/head")["writer"] == writer
    assert role(old) == "standby"


def test_github_8419_heartbeats_that_repeat_still_count(cluster):
    # Neither launch-timeout nor the end of node1's session comes soon enough to cause the move.
    mount = cluster.add_mount(heartbeat_timeout=1.5, launch_timeout="1h")
    node1 = cluster.add_supervisor("node1", heartbeat_interval=0.1, session_timeout=120)
    before = run_healthy(mount, "web", spec())
    cluster.add_supervisor("node2", heartbeat_interval=0.1)
    mount.kill()
    mount.start()
    stays(lambda: pids(mount, "web") == before, 2.2)

    node1.freeze()
    os.kill(before[0], signal.SIGSTOP)
    wait_healthy_on(mount, "web", ["node2"])


def test_storm_3053_cleanup_spares_a_slow_submit(cluster):
    mount = cluster.add_mount(cleanup_interval=0.02, inbox_expiry=2)
    cluster.add_supervisor()
    # The steps go on until cleanup has taken an entry that is younger than the first of them.
    cluster.run("""set -e
        mkdir inbox/web
        printf '#!/bin/sh\\nexec sleep 1000\\n' > inbox/web/run
        chmod +x inbox/web/run
        touch inbox/abandoned
        while [ -e inbox/abandoned ]; do echo part >> inbox/web/data; sleep 0.05; done
        printf %s "$ini" > inbox/web/topology.ini
        echo submit web > control""", cwd=mount.path, env={"ini": spec("./run")})
    mount.wait("web", "healthy")


def test_storm_3096_cleanup_of_an_old_id_spares_a_new_one_of_that_name(cluster):
    client = cluster.client()
    mount = cluster.add_mount(cleanup_interval=0.02)
    node = cluster.add_supervisor()
    files = {"run": "#!/bin/sh\nexec sleep 1000\n"}
    mount.submit("web", spec("./run"), files)
    for _ in range(10):
        mount.control("kill web 0")
        mount.wait("web", "removed")
        mount.submit("web", spec("./run"), files)

    topology_id = mount.info("web")["id"]
    for folder in ("files", "specs"):
        wait_equal(lambda: client.get_children(f"{cluster.root}/{folder}"), [f"{topology_id}.1"])
    wait_equal(lambda: os.listdir(node.state_dir / "topologies"), [topology_id])
    mount.control("restart web")
    mount.wait("web", "deployed")
    assert mount.errors("web") == []


def test_storm_397_an_idle_cluster_writes_nothing_and_a_dead_host_is_left(cluster):
    client = cluster.client()
    mount = cluster.add_mount(monitor_interval=0.1, heartbeat_timeout=1.5)
    node1 = cluster.add_supervisor("node1")
    for name in ("one", "two"):
        run_healthy(mount, name, spec())
        wait_at_rest(mount, client, name)
    paths = [f"{cluster.root}/{node}" for node in ["head", "orders/node1"] + [
        f"assignments/{mount.info(name)['id']}" for name in ("one", "two")]]

    def versions():
        return [client.exists(path).version for path in paths]

    before = versions()
    stays(lambda: versions() == before, 1)
    cluster.add_supervisor("node2")
    power_off(node1)
    for name in ("one", "two"):
        wait_healthy_on(mount, name, ["node2"])


@pytest.mark.parametrize("folder", ["topologies", "specs"])
@pytest.mark.parametrize("garbage", [None, b'{"id": [}\xff'], ids=["deleted", "garbled"])
def test_storm_3117_a_damaged_definition_takes_nothing_else_down(cluster, folder, garbage):
    client = cluster.client()
    mount = cluster.add_mount()
    cluster.add_supervisor()
    hurt = run_healthy(mount, "hurt", spec())
    whole = run_healthy(mount, "whole", spec())
    mount.stop()
    [node] = [name for name in client.get_children(f"{cluster.root}/{folder}") if "hurt" in name]
    path = f"{cluster.root}/{folder}/{node}"
    if garbage:
        client.set(path, garbage)
    else:
        client.delete(path)

    mount.start()
    assert mount.json("topologies/hurt/info.json")["reason"].startswith("damaged")
    if folder == "topologies":
        assert refusal(mount, "activate hurt")[0] == "EBUSY"
    mount.control("scale whole 2")
    wait_healthy_on(mount, "whole", ["node1"] * 2)
    assert all_alive(hurt + whole)

    mount.control("kill hurt 0")
    mount.wait("hurt", "removed")
    wait_dead(hurt)
    run_healthy(mount, "hurt", spec())


def test_a_state_that_this_mount_does_not_know_is_one_worker_s_alone(cluster):
    client = cluster.client()
    mount = cluster.add_mount(heartbeat_timeout=60)
    node = cluster.add_supervisor(session_timeout=30)
    run_healthy(mount, "web", spec(workers=2))
    node.freeze()
    path = f"{cluster.root}/reports/node1"
    report = read_chained(client, cluster.root, "reports/node1")
    report["workers"][0]["state"] = "warming"
    client.set(path, json.dumps(report).encode())
    wait_equal(lambda: [beat["state"] for beat in mount.heartbeat("web")], ["unknown", "running"])
    wait_until(lambda: "unknown-state: node1 reports worker 0" in mount.info("web")["reason"])
