"""How a host fetches a version that is too large for ZooKeeper from the store."""

import os
import re
from pathlib import Path

import pytest

from harness import ORDINARY_USER, spec, stays, wait_equal, wait_until
from harness.fetching import failed_rollout, folders, messages, parts, scratch, transfers
from harness.file_server import FileServer
from harness.scheduler import all_alive, pids, power_off, read_chained, run_healthy, wait_dead

MIB = 1 << 20


@pytest.fixture
def store():
    with FileServer() as server:
        yield server


def large():
    return {"data": os.urandom(MIB)}


def start(cluster, store, launch_timeout=15, **settings):
    mount = cluster.add_mount(store=f"{store.url}/store", launch_timeout=launch_timeout)
    return mount, cluster.add_supervisor(store=f"{store.url}/store", **settings)


def deploy(mount, files, **keys):
    mount.apply("web", spec(**keys), files)
    mount.wait("web", "deployed")
    return pids(mount, "web")


def data(mount):
    return [(folder / "data").read_bytes() for folder in folders(mount, "web")]


def stopping_at(gate):
    """Keys for a worker that, when told to stop, exits only when that file exists."""
    command = f"trap 'until test -e {gate}; do sleep 0.02; done; exit' TERM; sleep 1000 & wait"
    return {"command": command, "stop_timeout": 60}


def identities(copies):
    """Tells each unpacking's result from any other's."""
    return {(file.st_ino, file.st_ctime_ns) for file in [(copy / "data").stat() for copy in copies]}


def test_a_rollout_takes_one_get_and_the_copies_that_it_made_beforehand(cluster, store):
    mount, node = start(cluster, store)
    gate = cluster.folder / "gate"
    old = deploy(mount, large(), workers=3, **stopping_at(gate))
    assert len(store.gets) == 1

    store.held.add("/")
    files = large()
    mount.apply("web", spec(workers=3), files)
    wait_until(lambda: all(re.fullmatch(r"fetching version 2: \d+% of 1M", message)
                           for message in messages(mount, "web")))
    assert pids(mount, "web") == old

    # Every result that the supervisor reports, and the copies as they were before the first stop.
    results = []
    client, report = cluster.client(), f"reports/{node.id}"
    client.DataWatch(f"{cluster.root}/{report}", lambda data, _: results.append(
        bool(data) and "fetches" in read_chained(client, cluster.root, report)))
    store.held.clear()
    wait_until(lambda: True in results)
    made = identities(node.state_dir.glob("supervisor/scratch/*"))
    assert len(made) == 3 and all_alive(old)
    gate.touch()
    mount.wait("web", "deployed")

    assert identities(folders(mount, "web")) == made
    assert re.fullmatch("0+1+0*", "".join(str(int(result)) for result in results))
    assert data(mount) == 3 * [files["data"]] and len(store.gets) == 2
    assert not scratch(node) and messages(mount, "web") == 3 * ["-"]


def test_a_deferred_worker_has_its_copy_before_the_old_one_is_gone(cluster, store):
    mount, node = start(cluster, store)
    gate = cluster.folder / "gate"
    old = deploy(mount, large(), **stopping_at(gate))
    mount.control("restart web")
    made = wait_until(lambda: scratch(node) and not transfers(node) and
                      identities(node.state_dir.glob("supervisor/scratch/*")))
    assert all_alive(old)
    gate.touch()
    wait_equal(lambda: mount.info("web")["rollout"], "done")
    assert identities(folders(mount, "web")) == made and pids(mount, "web") != old


