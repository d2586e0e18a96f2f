"""The events of a store's journal: acts that outlive a run."""

from datetime import datetime

from oloproof_events.content import Ref
from oloproof_events.event import Event
from oloproof_events.policy import ReleasePolicy
from oloproof_events.pruning import PruningEvent
from oloproof_events.results import Gate, Metric
from oloproof_events.run import Count, Origin, RunId, Variant
from oloproof_events.traces import TraceHeadNoted
from oloproof_events.trust import Validation
from oloproof_events.vocabulary import Action, Category, Reason, Record, RunStatus
from oloproof_events.workspace import Act, WorkspaceEvent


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
    rejudges: RunId | None = None
    """It only judged this run's outputs again, so it is never `latest`."""
    against: RunId | None = None
    """The baseline, if it is a preference run."""
    name: str | None = None
    params: bytes | None = None
    """The keyed digest of the system's parameters."""
    variant: Variant | None = None
    identity: bytes | None = None
    """A variant's `SystemInfo.identity`."""
    part: bool = False
    aside: bool = False
    diagnoses: RunId | None = None
    """It is a part that answered this run's failed cases again."""

    @property
    def is_ordinary(self) -> bool:
        """Whether it can be the `latest` that a gate, a baseline or a push takes."""
        return not (self.rejudges or self.variant or self.part)


class RunClosed(Event, frozen=True, kw_only=True):
    """The sealed head, kept apart from the run so that a deleted or shortened run shows."""

    run: RunId
    head: bytes
    length: int
    status: RunStatus
    release_action: Action | None = None
    exit_code: int | None = None
    headline: Metric | None = None
    """For listing runs without reading them, as is `cost_usd`. Nothing is decided by either."""
    cost_usd: float | None = None
    cost_is_floor: bool = False
    files: bytes | None = None
    """For a variant, the digest of the states of the files that it used."""


class BaselineNamed(Event, frozen=True, kw_only=True):
    """From now on the project's runs are compared with this one, or with none."""

    at: datetime
    project: str
    run: Origin | None


class ContentWithheld(Event, frozen=True):
    """The categories that an imported run lacks, from now on."""

    run: RunId
    categories: tuple[Category, ...]


class ContentErased(Event, frozen=True):
    stream: str
    at: datetime
    erasure: Erasure


class StreamPruned(Event, frozen=True, kw_only=True):
    """A whole stream, a run's or any other, was removed from the store. It ended at this head."""

    at: datetime
    stream: str
    length: Count
    head: bytes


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
    named_baseline: bool = False
    """It was against the project's baseline, so its gate is the candidate's release gate."""

    @property
    def is_stale(self) -> bool:
        """Such a block speaks of the project as it then was, and says nothing of the run."""
        return bool(self.gate and Reason.stale_run in self.gate.reasons)

    @property
    def is_release_gate(self) -> bool:
        return self.named_baseline and not self.is_stale


class SampleDrawn(Event, frozen=True, kw_only=True):
    """A blind, random sample of a run's answers, for people to label on one criterion."""

    at: datetime
    run: RunId
    criterion: str
    seed: Count
    size: Count
    """As asked for. The run may have had fewer."""
    units: tuple[Count, ...]
    """In the order drawn, each numbered `case * replicates + replicate`."""
    chosen_seed: bool = False
    corrects: bool = False
    """From now on the run's interval for the criterion is the one corrected by this sample."""
    stratified: bool = False
    """Each of the judge's verdicts has its share of the sample, and is corrected by itself."""


class LabelRecorded(Event, frozen=True, kw_only=True):
    """What a person said of one execution."""

    at: datetime
    run: RunId
    criterion: str
    case_id: str
    replicate: Count = 0
    by: str
    passed: bool | None = None
    blind: bool
    """It was given in a sample, without the verdict in view. No other label measures anything."""
    note: Ref | None = None
    grade: int | None = None
    """In place of `passed`, where the criterion has a `Scale`."""

    @property
    def value(self) -> int:
        return bool(self.passed) if self.grade is None else self.grade


class LabelWithdrawn(Event, frozen=True, kw_only=True):
    """Undoes this person's latest label of the execution."""

    at: datetime
    run: RunId
    criterion: str
    case_id: str
    replicate: Count = 0
    by: str


class ReviewOpened(Act, frozen=True, kw_only=True):
    """A workspace drew a sample for its reviewers. The sample is itself recorded, and so starts to
    decide, only when the review closes."""

    sample: SampleDrawn


class ReviewClosed(Act, frozen=True, kw_only=True):
    """Its labels are final, and a case that has none is missing."""

    run: RunId
    criterion: str


class CollectorSet(Act, frozen=True, kw_only=True):
    """Where reviewers' browsers fetch a project's content from, if anywhere."""

    project: str
    address: str | None


class EvaluatorCalibrated(Event, frozen=True, kw_only=True):
    """A fit for a probability judge. The cases that it was fitted on cannot also validate it."""

    at: datetime
    version: str
    criterion: str
    slope: float
    intercept: float
    fitted_on: tuple[str, ...]


class EvaluatorValidated(Event, frozen=True, kw_only=True):
    at: datetime
    version: str
    by: str
    validation: Validation
    reason: Ref | None = None
    adopted: bool = False
    """It came from a validation file, so its labels are in another store."""


class VersionCarriedOver(Event, frozen=True, kw_only=True):
    """A format-1 version of a custom evaluator covered one file. From here on it stands only for
    `version`, which covers all the code that the evaluator uses."""

    at: datetime
    earlier: str
    version: str


class EvaluatorRetired(Event, frozen=True, kw_only=True):
    at: datetime
    version: str
    by: str
    reason: Ref | None = None


JournalEvent = (
    RunOpened
    | RunClosed
    | BaselineNamed
    | ContentWithheld
    | ContentErased
    | StreamPruned
    | PruningEvent
    | GateRecorded
    | ComparisonRecorded
    | SampleDrawn
    | LabelRecorded
    | LabelWithdrawn
    | ReviewOpened
    | ReviewClosed
    | CollectorSet
    | EvaluatorCalibrated
    | EvaluatorValidated
    | VersionCarriedOver
    | EvaluatorRetired
    | TraceHeadNoted
    | WorkspaceEvent
)
