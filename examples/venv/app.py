"""A WSGI application that says which Python environment it runs in."""

import os
import sys
from wsgiref.types import StartResponse, WSGIEnvironment


def application(_request: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [f"worker {os.environ['TOPOFS_WORKER']} runs in {sys.prefix}\n".encode()]
