"""Submit and apply on a Storm mount, with a fake `java` and a Nimbus that fails on cue."""

import errno
import io
import json
import os
import shutil
import signal
import tarfile
import zipfile

import pytest

from harness import DEADLINE, ORDINARY_USER, REPOSITORY, is_alive, wait_equal, wait_until
from harness.storm_stand_in import WORDS, StandInStorm, expect_refusal, refuse
from harness.storm_wire import KILLED, Struct, recorded, reply_frame, storm_base

SUBMIT = "submitTopologyWithOpts"
OLD_CONF = '{"topology.kryo.register":{"A":null,"B":"C"},"rate":0.05,"topology.workers":9}'


def make_jar():
    jar = io.BytesIO()
    with zipfile.ZipFile(jar, "w") as archive:
        archive.writestr("Main.class", os.urandom(700000))
    return jar.getvalue()


JAR = make_jar()


class Scene:
    """Nimbus runs "words". A kill takes effect when the test calls `remove`, or at once."""

    def __init__(self, storm):
        self.storm = storm
        self.cluster = cluster = storm.cluster
        self.removes_at_once = True
        self.submit_replies = []
        self.nimbus = storm.add_nimbus()
        chunks = []
        self.nimbus.answers.update({
            **{method: lambda method=method, result=result: reply_frame(method, {0: result})
               for method, result in (("getUserTopology", Struct({7: "old topology"})),
                                      ("beginFileUpload", "there"))},
            "getTopologyConf": self._conf,
            "beginBlobDownload": lambda: chunks.extend([b"", b"old jar"]) or reply_frame(
                "beginBlobDownload", {0: Struct({2: "session"})}),
            "downloadBlobChunk": lambda: reply_frame("downloadBlobChunk", {0: chunks.pop()}),
            "killTopologyWithOpts": self.kill, SUBMIT: self._submit})

        self.home = cluster.make_folder("storm", 0o755)
        for folder in "lib-worker", "bin":
            cluster.make_folder(f"storm/{folder}", 0o755)
        (self.home / "lib-worker/storm-client-2.8.3.jar").touch()
        shutil.copy(REPOSITORY / "tests/e2e/harness/fake_java.py", self.home / "bin/java")
        (self.home / "bin/java").chmod(0o755)
        self.temporary = cluster.make_folder("tmp", 0o1777)
        cluster.environment.update(JAVA_HOME=str(self.home), TMPDIR=str(self.temporary),
                                   MOUNTS_SECRET="hush")

    def add_mount(self, **settings):
        return self.storm.add_mount(storm_home=self.home, **settings)

    def kill(self):
        self.storm.put(f"storms/{WORDS}", storm_base("words", KILLED, wait=30))
        if self.removes_at_once:
            self.remove()
        return recorded("kill.reply")

    def remove(self):
        self.storm.delete(f"storms/{WORDS}")

    def _conf(self):
        is_ours = b"-2-1" in self.nimbus.calls["getTopologyConf"][-1]
        return reply_frame("getTopologyConf", {0: self._accepted if is_ours else OLD_CONF})

    def accept(self, number=-1):
        frame = self.nimbus.calls[SUBMIT][number]
        self._accepted = frame.decode(errors="ignore")
        start = 12 + len(SUBMIT) + 4 + 7
        name = frame[start:start + frame[start - 1]].decode()
        self.storm.put(f"storms/{name}-2-1", storm_base(name))

    def _submit(self):
        if self.submit_replies:
            return self.submit_replies.pop(0)()
        self.accept()
        return reply_frame(SUBMIT, {})

    def submitted(self):
        return ["old" if b"old topology" in frame else "new" for frame in self.nimbus.calls[SUBMIT]]

    def leftovers(self, mount):
        assert (mount.state_dir / "storm").exists()
        return [*mount.state_dir.glob("storm/*/*"), *self.temporary.iterdir()]


@pytest.fixture
def scene(cluster):
    with StandInStorm(cluster) as storm:
        yield Scene(storm)


def stage(mount, name, args=None):
    mount.stage(name, f"jar = a.jar\nmain = Main\nargs = {args or f'submit={name}'}\n",
                {"a.jar": JAR, "flux.yaml": "beside"})


def refusal(words):
    return lambda: reply_frame(SUBMIT, {2: Struct({1: words})})


def test_a_submit_passes_on_the_jar_and_the_topology(scene):
    mount = scene.add_mount()
    stage(mount, "web")
    assert "dry run" in mount.control("submit web --dry-run") and scene.nimbus.commands == []
    assert mount.control("submit web") == "ok: submit web: now active"
    assert (mount.status("web"), mount.list("inbox"), scene.leftovers(mount)) == ("active", [], [])
    header = 4 + 8 + len("uploadChunk") + 4 + 7 + len("there") + 7
    assert b"".join(frame[header:-1] for frame in scene.nimbus.calls["uploadChunk"]) == JAR
    sent, = scene.nimbus.calls[SUBMIT]
    assert b'"rate":0.05,' in sent and b"flux.yaml" in sent and b"new topology" in sent
    assert b"nimbus.thrift.port" not in sent and b"MOUNTS_SECRET" not in sent


