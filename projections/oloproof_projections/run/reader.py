"""Reading a run, from a store or a bundle. Nothing is handed on before it has been checked."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from cachetools import LRUCache
from msgspec import Struct

from oloproof_events.bundle import BundleReader, Header, open_bundle
from oloproof_events.chain import Block, Chain, EventReader
from oloproof_events.content import Content, Ref
from oloproof_events.errors import ConfigError, VerificationError
from oloproof_events.event import Event, refs
from oloproof_events.journal import Erasure
from oloproof_events.run import MediaListed, ModelCalled, RunEvent, Work
from oloproof_events.signatures import Signature
from oloproof_events.storage.store import Store
from oloproof_events.vocabulary import Category
from oloproof_projections.run.state import RunState

READER: EventReader[RunEvent] = EventReader(RunEvent)


class Absences:
    """The content of a stream that is known to be away. Any other that is absent is missing."""

    def __init__(self, withheld: Iterable[Category] = (), erased: Sequence[Erasure] = ()) -> None:
        self.withheld = tuple(withheld)
        self.erasures = tuple(erased)
        self._erased = [(e.categories, None if e.seqs is None else set(e.seqs)) for e in erased]

    def is_withheld(self, ref: Ref) -> bool:
        return ref.category in self.withheld or bool(ref.also and ref.among(self.withheld))

    def is_erased(self, seq: int, ref: Ref) -> bool:
        return any(
            ref.among(categories) and (seqs is None or seq in seqs)
            for categories, seqs in self._erased
        )

    def check(
        self,
        stream: str,
        first: int,
        events: Sequence[Event],
        content: Content,
        excuses_hits: bool = False,
    ) -> None:
        owing = [e for e in events if not getattr(e, "source", None)] if excuses_hits else events
        owed = refs(*owing)
        if self.withheld:
            owed = [ref for ref in owed if not self.is_withheld(ref)]
        if {ref.digest for ref in owed} == content.keys():
            return
        for seq, event in enumerate(events, first):
            for ref in () if excuses_hits and getattr(event, "source", None) else refs(event):
                away = self.is_withheld(ref) or self.is_erased(seq, ref)
                if ref.digest not in content and not away:
                    raise VerificationError(
                        stream, seq, f"its {ref.category} content is missing or altered"
                    )
        if not content.keys() <= {ref.digest for ref in refs(*events)}:
            raise VerificationError(
                stream, first, "content that no event names is stored from here on"
            )


class Page(Struct):
    """A checked block, decoded."""

    block: Block
    events: list[RunEvent]
    content: Content

    @classmethod
    def of(cls, run: str, block: Block) -> "Page":
        return cls(block, READER.events(run, block.first, block.lines), Content.of(block.pieces))


class Evidence(Struct):
    """One run, wherever it lies. `end` is its length and head, unless it is still being written."""

    run: str
    blocks: Callable[[], Iterable[Block]]
    end: tuple[int, bytes] | None
    absences: Absences
    signatures: tuple[Signature, ...] = ()
    """As they came: only `verify` and `import` check them."""
    sources: Store | None = None
    """Where the content of its cache hits lies, which a stored run names and does not copy."""

    @classmethod
    def bundled(cls, path: Path) -> "Evidence":
        def blocks() -> Iterator[Block]:
            with open_bundle(path) as file:
                yield from BundleReader(file, path.name).blocks()

        try:
            with open_bundle(path) as file:
                return cls.described(BundleReader(file, path.name).header, blocks)
        except OSError as error:
            raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None

    @classmethod
    def described(cls, header: Header, blocks: Callable[[], Iterable[Block]]) -> "Evidence":
        absences = Absences(header.withheld, header.erased)
        return cls(header.run, blocks, (header.length, header.head), absences, header.signatures)

    def checked_blocks(self, chain: Chain | None = None) -> Iterator[Block]:
        """Checked against the chain alone."""
        chain = chain or Chain(self.run)
        for block in self.blocks():
            chain.check(block)
            yield block
        if self.end:
            chain.check_end(*self.end)

    def pages(self, chain: Chain | None = None, *, reused: bool = True) -> Iterator[Page]:
        """Only once the last has been taken is the run known to be whole.

        Without `reused`, the content of cache hits is neither fetched nor checked.
        """
        sources = Pages(self.sources) if self.sources else None
        for block in self.checked_blocks(chain):
            page = Page.of(self.run, block)
            if sources and reused:
                sources.add_reused(page.events, page.content)
            excused = bool(sources) and not reused
            self.absences.check(self.run, block.first, page.events, page.content, excused)
            yield page

    def fold(
        self,
        *,
        upto: int | None = None,
        index: bool = False,
        visit: Callable[[Page, RunState], None] | None = None,
    ) -> RunState:
        """The run's state after event `upto`, or after all. The whole chain is checked anyway."""
        state, chain, reached = RunState(self.run, index=index), Chain(self.run), Chain(self.run)
        for page in self.pages(chain, reused=visit is not None):
            wanted = None if upto is None else max(upto - state.length, 0)
            state.apply(page.events[:wanted], page.content)
            if wanted:
                reached.link(page.block.lines[:wanted])
            if visit:
                visit(page, state)
        if not state.length:
            raise VerificationError(self.run, 1, "the run has no events")
        if upto is None and self.end and not state.sealed:
            raise VerificationError(self.run, state.length, "the run ends without its seal")
        if not state.calls:
            state.end_listing()
        state.head = chain.head if upto is None else reached.head
        return state