FAULTS = {
    "altered": (lambda store: setattr(store, "alter", lambda sent: sent[::-1]), "wrong digest"),
    "cut": (lambda store: setattr(store, "alter", lambda sent: sent[:1000]), "wrong digest"),
    "away": (FileServer.close, "Connection refused"),
    "stalled": (lambda store: store.held.add("/"), "stall|no progress"),
    "refusing": (lambda store: setattr(store, "refusal", 403), "403"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_store_fails_the_rollout_and_nothing_else(cluster, store, fault):
    mount, node = start(cluster, store, fetch_timeout=1.5 if fault == "stalled" else None)
    old = run_healthy(mount, "web", spec(workers=2))
    strike, cause = FAULTS[fault]
    node.freeze()
    mount.apply("web", spec(workers=2), large())
    strike(store)
    node.thaw()

    assert re.search(cause, failed_rollout(mount, "web"))
    assert pids(mount, "web") == old and all_alive(old)
    assert not parts(node) and not scratch(node) and len(store.gets) <= 1


@pytest.mark.root
@pytest.mark.parametrize("size", ["1m", "3m"], ids=["in the fetch", "in the second copy"])
def test_a_full_disk_fails_the_rollout_and_is_emptied_again(cluster, store, size):
    disk = cluster.make_folder("disk")
    cluster.run(f"mount -t tmpfs -o size={size},mode=755 none {disk}")
    mount, node = start(cluster, store, state_dir=disk / "state")
    old = run_healthy(mount, "web", spec(workers=2))
    mount.apply("web", spec(workers=2), large())
    assert re.search("No space left|is full", failed_rollout(mount, "web"))
    wait_equal(lambda: scratch(node), [])
    assert pids(mount, "web") == old and all_alive(old)


def test_a_fetch_that_moves_outlasts_both_timeouts(cluster, store):
    mount, node = start(cluster, store, launch_timeout=1, fetch_timeout=1.5)
    store.held.add("/")
    store.trickles = True
    mount.submit("web", spec(), large())
    wait_until(lambda: messages(mount, "web")[0].startswith("fetching version 1: "))
    placed = mount.assignment("web")
    stays(lambda: mount.heartbeat("web")[0]["state"] == "starting", 2)
    store.held.clear()
    mount.wait("web", "healthy")
    assert mount.assignment("web") == placed and not mount.errors("web") and len(store.gets) == 1


def test_a_supervisor_that_is_killed_in_mid_fetch_leaves_nothing(cluster, store):
    mount, node = start(cluster, store)
    old = run_healthy(mount, "web", spec())
    store.held.add("/")
    files = large()
    mount.apply("web", spec(), files)
    wait_until(lambda: store.gets)
    fetching = transfers(node)
    node.kill()
    wait_dead(fetching)
    assert fetching and scratch(node) and all_alive(old)

    store.held.clear()
    node.start()
    mount.wait("web", "deployed")
    assert data(mount) == [files["data"]] and len(parts(node)) == 1
    wait_equal(lambda: scratch(node) + os.listdir(node.state_dir / "supervisor/trash"), [])


def test_neither_a_restart_nor_a_rollback_needs_the_store_even_after_a_reboot(cluster, store):
    mount, node = start(cluster, store, session_timeout=2)
    versions = [large(), large(), large()]
    for files in versions:
        deploy(mount, files)
    store.refusal = 403
    wait_equal(lambda: len(parts(node)), 2)

    power_off(node)
    mount.wait_supervisor(node.id, "lost")
    node.start()
    mount.wait("web", "healthy")
    [before] = pids(mount, "web")
    mount.control("restart web")
    wait_dead([before])
    wait_equal(lambda: mount.info("web")["rollout"], "done")
    assert data(mount) == [versions[2]["data"]]
    mount.control("rollback web")
    mount.wait("web", "deployed")
    assert data(mount) == [versions[1]["data"]] and len(store.gets) == 3


def test_no_part_is_removed_while_zookeeper_is_away_or_the_supervisor_holds(lone_cluster):
    with FileServer() as store:
        mount, node = start(lone_cluster, store, session_timeout=1)
        deploy(mount, large())
    kept = parts(node)
    node.stop()
    lone_cluster.expect_error("ZooKeeper")
    lone_cluster.zookeeper.stop()
    node.start(wait=False)
    stays(lambda: parts(node) == kept, 1.5)

    lone_cluster.zookeeper.wipe()
    wait_until(lambda: "another cluster's" in node.log())
    stays(lambda: parts(node) == kept, 1.5)
    wait_until(lambda: mount.control("resume", f"supervisors/{node.id}"))
    wait_equal(lambda: parts(node), [])


def test_a_small_package_needs_no_store(cluster):
    mount = cluster.add_mount()
    node = cluster.add_supervisor()
    mount.stage("web", spec(), {"data": "text"})
    (mount / "inbox/web/link").symlink_to("data")
    mount.control("submit web")
    mount.wait("web", "healthy")
    assert os.readlink(folders(mount, "web")[0] / "link") == "data" and len(parts(node)) == 1


def test_a_retry_reads_the_name_of_the_object_again(cluster, store):
    mount, node = start(cluster, store, slots=1)
    store.refusal = 404
    mount.submit("web", spec(), large())
    wait_until(lambda: mount.errors("web"))
    [name] = store.files
    store.files["/store/other"] = store.files.pop(name)
    client = cluster.client()
    record = f"{cluster.root}/files/{mount.info('web')['id']}.1"
    client.set(record, client.get(record)[0].replace(os.path.basename(name).encode(), b"other"))
    store.refusal = None
    mount.wait("web", "healthy")


def test_no_password_shows_anywhere(cluster, store):
    password = "correct-horse-staple"
    store.login = f"deploy:{password}".encode()
    netrc = cluster.folder / "netrc"
    netrc.touch(0o600)
    netrc.write_text(f"machine 127.0.0.1 login deploy password {password}\n")
    settings = {"store": f"{store.url}/store", "netrc_file": netrc}
    mount = cluster.add_mount(**settings)
    node = cluster.add_supervisor(**settings)
    deploy(mount, large())

    store.held.add("/")
    store.alter = lambda sent: sent[::-1]
    mount.apply("web", spec(), large())
    wait_equal(lambda: len(store.gets), 2)
    seen = [Path(f"/proc/{pid}/{file}").read_bytes() for pid in transfers(node) + pids(mount, "web")
            for file in ("cmdline", "environ")]
    store.held.clear()
    failed_rollout(mount, "web")
    assert len(seen) == 4
    seen += [path.read_bytes() for daemon in (mount, node)
             for path in [daemon.log_file, *daemon.state_dir.rglob("*")] if path.is_file()]
    seen += [(mount / name).read_bytes() for name in ("events", "topologies/web/errors")]
    assert not [text for text in seen if password.encode() in text]


@pytest.mark.root
def test_run_as_owns_its_copy_and_cannot_read_the_parts(cluster, store):
    netrc = cluster.folder / "netrc"
    netrc.touch()
    netrc.chmod(0o644)
    mount, node = start(cluster, store, netrc_file=netrc)
    assert f"who can read {netrc}: chmod 600 it" in node.log()
    deploy(mount, large())
    assert (folders(mount, "web")[0] / "data").owner() == ORDINARY_USER
    [part] = parts(node)
    reading = cluster.run(f"cat {node.state_dir}/supervisor/parts/{part}", user=ORDINARY_USER,
                          check=False)
    assert "Permission denied" in reading.stderr
