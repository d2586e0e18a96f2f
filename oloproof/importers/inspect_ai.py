"""Inspect AI's logs, as .json or as a .eval archive.

Each scorer is a criterion, or `SCORER.KEY` for each entry of its value. Epochs are replicates,
unless a reducer other than the mean makes one score of them.
"""

import json
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import isfinite
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from oloproof.datasets.cells import parse_boolean, parse_number
from oloproof.datasets.ids import content_id
from oloproof.errors import ConfigError
from oloproof.files.text import checked, open_bytes
from oloproof.importers.documents import parse, shaped
from oloproof.importers.scores import (
    MAX_ABSENT,
    Criterion,
    CriterionNames,
    Replicate,
    ScoredCase,
    Scores,
    Value,
    content,
    observed,
    unit_range,
)
from oloproof.values.json import MAX_BYTES, TOO_BIG, shown

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_GRADES: dict[str, Value] = {"C": True, "P": 0.5, "I": False, "N": False}
_MEAN = "mean"

_Epoch = Annotated[int, Meta(ge=1)]


class _Scorer(Struct):
    name: str
    score_name: str | None = None
    options: dict[str, Any] | None = None
    metrics: Any = None


class _EvalDataset(Struct):
    sample_ids: list[int | str] | None = None


class _EvalConfig(Struct):
    epochs: _Epoch | None = None
    epochs_reducer: list[str] | None = None


class _EvalSpec(Struct):
    dataset: _EvalDataset = field(default_factory=_EvalDataset)
    config: _EvalConfig = field(default_factory=_EvalConfig)
    scorers: list[_Scorer] | None = None
    model: str | None = None
    model_roles: dict[str, Any] | None = None


class _SampleScore(Struct):
    value: Any = None


class _ReducedScore(_SampleScore):
    sample_id: int | str | None = None


class _Reduction(Struct):
    scorer: str
    samples: list[_ReducedScore]
    reducer: str | None = None


class _SampleEvent(Struct):
    event: Any = None
    type: Any = None
    name: Any = None
    model: Any = None
    role: Any = None


class _OutputChoice(Struct):
    message: dict[str, Any] = {}


class _ModelOutput(Struct):
    completion: str = ""
    choices: list[_OutputChoice] = []


class _EvalSample(Struct):
    id: int | str
    epoch: _Epoch = 1
    input: Any = None
    target: Any = None
    output: _ModelOutput | None = None
    scores: dict[str, _SampleScore] | None = None
    error: Any = None
    invalidation: Any = None
    attachments: dict[str, str] = {}
    events: list[_SampleEvent] = []


class _EvalLog(Struct):
    eval: _EvalSpec
    status: str = "started"
    samples: list[_EvalSample] | None = None
    reductions: list[_Reduction] | None = None


def read_inspect_json(path: Path, document: Any) -> Scores:
    """A log written with `--log-format json`, or by `inspect log dump`."""
    log = shaped(document, _EvalLog, path.name, "Inspect")
    return _scores(path.name, log, log.samples or [])


def read_inspect_archive(path: Path) -> Scores:
    """A .eval log, one sample at a time."""
    damage = (
        zipfile.BadZipFile,
        ZstdError,
        zlib.error,
        EOFError,
        OSError,
        RuntimeError,
        ValueError,
    )
    with open_bytes(path) as file:
        try:
            archive = zipfile.ZipFile(file)
            # A sample that was tried again is written again, and the later one counts.
            members = dict.fromkeys(archive.namelist())
            header = next((m for m in ("header.json", "_journal/start.json") if m in members), None)
            if header is None:
                raise ConfigError(
                    f"{path.name}: this archive is no Inspect log. Name a .eval file."
                )
            samples = (
                _member(archive, name, _EvalSample, path.name)
                for name in members
                if name.startswith("samples/") and name.endswith(".json")
            )
            log = _member(archive, header, _EvalLog, path.name)
            if _reducers(log) and "reductions.json" in members:
                log.reductions = _member(archive, "reductions.json", list[_Reduction], path.name)
            return _scores(path.name, log, samples)
        except ConfigError:
            raise
        except damage:
            raise ConfigError(f"{path.name}: the archive is damaged. Copy it again.") from None


