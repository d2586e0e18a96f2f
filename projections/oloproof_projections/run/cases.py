"""One case of a stored run, with whatever content is at hand."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import compress, count
from typing import Any, Literal

from msgspec import Struct, convert

from oloproof_events.case import Case
from oloproof_events.content import Content
from oloproof_events.errors import ConfigError, VerificationError, nearest
from oloproof_events.event import refs
from oloproof_events.run import (
    BaselineAnswered,
    CaseExecuted,
    CaseJudged,
    CaseListed,
    ModelCalled,
    RunStarted,
    Source,
    Usage,
)
from oloproof_events.storage.store import Store
from oloproof_events.vocabulary import CallStatus, Category, Exclusion
from oloproof_projections.run.artifacts import read_artifacts
from oloproof_projections.run.media import StoredFile, stored_files
from oloproof_projections.run.model_calls import ModelCallReader, ModelCalls, ModelCallView
from oloproof_projections.run.reader import READER, Pages
from oloproof_projections.run.state import (
    ANSWERED,
    ERRORED,
    EXCLUDED,
    FAILED,
    TIMED_OUT,
    UNJUDGED,
    UNREADABLE,
    UNRUN,
    RunState,
)

_ABSENT = {"type": "Error", "message": "(its detail is withheld or erased)"}
_BAD_VERDICTS = (FAILED, UNREADABLE, UNJUDGED)


class Error(Struct, frozen=True):
    type: str
    message: str
    place: str | None = None
    """The file and line in the user's own code that raised it, or that called what did."""
    traceback: str | None = None


class ExecutionView(Struct, frozen=True):
    status: CallStatus
    output: Any
    error: Error | None
    latency_ms: float | None
    attempts: int
    usage: Usage
    artifacts: dict[str, list[Any]]
    source: Source | None


class Outcome(Struct, frozen=True):
    passed: bool | None
    score: float | None


class Judgment(Struct, frozen=True):
    status: Literal["OK", "ERROR", "NOT_APPLICABLE"]
    outcome: Outcome | None = None
    not_applicable_reason: Exclusion | None = None
    error: Error | None = None
    explanation: Any = None


class CaseView(Struct, frozen=True):
    """One replicate of a case. `execution` is None if it never ran."""

    scenario: Case
    replicate: int
    execution: ExecutionView | None
    judgments: dict[str, Judgment]
    failed: bool
    """The call did not succeed, or a judgment is false, in error or still owed."""
    absent: tuple[Category, ...]
    """The categories of its content that are withheld or erased."""
    number: int
    """Its place in the suite, from 0."""


def _units(state: RunState, calls: Collection[int], verdicts: Collection[int]) -> list[int]:
    """Those whose call is one of `calls`, or that answered and have one of `verdicts`."""

    # Whole columns are combined as integers, which needs no NumPy and no loop over the cases.
    def flags(column: bytearray, codes: Collection[int]) -> int:
        return int.from_bytes(column.translate(bytes(code in codes for code in range(256))))

    judged = 0
    for column in state.verdicts:
        judged |= flags(column.codes, verdicts)
    found = flags(state.calls, calls) | (judged & flags(state.calls, [ANSWERED]))
    return list(compress(count(), found.to_bytes(len(state.calls))))


def failed_units(state: RunState) -> list[int]:
    """The units that failed, errored or did not finish. An early stop leaves none unfinished."""
    return _units(state, [ERRORED, TIMED_OUT] + [UNRUN] * (not state.stopped_early), _BAD_VERDICTS)


def errored_units(state: RunState) -> list[int]:
    return _units(state, [ERRORED, TIMED_OUT], [UNREADABLE])


def shown_as(kind: type[Any], value: Any, otherwise: Any) -> Any:
    """Content is only as well formed as whoever wrote the run."""
    try:
        return convert(value, kind)
    except (ValueError, TypeError):
        return otherwise


def _indexed_calls(store: Store, run: str) -> tuple[ModelCalls, int]:
    """A run's model calls and its number of replicates, without the cost of folding it."""
    calls, replicates = ModelCalls(), 1
    for block in store.blocks(store.source_stream(run), content=False):
        for seq, line in enumerate(block.lines, block.first):
            if seq == 1 or b"ModelCalled" in line:
                match READER.event(run, seq, line):
                    case RunStarted(replicates=replicates):
                        pass
                    case ModelCalled(case=int(case)) as event:
                        calls.add(event, case * replicates + event.replicate, seq)
    return calls, replicates


