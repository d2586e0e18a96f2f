"""The full audit of a run, a bundle or a store."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from msgspec import Struct

from oloproof.errors import VerificationError
from oloproof.store.project import ProjectStore
from oloproof.store.rejudging import VerdictCheck
from oloproof.store.signing import signers
from oloproof_events.event import refs
from oloproof_events.pruning import REMAINS
from oloproof_events.storage.cache_index import CacheIndex
from oloproof_events.vocabulary import Category
from oloproof_projections.audit import SourceCheck, check_conclusions
from oloproof_projections.journal.fold import Journal
from oloproof_projections.journal.traces import check_traces
from oloproof_projections.run.cache_entries import cache_entries
from oloproof_projections.run.reader import Absences, Evidence, Page
from oloproof_projections.run.state import RunState


class Audit(Struct, frozen=True):
    state: RunState
    content: dict[str, int]
    """How many pieces are present, withheld and erased."""
    withheld: tuple[Category, ...]
    rejudged: int
    masked: int
    """Outputs that cannot be judged again, since a credential in them is masked."""
    hits_checked: int
    hits_elsewhere: int
    signed_by: list[bytes]


def verify(evidence: Evidence, journal: Journal | None = None, head: bytes | None = None) -> Audit:
    """Raises `VerificationError` at the first bad record. `head` is one that was kept elsewhere."""
    sources = SourceCheck(journal)
    content: Counter[str] = Counter(present=0, withheld=0, erased=0)
    withheld = set()

    def visit(page: Page, state: RunState) -> None:
        named = refs(*page.events)
        away = [ref for ref in named if ref.digest not in page.content]
        kept_back = list(filter(evidence.absences.is_withheld, away))
        for ref in kept_back:
            withheld.update(ref.among(evidence.absences.withheld))
        content.update(
            present=len(named) - len(away),
            withheld=len(kept_back),
            erased=len(away) - len(kept_back),
        )
        sources.visit(page, state)
        rejudging.visit(page, state)

    with closing(VerdictCheck()) as rejudging:
        state = evidence.fold(visit=visit, index=journal is not None)
    if head is not None and head != state.head:
        problem = f"its head is {state.head.hex()}, not the one given: this is another record"
        raise VerificationError(state.run, state.length, problem)
    check_conclusions(state)
    return Audit(
        state,
        dict(content),
        tuple(sorted(withheld)),
        rejudging.count,
        rejudging.masked,
        sources.checked,
        sources.elsewhere,
        signers(state, evidence.signatures),
    )


def verify_store(store: ProjectStore) -> Iterator[Audit]:
    """Each run in turn, then the journal's own content, the list of streams and the index."""
    journal = store.journal
    store.check_file()
    with store.snapshot():
        streams, expected = store.streams(), 0
        for of_traces in check_traces(journal):
            del streams[of_traces]
        for run, entry in journal.runs.items():
            audit = verify(journal.evidence(run), journal)
            end = store.end(run)
            if (end.length, end.head) != (audit.state.length, audit.state.head):
                raise VerificationError(
                    run, audit.state.length, "the store records another end for this run"
                )
            if entry.closed and not entry.opened.imported:
                expected += sum(map(hash, cache_entries(audit.state, streams[run])))
            yield audit
        remains = {run + REMAINS: run for run, pruned in journal.pruned.items() if pruned.remains}
        for name, run in remains.items():
            state = journal.source_evidence(run).fold(index=True)
            expected += sum(map(hash, cache_entries(state, streams[name])))
        erased = Absences(erased=journal.erasures.get(store.journal_name, ()))
        erased.check(store.journal_name, 1, journal.events, journal.content)
        for stray in streams.keys() - journal.runs.keys() - remains.keys() - {store.journal_name}:
            raise VerificationError(stray, 1, "the journal has no record of this stream")
        if CacheIndex(store).checksum() != expected:
            problem = "it does not match the log; `oloproof rebuild` mends it"
            raise VerificationError("the cache index", None, problem)


def rebuild(store: ProjectStore) -> int:
    """Drop the index and fold it again from the log. Returns the number of runs in it."""
    journal, index = store.journal, CacheIndex(store)
    with store.transaction():
        index.clear()
        local = [run for run, e in journal.sources.items() if e.closed and not e.opened.imported]
        for run in local:
            state = journal.source_evidence(run).fold(index=True)
            index.add(cache_entries(state, store.stream_id(store.source_stream(run))))
    return len(local)
