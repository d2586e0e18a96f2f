"""Artifacts as they are stored: tool and agent names apart, as a category of their own."""

from collections.abc import Callable
from typing import Any

from oloproof_events.content import Content
from oloproof_events.run import BaselineAnswered, CaseExecuted

TRAJECTORY = "agent_trajectory/v1"
_NAMES = ("tool_name", "agent", "to_agent")

Artifacts = dict[str, list[Any]]


def _renamed(artifacts: Artifacts, rename: Callable[[Any], Any]) -> Artifacts:
    def step(fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {k: rename(fields[k]) for k in _NAMES if fields.get(k) is not None}

    if TRAJECTORY not in artifacts:
        return artifacts
    renamed = [{**one, "steps": list(map(step, one["steps"]))} for one in artifacts[TRAJECTORY]]
    return {**artifacts, TRAJECTORY: renamed}


def split_names(artifacts: Artifacts) -> tuple[Artifacts, list[str]]:
    """The artifacts with a position in place of each name, and the names."""
    names: dict[str, int] = {}
    return _renamed(artifacts, lambda name: names.setdefault(name, len(names))), list(names)


def read_artifacts(event: CaseExecuted | BaselineAnswered, content: Content) -> Artifacts:
    if not event.artifacts:
        return {}
    names = content.value(event.span_names)
    try:
        stored = dict(content.value(event.artifacts, {}))
        return _renamed(stored, lambda at: names[at] if names else f"#{at + 1}")
    except (LookupError, TypeError, ValueError, AttributeError):
        return {}  # an imported run may hold anything
