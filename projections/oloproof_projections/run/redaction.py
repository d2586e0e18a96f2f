"""What may leave the machine: every event as written, and the content of the named categories."""

from collections.abc import Collection, Iterator

from oloproof_events.bundle import Header, block_lines, header_line
from oloproof_events.errors import ConfigError
from oloproof_events.event import refs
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
    content = page.content if allowed else {}
    return block_lines(
        page.block,
        (
            [
                content[ref.digest]
                for ref in refs(event)
                if ref.category in allowed and ref.digest in content
            ]
            if content
            else ()
            for event in page.events
        ),
    )
