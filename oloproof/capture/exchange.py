"""One request to a model and its reply: live or replayed, whatever the HTTP client.

A client's hook wraps the request in a `ClientRequest` and hands it to `send` or `send_async`.
"""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from math import inf
from typing import Any

from msgspec import json, structs

from oloproof.capture import scope
from oloproof.capture.calls import ModelCall, Recording
from oloproof.capture.keys import behaviour_headers, meaning_of, short_digest
from oloproof.capture.protocols import ModelAddress, model_address, parse_reply
from oloproof.capture.spans import current_span_id
from oloproof.capture.tape import ReplayInterrupt, Tape
from oloproof.masking import MASK, mask_json, masked, register_settings, without_credentials
from oloproof.outages import is_outage, is_outage_reply
from oloproof_events.model_calls import ModelCallStatus as Status
from oloproof_events.model_calls import ModelProtocol, StoredReply, TokenUsage

_POLL_S = 0.005
_CANCEL_MARGIN_S = 0.5
"""How long past its recorded end a cancelled call waits for the app to cancel it again."""
_NO_TOKENS = TokenUsage(0, 0)
_decode = json.Decoder(dict).decode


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
        self._address, self._thread = address, threading.get_ident()
        self._head: tuple[int | None, str | None, str | None] = None, None, None
        self._decompress: Callable[[bytes], bytes] | None = None
        self._first_byte_ms: float | None = None
        self._unfinished = [True]
        self._waiting_since: float | None = None
        self._start = time.perf_counter()
        if tape:
            call.sent_ms = tape.now_ms()
            call.started_ms = round(max(call.sent_ms + tape.added_ms(), 0), 3)
            tape.result.calls.append(call)
            tape.open_calls.append(self)

    # Choosing between a recording and a live call.

    def choose(self, *, blocking: bool) -> Generator["float | Exchange", None, None]:
        """Leaves `replaying` set, or None for a live call. It yields seconds to sleep, and checks
        to be sent."""
        tape, call = self.tape, self.call
        if not (tape and call.key and call.replayable and tape.rules.reads_recordings):
            return
        if call.route in tape.memory.refused_routes:
            return
        for recording in _timed(tape, tape.recordings(call.key)):
            if recording.source in tape.memory.refused_sources or self._has_more_time(recording):
                continue
            if recording.served_model and call.route not in tape.served.known:
                if outage := (yield from self._check(tape, recording, blocking)):
                    self.replaying = outage.reply
                    return
                if call.route not in tape.served.known:
                    yield from self._replay(tape, recording)
            if recording.served_model in (None, tape.served.known.get(call.route)):
                yield from self._replay(tape, recording)
            if self.replaying:
                return
        self._start = time.perf_counter()

    def _has_more_time(self, recording: Recording) -> bool:
        """Whether a recorded time-out no longer stands, because its limit was raised."""
        reply, tape = recording.reply, self.tape
        if not (reply and tape and reply.timeout_s and recording.status is Status.TIMEOUT):
            return False
        if reply.error:
            return self.request.timeout_s is None or self.request.timeout_s > reply.timeout_s
        # If little of the case's time went on model calls, the app's own code was the slow part.
        spent_s = (self.call.started_ms + recording.latency_ms) / 1000
        return tape.timeout_s > reply.timeout_s or spent_s < tape.timeout_s / 4

    def _check(
        self, tape: Tape, recording: Recording, blocking: bool
    ) -> Generator["float | Exchange", None, ModelCall | None]:
        """Learn the served model, or wait while another call does. An outage is returned, for the
        app to meet as it would have without us."""
        route, self._waiting_since = self.call.route, tape.now_ms()
        outage = None
        while route not in tape.served.known and not outage and not tape.closed:
            if not tape.served.claim(route, self, blocking=blocking):
                yield _POLL_S
                continue
            hopeful = recording.status is Status.OK
            if not (hopeful or tape.served.may_check_with_failure(route)):
                tape.served.excuse(route)
                break
            twin = structs.replace(self.call, key=None, discarded=True)
            yield Exchange(self.request, self._address, twin, tape)
            if twin.status is Status.OUTAGE:
                tape.served.excuse(route)
                outage = twin
            elif twin.status is Status.OK:
                tape.served.known.setdefault(route, None)
            elif not hopeful:
                tape.served.excuse(route)
                break  # the failure is replayed unchecked, and another request makes the check
        if tape.closed:
            raise ReplayInterrupt
        tape.checking.append((self._waiting_since, tape.now_ms()))
        self._waiting_since = None
        return outage

    def is_worth_waiting_for(self, blocking: bool) -> bool:
        same_thread = blocking and self._thread == threading.get_ident()
        return self._waiting_since is not None and not same_thread

    def _replay(self, tape: Tape, recording: Recording) -> Generator[float, None, None]:
        call, reply = self.call, recording.reply
        if reply is None:
            self.replaying, tape.result.failure_stands = StoredReply(), True
            raise ReplayInterrupt
        limit_ms = (self.request.timeout_s or inf) * 1000
        if (reply.first_byte_ms or 0) > limit_ms:  # the client's time-out has been lowered
            tape.skipped.append((recording.started_ms, recording.started_ms + limit_ms))
            self.replaying = StoredReply(error=("ReadTimeout", "timed out"))
            return
        call.source, call.status, call.reply = recording.source, recording.status, reply
        call.latency_ms = recording.latency_ms
        if recording.status is Status.ABANDONED:
            # Only the app knows its own time limit, so it is given the same wait to act on.
            wait_s = max(recording.latency_ms, recording.ended_ms - tape.now_ms()) / 1000
            yield wait_s if reply.body else wait_s + _CANCEL_MARGIN_S
            if tape.closed:
                raise ReplayInterrupt
            if not reply.body:
                call.source = None
                return
        elif tape.rules.paced and recording.status is not Status.TIMEOUT:
            yield recording.latency_ms / 1000
        else:
            tape.skipped.append((recording.started_ms, recording.ended_ms))
        self.replaying = reply
        if recording.status is Status.TIMEOUT and not reply.error:
            tape.result.timed_out = True
            self._finish(None)
            raise ReplayInterrupt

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
        return round((time.perf_counter() - self._start) * 1000, 3)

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
        status: Status | None,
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
            elif status:
                self._describe(status, error, timeout_s)
        except Exception:
            call.key = None  # a fault of ours must not break the app's call
        if not tape:
            for listener in scope.stray_listeners:
                listener(call)
            return
        if not call.source and (self._waiting_since is not None or self.replaying):
            tape.result.calls = [other for other in tape.result.calls if other is not call]
            tape.result.repeat |= self._waiting_since is not None
            self._waiting_since = None
        if call.key and call.status is Status.OUTAGE:
            tape.give_back(call.key)
            call.key = None
        if call.parsed.served_model and not call.source:
            tape.served.known[call.route] = call.parsed.served_model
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
            parsed.served_model = self._address.wire.implied_model(call.model)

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


