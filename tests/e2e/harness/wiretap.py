"""Records the bytes between a test's daemons and its own server."""

import contextlib
import socket

from .waiting import in_background


class Wiretap:
    """Used in a `with`. Daemons connect to `address`, and `seen` has both directions of each."""

    def __init__(self, port):
        self._server = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.seen = []
        self._sockets = []
        in_background(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """From now on its port refuses connections."""
        self._sockets.append(self._listener)
        self.cut()

    def cut(self):
        """Drops every connection. Their sessions live on."""
        while self._sockets:
            with contextlib.suppress(OSError), self._sockets.pop() as each:
                each.shutdown(socket.SHUT_RDWR)

    def saw(self, text):
        return any(text.encode() in stream for stream in self.seen)

    def _accept(self):
        while True:
            client = self._listener.accept()[0]
            server = socket.create_connection(self._server)
            self._sockets += [client, server]
            in_background(self._pass_on, client, server)
            in_background(self._pass_on, server, client)

    def _pass_on(self, sender, receiver):
        self.seen.append(stream := bytearray())
        receiver.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while data := sender.recv(1 << 16):
                stream += data
                receiver.sendall(data)
        receiver.shutdown(socket.SHUT_WR)
