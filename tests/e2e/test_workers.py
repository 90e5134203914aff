"""What a worker finds, and how it is started, paused, restarted and stopped."""

import errno
import itertools
import os
import pwd
import re
import signal
from pathlib import Path

import pytest

from harness import fails_with, is_alive, spec, stays, wait_equal, wait_until
from harness.processes import is_stopped, launched, parent_of

NUMBERS = itertools.count()

# A trap runs at once during `wait`, but only after a plain `sleep`.
SIGNAL_LOGGER = """#!/bin/sh
trap 'echo "pause $(cat "$TOPOFS_STATUS_FILE")"' USR1
trap 'echo "resume $(cat "$TOPOFS_STATUS_FILE")"' USR2
systemd-notify --ready
sleep 1000 &
while :; do wait; done
"""


class Job:
    """One topology in the cluster that this file shares."""

    def __init__(self, mount, node):
        self.mount, self.node = mount, node
        self.name = f"job{next(NUMBERS)}"

    def submit(self, *command, files=None, arguments="", **keys):
        self.mount.submit(self.name, spec(*command, **keys), files, arguments)

    def run(self, *command, **keys):
        """Submits it, and returns the first worker's pid once it is healthy."""
        self.submit(*command, **keys)
        self.mount.wait(self.name, "healthy")
        return launched(int(self.beat()["pid"]))

    def control(self, command):
        self.mount.control(command, f"topologies/{self.name}")

    def beat(self):
        return self.mount.heartbeat(self.name)[0]

    def log(self):
        return self.mount.read(f"topologies/{self.name}/logs/0")

    def output(self):
        return [line for line in self.log().splitlines() if not line.startswith("--- topofs ")]

    def errors(self, count=1):
        wait_until(lambda: len(self.mount.errors(self.name)) >= count)
        return self.mount.errors(self.name)

    def next_pid(self, old):
        wait_until(lambda: self.beat()["pid"] not in ("-", str(old))
                   and self.beat()["state"] == "running")
        return launched(int(self.beat()["pid"]))

    def folders(self):
        return list(self.node.state_dir.glob(f"topologies/{self.name}-*"))


@pytest.fixture(scope="module")
def daemons(shared_cluster):
    return shared_cluster.add_mount(), shared_cluster.add_supervisor()


@pytest.fixture
def job(daemons):
    job = Job(*daemons)
    yield job
    if job.name in job.mount.list("topologies"):
        job.control("kill 0")
    wait_equal(job.folders, [])
    assert job.node.worker_pids() == []


def test_variables_and_local_files(job):
    job.run(workers=2, executors={"count": 2, "split": 1}, tasks={"count": 5},
            env={"NOTE": "a ; b # c\\n", "LANG": "C"})
    workers = sorted(job.node.workers(job.name).values(), key=lambda each: each["TOPOFS_WORKER"])
    placements = job.mount.assignment(job.name)
    assert [each["TOPOFS_PORT"] for each in workers] == [each["port"] for each in placements]
    assert [each["TOPOFS_WORKER"] for each in workers] == ["0", "1"]
    assert sorted(each["TOPOFS_TASKS_count"] for each in workers) == ["0 1 2", "3 4"]
    assert sorted(each["TOPOFS_TASKS_split"] for each in workers) == ["", "0"]
    for each in workers:
        assert (each["TOPOFS_TOTAL_count"], each["TOPOFS_TOTAL_split"]) == ("5", "1")
        assert each["TOPOFS_ID"] == job.mount.info(job.name)["id"]
        assert (each["NOTE"], each["LANG"], each["PYTHONUNBUFFERED"]) == ("a ; b # c\\n", "C", "1")
        assert int(each["TOPOFS_GENERATION"]) > 0 and os.path.isdir(each["HOME"])
        assert "TOPOFS_TEST_FOLDER" not in each, "the supervisor's own variables must not leak"
        assert Path(each["TOPOFS_STATUS_FILE"]).read_text() == "active\n"
        assert (Path(each["TOPOFS_ASSIGNMENT_FILE"]).read_text()
                == job.mount.read(f"topologies/{job.name}/assignment"))


def test_assignment_file_follows_under_a_worker_that_stays(job):
    pid = job.run()
    path = Path(job.node.workers()[pid]["TOPOFS_ASSIGNMENT_FILE"])
    job.control("scale 3")
    wait_equal(lambda: len(path.read_text().splitlines()), 3)
    assert is_alive(pid)


