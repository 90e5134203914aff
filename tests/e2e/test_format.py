"""Stored formats, with today's programs alone. tests/upgrade runs them beside release 1's."""

import errno
import json

import pytest

from harness import crashing, fails_with, is_alive, spec, stays, wait_equal, wait_until
from harness.scheduler import (all_alive, catch_up, pids, read_nodes, read_record,
                               report_1000_slots, role, run_healthy, wait_at_rest, wait_connection)


def make_format_1(cluster):
    """An empty cluster, as release 1 makes it. Returns a client."""
    client = cluster.client()
    client.create(cluster.root, b'{"format":1,"cluster":"old"}')
    client.create(f"{cluster.root}/head", b'{"commit":0,"seq":0,"term":0,"writer":""}')
    for name in ("topologies assignments errors specs files supervisors orders reports fetches "
                 "requests journal audit term").split():
        client.create(f"{cluster.root}/{name}")
    return client


def format_of(mount):
    return mount.cluster_info()["format"]


def spec_path(mount, name, version=1):
    return f"{mount.cluster.root}/specs/{mount.info(name)['id']}.{version}"


def edit(client, path, change):
    record = read_record(client, path)
    change(record)
    client.set(path, json.dumps(record).encode())


def records(cluster, client):
    folders = ("topologies", "assignments", "specs", "files", "supervisors", "orders")
    found = (read_nodes(client, f"{cluster.root}/{folder}", client.get) for folder in folders)
    return {path: data for nodes in found for path, (data, _) in nodes.items()}


def test_a_new_cluster_is_in_format_2(web):
    assert format_of(web) == "2" and web.pairs("supervisors/node1/info")["format"] == "2"
    assert read_record(web.cluster.client(), spec_path(web, "web"))["config"]["workers"] == 2
    assert web.control("upgrade-format 2") == (
        "ok: upgrade-format: the cluster is already in format 2")


@pytest.mark.parametrize("sender", ["leader", "observer"])
def test_the_upgrade_stops_no_worker_and_reloads_no_mount(cluster, sender):
    client = make_format_1(cluster)
    mounts = {"leader": cluster.add_mount(), "standby": cluster.add_mount(),
              "observer": cluster.add_mount(observer=True)}
    leader, standby, observer = mounts.values()
    cluster.add_supervisor()
    ini = spec(workers=2, env={"WORD": "é \\ \" ; #"})
    before = run_healthy(leader, "web", ini)
    path = spec_path(leader, "web")
    assert format_of(leader) == "1" and read_record(client, path) == {"text": ini}

    assert mounts[sender].control("upgrade-format 2") == (
        "ok: upgrade-format: the cluster is now in format 2")
    assert format_of(mounts[sender]) == "2"
    assert read_record(client, cluster.root) == {"format": 2, "cluster": "old"}
    wait_until(lambda: "config" in read_record(client, path))
    assert "nothing restarts" in observer.apply("web", ini)

    leader.stop()
    wait_equal(lambda: role(standby), "leader")
    catch_up(observer, standby)
    for mount in standby, observer:
        [event] = mount.events(event="upgrade-format")
        assert (event["from"], event["to"], format_of(mount)) == ("1", "2", "2")
        assert "event=upgrade-format" in mount.read("audit") and not mount.events(event="resync")
        assert mount.read("topologies/web/spec") == ini and pids(mount, "web") == before
    assert all_alive(before)

    observer.control("restart web")
    observer.wait("web", "deployed")
    assert [worker["WORD"] for worker in cluster.supervisors[0].workers().values()] == (
        2 * ["é \\ \" ; #"])


@pytest.mark.parametrize("command, number, words", [
    ("upgrade-format", errno.EINVAL, "the format is missing; usage: upgrade-format FORMAT"),
    ("upgrade-format two", errno.EINVAL, "the format: "),
    ("upgrade-format 2 web", errno.EINVAL, "one word too many"),
    ("upgrade-format 1", errno.EINVAL, "restore a backup"),
    ("upgrade-format 3", errno.EOPNOTSUPP, "knows no format after 2: upgrade topofs"),
])
def test_a_bad_upgrade_is_refused(shared_cluster, command, number, words):
    mount = shared_cluster.mounts[0] if shared_cluster.mounts else shared_cluster.add_mount()
    with fails_with(number, words):
        mount.control(command)
    assert format_of(mount) == "2" and not mount.events(event="upgrade-format")


