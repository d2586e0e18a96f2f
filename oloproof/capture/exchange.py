"""One request to a model and its reply: live or replayed, whatever the HTTP client.

A client's hook wraps the request in a `ClientRequest`, and reports the reply to its `Exchange`.
"""

import time
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import json, structs

from oloproof.calls.outages import is_outage, is_outage_reply
from oloproof.capture import scope
from oloproof.capture.calls import ModelCall
from oloproof.capture.protocols import ModelAddress, parse_reply
from oloproof.capture.tape import ReplayInterrupt, Tape
from oloproof.masking import MASK, masked, without_credentials
from oloproof_events.model_calls import ModelCallStatus as Status
from oloproof_events.model_calls import ModelProtocol, StoredReply, TokenUsage

_NO_TOKENS = TokenUsage(0, 0)


class ClientRequest:
    """A request in the terms of one HTTP client. `send` and `drain` may return awaitables."""

    method: str
    url: str
    timeout_s: float | None = None
    """How long the client waits for the next bytes of a reply."""

    def body(self) -> bytes:
        raise NotImplementedError

    def headers(self) -> Iterable[tuple[str, str]]:
        raise NotImplementedError

    def send(self) -> Any:
        raise NotImplementedError

    def watch(self, response: Any, exchange: "Exchange") -> None:
        """Tell the exchange of the response's head, and later of each read and of its end."""
        raise NotImplementedError

    def drain(self, response: Any) -> Any:
        raise NotImplementedError

    def response(self, status: int, headers: dict[str, str], body: bytes) -> Any:
        """A response that has not been read yet."""
        raise NotImplementedError

    def exception(self, name: str, message: str) -> Exception:
        raise NotImplementedError


