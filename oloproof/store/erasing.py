"""Removing content for good. The events, and so the chain and every decision, stay as they are."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from urllib.parse import unquote

from oloproof.errors import ConfigError
from oloproof.store.project import ProjectStore
from oloproof.store.writer import now
from oloproof_events.chain import Block
from oloproof_events.content import Content, FreshContent, Ref
from oloproof_events.event import Event, refs
from oloproof_events.journal import ContentErased, Erasure
from oloproof_events.run import (
    CacheMissed,
    CaseJudged,
    CaseListed,
    DependencyKind,
    DependencySeen,
    MediaListed,
    RunSealed,
    SliceListed,
)
from oloproof_events.vocabulary import Category
from oloproof_projections.journal import fold
from oloproof_projections.run import reader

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
    ) -> None:
        self._store = store
        self._runs = {store.journal.resolve(name) for name in runs} or set(store.journal.runs)
        self._runs |= {  # a diagnosis has its own copies of the rows and the passages
            run for run, entry in store.journal.runs.items() if entry.opened.diagnoses in self._runs
        }
        self._cases, self._categories = set(cases), set(categories or Category)
        self._digests: set[bytes] = set()
        self._found: set[str] = set()
        self._words: set[str] = set()
        """Those of the chosen cases' inputs."""
        for run in self._runs:
            if not store.journal.runs[run].closed:
                raise ConfigError(f"{run} is still running. Stop it, or wait until it has ended.")
        if cases:
            self._cases |= self._other_ids()
        for run in self._runs:
            self._choose(run)
        for unknown in sorted(self._cases - self._found):
            raise ConfigError(f"There is no case '{unknown}' in the run(s) chosen.")
        for run, entry in store.journal.runs.items():
            if entry.opened.against and run not in self._runs:
                self._choose_pairs(run, {entry.opened.against, entry.opened.rejudges})
        for run in store.journal.runs if self._words else ():
            self._choose_names(run)
        for event in store.journal.events:
            about_run = getattr(event, "run", None) in self._runs or not runs
            if about_run and (not cases or getattr(event, "case_id", None) in self._cases):
                self._add(event)
        self.counts: dict[str, Counter[Category]] = {}
        """What is there to remove, by stream."""
        for stream in (*store.journal.runs, store.journal_name):
            counts = Counter(
                self._category(ref)
                for _, content, covered in self._covered(stream)
                for _, ref in covered
                if ref.digest in content
            )
            if counts:
                self.counts[stream] = counts

    def _add(self, event: Event) -> None:
        self._digests.update(ref.digest for ref in refs(event) if ref.among(self._categories))

    def _category(self, ref: Ref) -> Category:
        """The one for which it is erased, where it has several."""
        return (*ref.among(self._categories), ref.category)[0]

    def _blocks(self, stream: str) -> Iterator[tuple[Block, Sequence[Event]]]:
        store = self._store
        decoder = fold.READER if stream == store.journal_name else reader.READER
        for block in store.blocks(stream):
            yield block, decoder.events(stream, block.first, block.lines)

    def _other_ids(self) -> set[str]:
        """An earlier release generated another id for a row that has none of its own."""
        rows = {
            (event.id, event.fingerprint)
            for run in self._runs
            for _, events in self._blocks(run)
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
        case's output repeat that name, and so does the reason for a cache miss."""
        for block, events in self._blocks(run):
            content = FreshContent(block.pieces)
            for event in events:
                if isinstance(event, CacheMissed) or (
                    isinstance(event, DependencySeen) and event.kind is not DependencyKind.package
                ):
                    name = str(content.value(refs(event)[0], ""))
                    if any(_may_quote(part, self._words) for part in name.split(", ")):
                        self._add(event)

    def _covered(self, stream: str) -> Iterator[tuple[Block, Content, list[tuple[int, Ref]]]]:
        """Each block that names some of it. What is withheld counts, so it never arrives later."""
        for block, events in self._blocks(stream):
            named = ((seq, ref) for seq, e in enumerate(events, block.first) for ref in refs(e))
            if covered := [(seq, ref) for seq, ref in named if ref.digest in self._digests]:
                yield block, Content.of(block.pieces), covered

    def carry_out(self) -> None:
        store = self._store
        with store.transaction():
            for stream in (*self._store.journal.runs, store.journal_name):
                seqs: defaultdict[Category, list[int]] = defaultdict(list)
                for block, content, covered in self._covered(stream):
                    for seq, ref in covered:
                        content.pop(ref.digest, None)
                        seqs[self._category(ref)].append(seq)
                    store.replace_content(stream, block.first, list(content.values()))
                erasures = [Erasure((category,), tuple(at)) for category, at in seqs.items()]
                if stream in self._runs and not self._cases:
                    erasures = [Erasure(tuple(sorted(self._categories)))]
                if erasures:
                    store.record(*(ContentErased(stream, now(), erasure) for erasure in erasures))
        store.scrub()
