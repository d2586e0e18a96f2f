"""Sending a run: the same redacted bundle that `export` writes, in chunks that can be resumed."""

from collections.abc import Collection, Iterable, Iterator

from oloproof.store.project import ProjectStore
from oloproof.workspace.client.connection import Connection, Declined
from oloproof.workspace.protocol.gate import ProjectSettings, Ruling
from oloproof.workspace.protocol.runs import Offer, Push, Upload
from oloproof_events.journal import SampleDrawn
from oloproof_events.vocabulary import Category
from oloproof_projections.gate.release import refuse_part
from oloproof_projections.run.reader import Evidence
from oloproof_projections.run.redaction import redacted, redacted_header

CHUNK_BYTES = 1 << 20
"""The most that nginx takes by default."""
_TRIES = 3


def allowed(connection: Connection, project: str, egress: Collection[Category]) -> list[Category]:
    """What `egress` lists, within the owner's cap."""
    in_force = connection.inside("GET", "/policy", ProjectSettings, project=project).in_force
    return within_cap(egress, in_force.max_egress if in_force else None)


def within_cap(egress: Collection[Category], cap: Collection[Category] | None) -> list[Category]:
    return [c for c in Category if c in egress and (cap is None or c in cap)]


def chunked(parts: Iterable[bytes], skip: int = 0) -> Iterator[bytes]:
    waiting = bytearray()
    for part in parts:
        waiting += part[skip:]
        skip = max(skip - len(part), 0)
        while len(waiting) >= CHUNK_BYTES:
            yield bytes(waiting[:CHUNK_BYTES])
            del waiting[:CHUNK_BYTES]
    if waiting:
        yield bytes(waiting)


def _upload(
    connection: Connection, project: str, evidence: Evidence, include: Collection[Category]
) -> str | None:
    offer = Offer(project, redacted_header(evidence, include))
    begun = connection.inside("POST", "/uploads", Upload, offer)
    offset = begun.received
    for chunk in chunked(redacted(evidence, include), offset) if begun.upload else ():
        connection.inside("PUT", f"/uploads/{begun.upload}", Upload, chunk, offset=offset)
        offset += len(chunk)
    return begun.upload


def push_run(
    connection: Connection, store: ProjectStore, run: str, include: Collection[Category]
) -> Ruling:
    refuse_part(store.journal.runs[run].opened)
    project, evidence = store.journal.runs[run].opened.project, store.evidence(run)
    drawn = store.journal.of_type(SampleDrawn)
    corrected = tuple(sorted({s.criterion for s in drawn if s.corrects and s.run == run}))
    tries = 1
    while True:
        try:
            upload = _upload(connection, project, evidence, include)
            return connection.inside("PUT", f"/runs/{run}", Ruling, Push(upload, corrected))
        except Declined as refusal:
            # Another process with this token has just finished the same push.
            if refusal.code != "upload_gone" or tries == _TRIES:
                raise
            tries += 1