class Exchange:
    """Records one call. Its `tape` is None if the call belongs to no case."""

    def __init__(
        self, request: ClientRequest, address: ModelAddress, call: ModelCall, tape: Tape | None
    ) -> None:
        self.request, self.call, self.tape = request, call, tape
        self.chunks: list[bytes] = []
        self.replaying: StoredReply | None = None
        """What the app gets in place of a live reply. Only one with a `call.source` is logged."""
        self.address = address
        self._head: tuple[int | None, str | None, str | None] = None, None, None
        self._decompress: Callable[[bytes], bytes] | None = None
        self._first_byte_ms: float | None = None
        self._unfinished = [True]
        self.waiting_since: float | None = None
        """Set while it waits for a check of the served model."""
        self.start = time.perf_counter()
        if tape:
            call.sent_ms = tape.now_ms()
            call.started_ms = round(max(call.sent_ms + tape.added_ms(), 0), 3)
            tape.result.calls.append(call)
            tape.open_calls.append(self)

    def replayed_response(self) -> Any:
        reply = self.replaying
        assert reply
        if reply.http_status is None:
            self.ended()
        headers = {"content-type": reply.media_type, "x-should-retry": reply.should_retry}
        given = {name: value for name, value in headers.items() if value}
        return self.request.response(reply.http_status or 200, given, reply.data)

    # What the client's hook reports.

    def began(
        self, status: int, headers: Any, decompress: Callable[[bytes], bytes] | None = None
    ) -> None:
        self._head = status, headers.get("content-type"), headers.get("x-should-retry")
        self._decompress, self._first_byte_ms = decompress, self._elapsed_ms()

    def _elapsed_ms(self) -> float:
        return round((time.perf_counter() - self.start) * 1000, 3)

    def ended(self) -> None:
        """The body was read to its end. A replayed reply raises here what the recorded one did."""
        if not self._unfinished:
            return
        self._finish(Status.OK)
        reply, tape, source = self.replaying, self.tape, self.call.source
        if reply and reply.error:
            raise self.request.exception(*reply.error)
        if tape and source and self.call.status is Status.ABANDONED:
            tape.memory.refused_sources.add(source)  # the app now reads further than it did
            tape.result.repeat = True
            raise ReplayInterrupt

    def closed(self) -> None:
        self._finish(Status.ABANDONED)

    def failed(self, error: BaseException) -> None:
        if not isinstance(error, Exception):
            self.chunks = [] if type(error) is not GeneratorExit else self.chunks
            return self._finish(Status.ABANDONED)
        described = type(error).__name__, masked(str(error)[:1000])
        if _never_connected(error):
            return self._finish(Status.OUTAGE, described)
        if any("Timeout" in kind.__name__ for kind in type(error).__mro__):
            return self._finish(Status.TIMEOUT, described, self.request.timeout_s)
        return self._finish(Status.ERROR, described)

    def cut_off(self, timed_out: bool) -> None:
        """The attempt is over, and the call is not."""
        if timed_out and self.tape:
            self._finish(Status.TIMEOUT, timeout_s=self.tape.timeout_s)
        else:
            self._finish(Status.ABANDONED)

    # Completing the record.

    def _finish(
        self,
        status: Status,
        error: tuple[str, str] | None = None,
        timeout_s: float | None = None,
    ) -> None:
        try:
            self._unfinished.pop()  # atomic, since the engine may be cutting the call off
        except IndexError:
            return
        call, tape = self.call, self.tape
        try:
            if call.source:
                self._parse()
            else:
                self._describe(status, error, timeout_s)
        except Exception:
            call.key = None  # a fault of ours must not break the app's call
        if not tape:
            for listener in scope.stray_listeners:
                listener(call)
            return
        if not call.source and (self.waiting_since is not None or self.replaying):
            tape.result.calls = [other for other in tape.result.calls if other is not call]
            tape.result.repeat |= self.waiting_since is not None
            self.waiting_since = None
        if call.key and call.status is Status.OUTAGE:
            tape.give_back(call.key)
            call.key = None
        if call.parsed.served_model and not call.source:
            served = call.parsed.served_model
            is_told = tape.rules.vouches_for(self.address) or not self.address.echoes(
                call.model, served
            )
            tape.served.known[call.route] = served if is_told else None
        if call.parsed.ids and not call.discarded:
            tape.reply_ids |= dict.fromkeys(call.parsed.ids, call)
        tape.open_calls.remove(self)

    def _describe(
        self, status: Status, error: tuple[str, str] | None, timeout_s: float | None
    ) -> None:
        call, (http_status, media_type, should_retry) = self.call, self._head
        call.latency_ms = self._elapsed_ms()
        data = b"".join(self.chunks)
        if call.protocol is ModelProtocol.other:
            data = b""
        elif self._decompress:
            data = self._decompress(data)
        try:
            text, binary = data.decode(), False
        except UnicodeDecodeError:
            text, binary = data.decode("latin-1"), True
        call.reply = StoredReply(
            http_status=http_status,
            media_type=media_type,
            should_retry=should_retry,
            first_byte_ms=self._first_byte_ms,
            body=text,
            binary=binary,
            error=error,
            timeout_s=timeout_s,
        )
        self._parse()
        reported = http_status or 200
        if reported < 300:
            reported = call.parsed.error_status or reported
        if reported >= 300 and status is not Status.OUTAGE:
            # An unknown model is a fault of the set-up, and no draw of the model's.
            outage = reported == 404 or is_outage_reply(reported, text)
            status = Status.OUTAGE if outage else Status.ERROR
            call.key = call.key if reported >= 400 else None  # a redirect
        elif call.parsed.complete and status is Status.ABANDONED:
            status = Status.OK  # clients close a stream at its last event
        elif not call.parsed.complete and status is Status.OK:
            status = Status.ERROR
        call.status = status
        if status is Status.OUTAGE and not call.parsed.usage:
            call.parsed.usage = _NO_TOKENS
        self._mask()

    def _parse(self) -> None:
        call = self.call
        call.parsed = parsed = parse_reply(call.protocol, call.reply)
        if (call.reply.http_status or 0) >= 300:
            parsed.usage = parsed.usage or _NO_TOKENS
        elif parsed.complete and not parsed.served_model and call.model:
            parsed.served_model = self.address.wire.implied_model(call.model)

    def _mask(self) -> None:
        """A stream may spell a credential across several events, so its joined text is searched
        too. A masked reply is not the one that the app saw, so it cannot be replayed."""
        call, body = self.call, self.call.reply.body
        calls = call.parsed.tool_calls
        said = call.parsed.text + (json.encode(calls).decode() if calls else "")
        if without_credentials(said) != said:
            body, call.voids_route = without_credentials(said) or MASK, True
        elif (cleaned := without_credentials(body)) != body:
            body, call.voids_route = cleaned, (call.reply.http_status or 0) < 300
        elif call.status is not Status.OK and (call.reply.http_status or 0) >= 400:
            body = masked(body)
        if body is not call.reply.body:
            call.reply = structs.replace(call.reply, body=body, binary=False)


def _never_connected(error: Exception) -> bool:
    """Judged by its class alone: its context may be an earlier error that the app was handling."""
    reason = getattr(error, "reason", None)  # urllib3 wraps the last error of its retries
    kind = type(reason if isinstance(reason, Exception) else error)
    return kind.__name__ == "PoolTimeout" or is_outage(kind.__new__(kind))
