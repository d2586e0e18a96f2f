"""The SDK's forms of `oloproof traces`, on the store of the project that we are in."""

import os
import sys
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict, Unpack

from oloproof.api.traces import ListedTrace, ShownTrace, TraceEraser, listed_traces, shown_trace
from oloproof.config.location import project_file
from oloproof.errors import ConfigError
from oloproof.store.project import ProjectStore
from oloproof.traces.importing import ImportedTraces, import_files
from oloproof.traces.promoting import PromotedTrace, promote
from oloproof.traces.sampling import SETTLE_S, TraceSample, write_sample
from oloproof.traces.stored import StoredTraces, TraceFilter, trace_store

FilePath = str | os.PathLike[str]


class Filters(TypedDict, total=False):
    since: datetime | None
    until: datetime | None
    service: str | None
    name: str | None
    where: Mapping[str, object]


def _store() -> ProjectStore:
    return trace_store(project_file().parent)


def import_traces(*files: FilePath) -> ImportedTraces:
    """Take files of OTLP, in JSON or protobuf, into the store."""
    with ProjectStore.of(project_file().parent, create=True) as store:
        return import_files(store, list(map(Path, files)))


def list_traces(
    *,
    conversation: str | None = None,
    errors: bool = False,
    search: str | None = None,
    limit: int | None = None,
    **filters: Unpack[Filters],
) -> list[ListedTrace]:
    """The stored traces that meet every condition, newest first."""
    if limit is not None and not (type(limit) is int and 0 <= limit <= sys.maxsize):
        raise ConfigError(f"`limit` is a number of traces, or None for all, and not {limit!r}.")
    with _store() as store, StoredTraces.of(store) as stored:
        traces = listed_traces(
            stored, TraceFilter(**filters), conversation=conversation, errors=errors, search=search
        )
        return list(islice(traces, limit))


def get_trace(trace_id: str, *, service: str | None = None) -> ShownTrace:
    with _store() as store:
        return shown_trace(store, trace_id, service)


def sample_traces(
    size: int,
    out: FilePath,
    *,
    seed: int | None = None,
    settle_s: float = SETTLE_S,
    overwrite: bool = False,
    **filters: Unpack[Filters],
) -> TraceSample:
    """Write a random sample as a dataset, with recorded outputs, errors and trajectories."""
    wanted = TraceFilter(**filters)
    with _store() as store:
        return write_sample(
            store, size, Path(out), wanted, seed=seed, settle_s=settle_s, overwrite=overwrite
        )


def promote_trace(
    trace_id: str,
    to: FilePath,
    *,
    id: str | None = None,
    expected: Any = None,
    service: str | None = None,
) -> PromotedTrace:
    """Add a trace to a dataset as a case, unless it is there already."""
    with _store() as store:
        return promote(store, trace_id, Path(to), case_id=id, expected=expected, service=service)


def erase_traces(
    *trace_ids: str, conversations: str | Iterable[str] = (), all: bool = False
) -> list[str]:
    """Remove traces for good, and give their ids."""
    named = [conversations] if isinstance(conversations, str) else list(conversations)
    with _store() as store:
        return TraceEraser(store, trace_ids, named, everything=all).carry_out()
