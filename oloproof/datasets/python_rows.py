"""Rows that are Python objects: dicts, a DataFrame's, or those that a library read."""

from collections.abc import Collection, Mapping
from typing import Any

from oloproof.datasets.rows import FileRows
from oloproof.errors import ConfigError
from oloproof.values.json import MAX_DEPTH, NotJson, to_json


def is_frame(rows: object) -> bool:
    return hasattr(rows, "itertuples") and hasattr(rows, "isna")


def frame_rows(frame: Any) -> FileRows:
    columns = [str(column) for column in frame.columns]
    if not any(column.partition(".")[0] == "input" for column in columns):
        raise ConfigError("the DataFrame has no column 'input'. Rename the one to use.")
    if len(set(columns)) < len(columns):
        raise ConfigError("two columns of the DataFrame have one name. Rename one.")
    values, gaps = (table.itertuples(index=False, name=None) for table in (frame, frame.isna()))
    rows = (
        {name: None if gap else cell for name, cell, gap in zip(columns, *pair, strict=True)}
        for pair in zip(values, gaps, strict=True)
    )
    return FileRows(enumerate(rows, 1), columns, is_json=False)


def plain_row(row: Mapping[Any, Any], parts: Collection[str]) -> dict[str, Any]:
    """A row as JSON, with pandas' gaps absent. Keys that a case does not use may hold anything."""
    used = {key: row[key] for key in parts if key in row}
    try:
        try:
            plain = to_json(used, "row")[1]
        except NotJson:
            filled = {
                key: _without_gaps(value, key == "input", MAX_DEPTH)
                for key, value in used.items()
                if not _is_gap(value)
            }
            plain = to_json(filled, "row")[1]
    except NotJson as error:
        raise ConfigError(f"{error}. Convert it to plain JSON values.") from None
    return {str(key): plain.get(key) for key in row if key in plain or key not in used}


def _is_gap(value: Any) -> bool:
    kind = type(value).__name__
    if isinstance(value, float) or kind in ("float16", "float32"):
        return bool(value != value)
    return kind in ("NAType", "NaTType")


def _without_gaps(value: Any, keeps_keys: bool, depth: int) -> Any:
    """A gap is null in a list, and in an input, whose keys the app expects. Else it is absent."""
    if _is_gap(value):
        return None
    if depth and isinstance(value, Mapping):
        return {
            key: _without_gaps(child, keeps_keys, depth - 1)
            for key, child in value.items()
            if keeps_keys or not _is_gap(child)
        }
    if depth and (isinstance(value, list | tuple) or getattr(value, "ndim", 0)):
        return [_without_gaps(child, keeps_keys, depth - 1) for child in value]
    return value
