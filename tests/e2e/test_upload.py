"""The mount's side of shipping: packing, uploading, refusing, and the cleanup of the store."""

import errno
import json
import os
import random
import shutil
import signal
import threading

import pytest

from harness import (BUILD, fails_with, in_background, is_alive, processes, spec, stays,
                     wait_equal, wait_until)
from harness.fetching import parts
from harness.scheduler import (all_alive, catch_up, pids, read_record, refusal, role, run_healthy,
                               type_interruptibly)
from harness.stores import S3, Scripted, WebDav
from test_format import make_format_1

LARGE = {"model": random.Random(1).randbytes(600_000)}
OTHER = {"model": random.Random(2).randbytes(600_000)}
DESCRIBE = ("find . -mindepth 1 ! -name topology.ini ! -path '*/.git*' "
            "\\( -type d -printf '%p %m\\n' -o -printf '%p %y %m %n %s %l\\n' \\) | LC_ALL=C sort")
MAKE_TREE = """
    mkdir -p app/bin app/empty app/.git app/sealed && cd app && echo secret > .git/config
    printf '#!/bin/sh\\nexec sleep 1000\\n' > bin/run && chmod 750 bin/run
    echo key > key && chmod 600 key && ln key key2 && ln -s /etc/hostname out && ln -s bin/run run
    echo x > sealed/x && chmod 555 sealed && touch $'caf\\xe9' 'a b'
    printf 'command = ./run\\nready-after = 0.05\\nstable-after = 0.3\\n' > topology.ini
"""


def objects_in(folder):
    return sorted(os.listdir(folder))


def records(cluster, client):
    return sorted(client.get_children(f"{cluster.root}/objects"))


def working_folder(mount, name):
    return f"/proc/{pids(mount, name)[0]}/cwd"


def model_of(mount, name):
    with open(f"{working_folder(mount, name)}/model", "rb") as file:
        return {"model": file.read()}


@pytest.fixture
def store(cluster):
    return cluster.make_folder("store", 0o700)


@pytest.fixture(scope="module")
def mount(shared_cluster):
    store = shared_cluster.make_folder("store", 0o700)
    mount = shared_cluster.add_mount(store=store)
    shared_cluster.add_supervisor(slots=16, store=store)
    return mount


class HeldStore(Scripted):
    """Keeps what is PUT, but answers only once `release` is set."""

    def __init__(self):
        super().__init__(otherwise=self._serve)
        self.kept, self.release = {}, threading.Event()

    def _serve(self, request):
        if request.command == "PUT":
            self.kept[request.path] = request.read_body()
            self.release.wait(60)
            request.reply(201)
        elif request.command == "DELETE":
            self.kept.pop(request.path, None)
            request.reply(204)
        else:
            request.reply(200, self.kept[request.path])

    def __exit__(self, *_):
        self.release.set()
        super().__exit__()


class HeldPack:
    """A mount whose first topofs-transfer stops before it has opened the entry."""

    def __init__(self, cluster, store):
        self._build = cluster.make_folder("build")
        shutil.copy(BUILD / "topofs", self._build)
        script = self._build / "topofs-transfer"
        script.write_text(f"""#!/bin/sh
            [ -e "$0.pid" ] || {{ echo $$ > "$0.pid"; kill -STOP $$; }}
            exec {BUILD}/topofs-transfer""")
        script.chmod(0o755)
        self.mount = cluster.add_mount(store=store, build=self._build)
        self.mount.stage("web", spec(), LARGE)

    def begin(self):
        self.answer = in_background(self.mount.control, "submit web")
        self.pid = wait_until(lambda: int((self._build / "topofs-transfer.pid").read_text() or 0))
        wait_until(lambda: processes.is_stopped(self.pid))

    def finish(self):
        os.kill(self.pid, signal.SIGCONT)
        return self.answer.result(30)


@pytest.mark.parametrize("size", [0, 700_000])
@pytest.mark.parametrize("copy", ["cp -a app $INBOX/$NAME", "tar -czf $INBOX/$NAME.tgz app"])
def test_links_and_modes_arrive_as_they_were(mount, copy, size):
    name = f"{copy.split()[0]}{size}"
    source = mount.cluster.make_folder(name)
    mount.cluster.run(f"{MAKE_TREE} head -c {size} /dev/urandom > data; cd ..; {copy}", cwd=source,
                      env={"INBOX": str(mount / "inbox"), "NAME": name})
    mount.control(f"submit {name}")
    mount.wait(name, "healthy")
    arrived = mount.cluster.run(DESCRIBE, cwd=working_folder(mount, name)).stdout
    assert arrived == mount.cluster.run(DESCRIBE, cwd=source / "app").stdout
    assert ".git" not in os.listdir(working_folder(mount, name))
    assert not [entry for entry in mount.list("inbox") if entry.startswith(name)]
    stored = [entry for entry in objects_in(mount.settings["store"]) if entry.startswith(name)]
    assert len(stored) == (size > 0)


