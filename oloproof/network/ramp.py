"""`concurrency: auto`: how many requests a server can work on at once.

The number doubles for as long as answers come as quickly as before. A server that only queues the
extra requests answers more slowly, and the number then halves again. A rate limit is the
throttle's to follow: it keeps the number from being used, and an unused number does not grow.
"""

from time import monotonic
from typing import NamedTuple

MOST_IN_FLIGHT = 256
_SLOWER = 1.35
"""Doubling the requests in flight doubles the latency of a server that has no room for them."""
_QUICK_S = 0.02
"""With answers this quick, more threads would only compete for our own processor."""
_SHARE_OF_TIMEOUT = 0.25
"""No doubling is tried if a request took more of its time-out, lest the trial cost a case."""
_LONGEST_REST, _ROUNDS_AT_REST = 32, 3
_RISE = 0.8
"""A doubling is spread over this share of a request's time, so that it is no burst."""


class Auto(NamedTuple):
    start: int


Concurrency = int | Auto


def most_in_flight(concurrency: Concurrency) -> int:
    return concurrency if isinstance(concurrency, int) else MOST_IN_FLIGHT


class Ramp:
    """It judges each level by a trial: the first requests that start at that level.

    The caller holds a lock around every method.
    """

    def __init__(self, start: int) -> None:
        self._level = start
        self._latency_below: list[float] = []
        """The median at each lower level."""
        self._rest, self._resting = 1, 0
        """How many trials must pass after a halving before it doubles, and how many are left."""
        self._rising = 0.0, 0.0
        self._trial = 0
        self._begin_trial()

    def _begin_trial(self) -> None:
        self._trial += 1
        self._size = self._level * (_ROUNDS_AT_REST if self._resting else 1)
        self._started = self._peak = 0
        self._latencies: list[float] = []
        self._near_timeout = False

    @property
    def allowed(self) -> int:
        since, lasts = self._rising
        done = (monotonic() - since) / lasts if lasts else 1
        return self._level if done >= 1 else int(self._level * (1 + done) / 2)

    def started(self, in_flight: int) -> int:
        """The trial that a request belongs to, or 0."""
        self._started += 1
        self._peak = max(self._peak, in_flight)
        return self._trial if self._started <= self._size else 0

    def refused(self, trial: int) -> None:
        """A later request takes its place in the trial."""
        if trial == self._trial:
            self._started = min(self._started, self._size) - 1

    def failed(self, trial: int) -> None:
        """The server may be overloaded. Requests that fail together cause one halving."""
        self.refused(trial)
        if self._latency_below and trial == self._trial:
            self._halve()

    def answered(self, trial: int, latency_s: float, timeout_s: float) -> None:
        self._near_timeout |= latency_s > timeout_s * _SHARE_OF_TIMEOUT
        if trial == self._trial:
            self._latencies.append(latency_s)
        answers = len(self._latencies)
        # The first requests start together, so the earliest answers would be only the quickest.
        enough = self._size // 2 + 1 if self._latency_below else self._size - 1
        is_used = self._peak >= self._level * 0.9
        if answers < max(enough, 1) or not (is_used or answers >= self._size):
            return None
        typical = sorted(self._latencies)[answers // 2]
        if self._latency_below and typical > self._latency_below[-1] * _SLOWER:
            return self._halve()
        is_safe = typical > _QUICK_S and not self._near_timeout
        self._resting = max(self._resting - 1, 0)
        if is_used and is_safe and not self._resting and self._level * 2 <= MOST_IN_FLIGHT:
            self._latency_below.append(typical)
            self._level *= 2
            self._rising = monotonic(), typical * _RISE
        return self._begin_trial()

    def _halve(self) -> None:
        self._latency_below.pop()
        self._level //= 2
        self._resting, self._rest = self._rest, min(self._rest * 3, _LONGEST_REST)
        self._rising = 0.0, 0.0
        self._begin_trial()
