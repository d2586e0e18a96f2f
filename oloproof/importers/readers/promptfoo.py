"""promptfoo's JSON and JSONL output.

The criteria are `pass` and `score` for the whole test, and `NAME` and `NAME.score` for each
named metric. A failed assertion also fills `error`, so only `failureReason` marks a failed call.
"""

from collections import Counter
from collections.abc import Iterator
from math import isfinite
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from oloproof.datasets.json_rows import read_json_rows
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
    level,
    unit_range,
    unused_id,
)
from oloproof.values.json import shown

_CALL_FAILED = 2


class _Grader(Struct, rename="camel"):
    provider: Any = None
    rubric_prompt: Any = None


class _Assertion(_Grader):
    type: str | None = None
    value: Any = None
    metric: str | None = None
    threshold: Any = None
    weight: Any = None
    config: Any = None
    transform: Any = None
    context_transform: Any = None
    members: "list[_Assertion]" = field(name="assert", default_factory=list)


class _Marks(Struct, rename="camel"):
    grader_error: bool = False
    assertion_set: _Assertion | None = None


class _Grading(Struct, rename="camel"):
    passed: bool = field(name="pass")
    assertion: _Assertion | None = None
    metadata: _Marks | None = None
    component_results: "list[_Grading] | None" = None


class _Test(Struct, rename="camel"):
    vars: dict[str, Any] | None = None
    description: Any = None
    threshold: Any = None
    assertions: list[_Assertion] | None = field(name="assert", default=None)
    options: _Grader | None = None
    assert_scoring_function: Any = None

    @property
    def grading(self) -> Any:
        grader = self.options or _Grader()
        return content([self.assertions, self.threshold, grader, self.assert_scoring_function])


class _Labelled(Struct):
    id: str | None = None
    label: str | None = None


class _Response(Struct):
    output: Any = None


class _Result(Struct, rename="camel"):
    success: bool
    test_case: _Test
    test_idx: int
    prompt_idx: int = 0
    provider: _Labelled | None = None
    prompt: _Labelled | None = None
    score: float | None = None
    named_scores: dict[str, float | None] | None = None
    error: Any = None
    failure_reason: int | None = None
    grading_result: _Grading | None = None
    response: _Response | None = None


class _Summary(Struct):
    results: list[_Result]


class _ResultFile(Struct):
    results: _Summary


def read_promptfoo(path: Path, document: Any, select: str | None) -> Scores:
    """`select` picks one prompt and provider of several, by number or by either's label."""
    if isinstance(document, dict) and "results" in document:
        results = shaped(document, _ResultFile, path.name, "promptfoo").results.results
    else:
        rows = read_json_rows(path)
        results = [shaped(row, _Result, f"{path.name}:{line}", "promptfoo") for line, row in rows]
    # Nothing but its content names a test, and --repeat writes each one several times.
    tests: dict[tuple[str, str], list[_Result]] = {}
    for result in sorted(_selected(results, select, path.name), key=lambda r: r.test_idx):
        test = result.test_case
        name = content_id(content([_variables(test), test.description]))
        tests.setdefault((name, content_id(test.grading)), []).append(result)
    sizes = Counter(map(len, tests.values()))
    repeats = max(sizes, key=lambda size: (sizes[size], size), default=1)
    scores = Scores(path.name, "promptfoo", {}, {}, repeats)
    names = CriterionNames(path.name, "pass", "score")
    copies: dict[str, int] = {}
    for (name, _), same in tests.items():
        for start in range(0, len(same), repeats):
            replicates = [_replicate(result, names) for result in same[start : start + repeats]]
            test = same[0].test_case
            case = ScoredCase(replicates, content(_variables(test)), grading=test.grading)
            scores.cases[unused_id(name, scores.cases, copies)] = case
    level(scores)
    for name in dict.fromkeys(
        n for case in scores.cases.values() for n in case.replicates[0].values
    ):
        is_score = name == "score" or name.endswith(".score")
        scores.criteria[name] = (
            Criterion("score", unit_range(scores, name)) if is_score else Criterion("binary")
        )
    if copies:
        scores.notes.append(
            f"{path.name}: some tests have the same vars and description. Each counts as a case, "
            "and they are paired by their order."
        )
    return scores


