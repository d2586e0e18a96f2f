"""httpx and httpx2, hooked where a client picks its transport, so that any transport is seen.

The standard transport is hooked too, since our own prompts send through it with no client.
"""

import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

from oloproof.capture import scope
from oloproof.capture.exchange import ClientRequest, Exchange
from oloproof.capture.interception import send, send_async


class _WatchedStream:
    """Passes each chunk on as it arrives."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream, self._exchange = stream, exchange

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._exchange.chunks.append(chunk)
                yield chunk
        except BaseException as error:
            self._exchange.failed(error)
            raise
        self._exchange.ended()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        try:
            async for chunk in chunks:
                self._exchange.chunks.append(chunk)
                yield chunk
        except BaseException as error:
            self._exchange.failed(error)
            if hasattr(chunks, "aclose"):
                await chunks.aclose()
            raise
        self._exchange.ended()

    def close(self) -> None:
        self._exchange.closed()
        self._stream.close()

    async def aclose(self) -> None:
        self._exchange.closed()
        await self._stream.aclose()


class _HttpxRequest(ClientRequest):
    def __init__(self, transport: "_WatchedTransport", request: Any, is_async: bool) -> None:
        self.method, self.url = request.method, str(request.url)
        self.timeout_s = request.extensions.get("timeout", {}).get("read")
        self._httpx, self._stream_class = transport.httpx, transport.stream_class
        self._transport, self._request, self._is_async = transport.inner, request, is_async

    def body(self) -> bytes:
        return getattr(self._request, "_content", b"")  # an upload from a stream is left alone

    def headers(self) -> Iterable[tuple[str, str]]:
        return self._request.headers.multi_items()  # type: ignore[no-any-return]

    def send(self) -> Any:
        if self._is_async:
            return self._transport.handle_async_request(self._request)
        return self._transport.handle_request(self._request)

    def watch(self, response: Any, exchange: Exchange) -> None:
        if response.is_closed:  # the transport has read it already
            exchange.began(response.status_code, response.headers)
            exchange.chunks.append(response.content)
            return exchange.ended()
        encoding = response.headers.get("content-encoding")
        decompress = partial(self._decompressed, encoding) if encoding else None
        exchange.began(response.status_code, response.headers, decompress)
        response.stream = self._stream_class(response.stream, exchange)
        return None

    def _decompressed(self, encoding: str, data: bytes) -> bytes:
        if encoding == "gzip":  # httpx refuses a stream that was closed before its trailer
            return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(data)
        headers = {"content-encoding": encoding}
        return bytes(self._httpx.Response(200, headers=headers, content=data).content)

    def drain(self, response: Any) -> Any:
        return response.aread() if self._is_async else response.read()

    def response(self, status: int, headers: dict[str, str], body: bytes) -> Any:
        return self._httpx.Response(status, headers=headers, stream=self._httpx.ByteStream(body))

    def exception(self, name: str, message: str) -> Exception:
        kind: Callable[[str], Exception] = getattr(self._httpx, name, None) or RuntimeError
        is_error = isinstance(kind, type) and issubclass(kind, self._httpx.RequestError)
        return kind(message) if is_error else self._httpx.TransportError(message)


class _WatchedTransport:
    def __init__(self, httpx: Any, stream_class: type[_WatchedStream], inner: Any) -> None:
        self.httpx, self.stream_class, self.inner = httpx, stream_class, inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def handle_request(self, request: Any) -> Any:
        return send(_HttpxRequest(self, request, is_async=False))

    async def handle_async_request(self, request: Any) -> Any:
        return await send_async(_HttpxRequest(self, request, is_async=True))


def hook(httpx: ModuleType) -> None:
    bases = _WatchedStream, httpx.SyncByteStream, httpx.AsyncByteStream
    stream_class = type("WatchedStream", bases, {})

    def wrap(client_class: Any) -> None:
        plain = client_class._transport_for_url

        def transport_for_url(client: Any, url: Any) -> Any:
            transport = plain(client, url)
            return (
                _WatchedTransport(httpx, stream_class, transport) if scope.watching() else transport
            )

        client_class._transport_for_url = transport_for_url

    wrap(httpx.Client)
    wrap(httpx.AsyncClient)
    send_plainly = httpx.HTTPTransport.handle_request

    def handle_request(transport: Any, request: Any) -> Any:
        if not scope.watching():
            return send_plainly(transport, request)
        inner = SimpleNamespace(handle_request=partial(send_plainly, transport))
        return _WatchedTransport(httpx, stream_class, inner).handle_request(request)

    httpx.HTTPTransport.handle_request = handle_request
