"""Lasting folders: only `discard` deletes one, and no worker gets an empty one instead."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import REPOSITORY, spec, stays, wait_equal, wait_until
from harness.scheduler import hosts, pids, power_off, refusal, run_healthy, wait_healthy_on

# A worker's first folder waits for this long after the leader's start.
QUICK = {"heartbeat_timeout": 1.5, "session_timeout": 2}
DATABASE = spec('echo start >> "$TOPOFS_DATA/starts"; exec sleep 1000', data="on")


@pytest.fixture
def mount(cluster):
    return cluster.add_mount(**QUICK)


def folders(mount, node):
    return mount.records(f"supervisors/{node}/data")


def states(mount, node):
    return [folder["state"] for folder in folders(mount, node)]


def wait_reason(mount, start):
    wait_until(lambda: mount.info("db")["reason"].startswith(start))


def starts_in(path):
    return len((Path(path) / "starts").read_text().split())


def test_redis_keeps_its_keys_through_everything(lone_cluster):
    cluster = lone_cluster
    mount = cluster.add_mount(**QUICK)
    node1 = cluster.add_supervisor("node1", session_timeout=2)
    ini = (REPOSITORY / "examples/redis/topology.ini").read_text().replace(
        "[env]", "stable-after = 0.2\n[env]")
    run_healthy(mount, "redis", ini)
    node2 = cluster.add_supervisor("node2", session_timeout=2)
    keys, seen_pids = [], set()

    def redis(words):
        return cluster.run(f"redis-cli -p {mount.assignment('redis')[0]['port']} {words}").stdout

    def check(step):
        """In a new process, on the same host."""
        wait_until(lambda: [beat for beat in mount.heartbeat("redis")
                            if beat["state"] == "running" and beat["pid"] not in seen_pids], step)
        seen_pids.add(mount.heartbeat("redis")[0]["pid"])
        assert hosts(mount, "redis") == ["node1"]
        assert sorted(redis("keys '*'").split()) == sorted(keys), step
        assert redis(f"set {step} kept") == "OK\n"
        keys.append(step)

    check("submit")
    mount.control("restart redis")
    check("restart")
    mount.wait("redis", "deployed")
    mount.apply("redis", ini.replace("96mb", "100mb"))
    check("deploy")
    mount.control("rebalance redis 0 -n 2")
    wait_healthy_on(mount, "redis", ["node1", "node2"])
    assert redis("dbsize") == f"{len(keys)}\n"
    mount.control("scale redis 0")
    mount.control("scale redis 1")
    check("scale")

    code, outcome = refusal(mount, "drain node1 0")
    assert code == "EBUSY" and "worker 0 of redis" in outcome
    mount.control("drain node1 0 --force")
    mount.wait_supervisor("node1", "drained")
    assert mount.info("redis")["reason"] == (
        "no-host: worker 0 has its data on node1, which is drained")
    mount.control("resume node1")
    check("drain")

    power_off(node1)
    mount.wait_supervisor("node1", "lost")
    mount.control("forget node1")
    stays(lambda: mount.heartbeat("redis")[0]["state"] == "lost" and not node2.worker_pids(), 0.5)
    node1.start()
    check("loss")

    mount.control("kill redis 0")
    mount.submit("redis", ini)
    check("kill")

    cluster.zookeeper.wipe()
    wait_until(lambda: mount.events(event="resync") and folders(mount, "node1"))
    mount.submit("redis", ini)
    mount.control("resume node1")
    check("wipe")
    assert mount.events(event="data-adopted", supervisor="node1", name="redis")


def test_a_missing_folder_is_never_made_again(cluster, mount):
    node = cluster.add_supervisor(data_dir=cluster.folder / "disk/data")
    [pid] = run_healthy(mount, "db", DATABASE)
    [folder] = folders(mount, "node1")
    assert folder["state"] == "used" and folder["path"] == node.workers()[pid]["TOPOFS_DATA"]

    (cluster.folder / "disk").rename(cluster.folder / "unmounted")
    wait_reason(mount, "data-missing")
    assert states(mount, "node1") == ["missing"] and pids(mount, "db") == [pid]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: any(error["exit"] == "launch" for error in mount.errors("db")))
    mount.control("kill db 0")
    mount.submit("db", DATABASE)
    wait_reason(mount, "data-missing")
    stays(lambda: not node.worker_pids() and not (cluster.folder / "disk").exists(), 0.6)

    (cluster.folder / "unmounted").rename(cluster.folder / "disk")
    mount.wait("db", "healthy")
    assert starts_in(folder["path"]) == 2

    Path(folder["path"]).with_name("id").write_text("another\n")
    wait_reason(mount, "data-missing")
    shutil.rmtree(Path(folder["path"]).parent)
    wait_until(lambda: mount.control("move db 0 --without-data"))
    mount.wait("db", "healthy")
    [fresh] = folders(mount, "node1")
    assert fresh["id"] != folder["id"] and starts_in(fresh["path"]) == 1


def test_only_discard_deletes_a_folder_and_only_an_unused_one(cluster, mount):
    cluster.add_supervisor("node1")
    run_healthy(mount, "db", DATABASE)
    [old] = folders(mount, "node1")
    assert refusal(mount, "discard db 0", "supervisors/node1")[0] == "EBUSY"
    assert refusal(mount, "discard node1 db 1")[0] == "ENOENT"
    assert "the worker is missing" in refusal(mount, "discard node1 db")[1]
    assert "an old folder of worker 0" in refusal(mount, "move db 0 --without-data")[1]
    cluster.add_supervisor("node2")
    assert refusal(mount, "move db 0")[0] == "EBUSY"

    assert "discard node1 db 0" in mount.control("move db 0 --without-data")
    wait_healthy_on(mount, "db", ["node2"])
    assert states(mount, "node1") == ["abandoned"] and starts_in(old["path"]) == 1
    mount.control("discard node1 db 0 --dry-run")
    mount.control("discard db 0", "supervisors/node1")
    wait_equal(lambda: folders(mount, "node1"), [])
    assert not Path(old["path"]).parent.exists()

    mount.control("drain node2 0 --force")
    mount.wait_supervisor("node2", "drained")
    assert refusal(mount, "discard node2 db 0")[0] == "EBUSY"
    mount.control("kill db 0")
    assert states(mount, "node2") == ["idle"] and starts_in(folders(mount, "node2")[0]["path"]) == 1


def test_a_copy_on_another_host_blocks_the_worker_until_one_is_discarded(cluster, mount):
    node1 = cluster.add_supervisor("node1")
    run_healthy(mount, "db", DATABASE)
    node2 = cluster.add_supervisor("node2")
    cluster.run(f"cp -a {node1.state_dir}/data {node2.state_dir}/copy && "
                f"mv {node2.state_dir}/copy {node2.state_dir}/data")
    wait_reason(mount, "data-conflict: both node1 and node2")
    wait_until(lambda: mount.control("discard node1 db 0"))
    wait_healthy_on(mount, "db", ["node2"])
    assert starts_in(folders(mount, "node2")[0]["path"]) == 2


def test_a_new_submit_waits_until_the_old_worker_has_left_the_folder(cluster, mount):
    node = cluster.add_supervisor()
    stubborn = spec("trap '' TERM; exec sleep 1000", data="on", stop_timeout=1000)
    [old] = run_healthy(mount, "db", stubborn)
    mount.control("kill db 0")
    mount.submit("db", DATABASE)
    wait_until(lambda: "its earlier copy" in mount.heartbeat("db")[0]["message"])
    stays(lambda: node.worker_pids() == [old], 0.5)
    os.kill(old, signal.SIGKILL)
    mount.wait("db", "healthy")
