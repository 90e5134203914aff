"""The supervisor: its restarts, its keepers' deaths, its holds, and what it refuses."""

import os
import pwd
import random
import re
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest
from kazoo.security import OPEN_ACL_UNSAFE

from harness import BUILD, ORDINARY_USER, Supervisor, is_alive, spec, stays, wait_equal, wait_until
from harness.cluster import SUPERVISOR_DEFAULTS
from harness.processes import all_pids, parent_of
from harness.scheduler import read_chained


def run(mount, node, name="web", *command, **keys):
    """Submits a topology, and returns its workers' pids once it is healthy."""
    mount.submit(name, spec(*command, **keys))
    mount.wait(name, "healthy")
    return node.worker_pids(name)


def reported_pids(mount, name="web"):
    return sorted(int(beat["pid"]) for beat in mount.heartbeat(name) if beat["state"] == "running")


def info(mount, node):
    return mount.pairs(f"supervisors/{node.id}/info")


def topology_folders(node):
    return sorted(path.name.split("-")[0] for path in node.state_dir.glob("topologies/*"))


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_workers_keep_their_pids_across_a_restart(cluster, ending):
    mount, node = cluster.add_mount(heartbeat_timeout=60), cluster.add_supervisor()
    first, second = run(mount, node, workers=2)
    getattr(node, ending)()

    os.kill(first, signal.SIGKILL)
    pids = wait_until(lambda: (now := node.worker_pids()) and len(now) == 2
                      and first not in now and now, "a restart with no supervisor")
    node.start()
    wait_equal(lambda: reported_pids(mount), pids)
    assert second in pids
    wait_equal(lambda: [error["exit"] for error in mount.errors("web")], ["SIGKILL"])

    mount.control("kill web 0")
    wait_equal(lambda: node.keeper_pids() + node.worker_pids() + topology_folders(node), [])


def test_it_starts_workers_after_an_upgrade_has_removed_its_program(cluster):
    mount = cluster.add_mount()
    program = shutil.copy(BUILD / "topofs-supervisor", cluster.folder)
    node = cluster.add_supervisor(prefix=["sh", "-c", f'shift; exec {program} "$@"', "sh"])
    os.unlink(program)
    assert len(run(mount, node)) == 1


def test_a_state_dir_too_long_for_a_socket(cluster):
    mount = cluster.add_mount()
    node = cluster.add_supervisor(state_dir=cluster.folder / ("long é;" * 20))
    pids = run(mount, node, "web", "systemd-notify --ready; exec sleep 1000", heartbeat="notify")
    node.restart()
    mount.control("kill web 0")
    wait_until(lambda: not is_alive(pids[0]))


def test_storm_3655_a_stray_stops_when_its_supervisor_returns(cluster):
    mount, first = cluster.add_mount(heartbeat_timeout=1.5), cluster.add_supervisor()
    [stray] = run(mount, first)
    second = cluster.add_supervisor()
    first.kill()
    [moved] = wait_until(second.workers).values()
    assert int(moved["TOPOFS_GENERATION"]) > int(first.workers()[stray]["TOPOFS_GENERATION"])

    first.start()
    wait_equal(lambda: first.worker_pids() + topology_folders(first), [])
    assert mount.wait("web", "healthy") and len(second.worker_pids()) == 1


def test_storm_3723_a_reused_pid_is_neither_adopted_nor_signalled(cluster):
    mount, node = cluster.add_mount(heartbeat_timeout=60), cluster.add_supervisor()
    [worker] = run(mount, node)
    node.kill()
    for pid in [*node.keeper_pids(), worker]:
        os.kill(pid, signal.SIGKILL)
    stranger = cluster.spawn("exec sleep 1000", start_new_session=True)
    [record] = node.state_dir.glob("supervisor/slots/*/lock")
    assert f" {worker} " in record.read_text()
    record.write_text(record.read_text().replace(f" {worker} ", f" {stranger.pid} "))

    node.start()
    wait_until(lambda: reported_pids(mount) == node.worker_pids() not in ([], [worker]))
    assert stranger.poll() is None
    stranger.kill()
    stranger.wait()


