"""Long-lived threads that drive units of work, and the watchdog that replaces those that hang."""

import threading
import time
from collections.abc import Callable
from time import monotonic
from typing import Any

from oloproof.calls import Call, CallTimeout, Steps, Wait
from oloproof.engine.control import Control
from oloproof.errors import ConfigError
from oloproof_events.vocabulary import StopCause

_ANNOUNCED_WAIT_S = 5.0

Claim = list[tuple[Steps[None], float, float]]
"""A call in flight: its work, its time-out and its deadline. Whoever pops it owns the work."""


class _Abandoned(Exception):
    """The watchdog has handed this thread's work to another."""


class Workers:
    def __init__(
        self,
        take: Callable[[], Steps[None] | None],
        admit: Callable[[], bool],
        control: Control,
        on_idle: Callable[[], None],
    ) -> None:
        self._take, self._admit, self._control, self._on_idle = take, admit, control, on_idle
        self._claims: dict[object, Claim] = {}

    @property
    def busy(self) -> bool:
        return bool(self._claims)

    def start(self, count: int) -> None:
        for _ in range(count):
            self._spawn(object(), None, None)

    def _spawn(self, seat: object, steps: Steps[None] | None, error: Exception | None) -> None:
        claim = self._claims[seat] = []
        args = seat, claim, steps, error
        threading.Thread(target=self._work, args=args, name="oloproof-worker", daemon=True).start()

    def watch(self) -> None:
        """Give up on overdue calls. A late result is discarded with its thread."""
        now = monotonic()
        for seat, claim in list(self._claims.items()):
            for held in claim[:]:
                steps, timeout_s, deadline = held
                if deadline < now:
                    try:
                        claim.remove(held)
                    except ValueError:
                        continue
                    self._spawn(seat, steps, CallTimeout(timeout_s))

    def _work(
        self, seat: object, claim: Claim, steps: Steps[None] | None, error: Exception | None
    ) -> None:
        control = self._control
        try:
            if steps:
                self._drive(steps, claim, error)
            while not control.cause and (steps := self._take()):
                self._drive(steps, claim, None)
        except _Abandoned:
            return
        except BaseException as fault:
            cause = StopCause.misconfigured if isinstance(fault, ConfigError) else StopCause.fault
            control.stop(cause, fault)
        del self._claims[seat]
        self._on_idle()

    def _drive(self, steps: Steps[None], claim: Claim, error: BaseException | None) -> None:
        result: Any = None
        while True:
            try:
                request = steps.send(result) if error is None else steps.throw(error)
            except StopIteration:
                return
            result = error = None
            if isinstance(request, Wait):
                self._wait(request)
            elif not self._control.cause and (not request.metered or self._admit()):
                result, error = self._call(steps, request, claim)
                if not self._control.ended:
                    continue
            if self._control.cause:
                steps.close()
                return

    def _call(
        self, steps: Steps[None], call: Call, claim: Claim
    ) -> tuple[Any, BaseException | None]:
        result: Any = None
        error = None
        deadline = monotonic() + call.timeout_s
        claim.append((steps, call.timeout_s, deadline))
        try:
            result = call.function(*call.args)
        except BaseException as raised:
            error = raised
        try:
            claim.pop()
        except IndexError:
            raise _Abandoned from None
        if monotonic() > deadline:
            return None, CallTimeout(call.timeout_s)
        if hasattr(result, "__await__"):
            from oloproof.engine.event_loop import wait_for

            try:
                result = wait_for(result, call.timeout_s, self._control)
            except BaseException as raised:
                result, error = None, raised
        # To a generator, this one would mean that its work is being dropped.
        return result, RuntimeError("GeneratorExit") if isinstance(error, GeneratorExit) else error

    def _wait(self, wait: Wait) -> None:
        if wait.seconds >= _ANNOUNCED_WAIT_S:
            self._control.warn(f"Waiting {wait.seconds:.0f} s, as asked: {wait.cause}")
        end = monotonic() + wait.seconds
        while not self._control.cause and (left := end - monotonic()) > 0:
            time.sleep(min(left, 0.05))