@pytest.mark.parametrize("kind", [WebDav, pytest.param(S3, marks=pytest.mark.s3)])
def test_a_server_carries_a_version_and_is_left_empty(cluster, kind):
    with kind(password="hunter2") if kind is WebDav else kind() as server:
        leader = cluster.add_mount(store_retention=0.3, **server.settings)
        sender = cluster.add_mount(observer=True, **server.settings)
        cluster.add_supervisor(**server.settings)
        run_healthy(sender, "web", spec(workers=2), LARGE)
        assert model_of(sender, "web") == LARGE
        stays(lambda: len(server.objects()) == 1, 1)
        leader.control("kill web 0")
        wait_equal(server.objects, [])
        client = cluster.client()
        wait_equal(lambda: records(cluster, client), [])


def test_a_private_cluster_has_a_store(cluster):
    mount = cluster.add_private()
    run_healthy(mount, "web", spec(), LARGE)
    assert model_of(mount, "web") == LARGE


@pytest.mark.parametrize("pack", ["", "tar -C inbox -czf inbox/web.tar.gz web && rm -r inbox/web"])
def test_without_a_store_a_large_entry_names_the_setting(cluster, pack):
    mount = cluster.add_mount()
    mount.stage("web", spec(), {"zeros": bytes(600_000)})
    cluster.run(pack, cwd=mount.path)
    with fails_with(errno.EFBIG, 'the setting "store"'):
        mount.control("submit web")
    assert len(mount.list("inbox")) == 1


def test_an_entry_past_the_limit_is_refused_before_it_is_read(mount):
    mount.stage("huge", spec(), {"sparse": ""})
    os.truncate(mount / "inbox/huge/sparse", (2 << 30) + 1)
    with fails_with(errno.EFBIG, "over the limit of 2 GiB"):
        mount.control("submit huge")


def test_a_bad_archive_is_refused_and_stays(mount):
    mount.stage("cut", "workers = 1\ncomand = x\n", LARGE)
    mount.cluster.run("tar -czf whole.tgz cut && head -c 300000 whole.tgz > cut.tgz && rm -r cut",
                      cwd=mount / "inbox")
    with fails_with(errno.EINVAL, "inbox/cut.tgz"):
        mount.control("submit cut")
    with fails_with(errno.EINVAL, 'whole.tgz/topology.ini:2: unknown key "comand"'):
        mount.control("submit cut --from whole.tgz")
    assert {"cut.tgz", "whole.tgz"} <= set(mount.list("inbox"))
    assert not [entry for entry in objects_in(mount.settings["store"]) if entry.startswith("cut")]


def test_two_archives_are_ambiguous_and_a_folder_beside_one_warns(mount):
    mount.stage("twice", spec(), {})
    mount.cluster.run("tar -cf twice.tar twice && tar -czf twice.tgz twice", cwd=mount / "inbox")
    assert "warning: inbox/twice was used, and not inbox/twice.tar" in mount.control("apply twice")
    with fails_with(errno.EINVAL, "both inbox/twice.tar and inbox/twice.tgz exist"):
        mount.control("apply twice")


def test_a_script_in_a_package_gets_its_warning_once(mount):
    mount.stage("crlf", spec(), {"run": "#!/bin/sh\r\n"})
    (mount / "inbox/crlf/run").chmod(0o700)
    assert mount.control("submit crlf").count("warning: crlf/run:1: the #! line ends in CRLF") == 1


def test_a_command_that_would_be_refused_uploads_nothing(cluster):
    with HeldStore() as server:
        mount = cluster.add_mount(store=server.url)
        mount.submit("web", spec())
        with fails_with(errno.EEXIST):
            mount.submit("web", spec(), LARGE)
        assert server.requests == []


def test_the_same_files_restart_nobody_and_mend_a_lost_object(cluster, store):
    mount = cluster.add_mount(store=store)
    cluster.add_supervisor(store=store)
    before = run_healthy(mount, "web", spec(), LARGE)
    [first] = objects_in(store)
    assert "nothing restarts" in mount.apply("web", spec(), LARGE)
    assert objects_in(store) == [first]

    (store / first).unlink()
    assert "nothing restarts" in mount.apply("web", spec(), LARGE)
    [second] = objects_in(store)
    files = f"{cluster.root}/files/{mount.info('web')['id']}.1"
    assert read_record(cluster.client(), files)["object"] == second
    assert pids(mount, "web") == before