class Cases:
    """Reads the cases of a run that has been folded, and so checked."""

    def __init__(self, store: Store, state: RunState) -> None:
        self.state = state
        self.pages = Pages(store)
        self._store = store
        self._earlier_calls: dict[str, tuple[ModelCalls, int]] = {}

    def __iter__(self) -> Iterator[CaseView]:
        return map(self.unit, range(len(self.state.calls)))

    def number(self, case_id: str) -> int:
        try:
            return self.state.ids.index(case_id)
        except ValueError:
            hint = nearest(case_id, self.state.ids[:5000])
            raise ConfigError(f"{self.state.run} has no case '{case_id}'.{hint}") from None

    def named(self, case_id: str) -> list[CaseView]:
        """Each replicate of one case."""
        first = self.number(case_id) * self.state.started.replicates
        return [self.unit(first + at) for at in range(self.state.started.replicates)]

    def baseline_answer(self, unit: int) -> tuple[Any, dict[str, list[Any]]] | None:
        """In a preference run: the baseline's output and artifacts, if they are at hand."""
        if unit not in self.state.baseline_at:
            return None
        event, content = self.pages.event(self.state.run, self.state.baseline_at[unit])
        assert isinstance(event, BaselineAnswered)
        if content.data(event.output) is None:
            return None
        return content.value(event.output), read_artifacts(event, content)

    def files(self, case: CaseView) -> list[StoredFile]:
        """The images, recordings and PDFs that its row names. They are read only on request."""
        return stored_files(self.pages, self.state, case.number, case.scenario)

    def input(self, case: int) -> Any:
        """For lists, as is `answer`: each reads one event, where `unit` reads them all."""
        event, content = self.pages.event(self.state.run, self.state.listed_at[case])
        assert isinstance(event, CaseListed)
        row = content.value(event.row)
        return row.get("input") if isinstance(row, dict) else None

    def answer(self, unit: int) -> Any:
        """The output, or the `Error`. None if the unit did not run or its output is not at hand."""
        if not self.state.calls[unit]:
            return None
        event, content = self.pages.event(self.state.run, self.state.executed_at[unit])
        assert isinstance(event, CaseExecuted)
        return _error(event, content) or content.value(event.output)

    def model_calls(self, case: CaseView) -> list[ModelCallView]:
        """They are read only on request, since they may be far larger than the rest of the case.

        A result that was reused or resumed has those of the run that first made it.
        """
        run, calls = self.state.run, self.state.model_calls
        unit = case.number * self.state.started.replicates + case.replicate
        event = self.pages.event(run, self.state.executed_at[unit])[0] if case.execution else None
        visited = {run}
        while isinstance(event, CaseExecuted) and event.source and not calls.of_unit(unit):
            run = event.source.run
            if run in visited or not (event := self._original(event)):
                return []
            visited.add(run)
            if run not in self._earlier_calls:
                self._earlier_calls[run] = _indexed_calls(self._store, run)
            calls, replicates = self._earlier_calls[run]
            unit = event.case * replicates + event.replicate
        pages = self.pages if run == self.state.run else self.pages.sources
        return ModelCallReader(calls, partial(pages.event, run)).of_unit(unit)

    def _original(self, reused: CaseExecuted) -> CaseExecuted | None:
        """The event that it repeats. The digests must match, or a pushed run could read another
        project's calls just by naming its run."""
        assert reused.source
        with suppress(VerificationError):  # an imported run's source is elsewhere
            event = self.pages.sources.event(reused.source.run, reused.source.seq)[0]
            result = reused.output, reused.error
            if isinstance(event, CaseExecuted) and any(result):
                return event if (event.output, event.error) == result else None
        return None

    def unit(self, unit: int) -> CaseView:
        state, absent = self.state, set[Category]()
        case, replicate = divmod(unit, state.started.replicates)

        def read(seq: int) -> tuple[Any, Content]:
            event, content = self.pages.event(state.run, seq)
            absent.update(ref.category for ref in refs(event) if ref.digest not in content)
            return event, content

        listed: CaseListed
        listed, content = read(state.listed_at[case])
        scenario = shown_as(Case, content.value(listed.row), Case(listed.id, None))
        execution = _execution(*read(state.executed_at[unit])) if state.calls[unit] else None
        excluded = dict(listed.excluded)
        judgments = {}
        for at, column in enumerate(state.verdicts):
            criterion = state.started.evaluators[at].criterion
            if column.seqs[unit]:
                judgments[criterion] = _judgment(*read(column.seqs[unit]))
            elif column.codes[unit] >= EXCLUDED:
                judgments[criterion] = Judgment(
                    "NOT_APPLICABLE", not_applicable_reason=excluded[at]
                )
        if execution is None:
            failed = not state.stopped_early
        else:
            verdicts = (column.codes[unit] in _BAD_VERDICTS for column in state.verdicts)
            failed = state.calls[unit] != ANSWERED or any(verdicts)
        return CaseView(
            scenario, replicate, execution, judgments, failed, tuple(sorted(absent)), case
        )


def _error(event: CaseExecuted | CaseJudged, content: Content) -> Error | None:
    return shown_as(Error, content.value(event.error, _ABSENT), None) if event.error else None


def _execution(event: CaseExecuted, content: Content) -> ExecutionView:
    return ExecutionView(
        event.status,
        content.value(event.output),
        _error(event, content),
        event.latency_ms,
        event.attempts,
        event.usage or Usage(),
        read_artifacts(event, content),
        event.source,
    )


def _judgment(event: CaseJudged, content: Content) -> Judgment:
    explanation = content.value(event.explanation)
    if event.error:
        return Judgment("ERROR", error=_error(event, content), explanation=explanation)
    if event.excluded:
        return Judgment("NOT_APPLICABLE", None, event.excluded, explanation=explanation)
    outcome = Outcome(event.passed, content.value(event.ranked, event.score))
    return Judgment("OK", outcome, explanation=explanation)
