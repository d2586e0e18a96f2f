"""Spreadsheets saved as CSV or TSV: reading them as people save them, and writing them safely."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from oloproof.errors import ConfigError, nearest
from oloproof.files.text import checked, format_suffix, open_text
from oloproof.values.json import MAX_BYTES, TOO_BIG, shown

TABLE_SUFFIXES = (".csv", ".tsv", ".tab")

_DELIMITERS = ",;\t|"
_MAX_ROW_LINES = 1_000_000
HEAD_LINES = 50
_HEAD_CHARACTERS = 1024 * 1024
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
# Leading apostrophes count, so that a cell which already has one comes back as it was.
_FORMULA = re.compile(r"'*(?:[\t\r]|[\s\x00-\x1f\xad\u200b-\u200f\u2060\ufeff]*[-=+@＝＋－＠])")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(?:\.[0-9]+)?")


class MissingColumn(ConfigError):
    """The header lacks a required column."""


class HeaderRow(NamedTuple):
    line: int
    last_line: int
    cells: list[str]
    delimiter: str = ","
    padded: bool = False


class Table:
    """Iterating once streams `(line, {column: text})`. `line` is the header's line."""

    def __init__(
        self, header: HeaderRow, columns: list[str], rows: Iterator[tuple[int, dict[str, str]]]
    ) -> None:
        self.line = header.line
        self.delimiter = header.delimiter
        self.columns = columns
        self._rows = rows

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        return self._rows


def read_table(
    path: Path,
    known: Collection[str],
    required: Collection[str] = (),
    *,
    delimiter: str | None = None,
    unescape: bool = False,
    columns: list[str] | None = None,
) -> Table:
    """Open a table whose header has the `required` columns, and perhaps other `known` ones.

    The header and the separator are those that give the most known columns, so a title may
    come first. Known columns get the caller's spelling, whatever their case and spacing, and so
    does the first part of a dotted one. Empty rows and repeats of the header are skipped. Cells
    are not trimmed. `unescape` undoes what `write_table` does to formulas. `columns` stands in
    for the header of a table that has none.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    lines = _lines(path)
    head: list[str] = []
    for text in islice(lines, HEAD_LINES):
        head.append(text)
        if sum(map(len, head)) > _HEAD_CHARACTERS:
            break
    if head and (declared := _SEPARATOR_LINE.fullmatch(head[0])):
        delimiter, head[0] = delimiter or declared[1], "\n"
    usual = _DELIMITERS if format_suffix(path) == ".csv" else "\t" + _DELIMITERS
    candidates = _candidates(head, delimiter or usual)
    header, columns = choose_header(path.name, candidates, known, required, columns, unescape)
    rows = _rows(path.name, chain(head[header.last_line :], lines), header, columns, unescape)
    return Table(header, [column for column in columns if column], rows)


def choose_header(
    name: str,
    candidates: Iterable[HeaderRow],
    known: Collection[str],
    required: Collection[str],
    given: list[str] | None = None,
    unescape: bool = False,
) -> tuple[HeaderRow, list[str]]:
    """The row that is the header, or one made of the `given` names; and each column's name."""
    names = _Names([*required, *known], unescape)
    if given is None:
        header = max(candidates, key=names.fit, default=None)
    else:
        header = min(
            candidates, key=lambda row: (row.line, len(row.cells) != len(given)), default=None
        )
        if header and list(map(fold, header.cells[: len(given)])) != list(map(fold, given)):
            header = header._replace(last_line=header.line - 1, cells=given)
    if header is None:
        raise ConfigError(f"{name}:1: the file is empty. Add a header and rows.")
    columns = [names.column(cell) for cell in given or header.cells]
    while columns and not columns[-1]:
        columns.pop()
    check_header(f"{name}:{header.line}", columns, required)
    return header, columns


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a table that a spreadsheet opens as UTF-8, and in which it finds no formula.

    Text that could start one gets a leading apostrophe. None and absent keys are empty cells.
    """
    try:
        with open(path, "w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, "excel-tab" if path.suffix.lower() == ".tsv" else "excel")
            writer.writerow(map(_escaped, columns))
            writer.writerows([_escaped(row.get(column)) for column in columns] for row in rows)
    except OSError as error:
        raise ConfigError(
            f"{path}: cannot be written ({error.strerror}). Close it, or choose another path."
        ) from None


def fold(name: str) -> str:
    """A column's name without its letter case and spacing: `Group ID` equals `group_id`."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", name).casefold()


