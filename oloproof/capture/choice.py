"""Whether a call is answered from a recording, and how long that takes."""

import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from math import inf

from msgspec import structs

from oloproof.calls.steps import keeps_quick_answers
from oloproof.capture.calls import ModelCall, Recording
from oloproof.capture.deadlines import wait_for_deadlines
from oloproof.capture.exchange import Exchange
from oloproof.capture.tape import ReplayInterrupt, Tape
from oloproof_events.model_calls import ModelCallStatus as Status
from oloproof_events.model_calls import StoredReply

_POLL_S = 0.005
_CANCEL_MARGIN_S = 0.5
"""How long past its recorded end a cancelled call waits for the app to cancel it again."""
_CLIENT_TIMEOUT = StoredReply(error=("ReadTimeout", "timed out"))

Step = float | Exchange
"""Seconds to sleep, or a check of the served model to be sent and read to its end."""


def choose(exchange: Exchange, *, blocking: bool) -> Iterable[Step]:
    """Once the steps are done, `exchange.replaying` is set unless the call is to be live."""
    tape, call = exchange.tape, exchange.call
    if not (tape and call.key and call.replayable and tape.rules.reads_recordings):
        return ()
    if call.route in tape.memory.refused_routes:
        return ()
    return _Choice(exchange, tape, blocking).steps(call.key)


class _Choice:
    def __init__(self, exchange: Exchange, tape: Tape, blocking: bool) -> None:
        self._exchange, self._call, self._tape = exchange, exchange.call, tape
        self._blocking, self._thread = blocking, threading.get_ident()

    def steps(self, key: bytes) -> Iterator[Step]:
        exchange, known, route = self._exchange, self._tape.served.known, self._call.route
        outlasted: list[Recording] = []
        for recording in self._recordings(key):
            if recording.source in self._tape.memory.refused_sources:
                continue
            if self._has_more_time(recording):
                outlasted.append(recording)
                continue
            needs_check = recording.served_model and route not in known
            if needs_check and (outage := (yield from self._check(recording))):
                exchange.replaying = outage.reply
                return
            # Only a failure gets here with its route unchecked, and it stands.
            if recording.served_model in (None, known.get(route, recording.served_model)):
                yield from self._replay(recording)
            if exchange.replaying:
                return
        if outlasted and self._must_take_longer(outlasted):
            self._tape.redrawn.append((self._call, outlasted[-1]))
        exchange.start = time.perf_counter()

    def _limits(self, timed_out: StoredReply) -> tuple[float, float]:
        """The limit that ended a recorded call, which is the client's or the case's, and its value
        now."""
        now_s = (
            (self._exchange.request.timeout_s or inf) if timed_out.error else self._tape.timeout_s
        )
        return timed_out.timeout_s or 0, now_s

    def _must_take_longer(self, outlasted: list[Recording]) -> bool:
        old_s, new_s = self._limits(outlasted[-1].reply or StoredReply())
        return new_s > old_s and not keeps_quick_answers(old_s, new_s, retried=len(outlasted) > 1)

    def _recordings(self, key: bytes) -> Iterator[Recording]:
        """The first of an earlier run waits for that whole run to be checked."""
        tape, start_ms = self._tape, self._tape.now_ms()
        with suppress(Exception):  # a fault of ours must not break the app's call
            for recording in tape.recordings(key):
                if (end_ms := tape.now_ms()) - start_ms > _POLL_S * 1000:
                    tape.checking.append((start_ms, end_ms))
                yield recording
                start_ms = tape.now_ms()

    def _has_more_time(self, recording: Recording) -> bool:
        """Whether a recorded time-out no longer stands, because its limit was raised."""
        reply = recording.reply
        if not (reply and reply.timeout_s and recording.status is Status.TIMEOUT):
            return False
        if recording.source in self._tape.memory.standing_sources:
            return False
        old_s, new_s = self._limits(reply)
        # If little of the case's time went on model calls, the app's own code was the slow part.
        spent_s = (self._call.started_ms + recording.latency_ms) / 1000
        return new_s > old_s or (not reply.error and spent_s < new_s / 4)

    def _check(self, recording: Recording) -> Generator[Step, None, ModelCall | None]:
        """Learn the served model, or wait while another call does. An outage is returned, for the
        app to meet as it would have without us."""
        exchange, tape, route = self._exchange, self._tape, self._call.route
        served, hopeful, outage = tape.served, recording.status is Status.OK, None
        since = exchange.waiting_since = tape.now_ms()
        while route not in served.known and not outage and not tape.closed:
            if not served.claim(route, self, blocking=self._blocking):
                yield _POLL_S
                continue
            if hopeful or served.may_check_with_failure(route):
                twin = structs.replace(self._call, key=None, discarded=True)
                yield Exchange(exchange.request, exchange.address, twin, tape)
                if twin.status is Status.OK:
                    served.known.setdefault(route, None)
                outage = twin if twin.status is Status.OUTAGE else None
            if outage or not hopeful:
                served.excuse(route)
                break
        if tape.closed:
            raise ReplayInterrupt
        tape.checking.append((since, tape.now_ms()))
        exchange.waiting_since = None
        return outage

    def is_worth_waiting_for(self, blocking: bool) -> bool:
        same_thread = blocking and self._thread == threading.get_ident()
        return self._exchange.waiting_since is not None and not same_thread

    def _replay(self, recording: Recording) -> Iterator[float]:
        exchange, call, tape, reply = self._exchange, self._call, self._tape, recording.reply
        exchange.replaying = reply or StoredReply()
        if reply is None:
            tape.result.failure_stands = True
            raise ReplayInterrupt
        limit_ms = (exchange.request.timeout_s or inf) * 1000
        if (reply.first_byte_ms or 0) > limit_ms:  # the client's time-out has been lowered
            tape.skipped.append((recording.started_ms, recording.started_ms + limit_ms))
            exchange.replaying = _CLIENT_TIMEOUT
            return
        if recording.status is not Status.ABANDONED:
            yield from self._take_time(recording)
        call.source, call.status, call.reply = recording.source, recording.status, reply
        call.latency_ms = recording.latency_ms
        if recording.status is Status.TIMEOUT and not reply.error:
            tape.result.timed_out = True
            raise ReplayInterrupt
        if recording.status is Status.ABANDONED:
            # The app gave up on it, and is given the same wait to do so again.
            wait_s = max(recording.latency_ms, recording.ended_ms - tape.now_ms()) / 1000
            yield wait_s if reply.body else wait_s + _CANCEL_MARGIN_S
            if tape.closed:
                raise ReplayInterrupt
            if not reply.body:
                call.source = exchange.replaying = None

    def _take_time(self, recording: Recording) -> Iterator[float]:
        tape, interval = self._tape, (recording.started_ms, recording.ended_ms)
        if recording.status is Status.TIMEOUT:
            tape.skipped.append(interval)
        elif tape.rules.paced:
            yield recording.latency_ms / 1000
        elif wait_s := wait_for_deadlines(tape.timers, interval):
            yield wait_s
        else:
            tape.skipped.append(interval)
        if tape.closed:
            raise ReplayInterrupt
