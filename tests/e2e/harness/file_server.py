"""A store and build server whose GETs a test can count, hold, slow down and refuse."""

import base64
import hashlib
import io
import tarfile

from .stores import Scripted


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


class FileServer(Scripted):
    """A GET of a path that starts with one of `held` stops half way, or goes on by single bytes if
    the server `trickles`. `refusal` is a status for every GET, and `alter` changes what it sends.
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(otherwise=self._serve)
        self.files = {}
        self.held = set()
        self.trickles = False
        self.refusal = None
        self.alter = bytes
        self.login = None

    @property
    def gets(self):
        return [request.path for request in self.requests
                if request.command == "GET" and self._allows(request)]

    def close(self):
        self.__exit__()

    def offer(self, path, content):
        """Serves a file, and returns the value of its line in [download]."""
        self.files[path] = content
        return f"{self.url}{path} sha256:{hashlib.sha256(content).hexdigest()}"

    def _allows(self, request):
        return not self.login or (
            request.headers["Authorization"] == f"Basic {base64.b64encode(self.login).decode()}")

    def _serve(self, request):
        body = request.read_body()
        if not self._allows(request):
            request.reply(401, WWW_Authenticate='Basic realm="files"')
        elif request.command == "PUT":
            self.files[request.path] = body
            request.reply(201)
        elif request.command == "DELETE":
            self.files.pop(request.path, None)
            request.reply(204)
        elif self.refusal or request.path not in self.files:
            request.reply(self.refusal or 404)
        else:
            self._send(request, self.alter(self.files[request.path]))

    def _send(self, request, content):
        sent = len(content) // 2
        request.reply(200, content[:sent], len(content))
        while request.path.startswith(tuple(self.held)) and not self.ending.wait(0.05):
            if self.trickles and sent < len(content) - 1:
                sent += request.wfile.write(content[sent:sent + 1])
        request.wfile.write(content[sent:])
