"""Removing content for good. The events, and so the chain and every decision, stay as they are."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property
from urllib.parse import unquote

from oloproof.errors import ConfigError
from oloproof.store.project import ProjectStore
from oloproof.store.traces import erase_traces, traces_covered
from oloproof.store.writer import now
from oloproof_events.chain import Block
from oloproof_events.content import Content, FreshContent, Ref
from oloproof_events.event import Event, refs
from oloproof_events.journal import ContentErased, Erasure, StreamPruned
from oloproof_events.pruning import REMAINS, ErasureRequested
from oloproof_events.run import (
    CacheMissed,
    CaseJudged,
    CaseListed,
    DependencyKind,
    DependencySeen,
    MediaListed,
    RunSealed,
    SliceListed,
    Source,
)
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import AttemptSuperseded
from oloproof_projections.journal import fold
from oloproof_projections.run import reader
from oloproof_projections.run.remains import remaining_events

_WORD = re.compile(r"[^\W_]+")
_OPAQUE = re.compile(r"(?=.*\d).{8,}|.{20,}")
"""A hash or an encoding of something, which could be the case."""


def _words(value: object) -> set[str]:
    """The words and numbers in a JSON value, leaving out its keys."""
    if isinstance(value, dict | list):
        return set().union(*map(_words, value.values() if isinstance(value, dict) else value))
    return set() if value is None else set(_WORD.findall(unquote(str(value)).casefold()))


def _may_quote(name: str, words: Collection[str]) -> bool:
    """Whether the name of a file or a variable may have been built from a case with these words."""
    return not name.endswith(".py") and any(
        _OPAQUE.fullmatch(part)
        or any(
            part == word
            or (min(len(part), len(word)) > 3 and (word.startswith(part) or word in part))
            for word in words
        )
        for part in _words(name)
    )


def _run_of(act: Event) -> object:
    return act.attempt if isinstance(act, AttemptSuperseded) else getattr(act, "run", None)


class Eraser:
    """Finds what a request covers; `carry_out` then removes it.

    With no run named, every run is covered; with no case, every case. A cache hit in another run
    holds the same content, so it goes too. It also works on a run that fails verification.
    """

    def __init__(
        self,
        store: ProjectStore,
        runs: Sequence[str],
        cases: Collection[str],
        categories: Collection[Category],
        *,
        cases_must_exist: bool = True,
    ) -> None:
        self._store, journal = store, store.journal
        self._named = tuple(map(journal.identify, runs))
        self._runs = set(self._named or journal.entries)
        self._runs |= {  # a diagnosis has its own copies of the rows and the passages
            run for run, entry in journal.entries.items() if entry.opened.diagnoses in self._runs
        }
        self._cases, self._categories = set(cases), set(categories or Category)
        self._digests: set[bytes] = set()
        self._found: set[str] = set()
        self._only_in_remains = set(cases)
        self._words: set[str] = set()
        """Those of the chosen cases' inputs."""
        for run in self._runs:
            if not journal.entries[run].closed:
                raise ConfigError(f"{run} is still running. Stop it, or wait until it has ended.")
        with store.snapshot():
            self._choose_all()
        self.traces = {} if runs else traces_covered(store, cases, self._categories)
        self._found.update(self.traces)
        if cases_must_exist and journal.runs.keys() >= set(self._named):
            for unknown in sorted(self._cases - self._found):
                raise ConfigError(f"There is no case '{unknown}' in the run(s) chosen.")

    def _streams(self) -> dict[str, str]:
        """Each stream of a run, or of a pruned run's remains, with the run's id."""
        journal = self._store.journal
        remains = {run + REMAINS: run for run, pruned in journal.pruned.items() if pruned.remains}
        return remains | {run: run for run in journal.runs}

    def _choose_all(self) -> None:
        journal, streams = self._store.journal, self._streams()
        chosen = [stream for stream, run in streams.items() if run in self._runs]
        if self._cases:
            self._cases |= self._other_ids(chosen)
        for stream in chosen:
            self._choose(stream)
        self._only_in_remains &= self._found
        for stream, run in streams.items():
            opened = journal.entries[run].opened
            if opened.against and run not in self._runs:
                self._choose_pairs(stream, {opened.against, opened.rejudges})
            if self._words or self._only_in_remains:
                self._choose_names(stream)
        for event in journal.events:
            about_run = _run_of(event) in self._runs or not self._named
            if about_run and (not self._cases or getattr(event, "case_id", None) in self._cases):
                self._add(event)

    @cached_property
    def counts(self) -> dict[str, Counter[Category]]:
        """What is there to remove, by stream."""
        counts = {
            stream: Counter(
                self._category(ref)
                for _, content, covered in self._covered(stream)
                for _, ref in covered
                if ref.digest in content
            )
            for stream in (*self._streams(), self._store.journal_name)
        }
        return {stream: count for stream, count in counts.items() if count}

    def _add(self, event: Event) -> None:
        self._digests.update(ref.digest for ref in refs(event) if ref.among(self._categories))

    def _category(self, ref: Ref) -> Category:
        """The one for which it is erased, where it has several."""
        return (*ref.among(self._categories), ref.category)[0]

    def _blocks(self, stream: str) -> Iterator[tuple[Block, Sequence[Event]]]:
        store = self._store
        decoder = fold.READER if stream == store.journal_name else reader.READER
        for block in store.blocks(stream):
            if stream.endswith(REMAINS):
                yield block, remaining_events(stream, block)
            else:
                yield block, decoder.events(stream, block.first, block.lines)

    def _other_ids(self, streams: Sequence[str]) -> set[str]:
        """An earlier release generated another id for a row that has none of its own."""
        rows = {
            (event.id, event.fingerprint)
            for stream in streams
            for _, events in self._blocks(stream)
            for event in events
            if isinstance(event, CaseListed)
        }
        prints = {fingerprint for case_id, fingerprint in rows if case_id in self._cases}
        return {case_id for case_id, fingerprint in rows if fingerprint in prints}

    def _choose(self, run: str) -> None:
        listed, chosen = 0, set[int]()
        slices: list[Event] = []
        for block, events in self._blocks(run):
            content = FreshContent(block.pieces)
            for event in events:
                case = getattr(event, "case", None)
                if isinstance(event, SliceListed):
                    slices.append(event)
                elif isinstance(event, CaseListed):
                    case, listed = listed, listed + 1
                    if event.id in self._cases:
                        chosen.add(case)
                        self._found.add(event.id)
                        if event.row:
                            self._only_in_remains.discard(event.id)
                        row = content.value(event.row, {})
                        self._words |= _words(row.get("input"))
                elif isinstance(event, MediaListed) and not chosen.isdisjoint(event.cases):
                    self._add(event)
                # A slice's value, and the error that ended the run, may quote the case.
                if not self._cases or case in chosen or (chosen and isinstance(event, RunSealed)):
                    self._add(event)
                if case in chosen:
                    for number in getattr(event, "slices", ()):
                        self._add(slices[number])

    def _choose_pairs(self, run: str, compared: set[str | None]) -> None:
        """A pairwise judge's reasons quote both answers, so they go with either run's, as does
        the preference run's own copy of the row."""
        if self._runs.isdisjoint(compared):
            return
        ids: list[str] = []
        for _, events in self._blocks(run):
            for event in events:
                if isinstance(event, CaseListed):
                    ids.append(event.id)
                    case_id = event.id
                elif isinstance(event, CaseJudged):
                    case_id = ids[event.case]
                else:
                    continue
                if not self._cases or case_id in self._cases:
                    self._add(event)

    def _choose_names(self, run: str) -> None:
        """The name of a file that the system looked for may come from a case. Runs that reuse the
        case's output repeat that name, and so does the reason for a cache miss. Remains have no
        rows, so for a case that only they have, any name may."""
        for block, events in self._blocks(run):
            content = FreshContent(block.pieces)
            for event in events:
                if isinstance(event, CacheMissed) or (
                    isinstance(event, DependencySeen) and event.kind is not DependencyKind.package
                ):
                    name = str(content.value(refs(event)[0], ""))
                    words = self._words | _words(name) if self._only_in_remains else self._words
                    if any(_may_quote(part, words) for part in name.split(", ")):
                        self._add(event)

    def _covered(self, stream: str) -> Iterator[tuple[Block, Content, list[tuple[int, Ref]]]]:
        """Each block that names some of it. What is withheld counts, so it never arrives later."""
        for block, events in self._blocks(stream):
            named = ((seq, ref) for seq, e in enumerate(events, block.first) for ref in refs(e))
            if covered := [(seq, ref) for seq, ref in named if ref.digest in self._digests]:
                yield block, Content.of(block.pieces), covered

    def _remove_from(self, stream: str, run: str) -> None:
        """The erasure is noted under `run`, since a run and its remains number events alike."""
        store = self._store
        seqs: defaultdict[Category, list[int]] = defaultdict(list)
        for block, content, covered in self._covered(stream):
            for seq, ref in covered:
                content.pop(ref.digest, None)
                seqs[self._category(ref)].append(seq)
            store.replace_content(stream, block.first, list(content.values()))
        erasures = [Erasure((category,), tuple(at)) for category, at in seqs.items()]
        if run in self._runs and not self._cases:
            erasures = [Erasure(tuple(sorted(self._categories)))]
        if erasures:
            store.record(*(ContentErased(run, now(), erasure) for erasure in erasures))

    def carry_out(self) -> None:
        store = self._store
        with store.transaction():
            for stream, run in (self._streams() | {store.journal_name: store.journal_name}).items():
                self._remove_from(stream, run)
            if self.traces:
                erase_traces(store, self.traces.values())
            if store.journal.pruned:
                cases, categories = tuple(sorted(self._cases)), tuple(sorted(self._categories))
                store.record(
                    ErasureRequested(at=now(), runs=self._named, cases=cases, categories=categories)
                )
        store.scrub()

    @classmethod
    def erase_again(cls, store: ProjectStore, run: str) -> None:
        """Remove from a pruned run, which a bundle has just brought back, what was erased from it
        before it was pruned, and what would have been since."""
        journal, is_pruned = store.journal, False
        eraser = cls(store, [run], (), ())
        eraser._runs, eraser._digests = set(), set()
        absences = cache(lambda stream: reader.Absences(erased=journal.erasures.get(stream, ())))
        for block, events in eraser._blocks(run):
            for seq, event in enumerate(events, block.first):
                places = [Source(run, seq), getattr(event, "source", None)]
                eraser._digests.update(
                    ref.digest
                    for ref in refs(event)
                    if any(absences(at.run).is_erased(at.seq, ref) for at in places if at)
                )
        for act in list(journal.events):
            is_pruned |= isinstance(act, StreamPruned) and act.stream == run
            if is_pruned and isinstance(act, ErasureRequested):
                again = cls(
                    store, act.runs or [run], act.cases, act.categories, cases_must_exist=False
                )
                eraser._digests |= again._digests
        eraser._remove_from(run, run)
