"""A run out of a store as a bundle, and into one."""

import os
from collections.abc import Collection
from pathlib import Path

from oloproof.errors import ConfigError, VerificationError
from oloproof.store.erasing import Eraser
from oloproof.store.project import ProjectStore
from oloproof.store.signing import signers
from oloproof.store.writer import closed, opened
from oloproof_events.bundle import MAX_SIGNATURES, Header, open_bundle
from oloproof_events.chain import Chain
from oloproof_events.content import Content
from oloproof_events.event import refs
from oloproof_events.journal import ContentErased, ContentWithheld, Erasure
from oloproof_events.signatures import RunSigned
from oloproof_events.vocabulary import Category
from oloproof_projections.audit import check_conclusions
from oloproof_projections.run.reader import Evidence, Page
from oloproof_projections.run.redaction import redacted, redacted_header
from oloproof_projections.run.state import RunState


def export(evidence: Evidence, path: Path, include: Collection[Category] = ()) -> Header:
    """The file appears only once the whole run has passed its check."""
    header = redacted_header(evidence, include)
    if path.is_dir():
        raise ConfigError(f"{path} is a folder. Name a file, such as run.ndjson.gz.")
    if path.is_file() and path.stat().st_size:
        try:
            Evidence.bundled(path)
        except VerificationError:
            raise ConfigError(f"{path} exists and is no exported run. Name another file.") from None
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        with open_bundle(draft, "wb") as file:
            file.writelines(redacted(evidence, include))
        draft.replace(path)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if draft.exists():
            draft.unlink()
    return header


def import_run(store: ProjectStore, evidence: Evidence) -> tuple[RunState, bool]:
    """Store a run that passes its check, whole or not at all. Says whether it was new.

    Of a run that is here already it adds signatures, and withheld content that was not erased.
    """
    journal = store.journal
    with store.transaction():
        known, earlier = journal.runs.get(evidence.run), journal.entries.get(evidence.run)
        if earlier and not (
            earlier.closed and (earlier.closed.length, earlier.closed.head) == evidence.end
        ):
            raise VerificationError(
                evidence.run, None, "the store has another record under this id"
            )
        state = _disclose(store, evidence) if known else _add(store, evidence)
        if was_pruned := earlier and not known:
            Eraser.erase_again(store, evidence.run)
        signers(state, evidence.signatures)
        had = known.signatures if known else ()
        new = [s for s in dict.fromkeys(evidence.signatures) if s not in had]
        for signature in new[: MAX_SIGNATURES - len(had)]:
            store.record(RunSigned(state.run, signature))
    if was_pruned:
        store.scrub()
    return state, not known


def _add(store: ProjectStore, evidence: Evidence) -> RunState:
    assert evidence.end
    end = Chain(evidence.run, *evidence.end)
    state = evidence.fold(visit=lambda page, _: store.append(end, page.block))
    check_conclusions(state)
    away, at = evidence.absences, state.started.at
    store.record(
        opened(state.started, imported=True),
        closed(state),
        ContentWithheld(state.run, away.withheld),
        *(ContentErased(state.run, at, erasure) for erasure in away.erasures),
    )
    return state


def _disclose(store: ProjectStore, evidence: Evidence) -> RunState:
    ours = store.journal.evidence(evidence.run).absences
    gained = set(ours.withheld) - set(evidence.absences.withheld)

    def visit(page: Page, _: RunState) -> None:
        seq, end = page.block.first, page.block.first + len(page.events)
        while gained and seq < end:
            block = store.block_at(evidence.run, seq)
            stop = min(end, block.first + len(block.lines))
            content = Content.of(block.pieces)
            for at in range(seq, stop):
                for ref in refs(page.events[at - page.block.first]):
                    wanted = ref.among(gained) and not ours.is_erased(at, ref)
                    if wanted and ref.digest in page.content:
                        content[ref.digest] = page.content[ref.digest]
            store.replace_content(evidence.run, block.first, list(content.values()))
            seq = stop

    state = evidence.fold(visit=visit)
    if gained:
        check_conclusions(state)
        store.record(
            ContentWithheld(state.run, tuple(c for c in ours.withheld if c not in gained)),
            *(
                ContentErased(state.run, state.started.at, Erasure(categories, erasure.seqs))
                for erasure in evidence.absences.erasures
                if (categories := tuple(c for c in erasure.categories if c in gained))
            ),
        )
    return state
