"""The fold of a store's journal: which runs it has, and what has been done to them since."""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import islice
from typing import Self, TypeVar

from msgspec import Struct

from oloproof_events.chain import Block, Chain, EventReader
from oloproof_events.content import Content
from oloproof_events.errors import ConfigError, RunPruned, VerificationError
from oloproof_events.event import refs
from oloproof_events.journal import (
    BaselineNamed,
    ComparisonRecorded,
    ContentErased,
    ContentWithheld,
    Erasure,
    JournalEvent,
    RunClosed,
    RunOpened,
    StreamPruned,
)
from oloproof_events.pruning import REMAINS, LookKept, RemainsKept
from oloproof_events.signatures import RunSigned, Signature
from oloproof_events.storage.store import Store
from oloproof_events.vocabulary import Category
from oloproof_projections.run.reader import Absences, Evidence
from oloproof_projections.run.remains import Remains

E = TypeVar("E")
BASELINE = "baseline"
READER: EventReader[JournalEvent] = EventReader(JournalEvent)


def runs_back(name: str) -> int | None:
    """The N of `latest~N`, which is 0 for `latest`. None for any other name."""
    latest = re.fullmatch(r"latest(?:~(\d{1,9}))?", name, re.IGNORECASE)
    return int(latest[1] or 0) if latest else None


class RunEntry(Struct):
    opened: RunOpened
    closed: RunClosed | None = None
    withheld: tuple[Category, ...] = ()
    signatures: tuple[Signature, ...] = ()
    against_baseline: ComparisonRecorded | None = None
    """Its latest comparison with the project's baseline, other than a stale one."""


class PrunedRun(Struct):
    entry: RunEntry
    """As it was before it was first pruned."""
    note: StreamPruned
    remains: bytes | None = None
    """The head of its remains, if it has any."""
    look: LookKept | None = None


class StoredRuns(dict[str, RunEntry]):
    """Whoever asks for a run that has been pruned is told so."""

    def __init__(self, runs: Iterable[tuple[str, RunEntry]], pruned: dict[str, PrunedRun]) -> None:
        super().__init__(runs)
        self._pruned = pruned

    def __missing__(self, run: str) -> RunEntry:
        if run not in self._pruned:
            raise KeyError(run)
        note = self._pruned[run].note
        raise RunPruned(
            f"{run} was pruned on {note.at:%Y-%m-%d}. Its head was {note.head.hex()}. If it was "
            "exported, `oloproof import` brings it back."
        )


