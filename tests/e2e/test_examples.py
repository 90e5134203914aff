"""Everything in examples/ does its job."""

import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

from harness import BUILD, crashing, spec, stays, wait_equal, wait_until
from harness.processes import environment_of
from harness.scheduler import wait_connection
from harness.serving import EXAMPLES, get, start_proxy


def submit(cluster, name):
    mount = cluster.add_mount()
    cluster.add_supervisor()
    cluster.add_supervisor()
    cluster.run(f"cp -r {EXAMPLES / name} inbox/ && echo submit {name} > control", cwd=mount.path)
    mount.wait(name, "healthy")
    return mount


def answers(mount, name, path="/"):
    """Each worker's status code and text."""
    return [get(f"127.0.0.1:{worker['port']}", path) for worker in mount.assignment(name)]


def test_word_count_is_right_after_a_pause_and_a_rebalance(cluster):
    words = cluster.run("""cat *.txt | tr A-Z a-z | tr -cs "a-z'" ' '""",
                        cwd=EXAMPLES / "wordcount/text")
    counts = sorted(Counter(words.stdout.split()).items(), key=lambda item: (-item[1], item[0]))
    right = (200, "".join(f"{count} {word}\n" for word, count in counts))
    mount = submit(cluster, "wordcount")
    assert answers(mount, "wordcount") == [right] * 3
    assert answers(mount, "wordcount", "/?top=1")[0] == (200, f"{counts[0][1]} the\n")

    mount.control("deactivate wordcount")
    wait_equal(lambda: answers(mount, "wordcount"), [(503, "paused\n")] * 3)
    mount.control("activate wordcount")
    wait_equal(lambda: answers(mount, "wordcount"), [right] * 3)

    mount.control("rebalance wordcount 0 -n 5 -e count=12")
    wait_equal(lambda: answers(mount, "wordcount"), [right] * 5)
    assert mount.errors("wordcount") == []


def test_web_server(cluster):
    mount = submit(cluster, "web")
    page = (EXAMPLES / "web/index.html").read_text()
    wait_equal(lambda: answers(mount, "web"), [(200, page)] * 2)


def test_haproxy_follows_endpoints_and_outlasts_its_watcher_and_zookeeper(lone_cluster):
    cluster = lone_cluster
    mount = cluster.add_mount()
    cluster.add_supervisor(host="localhost")
    proxy = start_proxy(mount)
    assert get(proxy)[0] == 503

    def serves():
        return get(proxy) == (200, "version one\n")

    cluster.run(f"cp -r {EXAMPLES}/nginx inbox/web && echo submit web > control", cwd=mount.path)
    wait_until(serves)
    mount.control("deactivate web")
    wait_equal(lambda: get(proxy)[0], 503)
    mount.control("activate web")
    wait_until(serves)

    watcher, = [pid for pid in cluster.pids()
                if environment_of(pid).get("TOPOFS_TOPOLOGY") == "haproxy"
                and Path(f"/proc/{pid}/comm").read_text() == "inotifywait\n"]
    os.kill(watcher, signal.SIGKILL)
    wait_equal(lambda: len(mount.errors("haproxy")), 1)
    wait_until(serves)

    cluster.zookeeper.stop()
    wait_connection(mount, "stale")
    stays(serves, 0.5)


def deploy(cluster, name):
    """Runs an example's own script, and returns what it prints."""
    store = cluster.make_folder("store", 0o700)
    mount = cluster.add_mount(store=store)
    cluster.add_supervisor(store=store)
    done = cluster.run(f"{EXAMPLES / name}/deploy {mount.path}", timeout=100,
                       env={"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(BUILD / "wheels")})
    assert done.stdout == f"ok: apply {name}: active, with 2 workers\ndeployed\n"
    assert len(list(store.iterdir())) == 1 and mount.list("inbox") == []
    return mount


def test_compiled_program(cluster):
    mount = deploy(cluster, "compiled")
    assert answers(mount, "compiled") == [(200, f"hello from worker {n}\n") for n in range(2)]


def test_virtual_environment(cluster):
    mount = deploy(cluster, "venv")
    folders = [os.readlink(f"/proc/{beat['pid']}/cwd") for beat in mount.heartbeat("venv")]
    wait_equal(lambda: answers(mount, "venv"),
               [(200, f"worker {n} runs in {folders[n]}/venv\n") for n in range(2)])


def test_disk_watcher(cluster):
    mount = submit(cluster, "diskwatch")
    assert re.fullmatch(r"/ is \d+% full", mount.heartbeat("diskwatch")[0]["message"])


def test_alerts_are_sent_for_trouble_alone(cluster):
    mount, node = cluster.add_mount(heartbeat_timeout=1.5), cluster.add_supervisor()
    sent = cluster.folder / "sent"
    alerter = cluster.spawn(f"{EXAMPLES}/alert.sh {mount.path} tee -a {sent}",
                            stdout=subprocess.DEVNULL)
    wait_until(lambda: cluster.run(f"ls -l /proc/{{{','.join(map(str, cluster.pids()))}}}/fd",
                                   check=False).stdout.count(f"{mount.path}/events"))

    mount.submit("calm", spec(), arguments='--reason "not event=supervisor-lost at all"')
    mount.wait("calm", "healthy")
    mount.submit("broken", crashing())
    wait_until(lambda: re.search("topology=broken event=health .*to=down", sent.read_text()))
    assert "calm" not in sent.read_text()

    mount.wait("calm", "deployed")
    mount.apply("calm", spec("sleep 2000", canary=1, promote="manual", max_surge=1))
    wait_until(lambda: "event=rollout-paused" in sent.read_text())
    mount.apply("calm", crashing(auto_rollback="on", max_surge=1))
    wait_until(lambda: "event=auto-rollback" in sent.read_text())
    node.kill()
    wait_until(lambda: "event=supervisor-lost" in sent.read_text())
    alerter.kill()
    alerter.wait()


def test_three_host_settings_run_a_cluster(tls_cluster):
    cluster = tls_cluster

    def with_file(program):
        settings = EXAMPLES / "three-hosts/topofs.ini"
        return ["sh", "-c", f'shift; exec {program} "$@" -c {settings}', "sh"]

    cluster.use_secret()
    mount = cluster.add_mount(prefix=with_file("topofs"), allow_other="no")
    for _ in range(3):
        cluster.add_supervisor(prefix=with_file("topofs-supervisor"))
    mount.submit("web", spec(workers=3))
    mount.wait("web", "healthy")
    assert len({worker["supervisor"] for worker in mount.assignment("web")}) == 3
