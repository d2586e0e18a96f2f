"""Which columns or keys of a user's file make each part of a case, in any format."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from oloproof.datasets.cells import parse_boolean, parse_integer, parse_number
from oloproof.datasets.rows import UnusableCell
from oloproof.datasets.source import PARTS, CellType, DatasetSource
from oloproof.datasets.tables import fold
from oloproof.errors import ConfigError, nearest
from oloproof.values.json import MAX_DEPTH, TOO_DEEP, NotJson, from_json, shown
from oloproof.values.paths import ABSENT, select
from oloproof_events.case import GOAL, TURNS
from oloproof_events.media import FILE

_NESTING_PARTS = ("input", "expected", "metadata", "output")
_PANDAS_GAPS = {"nan", "NaN", "<NA>", "NaT"}
# What other tools call the reference answer. Ignoring it would leave every case without one.
_OTHER_EXPECTED = {
    f"expected{word}" for word in ("output", "answer", "response", "result", "label")
}


class Link(NamedTuple):
    """A column's value goes to `place` in the case, such as `("input", "question")`."""

    column: str
    place: tuple[str, ...]


def declared_links(source: DatasetSource, parts: Collection[str]) -> list[Link]:
    """The links that the `dataset:` block spells out."""
    said = (source.turns, TURNS), (source.goal, GOAL)
    links = [Link(column, ("input", key)) for column, key in said if column]
    for part in parts:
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


class Layout:
    """Makes cases from the rows of one file. Its errors leave the place to the caller.

    `columns` is the header of a table. Without one, each row is JSON with keys of its own.
    """

    def __init__(
        self,
        source: DatasetSource,
        parts: Collection[str],
        columns: list[str] | None = None,
        delimiter: str = ",",
    ) -> None:
        self._delimiter = delimiter
        self._is_table = columns is not None
        self._links = declared_links(source, parts)
        self.never_found = {link.column for link in self._links}
        open_parts = [part for part in parts if getattr(source, part) is None]
        if source.has_conversations:
            open_parts.remove("input")
        named = [name for column in self.never_found for name in (column, column.partition(".")[0])]
        self.keys = [*open_parts, *named]
        """The keys of a row that are read."""
        self._types: dict[str, CellType] = {}
        if columns is None:
            self._links = [Link(part, (part,)) for part in open_parts] + self._links
        else:
            self._link_header(columns, open_parts, named)
        self._check_output()
        self._types |= self._by_column("types", source.types, columns)
        self._separators = self._by_column("split", source.split, columns)
        self._declared_inputs = self.never_found & self._columns_of("input")

    def _link_header(self, columns: list[str], open_parts: list[str], named: list[str]) -> None:
        others = []
        for column in columns:
            part, dot, rest = column.partition(".")
            if part in open_parts and (not dot or part in _NESTING_PARTS):
                keys = [] if not dot else [rest] if part == "metadata" else rest.split(".")
                self._links.append(Link(column, (part, *keys)))
            elif column not in named:
                others.append(column)
        check_names(others + [link.place[0] for link in self._links], open_parts)
        self._check_places()
        self._types = {link.column: "json" for link in self._links if link.place == ("metadata",)}

    def _by_column(
        self, option: str, given: Mapping[str, Any], columns: list[str] | None
    ) -> dict[str, Any]:
        """An option's entries, under the names that the columns have."""
        names = [*(columns or ()), *(link.column for link in self._links)]
        spelt = {fold(name): name for name in names} | {name: name for name in names}
        entries = {}
        for name, value in given.items():
            if (column := spelt.get(name) or spelt.get(fold(name))) is None:
                raise ConfigError(
                    f"{option} names {shown(name)}, but no such column is read."
                    + (nearest(name, filter(str.isprintable, names)) or " Remove it.")
                )
            entries[column] = value
        return entries

    def _columns_of(self, part: str) -> set[str]:
        return {link.column for link in self._links if link.place[0] == part}

    def _check_output(self) -> None:
        for column in self._columns_of("output") & self._columns_of("expected"):
            raise ConfigError(
                f"{shown(column)} would be both the output and what is expected of it. Name the "
                "column that holds the system's answers: dataset: {output: COLUMN}"
            )

    def case(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """A table's empty cell is absent, but beside other inputs it stays for the app to get."""
        case: dict[str, Any] = {}
        has_input = not self._is_table
        for column, place in self._links:
            value = row[column] if column in row else select(row, column)
            if value is ABSENT:
                if column in self._declared_inputs:
                    raise ConfigError(
                        f"the row has no {shown(column)}, which the dataset block names as input."
                        + (nearest(column, filter(str.isprintable, row)) or " Add it.")
                    )
                continue
            if self.never_found:
                self.never_found.discard(column)
            is_gap = value is None and self._is_table
            if isinstance(value, str):
                value, is_gap = self._cell(value, column, place)
            if place[0] == "input":
                has_input = has_input or not is_gap
            elif is_gap:
                continue
            _put(case, place, value)
        if not has_input:
            raise ConfigError("the input is empty. Fill it in, or remove the row.")
        return case

    def _cell(self, text: str, column: str, place: tuple[str, ...]) -> tuple[Any, bool]:
        """The value of a cell of text, and whether it is empty."""
        if type(text) is UnusableCell:
            raise ConfigError(f"in column {shown(column)}, {text}")
        kind, separator = self._types.get(column), self._separators.get(column)
        trimmed = text.strip()
        if kind not in (None, "text") and (not trimmed or trimmed in _PANDAS_GAPS):
            return None, True
        if separator:
            items = [item for part in text.split(separator) if (item := part.strip())]
            return [_typed(item, kind, column, self._delimiter) for item in items], not items
        if kind:
            return _typed(text, kind, column, self._delimiter), self._is_table and not trimmed
        if not self._is_table:
            return text, False
        return trimmed if _trims(text, place) else text, not trimmed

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


def _put(case: dict[str, Any], place: tuple[str, ...], value: Any) -> None:
    for key in place[:-1]:
        case = case.setdefault(key, {})
    case[place[-1]] = value


def _trims(cell: str, place: tuple[str, ...]) -> bool:
    """A space beside a label is a slip that nobody sees. Elsewhere it is content."""
    return place[0] not in ("input", "output") and "\n" not in cell


def _typed(cell: str, kind: CellType | None, column: str, delimiter: str) -> Any:
    if kind in (None, "text"):
        return cell
    if kind == "file":
        return {FILE: cell.strip()}
    try:
        if kind == "json":
            return from_json(cell.encode())
        if kind == "boolean":
            return parse_boolean(cell)
        return (parse_integer if kind == "integer" else parse_number)(cell, delimiter)
    except NotJson as error:
        raise ConfigError(f"in column {shown(column)}, {error}. Correct the cell.") from None
    except ValueError as error:
        raise ConfigError(f"in column {shown(column)}, {error}") from None
