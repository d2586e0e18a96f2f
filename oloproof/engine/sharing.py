"""Python systems that run in one process share its modules, so one may answer for another.

A lazily made client is shared harmlessly, and a lazily loaded model is not. Both are set by the
calls of one system and left alone by the other's, so it takes a further sign to refuse a run.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import permutations
from typing import Any

from oloproof.engine.control import Control
from oloproof.engine.setup.prepare import TrackedSystem
from oloproof.errors import ConfigError
from oloproof.systems.base import System
from oloproof.systems.callable import PythonSystem
from oloproof.systems.kept import KeptState
from oloproof_events.run import CaseExecuted
from oloproof_events.storage.store import Store
from oloproof_events.vocabulary import StopCause
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import ANSWERED, RunState

_NAMED = 3
_refused: dict[str, Any] = {}
"""The variables that a run in this process was refused for, with their values. The next run finds
them set already, and so would see nothing."""


class SharedState:
    def __init__(self, systems: Sequence[TrackedSystem], store: Store, control: Control) -> None:
        self._systems = [tracked.system for tracked in systems]
        self._trackers = [tracked.tracker for tracked in systems]
        self._store, self._control = store, control
        self._functions = {
            number: system.target
            for number, system in enumerate(self._systems)
            if isinstance(system, PythonSystem) and not system.elsewhere
        }
        self._set_by: defaultdict[int, set[str]] = defaultdict(set)
        self.fault: ConfigError | None = None

    def _now(self) -> KeptState:
        return KeptState({path for tracker in self._trackers for path in tracker.modules})

    @contextmanager
    def turn_of(self, system: System) -> Iterator[None]:
        before = self._now() if len(self._functions) > 1 else None
        yield
        if before:
            self._set_by[self._systems.index(system)].update(before.changed())

    def check(self, states: Sequence[RunState], *, whole: bool) -> None:
        """Stop the run, or warn. Runs that are not `whole` may have too few answers to differ."""
        called = [number for number in self._set_by if states[number].cache.execution_misses]
        kept = set[str]().union(*self._set_by.values())
        if self.fault or len(called) < 2 or not (kept or _refused):
            return
        now = self._now()
        named = {number: now.named_by(self._functions[number]) for number in called}
        again = {name for name, value in _refused.items() if now.values.get(name, now) is value}
        from_arguments = now.made_from_arguments(kept | again)
        doubted = set[str]()
        for one, other in permutations(called, 2):
            private = named[one] - named[other]
            left = (self._set_by[one] | again) - self._set_by[other] - private
            if blamed := left & from_arguments:
                self._refuse(blamed, now, "The first call set it from its own arguments")
                return
            if left and whole and _answered_alike(states[one], states[other], self._store):
                self._refuse(left, now, "Two of them gave the very same answers")
                return
            doubted |= left
        if doubted:
            self._control.warn(
                f"{_keeps(doubted)} If it depends on which of them is called, key it by that, or "
                "one answers for another."
            )

    def _refuse(self, names: set[str], now: KeptState, sign: str) -> None:
        _refused.update((name, now.values.get(name)) for name in names)
        self.fault = ConfigError(
            f"{_keeps(names)} {sign}, so one may have answered for another, and nothing is "
            "decided. Keep it with `@functools.cache` on a function that takes all that it "
            "depends on, and run again in a new process. `oloproof sweep --processes N` needs no "
            "change to the app."
        )
        self._control.stop(StopCause.misconfigured, self.fault)


def _keeps(names: Iterable[str]) -> str:
    listed = ", ".join(sorted(names)[:_NAMED])
    return f"The app keeps {listed} between calls, and the systems being compared share that."


def _answered_alike(one: RunState, other: RunState, store: Store) -> bool:
    """Whether `other` asked no model anything new, and every answer that both gave is the same."""
    pages = Pages(store)

    def answer(state: RunState, unit: int) -> bytes | None:
        event, content = pages.event(state.run, state.executed_at[unit])
        assert isinstance(event, CaseExecuted)
        return content.data(event.output)

    both = [unit for unit in range(one.units) if one.calls[unit] == other.calls[unit] == ANSWERED]
    return (
        bool(both)
        and not other.model_calls.counts.live
        and all(answer(one, unit) == answer(other, unit) for unit in both)
    )
