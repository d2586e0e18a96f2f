"""JSON over HTTP, for systems and model providers: connections, limits and what a status means."""

import re
import ssl
from collections.abc import Iterable, Mapping
from contextlib import closing
from datetime import UTC, datetime
from functools import cache
from math import isfinite
from time import monotonic
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from msgspec import Struct

from oloproof.calls.outages import NO_CREDIT, is_outage_reply
from oloproof.calls.steps import Call, CallTimeout, stating_outage
from oloproof.errors import ConfigError, OloproofError, TransientError
from oloproof.masking import (
    MASK,
    basic_login,
    is_credential,
    looks_random,
    masked,
    register_credential,
    spellings,
)
from oloproof.network.access import Network
from oloproof.values.json import MAX_BYTES, NotJson, from_json
from oloproof.version import VERSION

_RETRY_DELAY = re.compile(rb'retryDelay\\?": ?\\?"(\d{1,9}(?:\.\d+)?)s')
"""Google's APIs ask for a wait in the body of an error, and not in a header."""
_HEADERS = {
    "accept": "*/*",
    "accept-encoding": "gzip, deflate",
    "content-type": "application/json",
    "user-agent": f"oloproof/{VERSION}",
}
_CONNECT_SHARE = 0.9
"""Connecting is given up before the deadline, so that an absent host is told from a slow one."""


class HttpError(OloproofError):
    """A reply that asking again would not mend."""


class Unreachable(TransientError):
    """Nothing accepted the connection."""


def is_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(sound) and url.isprintable() and " " not in parts.netloc


def check_url(url: str, *field: str) -> None:
    if not is_url(url):
        raise ConfigError("this is not an address like http://localhost:8000/answer.", *field)