def test_an_archive_or_a_lone_file_will_do(scene):
    mount = scene.add_mount()
    folder = scene.cluster.make_folder("app")
    (folder / "a.jar").write_bytes(JAR)
    (folder / "topology.ini").write_bytes(
        b"\xef\xbb\xbf[Topology]\r\nJAR=a.jar\r\n\r\nMain = Main # it\r\nargs = 'submit=one'\r\n")
    with tarfile.open(mount / "inbox/one.tar.gz", "w:gz") as archive:
        archive.add(folder, ".")
    mount.control("apply one")
    mount.submit("two", f"jar = {folder}/a.jar\nmain = Main\nargs = submit=two\n")
    assert mount.list("topologies") == ["one", "two", "words"]


def test_what_is_wrong_is_refused_before_anything_is_sent(scene):
    mount = scene.add_mount()
    refuse(scene.storm.add_mount(), "submit web", errno.EOPNOTSUPP, "storm-home=FOLDER")
    refuse(mount, "submit web", errno.ENOENT, "no folder inbox/web")
    for ini, number, words in [
            ("command = sleep 1\n", errno.EINVAL, 'web.ini:1: unknown key "command"'),
            ("jar = a.jar\n", errno.EINVAL, 'such as "main = '),
            ("jar = a.jar\nmain = -agentlib:x\n", errno.EINVAL, "web.ini:2: main: "),
            ("jar = a.jar\nmain = Main\nargs = 'open\n", errno.EINVAL, "quote is not closed"),
            ("jar = a.jar\nmain = Main\n", errno.ENOENT, "a.jar: there is no such jar")]:
        mount.stage("web", ini)
        refuse(mount, "submit web", number, words)
    stage(mount, "words")
    refuse(mount, "submit words", errno.EEXIST, 'use "apply"')
    scene.storm.put(f"storms/{WORDS}", recorded("rebalancing.base"))
    refuse(mount, "apply words", errno.EBUSY, "words is rebalancing: nothing was done")
    assert (scene.nimbus.commands, scene.leftovers(mount)) == ([], [])


def test_a_wrong_storm_home_is_refused_at_once(scene):
    scene.cluster.expect_error("storm-home")
    mount = scene.storm.add_mount(wait=False, storm_home=scene.temporary)
    assert mount.wait_exit() != 0 and "has no lib-worker/storm-client" in mount.log()


def test_the_output_of_main_stays_text(scene):
    mount = scene.add_mount()
    stage(mount, "web", "babble")
    refuse(mount, "submit web", errno.EINVAL, "main has exited with 3")
    _, *lines = mount.outcome().split("\n")
    assert len(lines) == 20 and all(line.startswith("main: ") for line in lines)
    assert lines[-1] == "main: ok: submit" and "\x1b" not in lines[-2]


def start_hanging(scene, mount):
    """Returns the writer, the stand-in's port, and the pids of main and of its child."""
    note = scene.cluster.make_folder("notes") / "port"
    stage(mount, "words", f"hang={note}")
    writer = scene.cluster.spawn("exec /bin/echo apply words > control", cwd=mount.path)
    return writer, *map(int, wait_until(note.read_text).split())


def test_a_signal_ends_main_and_all_that_it_has_started(scene):
    mount = scene.add_mount()
    writer, _, *pids = start_hanging(scene, mount)
    assert list(map(is_alive, pids)) == [True, True]
    expect_refusal(lambda: mount.control("apply", "topologies/words"), errno.EBUSY, "under way")
    writer.send_signal(signal.SIGTERM)
    writer.wait(DEADLINE)
    wait_until(lambda: not any(map(is_alive, pids)))
    wait_equal(lambda: scene.leftovers(mount), [])
    assert scene.nimbus.commands == []


@pytest.mark.root
def test_only_the_user_who_wrote_the_command_reaches_the_stand_in(scene):
    mount = scene.add_mount()
    writer, port, *_ = start_hanging(scene, mount)
    stranger = scene.cluster.run(
        f"{scene.home}/bin/java nimbus.thrift.port={port} -Dstorm.jar={scene.home}/bin/java "
        "Main submit=words", user=ORDINARY_USER, check=False)
    assert stranger.returncode != 0 and "beginFileUpload" in stranger.stderr
    scene.cluster.run(f"{scene.home}/bin/java nimbus.thrift.port={port} "
                      f"-Dstorm.jar={scene.home}/bin/java Main submit=words")
    writer.terminate()


