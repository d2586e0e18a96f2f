"""promptfoo's JSON and JSONL output.

The criteria are `pass` and `score` for the whole test, and `NAME` and `NAME.score` for each
named metric. A failed assertion also fills `error`, so only `failureReason` marks a failed call.
"""

import glob
import re
from collections import Counter
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from math import isfinite, prod
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from oloproof.datasets.ids import content_id
from oloproof.datasets.json_rows import read_json_rows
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
from oloproof.values.paths import lookup

_CALL_FAILED = 2
_OUT_OF_TIME = "Evaluation exceeded max duration"
_EXPRESSION = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_NEEDS_NO_ESCAPE = re.compile(r"[\w .-]+")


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


class _TestOptions(_Grader):
    transform: Any = None
    postprocess: Any = None
    transform_vars: Any = None
    factuality: Any = None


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
    options: _TestOptions | None = None
    assert_scoring_function: Any = None

    @property
    def grading(self) -> Any:
        options = self.options or _TestOptions()
        grader = _Grader(options.provider, options.rubric_prompt)
        facts = [self.assertions, self.threshold, grader, self.assert_scoring_function]
        more = [options.transform, options.postprocess, options.transform_vars, options.factuality]
        # A test with none of these keeps the fingerprint that it has in format 1.
        return content(facts + more if any(more) else facts)


class _Labelled(Struct):
    id: str | None = None
    label: str | None = None


class _ProviderResponse(Struct):
    output: Any = None


class _TestResult(Struct, rename="camel"):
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
    response: _ProviderResponse | None = None


class _EvalSummary(Struct):
    results: list[_TestResult]


class _ResultFile(Struct):
    results: _EvalSummary
    config: Any = None


def read_promptfoo(path: Path, document: Any, select: str | None) -> Scores:
    """`select` picks one prompt and provider of several, by number or by either's label."""
    config = None
    if isinstance(document, dict) and "results" in document:
        file = shaped(document, _ResultFile, path.name, "promptfoo")
        results, config = file.results.results, file.config
    else:
        rows = read_json_rows(path)
        results = [
            shaped(row, _TestResult, f"{path.name}:{line}", "promptfoo") for line, row in rows
        ]
    results = _once_each(_selected(results, select, path.name))
    # Nothing but its content names a test, and --repeat writes each one several times.
    tests: dict[tuple[str, str], list[_TestResult]] = {}
    for result in sorted(results, key=lambda result: result.test_idx):
        test = result.test_case
        name = content_id(content([_variables(test), test.description]))
        tests.setdefault((name, content_id(test.grading)), []).append(result)
    sizes = [len(same) for same in tests.values()]
    repeats = usual_repeats(sizes) or max(sizes)
    scores = Scores(path.name, "promptfoo", {}, {}, repeats)
    names = CriterionNames(path.name, "pass", "score")
    metrics = {metric for result in results for metric in result.named_scores or {}}
    copies: dict[str, int] = {}
    for (name, _), same in tests.items():
        for start in range(0, len(same), repeats):
            tries = same[start : start + repeats]
            test = same[0].test_case
            scores.cases[unused_id(name, scores.cases, copies)] = ScoredCase(
                [_replicate(result, names, metrics) for result in tries],
                content(_variables(test)),
                grading=test.grading,
                generated_id=True,
            )
    scores.counted = _planned_tests(config) == len(scores.cases)
    level(scores)
    for name in dict.fromkeys(
        n for case in scores.cases.values() for n in case.replicates[0].values
    ):
        is_score = name == "score" or name.endswith(".score")
        scores.criteria[name] = (
            Criterion("score", unit_range(scores, name)) if is_score else Criterion("binary")
        )
    # A score with no verdict beside it is one that an assertion's code chose to return.
    scores.optional = {
        name
        for name in scores.criteria
        if name.endswith(".score") and name.removesuffix(".score") not in scores.criteria
    }
    if copies:
        scores.notes.append(
            f"{path.name}: some tests have the same vars and description. Each counts as a case, "
            "and they are paired by their order."
        )
    return scores


