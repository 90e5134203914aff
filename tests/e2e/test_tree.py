"""The names, formats and attributes of the files."""

import base64
import errno
import hashlib
import os
import re
import stat
import time
from itertools import cycle, islice
from pathlib import Path

import pytest
from harness import fails_with, spec, wait_until

TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"


def test_the_tree_has_these_names(web):
    assert web.list(".") == ["audit", "cluster", "control", "events", "help", "inbox", "index",
                             "index.json", "metrics", "supervisors", "topologies", "wait"]
    assert web.list("topologies/web") == [
        "assignment", "control", "endpoints", "errors", "events", "health", "heartbeat", "info",
        "info.json", "logs", "runs", "spec", "specs", "status", "usage", "versions"]
    assert web.list("topologies/web/logs") == ["0", "1"]
    assert web.list("supervisors/node1") == ["control", "data", "info", "status", "usage",
                                             "workers"]
    assert web.list("wait") == ["supervisors", "topologies"]


def test_each_file_has_its_format(web):
    web.wait("web", "deployed")
    formats = {
        "index": r"NAME  STATUS  HEALTH   WORKERS  UPTIME\nweb   active  healthy  2/2      \d+s\n",
        "cluster": r"connection connected\nstale-secs 0\nrole leader\nleader \S+\nsource \S+\n"
                   r"seq \d+\nsupervisors 1\nslots 8\nslots-free 6\nreason -\nformat 2\n"
                   r"tls off\ncert-expires -\n",
        "events": rf"(time={TIME} seq=\d+ topology=(web|-) event=[a-z-]+.*\n)+",
        "audit": rf"time={TIME} seq=\d+ topology=web event=submit .*\n",
        "topologies/web/status": "active\n",
        "topologies/web/health": "healthy\n",
        "topologies/web/assignment":
            r"(worker=\d supervisor=node1 host=127\.0\.0\.1 port=\d+ executors=-\n){2}",
        "topologies/web/heartbeat":
            r"(worker=\d state=running age=\d+\.\d pid=\d+ uptime=\d+ restarts=0 message=-\n){2}",
        "topologies/web/info":
            r"id web-\S+\nstatus active\nhealth healthy\nreason -\nworkers-wanted 2\n"
            rf"workers-running 2\nowner \S+\nsubmitted {TIME}\npending -\npending-secs -\n"
            r"version 1\nrollout \w+\nworkers-updated 2\nworkers-unready 0\nworkers-surging 0\n"
            r"endpoints 2\nrolled-back -\nkind service\nnext-run -\nlast-success -\n",
        "topologies/web/runs": "",
        "topologies/web/errors": "",
        "topologies/web/versions": rf"version=1 time={TIME} user=\S+ rollout=done\n",
        "supervisors/node1/status": "up\n",
        "supervisors/node1/workers":
            r"(port=\d+ topology=web worker=\d state=running pid=\d+\n){2}",
    }
    for path, pattern in formats.items():
        assert re.fullmatch(pattern, web.read(path)), (path, web.read(path))


def test_json_says_what_the_text_says(web):
    [listed] = web.json("index.json")
    own = web.json("topologies/web/info.json")
    assert listed.keys() == own.keys() and listed["name"] == "web"
    assert {key: "-" if own[key] is None else str(own[key]) for key in web.info("web")} \
        == web.info("web")
    assert [worker["pid"] for worker in own["workers"]] \
        == [int(beat["pid"]) for beat in web.heartbeat("web")]


def test_an_empty_cluster_has_an_index(mount):
    assert mount.read("index") == "NAME  STATUS  HEALTH  WORKERS  UPTIME\n"
    assert mount.json("index.json") == []


def test_help_is_one_screen_that_names_every_file_and_verb(web):
    text = web.read("help")
    assert text.count("\n") <= 30 and max(map(len, text.split("\n"))) <= 100
    names = set(web.list(".") + web.list("topologies/web")) - {"help", "info.json"}
    verbs = [line.split()[0] for line in web.cluster.add_mount().read("control").splitlines()]
    assert {"submit", "promote", "drain"} < set(verbs)
    assert not [name for name in [*names, *verbs, "scale 0", "--dry-run"] if name not in text]


def test_a_read_comes_from_a_snapshot_until_it_starts_again(web):
    with open(web / "topologies/web/status", "rb", buffering=0) as file:
        web.control("deactivate web")
        assert file.read(3) + file.read() == b"active\n"
        file.seek(0)
        assert file.read() == b"inactive\n"


def test_a_long_listing_is_one_snapshot(mount):
    names = [f"t{number:02}" for number in range(30)]
    for name in names:
        mount.submit(name, spec(), arguments="--inactive")
    with open(mount / "index", "rb", buffering=0) as file:
        start = file.read(60)
        mount.control("kill t29 0")
        mount.wait("t29", "removed")
        rows = [line.split() for line in (start + file.read()).decode().splitlines()[1:]]
    assert [row[:2] for row in rows] == [[name, "inactive"] for name in names]


def test_mtime_is_kept_for_a_folder_that_nobody_has_entered(mount):
    def now():
        time.sleep(0.01)
        return time.time_ns()

    mount.submit("web", spec())
    before = now()
    now()
    mount.control("deactivate web")
    after = now()
    now()
    spec_time, status_time = (os.stat(mount / f"topologies/web/{name}").st_mtime_ns
                              for name in ("spec", "status"))
    assert spec_time < before < status_time < after


def test_mtime_is_the_time_of_the_last_change(web):
    def mtimes():
        return {name: os.stat(web / f"topologies/web/{name}").st_mtime_ns
                for name in ("status", "assignment", "spec")}

    before = mtimes()
    web.control("deactivate web")
    assert {name for name, time in mtimes().items() if time != before[name]} == {"status"}