def _escaped(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


class _Names:
    """The caller's names for the columns."""

    def __init__(self, known: list[str], unescape: bool) -> None:
        self._exact = set(known)
        self._folded = {fold(name): name for name in reversed(known)}
        self._unescape = unescape

    def column(self, cell: str) -> str:
        cell = (_unescaped(cell) if self._unescape else cell).strip()
        if cell in self._exact:
            return cell
        if fold(cell) in self._folded:
            return self._folded[fold(cell)]
        root, *parts = (part.strip() for part in cell.split("."))
        if not parts or (name := self._folded.get(fold(root))) is None:
            return cell
        if root != root.lower():
            # `Input.Question` was capitalised as a heading, whereas `input.userId` is meant.
            parts = [p.lower() if p in (p.upper(), p.title(), p.capitalize()) else p for p in parts]
        return ".".join((name, *parts))

    def fit(self, header: HeaderRow) -> tuple[int, bool, int]:
        """Orders candidates: most known columns, then not a lone title, then the earliest."""
        columns = {self.column(cell) for cell in header.cells} - {""}
        known = sum(not self._exact.isdisjoint((c, c.partition(".")[0])) for c in columns)
        return known, not known and len(columns) > 1, -header.line


def _lines(path: Path) -> Iterator[str]:
    with open_text(path) as file:
        for number, text in enumerate(iter(lambda: file.readline(MAX_BYTES + 1), ""), 1):
            if len(text) > MAX_BYTES:
                raise _too_big(path.name, number)
            yield checked(text, path.name, number)


def _too_big(name: str, line: int) -> ConfigError:
    return ConfigError(f"{name}:{line}: the row {TOO_BIG}. Shorten it, or close its quotes.")


def _candidates(head: list[str], delimiters: str) -> Iterator[HeaderRow]:
    head = [text[:_HEAD_CHARACTERS] for text in head]
    for delimiter in delimiters:
        reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        line = 1
        with suppress(csv.Error):
            for cells in reader:
                if any(fold(cell) for cell in cells):
                    padded = head[line - 1].count(f"{delimiter} ") >= max(len(cells) - 1, 1)
                    yield HeaderRow(line, reader.line_num, cells, delimiter, padded)
                line = reader.line_num + 1


def check_header(where: str, columns: list[str], required: Collection[str]) -> None:
    for name in required:
        if not any(name in (column, column.partition(".")[0]) for column in columns):
            present = ", ".join(shown(column) for column in columns[:12])
            close = next((c for c in columns if nearest(c[:100], [name])), None)
            fix = f"Is {shown(close)} meant to be it?" if close else "Name it in the header row."
            raise MissingColumn(f"{where}: there is no column {shown(name)} among {present}. {fix}")
    seen: dict[str, int] = {}
    for number, column in enumerate(columns, 1):
        if column and seen.setdefault(column, number) != number:
            raise ConfigError(
                f"{where}: columns {seen[column]} and {number} are both named {shown(column)}. "
                "Rename or remove one."
            )


def _rows(
    name: str, lines: Iterator[str], header: HeaderRow, columns: list[str], unescape: bool
) -> Iterator[tuple[int, dict[str, str]]]:
    line, size, width = header.last_line + 1, 0, len(columns)

    def measured() -> Iterator[str]:
        nonlocal size
        for number, text in enumerate(lines, header.last_line + 1):
            if number - line >= _MAX_ROW_LINES:
                raise ConfigError(
                    f"{name}:{line}: the row is longer than the limit of {_MAX_ROW_LINES:,} "
                    "lines. Shorten it, or close its quotes."
                )
            size += len(text) if text.isascii() else len(text.encode())
            if size > MAX_BYTES:
                raise _too_big(name, line)
            yield text

    reader = csv.reader(
        measured(), delimiter=header.delimiter, skipinitialspace=header.padded, strict=True
    )
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and not repeats_header(cells, header.cells):
                if len(cells) < width or any(map(str.strip, cells[width:])):
                    raise _wrong_width(f"{name}:{line}", len(cells), width, header.delimiter)
                texts = map(_unescaped, cells) if unescape else cells
                row = dict(zip(columns, texts, strict=False))
                row.pop("", None)
                yield line, row
            line, size = header.last_line + reader.line_num + 1, 0
    except csv.Error:
        raise ConfigError(
            f"{name}:{line}: a quoted cell does not end with its closing quote. "
            'Close it, and write each quote inside it twice ("").'
        ) from None


def repeats_header(cells: list[str], header: list[str]) -> bool:
    """Whether a row is the header again, as where files were joined. One column cannot tell."""
    return len(cells) > 1 and cells[1:] == header[1:] and header[0] == cells[0].strip('\ufeff"')


def _wrong_width(where: str, count: int, width: int, delimiter: str) -> ConfigError:
    if count > width:
        fix = f"Put quotes around any cell that holds {shown(delimiter)}."
    else:
        fix = "Complete the row, or remove it if it is a note."
    return ConfigError(f"{where}: the header has {width} cells, but this row has {count}. {fix}")