def _timed(tape: Tape, recordings: Iterable[Recording]) -> Iterator[Recording]:
    """The first recording of an earlier run waits for that whole run to be checked."""
    start_ms = tape.now_ms()
    for recording in recordings:
        if (end_ms := tape.now_ms()) - start_ms > _POLL_S * 1000:
            tape.checking.append((start_ms, end_ms))
        yield recording
        start_ms = tape.now_ms()


def _never_connected(error: Exception) -> bool:
    """Judged by its class alone: its context may be an earlier error that the app was handling."""
    reason = getattr(error, "reason", None)  # urllib3 wraps the last error of its retries
    kind = type(reason if isinstance(reason, Exception) else error)
    return kind.__name__ == "PoolTimeout" or is_outage(kind.__new__(kind))


def begin(request: ClientRequest) -> Exchange | None:
    """None for traffic that is no model call, which the hook passes on untouched."""
    try:
        return _begin(request, scope.current_scope.get())
    except Exception:
        scope.Strays.count += 1  # a call may have been missed, so usage is no longer known
        return None


def _begin(request: ClientRequest, owner: scope.CallScope | None) -> Exchange | None:
    tape = owner.open_tape() if owner else None
    address = model_address(request.url) if request.method == "POST" else None
    wire, body = address.wire if address else None, b""
    fields: dict[str, Any] = {}
    if wire and wire.one_of:
        try:
            fields = _decode(body := request.body())
        except ValueError:
            if tape:  # such as a compressed body, which may well be a model call
                tape.result.complete = False
    if not address or not wire or (wire.one_of and not any(map(fields.__contains__, wire.one_of))):
        if tape and tape.reply_ids:
            tape.notice_ids(request.url)
        return None
    model = address.model or fields.get("model")
    headers = behaviour_headers(request.headers())
    if stateful := wire.is_stateful(fields):
        for name in ("tools", "mcp_servers", "data_sources"):
            register_settings(fields.get(name), name)
    call = ModelCall(
        protocol=wire.protocol,
        url=without_credentials(address.url),
        host=f"{address.host}:{address.port}",
        model=model if isinstance(model, str) else None,
        request=mask_json(body).decode(),
    )
    if not tape or tape.closed:
        scope.Strays.count += not (tape and tape.result.timed_out)
        tape = None
    else:
        call.offers_tools, call.span_id = wire.offers_tools(fields), current_span_id()
        if tape.result.calls:
            call.tool_results = wire.tool_results(fields)
        salt, route = tape.rules.salt, json.encode([address.base, wire.protocol, model, headers])
        call.route = short_digest(salt, route)
        if stateful:
            tape.notice_ids(call.request)
        else:
            meaning = b"%b %b %b" % (route, address.url.encode(), meaning_of(wire, fields))
            call.key, call.replayable = tape.key_for(meaning), tape.rules.covers(address)
    for listener in scope.on_model_call:
        listener(call.replayable)
    return Exchange(request, address, call, tape)


def send(request: ClientRequest) -> Any:
    if not (exchange := begin(request)):
        return request.send()
    token = scope.sending.set(exchange.call.replayable)
    try:
        for step in exchange.choose(blocking=True):
            if isinstance(step, Exchange):
                try:
                    request.drain(_watched(step, request.send()))
                except Exception as error:
                    step.failed(error)
            else:
                time.sleep(step)
        response = exchange.replayed_response() if exchange.replaying else request.send()
        return _watched(exchange, response)
    except BaseException as error:
        exchange.failed(error)
        raise
    finally:
        scope.sending.reset(token)


async def send_async(request: ClientRequest) -> Any:
    if not (exchange := begin(request)):
        return await request.send()
    token = scope.sending.set(exchange.call.replayable)
    try:
        for step in exchange.choose(blocking=False):
            if isinstance(step, Exchange):
                try:
                    await request.drain(_watched(step, await request.send()))
                except Exception as error:
                    step.failed(error)
            else:
                import anyio

                await anyio.sleep(step)
        response = exchange.replayed_response() if exchange.replaying else await request.send()
        return _watched(exchange, response)
    except BaseException as error:
        exchange.failed(error)
        raise
    finally:
        scope.sending.reset(token)


def _watched(exchange: Exchange, response: Any) -> Any:
    try:
        exchange.request.watch(response, exchange)
    except Exception:
        if exchange.replaying:
            raise
        exchange.call.key = None  # a fault of ours must not break the app's call
    return response