def _selected(results: list[_Result], select: str | None, file: str) -> list[_Result]:
    labels: dict[int, list[str]] = {}
    for result in results:
        provider, prompt = result.provider or _Labelled(), result.prompt or _Labelled()
        labels.setdefault(
            result.prompt_idx, [provider.label or provider.id or "", prompt.label or ""]
        )
    chosen = [i for i, names in labels.items() if select in (None, str(i + 1), *names)]
    if labels and len(chosen) != 1:
        options = "; ".join(
            f"{index + 1} is {shown(provider)} with {shown(prompt)}"
            for index, (provider, prompt) in sorted(labels.items())[:20]
        )
        raise ConfigError(
            f"{file}: a run is one provider with one prompt, and here {options}. "
            "Choose one by its number with --select."
        )
    return [result for result in results if result.prompt_idx == chosen[0]]


def _variables(test: _Test) -> dict[str, Any]:
    """The test's vars, less those that promptfoo adds as it runs."""
    pairs = (test.vars or {}).items()
    return {
        k: v for k, v in pairs if not k.startswith("__") and k not in ("_conversation", "sessionId")
    }


def _replicate(result: _Result, names: CriterionNames) -> Replicate:
    values: dict[str, Value] = {"pass": None, "score": None}
    output = content(result.response.output) if result.response else None
    grading = result.grading_result
    if result.failure_reason == _CALL_FAILED or (grading is None and result.error):
        for metric in _declared_metrics(result.test_case.assertions or []):
            values[names.of(metric)] = values[f"{names.of(metric)}.score"] = None
        return Replicate(values, output)
    parts = list(_parts(grading)) if grading else []
    weighed = result.test_case.threshold is not None
    if grading is None or _verdict(grading, weighed) is not None:
        values["pass"] = result.success
    values["score"] = _score(result.score, parts)
    metrics: dict[str, list[_Grading]] = {}
    for part in parts:
        assertion = _assertion_of(part)
        if assertion.metric:
            metrics.setdefault(assertion.metric, []).append(part)
    for metric, graded in metrics.items():
        verdicts = [_verdict(part, _assertion_of(part).threshold is not None) for part in graded]
        name = names.of(metric)
        values[name] = False if False in verdicts else None if None in verdicts else True
        inner = [inner for part in graded for inner in _parts(part)]
        values[f"{name}.score"] = _score((result.named_scores or {}).get(metric), inner)
    return Replicate(values, output)


def _declared_metrics(assertions: list[_Assertion]) -> Iterator[str]:
    for assertion in assertions:
        if assertion.metric:
            yield assertion.metric
        yield from _declared_metrics(assertion.members)


def _assertion_of(grading: _Grading) -> _Assertion:
    group = grading.metadata.assertion_set if grading.metadata else None
    return grading.assertion or group or _Assertion()


def _parts(grading: _Grading) -> Iterator[_Grading]:
    yield grading
    for part in grading.component_results or []:
        yield from _parts(part)


def _grader_failed(grading: _Grading) -> bool:
    return grading.metadata is not None and grading.metadata.grader_error


def _verdict(grading: _Grading, weighed: bool) -> bool | None:
    """None when a grader's own failure decided it. `weighed` means that a threshold decides."""
    if not any(map(_grader_failed, _parts(grading))):
        return grading.passed
    # promptfoo lists the members of a set both inside it and beside it.
    parts = list(grading.component_results or [])
    for member in [member for part in parts for member in part.component_results or []]:
        if member in parts:
            parts.remove(member)
    verdicts = (_verdict(part, _assertion_of(part).threshold is not None) for part in parts)
    return False if not grading.passed and not weighed and False in verdicts else None


def _score(score: float | None, parts: list[_Grading]) -> float | None:
    return (
        None if score is None or not isfinite(score) or any(map(_grader_failed, parts)) else score
    )
