"""A host's files and logs through a surge, and through a version that restarts nobody."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import spec, wait_equal, wait_until
from harness.fetching import folders, scratch
from harness.logs import Follower
from harness.processes import launched
from harness.scheduler import run_healthy, wait_dead

either_kind = pytest.mark.parametrize("padding", [0, 1 << 20], ids=["bundled", "fetched"])


def start(cluster):
    store = cluster.make_folder("store")
    return cluster.add_mount(store=store), cluster.add_supervisor(store=store)


@either_kind
def test_a_surge_on_one_host_keeps_the_new_workers_files_and_the_log(cluster, padding):
    mount, node = start(cluster)
    command = ("trap 'echo leaves $(cat name); exit' TERM; trap 'echo is $(cat name)' USR1; "
               "touch ready; while :; do sleep 1000 & wait; done")
    ini = spec(command, max_surge=1, heartbeat="exec test -e ready", check_interval=0.05,
               check_timeout=10, stop_delay=0.2)
    old_pids = run_healthy(mount, "web", ini, {"name": "one", "data": os.urandom(padding)})
    [old] = folders(mount, "web")
    follower = Follower(mount, logs="topologies/web/logs/0")

    mount.apply("web", ini, {"name": "two", "data": os.urandom(padding)})
    mount.wait("web", "deployed")
    wait_dead(old_pids)
    wait_until(lambda: not old.exists() and not scratch(node))
    mount.control("signal web USR1")
    follower.wait_for("is two\n")
    for log in (follower.text(), mount.read("topologies/web/logs/0")):
        assert [log.count(line) for line in ("started version 1", "started version 2",
                                             "leaves one\n", "is two\n")] == [1] * 4
        assert log.index("started version 2") < log.index("leaves one\n")


@either_kind
def test_a_worker_that_was_kept_still_finds_its_files(cluster, padding):
    mount, node = start(cluster)
    files = {"name": "one", "data": os.urandom(padding)}
    first = run_healthy(mount, "web", spec(max_unavailable=1), files)
    # So many that the version with which it started is no longer stored.
    number = 1
    while mount.records("topologies/web/versions")[0]["version"] == "1":
        number += 1
        mount.apply("web", spec(max_unavailable=number), files)
        mount.wait("web", "deployed")
    node.restart()
    assert node.worker_pids() == first
    wait_equal(lambda: scratch(node), [])

    shutil.rmtree(folders(mount, "web")[0])
    os.kill(first[0], signal.SIGKILL)
    [later] = wait_until(lambda: [beat["pid"] for beat in mount.heartbeat("web")
                                  if beat["state"] == "running" and int(beat["pid"]) not in first])
    assert Path(f"/proc/{launched(later)}/cwd/data").read_bytes() == files["data"]
