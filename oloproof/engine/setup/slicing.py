"""Gives each value of a slice its number in the run."""

import threading
from collections.abc import Callable, Sequence

from msgspec import json

from oloproof.config.slices import Dimension
from oloproof.evaluators.base import ExecutedCase
from oloproof.store.writer import Batch
from oloproof_events.content import Piece, keep_value
from oloproof_events.keys import ProjectKey
from oloproof_events.run import SliceListed


class SliceNumbers:
    def __init__(
        self, names: Sequence[str], dimensions: Sequence[Dimension], key: ProjectKey
    ) -> None:
        self.known: dict[tuple[int, str], int] = {}
        self.by_case = [(at, d.of_case) for at, d in enumerate(dimensions) if d.of_case]
        self._names, self._dimensions, self._key = names, dimensions, key
        self._lock = threading.Lock()

    def listed(self, dimension: int, value: str, *, shared: bool = False) -> Batch:
        self.known[dimension, value] = len(self.known)
        category = self._dimensions[dimension].category
        pieces: list[Piece] = []
        event = SliceListed(
            dimension=dimension,
            key=self._key.digest(json.encode([self._names[dimension], value])),
            value=keep_value(category, value, pieces) if category else None,
            public_value=None if category else value,
            shared=shared and category is not None,
        )
        return [event], pieces

    def of(self, case: ExecutedCase, save: Callable[[Batch], None]) -> tuple[int, ...]:
        """The slices that an execution puts a case in. New ones are saved in their own order."""
        numbers: tuple[int, ...] = ()
        for dimension, of_case in self.by_case:
            if (value := of_case(case)) is not None:
                with self._lock:
                    if (dimension, value) not in self.known:
                        save(self.listed(dimension, value))
                numbers += (self.known[dimension, value],)
        return numbers
