"""Streaming the cases of a dataset, in any of its forms, with every row checked."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import astuple, replace

from oloproof.datasets.columns import (
    PARTS,
    DatasetSource,
    JsonLayout,
    TableLayout,
    check_names,
    declared_links,
)
from oloproof.datasets.ids import content_id
from oloproof.datasets.json_rows import read_json_rows
from oloproof.datasets.tables import TABLE_SUFFIXES, MissingColumn, read_table
from oloproof.errors import ConfigError
from oloproof.values.json import NotJson, shown, to_json
from oloproof_events.case import Case

__all__ = ["Dataset", "DatasetSource", "content_id", "read_dataset"]

_Records = Iterator[tuple[int, Any]]

_PARTS = frozenset(PARTS)
_UNREAD_SUFFIXES = {".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".yaml", ".yml", ".gz", ".zip"}
_MAX_REMEMBERED_SHAPES = 1000


def read_dataset(
    source: str | os.PathLike[str] | DatasetSource | Iterable[Mapping[str, Any]],
    root: Path,
    warn: Callable[[str], None],
) -> "Dataset":
    """The dataset in a file (relative to `root`), an iterable of dicts or a pandas DataFrame."""
    if isinstance(source, str | os.PathLike):
        source = DatasetSource(path=os.fspath(source))
    if isinstance(source, DatasetSource):
        return Dataset(source, root / source.path, warn)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise ConfigError(
            f"dataset is {shown(source)}. Give a path, a DatasetSource, a list of dicts or a "
            "DataFrame."
        )
    return Dataset(source, None, warn)


class Dataset:
    """Iterating streams `(line, Case)`, keeping only the ids in memory.

    A fault is raised when its row is reached, and some only after the last row. So read to the
    end before acting on any. `path` is None for rows from Python, whose lines count from 1.
    """

    def __init__(self, source: Any, path: Path | None, warn: Callable[[str], None]) -> None:
        self.path = path
        self._source = source
        self._warn = warn
        self._shapes: set[tuple[str, ...]] = set()

    def where(self, line: int) -> str:
        """The place of a row, to start a message with."""
        return f"{self.path.name}:{line}" if self.path else f"dataset row {line}"

    def __iter__(self) -> Iterator[tuple[int, Case]]:
        lines: dict[str, int] = {}
        first: tuple[int, Case] | None = None
        ungrouped = unordered = warned = False
        for line, record in self._records():
            try:
                row = self._row(record)
            except ConfigError as error:
                raise self._at(line, error) from None
            generated = not row.id
            if generated:
                row = replace(row, id=content_id(astuple(row)))
                if not warned:
                    warned = True
                    self._warn(
                        f"{self.where(line)}: rows without an id get one made from their content, "
                        "which changes when the row is edited. Add ids to keep track of cases."
                    )
            if row.id in lines:
                raise self._duplicate(row.id, lines[row.id], line, generated)
            lines[row.id] = line
            if first is None:
                first = line, row
                ungrouped, unordered = row.group_id is None, row.time_order is None
            if (row.group_id is None) is not ungrouped:
                raise self._all_or_none("group_id", first[0], line, ungrouped)
            if (row.time_order is None) is not unordered:
                raise self._all_or_none("time_order", first[0], line, unordered)
            yield line, row
        if first is None:
            where = f"{self.where(1)}: " if self.path else ""
            raise ConfigError(f"{where}the dataset has no cases. Add at least one row.")

    def _row(self, record: Any) -> Case:
        """The checked case, with an empty id if it has none."""
        if type(record) is not dict:
            raise _not_an_object(record)
        if not _PARTS.issuperset(record):
            self._check_keys(record, PARTS)
        get = record.get
        case_id, value, metadata = get("id"), get("input"), get("metadata")
        group, order = get("group_id"), get("time_order")
        if value is None:
            raise _no_input(record)
        if type(case_id) is not str or not case_id.strip():
            case_id = "" if case_id is None else _label(case_id, "id")
        if metadata is None:
            metadata = {}
        elif type(metadata) is not dict:
            raise ConfigError(
                f'metadata is {shown(metadata)}. Write an object, such as {{"topic": "billing"}}.'
            )
        return Case(
            case_id,
            value,
            get("expected"),
            metadata,
            None if group is None else _label(group, "group_id"),
            None if order is None else _label(order, "time_order"),
        )

    def _check_keys(self, record: dict[str, Any], wanted: Collection[str]) -> None:
        shape = tuple(record)
        if shape not in self._shapes:
            check_names(record, wanted)
            if len(self._shapes) < _MAX_REMEMBERED_SHAPES:
                self._shapes.add(shape)

    def _records(self) -> _Records:
        """Each row as a dict with the parts of a case as its keys."""
        source, path = self._source, self.path
        if path is None:
            is_frame = hasattr(source, "itertuples") and hasattr(source, "isna")
            rows = self._frame(source) if is_frame else enumerate(source, 1)
            return self._each(rows, _plain)
        suffix = path.suffix.lower()
        if suffix in _UNREAD_SUFFIXES:
            raise self._at(1, f"{suffix} files are not read. Save it as CSV (UTF-8) or JSONL.")
        if suffix in TABLE_SUFFIXES or source.delimiter:
            return self._table(source, path)
        if source.types:
            raise self._at(1, "types is for tables, and JSON has types of its own. Remove it.")
        rows = read_json_rows(path)
        return self._mapped(source, rows) if declared_links(source) else rows

    def _table(self, source: DatasetSource, path: Path) -> _Records:
        required = [link.column for link in declared_links(source)]
        if source.input is None:
            required.append("input")
        try:
            table = read_table(path, PARTS, required, delimiter=source.delimiter)
        except MissingColumn as error:
            raise ConfigError(
                f"{error} The dataset block says which columns to use: "
                "dataset: {path: FILE, input: COLUMN, expected: COLUMN}"
            ) from None
        try:
            layout = TableLayout(source, table.columns, table.delimiter)
        except ConfigError as error:
            raise self._at(table.line, error) from None
        return self._each(table, layout.case)

    def _frame(self, frame: Any) -> _Records:
        columns = [str(column) for column in frame.columns]
        if not any(column.partition(".")[0] == "input" for column in columns):
            raise ConfigError("the DataFrame has no column 'input'. Rename the one to use.")
        if len(set(columns)) < len(columns):
            raise ConfigError("two columns of the DataFrame have one name. Rename one.")
        layout = TableLayout(DatasetSource(path=""), columns)
        values, gaps = (table.itertuples(index=False, name=None) for table in (frame, frame.isna()))
        rows = (
            {name: None if gap else cell for name, cell, gap in zip(columns, *pair, strict=True)}
            for pair in zip(values, gaps, strict=True)
        )
        return self._each(enumerate(rows, 1), layout.case)

    def _mapped(self, source: DatasetSource, rows: _Records) -> _Records:
        layout = JsonLayout(source)

        def case(record: Any) -> dict[str, Any]:
            if type(record) is not dict:
                raise _not_an_object(record)
            self._check_keys(record, layout.keys)
            return layout.case(record)

        yield from self._each(rows, case)
        if layout.never_found:
            name = shown(min(layout.never_found))
            raise self._at(1, f"no row has {name}, which the dataset block names. Correct it.")

    def _each(self, rows: Iterable[tuple[int, Any]], change: Callable[[Any], Any]) -> _Records:
        for line, row in rows:
            try:
                yield line, change(row)
            except ConfigError as error:
                raise self._at(line, error) from None

    def _at(self, line: int, cause: object) -> ConfigError:
        return ConfigError(f"{self.where(line)}: {cause}")

    def _duplicate(self, case_id: str, first: int, line: int, generated: bool) -> ConfigError:
        if generated:
            cause = f"this row repeats {self.where(first)}. Remove one, or give each an id."
        else:
            cause = f"the id {shown(case_id)} is also at {self.where(first)}. Make each unique."
        return self._at(line, cause)

    def _all_or_none(self, key: str, first: int, line: int, here: bool) -> ConfigError:
        has, lacks = (line, first) if here else (first, line)
        return self._at(
            lacks, f"this row has no {key}, but {self.where(has)} has. Give it to all rows or none."
        )


def _plain(record: Any) -> dict[str, Any]:
    """A row from Python as JSON. Keys that a case does not use may hold anything."""
    if not isinstance(record, Mapping):
        raise _not_an_object(record)
    try:
        parts = to_json({key: record[key] for key in PARTS if key in record}, "row")[1]
    except NotJson as error:
        raise ConfigError(f"{error}. Convert it to plain JSON values.") from None
    return {str(key): parts.get(key) for key in record}


def _label(value: Any, key: str) -> str:
    if type(value) is int or (type(value) is str and value.strip()):
        return str(value)
    raise ConfigError(f"{key} is {shown(value)}. Write non-empty text or a whole number.")


def _not_an_object(record: Any) -> ConfigError:
    return ConfigError(f'the row is {shown(record)}. Write an object, such as {{"input": "Hi"}}.')


def _no_input(record: dict[str, Any]) -> ConfigError:
    if "input" in record:
        return ConfigError("the input is null. Fill it in, or remove the row.")
    if len(record) <= 3 and any(type(value) is list for value in record.values()):
        fix = "If it wraps the list of cases, save that list alone."
    else:
        fix = "Add it, or name the key to use: dataset: {path: FILE, input: KEY}"
    keys = ", ".join(map(shown, list(record)[:8])) or "no keys"
    return ConfigError(f"the row has no 'input' (it has {keys}). {fix}")


def repeats_sampled(source: object) -> bool:
    return isinstance(source, DatasetSource) and source.repeats == "sampled"
