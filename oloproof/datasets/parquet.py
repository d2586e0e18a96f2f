"""Datasets in Parquet, read through pyarrow a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow.parquet import ParquetFile

from oloproof.datasets.rows import FileRows, WantedColumns
from oloproof.datasets.source import DatasetSource
from oloproof.datasets.tables import HeaderRow, choose_header
from oloproof.errors import ConfigError
from oloproof.files.text import open_bytes
from oloproof.values.json import MAX_BYTES, TOO_BIG

OPTIONS = ()

_BATCH_ROWS = 1024
_BATCH_BYTES = 512 * 1024 * 1024
_READ_WHOLE_BYTES = 32 * 1024 * 1024


def read(path: Path, source: DatasetSource, wanted: WantedColumns) -> FileRows:
    with _opened(path) as file:
        names = file.schema_arrow.names
    roots = [name if name in names else name.partition(".")[0] for name in wanted.required]
    _, columns = choose_header(path.name, [HeaderRow(1, 1, names)], wanted.known, roots)
    used = {
        name: column
        for name, column in zip(names, columns, strict=False)
        if column in roots or column.partition(".")[0] in (*roots, *wanted.known)
    }
    return FileRows(enumerate(_rows(path, used), 1), columns, is_json=False)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with open_bytes(path) as data:
        try:
            # A buffer grows to any size that a damaged page claims, so only a large file gets one.
            is_large = path.stat().st_size > _READ_WHOLE_BYTES
            yield ParquetFile(data, pre_buffer=False, buffer_size=1 << 20 if is_large else 0)
        except ConfigError:
            raise
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
            raise ConfigError(
                f"{path.name}:1: this cannot be read as Parquet ({type(error).__name__}). If it is "
                "cut short or a Git LFS pointer, fetch it again."
            ) from None


def _rows(path: Path, used: dict[str, str]) -> Iterator[dict[str, Any]]:
    """Only the `used` columns are decoded, so the others may hold anything, such as images."""
    with _opened(path) as file:
        leaves = [
            number
            for number in range(file.metadata.num_columns)
            if any(f"{file.schema.column(number).path}.".startswith(f"{name}.") for name in used)
        ]
        # pyarrow ends the process if asked about a damaged column, but its scan raises an error.
        file.scan_contents(list(used))
        for group in range(file.num_row_groups):
            size = _batch_rows(path.name, file.metadata.row_group(group), leaves)
            for batch in file.iter_batches(size, [group], list(used), use_threads=False):
                columns = [_values(batch.column(name)) for name in used]
                for values in zip(*columns, strict=True):
                    yield dict(zip(used.values(), values, strict=True))


def _batch_rows(name: str, group: Any, leaves: list[int]) -> int:
    """A dictionary's largest value may fill every row, so a large dictionary means few rows."""
    chunks = [group.column(number) for number in leaves]
    size = sum(max(chunk.total_uncompressed_size, 2 * chunk.num_values) for chunk in chunks)
    rows = max(group.num_rows, 1)
    if size > MAX_BYTES * rows:
        raise ConfigError(f"{name}:1: a row {TOO_BIG}. Shorten it.")
    shared = sum(chunk.total_uncompressed_size for chunk in chunks if chunk.has_dictionary_page)
    return int(max(1, min(_BATCH_ROWS, _BATCH_BYTES // (1 + shared + 16 * size // rows))))


def _values(column: Any) -> list[Any]:
    if pyarrow.types.is_float32(column.type):  # Widening would turn 0.1 into 0.10000000149.
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    elif pyarrow.types.is_timestamp(column.type):  # Python has no nanoseconds.
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    values: list[Any] = column.to_pylist(
        maps_as_pydicts="strict" if "map<" in str(column.type) else None
    )
    return values
