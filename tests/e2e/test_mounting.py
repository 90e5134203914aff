"""The program `topofs`: its command line, its start and its end."""

import errno
import os
import re
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import (BUILD, ORDINARY_USER, REPOSITORY, fails_with, is_mounted, spec, stays,
                     wait_equal, wait_until)


@pytest.fixture
def place(cluster):
    return cluster.make_folder("a place")


def mount_flags(path):
    escaped = str(path).replace(" ", r"\040")
    [line] = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()
              if line.split()[1] == escaped]
    return line[0], line[2], set(line[3].split(","))


def test_help_and_version(cluster):
    assert "monitor-interval=10" in cluster.run("topofs -h").stdout
    assert cluster.run("topofs -V").stdout.startswith("topofs 0.")


@pytest.mark.parametrize("arguments, status, cause", [
    ("", 2, "usage: topofs"),
    ("a b c", 2, "usage: topofs"),
    ("$S", 2, "looks like a SOURCE, which a MOUNTPOINT must follow; usage: topofs [SOURCE]"),
    ("${S%/*} -o ro", 2, "looks like a SOURCE"),
    ("$M ${S%/*},$S", 2, "looks like a SOURCE"),
    ("$S $M/at:12", 1, "does not exist: mkdir it"),
    ("$S $M -x", 2, "unknown option -x"),
    ("$S $M --nonsense", 2, "unknown option --nonsense"),
    ("$S $M -o", 2, "-o needs a value"),
    ("$S $M -o monitor-intervl=1", 2, 'did you mean "monitor-interval"'),
    ("$S $M -o command-timeout=soon", 2, "command-timeout: "),
    ("$S $M -o slots=1-2", 2, "a setting of a supervisor"),
    ("$S $M -c missing.ini", 2, "missing.ini"),
    ("$M -o ro", 2, "ro needs a SOURCE"),
    ("$M -o storm", 2, "storm needs a SOURCE"),
    ("$M -o state-dir=state,heartbeat-timeout=3", 2, "(3s) must be above heartbeat-interval (3s)"),
    ("$M -o state-dir=state,heartbeat-interval=1m", 2, "must be above heartbeat-interval (60s)"),
    ("$S $M/missing", 1, "does not exist: mkdir it"),
    ("$S /etc/passwd", 1, "Not a directory"),
    ("$S $M -o operators=no-such-group", 1, 'no group "no-such-group"'),
    ("127.0.0.1:notaport $M", 1, "notaport"),
])
def test_a_bad_start_says_why(cluster, arguments, status, cause):
    folder = cluster.make_folder("mnt")
    result = cluster.run(f"topofs {arguments}", env={"S": cluster.source, "M": str(folder)},
                         check=False)
    assert (result.returncode, cause in result.stderr) == (status, True), result.stderr
    assert not is_mounted(folder) and cluster.pids() == []


def test_a_mountpoint_may_have_a_name_like_a_source(cluster):
    folder = cluster.make_folder("at:12")
    cluster.run(f"topofs {cluster.source} at:12")
    assert is_mounted(folder)


def test_it_fails_if_zookeeper_does_not_answer(cluster, place):
    source = f"127.0.0.1:{cluster.ports(1)[0]}"
    result = cluster.run(f"topofs {source} '{place}' -o command-timeout=0.5", check=False)
    assert result.returncode == 1 and f"cannot mount {source}/topofs within 0.5s" in result.stderr
    assert not is_mounted(place)


def test_a_wrong_secret_fails_its_start(cluster, place):
    cluster.use_secret()
    cluster.add_mount()
    wrong = cluster.use_secret("topofs:wrong")
    result = cluster.run(f"! topofs {cluster.source} '{place}' -o secret-file={wrong}")
    assert re.search("error: .*secret", result.stderr) and not is_mounted(place)


