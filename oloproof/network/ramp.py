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
_LONGEST_REST = 64


class Auto(NamedTuple):
    start: int


InFlight = int | Auto


def most_in_flight(concurrency: InFlight) -> int:
    return concurrency if isinstance(concurrency, int) else MOST_IN_FLIGHT


class Ramp:
    """It judges each level by a trial: the first requests that start at that level.

    The caller holds a lock around every method.
    """

    def __init__(self, start: int) -> None:
        self._level = start
        self._latency_below: list[float] = []
        """The median at each lower level."""
        self._rest = 1
        """How many rounds the trial after a halving lasts. It grows each time."""
        self._rising = 0.0, 0.0
        self._trial = 0
        self._begin_trial()

    def _begin_trial(self, rounds: int = 1) -> None:
        self._trial += 1
        self._size = self._level * rounds
        self._started = self._peak = 0
        self._latencies: list[float] = []
        self._near_timeout = False

    @property
    def allowed(self) -> int:
        """A doubling is spread over the time of one request, so that it is no burst."""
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
        answers, half = len(self._latencies), self._size // 2
        is_used = self._peak >= self._level * 0.9
        if answers <= half or not (is_used or answers >= self._size):
            return None
        # Those still in flight are the slower ones, so the median is known before they end.
        typical = sorted(self._latencies)[half]
        if self._latency_below and typical > self._latency_below[-1] * _SLOWER:
            return self._halve()
        is_safe = typical > _QUICK_S and not self._near_timeout
        if is_used and is_safe and self._level * 2 <= MOST_IN_FLIGHT:
            self._latency_below.append(typical)
            self._level *= 2
            self._rising = monotonic(), typical * 0.8
        return self._begin_trial()

    def _halve(self) -> None:
        self._latency_below.pop()
        self._level //= 2
        self._rest = min(self._rest * 4, _LONGEST_REST)
        self._rising = 0.0, 0.0
        self._begin_trial(self._rest)
