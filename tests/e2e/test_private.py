"""The private cluster: a mount with no source, its ZooKeeper and its supervisor."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest
from kazoo.client import KazooClient
from kazoo.exceptions import NoAuthError

from harness import BUILD, DEADLINE, ORDINARY_USER, is_alive, spec, wait_equal, wait_until
from harness.processes import parent_of
from harness.scheduler import run_healthy


def child(cluster, mount, word):
    """The daemon's child with this in its command line."""
    return wait_until(lambda: [pid for pid in cluster.pids() if parent_of(pid) == mount.pid
                               and word in Path(f"/proc/{pid}/cmdline").read_text()])[0]


def start_with_workers(cluster, **settings):
    mount = cluster.add_private(heartbeat_timeout=60, **settings)
    mount.submit("web", spec(workers=2))
    mount.wait("web", "healthy")
    return mount, mount.worker_pids()


def test_unmounting_stops_everything_and_mounting_brings_it_back(cluster):
    # With so long a session, a client that met ZooKeeper before it served would hang the start.
    mount, _ = start_with_workers(cluster, state_dir=cluster.folder / "my état,\\x",
                                  session_timeout=DEADLINE)
    assert {each["host"] for each in mount.assignment("web")} == {"127.0.0.1"}
    topology_id = mount.info("web")["id"]
    mount.unmount()
    wait_equal(cluster.pids, [])
    assert "warning" not in mount.log()
    assert list(mount.state_dir.glob("private/data/*"))

    mount.start()
    wait_equal(lambda: len(mount.worker_pids()), 2)
    assert mount.wait("web", "healthy") and mount.info("web")["id"] == topology_id


def test_it_recovers_from_kill_9_of_each_process(cluster):
    mount, pids = start_with_workers(cluster)
    for number, word in enumerate(["zookeeper", "topofs-supervisor"]):
        victim = child(cluster, mount, word)
        os.kill(victim, signal.SIGKILL)
        wait_until(lambda: child(cluster, mount, word) != victim)
        mount.stage(f"after{number}", spec())
        wait_until(lambda: mount.control(f"apply after{number}"))
        mount.wait(f"after{number}", "healthy")

    children = [child(cluster, mount, word) for word in ("zookeeper", "topofs-supervisor")]
    mount.kill()
    wait_until(lambda: not any(map(is_alive, children)))
    mount.start()
    mount.wait("web", "healthy")
    assert mount.worker_pids("web") == pids

    mount.control("kill web 0")
    wait_equal(lambda: mount.worker_pids("web"), [])


def test_unmounting_stops_the_workers_even_if_the_supervisor_dies_meanwhile(cluster):
    mount, _ = start_with_workers(cluster)
    supervisor = child(cluster, mount, "topofs-supervisor")
    mount.submit("slow", spec("trap '' TERM; systemd-notify --ready; exec sleep 1000",
                              heartbeat="notify"))
    mount.wait("slow", "healthy")
    mount.send_signal(signal.SIGTERM)
    wait_equal(lambda: mount.worker_pids("web"), [])
    os.kill(supervisor, signal.SIGKILL)
    assert mount.wait_exit() == 0
    assert mount.worker_pids() == []


def test_it_leaves_alone_the_workers_of_a_real_supervisor_in_its_state_dir(cluster):
    real, node = cluster.add_mount(heartbeat_timeout=60), cluster.add_supervisor()
    theirs = run_healthy(real, "theirs", spec())
    node.stop()
    private, _ = start_with_workers(cluster, state_dir=node.state_dir)
    private.unmount()
    assert node.worker_pids() == theirs


def test_a_real_supervisor_in_its_state_dir_leaves_its_workers_alone(cluster):
    private, ours = start_with_workers(cluster)
    supervisor = child(cluster, private, "topofs-supervisor")
    private.kill()
    wait_until(lambda: not is_alive(supervisor))

    real, node = cluster.add_mount(), cluster.add_supervisor(state_dir=private.state_dir)
    run_healthy(real, "theirs", spec())
    node.stop(signal.SIGUSR1)
    cluster.run(f"topofs-supervisor --stop-workers -o state-dir={private.state_dir}")
    assert private.worker_pids() == ours


def test_its_zookeeper_is_closed_to_others_and_mounted_once(cluster):
    mount = cluster.add_private()
    address = mount.cluster_info()["source"].split("/")[0]
    assert address.startswith("127.0.0.1:")
    client = KazooClient(address)
    client.start(DEADLINE)
    try:
        for attempt, path in [(client.get_children, "/"), (client.get, "/topofs/head"),
                              (client.create, "/mine"), (client.create, "/zookeeper/mine"),
                              (client.create, "/topofs/requests/mine")]:
            with pytest.raises(NoAuthError):
                attempt(path)
    finally:
        client.stop()
        client.close()
    assert (mount.state_dir / "private").stat().st_mode & 0o077 == 0

    again = cluster.run(f"mkdir second; ! topofs second -o state-dir={mount.state_dir}")
    assert "already mounted" in again.stderr


