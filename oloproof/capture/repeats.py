"""Stores a request as slices of an earlier one, so that a conversation is not stored again at
each turn, nor a long system prompt for each case."""

from collections.abc import Iterator

Part = str | tuple[int, int]

_ANCHOR = 48
"""The shortest stretch that is worth naming instead of storing."""
_PROBES = 8


def common_prefix(a: str, b: str) -> int:
    """Found by halving, so that the comparing is done in C."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        if a.startswith(b[low:middle], low):
            low = middle
        else:
            high = middle - 1
    return low


def parts_of(text: str, earlier: str) -> tuple[Part, ...]:
    return tuple(part for part in _parts(text, earlier, 0, depth=12) if part)


def stored_length(parts: tuple[Part, ...]) -> int:
    return sum(len(part) for part in parts if isinstance(part, str))


def _parts(text: str, earlier: str, offset: int, depth: int) -> Iterator[Part]:
    """Find one stretch of `earlier` in `text`, then do the same on either side of it."""
    last = len(earlier) - _ANCHOR
    if depth and last >= 0 and len(text) >= _ANCHOR:
        for probe in range(_PROBES + 1):
            old = last * probe // _PROBES
            new = text.find(earlier[old : old + _ANCHOR])
            if new >= 0:
                before = common_prefix(earlier[:old][::-1], text[:new][::-1])
                after = common_prefix(earlier[old:], text[new:])
                yield from _parts(text[: new - before], earlier[: old - before], offset, depth - 1)
                yield offset + old - before, offset + old + after
                rest = old + after
                yield from _parts(text[new + after :], earlier[rest:], offset + rest, depth - 1)
                return
    yield text
