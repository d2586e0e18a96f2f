"""Readings of an `agent_trajectory/v1` payload that evaluators, slices and metrics share."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from oloproof_projections.run.artifacts import TRAJECTORY

Trajectory = dict[str, Any]


def sole_trajectory(artifacts: Mapping[str, list[Any]]) -> Trajectory | None:
    recorded = artifacts.get(TRAJECTORY, ())
    return recorded[0] if len(recorded) == 1 else None


def tool_calls(trajectory: Trajectory) -> list[dict[str, Any]]:
    return [step for step in trajectory["steps"] if step["kind"] == "tool_call"]


def longest_streak(trajectory: Trajectory) -> int:
    """Of calls in a row with the same tool and arguments. Other steps do not break a streak."""
    streaks = groupby(tool_calls(trajectory), lambda call: (call["tool_name"], call["arguments"]))
    return max((len(list(streak)) for _, streak in streaks), default=0)


def route(trajectory: Trajectory) -> list[str]:
    """The agents in turn, with repeats merged. Empty when the steps name none."""
    names = (step[field] for step in trajectory["steps"] for field in ("agent", "to_agent"))
    return [name for name, _ in groupby(filter(None, names))]