def test_a_chmod_is_a_new_version(mount):
    mount.submit("modes", spec(), {"key": "x"})
    mount.stage("modes", spec(), {"key": "x"})
    (mount / "inbox/modes/key").chmod(0o600)
    assert "rolling out version 2" in mount.control("apply modes")


def test_the_mount_serves_during_an_upload_and_a_signal_withdraws_it(cluster):
    with HeldStore() as server:
        mount = cluster.add_mount(store=server.url, store_retention=0.2, inbox_expiry=1)
        mount.submit("other", spec())
        mount.stage("web", spec(), LARGE)
        writer = type_interruptibly(mount, "submit web")
        wait_until(lambda: server.kept)
        mount.control("deactivate", "topologies/other")
        # Neither the entry's expiry nor the cleanup touches an upload under way.
        stays(lambda: server.kept and mount.list("inbox") == ["web"], 1.5)
        writer.send_signal(signal.SIGINT)
        assert writer.wait() == -signal.SIGINT
        assert "interrupted by a signal: nothing was done" in mount.outcome()
        wait_equal(lambda: server.kept, {})
        assert mount.list("topologies") == ["other"]


def test_a_command_that_is_refused_after_its_upload_leaves_no_object(cluster):
    with HeldStore() as server:
        mount, other = cluster.add_mount(store=server.url), cluster.add_mount()
        mount.stage("web", spec(), LARGE)
        answer = in_background(refusal, mount, "submit web")
        wait_until(lambda: server.kept)
        other.submit("web", spec())
        server.release.set()
        assert answer.result(30)[0] == "EEXIST" and mount.list("inbox") == ["web"]
        wait_equal(lambda: server.kept, {})


def test_an_object_that_was_discarded_meanwhile_is_never_used(cluster):
    with HeldStore() as server:
        mount, client = cluster.add_mount(store=server.url, store_retention=0.2), cluster.client()
        mount.stage("web", spec(), LARGE)
        answer = in_background(refusal, mount, "submit web")
        [path] = wait_until(lambda: list(server.kept))
        client.delete(f"{cluster.root}/uploads{path}")  # As the end of a session does.
        wait_equal(lambda: server.kept, {})
        server.release.set()
        assert answer.result(30)[0] == "EROFS" and mount.list("topologies") == []


@pytest.mark.parametrize("trouble, number, saying", [
    (lambda request: request.stall(), errno.EROFS, "127.0.0.1"),
    (lambda request: request.reply(507), errno.ENOSPC, "full"),
    (lambda request: request.reply(403), errno.EACCES, "netrc-file"),
    (lambda request: request.reply(413), errno.EFBIG, "client_max_body_size"),
], ids=["stalled", "full", "refusing", "limited"])
def test_a_failing_store_refuses_the_command_and_keeps_the_entry(cluster, trouble, number, saying):
    with Scripted(otherwise=trouble) as server:
        mount = cluster.add_mount(store=server.url, command_timeout=2)
        cluster.add_supervisor()
        before = run_healthy(mount, "web", spec())
        with fails_with(number, saying):
            mount.apply("web", spec(), LARGE)
        assert mount.list("inbox") == ["web"] and mount.info("web")["version"] == "1"
        assert all_alive(before)


def test_a_killed_mounts_object_goes_and_the_retrys_stays(cluster):
    with HeldStore() as server:
        settings = {"store": server.url, "store_retention": 0.5}
        leader, sender = cluster.add_mount(**settings), cluster.add_mount(**settings)
        cluster.add_supervisor(store=server.url)
        sender.stage("web", spec(), LARGE)
        answer = in_background(sender.control, "submit web")
        [abandoned] = wait_until(lambda: list(server.kept))
        sender.kill()
        assert isinstance(answer.exception(30), OSError)
        server.release.set()
        server.kept["/not-ours.tar"] = b""

        run_healthy(sender.start(), "web", spec(), LARGE)
        wait_until(lambda: abandoned not in server.kept)
        stays(lambda: len(server.kept) == 2, 1)
        catch_up(leader, sender)
        assert model_of(leader, "web") == LARGE


def test_an_object_lasts_while_any_kept_version_names_it(cluster, store):
    mount = cluster.add_mount(store=store, store_retention=0.2)
    mount.submit("web", spec(), LARGE)
    [first] = objects_in(store)
    mount.apply("web", spec(), OTHER)
    mount.control("rollback web 1")
    for number in range(4):
        mount.apply("web", spec(env={"NUMBER": number}))
    wait_equal(lambda: objects_in(store), [first])
    stays(lambda: objects_in(store) == [first], 1)


