"""An OTLP/HTTP receiver of traces. It answers 200 only once the spans are on disk."""

import hmac
import os
import socket
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from gzip import GzipFile
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from ipaddress import ip_address
from socketserver import TCPServer
from typing import Any

from msgspec import json

from oloproof.errors import ConfigError, StoreError, VerificationError
from oloproof.masking import register_credential
from oloproof.store.project import ProjectStore
from oloproof.store.traces import TraceWriter
from oloproof.traces.otlp_json import read_json_body
from oloproof.traces.otlp_protobuf import read_protobuf, status_message
from oloproof.traces.received import arrivals
from oloproof.values.json import MAX_BYTES, TOO_BIG, NotJson

PATH = "/v1/traces"
TOKEN_VARIABLE = "OLOPROOF_TRACES_TOKEN"
SHORTEST_TOKEN = 16
MAX_IN_FLIGHT = 8
"""Each may hold a whole request in memory."""
MAX_CONNECTIONS = 256
_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_QUEUE_S, _LINGER_S, _BODY_S = 2, 5, 60
_CHUNK = 1 << 16


class _Refusal(Exception):
    def __init__(self, status: HTTPStatus, words: str) -> None:
        self.status, self.words = status, words


def _too_large() -> _Refusal:
    words = f"The request {TOO_BIG}. Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE."
    return _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, words)


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


