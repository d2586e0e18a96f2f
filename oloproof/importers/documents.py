"""Other tools' JSON, which may hold a bare NaN and so needs the standard parser."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from oloproof.errors import ConfigError
from oloproof.files.text import read_text
from oloproof.values.json import TOO_DEEP

T = TypeVar("T")

MAX_MEGABYTES = 256


def read_document(path: Path) -> Any:
    """The file's one JSON value, or None if it holds several."""
    return parse(read_text(path, MAX_MEGABYTES), path.name)


def parse(text: str, name: str) -> Any:
    """The one JSON value in `text`, or None if more follow it."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return None
        raise ConfigError(
            f"{name}:{error.lineno}: the JSON is malformed: {error.msg.removesuffix(' at')}. "
            "Export it again (a table's name must end in .csv)."
        ) from None
    except RecursionError:
        raise ConfigError(f"{name}:1: the JSON {TOO_DEEP}. Flatten it.") from None
    except ValueError:
        raise ConfigError(f"{name}:1: a number has too many digits. Export it again.") from None


def shaped(value: Any, kind: type[T], where: str, tool: str) -> T:
    """The fields of `value` that `kind` declares, checked."""
    try:
        return msgspec.convert(value, kind)
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"{where}: this is not what {tool} writes: {error}. Export it again, or check --from."
        ) from None
