"""The cache: results of earlier runs that still stand, and the reason when one does not."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from oloproof.cache.dependencies import Dependency, recorded, standing
from oloproof.cache.policy import UNSEEN, Miss, Use
from oloproof.cache.proof import RECORD_ERASED, describe_changes, differences, doubt
from oloproof.cache.redraws import Redraws
from oloproof.cache.tracking.tracker import Tracker
from oloproof.errors import VerificationError
from oloproof.store.project import ProjectStore
from oloproof.systems.base import System
from oloproof_events.content import Content, Piece
from oloproof_events.event import refs
from oloproof_events.journal import Erasure
from oloproof_events.run import (
    CaseJudged,
    OnlyFor,
    RunStarted,
    Source,
    Work,
)
from oloproof_events.storage.cache_index import CacheIndex
from oloproof_events.vocabulary import Category
from oloproof_projections.run.reader import Pages, SourcePages
from oloproof_projections.run.state import ANSWERED, PASSED, RunState

_DEPENDENCY = b'{"type":"DependencySeen"'
_LOOKS_BACK = 10
_ANSWER = frozenset({Category.raw_outputs, Category.artifacts, Category.span_names})
DAMAGED = "the stored result fails verification"
ERASED = Miss("the stored result was erased or altered")
FAILURE_ERASED = Miss("the case did not pass, and its result was erased", failure_stands=True)


class Hit(Struct, gc=False):
    event: Work
    content: Content
    pieces: list[Piece]
    source: Source


def fetch(pages: Pages, run: str, seq: int) -> Hit | None:
    """A result with all of its content, or None."""
    event, content = pages.event(run, seq)
    if not isinstance(event, Work):
        return None
    try:
        pieces = [content[ref.digest] for ref in refs(event)]
    except KeyError:
        return None
    return Hit(event, content, pieces, Source(run, seq))


def stored_verdicts(pages: Pages, state: RunState, hit: Hit, fingerprint: bytes) -> dict[str, Hit]:
    """By evaluator version: what `state`'s run said of its execution `hit`, on this very case."""
    if state.fingerprint(hit.event.case) != fingerprint:
        return {}
    unit = hit.event.case * state.started.replicates + hit.event.replicate
    return {
        info.version: verdict
        for info, column in zip(state.started.evaluators, state.verdicts, strict=True)
        if column.seqs[unit] and (verdict := fetch(pages, state.run, column.seqs[unit]))
    }


def _wholly_erased(state: RunState, erasures: Sequence[Erasure]) -> bool:
    """Whether every answer has lost some content, so that all of them are drawn again."""
    erased = set[int]()
    for erasure in erasures:
        if _ANSWER.intersection(erasure.categories):
            if erasure.seqs is None:
                return True
            erased.update(erasure.seqs)
    calls = zip(state.executed_at, state.calls, strict=True)
    return not state.lacks_results and all(seq in erased for seq, call in calls if call == ANSWERED)