class _Handler(BaseHTTPRequestHandler):
    server: "TraceListener"
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 30

    def do_POST(self) -> None:
        self._is_protobuf = self.headers.get_content_type() == _PROTOBUF
        try:
            self._admit()
            if not self.server.in_flight.acquire(timeout=_QUEUE_S):
                words = f"{MAX_IN_FLIGHT} requests are being stored already."
                raise _Refusal(HTTPStatus.TOO_MANY_REQUESTS, words)
            try:
                self.server.take(self._body(), is_protobuf=self._is_protobuf)
            finally:
                self.server.in_flight.release()
        except _Refusal as refusal:
            self._refuse(refusal)
        else:
            self._reply(HTTPStatus.OK, b"" if self._is_protobuf else b"{}")

    do_GET = do_PUT = do_OPTIONS = do_POST

    def _admit(self) -> None:
        token, host = self.server.token, self.headers.get("Host", "")
        if "Origin" in self.headers:
            raise _Refusal(HTTPStatus.FORBIDDEN, "Web pages may not send traces here.")
        if token:
            scheme, _, given = self.headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                given.encode(), token.encode()
            ):
                words = "Send the listener's token, as `Authorization: Bearer TOKEN`."
                raise _Refusal(HTTPStatus.UNAUTHORIZED, words)
        elif not (_is_loopback(host) or _is_loopback(host.rpartition(":")[0])):
            # Another site's name may have been pointed at this machine.
            raise _Refusal(HTTPStatus.FORBIDDEN, "With no token, the Host must be loopback.")
        if self.path.partition("?")[0] != PATH:
            raise _Refusal(HTTPStatus.NOT_FOUND, f"Only traces are taken, at {PATH}.")
        if self.command != "POST":
            raise _Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "Send traces with POST.")
        if self.headers.get_content_type() not in (_PROTOBUF, _JSON):
            raise _Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"Send {_PROTOBUF} or {_JSON}.")
        if self._encoding not in ("identity", "gzip", "deflate"):
            raise _Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Compress with gzip, or not at all.")
        if not self.server.within_rate():
            words = f"The limit is {self.server.max_rate} requests a second. Batch the spans."
            raise _Refusal(HTTPStatus.TOO_MANY_REQUESTS, words)

    @property
    def _encoding(self) -> str:
        return (self.headers["Content-Encoding"] or "identity").lower()

    def _lengths(self) -> Iterator[int]:
        """Of each part of the body. Node's exporter sends it in chunks."""
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            yield int(self.headers.get("Content-Length", ""))
            return
        while length := int(self.rfile.readline(100).partition(b";")[0], 16):
            yield length
            self.rfile.readline(2)
        self.close_connection |= bool(self.rfile.readline(100).strip())  # trailers stay unread

    def _body(self) -> bytes:
        body, deadline = bytearray(), time.monotonic() + _BODY_S
        try:
            for length in self._lengths():
                if (end := len(body) + length) > MAX_BYTES:
                    raise _too_large()
                while len(body) < end and time.monotonic() < deadline:
                    if not (more := self.rfile.read1(min(end - len(body), _CHUNK))):
                        break
                    body += more
                if len(body) != end:
                    raise ValueError
        except ValueError:
            words = f"The body is not as long as stated, or took over {_BODY_S} s."
            raise _Refusal(HTTPStatus.BAD_REQUEST, words) from None
        return bytes(body) if self._encoding == "identity" else self._unpacked(body)

    def _unpacked(self, body: bytearray) -> bytes:
        try:
            if self._encoding == "gzip":
                data, is_whole = GzipFile(fileobj=BytesIO(body)).read(MAX_BYTES + 1), True
            else:
                inflater = zlib.decompressobj()
                data, is_whole = inflater.decompress(body, MAX_BYTES + 1), inflater.eof
        except (OSError, EOFError, zlib.error):
            data, is_whole = b"", False
        if len(data) > MAX_BYTES:
            raise _too_large()
        if not is_whole:
            raise _Refusal(HTTPStatus.BAD_REQUEST, f"The body is not valid {self._encoding}.")
        return data

    def _reply(self, status: HTTPStatus, body: bytes, **headers: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", _PROTOBUF if self._is_protobuf else _JSON)
        self.send_header("Content-Length", str(len(body)))
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def _refuse(self, refusal: _Refusal) -> None:
        self.server.note_refusal(refusal.status, refusal.words)
        words, headers = refusal.words, {"Connection": "close"}
        if refusal.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
            headers["Retry_After"] = "1"
        body = status_message(words) if self._is_protobuf else json.encode({"message": words})
        self._reply(refusal.status, body, **headers)
        # Closing with some of the body unread would reset the connection, and lose the reply.
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(_LINGER_S)
        deadline = time.monotonic() + _LINGER_S
        while time.monotonic() < deadline and self.rfile.read1(_CHUNK):
            pass

    def log_message(self, format: str, *args: Any) -> None:
        """Only refusals are reported, by `note_refusal`."""


class TraceListener(ThreadingHTTPServer):
    """Port 0 is any free one. `report` is told of the first refusal of each kind in a minute."""

    request_queue_size = 128
    allow_reuse_address = os.name == "posix"  # on Windows it would let two servers share a port

    def __init__(
        self,
        store: ProjectStore,
        host: str,
        port: int,
        *,
        max_rate: int,
        report: Callable[[str], None],
    ) -> None:
        self.token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if len(self.token) < SHORTEST_TOKEN and (self.token or not _is_loopback(host)):
            raise ConfigError(
                f"Set {TOKEN_VARIABLE} to a secret of at least {SHORTEST_TOKEN} characters. "
                "Without one, the listener serves only on loopback."
            )
        register_credential(self.token)
        self.max_rate, self._report = max_rate, report
        self.requests = self.spans = self.refused = 0
        self.in_flight = threading.Semaphore(MAX_IN_FLIGHT)
        self._connections = threading.Semaphore(MAX_CONNECTIONS)
        self._counting, self._writing = threading.Lock(), threading.Lock()
        self._allowance, self._allowance_at = float(max_rate), time.monotonic()
        self._reported: dict[HTTPStatus, float] = {}
        self._writer: TraceWriter | None = None
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, TypeError) as error:  # a name that cannot be encoded is a TypeError
            cause = getattr(error, "strerror", error)
            raise ConfigError(
                f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
            ) from None
        store.sync_each_commit()
        self._writer = TraceWriter(store, live=True)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own would also look this machine up in DNS

    @property
    def url(self) -> str:
        host, port = str(self.server_address[0]), self.server_address[1]
        return f"http://{f'[{host}]' if ':' in host else host}:{port}{PATH}"

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._connections.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._connections.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # an exporter that has gone will try again
            super().handle_error(request, client_address)

    def within_rate(self) -> bool:
        with self._counting:
            elapsed = time.monotonic() - self._allowance_at
            self._allowance_at += elapsed
            self._allowance = min(self._allowance + elapsed * self.max_rate, self.max_rate)
            is_within = self._allowance >= 1
            self._allowance -= is_within
            return is_within

    def note_refusal(self, status: HTTPStatus, words: str) -> None:
        with self._counting:
            self.refused += 1
            if time.monotonic() >= self._reported.get(status, 0):
                self._reported[status] = time.monotonic() + 60
                self._report(f"Refused a request with {status.value}: {words}")

    def take(self, body: bytes, *, is_protobuf: bool) -> None:
        # One at a time: decoding holds the GIL anyway, and takes many times the body's size.
        with self._writing:
            try:
                spans = list(read_protobuf(body) if is_protobuf else read_json_body(body))
            except (ConfigError, NotJson) as error:
                raise _Refusal(HTTPStatus.BAD_REQUEST, f"Nothing was stored: {error}.") from None
            if not self._writer:
                raise _Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The listener is stopping.")
            try:
                self._writer.write(arrivals(spans))
            except (StoreError, VerificationError) as error:
                raise _Refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
            self.requests += 1
            self.spans += len(spans)

    def server_close(self) -> None:
        with self._writing:
            writer, self._writer = self._writer, None
        if writer:
            with suppress(StoreError):  # the spans are stored, and the next note will cover them
                writer.note_head()
        super().server_close()