def _member(archive: Any, name: str, kind: type[Any], file: str) -> Any:
    where = f"{file}, {shown(name)}"
    if archive.getinfo(name).file_size > MAX_BYTES:
        raise ConfigError(f"{where}: it {TOO_BIG}. Log less of each sample.")
    with archive.open(name) as member:
        text = checked(member.read(MAX_BYTES).decode(errors="surrogateescape"), where)
    return shaped(parse(text, where), kind, where, "Inspect")


def _scores(file: str, log: _EvalLog, samples: Iterable[_EvalSample]) -> Scores:
    scores = Scores(file, "inspect", {}, {}, complete=log.status == "success")
    names = CriterionNames(file)
    scorers: dict[str, str] = {}
    graders: dict[str, set[tuple[str, str]]] = {}
    unreadable: dict[str, Any] = {}
    tries: dict[str, dict[int, Replicate]] = {}
    for sample in samples:
        case_id = _case_id(sample.id, file)
        if sample.epoch in tries.setdefault(case_id, {}):
            raise ConfigError(f"{file}: two samples have the id {shown(case_id)}. Rename one.")
        replicate = tries[case_id][sample.epoch] = Replicate({}, _output(sample))
        scores.cases.setdefault(
            case_id, ScoredCase([], _input(sample), content(sample.target) or None)
        )
        for scorer, model, role in _grader_calls(sample):
            graders.setdefault(scorer, set()).add((model, role))
        for scorer, score in (sample.scores or {}).items():
            for metric, raw in _entries(scorer, score.value):
                name = names.of(metric)
                scorers[name] = scorer
                try:
                    value = _value(raw)
                except ValueError:
                    value, unreadable[name] = None, raw
                replicate.values[name] = None if sample.error or sample.invalidation else value
    if not tries:
        raise ConfigError(f"{file}: the log has no samples. Run it again with samples logged.")
    _add_unrun(scores, log, tries)
    declared = _declared_scorers(log.eval)
    scorers |= {names.of(name): name for name in declared if name not in scorers.values()}
    for name, scorer in scorers.items():
        # An unscored sample has one NaN in place of a mapping of scores.
        has_entries = any(other.startswith(f"{name}.") for other in scorers)
        if observed(scores, name) or not (has_entries or name in unreadable):
            settings = declared.get(scorer, _Scorer(scorer))
            judge, version = _grading(settings, log.eval, graders.get(scorer, set()))
            scores.criteria[name] = Criterion(*_kind(scores, name, settings), judge, version)
    for name, raw in unreadable.items():
        outcome = "such cases are missing" if name in scores.criteria else "it is left out"
        scores.notes.append(f"{file}: {name} gave {shown(raw)}, which is no score, so {outcome}.")
    if _reducers(log):
        _reduce(scores, log, names)
    for case in scores.cases.values():
        for replicate in case.replicates:
            replicate.values = {
                name: _as_kind(replicate.values.get(name), criterion)
                for name, criterion in scores.criteria.items()
            }
    return scores


def _add_unrun(scores: Scores, log: _EvalLog, tries: dict[str, dict[int, Replicate]]) -> None:
    """Planned samples and epochs that the log lacks are missing, not left out."""
    planned = [_case_id(name, scores.file) for name in log.eval.dataset.sample_ids or []]
    scores.cases = {name: ScoredCase([]) for name in planned} | scores.cases
    scores.counted = bool(planned)
    scores.replicates = max(log.eval.config.epochs or 1, *map(max, tries.values()))
    unrun = len(scores.cases) * scores.replicates - sum(map(len, tries.values()))
    if unrun > MAX_ABSENT:
        raise ConfigError(
            f"{scores.file}: more than the limit of {MAX_ABSENT:,} samples never ran. "
            "Finish the evaluation first."
        )
    for name, case in scores.cases.items():
        ran = tries.get(name, {})
        case.replicates = [ran.get(n + 1) or Replicate({}) for n in range(scores.replicates)]
    if not scores.complete:
        scores.notes.append(
            f"{scores.file}: the log's status is {shown(log.status)}. "
            f"The {unrun} samples that never ran are missing."
        )


