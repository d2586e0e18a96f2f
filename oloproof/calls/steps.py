"""How systems and judges ask the engine to run code that may hang.

Their work is written as generators. Each yields a `Call` and is sent its result, or has its
exception thrown in. A generator belongs to no thread, so when a call hangs the engine leaves the
thread behind and carries on with the same generator in a new one, throwing in `CallTimeout`.
"""

import random
from collections.abc import Callable, Generator
from typing import Any, TypeVar, final

from msgspec import Struct, structs

from oloproof.calls.outages import is_outage
from oloproof.errors import OloproofError, TransientError
from oloproof.masking import masked

ATTEMPTS = 4
MAX_RETRY_AFTER_S = 120
TRACE = "_oloproof_trace"
"""The attribute in which an error from another process carries its place and traceback."""

T = TypeVar("T")
E = TypeVar("E", bound=BaseException)
_jitter = random.Random()  # our own, so that a system that seeds `random` stays repeatable


@final
class Call(Struct, gc=False):
    """Run `function(*args)`, and await the result if it is awaitable."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    timeout_s: float
    metered: bool = True
    """Whether it counts against `budget.model_calls`."""


@final
class Wait(Struct, gc=False):
    """Pause, unless the run stops first. A long wait is announced."""

    seconds: float


Steps = Generator[Call | Wait, Any, T]


class CallTimeout(OloproofError):
    def __init__(self, timeout_s: float, note: str = "") -> None:
        super().__init__(f"no answer within {timeout_s:g} s{note}")


def keeps_quick_answers(old_limit_s: float, new_limit_s: float, *, retried: bool) -> bool:
    """Whether a call that is made again under a raised limit may answer within the old one.

    The raise is then not why it answered, and keeping every such answer would let a system that
    hangs at random pass after a few raises. So only a first raise, to double or more, counts.
    """
    return not retried and new_limit_s >= 2 * old_limit_s


class ProcessCrashed(OloproofError):
    def __init__(self) -> None:
        super().__init__("the process crashed while this call, and perhaps others, were running")


class Failure(Struct, frozen=True, omit_defaults=True):
    """An error as it is stored: without any secret that can be recognised."""

    type: str
    message: str
    outage: bool = False
    """The service was not to be had, so a rerun tries again. Any other failure stands."""
    place: str | None = None
    traceback: str | None = None

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        try:
            message = str(error)
        except Exception:
            message = "(its message cannot be printed)"
        message = masked(message[:20_000])[:10_000].encode(errors="backslashreplace").decode()
        return cls(type(error).__name__, message, is_outage(error))

    @classmethod
    def traced(cls, error: BaseException) -> "Failure":
        """With where in the user's code it was raised, if it came from there."""
        from oloproof.calls.tracebacks import trace

        place, traceback = vars(error).get(TRACE) or trace(error)
        return structs.replace(cls.of(error), place=place, traceback=traceback)


EARLIER_FAILURE = Failure(
    "EarlierFailure",
    "the case did not pass last time and its result was erased; --no-cache draws every case afresh",
)


def stating_outage(error: E, outage: bool) -> E:
    """The same error, marked so that `Failure.of` need not work out whether it is an outage."""
    vars(error)["outage"] = outage
    return error


def retry_wait(error: BaseException, attempts: int, *, timeouts: bool = False) -> Wait:
    """How long to wait after this many failed attempts. Raises when there is to be no other."""
    transient = isinstance(error, TransientError) and error.retryable
    if attempts >= ATTEMPTS or not (transient or (timeouts and isinstance(error, CallTimeout))):
        raise error
    asked = getattr(error, "retry_after", None) or 0
    if asked > MAX_RETRY_AFTER_S:
        too_long = TransientError(
            f"{error}; asked to wait {asked:g} s, which is past the limit of {MAX_RETRY_AFTER_S} s",
            status=getattr(error, "status", None),
        )
        raise stating_outage(too_long, is_outage(error))
    return Wait(max(_jitter.uniform(0, 0.25 * 2**attempts), asked))
