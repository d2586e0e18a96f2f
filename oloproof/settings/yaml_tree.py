"""YAML as a tree that keeps each scalar as typed and knows the line of each entry.

The tree is built from the C parser's events. PyYAML's own composer recurses without a bound,
and its constructor drops duplicate keys and reads `no` as false.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from oloproof.errors import ConfigError, FieldPath
from oloproof.files.text import read_text
from oloproof.values.json import MAX_DEPTH, TOO_DEEP, shown

MAX_MEGABYTES = 5

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_STANDARD = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", f"{_STANDARD}str"}
_OTHER_TAGS = {_STANDARD + name for name in ("int", "float", "bool", "null", "map", "seq")}


class Bare(str):
    """A scalar written without quotes. What it means depends on the field that holds it."""

    __slots__ = ()


class YamlMapping(dict[str, Any]):
    """A YAML mapping, with the line of each key."""

    __slots__ = ("lines",)
    lines: dict[str, int]


class Items(list[Any]):
    """A YAML sequence, with the line of each item."""

    __slots__ = ("lines",)
    lines: list[int]


def read_yaml(path: Path, megabytes: int = MAX_MEGABYTES) -> Any:
    """The file's one document, made of `YamlMapping`, `Items`, `Bare` and `str`."""
    return parse_yaml(read_text(path, megabytes), path.name, megabytes)


def parse_yaml(text: str, name: str, megabytes: int = MAX_MEGABYTES) -> Any:
    try:
        return _Composer(text, name, megabytes).document()
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_syntax_message(error, text, name)) from None
    except yaml.reader.ReaderError as error:
        character = chr(error.character) if isinstance(error.character, int) else error.character
        line = text.count("\n", 0, max(text.find(character), 0)) + 1
        raise ConfigError(
            f"{name}:{line}: YAML does not allow the character {shown(character)}. Remove it."
        ) from None


def line_of(tree: Any, field: FieldPath) -> int:
    """The line of `field`, or of its nearest ancestor that the file has."""
    line = 1
    for part in field:
        try:
            line, tree = tree.lines[part], tree[part]
        except (AttributeError, LookupError, TypeError):
            break
    return line


def _syntax_message(error: yaml.MarkedYAMLError, text: str, name: str) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    cause = error.problem
    if "nesting depth" in str(cause):
        return f"{name}:{line}: the file {TOO_DEEP}. Flatten it."
    if error.context_mark and error.context_mark.line + 1 != line:
        cause = f"{cause} {error.context} that starts on line {error.context_mark.line + 1}"
    written = "".join(text.split("\n", line)[line - 1 : line])
    if "\t" in written[: len(written) - len(written.lstrip())]:
        fix = "Indent with spaces, not tabs."
    elif "\xa0" in written:
        fix = "Replace the no-break space on this line with an ordinary one."
    elif "escape" in str(error.problem) or "hexdecimal" in str(error.problem):
        fix = "Put text that holds a backslash in single quotes."
    else:
        fix = "Check the indentation, and quote text that holds ': ' or starts with a symbol."
    return f"{name}:{line}: this is not valid YAML: {cause}. {fix}"


class _Composer:
    def __init__(self, text: str, name: str, megabytes: int) -> None:
        self._megabytes = megabytes
        self._next: Callable[[], Any] = _Loader(text).get_event
        self._name = name
        self._size = len(text.encode())
        self._deepest = 0
        # For each anchor: its node, and the size and depth that an alias of it adds.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._end = 0

    def document(self) -> Any:
        documents = []
        self._next()
        while isinstance(start := self._next(), yaml.DocumentStartEvent):
            node = self._node(self._next(), 0)
            self._next()
            if node != "":
                documents.append(node)
            if len(documents) > 1:
                raise self._error(start, "a second YAML document starts here. Remove the '---'.")
        if not documents:
            raise ConfigError(f"{self._name}:1: the file is empty. Fill it in.")
        return documents[0]

    def _node(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.tag and event.tag not in _TEXT_TAGS and event.tag not in _OTHER_TAGS:
            tag = shown(event.tag.replace(_STANDARD, "!!"))
            raise self._error(event, f"the tag {tag} is not supported. Remove it, or quote it.")
        size, deepest, self._deepest = self._size, self._deepest, depth
        node: Any
        if kind is yaml.ScalarEvent:
            quoted = event.tag in _TEXT_TAGS if event.tag else event.style
            node = event.value if quoted else Bare(event.value)
            self._end = event.end_mark.index
        else:
            self._reach(event, depth + 1)
            is_mapping = kind is yaml.MappingStartEvent
            node = self._block(depth + 1) if is_mapping else self._items(depth + 1)
        if event.anchor:
            size = self._size - size + max(self._end - event.start_mark.index, 1)
            self._anchors[event.anchor] = node, size, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return node

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(
                event,
                f"{shown('*' + event.anchor)} names no anchor that ends above it. "
                "Define the anchor first, or quote the text.",
            )
        node, size, height = self._anchors[event.anchor]
        self._reach(event, depth + height)
        self._size += size
        self._end = event.end_mark.index
        if self._size > self._megabytes * 1024 * 1024:
            raise self._error(
                event,
                f"with its aliases expanded, the file is larger than the limit of "
                f"{self._megabytes} MB. Use fewer aliases.",
            )
        return node

    def _until(self, end: Any) -> Iterator[Any]:
        while type(event := self._next()) is not end:
            yield event
        self._end = event.end_mark.index

    def _items(self, depth: int) -> Items:
        items = Items()
        items.lines = []
        for event in self._until(yaml.SequenceEndEvent):
            items.lines.append(event.start_mark.line + 1)
            items.append(self._node(event, depth))
        return items

    def _block(self, depth: int) -> YamlMapping:
        block = YamlMapping()
        block.lines = {}
        written: dict[str, int] = {}
        for event in self._until(yaml.MappingEndEvent):
            key = self._node(event, depth)
            if not isinstance(key, str):
                raise self._error(event, "a key must be text. Quote text that starts with '{'.")
            if key in written:
                raise self._error(
                    event,
                    f"{shown(key)} is set twice, on lines {written[key]} and "
                    f"{event.start_mark.line + 1}. Keep one.",
                )
            written[key] = event.start_mark.line + 1
            value = self._node(self._next(), depth)
            if key == "<<" and type(key) is Bare:
                self._merge(block, value, event)
            else:
                block[str(key)], block.lines[key] = value, written[key]
        return block

    def _merge(self, block: YamlMapping, value: Any, event: Any) -> None:
        for other in value if isinstance(value, Items) else [value]:
            if not isinstance(other, YamlMapping):
                raise self._error(event, "'<<' merges mappings only. Write '<<: *anchor'.")
            for key in other:
                if key not in block:
                    block[key], block.lines[key] = other[key], other.lines[key]

    def _reach(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(event, f"the file {TOO_DEEP}. Flatten it.")
        self._deepest = max(self._deepest, depth)

    def _error(self, event: Any, message: str) -> ConfigError:
        return ConfigError(f"{self._name}:{event.start_mark.line + 1}: {message}")
