"""Lines and tables for a terminal or a log. Whatever is printed stays text."""

import os
import re
from collections.abc import Sequence
from itertools import accumulate
from textwrap import wrap
from typing import Any, TextIO

from msgspec import json

from oloproof.masking import in_ci
from oloproof.report.wording.text import printable, shortened

_ASCII = str.maketrans(
    {"│": "|", "─": "-", "·": "-", "…": "...", **dict.fromkeys("┌┬┐├┼┤└┴┘", "+")}
)
_COLOURS = {"PASS": 32, "ALLOW": 32, "FAIL": 31, "BLOCK": 31, "WARN": 33}
_COLOURS |= {"INSUFFICIENT_EVIDENCE": 33, "MANUAL_REVIEW": 35, "STALE": 33, "SIGNED_OFF": 35}
_STATE = re.compile(rf"\b({'|'.join(_COLOURS)})\b")
_COMMAND = re.compile(r"^(\s*):(?=:)|#(?=#(?:vso)?\[)")
_PROSE, _LONGEST_LINE, _LONGEST_CELL = 100, 10_000, 300


def _columns(stream: TextIO) -> int | None:
    """None in a log, where a line may be as long as it likes."""
    if os.environ.get("COLUMNS", "").isdecimal():
        return max(int(os.environ["COLUMNS"]), 40)
    try:
        return max(os.get_terminal_size(stream.fileno()).columns or 80, 40)
    except (OSError, ValueError, AttributeError):
        return None


class Terminal:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.width = _columns(stream)
        self._encoding = getattr(stream, "encoding", None) or "utf-8"
        self._plain = not self._encoding.lower().startswith("utf")
        wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM", "dumb") != "dumb"
        self._colour = wanted and stream.isatty()
        self._closed = False
        self.is_public = in_ci()
        """Whether this is a CI log, where results are shown without their content."""
        self.has_document = False
        """Whether a JSON result has been printed. A second would make the output unparsable."""

    def _write(self, text: str) -> None:
        try:
            if not self._closed:
                self.stream.write(text)
                self.stream.flush()
        except BrokenPipeError:
            self._closed = True  # the reader has gone, but the exit code still matters

    def _shown(self, text: str, limit: int = _LONGEST_LINE) -> str:
        text = printable(shortened(text, limit))
        if not self._plain:
            return text
        encoded = text.translate(_ASCII).encode(self._encoding, "backslashreplace")
        return encoded.decode(self._encoding)

    def line(self, text: str = "") -> None:
        # CI services obey lines such as `::error::`, so a space is put into any such marker.
        text = _COMMAND.sub(lambda match: f"{match[0]} ", self._shown(text))
        if self._colour:
            text = _STATE.sub(lambda match: f"\x1b[1;{_COLOURS[match[0]]}m{match[0]}\x1b[0m", text)
        self._write(text + "\n")

    def prose(self, text: str, indent: int = 0) -> None:
        """A sentence, wrapped where the width is known. A command in backticks stays whole."""
        first, rest = " " * indent, " " * (indent + 2)
        if self.width is None:
            return self.line(first + text)
        text = re.sub("`[^`]{1,60}`", lambda code: code[0].replace(" ", "\0"), self._shown(text))
        options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
        width = min(self.width, _PROSE)
        for line in wrap(text, width, initial_indent=first, subsequent_indent=rest, **options):
            self.line(line.replace("\0", " "))
        return None

    def json(self, value: Any, *, indent: int = 2) -> None:
        self.has_document = True
        self.json_lines([json.format(json.encode(value), indent=indent or -1)])

    def json_lines(self, lines: Sequence[bytes]) -> None:
        """Escaped so that it is valid, and harmless, in any encoding."""
        text = b"\n".join(lines).decode()
        if not text.isascii() or "\x7f" in text:
            from json import dumps

            text = re.sub(
                "[^\x00-\x7e]+",
                lambda match: dumps(match[0])[1:-1].replace("\x7f", "\\u007f"),
                text,
            )
        self._write(text + "\n")

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Boxed, if that fits."""
        cells = [[self._shown(cell, _LONGEST_CELL) for cell in row] for row in (header, *rows)]
        widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
        if self.width and sum(widths) + 3 * len(widths) + 1 > self.width:
            self._unboxed(cells, widths, self.width)
            return

        def rule(left: str, middle: str, right: str) -> None:
            self.line(left + middle.join("─" * (width + 2) for width in widths) + right)

        rule(*"┌┬┐")
        for number, row in enumerate(cells):
            self.line(f"│ {' │ '.join(map(_padded, row, widths))} │")
            if not number:
                rule(*"├┼┤")
        rule(*"└┴┘")

    def _unboxed(self, cells: list[list[str]], widths: list[int], room: int) -> None:
        """The columns that fit are aligned, and the rest of each row goes beneath it, where a
        cell of one word needs its heading to be understood."""
        fit = max(sum(end - 2 <= room for end in accumulate(width + 2 for width in widths)), 1)
        lines = ["  ".join(map(_padded, row[:fit], widths)).rstrip() for row in cells]
        self.line(lines[0])
        self.line("  ".join("─" * min(width, room) for width in widths[:fit]))
        for line, row in zip(lines[1:], cells[1:], strict=True):
            self.line(line)
            rest = zip(cells[0][fit:], row[fit:], strict=True)
            named = [cell if " " in cell else f"{name}: {cell}" for name, cell in rest if cell]
            if named:
                self.prose("  ".join(named), 2)
        self.line()


def _width(text: str) -> int:
    if text.isascii() or text.replace("·", "").isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _padded(text: str, width: int) -> str:
    return text + " " * (width - _width(text))
