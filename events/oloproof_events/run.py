"""The events of one run, in the order in which they first appear in its stream."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta

from oloproof_events.content import Ref
from oloproof_events.event import Event
from oloproof_events.history import MAX_VARIANTS, History
from oloproof_events.model_calls import ModelCallStatus, ModelProtocol, TokenUsage
from oloproof_events.policy import ReleasePolicy
from oloproof_events.results import Decision, Metric, MetricType
from oloproof_events.trust import PREFERENCE, Scale, Trust
from oloproof_events.vocabulary import (
    Action,
    CallStatus,
    Exclusion,
    Reason,
    Record,
    RunStatus,
    StopCause,
    ValueKind,
)

MAX_REPLICATES = 1000
CHECKS = 2
"""The safeguards of a new decision. 2 adds those on exclusions, copies and a judge's bias."""

Count = Annotated[int, Meta(ge=0, le=2**53)]
Amount = Annotated[float, Meta(ge=0)]
RunId = Annotated[str, Meta(pattern=r"^run_[0-9A-Z]{26}$", max_length=30)]
ModelName = Annotated[str, Meta(max_length=300)]
OnError = Literal["missing", "fail"]
Stage = Literal["retrieve", "generate"]
Measure = Literal[
    "latency_ms",
    "first_token_ms",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "agent_steps",
    "agent_tool_calls",
]
Statistic = Literal["roc_auc", "average_precision"]
SystemKind = Literal["callable", "http", "rag", "imported", "prompt", "command", "recorded"]
ProjectPart = Literal["system", "dataset", "evaluators"]


class OnlyFor(StrEnum):
    """What alone rests on a dependency, where the whole output does not."""

    generate = "generate"
    judgment = "judgment"


class DependencyKind(StrEnum):
    file = "file"
    presence = "presence"
    """Whether a path exists, and as what."""
    folder = "folder"
    """The names in it."""
    data = "data"
    """A file in the project's folder, which native code or a child process might read."""
    package = "package"
    variable = "variable"
    scanned_variable = "scanned_variable"
    """One that only a scan of the environment met, and that the project's code does not name."""
    date = "date"
    working_folder = "working_folder"
    process = "process"
    """This and the rest are things that the system did. Here, it started a child process."""
    native = "native"
    network = "network"
    model_call = "model_call"
    """It made a model call that can be replayed."""
    scan = "scan"
    """It scanned the environment."""
    rewrite = "rewrite"
    """A file that it may have read changed during the run."""


class SystemInfo(Record, frozen=True, kw_only=True):
    name: str
    version: str | None = None
    kind: SystemKind
    identity: bytes
    """The keyed digest of all that was declared about it."""
    params: bytes | None = None
    """The keyed digest of its parameters, if it has any."""

    @property
    def is_staged(self) -> bool:
        return self.kind == "rag"

    @property
    def was_called(self) -> bool:
        """Not so for results that another tool made, which may have no outputs."""
        return self.kind != "imported"


class EvaluatorInfo(Record, frozen=True, kw_only=True):
    criterion: str
    type: str
    version: str
    kind: ValueKind = ValueKind.binary
    range: tuple[float, float] | None = None
    on_execution_error: OnError = "missing"
    judge: bool = False
    """Whether it must be validated against people before it may decide."""
    revision: Annotated[int, Meta(ge=1)] = 1
    """Of a built-in's logic. It rises when the same settings would give other verdicts."""
    earlier: Annotated[tuple[str, ...], Meta(max_length=32)] = ()
    """The versions that earlier releases gave this same evaluator. Their validations still hold."""
    reads: Annotated[tuple[str, ...], Meta(max_length=64)] = ()
    """The parts of a case that a judge was shown besides those that its type implies."""
    scale: Scale | None = None
    """Set for a judge whose score is a grade that people can give too."""

    @property
    def is_pairwise(self) -> bool:
        return self.scale == PREFERENCE

    @property
    def versions(self) -> tuple[str, ...]:
        return self.version, *self.earlier

    def is_same_as(self, other: "EvaluatorInfo") -> bool:
        """Whether the two are one evaluator, perhaps as two releases of Oloproof recorded it."""
        return self.version in other.versions or other.version in self.earlier


