"""What rewriting a whole file can make: a run whose chain is sound and whose story is not."""

from msgspec import structs

from oloproof_events.bundle import block_lines, header_line
from oloproof_events.chain import Chain
from oloproof_events.event import refs
from oloproof_events.vocabulary import Category
from oloproof_projections.run.reader import Evidence
from oloproof_projections.run.redaction import redacted_header


def rewrite(path, change):
    """Replace the bundle's events by `change(events)`, and chain them afresh."""
    evidence = Evidence.bundled(path)
    pages = list(evidence.pages())
    events = change([event for page in pages for event in page.events])
    content = {digest: piece for page in pages for digest, piece in page.content.items()}
    chain = Chain(evidence.run)
    block = chain.write(events)
    header = structs.replace(
        redacted_header(evidence, list(Category)), length=chain.length, head=chain.head
    )
    pieces = [[content[r.digest] for r in refs(event) if r.digest in content] for event in events]
    path.write_bytes(header_line(header) + block_lines(block, pieces))
