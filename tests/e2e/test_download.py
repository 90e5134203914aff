"""[download]: files that each host fetches from a build server."""

import os
import pwd
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import BUILD, ORDINARY_USER, spec, stays, wait_equal, wait_until
from harness.fetching import (failed_rollout, fetch_failure, folders, messages, parts, scratch,
                              transfers, with_downloads)
from harness.file_server import FileServer, tar_of
from harness.processes import send
from harness.scheduler import all_alive, pids, run_healthy, wait_dead

PROGRAM = b"#!/bin/sh\nexec sleep 1000\n"


@pytest.fixture
def server():
    with FileServer() as server:
        yield server


def test_a_file_an_archive_and_a_redirect_join_the_submitted_files(cluster, server):
    mount = cluster.add_mount()
    node = cluster.add_supervisor()
    server.answers["/latest"] = lambda request: request.reply(302, Location="/server-1.4")
    downloads = {
        "bin/server": server.offer("/server-1.4", PROGRAM).replace("server-1.4", "latest"),
        "assets/": server.offer("/assets", tar_of({"css/site.css": "body {}"})),
    }
    run_healthy(mount, "web", with_downloads(downloads, "bin/server", workers=3),
                {"bin/notes": "mine", "assets/css/site.css": "replaced"})

    assert server.gets == ["/latest", "/server-1.4", "/assets"]
    assert len(set(folders(mount, "web"))) == 3
    for folder in folders(mount, "web"):
        assert (folder / "assets/css/site.css").read_text() == "body {}"
        assert (folder / "bin/notes").read_text() == "mine"
        owners = {path.lstat().st_uid for path in [folder, *folder.rglob("*")]}
        assert owners == {pwd.getpwnam(ORDINARY_USER).pw_uid}
    assert not transfers(node) and not scratch(node)


def test_a_submitted_file_is_never_written_through_a_downloaded_link(cluster, server):
    mount = cluster.add_mount()
    cluster.add_supervisor()
    elsewhere = cluster.make_folder("elsewhere")
    (cluster.folder / "conf").symlink_to(elsewhere)
    cluster.run("tar -cf links.tar conf")
    source = server.offer("/links", (cluster.folder / "links.tar").read_bytes())
    mount.submit("web", with_downloads({"./": source}), {"conf/notes": "mine"})
    assert "conf is a submitted folder" in fetch_failure(mount, "web")
    assert not os.listdir(elsewhere)


def test_versions_and_topologies_share_a_part_until_the_last_is_gone(cluster, server):
    mount = cluster.add_mount()
    node = cluster.add_supervisor(session_timeout=1)
    shared = {"run": server.offer("/run", PROGRAM)}
    run_healthy(mount, "one", with_downloads({**shared, "own": server.offer("/own", b"1")}))
    run_healthy(mount, "two", with_downloads(shared))
    mount.apply("two", with_downloads(shared, "./run"))
    mount.wait("two", "deployed")
    assert server.gets == ["/run", "/own"]

    mount.control("kill one 0")
    wait_equal(lambda: parts(node), [shared["run"].split(":")[-1]])
    mount.control("kill two 0")
    wait_equal(lambda: parts(node), [])


def test_a_failure_is_a_failed_launch_that_is_tried_again(cluster, server):
    mount = cluster.add_mount()
    node = cluster.add_supervisor(slots=1)
    server.refusal = 403
    mount.submit("web", with_downloads({"run": server.offer("/run", PROGRAM)}, "./run"))
    assert re.search(r"\[download\] run: .*403", fetch_failure(mount, "web"))
    assert not parts(node)
    server.refusal = None
    mount.wait("web", "healthy")


def test_an_archive_that_is_cut_fails_the_rollout_before_any_stop(cluster, server):
    mount = cluster.add_mount()
    node = cluster.add_supervisor()
    old = run_healthy(mount, "web", spec(workers=2))
    cut = tar_of({"data": os.urandom(100_000)})[:50_000]
    mount.apply("web", with_downloads({"./": server.offer("/cut", cut)}, workers=2))
    assert "/cut" in failed_rollout(mount, "web")
    wait_equal(lambda: scratch(node), [])
    assert pids(mount, "web") == old and all_alive(old) and server.gets == ["/cut"]


def test_slow_fetches_hold_up_no_other_topology_and_end_with_their_orders(cluster, server):
    mount = cluster.add_mount()
    node = cluster.add_supervisor(slots=20)
    quick = with_downloads({"run": server.offer("/quick", PROGRAM)})
    server.held.add("/slow")

    def submit_slow(number):
        source = server.offer(f"/slow{number}", bytes(1000 + number))
        mount.submit(f"slow{number}", with_downloads({"data": source}))

    submit_slow(0)
    wait_until(lambda: server.gets)
    run_healthy(mount, "quick", quick)

    # Even with every place for a fetch taken, a version that is here can be unpacked.
    for number in range(1, 12):
        submit_slow(number)
    # Of two orders that come together, either may go first.
    wait_equal(lambda: len(server.gets), 1 + 12)
    submit_slow(12)
    wait_equal(lambda: messages(mount, "slow12"),
               ["fetching version 1: waiting for other transfers (data)"])
    mount.control("scale quick 2")
    wait_equal(lambda: len(node.worker_pids("quick")), 2)
    wait_equal(lambda: len(server.gets), 1 + 12)

    mount.control("kill slow0 0")
    wait_until(lambda: "/slow12" in server.gets)
    for number in range(1, 13):
        mount.control(f"kill slow{number} 0")
    wait_until(lambda: not transfers(node) and not scratch(node))
    assert len(parts(node)) == 1


