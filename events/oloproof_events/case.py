"""One case of a suite, whatever file it came from."""

from typing import Any

from msgspec import UNSET, Struct

TURNS, GOAL, SIMULATOR = "$turns", "$goal", "$simulated_user"
"""The keys of a conversation's input: the user's script, their goal, and who pursues that."""

UNRECORDED = "$unrecorded"
"""The key of an input that a failed request left no record of. No system is called with it."""


def is_unrecorded(value: Any) -> bool:
    return isinstance(value, dict) and UNRECORDED in value


def is_conversation_input(value: Any) -> bool:
    return isinstance(value, dict) and (TURNS in value or GOAL in value)


class Case(Struct, frozen=True, omit_defaults=True, gc=False):
    """`input` is all that the system receives. `expected` is None when there is no reference."""

    id: str
    input: Any
    expected: Any = None
    metadata: dict[str, Any] = {}
    group_id: str | None = None
    time_order: str | None = None
    output: Any = UNSET
    """What a system once answered, if the dataset was read for that. It is no part of the case's
    identity, and is not stored with it."""
    recorded: dict[str, Any] | None = None
    """What else came of that call: its error, trajectory and retrievals. It goes with `output`."""