@pytest.mark.parametrize("upgraded", [False, True])
def test_a_wiped_root_comes_back_in_the_format_that_it_had(lone_cluster, upgraded):
    make_format_1(lone_cluster).stop()
    mount = lone_cluster.add_mount()
    if upgraded:
        mount.control("upgrade-format 2")
    lone_cluster.zookeeper.wipe()
    wait_until(lambda: mount.events(event="resync") and role(mount) == "leader")
    root = read_record(lone_cluster.client(), lone_cluster.root)
    assert root["cluster"] != "old" and format_of(mount) == str(root["format"]) == "12"[upgraded]


def test_a_backup_from_before_the_upgrade_can_be_restored(lone_cluster):
    make_format_1(lone_cluster).stop()
    mount = lone_cluster.add_mount()
    lone_cluster.add_supervisor()
    before = run_healthy(mount, "web", spec())
    lone_cluster.zookeeper.back_up()
    mount.control("upgrade-format 2")
    lone_cluster.zookeeper.restore()
    wait_until(lambda: format_of(mount) == "1" and role(mount) == "leader")
    assert "now in format 2" in mount.control("upgrade-format 2") and all_alive(before)


def test_a_format_from_the_future_stops_no_worker_and_changes_no_record(cluster, web):
    client = cluster.client()
    wait_at_rest(web, client, "web")
    before = pids(web, "web")
    observer = cluster.add_mount(observer=True)
    web.stop()
    stored = records(cluster, client)
    cause = "stored in format 3, and this release reads format 2: upgrade topofs"

    # The head alone is enough: a mount may have read the root just before the upgrade.
    edit(client, f"{cluster.root}/head", lambda head: head.update(format=3))
    wait_connection(observer, "stale")
    assert cause in observer.cluster_info()["reason"]
    edit(client, cluster.root, lambda root: root.update(format=3))

    cluster.expect_error(cause)
    for daemon in web, cluster.supervisors[0]:
        daemon.restart(wait=False)
        assert daemon.wait_exit() == 1 and cause in daemon.log()
    assert all_alive(before) and records(cluster, client) == stored


def test_a_supervisor_runs_the_resolved_values_and_not_the_text(cluster, web):
    edit(cluster.client(), spec_path(web, "web"),
         lambda record: (record.update(text="no topology file"),
                         record["config"].update(env=["FROM=config"])))
    web.control("restart web")
    web.wait("web", "deployed")
    assert [worker["FROM"] for worker in cluster.supervisors[0].workers().values()] == (
        2 * ["config"])


@pytest.mark.parametrize("later", [
    {"hugepages": 4, "keys": ["command", "hugepages"]},
    {"heartbeat": "tcp", "keys": ["command", "heartbeat", "heartbeat=tcp"]},
], ids=["key", "value"])
def test_what_a_later_release_stored_is_no_damage(cluster, web, later):
    before = pids(web, "web")
    edit(cluster.client(), spec_path(web, "web"), lambda record: record["config"].update(later))
    web.restart()
    wait_until(lambda: web.info("web")["reason"].startswith("unknown-key: "))
    web.control("scale web 3")
    web.control("rebalance web 0")
    stays(lambda: pids(web, "web") == before and all_alive(before), 0.5)

    web.control("restart web 1")
    [error, *_] = wait_until(lambda: web.errors("web"))
    assert error["exit"] == "launch" and "upgrade the supervisor" in error["output"]


def test_a_rebalance_keeps_the_workers_of_an_older_version_with_a_later_key(cluster, mount):
    before = run_healthy(mount, "web", spec(workers=3))
    mount.apply("web", crashing(workers=3))
    wait_until(lambda: mount.events(event="rollout-failed"))
    survivors = list(filter(is_alive, before))
    edit(cluster.client(), spec_path(mount, "web"),
         lambda record: record["config"].update(keys=["hugepages"]))
    mount.restart()
    mount.wait_supervisor("node1", "up")
    mount.control("rebalance web 0")
    assert len(mount.assignment("web")) == 3 and len(survivors) == 2 and all_alive(survivors)


