"""DeepEval's test run files.

The criteria are `pass` for the whole test case, and `NAME` and `NAME.score` for each metric.
DeepEval writes nothing of a test whose app raised, so a file never shows that it is whole.
"""

import re
from collections import Counter
from collections.abc import Iterator
from math import isfinite
from pathlib import Path
from typing import Any

from msgspec import Struct

from oloproof.datasets.ids import content_id
from oloproof.errors import ConfigError
from oloproof.importers.documents import shaped
from oloproof.importers.scores import (
    Criterion,
    CriterionNames,
    Replicate,
    ScoredCase,
    Scores,
    Value,
    content,
    level,
    unit_range,
    unused_id,
    usual_repeats,
)
from oloproof.values.json import shown
from oloproof_events.run import MAX_REPLICATES

# A name that only counts, as `test_case_3`, would mispair cases. A sentence, or pytest's
# `test_bot[PARAMETERS]`, may hold the case's content, which an id would take into every summary.
_NO_ID = re.compile(r"test_case_\d+$|[\[\s]")
_NUMBERED = re.compile(r"test_case_\d+$")
# `deepeval test run -r 10` makes `test_bot[3-10]` or `test_bot[PARAMETERS-3-10]` of the third.
_REPEAT = re.compile(r"[\[-]\d{1,9}-(\d{1,9})\]$")


class _MetricData(Struct, rename="camel"):
    name: str
    success: bool | None = None
    score: float | None = None
    threshold: float | None = None
    error: Any = None
    flaky: bool = False
    evaluation_model: str | None = None
    strict_mode: bool = False
    verbose_logs: str | None = None

    @property
    def rubric(self) -> list[str]:
        """What G-Eval was told to look for, which only its log records."""
        sections = (self.verbose_logs or "").split(" \n \n")[:3]
        if not sections[0].startswith("Criteria:\n"):
            return []
        # Given criteria, the model writes the evaluation steps afresh in each run.
        return sections if sections[0] == "Criteria:\nNone" else sections[::2]

    @property
    def verdict(self) -> bool | None:
        return self.success if self.error is None else None


class _ChatTurn(Struct):
    role: str | None = None
    content: Any = None


class _TestCase(Struct, rename="camel"):
    name: str | None = None
    input: Any = None
    actual_output: Any = None
    expected_output: Any = None
    expected_outcome: Any = None
    expected_tools: Any = None
    turns: list[_ChatTurn] | None = None
    success: bool | None = None
    metrics_data: list[_MetricData] | None = None


class _TestRun(Struct, rename="camel"):
    test_cases: list[_TestCase] = []
    conversational_test_cases: list[_TestCase] = []


def read_deepeval(path: Path, document: Any) -> Scores:
    """A test case may lack a metric because of its output, as with `--skip-on-missing-params`."""
    if isinstance(document, dict):
        document = document.get("testRunData", document)
    run = shaped(document, _TestRun, path.name, "DeepEval")
    tests = run.test_cases + run.conversational_test_cases
    scores = Scores(path.name, "deepeval", {"pass": Criterion("binary")}, {})
    names = CriterionNames(path.name, "pass")
    metrics: dict[str, list[_MetricData]] = {}
    for metric in (metric for test in tests for metric in test.metrics_data or []):
        metrics.setdefault(names.of(metric.name), []).append(metric)
    scores.optional = {f"{name}{suffix}" for name in metrics for suffix in ("", ".score")}
    tries = []
    for test in tests:
        values = _values(test, names, path.name)
        tries.append(_case(test, values or dict.fromkeys(["pass", *scores.optional])))
    _add_cases(scores, [test.name for test in tests], tries)
    parts = []
    for name, seen in metrics.items():
        judge = content(", ".join(sorted({m.evaluation_model or "" for m in seen} - {""}))) or None
        bars = sorted({f"{m.threshold:g}" for m in seen if m.threshold is not None})
        settings = ", ".join(_settings(seen)) or None
        threshold = f"threshold {', '.join(bars)}" if bars else None
        version = ", ".join(filter(None, [threshold, settings])) or None
        scores.criteria[name] = Criterion("binary", None, judge, version)
        score = f"{name}.score"
        scores.criteria[score] = Criterion("score", unit_range(scores, score), judge, settings)
        parts.append(" ".join(filter(None, [name, version, judge])))
    scores.criteria["pass"] = Criterion("binary", version="; ".join(sorted(parts)))
    return scores


