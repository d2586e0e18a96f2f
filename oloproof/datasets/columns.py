"""Which columns or keys of a user's file make each part of a case."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

from oloproof.datasets.cells import parse_boolean, parse_number
from oloproof.datasets.tables import fold
from oloproof.errors import ConfigError, nearest
from oloproof.values.json import MAX_DEPTH, TOO_DEEP, NotJson, from_json, shown
from oloproof.values.paths import ABSENT, lookup

PARTS = ("id", "input", "expected", "metadata", "group_id", "time_order")

CellType = Literal["text", "number", "integer", "boolean", "json"]
Name = Annotated[str, Meta(min_length=1)]
Columns = Name | list[Name] | dict[str, Name]

# What other tools call the reference answer. Ignoring it would leave every case without one.
_OTHER_EXPECTED = {
    f"expected{word}" for word in ("output", "answer", "response", "result", "label")
}


class DatasetSource(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A dataset file, and the columns (in JSON, keys or dotted paths) that make its cases.

    One name gives that column's value. A list gives an object with those columns as keys, and a
    mapping one with keys of your choice. A part that is not named here is read from the columns
    of its own name, such as `expected` or `expected.label`.
    """

    path: Name
    input: Columns | None = None
    expected: Columns | None = None
    metadata: Columns | None = None
    id: Name | None = None
    group_id: Name | None = None
    time_order: Name | None = None
    types: dict[str, CellType] = {}
    delimiter: str | None = None
    repeats: Literal["sampled"] | None = None
    """`sampled` says that equal inputs are separate draws from real traffic, and not copies."""

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n\0'):
            raise ConfigError(
                f"delimiter is {shown(self.delimiter)}, but must be one character other than a "
                'quote. Write a tab as "\\t", in double quotes.',
                "delimiter",
            )
        for part in PARTS:
            if getattr(self, part) in ([], {}):
                raise ConfigError(f"{part} names no column. Name one, or remove it.", part)


class Link(NamedTuple):
    """A column's value goes to `place` in the case, such as `("input", "question")`."""

    column: str
    place: tuple[str, ...]


def declared_links(source: DatasetSource) -> list[Link]:
    """The links that the `dataset:` block spells out."""
    links = []
    for part in PARTS:
        columns = getattr(source, part)
        if isinstance(columns, str):
            links.append(Link(columns, (part, columns) if part == "metadata" else (part,)))
        elif isinstance(columns, Mapping):
            links += [Link(column, (part, key)) for key, column in columns.items()]
        elif columns:
            links += [Link(column, (part, column)) for column in columns]
    return links


def check_names(names: Collection[str], wanted: Collection[str]) -> None:
    """Refuse a name that looks like a slip for one of `wanted`, which would be lost silently."""
    if "initial_state" in names:
        raise ConfigError(
            "'initial_state' is refused, as stateful environments are not supported. "
            "Move the state into 'input'."
        )
    absent = {fold(name): name for name in wanted if name not in names}
    for name in names:
        if name in wanted or name in PARTS or len(name) > 100:
            continue
        root, dot, _ = name.partition(".")
        folded = "expected" if fold(root) in _OTHER_EXPECTED else fold(root)
        options = {fold(part): part for part in wanted} if dot else absent
        for match in get_close_matches(folded, options, n=1, cutoff=0.8):
            if match == folded or len(match) > 3:
                raise ConfigError(
                    f"{shown(name)} would be ignored. Did you mean '{options[match]}'? "
                    "Rename it, or map it in the dataset block."
                )


