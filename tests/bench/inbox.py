"""Copying many small files into the inbox, against libfuse's passthrough example."""

import statistics
import subprocess

from harness import is_mounted, wait_equal, wait_until

import rig
from figures import Figure, at_most

FILES = 20000
FILES_IN_A_FOLDER = 50
ROUNDS = 5


def make_program(cluster):
    """Files of 0.1 to 10 kB, three folders down, as in a virtual environment."""
    top = cluster.make_folder("program")
    for number in range(FILES):
        package, module = divmod(number // FILES_IN_A_FOLDER, 10)
        path = top / f"lib/package{package}/module{module}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"x" * 100 * (1 + number % 100))
    return top


def add_passthrough(cluster):
    """It shows one folder, on the disk that has the state-dir, so that its paths are no longer."""
    path, backing = cluster.make_folder("passthrough"), cluster.make_folder("backing")
    rig.start(cluster, rig.PROGRAMS / "passthrough", "-f", "-o",
              f"modules=subdir,subdir={backing}", path)
    wait_until(lambda: is_mounted(path))
    return path


def time_copy(program, target):
    seconds = rig.timed(subprocess.check_call, ["cp", "-r", program, target])
    wait_equal(lambda: sum(1 for _ in target.rglob("*.py")), FILES)
    subprocess.check_call(["rm", "-r", target])
    return seconds


def run(result):
    with rig.plain_cluster() as cluster:
        program = make_program(cluster)
        folders = [rig.add_mount(cluster) / "inbox",
                   rig.add_mount(cluster, allow_other=True) / "inbox", add_passthrough(cluster)]
        rounds = [[time_copy(program, folder / "app") for folder in folders] for _ in range(ROUNDS)]
    private, shared, floor = (Figure(statistics.median(times)) for times in zip(*rounds))
    work, peer = f"`cp -r` of {FILES:,} small files into the inbox", "libfuse's passthrough example"
    result.add(at_most(1.5, work, private, peer, floor),
               at_most(1.5, "the same with `allow_other`", shared, peer, floor))