def test_it_returns_once_the_mount_answers_and_ends_at_unmount(cluster, place):
    # The pipe ends only if the daemon has let go of it.
    output = cluster.run(f"topofs {cluster.source} 'a place/' 2>&1 9>&1 | cat >&2; cat a*/cluster")
    assert output.stdout.startswith("connection connected\n")
    assert mount_flags(place)[:2] == (cluster.source, "fuse.topofs")
    cluster.run(f"fusermount3 -u '{place}'")
    wait_equal(cluster.pids, [])


def test_it_starts_with_closed_descriptors_and_sigchld_ignored(cluster, place):
    cluster.run(f"env --ignore-signal=CHLD topofs {cluster.source} '{place}' <&- >&- 2>&-")
    assert (place / "index").read_text().startswith("NAME")


def test_the_generic_options_of_fstab_are_taken(cluster, place):
    cluster.add_mount()
    cluster.run(f"topofs {cluster.source} '{place}' -o rw,noatime,_netdev,nofail,noexec,dev,suid,"
                "x-systemd.automount,user=alice,observer")
    assert {"nodev", "nosuid", "noexec"} <= mount_flags(place)[2]
    assert "role observer\n" in (place / "cluster").read_text()


def test_an_option_wins_over_the_file(cluster, place):
    cluster.add_mount()
    (cluster.folder / "settings.ini").write_text("[mount]\nobserver = on\nro = on\n")
    cluster.run(f"topofs -o ro=off {cluster.source} '{place}' -c settings.ini")
    assert "role observer\n" in (place / "cluster").read_text()
    assert os.access(place / "control", os.W_OK)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_unmounts_even_a_busy_mount(cluster, number):
    mount = cluster.add_mount()
    with open(mount / "index"):
        mount.stop(number)
    assert not is_mounted(mount.path)
    wait_equal(cluster.pids, [])


def test_nohup_is_respected(cluster):
    mount = cluster.add_mount(prefix=["nohup"])
    mount.send_signal(signal.SIGHUP)
    stays(lambda: mount.read("index"), 0.2)


@pytest.mark.parametrize("user", [None, ORDINARY_USER])
def test_a_storm_of_changes_never_makes_the_mount_busy(cluster, web, user):
    storm = cluster.spawn("while :; do echo deactivate; echo activate; done > control",
                          cwd=web / "topologies/web")
    cluster.run(f"""set -e; cd; mkdir mnt; for try in $(seq 10); do
        topofs {cluster.source} mnt -o observer -f &
        until test -e mnt/topologies/web/status; do sleep 0.01; done
        inotifywait -qq -e modify mnt/topologies/web/status
        fusermount3 -u mnt; wait $!; done""", user=user, fuse=True)
    storm.kill()
    storm.wait()


def test_a_dead_mountpoint_is_recovered(web):
    web.kill()
    with fails_with(errno.ENOTCONN):
        web.read("index")
    web.start(wait=False)
    wait_equal(lambda: web.status("web"), "active")
    assert mount_flags(web.path)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_live_mountpoint_is_refused(cluster, frozen):
    mount = cluster.add_mount()
    if frozen:
        mount.freeze()
    second = cluster.run(f"topofs {cluster.source} {mount.path}", check=False)
    mount.thaw()
    assert second.returncode == 1 and "is already mounted" in second.stderr
    assert mount_flags(mount.path) and mount.running and mount.read("index")


def test_a_lazily_unmounted_daemon_leaves_its_mountpoint_alone(cluster, web):
    old = cluster.add_mount(observer=True)
    with open(old / "topologies/web/events") as log:
        cluster.run(f"fusermount3 -uz {old.path}")
        (old / "events").write_text("a real file")
        web.submit("new", spec())
        web.control("deactivate web")
        wait_until(lambda: "event=deactivate" in log.read())
        cluster.run(f"topofs {cluster.source} {old.path}")
        old.stop()
    assert old.status("web") == "inactive"
    cluster.run(f"fusermount3 -uz {old.path}")
    assert old.list(".") == ["events"] and old.read("events") == "a real file"


