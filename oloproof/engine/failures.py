"""Noticing early that a system cannot be run as it is, before every case has been paid for."""

import re
import threading

from oloproof.calls.steps import Failure
from oloproof_events.vocabulary import StopCause

FIRST_CALLS = 20
_LOOP_MISUSE = re.compile(
    "This event loop is already running|Event loop is closed|attached to a different loop"
    "|bound to a different event loop|There is no current event loop in thread"
    "|Non-thread-safe operation invoked on an event loop"
)
"""What asyncio says. It has no exception type of its own for these."""


def shares_loop(message: str, traceback: str | None) -> bool:
    """Whether an error of the user's code comes of using one event loop from several threads."""
    causes = [line for line in (traceback or "").split("\n") if line.startswith("caused by ")]
    return bool(traceback) and any(map(_LOOP_MISUSE.search, [message, *causes]))


class FailureWatch:
    """Threads may share this. It is `off` for a resumed run, whose user has seen the error."""

    def __init__(self, *, off: bool) -> None:
        self.all_alike = not off
        """Every result so far is the same failure. A task clears this when it gets an answer."""
        self._off, self._shares_loop = off, False
        self._first: object = None
        self._count = 0
        self._lock = threading.Lock()

    def failed(self, failure: Failure, *, fresh: bool) -> None:
        if fresh and not self._off and shares_loop(failure.message, failure.traceback):
            self._shares_loop = True
        if self.all_alike:
            kind = failure.type, failure.place or re.sub(r"\w*\d\w*", "", failure.message[:80])
            with self._lock:
                self._first = self._first or kind
                self._count += 1
                if kind != self._first:
                    self.all_alike = False

    @property
    def cause(self) -> StopCause | None:
        """Why no more cases should start. A slow call that then succeeds lifts `failing`."""
        if self._shares_loop:
            return StopCause.shared_loop
        return StopCause.failing if self.all_alike and self._count >= FIRST_CALLS else None
