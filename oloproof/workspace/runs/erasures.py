"""Erasing a run's content, and keeping it from coming back in another run's cache hits."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from msgspec import structs

from oloproof.store.erasing import Eraser
from oloproof.store.writer import now
from oloproof.workspace.storage import erased_table
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.chain import Block
from oloproof_events.content import Content
from oloproof_events.event import refs
from oloproof_events.journal import Erasure
from oloproof_events.storage.store import Store
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import ErasureOrdered
from oloproof_projections.run.reader import Absences, Evidence


def erase(space: Workspace, by: str, run: str, categories: Collection[Category]) -> None:
    """It covers content that has not arrived yet, too."""
    digests = [
        ref.digest
        for page in space.evidence(run).pages()
        for ref in refs(*page.events)
        if ref.category in categories
    ]
    with space.writing() as store:
        erased_table.add_pieces(store, digests)
        store.record(
            ErasureOrdered(at=now(), by=by, run=run, categories=tuple(sorted(set(categories))))
        )
    with space.alone() as store:
        Eraser(store, [run], (), categories).carry_out()


def without_erased(store: Store, evidence: Evidence) -> Evidence:
    """The same run, with whatever was erased here taken out and marked as erased."""
    if erased_table.is_empty(store):
        return evidence
    gone: set[bytes] = set()
    seqs: defaultdict[Category, list[int]] = defaultdict(list)
    for page in evidence.pages():
        found = erased_table.pieces_among(store, page.content)
        gone |= found
        for seq, event in enumerate(page.events if found else (), page.block.first):
            for ref in refs(event):
                if ref.digest in gone:
                    seqs[ref.category].append(seq)
    if not gone:
        return evidence

    def blocks() -> Iterator[Block]:
        for block in evidence.blocks():
            kept = [p for digest, p in Content.of(block.pieces).items() if digest not in gone]
            yield structs.replace(block, pieces=kept)

    away = evidence.absences
    erased = [*away.erasures, *(Erasure((category,), tuple(at)) for category, at in seqs.items())]
    return structs.replace(evidence, blocks=blocks, absences=Absences(away.withheld, erased))