def without_login(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def _is_key_parameter(name: str, value: str) -> bool:
    """Azure Functions take their key as `code`."""
    return is_credential(name, value) or (name == "code" and looks_random(value))


def without_url_credentials(url: str) -> str:
    """With no login and no key in its query, so that it stays the same when those are rotated."""
    parts = urlsplit(without_login(url))
    pairs = parse_qsl(parts.query, keep_blank_values=True)
    kept = [(name, MASK if _is_key_parameter(name, value) else value) for name, value in pairs]
    return (parts if kept == pairs else parts._replace(query=urlencode(kept))).geturl()


def _login(url: str) -> tuple[str, str] | None:
    parts = urlsplit(url)
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    return (user, password) if user or password else None


def _url_credentials(url: str) -> list[str]:
    query = parse_qsl(urlsplit(url).query)
    credentials = [value for name, value in query if _is_key_parameter(name, value)]
    if login := _login(url):
        user, password = login
        credentials += [password or user, basic_login(user, password)]
    return credentials


def printable_url(url: str) -> str:
    """With no user, no password and no query values."""
    parts = urlsplit(without_login(url))
    pairs = (f"{p.partition('=')[0]}={MASK}" if "=" in p else MASK for p in parts.query.split("&"))
    return parts._replace(query="&".join(pairs) if parts.query else "").geturl()


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds, or None when the header is absent or junk. A date in the past means no wait."""
    from email.utils import parsedate_to_datetime

    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        text = headers.get(name, "")
        try:
            seconds = float(text) * scale
        except ValueError:
            try:
                date = parsedate_to_datetime(text)
            except (ValueError, OverflowError):
                continue
            seconds = (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
            seconds = max(seconds, 0)
        if isfinite(seconds) and seconds >= 0:
            return seconds
    return None


def _hidden(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


class Reply(Struct):
    status: int
    headers: Mapping[str, str]
    body: bytes
    secrets: list[str]
    arrivals: list[tuple[int, float]] = []
    """After each read: how long the body was, and the time by `monotonic`."""
    ended: float = 0.0

    @property
    def text(self) -> str:
        """The start of the body, which is where an error is explained."""
        return self.body[:4096].decode(errors="replace")

    @property
    def excerpt(self) -> str:
        text = masked(_hidden(self.text, self.secrets))
        return " ".join(text.split())[:300]

    @property
    def complaint(self) -> str:
        return f"HTTP {self.status}: {self.excerpt}".removesuffix(": ")

    @property
    def retry_after(self) -> float | None:
        asked = retry_after(self.headers)
        if asked is None and (delay := _RETRY_DELAY.search(self.body)):
            return float(delay[1])
        return asked

    @property
    def is_rate_limit(self) -> bool:
        """Whether the server asks us to slow down. An empty account may also be a 429."""
        if self.status == 429:
            return not NO_CREDIT.search(self.text)
        return self.status in (503, 529) and self.retry_after is not None

    def check(self) -> None:
        """Anything but 2xx is an error; 408, 429 and 5xx are worth another attempt."""
        if 200 <= self.status < 300:
            return
        message, outage = self.complaint, is_outage_reply(self.status, self.text)
        if self.status in (408, 429) or self.status >= 500:
            wait = self.retry_after
            error = TransientError(message, retryable=True, retry_after=wait, status=self.status)
            raise stating_outage(error, outage)
        if "location" in self.headers:
            target = printable_url(_hidden(self.headers["location"], self.secrets))
            message = f"HTTP {self.status}: redirects are not followed. Use the address {target}"
        raise stating_outage(HttpError(message), outage)

    def json(self) -> Any:
        try:
            return from_json(self.body)
        except NotJson as error:
            kind = _hidden(self.headers.get("content-type", "no content type"), self.secrets)
            raise HttpError(f"the reply ({kind}) is not JSON: {self.excerpt} ({error})") from None


class Connections:
    """Requests to one server. Each request in flight has a transport to itself, which is several
    times cheaper than sharing one. There is no `httpx.Client`: cases are independent, so no cookie
    is kept and no redirect followed. A reply is returned as it came, and the secrets that it
    echoes are masked only where an error quotes it."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        timeout_s: float,
        secrets: Iterable[str],
        network: Network,
    ) -> None:
        import httpx

        from oloproof.network.proxies import ProxyChoice

        network.check(url)
        self._proxy = ProxyChoice(url, use_proxies=network.uses_proxies)
        parts = urlsplit(url)
        in_query = [value for _, value in parse_qsl(parts.query) if len(value) >= 8]
        self._secrets = [form for value in in_query for form in spellings(value)]
        self.hide([*secrets, *_url_credentials(url)])
        self.address = printable_url(url)
        proxy = self._proxy.proxy_variable
        self.through = f" through the proxy in {proxy}" if proxy else ""
        self._headers = httpx.Headers(_HEADERS)
        self._headers.update(headers)
        self._login = {}
        if login := _login(url):
            self._login["authorization"] = f"Basic {basic_login(*login)}"
        self._parsed = cache(httpx.URL)
        self._timeout_s = timeout_s
        limits = httpx.Timeout(timeout_s, connect=timeout_s * _CONNECT_SHARE)
        self._extensions = {"timeout": limits.as_dict()}
        secure = parts.scheme == "https"
        try:
            self._tls = (
                httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            )
        except OSError as error:
            raise ConfigError(
                f"The certificates that SSL_CERT_FILE or SSL_CERT_DIR names cannot be read: "
                f"{error}. Correct the variable, or unset it."
            ) from None
        self._idle: list[httpx.HTTPTransport] = []

    def hide(self, credentials: Iterable[str]) -> None:
        """Keep these out of errors, and out of all that is stored."""
        forms = set(self._secrets)
        for credential in filter(None, credentials):
            register_credential(credential)
            forms |= spellings(credential)
        self._secrets = sorted(forms, key=len, reverse=True)

    def call(
        self,
        method: str,
        url: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Call:
        """Its result is a `Reply` of any status. The time-out covers the whole exchange."""
        return Call(self._send, (method, url, body, headers), self._timeout_s)

    def _send(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str] | None
    ) -> Reply:
        import httpx
        from socksio import SOCKSError

        deadline = monotonic() + self._timeout_s
        try:
            transport = self._idle.pop()
        except IndexError:
            transport = self._proxy.transport(self._tls)
        try:
            sent = self._headers
            if headers or self._login:
                sent = sent.copy()
                sent.update({**(headers or {}), **self._login})
            request = httpx.Request(
                method, self._parsed(url), headers=sent, content=body, extensions=self._extensions
            )
            with closing(transport.handle_request(request)) as response:
                data, arrivals = bytearray(), []
                for chunk in response.iter_bytes():
                    data += chunk
                    arrivals.append((len(data), monotonic()))
                    if len(data) > MAX_BYTES:
                        raise HttpError(f"the reply is past the limit of {MAX_BYTES >> 20} MB")
                    if monotonic() > deadline:
                        raise CallTimeout(self._timeout_s)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, SOCKSError) as error:
            cause = _hidden(str(error), self._secrets)
            raise Unreachable(
                f"cannot connect to {self.address}{self.through}: {cause}", retryable=True
            ) from None
        except httpx.TimeoutException:
            raise CallTimeout(self._timeout_s) from None
        except (httpx.NetworkError, httpx.RemoteProtocolError) as error:
            cause = _hidden(str(error), self._secrets)
            broken = TransientError(f"the connection failed: {cause}", retryable=True)
            raise stating_outage(broken, False) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise HttpError(
                f"the exchange with {self.address} failed: {type(error).__name__}"
            ) from None
        finally:
            self._idle.append(transport)
        return Reply(
            response.status_code,
            response.headers,
            bytes(data),
            self._secrets,
            arrivals,
            monotonic(),
        )

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
