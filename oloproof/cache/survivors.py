"""Which results of pruned runs stay, for the kept runs that name them and for the cache.

What a system that is still in the store has drawn stays until a later run has replaced all of it.
The rest goes a whole run's draws at a time, so that pruning never has only the failures redrawn.
"""

from collections.abc import Callable, Collection, Iterator
from functools import cache, lru_cache
from itertools import groupby
from operator import itemgetter

from msgspec import Struct

from oloproof.cache.changes import states_agree, system_states
from oloproof.store.excerpts import Excerpt
from oloproof.store.project import ProjectStore
from oloproof.store.survey import Survey
from oloproof_events.run import CaseExecuted, CaseJudged, CaseListed, ModelCalled, StageExecuted
from oloproof_events.storage.cache_index import CacheIndex
from oloproof_events.vocabulary import RunStatus
from oloproof_projections.run.reader import Evidence, SourcePages
from oloproof_projections.run.remains import NO_FINGERPRINT


class _Covered(Struct):
    """What a run had results for."""

    cases: set[bytes] = set()
    keys: set[bytes] = set()
    judges: set[str] = set()
    verdicts: set[bytes] = set()
    answered_by: set[str] = set()
    """The runs from which it took outputs or model calls."""

    @classmethod
    def of(cls, evidence: Evidence, surveyed: Survey) -> "_Covered":
        covered, judges = cls(), set[int]()
        for page in evidence.pages(reused=False):
            for event in page.events:
                if isinstance(event, CaseExecuted | StageExecuted | ModelCalled) and event.source:
                    covered.answered_by.add(event.source.run)
                if type(event) is CaseJudged and event.key:
                    judges.add(event.evaluator)
                    covered.verdicts.add(event.key)
                elif type(event) is CaseExecuted and event.key:
                    covered.keys.add(event.key)
                elif type(event) is CaseListed:
                    covered.cases.add(event.fingerprint)
        covered.judges = {surveyed.started.evaluators[number].version for number in judges}
        return covered

    def has_cases_of(self, other: "_Covered") -> bool:
        """A case that is gone from remains might be any."""
        return other.cases <= self.cases and NO_FINGERPRINT not in other.cases

    def includes(self, other: "_Covered") -> bool:
        return self.has_cases_of(other) and other.keys <= self.keys and other.judges <= self.judges


