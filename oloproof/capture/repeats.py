"""Stores a request as slices of an earlier one, so that a conversation is not stored again at
each turn, nor a long system prompt for each case."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Part = str | tuple[int, int]

_ANCHOR = 48
"""The shortest stretch that is worth naming instead of storing."""
_PROBES = 8
_CANDIDATES = 8
_WORTH_QUOTING = 128
_WORTH_SHARING = 1024
"""Erasing a case leaves a gap in the requests that quote it, so a short saving is not taken."""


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


class EarlierRequest(NamedTuple):
    place: tuple[int, int]
    """Its unit, and its place among that unit's calls."""
    text: str


class RequestPacker:
    """Chooses for each request the earlier one to quote. Threads may share this."""

    def __init__(self) -> None:
        self._shared: deque[EarlierRequest] = deque(maxlen=_CANDIDATES)

    def pack(
        self, text: str, own: Sequence[EarlierRequest]
    ) -> tuple[tuple[Part, ...], tuple[int, int] | None]:
        """The parts, and the place of the request that they quote. `own` are the same case's."""
        if len(text) < _WORTH_QUOTING:
            return (text,), None
        others = list(self._shared) if len(text) >= _WORTH_SHARING else []
        probes = [text[len(text) * n // 5 :][:_ANCHOR] for n in range(1, 5)]

        def likeness(earlier: EarlierRequest) -> tuple[int, int]:
            return sum(probe in earlier.text for probe in probes), common_prefix(text, earlier.text)

        if candidates := [*own[: -_CANDIDATES - 1 : -1], *others]:
            best = max(candidates, key=likeness) if len(candidates) > 1 else candidates[0]
            parts = parts_of(text, best.text)
            saved = len(text) - sum(len(part) for part in parts if isinstance(part, str))
            if saved >= (_WORTH_SHARING if best in others else _WORTH_QUOTING):
                return parts, best.place
        return (text,), None

    def share(self, request: EarlierRequest) -> None:
        """Let other cases quote a request that is stored whole, and is on its way to the log."""
        if len(request.text) >= _WORTH_SHARING:
            self._shared.append(request)
