"""A stand-in for Storm's logviewer, whose jar is not among those that the tests fetch.

It makes the page as LogviewerLogPageHandler does in Storm 2.8.3.
"""

import html
import threading
from html.entities import codepoint2name
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote_plus, urlsplit


def escape_as_commons_lang(text):
    """It works on UTF-16, so a character beyond 16 bits becomes two references."""
    encoded = text.encode("utf-16-be")
    units = (int.from_bytes(encoded[at:at + 2], "big") for at in range(0, len(encoded), 2))
    return "".join(f"&{codepoint2name[unit]};" if unit in codepoint2name
                   else f"&#{unit};" if unit > 127 else chr(unit) for unit in units)


def log_page(tail):
    text = html.escape(escape_as_commons_lang(tail.decode(errors="replace")))
    return f'<html><body><pre class="logContent">{text}</pre></body></html>'.encode()


class Logviewer:
    """Used in a `with`. It serves the files under `root`, or `page` if that is set."""

    def __init__(self, root):
        viewer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                query = parse_qs(url.query)
                file = root / unquote_plus(query["file"][0])
                exists = url.path == "/api/v1/log" and file.exists()
                tail = file.read_bytes()[-int(query["length"][0]):] if exists else b""
                body = viewer.page or log_page(tail)
                self.send_response(200 if exists else 404)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self.page = None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # the mount hangs up when a reader leaves
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
