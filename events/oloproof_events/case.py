"""One case of a suite, whatever file it came from."""

from typing import Any

from msgspec import UNSET, Struct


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