@pytest.mark.root
def test_a_mount_that_cannot_become_the_user_refuses(scene):
    """Root writes to an ordinary user's mount."""
    cluster = scene.cluster
    cluster.run("chmod -R a+rX storm")
    (cluster.folder / "fuse.conf").write_text("user_allow_other\n")
    folder = cluster.make_folder("theirs")
    os.chown(folder, 65534, 65534)
    daemon = cluster.spawn(
        f"exec topofs {cluster.source} {folder} -f -o storm,allow_other,storm-home={scene.home}",
        user=ORDINARY_USER, fuse=True,
        prefix=["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/fuse.conf && exec "$@"',
                cluster.folder / "fuse.conf"])
    inside = f"/proc/{daemon.pid}/root{folder}"
    wait_until(lambda: os.path.exists(f"{inside}/control"))
    tried = cluster.run(f"echo submit web > {inside}/control; cat {inside}/control")
    assert "Permission denied" in tried.stderr and "cannot become root" in tried.stdout
    daemon.terminate()
    assert daemon.wait(DEADLINE) == 0


def test_an_apply_saves_and_uploads_before_it_kills(scene):
    mount = scene.add_mount()
    stage(mount, "words")
    assert mount.control("apply words").endswith("the old topology is replaced")
    assert list(dict.fromkeys(scene.nimbus.commands)) == [
        "beginBlobDownload", "downloadBlobChunk", "beginFileUpload", "uploadChunk",
        "finishFileUpload", "killTopologyWithOpts", SUBMIT]
    assert (mount.info("words")["id"], scene.leftovers(mount)) == ("words-2-1", [])
    assert mount.events(event="apply", result="done")[0]["user"] != "-"


@pytest.mark.parametrize("method, exception", [("beginBlobDownload", 1), ("beginFileUpload", 1),
                                               ("killTopologyWithOpts", 2)])
def test_a_denial_before_the_kill_changes_nothing(scene, method, exception):
    scene.nimbus.answers[method] = lambda: reply_frame(method, {exception: Struct({1: "not you"})})
    mount = scene.add_mount()
    stage(mount, "words")
    refuse(mount, "apply words", errno.EACCES, "not you.*nothing was done")
    assert (mount.status("words"), scene.submitted(), scene.leftovers(mount)) == ("active", [], [])


def test_lost_replies_neither_stop_an_apply_nor_double_it(scene):
    kills = [lambda: None, scene.kill]
    scene.nimbus.answers["killTopologyWithOpts"] = lambda: kills.pop(0)()
    scene.submit_replies = [lambda: None, scene.accept]
    mount = scene.add_mount()
    stage(mount, "words")
    mount.control("apply words")
    assert (kills, scene.submitted()) == ([], ["new", "new"])


def test_a_refused_topology_gives_way_to_the_old_one(scene):
    scene.submit_replies = [refusal("no such stream")]
    mount = scene.add_mount()
    stage(mount, "words")
    expect_refusal(lambda: mount.control("apply", "topologies/words"), errno.EINVAL,
                   "no such stream.*old topology was submitted again")
    assert scene.submitted() == ["new", "old"]
    assert b"old jar" in scene.nimbus.calls["uploadChunk"][-1]
    assert (b'"topology.kryo.register":["A",{"B":"C"}],"topology.workers":2}'
            in scene.nimbus.calls[SUBMIT][-1])
    assert "no such stream" in mount.outcome("topologies/words")
    assert "no such stream" not in mount.read("events")
    assert (mount.list("inbox"), scene.leftovers(mount)) == (["words"], [])


def test_the_jars_are_kept_if_nimbus_takes_neither(scene):
    scene.submit_replies = [refusal("first"), refusal("second")]
    mount = scene.add_mount()
    stage(mount, "words")
    refuse(mount, "apply words", errno.EIO, "both jars are kept in.*first.*second")
    kept, = scene.leftovers(mount)
    assert str(kept) in mount.outcome() and (kept / "old.jar").read_bytes() == b"old jar"
    mount.restart()
    stage(mount, "words")
    mount.control("submit words")
    assert scene.submitted() == ["new", "old", "new"]


def internal_error():
    return reply_frame(SUBMIT, {9: Struct({1: "Internal error"})})


def test_a_kill_that_throws_after_it_has_worked_is_followed_up(scene):
    scene.nimbus.answers["killTopologyWithOpts"] = lambda: scene.kill() and reply_frame(
        "killTopologyWithOpts", {9: Struct({1: "Internal error"})})
    mount = scene.add_mount()
    stage(mount, "words")
    mount.control("apply words")
    assert scene.submitted() == ["new"]