class MetricInfo(Record, frozen=True, kw_only=True):
    id: str
    type: MetricType
    criteria: tuple[str, ...] = ()
    on_execution_error: OnError = "missing"
    source: Measure | None = None
    quantile: Annotated[float, Meta(gt=0, lt=1)] | None = None
    cost_ceiling_usd: float | None = None
    statistic: Statistic | None = None


class Stopping(Record, frozen=True):
    """Cases run in the order of SHA-256 of `seed:id`, with a look after each batch."""

    seed: int
    batch_size: int


class Variant(Record, frozen=True, kw_only=True):
    """A run's place in a sweep. A resumed sweep has a newer run in each place."""

    sweep: RunId
    """The sweep's id, which is that of its first run."""
    number: Count
    of: Annotated[int, Meta(ge=1, le=MAX_VARIANTS)]
    by: str
    """The metric that ranks the variants."""
    lower_is_better: bool = False
    seed: int = 0
    """Of the order in which every variant takes the cases."""
    races: bool = False


class Origin(Record, frozen=True):
    """A sealed run, by id and head."""

    run: RunId
    head: bytes


class Source(Record, frozen=True, array_like=True):
    """The event whose result a cache hit, or a resumed run, repeats."""

    run: str
    seq: int


class Usage(Record, frozen=True):
    """None is unknown, never zero."""

    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cost_usd: Amount | None = None


class ModelUse(Record, frozen=True, kw_only=True):
    """What one stage of a judge spent on one case."""

    stage: Count = 0
    served_model: str | None = None
    attempts: Count = 1
    usage: Usage | None = None


class RunStarted(Event, frozen=True, kw_only=True):
    run: RunId
    at: Annotated[datetime, Meta(tz=True)]
    project: str
    engine: str
    key_id: str
    system: SystemInfo
    evaluators: tuple[EvaluatorInfo, ...]
    metrics: tuple[MetricInfo, ...]
    policy: ReleasePolicy
    cases: Annotated[int, Meta(ge=1)]
    declaration: Ref
    """The settings of the system and the evaluators, and the project's folder."""
    replicates: Annotated[int, Meta(ge=1, le=MAX_REPLICATES)] = 1
    slices: tuple[str, ...] = ()
    min_slice_support: int = 30
    time_ordered: bool = False
    stopping: Stopping | None = None
    resumes: Origin | None = None
    uses_cache: bool = True
    commit: str | None = None
    branch: str | None = None
    checks: Annotated[int, Meta(ge=1, le=CHECKS)] = 1
    """Which safeguards its own gate applied, so that it always replays to that gate."""
    copies: Count = 0
    """How many cases repeat an earlier case's input, unless the repeats are declared a sample."""
    written: dict[ProjectPart, bytes] = {}
    """The keyed digest of each part of the project file, if it was made from one."""
    uncounted: bool = False
    """It was imported from a file that may lack cases, and nothing said how many there are."""
    rejudges: Origin | None = None
    """Set when it called no system, and only judged this run's outputs under other evaluators."""
    against: Origin | None = None
    """Set for a preference run, which judged the outputs of `rejudges` against this baseline's."""
    name: str | None = None
    variant: Variant | None = None
    part: bool = False
    """Its cases were picked from a suite, so it decides nothing."""
    aside: bool = False
    """Only parts reuse what it drew. Otherwise one could redraw the failures and keep the rest."""
    diagnoses: Origin | None = None
    """Set for a part that retrieved nothing, and only answered this run's failed cases again."""
    gold: bool = False
    """Beside `diagnoses`: from the right passages. Otherwise from those that the cases had."""


class SliceListed(Event, frozen=True, kw_only=True):
    """One value of a declared slice. Slices are numbered from 0 in the order of these events."""

    dimension: Count
    key: bytes
    """The keyed digest of the value, which pairs it with the same slice of another run."""
    value: Ref | None = None
    public_value: str | None = None
    """One of our own words. In format 1, also a metadata value that enough cases share."""
    shared: bool = False
    """Enough cases share `value` that it is exported whatever its category, until it is erased."""