def test_a_working_folder_that_is_gone_is_made_again_without_the_server(cluster, server):
    mount = cluster.add_mount()
    cluster.add_supervisor()
    [pid] = run_healthy(mount, "web", with_downloads({"run": server.offer("/run", PROGRAM)},
                                                     "./run"))
    server.close()
    shutil.rmtree(folders(mount, "web")[0])
    send(pid, signal.SIGKILL)
    wait_until(lambda: pids_or_none(mount) not in ([pid], None))
    assert (folders(mount, "web")[0] / "run").read_bytes() == PROGRAM


def pids_or_none(mount):
    """From one read, since a worker that was running at the last read may have no pid by now."""
    beats = mount.heartbeat("web")
    is_running = all(beat["state"] == "running" for beat in beats)
    return [int(beat["pid"]) for beat in beats] if is_running else None


@pytest.mark.parametrize("restarts", [False, True])
def test_a_part_that_the_disk_has_damaged_is_fetched_again(cluster, server, restarts):
    mount = cluster.add_mount()
    node = cluster.add_supervisor()
    run_healthy(mount, "web", with_downloads({"run": server.offer("/run", PROGRAM)}))
    [part] = parts(node)
    (node.state_dir / "supervisor/parts" / part).write_bytes(bytes(len(PROGRAM)))
    if restarts:
        node.restart()
    mount.control("scale web 2")
    wait_equal(lambda: len(node.worker_pids()), 2)
    mount.wait("web", "healthy")
    assert [(folder / "run").read_bytes() for folder in folders(mount, "web")] == 2 * [PROGRAM]
    assert server.gets == 2 * ["/run"] and not mount.errors("web")


def test_a_kept_version_is_fetched_quietly_and_never_unpacked(cluster, server):
    mount = cluster.add_mount()
    node = cluster.add_supervisor()
    run_healthy(mount, "web", with_downloads({"run": server.offer("/run", PROGRAM)}))
    mount.wait("web", "deployed")
    mount.apply("web", spec())
    mount.wait("web", "deployed")
    kept = parts(node)
    node.stop()
    shutil.rmtree(node.state_dir / "supervisor/parts")

    server.refusal = 404
    node.start()
    wait_equal(lambda: len(server.gets), 2)
    stays(lambda: len(server.gets) == 2 and not mount.errors("web"), 1.2)
    server.refusal = None
    node.restart()
    wait_equal(lambda: (parts(node), scratch(node)), (kept, []))
    assert kept and mount.wait("web", "healthy")


def test_read_only_folders_are_unpacked_and_removed_with_no_root(cluster, server):
    mount = cluster.add_mount()
    state = cluster.make_folder("shared") / "state"
    cluster.spawn(f"exec topofs-supervisor {cluster.source} -o state-dir={state},id=plain,"
                  f"host=127.0.0.1,slots={cluster.slots(1)} 2> {state}.log", user=ORDINARY_USER)
    archive = tar_of({"./": "", "shut/": "", "shut/file": "1", "kept/": "", "kept/file": "2"},
                     {"./": 0o555, "shut/": 0, "kept/": 0o555})
    run_healthy(mount, "web", with_downloads({"./": server.offer("/files", archive)}))
    [folder] = folders(mount, "web")
    assert (folder / "kept/file").read_text() == "2"
    assert (folder / "kept").stat().st_mode & 0o777 == 0o555

    mount.control("kill web 0")
    wait_equal(lambda: [*state.glob("topologies/*"), *state.glob("supervisor/trash/*")], [])
    assert "cannot" not in Path(f"{state}.log").read_text()


def test_without_the_transfer_program_only_a_fetched_version_fails(cluster, server):
    programs = cluster.make_folder("programs", 0o755)
    for name in ("topofs-supervisor", "topofs-keeper"):
        shutil.copy(BUILD / name, programs)
    mount = cluster.add_mount()
    node = cluster.add_supervisor(build=programs, prefix=["env", "PATH=/usr/bin:/bin"])
    old = run_healthy(mount, "web", spec(), {"data": "small"})
    mount.apply("web", with_downloads({"run": server.offer("/run", PROGRAM)}))
    assert "topofs-transfer" in failed_rollout(mount, "web") and all_alive(old)

    node.stop(signal.SIGUSR1)
    wait_dead(old)
    check = cluster.run(f"{programs}/topofs-supervisor --check -o state-dir={node.state_dir}",
                        env={"PATH": "/usr/bin:/bin"})
    for said in (check.stderr, node.log()):
        assert f"needs the program topofs-transfer in {programs}" in said
