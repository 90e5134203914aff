"""The fixtures' form: a line for each node or file, as its name, a tab and its escaped bytes."""

import os
import re
import shutil
import stat
from pathlib import Path

from harness import ORDINARY_USER
from harness.scheduler import read_nodes

FIXTURES = Path(__file__).resolve().parent / "fixtures"
# Stands for the cluster's folder.
FOLDER = b"@FOLDER@"
# The slots that were recorded. No pid or time in a fixture looks like one.
PORTS = range(17700, 17732)


def save(name, entries):
    FIXTURES.mkdir(exist_ok=True)
    (FIXTURES / name).write_bytes(b"".join(
        key.encode() + (b"\t" + data.decode("latin-1").encode("unicode_escape") if data else b"")
        + b"\n" for key, data in entries.items()))


def load(name):
    lines = (line.partition(b"\t") for line in (FIXTURES / name).read_bytes().splitlines())
    return {key.decode(): data.decode("unicode_escape").encode("latin-1") for key, _, data in lines}


def relocate(entries, folder, ports=PORTS):
    """Gives the entries a test's own folder and ports."""
    def move(data):
        data = re.sub(rb"\b177[0-3]\d\b", lambda port: b"%d" % ports[PORTS.index(int(port[0]))],
                      data)
        return data.replace(FOLDER, os.fsencode(folder))

    return {move(key.encode()).decode(): move(data) for key, data in entries.items()}


def read_tree(client, root):
    nodes = sorted(read_nodes(client, root, client.get).items())
    return {path[len(root):] or "/": data
            for path, (data, status) in nodes if not status.ephemeralOwner}


def restore_tree(cluster, fixture):
    """Fills the cluster's root with a recorded tree, and gives the ports that it names."""
    ports = cluster.ports(len(PORTS))
    write_tree(cluster.client(), cluster.root, relocate(load(fixture), cluster.folder, ports))
    return ports


def write_tree(client, root, entries):
    for path, data in entries.items():
        client.create((root + path).rstrip("/"), data)


def content_of(path):
    if path.is_symlink():
        return os.readlink(bytes(path))
    return path.read_bytes() if path.is_file() else b""


def read_folder(folder):
    """A name is `MODE OWNER PATH`, where the owner is `daemon` or `worker`."""
    entries = {}
    for path in [folder, *sorted(folder.rglob("*"))]:
        status = path.lstat()
        owner = "daemon" if status.st_uid == os.geteuid() else "worker"
        entries[f"{status.st_mode:06o} {owner} {path.relative_to(folder)}"] = content_of(path)
    return entries


def write_folder(folder, entries):
    for key, data in entries.items():
        octal, owner, name = key.split(" ", 2)
        mode, path = int(octal, 8), folder / name
        if stat.S_ISLNK(mode):
            os.symlink(data, path)
            continue
        if stat.S_ISDIR(mode):
            path.mkdir()
        else:
            os.mknod(path, mode)
        if data:
            path.write_bytes(data)
        path.chmod(stat.S_IMODE(mode))
        if owner == "worker":
            shutil.chown(path, ORDINARY_USER)