def test_storm_112_kills_that_race_with_restarts(cluster):
    mount, node = cluster.add_mount(), cluster.add_supervisor()
    neighbours = run(mount, node, workers=2)
    pauses = random.Random(112)
    for _ in range(30):
        mount.submit("brief", spec("./run"), {"run": "#!/bin/sh\nexit 1\n"})
        time.sleep(pauses.random() * 0.03)
        mount.control("kill brief 0")
        mount.wait("brief", "removed")

    wait_equal(lambda: topology_folders(node), ["web"])
    wait_equal(lambda: list(node.state_dir.glob("supervisor/trash/*")), [])
    wait_equal(lambda: [pid for pid in all_pids() if parent_of(pid) == node.pid],
               node.keeper_pids())
    assert node.worker_pids() == neighbours and len(node.keeper_pids()) == 2


@pytest.mark.parametrize("supervisor_is_down", [False, True])
def test_a_dead_keepers_worker_is_killed_and_started_again(cluster, supervisor_is_down):
    mount, node = cluster.add_mount(heartbeat_timeout=60), cluster.add_supervisor()
    # Each of the two orphans can be known in only one way: by its variable, or by its session.
    run(mount, node, "web", "(setsid sleep 1000 & echo $!); (env -i sleep 1000 & echo $!); "
                            "echo $$; exec sleep 1000")
    family = wait_until(lambda: len(pids := mount.read("topologies/web/logs/0").split("\n")[1:-1])
                        == 3 and [int(pid) for pid in pids])
    if supervisor_is_down:
        node.kill()
    os.kill(node.keeper_pids()[0], signal.SIGKILL)
    if supervisor_is_down:
        node.start()

    wait_until(lambda: reported_pids(mount) not in ([], family[-1:]))
    assert not any(map(is_alive, family))
    if not supervisor_is_down:
        wait_equal(lambda: [error["exit"] for error in mount.errors("web")], ["keeper"])


def test_sigusr1_and_stop_workers_leave_nothing_running(cluster):
    mount, node = cluster.add_mount(heartbeat_timeout=60), cluster.add_supervisor()
    run(mount, node, workers=2)
    node.stop(signal.SIGUSR1)
    assert node.worker_pids() + node.keeper_pids() == []

    node.start()
    wait_equal(lambda: len(node.worker_pids()), 2)
    node.stop()
    cluster.run(f"topofs-supervisor --stop-workers -o state-dir={node.state_dir}")
    assert node.worker_pids() + node.keeper_pids() == []


def test_it_keeps_reporting_while_its_workers_never_come_up(cluster):
    """Storm's scenario heartbeats-to-nimbus."""
    ports, client = cluster.ports(3), cluster.client()
    mount = cluster.add_mount(heartbeat_timeout=2, launch_timeout="1h")
    node = cluster.add_supervisor(slots=f"{ports[0]}-{ports[-1]}", heartbeat_interval=0.1)
    mount.submit("mute", spec(workers=3, heartbeat="notify"))
    wait_until(lambda: [beat["pid"] != "-" for beat in mount.heartbeat("mute")] == [True] * 3)
    path = f"{cluster.root}/reports/{node.id}"
    first = client.exists(path).version

    # More beats than fit in heartbeat-timeout, with no change that would cause a report.
    def has_beaten_enough():
        for beat in mount.heartbeat("mute"):
            assert beat["state"] == "starting" and float(beat["age"]) <= 2, beat
        return client.exists(path).version >= first + 25

    wait_until(has_beaten_enough)
    report = read_chained(client, cluster.root, f"reports/{node.id}")
    assert [worker["port"] for worker in report["workers"]] == list(ports)
    assert not mount.events(event="supervisor-lost")


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_a_port_that_something_else_holds_is_skipped(cluster, kind):
    taken, free = cluster.ports(2)
    mount = cluster.add_mount()
    with socket.socket(type=kind) as holder:
        holder.bind(("127.0.0.1", taken))
        if kind == socket.SOCK_STREAM:
            holder.listen()
        node = cluster.add_supervisor(slots=f"{taken}-{free}")
        assert info(mount, node)["blocked"] == str(taken)
        mount.submit("web", spec(workers=2))
        wait_equal(lambda: [each["TOPOFS_PORT"] for each in node.workers().values()], [str(free)])
    mount.wait("web", "healthy")


