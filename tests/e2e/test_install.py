"""Installing from a git clone or the package, after which the checkout is gone."""

import os
import re
import shutil
import subprocess

import pytest

from harness import ORDINARY_USER, REPOSITORY, Cluster

# One process builds the clone, once.
pytestmark = [pytest.mark.xdist_group("install"), pytest.mark.timeout(600)]

# The machine as a script sees it, but every change to it ends with the script.
SCRATCH_SYSTEM = ["unshare", "--mount", "sh", "-ec", """
    mkdir -p layers && mount -t tmpfs none layers
    for top in usr etc var; do
        mkdir -m 755 layers/$top layers/$top.work
        mount -t overlay none /$top -o lowerdir=/$top,upperdir=layers/$top,workdir=layers/$top.work
    done
    mount -t tmpfs none /run
    mount -t tmpfs none /sys/fs/cgroup
    exec "$@" """, "-"]

# A container's dpkg may be set to leave out docs, and the examples with them.
DPKG = "dpkg --no-triggers --path-include='*'"

MAIN_JOB = """
    mkdir ~/cluster
    topofs ~/cluster -o slots=$SLOTS
    cd ~/cluster
    cp -r $PREFIX/share/doc/topofs/examples/wordcount inbox/
    echo "submit wordcount" > control
    timeout 60 cat wait/topologies/wordcount/healthy
    echo "kill 0" > topologies/wordcount/control
    while [ -e topologies/wordcount ]; do sleep 0.05; done
    cd
    fusermount3 -u ~/cluster
"""

# What systemd does for Type=notify.
AWAIT_READY = """
import os, socket, subprocess, sys
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.bind("")
name = "@" + listener.getsockname()[1:].decode()
subprocess.Popen(sys.argv[1:], env={**os.environ, "NOTIFY_SOCKET": name})
print(listener.recv(100).decode())
"""


def documented(language, containing):
    page = (REPOSITORY / "docs/deployment.md").read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S)
    return next(block for block in blocks if containing in block)