def test_an_ordinary_user_can_mount_watch_and_recover(cluster, web):
    output = cluster.run(f"""set -e; cd; mkdir mnt
        topofs {cluster.source} mnt -f & until test -e mnt/index; do sleep 0.02; done
        kill -9 $!; wait $! || true
        topofs {cluster.source} mnt
        coproc inotifywait -e close_write --format %e mnt/topologies/web/status 2>&1
        exec 3<&${{COPROC[0]}}; read -u 3; read -u 3
        echo deactivate web > mnt/control; cat <&3; fusermount3 -uz mnt
    """, user=ORDINARY_USER, fuse=True)
    assert output.stdout == "CLOSE_WRITE,CLOSE\n" and "detached the dead mount" in output.stderr
    assert web.events(event="deactivate")[0]["user"] == ORDINARY_USER


def test_an_ordinary_user_hears_changes_from_a_worker_and_a_timer(cluster, mount):
    signals = cluster.make_folder("signals")
    mount.submit("web", spec(f"until rm {signals}/crash; do sleep 0.05; done; exit 3"))
    mount.wait("web", "healthy")
    heard = signals / "heard"
    watcher = cluster.spawn(f"""set -e; cd; mkdir mnt; topofs {cluster.source} mnt; cd mnt
        exec inotifywait -m -e modify,delete --format '%e %w%f' topologies topologies/web \\
            > {heard} 2>&1""", user=ORDINARY_USER, fuse=True)
    wait_until(lambda: "Watches established" in heard.read_text())

    (signals / "crash").touch()
    wait_until(lambda: "MODIFY topologies/web/errors\n" in heard.read_text())
    mount.control("kill web 0.5")
    wait_until(lambda: "DELETE,ISDIR topologies/web\n" in heard.read_text())
    watcher.kill()
    watcher.wait()


@pytest.mark.root
def test_a_missing_fuse_device_gets_a_mend(cluster, place):
    result = cluster.run(f"mount -t tmpfs none /dev && topofs {cluster.source} '{place}'",
                         prefix=["unshare", "--mount"], check=False)
    assert result.returncode == 1 and "modprobe fuse" in result.stderr


def listen(path):
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    listener.bind(str(path))
    listener.settimeout(30)
    return listener


def test_it_tells_the_service_manager_once_it_answers(cluster, place):
    with listen(cluster.folder / "notify") as manager:
        daemon = cluster.spawn(f"exec topofs {cluster.source} '{place}' -f",
                               env={"NOTIFY_SOCKET": manager.getsockname()},
                               stderr=subprocess.PIPE)
        assert manager.recv(100) == b"READY=1"
        assert (place / "index").exists()
        daemon.terminate()
        assert f"topofs: mounted {cluster.source}" in daemon.communicate(timeout=30)[1]


def test_without_zookeeper_it_is_never_ready_and_its_unit_tries_for_ever(cluster, place):
    with listen(cluster.folder / "notify") as manager:
        result = cluster.run(
            f"topofs 127.0.0.1:{cluster.ports(1)[0]} '{place}' -f -o command-timeout=0.2",
            env={"NOTIFY_SOCKET": manager.getsockname()}, check=False)
        assert result.returncode == 1 and select.select([manager], [], [], 0)[0] == []
    unit = (REPOSITORY / "mountd/packaging/topofs.service").read_text().splitlines()
    assert {"Restart=on-failure", "StartLimitIntervalSec=0"} <= set(unit)


@pytest.mark.root
def test_in_the_background_it_logs_to_syslog(cluster, place):
    devices = cluster.make_folder("devices")
    with listen(devices / "log") as syslog:
        result = cluster.run(f"""set -e
            for name in fuse null; do touch devices/$name; mount -B /dev/$name devices/$name; done
            mount -R devices /dev; topofs {cluster.source} '{place}'
        """, prefix=["unshare", "--mount"])
        line = syslog.recv(1000).decode()
    assert line.startswith("<30>") and "topofs[" in line and "mounted" in line
    assert "mounted" not in result.stderr