def test_a_restored_backup_finds_its_objects_and_retention_starts_again(lone_cluster):
    store = lone_cluster.make_folder("store")
    mount = lone_cluster.add_mount(store=store, store_retention=4)
    for name in ("gone", "kept"):
        mount.submit(name, spec(), LARGE)
    both = objects_in(store)
    mount.control("kill gone 0")
    lone_cluster.zookeeper.back_up()
    mount.control("kill kept 0")
    lone_cluster.zookeeper.stop()
    stays(lambda: objects_in(store) == both, 4)

    lone_cluster.zookeeper.restore()
    wait_until(lambda: mount.list("topologies") == ["kept"]
               and mount.cluster_info()["role"] == "leader")
    stays(lambda: objects_in(store) == both, 1.5)
    wait_equal(lambda: objects_in(store), both[1:])


def apply_private_key(mount):
    mount.stage("web", spec(), {"key": "x"})
    (mount / "inbox/web/key").chmod(0o600)
    return mount.control("apply web")


def test_format_1_keeps_its_packing_and_names_the_upgrade(cluster, store):
    make_format_1(cluster)
    mount = cluster.add_mount(store=store)
    cluster.add_supervisor(store=store)
    mount.stage("large", spec(), LARGE)
    mount.stage("linked", spec(), {})
    mount.stage("fetched", spec() + f"[download]\nx = http://127.0.0.1:1/x sha256:{'0' * 64}\n")
    cluster.run("tar -cf archive.tar linked && ln -s x linked/y", cwd=mount / "inbox")
    for name, number in {"large": errno.EFBIG, "linked": errno.EOPNOTSUPP,
                         "archive": errno.EOPNOTSUPP, "fetched": errno.EOPNOTSUPP}.items():
        with fails_with(number, '"upgrade-format 2"'):
            mount.control(f"submit {name}")

    with fails_with(errno.EFBIG, "255"):
        mount.submit("deep", spec(), {"folder/" * 40 + "file": ""})

    apply_private_key(mount)
    mount.wait("web", "healthy")
    assert os.stat(f"{working_folder(mount, 'web')}/key").st_mode & 0o777 == 0o644
    mount.control("upgrade-format 2")
    assert "nothing restarts" in apply_private_key(mount)
    for name in ("large", "linked", "archive", "deep"):
        mount.control(f"submit {name}")
        mount.wait(name, "healthy")


def test_files_from_format_1_that_are_damaged_are_mended_by_an_apply(cluster):
    client = make_format_1(cluster)
    mount = cluster.add_mount()
    cluster.add_supervisor()
    apply_private_key(mount)
    mount.wait("web", "healthy")
    mount.control("upgrade-format 2")
    assert "nothing restarts" in apply_private_key(mount)
    client.set(f"{cluster.root}/files/{mount.info('web')['id']}.1", b"damaged")
    assert "rolling out version 2" in apply_private_key(mount)
    mount.wait("web", "deployed")
    assert os.stat(f"{working_folder(mount, 'web')}/key").st_mode & 0o777 == 0o600


def test_a_package_is_not_sent_to_a_leader_that_does_not_know_one(cluster, store):
    cluster.add_mount(store=store)
    sender, client = cluster.add_mount(store=store, observer=True), cluster.client()
    leader = read_record(client, f"{cluster.root}/elected")
    leader["keys"].remove("[package]")
    client.set(f"{cluster.root}/elected", json.dumps(leader).encode())
    sender.restart()
    with fails_with(errno.EOPNOTSUPP, "no support for links, archives and large files"):
        sender.submit("web", spec(), LARGE)
    assert sender.list("inbox") == ["web"] and sender.list("topologies") == []
    wait_equal(lambda: records(cluster, client), [])


@pytest.mark.parametrize("change", [
    "echo x > web/new", "chmod 600 web/model", "rm -r web", "mv web other",
    "mv web old && cp -r old web",
])
def test_an_entry_that_changes_during_its_pack_is_refused(cluster, store, change):
    held = HeldPack(cluster, store)
    held.begin()
    cluster.run(change, cwd=held.mount / "inbox")
    left = held.mount.list("inbox")
    with fails_with(errno.EBUSY, "inbox/web changed while it was being packed"):
        held.finish()
    assert held.mount.list("inbox") == left and objects_in(store) == []


