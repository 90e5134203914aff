"""The cluster's store: an HTTP server on the router, which logs every request and can cut one.

It writes in place, as the simplest servers do. So an upload that is cut leaves half an object,
which only the leader's cleanup removes.
"""

import contextlib
import json
import threading
import time
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from network import ROUTER

# With the name of an object, but another cluster's.
FOREIGN = "ant-00000000-0000-4000-8000-000000000000.tar"
CHUNK = 1 << 16


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def _answer(self, status, length=0):
        self.entry["status"] = status
        self.send_response(status)
        self.send_header("Content-Length", length)
        self.send_header("Connection", "close")
        self.end_headers()

    def _hold(self, catch):
        """Takes whatever comes, slowly, and sends nothing until the client has hung up."""
        self.close_connection = True
        catch.set_result(self.entry)
        while self.rfile.read1(CHUNK):
            time.sleep(0.01)

    def _put(self, name, catch):
        size = int(self.headers["Content-Length"])
        content = self.server.objects[name] = bytearray()
        content += self.rfile.read(size // 2 if catch else size)
        self.entry.update(size=size, moved=len(content))
        if catch:
            self._hold(catch)
        elif len(content) == size:
            self._answer(201)

    def _get(self, name, catch):
        if (content := self.server.objects.get(name)) is None:
            self._answer(404)
            return
        self._answer(200, len(content))
        moved = self.wfile.write(content[:len(content) // 2] if catch else content)
        self.entry.update(size=len(content), moved=moved)
        if catch:
            self._hold(catch)

    def _delete(self, name, _catch):
        self._answer(404 if self.server.objects.pop(name, None) is None else 204)

    def _serve(self):
        name = self.path.removeprefix("/")
        self.entry = {"method": self.command, "object": name, "began": time.monotonic(),
                      "host": self.server.host_names[self.client_address[0]]}
        action = {"PUT": self._put, "GET": self._get, "DELETE": self._delete}[self.command]
        with contextlib.suppress(OSError):
            action(name, self.server.take_catch(self.command, name))
        self.server.note({**self.entry, "ended": time.monotonic()})

    do_PUT = do_GET = do_DELETE = _serve


class Store(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, network, log_file):
        super().__init__((ROUTER, 0), _Handler)
        self.url = f"http://{ROUTER}:{self.server_port}"
        self.host_names = {host.address: name for name, host in network.hosts.items()}
        self.objects = {FOREIGN: b"not ours"}
        self._log_file = log_file
        self._catches = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def note(self, entry):
        with self._log_file.open("a") as log:
            log.write(json.dumps(entry) + "\n")

    def catch(self, method, topology):
        """A Future of the next such request for an object of `topology`, which stops half way."""
        catch = self._catches[method, topology] = Future()
        return catch

    def take_catch(self, method, name):
        return self._catches.pop((method, name.partition("-")[0]), None)
