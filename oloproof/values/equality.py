"""When two JSON values are the same."""

from collections.abc import Hashable
from typing import Any


def same_value(one: Any, other: Any) -> bool:
    """Exact equality at any size and depth. 12.0 is 12, but true is not 1, nor false 0."""
    return bool(one == other) and _same_kinds(one, other)


def _same_kinds(one: Any, other: Any) -> bool:
    """Of two values that Python finds equal, and which therefore have the same shape."""
    if isinstance(one, dict):
        return all(_same_kinds(child, other[key]) for key, child in one.items())
    if isinstance(one, list | tuple):
        return all(map(_same_kinds, one, other))
    return (type(one) is bool) == (type(other) is bool)


def value_key(value: Any) -> Hashable:
    """Stands for a value in a set: two keys are equal just when `same_value` holds."""
    if isinstance(value, dict):
        return frozenset((key, value_key(child)) for key, child in value.items())
    if isinstance(value, list):
        return tuple(map(value_key, value))
    return (bool, value) if type(value) is bool else value