def test_a_lazy_unmount_during_a_pack_is_named(cluster, store):
    held = HeldPack(cluster, store)
    held.begin()
    cluster.run(f"fusermount3 -uz {held.mount.path}")
    with fails_with(errno.EROFS, "no longer leads to this mount"):
        held.finish()
    assert held.mount.wait_exit() == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["TERM", "KILL"])
def test_a_pack_ends_with_its_mount(cluster, store, number):
    held = HeldPack(cluster, store)
    held.begin()
    held.mount.stop() if number == signal.SIGTERM else held.mount.kill()
    assert isinstance(held.answer.exception(30), OSError)
    wait_until(lambda: not is_alive(held.pid))


def test_an_upload_outlasts_its_leader(cluster):
    with HeldStore() as server:
        leader, sender = cluster.add_mount(store=server.url), cluster.add_mount(store=server.url)
        cluster.add_supervisor(store=server.url)
        answer = in_background(run_healthy, sender, "web", spec(), LARGE)
        wait_until(lambda: server.kept)
        leader.stop()
        wait_equal(lambda: role(sender), "leader")
        server.release.set()
        answer.result(30)
        assert model_of(sender, "web") == LARGE and len(server.kept) == 1


def test_an_upload_that_ends_while_zookeeper_is_away_leaves_no_object(lone_cluster):
    with HeldStore() as server:
        mount = lone_cluster.add_mount(store=server.url, command_timeout=3)
        mount.stage("web", spec(), LARGE)
        answer = in_background(refusal, mount, "submit web")
        wait_until(lambda: server.kept)
        lone_cluster.zookeeper.stop()
        server.release.set()
        assert answer.result(30)[0] == "EROFS" and mount.list("inbox") == ["web"]
        lone_cluster.zookeeper.start()
        wait_equal(lambda: server.kept, {})


def test_a_package_is_closed_whether_its_command_is_accepted_or_refused(cluster, store):
    mount = cluster.add_mount(store=store)

    def unnamed_files():
        links = (os.readlink(fd) for fd in os.scandir(f"/proc/{mount.pid}/fd"))
        return sum(link.endswith("(deleted)") for link in links)

    mount.stage("spooled", spec(), LARGE)
    before = unnamed_files()
    mount.submit("web", spec(), LARGE)
    with fails_with(errno.EEXIST):
        mount.submit("web", spec(), OTHER)
    wait_equal(unnamed_files, before)


def test_one_write_submits_several_entries_and_stops_at_a_refusal(mount):
    for name in ("first", "second", "third"):
        mount.stage(name, spec(), LARGE)
    with fails_with(errno.ENOENT, "there is no inbox/absent"):
        mount.control("submit first\nsubmit second\nsubmit absent\nsubmit third")
    assert {"first", "second"} <= set(mount.list("topologies")) and "third" in mount.list("inbox")


@pytest.mark.parametrize("name, copy, number, saying", [
    ("dated", "tar -czf $INBOX/dated-1.2.tar.gz app", errno.ENOENT,
     'add "--from dated-1.2.tar.gz"'),
    ("program", "cp app/data $INBOX/program", errno.EFBIG, "put a program in a folder"),
    ("unnamed", "tar -czf $INBOX/unnamed app/topology.ini", errno.EINVAL, "ends in .tar, .tar.gz"),
    ("nested", "mkdir $INBOX/nested && cp -r app $INBOX/nested", errno.EINVAL,
     'move the files of inbox/nested/app up'),
    ("buried", "mkdir home && mv app home && tar -cf $INBOX/buried.tar home", errno.EINVAL,
     'only in "app"'),
])
def test_a_misplaced_program_is_told_where_to_go(mount, name, copy, number, saying):
    mount.cluster.run("mkdir app && echo 'command = true' > app/topology.ini && "
                      f"head -c 100000 /dev/zero > app/data && {copy}",
                      cwd=mount.cluster.make_folder(name), env={"INBOX": str(mount / "inbox")})
    with fails_with(number, saying):
        mount.control(f"submit {name}")


def test_a_damaged_version_does_not_keep_others_files_on_a_host(cluster, store):
    mount, node = cluster.add_mount(store=store), cluster.add_supervisor(store=store)
    before = run_healthy(mount, "damaged", spec(), LARGE)
    kept = set(parts(node))
    run_healthy(mount, "killed", spec(), OTHER)
    [unused] = set(parts(node)) - kept
    cluster.client().set(f"{cluster.root}/files/{mount.info('damaged')['id']}.1", b"{")
    node.restart()
    mount.control("kill killed 0")
    wait_until(lambda: unused not in parts(node))
    assert all_alive(before)
