"""Catching a misspelt key in a row's `expected`, which would silently exclude the row."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from oloproof.errors import ConfigError
from oloproof.values.json import shown
from oloproof.values.paths import ABSENT, lookup

_SHORTEST_WITH_TYPOS = 5
"""Shorter words that differ by a letter, such as `en` and `es`, are usually different words."""


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", normalize("NFKC", name).casefold())


def _one_slip_apart(one: str, other: str) -> bool:
    """A letter added, dropped, changed or swapped with its neighbour."""
    if max(len(one), len(other)) < _SHORTEST_WITH_TYPOS or not (one + other).isalpha():
        return False
    while one and one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    swapped = one[:2] == other[:2][::-1] and one[2:] == other[2:]
    return swapped or one[1:] in (other, other[1:]) or one == other[1:]


@lru_cache(maxsize=4096)
def is_near_miss(key: str, wanted: str) -> bool:
    ours, theirs = _words(wanted), _words(key)
    if ours and "".join(ours) == "".join(theirs):
        return True
    different = [pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
    return len(ours) == len(theirs) and len(different) == 1 and _one_slip_apart(*different[0])


def refuse_near_misses(expected: Any, paths: Iterable[str]) -> None:
    """`paths` are all that the evaluators read. A key that one of them reads is no misspelling."""
    for path in paths:
        if lookup(expected, path) is not ABSENT:
            continue
        parts = path.split(".")
        for depth, part in enumerate(parts):
            parent = lookup(expected, ".".join(parts[:depth]) or None)
            if not isinstance(parent, dict) or part in parent:
                continue
            for key in parent:
                written = ".".join([*parts[:depth], key])
                is_read = "." not in key and any(f"{p}.".startswith(f"{written}.") for p in paths)
                rest = ".".join(parts[depth:])
                if not is_read and (is_near_miss(key, part) or is_near_miss(key, rest)):
                    raise ConfigError(
                        f"`expected` has the key {shown(key)}, but an evaluator reads "
                        f"expected.{path}, and would leave this row out. Correct the spelling; or "
                        "if it means something else, give it a less similar name."
                    )
