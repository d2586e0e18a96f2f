"""Python systems that run in one process share its modules, so one may answer for another.

A lazily made client is shared harmlessly, and a lazily loaded model is not. Both are set by the
calls of one system and left alone by the other's. The source clears what cannot depend on the
caller, and of the rest it takes a further sign to refuse a run.
"""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import permutations
from typing import Any

from oloproof.engine.control import Control
from oloproof.engine.setup.prepare import TrackedSystem
from oloproof.engine.sharing.kept import ENVIRONMENT, Change, KeptState, Reach, Variable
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
_refused: dict[Variable, Any] = {}
"""The variables that a run in this process was refused for, with their values. The next run finds
them set already, and so would see nothing."""


class SharedState:
    def __init__(self, systems: Sequence[TrackedSystem], store: Store, control: Control) -> None:
        self._systems = [tracked.system for tracked in systems]
        self._trackers = [tracked.tracker for tracked in systems]
        self._store, self._control = store, control
        self._here = {
            number: system
            for number, system in enumerate(self._systems)
            if isinstance(system, PythonSystem) and not system.elsewhere
        }
        self._changed_by: defaultdict[int, dict[Variable, Change]] = defaultdict(dict)
        self._now: KeptState | None = None
        self.fault: ConfigError | None = None

    def _look(self) -> KeptState:
        files = {path for tracker in self._trackers for path in tracker.modules}
        return KeptState(files, [system.target for system in self._here.values()])

    @contextmanager
    def turn_of(self, system: System) -> Iterator[None]:
        before = self._now or (self._look() if len(self._here) > 1 else None)
        yield
        if before:
            self._now, changed = self._look(), self._changed_by[self._systems.index(system)]
            for variable, change in self._now.changes(before):
                changed.setdefault(variable, change)

    def check(self, states: Sequence[RunState], *, whole: bool) -> None:
        """Stop the run, or warn. Runs that are not `whole` may have too few answers to differ."""
        now, changed = self._now, self._changed_by
        called = [n for n in self._here if n in changed and states[n].cache.execution_misses]
        if self.fault or len(called) < 2 or not now:
            return
        again = {one: Change.set for one, value in _refused.items() if now.value(one, now) is value}
        if not again and all(changed[n].keys() == changed[called[0]].keys() for n in called):
            return
        systems = {number: self._here[number] for number in called}
        methods = {stage for one in systems.values() for stage in one.stages if stage}
        reach = {n: now.reach([one.target], methods) for n, one in systems.items()}
        entries = {*methods, *(name_of(one.target) for one in systems.values())}
        suspects = _Suspects(now, AppSource([each.code for each in reach.values()], entries))
        doubted = set[Variable]()
        for one, other in permutations(called, 2):
            left = {
                variable: change
                for variable, change in (changed[one] | again).items()
                if variable not in changed[other] and _is_within(variable, reach[other], reach[one])
            }
            left = suspects.among(left, changed[other])
            if blamed := suspects.set_from_arguments(left):
                self._refuse(blamed, now, "The first call set it from its own arguments")
                return
            if left and whole and _answered_alike(states[one], states[other], self._store):
                self._refuse(left, now, "Two of them gave the very same answers")
                return
            doubted.update(left)
        if doubted:
            self._control.warn(
                f"{_keeps(doubted, now)} If it depends on which of them is called, key it by that, "
                "or one answers for another."
            )

    def _refuse(self, variables: Collection[Variable], now: KeptState, sign: str) -> None:
        _refused.update((variable, now.value(variable)) for variable in variables)
        self.fault = ConfigError(
            f"{_keeps(variables, now)} {sign}, so one may have answered for another, and nothing "
            "is decided. Keep it with `@functools.cache` on a function that takes all that it "
            "depends on, and run again in a new process. `oloproof sweep --processes N` needs no "
            "change to the app."
        )
        self._control.stop(StopCause.misconfigured, self.fault)


class _Suspects:
    """Which of the variables that one system left for another the source does not clear."""

    def __init__(self, now: KeptState, source: AppSource) -> None:
        self._now, self._source = now, source
        self._inputs = cache(self._made_with)
        self._is_harmless, self._is_written = cache(source.is_harmless), cache(source.is_written)
        self._is_only_written = cache(source.is_only_written)
        self._is_from_arguments = cache(source.is_set_from_arguments)

    def among(
        self, left: dict[Variable, Change], theirs: dict[Variable, Change]
    ) -> dict[Variable, Change]:
        now, switched = self._now, self._source.switched
        steering = {
            variable
            for variable, change in theirs.items()
            if change is not Change.born
            if not (self._is_only_written(variable.word) or now.cached_function(variable))
        }
        also_made = {variable.word for variable, how in theirs.items() if how is Change.born}

        def is_suspect(variable: Variable, change: Change) -> bool:
            word = variable.word
            if variable == ENVIRONMENT:
                return word in switched
            is_set = self._is_written(word) or now.cached_function(variable)
            if (change is Change.born and (word in also_made or not is_set)) or self._is_harmless(
                word
            ):
                return False
            inputs = self._inputs(variable)
            return inputs is None or any(one in steering or one.word in switched for one in inputs)

        return {variable: how for variable, how in left.items() if is_suspect(variable, how)}

    def set_from_arguments(self, left: dict[Variable, Change]) -> list[Variable]:
        """A number may be a count or a time, so that is no sign in its case."""
        kept = (variable for variable, change in left.items() if change is not Change.number)
        return [one for one in kept if one != ENVIRONMENT and self._is_from_arguments(one.word)]

    def _made_with(self, variable: Variable) -> set[Variable] | None:
        """The variables that decide what is kept there. None, if the caller may have a say too."""
        now = self._now
        if cached := now.cached_function(variable):
            reach = now.reach([cached])
        elif (words := self._source.made_with(variable.word)) is not None:
            reach = now.reach(now.modules.values(), words)
        else:
            return None
        kinds = {type(now.value(one)) for one in reach.variables}
        by_caller = "current_case" in reach.words or kinds & {ContextVar, threading.local}
        others = {one for one in reach.variables if one.word != variable.word}
        return None if by_caller else {ENVIRONMENT, *others}


def _is_within(variable: Variable, reach: Reach, setters: Reach) -> bool:
    """If neither system is seen to get to it, it is enough that the reader's code names it."""
    is_named = variable.word in reach.words and variable not in setters.variables
    return variable == ENVIRONMENT or variable in reach.variables or is_named


def _keeps(variables: Iterable[Variable], now: KeptState) -> str:
    listed = ", ".join(sorted(set(map(now.name, variables)))[:_NAMED])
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
