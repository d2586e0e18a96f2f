"""Adding one trace to a dataset as a case, with every byte of the other rows left as it was."""

import os
import shutil
from pathlib import Path
from typing import Any

from filelock import FileLock
from msgspec import Struct, json

from oloproof.datasets.reading import read_dataset
from oloproof.errors import ConfigError
from oloproof.files.replacing import replacing
from oloproof.store.project import ProjectStore
from oloproof.traces.cases import case_row
from oloproof.traces.stored import StoredTraces
from oloproof.values.equality import same_value
from oloproof.values.json import NotJson, shown, to_json
from oloproof_events.case import Case, is_unrecorded

_BLANK = b" \t\r\n\xef\xbb\xbf"
_ENDS = 1 << 16
"""How much of a file's start and end is read to see its form."""


class PromotedTrace(Struct, frozen=True, kw_only=True):
    trace_id: str
    path: str
    case_id: str
    added: bool
    """False if the dataset has this trace, or its input, already: as the case `case_id`."""


def promote(
    store: ProjectStore,
    name: str,
    dataset: Path,
    *,
    case_id: str | None = None,
    expected: Any = None,
    service: str | None = None,
) -> PromotedTrace:
    if dataset.suffix.lower() not in (".jsonl", ".ndjson", ".json"):
        raise ConfigError(
            f"A case can be added only to JSON or JSON lines, and not to {dataset.name}. Name a "
            f"file such as promoted.jsonl, and list both: dataset: [{dataset.name}, promoted.jsonl]"
        )
    if case_id is not None and not str(case_id).strip():
        raise ConfigError("The case's id is empty. Give one, or leave it out to use the trace's.")
    with StoredTraces.of(store) as stored:
        trace = stored.read(stored.resolve(name), service)
    row = case_row(trace, grouped=True)
    if is_unrecorded(row["input"]):
        cause = "records no input" if trace.root else "has no root span (see --service)"
        raise ConfigError(f"The trace {trace.id} {cause}, so it cannot be a case.")
    row["id"] = trace.id if case_id is None else case_id
    if expected is not None:
        try:
            row["expected"] = to_json(expected, "expected")[1]
        except NotJson as error:
            raise ConfigError(f"{error}. Give plain JSON values.") from None
    with FileLock(store.folder / "promote.lock"):
        same = None if _is_empty(dataset) else _fit(row, dataset)
        if not same:
            if _is_empty(dataset):
                del row["group_id"]
            with replacing(dataset) as draft:
                _write_with(row, dataset, draft)
                for _ in read_dataset(draft, Path(), lambda _: None):
                    pass  # so that a dataset which could be read is never left unreadable
    return PromotedTrace(
        trace_id=trace.id, path=str(dataset), case_id=same.id if same else row["id"], added=not same
    )


def _is_empty(dataset: Path) -> bool:
    if not dataset.exists():
        return True
    is_small = dataset.stat().st_size < _ENDS
    return is_small and dataset.read_bytes().translate(None, _BLANK) in (b"", b"[]")


def _fit(row: dict[str, Any], dataset: Path) -> Case | None:
    """Make `row` fit the dataset's other rows. Gives the case that it would repeat, if any."""
    same, is_taken = None, False
    try:
        for _, case in read_dataset(dataset, Path(), lambda _: None):
            is_origin = case.metadata.get("trace_id") == row["metadata"]["trace_id"]
            if not same and (is_origin or same_value(case.input, row["input"])):
                same = case
            is_taken |= case.id == row["id"]
    except ConfigError as error:
        raise ConfigError(
            f"{error} Nothing was added. If the project maps this file's columns, promote to a "
            "file of its own."
        ) from None
    if is_taken and not same:
        raise ConfigError(f"{dataset} has a case {shown(row['id'])}. Choose another with --id.")
    if case.time_order is not None and not same:
        raise ConfigError(f"{dataset} is a series in time (`time_order`). Promote to another file.")
    if case.group_id is None:
        del row["group_id"]
    return same


def _write_with(row: dict[str, Any], dataset: Path, draft: Path) -> None:
    if dataset.exists():
        shutil.copyfile(dataset, draft)
    with draft.open("a+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        is_array = file.read(_ENDS).lstrip(_BLANK).startswith(b"[")
        start = file.seek(max(size - _ENDS, 0))
        end = file.read()
        line, newline = json.encode(row), b"\r\n" if b"\r\n" in end else b"\n"
        if is_array:
            rows, _, after = end.rpartition(b"]")
            rows = rows.rstrip()
            file.truncate(start + len(rows))
            comma = b"" if rows.endswith((b"[", b",")) else b","
            file.write(comma + newline + b"  " + line + newline + b"]" + after)
        else:
            file.write(newline * (size > 0 and not end.endswith(b"\n")) + line + newline)
