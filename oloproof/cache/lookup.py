"""The cache: results of earlier runs that still stand, and the reason when one does not."""

import threading
from collections.abc import Sequence

from msgspec import Struct

from oloproof.cache.dependencies import Dependency, recorded
from oloproof.cache.policy import UNSEEN, Miss
from oloproof.cache.tracker import Tracker
from oloproof.errors import VerificationError
from oloproof.store.project import ProjectStore
from oloproof.systems.base import System
from oloproof_events.chain import Chain
from oloproof_events.content import Content, Piece
from oloproof_events.event import refs
from oloproof_events.journal import Erasure
from oloproof_events.policy import ReleasePolicy
from oloproof_events.run import (
    CaseJudged,
    RunStarted,
    Source,
    Work,
)
from oloproof_events.storage.cache_index import CacheIndex
from oloproof_events.vocabulary import Category
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import ANSWERED, PASSED, RunState

_DEPENDENCY = b'{"type":"DependencySeen"'
_NAMED = 4
_ANSWER = frozenset({Category.raw_outputs, Category.artifacts, Category.span_names})
DAMAGED = "the stored result fails verification"
MODEL = "model"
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
    return all(seq in erased for seq, call in calls if call == ANSWERED)


class Cache:
    """A result is reused only from a sealed local run whose whole chain checks, and only while all
    that its system was seen to use is unchanged. Threads may share this."""

    def __init__(
        self, store: ProjectStore, tracker: Tracker, system: System, policy: ReleasePolicy
    ) -> None:
        self._watched = system.runs_here
        self._own = {
            tracker.name_of(f) for f in (*(f for f, _ in system.sources), *system.code_paths)
        }
        self._store, self._tracker = store, tracker
        self._index, self._pages = CacheIndex(store), Pages(store)
        self._lock = threading.Lock()
        self._sources: dict[tuple[int, str], tuple[str, str | None]] = {}
        self._folds: dict[str, RunState] = {}
        self._wholly_erased: dict[str, bool] = {}
        self._prefers_passes = all(rule.max is None for rule in policy.rules)
        self._checked: dict[str, list[int] | None] = {}
        self.is_empty = self._index.is_empty()

    def candidates(self, keys: Sequence[bytes]) -> dict[bytes, list[tuple[int, int]]]:
        return {} if self.is_empty else self._index.find(keys)

    def find(self, key: bytes, use: str) -> Hit | Miss:
        return self.take(key, self.candidates([key]).get(key, ()), use)

    def take(self, key: bytes, candidates: Sequence[tuple[int, int]], use: str) -> Hit | Miss:
        """The newest sound candidate, or else why the newest is not.

        `use` says which dependencies count: a stage's, an "execution"'s, a custom "judgment"'s
        (all but the system's own files), or for a `MODEL`'s verdict none.
        """
        miss = UNSEEN
        with self._lock:
            for stream, seq in candidates:
                if not (source := self._sources.get((stream, use))):
                    run = self._store.stream_name(stream)
                    source = self._sources[stream, use] = run, self._objection(run, use)
                run, objection = source
                try:
                    hit = None if objection else fetch(self._pages, run, seq)
                except VerificationError:
                    hit = None
                if hit and hit.event.key == key and not hit.event.source:
                    return hit
                if not objection and not hit and use != MODEL and self._erased_failure(run, seq):
                    return FAILURE_ERASED
                if miss is UNSEEN:
                    miss = Miss(objection) if objection else ERASED
        return miss

    def _fold(self, run: str) -> RunState:
        if run not in self._folds:
            self._folds[run] = self._store.fold(run)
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

    def _objection(self, run: str, use: str) -> str | None:
        entry = self._store.journal.runs.get(run)
        if not entry or not entry.closed or entry.opened.imported:
            return "it was not made by a finished run here"
        try:
            # The index is quick but unchecked, so it may only rule a run out.
            if use != MODEL and (change := self.change_since(run, use)):
                return change
            seqs = self._check(run, entry.closed.length, entry.closed.head)
            if seqs is None or use == MODEL:
                return DAMAGED if seqs is None else None
            used = recorded(self._pages, run, seqs)
        except VerificationError:
            return DAMAGED
        if change := self.changes(used, use):
            return change
        for dependency in used or ():
            if self._counts(dependency, use):
                self._tracker.note(
                    dependency._replace(reach="judgment") if use == "judgment" else dependency
                )
        return None

    def _counts(self, dependency: Dependency, use: str) -> bool:
        return dependency.bears_on(use) and not (use == "judgment" and dependency.name in self._own)

    def _check(self, run: str, length: int, head: bytes) -> list[int] | None:
        """The run's dependency events, if its chain is whole."""
        if run not in self._checked:
            self._checked[run] = None
            chain, seqs = Chain(run), []
            for block in self._store.blocks(run, content=False):
                chain.check(block)
                if _DEPENDENCY in b"".join(block.lines):
                    lines = enumerate(block.lines, block.first)
                    seqs += [seq for seq, line in lines if line.startswith(_DEPENDENCY)]
            chain.check_end(length, head)
            self._checked[run] = seqs
        return self._checked[run]

    def change_since(self, run: str, use: str = "execution") -> str | None:
        places = self._index.find([run.encode()]).get(run.encode(), ())
        return self.changes(recorded(self._pages, run, sorted(s for _, s in places)), use)

    def changes(self, used: list[Dependency] | None, use: str = "execution") -> str | None:
        if used is None:
            return "the record of what the system used was erased or altered"
        tracker, known = self._tracker, {(d.kind, d.name) for d in used}
        changed = [
            d
            for d in used
            if self._counts(d, use)
            and not (d.kind == "process" and tracker.trusts_children)
            and tracker.state(d.kind, d.name) != d.state
        ]
        if use != "judgment" and self._watched:
            changed += [
                d for d in tracker.at_load if d.bears_on(use) and (d.kind, d.name) not in known
            ]
        changes = dict.fromkeys(dependency.describe_change() for dependency in changed)
        more = f" and {len(changes) - _NAMED} more" if len(changes) > _NAMED else ""
        return ", ".join(list(changes)[:_NAMED]) + more or None

    def why_new(self, started: RunStarted) -> str:
        """Why the cache has nothing under a key: what differs from this system's last run."""
        for run, entry in reversed(self._store.journal.runs.items()):
            same = (entry.opened.project, entry.opened.system) == (
                started.project,
                started.system.name,
            )
            if not same or not entry.closed or entry.opened.imported:
                continue
            try:
                with self._lock:
                    last, _ = self._pages.event(run, 1)
                    change = self.change_since(run)
            except VerificationError:
                return DAMAGED
            if not isinstance(last, RunStarted) or last.key_id != started.key_id:
                return "the project key changed"
            if last.system.version != started.system.version:
                return "the system's version changed"
            if last.system.identity != started.system.identity:
                return "the system's declaration changed"
            return change or "not run before"
        return "first run of this system"
