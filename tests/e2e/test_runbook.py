"""The shell blocks of docs/runbook.md, typed into an observer mount of three supervisors."""

import getpass
import json
import re
import shutil
import socket
import threading
import time
from pathlib import Path

import pytest

from harness import REPOSITORY, in_background, parse_logfmt, spec, stays, wait_equal, wait_until
from harness.scheduler import all_alive, catch_up, hosts, pids, read_chained, run_healthy, walk
from harness.serving import EXAMPLES, endpoints, get, with_keys

BLOCKS = {section.partition("\n")[0]: re.findall(r"^```sh\n(.*?)^```", section, re.M | re.S)
          for section in (REPOSITORY / "docs/runbook.md").read_text().split("\n## ")}

SERVER = """#!/usr/bin/python3 -IS
import os, socket, time
time.sleep(0.1)
server = socket.create_server(("127.0.0.1", int(os.environ["TOPOFS_PORT"])))
notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
notify.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"].replace("@", "\\0", 1))
while True:
    with server.accept()[0] as client:
        client.sendall(b"ANSWER")
"""

# It is slow to stop, so a new owner that started too soon would find a lock taken.
CONSUMER = """#!/bin/bash
for shard in $TOPOFS_TASKS_shard; do
    exec {lock}>> "$LOCKS/$shard"
    flock -n $lock || echo "$shard" >> "$LOCKS/clashes"
    echo $$ > "$LOCKS/$shard"
done
trap 'sleep 0.4; exit' TERM
systemd-notify --ready
sleep 1000 & wait
"""


@pytest.fixture
def observer(cluster):
    cluster.add_mount()
    mount = cluster.add_mount(observer=True)
    for _ in range(3):
        cluster.add_supervisor()
    return mount


def type_in(mount, script, check=True):
    return mount.cluster.run(script, cwd=mount.path, check=check)


def test_every_block_is_run_here():
    assert {title: len(blocks) for title, blocks in BLOCKS.items() if blocks} == {
        "Deploy without losing a request": 2, "Try a version on one worker first": 2,
        "Stop a service and keep it": 2, "Deploy from CI": 1, "Roll back": 1, "Scale": 1,
        "Migrate before a deploy": 1, "Back up every night": 1,
        "Split a batch over many workers": 1, "Patch a host": 2,
        "Find out why a worker fails": 1, "Find out who killed it": 1}


def test_a_web_service_from_nothing_to_a_canary_and_to_no_workers(cluster, observer):
    examples = shutil.copytree(EXAMPLES, Path(cluster.environment["HOME"]) / "examples")
    ini = examples / "nginx/topology.ini"
    ini.write_text(with_keys(ini.read_text(), {"stop-delay": 0.1, "stable-after": 0.2}))

    def follow(block):
        return type_in(observer, "set -e\n" + block).stdout

    def pages():
        return sorted(get(endpoint)[1].split()[1] for endpoint in endpoints(observer, "web"))

    start, change = BLOCKS["Deploy without losing a request"]
    assert follow(start) == "deployed\nhealthy\nversion one\n"
    *deploy, fetch = change.splitlines()
    shown = follow("\n".join(deploy))
    assert shown.count("action=replace") == 2 and shown.endswith("deployed\n")
    # This test's stop-delay is too short for the proxy to be sure to keep up.
    wait_equal(lambda: type_in(observer, fetch, check=False).stdout, "version two\n")

    canary, promote = BLOCKS["Try a version on one worker first"]
    assert follow(canary).split() == ["canary", "rollout", "paused", "workers-updated", "1"]
    assert pages() == ["three", "two"]
    assert follow(promote) == "deployed\n" and pages() == ["three"] * 2

    stop, bring_back = BLOCKS["Stop a service and keep it"]
    assert follow(stop) == "" and observer.health("web") == "healthy"
    wait_until(lambda: not any(node.workers("web") for node in cluster.supervisors))
    assert follow(bring_back) == "healthy\n" and pages() == ["three"] * 2


def ask(worker):
    try:
        with socket.create_connection((worker["host"], int(worker["port"])), 10) as connection:
            return connection.recv(100).decode()
    except ConnectionError:
        return ""


def answers(mount):
    return [ask(worker) for worker in mount.assignment("web")]


def most_down_at_once(mount, enough):
    """Those that are silent twice running were all down between the two rounds."""
    most = 0
    while not enough.wait(0.01):
        silent = [worker for worker in mount.assignment("web") if not ask(worker)]
        most = max(most, sum(not ask(worker) for worker in silent))
    return most


