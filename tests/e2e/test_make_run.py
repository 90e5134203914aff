"""What `make run` does: install the missing packages, and show a cluster."""

import shutil

import pytest

from harness import BUILD, ORDINARY_USER, REPOSITORY, parse_logfmt, wait_equal


def test_make_run_leaves_a_word_count_running_until_it_is_unmounted(cluster):
    ports = cluster.ports(3)
    # Nothing of the build is on this PATH: make must put it there.
    done = cluster.run(f"make -C '{REPOSITORY}' run BUILD='{BUILD}'", timeout=100, env={
        "PATH": "/usr/bin:/bin", "TMPDIR": str(cluster.folder), "TOPOFS_DEMO": "",
        "TOPOFS_DEMO_SLOTS": f"{ports[0]}-{ports[-1]}"})
    [mount] = cluster.folder.glob("topofs-demo-*/cluster")
    assert "/healthy\nhealthy\n" in done.stdout and f"fusermount3 -u '{mount}'" in done.stdout
    workers = parse_logfmt((mount / "topologies/wordcount/assignment").read_text())
    assert sorted(int(worker["port"]) for worker in workers) == list(ports)

    cluster.run(f"fusermount3 -u '{mount}'")
    wait_equal(cluster.pids, [])
    assert list((cluster.folder / "home").iterdir()) == []


def test_the_demo_runs_twice_and_its_advice_works(cluster):
    shutil.copytree(REPOSITORY / "examples", cluster.folder / "examples")
    done = cluster.run("""set -e
        export TOPOFS_DEMO=~/demo
        examples/demo.sh
        examples/demo.sh > ~/again
        sed -n '/^The cluster is running/,$s/^    //p' ~/again | (cd / && sh -e)
        ! mountpoint -q ~/demo/cluster""", user=ORDINARY_USER, fuse=True, timeout=100,
                       env={"TOPOFS_DEMO_SLOTS": cluster.slots(3)})
    assert "$ timeout 60 cat wait/topologies/wordcount/healthy\nhealthy\n" in done.stdout
    assert "event=kill" in done.stdout


@pytest.mark.parametrize("uid, present, announcement, commands", [
    (0, "fuse3 zookeeper python3", "", []),
    (0, "python3", "Installing the missing packages: fuse3 zookeeper\n",
     ["apt-get update", "apt-get zookeeper"]),
    (1000, "fuse3 python3", "Installing the missing packages, with sudo: zookeeper\n",
     ["sudo", "apt-get update", "sudo", "apt-get zookeeper"]),
])
def test_only_missing_packages_are_installed(cluster, uid, present, announcement, commands):
    fakes = cluster.make_folder("fakes")
    (cluster.folder / "calls").touch()
    for name, body in {
        "id": f"echo {uid}",
        "dpkg-query": f"echo config-files zookeeper; printf 'installed %s\\n' {present}",
        "sudo": 'echo sudo >> calls; exec "$@"',
        "apt-get": 'for last; do :; done; echo "apt-get $last" >> calls',
    }.items():
        (fakes / name).write_text(f"#!/bin/sh\n{body}\n")
        (fakes / name).chmod(0o755)
    done = cluster.run(f"'{REPOSITORY}/mountd/packaging/install-packages' run",
                       env={"PATH": f"{fakes}:/usr/bin:/bin"})
    assert done.stdout == announcement
    assert (cluster.folder / "calls").read_text().splitlines() == commands


@pytest.mark.parametrize("path, text, cause", [
    ("fuse3.pc", "Name: fuse3\nDescription:\nVersion: 3.10.5\n", "fuse3 >= 3.11"),
    ("glib-2.0.pc", "Name: GLib\nDescription:\nVersion: 2.70.5\n", "glib-2.0 >= 2.72"),
    ("zookeeper/zookeeper.h", "int zookeeper_close();\n", "libzookeeper before 3.7"),
], ids=["libfuse", "GLib", "ZooKeeper"])
def test_make_refuses_an_old_library_before_it_compiles(cluster, path, text, cause):
    old = cluster.make_folder("old")
    (old / path).parent.mkdir(exist_ok=True)
    (old / path).write_text(text)
    done = cluster.run(f"! make -C '{REPOSITORY}' BUILD={cluster.folder}/build",
                       env={"PKG_CONFIG_PATH": str(old), "CPPFLAGS": f"-I{old}"})
    assert cause in done.stderr and "too old: build on Debian 12, Ubuntu 24.04" in done.stderr
    assert not (cluster.folder / "build").exists()
