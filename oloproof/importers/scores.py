"""Imported results in one form, whichever tool wrote them."""

import re
from collections import Counter
from collections.abc import Collection, Container
from typing import Any, Literal

from msgspec import Struct

from oloproof.datasets.ids import content_id
from oloproof.errors import ConfigError
from oloproof.values.json import NotJson, shown, to_json

Value = bool | float | None

MAX_ABSENT = 1_000_000
"""The most results that a file may lack. Each takes memory, though no line of the file."""


class Criterion(Struct, frozen=True):
    """A binary criterion's values are booleans. A score's `range` is None when it is unknown.

    All of its fields make the evaluator's version, so adding one would change every version.
    """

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
    `generated_id` says that its id is a plain digest of its content, which no event may hold.
    """

    replicates: list[Replicate]
    input: Any = None
    expected: Any = None
    grading: Any = None
    generated_id: bool = False


class Scores(Struct):
    """One file's results. Every case has `replicates` entries, with the same keys in each."""

    file: str
    tool: str
    criteria: dict[str, Criterion]
    cases: dict[str, ScoredCase]
    replicates: int = 1
    complete: bool = True
    """False when the tool says that it stopped early."""
    counted: bool = False
    """Whether `cases` is known to be the whole suite, with those that have no result."""
    optional: set[str] = set()
    """The criteria that a case may lack because of its output, and not because of its test."""
    notes: list[str] = []
    """For the user."""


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
                    f"would both be named {shown(name)}. Rename one."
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


def usual_repeats(sizes: Collection[int]) -> int | None:
    """How often each test was run, given the number of results of each set of identical tests.

    A multiple means that a test is listed twice. None means that the sizes are uneven.
    """
    counts = Counter(sizes)
    usual = max(counts, key=lambda size: (counts[size], size), default=1)
    return None if any(size % usual for size in counts) else usual


def level(scores: Scores) -> None:
    """Make missing whatever one replicate of a case has and another lacks, or never ran."""
    for case in scores.cases.values():
        case.replicates += [Replicate({}) for _ in range(scores.replicates - len(case.replicates))]
        names = dict.fromkeys(name for one in case.replicates for name in one.values)
        for replicate in case.replicates:
            replicate.values = names | replicate.values


def unscored_case(scores: Scores) -> ScoredCase:
    """A case of the suite that the file does not hold."""
    return ScoredCase([Replicate(dict.fromkeys(scores.criteria)) for _ in range(scores.replicates)])


def observed(scores: Scores, criterion: str) -> list[bool | float]:
    """Every value of a criterion that is not missing."""
    values = (
        one.values.get(criterion) for case in scores.cases.values() for one in case.replicates
    )
    return [value for value in values if value is not None]


def unit_range(scores: Scores, criterion: str) -> tuple[float, float] | None:
    """The range 0 to 1 that a tool documents, unless a custom metric has left it."""
    return (0.0, 1.0) if all(0 <= value <= 1 for value in observed(scores, criterion)) else None
