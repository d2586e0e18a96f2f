"""Reading what a worker has sent of a run, and sealing it if the worker never did."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory

from oloproof.store.writer import now
from oloproof_events.bundle import Header, header_line
from oloproof_events.chain import CHECK_BYTES, Block, Chain
from oloproof_events.event import refs
from oloproof_events.run import (
    CaseListed,
    DependencySeen,
    RunSealed,
    RunStarted,
    SliceListed,
    Work,
)
from oloproof_events.vocabulary import Category, RunStatus, StopCause
from oloproof_projections.run.reader import Absences, Evidence, Page

_BEFORE_CONCLUSIONS = RunStarted | SliceListed | CaseListed | DependencySeen | Work
_SCRATCH = "lease-"
UNKNOWN = Header(run="run_" + "0" * 26, length=0, head=b"", withheld=())
"""The header of lines whose run has not said how it ends."""


@contextmanager
def spooled(folder: Path, header: Header, chunks: Iterable[bytes]) -> Iterator[Evidence]:
    """The lines as a bundle, less a last one that never arrived whole."""
    with TemporaryDirectory(dir=folder, prefix=_SCRATCH) as scratch:
        path = Path(scratch) / "the worker's upload"
        with path.open("wb") as file:
            whole = file.write(header_line(header))
            for chunk in chunks:
                if end := chunk.rfind(b"\n") + 1:
                    whole = file.tell() + end
                file.write(chunk)
            file.truncate(whole)
        yield Evidence.bundled(path)


def clear_scratch(folder: Path) -> None:
    """What a server that was killed left in its data folder. It holds content."""
    for scratch in folder.glob(f"workspaces/*/{_SCRATCH}*"):
        rmtree(scratch, ignore_errors=True)


def _work(sent: Evidence) -> Iterator[Page]:
    """Conclusions hold only all together, so the run is cut before the first of them."""
    for block in sent.blocks():
        page = Page.of(sent.run, block)
        events = list(takewhile(lambda e: isinstance(e, _BEFORE_CONCLUSIONS), page.events))
        named = {ref.digest for ref in refs(*events)}
        pieces = [piece for digest, piece in page.content.items() if digest in named]
        if kept := len(events):
            cut = Block(block.first, block.lines[:kept], block.checks[: kept * CHECK_BYTES], pieces)
            yield Page(cut, events, page.content)
        if kept < len(page.events):
            return


def sealed(sent: Evidence, withheld: Collection[Category]) -> Evidence | None:
    """As a killed run is sealed in any store. None if even its suite had not arrived."""
    started = next((page.events[0] for page in _work(sent)), None)
    if not isinstance(started, RunStarted):
        return None
    chain, listed = Chain(started.run), 0
    for page in _work(sent):
        chain.check(page.block)
        listed += sum(isinstance(event, CaseListed) for event in page.events)
    if listed < started.cases:
        return None
    seal = chain.write([RunSealed(now(), RunStatus.RUN_ERROR, StopCause.killed)])

    def blocks() -> Iterator[Block]:
        yield from (page.block for page in _work(sent))
        yield seal

    return Evidence(started.run, blocks, (chain.length, chain.head), Absences(withheld))