def deploy(mount, program, check=True, typo=""):
    release = Path(mount.cluster.environment["HOME"]) / "release"
    release.mkdir(exist_ok=True)
    (release / "topology.ini").write_text(spec("./serve", workers=4, heartbeat="notify") + typo)
    (release / "serve").write_text(program)
    (release / "serve").chmod(0o755)
    return type_in(mount, *BLOCKS["Deploy from CI"], check)


def test_deploy_from_ci(observer):
    assert deploy(observer, SERVER.replace("ANSWER", "one")).stdout == "deployed\n"
    assert answers(observer) == ["one"] * 4
    enough = threading.Event()
    client = in_background(most_down_at_once, observer, enough)

    deploy(observer, SERVER.replace("ANSWER", "two"))
    assert answers(observer) == ["two"] * 4
    before = pids(observer, "web")
    deploy(observer, SERVER.replace("ANSWER", "two"))
    assert pids(observer, "web") == before and observer.info("web")["version"] == "2"

    refused = deploy(observer, SERVER, check=False, typo="worker = 2\n")
    assert (refused.returncode, refused.stdout) == (1, "") and '"workers"?' in refused.stderr
    kept, = observer.list("inbox")
    shutil.rmtree(observer / f"inbox/{kept}")

    failed = deploy(observer, "#!/bin/sh\necho bad build; exit 1\n", check=False)
    assert failed.returncode == 1 and "Operation canceled" in failed.stderr
    assert answers(observer) == ["", "two", "two", "two"] and all_alive(before[1:])
    assert observer.info("web")["rollout"] == "failed"

    assert "bad build" in type_in(observer, *BLOCKS["Roll back"]).stdout
    assert answers(observer) == ["two"] * 4
    enough.set()
    assert client.result(30) == 1
    assert [(version["version"], version["rollout"])
            for version in observer.records("topologies/web/versions")] == [
        ("1", "done"), ("2", "done"), ("3", "failed"), ("4", "done")]
    assert observer.list("inbox") == []