def test_an_open_log_follows_events(web):
    with open(web / "topologies/web/events") as log:
        assert "event=submit" in log.read()
        web.control("kill web 0")
        web.wait("web", "removed")
        rest = log.read()
        assert "event=kill" in rest and "event=remove" in rest
        assert stat.S_ISREG(os.fstat(log.fileno()).st_mode)


def test_a_removed_topology_is_gone_at_once_though_its_names_were_cached(web):
    paths = [web / "topologies/web" / name for name in ("", "status", "logs/0")]
    assert all(path.exists() for path in paths)
    web.control("kill web 0")
    web.wait("web", "removed")
    for path in paths:
        with fails_with(errno.ENOENT):
            os.stat(path)


def test_a_name_that_is_used_again_shows_the_new_topology(mount):
    ids = set()
    for _ in range(20):
        mount.submit("web", spec())
        ids.add(mount.info("web")["id"])
        assert mount.status("web") == "active"
        assert "event=kill" not in mount.read("topologies/web/events")
        mount.control("kill 0", "topologies/web")
        mount.wait("web", "removed")
    assert len(ids) == 20


def test_text_from_users_and_workers_stays_text(mount):
    output = r"printf 'a\nworker=9 \"b\033[2J\377'; exit 3"
    mount.submit("noisy", spec(output))
    mount.control('deactivate noisy --reason "x\x1b[2J seq=0 \u202e"')
    error = wait_until(lambda: mount.errors("noisy"))[0]
    assert (error["worker"], error["exit"]) == ("0", "3") and "worker=9" in error["output"]
    assert mount.events(event="deactivate")[0]["reason"] == "x\x1b[2J seq=0 \u202e"
    for name in ("events", "topologies/noisy/errors", "topologies/noisy/info", "index.json"):
        assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", mount.read(name))


def files_of(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("private", [False, True])
def test_no_file_shows_the_secret(cluster, private):
    if private:
        mount = cluster.add_private()
        secret = mount.state_dir / "private/secret"
    else:
        secret = cluster.use_secret()
        mount = cluster.add_mount()
        cluster.add_supervisor()
    mount.submit("curious", spec("env; exit 1"))
    wait_until(lambda: mount.errors("curious"))

    line = secret.read_bytes().strip()
    digest = base64.b64encode(hashlib.sha1(line).digest())
    contents = {path: path.read_bytes() for path in [*files_of(mount.path), Path("/proc/mounts")]}
    assert b"TOPOFS_PORT=" in contents[mount / "topologies/curious/logs/0"]
    assert [path for path, content in contents.items()
            if line.split(b":")[1] in content or digest in content] == []


def test_reads_never_touch_zookeeper(lone_cluster):
    cluster = lone_cluster
    mount = cluster.add_mount(cleanup_interval="1h", heartbeat_timeout="2h")
    cluster.add_supervisor(heartbeat_interval="1h")
    mount.submit("web", spec())
    mount.wait("web", "deployed")
    # Logs and usage are fetched from their hosts, and are the only exceptions.
    paths = [path for path in files_of(mount.path)
             if path.parent.name != "logs" and path.name != "usage"]
    paths.append(mount / "wait/topologies/web/active")

    def touches_zookeeper(some_paths):
        def last_requests():
            """Each session numbers its requests, but not its pings."""
            return dict(re.findall(r"sid=(\w+).*lcxid=(\w+)", cluster.zookeeper.ask("cons")))

        before = last_requests()
        for path in some_paths:
            os.listdir(path.parent)
            path.read_bytes()
        return last_requests() != before

    assert touches_zookeeper([mount / "topologies/web/logs/0"])
    # The first round may meet the end of earlier work. Reads that asked would spoil every round.
    wait_until(lambda: not touches_zookeeper(islice(cycle(paths), 1000)))


def test_a_log_is_the_workers_output_verbatim(mount):
    mount.submit("talk", spec(r"printf 'worker %s\033[0m\n' $TOPOFS_WORKER; exec sleep 1000",
                              workers=2))
    wait_until(lambda: "worker 1\x1b[0m\n" in mount.read("topologies/talk/logs/1"))
    mount.control("scale talk 1")
    wait_until(lambda: mount.list("topologies/talk/logs") == ["0"])


def test_a_log_on_a_silent_host_is_unreachable(cluster):
    mount = cluster.add_mount(command_timeout=1, heartbeat_timeout=60)
    node = cluster.add_supervisor()
    mount.submit("web", spec())
    mount.wait("web", "healthy")
    node.freeze()
    with fails_with(errno.EHOSTUNREACH):
        mount.read("topologies/web/logs/0")


@pytest.mark.parametrize("script", [
    "rm -rf topologies supervisors wait control index", "mv topologies/web topologies/other",
    "mv topologies/web inbox/", "mkdir topologies/new", "touch topologies/web/new",
    "echo killed > topologies/web/status", "chmod 777 topologies/web/spec", ": > events",
    "ln -s x topologies/link", "mv inbox/a.ini control",
])
def test_nothing_outside_the_inbox_can_be_changed(cluster, web, script):
    web.stage("a", spec())
    before = web.list("."), web.list("topologies/web"), web.info("web")["id"]
    refusal = cluster.run(f"timeout 5 sh -c '{script}'", cwd=web.path, check=False)
    assert refusal.returncode not in (0, 124)
    assert (web.list("."), web.list("topologies/web"), web.info("web")["id"]) == before
    assert web.status("web") == "active" and web.list("topologies") == ["web"]
