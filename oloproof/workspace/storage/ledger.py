"""The fold of a workspace's journal: a summary of each run and project, so no page scans runs."""

from bisect import insort
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import takewhile
from operator import attrgetter

from oloproof.workspace.protocol.gate import Standing
from oloproof_events import workspace as acts
from oloproof_events.journal import (
    CollectorSet,
    ContentErased,
    ContentWithheld,
    JournalEvent,
    LabelRecorded,
    LabelWithdrawn,
    ReviewOpened,
    RunClosed,
    RunOpened,
)
from oloproof_events.results import Metric
from oloproof_events.signatures import RunSigned
from oloproof_events.vocabulary import Category
from oloproof_projections.journal.fold import Journal, RunEntry

MAIN_BRANCHES = ("main", "master")
_BOOKKEEPING = (
    acts.DifferencesKept
    | acts.RunLeasedToRunner
    | RunOpened
    | RunClosed
    | RunSigned
    | ContentWithheld
    | ContentErased
)
_HARMLESS = (
    RunOpened
    | RunClosed
    | acts.MemberInvited
    | acts.MemberJoined
    | acts.PasswordLinkMade
    | acts.TokenCreated
    | acts.TokenRevoked
    | acts.CredentialSet
    | acts.CredentialDeleted
    | acts.JobMoved
    | acts.JobCancelled
    | acts.RunLeasedToRunner
    | acts.RunRuled
    | acts.RunPushedAgain
    | acts.RunSignedOff
    | acts.ComparisonPushed
    | CollectorSet
    | ReviewOpened
    | LabelRecorded  # a label decides nothing until its review closes
    | LabelWithdrawn
    | acts.CaseSkipped
)
"""They change no decision."""
_EARLIEST = datetime.fromtimestamp(0, UTC)


@dataclass(eq=False, repr=False)
class RunSummary:
    entry: RunEntry
    pushed: acts.RunPushed
    """Its first arrival."""
    project: "Project"
    attempts: list["RunSummary"]
    """The runs of its commit and system version, itself among them."""
    corrected: frozenset[str] = frozenset()
    ruled: acts.RunRuled | None = None
    superseded: acts.AttemptSuperseded | None = None
    content_changes: int = 0
    erased: frozenset[Category] = frozenset()
    """The categories of which the workspace has erased some, or has declined to keep some."""
    leased_to: bytes | None = None
    """The key of the runner that made it for a job."""
    differences_kept: dict[str, dict[tuple[str, str, float], Metric]] = field(default_factory=dict)
    """By baseline, and then by metric, scope and confidence."""
    compared_with: list[str] = field(default_factory=list)
    failed_as_of: tuple[int, tuple[str, ...]] = (-1, ())
    """A basis, and the rules that the run's own evidence fails on it."""
    gate_as_of: tuple[tuple[object, ...], Standing] | None = None
    """A basis with the attempts that stand, and the run's gate on those grounds."""
    pushers: frozenset[str] = frozenset()
    """All who have pushed it, with whoever made their tokens."""
    signatures: dict[str, tuple[int, acts.RunSignedOff]] = field(default_factory=dict)
    """Each member's latest sign-off, after its event's number. It may have lapsed."""
    withdrawn: frozenset[str] = frozenset()
    """The members who took theirs back."""

    @property
    def id(self) -> str:
        return self.pushed.run

    @property
    def at(self) -> datetime:
        """When it ran, within reason: a client's clock cannot keep it at the top of a list."""
        return max(_EARLIEST, min(self.entry.opened.at, self.pushed.at))


@dataclass(eq=False, repr=False)
class Project:
    """Its lists of runs are oldest first."""

    name: str
    runs: list[RunSummary] = field(default_factory=list)
    main: list[RunSummary] = field(default_factory=list)
    others: list[RunSummary] = field(default_factory=list)
    branches: dict[str, list[RunSummary]] = field(default_factory=dict)
    attempts: dict[tuple[str, str | None], list[RunSummary]] = field(default_factory=dict)
    policies: list[acts.PolicySet] = field(default_factory=list)
    baselines: list[str] = field(default_factory=list)
    rejudged: dict[str, str] = field(default_factory=dict)
    """Each run that only judged another's outputs again, with that other run."""
    preferences: dict[str, str] = field(default_factory=dict)
    """Each preference run, with its candidate."""
    changed_at: int = 0

    @property
    def in_force(self) -> acts.PolicySet | None:
        return self.policies[-1] if self.policies else None

    @property
    def baseline(self) -> str | None:
        return self.baselines[-1] if self.baselines else None

    def own_runs(self, run: RunSummary) -> set[str]:
        """Its attempts, and the copies of them that were judged again."""
        own = {attempt.id for attempt in run.attempts}
        return own | {copy for copy, source in self.rejudged.items() if source in own}

    def baseline_for(self, run: RunSummary) -> str | None:
        """Use the baseline from before this commit was promoted, or a regression would be compared
        with itself and pass."""
        own = self.own_runs(run)
        earlier = list(takewhile(lambda other: other not in own, self.baselines))
        # A first baseline has none before it, and later attempts at its commit are held to it.
        first = [
            other for other in self.baselines[:1] if run.id not in (other, self.rejudged.get(other))
        ]
        return next(reversed(earlier or first), None)


