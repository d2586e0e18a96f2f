"""The events of a store's journal: acts that outlive a run."""

from datetime import datetime

from oloproof_events.event import Event
from oloproof_events.policy import ReleasePolicy
from oloproof_events.results import Gate, Metric
from oloproof_events.run_events import Origin, RunId
from oloproof_events.trust import Validation
from oloproof_events.vocabulary import Action, Category, Record, RunStatus
from oloproof_events.workspace_events import WorkspaceEvent


class Erasure(Record, frozen=True):
    """The content of these categories, in these events of a stream (None: in all of them)."""

    categories: tuple[Category, ...]
    seqs: tuple[int, ...] | None = None


class RunOpened(Event, frozen=True, kw_only=True):
    run: RunId
    at: datetime
    project: str
    system: str
    version: str | None = None
    cases: int
    imported: bool = False
    """It was made elsewhere, so the cache never reuses its work."""


class RunClosed(Event, frozen=True, kw_only=True):
    """The sealed head, kept apart from the run so that a deleted or shortened run shows."""

    run: RunId
    head: bytes
    length: int
    status: RunStatus
    release_action: Action | None = None
    exit_code: int | None = None


class ContentWithheld(Event, frozen=True):
    """The categories that an imported run lacks, from now on."""

    run: RunId
    categories: tuple[Category, ...]


class ContentErased(Event, frozen=True):
    stream: str
    at: datetime
    erasure: Erasure


class GateRecorded(Event, frozen=True, kw_only=True):
    """A later decision on a sealed run, with the heads that it read."""

    at: datetime
    run: Origin
    journal_head: bytes
    policy: ReleasePolicy
    gate: Gate


class ComparisonRecorded(Event, frozen=True, kw_only=True):
    id: str
    at: datetime
    candidate: Origin
    baseline: Origin
    journal_head: bytes
    policy: ReleasePolicy
    criteria: tuple[str, ...] = ()
    shared_cases: bool = False
    differences: tuple[Metric, ...]
    """Those of the whole suite; slices are measured again when asked for."""
    gate: Gate | None = None


class EvaluatorValidated(Event, frozen=True, kw_only=True):
    at: datetime
    version: str
    by: str
    validation: Validation


class EvaluatorRetired(Event, frozen=True, kw_only=True):
    at: datetime
    version: str
    by: str


JournalEvent = (
    RunOpened
    | RunClosed
    | ContentWithheld
    | ContentErased
    | GateRecorded
    | ComparisonRecorded
    | EvaluatorValidated
    | EvaluatorRetired
    | WorkspaceEvent
)
