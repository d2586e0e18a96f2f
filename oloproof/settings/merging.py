"""Merging the settings of a YAML file with those of a decorator."""

from typing import TypeVar

from msgspec import Struct, structs

S = TypeVar("S", bound=Struct)

STATED = "_stated_fields"
"""The key in a struct's `__dict__` under which conversion lists the fields that were written."""


def stated_fields(settings: Struct) -> set[str]:
    """The fields that were written out, even at their default, or that differ from it."""
    changed = {
        info.name
        for info in structs.fields(settings)
        if getattr(settings, info.name)
        != (info.default_factory() if callable(info.default_factory) else info.default)
    }
    return changed.union(getattr(settings, STATED, ()))


def merged(written: S, declared: S | None) -> S:
    """What a decorator `declared`, overridden by the fields that `written` states and no others.

    A nested section is merged in the same way. A list or a free mapping is replaced whole.
    """
    if declared is None:
        return written
    overrides = {}
    for name in stated_fields(written):
        value, under = getattr(written, name), getattr(declared, name)
        is_section = isinstance(value, Struct) and type(under) is type(value)
        overrides[name] = merged(value, under) if is_section else value
    return structs.replace(declared, **overrides)