def test_damaged_files_are_reported_and_tried_again(cluster):
    mount, client = cluster.add_mount(), cluster.client()
    mount.submit("web", spec("./run"), {"run": "#!/bin/sh\nexec sleep 1000\n"})
    path = f"{cluster.root}/files/{mount.info('web')['id']}.1"
    good = client.get(path)[0]
    assert b'"run"' in good
    client.set(path, good.replace(b'"run"', b'"../../../../escaped"'))

    node = cluster.add_supervisor()
    error = wait_until(lambda: mount.errors("web"))[0]
    assert error["exit"] == "launch" and "damaged" in error["output"]
    assert not list(node.state_dir.rglob("escaped"))
    client.set(path, good)
    mount.wait("web", "healthy")


@pytest.mark.parametrize("harm", ["delete", "garble"])
def test_lost_orders_stop_no_worker(cluster, harm):
    mount, node, client = cluster.add_mount(), cluster.add_supervisor(), cluster.client()
    pids = run(mount, node)
    path = f"{cluster.root}/orders/{node.id}"
    if harm == "delete":
        client.delete(path)
    else:
        client.set(path, b"{")
    wait_until(lambda: "following orders again" in node.log())
    assert node.worker_pids() == pids
    run(mount, node, "next")


@pytest.mark.parametrize("disaster, word", [("wipe", "wiped"), ("restore", "restored")])
def test_it_holds_until_resume_after_zookeeper_loses_data(lone_cluster, disaster, word):
    cluster = lone_cluster
    mount, node = cluster.add_mount(), cluster.add_supervisor(session_timeout=1.5)
    cluster.zookeeper.back_up()
    pids = run(mount, node, workers=2)
    mount.stop()
    getattr(cluster.zookeeper, disaster)()
    mount.start()

    wait_until(lambda: word in node.log())
    wait_until(lambda: "resume" in info(mount, node)["reason"])
    node.restart()
    mount.submit("new", spec())
    stays(lambda: node.worker_pids() == pids, 1)

    mount.control("resume", f"supervisors/{node.id}")
    mount.wait("new", "healthy")
    wait_equal(lambda: node.worker_pids("web"), [])


def test_workers_and_keepers_are_replaced_while_zookeeper_is_away(lone_cluster):
    cluster = lone_cluster
    mount, node = cluster.add_mount(heartbeat_timeout=60), cluster.add_supervisor(session_timeout=1)
    [old] = run(mount, node)
    cluster.zookeeper.stop()
    os.kill(node.keeper_pids()[0], signal.SIGKILL)
    pids = wait_until(lambda: not is_alive(old) and node.worker_pids())
    wait_until(lambda: "no answer from ZooKeeper" in node.log())
    cluster.zookeeper.start()
    wait_equal(lambda: reported_pids(mount), pids)


