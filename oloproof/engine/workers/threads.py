"""Long-lived threads that drive units of work, and the watchdog that replaces those that hang."""

import os
import threading
import time
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any, Protocol
from zlib import crc32

from oloproof.calls.steps import Call, CallTimeout, ProcessCrashed, Steps, Wait
from oloproof.capture.scope import OWN_WORK, current_scope
from oloproof.engine.control import Control
from oloproof.engine.workers.call_board import CallSlot
from oloproof.errors import ConfigError
from oloproof.processes.lifetime import end_fork
from oloproof.systems.recorder import CaseRecorder
from oloproof_events.vocabulary import StopCause

_ANNOUNCED_WAIT_S = 5.0
_NAME_BITS = 20
_NAME_MASK = (1 << _NAME_BITS) - 1
_UNIT_MASK = ~_NAME_MASK
HUNG_S = 10.0
HUNG_FACTOR = 10
_ANSWERS_TO_GO_BY = 10


class Unit(Protocol):
    """The work for one replicate of one case."""

    case: int
    replicate: int

    def run(self) -> Steps[None]: ...


Work = tuple[Unit, Steps[None]]
Claim = list[tuple[Work, float, float, int]]
"""A call in flight: its work, time-out, start and key. Whoever pops it owns the work."""


class _Abandoned(Exception):
    """The watchdog has handed this thread's work to another."""


def _key(system: int, unit: Unit, call: Call) -> int:
    """A number that stands for this call in any process that runs the same suite.

    Its high bits stand for the unit, and its low bits for what is called.
    """
    first = call.args[0] if call.args else None
    if isinstance(first, CaseRecorder):
        name: str | None = first.stage
    else:
        name = getattr(call.function, "__qualname__", type(call.function).__qualname__)
    key = hash((system, unit.case, unit.replicate)) & _UNIT_MASK
    return key | crc32(name.encode()) & _NAME_MASK if name else key


