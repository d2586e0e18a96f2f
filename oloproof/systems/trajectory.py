"""Readings of an `agent_trajectory/v1` payload that evaluators, slices and metrics share."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from oloproof.values.equality import same_value
from oloproof.values.json import NotJson, from_json
from oloproof_projections.run.artifacts import TRAJECTORY

Trajectory = dict[str, Any]


def sole_trajectory(artifacts: Mapping[str, list[Any]]) -> Trajectory | None:
    recorded = artifacts.get(TRAJECTORY, ())
    return recorded[0] if len(recorded) == 1 else None


def tool_calls(trajectory: Trajectory) -> list[dict[str, Any]]:
    return [step for step in trajectory["steps"] if step["kind"] == "tool_call"]


def arguments_of(call: Any) -> Any:
    """OpenAI's protocol gives a call's arguments as JSON text, which is read here."""
    arguments = call["arguments"]
    if isinstance(arguments, str) and arguments.lstrip()[:1] in ("{", ""):
        with suppress(NotJson):
            return from_json(arguments.strip().encode() or b"{}")
    return arguments


def longest_streak(trajectory: Trajectory) -> int:
    """Of calls in a row with the same tool and arguments. Other steps do not break a streak."""
    longest, streak, last = 0, 0, None
    for step in tool_calls(trajectory):
        call = [step["tool_name"], arguments_of(step)]
        streak = streak + 1 if same_value(call, last) else 1
        longest, last = max(longest, streak), call
    return longest


def route(trajectory: Trajectory) -> list[str]:
    """The agents in turn, with repeats merged. Empty when the steps name none."""
    names = (step[field] for step in trajectory["steps"] for field in ("agent", "to_agent"))
    return [name for name, _ in groupby(filter(None, names))]
