"""Numbers as people write them, alone or in a sentence."""

import re
from decimal import Context, Decimal, localcontext
from typing import Any, Literal, NamedTuple
from unicodedata import normalize

DecimalMark = Literal["point", "comma"]

_ARITHMETIC = Context(prec=50)

_FLOAT_ERROR = Decimal("1.000000001")
"""Widens a tolerance, so that 0.1 + 0.2 as a float is within 0.1 of 0.2."""
_MAX_CHARACTERS = 5000
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SCALE_LETTERS = {"k": 3, "K": 3, "M": 6, "B": 9, "bn": 9}
_CURRENCY = r"(?:[A-Z]{0,2}\\?\$|[¢-¥\u20a0-\u20c0]|USD|EUR|GBP|JPY|CHF|INR|CNY)"
_MINUS = "-\u2212\u2013"
_SPACES = " \xa0\u2009\u202f"
_NUMBER = re.compile(
    rf"""(?=[-+\u2212\u2013.\d])
    (?:(?<![A-Za-z\d)\]%{_MINUS[1:]}-])(?P<sign>[{_MINUS}+])(?:{_CURRENCY}\ ?)?)?
    (?:(?<![A-Za-z\d^])(?<![A-Za-z]_)(?<!\d[.,])(?<![A-Za-z]-)|(?<=USD|EUR|GBP)|(?<=\d[x×]))
    (?P<digits>
        \d{{4}}-\d\d-\d\d(?!\d)
      | (?:\d{{1,3}}\ )?\d++/\d++(?![/.,]\d)
      | \d{{1,3}}(?:[{_SPACES}'’]\d{{3}}(?!\d))++(?:[.,]\d++)?
      | \d++(?:[.,:/]\d++)*+
      | (?<![\w.])\.\d++
    )
    (?P<exponent>[eE][-+]?\d{{1,4}}(?!\d) | \ ?(?:[x×*]|\\times)\ ?10\^\{{?-?\d{{1,4}}(?!\d)\}}?)?
    (?P<power>\^\{{?-?\d++|[²³])?
    (?:[{_SPACES}]?(?P<percent>\\?%|per\ ?cent\b)
      | \ (?P<scale>(?i:{"|".join(_SCALES)}))\b
      | (?P<letter>{"|".join(_SCALE_LETTERS)})\b
    )?""",
    re.VERBOSE,
)
_BEFORE = re.compile(rf"""[\s*_`"'(]*+(?:\\boxed\{{)?(?:{_CURRENCY}\s?)?""")
_AFTER = re.compile(rf"""\s?{_CURRENCY}?[\s*_`"').!}}$]*+""")
_PLAIN = re.compile(r"-?[0-9]+")
_GROUPS = re.compile(r"(?!0)\d{1,3}(?:,\d{3})+|(?!0)\d{1,2}(?:,\d\d)+,\d{3}")
_SWAP_MARKS = str.maketrans(",.", ".,")
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_VULGAR_FRACTION = re.compile(r"(?:(\d) ?)?([¼-¾\u2150-\u215e])")


class WrittenNumber(NamedTuple):
    readings: tuple[Decimal, ...]
    """More than one where the text does not settle it, as in `5k` or `(64)`."""
    is_percent: bool = False


def read_number(value: Any, mark: DecimalMark = "point") -> WrittenNumber | None:
    """A number, or text that holds one and nothing else, with every digit kept.

    `mark` settles `1,250` and `1.250`. Other spellings, such as `1.250,5`, have one reading.
    """
    if type(value) in (int, float) or (isinstance(value, str) and _PLAIN.fullmatch(value)):
        return WrittenNumber((Decimal(str(value)),))
    if not isinstance(value, str) or len(value) > _MAX_CHARACTERS:
        return None
    text = _without_markup(value)
    number = _NUMBER.search(text)
    if not (number and _BEFORE.fullmatch(text, 0, number.start())):
        return None
    if not _AFTER.fullmatch(text, number.end()):
        return None
    if (size := _magnitude(number["digits"], mark)) is None or number["power"]:
        return None
    if number["exponent"]:
        size = _shifted(size, int(re.findall(r"-?\d+", number["exponent"])[-1]))
    size = _shifted(size, _SCALES.get((number["scale"] or "").lower(), 0))
    readings = [size.copy_negate() if number["sign"] not in (None, "+") else size]
    if number["letter"]:
        readings.append(_shifted(readings[0], _SCALE_LETTERS[number["letter"]]))
    if "(" in text and not number["sign"]:  # Accountants write a loss in brackets.
        readings.append(readings[0].copy_negate())
    return WrittenNumber(tuple(readings), bool(number["percent"]))