class Workers:
    def __init__(
        self,
        take: Callable[[], Unit | None],
        admit: Callable[[], bool],
        control: Control,
        on_idle: Callable[[], None],
        system: int = 0,
    ) -> None:
        """`system` tells the calls of a sweep's variants apart."""
        self._system = system
        self._take, self._admit, self._control, self._on_idle = take, admit, control, on_idle
        self._claims: dict[object, Claim] = {}
        self._pid = os.getpid()
        self._started = 0
        self._crashed = control.board.crashed if control.board else frozenset()
        self._crashed_units = {key >> _NAME_BITS for key in self._crashed}
        self.left_some = False
        """Whether work was left undone because this process only records a crash."""
        self._answers: dict[int, tuple[int, float]] = {}
        """By what is called: how many calls returned (up to enough), and the longest time."""

    @property
    def busy(self) -> bool:
        return bool(self._claims)

    def add(self, count: int) -> None:
        for _ in range(count):
            self._spawn(object(), None, None)

    def grow(self, count: int) -> None:
        """Add threads until `count` have been started."""
        self.add(count - self._started)
        self._started = max(count, self._started)

    def _spawn(self, seat: object, work: Work | None, error: Exception | None) -> None:
        claim = self._claims[seat] = []
        args = seat, claim, work, error
        threading.Thread(target=self._work, args=args, name="oloproof-worker", daemon=True).start()

    def watch(self) -> None:
        """Give up on overdue calls. A late result is discarded with its thread."""
        now = monotonic()
        for seat, claim in list(self._claims.items()):
            for held in claim[:]:
                work, timeout_s, start, key = held
                if start + timeout_s < now or self._is_hung(key, start):
                    try:
                        claim.remove(held)
                    except ValueError:
                        continue
                    self._spawn(seat, work, CallTimeout(min(timeout_s, now - start)))

    def _is_hung(self, key: int, start: float) -> bool:
        """Whether the run is being interrupted, and this call has far outlasted all others like it.

        Hung calls are often why a run is interrupted, and `resume` must not draw only them again.
        """
        if self._control.signal is None:
            return False
        count, slowest = self._answers.get(key & _NAME_MASK, (0, 0.0))
        limit = max(HUNG_S, HUNG_FACTOR * slowest)
        return count >= _ANSWERS_TO_GO_BY and monotonic() - start > limit

    def _is_left(self, unit: Unit, call: Call) -> bool:
        left = _key(self._system, unit, call) >> _NAME_BITS not in self._crashed_units
        self.left_some |= left
        return left

    def _work(self, seat: object, claim: Claim, work: Work | None, error: Exception | None) -> None:
        control = self._control
        current_scope.set(OWN_WORK)  # an evaluator's model calls are not the system's
        slot = control.board.take_slot() if control.board else None
        try:
            if work:
                self._drive(work, claim, slot, error)
            while not control.cause and (unit := self._take()):
                self._drive((unit, unit.run()), claim, slot, None)
        except _Abandoned:
            return
        except BaseException as fault:
            cause = StopCause.misconfigured if isinstance(fault, ConfigError) else StopCause.fault
            control.stop(cause, fault)
        finally:
            if slot:
                slot.release()
        del self._claims[seat]
        self._on_idle()

    def _drive(
        self, work: Work, claim: Claim, slot: CallSlot | None, error: BaseException | None
    ) -> None:
        result: Any = None
        steps = work[1]
        while True:
            try:
                request = steps.send(result) if error is None else steps.throw(error)
            except StopIteration:
                return
            result = error = None
            if type(request) is Wait:
                self._wait(request)
            elif self._crashed and self._is_left(work[0], request):
                steps.close()
                return
            elif not self._control.cause and (not request.metered or self._admit()):
                result, error = self._call(work, request, claim, slot)
                if not self._control.ended:
                    continue
            if self._control.cause:
                steps.close()
                return

    def _call(
        self, work: Work, call: Call, claim: Claim, slot: CallSlot | None
    ) -> tuple[Any, BaseException | None]:
        result: Any = None
        error = None
        start, key = monotonic(), _key(self._system, work[0], call) if slot else 0
        deadline = start + call.timeout_s
        if self._crashed and key in self._crashed:
            return None, ProcessCrashed()
        if slot and not slot.post(key, deadline):
            return None, CallTimeout(call.timeout_s)
        claim.append((work, call.timeout_s, start, key))
        try:
            result = call.function(*call.args)
        except BaseException as raised:
            error = raised
        if os.getpid() != self._pid:
            end_fork(error)
        try:
            claim.pop()
        except IndexError:
            raise _Abandoned from None
        if (end := monotonic()) > deadline:
            result, error = None, CallTimeout(call.timeout_s)
        elif hasattr(result, "__await__"):
            from oloproof.engine.workers.event_loop import wait_for

            try:
                is_hung = partial(self._is_hung, key, start)
                result = wait_for(result, call.timeout_s, self._control, slot, is_hung)
            except BaseException as raised:
                result, error = None, raised
            end = monotonic()
        if slot:
            slot.clear()
        if error is not None:
            # To a generator, this one would mean that its work is being dropped.
            return None, RuntimeError("GeneratorExit") if isinstance(
                error, GeneratorExit
            ) else error
        if slot:
            count, slowest = self._answers.get(called := key & _NAME_MASK, (0, 0.0))
            if count < _ANSWERS_TO_GO_BY or end - start > slowest:
                self._answers[called] = count + 1, max(slowest, end - start)
        return result, None

    def _wait(self, wait: Wait) -> None:
        if wait.seconds >= _ANNOUNCED_WAIT_S:
            self._control.warn(f"Waiting {wait.seconds:.0f} s before trying again, as asked.")
        end = monotonic() + wait.seconds
        while not self._control.cause and (left := end - monotonic()) > 0:
            time.sleep(min(left, 0.05))
