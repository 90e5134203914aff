"""Large records are stored as chains of patches, with real supervisors and a real server."""

import pytest

from harness import spec, wait_equal, wait_until
from harness.scheduler import all_alive, pids, read_chained, read_record, run_healthy

WORKERS = 12
INI = spec(workers=WORKERS) + "[executors]\ncount = 24\n"


def parts(cluster, client, folder):
    path = f"{cluster.root}/parts-of-{folder}"
    names = client.get_children(path) if client.exists(path) else []
    return [f"{path}/{name}" for name in sorted(names)]


def start(cluster, **settings):
    mount = cluster.add_mount()
    node = cluster.add_supervisor(slots=WORKERS + 2, **settings)
    run_healthy(mount, "web", INI)
    return mount, node, cluster.client()


def test_a_beat_names_its_orders_and_no_worker(cluster):
    mount, _, client = start(cluster)
    orders = read_chained(client, cluster.root, "orders/node1")
    beat = read_record(client, f"{cluster.root}/reports/node1")
    assert set(beat) == {"chain", "part", "clock", "orders-seq"}
    assert beat["orders-seq"] == orders["seq"]
    report = read_chained(client, cluster.root, "reports/node1")
    assert sorted(worker["pid"] for worker in report["workers"]) == sorted(pids(mount, "web"))


def test_a_worker_and_a_new_mount_see_a_patched_assignment(cluster):
    mount, node, client = start(cluster)
    mount.control("restart web 3")
    mount.control(f"scale web {WORKERS + 1}")
    wait_equal(lambda: len(node.worker_pids()), WORKERS + 1)
    mount.wait("web", "healthy")
    assert parts(cluster, client, "assignments")
    assert cluster.add_mount().assignment("web") == mount.assignment("web")
    [file] = node.state_dir.rglob("assignment")
    wait_equal(lambda: len(file.read_text().splitlines()), WORKERS + 1)


@pytest.mark.parametrize("folder", ["orders", "reports"])
@pytest.mark.parametrize("text", [None, b"{"], ids=["deleted", "damaged"])
def test_a_lost_part_stops_no_worker(cluster, folder, text):
    mount, node, client = start(cluster)
    before = pids(mount, "web")
    wait_until(lambda: all(worker.get("stable") for worker in read_chained(
        client, cluster.root, "reports/node1")["workers"]))
    chain = read_record(client, f"{cluster.root}/{folder}/node1")["chain"]
    first = f"{cluster.root}/parts-of-{folder}/node1.{chain}.000"
    if text:
        client.set(first, text)
    else:
        client.delete(first)

    # Only a new reader needs the first part, or the leader if it has yet to read this chain.
    reader = cluster.add_mount() if folder == "reports" else node.restart()
    wait_until(lambda: "is damaged" in reader.log() + mount.log())
    wait_until(lambda: any(f".{chain}." not in part for part in parts(cluster, client, folder)))
    mount.control("deactivate web")
    wait_equal(lambda: {file.read_text() for file in node.state_dir.rglob("status")},
               {"inactive\n"})
    assert all_alive(before)


@pytest.mark.parametrize("first_lost", [-1, 0], ids=["the last", "all"])
def test_a_load_knows_that_the_last_patches_are_lost(cluster, first_lost):
    mount, _, client = start(cluster)
    mount.control("restart web 3")
    wait_until(lambda: len(parts(cluster, client, "assignments")) == 3)
    mount.stop()
    for part in parts(cluster, client, "assignments")[first_lost:]:
        client.delete(part)
    mount.start()
    wait_until(lambda: mount.events(event="repair"))
    assert "or a later part is missing" in mount.log()
    mount.wait("web", "healthy")


def test_another_host_cannot_take_the_id_of_a_chained_report(cluster):
    start(cluster)
    cluster.expect_error("already has the id")
    second = cluster.add_supervisor(id="node1", wait=False)
    assert second.wait_exit() != 0
    assert "a supervisor on 127.0.0.1 already has the id node1" in second.log()


def test_a_hard_quota_ends_the_chains(cluster):
    mount, _, client = start(cluster)
    cluster.zookeeper.shell("setquota", "-N", "100000", cluster.root)
    wait_equal(lambda: parts(cluster, client, "orders") + parts(cluster, client, "reports"), [])
    mount.control("restart web 3")
    wait_equal(lambda: parts(cluster, client, "assignments"), [])
    mount.wait("web", "healthy")
    cluster.zookeeper.shell("delquota", cluster.root)
    wait_until(lambda: parts(cluster, client, "reports"))
