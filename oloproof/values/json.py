"""The boundary between Python values and JSON, and the limits on what crosses it."""

import json
import math
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from itertools import islice
from typing import Any

import msgspec

from oloproof.errors import OloproofError
from oloproof.values.objects import json_form

MAX_MEGABYTES = 64
MAX_BYTES = MAX_MEGABYTES * 1024 * 1024
MAX_DEPTH = 200
TOO_BIG = "is larger than the limit of 64 MB"
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"

# JSON this short can break neither limit, as each level takes two brackets.
_SHORT = 2 * MAX_DEPTH
# Python refuses to print an integer of more than 4,300 digits.
_MAX_INTEGER_BITS = 14_000

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


class JsonFault(Enum):
    SYNTAX = auto()
    DEPTH = auto()
    VALUE = auto()


class NotJson(OloproofError, ValueError):
    """A value that JSON cannot hold, bytes that are not JSON, or either past the limits."""

    def __init__(self, message: str, fault: JsonFault = JsonFault.VALUE) -> None:
        super().__init__(message)
        self.fault = fault


def to_json(value: object, root: str = "output") -> tuple[bytes, Any]:
    """The JSON bytes of `value` and a fresh, plain copy of it, with keys in their order.

    Other Python objects are converted by `json_form`. What has no JSON form (NaN, bytes, a set,
    two keys that would become one) raises `NotJson`, which names the place starting from `root`.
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
        raise _depth_error(root) from None
    except ValueError as error:
        raise _explained(data, root, error) from None
    if len(data) > _SHORT and _too_deep(data, value):
        raise _depth_error(root)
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


def listed_keys(keys: Iterable[str]) -> str:
    """The first of an object's keys, for a message."""
    return ", ".join(key if len(key) <= 60 else "..." for key in islice(keys, 20)) or "none"


def _explained(data: bytes, root: str, refusal: ValueError) -> NotJson:
    """Why msgspec refused `data`. The standard parser is slower, but says more."""
    try:
        _Walk("").plain(json.loads(data.decode()))
    except UnicodeDecodeError:
        return NotJson(f"{root} is not UTF-8 text")
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
        return NotJson(f"{root} is malformed: {cause}", JsonFault.SYNTAX)
    except RecursionError:
        return _depth_error(root)
    except NotJson as error:
        cause = str(error)
        cause = f"is not valid: {cause[1:]}" if cause.startswith(".") else cause.lstrip()
        return NotJson(f"{root} {cause}", error.fault)
    except ValueError:
        return NotJson(f"{root} holds a number with too many digits")
    return NotJson(f"{root} is not valid: {refusal}", JsonFault.SYNTAX)


def _depth_error(root: str) -> NotJson:
    return NotJson(f"{root} {TOO_DEEP}", JsonFault.DEPTH)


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
        content = value if type(value) in (list, tuple, dict) else self._form(value)
        if not isinstance(content, list | tuple | Mapping):
            return self.plain(content)
        if id(value) in self._parents:
            raise self._refusal("contains itself")
        if len(self._parents) >= MAX_DEPTH:
            raise _depth_error(self._root)
        if self._size + len(content) > MAX_BYTES // 2:
            raise NotJson(f"{self._root} {TOO_BIG}")
        self._parents.add(id(value))
        copy: Any
        if isinstance(content, Mapping):
            copy = {}
            for key, child in content.items():
                name = self._key(key)
                if name in copy:
                    raise self._refusal(f"has two keys that are both {shown(name)} in JSON")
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

    def _form(self, value: Any) -> Any:
        try:
            form = json_form(value)
        except ValueError as error:
            raise self._refusal(f"could not be converted: {error}") from None
        if form is NotImplemented:
            raise self._refusal(f"is {shown(value)}, which JSON cannot hold")
        return form

    def _key(self, key: object) -> str:
        name = self.plain(key)
        if name is None or isinstance(name, list | dict):
            raise self._refusal(f"has a key that is not text: {shown(key)}")
        return name if isinstance(name, str) else _encode(name).decode()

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