def test_a_simple_command_replaces_the_shell_and_inherits_nothing(job):
    pid = job.run("WORD='a b' sleep 1000 2>&1")
    wait_equal(Path(f"/proc/{pid}/comm").read_text, "sleep\n")
    assert job.node.workers()[pid]["WORD"] == "a b"
    # While it starts, it opens its libraries.
    wait_equal(lambda: sorted(os.listdir(f"/proc/{pid}/fd")), ["0", "1", "2"])
    masks = re.findall(r"Sig(?:Blk|Ign):\t(\w+)", Path(f"/proc/{pid}/status").read_text())
    assert [int(mask, 16) & 0x7fffffff for mask in masks] == [0, 0]


def test_commands_arrive_intact(job):
    long = "x" * 2000
    job.run(f"sh -c 'echo a ; echo \"#{long}\" > /dev/stderr ; exec sleep 1000'")
    wait_equal(job.output, ["a", f"#{long}"])


def test_submitted_files_are_the_workers_own(job):
    script = "#!/bin/sh\ncat 'a b/data'; test -x 'a b/data' || echo plain\n" \
             "touch new 'a b/new' && echo writable; exec sleep 1000\n"
    job.run("./run", files={"run": script, "a b/data": "content\n"})
    wait_equal(job.output, ["content", "plain", "writable"])


def test_directory_and_env_file(job, shared_cluster):
    folder = shared_cluster.make_folder(job.name)
    (folder / "keys").write_text("export TOKEN='hunter2'\r\nLEVEL=file\r\n")
    (folder / "keys").chmod(0o644)
    pid = job.run(directory=folder, env_file="keys", env={"LEVEL": "spec"})
    variables = job.node.workers()[pid]
    assert (variables["TOKEN"], variables["LEVEL"]) == ("hunter2", "file")
    assert os.readlink(f"/proc/{pid}/cwd") == str(folder)
    shared_cluster.run(f"! grep -r -D skip hunter2 {job.node.state_dir} {job.mount.path}")


@pytest.mark.parametrize("keys, status, cause", [
    ({"command": "no-such-program"}, "127", "no-such-program: not found"),
    ({"command": "true"}, "0", ""),
    ({"command": "echo last words; kill -ILL $$"}, "SIGILL", "last words"),
    ({"directory": "/no/such/folder"}, "126", "/no/such/folder"),
    ({"env_file": "/no/such/file"}, "126", "No such file"),
])
def test_a_failure_shows_with_its_cause(job, keys, status, cause):
    job.submit(**keys, ready_after=5)
    error = job.errors()[0]
    assert error["exit"] == status and cause in error["output"]
    wait_equal(lambda: job.mount.health(job.name), "down")
    wait_until(lambda: job.mount.info(job.name)["reason"].strip('"').startswith("crash-loop"))


def test_restarts_back_off(job):
    job.submit("date +%s.%N; exit 1")
    starts = [float(error["output"]) for error in job.errors(4)]
    assert starts[2] - starts[1] >= 0.49 and starts[3] - starts[2] >= 0.99


def test_a_crash_restarts_in_place_without_its_children(job):
    pid = job.run("setsid env -i sleep 1000 & echo $!; exec sleep 1000")
    child = int(wait_until(job.output)[0])
    placement = job.mount.assignment(job.name)
    os.kill(pid, signal.SIGKILL)
    again = job.next_pid(pid)
    assert not is_alive(child)
    assert job.mount.wait(job.name, "healthy") and job.beat()["restarts"] == "1"
    assert job.mount.assignment(job.name) == placement
    assert [error["exit"] for error in job.errors()] == ["SIGKILL"]
    assert re.fullmatch(rf"--- .* as pid {pid} ---\n{child}\n--- .* failed, exit=SIGKILL ---\n"
                        rf"--- .* as pid {again} ---\n\d+\n", job.log())


def test_output_is_capped(job):
    job.run("seq 1000000; exec sleep 1000")
    wait_until(lambda: job.log().endswith("\n1000000\n"))
    assert job.log() == "".join(f"{n}\n" for n in range(990000, 1000001))[-65536:]
    assert sum(path.stat().st_size for path in job.folders()[0].glob("0.log*")) < 600 * 1024