def test_scale_a_consumer(cluster, observer):
    locks = cluster.make_folder("locks")
    ini = spec("./consume", workers=3, executors={"shard": 12}, heartbeat="notify",
               env={"LOCKS": locks})
    run_healthy(observer, "consumer", ini, {"consume": CONSUMER})

    [block] = BLOCKS["Scale"]
    for count in (4, 2):
        shown = type_in(observer, block.replace("scale 4", f"scale {count}")).stdout
        workers = parse_logfmt(shown.removeprefix("healthy\n"))
        owners = [(int(shard), pid) for worker, pid in zip(workers, pids(observer, "consumer"))
                  for shard in re.findall(r"shard:(\d+)", worker["executors"])]
        assert [worker["executors"].count("shard:") for worker in workers] == [12 // count] * count
        assert sorted(owners) == [(shard, int((locks / str(shard)).read_text()))
                                  for shard in range(12)]
    assert not (locks / "clashes").exists()
    assert observer.events(topology="consumer", to="rebalancing") == []


def test_patch_a_host(cluster, observer):
    node2 = cluster.supervisors[1]
    run_healthy(observer, "web", spec(workers=6, message_timeout=0.2))
    run_healthy(observer, "consumer", spec(workers=3, executors={"shard": 6}, message_timeout=0.2))
    others = cluster.supervisors[0].worker_pids() + cluster.supervisors[2].worker_pids()
    drain, resume = BLOCKS["Patch a host"]

    assert type_in(observer, drain).stdout == "drained\n"
    assert node2.worker_pids() == [] and all_alive(others)
    assert [observer.info(name)["workers-running"] for name in ("web", "consumer")] == ["6", "3"]

    node2.stop()
    wait_until(lambda: "away" in observer.pairs("supervisors/node2/info")["reason"])
    node2.start()
    wait_equal(lambda: observer.pairs("supervisors/node2/info")["reason"], "-")
    observer.submit("early", spec(workers=3))
    assert observer.read("supervisors/node2/status") == "drained\n"
    assert "node2" not in hosts(observer, "early")

    assert type_in(observer, resume).stdout == "up\n"
    assert observer.records("supervisors/node2/workers") == []
    run_healthy(observer, "late", spec())
    assert hosts(observer, "late") == ["node2"]


def test_find_out_why_a_worker_fails(cluster, observer):
    run_healthy(observer, "web", spec())
    command = ('[ $TOPOFS_WORKER = 2 ] && echo "no database" >&2 && exit 7; '
               'systemd-notify --ready; exec sleep 1000')
    observer.submit("billing", spec(command, workers=3, heartbeat="notify"))
    # It has been tried on a second host by now, and stays there.
    wait_until(lambda: len(observer.errors("billing")) >= 5)
    wait_equal(lambda: observer.info("billing")["workers-running"], "2")

    shown = type_in(observer, *BLOCKS["Find out why a worker fails"]).stdout
    assert re.search(r"^billing +active +degraded +2/3 ", shown, re.M) and "\nweb " not in shown
    assert re.search(r"^reason .*crash-loop: worker 2 .*exit 7.*see errors$", shown, re.M)
    assert re.search(r'^time=.* worker=2 .* exit=7 output="no database', shown, re.M)
    assert re.search(r"^no database\n(--- topofs .*\n)+no database$", shown, re.M)

    client = cluster.client()
    folder = f"{cluster.root}/fetches/{hosts(observer, 'billing')[2]}"
    wait_equal(lambda: client.get_children(folder), [])
    fetches = client.exists(folder).cversion
    stays(lambda: client.exists(folder).cversion == fetches, 0.5)


class FailingHost:
    """A simulated supervisor, whose one worker fails far faster than a process could."""

    EXITS_A_REPORT = 10

    def __init__(self, cluster, workers):
        self.client = cluster.client()
        self.root = cluster.root
        self.slots = f"7700-{7700 + workers - 1}"
        self.exits = 0
        self.client.create(f"{self.root}/reports/simulated", self.report(), ephemeral=True)

    def report(self, **fields):
        return json.dumps({"clock": int(time.monotonic() * 1000), "instance": "simulated",
                           "format": 2, "host": "127.0.0.1", "slots": self.slots,
                           **fields}).encode()

    def fail_every_worker(self):
        orders = read_chained(self.client, self.root, "orders/simulated")
        exits = [{"stamp": self.exits + number + 1, "how": "1", "output": "no database"}
                 for number in range(self.EXITS_A_REPORT)]
        self.exits += len(exits) * len(orders["workers"])
        workers = [{key: order.get(key, 0) for key in ("port", "topology", "worker", "generation")}
                   | {"state": "restarting", "restarts": self.exits, "failures": 1, "exits": exits}
                   for order in orders["workers"]]
        self.client.set(f"{self.root}/reports/simulated",
                        self.report(**{"orders-seq": orders["seq"], "workers": workers}))


def stored_bytes(cluster, client):
    stats = [client.exists(path) for path in walk(client, cluster.root)]
    return sum(stat.dataLength for stat in stats if stat)


@pytest.mark.timeout(300)
def test_find_out_who_killed_it_after_100000_other_events(cluster, observer):
    # The simulated host reports only when it has news.
    leader = cluster.mounts[0].restart(heartbeat_timeout="1h")
    observer.restart(heartbeat_timeout="1h")
    run_healthy(observer, "billing", spec())
    observer.control("kill billing 0 --reason 'too dear'")
    observer.wait("billing", "removed")

    for node in cluster.supervisors:
        observer.control(f"drain {node.id}")
    host = FailingHost(cluster, workers=50)
    observer.wait_supervisor("simulated", "up")
    observer.submit("noisy", spec(workers=50))
    first = int(observer.cluster_info()["seq"])
    while host.exits < 100_000:
        host.fail_every_worker()
        wait_until(lambda: int(leader.cluster_info()["seq"]) >= first + host.exits)

    # All those events would take 16 MB.
    wait_until(lambda: stored_bytes(cluster, host.client) < 9 << 20)
    catch_up(observer, leader)
    fresh = cluster.add_mount(observer=True)
    [kill] = parse_logfmt(type_in(fresh, *BLOCKS["Find out who killed it"]).stdout)
    assert (kill["user"], kill["host"], kill["reason"]) == (
        getpass.getuser(), socket.gethostname(), "too dear")
    assert fresh.list("topologies") == ["noisy"] and len(fresh.errors("noisy")) == 10


def test_a_migration_a_backup_and_a_batch(cluster):
    mount = cluster.add_mount(heartbeat_timeout=2)
    cluster.add_supervisor()
    examples = shutil.copytree(EXAMPLES, Path(cluster.environment["HOME"]) / "examples")
    [migrate] = BLOCKS["Migrate before a deploy"]
    script = examples / "migrate/migrate"
    good = script.read_text()

    script.write_text(good.replace("mset", "no-such-command"))
    assert "Operation canceled" in type_in(mount, migrate, check=False).stderr
    assert "web" not in mount.list("topologies")
    script.write_text(good)
    for _ in range(2):
        type_in(mount, migrate)
    assert "Redis has schema 2." in mount.read("topologies/migrate/logs/0")
    assert len(mount.records("topologies/migrate/runs")) == 2 and "web" in mount.list("topologies")

    output = type_in(mount, *BLOCKS["Back up every night"]).stdout
    assert output.count(" 02:30 CE") == 3
    assert b"greeting:de" in Path(re.search("Saved (.*)", output)[1]).read_bytes()
    assert type_in(mount, *BLOCKS["Split a batch over many workers"]).stdout == "finished\n78498\n"