def test_errors_without_a_cause_never_cost_the_old_topology(scene):
    def fail_the_old_one_four_times():
        if scene.submitted().count("old") <= 4:
            return internal_error()
        scene.accept()
        return reply_frame(SUBMIT, {})

    scene.nimbus.answers[SUBMIT] = fail_the_old_one_four_times
    mount = scene.add_mount(command_timeout=1)
    stage(mount, "words")
    with pytest.raises(OSError):
        mount.control("apply words")
    wait_until(lambda: mount.events(event="apply", result="undone"))


def test_a_new_topology_that_lands_late_is_not_taken_for_the_old(scene):
    scene.submit_replies = [refusal("no"), lambda: scene.accept(0)]
    mount = scene.add_mount()
    stage(mount, "words")
    assert mount.control("apply words").endswith("the old topology is replaced")


def test_a_first_submit_with_no_reply_is_in_doubt(scene):
    scene.nimbus.answers[SUBMIT] = lambda: None
    mount = scene.add_mount(command_timeout=1)
    stage(mount, "web")
    refuse(mount, "submit web", errno.ETIMEDOUT, "may still run")


def begin_apply(scene, mount):
    scene.removes_at_once = False
    stage(mount, "words")
    writer = scene.cluster.spawn("exec /bin/echo apply words > control", cwd=mount.path)
    mount.wait("words", "killed")
    return writer


def test_an_apply_goes_on_without_its_writer(scene):
    mount = scene.add_mount()
    begin_apply(scene, mount).terminate()
    wait_until(lambda: "the mount goes on with it" in mount.outcome())
    scene.remove()
    wait_until(lambda: mount.events(event="apply", result="done"))


def test_an_apply_outlasts_an_outage_of_nimbus(scene):
    mount = scene.add_mount(command_timeout=2)
    writer = begin_apply(scene, mount)
    scene.nimbus.answers["getLeader"] = lambda: None
    scene.remove()
    assert writer.wait(DEADLINE) != 0 and "goes on trying" in mount.outcome()
    scene.nimbus.answers["getLeader"] = lambda: recorded("leader.reply")
    wait_until(lambda: mount.events(event="apply", result="done"))
    assert scene.submitted() == ["new"]


def test_an_apply_leaves_a_newcomer_of_its_name_alone(scene):
    mount = scene.add_mount()
    begin_apply(scene, mount)
    mount.stop()
    scene.remove()
    scene.storm.put("storms/words-9-9", storm_base("words"))
    mount.start()
    wait_until(lambda: mount.events(event="apply", result="canceled"))
    assert scene.submitted() == [] and "somebody else has submitted" in mount.log()


def crash_in_apply(scene, moment):
    def die():
        scene.nimbus.answers["killTopologyWithOpts"] = scene.kill
        mount.process.kill()

    if moment.endswith("kill"):
        scene.nimbus.answers["killTopologyWithOpts"] = (
            die if moment.startswith("before") else lambda: die() or scene.kill())
    else:
        scene.submit_replies = ([lambda: scene.accept() or die()] if moment.endswith("submit")
                                else [refusal("no"), die])
    mount = scene.add_mount()
    stage(mount, "words")
    with pytest.raises(OSError):
        mount.control("apply words")
    assert mount.wait_exit() == -signal.SIGKILL
    return mount


@pytest.mark.parametrize("moment, result, submitted", [
    ("before the kill", "done", ["new"]), ("after the kill", "done", ["new"]),
    ("after the submit", "done", ["new"]), ("after a refusal", "undone", ["new", "old", "old"])])
def test_the_next_mount_finishes_or_undoes_an_apply(scene, moment, result, submitted):
    mount = crash_in_apply(scene, moment)
    mount.start()
    wait_until(lambda: mount.events(event="apply", result=result))
    assert (mount.status("words"), scene.submitted()) == ("active", submitted)
    assert scene.leftovers(mount) == []


@pytest.mark.parametrize("moment, result, submitted", [
    ("before the kill", "canceled", []), ("after the kill", "done", ["new"]),
    ("after the submit", "failed", ["new"])])
def test_a_mount_that_starts_a_day_later_overrules_no_operator(scene, moment, result, submitted):
    mount = crash_in_apply(scene, moment)
    path, = mount.state_dir.glob("storm/*/words/plan.json")
    plan = json.loads(path.read_text())
    path.write_text(json.dumps({**plan, "time": plan["time"] - 86400 * 1000}))
    if moment == "after the submit":
        scene.storm.delete("storms/words-2-1")
    mount.start()
    wait_until(lambda: mount.events(event="apply", result=result))
    assert (scene.submitted(), len(scene.leftovers(mount))) == (submitted, result == "failed")


def test_an_unmount_in_mid_apply_waits_for_nothing_and_loses_nothing(scene):
    mount = scene.add_mount()
    begin_apply(scene, mount)
    mount.stop()
    scene.remove()
    mount.start()
    wait_until(lambda: mount.events(event="apply", result="done"))
