"""The viewer's first page: runs, sweeps and trends, from the journal and each run's first event."""

from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from oloproof.api.listing import ListedRun, RunFilter, listed_run
from oloproof.report.wording.params import params_words
from oloproof.store.project import ProjectStore
from oloproof.web.paging import Paged, PageNumber
from oloproof_events.journal import (
    ComparisonRecorded,
    EvaluatorRetired,
    EvaluatorValidated,
    LabelRecorded,
    RunClosed,
    SampleDrawn,
)
from oloproof_events.policy import Rule
from oloproof_events.results import Metric
from oloproof_events.vocabulary import Action, LocalAction, RunStatus
from oloproof_projections.journal.fold import RunEntry
from oloproof_projections.journal.starts import run_start

_TREND_RUNS, _TRENDS, _SWEEPS = 30, 4, 5


class RunQuery(Struct):
    search: str = ""
    gate: Literal["", LocalAction] = ""
    page: PageNumber = 1


class RunRow(NamedTuple):
    run: ListedRun
    params: str
    comparison: ComparisonRecorded | None
    """Its last one, or the last with the project's baseline."""
    is_out_of_date: bool


class HeadlineTrend(NamedTuple):
    """One system's headline metric over its whole runs, oldest first."""

    system: str
    entries: list[RunEntry]
    metrics: list[Metric]
    rules: list[Rule]


def run_title(run: ListedRun) -> str:
    name = run.name or f"{run.system} {run.system_version or ''}".strip()
    return f"{params_words(run.params) or name} ({run.run_id[-8:]})"


class RunList:
    def __init__(self, store: ProjectStore, query: RunQuery) -> None:
        self._store, self.query = store, query
        self.entries = list(store.journal.runs.values())
        by_gate = RunFilter(gate=Action(query.gate) if query.gate else None)
        by_name, part_of_id = RunFilter(name=query.search), query.search.strip().upper()
        matching = [
            entry
            for entry in self.entries
            if by_gate.admits(store, entry)
            and (by_name.admits(store, entry) or part_of_id in entry.opened.run)
        ]
        self.paged = Paged(matching, query.page, last_first=True)

    @property
    def rows(self) -> list[RunRow]:
        comparisons = self._store.journal.of_type(ComparisonRecorded)
        compared = {e.candidate.run: e for e in comparisons if not e.is_stale}
        return [
            RunRow(
                run,
                params_words(run.params),
                entry.against_baseline or compared.get(run.run_id),
                self._is_out_of_date(entry),
            )
            for entry in self.paged.items
            for run in [listed_run(self._store, entry)]
        ]

    @cached_property
    def _last_acts(self) -> tuple[dict[str, int], dict[str, int]]:
        """Places in the journal: of each run's decision, and of the last act that could change
        one, by the evaluator's version, the criterion or the run that it was about."""
        decided, changed, corrected, any_validated = {}, {}, set(), False
        for place, event in enumerate(self._store.journal.events):
            match event:
                case RunClosed():
                    decided[event.run] = place
                case ComparisonRecorded(is_release_gate=True):
                    decided[event.candidate.run] = place
                case EvaluatorValidated() | EvaluatorRetired():
                    changed[event.version], any_validated = place, True
                case SampleDrawn(corrects=True):
                    corrected.add(event.run)
                    changed[event.run] = place
                case LabelRecorded() if event.run in corrected:
                    changed[event.run] = place
                case LabelRecorded(blind=True) if any_validated:  # it may put a judge in doubt
                    changed[event.criterion] = place
        return decided, changed

    def _is_out_of_date(self, entry: RunEntry) -> bool:
        """Deciding again would mean reading the whole run, so that is left to its own page."""
        run, (decided, changed) = entry.opened.run, self._last_acts
        since = {about for about, place in changed.items() if place > decided.get(run, place)}
        if not (since and (started := run_start(self._store, run))):
            return False
        versions = (version for one in started.evaluators for version in one.versions)
        return bool(since & {run, *versions, *(e.criterion for e in started.evaluators if e.judge)})

    @property
    def sweeps(self) -> list[list[RunEntry]]:
        """The newest first."""
        return list(self._store.journal.sweeps.values())[: -_SWEEPS - 1 : -1]

    @property
    def trends(self) -> list[HeadlineTrend]:
        """For the systems that ran last."""
        trends: dict[tuple[str, str, str, str], HeadlineTrend] = {}
        for entry in reversed(self.entries):
            opened, metric = entry.opened, entry.closed.headline if entry.closed else None
            is_finished = entry.closed and entry.closed.status is not RunStatus.CANCELLED
            if metric and metric.estimate is not None and opened.is_ordinary and is_finished:
                key = opened.project, opened.system, metric.metric, metric.type
                trend = trends.setdefault(key, HeadlineTrend(opened.system, [], [], []))
                if len(trend.entries) < _TREND_RUNS:
                    trend.entries.insert(0, entry)
                    trend.metrics.insert(0, metric)
        shown = [trend for trend in trends.values() if len(trend.entries) > 1][:_TRENDS]
        for trend in shown:
            started = run_start(self._store, trend.entries[-1].opened.run)
            rules = started.policy.run_rules if started else ()
            trend.rules.extend(rule for rule in rules if rule.metric == trend.metrics[0].metric)
        return shown
