"""Datasets in CSV and TSV."""

from pathlib import Path

from oloproof.datasets.rows import FileRows, WantedColumns
from oloproof.datasets.source import DatasetSource
from oloproof.datasets.tables import read_table

OPTIONS = ("delimiter", "columns")


def read(path: Path, source: DatasetSource, wanted: WantedColumns) -> FileRows:
    table = read_table(path, *wanted, delimiter=source.delimiter, columns=source.columns)
    return FileRows(table, table.columns, table.line, table.delimiter)