def test_an_ordinary_user_mounts_runs_and_remounts_at_once(cluster):
    script = f"""set -e
    mount_it() {{ topofs ~/cluster -o slots={cluster.slots(2)}; }}
    mkdir ~/cluster
    mount_it
    printf '%s\\n' "command = trap '' TERM; id -un >> ~/runs; exec sleep 1000" \\
        'stop-timeout = 1' 'ready-after = 0.2' > ~/cluster/inbox/web.ini
    echo submit web > ~/cluster/control
    cat ~/cluster/wait/topologies/web/healthy
    fusermount3 -u ~/cluster
    mount_it
    until [ "$(wc -l < ~/runs)" = 2 ]; do sleep 0.05; done
    cat ~/runs
    fusermount3 -u ~/cluster
    test -s ~/.local/state/topofs/private/secret
    """
    result = cluster.run(script, user=ORDINARY_USER, fuse=True, env={"XDG_STATE_HOME": ""})
    assert result.stdout.split() == ["healthy", ORDINARY_USER, ORDINARY_USER]
    wait_equal(cluster.pids, [])


@pytest.mark.parametrize("script, cause", [
    ("PATH=/nowhere $TOPOFS", "sudo apt install default-jre-headless"),
    ("PATH=$PWD/broken $TOPOFS", "ZooKeeper exited with status 3: no heap"),
    ("$TOPOFS,run-as=no-such-user", 'no user "no-such-user"'),
    ("$TOPOFS,secret-file=mine", "makes its own secret"),
    pytest.param("unshare -m sh -c 'mount -t tmpfs none /usr/share/java && $TOPOFS'",
                 "sudo apt install zookeeper", marks=pytest.mark.root),
])
def test_a_cluster_that_cannot_start_says_why_and_leaves_nothing(cluster, script, cause):
    java = cluster.make_folder("broken") / "java"
    java.write_text("#!/bin/sh\necho no heap; exit 3\n")
    java.chmod(0o755)
    command = f"{BUILD}/topofs {cluster.make_folder('mount')} -o state-dir=state"
    result = cluster.run(script, check=False, env={"TOPOFS": command})
    assert result.returncode == 1 and cause in result.stderr
    wait_equal(cluster.pids, [])


@pytest.mark.parametrize("state_dir", ["mount", "mount/not/yet", "inward/state", "mount/outward"])
def test_a_state_dir_that_the_mount_would_hide_is_refused(cluster, state_dir):
    point = cluster.make_folder("mount", 0o755)
    (point / "sub").mkdir()
    (point / "outward").symlink_to(cluster.make_folder("elsewhere", 0o755))
    (cluster.folder / "inward").symlink_to("mount/sub")
    result = cluster.run(f"! topofs mount/ -o state-dir={state_dir},slots={cluster.slots(1)}")
    assert "would hide the state-dir" in result.stderr and "-o state-dir=" in result.stderr
    assert sorted(path.name for path in point.rglob("*")) == ["outward", "sub"]
    assert cluster.pids() == []


def test_mounting_on_the_home_folder_is_refused(cluster):
    result = cluster.run(f"! topofs ~ -o slots={cluster.slots(1)}", user=ORDINARY_USER, fuse=True)
    assert "/.local/state/topofs from the workers: mount on an empty folder" in result.stderr


@pytest.mark.timeout(300)
def test_many_large_deploys_fill_neither_its_disk_nor_its_heap(cluster):
    mount = cluster.add_private()
    data = mount.state_dir / "private/data/version-2"
    first_log, = data.glob("log.*")
    # The server keeps its last 500 commits in memory.
    for _ in range(510):
        mount.apply("web", spec(), {"ballast": 500_000 * "x"})
    wait_until(lambda: not first_log.exists() and len(list(data.glob("snapshot.*"))) <= 4)
    assert "ZooKeeper" not in mount.log()
    seq = int(mount.cluster_info()["seq"])
    mount.restart()
    assert mount.wait("web", "healthy") and int(mount.cluster_info()["seq"]) > seq


def test_nothing_else_can_listen_where_its_clients_connect(cluster):
    mount, _ = start_with_workers(cluster)
    port = int(re.search(r":(\d+)", mount.cluster_info()["source"])[1])
    victim = child(cluster, mount, "zookeeper")
    os.kill(victim, signal.SIGKILL)

    def is_back():
        with pytest.raises(OSError, match="in use"):
            socket.create_server(("127.0.0.1", port), reuse_port=True)
        return not is_alive(victim) and mount.control("activate web")

    wait_until(is_back)