def test_a_request_of_release_1_that_waits_behind_the_upgrade_never_runs(cluster):
    client = make_format_1(cluster)
    mount = cluster.add_mount()
    mount.submit("web", spec())
    both = client.transaction()
    both.create(f"{cluster.root}/requests/a", b'{"format":2,"line":"upgrade-format 2","name":""}')
    both.create(f"{cluster.root}/requests/b", b'{"line":"kill web 0","name":"web"}')
    both.commit()
    wait_until(lambda: format_of(mount) == "2")
    assert client.get_children(f"{cluster.root}/requests") == []
    assert mount.status("web") == "active"


def test_a_head_that_has_lost_its_format_is_written_again(cluster):
    client = make_format_1(cluster)
    mount = cluster.add_mount()
    mount.control("upgrade-format 2")
    mount.stop()
    edit(client, f"{cluster.root}/head", lambda head: head.pop("format"))
    assert format_of(mount.start()) == "2"
    assert read_record(client, f"{cluster.root}/head")["format"] == 2


def test_what_fits_in_format_1_fits_in_format_2(cluster):
    # The leader rewrites a spec once it is idle, and five checks a second of 1,000 workers can keep
    # it from that on a busy machine.
    mount = cluster.add_mount(heartbeat_timeout="1h", monitor_interval=10, cleanup_interval=600)
    report_1000_slots(cluster, ".".join(4 * ["h" * 40]))
    mount.wait_supervisor("simulated", "up")
    # With the variable stored twice, as text and as a value, this would pass the joint limit.
    mount.submit("big", spec(workers=1000, env={"PADDING": "\\" * 60_000}),
                 {"data": bytes(511 << 10)})
    client = cluster.client()
    wait_until(lambda: "config" in read_record(client, spec_path(mount, "big")))
    assert client.get(spec_path(mount, "big"))[1].version == 1


def test_where_workers_ran_before_gives_way_to_a_change_that_would_not_fit(cluster):
    make_format_1(cluster)  # which compresses nothing
    mount = cluster.add_mount(heartbeat_timeout="1h", launch_timeout="1h")
    report_1000_slots(cluster, ".".join(4 * ["h" * 62]))
    mount.wait_supervisor("simulated", "up")
    mount.submit("big", spec(workers=1000))
    client, path = cluster.client(), f"{cluster.root}/assignments/{mount.info('big')['id']}"

    def compact(record):
        return json.dumps(record, separators=(",", ":")).encode()

    def fill(record, size):
        """Workers that are slow to stop take up the room."""
        for placement in record["placements"]:
            placement["from"] = 64 * "n"
        retiree = {"worker": 999, "supervisor": "simulated", "port": 7999, "generation": 1,
                   "retired-seq": record["seq"]}
        missing = size - len(compact({**record, "retirees": []}))
        record["retirees"] = missing // len(compact(retiree) + b",") * [retiree]
        return compact(record)

    for size, workers, is_kept in [(900 << 10, 999, True), (960 << 10, 998, False)]:
        mount.stop()
        client.set(path, fill(read_record(client, path), size))
        mount.start().control(f"scale big {workers}")
        placements = read_record(client, path)["placements"]
        assert len(placements) == workers and ("from" in placements[0]) == is_kept


def test_a_full_quota_leaves_old_records_as_they_are(lone_cluster):
    cluster = lone_cluster
    cluster.zookeeper.restart(enforceQuota="true")
    client = make_format_1(cluster)
    mount = cluster.add_mount()
    cluster.add_supervisor()
    before = run_healthy(mount, "web", spec(env={"PADDING": "x" * 60_000}))
    cluster.zookeeper.shell("setquota", "-B", "200000", cluster.root)

    mount.control("upgrade-format 2")
    wait_until(lambda: "stay in format 1 until the next leader" in mount.log())
    assert "config" not in read_record(client, spec_path(mount, "web")) and all_alive(before)
    mount.control("restart web")
    mount.wait("web", "deployed")
    assert len(mount.events(event="leader")) <= 1 and "no longer leading" not in mount.log()
