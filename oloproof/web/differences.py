"""A JSON value as text for people, with the words marked where it differs from another."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq
from typing import Any

from msgspec import json

from oloproof.report.wording.text import abridged, printable_lines

Marked = list[str]
"""Stretches of text. The first is plain, the second marked, the third plain, and so on."""

Path = tuple[str | int, ...]

_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
_AMBIGUOUS = re.compile(r"|\s.*|.*\s|true|false|null|-?[0-9][0-9.eE+-]*", re.DOTALL)
_PLAIN_KEYS: dict[object, str] = {"$turns": "turns", "$goal": "goal"}
_INLINE = 60
_ALIKE = 0.4
"""Texts with a smaller share of words in common are marked as a whole."""
_MOST_TOKENS = 1500
"""Matching takes quadratic time, so a longer difference is marked as a whole."""


def _fits_a_line(value: Any) -> bool:
    """As JSON, and with no escape, which a search would not find."""
    encoded = json.encode(value)
    return len(encoded) <= _INLINE and b"\\" not in encoded


def _lines(value: Any, path: Path = (), label: str = "") -> Iterator[tuple[Path, str, str]]:
    """Each line's path, its indented label and its value, laid out much as YAML is."""
    nested = isinstance(value, list) and any(isinstance(one, dict | list | str) for one in value)
    is_laid_out = nested or (isinstance(value, dict) and bool(value))
    if not is_laid_out or (path and _fits_a_line(value)):
        # Text is quoted only where it could be taken for a number or hide a space.
        is_plain = isinstance(value, str) and not _AMBIGUOUS.fullmatch(value)
        yield path, label, value if is_plain else json.format(json.encode(value), indent=0).decode()
        return
    if label:
        yield (*path, ""), label, ""
    for key, child in enumerate(value) if nested else value.items():
        name = f"{key + 1}. " if nested else f"{_PLAIN_KEYS.get(key, key)}: "
        yield from _lines(child, (*path, key), "  " * len(path) + name)


def _shared_start(text: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, text, other)))


def _marked(text: str, other: str) -> Marked:
    if text == other:
        return [text]
    ours, theirs = _TOKEN.findall(text), _TOKEN.findall(other)
    if max(len(ours), len(theirs)) > _MOST_TOKENS:
        start = _shared_start(text, other)
        end = len(text) - _shared_start(text[start:][::-1], other[start:][::-1])
        return [text[:start], text[start:end], text[end:]]
    blocks = SequenceMatcher(None, ours, theirs).get_matching_blocks()
    shared = sum(len(token.strip()) for a, _, size in blocks for token in ours[a : a + size])
    if shared < _ALIKE * min(len("".join(one.split())) for one in (text, other)):
        return ["", text, ""]
    stretches, done = [""], 0
    for start, _, size in blocks:
        same = "".join(ours[start : start + size])
        if done < start and start + size < len(ours) and not any(map(str.isalnum, same)):
            continue  # a shared space or comma does not split a marked phrase
        if done < start:
            stretches += ["".join(ours[done:start]), ""]
        stretches[-1] += same
        done = start + size
    return stretches


def shown(value: Any, limit: int, *others: Any) -> Marked:
    """Marked against the first of `others`, if there is one, in the fields that both have."""
    theirs = {path: text for other in others[:1] for path, _, text in _lines(other)}
    stretches = [""]
    for number, (path, label, text) in enumerate(_lines(value)):
        first, *rest = _marked(text, theirs.get(path, text))
        stretches[-1] += "\n" * bool(number) + label + first
        stretches += rest
    if sum(map(len, stretches)) > limit:
        stretches = [abridged("".join(stretches), limit)]
    return list(map(printable_lines, stretches))


def preview(value: Any, limit: int = 140) -> str:
    """The start of a value, on one line."""
    words = ""
    for _, label, text in _lines(value):
        words += " · " * bool(words and not words.endswith(" ")) + label.lstrip() + text[:limit]
        if len(words) > limit:
            break
    return printable_lines(" ".join(words.split())[:limit])
