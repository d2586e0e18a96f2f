"""The traces that a store holds."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from msgspec import DecodeError, Struct, json

from oloproof.errors import ConfigError, VerificationError
from oloproof.store.project import ProjectStore, has_store
from oloproof.traces.received import ReceivedSpan
from oloproof.traces.trace import MAX_SPANS, Trace
from oloproof.values.json import MAX_BYTES, shown
from oloproof_events.content import SALT_BYTES, Content
from oloproof_projections.journal.traces import Place, TraceEntry, fold_traces

_decode_spans = json.Decoder(list[ReceivedSpan]).decode
_BLOCKS_IN_MEMORY = 16
_PLAIN_WORD = re.compile(rb"[a-z0-9]+")
_CHANGED = "its spans are missing or were changed"
NO_TRACES = "The store has no traces. Use `oloproof traces import` or `oloproof traces listen`."


def trace_store(root: Path) -> ProjectStore:
    if not has_store(root):
        raise ConfigError(NO_TRACES)
    return ProjectStore.of(root)


class TraceFilter(Struct, frozen=True, kw_only=True):
    """A time with no zone is local."""

    since: datetime | None = None
    until: datetime | None = None
    service: str | None = None
    name: str | None = None
    """The root span's."""
    where: Mapping[str, object] = {}
    """Attributes of the root span or of its service."""

    def __post_init__(self) -> None:
        for name, time in ("since", self.since), ("until", self.until):
            if time is not None and not (isinstance(time, datetime) and 1970 <= time.year < 3000):
                raise ConfigError(f"`{name}` is a datetime from 1970 to 2999, and not '{time}'.")
        if not isinstance(self.where, Mapping):
            raise ConfigError('`where` is a mapping, such as {"service.version": "1.4"}.')

    def spans_time(self, entry: TraceEntry) -> bool:
        return not (
            (self.since and entry.started < self.since.astimezone())
            or (self.until and entry.started >= self.until.astimezone())
        )

    def admits(self, trace: Trace, *, unset_fits: bool = False) -> bool:
        """What only a missing root could tell is taken to fit, or crashes would be left out."""
        unset_fits = unset_fits or not trace.root
        first = trace.first
        known = (trace.root.attributes if trace.root else {}) | first.resource
        return (
            self.service in (None, first.service)
            and (not trace.root or self.name in (None, first.name))
            and all(
                _as_text(known[key]) == _as_text(value) if key in known else unset_fits
                for key, value in self.where.items()
            )
        )


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.encode(value).decode()


class StoredTraces:
    """Memory holds where each trace lies. Its spans are read when it is asked for."""

    def __init__(self, store: ProjectStore) -> None:
        self.store = store
        self.entries = fold_traces(store.journal)
        self._content = lru_cache(_BLOCKS_IN_MEMORY)(
            lambda stream, block: Content.of(store.block_at(stream, block).pieces)
        )

    @classmethod
    @contextmanager
    def of(cls, store: ProjectStore) -> Iterator["StoredTraces"]:
        """As of one moment, whatever a listener adds or an erasure removes meanwhile."""
        with store.snapshot():
            yield cls(store)

    def resolve(self, name: str | int) -> bytes:
        """The trace that an id, or a unique start of one, names. OpenTelemetry's are numbers."""
        start = (f"{name:032x}" if isinstance(name, int) else name).lower().removeprefix("0x")
        fitting = [trace for trace in self.entries if start and trace.hex().startswith(start)]
        if len(fitting) > 1:
            raise ConfigError(f"{shown(name)} fits {len(fitting)} traces. Give more of the id.")
        if not fitting:
            raise ConfigError(
                f"No trace is called {shown(name)}. `oloproof traces list` lists them."
            )
        return fitting[0]

    def pieces(self, trace_id: bytes) -> Iterator[tuple[list[ReceivedSpan], int]]:
        """The spans of each arrival, with their size."""
        return map(self._spans_at, self.entries[trace_id].places)

    def may_hold(self, trace_id: bytes, text: str) -> bool:
        """In any letter case, and far sooner than `read` could tell. Only letters and digits of
        ASCII are looked for, since JSON may escape the rest."""
        stored = b"".join(map(self._piece, self.entries[trace_id].places)).lower()
        return all(
            word in stored for word in _PLAIN_WORD.findall(text.encode("ascii", "replace").lower())
        )

    def _piece(self, place: Place) -> bytes:
        if not (piece := self._content(place.stream, place.block).get(place.digest)):
            raise VerificationError(place.stream, place.seq, _CHANGED)
        return piece

    def _spans_at(self, place: Place) -> tuple[list[ReceivedSpan], int]:
        piece = self._piece(place)
        try:
            if spans := _decode_spans(piece[SALT_BYTES:]):
                return spans, len(piece)
        except DecodeError:
            pass
        raise VerificationError(place.stream, place.seq, _CHANGED)

    def read(self, trace_id: bytes, service: str | None = None) -> Trace:
        if self.entries[trace_id].erased:
            raise ConfigError(f"The trace {trace_id.hex()} was erased.")
        spans: dict[str, ReceivedSpan] = {}
        total = 0
        for arrived, size in self.pieces(trace_id):
            before = len(spans)
            for span in arrived:
                spans.setdefault(span.id, span)
            total += size if len(spans) > before else 0
            if len(spans) > MAX_SPANS or total > MAX_BYTES:
                return Trace(trace_id, [*spans.values()][-MAX_SPANS:], service=service, is_cut=True)
        return Trace(trace_id, [*spans.values()], service=service)
