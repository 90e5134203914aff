"""The inbox as a filesystem, and what `submit` makes of its entries."""

import errno
import os
import stat
import time

import pytest
from harness import Inotify, fails_with, spec, wait_equal, wait_until

KIB = 1024


def test_nothing_acts_before_submit_which_uses_the_entry_up(mount):
    mount.stage("web", spec())
    assert mount.list("inbox") == ["web.ini"] and mount.list("topologies") == []
    mount.control("submit web")
    assert not (mount / "inbox/web.ini").exists()
    assert mount.read("topologies/web/spec") == spec()


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_a_folder_reaches_the_worker_with_its_run_bits_and_without_git(cluster, mount, shell):
    source = cluster.make_folder("app")
    (source / "topology.ini").write_text(spec("./bin/run"))
    cluster.run(f"""set -e; cd {source}; mkdir -p bin .git empty; head -c 900000 /dev/zero > .git/x
        printf '#!/bin/sh\\nfind . | sort | xargs; exec sleep 1000\\n' > bin/run; chmod +x bin/run
        cd {mount.path}; entry=$(mktemp -d inbox/XXXXXX); cp -a {source}/. "$entry"
        echo "submit app --from $entry" > control""", shell=shell)
    listing = wait_until(lambda: [line.split() for line in mount.read(
        "topologies/app/logs/0").splitlines() if "./bin/run" in line])[0]
    assert "./empty" in listing and "./.git" not in listing
    assert mount.list("inbox") == []


@pytest.mark.parametrize("given", ["x", "x.ini", "inbox/x.ini", "./inbox/x", "{}/inbox/x.ini"])
def test_from_takes_a_name_or_a_path(mount, given):
    mount.stage("x", spec())
    mount.control(f"apply web --from {given.format(mount.path)}")
    assert mount.list("topologies") == ["web"]


def test_from_reaches_nothing_else(mount):
    mount.stage("x", spec(), {"inner/topology.ini": spec()})
    for path in ("/x", "inbox/x/inner", "topologies", "..", "inbox", "/"):
        with fails_with(errno.ENOENT):
            mount.control(f"submit web --from {path}")


def test_a_refused_entry_stays_and_the_cause_is_named(mount):
    mount.stage("typo", "command = true\n\nworker = 3\n", {})
    mount.stage("long", "command = true\n" + "# padding\n" * 7000)
    mount.stage("heavy", spec(), {"data": bytes(513 * KIB)})
    mount.stage("many", spec(), {str(number): "" for number in range(257)})
    mount.stage("both", spec())
    mount.stage("both", spec(), {})
    (mount / "inbox/linked").mkdir()
    (mount / "inbox/linked/topology.ini").symlink_to("/etc/hostname")
    mount.stage("piped", spec(), {})
    os.mkfifo(mount / "inbox/piped/pipe")
    (mount / "inbox/bare").mkdir()
    staged = mount.list("inbox")
    for name, number, cause in [
        ("typo", errno.EINVAL, 'typo/topology.ini:3: unknown key "worker"'),
        ("long", errno.EFBIG, "64 KiB"),
        ("heavy", errno.EFBIG, "512 KiB"),
        ("many", errno.EFBIG, "256"),
        ("both", errno.EINVAL, "both inbox/both and inbox/both.ini"),
        ("linked", errno.EINVAL, "inbox/linked/topology.ini is a symbolic link"),
        ("piped", errno.EINVAL, "inbox/piped/pipe is a pipe"),
        ("bare", errno.EINVAL, "no file topology.ini"),
    ]:
        with fails_with(number, cause):
            mount.control(f"submit {name}")
    assert mount.list("inbox") == staged and mount.list("topologies") == []


def test_a_duplicate_name_keeps_the_entry(web):
    with fails_with(errno.EEXIST):
        web.submit("web", spec())
    assert web.list("inbox") == ["web.ini"]


def test_files_behave_as_on_a_disk(cluster, mount):
    script = """set -e; umask 022; mkdir -p a/b; echo one > a/f; echo two >> a/f; cp a/f a/b/g
        truncate -s 3 a/b/g; truncate -s 6 a/b/g; echo far | dd of=a/hole seek=9000 bs=1
        mv a c; echo new > h; mv h c/f; ln -s f c/link; chmod 700 c/f; touch -d @1000000 c/f
        rmdir c && exit 1; mkdir d; mv -T d c && exit 1; echo kept > k; echo lost > l; mv -n l k
        exec 3< k; rm k; cat <&3
        find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; stat -c '%s %Y' c/f
        cksum c/[fhl]* c/b/g; rm -r c d l; ls -A"""
    on_disk = cluster.run(script, cwd=cluster.make_folder("disk")).stdout
    assert cluster.run(script, cwd=mount / "inbox").stdout == on_disk


