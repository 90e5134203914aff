"""Jobs: each worker runs once to its end, and never more often than `retries` allows."""

import errno
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from harness import fails_with, in_background, spec, stays, wait_equal, wait_until
from harness.scheduler import hosts, power_off, refusal, run_healthy, wait_dead


class Gate:
    """A try logs its start, and then waits until the test lets it end with some status."""

    def __init__(self, cluster):
        self.folder = cluster.make_folder("gate")
        (self.folder / "starts").touch()
        (self.folder / "starts").chmod(0o666)

    def spec(self, **keys):
        return spec(f"echo $TOPOFS_JOB_RUN.$TOPOFS_WORKER.$TOPOFS_JOB_TRY >> {self.folder}/starts; "
                    f"until test -s {self.folder}/open; do sleep 0.02; done; "
                    f"exit $(cat {self.folder}/open)", kind="job", **keys)

    def starts(self):
        return sorted((self.folder / "starts").read_text().split())

    def wait(self, *starts):
        wait_equal(self.starts, sorted(starts))

    def open(self, status=0):
        (self.folder / "open").write_text(str(status))


@pytest.fixture
def gate(cluster):
    return Gate(cluster)


def job(command, **keys):
    return spec(command, kind="job", **keys)


def results(mount, name="job"):
    return [run["result"] for run in mount.records(f"topologies/{name}/runs")]


def states(mount):
    return [beat["state"] for beat in mount.heartbeat("job")]


def wait_failed(mount, *exits):
    with fails_with(errno.ECANCELED):
        mount.wait("job", "finished")
    assert [error["exit"] for error in mount.errors("job")] == list(exits)


def test_a_job_runs_once_and_again_by_hand(cluster, mount, gate):
    observer = cluster.add_mount(observer=True)
    assert "run 1 starts, with 2 workers" in observer.submit("job", gate.spec(workers=2, cpu=0.5))
    observer.wait("job", "deployed")
    gate.wait("1.0.1", "1.1.1")
    assert refusal(observer, "run job")[0] == "EBUSY"
    wait_until(lambda: " 2/2 " in observer.read("index"))
    gate.open()
    observer.wait("job", "finished")
    assert (states(observer), observer.assignment("job")) == (["done", "done"], [])
    host = observer.pairs("supervisors/node1/info")
    assert (host["slots-free"], host["cpu-free"]) == (host["slots"], host["cpu"])
    assert re.search(r"^job +active +healthy +done ", observer.read("index"), re.M)
    [run] = observer.records("topologies/job/runs")
    assert observer.info("job")["last-success"] == run["ended"] >= run["started"]
    stays(lambda: len(gate.starts()) == 2, 0.5)

    assert "no run starts" in observer.apply("job", gate.spec(workers=2, cpu=0.5))
    assert "worker=1 action=start" in observer.control("run job --dry-run")
    observer.control("run", "topologies/job")
    observer.wait("job", "finished")
    assert results(observer) == ["done", "done"] and len(gate.starts()) == 4
    for name in ("index", "index.json", "metrics"):
        assert len(observer.read(name)) == (observer / name).stat().st_size


def test_verbs_that_a_kind_lacks_are_refused(mount):
    mount.submit("job", job("true"), arguments="--inactive")
    run_healthy(mount, "web", spec())
    mount.stage("job", spec())
    mount.stage("web", job("true"))
    for command in ("rebalance job", "restart job", "move job 0", "run web", "apply job",
                    "apply web"):
        assert refusal(mount, command)[0] == "EINVAL", command
    with fails_with(errno.EINVAL):
        mount.wait("web", "finished")
    assert results(mount, "web") == results(mount) == [] and " idle " in mount.read("index")


def test_an_inactive_job_runs_only_by_hand_and_is_not_paused(mount):
    mount.submit("job", job("cat $TOPOFS_STATUS_FILE"), arguments="--inactive")
    finished = in_background(mount.wait, "job", "finished")
    mount.apply("job", job("echo is $(cat $TOPOFS_STATUS_FILE)"))
    stays(lambda: not finished.done() and not results(mount), 0.3)
    mount.control("run job")
    finished.result(30)
    assert "\nis active\n" in mount.read("topologies/job/logs/0")


