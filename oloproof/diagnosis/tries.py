"""The new answers that the log holds for a run's failed cases."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from oloproof.diagnosis.findings import Tally
from oloproof.store.project import ProjectStore
from oloproof_events.run import CaseExecuted, Origin
from oloproof_projections.run.cases import Cases, CaseView
from oloproof_projections.run.state import RunState


class Try(NamedTuple):
    cases: Cases
    view: CaseView

    @property
    def run(self) -> str:
        return self.cases.state.run

    @property
    def is_gold(self) -> bool:
        return self.cases.state.started.gold

    def stands_for(self, criteria: Iterable[str]) -> bool:
        """Not so if a service was away, or a judge has given no verdict that is needed."""
        state, view = self.cases.state, self.view
        if view.execution and view.execution.error:
            event = self.cases.pages.event(state.run, state.executed_at[view.number])[0]
            return isinstance(event, CaseExecuted) and not event.outage
        judges = {info.criterion for info in state.started.evaluators if info.judge}
        return all(
            (judgment := view.judgments.get(name))
            and judgment.not_applicable_reason != "not_in_question"
            and not (judgment.error and name in judges)
            for name in criteria
        )


def diagnosis_runs(store: ProjectStore, state: RunState) -> Iterator[RunState]:
    """Oldest first."""
    for run, entry in list(store.journal.runs.items()):
        if entry.closed and entry.opened.diagnoses == state.run:
            again = store.fold(run)
            if again.started.diagnoses == Origin(state.run, state.head):
                yield again


def tries_in(store: ProjectStore, again: RunState, case_id: str | None = None) -> Iterator[Try]:
    cases = Cases(store, again)
    for case, name in enumerate(again.ids):
        if case_id in (None, name) and again.calls[case]:
            yield Try(cases, cases.unit(case))


def tries_of(store: ProjectStore, state: RunState, case_id: str) -> list[Try]:
    return [one for run in diagnosis_runs(store, state) for one in tries_in(store, run, case_id)]


class Outcome(NamedTuple):
    """All that is kept of a new answer, since each comes with its own copy of the passages."""

    passed: bool | None
    """On all the criteria that the case had failed."""
    differs: bool
    """From the answer that failed."""

    @classmethod
    def of(cls, answer: CaseView, failed: CaseView, criteria: Iterable[str]) -> "Outcome":
        judgments = (answer.judgments.get(name) for name in criteria)
        verdicts = {one.outcome.passed if one and one.outcome else None for one in judgments}
        again, first = answer.execution, failed.execution
        return cls(
            False if False in verdicts else None if None in verdicts else True,
            bool(again and first and not again.error and again.output != first.output),
        )


def tally(answers: Iterable[Outcome]) -> Tally:
    outcomes = [answer.passed for answer in answers]
    return Tally(*map(outcomes.count, (True, False, None)))
