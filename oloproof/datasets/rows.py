"""What the reader of a format is asked for, and what it gives."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class WantedColumns(NamedTuple):
    known: tuple[str, ...]
    """The parts of a case, which a column may be named for."""
    required: list[str]


class FileRows(NamedTuple):
    """The rows of one file, before its columns are mapped to the parts of a case."""

    rows: Iterable[tuple[int, Any]]
    """Each with its line; or, where `numbered`, with its place among the rows."""
    columns: list[str] | None = None
    """A table's header. JSON and YAML have none."""
    header_line: int = 1
    delimiter: str = ","
    is_json: bool = True
    """Whether the values are known to be plain JSON within the limits, but for a `RowWithNan`."""


class RowWithNan(dict[str, Any]):
    """A row of JSON as Python writes it, with NaN for a gap."""


class UnusableCell(str):
    """A cell whose value is lost. Its text is the cause and the fix, raised if it is used."""