def _values(test: _TestCase, names: CriterionNames, file: str) -> dict[str, Value]:
    if not test.metrics_data:
        return {}
    values: dict[str, Value] = {"pass": _verdict(test)}
    for metric in test.metrics_data:
        name = names.of(metric.name)
        if name in values:
            raise ConfigError(
                f"{file}: the test case {shown(test.name)} has two metrics named "
                f"{shown(metric.name)}. Give each its own name."
            )
        scored = metric.error is None and metric.score is not None and isfinite(metric.score)
        values[name], values[f"{name}.score"] = metric.verdict, metric.score if scored else None
    return values


def _settings(seen: list[_MetricData]) -> Iterator[str]:
    """What changes a metric's scores, besides its model."""
    if any(metric.strict_mode for metric in seen):
        yield "strict"
    if rubrics := {content_id(content(rubric)) for metric in seen if (rubric := metric.rubric)}:
        yield f"rubric {content_id(sorted(rubrics))}"


def _add_cases(scores: Scores, names: list[str | None], tries: list[ScoredCase]) -> None:
    """Tests with one name, input and expected output are the replicates of one case."""
    repeats = {match and int(match[1]) for match in (_REPEAT.search(n or "") for n in names)}
    declared = repeats.pop() if len(repeats) == 1 else None
    tests: dict[tuple[str, str], list[ScoredCase]] = {}
    for name, one in zip(names, tries, strict=True):
        name = "" if _NUMBERED.search(name or "") else content(name) or ""
        if declared:
            name = _REPEAT.sub(lambda end: "]" if end[0][0] == "-" else "", name)
        tests.setdefault((name, content_id([one.input, one.expected])), []).append(one)
    sizes = [len(same) for same in tests.values()]
    # Parameters alone can end like a repeat's number, but then no test occurs twice.
    if declared and max(sizes) > 1 and declared <= MAX_REPLICATES:
        scores.replicates = declared
    else:
        # Uneven repeats of named tests are tries that crashed. Unnamed ones are just copies.
        uneven = max((len(same) for (name, _), same in tests.items() if name), default=1)
        scores.replicates = usual_repeats(sizes) or uneven
    uses = Counter(name for name, _ in tests)
    copies: dict[str, int] = {}
    for (name, digest), same in tests.items():
        is_id = name and uses[name] == 1 and not _NO_ID.search(name)
        for start in range(0, len(same), scores.replicates):
            case, *others = same[start : start + scores.replicates]
            case.replicates += [other.replicates[0] for other in others]
            case.grading = case.grading or next((o.grading for o in others if o.grading), None)
            case.generated_id = not is_id
            scores.cases[unused_id(name if is_id else digest, scores.cases, copies)] = case
    level(scores)


def _verdict(test: _TestCase) -> bool | None:
    """DeepEval fails a case whose metric broke. That is missing, unless another metric failed."""
    verdicts = [metric.verdict for metric in test.metrics_data or [] if not metric.flaky]
    if not test.metrics_data or (None in verdicts and False not in verdicts):
        return None
    return test.success


def _case(test: _TestCase, values: dict[str, Value]) -> ScoredCase:
    metrics = sorted(test.metrics_data or [], key=lambda metric: metric.name)
    grading: list[Any] = [[metric.name, metric.threshold, metric.flaky] for metric in metrics]
    if grading and test.expected_tools:
        grading.append(test.expected_tools)
    asked, output, expected = test.input, test.actual_output, test.expected_output
    if test.turns:
        asked = [turn.content for turn in test.turns if turn.role == "user"]
        output, expected = test.turns, test.expected_outcome
    replicate = Replicate(values, content(output))
    return ScoredCase([replicate], content(asked), content(expected), content(grading) or None)
