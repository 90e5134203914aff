"""The witnesses of placement.py object to each broken promise, and to nothing else."""

import os
import signal
import subprocess
from pathlib import Path

import placement
import pytest
from harness import wait_until

LARGE, EXCLUSIVE = {"IS_LARGE": "yes"}, {"IS_EXCLUSIVE": "yes"}


@pytest.mark.parametrize("copies, expected", [
    ([LARGE, LARGE, EXCLUSIVE, {"TOPOFS_DATA": "a"}, {"TOPOFS_DATA": "a"}], []),
    ([LARGE, LARGE, LARGE], ["overcommitted"]),
    ([EXCLUSIVE, EXCLUSIVE], ["twice"]),
    ([{"TOPOFS_DATA": "a"}, {"TOPOFS_DATA": "b"}], ["moved"]),
])
def test_copies_of_one_worker(tmp_path, copies, expected):
    for name in "ab":
        (tmp_path / name).mkdir()
    started = []
    try:
        for number, variables in enumerate(copies, 1):
            started.append(subprocess.Popen(
                Path(__file__).with_name("witness"), cwd=tmp_path, start_new_session=True,
                env={**os.environ, "EVIDENCE": str(tmp_path), "TOPOFS_TOPOLOGY": "db",
                     "TOPOFS_WORKER": "0", "INVOCATION_ID": str(number), **variables}))
            wait_until(lambda: (tmp_path / "log").read_text().count("start") == number)
    finally:
        for process in started:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    found = placement.violations(placement.read_log(tmp_path))
    assert [violation.split(":")[0] for violation in found] == expected