def test_the_inbox_is_bounded_and_gives_its_space_back(cluster):
    mount = cluster.add_mount(inbox_size="8M")

    def free_blocks():
        return os.statvfs(mount.path).f_bavail

    assert free_blocks() == 2048
    with open(mount / "inbox/big", "wb", buffering=0) as file:
        with fails_with(errno.EFBIG):
            file.truncate(1 << 40)
        with fails_with(errno.EFBIG):
            for _ in range(9):
                file.write(bytes(KIB * KIB))
        file.truncate(8 * KIB * KIB - 4 * KIB)
    assert free_blocks() == 0
    with fails_with(errno.EFBIG):
        (mount / "inbox/name").touch()
    (mount / "inbox/big").unlink()
    wait_equal(free_blocks, 2048)


def test_folders_nest_only_so_deep(mount):
    deepest = mount / "inbox" / ("d/" * 128)
    deepest.mkdir(parents=True)
    with fails_with(errno.EFBIG):
        (deepest / "file").touch()
    (mount / "inbox/top").mkdir()
    with fails_with(errno.EFBIG):
        (mount / "inbox/d").rename(mount / "inbox/top/d")


def test_a_pipe_can_be_staged_but_not_submitted(mount):
    mount.stage("web", spec(), {})
    os.mkfifo(mount / "inbox/web/pipe")
    with fails_with(errno.EINVAL, "pipe"):
        mount.control("submit web")
    with fails_with(errno.EPERM):
        os.mknod(mount / "inbox/null", stat.S_IFCHR | 0o600, os.makedev(1, 3))


FILLERS = {
    "cp": "cp -a $S/. .",
    "cp -l": "cp -r $S/bin one; cp -al one two",
    "busybox": "busybox cp -a $S/. .; busybox sed -i s/a/b/ data",
    "uutils": "coreutils cp -r $S/bin $S/data .",
    "tar": "tar -C $S -c . | tar -xp",
    "rsync": "rsync -aH --preallocate $S/ .; rsync -a --inplace -I $S/data .",
    "mv": "cp -a $S ~/moved; mv ~/moved .",
    "install": "install -D -m 2750 $S/data a/b/c; install -d -m 1777 tmp",
    "git": "git init -q --template= .; cp $S/data .; git add data; "
           "git -c user.name=t -c user.email=t@t commit -qm t; git clone -q --template= . copy; "
           "rm -rf .git copy/.git",
    "sizes": "fallocate -l 5000 a; truncate -s 70000 b; dd if=$S/data of=b seek=3 conv=notrunc "
             "status=none; cp $S/data c; fallocate -p -o 2 -l 4 c; : > d; seq 9 > e; echo > e",
    "editing": "cp $S/data .; sed -i.bak s/a/b/ data; echo more >> data; ln data link; "
               "echo both >> link; flock data sync data; gzip -nk data.bak",
    "python": "/usr/bin/python3 -c \"import shutil; shutil.copytree('$S/bin', 'x')\"",
}


@pytest.mark.parametrize("script", FILLERS.values(), ids=FILLERS)
def test_a_tool_fills_the_inbox_as_it_does_a_local_folder(cluster, script):
    mount = cluster.add_mount()
    source = cluster.make_folder("app")
    cluster.run("""mkdir bin empty; seq 3000 > bin/run; chmod 755 bin/run; ln bin/run bin/same
        echo 'a banana' > data; chmod 640 data; ln -s data symbolic; mkfifo pipe""", cwd=source)

    def fill(folder):
        folder.mkdir()
        done = cluster.run(f"""set -e; S={source}; {script}
            find . -mindepth 1 ! -type d -printf '%p %y %m %n %s\\n' -o -printf '%p %m\\n' | sort
            find . -type f | sort | xargs cksum""", cwd=folder)
        return done.stdout, done.stderr

    assert fill(mount / "inbox/entry") == fill(cluster.folder / "local")


PROGRAM = """mkdir -p app/{bin,empty,sealed/inner}; cd app; seq 400000 > bin/run; chmod 755 bin/run
    ln bin/run bin/same; ln -s bin/run near; ln -s /nowhere/far far; ln -s bin folder
    echo secret > 'a b'; chmod 400 'a b'; seq 9 > sealed/inner/x; chmod 555 sealed/inner sealed
    truncate -s 3M sparse; echo end >> sparse; cd ..; tar -cSf app.tar app; zip -qry app.zip app"""
COPIERS = {
    "cp -a": "cp -a ~/app $TO",
    "cp -r": "cp -r ~/app $TO",
    "tar": "mkdir $TO; tar -xf ~/app.tar -C $TO",
    "rsync": "rsync -a ~/app $TO; rsync -ai ~/app $TO",
    "git": "cp -r ~/app work; chmod -R u+w work; git -C work init -q; git -C work add .; "
           "git -C work -c user.name=t -c user.email=t@t commit -qm t; git clone -q work $TO; "
           "git -C $TO fsck; git -C $TO status --short; rm -rf work $TO/.git",
    "mv": "cp -a ~/app work; chmod -R u+w work; mv work $TO",
    "unzip": "unzip -q ~/app.zip -d $TO",
}
DESCRIBE = """describe() { (cd $1; find . ! -type d -printf '%p %y %m %n %l\\n' \\
    -o -printf '%p %m\\n' | sort); }"""


