"""Puts a suite's files in the log, and gives them to judges. Equal bytes are stored once."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

from msgspec import structs

from oloproof.datasets.media import FileBytes, MediaLibrary
from oloproof.errors import VerificationError
from oloproof.store.project import ProjectStore
from oloproof.store.writer import RunWriter
from oloproof_events.chain import BLOCK_BYTES
from oloproof_events.content import Piece, keep_value
from oloproof_events.media import Reference
from oloproof_events.run import MediaListed, Source
from oloproof_events.storage.cache_index import CacheIndex
from oloproof_events.vocabulary import Category
from oloproof_projections.run.media import bytes_of, stored_bytes
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import RunState


class RunMedia:
    """With `rejudged`, the files are those stored with that run, whatever is on disk by now."""

    def __init__(
        self, store: ProjectStore, library: MediaLibrary, rejudged: RunState | None
    ) -> None:
        self._store, self._library, self._rejudged = store, library, rejudged
        self._pages, self._lock = Pages(store, keep=2), threading.Lock()
        self._written: dict[bytes, MediaListed] = {}
        """For the other systems of this run: the index learns of a run only when it is sealed."""

    def of_case(self, case: int) -> FileBytes:
        return partial(self._stored, case) if self._rejudged else self._library.read

    def _stored(self, case: int, file: Reference) -> bytes | None:
        assert self._rejudged
        with self._lock:
            return stored_bytes(self._pages, self._rejudged, case).get(str(file.get("sha256")))

    def write(self, writer: RunWriter, files: Mapping[int, list[Reference]]) -> None:
        """Blocks end by the size of the files that they name, since a reader loads all those."""
        events: list[MediaListed] = []
        pieces: list[Piece] = []
        size = 0

        def flush() -> None:
            for seq, event in enumerate(events, writer.state.length + 1):
                source = event.source or Source(writer.state.run, seq)
                self._written[event.key] = structs.replace(event, source=source)
            writer.append([([*events], pieces)])

        for cases, digest, data in self._distinct(files):
            key = self._store.key.digest(b"media " + digest.encode())
            if earlier := self._written.get(key) or self._earlier(key, data):
                events.append(structs.replace(earlier, cases=cases))
            else:
                kept = keep_value(Category.raw_inputs, data, pieces)
                events.append(MediaListed(cases=cases, data=kept, key=key))
            if (size := size + len(data)) >= BLOCK_BYTES:
                flush()
                events, pieces, size = [], [], 0
        if events:
            flush()

    def _distinct(
        self, files: Mapping[int, list[Reference]]
    ) -> Iterator[tuple[tuple[int, ...], str, bytes]]:
        naming: dict[str, dict[int, Reference]] = {}
        for case, named in files.items():
            for file in named:
                naming.setdefault(str(file.get("sha256")), {})[case] = file
        for digest, cases in naming.items():
            case, file = next(iter(cases.items()))
            if data := self.of_case(case)(file):
                yield tuple(cases), digest, data

    def _earlier(self, key: bytes, data: bytes) -> MediaListed | None:
        """The index is unchecked, so the bytes themselves are compared."""
        for stream, seq in CacheIndex(self._store).find([key]).get(key, ()):
            with suppress(VerificationError):
                run = self._store.stream_name(stream)
                event, content = self._pages.sources.event(run, seq)
                if isinstance(event, MediaListed) and bytes_of(event, content) == data:
                    return structs.replace(event, key=key, source=event.source or Source(run, seq))
        return None
