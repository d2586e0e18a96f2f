"""The ways to slice a suite: by a row's metadata, or by what the system did with it."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct, json

from oloproof.errors import ConfigError, nearest
from oloproof.evaluators.base import ExecutedCase
from oloproof.evaluators.predictive import is_probability
from oloproof.systems.artifacts import CONTEXT, RETRIEVAL
from oloproof.systems.relevance import first_relevant, labels
from oloproof.systems.trajectory import (
    Trajectory,
    longest_streak,
    route,
    sole_trajectory,
    tool_calls,
)
from oloproof.values.paths import lookup
from oloproof_events.case import Case
from oloproof_events.vocabulary import Category
from oloproof_projections.run.artifacts import TRAJECTORY


class Dimension(Struct, frozen=True, kw_only=True):
    """One entry of `slices:`. A case whose value is None joins no slice."""

    of_row: Callable[[Case], str | None] | None = None
    of_case: Callable[[ExecutedCase], str | None] | None = None
    category: Category | None = None
    """None when the values are our own words, and so no content."""
    needs: str | None = None
    staged_only: bool = False


def _metadata(key: str) -> Dimension:
    def value(row: Case) -> str | None:
        stated = row.metadata.get(key)
        if isinstance(stated, list | dict):
            raise ConfigError(f"metadata.{key} is a slice, so it must be one value, not several.")
        return stated if stated is None or isinstance(stated, str) else json.encode(stated).decode()

    return Dimension(of_row=value, category=Category.raw_inputs)


def _check_labels(row: Case) -> None:
    """Refuses malformed labels before the first call. The row alone puts a case in no slice."""
    labels(row.expected)


def _relevant_position(case: ExecutedCase) -> str | None:
    [retrieval], [context] = case.artifacts(RETRIEVAL), case.artifacts(CONTEXT)
    place = first_relevant(labels(case.expected), retrieval["candidates"])
    if not place:
        return None if place is None else "not_retrieved"
    cut = any(
        item["position"] == place and item["reason"] == "top_k" for item in context["dropped"]
    )
    return "beyond_top_k" if cut else "top_k"


def _context_truncated(case: ExecutedCase) -> str | None:
    contexts = case.artifacts(CONTEXT)
    if len(contexts) != 1:
        return None
    return str(any(item["reason"] == "token_budget" for item in contexts[0]["dropped"])).lower()


def _agent(
    value: Callable[[Trajectory], str | None], category: Category | None = None
) -> Dimension:
    def of_case(case: ExecutedCase) -> str | None:
        trajectory = sole_trajectory(case.execution.artifacts)
        return value(trajectory) if trajectory else None

    return Dimension(of_case=of_case, category=category, needs=TRAJECTORY)


def _repeated(trajectory: Trajectory) -> str | None:
    return (
        "true" if longest_streak(trajectory) > 1 else None if trajectory["truncated"] else "false"
    )


def _counts(edges: list[int], count: Callable[[Trajectory], int]) -> Dimension:
    def value(trajectory: Trajectory) -> str | None:
        size = count(trajectory)
        bucket = next((f"le_{edge}" for edge in edges if size <= edge), f"gt_{edges[-1]}")
        return None if trajectory["truncated"] else bucket

    return _agent(value)


def _confidence(edges: list[float], score_field: str | None) -> Dimension:
    def value(case: ExecutedCase) -> str | None:
        score = lookup(case.output, score_field)
        if not is_probability(score):
            return None
        return next((f"lt_{edge:g}" for edge in edges if score < edge), f"ge_{edges[-1]:g}")

    return Dimension(of_case=value)


_PLAIN = {
    "relevant_position": Dimension(
        of_row=_check_labels, of_case=_relevant_position, staged_only=True
    ),
    "context_truncated": Dimension(of_case=_context_truncated, needs=CONTEXT),
    "first_tool": _agent(
        lambda t: next((call["tool_name"] for call in tool_calls(t)), None), Category.span_names
    ),
    "repeated_action": _agent(_repeated),
    "route": _agent(
        lambda t: None if t["truncated"] else ">".join(route(t)) or None, Category.span_names
    ),
}
_EXAMPLES = {"trajectory_length": "4,8", "tool_calls": "2", "confidence": "0.25,0.5"}


def dimension(name: str, score_field: str | None) -> Dimension:
    if name in _PLAIN:
        return _PLAIN[name]
    if name.startswith("metadata.") and name != "metadata.":
        return _metadata(name.removeprefix("metadata."))
    kind, _, given = name.partition(":")
    if kind not in _EXAMPLES:
        known = [*_PLAIN, *(f"{k}:{edges}" for k, edges in _EXAMPLES.items())]
        raise ConfigError(
            f"there is no slice '{name}'.{nearest(name, known)} For a row's metadata, write "
            f"metadata.{name}. The others are: {', '.join(known)}."
        )
    is_share = kind == "confidence"
    try:
        edges: list[Any] = [(float if is_share else int)(edge) for edge in given.split(",")]
    except ValueError:
        edges = [0]
    if edges != sorted(set(edges)) or not all(0 < e < 1 if is_share else e > 0 for e in edges):
        raise ConfigError(f"{kind} takes ascending edges, as in {kind}:{_EXAMPLES[kind]}.")
    if is_share:
        return _confidence(edges, score_field)
    return _counts(edges, lambda t: len(tool_calls(t) if kind == "tool_calls" else t["steps"]))
