"""The fold of a store's journal: which runs it has, and what has been done to them since."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeVar

from msgspec import Struct

from oloproof_events.chain import Chain, Reader, Unsound
from oloproof_events.content import Content
from oloproof_events.journal import (
    ComparisonRecorded,
    ContentErased,
    ContentWithheld,
    Erasure,
    JournalEvent,
    RunClosed,
    RunOpened,
)
from oloproof_events.signatures import RunSigned, Signature
from oloproof_events.storage.store import Store
from oloproof_events.vocabulary import Category
from oloproof_projections.errors import ConfigError

E = TypeVar("E")
READER: Reader[JournalEvent] = Reader(JournalEvent)


class RunEntry(Struct):
    opened: RunOpened
    closed: RunClosed | None = None
    withheld: tuple[Category, ...] = ()
    signatures: tuple[Signature, ...] = ()


class Journal:
    """Checked against its chain as it is read. `refresh` reads only what is new."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.runs: dict[str, RunEntry] = {}
        """Oldest first."""
        self.erasures: defaultdict[str, list[Erasure]] = defaultdict(list)
        self.events: list[JournalEvent] = []
        self.content = Content()
        self._chain = Chain(store.journal)
        self.refresh()

    @property
    def head(self) -> bytes:
        return self._chain.head

    def refresh(self) -> None:
        chain = self._chain
        with self.store.snapshot():
            for block in self.store.blocks(chain.name, chain.length):
                chain.check(block)
                if block.pieces:
                    self.content.update(Content.of(block.pieces))
                for event in READER.events(chain.name, block.first, block.lines):
                    self._apply(event)
            end = self.store.end(chain.name)
        chain.check_end(end.length, end.head)

    def _apply(self, event: JournalEvent) -> None:
        self.events.append(event)
        match event:
            case RunOpened() if event.run not in self.runs:
                self._open(event)
            case RunClosed() if event.run in self.runs and not self.runs[event.run].closed:
                self.runs[event.run].closed = event
            case ContentWithheld() if event.run in self.runs:
                self.runs[event.run].withheld = event.categories
            case RunSigned() if event.run in self.runs:
                self.runs[event.run].signatures += (event.signature,)
            case ContentErased():
                self.erasures[event.stream].append(event.erasure)
            case RunOpened() | RunClosed() | ContentWithheld() | RunSigned():
                raise Unsound(self._chain.name, len(self.events), "it is out of place")

    def _open(self, event: RunOpened) -> None:
        # An imported baseline takes its place in time, but never that of the latest local run.
        later: list[tuple[str, RunEntry]] = []
        while event.imported and self.runs:
            last = self.runs[next(reversed(self.runs))].opened
            if last.at <= event.at and (later or last.imported):
                break
            later.append(self.runs.popitem())
        self.runs[event.run] = RunEntry(event)
        self.runs.update(reversed(later))

    def of_type(self, kind: type[E]) -> Iterator[E]:
        return (event for event in self.events if isinstance(event, kind))

    def resolve(self, name: str) -> str:
        """The id of the run that an id, a unique start or end of one, or `latest[~N]` names."""
        if name in self.runs:
            return name
        if not self.runs:
            raise ConfigError(f"{self.store.path} holds no run yet. Make one with `oloproof run`.")
        if latest := re.fullmatch(r"latest(?:~(\d{1,9}))?", name, re.IGNORECASE):
            back = int(latest[1] or 0)
            if back >= len(self.runs):
                raise ConfigError(f"There is no {name}: the store holds {len(self.runs)} run(s).")
            return list(self.runs)[-1 - back]
        part = name.upper().removeprefix("RUN_")
        found = [run for run in self.runs if run[4:].startswith(part) or run.endswith(part)]
        if len(found) == 1 and part:
            return found[0]
        if found:
            raise ConfigError(f"'{name}' fits {len(found)} runs. Give more of the id.")
        raise ConfigError(f"No run is called '{name}'. `oloproof runs` lists them.")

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
