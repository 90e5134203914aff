"""A store and build server whose GETs a test can count, hold, slow down and refuse."""

import base64
import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def tar_of(files, modes=None):
    """A .tar.gz of these paths and texts. A path that ends in "/" is a folder."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for path, content in files.items():
            content = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(path)
            entry.type = tarfile.DIRTYPE if path.endswith("/") else tarfile.REGTYPE
            entry.mode = (modes or {}).get(path, 0o755)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def _answer(self, status, length=0, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, "Connection": "close", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _is_allowed(self):
        login = self.server.login
        if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login).decode()}":
            self._answer(401, **{"WWW-Authenticate": 'Basic realm="files"'})
            return False
        return True

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        if self._is_allowed():
            self.server.files[self.path] = content
            self._answer(201)

    def do_DELETE(self):
        if self._is_allowed():
            self.server.files.pop(self.path, None)
            self._answer(204)

    def do_GET(self):
        server = self.server
        if not self._is_allowed():
            return
        server.gets.append(self.path)
        if self.path in server.redirects:
            self._answer(302, Location=server.redirects[self.path])
        elif server.refusal or self.path not in server.files:
            self._answer(server.refusal or 404)
        else:
            content = server.alter(server.files[self.path])
            self._answer(200, len(content))
            try:
                self._send(content)
            except OSError:
                server.cut.append(self.path)

    def _send(self, content):
        held = self.server.held
        sent = len(content) // 2
        self.wfile.write(content[:sent])
        while any(map(self.path.startswith, list(held))) and not self.server.closed.wait(0.05):
            if self.server.trickles and sent < len(content) - 1:
                sent += self.wfile.write(content[sent:sent + 1])
        self.wfile.write(content[sent:])


class FileServer(ThreadingHTTPServer):
    """Used in a `with`.

    A GET of a path that starts with one of `held` stops half way, or goes on by single bytes if
    the server `trickles`. `refusal` is a status for every GET, and `alter` changes what it sends.
    """

    request_queue_size = 64

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", cluster.ports(1)[0]), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.redirects = {}
        self.gets = []
        self.cut = []
        self.held = set()
        self.trickles = False
        self.refusal = None
        self.alter = bytes
        self.login = None
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def offer(self, path, content):
        """Serves a file, and returns the value of its line in [download]."""
        self.files[path] = content
        return f"{self.url}{path} sha256:{hashlib.sha256(content).hexdigest()}"
