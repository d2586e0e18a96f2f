"""Dotted paths into JSON values, such as `choices.0.text`."""

from enum import Enum
from typing import Any, Final


class Absent(Enum):
    """The type of `ABSENT`."""

    ABSENT = "absent"


ABSENT: Final = Absent.ABSENT


def lookup(value: Any, path: str | None) -> Any:
    """What `path` leads to, or `ABSENT`. No path is the whole value.

    A part is an object's key or, on a list, digits counting from 0. There are no negatives,
    wildcards or escapes. A key that holds null is found.
    """
    if path is None:
        return value
    if "." not in path and type(value) is dict:
        return value.get(path, ABSENT)
    for part in path.split("."):
        if isinstance(value, dict):
            value = value.get(part, ABSENT)
        elif isinstance(value, list) and part.isascii() and part.isdigit() and len(part) < 19:
            value = value[int(part)] if int(part) < len(value) else ABSENT
        else:
            return ABSENT
    return value


def select(value: Any, path: str) -> Any:
    """As `lookup`, but a part `*` gives the list of what the rest leads to in each item."""
    before, star, after = f".{path}.".partition(".*.")
    if not star:
        return lookup(value, path)
    items = lookup(value, before[1:] or None)
    if not isinstance(items, list | dict):
        return ABSENT
    items = list(items.values()) if isinstance(items, dict) else items
    if not after:
        return items
    selected = [each for item in items if (each := select(item, after[:-1])) is not ABSENT]
    if items and not selected:
        return ABSENT
    return [one for each in selected for one in each] if ".*." in f".{after}" else selected
