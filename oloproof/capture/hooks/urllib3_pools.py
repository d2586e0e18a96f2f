"""urllib3's connection pools, through which boto3 and requests send."""

import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial, wraps
from types import ModuleType
from typing import Any

from oloproof.capture import scope
from oloproof.capture.exchange import ClientRequest, Exchange
from oloproof.capture.interception import send


class _WatchedBody:
    """Replaces the methods through which a response is read."""

    def __init__(self, response: Any, exchange: Exchange) -> None:
        self._response, self._exchange = response, exchange
        self._is_reading = False

    def install(self) -> None:
        response = self._response
        for name, wrapper in (
            ("read", self._read),
            ("read1", self._read),
            ("read_chunked", self._read_chunked),
            ("close", self._close),
        ):
            if hasattr(response, name):
                setattr(response, name, partial(wrapper, getattr(response, name)))

    def _taken(self, read: Callable[[], bytes | None]) -> bytes | None:
        self._is_reading = True
        try:
            data = read()
        except BaseException as error:
            self._exchange.failed(error)
            raise
        finally:
            self._is_reading = False
        self._exchange.chunks.append(data or b"")
        return data

    def _read(self, plain: Callable[..., bytes], *args: Any, **options: Any) -> bytes | None:
        data = self._taken(partial(plain, *args, **options))
        if self._response.isclosed() and not len(getattr(self._response, "_decoded_buffer", "")):
            self._exchange.ended()
        return data

    def _read_chunked(
        self, plain: Callable[..., Iterator[bytes]], *args: Any, **options: Any
    ) -> Iterator[bytes]:
        chunks = plain(*args, **options)
        while (chunk := self._taken(partial(next, chunks, None))) is not None:
            yield chunk
        self._exchange.ended()

    def _close(self, plain: Callable[[], None]) -> None:
        """urllib3 also closes a response on its way to raising, which is not the app giving up."""
        if not self._is_reading:
            self._exchange.closed()
        plain()


class _Urllib3Request(ClientRequest):
    def __init__(
        self, urllib3: Any, pool: Any, method: str, target: str, options: dict[str, Any], plain: Any
    ) -> None:
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        port = "" if pool.port in (None, 80, 443) else f":{pool.port}"
        self.method = method
        self.url = f"{pool.scheme}://{host}{port}{target}" if target.startswith("/") else target
        timeout = options.get("timeout", pool.timeout)
        seconds = getattr(timeout, "_read", timeout)
        self.timeout_s = seconds if isinstance(seconds, int | float) else None
        self._urllib3, self._pool, self._options = urllib3, pool, options
        self._send = partial(plain, pool, method, target, **options)

    def body(self) -> bytes:
        body = self._options.get("body")
        return body.encode() if isinstance(body, str) else body if isinstance(body, bytes) else b""

    def headers(self) -> Iterable[tuple[str, str]]:
        for name, value in (self._options.get("headers") or {}).items():
            yield name, value.decode("latin-1") if isinstance(value, bytes) else value

    def send(self) -> Any:
        return self._send()

    def watch(self, response: Any, exchange: Exchange) -> None:
        exchange.began(response.status, response.headers)
        if self._options.get("preload_content", True):
            exchange.chunks.append(response.data)
            return exchange.ended()
        return _WatchedBody(response, exchange).install()

    def drain(self, response: Any) -> None:
        for _ in response.stream(decode_content=True):
            pass
        response.release_conn()

    def response(self, status: int, headers: dict[str, str], body: bytes) -> Any:
        preload = self._options.get("preload_content", True)
        return self._urllib3.HTTPResponse(_Body(body), headers, status, preload_content=preload)

    def exception(self, name: str, message: str) -> Exception:
        errors = self._urllib3.exceptions
        if "Timeout" in name:
            return errors.ReadTimeoutError(self._pool, self.url, message)  # type: ignore[no-any-return]
        return errors.ProtocolError(message)  # type: ignore[no-any-return]


class _Body(io.BytesIO):
    """urllib3 asks this of the file under a response, to learn that the body has ended."""

    def isclosed(self) -> bool:
        return self.closed


def hook(urllib3: ModuleType) -> None:
    plain = urllib3.HTTPConnectionPool.urlopen

    @wraps(plain)
    def urlopen(pool: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
        if args or not scope.watching():  # urllib3 passes arguments by position to its own retries
            return plain(pool, method, url, *args, **options)
        return send(_Urllib3Request(urllib3, pool, method, url, options, plain))

    urllib3.HTTPConnectionPool.urlopen = urlopen
