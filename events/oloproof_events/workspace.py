"""The journal events of a workspace, which are its audit trail."""

from datetime import datetime
from enum import StrEnum, auto

from oloproof_events.content import Ref
from oloproof_events.event import Event
from oloproof_events.policy import ReleasePolicy
from oloproof_events.results import Decision, Gate, Metric
from oloproof_events.run import Count, EvaluatorInfo, Origin, RunId
from oloproof_events.signatures import PublicKey, RunSigned
from oloproof_events.trust import Validation
from oloproof_events.vocabulary import Category


class Role(StrEnum):
    owner = auto()
    member = auto()
    reviewer = auto()
    worker = auto()


class Act(Event, frozen=True, kw_only=True):
    """`by` is a member's name, `token:NAME`, or `server:admin` for a command on the server."""

    at: datetime
    by: str


class WorkspaceCreated(Act, frozen=True, kw_only=True):
    pass


class MemberInvited(Act, frozen=True, kw_only=True):
    name: str
    role: Role


class MemberJoined(Act, frozen=True, kw_only=True):
    """They chose a password."""


class MemberRoleChanged(Act, frozen=True, kw_only=True):
    name: str
    role: Role


class PasswordLinkMade(Act, frozen=True, kw_only=True):
    """For an existing member, whose role stays as it is."""

    name: str


class MemberRemoved(Act, frozen=True, kw_only=True):
    name: str


class TokenCreated(Act, frozen=True, kw_only=True):
    name: str
    role: Role
    project: str | None = None
    promote: bool = False


class TokenRevoked(Act, frozen=True, kw_only=True):
    name: str


class PolicySet(Act, frozen=True, kw_only=True):
    """All that says how a project is decided. It replaces the one before, validations included."""

    project: str
    policy: ReleasePolicy
    like: Origin
    """The run whose suite and evaluators are pinned."""
    validations: dict[str, tuple[Validation, ...]] = {}
    """By evaluator version: one for each set of served models, oldest first."""
    require_runner: bool = False
    max_egress: tuple[Category, ...] | None = None
    slice_keys: dict[str, bytes] = {}
    """By a rule's scope, the key of its slice, which finds it even once its value is erased."""
    signoff: bool = True
    """Whether two members may let a blocked run ship."""

    def vouched_for(self, evaluator: EvaluatorInfo) -> tuple[Validation, ...]:
        """Its validations, under its present version or one that an earlier release gave it."""
        return next(filter(None, map(self.validations.get, evaluator.versions)), ())


class BaselineSet(Act, frozen=True, kw_only=True):
    project: str
    baseline: Origin


class AttemptSuperseded(Act, frozen=True, kw_only=True):
    """Its FAILs no longer stand against the other runs of its commit and system version."""

    attempt: RunId
    reason: Ref


class RunPushed(Act, frozen=True, kw_only=True):
    """A run arrived, or more of its content did."""

    run: RunId
    commit: str | None = None
    branch: str | None = None
    sent: tuple[Category, ...] = ()
    corrected: tuple[str, ...] = ()
    """The criteria that the client decides on a sample of labels that it drew itself."""
    dropped: tuple[Category, ...] = ()
    """Categories that were sent too, of which some or all was not kept because it was erased."""


class RunPushedAgain(Act, frozen=True, kw_only=True):
    """By someone else, and with nothing new. They now count among its pushers."""

    run: RunId


class RunSignedOff(Act, frozen=True, kw_only=True):
    """One member's word that a blocked run may ship. It replaces their earlier one."""

    run: RunId
    evidence: str
    """A digest of the run's head, the policy and all else that the gate rested on."""
    policy: int
    """Which of the project's policies, counted from 1."""
    waived: tuple[Decision, ...]
    reason: Ref


class SignoffWithdrawn(Act, frozen=True, kw_only=True):
    """They took back their own signature."""

    run: RunId


class RunRuled(Act, frozen=True, kw_only=True):
    """The workspace's own gate for a run, recorded whenever it or its grounds have changed."""

    run: RunId
    basis: int
    """The number of the last journal event that bore on the project's decisions."""
    policy: int
    """Which of the project's policies, counted from 1; 0 when it had none."""
    baseline: RunId | None = None
    gate: Gate
    failed: tuple[str, ...] = ()
    """The rules that this run fails on its own evidence."""
    metrics: tuple[Metric, ...]
    """Those of the whole suite."""
    signed_off_by: tuple[str, ...] = ()
    """Whose signatures let it ship, if the gate is SIGNED_OFF."""


class ComparisonPushed(Act, frozen=True, kw_only=True):
    candidate: RunId
    baseline: RunId


class ErasureOrdered(Act, frozen=True, kw_only=True):
    run: RunId
    categories: tuple[Category, ...]


class ProjectErasureOrdered(Act, frozen=True, kw_only=True):
    """For every run of the project: these cases, or all of them if none is named."""

    project: str
    cases: tuple[str, ...] = ()
    categories: tuple[Category, ...]


class DifferencesKept(Act, frozen=True, kw_only=True):
    """Differences in ranking metrics, measured before an erasure took the scores behind them."""

    candidate: RunId
    baseline: RunId
    differences: tuple[tuple[float, Metric], ...]
    """Each after its confidence level."""


class CaseSkipped(Act, frozen=True, kw_only=True):
    """A person gave no label, and said why. A skip with no note is not recorded."""

    run: RunId
    criterion: str
    case_id: str
    replicate: Count = 0
    note: Ref


class RunLeasedToRunner(Act, frozen=True, kw_only=True):
    """The worker that made this run proved that it held the key. A killed one cannot sign."""

    run: RunId
    key: PublicKey


class RunnerRegistered(Act, frozen=True, kw_only=True):
    name: str
    key: PublicKey


class RunnerRevoked(Act, frozen=True, kw_only=True):
    """Whatever it signed, before or since, no longer counts as signed."""

    name: str


class CredentialSet(Act, frozen=True, kw_only=True):
    name: str
    hosts: Ref


class CredentialDeleted(Act, frozen=True, kw_only=True):
    name: str


class JobState(StrEnum):
    receiving = auto()
    queued = auto()
    running = auto()
    finished = auto()
    failed = auto()
    cancelled = auto()

    @property
    def is_final(self) -> bool:
        return self in (JobState.finished, JobState.failed, JobState.cancelled)


class JobMoved(Act, frozen=True, kw_only=True):
    job: str
    state: JobState


class JobCancelled(Act, frozen=True, kw_only=True):
    """While it ran. It ends once its worker has stopped."""

    job: str


WorkspaceEvent = (
    WorkspaceCreated
    | MemberInvited
    | MemberJoined
    | MemberRoleChanged
    | PasswordLinkMade
    | MemberRemoved
    | TokenCreated
    | TokenRevoked
    | PolicySet
    | BaselineSet
    | AttemptSuperseded
    | RunPushed
    | RunPushedAgain
    | RunSignedOff
    | SignoffWithdrawn
    | RunRuled
    | ComparisonPushed
    | ErasureOrdered
    | ProjectErasureOrdered
    | DifferencesKept
    | CaseSkipped
    | RunLeasedToRunner
    | RunSigned
    | RunnerRegistered
    | RunnerRevoked
    | CredentialSet
    | CredentialDeleted
    | JobMoved
    | JobCancelled
)