def test_retries_go_to_other_hosts_and_end(cluster, mount):
    cluster.add_supervisor("node2")
    began = time.monotonic()
    mount.submit("job", job("echo try $TOPOFS_JOB_TRY; exit 3", retries=3))
    wait_failed(mount, *4 * ["3"])
    assert time.monotonic() - began >= 1.5
    assert [(error["supervisor"], error["output"]) for error in mount.errors("job")] == [
        ("node1", "try 1"), ("node2", "try 2"), ("node1", "try 3"), ("node2", "try 4")]
    info = mount.info("job")
    assert (info["health"], info["last-success"]) == ("down", "-")
    assert info["reason"] == "job-failed: in run 1, worker 0 failed with exit 3: see errors"
    assert 'topofs_job_last_success_timestamp_seconds{topology="job"} 0\n' in mount.read("metrics")

    mount.apply("job", job("test $TOPOFS_JOB_TRY = 2", retries=3))
    mount.wait("job", "finished")
    assert mount.health("job") == "healthy" and mount.heartbeat("job")[0]["restarts"] == "1"
    assert "now version 3" in mount.control("rollback job") and results(mount) == ["failed", "done"]


def test_a_try_that_exits_with_0_at_its_timeout_has_failed(mount):
    """kubernetes#115688."""
    mount.submit("job", job("trap 'exit 0' TERM; sleep 1000 & wait", timeout=0.5))
    wait_failed(mount, "timeout")


def test_a_try_is_done_only_once_what_it_left_running_is_gone(cluster, mount):
    folder = cluster.make_folder("left")
    mount.submit("job", job(f"setsid sleep 1000 & echo $! > {folder}/pid"))
    mount.wait("job", "finished")
    assert not os.path.exists(f"/proc/{(folder / 'pid').read_text().strip()}")


def test_workers_queue_and_keep_their_own_tasks(cluster):
    mount = cluster.add_mount()
    assert "of which 5 queued" in mount.submit(
        "job", job("echo tasks $TOPOFS_TASKS_part", workers=5, executors={"part": 10}))
    assert mount.info("job")["reason"].startswith("no-slots") and mount.health("job") == "healthy"
    cluster.add_supervisor(slots=2)
    mount.wait("job", "finished")
    shares = [re.search("^tasks (.*)", mount.read(f"topologies/job/logs/{worker}"), re.M)[1].split()
              for worker in range(5)]
    assert {len(share) for share in shares} == {2}
    assert sorted(map(int, sum(shares, []))) == list(range(10))


def test_a_service_gets_a_slot_before_the_rest_of_a_queue(cluster, gate):
    mount = cluster.add_mount()
    cluster.add_supervisor(slots=1)
    mount.submit("job", gate.spec(workers=4))
    gate.wait("1.0.1")
    mount.submit("web", spec())
    gate.open()
    mount.wait("web", "healthy")
    assert results(mount) == ["running"]
    mount.control("kill web 0")
    mount.wait("job", "finished")


def test_a_run_keeps_its_version_and_the_next_follows(cluster, gate):
    mount = cluster.add_mount()
    cluster.add_supervisor(slots=1)
    mount.submit("job", gate.spec(workers=2))
    with (mount / "wait/topologies/job/finished").open() as first:
        for status in range(1, 8):
            assert "its run follows run 1" in mount.apply("job", job(f"exit {status}"))
        with (mount / "wait/topologies/job/finished").open() as second:
            gate.open()
            assert first.read() == "finished\n"
            with fails_with(errno.ECANCELED):
                second.read()
    assert gate.starts() == ["1.0.1", "1.1.1"] and len(mount.heartbeat("job")) == 1
    assert [(run["version"], run["result"]) for run in mount.records("topologies/job/runs")] == [
        ("1", "done"), ("8", "failed")]


def test_scale_0_cancels_a_run(cluster, gate):
    mount = cluster.add_mount()
    node = cluster.add_supervisor(slots=1)
    mount.submit("job", gate.spec(workers=2, retries=5))
    gate.wait("1.0.1")
    mount.control("scale job 0")
    wait_failed(mount, "canceled")
    wait_until(lambda: not node.worker_pids())
    assert refusal(mount, "run job")[0] == "EINVAL" and mount.health("job") == "healthy"
    gate.open()
    mount.control("scale job 1")
    mount.control("run job")
    mount.wait("job", "finished")
    assert gate.starts() == ["1.0.1", "2.0.1"]


