"""Lets the live runs of one request share what a judge said of equal outputs."""

import threading

from oloproof.cache.lookup import Hit, fetch
from oloproof_events.keys import DIGEST_BYTES
from oloproof_events.run import Source
from oloproof_events.storage.store import Store
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import RunState


class SharedVerdicts:
    """The cache offers only sealed runs, and these are sealed together at the end."""

    def __init__(self, store: Store) -> None:
        self._pages, self._lock = Pages(store), threading.Lock()
        self._sources: dict[bytes, Source] = {}
        self._offered: dict[str, int] = {}

    def offer(self, state: RunState) -> None:
        entries = state.cache_entries or []
        for entry in entries[self._offered.get(state.run, 0) :]:
            seq = int.from_bytes(entry[DIGEST_BYTES:])
            self._sources.setdefault(entry[:DIGEST_BYTES], Source(state.run, seq))
        self._offered[state.run] = len(entries)

    def find(self, key: bytes, asking: str) -> Hit | None:
        """Within one run each case gets its own verdict, as it does outside a sweep."""
        source = self._sources.get(key)
        if source is None or source.run == asking:
            return None
        with self._lock:
            return fetch(self._pages, source.run, source.seq)
