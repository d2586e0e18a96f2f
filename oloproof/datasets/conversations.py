"""Rows that are conversations. One that has an `input` is never one, whatever else it holds."""

from collections.abc import Mapping
from typing import Any

from oloproof.errors import ConfigError
from oloproof.values.json import shown
from oloproof_events.case import GOAL, SIMULATOR, TURNS


def conversation_input(row: Mapping[Any, Any]) -> dict[str, Any] | None:
    """For a row that has no `input`."""
    parts = {TURNS: row.get("turns"), GOAL: row.get("goal")}
    return {key: value for key, value in parts.items() if value is not None} or None


def checked_conversation(given: dict[str, Any]) -> dict[str, Any]:
    """With an empty script or goal left out."""
    turns, goal = given.get(TURNS), given.get(GOAL)
    if turns not in (None, "") and not isinstance(turns, list):
        raise ConfigError(
            f"turns is {shown(turns)}. Write a list of what the user says; in a table, use "
            "`split` or `types` in the dataset block."
        )
    for number, turn in enumerate(turns or (), 1):
        if turn is None or (isinstance(turn, str) and not turn.strip()):
            raise ConfigError(f"turn {number} is empty. Fill it in, or remove it.")
        if isinstance(turn, dict) and "role" in turn:
            raise ConfigError(
                f"turn {number} has a `role`, but `turns` lists only what the user says. To send "
                "fixed messages in one call, make them the `input`."
            )
    parts = {TURNS: turns, GOAL: goal.strip() if isinstance(goal, str) else goal}
    if not any(parts.values()):
        raise ConfigError("the conversation is empty. Give it `turns`, a `goal` or both.")
    return {key: value for key, value in parts.items() if value}


def most_turns(given: dict[str, Any]) -> int:
    """For the input of a completed row."""
    return int(given[SIMULATOR]["max_turns"]) if GOAL in given else len(given[TURNS])