class Ledger:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.projects: dict[str, Project] = {}
        self.runs: dict[str, RunSummary] = {}
        self.runners: dict[str, acts.RunnerRegistered] = {}
        """Those that are not revoked, by name."""
        self.revoked_keys: dict[bytes, str] = {}
        self.trail: list[tuple[int, JournalEvent]] = []
        """What people and tokens did, with each event's number."""
        self.changes: list[tuple[int, JournalEvent]] = []
        """Likewise, all that may have changed some run's evidence or ended a sign-off."""
        self.submitters: dict[str, frozenset[str]] = {}
        """Who answers for each job."""
        self.registrars: dict[bytes, frozenset[str]] = {}
        """Who answers for each runner's key."""
        self._makers: dict[str, frozenset[str]] = {}
        self._seen = self._changed_at = 0

    @property
    def length(self) -> int:
        return self._seen

    def basis(self, project: Project) -> int:
        """The last event that could change a decision: one made since then still holds."""
        return max(self._changed_at, project.changed_at)

    def catch_up(self) -> None:
        for event in self.journal.events[self._seen :]:
            self._seen += 1
            self._apply(event)
            if not isinstance(event, _BOOKKEEPING):
                self.trail.append((self._seen, event))
            if not isinstance(event, _HARMLESS) and self._is_news(event):
                self.changes.append((self._seen, event))

    def _is_news(self, event: JournalEvent) -> bool:
        """These two also come just before a run's first push, which then stands for them."""
        return not isinstance(event, RunSigned | ContentWithheld) or event.run in self.runs

    def answering_for(self, by: str) -> frozenset[str]:
        """A token's maker answers for it. Ask at the time of the act, since names are reused."""
        return self._makers.get(by, frozenset()) | {by}

    def _apply(self, event: JournalEvent) -> None:
        match event:
            case acts.RunPushed():
                summary = self.runs.get(event.run) or self._add(event)
                summary.erased = summary.erased.union(event.dropped)
                summary.pushers |= self.answering_for(event.by)
                if not summary.corrected.issuperset(event.corrected):
                    summary.corrected = summary.corrected.union(event.corrected)
                    summary.project.changed_at = self._seen
            case acts.RunRuled():
                summary = self.runs[event.run]
                summary.ruled, summary.failed_as_of = event, (event.basis, event.failed)
            case acts.PolicySet():
                self.projects[event.project].policies.append(event)
                self.projects[event.project].changed_at = self._seen
            case acts.BaselineSet():
                self.projects[event.project].baselines.append(event.baseline.run)
                self.projects[event.project].changed_at = self._seen
            case acts.AttemptSuperseded():
                self.runs[event.attempt].superseded = event
            case acts.ComparisonPushed():
                self.runs[event.candidate].compared_with.append(event.baseline)
            case acts.DifferencesKept():
                summary = self.runs[event.candidate]
                kept = summary.differences_kept.setdefault(event.baseline, {})
                kept.update(((m.metric, m.scope, level), m) for level, m in event.differences)
                summary.project.changed_at = self._seen
            case acts.RunLeasedToRunner():
                self.runs[event.run].leased_to = event.key
            case RunSigned():
                if event.run in self.runs:
                    self.runs[event.run].project.changed_at = self._seen
            case acts.RunnerRegistered():
                self.runners[event.name], self._changed_at = event, self._seen
                self.registrars[event.key] = self.answering_for(event.by)
            case acts.RunnerRevoked():
                self.revoked_keys[self.runners.pop(event.name).key] = event.name
                self._changed_at = self._seen
            case ContentWithheld(run=run) | ContentErased(stream=run):
                if run in self.runs:
                    self.runs[run].content_changes += 1
                    if isinstance(event, ContentErased):
                        self.runs[run].erased |= set(event.erasure.categories)
                    self.runs[run].project.changed_at = self._seen
            case acts.RunPushedAgain():
                self.runs[event.run].pushers |= self.answering_for(event.by)
            case acts.RunSignedOff():
                summary = self.runs[event.run]
                summary.signatures.pop(event.by, None)
                summary.signatures[event.by] = self._seen, event
                summary.withdrawn -= {event.by}
            case acts.SignoffWithdrawn():
                self.runs[event.run].withdrawn |= {event.by}
            case acts.TokenCreated():
                self._makers[f"token:{event.name}"] = self.answering_for(event.by)
            case acts.JobMoved():
                self.submitters.setdefault(event.job, self.answering_for(event.by))
            case acts.MemberRoleChanged() | acts.MemberRemoved():
                pass
            case _ if isinstance(event, _HARMLESS):
                pass
            case _:  # whatever is not known to be harmless has every run decided afresh
                self._changed_at = self._seen

    def _add(self, event: acts.RunPushed) -> RunSummary:
        entry = self.journal.runs[event.run]
        project = self.projects.setdefault(entry.opened.project, Project(entry.opened.project))
        attempts: list[RunSummary] = []
        if event.commit:
            attempts = project.attempts.setdefault((event.commit, entry.opened.version), [])
        summary = RunSummary(entry, event, project, attempts)
        attempts.append(summary)
        # A run that was only judged again is no news of its branch.
        branch = None if entry.opened.rejudges else event.branch
        if entry.opened.against:  # its candidate's comparison rules may now be decided
            project.changed_at = self._seen
            project.preferences[event.run] = entry.opened.rejudges or ""
        elif entry.opened.rejudges:
            project.rejudged[event.run] = entry.opened.rejudges
        if entry.opened.variant:  # one more variant widens the intervals of the others
            project.changed_at = self._seen
        lists = [project.runs, project.main if branch in MAIN_BRANCHES else project.others]
        if branch:
            lists.append(project.branches.setdefault(branch, []))
        for runs in lists:
            insort(runs, summary, key=attrgetter("at"))
        self.runs[event.run] = summary
        return summary
