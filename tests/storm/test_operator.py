"""An operator's day on real workers: figures, logs, restarts, and a jar that is replaced."""

import json
import re
from urllib.parse import unquote

import pytest

from apache_storm import JVM_SECONDS, Storm
from harness import wait_equal, wait_until
from harness.logviewer import Logviewer

pytestmark = pytest.mark.timeout(3 * JVM_SECONDS)

EVERY_TUPLE = {"topology.stats.sample.rate": 1.0}
PIPE = [("source", 1, 1), ("my bolt", 1, 1)]


@pytest.fixture(scope="module")
def storm(shared_cluster):
    made = Storm(shared_cluster)
    made.add_nimbus()
    made.add_supervisor(slots=5)
    with Logviewer(made.home / "logs/workers-artifacts") as viewer:
        made.mount = made.add_mount(logviewer_port=viewer.port)
        made.nimbus_mount = made.add_nimbus_mount(logviewer_port=viewer.port)
        made.submit("calm", ackers=1, conf={**EVERY_TUPLE, "test.url": "https://a:secret@b/é"})
        made.submit("slow", PIPE, workers=1, ackers=1, fault="slow", conf=EVERY_TUPLE)
        made.submit("hung", PIPE, workers=1, ackers=1, fault="hang", message_timeout=3,
                    conf=EVERY_TUPLE)
        yield made


@pytest.fixture(params=["mount", "nimbus_mount"])
def mount(storm, request):
    return getattr(storm, request.param)


def figures_on_page(storm, name):
    page = storm.call("page", id=storm.id_of(name))
    rows = {}
    for kind, latency in ("spout", "complete_latency_ms"), ("bolt", "execute_latency_ms"):
        for component, stats in page[f"id_to_{kind}_agg_stats"].items():
            common, own = stats["common_stats"], stats["specific_stats"][kind]
            rows[component] = {
                "kind": kind, "executors": common["num_executors"],
                **{key: common.get(key) for key in ("emitted", "acked", "failed")},
                "latency-ms": pytest.approx(own.get(latency, 0), abs=0.001),
                "capacity": pytest.approx(own.get("capacity", 0), abs=0.001)}
    return rows


def figures_on_mount(mount, name):
    return {unquote(row.pop("component")): {
        key: value if key == "kind" else float(value.replace("-", "0"))
        for key, value in row.items()} for row in mount.records(f"topologies/{name}/components")}


def test_a_jar_is_submitted_and_replaced_with_cp_and_echo(storm):
    storm.cluster.run(f"""
        mkdir inbox/words && cp {storm.jar} inbox/words/words.jar
        echo 'jar = words.jar
              main = JarMain
              args = submit=words' > inbox/words/topology.ini
        echo 'submit words' > control""", cwd=storm.mount.path, shell="dash", timeout=JVM_SECONDS)
    first = storm.id_of("words")

    def is_at_work(bolt):
        figures = figures_on_mount(storm.mount, "words")
        return bolt in figures and figures["source"]["emitted"]

    wait_until(lambda: is_at_work("sink"), timeout=JVM_SECONDS)
    storm.cluster.run(f"""
        mkdir inbox/words && cp {storm.jar} inbox/words/words.jar
        echo 'jar = words.jar
              main = JarMain
              args = bolt=better submit=words' > inbox/words/topology.ini
        echo apply > topologies/words/control""", cwd=storm.mount.path, shell="dash",
                      timeout=JVM_SECONDS)
    assert storm.mount.info("words")["id"] == storm.id_of("words") != first
    wait_until(lambda: is_at_work("better"), timeout=JVM_SECONDS)
    assert storm.mount.list("inbox") == []
    storm.mount.control("kill words 0")


@pytest.mark.parametrize("name", ["calm", "slow", "hung"])
def test_the_figures_are_those_of_storms_page(storm, mount, name):
    wait_until(lambda: figures_on_mount(mount, name)["my bolt"]["acked"], timeout=JVM_SECONDS)
    wait_until(lambda: figures_on_mount(mount, name) == figures_on_page(storm, name),
               timeout=JVM_SECONDS)


def test_a_slow_bolt_and_a_hung_one_are_named(mount):
    mount.wait("calm", "healthy", JVM_SECONDS)
    wait_until(lambda: re.fullmatch(r"near-capacity: bolt my%20bolt is at capacity [.\d]+",
                                    mount.info("slow")["reason"]), timeout=JVM_SECONDS)
    wait_until(lambda: re.fullmatch(r"tuples-failing: spout source has failed \d+ of \d+ tuples; "
                                    "bolt my%20bolt has an executor that acks nothing",
                                    mount.info("hung")["reason"]), timeout=JVM_SECONDS)
    assert (mount.health("slow"), mount.health("hung")) == ("degraded", "degraded")
    metrics = mount.read("metrics")
    assert re.search(r'_capacity{topology="slow",component="my%20bolt"} (0.[89]|1)', metrics)
    assert 'topofs_component_executors{topology="calm",component="my%20bolt"} 2\n' in metrics
    mount.cluster.run("promtool check metrics < metrics", cwd=mount.path)


def test_nimbus_alone_gives_the_same_assignment(storm):
    for name in "calm", "slow":
        wait_equal(lambda: storm.nimbus_mount.assignment(name), storm.mount.assignment(name))


def test_config_has_what_nimbus_stores(mount):
    config = {key: json.loads(value)
              for key, value in mount.pairs("topologies/calm/config").items()}
    assert config.items() >= {"topology.name": "calm", "topology.workers": 2,
                              "test.url": "https://a:secret@b/é"}.items()
    assert len(config) > 200


def test_a_log_level_lasts_for_its_time_and_shows_in_the_log(storm):
    mount = storm.mount

    def last_taken():
        return re.findall(r"DEBUG sink: took \d+: (.*)", mount.read("topologies/slow/logs/0"))[-1:]

    assert "INFO Worker" in mount.read("topologies/slow/logs/0") and not last_taken()
    assert mount.control("log-level slow debug 5 --logger sink").endswith("sink is at DEBUG for 5s")
    assert wait_until(last_taken) == ["<b>café</b> &amp; 😀"]
    wait_until(lambda: "Resetting level" in mount.read("topologies/slow/logs/0"))
    assert mount.events(event="log-level", logger="sink", level="DEBUG", secs=5)


def test_a_restart_is_no_crash_whoever_asks_for_it(storm):
    mount, calm, slow = storm.mount, storm.id_of("calm"), storm.id_of("slow")
    mount.wait("calm", "healthy", JVM_SECONDS)
    before, slow_before = set(storm.worker_pids(calm)), storm.worker_pids(slow)

    def states(name):
        return [worker["state"] for worker in mount.heartbeat(name)]

    mount.control("restart calm")
    storm.call("restart", id=slow, slot=int(mount.assignment("slow")[0]["port"]))
    wait_equal(lambda: states("calm"), ["starting", "running"], JVM_SECONDS)
    wait_equal(lambda: states("slow"), ["starting"], JVM_SECONDS)
    assert len(before & set(storm.worker_pids(calm))) == 1
    wait_equal(lambda: states("calm"), ["running", "starting"], JVM_SECONDS)
    assert not before & set(storm.worker_pids(calm)) and storm.worker_pids(slow) != slow_before
    assert mount.events(event="worker-exit") == mount.events(event="restart-failed") == []
    assert not [event for event in mount.events() if "crash-loop" in event.get("reason", "")]
