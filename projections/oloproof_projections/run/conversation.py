"""A conversation as it was played. It is stored among the artifacts of its case."""

from collections import Counter
from collections.abc import Iterator, Mapping
from enum import StrEnum, auto
from typing import Any

from msgspec import Struct, ValidationError, convert

from oloproof_events.run import Usage

CONVERSATION = "$conversation"
"""Its kind, which no system can record."""


class Turn(Struct, frozen=True, omit_defaults=True):
    user: Any
    reply: Any
    simulated: bool = False
    recorded: dict[str, int] = {}
    """By kind, how many of the case's artifacts were recorded in this turn."""


class TurnCost(Struct, frozen=True):
    latency_ms: float
    first_token_ms: float | None
    usage: Usage


class Ending(StrEnum):
    script = auto()
    """Every scripted turn was played."""
    user = auto()
    """The simulated user had no more to say, whether or not the goal was met."""
    limit = auto()
    """It reached `max_turns`."""
    user_failed = auto()
    system_failed = auto()


class Conversation(Struct, frozen=True, omit_defaults=True):
    turns: list[Turn]
    ended: Ending
    error: str | None = None
    """Why the simulated user failed."""
    costs: list[TurnCost] = []
    """Of each turn, if it was cut short, so that a rerun can go on from where it stopped."""

    @property
    def is_cut_short(self) -> bool:
        return self.ended in (Ending.user_failed, Ending.system_failed)

    def artifacts_by_turn(
        self, recorded: Mapping[str, list[Any]]
    ) -> Iterator[dict[str, list[Any]]]:
        taken = Counter[str]()
        for turn in self.turns:
            yield {k: recorded[k][taken[k] : taken[k] + n] for k, n in turn.recorded.items()}
            taken.update(turn.recorded)


def conversation_of(artifacts: Mapping[str, list[Any]]) -> Conversation | None:
    if CONVERSATION not in artifacts:
        return None
    try:
        return convert(artifacts[CONVERSATION][0], Conversation)
    except (LookupError, TypeError, ValidationError):  # an imported run may hold anything
        return None
