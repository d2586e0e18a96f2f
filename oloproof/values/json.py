"""The boundary between Python values and JSON, and the limits on what crosses it."""

import dataclasses
import json
import math
from collections.abc import Mapping
from enum import Enum
from typing import Any

import msgspec

from oloproof.errors import OloproofError

MAX_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 200
TOO_BIG = "is larger than the limit of 64 MB"
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"

# JSON this short can break neither limit, as each level takes two brackets.
_SHORT = 2 * MAX_DEPTH
# Python refuses to print an integer of more than 4,300 digits.
_MAX_INTEGER_BITS = 14_000

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


class NotJson(OloproofError, ValueError):
    """A value that JSON cannot hold, bytes that are not JSON, or either past the limits."""


def to_json(value: object, root: str = "output") -> tuple[bytes, Any]:
    """The JSON bytes of `value` and a fresh, plain copy of it, with keys in their order.

    Tuples, arrays, enums, dataclasses, structs and pydantic models are converted. Whatever would
    come back changed (a set, a date, NaN, a key that is not text) raises `NotJson`, which names
    the place starting from `root`.
    """
    try:
        data = _encode(value)
        if len(data) <= MAX_BYTES:
            copy = _decode(data)
            if copy == value and (len(data) <= _SHORT or not _too_deep(data, copy)):
                return data, copy
    except Exception:  # The walk below converts the value or names the fault.
        pass
    copy = _Walk(root).plain(value)
    data = _encode(copy)
    if len(data) > MAX_BYTES:
        raise NotJson(f"{root} {TOO_BIG}")
    return data, copy


def from_json(data: bytes, root: str = "the JSON") -> Any:
    """Decode untrusted UTF-8 JSON within the limits. `root` names it in a `NotJson`."""
    if len(data) > MAX_BYTES:
        raise NotJson(f"{root} {TOO_BIG}")
    try:
        value = _decode(data)
    except RecursionError:
        raise NotJson(f"{root} {TOO_DEEP}") from None
    except ValueError as error:
        raise NotJson(f"{root} {_fault(data) or f'is not valid: {error}'}") from None
    if len(data) > _SHORT and _too_deep(data, value):
        raise NotJson(f"{root} {TOO_DEEP}")
    return value


def shown(value: object) -> str:
    """A short, one-line form of a user's value for a message, with controls escaped."""
    if isinstance(value, str):
        return repr(value if len(value) <= 60 else f"{value[:57]}...")
    if value is None or isinstance(value, bool | float):
        return json.dumps(value)
    if isinstance(value, int):
        return str(value) if value.bit_length() < 200 else "a very large number"
    if isinstance(value, Mapping):
        return "a mapping"
    return "a list" if isinstance(value, list | tuple) else f"a Python {type(value).__name__}"


def _fault(data: bytes) -> str | None:
    """Why msgspec refused `data`. The standard parser is slower, but says more."""
    try:
        _Walk("").plain(json.loads(data.decode()))
    except UnicodeDecodeError:
        return "is not UTF-8 text"
    except json.JSONDecodeError as error:
        return f"is malformed: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except RecursionError:
        return TOO_DEEP
    except NotJson as error:
        cause = str(error)
        return f"is not valid: {cause[1:]}" if cause.startswith(".") else cause.lstrip()
    except ValueError:
        return "holds a number with too many digits"
    return None


def _too_deep(data: bytes, value: Any) -> bool:
    if data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return False
    level = [value] if type(value) in (dict, list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


class _Walk:
    """The slow, exact conversion, which knows where it is."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._place: list[str | int] = []
        self._parents: set[int] = set()
        self._size = 0

    def plain(self, value: Any) -> Any:
        self._size += 1
        if value is None or value is True or value is False:
            return value
        if isinstance(value, Enum):
            return self.plain(value.value)
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, int):
            if value.bit_length() > _MAX_INTEGER_BITS:
                raise self._refusal("is a number with too many digits")
            return int(value)
        if isinstance(value, float):
            if not math.isfinite(value):
                raise self._refusal(f"is {shown(value)}, which JSON cannot hold")
            return float(value)
        content = value if isinstance(value, list | tuple | Mapping) else self._content(value)
        if not isinstance(content, list | tuple | Mapping):
            return self.plain(content)
        if id(value) in self._parents:
            raise self._refusal("contains itself")
        if len(self._parents) >= MAX_DEPTH:
            raise NotJson(f"{self._root} {TOO_DEEP}")
        if self._size + len(content) > MAX_BYTES // 2:
            raise NotJson(f"{self._root} {TOO_BIG}")
        self._parents.add(id(value))
        copy: Any
        if isinstance(content, Mapping):
            copy = {}
            for key, child in content.items():
                name = self._key(key)
                self._place.append(name)
                copy[name] = self.plain(child)
                self._place.pop()
        else:
            copy = []
            for index, child in enumerate(content):
                self._place.append(index)
                copy.append(self.plain(child))
                self._place.pop()
        self._parents.remove(id(value))
        return copy

    def _content(self, value: Any) -> Any:
        """What an array or a record object holds, recognised without importing its library."""
        kind = type(value)
        if isinstance(value, msgspec.Struct):
            names = zip(value.__struct_encode_fields__, value.__struct_fields__, strict=True)
            config = value.__struct_config__
            tag = {config.tag_field: config.tag} if config.tag_field else {}
            fields = ((key, getattr(value, name)) for key, name in names)
            return tag | {key: child for key, child in fields if child is not msgspec.UNSET}
        if dataclasses.is_dataclass(kind):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
        content = value
        if hasattr(kind, "model_dump"):
            try:
                content = value.model_dump()
            except ValueError as error:
                raise self._refusal(f"could not be converted: {error}") from None
        # NumPy turns some dates and durations into bare integers.
        elif hasattr(kind, "tolist") and getattr(getattr(value, "dtype", 0), "kind", 0) not in (
            "m",
            "M",
        ):
            content = value.tolist()
        if type(content) is kind:
            raise self._refusal(f"is {shown(value)}, which JSON cannot hold")
        return content

    def _key(self, key: object) -> str:
        if not isinstance(key, str):
            raise self._refusal(f"has a key that is not text: {shown(key)}")
        return self._text(key)

    def _text(self, text: str) -> str:
        self._size += len(text) // 2
        if self._size > MAX_BYTES // 2:
            raise NotJson(f"{self._root} {TOO_BIG}")
        try:
            return str.encode(text).decode()
        except UnicodeEncodeError:
            raise self._refusal("holds half of a surrogate pair, which is not text") from None

    def _refusal(self, cause: str) -> NotJson:
        parts = (shown(part).strip("'") for part in self._place)
        return NotJson(f"{'.'.join((self._root, *parts))} {cause}")
