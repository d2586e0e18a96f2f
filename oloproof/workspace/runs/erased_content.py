"""Recognising erased content in a run, so that a later push does not bring it back.

Each run salts its own copy of a row, so a digest finds only what a cache hit shares with its
source. Cases are therefore also known by marks: their id, their fingerprint, and the digest of an
output that other runs may reuse.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from hashlib import sha256

from msgspec import structs

from oloproof.workspace.storage import erased_table
from oloproof_events.chain import Block
from oloproof_events.content import Content
from oloproof_events.event import refs
from oloproof_events.journal import Erasure
from oloproof_events.run import (
    BaselineAnswered,
    CacheMissed,
    CaseExecuted,
    CaseListed,
    DependencySeen,
    MediaListed,
    RunEvent,
    RunSealed,
    SliceListed,
)
from oloproof_events.storage.store import Store
from oloproof_events.vocabulary import Category
from oloproof_projections.run.reader import Absences, Evidence, Page

_MAY_QUOTE_A_CASE = DependencySeen | CacheMissed | RunSealed
_MARKS_AT_ONCE = 10_000


def id_mark(case_id: str) -> bytes:
    return sha256(f"case:{case_id}".encode()).digest()


def by_case(pages: Iterable[Page]) -> Iterator[tuple[Page, list[int | None]]]:
    """Each page, with the number of the case that each of its events is about."""
    listed = 0
    for page in pages:
        cases: list[int | None] = []
        for event in page.events:
            cases.append(listed if isinstance(event, CaseListed) else getattr(event, "case", None))
            listed += isinstance(event, CaseListed)
        yield page, cases


def _marks(event: RunEvent) -> tuple[bytes, ...]:
    if isinstance(event, CaseListed):
        return id_mark(event.id), event.fingerprint
    if isinstance(event, CaseExecuted | BaselineAnswered) and event.output:
        return (event.output.digest,)
    return ()


def _erased_cases(store: Store, project: str, evidence: Evidence) -> dict[int, set[Category]]:
    erased: defaultdict[int, set[Category]] = defaultdict(set)
    for page, cases in by_case(evidence.pages()):
        marked = [
            (mark, case)
            for event, case in zip(page.events, cases, strict=True)
            if case is not None
            for mark in _marks(event)
        ]
        for start in range(0, len(marked), _MARKS_AT_ONCE):
            some = marked[start : start + _MARKS_AT_ONCE]
            known = erased_table.cases_among(store, project, [mark for mark, _ in some])
            for mark, case in some:
                if mark in known:
                    erased[case] |= known[mark]
    return erased


def _erased_slices(evidence: Evidence, cases: dict[int, set[Category]]) -> dict[int, set[Category]]:
    erased: defaultdict[int, set[Category]] = defaultdict(set)
    for page, numbers in by_case(evidence.pages()) if cases else ():
        for event, case in zip(page.events, numbers, strict=True):
            if case is not None and case in cases:
                for number in getattr(event, "slices", ()):
                    erased[number] |= cases[case]
    return erased


def without_erased(
    store: Store, project: str, evidence: Evidence
) -> tuple[Evidence, Collection[Category]]:
    """The same run with whatever was erased here taken out, and the categories that lost some."""
    if erased_table.is_empty(store):
        return evidence, ()
    cases = _erased_cases(store, project, evidence)
    slices, of_any_case = _erased_slices(evidence, cases), set[Category]().union(*cases.values())
    gone: set[bytes] = set()
    seqs: defaultdict[Category, list[int]] = defaultdict(list)
    slices_listed = 0
    for page, numbers in by_case(evidence.pages()):
        gone |= erased_table.pieces_among(store, page.content)
        for event, case in zip(page.events, numbers, strict=True):
            barred: Collection[Category] = () if case is None else cases.get(case, ())
            if isinstance(event, SliceListed):
                barred, slices_listed = slices.get(slices_listed, ()), slices_listed + 1
            elif isinstance(event, MediaListed):
                barred = {category for one in event.cases for category in cases.get(one, ())}
            elif isinstance(event, _MAY_QUOTE_A_CASE):
                barred = of_any_case
            for ref in refs(event):
                if ref.digest in page.content and (ref.digest in gone or ref.among(barred)):
                    gone.add(ref.digest)
    if not gone:
        return evidence, ()
    # Several events can name one piece, and each must be marked as having lost it.
    for page in evidence.pages():
        for seq, event in enumerate(page.events, page.block.first):
            for ref in refs(event):
                if ref.digest in gone:
                    seqs[ref.category].append(seq)

    def blocks() -> Iterator[Block]:
        for block in evidence.blocks():
            kept = [p for digest, p in Content.of(block.pieces).items() if digest not in gone]
            yield structs.replace(block, pieces=kept)

    away = evidence.absences
    erased = [*away.erasures, *(Erasure((category,), tuple(at)) for category, at in seqs.items())]
    absences = Absences(away.withheld, erased)
    return structs.replace(evidence, blocks=blocks, absences=absences), seqs.keys()
