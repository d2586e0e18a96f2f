"""What may leave the machine: every event as written, and the content of the named categories."""

from collections.abc import Collection, Iterator, Sequence

from oloproof_events.bundle import Header, block_lines, header_line
from oloproof_events.content import Piece
from oloproof_events.errors import ConfigError
from oloproof_events.event import refs
from oloproof_events.run import RunEvent, SliceListed
from oloproof_events.vocabulary import Category
from oloproof_projections.run.reader import Evidence, Page


def redacted_header(evidence: Evidence, include: Collection[Category]) -> Header:
    if evidence.end is None:
        raise ConfigError(f"{evidence.run} is still running. Wait until it has ended.")
    away = evidence.absences
    return Header(
        run=evidence.run,
        length=evidence.end[0],
        head=evidence.end[1],
        withheld=tuple(c for c in Category if c not in include or c in away.withheld),
        erased=away.erasures,
        signatures=evidence.signatures,
    )


def redacted(evidence: Evidence, include: Collection[Category]) -> Iterator[bytes]:
    """The bundle, in chunks of whole lines. It raises if the run fails its check on the way."""
    header = redacted_header(evidence, include)
    allowed = set(Category) - set(header.withheld)
    yield header_line(header)
    for page in evidence.pages():
        yield redacted_lines(page, allowed)


def redacted_lines(page: Page, allowed: Collection[Category]) -> bytes:
    content = page.content

    def pieces(event: RunEvent) -> Sequence[Piece]:
        shared = isinstance(event, SliceListed) and event.shared
        if not (allowed or shared):
            return ()
        named = (ref for ref in refs(event) if shared or ref.is_within(allowed))
        return [content[ref.digest] for ref in named if ref.digest in content]

    return block_lines(page.block, map(pieces, page.events))
