"""A local store as the viewer reads it: each run is checked once, and then kept while it holds."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, NamedTuple

from cachetools import LRUCache

from oloproof.api import staleness, viewing
from oloproof.report.cases.search import CaseSearch
from oloproof.report.cases.table import CaseTable
from oloproof.report.classifiers import ClassifierTables
from oloproof.report.views import View
from oloproof.store.project import ProjectStore
from oloproof.web.classifiers import ClassifierSections, described
from oloproof_events.journal import GateRecorded, RunClosed, RunOpened
from oloproof_projections.journal.labels import case_answers
from oloproof_projections.journal.sweeps import resolve_sweep, variant_runs
from oloproof_projections.run.cases import Cases
from oloproof_projections.run.state import RunState

if TYPE_CHECKING:
    from oloproof.report.leaderboard import Leaderboard

_UNITS_KEPT, _LEAST_WEIGHT = 1_000_000, 10_000


class OpenRuns(NamedTuple):
    """What the pages of a run, a comparison or a grid are drawn from."""

    table: CaseTable
    view: View | None = None


class _ReadRun:
    """What is slow to read of one run, and is shared by every page that shows it."""

    def __init__(self, store: ProjectStore, state: RunState) -> None:
        self._store, self.state, self.search = store, state, CaseSearch(store, state)

    @cached_property
    def classifiers(self) -> ClassifierSections:
        return described(ClassifierTables.of(Cases(self._store, self.state)), with_content=True)


def _weight(run: _ReadRun) -> int:
    return min(max(len(run.state.calls), _LEAST_WEIGHT), _UNITS_KEPT // 2)


class LocalRuns(ProjectStore):
    """`file` is the project file."""

    def __init__(self, folder: Path, file: Path) -> None:
        super().__init__(folder)
        self.file = file
        self._runs: LRUCache[object, _ReadRun] = LRUCache(_UNITS_KEPT, _weight)
        self._open: LRUCache[object, OpenRuns] = LRUCache(6)
        self._boards: LRUCache[object, Leaderboard] = LRUCache(6)
        self._opening = RLock()

    def _as_of(self, run: str) -> tuple[object, ...]:
        """Differs once the run has grown or any content has been erased or disclosed."""
        entry, erasures = self.journal.runs[run], sum(map(len, self.journal.erasures.values()))
        return run, self.end(run).length, bool(entry.closed), entry.withheld, erasures

    def _read(self, name: str) -> _ReadRun:
        run = self.journal.resolve(name)
        with self._opening:
            if (key := self._as_of(run)) not in self._runs:
                self._runs[key] = _ReadRun(self, super().fold(run))
            return self._runs[key]

    def fold(self, name: str) -> RunState:
        return self._read(name).state

    def classifiers(self, run: str) -> ClassifierSections:
        return self._read(run).classifiers

    def _kept(self, kind: object, runs: Sequence[str], build: Callable[[], OpenRuns]) -> OpenRuns:
        """Any act in the journal may change a gate, but for the making and gating of runs."""
        routine = RunOpened | RunClosed | GateRecorded
        with self._opening:
            acts = sum(not isinstance(event, routine) for event in self.journal.events)
            if (key := (kind, acts, *map(self._as_of, runs))) not in self._open:
                opened = self._open[key] = build()
                opened.table.searches = [self._read(one.run).search for one in opened.table.runs]
                opened.table.people = case_answers(self.journal, opened.table.state)
            return self._open[key]

    def _with_table(self, view: View) -> OpenRuns:
        return OpenRuns(CaseTable.of(self, view), view)

    def run(self, run: str) -> OpenRuns:
        return self._kept(
            "run", [run], lambda: self._with_table(viewing.run_view(self, run, self.file, None))
        )

    def comparison(self, candidate: str, baseline: str) -> OpenRuns:
        return self._kept(
            "comparison",
            [candidate, baseline],
            lambda: self._with_table(viewing.last_comparison(self, candidate, baseline, self.file)),
        )

    def grid(self, titles: Mapping[str, str]) -> OpenRuns:
        """`titles` names each run."""
        return self._kept(
            tuple(titles.values()),
            list(titles),
            lambda: OpenRuns(CaseTable(self, [*map(self.fold, titles)], [*titles.values()])),
        )

    def leaderboard(self, name: str) -> "Leaderboard":
        from oloproof.api.sweeping import stored_leaderboard

        sweep = resolve_sweep(self.journal, name)
        runs = tuple(self._as_of(entry.opened.run) for entry in variant_runs(self.journal, sweep))
        with self._opening:
            if runs not in self._boards:
                self._boards[runs] = stored_leaderboard(self, sweep)
            return self._boards[runs]

    def present(self, view: View) -> View:
        """The same view, with what has changed in the project's files by now."""
        view, state = copy(view), view.runs[0]
        file = staleness.made_from(state, self.file)
        changes = staleness.changes(self, state, file) if state.sealed else []
        view.stale = [change.what for change in changes if not change.is_override]
        return view