@pytest.mark.root
@pytest.mark.parametrize("user", ["root", "daemon"])
def test_each_tool_copies_a_program_without_complaint(cluster, user):
    """Root has the mount to itself, so the kernel caches names. For the other user it does not."""
    mount = cluster.add_mount(allow_other=user != "root", operators=user)
    home = cluster.make_folder("home")
    how = {"user": user, "cwd": home, "env": {"HOME": str(home)}}
    cluster.run(f"set -e; {PROGRAM}", **how)
    for number, (tool, script) in enumerate(COPIERS.items()):
        local, entry = home / f"copy{number}", mount / f"inbox/copy{number}"
        done = cluster.run(f"""set -e; {DESCRIBE}; for TO in {local} {entry}; do {script}; done
            diff -r --no-dereference {local} {entry}
            diff <(describe {local}) <(describe {entry})""", **how)
        assert (tool, done.stdout, done.stderr) == (tool, "", "")


def test_a_virtual_environment_is_made_in_place(cluster, mount):
    done = cluster.run("""set -e; /usr/bin/python3 -m venv --without-pip env
        echo 'print(__file__)' > "$(echo env/lib/*/site-packages)/app.py"
        env/bin/python -m app""", cwd=mount / "inbox")
    assert done.stdout.startswith(f"{mount.path}/inbox/env/lib/") and done.stderr == ""


def test_hard_links_show_each_others_changes(mount):
    mount.stage("web", spec(), {"a/one": "1"})
    one, two = mount / "inbox/web/a/one", mount / "inbox/web/a/two"
    assert one.stat().st_nlink == 1
    os.link(one, two)
    assert one.stat().st_nlink == 2
    two.write_text("longer")
    two.chmod(0o700)
    assert (one.read_text(), one.stat().st_mode) == ("longer", two.stat().st_mode)
    two.unlink()
    assert one.stat().st_nlink == 1


def test_a_folder_that_became_an_entry_vanishes_at_its_submit(mount):
    mount.stage("outer", spec(), {"web/topology.ini": spec()})
    (mount / "inbox/outer/web").rename(mount / "inbox/web")
    assert (mount / "inbox/web/topology.ini").exists()
    mount.control("submit web")
    assert not (mount / "inbox/web/topology.ini").exists() and not (mount / "inbox/web").exists()


def test_an_entry_of_many_names_goes_at_once_and_as_one_event(cluster, mount):
    mount.stage("web", spec(), {".git/objects/0": ""})
    cluster.run("seq 3000 | xargs touch", cwd=mount / "inbox/web/.git/objects")
    with Inotify(mount, "inbox", "inbox/web/.git/objects") as inotify:
        mount.control("submit web")
        assert not (mount / "inbox/web/.git/objects/7").exists()
        inotify.expect("inbox/web", "DELETE")
        assert not [path for path, _ in inotify.heard() if "objects/" in path]
    mount.stage("web", spec(), {})
    assert mount.list("inbox/web") == ["topology.ini"]
    wait_until(lambda: (space := os.statvfs(mount.path)).f_blocks - space.f_bfree == 3)


def test_an_entry_expires_once_nothing_in_it_changes(cluster):
    mount = cluster.add_mount(inbox_expiry=1)
    mount.stage("busy", spec(), {})
    changed = {"left": time.monotonic()}
    mount.stage("left", spec())

    def only_the_busy_one_remains():
        changed["busy"] = time.monotonic()
        os.utime(mount / "inbox/busy/topology.ini", (0, 0))
        return mount.list("inbox") == ["busy"]

    # The daemon counts in whole milliseconds.
    wait_until(only_the_busy_one_remains)
    assert time.monotonic() - changed["left"] > 0.999
    wait_equal(lambda: mount.list("inbox"), [])
    assert time.monotonic() - changed["busy"] > 0.999


def test_an_entry_that_changes_during_its_submit_is_kept(lone_cluster):
    mount = lone_cluster.add_mount(session_timeout=30)
    mount.stage("web", spec())
    lone_cluster.zookeeper.freeze()
    with open(mount / "control", "wb") as file:
        writer = lone_cluster.spawn("exec env echo submit web", stdout=file)
    mount.wait_parked(writer.pid)
    mount.stage("web", spec(workers=5))
    lone_cluster.zookeeper.thaw()
    assert writer.wait(10) == 0
    assert mount.read("topologies/web/spec") == spec()
    assert mount.read("inbox/web.ini") == spec(workers=5)