@pytest.mark.parametrize("command", ["rollback job", "deactivate job", "apply job"])
def test_a_wait_fails_if_its_run_is_dropped_before_it_starts(mount, gate, command):
    mount.submit("job", gate.spec())
    mount.apply("job", job("true"))
    mount.stage("job", job("true", schedule="@yearly"))
    with (mount / "wait/topologies/job/finished").open() as wait:
        mount.control(command)
        with fails_with(errno.ECANCELED):
            wait.read()
    gate.open()
    mount.wait("job", "finished")
    stays(lambda: results(mount) == ["done"], 0.3)


def test_a_mended_version_runs_once_a_stuck_run_is_canceled(mount):
    mount.submit("job", job("true", where="sdd"))
    mount.apply("job", job("true"))
    mount.control("scale job 0")
    assert "once it is scaled up" in mount.apply("job", job("true # again"))
    assert results(mount) == ["failed"]
    mount.control("scale job 1")
    mount.wait("job", "finished")

    mount.apply("job", job("true", workers="each", memory="99T"))
    mount.apply("job", job("true", workers="each"))
    assert "run 3 is canceled" in mount.control("scale job 0")
    mount.wait("job", "finished")
    assert results(mount) == ["failed", "done", "failed", "done"]


def test_a_retry_that_backs_off_does_not_start_after_a_kill(mount, gate):
    gate.open(1)
    mount.submit("job", gate.spec(retries=20))
    wait_until(lambda: len(mount.errors("job")) >= 4)
    mount.control("kill job 1000")
    wait_until(lambda: mount.errors("job")[-1]["exit"] == "canceled")
    assert len(gate.starts()) == len(mount.errors("job")) - 1 and mount.info("job")["reason"] == "-"


def test_a_drain_does_not_fail_a_try_that_waits_for_its_first_folder(cluster):
    mount = cluster.add_mount(heartbeat_timeout=1000)
    cluster.add_supervisor("node1")
    mount.submit("job", job("true", data="on"))
    cluster.add_supervisor("node2")
    mount.control("drain node1")
    wait_equal(lambda: hosts(mount, "job"), ["node2"])
    assert not mount.errors("job")


@pytest.mark.parametrize("loses_state_dir", [False, True])
def test_a_reboot_does_not_run_a_try_again(cluster, gate, loses_state_dir):
    mount = cluster.add_mount(heartbeat_timeout=1000)
    node = cluster.add_supervisor(session_timeout=1)
    mount.submit("job", gate.spec())
    gate.wait("1.0.1")
    power_off(node)
    if loses_state_dir:
        shutil.rmtree(node.state_dir)
        wait_until(lambda: mount.pairs("supervisors/node1/info")["reason"].startswith("away"))
    gate.open()
    node.start()
    wait_failed(mount, "lost")
    assert gate.starts() == ["1.0.1"]


@pytest.mark.parametrize("status", [0, 7])
def test_a_result_outlasts_a_reboot(cluster, gate, status):
    mount = cluster.add_mount(heartbeat_timeout=1000)
    node = cluster.add_supervisor()
    mount.submit("job", gate.spec())
    gate.wait("1.0.1")
    node.kill()
    gate.open(status)
    [record] = node.state_dir.glob("supervisor/slots/*/try")
    wait_until(lambda: re.search('"state":"(done|failed)"', record.read_text()))
    [keeper] = node.keeper_pids()
    os.kill(keeper, signal.SIGKILL)
    wait_dead([keeper])
    node.start()
    if status:
        wait_failed(mount, "7")
    else:
        mount.wait("job", "finished")
    assert gate.starts() == ["1.0.1"]


def test_a_try_outlasts_its_supervisor_and_the_leader_but_not_its_keeper(cluster, gate):
    leader, standby = cluster.add_mount(), cluster.add_mount()
    node = cluster.add_supervisor()
    leader.submit("job", gate.spec(retries=1))
    gate.wait("1.0.1")
    node.restart()
    leader.stop()
    os.kill(node.keeper_pids()[0], signal.SIGKILL)
    gate.wait("1.0.1", "1.0.2")
    gate.open()
    standby.wait("job", "finished")
    assert [error["exit"] for error in standby.errors("job")] == ["keeper"]


@pytest.mark.parametrize("exclusive", ["off", "on"])
def test_a_retry_overlaps_a_lost_try_unless_the_job_is_exclusive(cluster, gate, exclusive):
    mount = cluster.add_mount(heartbeat_timeout=2)
    node1 = cluster.add_supervisor("node1")
    mount.submit("job", gate.spec(retries=1, exclusive=exclusive))
    gate.wait("1.0.1")
    cluster.add_supervisor("node2")
    node1.freeze()
    gate.wait("1.0.1", "1.0.2")
    assert bool(node1.worker_pids()) == (exclusive == "off") and hosts(mount, "job") == ["node2"]
    gate.open()
    mount.wait("job", "finished")
    assert [error["exit"] for error in mount.errors("job")] == ["lost"]


