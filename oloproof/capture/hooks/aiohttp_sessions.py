"""aiohttp's sessions, which google-genai uses for async calls whenever aiohttp is installed."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial, wraps
from http.client import responses
from types import ModuleType
from typing import Any

from oloproof.capture import scope
from oloproof.capture.exchange import ClientRequest, Exchange
from oloproof.capture.interception import send_async


class _WatchedReader:
    """Stands in for a response's `StreamReader`."""

    def __init__(self, reader: Any, exchange: Exchange) -> None:
        self._reader, self._exchange = reader, exchange

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._reader, name)
        reads = name.startswith("read") and name != "read_nowait"
        return partial(self._read, attribute) if reads else attribute

    async def _read(self, read: Callable[..., Awaitable[Any]], *args: Any, **options: Any) -> Any:
        try:
            result = await read(*args, **options)
        except BaseException as error:
            self._exchange.failed(error)
            raise
        data = result[0] if isinstance(result, tuple) else result
        self._exchange.chunks.append(data)
        to_the_end = read.__name__ == "read" and not args and not options
        if self._reader.at_eof() and (to_the_end or not data):
            self._exchange.ended()
        return result

    async def _each(self, read: Callable[[], Awaitable[bytes]]) -> AsyncIterator[bytes]:
        while data := await read():
            yield data

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._each(self.readline)

    def iter_any(self) -> AsyncIterator[bytes]:
        return self._each(self.readany)

    def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        return self._each(partial(self.read, size))

    async def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        while (chunk := await self.readchunk()) != (b"", False):
            yield chunk

    def set_exception(self, *args: Any) -> None:
        """aiohttp calls this when the response is released."""
        self._exchange.closed()
        self._reader.set_exception(*args)


class _NoConnection:
    """The flow control of a replayed response, which has nothing to control."""

    connected, output_size, _reading_paused = True, 0, False

    def pause_reading(self, *_: Any, **__: Any) -> None:
        pass

    resume_reading = pause_reading


class _AiohttpRequest(ClientRequest):
    def __init__(
        self, aiohttp: Any, session: Any, method: str, url: Any, options: dict[str, Any], plain: Any
    ) -> None:
        self._url = session._build_url(url).extend_query(options.get("params") or {})
        self.method, self.url = method.upper(), str(self._url)
        timeout = options.get("timeout")
        timeout = timeout if isinstance(timeout, aiohttp.ClientTimeout) else session.timeout
        self.timeout_s = timeout.sock_read or timeout.total
        self._aiohttp, self._session, self._options = aiohttp, session, options
        self._send = partial(plain, session, method, url, **options)

    def body(self) -> bytes:
        data = self._options.get("data")
        if self._options.get("json") is not None:
            data = json.dumps(self._options["json"], default=str)
        return data.encode() if isinstance(data, str) else data if isinstance(data, bytes) else b""

    def headers(self) -> Iterable[tuple[str, str]]:
        return [*self._session.headers.items(), *dict(self._options.get("headers") or {}).items()]

    def send(self) -> Any:
        return self._send()

    def watch(self, response: Any, exchange: Exchange) -> None:
        exchange.began(response.status, response.headers)
        response.content = _WatchedReader(response.content, exchange)
        if exchange.replaying and self._raises_for_status():
            response.raise_for_status()

    def _raises_for_status(self) -> bool:
        given = self._options.get("raise_for_status")
        return (self._session.raise_for_status if given is None else given) is True

    def drain(self, response: Any) -> Any:
        return response.read()

    def response(self, status: int, headers: dict[str, str], body: bytes) -> Any:
        aiohttp, loop = self._aiohttp, asyncio.get_running_loop()
        fields = aiohttp.client_reqrep.CIMultiDictProxy(aiohttp.client_reqrep.CIMultiDict(headers))
        response = aiohttp.ClientResponse(
            self.method,
            self._url,
            writer=None,
            continue100=None,
            timer=None,
            request_info=aiohttp.RequestInfo(self._url, self.method, fields, self._url),
            traces=[],
            loop=loop,
            session=None,
            stream_writer=_NoConnection(),
        )
        response.status, response.reason = status, responses.get(status, "")
        response._headers, response._raw_headers = fields, ()
        response.content = aiohttp.StreamReader(_NoConnection(), len(body) + 1, loop=loop)
        response.content.feed_data(body)
        response.content.feed_eof()
        return response

    def exception(self, name: str, message: str) -> Exception:
        if "Timeout" in name:
            return TimeoutError(message)
        kind = "ClientPayloadError" if name == "ClientPayloadError" else "ServerDisconnectedError"
        return getattr(self._aiohttp, kind)(message)  # type: ignore[no-any-return]


def hook(aiohttp: ModuleType) -> None:
    plain = aiohttp.ClientSession._request

    @wraps(plain)
    async def request(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        try:
            wrapped = scope.watching() and _AiohttpRequest(
                aiohttp, session, method, str_or_url, options, plain
            )
        except Exception:  # such as a bad address, which aiohttp reports in its own way
            wrapped = False
        return await (
            send_async(wrapped) if wrapped else plain(session, method, str_or_url, **options)
        )

    aiohttp.ClientSession._request = request
