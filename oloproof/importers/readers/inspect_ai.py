"""Inspect AI's logs, as .json or as a .eval archive.

Each scorer is a criterion, or `SCORER.KEY` for each entry of its value. Epochs are replicates.
"""

import sys
import zlib
from collections.abc import Iterable, Iterator
from math import isfinite
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from oloproof.datasets.cells import parse_boolean, parse_number
from oloproof.errors import ConfigError
from oloproof.files.text import checked, open_bytes
from oloproof.importers.readers.documents import parse, shaped
from oloproof.importers.readers.model import (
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
_MAX_UNRUN = 1_000_000

_Epoch = Annotated[int, Meta(ge=1)]


class _Scorer(Struct):
    name: str
    options: dict[str, Any] | None = None
    metrics: Any = None


class _Dataset(Struct):
    sample_ids: list[int | str] | None = None


class _Config(Struct):
    epochs: _Epoch | None = None


class _Spec(Struct):
    dataset: _Dataset = field(default_factory=_Dataset)
    config: _Config = field(default_factory=_Config)
    scorers: list[_Scorer] | None = None


class _Score(Struct):
    value: Any = None


class _Choice(Struct):
    message: dict[str, Any] = {}


class _Output(Struct):
    completion: str = ""
    choices: list[_Choice] = []


class _Sample(Struct):
    id: int | str
    epoch: _Epoch = 1
    input: Any = None
    target: Any = None
    output: _Output | None = None
    scores: dict[str, _Score] | None = None
    error: Any = None
    invalidation: Any = None
    attachments: dict[str, str] = {}


class _Log(Struct):
    eval: _Spec
    status: str = "started"
    samples: list[_Sample] | None = None


def read_inspect_json(path: Path, document: Any) -> Scores:
    """A log written with `--log-format json`, or by `inspect log dump`."""
    log = shaped(document, _Log, path.name, "Inspect")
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
                _member(archive, name, _Sample, path.name)
                for name in members
                if name.startswith("samples/") and name.endswith(".json")
            )
            return _scores(path.name, _member(archive, header, _Log, path.name), samples)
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


def _scores(file: str, log: _Log, samples: Iterable[_Sample]) -> Scores:
    scores = Scores(file, "inspect", {}, {}, complete=log.status == "success")
    names = CriterionNames(file)
    scorers: dict[str, str] = {}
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
    declared = {scorer.name: scorer for scorer in log.eval.scorers or []}
    scorers |= {names.of(name): name for name in declared if name not in scorers.values()}
    for name, scorer in scorers.items():
        # An unscored sample has one NaN in place of a mapping of scores.
        has_entries = any(other.startswith(f"{name}.") for other in scorers)
        if observed(scores, name) or not (has_entries or name in unreadable):
            scores.criteria[name] = _criterion(scores, name, declared.get(scorer, _Scorer(scorer)))
    for name, raw in unreadable.items():
        outcome = "such cases are missing" if name in scores.criteria else "it is left out"
        scores.notes.append(f"{file}: {name} gave {shown(raw)}, which is no score, so {outcome}.")
    for case in scores.cases.values():
        for replicate in case.replicates:
            replicate.values = {
                name: _as_kind(replicate.values.get(name), criterion)
                for name, criterion in scores.criteria.items()
            }
    return scores


def _add_unrun(scores: Scores, log: _Log, tries: dict[str, dict[int, Replicate]]) -> None:
    """Planned samples and epochs that the log lacks are missing, not left out."""
    planned = [_case_id(name, scores.file) for name in log.eval.dataset.sample_ids or []]
    scores.cases = {name: ScoredCase([]) for name in planned} | scores.cases
    scores.replicates = max(log.eval.config.epochs or 1, *map(max, tries.values()))
    unrun = len(scores.cases) * scores.replicates - sum(map(len, tries.values()))
    if unrun > _MAX_UNRUN:
        raise ConfigError(
            f"{scores.file}: more than the limit of {_MAX_UNRUN:,} samples never ran. "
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


def _criterion(scores: Scores, name: str, scorer: _Scorer) -> Criterion:
    """Inspect declares no range. Grades, accuracies and F1 lie in 0 to 1; the rest is unknown."""
    model = (scorer.options or {}).get("model")
    judge = content(model) if isinstance(model, str) else None
    values = observed(scores, name)
    grades = [value for value in values if isinstance(value, bool)]
    is_rate = bool(grades) or scorer.name == "exact" or "accuracy" in str(scorer.metrics)
    if not values or (is_rate and all(value in (0, 1) for value in values)):
        return Criterion("binary", None, judge)
    bounds = unit_range(scores, name) if is_rate or scorer.name == "f1" else None
    return Criterion("score", bounds, judge)


def _as_kind(value: Value, criterion: Criterion) -> Value:
    if value is None:
        return None
    return bool(value) if criterion.kind == "binary" else float(value)


def _input(sample: _Sample) -> Any:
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


def _output(sample: _Sample) -> Any:
    output = sample.output or _Output()
    first = output.choices[0].message.get("content") if output.choices else None
    return content(_attached(output.completion or first, sample))


def _attached(value: Any, sample: _Sample) -> Any:
    if isinstance(value, str) and value.startswith("attachment://"):
        return sample.attachments.get(value.removeprefix("attachment://"), value)
    return value
