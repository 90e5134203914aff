"""How writes to `control` become commands, and what is said of them."""

import errno
import os
import re
import signal

import pytest
from harness import fails_with, in_background, spec, wait_equal, wait_until

each_shell = pytest.mark.parametrize("shell", ["bash", "dash"])


@pytest.fixture
def control(web):
    with open(web / "control", "r+b", buffering=0) as file:
        yield file


def verbs_run(mount):
    return [event["event"] for event in mount.events(topology="web") if "user" in event][1:]


@each_shell
def test_a_shell_sees_success_and_failure(cluster, web, shell):
    output = cluster.run("""
        echo "kill 30" > topologies/web/control && cat topologies/web/control topologies/web/status
        echo activate > topologies/web/control || cat topologies/web/control
    """, shell=shell, cwd=web.path).stdout.splitlines()
    assert output[0].startswith("ok: kill web: removal in 30s") and output[1] == "killed"
    assert output[2].startswith("error: activate: ") and "killed" in output[2]


@each_shell
@pytest.mark.parametrize("script", [
    r"printf 'deactivate web' > control",
    r"printf '\357\273\277  DEACTIVATE   web \r\n' > control",
    r"printf '# why\n\ndeactivate web\n\n' >> control",
    r"echo 'deactivate web' | tee control",
])
def test_a_command_is_taken_as_people_type_it(cluster, web, shell, script):
    cluster.run(script, shell=shell, cwd=web.path)
    assert verbs_run(web) == ["deactivate"]


def test_bad_commands_change_nothing(web):
    refusals = [
        ("explode web", errno.EINVAL, '"explode"'),
        ("kill web -5", errno.EINVAL, "negative"),
        ("kill web 9999d", errno.EFBIG, "30d"),
        ("kill web 30 junk", errno.EINVAL, '"junk"'),
        ("kill nothing", errno.ENOENT, "nothing"),
        ("rebalance web -n 0", errno.EINVAL, "0"),
        ("rebalance web -e ghost=2", errno.EINVAL, "ghost"),
        ("submit web", errno.EEXIST, "web"),
        ("submit other", errno.ENOENT, "inbox/other.ini"),
        ("kill web " + "0" * 5000, errno.EFBIG, "4 KiB"),
        ("kill web\0 0", errno.EINVAL, "text"),
    ]
    for command, number, cause in refusals:
        with fails_with(number, cause):
            web.control(command)
        assert web.outcome().startswith(f"error: {command[:8]}")
    assert verbs_run(web) == [] and web.status("web") == "active"


def test_a_file_lists_its_verbs_until_it_has_an_outcome(web):
    assert "kill [SECS]" in web.outcome("topologies/web")
    assert "drain [SECS]" in web.outcome("supervisors/node1")
    assert "kill" not in web.outcome("supervisors/node1")
    assert web.outcome().startswith("ok: submit web")


def test_a_read_write_descriptor_reads_its_own_outcome(web, control):
    for verb in ("deactivate", "activate"):
        control.write(f"{verb} web\n".encode())
        with fails_with(errno.EINVAL):
            web.control("nonsense")
        assert (control.read(2) + control.read()).startswith(f"ok: {verb} web".encode())


def test_lines_run_in_order_and_stop_at_the_first_failure(web, control):
    with fails_with(errno.EINVAL):
        control.write(b"deactivate web\nactivate web\nnonsense\nkill web\n")
    assert verbs_run(web) == ["deactivate", "activate"]


def test_stdio_cannot_run_a_failed_buffer_twice(web):
    with fails_with(errno.EINVAL), open(web / "control", "w") as file:
        file.write("deactivate web\nnonsense\n")
        file.flush()
    assert verbs_run(web) == ["deactivate"]


def test_a_line_that_is_cut_is_joined(web, control):
    control.write(b"deactivate web\nkill web 3")
    control.write(b"0")
    assert web.status("web") == "inactive"
    control.write(b"0\n")
    assert web.events(event="kill")[0]["wait"] == "300"


def test_a_line_that_never_ends_does_not_run(web):
    with fails_with(errno.EINVAL), open(web / "control", "wb", buffering=0) as file:
        file.write(b"deactivate web\nkill web 3")
    assert verbs_run(web) == ["deactivate"]
    assert web.outcome().startswith("error: kill web 3: not run")


def test_the_end_of_a_dropped_line_does_not_run(web, control):
    with fails_with(errno.EINVAL):
        control.write(b"nonsense\n# do not ")
    with fails_with(errno.EINVAL):
        control.write(b"kill web 0\n")
    control.write(b"deactivate web\n")
    assert verbs_run(web) == ["deactivate"]


