"""What a labeller is shown: all that the judge could read, and nothing that it said."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from oloproof.errors import ConfigError
from oloproof.evaluators.judges.reads import kind_read, parts_present
from oloproof_events.vocabulary import Category
from oloproof_projections.journal.evaluator_versions import declared_settings
from oloproof_projections.run.cases import Cases, shown_as
from oloproof_projections.run.state import RunState

_SOURCES = ("context", "citations")


class Material(NamedTuple):
    unit: int
    input: Any
    expected: Any
    output: Any
    sources: dict[str, list[Any]]
    """The passages and citations that the system recorded, and what the judge's `reads` adds."""


def materials(cases: Cases, evaluator: int, units: Iterable[int]) -> Iterator[Material]:
    """Of each unit whose output is neither withheld nor erased."""
    reads = cases.state.started.evaluators[evaluator].reads
    for unit in units:
        case = cases.unit(unit)
        if case.execution and Category.raw_outputs not in case.absent:
            recorded = case.execution.artifacts
            sources = {kind: recorded[kind] for kind in recorded if kind.split("/")[0] in _SOURCES}
            beyond = [name for name in reads if kind_read(name) not in sources]
            added = parts_present(beyond, case.scenario.metadata, recorded)
            sources |= {name: [value] for name, value in added.items()}
            yield Material(
                unit, case.scenario.input, case.scenario.expected, case.execution.output, sources
            )


def require_outputs(cases: Cases, evaluator: int, units: Iterable[int]) -> None:
    if next(materials(cases, evaluator, units), None) is None:
        raise ConfigError(
            f"There is nothing to label: these cases of {cases.state.run} have no output, or it is "
            "withheld or erased. Label a run that has its outputs."
        )


def _answers(settings: dict[str, Any]) -> str:
    """A question with several answers means nothing without them, and which of them pass."""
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