def test_the_manual_has_each_setting_and_its_default(cluster):
    manual = (REPOSITORY / "docs/topofs.md").read_text()
    settings = re.findall(r"^  ([a-z][\w-]+)(?:=(\S*))? ", cluster.run("topofs -h").stdout, re.M)
    assert [name for name, _ in settings] == re.findall(r"^\| `(\w[\w-]+)` \|", manual, re.M)
    for name, default in settings:
        assert f"| `{name}` | {default}" in manual


@pytest.mark.root
def test_mount_8_mounts_once_and_remounts(cluster, place):
    cluster.add_mount()
    fstab = cluster.folder / "fstab"
    # mount(8) compares the source in fstab with the kernel's, letter for letter.
    fstab.write_text(f"{cluster.source}/ {cluster.make_folder('at')} fuse.topofs "
                     "observer,silent,nosymfollow 0 0\n")
    flags = cluster.run(f"""set -e; mount --bind {BUILD} /usr/local/bin
        trap 'umount at' EXIT; mount -T fstab -a; mount -T fstab -a
        findmnt -no OPTIONS at; mount -T fstab -o remount,ro,noexec at
        findmnt -no OPTIONS at; (: > at/control) 2>&1 | grep -q 'Read-only file system'
        mount -T fstab -o remount,rw,symfollow at
        findmnt -no OPTIONS at""", prefix=["unshare", "--mount"]).stdout.split()
    assert [set(line.split(",")) & {"ro", "rw", "noexec", "nosymfollow"} for line in flags] == [
        {"rw", "nosymfollow"}, {"ro", "noexec", "nosymfollow"}, {"rw"}]


def test_a_source_may_be_long(cluster, place):
    cluster.add_mount()
    source = ",".join(20 * [cluster.zookeeper.address]) + cluster.root
    cluster.run(f"topofs {source} '{place}' -o observer")
    assert len(source) > 255 and f"source {source}\n" in (place / "cluster").read_text()


@pytest.mark.root
def test_a_wait_ends_before_the_kernel_s_request_timeout_would_abort_the_mount(cluster, web):
    limits = cluster.make_folder("limits")
    (limits / "fuse").mkdir()
    (limits / "fuse/default_request_timeout").write_text("1\n")
    done = cluster.run(f"""set -e; mount --bind {limits} /proc/sys/fs; mkdir at
        topofs {cluster.source} at -o observer; trap 'umount at' EXIT
        sed -n p at/wait/topologies/web/inactive && exit 1
        (sleep 2; echo deactivate web > at/control) & cat at/wait/topologies/web/inactive; wait""",
                       prefix=["unshare", "--mount"])
    assert "Interrupted" in done.stderr and done.stdout == "inactive\n"


@pytest.mark.root
def test_a_refused_mount_names_apparmor_where_it_confines_fusermount3(cluster):
    cluster.add_mount()
    confine = """mount -t tmpfs none /sys/module; cd /sys/module; mkdir -p apparmor/parameters
        echo Y > apparmor/parameters/enabled; cd - > /dev/null; cp -a /etc etc
        mkdir -p etc/apparmor.d; touch etc/apparmor.d/fusermount3; mount --bind etc /etc
        mount --bind /bin/false "$(command -v fusermount3)"; exec "$@" """
    done = cluster.run(f"mkdir ~/at; topofs {cluster.source} ~/at", user=ORDINARY_USER, fuse=True,
                       prefix=["unshare", "--mount", "sh", "-ec", confine, "sh"], check=False)
    assert done.returncode == 1 and "AppArmor lets fusermount3 mount only" in done.stderr