class Pages:
    """Single events of stored runs, by number, for runs whose chain has been checked."""

    def __init__(self, store: Store, keep: int = 16) -> None:
        self._store = store
        self._recent: LRUCache[tuple[str, range], tuple[Block, Content]] = LRUCache(keep)
        self._last = "", Block(0, [], b"", []), Content()

    @cached_property
    def sources(self) -> "SourcePages":
        return SourcePages(self._store, int(self._recent.maxsize))

    def _read(self, run: str, seq: int) -> Block:
        return self._store.block_at(run, seq)

    def _block(self, run: str, seq: int) -> tuple[Block, Content]:
        for place in self._recent:
            if place[0] == run and seq in place[1]:
                return self._recent[place]
        block = self._read(run, seq)
        seqs = range(block.first, block.first + len(block.lines))
        loaded = self._recent[run, seqs] = block, Content.of(block.pieces)
        return loaded

    def _holding(self, run: str, seq: int) -> tuple[Block, Content]:
        last_run, block, content = self._last
        if last_run != run or not 0 <= seq - block.first < len(block.lines):
            block, content = self._block(run, seq)
            self._last = run, block, content
        return block, content

    def event(self, run: str, seq: int) -> tuple[RunEvent, Content]:
        """The event, and content that holds whatever it names and is at hand."""
        block, content = self._holding(run, seq)
        event = READER.event(run, seq, block.lines[seq - block.first])
        if getattr(event, "source", None):
            content = Content(
                {r.digest: content[r.digest] for r in refs(event) if r.digest in content}
            )
            self.add_reused([event], content)
        return event, content

    def add_reused(self, events: Iterable[RunEvent], content: Content) -> None:
        """Add the content that cache hits name, from the runs that they were taken from."""
        wanted = sorted(
            (event.source.run, event.source.seq, ref.digest)
            for event in events
            if isinstance(event, Work | ModelCalled | MediaListed) and event.source
            for ref in refs(event)
            if ref.digest not in content
        )
        for run, seq, digest in wanted:
            with suppress(VerificationError):  # an imported run's source is elsewhere
                if piece := self.sources._holding(run, seq)[1].get(digest):
                    content[digest] = piece


class SourcePages(Pages):
    """The results that runs take from one another, which outlast the pruning of their own run."""

    @property
    def sources(self) -> "SourcePages":
        return self

    def _read(self, run: str, seq: int) -> Block:
        with self._store.snapshot():
            return self._store.block_at(self._store.source_stream(run), seq)