def last_number(text: str) -> str | None:
    """As it is written, with its sign. A time or a date counts, but is then read as no number."""
    last = None
    for last in _NUMBER.finditer(_without_markup(text)):  # noqa: B007
        pass
    if last is None:
        return None
    digits = last["digits"]
    is_list = digits.count(",") > 1 and _magnitude(digits, "point") is None
    return last[0].rpartition(",")[2] if is_list else last[0]


def agreement(
    given: WrittenNumber,
    wanted: WrittenNumber,
    percent: Literal["points", "fraction"] | None,
    tolerance: float,
    relative_tolerance: float,
) -> bool | None:
    """Whether the two are within either tolerance. None if that depends on how they are read."""

    def readings(number: WrittenNumber, other: WrittenNumber) -> tuple[Decimal, ...]:
        if not number.is_percent or percent == "points" or (other.is_percent and not percent):
            return number.readings
        fractions = tuple(_shifted(reading, -2) for reading in number.readings)
        return fractions if percent else fractions + number.readings

    def is_close(one: Decimal, other: Decimal) -> bool:
        if one == other or not (tolerance or relative_tolerance):
            return one == other
        with localcontext(_ARITHMETIC):
            allowed = max(Decimal(tolerance), Decimal(relative_tolerance) * abs(other))
            return abs(one - other) <= allowed * _FLOAT_ERROR

    if given == wanted:
        return True
    outcomes = {is_close(a, b) for a in readings(given, wanted) for b in readings(wanted, given)}
    return outcomes.pop() if len(outcomes) == 1 else None


def _without_markup(text: str) -> str:
    if "\\" in text or "{" in text:
        text = _LATEX_FRACTION.sub(r"\1/\2", re.sub(r"(?<=\d)(?=\\[dt]?frac)", " ", text))
        text = text.replace("{,}", ",").replace("\\,", "\u202f").replace(",\\!", ",")
    if text.isascii():
        return text
    text = _VULGAR_FRACTION.sub(
        lambda part: (f"{part[1]} " if part[1] else "") + normalize("NFKC", part[2]), text
    )
    return text.translate(
        {0x2044: "/", 0x66B: ".", 0x66C: ",", 0xFF0E: ".", 0xFF0D: "-", 0xFF05: "%"}
    )


def _shifted(number: Decimal, places: int) -> Decimal:
    """Times a power of ten, exactly."""
    sign, digits, exponent = number.as_tuple()
    return Decimal((sign, digits, int(exponent) + places)) if places else number


def _magnitude(digits: str, mark: DecimalMark) -> Decimal | None:
    if digits.isdecimal():
        return Decimal(digits)
    if "/" in digits:
        whole, _, fraction = digits.rpartition(" ")
        above, _, below = fraction.partition("/")
        if not (above.isdecimal() and below.isdecimal() and Decimal(below)):
            return None
        return _ARITHMETIC.add(
            Decimal(whole or 0), _ARITHMETIC.divide(Decimal(above), Decimal(below))
        )
    digits = re.sub(f"[{_SPACES}'’]", "", digits)
    spellings = [digits, digits.translate(_SWAP_MARKS)]
    for spelling in spellings if mark == "point" else reversed(spellings):
        whole, _, decimals = spelling.partition(".")
        is_whole = not whole or whole.isdecimal() or _GROUPS.fullmatch(whole)
        if is_whole and (not decimals or decimals.isdecimal()):
            return Decimal(spelling.replace(",", ""))
    return None