def test_a_drain_waits_for_a_try_unless_it_is_forced(mount, gate):
    mount.submit("job", gate.spec())
    gate.wait("1.0.1")
    assert "action" not in mount.control("drain node1 0 --dry-run")
    mount.control("drain node1 0")
    stays(lambda: mount.read("supervisors/node1/status") == "draining\n", 0.5)
    assert "the job job has a try here" in mount.pairs("supervisors/node1/info")["reason"]
    assert "worker=0 action=stop" in mount.control("drain node1 --force --dry-run")
    mount.control("drain node1 --force")
    wait_failed(mount, "drain")
    mount.wait_supervisor("node1", "drained")


def test_each_runs_on_every_host_that_matches(cluster, mount):
    cluster.add_supervisor("node2", labels="ssd")
    mount.submit("job", job("true", workers="each", where="gpu"))
    wait_failed(mount)
    assert "no host matches" in mount.info("job")["reason"]
    mount.apply("job", job("true", workers="each"))
    mount.wait("job", "finished")
    cluster.add_supervisor("node3")
    mount.control("run job")
    mount.wait("job", "finished")
    assert [worker["supervisor"] for worker in mount.json("topologies/job/info.json")["workers"]
            ] == ["node1", "node2", "node3"]


def test_a_job_keeps_its_data_and_fails_without_it(cluster):
    mount = cluster.add_mount(heartbeat_timeout=1.5)
    cluster.add_supervisor("node1")
    cluster.add_supervisor("node2", labels="ssd")
    mount.submit("job", job('echo run >> "$TOPOFS_DATA/runs"', data="on", where="ssd", memory="9M"))
    mount.wait("job", "finished")
    mount.control("run job")
    mount.wait("job", "finished")
    [folder] = mount.records("supervisors/node2/data")
    assert cluster.run(f"cat {folder['path']}/runs").stdout == "run\nrun\n"

    shutil.rmtree(os.path.dirname(folder["path"]))
    wait_until(lambda: mount.records("supervisors/node2/data")[0]["state"] == "missing")
    mount.control("run job")
    wait_failed(mount, "data-missing")


def test_a_job_runs_shipped_files(cluster):
    store = cluster.make_folder("store", 0o755)
    mount = cluster.add_mount(store=store)
    cluster.add_supervisor(store=store)
    mount.submit("job", job("test $(wc -c < large) = 1000000"), {"large": 1000000 * "x"})
    mount.wait("job", "finished")
    shutil.rmtree(store)
    cluster.add_supervisor("node2", store=store)
    mount.control("drain node1")
    mount.control("run job")
    wait_failed(mount, "fetch")


def test_a_log_stays_and_is_followed_until_the_job_is_removed(cluster):
    mount = cluster.add_mount()
    node = cluster.add_supervisor()
    mount.submit("job", job("echo run $TOPOFS_JOB_RUN"))
    mount.wait("job", "finished")
    retired = node.state_dir / "supervisor/logs"
    [log] = wait_until(lambda: list(retired.iterdir()))
    assert log.stat().st_mtime > time.time() + 31 * 24 * 3600

    tail = cluster.spawn("exec tail -s 0.01 -f topologies/job/logs/0", cwd=mount.path,
                         stdout=subprocess.PIPE)
    lines = (line for line in tail.stdout if not line.startswith("---"))
    assert next(lines) == "run 1\n"
    mount.control("run job")
    assert next(lines) == "run 2\n"
    mount.wait("job", "finished")
    tail.kill()
    mount.control("kill job 0")
    node.restart()
    wait_until(lambda: not list(retired.iterdir()))


def test_a_run_whose_assignment_is_gone_fails_and_repeats_nothing(cluster, mount, gate):
    mount.submit("job", gate.spec(retries=3))
    gate.wait("1.0.1")
    path = f"{cluster.root}/assignments/{mount.info('job')['id']}"
    mount.stop()
    cluster.client().delete(path)
    mount.start()
    wait_failed(mount)
    assert "assignment was damaged" in mount.info("job")["reason"] and gate.starts() == ["1.0.1"]
