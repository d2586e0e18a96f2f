"""The executions of a store's runs, as things that labels are about."""

from collections.abc import Iterator
from typing import cast

from oloproof_events.content import Content
from oloproof_events.run import BaselineAnswered, CaseExecuted, CaseJudged
from oloproof_projections.journal.fold import Journal
from oloproof_projections.journal.labels import ExecutionKey
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import ANSWERED, RunState


class Executions:
    """Folds, and so checks, each run once. Nothing here needs the runs' content."""

    def __init__(self, journal: Journal, *folded: RunState) -> None:
        self.journal = journal
        self._states = {state.run: state for state in folded}
        self._numbers: dict[str, dict[str, int]] = {}
        self._pages = Pages(journal.store)

    def state(self, run: str) -> RunState:
        if run not in self._states:
            self._states[run] = self.journal.evidence(run).fold()
        return self._states[run]

    def units(self, run: str, case_id: str) -> range:
        """The replicates of a case; none if the run lacks it."""
        state = self.state(run)
        if run not in self._numbers:
            self._numbers[run] = {name: case for case, name in enumerate(state.ids)}
        case, width = self._numbers[run].get(case_id), state.started.replicates
        return range(0) if case is None else range(case * width, (case + 1) * width)

    def _executed(self, run: str, unit: int) -> tuple[CaseExecuted, Content]:
        event, content = self._pages.event(run, self.state(run).executed_at[unit])
        return cast(CaseExecuted, event), content

    def _same_baseline(self, one: tuple[str, int], other: tuple[str, int]) -> bool:
        """Whether two units, each with its run, were held against the same answer, or none."""
        ours, theirs = (self.state(run).baseline_at.get(unit) for run, unit in (one, other))
        if not (ours and theirs):
            return ours == theirs
        return _same_answer(self._pages.event(one[0], ours), self._pages.event(other[0], theirs))

    def judged(self, run: str, evaluator: int, unit: int) -> CaseJudged | None:
        seq = self.state(run).verdicts[evaluator].seqs[unit]
        return cast(CaseJudged, self._pages.event(run, seq)[0]) if seq else None

    def execution_id(self, run: str, unit: int) -> str | None:
        """A name that a cache hit shares with its source. None where there is no output."""
        if self.state(run).calls[unit] != ANSWERED:
            return None
        event, content = self._executed(run, unit)
        imported = not self.state(run).started.system.was_called
        if event.output is None or (imported and content.data(event.output) == b"null"):
            return None
        return f"exec_{event.output.digest[:8].hex()}"

    def repeats(self, place: ExecutionKey, run: str) -> Iterator[int]:
        """The units of `run` that give the same answer to the same case, cached or made anew."""
        origin, case_id, replicate = place
        own = self.units(origin, case_id)[replicate]
        if run == origin:
            yield own
            return
        source, state = self.state(origin), self.state(run)
        case = state.case_numbers.get(source.fingerprint(own // source.started.replicates))
        for unit in () if case is None else self.units(run, state.ids[case]):
            if state.calls[unit] != ANSWERED:
                continue
            same = _same_answer(self._executed(origin, own), self._executed(run, unit))
            if same and self._same_baseline((origin, own), (run, unit)):
                yield unit


def _same_answer(one: tuple[object, Content], other: tuple[object, Content]) -> bool:
    (a, ours), (b, theirs) = one, other
    assert isinstance(a, CaseExecuted | BaselineAnswered)
    assert isinstance(b, CaseExecuted | BaselineAnswered)
    pairs = (a.output, b.output), (a.artifacts, b.artifacts), (a.span_names, b.span_names)
    # Two pieces that are both withheld are not thereby equal.
    return all(x == y or (ours.data(x) or b"") == theirs.data(y) for x, y in pairs)
