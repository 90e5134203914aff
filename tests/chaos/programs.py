"""The folders that writers ship, and how a folder is described in the history."""

import hashlib
import os
import random
import stat

# The bytes of data in each kind. The first travels through ZooKeeper, and the rest through the
# store. The last is for the faults that cut a transfer.
SIZES = {"linked": 1000, "large": 600_000, "huge": 4_000_000}


def make(folder, kind, tag, ini):
    """No two tags give the same files."""
    folder.mkdir()
    (folder / "lib").mkdir()
    (folder / "lib/data").write_bytes(random.Random(tag).randbytes(SIZES[kind]))
    (folder / "lib/data").chmod(0o640)
    (folder / "release").symlink_to(tag)
    (folder / "topology.ini").write_text(ini)


def _describe_one(path):
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return f"-> {os.readlink(path)}"
    content = hashlib.sha256(path.read_bytes()).hexdigest() if stat.S_ISREG(mode) else ""
    return f"{stat.filemode(mode)} {content}".strip()


def describe(folder):
    """By path. A topology file is no part of the program."""
    # Not rglob, which takes an error for an empty folder.
    found = {}
    for path in folder.iterdir():
        if path.name != "topology.ini":
            found[path.name] = _describe_one(path)
        if found.get(path.name, "").startswith("d"):
            found.update({f"{path.name}/{name}": text for name, text in describe(path).items()})
    return found
