"""The rows that a `rows:` path picks out of a nested document."""

from collections.abc import Iterator
from typing import Any

from oloproof.datasets.rows import WantedColumns
from oloproof.errors import ConfigError, nearest
from oloproof.values.json import shown
from oloproof.values.paths import ABSENT, lookup


def nested_rows(document: Any, path: str, wanted: WantedColumns) -> Iterator[Any]:
    """A row also gets the keys that the dataset block names from the objects around it, as a
    question gets its paragraph. The nearest one counts."""
    keys = {name for column in wanted.required for name in (column, column.partition(".")[0])}
    parts = path.split(".")

    def walk(value: Any, depth: int, around: dict[str, Any]) -> Iterator[Any]:
        if depth == len(parts):
            for row in value if isinstance(value, list) else [value]:
                if isinstance(row, dict):
                    row.update({key: around[key] for key in around if key not in row})
                yield row
            return
        part = parts[depth]
        if part == "*" and isinstance(value, list | dict):
            for child in value.values() if isinstance(value, dict) else value:
                yield from walk(child, depth + 1, around)
            return
        if (child := lookup(value, part)) is ABSENT:
            raise _no_such_part(path, parts[:depth], part, value)
        if isinstance(value, dict):
            around = around | {key: value[key] for key in keys - {part} if key in value}
        yield from walk(child, depth + 1, around)

    return walk(document, 0, {})


def _no_such_part(path: str, above: list[str], part: str, value: Any) -> ConfigError:
    place = shown(".".join(above)) if above else "the top level"
    if isinstance(value, dict):
        fix = nearest(part, filter(str.isprintable, value)) or " Correct the path."
        return ConfigError(f"rows is {shown(path)}, but {place} has no {shown(part)}.{fix}")
    fix = "Write * for each of its items." if isinstance(value, list) else "Correct the path."
    return ConfigError(f"rows is {shown(path)}, but {place} is {shown(value)}. {fix}")
