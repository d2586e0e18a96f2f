"""Datasets in .xlsx and .ods workbooks, read through calamine.

Each cell becomes text, as if the sheet were saved as CSV. A spreadsheet turns a typed 1921 into a
number unasked, so a cell's own type says little of what its author meant.
"""

from collections.abc import Iterator
from datetime import date, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from oloproof.datasets.rows import FileRows, UnusableCell, WantedColumns
from oloproof.datasets.source import DatasetSource
from oloproof.datasets.tables import (
    HEAD_LINES,
    HeaderRow,
    MissingColumn,
    choose_header,
    fold,
    repeats_header,
)
from oloproof.datasets.workbook_checks import check_workbook
from oloproof.errors import ConfigError
from oloproof.files.text import open_bytes
from oloproof.values.json import MAX_BYTES, TOO_BIG, shown
from oloproof.values.objects import json_form

OPTIONS = ("sheet", "columns")

_DIGITS = 15
"""All that a spreadsheet keeps of a number."""
_ROUNDED = UnusableCell(
    f"the number has more than the {_DIGITS} digits that a spreadsheet keeps. Format the column as "
    "text, and enter it again."
)


def read(path: Path, source: DatasetSource, wanted: WantedColumns) -> FileRows:
    with open_bytes(path) as file:
        check_workbook(file, path.name)
        file.seek(0)
        try:
            with CalamineWorkbook.from_filelike(file) as book:
                return _chosen_table(path, book, source, wanted)
        except CalamineError:
            raise ConfigError(
                f"{path.name}:1: the workbook is damaged. Open it, and save it again."
            ) from None


def _chosen_table(
    path: Path, book: CalamineWorkbook, source: DatasetSource, wanted: WantedColumns
) -> FileRows:
    """The sheet that is named, or else the one visible sheet that has the required columns."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if source.sheet is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        names = [sheet.name for sheet in sheets if sheet.name == source.sheet] or [
            sheet.name for sheet in sheets if fold(sheet.name) == fold(source.sheet)
        ]
        if not names:
            listed = ", ".join(shown(sheet.name) for sheet in sheets[:12])
            raise ConfigError(
                f"{path.name}:1: there is no sheet {shown(source.sheet)}. Name one of {listed}."
            )
    tables, refusals = {}, []
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=_tells_merges(path))
        if sheet.end is not None:
            try:
                tables[name] = _table(path, sheet, source, wanted)
            except MissingColumn as error:
                refusals.append(error)
        if len(tables) > 1:
            raise ConfigError(
                f"{path.name}:1: the sheets {' and '.join(map(shown, tables))} could both hold the "
                "cases. Name one: dataset: {path: FILE, sheet: NAME}"
            )
    if not tables:
        raise refusals[0] if refusals else ConfigError(f"{path.name}:1: no sheet has any rows.")
    return tables.popitem()[1]


def _tells_merges(path: Path) -> bool:
    return path.suffix.lower() != ".ods"


def _table(
    path: Path, sheet: CalamineSheet, source: DatasetSource, wanted: WantedColumns
) -> FileRows:
    merged = sheet.merged_cell_ranges if _tells_merges(path) else []
    head = (HeaderRow(line, line, cells) for line, cells in islice(_lines(sheet, []), HEAD_LINES))
    header, columns = choose_header(path.name, head, *wanted, source.columns)

    def rows() -> Iterator[tuple[int, dict[str, str]]]:
        below = [span for span in merged if span[0][0] >= header.last_line]
        for line, cells in _lines(sheet, below):
            if line <= header.last_line or repeats_header(cells, header.cells):
                continue
            if sum(map(len, cells)) > MAX_BYTES:
                raise ConfigError(f"{path.name}:{line}: the row {TOO_BIG}. Shorten it.")
            if source.columns and any(map(str.strip, cells[len(columns) :])):
                raise ConfigError(
                    f"{path.name}:{line}: the row has more cells than the {len(columns)} that "
                    "`columns` names. Name them all."
                )
            yield line, dict(zip(columns, cells, strict=False))

    if source.columns and sheet.width < len(columns):
        raise MissingColumn(
            f"{path.name}:1: `columns` names {len(columns)}, but the sheet has {sheet.width}."
        )
    return FileRows(rows(), [column for column in columns if column], header.line)


def _lines(sheet: CalamineSheet, merged: list[Any]) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, by number. A cell merged downwards fills each of its rows."""
    first_column = (sheet.start or (0, 0))[1]
    spans: dict[int, list[tuple[int, int]]] = {}
    for (top, left), (bottom, _) in merged:
        if bottom > top and 0 <= left - first_column < sheet.width:
            spans.setdefault(top, []).append((left - first_column, bottom))
    carried: dict[int, tuple[str, int]] = {}
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for row, values in enumerate(rows):
        cells = [value if type(value) is str else _text(value) for value in values]
        del cells[: len(cells) - sheet.width]
        for column, bottom in spans.get(row, ()):
            carried[column] = cells[column], bottom
        if any(map(str.strip, cells)):
            for column, (text, bottom) in carried.items():
                if row <= bottom:
                    cells[column] = text
            yield row + 1, cells


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return f"{value:.{_DIGITS}g}" if abs(value) < 10**_DIGITS else _ROUNDED
    if isinstance(value, date | time | timedelta):
        return str(json_form(value))
    assert isinstance(value, CellError)
    return UnusableCell(f"the cell holds the error {shown(value.value)}. Correct or empty it.")