class CaseListed(Event, frozen=True):
    """Cases are numbered from 0 in the order of these events, which is the dataset's."""

    id: str
    fingerprint: bytes
    row: Ref | None = None
    group: Count | None = None
    slices: tuple[Count, ...] = ()
    excluded: tuple[tuple[Count, Exclusion], ...] = ()
    """The evaluators that the row alone makes inapplicable."""


class MediaListed(Event, frozen=True, kw_only=True):
    """One file that rows name. It follows the last `CaseListed`."""

    cases: tuple[Count, ...]
    data: Ref
    """Its bytes, in base64."""
    key: bytes
    """The keyed digest of its bytes."""
    source: Source | None = None
    """The earlier event that holds the same bytes, which are then not stored again."""


class DependencySeen(Event, frozen=True, kw_only=True):
    """Something that the system was seen to use, and the keyed digest of its state."""

    kind: DependencyKind
    name: Ref
    state: bytes | None
    """None: the system went on to write it, and a later event gives the state that it left.
    Empty: it is the system's own output."""
    reach: OnlyFor | None = None
    """Set when retrieval does not depend on it, or only custom evaluators do."""
    name_key: bytes | None = None
    """The keyed digest of the name, by which it is found again once the name is erased."""
    elsewhere: bool = False
    """It is a path that no search of the project's folder would find."""


class ModelCalled(Event, frozen=True, kw_only=True):
    """One request of the system to a model. It comes before the result of its case."""

    case: Count | None = None
    """None if it was made at import or in a bare thread. Such a call is only counted."""
    replicate: Count = 0
    stage: Stage | None = None
    protocol: ModelProtocol
    model: ModelName | None = None
    served_model: ModelName | None = None
    status: ModelCallStatus = ModelCallStatus.OK
    http_status: Count | None = None
    started_ms: Amount = 0.0
    """Since the system was called."""
    latency_ms: Amount
    tokens: TokenUsage | None = None
    cost_usd: Amount | None = None
    request: Ref | None = None
    """A `StoredRequest`."""
    base: tuple[Count, Count] | None = None
    """The earlier call whose request this one quotes: its unit, and its place among that unit's."""
    reply: Ref | None = None
    """A `StoredReply`."""
    route: bytes | None = None
    """The keyed digest of the server and the requested model."""
    key: bytes | None = None
    """Set if a later run may replay it."""
    source: Source | None = None
    """The call that it replays, whose time and tokens it repeats."""
    discarded: bool = False
    """The case's result does not rest on it, as with the check of the served model."""
    voids_route: bool = False
    """It cannot be replayed, so no call of this run on its route is, lest only some be redrawn."""


class UserSimulated(Event, frozen=True, kw_only=True):
    """What the simulated user said to open one turn. It comes before the result of its case."""

    case: Count
    replicate: Count = 0
    turn: Count
    message: Ref | None = None
    """Text, or null if the user ended the conversation."""
    error: Ref | None = None
    outage: bool = False
    models: tuple[ModelUse, ...] = ()
    key: bytes | None = None
    source: Source | None = None


class StageExecuted(Event, frozen=True, kw_only=True):
    case: Count
    replicate: Count = 0
    stage: Stage
    output: Ref | None = None
    status: CallStatus = CallStatus.OK
    error: Ref | None = None
    latency_ms: Amount
    attempts: Count = 1
    usage: Usage | None = None
    key: bytes | None = None
    source: Source | None = None
    outage: bool = False
    timeout_s: Amount | None = None
    masked: bool = False


