"""Storm's nodes in a real ZooKeeper, and a Nimbus that fails on cue as a real one cannot."""

import collections
import contextlib
import errno
import gzip
import re
import socket

import pytest

from .storm_wire import read_frame, recorded, reply_frame
from .waiting import in_background

WORDS = "words-1-1700000000"


def expect_refusal(call, number, words):
    with pytest.raises(OSError, match=words) as refusal:
        call()
    assert errno.errorcode[refusal.value.errno] == errno.errorcode[number]


def refuse(mount, line, number, words):
    expect_refusal(lambda: mount.control(line), number, words)


class StandInNimbus:
    """`answers` maps a method to a function that gives its reply's bytes, or None to hang up.

    `unanswerable` holds ids: a call about one of them gets a reply that is too large to take.
    `calls` has the frames that have come, by method.
    """

    def __init__(self):
        self.commands = []
        self.calls = collections.defaultdict(list)
        self.unanswerable = set()
        self.answers = {"getLeader": lambda: recorded("leader.reply"),
                        "getTopologyInfoWithOpts": lambda: recorded("info.reply")}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        in_background(self._accept)

    def _accept(self):
        while True:
            in_background(self._serve, self._listener.accept()[0])

    def _serve(self, connection):
        with connection:
            while frame := read_frame(connection):
                method = frame[12:12 + frame[11]].decode()
                self.calls[method].append(frame)
                if not method.startswith("get"):
                    self.commands.append(method)
                reply = self.answers.get(method, lambda: reply_frame(method, {}))()
                if any(id.encode() in frame for id in self.unanswerable):
                    reply = b"\x7f\0\0\0"
                if reply is None:
                    return
                connection.sendall(reply)

    def close(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


class StandInStorm:
    """Used in a `with`. It starts with the recorded topology "words", and with no Nimbus."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.client = cluster.client()
        self._nimbuses = []
        placed = gzip.decompress(recorded("words.assignment"))
        self.supervisor = re.search(rb"[0-9a-f-]{36}-127\.0\.0\.1", placed)[0].decode()
        self.put(f"supervisors/{self.supervisor}", recorded("node.supervisor"))
        self.put(f"storms/{WORDS}", recorded("active.base"))
        self.put(f"assignments/{WORDS}", recorded("words.assignment"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for nimbus in self._nimbuses:
            nimbus.close()

    def path(self, relative):
        return f"{self.cluster.root}/{relative}"

    def put(self, relative, data):
        if self.client.exists(self.path(relative)):
            self.client.set(self.path(relative), data)
        else:
            self.client.create(self.path(relative), data, makepath=True)

    def delete(self, relative):
        self.client.delete(self.path(relative), recursive=True)

    def add_nimbus(self):
        """It joins the queue for the lock, under a name that sorts before the earlier ones."""
        nimbus = StandInNimbus()
        self._nimbuses.append(nimbus)
        number = len(self._nimbuses)
        nimbus.claim = f"leader-lock/_c_{9 - number}-latch-{number:010}"
        self.put(nimbus.claim, f"127.0.0.1:{nimbus.port}:0".encode())
        return nimbus

    def add_mount(self, **settings):
        return self.cluster.add_mount(storm=True, **{"heartbeat_timeout": None,
                                                     "launch_timeout": None, **settings})
