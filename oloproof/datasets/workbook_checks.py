"""What must be known of a workbook's XML before calamine loads it.

calamine holds a sheet as a full rectangle with each text copied, so a small file could fill the
memory. It also reads as empty a formula that was never calculated, and merged cells in .ods.
"""

import re
import zipfile
import zlib
from typing import BinaryIO

from oloproof.errors import ConfigError

MAX_MEGABYTES = 256
MAX_CELLS = 20_000_000

_MAX_BYTES = MAX_MEGABYTES * 1024 * 1024
_FAR_COLUMN = re.compile(rb""" r=["']([A-Za-z]{2,})[0-9]+["'][^<>]*(?<!/)>""")
_FILLED_CELL = re.compile(rb""" r=["'][A-Za-z]+([0-9]{1,20})["'][^<>]*(?<!/)>""")
_SHARED_TEXT = re.compile(rb"""t=["']s["'][^<>]*>\s*<(?:\w+:)?v>([0-9]{1,9})<""")
_UNCALCULATED = re.compile(
    rb"</(?:\w+:)?f>\s*(?:<(?:\w+:)?v(?: ?/>|></(?:\w+:)?v>))?\s*</(?:\w+:)?c>"
)
_ODS_CELL = re.compile(rb"<table:(?:covered-)?table-cell\b([^<>]*)>")
_ODS_REPEATS = re.compile(rb"""columns-repeated=["']([0-9]{1,20})""")
_ODS_ROW_REPEATS = re.compile(rb"""rows-repeated=["']([0-9]{1,20})""")
_ODS_SPACES = re.compile(rb"""text:c=["']([0-9]{1,20})""")
_ODS_MERGED = re.compile(rb"""number-rows-spanned=["'](?!1["'])""")


def check_workbook(file: BinaryIO, name: str) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            _check_parts(archive)
    except ConfigError as error:
        raise ConfigError(f"{name}:1: {error}") from None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError):
        raise ConfigError(
            f"{name}:1: this is not a workbook, or it is damaged or has a password. Open it, and "
            "save it again as .xlsx."
        ) from None


def _check_parts(archive: zipfile.ZipFile) -> None:
    parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
    _check_size(sum(part.file_size for part in parts), 0)
    texts: list[int] = []
    for part in sorted(parts, key=lambda part: "sharedstrings" not in part.filename.lower()):
        with archive.open(part) as stream:  # It checks the size that the archive states.
            xml = stream.read(_MAX_BYTES)
        if "sharedstrings" in part.filename.lower():
            texts = list(map(len, xml.split(b"si>")))
        elif part.filename == "content.xml":
            _check_ods(xml)
        elif b"sheetData" in xml:
            _check_xlsx_sheet(xml, texts)


def _check_size(size: int, cells: int) -> None:
    if size > _MAX_BYTES:
        raise ConfigError(
            f"unpacked, the workbook is larger than the limit of {MAX_MEGABYTES} MB. Save the "
            "cases as CSV or Parquet."
        )
    if cells > MAX_CELLS:
        raise ConfigError(
            f"a sheet spans more than the limit of {MAX_CELLS:,} cells. Delete any stray cell far "
            "from the table, or save the cases as CSV or Parquet."
        )


def _check_xlsx_sheet(xml: bytes, texts: list[int]) -> None:
    columns = max(map(_column_number, set(_FAR_COLUMN.findall(xml))), default=0)
    if columns or re.search(rb"""[0-9]{7}["']""", xml):
        rows = max(map(int, _FILLED_CELL.findall(xml)), default=0)
        _check_size(0, rows * max(columns, 1))
    longest = max(texts, default=0)
    if longest * xml.count(b"v>") > 2 * _MAX_BYTES:
        # Each text lies between its opening and its closing tag.
        places = (2 * int(index) + 1 for index in _SHARED_TEXT.findall(xml))
        _check_size(sum(texts[place] if place < len(texts) else longest for place in places), 0)
    for formula in _UNCALCULATED.finditer(xml) if b"f>" in xml else ():
        cell = xml[xml.rfind(b" r=", 0, formula.start()) : formula.start()]
        if b't="str"' not in cell:  # A formula may well give empty text.
            raise ConfigError(
                "a formula was never calculated, so its cell has no value. Open the workbook in a "
                "spreadsheet, and save it."
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[:-9:-1]))


def _check_ods(xml: bytes) -> None:
    if _ODS_MERGED.search(xml):
        raise ConfigError(
            "cells are merged across rows, which is not read from .ods. Unmerge them, or save the "
            "workbook as .xlsx."
        )
    size = sum(map(int, _ODS_SPACES.findall(xml)))
    for table in xml.split(b"</table:table>"):
        passed = width = 0
        for row in table.split(b"</table:table-row>"):
            repeats = [int(count) for count in _ODS_ROW_REPEATS.findall(row)]
            passed += sum(repeats) or 1
            if b"value-type" in row:
                last_column, copies = _ods_row_extent(row)
                width = max(width, last_column)
                size += len(row) * copies * max(repeats, default=1)
                _check_size(size, passed * width)


def _ods_row_extent(row: bytes) -> tuple[int, int]:
    """The last column that holds a value, and the most times that a value is repeated."""
    filled = row[: row.find(b">", row.rfind(b"value-type")) + 1]
    if b"columns-repeated" not in filled:
        return filled.count(b"<table:table-cell"), 1
    columns, copies = 0, 1
    for attributes in _ODS_CELL.findall(filled):
        count = int(repeats[1]) if (repeats := _ODS_REPEATS.search(attributes)) else 1
        columns += count
        if b"value-type" in attributes:
            copies = max(copies, count)
    return columns, copies
