"""What a store keeps of the runs that it has pruned."""

from datetime import datetime

from oloproof_events.event import Event
from oloproof_events.history import Look
from oloproof_events.run import RunId
from oloproof_events.vocabulary import Category

REMAINS = ".remains"
"""After a pruned run's id, it names the stream with those of its results that are still needed."""
MARK_BYTES = 6
"""A mark is this much of a keyed digest."""


def split_marks(marks: bytes) -> list[bytes]:
    return [marks[at : at + MARK_BYTES] for at in range(0, len(marks), MARK_BYTES)]


class EventPruned(Event, frozen=True):
    """Stands in a run's remains for an event that is gone, so that the others keep their number."""

    listed_a_case: bool = False


class RemainsKept(Event, frozen=True):
    """The head of a pruned run's remains from now on, or None once they are gone."""

    run: RunId
    head: bytes | None = None


class LookKept(Event, frozen=True, kw_only=True):
    """A pruned run left a rule undecided, or cited a run that had. This is enough of it to rule
    out that a later run is of the same system and suite."""

    run: RunId
    looks: tuple[Look, ...]
    identity: bytes
    dependencies: bytes
    """The marks of some of the states that its system used."""
    cases: bytes
    """The marks of some of its fingerprints, in order, from the very lowest."""
    results: dict[str, bytes]
    """By criterion, a byte of the digest of the verdicts on each of those cases."""


class SweptCasesKept(Event, frozen=True):
    """The marks of a pruned sweep's fingerprints and inputs, or the sweep that had the same ones.
    With neither there were too many, and it counts as having had every case."""

    sweep: RunId
    marks: bytes | None = None
    like: RunId | None = None


class ErasureRequested(Event, frozen=True, kw_only=True):
    """What `erase` was asked for while some runs were pruned, to be done to any that comes back.
    No `runs` is every run, and likewise for `cases`."""

    at: datetime
    runs: tuple[RunId, ...] = ()
    cases: tuple[str, ...] = ()
    categories: tuple[Category, ...]


PruningEvent = RemainsKept | LookKept | SweptCasesKept | ErasureRequested
