"""What the programs need beside them, and from the libraries that they link."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, spec


def test_a_supervisor_keeps_the_keeper_that_was_beside_it_when_it_started(cluster):
    folder = cluster.make_folder("installed", 0o755)
    supervisor, keeper = (shutil.copy(BUILD / name, folder)
                          for name in ("topofs-supervisor", "topofs-keeper"))
    mount = cluster.add_mount()
    node = cluster.add_supervisor(prefix=["sh", "-c", f'shift; exec {supervisor} "$@"', "sh"])
    shutil.rmtree(folder)
    mount.submit("web", spec())
    mount.wait("web", "healthy")
    [pid] = node.keeper_pids()
    assert os.readlink(f"/proc/{pid}/exe") == f"{keeper} (deleted)"
    assert Path(f"/proc/{pid}/comm").read_text() == "topofs-keeper\n"


@pytest.mark.parametrize("action", ["$SOURCE", "--check"])
def test_a_supervisor_without_a_keeper_does_not_start(cluster, action):
    folder = cluster.make_folder("installed", 0o755)
    supervisor = shutil.copy(BUILD / "topofs-supervisor", folder)
    done = cluster.run(f"PATH=/nowhere {supervisor} {action} -o state-dir=state", check=False,
                       env={"SOURCE": cluster.source})
    assert done.returncode == 1 and f"topofs-keeper in {folder} or on PATH" in done.stderr


def test_it_needs_none_of_the_switches_that_only_debian_s_inih_has():
    for program in ("topofs", "topofs-supervisor"):
        symbols = subprocess.check_output(["nm", "--dynamic", BUILD / program], text=True).split()
        assert [each for each in symbols if each.startswith("ini_")] == ["ini_parse_stream"]