class Journal:
    """Always up to date: each access first folds what any process has appended since the last,
    and checks it against the chain. Threads may share it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.own_projects: Callable[[], Container[str] | None] = lambda: None
        """Whose runs `latest` counts, where several projects share the store. None is anyone's."""
        self.speaking_for_project: Callable[[list[str]], Iterable[str]] = lambda runs: runs
        """Of the project's whole runs, newest first, those that a gate's `latest` counts."""
        self.latest_is_any = False
        """Whether `latest` counts parts and variants too, as it does where runs are only read."""
        self.share_cases: dict[tuple[str, str], bool] = {}
        """What `sweeps` has found out about pairs of runs."""
        self._start_over()
        with store.snapshot():
            if not self.events and store.streams():  # a new run would forget every earlier one
                raise VerificationError(store.journal_name, 1, "the store's journal is gone")

    def _start_over(self) -> None:
        self._entries: dict[str, RunEntry] = {}
        self._gone: set[str] = set()
        self._pruned: dict[str, PrunedRun] = {}
        self._erasures: dict[str, list[Erasure]] = {}
        self._pruned_streams: dict[str, StreamPruned] = {}
        self._variants: dict[str, list[str]] = {}
        self._baselines: dict[str, BaselineNamed] = {}
        self._events: list[JournalEvent] = []
        self._content = Content()
        self._chain = Chain(self.store.journal_name)
        self._rollbacks = self.store.rollbacks
        self._publish()

    def _publish(self) -> None:
        """Callers get copies, since one may be iterating while another thread catches up."""
        self._listed = entries = dict(self._entries)
        self._listed_pruned = pruned = dict(self._pruned)
        present = (pair for pair in entries.items() if pair[0] not in self._gone)
        self._runs = runs = StoredRuns(present, pruned)
        self._sources = {
            run: pruned[run].entry if run in pruned else entry
            for run, entry in entries.items()
            if run not in pruned or pruned[run].remains
        }
        self._swept = {id: [entries[run] for run in ids] for id, ids in self._variants.items()}
        sweeps = ((id, [runs[r] for r in ids if r in runs]) for id, ids in self._variants.items())
        self._sweeps = {id: variants for id, variants in sweeps if variants}

    @property
    def runs(self) -> dict[str, RunEntry]:
        """Oldest first."""
        return self._catch_up()._runs

    @property
    def entries(self) -> dict[str, RunEntry]:
        """The pruned runs too, each in the place that it had."""
        return self._catch_up()._listed

    @property
    def pruned(self) -> dict[str, PrunedRun]:
        """Every run that has been pruned, even if it was then imported again."""
        return self._catch_up()._listed_pruned

    @property
    def sources(self) -> dict[str, RunEntry]:
        """The runs that others can have taken results from: a pruned one only by its remains."""
        return self._catch_up()._sources

    @property
    def swept(self) -> dict[str, list[RunEntry]]:
        """As `sweeps`, with the pruned runs too."""
        return self._catch_up()._swept

    @property
    def sweeps(self) -> dict[str, list[RunEntry]]:
        """Each sweep's runs, in the order in which they came into the store."""
        return self._catch_up()._sweeps

    def baseline(self, project: str | None = None) -> BaselineNamed | None:
        """What named the baseline of `project`, or else of the project that `latest` is of."""
        named = [event for event in self._catch_up()._baselines.values() if event.run]
        projects = [project] if project else self._own_projects()
        return next((e for e in reversed(named) if projects is None or e.project in projects), None)

    def baseline_run(self, project: str | None = None) -> str | None:
        named = self.baseline(project)
        return named.run.run if named and named.run else None

    def against_baseline(self, run: str) -> ComparisonRecorded | None:
        """The run's latest comparison with the project's baseline, if it can be made again."""
        event = self.runs[run].against_baseline
        return event if event and event.baseline.run in self.runs else None

    @property
    def erasures(self) -> dict[str, list[Erasure]]:
        """By stream."""
        return self._catch_up()._erasures

    @property
    def pruned_streams(self) -> dict[str, StreamPruned]:
        """The latest note of each stream that has ever been removed, by name."""
        return self._catch_up()._pruned_streams

    @property
    def events(self) -> list[JournalEvent]:
        return self._catch_up()._events

    @property
    def content(self) -> Content:
        return self._catch_up()._content

    @property
    def head(self) -> bytes:
        return self._catch_up()._chain.head

    def check(self) -> None:
        """Raise unless every event so far can be read."""
        self._catch_up()

    def _catch_up(self) -> Self:
        store = self.store
        with store.snapshot():
            if self._rollbacks != store.rollbacks:  # it may have read events that were then undone
                self._start_over()
            chain, end = self._chain, store.end(store.journal_name)
            if (chain.length, chain.head) != (end.length, end.head) or not chain.length:
                for block in store.blocks(chain.name, chain.length):
                    chain.check(block)
                    self._content.update(Content.of(block.pieces))
                    for event in READER.events(chain.name, block.first, block.lines):
                        self._apply(event)
                chain.check_end(end.length, end.head)
                self._publish()
        return self

    def _apply(self, event: JournalEvent) -> None:
        self._events.append(event)
        match event:
            case RunOpened() if event.run not in self._entries:
                self._open(event)
            case RunOpened(imported=True) if event.run in self._gone:
                self._gone.remove(event.run)
                self._entries[event.run] = RunEntry(event)
            case RunClosed() if event.run in self._entries and not self._entries[event.run].closed:
                self._entries[event.run].closed = event
            case ContentWithheld() if event.run in self._entries:
                self._entries[event.run].withheld = event.categories
            case RunSigned() if event.run in self._entries:
                self._entries[event.run].signatures += (event.signature,)
            case BaselineNamed():
                self._baselines.pop(event.project, None)
                self._baselines[event.project] = event
            case ComparisonRecorded() if event.candidate.run in self._entries:
                if event.is_release_gate:
                    self._entries[event.candidate.run].against_baseline = event
            case StreamPruned():
                self._pruned_streams[event.stream] = event
                if entry := self._entries.get(event.stream):
                    self._gone.add(event.stream)
                    self._pruned.setdefault(event.stream, PrunedRun(entry, event)).note = event
            case RemainsKept() if event.run in self._pruned:
                self._pruned[event.run].remains = event.head
            case LookKept() if event.run in self._pruned:
                self._pruned[event.run].look = event
            case ContentErased():
                self._erasures.setdefault(event.stream, []).append(event.erasure)
                if event.stream == self._chain.name:
                    self._forget(event.erasure)
            case RunOpened() | RunClosed() | ContentWithheld() | RunSigned():
                raise VerificationError(self._chain.name, len(self._events), "it is out of place")

    def _open(self, event: RunOpened) -> None:
        # An imported baseline takes its place in time, but never that of the latest local run.
        later: list[tuple[str, RunEntry]] = []
        while event.imported and self._entries:
            last = self._entries[next(reversed(self._entries))].opened
            passed_latest = any(entry.opened.is_ordinary for _, entry in later)
            if last.at <= event.at and (passed_latest or last.imported):
                break
            later.append(self._entries.popitem())
        self._entries[event.run] = RunEntry(event)
        self._entries.update(reversed(later))
        if event.variant:
            self._variants.setdefault(event.variant.sweep, []).append(event.run)

    def _forget(self, erasure: Erasure) -> None:
        """Drop from memory what has been erased from the journal on disk."""
        seqs = None if erasure.seqs is None else set(erasure.seqs)
        covered = [
            event for seq, event in enumerate(self._events, 1) if seqs is None or seq in seqs
        ]
        for ref in refs(*covered):
            if ref.category in erasure.categories:
                self._content.pop(ref.digest, None)

    def evidence(self, run: str, *, content: bool = True) -> Evidence:
        """A run of this store, with what the journal knows of its end and its content."""
        entry = self.runs[run]

        def blocks() -> Iterator[Block]:
            yield from self.store.blocks(run, content=content)
            self.runs[run]  # says so if another process has pruned it meanwhile

        return Evidence(
            run,
            blocks,
            (entry.closed.length, entry.closed.head) if entry.closed else None,
            Absences(entry.withheld, self.erasures.get(run, ())),
            entry.signatures,
            None if entry.opened.imported else self.store,
        )

    def source_evidence(self, run: str, *, content: bool = True) -> Evidence:
        """What the cache reads of one of `sources`."""
        if not (pruned := self.pruned.get(run)):
            return self.evidence(run, content=content)
        if not pruned.remains:
            raise VerificationError(run, None, "it has been pruned")
        return Remains(
            run,
            lambda: self.store.blocks(run + REMAINS, content=content),
            (pruned.note.length, pruned.remains),
            Absences(erased=self.erasures.get(run, ())),
        )

    def of_type(self, kind: type[E]) -> Iterator[E]:
        return (event for event in self.events if isinstance(event, kind))

    def resolve(self, name: str) -> str:
        """The id of the run that an id, a unique start or end of one, `latest[~N]` or `baseline`
        names."""
        return self.runs[self.identify(name)].opened.run

    def identify(self, name: str) -> str:
        """As `resolve`, but the run may have been pruned. It still counts in `latest~N`, which
        would otherwise come to mean an older run."""
        runs = self.entries
        if name in runs:
            return name
        if not runs:
            raise ConfigError(f"{self.store.path} holds no run yet. Make one with `oloproof run`.")
        if (back := runs_back(name)) is not None:
            return self._latest(name, back)
        if name == BASELINE:
            if not (baseline := self.baseline_run()):
                raise ConfigError(
                    "The project has no baseline. Name one with `oloproof baseline set RUN`."
                )
            return baseline
        part = name.upper().removeprefix("RUN_")
        found = [run for run in runs if run[4:].startswith(part) or run.endswith(part)]
        if len(found) == 1 and part:
            return found[0]
        if found:
            raise ConfigError(f"'{name}' fits {len(found)} runs. Give more of the id.")
        raise ConfigError(f"No run is called '{name}'. `oloproof runs` lists them.")

    def _own_projects(self) -> Container[str] | None:
        shared = len({entry.opened.project for entry in self.runs.values()}) > 1
        return self.own_projects() if shared else None

    def _latest(self, name: str, back: int) -> str:
        opened = (entry.opened for entry in self.entries.values())
        made = [run for run in opened if not (run.rejudges or run.diagnoses)]
        projects = self._own_projects()
        own = [run for run in made if projects is None or run.project in projects]
        whole = [run.run for run in reversed(own) if self.latest_is_any or run.is_ordinary]
        speaking = whole if self.latest_is_any else self.speaking_for_project(whole)
        counted = list(islice(speaking, back + 1))
        if back < len(counted):
            return counted[back]
        held = f"{len(counted)} run(s) of this project"
        if len(own) < len(made):
            held += f", and {len(made) - len(own)} of other projects"
        if len(counted) < len(whole):
            held += f", and {len(whole) - len(counted)} that the SDK or `eval` made"
        if len(whole) < len(own):
            held += (
                ". A part of a suite and a sweep's variant do not count here: make a whole run "
                "with `oloproof run`"
            )
        raise ConfigError(f"There is no {name}: the store holds {held}.")

    def comparison(self, name: str) -> ComparisonRecorded | None:
        """The comparison whose id starts with `name`, with or without its `sha256:`."""
        start = name.lower().removeprefix("sha256:").rstrip(".…")
        found = {
            event.id: event
            for event in self.of_type(ComparisonRecorded)
            if len(start) >= 4 and event.id.removeprefix("sha256:").startswith(start)
        }
        if len(found) > 1:
            raise ConfigError(f"'{name}' fits {len(found)} comparisons. Give more of the id.")
        return next(iter(found.values()), None)