class TableLayout:
    """Makes cases from the rows of a table. Its errors leave the place to the caller."""

    def __init__(self, source: DatasetSource, columns: list[str], delimiter: str = ",") -> None:
        self._delimiter = delimiter
        self._links = declared_links(source)
        used = {link.column for link in self._links}
        open_parts = [part for part in PARTS if getattr(source, part) is None]
        others = []
        for column in columns:
            part, dot, rest = column.partition(".")
            if part in open_parts and (not dot or part in ("input", "expected", "metadata")):
                keys = [] if not dot else [rest] if part == "metadata" else rest.split(".")
                self._links.append(Link(column, (part, *keys)))
            elif column not in used:
                others.append(column)
        check_names(others + [link.place[0] for link in self._links], open_parts)
        self._check_places()
        self._types: dict[str, CellType] = {
            link.column: "json" for link in self._links if link.place == ("metadata",)
        }
        folded = {fold(column): column for column in columns}
        for name, kind in source.types.items():
            if fold(name) not in folded:
                raise ConfigError(
                    f"types names {shown(name)}, but there is no such column."
                    + (nearest(name, filter(str.isprintable, columns)) or " Remove it.")
                )
            self._types[name if name in columns else folded[fold(name)]] = kind

    def case(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """An empty cell is absent, but beside other inputs it stays, so that the app gets it."""
        case: dict[str, Any] = {}
        has_input = False
        for column, place in self._links:
            value, kind = row[column], self._types.get(column, "text")
            if value is None or (isinstance(value, str) and not value.strip()):
                if place[0] != "input":
                    continue
                value = value if kind == "text" else None
            else:
                has_input = has_input or place[0] == "input"
                if isinstance(value, str) and kind != "text":
                    value = _typed(value, kind, column, self._delimiter)
                elif isinstance(value, str) and column not in self._types and _trims(value, place):
                    value = value.strip()
            _put(case, place, value)
        if not has_input:
            raise ConfigError("the input is empty. Fill it in, or remove the row.")
        return case

    def _check_places(self) -> None:
        columns = {link.place: link.column for link in self._links}
        for column, place in self._links:
            if len(place) > MAX_DEPTH:
                raise ConfigError(f"the column {shown(column)} {TOO_DEEP}. Flatten it.")
            for length in range(1, len(place)):
                if other := columns.get(place[:length]):
                    raise ConfigError(
                        f"the columns {shown(other)} and {shown(column)} both fill "
                        f"{shown('.'.join(place[:length]))}. Rename or remove one."
                    )


class JsonLayout:
    """Makes cases from JSON rows whose keys the `dataset:` block maps."""

    def __init__(self, source: DatasetSource) -> None:
        self._links = declared_links(source)
        self._open_parts = [part for part in PARTS if getattr(source, part) is None]
        self.keys = [*self._open_parts]
        for column, _ in self._links:
            self.keys += [column, column.partition(".")[0]]
        self.never_found = {link.column for link in self._links}

    def case(self, row: dict[str, Any]) -> dict[str, Any]:
        case = {part: row[part] for part in self._open_parts if part in row}
        for column, place in self._links:
            value = row[column] if column in row else lookup(row, column)
            if value is not ABSENT:
                self.never_found.discard(column)
                _put(case, place, value)
            elif place[0] == "input":
                raise ConfigError(
                    f"the row has no {shown(column)}, which the dataset block names as input."
                    + (nearest(column, filter(str.isprintable, row)) or " Add it.")
                )
        return case


def _put(case: dict[str, Any], place: tuple[str, ...], value: Any) -> None:
    for key in place[:-1]:
        case = case.setdefault(key, {})
    case[place[-1]] = value


def _trims(cell: str, place: tuple[str, ...]) -> bool:
    """A space beside a label is a slip that nobody sees. In an input or a passage it is content."""
    return place[0] != "input" and "\n" not in cell


def _typed(cell: str, kind: CellType, column: str, delimiter: str) -> Any:
    try:
        if kind == "json":
            return from_json(cell.encode())
        if kind == "boolean":
            return parse_boolean(cell)
        number = parse_number(cell, delimiter)
        if kind == "integer" and number != int(number):
            raise ValueError(f"{shown(cell)} is not whole. Correct it, or declare a number.")
        return int(number) if kind == "integer" else number
    except NotJson as error:
        raise ConfigError(f"in column {shown(column)}, {error}. Correct the cell.") from None
    except ValueError as error:
        raise ConfigError(f"in column {shown(column)}, {error}") from None
