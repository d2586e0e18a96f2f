"""One adaptive limit for all the requests to an endpoint, so that a rate limit costs no case.

Nothing is held back until the server first refuses a request. Each refusal then pauses the
endpoint, and cuts the number of requests in flight to those that the server is still working on.
From then on requests start evenly spaced, since many servers also limit bursts. Answers raise the
number again: quickly up to half of what it was, and from there slowly at first. A limit that is
met twice is left alone for a while, because each refusal costs a pause.
"""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic, sleep
from typing import cast

from oloproof.calls.steps import MAX_RETRY_AFTER_S, Call, Steps, Wait
from oloproof.errors import TransientError
from oloproof.network.http import Reply
from oloproof.network.ramp import Auto, Ramp

_FIRST_PAUSE_S, _SHORTEST_PAUSE_S = 0.5, 0.02
_ANNOUNCED_PAUSE_S = 5
_MAX_PAUSES = 7
"""In a row, with no answer between them. They double, and so outlast a limit by the minute."""
_MAX_PAUSES_AT_START = 5
_MAX_REFUSALS = 20
"""Of one request, while others are answered. Such a request is probably over the limit alone."""
_FIRST_STEP = 0.25
"""The requests that the first round of answers adds. Each further round adds twice as many."""
_ROUNDS_AT_LIMIT = 40
_SPACING = 0.9
"""Of the even gap between starts. Below 1, so that a late start can be made up for."""
_POLL_S = 0.1
_BUSY, _MOMENT_S = 4, 1.0


def _sleep_until(moment: float) -> Steps[None]:
    """In short naps, between which the engine can stop the work."""
    while (left := moment - monotonic()) > 0:
        sleep(min(left, _POLL_S))
        yield Wait(0)


