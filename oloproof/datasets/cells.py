"""Numbers and truth values as spreadsheets spell them."""

import math
import re

from oloproof.values.json import shown

EXACT_FLOATS = 2**53
"""From here up, a float cannot hold every whole number."""

_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "1.0", "pass", "passed"), True) | dict.fromkeys(
    ("false", "no", "n", "0", "0.0", "fail", "failed"), False
)
_PLAIN = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_AMBIGUOUS = re.compile(r"[-+]?[1-9][0-9]{0,2}([,.])[0-9]{3}")
_GROUPED = re.compile(
    r"[-+]?[1-9][0-9]{0,2}([,.' \xa0\u202f])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[,.][0-9]+)?"
)


def parse_boolean(cell: str) -> bool:
    """True or false, yes or no, 1 or 0, pass or fail, in any case. Raises `ValueError`."""
    try:
        return _TRUTH[cell.strip().lower()]
    except KeyError:
        raise ValueError(f"{shown(cell)} is neither true nor false. Write one of them.") from None


def parse_number(cell: str, delimiter: str = ",") -> int | float:
    """A finite number, with a decimal point or comma, perhaps grouped. Raises `ValueError`.

    `1,234` is refused, since it is a thousand times larger in London than in Berlin. So is
    `1.234` where the table's `delimiter` is the semicolon that goes with decimal commas.
    """
    text = _plain_number(cell, delimiter)
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def parse_integer(cell: str, delimiter: str = ",") -> int:
    """A whole number, with every digit kept. pandas writes one as `12.0`."""
    from decimal import Decimal

    text = _plain_number(cell, delimiter)
    if "e" in text.lower() and abs(float(text)) >= EXACT_FLOATS:
        raise ValueError(f"{shown(cell)} has lost its last digits. Write them all, as text.")
    number = Decimal(text) if float(text) else Decimal(0)
    if number != int(number):
        raise ValueError(f"{shown(cell)} is not whole. Correct it, or declare a number.")
    return int(number)


def _plain_number(cell: str, delimiter: str) -> str:
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if ambiguous := _AMBIGUOUS.fullmatch(text):
        mark = ambiguous[1]
        if mark == "," or delimiter == ";":
            raise ValueError(
                f"{shown(cell)} is ambiguous. Write {text.replace(mark, '')} or {text}0."
            )
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    if len(text) > 400 or not _PLAIN.fullmatch(text) or not math.isfinite(float(text)):
        raise ValueError(f"{shown(cell)} is not a number. Write it like -1234.5, with no unit.")
    return text
