"""`prune`: removing whole runs, while every decision stays at least as strict as it was."""

import re
from collections.abc import Iterator
from datetime import timedelta
from functools import cache

from msgspec import Struct

from oloproof.cache.survivors import Survivors
from oloproof.errors import ConfigError
from oloproof.store.excerpts import remains_blocks
from oloproof.store.project import ProjectStore
from oloproof.store.retention import Kept, kept_runs
from oloproof.store.survey import Survey, survey
from oloproof.store.traces import prune_traces
from oloproof.store.writer import now
from oloproof_events.chain import Block, Chain
from oloproof_events.event import Event
from oloproof_events.journal import StreamPruned
from oloproof_events.pruning import REMAINS, RemainsKept
from oloproof_events.storage.cache_index import CacheIndex
from oloproof_projections.gate.looks import looks_to_keep
from oloproof_projections.journal.sweeps import swept_cases_to_keep
from oloproof_projections.journal.traces import streams_older_than
from oloproof_projections.run.cache_entries import cache_entries

DEFAULT_KEEP = 20
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LONGEST = timedelta(days=36_500)
_JOURNAL_BLOCK_BYTES = 1 << 20


class Pruned(Struct, frozen=True, kw_only=True):
    """What `prune` removed, or would remove."""

    done: bool
    runs: list[str]
    """Oldest first."""
    kept: dict[str, Kept]
    """Why each of the other runs stays."""
    remains: list[str]
    """The pruned runs, old and new, of which some results stay for the cache."""
    traces: list[str]
    """The streams of traces that go, one for each day. Only `older_than` removes any."""
    bytes_before: int
    bytes_after: int | None


def read_age(age: str | timedelta) -> timedelta:
    if isinstance(age, str) and (given := re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?([smhdw]?)", age)):
        age = timedelta(**{_UNITS[given[2] or "d"]: float(given[1])})
    if not isinstance(age, timedelta) or age < timedelta(0):
        raise ConfigError(f"'{age}' is no age. Give one such as 30d, 12h or 2w.")
    return min(age, _LONGEST)


class Pruning:
    """Works out what goes, reading the store as of one moment; `carry_out` then removes it."""

    def __init__(
        self, store: ProjectStore, keep: int | None, older_than: str | timedelta | None
    ) -> None:
        if store.has_table("members"):
            raise ConfigError(
                f"{store.path} is a workspace's store. Its runs are the team's record, and "
                "`prune` leaves them alone. An owner can erase content on a run's page."
            )
        if keep is not None and (type(keep) is not int or keep < 0):
            raise ConfigError(f"`keep` is a number of runs, such as 20, and not {keep!r}.")
        self._store, journal = store, store.journal
        self._since = None if older_than is None else now() - read_age(older_than)
        self._keep = max(keep or 1, DEFAULT_KEEP if keep is None and not self._since else 1)
        self._sealed_survey = cache(lambda run: survey(journal.evidence(run, content=False)))
        self._size = store.size()
        self.runs: list[str] = []
        with store.snapshot():
            self._plan(agreed=set(journal.runs))
            self.traces = self._old_traces()

    def _old_traces(self) -> list[str]:
        return streams_older_than(self._store.journal, self._since) if self._since else []

    def _plan(self, agreed: set[str]) -> None:
        store, journal = self._store, self._store.journal
        self._head = journal.head
        self._is_in_use = any(not entry.closed for entry in journal.runs.values())
        live_survey = cache(lambda run: survey(journal.evidence(run, content=False)))

        def of_run(run: str) -> Survey:
            return self._sealed_survey(run) if journal.runs[run].closed else live_survey(run)

        @cache
        def of_source(run: str) -> Survey:
            return (
                survey(journal.source_evidence(run, content=False))
                if run in journal.pruned
                else of_run(run)
            )

        self._kept = kept_runs(journal, of_run, self._keep, self._since)
        self._kept |= {r: Kept.newest for r in journal.runs if not (r in agreed or r in self._kept)}
        self.runs = [run for run in journal.runs if run not in self._kept]
        self._notes: list[Event] = []
        self._fates: dict[str, bytearray] = {}
        if self.runs:
            conclusions = {run: of_run(run).conclusions for run in self.runs}
            self._notes += looks_to_keep(journal, conclusions)
            self._notes += swept_cases_to_keep(journal, conclusions.keys())
            survivors = Survivors(store, self._kept, of_source)
            self._fates = survivors.choose(all_remains=self._is_in_use)

    def outcome(self, *, done: bool = False) -> Pruned:
        pruned = self._store.journal.pruned
        remains = self._fates if self.runs else [run for run, p in pruned.items() if p.remains]
        return Pruned(
            done=done,
            runs=self.runs,
            kept=self._kept,
            remains=sorted(remains),
            traces=self.traces,
            bytes_before=self._size,
            bytes_after=self._store.size() if done else None,
        )

    def carry_out(self) -> Pruned:
        """One transaction removes the runs. A second shrinks the file, and if that is cut short,
        the next `prune` or `erase` does it."""
        store = self._store
        with store.transaction():
            if store.journal.head != self._head:
                self._plan(agreed=set(self.runs))
            if self.runs:
                self._remove()
                self._repack_journal()
            self.traces = self._old_traces()  # a listener may have added to one since
            if self.traces:
                prune_traces(store, self.traces)
        store.scrub()
        return self.outcome(done=True)

    def _remove(self) -> None:
        store, journal, at = self._store, self._store.journal, now()
        index, streams = CacheIndex(store), store.streams()
        before = {run: pruned.remains for run, pruned in journal.pruned.items() if pruned.remains}
        # A live run may be reading the remains that are there.
        cut = {run for run in self._fates if not (self._is_in_use and run in before)}
        gone = [run for run in self.runs if run in before or run not in cut]
        gone += [run + REMAINS for run in before if run not in self._fates]
        homes = {run: run + REMAINS if run in before else run for run in cut}
        index.remove([streams[name] for name in (*gone, *homes.values())])

        notes: list[Event] = []
        for run in self.runs:
            closed = journal.runs[run].closed
            assert closed
            notes.append(StreamPruned(at=at, stream=run, length=closed.length, head=closed.head))
        notes += (RemainsKept(run) for run in before if run not in self._fates)
        for run in sorted(cut):
            chain, evidence = Chain(run + REMAINS), journal.source_evidence(run)
            store.rewrite(homes[run], chain, remains_blocks(evidence, self._fates[run], chain))
            if chain.head != before.get(run):
                notes.append(RemainsKept(run, chain.head))
        store.remove_streams(gone)
        store.record(*notes, *self._notes)
        for run in cut:
            state = journal.source_evidence(run).fold(index=True)
            index.add(cache_entries(state, streams[homes[run]]))

    def _repack_journal(self) -> None:
        """Most acts are a row of their own, which is too small to compress."""
        store = self._store
        chain, end = Chain(store.journal_name), store.end(store.journal_name)

        def joined() -> Iterator[Block]:
            blocks: list[Block] = []
            size = 0
            for block in store.blocks(chain.name):
                chain.check(block)
                blocks.append(block)
                size += sum(map(len, (*block.lines, *block.pieces)))
                if size >= _JOURNAL_BLOCK_BYTES or chain.length == end.length:
                    lines = [line for one in blocks for line in one.lines]
                    pieces = [piece for one in blocks for piece in one.pieces]
                    yield Block(blocks[0].first, lines, b"".join(b.checks for b in blocks), pieces)
                    blocks, size = [], 0
            chain.check_end(end.length, end.head)

        store.rewrite(chain.name, chain, joined())
