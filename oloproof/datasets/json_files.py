"""Datasets in JSON and JSON Lines."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oloproof.datasets.json_rows import parse_row, read_json_rows
from oloproof.datasets.nested import nested_rows
from oloproof.datasets.rows import FileRows, WantedColumns
from oloproof.datasets.source import DatasetSource
from oloproof.errors import ConfigError
from oloproof.files.text import format_suffix, read_text
from oloproof.values.json import MAX_MEGABYTES

OPTIONS = ("rows",)


def read(path: Path, source: DatasetSource, wanted: WantedColumns) -> FileRows:
    if source.rows is None:
        return FileRows(read_json_rows(path, allow_nan=True))
    return FileRows(enumerate(_nested(path, source.rows, wanted), 1), is_json=False)


def _document(path: Path) -> Any:
    text = read_text(path, MAX_MEGABYTES)
    try:
        return parse_row(text.encode(), path.name, 1, allow_nan=True)
    except ConfigError:
        for _ in read_json_rows(path, allow_nan=True):  # It tells the line of the fault.
            pass
        raise


def _nested(path: Path, rows: str, wanted: WantedColumns) -> Iterator[Any]:
    if format_suffix(path) == ".json":
        documents = iter([(1, _document(path))])
    else:
        documents = read_json_rows(path, allow_nan=True)
    for line, document in documents:
        try:
            yield from nested_rows(document, rows, wanted)
        except ConfigError as error:
            raise ConfigError(f"{path.name}:{line}: {error}") from None
