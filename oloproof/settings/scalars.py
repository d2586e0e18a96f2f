"""What a single setting means, given the type of its field."""

import math
import numbers
import operator
import os
import re
from collections.abc import Mapping, Sized
from typing import Any

from msgspec import Meta

from oloproof.errors import ConfigError, FieldPath, nearest
from oloproof.settings.yaml_tree import Bare, Items, YamlMapping
from oloproof.values.json import NotJson, shown, to_json

_CONSTANTS = {
    spelling: value
    for word, value in (("true", True), ("false", False), ("null", None), ("~", None), ("", None))
    for spelling in (word, word.title(), word.upper())
}
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_JSON_NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_BOUNDS = (
    ("gt", operator.gt, "above"),
    ("ge", operator.ge, "at least"),
    ("lt", operator.lt, "below"),
    ("le", operator.le, "at most"),
)


def name_of(field: FieldPath) -> str:
    """A field as messages call it, such as `rules.0.min`."""
    return ".".join(shown(part).strip("'") for part in field) or "the top level"


def is_null(value: object) -> bool:
    """Whether the setting is None, or YAML's null or nothing at all."""
    return value is None or (type(value) is Bare and _CONSTANTS.get(value, False) is None)


def mismatch(value: object, wanted: str, field: FieldPath, fix: str = "") -> ConfigError:
    """The error for a value of the wrong kind."""
    given = "empty" if is_null(value) else shown(value)
    if type(value) is Bare and _JSON_NUMBER.fullmatch(value):
        given = given.strip("'")
    return ConfigError(f"{name_of(field)} is {given}, but must be {wanted}.{fix}", *field)


def free_value(value: Any, field: FieldPath) -> Any:
    """A value whose field takes any JSON.

    In YAML only true, false, null and numbers are typed, so `no`, `007` and dates stay text.
    """
    if type(value) is Bare:
        if _JSON_NUMBER.fullmatch(value):
            return number(value, field)
        return _CONSTANTS.get(value, str(value))
    if isinstance(value, YamlMapping):
        return {key: free_value(child, (*field, key)) for key, child in value.items()}
    if isinstance(value, Items):
        return [free_value(child, (*field, index)) for index, child in enumerate(value)]
    try:
        return to_json(value, name_of(field))[1]
    except NotJson as error:
        raise ConfigError(f"{error}.", *field) from None


def text(value: Any, field: FieldPath) -> str:
    """Text as it was typed. From Python, a path or a whole number will do."""
    if isinstance(value, os.PathLike) or type(value) is int:
        value = str(value)
    if not isinstance(value, str) or is_null(value):
        raise mismatch(value, "text", field, " Write it in quotes.")
    return str(free_value(str.__str__(value), field))


def switch(value: Any, field: FieldPath) -> bool:
    """True or false, also spelt yes, no, on and off."""
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.lower() in _SWITCHES:
        return _SWITCHES[value.lower()]
    raise mismatch(value, "true or false", field)


def number(value: Any, field: FieldPath) -> int | float:
    """A finite number. True and false are not numbers."""
    try:
        if isinstance(value, str | numbers.Real) and not isinstance(value, bool):
            spelt = str(value).strip()
            if math.isfinite(result := float(value)):
                return int(spelt) if spelt.lstrip("+-").isdigit() else result
    except (ValueError, OverflowError):
        pass
    fix = ""
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)? ?%", value):
        fix = f" Did you mean {float(value[:-1]) / 100:g}?"
    elif isinstance(value, str) and re.fullmatch(r"-?[0-9]+,[0-9]+", value):
        fix = " Write decimals with a point, and no thousands separator."
    raise mismatch(value, "a finite number", field, fix)


def whole_number(value: Any, field: FieldPath) -> int:
    """An integer, which may be spelt `8.0` or `1e3`."""
    result = number(value, field)
    if result != int(result):
        raise mismatch(value, "a whole number", field)
    return int(result)


def choice(value: Any, options: Mapping[str, Any], field: FieldPath) -> Any:
    """The option that `value` spells, in any letter case."""
    fix = ""
    if isinstance(value, str | int):
        spelt = str(value)
        if spelt in options:
            return options[spelt]
        for spelling, option in options.items():
            if spelling.casefold() == spelt.casefold():
                return option
        fix = nearest(spelt[:100], options)
    if fix and len(options) > 8:
        raise ConfigError(f"{name_of(field)} is {shown(value)}, which is unknown.{fix}", *field)
    wanted = ", ".join(options)
    raise mismatch(value, f"one of {wanted}" if len(options) > 1 else wanted, field, fix)


def check_constraints(value: Any, meta: Meta, field: FieldPath) -> None:
    """Enforce a field's `Meta` on its converted value."""
    if isinstance(value, int | float):
        bounds = [
            (holds(value, bound), f"{words} {bound}")
            for key, holds, words in _BOUNDS
            if (bound := getattr(meta, key)) is not None
        ]
        if meta.multiple_of is not None:
            bounds.append((value % meta.multiple_of == 0, f"a multiple of {meta.multiple_of}"))
        if not all(held for held, _ in bounds):
            wanted = " and ".join(words for _, words in bounds)
            raise mismatch(int(value) if value == int(value) else value, wanted, field)
    elif isinstance(value, Sized):
        unit = "characters" if isinstance(value, str) else "entries"
        name = name_of(field)
        if meta.min_length and not value:
            raise ConfigError(f"{name} is empty. Fill it in.", *field)
        if meta.min_length and len(value) < meta.min_length:
            raise ConfigError(f"{name} needs at least {meta.min_length} {unit}.", *field)
        if meta.max_length is not None and len(value) > meta.max_length:
            raise ConfigError(f"{name} takes at most {meta.max_length} {unit}.", *field)
        if meta.pattern and isinstance(value, str) and not re.search(meta.pattern, value):
            raise mismatch(value, f"text that matches {meta.pattern}", field)