class CaseExecuted(Event, frozen=True):
    case: Count
    replicate: Count = 0
    latency_ms: Amount | None = None
    output: Ref | None = None
    key: bytes | None = None
    """Its cache key, if it may be reused."""
    status: CallStatus = CallStatus.OK
    attempts: Count = 1
    usage: Usage | None = None
    error: Ref | None = None
    artifacts: Ref | None = None
    span_names: Ref | None = None
    """The tool and agent names, which the artifacts hold by position."""
    agent_steps: Count | None = None
    agent_tool_calls: Count | None = None
    slices: tuple[Count, ...] = ()
    source: Source | None = None
    retried: bool = False
    """An earlier run failed on this very call."""
    outage: bool = False
    """It failed because a service was away, which says nothing of the system."""
    timeout_s: Amount | None = None
    """The limit that a time-out overran."""
    masked: bool = False
    """Local checks judged the true output. What is stored has a credential masked."""
    spent: Usage | None = None
    """If set, what it spent besides its `ModelCalled` events and reused stages. Else `usage`."""
    first_token_ms: Amount | None = None
    """For a streamed reply: how much of the latency passed before the first piece of the output."""


class BaselineAnswered(Event, frozen=True, kw_only=True):
    """In a preference run, the answer that the candidate's is held against. It names the same
    content as the baseline does, so that erasing either erases both."""

    case: Count
    replicate: Count = 0
    output: Ref | None = None
    artifacts: Ref | None = None
    span_names: Ref | None = None


Side = Literal[-1, 0, 1]


class CaseJudged(Event, frozen=True):
    """Exactly one of `passed`, `score`, `ranked`, `excluded` and `error` is set."""

    case: Count
    evaluator: Count
    replicate: Count = 0
    passed: bool | None = None
    score: float | None = None
    ranked: Ref | None = None
    """A score that copies the output, so it is content, as is the `truth` beside it."""
    truth: Ref | None = None
    excluded: Exclusion | None = None
    error: Ref | None = None
    explanation: Ref | None = None
    probability: float | None = None
    """A judge's share for passing, before any calibration."""
    capped: bool = False
    models: tuple[ModelUse, ...] = ()
    key: bytes | None = None
    source: Source | None = None
    orders: tuple[Side, Side] | None = None
    """A pairwise judge's preference with the candidate shown first, and with it shown second.
    None beside a score means that the two answers were the same, and it was not asked."""


class StoppedEarly(Event, frozen=True):
    """Every rule was settled after this many cases of the seeded order."""

    cases: Count


class ScoresTallied(Event, frozen=True, kw_only=True):
    """How many positive and negative cases share each score, from the lowest score up.

    This is all that a ranking metric needs, and it names no score and no case.
    """

    evaluator: Count
    slice: Count | None = None
    positives: tuple[Count, ...]
    negatives: tuple[Count, ...]


class CacheMissed(Event, frozen=True):
    count: Count
    reason: Ref


class ReplayMissed(Event, frozen=True):
    """So many live calls had a recording, but `system.replay` did not cover their `hosts`."""

    count: Count
    hosts: Ref


class TrustCited(Event, frozen=True):
    """What the journal said of each criterion's evaluator when the run was decided."""

    journal_head: bytes
    trust: dict[str, Trust]


class HistoryCited(Event, frozen=True):
    """The variants and earlier looks that the run's gate allowed for. Absent if there were none."""

    history: History


class MetricComputed(Event, frozen=True):
    result: Metric


class RuleDecided(Event, frozen=True):
    decision: Decision


class GateDecided(Event, frozen=True):
    release_action: Action
    exit_code: int
    reasons: tuple[Reason, ...] = ()


class RunSealed(Event, frozen=True):
    at: datetime
    status: RunStatus
    cause: StopCause | None = None
    error: Ref | None = None


Work = UserSimulated | StageExecuted | CaseExecuted | CaseJudged
RunEvent = (
    RunStarted
    | SliceListed
    | CaseListed
    | MediaListed
    | DependencySeen
    | ModelCalled
    | Work
    | BaselineAnswered
    | StoppedEarly
    | ScoresTallied
    | CacheMissed
    | ReplayMissed
    | TrustCited
    | HistoryCited
    | MetricComputed
    | RuleDecided
    | GateDecided
    | RunSealed
)
