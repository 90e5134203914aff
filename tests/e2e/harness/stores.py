"""Stores and build servers on loopback. Each is used in a `with`, and leaves nothing behind.

    with WebDav(password="secret") as store:
        mount = cluster.add_mount(**store.settings)
        ...
        assert len(store.objects()) == 1 and store.count("PUT") == 1

A test that uses S3 has the mark `s3`.
"""

import contextlib
import functools
import http.server
import os
import shutil
import socket
import subprocess
import threading
from pathlib import Path

from .places import PortBlock, make_folder
from .waiting import wait_until

NO_S3_SERVER = ("They need rclone 1.65 or later on PATH, or micromamba, "
                "with which `make test` installs it.")


@functools.cache
def find_rclone():
    for program in (Path.home() / ".cache/topofs/rclone/bin/rclone", "rclone"):
        if shutil.which(program) and "--auth-key" in subprocess.run(
                [program, "serve", "s3", "--help"], capture_output=True, text=True).stdout:
            return program
    return None


class Server:
    """`data` holds the objects as files. `settings` are those that a daemon needs to use them."""

    def __init__(self):
        self.folder = make_folder()
        self.data = self.folder / "data/store"
        self.data.mkdir(parents=True)
        self._ports = PortBlock(1)
        self.port = self._ports.ports[0]
        self.process = None
        self.settings = {}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self._ports.release()
        shutil.rmtree(self.folder)

    def start(self):
        log = self.folder / "server.log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *self.command], stdin=subprocess.DEVNULL,
                stdout=output, stderr=output, env={"HOME": self.folder, "PATH": os.defpath})

        def listens():
            assert self.process.poll() is None, log.read_text()
            with socket.create_connection(("127.0.0.1", self.port)):
                return True
        wait_until(listens)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def objects(self):
        return sorted(path.name for path in self.data.iterdir())

    def _add_netrc(self, login, password):
        self.settings["netrc_file"] = self.folder / "netrc"
        self.settings["netrc_file"].write_text(
            f"machine 127.0.0.1 login {login} password {password}\n")


class WebDav(Server):
    """nginx. With `tls`, a client needs `environment`. `extra` goes into its `server` block."""

    USER = "topofs"

    def __init__(self, password=None, tls=False, body_limit="0", extra=""):
        super().__init__()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/store"
        self.settings["store"] = self.url
        self.environment = {}
        if password:
            self._add_netrc(self.USER, password)
            (self.folder / "users").write_text(f"{self.USER}:{{PLAIN}}{password}\n")
            extra += "auth_basic store; auth_basic_user_file users;"
        if tls:
            self._make_certificate()
            extra += "ssl_certificate cert.pem; ssl_certificate_key key.pem;"
        temporary = "".join(f"{kind}_temp_path temporary;"
                            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (self.folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; error_log stderr;
            events {{}}
            http {{
                {temporary}
                log_format short '$request_method $uri $status';
                access_log access.log short;
                server {{
                    listen 127.0.0.1:{self.port} {'ssl' if tls else ''};
                    root data; dav_methods PUT DELETE; client_max_body_size {body_limit};
                    {extra}
                }}
            }}""")
        nginx = shutil.which("nginx", path="/usr/sbin") or "nginx"
        self.command = [nginx, "-e", "stderr", "-p", self.folder, "-c", "nginx.conf"]

    def _make_certificate(self):
        subprocess.run(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            "-subj /CN=store -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
            .split(), cwd=self.folder, check=True, capture_output=True)
        # The first would win if it were inherited.
        self.environment = {"CURL_CA_BUNDLE": "", "SSL_CERT_FILE": str(self.folder / "cert.pem")}

    def requests(self):
        """The method, path and status of each. nginx logs a request just after it answers."""
        return [tuple(line.split())
                for line in (self.folder / "access.log").read_text().splitlines()]

    def count(self, method):
        return sum(request[0] == method for request in self.requests())


class S3(Server):
    """rclone, which checks signatures."""

    KEY_ID = "TESTKEY"
    SECRET = "test/secret+key"

    def __init__(self):
        assert find_rclone(), f"Tests of S3 have no server. {NO_S3_SERVER}"
        super().__init__()
        self.settings["store"] = f"s3+http://127.0.0.1:{self.port}/store"
        self._add_netrc(self.KEY_ID, self.SECRET)
        self.command = [find_rclone(), "serve", "s3", "--addr", f"127.0.0.1:{self.port}",
                        "--auth-key", f"{self.KEY_ID},{self.SECRET}", "--dir-cache-time", "0s",
                        self.data.parent]


class Request(http.server.BaseHTTPRequestHandler):
    """What a Scripted server's function is given."""

    protocol_version = "HTTP/1.1"

    def _serve(self):
        self.close_connection = True
        self.server.requests.append(self)
        answer = self.server.answers.get(self.path.partition("?")[0], self.server.otherwise)
        with contextlib.suppress(ConnectionError):
            if callable(answer):
                answer(self)
            else:
                self.reply(200, answer)

    do_GET = do_PUT = do_DELETE = _serve

    def log_message(self, *_):
        pass

    def handle_expect_100(self):
        """As nginx does, ask for a body only to read it. A refusal with bytes unread is a reset."""
        return True

    def ask_for_body(self):
        if self.headers.get("Expect") == "100-continue":
            super().handle_expect_100()

    def read_body(self):
        self.ask_for_body()
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def reply(self, status, body=b"", length=None, **headers):
        """With a `length` past the body's, the answer is cut unless more is written to `wfile`."""
        self.send_response(status)
        self.send_header("Content-Length", len(body) if length is None else length)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def trickle(self, body, pieces, pause):
        self.reply(200, length=len(body))
        for i in range(pieces):
            self.server.ending.wait(pause)
            self.wfile.write(body[len(body) * i // pieces:len(body) * (i + 1) // pieces])

    def stall(self):
        self.server.ending.wait()


class Scripted(http.server.ThreadingHTTPServer):
    """Misbehaves on cue. `answers` maps a path to bytes, or to a function of a Request."""

    def __init__(self, answers=None, otherwise=lambda request: request.reply(404)):
        super().__init__(("127.0.0.1", 0), Request)
        self.answers = answers or {}
        self.otherwise = otherwise
        self.requests = []
        self.ending = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.ending.set()
        self.shutdown()
        self.server_close()
