"""Picking a part of a suite, to look at a few cases. A part decides nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, json

from oloproof.engine.setup.suite import Suite
from oloproof.errors import ConfigError, nearest
from oloproof_events.case import Case
from oloproof_events.vocabulary import RunStatus
from oloproof_projections.journal.fold import Journal
from oloproof_projections.journal.starts import is_made_without_file
from oloproof_projections.run.cases import failed_units
from oloproof_projections.run.state import RunState, stopping_order

_NAMES_COMPARED = 5000


class Part(Struct, frozen=True, kw_only=True):
    """The cases that meet every condition. With none it is the whole suite, still as a part."""

    cases: Sequence[str] = ()
    failed: bool = False
    where: Mapping[str, Sequence[Any]] = {}
    """For `metadata.KEY`, the values that it may have."""
    sample: int | None = None

    def __post_init__(self) -> None:
        if self.sample is not None and (type(self.sample) is not int or self.sample < 1):
            raise ConfigError(f"the sample is {self.sample!r}. Give a whole number of 1 or more.")
        for field in self.where:
            if not field.startswith("metadata."):
                raise ConfigError(f"cases are picked by their metadata: write metadata.{field}.")

    def pick(self, suite: Suite, last_whole: RunState | None) -> list[int]:
        """The numbers of the cases, in the suite's order. A sample is the same every time."""
        picked = set(range(len(suite)))
        if self.cases:
            picked &= _named(suite, self.cases)
        if self.failed:
            picked &= _failed(suite, last_whole)
        for field, values in self.where.items():
            picked &= _having(suite, field, values)
        if not picked:
            raise ConfigError("No case meets all of the conditions. Drop one.")
        if self.sample:
            order = stopping_order(suite.ids, 0)
            return sorted([case for case in order if case in picked][: self.sample])
        return sorted(picked)


def last_whole_run(
    journal: Journal, project: str, params: bytes | None, *, from_file: bool
) -> RunState | None:
    """The last that was finished, or else the last that was stopped. A sweep's variant counts only
    for the system that has its `params`, and a run of the SDK not for a project file."""
    runs = {
        run: entry.closed.status in (RunStatus.DECIDED, RunStatus.DECIDED_EARLY)
        for run, entry in reversed(journal.runs.items())
        if entry.closed and (opened := entry.opened).project == project and not opened.imported
        if opened.is_ordinary or (opened.variant and opened.params == params)
    }
    for run in sorted(runs, key=runs.__getitem__, reverse=True):
        if not (from_file and is_made_without_file(journal, run)):
            return journal.evidence(run).fold()
    return None


def _named(suite: Suite, ids: Sequence[str]) -> set[int]:
    numbers = {id: case for case, id in enumerate(suite.ids)}
    for id in ids:
        if id not in numbers:
            hint = nearest(id, suite.ids[:_NAMES_COMPARED])
            raise ConfigError(f"The dataset has no case '{id}'.{hint}")
    return {numbers[id] for id in ids}


def _failed(suite: Suite, state: RunState | None) -> set[int]:
    if state is None:
        raise ConfigError("There is no whole run to take failures from. Make one: `oloproof run`.")
    width = state.started.replicates
    ids = {state.ids[unit // width] for unit in failed_units(state) if state.calls[unit]}
    if not ids:
        raise ConfigError(f"No case failed in {state.run}, the last whole run.")
    if cases := {case for case, id in enumerate(suite.ids) if id in ids}:
        return cases
    raise ConfigError(f"The cases that failed in {state.run} are not in this dataset.")


def _text(value: Any) -> str:
    """So that 3 on a command line finds the number, and 3 in Python the cell of a CSV file."""
    return value if isinstance(value, str) else json.encode(value).decode()


def _held(row: Case, key: str) -> list[str]:
    value = row.metadata.get(key, [])
    return list(map(_text, value if isinstance(value, list) else [value]))


def _having(suite: Suite, field: str, values: Sequence[Any]) -> set[int]:
    key, wanted = field.removeprefix("metadata."), list(map(_text, values))
    cases, keys, held = set[int](), set[str](), set[str]()
    for case, row in enumerate(suite.rows):
        own = _held(row, key)
        if len(held) < _NAMES_COMPARED:
            keys.update(row.metadata)
            held.update(own)
        if any(value in own for value in wanted):
            cases.add(case)
    if not held:
        mapping = f" A column becomes metadata with `metadata: [{key}]` in the `dataset` block."
        raise ConfigError(f"No case has {field}.{nearest(key, keys) or mapping}")
    if not cases:
        hint = nearest(wanted[0], held) if wanted else ""
        raise ConfigError(f"No case has {field} = {' or '.join(wanted)}.{hint}")
    return cases