@pytest.fixture
def manager(cluster):
    """systemd's end of the notify socket, which `under` gives to a daemon."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(cluster.folder / "notify"))
        listener.setblocking(False)
        yield listener


def under(manager):
    return ["env", f"NOTIFY_SOCKET={manager.getsockname()}"]


def assert_silent(manager):
    with pytest.raises(BlockingIOError):
        manager.recv(64)


def test_it_is_ready_once_it_has_joined(cluster, manager):
    cluster.add_mount()
    node = cluster.add_supervisor(prefix=under(manager), wait=False)
    wait_equal(lambda: manager.recv(64), b"READY=1")
    assert "joined" in node.log()


def test_it_is_ready_while_it_waits_for_the_first_mount(cluster, manager):
    node = cluster.add_supervisor(session_timeout=0.5, prefix=under(manager))
    wait_equal(lambda: manager.recv(64), b"READY=1")
    wait_until(lambda: "the first mount makes it" in node.log())
    mount = cluster.add_mount()
    wait_equal(lambda: mount.read(f"supervisors/{node.id}/status"), "up\n")
    node.stop()
    assert_silent(manager)


def test_it_is_ready_while_zookeeper_is_away(cluster, manager):
    node = cluster.add_supervisor(source=f"127.0.0.1:{cluster.ports(1)[0]}", session_timeout=0.5,
                                  prefix=under(manager))
    wait_equal(lambda: manager.recv(64), b"READY=1")
    assert "no answer from ZooKeeper" in node.log() and node.running


def test_its_id_and_state_dir_are_its_alone(cluster):
    mount, node = cluster.add_mount(), cluster.add_supervisor()
    pids = run(mount, node)
    other = cluster.folder / "other"
    for options, cause in [(f"id=second,state-dir={node.state_dir}", "another supervisor uses"),
                           (f"id={node.id},state-dir={other}", "already has the id node1")]:
        result = cluster.run(f"topofs-supervisor {cluster.source} -o {options},"
                             f"slots={node.settings['slots']}", check=False)
        assert result.returncode == 1 and cause in result.stderr
    assert not list(other.glob("topologies/*")) and reported_pids(mount) == pids


@pytest.mark.parametrize("arguments, status, cause", [
    ("", 2, "name the cluster's ZooKeeper"),
    ("$SOURCE extra", 2, 'unexpected argument "extra"'),
    ("$SOURCE --verbose", 2, "unknown option --verbose"),
    ("$SOURCE -c", 2, "-c needs a value"),
    ("$SOURCE -o slot=1", 1, 'did you mean "slots"'),
    ("$SOURCE -o observer", 1, "a setting of a mount"),
    ("$SOURCE -o run-as=no-such-user", 1, 'no user "no-such-user"'),
    ("$SOURCE -o state-dir=shared", 1, "others cannot write"),
])
def test_a_bad_command_line(cluster, arguments, status, cause):
    shared = cluster.make_folder("shared", 0o1777)
    result = cluster.run(f"topofs-supervisor -o state-dir=state {arguments}", check=False,
                         env={"SOURCE": cluster.source})
    assert result.returncode == status and cause in result.stderr
    assert shared.stat().st_mode & 0o7777 == 0o1777


@pytest.mark.parametrize("has_secret", [False, True])
def test_both_daemons_warn_unless_they_have_a_secret(cluster, has_secret):
    if has_secret:
        cluster.use_secret()
    for daemon in cluster.add_mount(), cluster.add_supervisor():
        warnings = re.findall("warning: .*no secret-file: whoever reaches ZooKeeper can run code",
                              daemon.log())
        assert len(warnings) == (0 if has_secret else 1), daemon.log()


def test_a_wrong_secret_and_an_open_root_fail_its_start(cluster, manager):
    secret = cluster.use_secret()
    cluster.add_mount()
    (cluster.folder / "wrong").write_text("topofs:wrong\n")
    start = f"{' '.join(under(manager))} topofs-supervisor {cluster.source} -o state-dir=state"
    for option in ("", ",secret-file=wrong"):
        assert "set secret-file" in cluster.run(f"! {start}{option}").stderr
    cluster.client().set_acls(cluster.root, OPEN_ACL_UNSAFE)
    assert "open to all" in cluster.run(f"! {start},secret-file={secret}").stderr
    assert_silent(manager)


@pytest.mark.root
def test_workers_run_as_another_user_who_cannot_reach_our_files(cluster):
    secret = cluster.use_secret()
    mount, node = cluster.add_mount(), cluster.add_supervisor(run_as="daemon")
    state = node.state_dir
    [pid] = run(mount, node, "web", f"id -u; id -G; cat {secret} {state}/supervisor/instance "
                "../../0.log; ls ../../..; touch ../x ../status ../../assignment; exec sleep 1000")
    wait_equal(Path(f"/proc/{pid}/comm").read_text, "sleep\n")
    lines = mount.read("topologies/web/logs/0").splitlines()[1:]
    user = pwd.getpwnam("daemon")
    assert lines[:2] == [str(user.pw_uid), str(user.pw_gid)]
    assert [line.endswith("Permission denied") for line in lines[2:]] == [True] * 7

    password = secret.read_text().split(":")[1].strip()
    visible = [Path(f"/proc/{each}/{name}").read_text(errors="replace")
               for each in cluster.pids() for name in ("cmdline", "environ")]
    assert not any(password in text for text in [*visible, node.log(), mount.log()])
    cluster.run(f"! grep -r -D skip {password} {state}")


@pytest.mark.root
def test_the_env_file_is_read_with_the_workers_rights(cluster):
    secret = cluster.use_secret("KEY=topofs:password")
    mount = cluster.add_mount()
    cluster.add_supervisor()
    mount.submit("web", spec(env_file=secret))
    assert "Permission denied" in wait_until(lambda: mount.errors("web"))[0]["output"]


@pytest.mark.root
def test_only_the_workers_user_is_heard_on_its_notify_socket(cluster):
    mount, node = cluster.add_mount(), cluster.add_supervisor(run_as="daemon")
    mount.submit("web", spec(heartbeat="notify"))
    [variables] = wait_until(node.workers).values()
    address = {"NOTIFY_SOCKET": variables["NOTIFY_SOCKET"]}
    cluster.run("systemd-notify --ready", user="nobody", env=address)
    cluster.run("systemd-notify --status=heard", user="daemon", env=address)
    wait_equal(lambda: mount.heartbeat("web")[0]["message"], "heard")
    assert mount.heartbeat("web")[0]["state"] == "starting"


@pytest.mark.root
def test_it_warns_of_a_set_up_that_fails_run_as(cluster):
    secret = cluster.use_secret()
    mount = cluster.add_mount()
    closed = cluster.make_folder("closed", 0o700)
    node = cluster.add_supervisor(state_dir=closed / "state")
    assert f"cannot pass through {closed} " in info(mount, node)["reason"]
    secret.chmod(0o644)
    node.restart()
    wait_until(lambda: f"can read {secret}" in info(mount, node)["reason"])


@pytest.mark.root
def test_a_missing_program_is_not_found_though_our_path_has_a_closed_folder(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor(prefix=["env", f"PATH={cluster.make_folder('closed', 0o700)}:/usr/bin"])
    mount.submit("web", spec("no-such-program"))
    error = wait_until(lambda: mount.errors("web"))[0]
    assert error["exit"] == "127" and "not found" in error["output"]


def test_a_worker_that_kills_its_keeper_fails_and_backs_off(cluster):
    mount = cluster.add_mount()
    cluster.add_supervisor(run_as=pwd.getpwuid(os.geteuid()).pw_name)
    stamps = cluster.make_folder("out") / "stamps"
    mount.submit("web", spec(f"date +%s.%N >> {stamps}; kill $PPID; exec sleep 1000"))
    errors = wait_until(lambda: len(mount.errors("web")) >= 3 and mount.errors("web"))
    assert errors[0]["exit"] == "keeper" and "SIGTERM" in errors[0]["output"]
    starts = list(map(float, stamps.read_text().split()))
    assert starts[2] - starts[1] >= 0.49 and int(mount.heartbeat("web")[0]["restarts"]) >= 2


@pytest.mark.root
def test_its_id_outlasts_a_change_of_the_host_s_name(cluster):
    name = cluster.folder / "hostname"
    name.write_text("taken")
    mount = cluster.add_mount(heartbeat_timeout=60)
    node = Supervisor(cluster, "supervisor1", cluster.source,
                      {**SUPERVISOR_DEFAULTS, "id": None, "slots": cluster.slots(2)},
                      ["unshare", "--uts", "sh", "-c", 'hostname -F "$0" && exec "$@"', name])
    cluster.supervisors.append(node)
    # A name that the cluster refuses is not kept.
    other = cluster.add_supervisor("taken")
    cluster.expect_error("already has the id")
    assert node.start(wait=False).wait_exit() == 1
    other.stop()
    wait_until(lambda: mount.control("forget taken"))
    name.write_text("before")
    node.id = "before"
    node.start()
    pids = run(mount, node)
    mount.control("drain before --force")

    name.write_text("after")
    node.restart()
    wait_until(lambda: node.log().count(" as before\n") == 2)
    assert mount.list("supervisors") == ["before"] and info(mount, node)["status"] == "draining"
    assert mount.wait("web", "healthy") and node.worker_pids() == pids


@pytest.mark.parametrize("user", sorted({pwd.getpwuid(os.geteuid()).pw_name, ORDINARY_USER}))
def test_a_working_folder_that_is_gone_or_emptied_is_made_again(cluster, user):
    mount = cluster.add_mount()
    cluster.add_supervisor(run_as=user)
    mount.submit("web", spec('cat data; rm -rf "$PWD" 2> /dev/null; exit 1'), {"data": "here\n"})
    wait_equal(lambda: [(error["exit"], error["output"]) for error in mount.errors("web")[:3]],
               3 * [("1", "here")])
