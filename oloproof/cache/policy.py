"""What a rerun does with the stored result of a call, while the system is unchanged.

Drawing only the bad results again would keep the luck and redraw the rest, until a failing system
passed. So a crash, a time-out and an unreadable output stand just as a good answer does.
"""

from enum import Enum, StrEnum, auto

from msgspec import Struct

from oloproof_events.run import CaseExecuted, StageExecuted
from oloproof_events.vocabulary import CallStatus


class Use(StrEnum):
    """What is looked up, which decides the dependencies that count."""

    execution = auto()
    retrieve = auto()
    generate = auto()
    custom_verdict = auto()
    """All count but the system's own files."""
    model_verdict = auto()
    """None count."""
    simulated_user = auto()
    """None count here either."""

    @property
    def rests_on_system(self) -> bool:
        return self not in (Use.model_verdict, Use.simulated_user)


class Reuse(Enum):
    repeat = auto()
    """The result stands."""
    time_out = auto()
    """The call took longer than `timeout_s` now allows, so it is a time-out without a new call."""
    retry_outage = auto()
    """A service was away, which says nothing of the system."""
    retry_timeout = auto()
    """`timeout_s` was raised. It is outside the key, so only the calls that overran are redrawn."""


def reuse_of(result: CaseExecuted | StageExecuted, timeout_s: float) -> Reuse:
    if result.outage:
        return Reuse.retry_outage
    if result.status is CallStatus.TIMEOUT:
        return Reuse.retry_timeout if timeout_s > (result.timeout_s or 0) else Reuse.repeat
    # With several attempts, the latency holds the waits between them too.
    too_slow = result.attempts == 1 and (result.latency_ms or 0) > timeout_s * 1000
    return Reuse.time_out if too_slow else Reuse.repeat


class Miss(Struct, frozen=True, gc=False):
    """Why the cache has no result to repeat."""

    reason: str | None = None
    """For people to read. None is a key that the cache has never seen."""
    retries: bool = False
    """The call failed in an earlier run."""
    failure_stands: bool = False
    """A bad result was erased from among good ones, so a new call would be a selective redraw."""


UNSEEN = Miss()
MISSES = {
    Reuse.time_out: Miss("the call took longer than timeout_s now allows"),
    Reuse.retry_outage: Miss("a service was away last time", retries=True),
    Reuse.retry_timeout: Miss("the call timed out, and timeout_s was raised", retries=True),
}
