"""Records the bytes between a test's daemons and its own server."""

import contextlib
import queue
import socket
import time

from .waiting import in_background


class Wiretap:
    """Used in a `with`. Daemons connect to `address`, and `seen` has both directions of each."""

    def __init__(self, port, delay=0):
        """Each direction takes `delay` seconds longer."""
        self._delay = delay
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
        on_the_way = queue.SimpleQueue()
        in_background(self._deliver, on_the_way, receiver)
        with contextlib.suppress(OSError):
            while data := sender.recv(1 << 16):
                stream += data
                on_the_way.put((time.monotonic() + self._delay, data))
        on_the_way.put(None)

    @staticmethod
    def _deliver(on_the_way, receiver):
        with contextlib.suppress(OSError):
            receiver.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for due, data in iter(on_the_way.get, None):
                time.sleep(max(0, due - time.monotonic()))
                receiver.sendall(data)
        receiver.shutdown(socket.SHUT_WR)