def _case_id(sample_id: int | str, file: str) -> str:
    if not content(str(sample_id)):
        raise ConfigError(f"{file}: the sample id {shown(sample_id)} is not usable. Rename it.")
    return str(sample_id)


def _entries(scorer: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
            yield f"{scorer}.{key}", entry
    else:
        yield scorer, value


def _value(raw: Any) -> Value:
    if raw is None or isinstance(raw, bool):
        return raw
    if isinstance(raw, float):
        return raw if isfinite(raw) else None
    if str(raw) in _GRADES:
        return _GRADES[str(raw)]
    if str(raw).lower() in ("yes", "no", "true", "false"):
        return parse_boolean(str(raw))
    return float(parse_number(str(raw)))


def _declared_scorers(spec: _EvalSpec) -> dict[str, _Scorer]:
    """By the name of their scores: the key in a task's dict, or `match`, `match1`... in a list."""
    scorers: dict[str, _Scorer] = {}
    for scorer in spec.scorers or []:
        base = name = scorer.score_name or scorer.name.rpartition("/")[2]
        number = 0
        while name in scorers:
            number += 1
            name = f"{base}{number}"
        scorers[name] = scorer
    return scorers


def _grader_calls(sample: _EvalSample) -> Iterator[tuple[str, str, str]]:
    """The scorer, the model and its role, for each model call that a scorer made."""
    scorer = None
    for event in sample.events:
        if event.event == "span_begin" and event.type in ("scorer", "solver"):
            scorer = str(event.name) if event.type == "scorer" else None
        elif event.event == "score":
            scorer = None
        elif event.event == "model" and scorer:
            yield scorer, str(event.model), str(event.role or "")


def _grading(
    scorer: _Scorer, spec: _EvalSpec, calls: set[tuple[str, str]]
) -> tuple[str | None, str | None]:
    """The scorer's judge, and a version that covers all else that the log says of its grading."""
    settings = dict(scorer.options or {})
    judge = settings.pop("model") if isinstance(settings.get("model"), str) else None
    models, roles = {model for model, _ in calls}, {role for _, role in calls}
    by_role = {role: m for role, m in (spec.model_roles or {}).items() if isinstance(m, dict)}
    if "model_graded" in scorer.name and not calls and not (judge or settings.get("model")):
        # Without the grader's role, these scorers ask the very model that they grade.
        role = str(settings.get("model_role", "grader"))
        models, roles = {str(by_role.get(role, {}).get("model", spec.model))}, {role}
    for role in roles & by_role.keys():
        if config := by_role[role].get("config"):
            settings[f"role {role}"] = config
    if scorer.score_name not in (None, scorer.name):
        settings["scorer"] = scorer.name
    version = None
    if settings:
        # The values may be whole prompts, and may hold NaN.
        digest = content_id(json.dumps(settings, sort_keys=True))
        version = content(f"{digest[:12]} of {', '.join(sorted(settings))}") or digest
    return content(judge or ", ".join(sorted(models))) or None, version


def _kind(
    scores: Scores, name: str, scorer: _Scorer
) -> tuple[Literal["binary", "score"], tuple[float, float] | None]:
    """Inspect declares no range. Grades, accuracies and F1 lie in 0 to 1; the rest is unknown."""
    values = observed(scores, name)
    grades = [value for value in values if isinstance(value, bool)]
    is_rate = bool(grades) or scorer.name == "exact" or "accuracy" in str(scorer.metrics)
    if not values or (is_rate and all(value in (0, 1) for value in values)):
        return "binary", None
    return "score", unit_range(scores, name) if is_rate or scorer.name == "f1" else None


def _reducers(log: _EvalLog) -> list[str]:
    """None of them if epochs are only averaged, which is what replicates are."""
    reducers = log.eval.config.epochs_reducer or []
    return [] if reducers == [_MEAN] else reducers


def _reduce(scores: Scores, log: _EvalLog, names: CriterionNames) -> None:
    """Replace each case's epochs with the scores that Inspect's reducers made of them.

    The first reducer's criterion keeps its name, and the others are `NAME.REDUCER`. A case with
    a missing epoch is missing, though Inspect reduces the epochs that it has.
    """
    reduced: dict[tuple[str, str], dict[str, Value]] = {}
    for reduction in log.reductions or []:
        for sample in reduction.samples:
            for metric, raw in _entries(reduction.scorer, sample.value):
                key = reduction.reducer or _MEAN, names.of(metric)
                with suppress(ValueError):
                    value = _value(raw)
                    reduced.setdefault(key, {})[str(sample.sample_id)] = value
    criteria: dict[str, Criterion] = {}
    values: dict[str, dict[str, Value]] = {case_id: {} for case_id in scores.cases}
    for index, reducer in enumerate(_reducers(log)):
        for source, criterion in scores.criteria.items():
            if (reducer, source) not in reduced and observed(scores, source):
                raise ConfigError(
                    f"{scores.file}: the log has no scores of {shown(source)} from its epochs "
                    f"reducer {shown(reducer)}. Finish the evaluation, with a reducer that gives "
                    "one score."
                )
            name = names.of(f"{source}.{reducer}") if index else source
            column = reduced.get((reducer, source), {})
            for case_id, case in scores.cases.items():
                whole = all(epoch.values.get(source) is not None for epoch in case.replicates)
                values[case_id][name] = column.get(case_id) if whole else None
            seen = [value for value in column.values() if value is not None]
            version = [criterion.version, content(reducer), f"{scores.replicates} epochs"]
            criteria[name] = structs.replace(
                _reduced_kind(criterion, reducer, seen), version=", ".join(filter(None, version))
            )
    for case_id, case in scores.cases.items():
        outputs = [epoch.output for epoch in case.replicates]
        case.replicates = [Replicate(values[case_id], outputs if any(outputs) else None)]
    scores.criteria, scores.replicates = criteria, 1


def _reduced_kind(criterion: Criterion, reducer: str, values: list[bool | float]) -> Criterion:
    counts = reducer.startswith("at_least_")
    estimates = reducer.startswith(("pass_at_", "pass_k_"))
    is_verdict = counts or (criterion.kind == "binary" and not estimates and reducer != _MEAN)
    if is_verdict and all(value in (0, 1) for value in values):
        return structs.replace(criterion, kind="binary", range=None)
    is_rate = estimates or criterion.kind == "binary" or criterion.range
    bounds = (0.0, 1.0) if is_rate and all(0 <= value <= 1 for value in values) else None
    return structs.replace(criterion, kind="score", range=bounds)


def _as_kind(value: Value, criterion: Criterion) -> Value:
    if value is None:
        return None
    return bool(value) if criterion.kind == "binary" else float(value)


def _input(sample: _EvalSample) -> Any:
    """The prompt, or the chat messages without the random ids that each run gives them."""
    if not isinstance(sample.input, list):
        return content(_attached(sample.input, sample))
    return content(
        [
            {"role": message.get("role"), "content": _attached(message.get("content"), sample)}
            for message in sample.input
            if isinstance(message, dict)
        ]
    )


def _output(sample: _EvalSample) -> Any:
    output = sample.output or _ModelOutput()
    first = output.choices[0].message.get("content") if output.choices else None
    return content(_attached(output.completion or first, sample))


def _attached(value: Any, sample: _EvalSample) -> Any:
    if isinstance(value, str) and value.startswith("attachment://"):
        return sample.attachments.get(value.removeprefix("attachment://"), value)
    return value
