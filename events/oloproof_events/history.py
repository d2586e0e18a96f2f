"""The other chances that a system has had to pass, which its gate must allow for."""

from typing import Annotated

from msgspec import Meta

from oloproof_events.vocabulary import Record

MAX_VARIANTS = 100_000


class Look(Record, frozen=True, kw_only=True):
    """An earlier run of the system, on its suite at another size, that left a rule undecided."""

    run: str
    cases: Annotated[int, Meta(ge=1)]
    metrics: tuple[str, ...] = ()
    """Those that an undecided run rule read."""
    differences: tuple[str, ...] = ()
    """Those that an undecided comparison rule read."""


class History(Record, frozen=True, kw_only=True):
    variants: Annotated[int, Meta(ge=1, le=MAX_VARIANTS)] = 1
    """How many variants were tried on these cases, this system among them."""
    looks: Annotated[tuple[Look, ...], Meta(max_length=10_000)] = ()


NO_HISTORY = History()