def _selected(results: list[_TestResult], select: str | None, file: str) -> list[_TestResult]:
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


def _once_each(results: list[_TestResult]) -> list[_TestResult]:
    """At its time limit, promptfoo writes a second result for each test that was under way."""
    counts = Counter(result.test_idx for result in results)
    return [
        result
        for result in results
        if counts[result.test_idx] == 1 or not str(result.error).startswith(_OUT_OF_TIME)
    ]


def _planned_tests(config: Any) -> int | None:
    """How many tests the file's copy of the configuration lists, if it lists them all."""
    tests = config.get("tests") if isinstance(config, dict) else None
    if not isinstance(tests, list) or config.get("scenarios"):
        return None
    count = 0
    for test in tests:
        if not isinstance(test, dict) or not isinstance(variables := test.get("vars", {}), dict):
            return None
        # A variable that is a list of text makes one test of each item.
        lists = (value for value in variables.values() if isinstance(value, list) and value)
        count += prod(len(items) for items in lists if isinstance(items[0], str))
    return count


def _variables(test: _Test) -> dict[str, Any]:
    """The test's vars, less those that promptfoo adds as it runs."""
    pairs = (test.vars or {}).items()
    return {
        k: v for k, v in pairs if not k.startswith("__") and k not in ("_conversation", "sessionId")
    }


def _replicate(result: _TestResult, names: CriterionNames, metrics: set[str]) -> Replicate:
    """`metrics` are the named scores of the whole file."""
    values: dict[str, Value] = {"pass": None, "score": None}
    output = content(result.response.output) if result.response else None
    test, grading, named_scores = result.test_case, result.grading_result, result.named_scores or {}
    failed = result.failure_reason == _CALL_FAILED or (grading is None and result.error)
    declared = dict.fromkeys(_declared_metrics(test.assertions or []))
    candidates = (metrics if failed else named_scores.keys()) - declared.keys()
    for template in declared:
        for metric in _rendered(template, test, candidates):
            values[names.of(metric)] = values[f"{names.of(metric)}.score"] = None
    if failed:
        return Replicate(values | {f"{names.of(m)}.score": None for m in named_scores}, output)
    parts = list(_parts(grading)) if grading else []
    if grading is None or _verdict(grading, test.threshold is not None) is not None:
        values["pass"] = result.success
    values["score"] = _score(result.score, parts)
    for metric, score in named_scores.items():
        values[f"{names.of(metric)}.score"] = _score(score, parts)
    graded_by: dict[str, list[_Grading]] = {}
    for part in parts:
        template = _assertion_of(part).metric or ""
        if template and len(meant := _rendered(template, test, candidates)) == 1:
            graded_by.setdefault(meant[0], []).append(part)
    for metric, graded in graded_by.items():
        verdicts = [_verdict(part, _assertion_of(part).threshold is not None) for part in graded]
        name = names.of(metric)
        values[name] = False if False in verdicts else None if None in verdicts else True
        inner = [inner for part in graded for inner in _parts(part)]
        values[f"{name}.score"] = _score(named_scores.get(metric), inner)
    return Replicate(values, output)


def _rendered(template: str, test: _Test, metrics: Collection[str]) -> list[str]:
    """The names that a `metric:` may stand for. promptfoo records it before filling it in.

    A plain variable is filled in here. Any other expression is matched against `metrics`.
    """
    if "{%" in template:
        return sorted(metrics)
    pieces: list[str | None] = []
    for index, piece in enumerate(_EXPRESSION.split(template)):
        if index % 2:
            value = lookup(test.vars or {}, piece.strip())
            is_plain = type(value) in (str, int) and _NEEDS_NO_ESCAPE.fullmatch(str(value))
            piece = str(value) if is_plain else None
        pieces.append(piece)
    if None not in pieces:
        return ["".join(filter(None, pieces))]
    pattern = "".join("*" if piece is None else glob.escape(piece) for piece in pieces)
    return sorted(metric for metric in metrics if fnmatchcase(metric, pattern))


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
