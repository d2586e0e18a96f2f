"""What every event has in common."""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import get_args

from oloproof_events.content import Ref
from oloproof_events.vocabulary import Record


class Event(Record, frozen=True, tag=True):
    """Named in the past tense. It names content only in top-level fields of type `Ref`."""


@cache
def ref_fields(kind: type[Event]) -> tuple[str, ...]:
    hints = {
        name: hint
        for base in reversed(kind.__mro__)
        for name, hint in getattr(base, "__annotations__", {}).items()
    }
    return tuple(name for name, hint in hints.items() if hint is Ref or Ref in get_args(hint))


class _Getters(dict[type[Event], Callable[[Event], tuple[Ref | None, ...]]]):
    def __missing__(self, kind: type[Event]) -> Callable[[Event], tuple[Ref | None, ...]]:
        names = ref_fields(kind)
        if len(names) > 1:
            self[kind] = attrgetter(*names)
        else:
            self[kind] = lambda event: (getattr(event, names[0]),) if names else ()
        return self[kind]


_GETTERS = _Getters()


def refs(*events: Event) -> list[Ref]:
    """All the content that the events name."""
    return [ref for event in events for ref in _GETTERS[type(event)](event) if ref is not None]
