"""Runs jobs through the driver, and makes their inputs."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
from types import SimpleNamespace

from harness import BUILD, checked_environment, processes

KINDS = ["pack", "put", "get", "delete", "unpack"]
SPEC = b"[topology]\ncommand = ./run\n"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def start(kind, settings=None, env=None, prefix=(), stall_timeout=20000, **job):
    options = [f"{key.replace('_', '-')}={value}" for key, value in (settings or {}).items()]
    driver = subprocess.Popen(
        [*prefix, BUILD / "transfer-driver"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
        stderr=subprocess.PIPE, text=True, env={**checked_environment(), **(env or {})})
    json.dump({"kind": KINDS.index(kind), "settings": options, "stall_timeout": stall_timeout,
               **job}, driver.stdin, default=str)
    driver.stdin.flush()
    return driver


def program_of(driver):
    [pid] = [pid for pid in processes.all_pids() if processes.parent_of(pid) == driver.pid]
    return pid


def finish(driver):
    """The last status, with all of them as `news`. The driver fails if a zombie is left."""
    output, errors = driver.communicate()
    assert (driver.returncode, errors) == (0, "")
    news = [json.loads(line) for line in output.splitlines()]
    return SimpleNamespace(**news[-1], news=news)


def run(kind, **job):
    return finish(start(kind, **job))


def succeeds(result):
    assert (result.fault, result.message) == ("OK", "")
    return result


def fails(result, fault, *words):
    assert result.fault == fault, result.message
    assert [word for word in words if str(word) not in result.message] == [], result.message
    assert len(result.message.encode()) < 512
    return result


def pack(path, **job):
    file = path.parent / "package"
    result = run("pack", path=path, file=file, label="inbox/web", **job)
    result.package = file.read_bytes()
    if result.fault == "OK":
        result.spec = base64.b64decode(result.spec)
        assert (result.sha256, result.size) == (sha256(result.package), len(result.package))
    else:
        assert result.package == b""
    return result


def member(name, data=b"", kind=tarfile.REGTYPE, **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(data)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, data


def link(name, target, kind=tarfile.SYMTYPE):
    return member(name, kind=kind, linkname=target)


def tar(*members):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        for info, data in members:
            archive.addfile(info, io.BytesIO(data))
    return output.getvalue()
