"""The viewer's HTTP server. Only a browser that was given its address can read from it."""

import hmac
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote

from oloproof.errors import ConfigError
from oloproof.web.headers import HEADERS

_LOOPBACK = "127.0.0.1"
_MAX_BODY_BYTES = 100_000


class ViewerRequest(NamedTuple):
    method: str
    path: list[str]
    """Its segments after the secret."""
    query: dict[str, list[str]]
    body: bytes


class ViewerReply(NamedTuple):
    body: bytes
    media_type: str = "text/html"
    status: int = HTTPStatus.OK
    location: str | None = None


def _refusal(status: HTTPStatus, words: str) -> ViewerReply:
    return ViewerReply(f"{words}\n".encode(), "text/plain", status)


class _Handler(BaseHTTPRequestHandler):
    server: "ViewerServer"
    disable_nagle_algorithm = True
    timeout = 30

    def _reply(self) -> ViewerReply:
        port = self.server.server_address[1]
        hosts = [f"{name}:{port}".removesuffix(":80") for name in (_LOOPBACK, "localhost")]
        host, origin = self.headers["Host"], self.headers["Origin"]
        if host not in hosts:  # another site's name may have been pointed at this machine
            return _refusal(HTTPStatus.FORBIDDEN, f"The viewer answers only as {hosts[0]}.")
        if origin != f"http://{host}" and (origin is not None or self.command == "POST"):
            return _refusal(HTTPStatus.FORBIDDEN, "The viewer answers only its own pages.")
        path, _, query = self.path.partition("?")
        secret, *segments = map(unquote, path.removeprefix("/").split("/"))
        if not hmac.compare_digest(secret.encode(), self.server.secret.encode()):
            return _refusal(HTTPStatus.FORBIDDEN, "Open the address that `oloproof view` printed.")
        length = self.headers.get("Content-Length", "0")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= _MAX_BODY_BYTES):
            return _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too large.")
        method = "GET" if self.command == "HEAD" else self.command
        body = self.rfile.read(int(length))
        return self.server.respond(
            ViewerRequest(method, list(filter(None, segments)), parse_qs(query), body)
        )

    def do_GET(self) -> None:
        reply = self._reply()
        # With no referrer at all, a browser would post our own forms with the origin "null".
        headers = HEADERS | {
            "referrer-policy": "same-origin",
            "content-type": f"{reply.media_type}; charset=utf-8",
            "content-length": str(len(reply.body)),
        }
        if reply.location:
            headers["location"] = reply.location
        with suppress(ConnectionError):  # the browser has moved on to another page
            self.send_response(reply.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(reply.body)

    do_HEAD = do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing is logged, since every address holds the secret."""


class ViewerServer(ThreadingHTTPServer):
    """Port 0 is any free one. Set `respond` before serving."""

    request_queue_size = 64
    allow_reuse_address = os.name == "posix"  # on Windows it would let two servers share a port
    respond: Callable[[ViewerRequest], ViewerReply]

    def __init__(self, port: int) -> None:
        self.secret = secrets.token_urlsafe(24)
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except OSError as error:
            raise ConfigError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
            ) from None

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own would also look this machine up in DNS

    @property
    def url(self) -> str:
        return f"http://{_LOOPBACK}:{self.server_address[1]}/{self.secret}/"
