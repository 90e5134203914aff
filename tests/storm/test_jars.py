"""Submit and apply, with real mains and a real Nimbus. The slots are real to Nimbus, and idle."""

import errno
import json
import shutil
from unittest.mock import ANY

import pytest

from apache_storm import JVM_SECONDS, Storm
from harness import ORDINARY_USER, in_background, wait_until
from harness.processes import children_named
from harness.storm_stand_in import refuse

pytestmark = pytest.mark.timeout(3 * JVM_SECONDS)


@pytest.fixture(scope="module")
def storm(shared_cluster):
    made = Storm(shared_cluster)
    made.add_nimbus()
    made.add_slots("node", 32)
    return made


@pytest.fixture(scope="module")
def mount(storm):
    made = storm.add_mount()
    storm.stage(made, "words", "submit=words")
    made.control("submit words")
    return made


def config(mount, name):
    return {key: json.loads(value)
            for key, value in mount.pairs(f"topologies/{name}/config").items()}


def components(mount, name):
    return [row["component"] for row in mount.records(f"topologies/{name}/components")]


@pytest.mark.parametrize("args, words", [
    ("throw=users", r"exited with 1 \(Caused by: java.lang.Error: users\): nothing was done"),
    ("submit=words throw=late", "exited with 1"),
    ("wait=1", "submitted no topology"),
    ("submit=words submit=more", r"2 topologies \(words, more\)"),
    ("'submit=my words'", "submitted my%20words, and not words"),
    ("kill=words submit=words", "after it called killTopology"),
])
def test_a_bad_main_is_refused_with_its_last_lines(storm, mount, args, words):
    before = storm.children("storms")
    storm.stage(mount, "words", args)
    refuse(mount, "apply words", errno.EINVAL, words)
    assert "\nmain: step " in mount.outcome()
    assert (storm.children("storms"), mount.status("words")) == (before, "active")
    assert "words" in mount.list("inbox")


def test_a_main_that_hangs_is_ended_and_refused(storm, mount):
    hasty = storm.add_mount(submit_timeout=8)
    storm.stage(hasty, "words", "hang")
    refuse(hasty, "apply words", errno.EINVAL,
           "submit-timeout, 8s: nothing was done\nmain: step hang")
    assert children_named(hasty.pid, "java") == [] and mount.status("words") == "active"


@pytest.mark.parametrize("cut, words", [(slice(1, None), "app.jar: it is no jar"),
                                        (slice(-100), "app.jar: it is no whole jar")])
def test_a_jar_that_is_no_jar_is_refused(storm, mount, cut, words):
    storm.stage(mount, "words", "submit=words")
    (mount / "inbox/words/app.jar").write_bytes(storm.jar.read_bytes()[cut])
    refuse(mount, "apply words", errno.EINVAL, words)
    assert mount.status("words") == "active"


def test_the_stand_in_leaves_no_trace_in_the_topology(storm, mount):
    storm.stage(mount, "seeded", "seeds submit=seeded")
    mount.control("submit seeded --inactive --reason why")
    ours = config(mount, "seeded")
    storm.submit("direct")
    wait_until(lambda: mount.status("direct"))
    theirs = config(mount, "direct")
    for key in "nimbus.seeds", "nimbus.thrift.port", "nimbus.thrift.transport":
        assert ours.get(key) == theirs.get(key)
    assert (ours["topology.stats.sample.rate"], mount.status("seeded")) == (0.05, "inactive")
    assert mount.events(topology="seeded", event="submit", reason="why")[0]["user"] != "-"


@pytest.mark.parametrize("name, step", [("back", "greedy"), ("again", "blob=absent")])
def test_the_old_topology_comes_back_if_nimbus_refuses_the_new(storm, mount, name, step):
    storm.stage(mount, name, f"submit={name}")
    mount.control(f"submit {name}")
    mount.control(f"rebalance {name} 0 -n 2")
    wait_until(lambda: (mount.status(name), len(mount.assignment(name))) == ("active", 2))
    mount.control(f"deactivate {name}")
    old_id, old = storm.id_of(name), config(mount, name)

    storm.stage(mount, name, f"{step} bolt=new submit={name}")
    refuse(mount, f"apply {name}", errno.EINVAL,
           "Nimbus refuses it .*old topology was submitted again")
    assert storm.id_of(name) != old_id
    assert (mount.status(name), components(mount, name)) == ("inactive", ["sink", "source"])
    assert config(mount, name) == {**old, "storm.id": storm.id_of(name), "topology.workers": 2,
                                   "topofs.submission": ANY}
    jar, = (storm.home / "nimbus1/blobs").glob(f"*/data_{storm.id_of(name)}-stormjar.jar/data")
    assert jar.read_bytes() == storm.jar.read_bytes()
    assert mount.events(topology=name, event="apply", result="undone")


@pytest.mark.parametrize("alone", [False, True], ids=["zookeeper", "nimbus-alone"])
def test_a_mount_that_dies_in_mid_apply_finishes_it_at_its_next_start(storm, mount, alone):
    name = f"crash{alone:d}"
    doomed = storm.add_nimbus_mount() if alone else storm.add_mount()
    storm.stage(doomed, name, f"wait=600 submit={name}")
    doomed.control(f"submit {name}")
    storm.stage(doomed, name, f"bolt=new submit={name}")
    outcome = in_background(doomed.control, f"apply {name} --reason upgrade")
    mount.wait(name, "killed", JVM_SECONDS)
    doomed.kill()
    assert isinstance(outcome.exception(), OSError)
    mount.control(f"kill {name} 0")
    mount.wait(name, "removed")

    doomed.start()
    wait_until(lambda: doomed.events(event="apply", result="done", reason="upgrade"))
    wait_until(lambda: components(mount, name) == ["new", "source"])


@pytest.mark.root
def test_main_runs_as_the_user_who_wrote_the_command(storm):
    # The build may be where this user cannot reach it.
    home = storm.cluster.make_folder("public", 0o755)
    shutil.copytree(storm.home / "lib", home / "lib-worker")
    jar = shutil.copy(storm.jar, home / "app.jar.copy")
    storm.cluster.run(f"chmod -R a+rX {home}")
    mount = storm.add_mount(storm_home=home, allow_other=True, operators="nogroup")
    storm.cluster.run(f"""
        printf 'jar = {jar}\\nmain = JarMain\\nargs = submit=theirs\\n' > inbox/theirs.ini
        echo 'submit theirs' > control || ! cat control""", cwd=mount.path, user=ORDINARY_USER,
                      timeout=JVM_SECONDS)
    assert config(mount, "theirs")["test.user"] == ORDINARY_USER