def test_an_endless_line_is_refused(control):
    control.write(b"\nkill web ")
    with fails_with(errno.EFBIG):
        control.write(b"0" * 5000)


def test_a_long_list_survives_the_blocks_of_a_pipe(cluster, web):
    cluster.run("seq 300 | sed 's/.*/activate web --reason number-&/' > control", cwd=web.path)
    assert [event["reason"] for event in web.events(event="activate")] \
        == [f"number-{number}" for number in range(1, 301)]


def test_an_old_descriptor_cannot_reach_a_new_topology_of_the_name(web):
    with open(web / "topologies/web/control", "wb", buffering=0) as old:
        old.write(b"kill 0")
        web.wait("web", "removed")
        web.submit("web", spec())
        with fails_with(errno.ENOENT):
            old.write(b"kill 0")
    assert web.status("web") == "active"


def test_with_zookeeper_frozen_reads_answer_and_commands_end(lone_cluster):
    mount = lone_cluster.add_mount(command_timeout=2, session_timeout=2)
    mount.submit("web", spec())
    lone_cluster.zookeeper.freeze()
    command = in_background(mount.control, "deactivate web")
    assert mount.status("web") == "active"
    with fails_with(errno.ETIMEDOUT, "events"):
        command.result(10)
    wait_equal(lambda: mount.cluster_info()["connection"], "stale")
    assert mount.health("web") == "unknown" and " unknown " in mount.read("index")
    with fails_with(errno.EROFS):
        mount.control("deactivate web")
    wait_until(lambda: int(mount.cluster_info()["stale-secs"]) > 0)
    lone_cluster.zookeeper.thaw()
    wait_until(lambda: mount.control("activate web"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_a_command_that_hangs(lone_cluster, number):
    mount = lone_cluster.add_mount(command_timeout=600, session_timeout=100)
    mount.submit("web", spec())
    lone_cluster.zookeeper.freeze()
    with open(mount / "control", "wb") as file:
        writer = lone_cluster.spawn("exec env --default-signal echo kill web", stdout=file)
    mount.wait_parked(writer.pid)
    writer.send_signal(number)
    assert writer.wait(10) == -number
    assert mount.outcome().startswith("error: kill web: ")
    lone_cluster.zookeeper.thaw()


def test_harmless_signals_fail_no_command(web, control):
    previous = signal.signal(signal.SIGPROF, lambda *_: None)
    writer = os.getpid()
    flood = web.cluster.spawn(f"while kill -PROF {writer}; do sleep 0.001; done")
    try:
        for _ in range(100):
            assert control.write(b"activate web\n") == 13
    finally:
        flood.kill()
        flood.wait()
        signal.signal(signal.SIGPROF, previous)
    assert verbs_run(web) == ["activate"] * 100


@pytest.mark.parametrize("lines, number, advice", [
    ('[env]\nTOOLS = "$HOME/hunter2"\n', 3, "expands no $"),
    ("[env]\nOPTS = -Xmx1g\n  level=hunter2\n", 4, "a key of its own"),
])
def test_a_line_that_probably_surprises_gets_a_warning_without_its_value(mount, lines, number,
                                                                         advice):
    outcome, warning = mount.submit("web", "command = sleep 1000\n" + lines).splitlines()
    assert outcome.startswith("ok: submit web") and advice in warning and "hunter2" not in warning
    assert warning.startswith(f"warning: web.ini:{number}: ")
    assert mount.outcome().splitlines() == [outcome, warning]


def test_the_outcome_names_a_script_with_crlf(mount):
    outcome = mount.submit("web", spec("./run"), {"run": "#!/bin/sh\r\nsleep 1000\r\n"})
    assert re.fullmatch(r"ok: .*\nwarning: .*run:1: .*CRLF.*", outcome)


def test_a_second_rollback_warns_on_any_mount(cluster, web):
    other = cluster.add_mount(observer=True)
    web.wait("web", "deployed")
    web.apply("web", spec("sleep 999", workers=2))
    web.wait("web", "deployed")
    assert "warning" not in other.control("rollback web")
    web.wait("web", "deployed")
    assert "\nwarning: version 2 is the one" in other.control("rollback web")


def test_a_first_version_is_not_done_because_its_failing_worker_was_replaced(mount):
    mount.submit("web", spec('test "$TOPOFS_WORKER" != 0 && exec sleep 1000', workers=3))
    wait_until(lambda: [beat["state"] for beat in mount.heartbeat("web")][1:] == 2 * ["running"]
               and mount.errors("web"))
    mount.apply("web", spec("sleep 999", workers=3, ready_after=0.5))
    mount.wait("web", "deployed")
    assert mount.records("topologies/web/versions")[0]["rollout"] == "none"
