"""What a labeller is shown: all that the judge could read, and nothing that it said."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from oloproof.errors import ConfigError
from oloproof.evaluators.judges.reads import Artifacts, kind_read, parts_present
from oloproof.labels.choices import candidate_is_first
from oloproof_events.case import is_conversation_input
from oloproof_events.media import MEDIA_TYPES
from oloproof_events.vocabulary import Category
from oloproof_projections.journal.evaluator_versions import declared_settings
from oloproof_projections.run.cases import Cases, shown_as
from oloproof_projections.run.conversation import conversation_of
from oloproof_projections.run.state import RunState

_SOURCES = ("context", "citations")


class Material(NamedTuple):
    unit: int
    input: Any
    expected: Any
    outputs: dict[str, Any]
    """Under `output`; or, for a pair, under `output_A` and `output_B`, in its hidden order."""
    sources: dict[str, list[Any]]
    """The passages and citations that the system recorded, and what the judge's `reads` adds."""


def _listed(reads: Iterable[str], metadata: Any, recorded: Artifacts) -> dict[str, list[Any]]:
    return {name: [value] for name, value in parts_present([*reads], metadata, recorded).items()}


def materials(cases: Cases, evaluator: int, units: Iterable[int]) -> Iterator[Material]:
    """Of each unit whose outputs, turns and files are neither withheld nor erased."""
    info = cases.state.started.evaluators[evaluator]
    for unit in units:
        case = cases.unit(unit)
        if not case.execution or Category.raw_outputs in case.absent:
            continue
        row, output, recorded = case.scenario, case.execution.output, case.execution.artifacts
        reads = info.reads
        if is_conversation_input(row.input):
            if not conversation_of(recorded):
                continue
            reads = (*reads, "conversation")
        if any(file.data is None for file in cases.files(case)):
            continue
        if not info.is_pairwise:
            sources = {kind: recorded[kind] for kind in recorded if kind.split("/")[0] in _SOURCES}
            beyond = (name for name in reads if kind_read(name) not in sources)
            sources |= _listed(beyond, row.metadata, recorded)
            yield Material(unit, row.input, row.expected, {"output": output}, sources)
        elif baseline := cases.baseline_answer(unit):
            pair = [(output, recorded), baseline]
            pair = pair if candidate_is_first(cases.state, unit) else pair[::-1]
            outputs, sources = {}, _listed(reads, row.metadata, {})
            for letter, (answer, own) in zip("AB", pair, strict=True):
                outputs[f"output_{letter}"] = answer
                sources |= {f"{k}_{letter}": v for k, v in _listed(reads, None, own).items()}
            yield Material(unit, row.input, row.expected, outputs, sources)


def saved_files(cases: Cases, unit: int, folder: Path) -> dict[str, Path]:
    """Copies of the case's files for a labeller to open, by the names that its row gives them."""
    suffixes = {media_type: suffix for suffix, media_type in MEDIA_TYPES.items()}
    paths = {}
    for name, media_type, data in cases.files(cases.unit(unit)):
        if data:
            folder.mkdir(exist_ok=True)
            paths[name] = folder / f"{sha256(data).hexdigest()[:16]}{suffixes[media_type]}"
            paths[name].write_bytes(data)
    return paths


def require_outputs(cases: Cases, evaluator: int, units: Iterable[int]) -> None:
    if next(materials(cases, evaluator, units), None) is None:
        raise ConfigError(
            f"There is nothing to label: these cases of {cases.state.run} have no output, or it is "
            "withheld or erased. Label a run that has its outputs."
        )


def _answers(settings: dict[str, Any]) -> str:
    """A question with several answers means nothing without them, and which of them pass."""
    if levels := shown_as(dict[str, str], settings.get("scale"), {}):
        return "".join(f"\n{level}: {meaning}" for level, meaning in levels.items())
    listed = shown_as(dict[str, str | None], settings.get("options") or settings.get("levels"), {})
    names, least = list(listed), settings.get("pass_at_least")
    passing = shown_as(list[str], settings.get("pass_options"), [])
    passing += names[names.index(least) :] if least in names else []
    return "".join(
        f"\n{'Pass' if name in passing else 'Fail'}: {name}" + f" ({meaning})" * bool(meaning)
        for name, meaning in listed.items()
    )


def question(state: RunState, evaluator: int) -> str | None:
    """What the judge was asked, so that people answer the same question."""
    settings = declared_settings(state, evaluator) or {}
    for stage in (settings.get("then"), settings):
        for name in ("rubric_text", "question"):
            if isinstance(stage, dict) and isinstance(stage.get(name), str):
                return str(stage[name]).strip() + _answers(stage)
    return None