class Survivors:
    """`survey` describes a run as the cache reads it, which is by its remains if it has any."""

    def __init__(
        self, store: ProjectStore, kept: Collection[str], survey: Callable[[str], Survey]
    ) -> None:
        self._store, self._survey, journal = store, survey, store.journal
        self._entries = {r: e for r, e in journal.sources.items() if not e.opened.imported}
        self._kept = {r for r in kept if r in self._entries and r not in journal.pruned}
        self._going = {run for run in self._entries if run not in self._kept}
        self._fresh = {
            run
            for run, entry in self._entries.items()
            if not (entry.opened.aside or survey(run).started.uses_cache)
        }
        self._evidence = journal.source_evidence
        self._wanted: dict[str, bytearray] = {}
        self._waiting: set[str] = set()
        self._of_kept_system: set[str] = set()
        self._covered = lru_cache(4)(lambda run: _Covered.of(self._evidence(run), survey(run)))
        pages = SourcePages(store)
        self._states = cache(
            lambda run: system_states(store, pages, run, survey(run).dependencies_at)
        )
        self.fates: dict[str, bytearray] = {}
        """For each run that leaves remains, what becomes of each of its events."""

    def choose(self, *, all_remains: bool) -> dict[str, bytearray]:
        for run in self._kept:
            self._want_sources(run)
        for run in self._going & self._store.journal.pruned.keys() if all_remains else ():
            self._marks(run)[:] = b"\1" * len(self._marks(run))
            self._waiting.add(run)
        for run in self._not_replaced():
            self._of_kept_system.add(run)
            self._waiting.add(run)
            self._want_sources(run)
        self._follow()
        for run, seq in self._redrawn():
            self._want(run, seq)
        self._follow()
        return self.fates

    def _marks(self, run: str) -> bytearray:
        if run not in self._wanted:
            closed = self._entries[run].closed
            assert closed
            self._wanted[run] = bytearray(closed.length + 1)
        return self._wanted[run]

    def _want(self, run: str, seq: int) -> None:
        if run in self._going and 1 < seq < len(marks := self._marks(run)) and not marks[seq]:
            marks[seq] = True
            self._waiting.add(run)

    def _want_sources(self, run: str) -> None:
        for page in self._evidence(run).pages(reused=False):
            for event in page.events:
                if source := getattr(event, "source", None):
                    self._want(source.run, source.seq)

    def _follow(self) -> None:
        """What stays may itself name older results, so the newest run comes first."""
        while self._waiting:
            self._waiting.remove(run := max(self._waiting))
            excerpt = Excerpt(self._evidence(run))
            fates = excerpt.fates(self._marks(run), every_draw=run in self._of_kept_system)
            self.fates[run] = fates
            for source in excerpt.sources(fates):
                self._want(*source)

    def _is_same_system(self, one: str, other: str) -> bool:
        ours, theirs = self._survey(one).started, self._survey(other).started
        if (ours.system, ours.key_id, ours.checks) != (theirs.system, theirs.key_id, theirs.checks):
            return False
        return states_agree(self._store, self._states(one), self._states(other))

    def _not_replaced(self) -> Iterator[str]:
        """The runs of a kept run's system that have results which no later run has."""
        later: list[str] = []
        for run, entry in reversed(self._entries.items()):
            if run in self._going:
                if entry.opened.aside or not self._survey(run).has_entries:
                    continue
                if not any(self._is_same_system(run, kept) for kept in self._kept):
                    continue
                alike = [other for other in later if self._is_same_system(run, other)]
                fresh = [other for other in alike if other in self._fresh]
                if any(
                    self._replaces(other, run) for other in {*alike[:1], *alike[-1:], *fresh[:1]}
                ):
                    continue
                yield run
            if entry.closed and entry.closed.status is RunStatus.DECIDED:
                later += [] if entry.opened.aside or entry.opened.rejudges else [run]

    def _replaces(self, later: str, earlier: str) -> bool:
        started = self._survey(earlier).started
        if self._survey(later).started.replicates < started.replicates:
            return False
        ours, theirs = self._covered(later), self._covered(earlier)
        # What `--no-cache` drew for a smaller suite stands for that suite, and not for a larger.
        depends_on_suite = later not in self._fresh and any(
            run <= earlier and self._survey(run).started.system == started.system
            for run in self._fresh
        )
        if not ours.includes(theirs) or (depends_on_suite and ours.cases != theirs.cases):
            return False
        if theirs.verdicts <= ours.verdicts:
            return True
        if later in self._store.journal.pruned and later not in self._fresh:
            return False  # it may have reused these verdicts, and its remains would not say so
        # The verdicts may be on outputs that still stand for a larger suite.
        return all(ours.has_cases_of(self._covered(run)) for run in self._answered_by(earlier))

    def _answered_by(self, run: str) -> Iterator[str]:
        """Remains no longer say where the outputs that they judged came from, so it may have been
        any earlier run of the system."""
        named, is_pruned = self._covered(run).answered_by, run in self._store.journal.pruned
        for other in self._entries:
            if other in named or (is_pruned and other < run and self._is_same_system(run, other)):
                yield other

    def _redrawn(self) -> Iterator[tuple[str, int]]:
        """The results with which `--no-cache` replaced ones that stay, and that would come back."""
        staying = self._kept | self.fates.keys()
        if not self._fresh & self._going:
            return
        name = cache(self._store.stream_name)
        for _, rows in groupby(CacheIndex(self._store).rows(), itemgetter(0)):
            replaces_one, last = False, None
            for _, stream, seq in rows:
                if replaces_one and name(stream) in self._fresh:
                    last = name(stream), seq
                replaces_one |= name(stream) in staying
            if last:
                yield last
