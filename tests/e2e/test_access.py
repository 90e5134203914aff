"""Who may read and write: allow_other, operators and ro."""

import contextlib
import errno
import os
import signal
import stat
from pathlib import Path

import pytest
from harness import Inotify, fails_with, spec, wait_until
from harness.processes import parent_of, send
from harness.scheduler import catch_up

# Every Debian system has these.
OPERATORS, ALICE, BOB = "games", "daemon", "bin"
OPERATORS_GID = 60
PRIVATE = ["control", "topologies/web/control", "topologies/web/spec", "topologies/web/errors",
           "topologies/web/logs/0", "supervisors/node1/control"]


@pytest.fixture
def shared(cluster):
    mount = cluster.add_mount(allow_other=True, operators=OPERATORS)
    cluster.add_supervisor()
    mount.submit("web", spec())
    mount.wait("web", "healthy")
    return mount


def attempt(mount, script, user, groups=()):
    return mount.cluster.run(f"cd {mount.path} && {script}", user=user, groups=groups, check=False)


def as_operator(mount, script, user=ALICE):
    return attempt(mount, script, user, [OPERATORS_GID])


def is_denied(result):
    return result.returncode != 0 and "Permission denied" in result.stderr


@pytest.mark.root
def test_by_default_others_see_nothing(web):
    assert is_denied(attempt(web, "cat index", ALICE))


@pytest.mark.root
def test_others_read_only_what_is_public(shared):
    public = "cat index events metrics topologies/web/{status,info} wait/topologies/web/active"
    assert attempt(shared, public, ALICE).returncode == 0
    for path in PRIVATE:
        # Root goes first, so that the kernel has the name in its cache.
        shared.read(path)
        assert is_denied(attempt(shared, f"cat {path}", ALICE)), path
    for script in ("echo kill web 0 > control", "echo x > inbox/x.ini", "ls inbox",
                   "touch control"):
        assert is_denied(attempt(shared, script, ALICE)), script
    assert attempt(shared, "test -r index -a ! -w control", ALICE).returncode == 0
    assert shared.status("web") == "active"


@pytest.mark.root
@pytest.mark.parametrize("user, groups", [
    ("games", []), (ALICE, [OPERATORS_GID]), (ALICE, [*range(1, 59), *range(60, 100)])],
    ids=["primary", "supplementary", "among-many"])
def test_an_operator_may_do_everything(shared, user, groups):
    script = f"cat {' '.join(PRIVATE)} && echo deactivate web > control"
    assert attempt(shared, script, user, groups).returncode == 0
    assert shared.events(event="deactivate")[0]["user"] == user


@pytest.mark.root
def test_without_operators_no_group_may_write(cluster):
    mount = cluster.add_mount(allow_other=True)
    assert is_denied(attempt(mount, "cat control", ALICE, [0]))
    assert stat.filemode(os.stat(mount / "control").st_mode) == "-rw-------"


@pytest.mark.root
def test_modes_tell_the_truth(shared):
    control = os.stat(shared / "control")
    assert (stat.filemode(control.st_mode), control.st_gid) == ("-rw-rw----", OPERATORS_GID)


@pytest.mark.root
def test_each_user_reads_their_own_outcome(shared):
    as_operator(shared, "echo deactivate web > control")
    as_operator(shared, "echo nonsense > control", BOB)
    assert as_operator(shared, "cat control").stdout.startswith("ok: deactivate web")
    assert shared.outcome().startswith("ok: submit web")


@pytest.mark.root
def test_an_inbox_entry_is_its_writers_alone(shared):
    as_operator(shared, "mkdir inbox/app && echo 'command = sleep 9' > inbox/app/topology.ini")
    for script in ("cat inbox/app/topology.ini", "echo x > inbox/app/run", "mv inbox/app inbox/b",
                   "rm -r inbox/app", "chmod 777 inbox/app", "echo submit app > control",
                   "mkdir inbox/mine; mv -T inbox/mine inbox/app"):
        assert is_denied(as_operator(shared, script, BOB)), script
    assert as_operator(shared, "echo submit app > control").returncode == 0
    assert shared.info("app")["owner"] == ALICE


