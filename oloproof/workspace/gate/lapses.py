"""Which of the journal's events end a signature on a run.

A signature is held to events and not only to the gate, so undoing a change does not revive it.
"""

from bisect import bisect_right
from itertools import takewhile
from operator import itemgetter

from oloproof.report.wording.signoff import Lapse
from oloproof.workspace.storage.ledger import Ledger, RunSummary
from oloproof_events import journal
from oloproof_events import workspace as acts
from oloproof_events.journal import JournalEvent
from oloproof_events.signatures import RunSigned
from oloproof_projections.run.state import RunState

SIGNING_ROLES = (acts.Role.owner, acts.Role.member)


class Grounds:
    """What one run's gate rests on. Make and use it while the ledger is held still."""

    def __init__(self, ledger: Ledger, summary: RunSummary, state: RunState) -> None:
        self._ledger, self._summary, self._started = ledger, summary, state.started
        project = summary.project
        in_force = project.in_force
        self._attempts = {attempt.id for attempt in summary.attempts}
        self._runs = set(self._attempts)
        self._baselines: set[str] = set()
        """Each that was, or could have become, the one that this run is held to."""
        if in_force and in_force.policy.comparison_rules:
            own = project.own_runs(summary)
            self._baselines = set(takewhile(lambda run: run not in own, project.baselines))
            self._runs.update(filter(None, [project.baseline_for(summary)]))
            self._runs.update(
                run for run, source in project.preferences.items() if source in self._attempts
            )
        self._reads_runners = bool(in_force and in_force.require_runner) or any(
            ledger.runs[run].entry.signatures for run in self._runs
        )

    @property
    def last_change(self) -> int:
        """The number of the last event that changed them. The run's own arrival is the first."""
        return next(seq for seq, event in reversed(self._ledger.changes) if self._change(event))

    def lapse(self, by: str, signed_at: int) -> Lapse | None:
        """The first cause after the event numbered `signed_at`."""
        changes = self._ledger.changes
        for _, event in changes[bisect_right(changes, signed_at, key=itemgetter(0)) :]:
            if cause := self._own_doing(event, by) or self._change(event):
                return cause
        return None

    def _own_doing(self, event: JournalEvent, signer: str) -> Lapse | None:
        match event:
            case acts.SignoffWithdrawn() if (event.by, event.run) == (signer, self._summary.id):
                return Lapse.withdrawn
            case acts.MemberRemoved() if event.name == signer:
                return Lapse.removed
            case acts.MemberRoleChanged() if event.name == signer:
                return None if event.role in SIGNING_ROLES else Lapse.demoted
        return None

    def _change(self, event: JournalEvent) -> Lapse | None:
        project, evaluators = self._summary.project, self._started.evaluators
        match event:
            case acts.PolicySet():
                cause, bears = Lapse.policy, event.project == project.name
            case acts.BaselineSet():
                cause, bears = Lapse.baseline, event.baseline.run in self._baselines
            case acts.RunPushed():
                is_attempt = event.run != self._summary.id and event.run in self._attempts
                cause = Lapse.attempt if is_attempt else Lapse.evidence
                bears = event.run in self._runs
            case acts.AttemptSuperseded():
                cause, bears = Lapse.attempt, event.attempt in self._attempts
            case journal.ContentWithheld():
                cause, bears = Lapse.evidence, event.run in self._runs
            case journal.ContentErased(stream=run) | acts.ErasureOrdered(run=run):
                cause, bears = Lapse.erasure, run in self._runs
            case RunSigned():
                cause, bears = Lapse.runner, event.run in self._runs
            case acts.RunnerRegistered() | acts.RunnerRevoked():
                cause, bears = Lapse.runner, self._reads_runners
            case journal.SampleDrawn() | journal.ReviewClosed():
                # Labels of any run count towards the validation of the judge that they are about.
                judged = any(one.judge and one.criterion == event.criterion for one in evaluators)
                cause, bears = Lapse.labels, judged or event.run in self._runs
            case (
                journal.EvaluatorValidated()
                | journal.EvaluatorRetired()
                | journal.EvaluatorCalibrated()
                | journal.VersionCarriedOver()
            ):
                cause, bears = Lapse.judge, any(event.version in e.versions for e in evaluators)
            case (
                acts.SignoffWithdrawn()
                | acts.MemberRemoved()
                | acts.MemberRoleChanged()
                | acts.ProjectErasureOrdered()  # each run that loses something has its own event
                | acts.DifferencesKept()
            ):
                return None
            case _:  # whatever is not known to be harmless
                return Lapse.evidence
        return cause if bears else None