class Throttle:
    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._queue: deque[threading.Event] = deque()
        self._in_flight = 0
        self._allowed = inf
        self._quick_until = 0.0
        """Up to this many in flight, each answer allows one more."""
        self._paused_at = self._resume_at = self._refused_at = -inf
        self._pauses, self._paused_s = 0, 0.0
        """Since the last answer."""
        self._has_answered = False
        self._ramp: Ramp | None = None
        self._sending = 0
        """Those in flight that are not waiting for their start."""
        self._resting = 0
        """Refused requests that wait on their own, and are not in flight."""
        self._latency_s, self._next_start = 0.0, 0.0
        self._rounds, self._last_limit = 0.0, 0.0
        """The rounds of answers since the last refusal, and how many were allowed after it."""

    def find_limit(self, auto: Auto) -> None:
        """Let in more and more requests, for as long as the server keeps up."""
        with self._lock:
            self._ramp = self._ramp or Ramp(auto.start)

    @property
    def threads_wanted(self) -> int:
        """How many callers it has room for, after `find_limit`."""
        with self._lock:
            return int(self._room()) + self._resting

    def _room(self) -> float:
        return min(self._allowed, self._ramp.allowed) if self._ramp else self._allowed

    def send(self, request: Callable[[], Call], warn: Callable[[str], None]) -> Steps[Reply]:
        """The first reply that is not a rate limit worth waiting for.

        `request` is called as each attempt starts, so no wait counts against its time-out.
        """
        refusals = 0
        while True:
            # A refused request rejoins the queue at alternate ends: always at the back it could
            # starve, and always at the front one that can never pass would block the rest.
            yield from self._enter(first=refusals % 2 == 1)
            try:
                yield from self._keep_pace()
                sent_at = monotonic()
                reply = yield from self._observed(request())
                if not reply.is_rate_limit:
                    self._answered(monotonic() - sent_at)
                    return reply
                asked = reply.retry_after
                if asked and asked > MAX_RETRY_AFTER_S:
                    return reply
                refusals += 1
                alone = self._refused_alone(asked)
                pause = alone or self._refused(sent_at, asked)
            finally:
                self._leave()
            if pause is None or refusals >= _MAX_REFUSALS:
                warn(
                    f"{self._name} keeps refusing requests, so cases are missing. Run again later."
                )
                raise TransientError(reply.complaint, status=reply.status)
            warn(f"{self._name} limits the rate of requests, so the run slows down to match.")
            if pause >= _ANNOUNCED_PAUSE_S:
                warn(f"Waiting {pause:.0f} s, as {self._name} asked (HTTP {reply.status}).")
            if alone:
                yield from self._rest(alone)

    def _refused_alone(self, asked: float | None) -> float:
        """How long this request alone must wait, or 0 if the whole endpoint is to pause.

        Looking for a limit means meeting it again and again. While the server is at work on other
        requests and asks for only a moment, a pause for all would waste much of the limit.
        """
        with self._lock:
            if not self._ramp or self._sending < _BUSY or (asked or 0) > _MOMENT_S:
                return 0
            self._note_refusal()
            self._allowed, self._rounds = min(self._allowed, self._sending), 0
            return asked or _FIRST_PAUSE_S

    def _note_refusal(self) -> None:
        now = monotonic()
        if now - self._refused_at > self._latency_s:  # the first of a series
            self._quick_until = (self._sending + 1) / 2
        self._refused_at = now

    def _rest(self, seconds: float) -> Steps[None]:
        with self._lock:
            self._resting += 1
        try:
            yield from _sleep_until(monotonic() + seconds)
        finally:
            with self._lock:
                self._resting -= 1

    def _keep_pace(self) -> Steps[None]:
        while self._allowed < inf:
            with self._lock:
                start = max(monotonic(), self._next_start, self._resume_at)
                self._next_start = start + _SPACING * self._latency_s / self._allowed
            yield from _sleep_until(start)
            if monotonic() >= self._resume_at:
                return

    def _observed(self, call: Call) -> Steps[Reply]:
        """Make the call, and tell the ramp how it went."""
        ramp, sent_at, reply = self._ramp, monotonic(), None
        with self._lock:
            self._sending += 1
            trial = ramp.started(self._sending) if ramp else 0
        try:
            reply = yield call
        finally:
            with self._lock:
                self._sending -= 1
                if ramp and reply and reply.is_rate_limit:
                    ramp.refused(trial)
                elif ramp and reply and reply.status < 500:
                    ramp.answered(trial, monotonic() - sent_at, call.timeout_s)
                elif ramp:
                    ramp.failed(trial)
        return cast(Reply, reply)

    def _enter(self, *, first: bool) -> Steps[None]:
        with self._lock:
            if not self._queue and self._has_room():
                self._in_flight += 1
                return
            turn = threading.Event()
            (self._queue.appendleft if first else self._queue.append)(turn)
            self._admit()
        try:
            while not turn.wait(self._next_look_s()):
                yield Wait(0)  # the engine closes the work here if the run has stopped
                with self._lock:
                    self._admit()
        except BaseException:
            with self._lock:
                if turn.is_set():
                    self._in_flight -= 1
                else:
                    self._queue.remove(turn)
            raise

    def _next_look_s(self) -> float:
        left = self._resume_at - monotonic()
        return left if 0 < left < _POLL_S else _POLL_S

    def _has_room(self) -> bool:
        return self._in_flight + 1 <= self._room() and monotonic() >= self._resume_at

    def _admit(self) -> None:
        while self._queue and self._has_room():
            self._in_flight += 1
            self._queue.popleft().set()

    def _leave(self) -> None:
        with self._lock:
            self._in_flight -= 1
            self._admit()

    def _answered(self, latency_s: float) -> None:
        with self._lock:
            self._has_answered, self._pauses, self._paused_s = True, 0, 0.0
            self._latency_s += (latency_s - self._latency_s) * (0.1 if self._latency_s else 1)
            if self._allowed < self._quick_until:
                self._allowed += 1
            elif self._allowed <= self._in_flight + 1:  # unused room says nothing of the limit
                self._rounds += 1 / self._allowed
                if self._rounds > 0:
                    step = _FIRST_STEP * 2 ** min(self._rounds, 20)
                    self._allowed += min(step / self._allowed, 0.5)

    def _refused(self, sent_at: float, asked: float | None) -> float | None:
        """Slow down, and say for how long to pause. None means that waiting has not helped."""
        with self._lock:
            now, pause = monotonic(), asked or 0.0
            if sent_at > self._paused_at:  # requests refused together make one pause
                most = _MAX_PAUSES if self._has_answered else _MAX_PAUSES_AT_START
                if self._pauses >= most or self._paused_s >= 2 * MAX_RETRY_AFTER_S:
                    return None
                if not self._pauses:
                    self._note_refusal()
                    met_again = 0.8 <= self._sending / max(self._last_limit, 1) <= 1.25
                    self._rounds = -_ROUNDS_AT_LIMIT if met_again else 0
                first = _FIRST_PAUSE_S if asked is None else min(asked, _FIRST_PAUSE_S)
                pause = max(pause, max(first, _SHORTEST_PAUSE_S) * 2**self._pauses)
                self._paused_at = now
                self._pauses += 1
                self._paused_s += pause
            self._resume_at = max(self._resume_at, now + pause)
            self._allowed = max(min(self._allowed, self._sending), 1)
            self._last_limit = self._allowed
            return pause


_guard = threading.Lock()
_throttles: dict[str, Throttle] = {}
_users: Counter[str] = Counter()


@contextmanager
def shared_throttle(endpoint: str) -> Iterator[Throttle]:
    """The throttle of the endpoint with this printable name, kept for as long as it has a user."""
    with _guard:
        throttle = _throttles.setdefault(endpoint, Throttle(endpoint))
        _users[endpoint] += 1
    try:
        yield throttle
    finally:
        with _guard:
            _users[endpoint] -= 1
            if not _users[endpoint]:
                del _users[endpoint], _throttles[endpoint]
