"""DeepEval's test run files.

The criteria are `pass` for the whole test case, and `NAME` and `NAME.score` for each metric.
"""

import re
from collections import Counter
from math import isfinite
from pathlib import Path
from typing import Any

from msgspec import Struct

from oloproof.datasets.reading import content_id
from oloproof.errors import ConfigError
from oloproof.importers.readers.documents import shaped
from oloproof.importers.readers.model import (
    Criterion,
    CriterionNames,
    Replicate,
    ScoredCase,
    Scores,
    Value,
    content,
    unit_range,
    unused_id,
)
from oloproof.values.json import shown

# A name that only counts, as `test_case_3`, would mispair cases. A sentence, or pytest's
# `test_bot[PARAMETERS]`, may hold the case's content, which an id would take into every summary.
_NO_ID = re.compile(r"test_case_\d+$|[\[\s]")


class _Metric(Struct, rename="camel"):
    name: str
    success: bool | None = None
    score: float | None = None
    threshold: float | None = None
    error: Any = None
    flaky: bool = False
    evaluation_model: str | None = None

    @property
    def verdict(self) -> bool | None:
        return self.success if self.error is None else None


class _Turn(Struct):
    role: str | None = None
    content: Any = None


class _TestCase(Struct, rename="camel"):
    name: str | None = None
    input: Any = None
    actual_output: Any = None
    expected_output: Any = None
    expected_outcome: Any = None
    turns: list[_Turn] | None = None
    success: bool | None = None
    metrics_data: list[_Metric] | None = None


class _Run(Struct, rename="camel"):
    test_cases: list[_TestCase] = []
    conversational_test_cases: list[_TestCase] = []


def read_deepeval(path: Path, document: Any) -> Scores:
    """A metric that a test case does not list does not apply to it."""
    if isinstance(document, dict):
        document = document.get("testRunData", document)
    run = shaped(document, _Run, path.name, "DeepEval")
    tests = run.test_cases + run.conversational_test_cases
    scores = Scores(path.name, "deepeval", {"pass": Criterion("binary")}, {})
    names = CriterionNames(path.name, "pass")
    metrics: dict[str, list[_Metric]] = {}
    uses = Counter(test.name for test in tests)
    copies: dict[str, int] = {}
    for test in tests:
        values: dict[str, Value] = {"pass": _verdict(test)}
        for metric in test.metrics_data or []:
            name = names.of(metric.name)
            if name in values:
                raise ConfigError(
                    f"{path.name}: the test case {shown(test.name)} has two metrics named "
                    f"{shown(metric.name)}. Give each its own name."
                )
            metrics.setdefault(name, []).append(metric)
            scored = metric.error is None and metric.score is not None and isfinite(metric.score)
            values[name], values[f"{name}.score"] = metric.verdict, metric.score if scored else None
        case = _case(test, values)
        graded = sorted(test.metrics_data or [], key=lambda metric: metric.name)
        case.grading = content([[m.name, m.threshold, m.flaky] for m in graded]) or None
        named = content(test.name) if uses[test.name] == 1 else None
        if not named or _NO_ID.search(named):
            named = content_id([case.input, case.expected])
        scores.cases[unused_id(named, scores.cases, copies)] = case
    parts = []
    for name, seen in metrics.items():
        judge = content(", ".join(sorted({m.evaluation_model or "" for m in seen} - {""}))) or None
        bars = sorted({f"{m.threshold:g}" for m in seen if m.threshold is not None})
        version = f"threshold {', '.join(bars)}" if bars else None
        scores.criteria[name] = Criterion("binary", None, judge, version)
        score = f"{name}.score"
        scores.criteria[score] = Criterion("score", unit_range(scores, score), judge)
        parts.append(" ".join(filter(None, [name, version, judge])))
    scores.criteria["pass"] = Criterion("binary", version="; ".join(sorted(parts)))
    for test, case in zip(tests, scores.cases.values(), strict=True):
        if not test.metrics_data:
            case.replicates[0].values = dict.fromkeys(scores.criteria)
    return scores


def _verdict(test: _TestCase) -> bool | None:
    """DeepEval fails a case whose metric broke. That is missing, unless another metric failed."""
    verdicts = [metric.verdict for metric in test.metrics_data or [] if not metric.flaky]
    if not test.metrics_data or (None in verdicts and False not in verdicts):
        return None
    return test.success


def _case(test: _TestCase, values: dict[str, Value]) -> ScoredCase:
    if not test.turns:
        replicate = Replicate(values, content(test.actual_output))
        return ScoredCase([replicate], content(test.input), content(test.expected_output))
    asked = [turn.content for turn in test.turns if turn.role == "user"]
    replicate = Replicate(values, content(test.turns))
    return ScoredCase([replicate], content(asked), content(test.expected_outcome))
