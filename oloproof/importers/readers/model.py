"""Imported results in one form, whichever tool wrote them."""

import re
from collections.abc import Container
from typing import Any, Literal

from msgspec import Struct

from oloproof.datasets.reading import content_id
from oloproof.errors import ConfigError
from oloproof.values.json import NotJson, shown, to_json

Value = bool | float | None


class Criterion(Struct, frozen=True):
    """A binary criterion's values are booleans. A score's `range` is None when it is unknown."""

    kind: Literal["binary", "score"]
    range: tuple[float, float] | None = None
    judge: str | None = None
    version: str | None = None


class Replicate(Struct):
    """One try at a case. A value of None is missing; a criterion with no key does not apply."""

    values: dict[str, Value]
    output: Any = None


class ScoredCase(Struct):
    """`input`, `expected` and each `output` are plain JSON, or None where the file has none.

    `grading` is how the tool was told to grade this case. Graded otherwise, it is another case.
    """

    replicates: list[Replicate]
    input: Any = None
    expected: Any = None
    grading: Any = None


class Scores(Struct):
    """One file's results. Every case has `replicates` entries, with the same keys in each.

    `complete` is false when the tool says that it stopped early. `notes` are for the user.
    """

    file: str
    tool: str
    criteria: dict[str, Criterion]
    cases: dict[str, ScoredCase]
    replicates: int = 1
    complete: bool = True
    notes: list[str] = []


class CriterionNames:
    """Turns a tool's metric names into criterion names: `Exact Match` is `exact_match`."""

    def __init__(self, file: str, *reserved: str) -> None:
        self._file = file
        self._reserved = reserved
        self._names: dict[str, str] = {}
        self._owners: dict[str, str] = {}

    def of(self, metric: str) -> str:
        if metric not in self._names:
            name = re.sub(r"[^a-z0-9_.-]+", "_", metric.lower()).strip("_.-")
            name = name or f"metric_{content_id(content(metric))[:6]}"
            if name in self._reserved or name.endswith(".score"):
                name += "_metric"
            if self._owners.setdefault(name, metric) != metric:
                raise ConfigError(
                    f"{self._file}: the metrics {shown(self._owners[name])} and {shown(metric)} "
                    f"would both be named '{name}'. Rename one."
                )
            self._names[metric] = name
        return self._names[metric]


def content(value: Any) -> Any:
    """An input or output as plain JSON. One that JSON cannot hold is dropped; its scores stay."""
    try:
        return to_json(value)[1]
    except NotJson:
        return None


def unused_id(base: str, taken: Container[str], copies: dict[str, int]) -> str:
    """`base`, or `base-2`, `base-3`... for further cases that nothing else tells apart."""
    case_id = base
    while case_id in taken:
        copies[base] = copies.get(base, 1) + 1
        case_id = f"{base}-{copies[base]}"
    return case_id


def level(scores: Scores) -> None:
    """Make missing whatever one replicate of a case has and another lacks, or never ran."""
    for case in scores.cases.values():
        case.replicates += [Replicate({}) for _ in range(scores.replicates - len(case.replicates))]
        names = dict.fromkeys(name for one in case.replicates for name in one.values)
        for replicate in case.replicates:
            replicate.values = names | replicate.values


def observed(scores: Scores, criterion: str) -> list[bool | float]:
    """Every value of a criterion that is not missing."""
    values = (
        one.values.get(criterion) for case in scores.cases.values() for one in case.replicates
    )
    return [value for value in values if value is not None]


def unit_range(scores: Scores, criterion: str) -> tuple[float, float] | None:
    """The range 0 to 1 that a tool documents, unless a custom metric has left it."""
    return (0.0, 1.0) if all(0 <= value <= 1 for value in observed(scores, criterion)) else None