@pytest.mark.root
def test_the_mounts_own_user_may_read_anothers_entry_but_not_submit_it(cluster):
    # These let it mount with allow_other, whatever /etc/fuse.conf says.
    rights = "+sys_admin,+dac_override"
    mount = cluster.add_mount(allow_other=True, operators=OPERATORS, prefix=[
        "setpriv", f"--reuid={BOB}", f"--regid={BOB}", "--clear-groups", f"--inh-caps={rights}",
        f"--ambient-caps={rights}"])
    as_operator(mount, "echo 'command = sleep 9' > inbox/app.ini")
    assert attempt(mount, "cat inbox/app.ini", BOB).stdout == "command = sleep 9\n"
    assert is_denied(attempt(mount, "echo submit app > control", BOB))
    assert as_operator(mount, "echo submit app > control").returncode == 0


def test_a_read_only_mount_takes_no_write_and_never_leads(cluster, web):
    reader = cluster.add_mount(ro=True)
    assert reader.cluster_info()["role"] == "observer" and reader.status("web") == "active"
    for write in (lambda: reader.control("kill web 0"), lambda: reader.stage("x", spec()),
                  lambda: reader.control("kill 0", "topologies/web"),
                  lambda: os.mkdir(reader / "topologies/x"), lambda: os.utime(reader / "index"),
                  lambda: os.unlink(reader / "topologies/web/status")):
        with fails_with(errno.EROFS):
            write()
    assert not os.access(reader / "control", os.W_OK)


@contextlib.contextmanager
def poker_frozen(mount):
    """Meanwhile the daemon expects the poker's call for the next change, and will allow it."""
    [poker] = wait_until(lambda: [
        pid for pid in mount.cluster.pids() if parent_of(pid) == mount.pid
        and Path(f"/proc/{pid}/comm").read_text() == "topofs-poker\n"])
    send(poker, signal.SIGSTOP)
    yield
    send(poker, signal.SIGCONT)


# Prints each of the poker's calls that it is allowed, or that is refused for another cause.
CALLS_OF_A_POKER = """
    refused() { if said=$("$@" 2>&1) || [[ $said != *"$REFUSAL"* ]]; then echo "$@: $said"; fi; }
    for file in $(find . \\( -name inbox -o -name logs \\) -prune -o -type f -print); do
        refused tee -a $file
        refused touch -cm $file
    done
    refused mkdir topologies/other
    refused rmdir topologies/web
    refused mv events events.1
"""


@pytest.mark.parametrize("command, path, kind", [
    ("deactivate web", "topologies/web/status", "MODIFY"),
    ("submit new", "topologies/new", "CREATE"),
])
@pytest.mark.parametrize("settings, user, refusal", [
    ({"ro": True}, None, "Read-only file system"),
    pytest.param({"observer": True, "allow_other": True}, ALICE, "Permission denied",
                 marks=pytest.mark.root),
], ids=["ro", "other-user"])
def test_what_the_poker_may_do_nobody_else_may(cluster, settings, user, refusal, command, path,
                                               kind):
    leader = cluster.add_mount()
    leader.submit("web", spec())
    leader.stage("new", spec())
    mount = cluster.add_mount(**settings)
    with Inotify(mount, "topologies", "topologies/web") as inotify:
        with poker_frozen(mount):
            leader.control(command)
            catch_up(mount, leader)
            tried = cluster.run(CALLS_OF_A_POKER, cwd=mount.path, user=user,
                                env={"REFUSAL": refusal, "LC_ALL": "C"})
        inotify.expect(path, kind)
    assert (tried.stdout, tried.stderr) == ("", "")