class Cache:
    """A result is reused only from a sealed local run whose whole chain checks, and only while all
    that its system was seen to use is unchanged. Threads may share this."""

    def __init__(
        self,
        store: ProjectStore,
        tracker: Tracker,
        system: System,
        started: RunStarted,
        suite: Callable[[], Iterable[bytes]],
    ) -> None:
        self._redraws = Redraws(suite, self._fold_if_sound)
        self._may_be_selective: dict[str, bool] = {}
        self._system, self._started = system, started
        self._own = {
            tracker.name_of(f) for f in (*(f for f, _ in system.sources), *system.code_paths)
        }
        self._store, self._tracker = store, tracker
        self._index, self._pages = CacheIndex(store), SourcePages(store)
        self._lock = threading.Lock()
        self._sources: dict[tuple[int, Use], tuple[str, str | None]] = {}
        self._folds: dict[str, RunState] = {}
        self._wholly_erased: dict[str, bool] = {}
        self._prefers_passes = all(rule.max is None for rule in started.policy.rules)
        self._checked: dict[str, list[int] | None] = {}
        self._doubts: dict[Use, str | None] = {}
        self._used: dict[str, list[Dependency] | None] = {}
        self.is_empty = self._index.is_empty()

    def candidates(self, keys: Sequence[bytes], use: Use) -> dict[bytes, list[tuple[int, int]]]:
        return {} if self.is_empty or self._doubt(use) else self._index.find(keys)

    def _doubt(self, use: Use) -> str | None:
        """Why no output at all is reused, if the system was last seen to do what we cannot watch.

        Only some cases may lead it to, such as those that fall back on a service. Were the others
        still taken from an older run, reruns would draw only those cases again.
        """
        if use is Use.custom_verdict or not use.rests_on_system:
            return None
        with self._lock:
            if use not in self._doubts:
                used = [*self._tracker.record.seen, *self._last_used(use)]
                self._doubts[use] = doubt(used, use, self._system)
            return self._doubts[use]

    def _last_used(self, use: Use) -> list[Dependency]:
        """What the newest run of this very system used."""
        for run in islice(self._earlier_runs(), _LOOKS_BACK):
            with suppress(VerificationError):
                last, _ = self._pages.event(run, 1)
                if isinstance(last, RunStarted) and last.system == self._started.system:
                    used = self._indexed_uses(run)
                    if used and not self._change(used, use):
                        return used
        return []

    def _earlier_runs(self) -> Iterator[str]:
        """The sealed runs that called a system of this name here, newest first."""
        ours = self._started.project, self._started.system.name
        for run, entry in reversed(list(self._store.journal.sources.items())):
            opened = entry.opened
            called_here = entry.closed and not (opened.imported or opened.rejudges)
            if called_here and not opened.diagnoses and (opened.project, opened.system) == ours:
                yield run

    def find(self, key: bytes, use: Use) -> Hit | Miss:
        found = self.candidates([key], use)
        return self.take(key, found[key], use) if found else UNSEEN

    def take(self, key: bytes, candidates: Sequence[tuple[int, int]], use: Use) -> Hit | Miss:
        """The newest sound candidate, or else why the newest is not.

        One that was drawn afresh for only some of the cases gives way to the one before it.
        """
        miss, redrawn = UNSEEN, None
        with self._lock:
            for stream, seq in candidates:
                if not (source := self._sources.get((stream, use))):
                    run = self._store.stream_name(stream)
                    source = self._sources[stream, use] = run, self._objection(run, use)
                run, objection = source
                if redrawn and (objection or self._redraws.replaces(redrawn.source.run, run)):
                    continue
                try:
                    hit = None if objection else fetch(self._pages, run, seq)
                except VerificationError:
                    hit = None
                if hit and hit.event.key == key and not hit.event.source:
                    if len(candidates) == 1 or not self._is_fresh_for_other_suite(run):
                        return hit
                    redrawn = hit
                if (
                    not objection
                    and not hit
                    and use is not Use.model_verdict
                    and self._erased_failure(run, seq)
                ):
                    return FAILURE_ERASED
                if miss is UNSEEN:
                    miss = Miss(objection) if objection else ERASED
        return redrawn or miss

    def _is_fresh_for_other_suite(self, run: str) -> bool:
        if run not in self._may_be_selective:
            started, _ = self._pages.event(run, 1)
            assert isinstance(started, RunStarted)
            theirs, ours = ((s.cases, s.written.get("dataset")) for s in (started, self._started))
            self._may_be_selective[run] = not started.uses_cache and theirs != ours
        return self._may_be_selective[run]

    def _fold_if_sound(self, run: str) -> RunState | None:
        with suppress(VerificationError):
            return self._fold(run)
        return None

    def _fold(self, run: str) -> RunState:
        if run not in self._folds:
            self._folds[run] = self._store.journal.source_evidence(run).fold()
        return self._folds[run]

    def _erased_failure(self, run: str, seq: int) -> bool:
        """Whether this call did not plainly pass, in a run that still has other outputs."""
        erasures = self._store.journal.erasures.get(run)
        if not erasures:
            return False
        try:
            event, state = self._pages.event(run, seq)[0], self._fold(run)
        except VerificationError:
            return False
        if isinstance(event, CaseJudged) or not isinstance(event, Work) or event.outage:
            return False
        if run not in self._wholly_erased:
            self._wholly_erased[run] = _wholly_erased(state, erasures)
        unit = event.case * state.started.replicates + event.replicate
        passed = all(column.codes[unit] == PASSED for column in state.verdicts)
        return not (self._wholly_erased[run] or (passed and self._prefers_passes))

    def verdicts(self, hit: Hit, fingerprint: bytes) -> dict[str, Hit]:
        """By evaluator version, the verdicts on an execution, if its case is still the same."""
        with self._lock:
            return stored_verdicts(self._pages, self._fold(hit.source.run), hit, fingerprint)

    def _objection(self, run: str, use: Use) -> str | None:
        entry = self._store.journal.sources.get(run)
        if not entry or not entry.closed or entry.opened.imported:
            return "it was not made by a finished run here"
        if entry.opened.aside and not self._started.part:
            return "it was drawn for a part of the suite, which a whole run never reuses"
        is_output = use.rests_on_system and use is not Use.custom_verdict
        shared_memory = entry.opened.variant and self._system.runs_here
        if is_output and shared_memory and not self._started.variant:
            return "it was drawn in a sweep, whose variants share what the app keeps in memory"
        try:
            # The index is quick but unchecked, so it may only rule a run out.
            if use.rests_on_system and (change := self._change(self._indexed_uses(run), use)):
                return change
            seqs = self._check(run)
            if seqs is None or not use.rests_on_system:
                return DAMAGED if seqs is None else None
            used = recorded(self._pages, run, seqs)
        except VerificationError:
            return DAMAGED
        if objection := self._change(used, use) or doubt(used or (), use, self._system):
            return objection
        for dependency in standing(self._relevant(used or (), use)):
            # This run's results now rest on it too.
            reach = OnlyFor.judgment if use is Use.custom_verdict else dependency.reach
            self._tracker.record.note(dependency._replace(reach=reach))
        return None

    def _relevant(self, used: Iterable[Dependency], use: Use) -> list[Dependency]:
        own = self._own if use is Use.custom_verdict else ()
        return [d for d in used if d.bears_on(use) and d.name not in own]

    def _check(self, run: str) -> list[int] | None:
        """The run's dependency events, if its chain is whole."""
        if run not in self._checked:
            self._checked[run] = None
            seqs: list[int] = []
            for block in self._store.journal.source_evidence(run, content=False).checked_blocks():
                if _DEPENDENCY in b"".join(block.lines):
                    lines = enumerate(block.lines, block.first)
                    seqs += [seq for seq, line in lines if line.startswith(_DEPENDENCY)]
            self._checked[run] = seqs
        return self._checked[run]

    def _indexed_uses(self, run: str) -> list[Dependency] | None:
        if run not in self._used:
            places = self._index.find([run.encode()]).get(run.encode(), ())
            self._used[run] = recorded(self._pages, run, sorted(seq for _, seq in places))
        return self._used[run]

    def _change(self, used: list[Dependency] | None, use: Use) -> str | None:
        if used is None:
            return RECORD_ERASED
        at_load = () if use is Use.custom_verdict else self._relevant(self._tracker.at_load, use)
        known = {d.subject for d in used}
        return describe_changes(
            differences(self._relevant(used, use), known, at_load, self._tracker.record)
        )

    def why_new(self) -> str:
        """Why the cache has nothing under a key: what differs from this system's last run."""
        run, started = next(self._earlier_runs(), None), self._started
        if not run:
            return "first run of this system"
        try:
            with self._lock:
                last, _ = self._pages.event(run, 1)
        except VerificationError:
            return DAMAGED
        if not isinstance(last, RunStarted) or last.key_id != started.key_id:
            return "the project key changed"
        if last.checks != started.checks:
            return "the last run was made by an earlier release of Oloproof"
        if last.system.version != started.system.version:
            return "the system's version changed"
        if last.system.identity != started.system.identity:
            return "the system's declaration changed"
        if reason := self._doubt(Use.execution):
            return reason
        try:
            with self._lock:
                return self._change(self._indexed_uses(run), Use.execution) or "not run before"
        except VerificationError:
            return DAMAGED
