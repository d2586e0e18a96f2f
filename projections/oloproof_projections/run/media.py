"""The files that a stored run's cases name."""

from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from msgspec import DecodeError, json

from oloproof_events.case import Case
from oloproof_events.content import Content
from oloproof_events.media import FILE, MEDIA_TYPES, files_in
from oloproof_events.run import MediaListed
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import RunState


class StoredFile(NamedTuple):
    name: str
    media_type: str
    """One of `MEDIA_TYPES`, whoever wrote the run, so that a page can safely serve it as such."""
    data: bytes | None
    """None if it is withheld or erased."""


def bytes_of(event: MediaListed, content: Content) -> bytes | None:
    with suppress(DecodeError):
        return json.decode(content.data(event.data) or b"", type=bytes)
    return None


def stored_bytes(pages: Pages, state: RunState, case: int) -> dict[str, bytes]:
    """The case's files that are at hand, by their SHA-256."""
    files = {}
    for seq in state.media_at.get(case, ()):
        event, content = pages.event(state.run, seq)
        assert isinstance(event, MediaListed)
        if data := bytes_of(event, content):
            files[sha256(data).hexdigest()] = data
    return files


def stored_files(pages: Pages, state: RunState, case: int, row: Case) -> list[StoredFile]:
    """Those of the input, then of the expected value, then of the metadata."""
    if case not in state.media_at:
        return []
    at_hand = stored_bytes(pages, state, case)
    return [
        StoredFile(file[FILE], file["media_type"], at_hand.get(str(file.get("sha256"))))
        for file in files_in([row.input, row.expected, row.metadata])
        if file.get("media_type") in MEDIA_TYPES.values()
    ]