def test_an_endless_flood_of_output_can_be_killed(job):
    pid = job.run("yes")
    job.control("kill 0")
    wait_until(lambda: not is_alive(pid))


def test_notify_gates_readiness_and_carries_a_message(job, shared_cluster):
    gate = shared_cluster.make_folder(job.name) / "gate"
    job.submit(f"systemd-notify --status='warming \"up\"' && echo answered; "
               f"until [ -e {gate} ]; do sleep 0.05; done; systemd-notify --ready; exec sleep 1000",
               heartbeat="notify", watchdog=60)
    wait_equal(lambda: job.beat()["message"], 'warming "up"')
    wait_equal(job.output, ["answered"])
    stays(lambda: job.beat()["state"] == "starting", 0.3)
    gate.touch()
    job.mount.wait(job.name, "healthy")
    assert job.node.workers()[int(job.beat()["pid"])]["WATCHDOG_USEC"] == "60000000"


def test_the_watchdog_restarts_only_the_silent_worker(job):
    job.run("while systemd-notify --ready WATCHDOG=1; do sleep 0.2; done",
            heartbeat="notify", watchdog=1.5, workers=2)
    silent, beating = (int(beat["pid"]) for beat in job.mount.heartbeat(job.name))
    os.kill(silent, signal.SIGSTOP)
    job.next_pid(silent)
    assert [(error["worker"], error["exit"]) for error in job.errors()] == [("0", "watchdog")]
    assert is_alive(beating) and not is_alive(silent)


def test_a_restart_that_never_becomes_ready_is_not_left_hanging(job):
    job.submit("mkdir once && systemd-notify --ready; exec sleep 1000",
               heartbeat="notify", watchdog=0.2)
    assert [error["exit"] for error in job.errors(2)][:2] == ["watchdog", "watchdog"]


def test_pause_and_resume_signals(job):
    pid = job.run("./run", files={"run": SIGNAL_LOGGER}, heartbeat="notify", arguments="--inactive",
                  pause_signal="USR1", resume_signal="USR2")
    wait_equal(job.output, ["pause inactive"])
    job.control("activate")
    wait_equal(job.output, ["pause inactive", "resume active"])
    job.control("kill 60")
    wait_equal(job.output, ["pause inactive", "resume active", "pause killed"])
    assert is_alive(pid)


def test_the_watchdog_waits_while_sigstop_pauses_a_worker(job):
    pid = job.run("while systemd-notify --ready WATCHDOG=1; do sleep 0.2; done", watchdog=1.5,
                  heartbeat="notify", pause_signal="STOP", resume_signal="CONT")
    job.control("deactivate")
    wait_until(lambda: is_stopped(pid))
    stays(lambda: is_stopped(pid), 2)
    job.control("activate")
    wait_until(lambda: not is_stopped(pid))
    assert job.mount.errors(job.name) == []


def test_without_a_resume_signal_resuming_restarts(job):
    pid = job.run("./run", files={"run": SIGNAL_LOGGER}, heartbeat="notify", pause_signal="USR1")
    job.control("deactivate")
    wait_equal(job.output, ["pause inactive"])
    job.control("activate")
    job.next_pid(pid)
    assert job.beat()["restarts"] == "0" and job.mount.errors(job.name) == []


def test_without_signals_only_the_status_file_changes(job):
    pid = job.run()
    status = Path(job.node.workers()[pid]["TOPOFS_STATUS_FILE"])
    for verb, word in [("deactivate", "inactive"), ("activate", "active")]:
        job.control(verb)
        wait_equal(status.read_text, word + "\n")
    assert job.node.worker_pids() == [pid]


def test_a_polite_stop_reaches_a_stopped_worker_and_then_its_daemons(job, shared_cluster):
    ends = shared_cluster.make_folder(job.name) / "ends"
    script = f"""#!/bin/sh
trap 'echo "$1" >> {ends}; exit' TERM
[ "$1" = daemon ] || setsid -f "$0" daemon
sleep 1000 &
echo ready
wait
"""
    pid = job.run("./run main", files={"run": script}, stop_timeout=600)
    wait_equal(job.output, ["ready", "ready"])
    os.kill(pid, signal.SIGSTOP)
    job.control("kill 0")
    wait_equal(job.folders, [])
    assert ends.read_text() == "main\ndaemon\n"


