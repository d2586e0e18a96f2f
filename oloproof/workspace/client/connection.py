"""Calls to a workspace. Its token goes to its own address, and never after a redirect."""

import gzip
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import httpx
from msgspec import DecodeError, json

from oloproof.errors import ConfigError
from oloproof.network.http import printable_url
from oloproof.network.proxies import transport
from oloproof.workspace.client import logins
from oloproof.workspace.protocol.accounts import Identity
from oloproof.workspace.protocol.addresses import is_loopback
from oloproof.workspace.protocol.api import API, FORMAT_HEADER, Problem
from oloproof_events.chain import FORMAT_VERSION

T = TypeVar("T")
_TIMEOUT = httpx.Timeout(60, connect=15, read=900)
_WORTH_COMPRESSING = 4096


class Unanswered(ConfigError):
    """The connection failed, so whether the request took effect is unknown."""


class Declined(ConfigError):
    """The workspace answered with this error status, and this code for programs."""

    def __init__(self, status: int, message: str, code: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Connection:
    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = url
        self._is_local = is_loopback(urlsplit(url).hostname)
        # Loading certificates is slow, and plain HTTP needs none.
        secure = url.startswith("https")
        tls = httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        bearer = {"authorization": f"Bearer {token}"} if token else {}
        self._client = httpx.Client(
            base_url=url + API,
            headers={FORMAT_HEADER: str(FORMAT_VERSION), **bearer},
            timeout=_TIMEOUT,
            transport=transport(url, tls),
            trust_env=False,
        )

    @classmethod
    def current(cls) -> Self:
        return cls(*logins.current())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    @cached_property
    def identity(self) -> Identity:
        return self.call("GET", "/me", Identity)

    def inside(self, method: str, path: str, kind: type[T], body: Any = None, **query: Any) -> T:
        """A call under the token's own workspace."""
        return self.call(method, f"/w/{self.identity.workspace}{path}", kind, body, params=query)

    def call(self, method: str, path: str, kind: type[T], body: Any = None, **options: Any) -> T:
        """`body` is sent as it is if it is bytes, and otherwise as JSON."""
        headers = {}
        if body is not None:
            is_raw = isinstance(body, bytes)
            headers["content-type"] = f"application/{'octet-stream' if is_raw else 'json'}"
            body = body if is_raw else json.encode(body)
            if len(body) > _WORTH_COMPRESSING and not self._is_local:
                headers["content-encoding"], body = "gzip", gzip.compress(body, 1)
        with self._connected():
            reply = self._client.request(method, path, content=body, headers=headers, **options)
        return self._read(reply, kind)

    def download(self, path: str, target: Path) -> None:
        """From under the token's own workspace."""
        address = f"/w/{self.identity.workspace}{path}"
        with self._connected(), self._client.stream("GET", address) as reply:
            if not reply.is_success:
                reply.read()
                self._read(reply, Problem)
            with target.open("wb") as file:
                file.writelines(reply.iter_bytes())

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            raise Unanswered(
                f"The connection to {self.url} failed ({str(error) or type(error).__name__}). "
                "Check that the server is up and try again: a push goes on from where it stopped."
            ) from None

    def _read(self, reply: httpx.Response, kind: type[T]) -> T:
        """The answer of a call that succeeded. Any other raises."""
        if reply.has_redirect_location:
            target = printable_url(reply.headers["location"])
            raise ConfigError(
                f"{self.url} redirects to {target}, and a token never follows a redirect. If that "
                "is the workspace, sign in to its own address."
            )
        try:
            if reply.is_success:
                return json.decode(reply.content, type=kind)
            problem = json.decode(reply.content, type=Problem)
        except (DecodeError, UnicodeDecodeError, RecursionError):
            # A proxy answers so while the server behind it restarts.
            raise (Unanswered if reply.is_server_error else ConfigError)(
                f"{self.url} answered HTTP {reply.status_code}, and not as a workspace of this "
                "version does. Check the address, and any proxy in front of it."
            ) from None
        said = problem.error_description or problem.error
        raise Declined(reply.status_code, f"The workspace refused: {said}", problem.error)
