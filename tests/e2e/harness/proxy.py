"""A link to a real ZooKeeper that can be slow, or put an error in place of a reply."""

import contextlib
import queue
import socket
import struct
import time

from .waiting import in_background

# The kinds of request that topofs sends, with their numbers in ZooKeeper's protocol.
CALLS = {"exists": 3, "get": 4, "get-acl": 6, "list": 8, "sync": 9, "multi": 14}
_HEADER = struct.Struct(">ii")
_REPLY = struct.Struct(">iqi")


def _frames(connection):
    with contextlib.suppress(OSError):
        while len(length := connection.recv(4, socket.MSG_WAITALL)) == 4:
            yield connection.recv(int.from_bytes(length, "big"), socket.MSG_WAITALL)


class Proxy:
    """Used in a `with`. `refuse(call)` gives an error code for a request, or None to pass it on."""

    def __init__(self, zookeeper):
        self.round_trip = 0
        self.refuse = lambda call: None
        self._server = ("127.0.0.1", zookeeper.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets = []
        in_background(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    def cut(self):
        """Drops every connection. Their sessions live on."""
        while self._sockets:
            with contextlib.suppress(OSError), self._sockets.pop() as each:
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            client = self._listener.accept()[0]
            server = socket.create_connection(self._server)
            self._sockets += [client, server]
            refused = {}
            in_background(self._pass_on, self._requests(client, refused), server)
            in_background(self._pass_on, self._replies(server, refused), client)

    def _requests(self, client, refused):
        for number, frame in enumerate(_frames(client)):
            xid, call = _HEADER.unpack_from(frame)
            code = self.refuse(call) if number > 0 and xid > 0 else None
            if code is not None:
                # A harmless request keeps its place, since replies must come in order.
                refused[xid] = code
                frame = _HEADER.pack(xid, CALLS["sync"]) + b"\0\0\0\1/"
            yield frame

    @staticmethod
    def _replies(server, refused):
        for number, frame in enumerate(_frames(server)):
            xid, zxid, _ = _REPLY.unpack_from(frame)
            yield _REPLY.pack(xid, zxid, refused.pop(xid)) if number and xid in refused else frame

    def _pass_on(self, frames, receiver):
        waiting = queue.SimpleQueue()
        receiver.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def deliver():
            for due, frame in iter(waiting.get, None):
                time.sleep(max(0, due - time.monotonic()))
                receiver.sendall(len(frame).to_bytes(4, "big") + frame)
            receiver.shutdown(socket.SHUT_RDWR)

        in_background(deliver)
        for frame in frames:
            waiting.put((time.monotonic() + self.round_trip / 2, frame))
        waiting.put(None)