@pytest.fixture(scope="module")
def built(zookeeper):
    """A folder with topofs.deb, an installed `prefix`, and two DESTDIRs."""
    with Cluster(zookeeper) as builder:
        origin = builder.make_folder("origin", 0o755)
        for name in ("include", "src", "mountd", "tests", "examples", "docs"):
            shutil.copytree(REPOSITORY / name, origin / name)
        for name in ("Makefile", "README.md", ".gitignore"):
            shutil.copy(REPOSITORY / name, origin)
        builder.run("""set -e
            git -C origin init -q
            git -C origin add .
            git -C origin -c user.name=test -c user.email=test@localhost commit -qm test
            umask 077
            git clone -q "file://$PWD/origin" clone
            cd clone
            unset BUILD DESTDIR PREFIX SANITIZE
            export CFLAGS=-Og
            make deb
            cp build/topofs_*.deb ../topofs.deb
            make install PREFIX="$OLDPWD/prefix"
            make install DESTDIR="$OLDPWD/staged"
            make install DESTDIR="$OLDPWD/emptied here"
            make uninstall DESTDIR="$OLDPWD/emptied here"
            test -z "$(git status --porcelain)"
            cd ..
            rm -rf clone origin""", timeout=500)
        yield builder.folder


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def with_package(cluster, built, script, **variables):
    return cluster.run(f"set -e; {DPKG} -i {built}/topofs.deb >&2\n{script}",
                       prefix=SCRATCH_SYSTEM,
                       env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", **variables}).stdout


def test_install_fills_destdir_and_uninstall_empties_it(built):
    assert files_under(built / "staged/usr/local") >= {
        "bin/topofs", "bin/topofs-supervisor", "bin/topofs-keeper", "bin/topofs-transfer",
        "bin/topofs-tls", "share/man/man5/topofs.5",
        "share/man/man8/topofs.8", "share/man/man8/topofs-supervisor.8",
        "lib/systemd/system/topofs.service", "lib/systemd/system/topofs-supervisor.service",
        "lib/systemd/system/topofs-workers.service",
        "share/doc/topofs/docs/deployment.md", "share/doc/topofs/examples/wordcount/topology.ini",
    }
    unit = (built / "staged/usr/local/lib/systemd/system/topofs.service").read_text()
    assert "\nExecStart=/usr/local/bin/topofs " in unit
    assert files_under(built / "emptied here") == set()


def test_a_strict_umask_hides_nothing_that_is_installed(built):
    assert [path for path in (built / "prefix").rglob("*")
            if path.stat().st_mode & 0o006 != 0o004] == []


@pytest.mark.parametrize("program", ["topofs", "topofs-supervisor", "topofs-keeper",
                                     "topofs-transfer", "topofs-tls"])
def test_the_programs_are_hardened(built, program):
    elf = subprocess.check_output(
        ["readelf", "-W", "--dynamic", "--segments", "--dyn-syms", built / "prefix/bin" / program],
        text=True)
    for sign in (r"FLAGS_1.*NOW PIE", "GNU_RELRO", r"GNU_STACK.* RW ", "__stack_chk_fail"):
        assert re.search(sign, elf), sign
    assert not re.search(r" v?(f|s|sn)?printf@", elf)
    # The helper for TLS makes no call that the C library has a checked form of.
    assert re.search(r"__\w+_chk@", elf) or program == "topofs-tls"


def test_an_ordinary_user_runs_the_main_job_from_a_prefix(cluster, built):
    done = cluster.run("set -e" + MAIN_JOB, shell="dash", user=ORDINARY_USER, fuse=True,
                       env={"PREFIX": f"{built}/prefix", "SLOTS": cluster.slots(8),
                            "PATH": f"{built}/prefix/bin:/usr/bin:/bin"})
    assert done.stdout == "healthy\n"


def test_the_package_depends_on_what_it_links_and_only_recommends_the_server(built):
    def field(name):
        text = subprocess.check_output(["dpkg-deb", "-f", built / "topofs.deb", name], text=True)
        return [item.split()[0] for item in text.split(",")]

    for needed in ("fuse3", "libfuse3-", "libzookeeper-mt", "libglib2.0-", "libjansson", "libinih",
                   "libarchive", "libcurl", "libssl"):
        assert any(package.startswith(needed) for package in field("Depends")), needed
    assert not any(re.search("^zookeeper|java|jre|-dev$", name) for name in field("Depends"))
    assert field("Recommends") == ["zookeeper"]


@pytest.mark.root
def test_the_package_runs_the_main_job_and_purges(cluster, built):
    script = MAIN_JOB + f"{DPKG} -P topofs >&2; test ! -e /usr/bin/topofs"
    assert with_package(cluster, built, script,
                        PREFIX="/usr", SLOTS=cluster.slots(8)) == "healthy\n"


@pytest.mark.root
def test_mount_and_fstab(cluster, built):
    secret = cluster.use_secret()
    cluster.add_mount()
    point = cluster.make_folder("mnt")
    line = documented("fstab", "fuse.topofs").replace("zk1:2181,zk2:2181/prod", cluster.source)
    line = line.replace("/mnt/topofs", str(point)).replace("/etc/topofs/secret", str(secret))
    servers = f"{cluster.zookeeper.address},localhost:{cluster.zookeeper.port}{cluster.root}"
    output = with_package(cluster, built, f"""
        mount -t fuse.topofs {servers} mnt -o ro,nosuid,nodev,noexec,secret-file={secret}
        grep -E '^(role|connection) ' mnt/cluster
        findmnt -no FSTYPE,SOURCE mnt
        umount mnt
        printf %s "$LINE" > /etc/fstab
        mount -a
        setpriv --reuid=nobody grep '^role ' mnt/cluster
        umount mnt""", LINE=line)
    assert output.split() == ["connection", "connected", "role", "observer", "fuse.topofs", servers,
                              "role", "standby"]


def test_the_example_ensemble_keeps_out_of_the_folders_of_debians_zookeeper():
    example = (REPOSITORY / "examples/three-hosts/zoo.cfg").read_text()
    assert not re.search("/(etc|var/lib)/zookeeper", example)


def test_the_units_verify(built):
    units = sorted((built / "prefix/lib/systemd/system").iterdir())
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True,
                          env={**os.environ, "MANPATH": f"{built}/prefix/share/man"})
    assert (done.returncode, done.stderr) == (0, "")
    assert "\nKillMode=process\n" in units[0].read_text()


@pytest.mark.root
def test_the_units_commands_start_with_the_documented_files_and_say_so(cluster, built):
    cluster.use_secret()
    settings = documented("ini", "[mount]").replace("7700-7799", cluster.slots(1))
    script = """
        install -D -m 600 secret /etc/topofs/secret
        printf %s "$SETTINGS" > /etc/topofs/topofs.ini
        for unit in topofs topofs-supervisor; do
            command=$(sed -n 's/^ExecStart=//p' /usr/lib/systemd/system/$unit.service)
            python3 -c "$AWAIT_READY" sh -c "exec $command"
        done
        until cat "$MOUNTPOINT"/supervisors/*/status; do sleep 0.05; done
        """
    output = with_package(cluster, built, script, SETTINGS=settings, SOURCE=cluster.source,
                          AWAIT_READY=AWAIT_READY, MOUNTPOINT=str(cluster.make_folder("mnt")))
    assert output == "READY=1\nREADY=1\nup\n"


@pytest.mark.parametrize("section, name, sample", [
    (8, "topofs", "heartbeat-timeout"), (8, "topofs-supervisor", "run-as"),
    (5, "topofs", "message-timeout"),
])
def test_manual_pages(built, section, name, sample):
    page = built / f"prefix/share/man/man{section}/{name}.{section}"
    done = subprocess.run(["mandoc", "-Tascii", "-Werror", page], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    text = re.sub(".\b", "", done.stdout)
    assert re.search(rf"^NAME\n +{name} - \w", text, re.M)
    assert sample in text
    assert not re.search(r"```|\]\(|\|---", text)
