"""`NAME=VALUE` on a command line, read and written."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec import json

from oloproof.errors import ConfigError
from oloproof.settings.scalars import free_value
from oloproof.settings.yaml_tree import Bare, parse_yaml

_SYNTAX = ("[", "{", '"', "'")


def read_assignments(assignments: Iterable[str], option: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        name = name.strip()
        if not (name and equals):
            raise ConfigError(
                f"{option} {assignment}: write NAME=VALUE, as in {option} model=large."
            )
        if name in values:
            raise ConfigError(f"{option} gives `{name}` twice. Keep one.")
        try:
            values[name] = _value(text, f"{option} {name}")
        except ConfigError as error:
            raise ConfigError(f"{error} If it is text, write it as {name}='\"...\"'.") from None
    return values


def _value(text: str, place: str) -> Any:
    """As YAML reads a value. Only brackets and quotes are syntax, so `Answer: briefly` is text."""
    if text.lstrip().startswith(_SYNTAX):
        return free_value(parse_yaml(text, place), (place,))
    return free_value(Bare(text), (place,)) if text else text


def written_value(value: Any) -> str:
    """What `read_assignments` reads as this value."""
    is_bare = (
        isinstance(value, str) and value.isprintable() and not value.lstrip().startswith(_SYNTAX)
    )
    with suppress(ConfigError):
        if is_bare and _value(value, "") == value:
            return str(value)
    return json.encode(value).decode()