def test_stop_timeout_kills_all_that_remain(job):
    pid = job.run("trap '' TERM; setsid env -i sleep 1000 & echo $!; exec sleep 1000",
                  stop_timeout=1.5)
    daemon = int(wait_until(job.output)[0])
    job.control("kill 0")
    stays(lambda: is_alive(pid) and is_alive(daemon), 0.3)
    wait_until(lambda: not is_alive(pid) and not is_alive(daemon))


def test_it_finds_what_systemd_gives_a_service(job):
    pid = job.run()
    variables = job.node.workers()[pid]
    user = pwd.getpwuid(os.stat(f"/proc/{pid}").st_uid).pw_name
    assert (variables["USER"], variables["LOGNAME"]) == (user, user)
    assert variables["SYSTEMD_EXEC_PID"] == str(pid) and os.access(variables["SHELL"], os.X_OK)
    assert re.fullmatch("[0-9a-f]{32}", variables["INVOCATION_ID"])
    os.kill(pid, signal.SIGKILL)
    again = job.next_pid(pid)
    assert job.node.workers()[again]["INVOCATION_ID"] != variables["INVOCATION_ID"]


def test_an_env_file_as_people_type_it(job, shared_cluster):
    path = shared_cluster.make_folder(job.name) / "keys"
    path.write_bytes(b'URL="db:5432" # primary\rNOTE=hunter2 # old\rDIR="C:\\new"\r')
    path.chmod(0o644)
    pid = job.run(env_file=path)
    variables = job.node.workers()[pid]
    assert [variables[name] for name in ("URL", "NOTE", "DIR")] == [
        "db:5432", "hunter2 # old", "C:\\new"]
    warnings = wait_until(lambda: len(job.output()) == 2 and job.output())
    assert [line.split(": ")[:3] for line in warnings] == [
        ["topofs", "warning", f"{path}:{number}"] for number in (2, 3)]
    assert "hunter2" not in job.log()


def test_a_redirection_may_come_before_an_assignment(job):
    pid = job.run("2>&1 A=1 sleep 1000")
    assert job.node.workers()[pid]["A"] == "1" and job.mount.errors(job.name) == []


def test_each_run_has_an_output_that_blocks(job):
    pid = job.run("exec /usr/bin/python3 -c 'import os, time; print(os.get_blocking(0), "
                  "os.get_blocking(1)); os.set_blocking(0, 0); os.set_blocking(1, 0); "
                  "print(\"set\"); time.sleep(999)'")
    wait_equal(job.output, ["True True", "set"])
    os.kill(pid, signal.SIGKILL)
    wait_equal(job.output, 2 * ["True True", "set"])


def test_errors_has_the_last_512_bytes(job):
    job.submit(r"printf '%0600d THE CAUSE\nbye\n' 0; exit 1")
    assert job.errors()[0]["output"] == (600 * "0" + " THE CAUSE\nbye")[-512:]


def test_a_stopped_keeper_is_reported(job):
    keeper = parent_of(job.run())
    os.kill(keeper, signal.SIGSTOP)
    wait_until(lambda: "its keeper is stopped" in job.mount.info(job.name)["reason"])
    assert job.mount.health(job.name) == "degraded"
    os.kill(keeper, signal.SIGCONT)
    assert job.mount.wait(job.name, "healthy") and job.beat()["restarts"] == "0"


def test_a_worker_sets_its_own_watchdog(job):
    job.submit("systemd-notify --ready WATCHDOG_USEC=300000; exec sleep 1000", heartbeat="notify")
    assert job.errors()[0]["exit"] == "watchdog"


def test_a_worker_extends_its_stop_timeout(job, shared_cluster):
    done = shared_cluster.make_folder(job.name) / "done"
    job.run(f"trap 'systemd-notify EXTEND_TIMEOUT_USEC=30000000; sleep 3; touch {done}; exit' TERM;"
            " systemd-notify --ready; while :; do sleep 0.1; done", heartbeat="notify")
    job.control("kill 0")
    wait_equal(job.folders, [])
    assert done.exists()


def test_stable_after_counts_from_readiness(job):
    job.run("systemd-notify --ready; exec sleep 1000", heartbeat="notify")
    job.mount.wait(job.name, "deployed")
    job.mount.apply(job.name, spec("sleep 1.5; systemd-notify --ready; sleep 0.1", stable_after=1.4,
                                   heartbeat="notify"))
    with fails_with(errno.ECANCELED):
        job.mount.wait(job.name, "deployed")
