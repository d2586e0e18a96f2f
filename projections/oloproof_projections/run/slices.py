"""The slices of a run: who belongs to each, and what each may be called."""

from array import array
from collections.abc import Iterable, Sequence

from msgspec import structs

from oloproof_events.results import Metric
from oloproof_events.run import SliceListed


class Slice:
    def __init__(self, number: int, name: str, event: SliceListed, value: object) -> None:
        self.number, self.dimension, self.key = number, event.dimension, event.key
        self.cases = array("I")
        self.is_public = event.public_value is not None or event.shared
        """Whether `scope` may be shown where no content is."""
        public = f"#{event.key[:6].hex()}" if event.public_value is None else event.public_value
        self.public_scope = f"slice/{name}={public}"
        """What events call it: a value that is content is replaced by its keyed digest."""
        self.scope = f"slice/{name}={value}" if isinstance(value, str) else self.public_scope


class Slices:
    def __init__(self, dimensions: Sequence[str]) -> None:
        self._dimensions = dimensions
        self.all: list[Slice] = []

    def add(self, event: SliceListed, value: object) -> None:
        self.all.append(Slice(len(self.all), self._dimensions[event.dimension], event, value))

    def join(self, case: int, numbers: Iterable[int]) -> None:
        for number in set(numbers):
            self.all[number].cases.append(case)

    def occupied(self) -> list[Slice]:
        """In an order that does not depend on which case came first."""
        return sorted((s for s in self.all if s.cases), key=lambda s: (s.dimension, s.public_scope))

    def named(self, metrics: Iterable[Metric]) -> list[Metric]:
        """The same metrics with each slice under its value, where that is at hand."""
        places = {s.public_scope: (s.dimension, s.scope) for s in self.all}
        placed = [(places.get(metric.scope, (-1, metric.scope)), metric) for metric in metrics]
        placed.sort(key=lambda pair: pair[0])
        return [structs.replace(metric, scope=scope) for (_, scope), metric in placed]
