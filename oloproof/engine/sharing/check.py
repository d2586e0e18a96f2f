"""Python systems that run in one process share its modules, so one may answer for another.

A lazily made client is shared harmlessly, and a lazily loaded model is not. Both are set by the
calls of one system and left alone by the other's. The source clears what cannot depend on the
caller, and of the rest it takes a further sign to refuse a run.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import filterfalse, permutations
from typing import Any

from oloproof.engine.control import Control
from oloproof.engine.setup.prepare import TrackedSystem
from oloproof.engine.sharing.kept import ENVIRONMENT, KeptState, last_word
from oloproof.engine.sharing.source import AppSource
from oloproof.errors import ConfigError
from oloproof.systems.base import System
from oloproof.systems.callable import PythonSystem, name_of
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
        self._changed_by: defaultdict[int, set[str]] = defaultdict(set)
        self._kept = set[str]()
        self.fault: ConfigError | None = None

    def _now(self) -> KeptState:
        return KeptState({path for tracker in self._trackers for path in tracker.modules})

    @contextmanager
    def turn_of(self, system: System) -> Iterator[None]:
        before = self._now() if len(self._functions) > 1 else None
        yield
        if before:
            changed = before.changed()
            self._changed_by[self._systems.index(system)].update(changed)
            self._kept.update(filter(changed.get, changed))

    def check(self, states: Sequence[RunState], *, whole: bool) -> None:
        """Stop the run, or warn. Runs that are not `whole` may have too few answers to differ."""
        called = [number for number in self._changed_by if states[number].cache.execution_misses]
        if self.fault or len(called) < 2 or not (self._kept or _refused):
            return
        now = self._now()
        reach = {number: now.reach([self._functions[number]]) for number in called}
        source = AppSource(
            set().union(*(each.code for each in reach.values())),
            {name_of(self._functions[number]) for number in called},
        )
        again = {name for name, value in _refused.items() if now.values.get(name, now) is value}
        made_with = cache(partial(_made_with, now, source))
        is_only_written = cache(lambda name: source.is_only_written(last_word(name)))
        is_from_arguments = cache(lambda name: source.is_set_from_arguments(last_word(name)))
        doubted = set[str]()
        for one, other in permutations(called, 2):
            private = reach[one].variables - reach[other].variables
            left = ((self._changed_by[one] & self._kept) | again) - self._changed_by[other]
            steering = {name for name in self._changed_by[other] if not is_only_written(name)}
            steering = set(filterfalse(now.cached_function, steering))
            left = {
                name
                for name in filterfalse(is_only_written, left - private)
                if (inputs := made_with(name)) is None or inputs & steering
            }
            if blamed := set(filter(is_from_arguments, left)):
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


def _made_with(now: KeptState, source: AppSource, name: str) -> set[str] | None:
    """The variables that decide what is kept there. None, if the caller may have a say too."""
    if cached := now.cached_function(name):
        reach = now.reach([cached])
    elif (words := source.made_with(last_word(name))) is not None:
        reach = now.reach(now.modules, words)
    else:
        return None
    kinds = {type(now.values.get(variable)) for variable in reach.variables}
    by_caller = "current_case" in reach.words or kinds & {ContextVar, threading.local}
    others = {variable for variable in reach.variables if last_word(variable) != last_word(name)}
    return None if by_caller else {ENVIRONMENT, *others}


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
