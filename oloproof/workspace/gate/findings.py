"""What one run's own evidence shows under its project's policy.

Only verdicts are read from the run. Its policy, metrics, decisions and cited trust are not.
"""

from functools import lru_cache

from msgspec import Struct, structs

from oloproof.errors import ConfigError, VerificationError
from oloproof.report.wording.rules import Obstacle
from oloproof.workspace.accounts.runners import signing_problem
from oloproof.workspace.gate.pins import Pin, pinned, slice_keys
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.history import History
from oloproof_events.policy import NO_POLICY, ReleasePolicy
from oloproof_events.results import Decision, Metric
from oloproof_events.trust import Trust, TrustStatus
from oloproof_events.vocabulary import State
from oloproof_events.workspace import PolicySet
from oloproof_projections.gate.history import current_history, history_notes
from oloproof_projections.gate.release import Baseline, Release, decide_release
from oloproof_projections.gate.reservations import (
    Reservations,
    stopping_problem,
    unreadable_comparison,
    with_reservations,
    with_slices_named,
)
from oloproof_projections.journal.preferences import (
    preference_runs,
    preference_trust,
    stored_preferences,
)
from oloproof_projections.judges.later_labels import with_later_labels
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.metrics.measuring import measure
from oloproof_projections.run.state import RunState


class Finding(Struct, kw_only=True):
    """A rule that has no entry in `decided` is one that the workspace cannot decide."""

    policy: ReleasePolicy
    number: int = 0
    metrics: list[Metric] = []
    decided: dict[str, Decision] = {}
    differences: list[Metric] = []
    baseline: str | None = None
    suite_changes: list[str] = []
    notes: list[str] = []
    obstacles: list[Obstacle] = []
    trust: dict[str, Trust] = {}
    failed_before: tuple[str, ...] = ()
    """Rules that it failed, and that can no longer be decided, as against a newer baseline."""
    rankings: dict[tuple[str, str, float], Metric] = {}
    """The differences that need ranking scores, by metric, scope and confidence."""
    unsigned: bool = False
    """The policy requires a runner, and none vouches for the run."""
    takes_signoff: bool = True

    def note(self, obstacle: Obstacle, *notes: str) -> None:
        self.obstacles.append(obstacle)
        self.notes += notes

    @property
    def failed(self) -> tuple[str, ...]:
        now = (name for name, made in self.decided.items() if made.state is State.FAIL)
        return (*now, *self.failed_before)


def trust_of(space: Workspace, state: RunState, in_force: PolicySet | None) -> dict[str, Trust]:
    """What the workspace's own journal says of the evaluators, and what its owner vouches for."""
    with space.reading() as ledger:
        trust = current_trust(ledger.journal, state)
    for evaluator in state.started.evaluators:
        known = trust.get(evaluator.criterion, Trust())
        vouched = in_force.vouched_for(evaluator) if in_force else ()
        if vouched and known.status is TrustStatus.UNVALIDATED:
            known = structs.replace(
                known, status=TrustStatus.VALIDATED, validation=vouched[-1], earlier=vouched[:-1]
            )
            with space.reading() as ledger:
                policies = ledger.projects[state.started.project].policies
                since = min(one.at for one in policies if one.vouched_for(evaluator) == vouched)
                known = with_later_labels(ledger.journal, state, evaluator, known, since)
            trust[evaluator.criterion] = known
    return trust


def preferences_of(
    space: Workspace, candidate: RunState, baseline: RunState, in_force: PolicySet | None
) -> dict[str, RunState]:
    """By criterion, the pushed preference run that speaks for the two, in order of arrival."""
    pair = candidate.origin.run, baseline.origin.run
    with space.reading() as ledger:
        own = ledger.runs[candidate.run].project
        fitting = set(preference_runs(ledger.journal, *pair))
        pushed = [run for run, one in ledger.runs.items() if run in fitting and one.project is own]
    runs = list(map(space.fold, pushed))
    if in_force and in_force.require_runner:
        runs = [run for run in runs if not signing_problem(space, run)]
    return stored_preferences(runs, candidate, baseline)


def check_baseline(space: Workspace, state: RunState, in_force: PolicySet) -> None:
    if state.started.against:
        raise ConfigError(f"{state.run} is a preference run, so it cannot be a baseline.")
    if state.partial:
        raise ConfigError(f"The baseline {state.run} did not finish.")
    if changes := pinned(space, in_force.like.run).changes(pinned(space, state.run)):
        raise ConfigError(f"The baseline {state.run} differs from the pinned suite. {changes[0]}")
    if problem := stopping_problem(state, in_force.policy):
        raise ConfigError(f"The baseline {state.run} {problem}.")
    if in_force.require_runner and (problem := signing_problem(space, state)):
        raise ConfigError(f"The policy requires a runner, and the baseline {state.run} {problem}.")


@lru_cache(128)
def finding_of(space: Workspace, run: str, _basis: int) -> Finding:
    """Shared between requests, so it must not be changed."""
    return examine(space, space.fold(run))


def examine(space: Workspace, state: RunState) -> Finding:
    summary = space.summary(state.run)
    with space.reading():
        in_force, number = summary.project.in_force, len(summary.project.policies)
    if in_force is None:
        # The client's rules are named only to show what was left undecided.
        finding = Finding(policy=structs.replace(NO_POLICY, rules=state.started.policy.run_rules))
        finding.note(Obstacle.no_policy, "The project has no policy here.")
    else:
        finding = Finding(policy=in_force.policy, number=number, takes_signoff=in_force.signoff)
        _admit(space, state, in_force, finding)
    if in_force is None or finding.notes:
        finding.metrics = measure(state, finding.policy, {})
        return finding

    trust = finding.trust = trust_of(space, state, in_force)
    with space.reading() as ledger:
        history = current_history(ledger.journal, state)
    release = _release(space, state, in_force, trust, history, finding)
    finding.policy = release.policy
    finding.notes += history_notes(history, release.policy)
    unsigned = signing_problem(space, state) if in_force.require_runner else None
    if unsigned:
        finding.unsigned = True
        finding.notes.append(f"The policy requires a runner, and the run {unsigned}.")
    cited = {name for name, known in state.trust.items() if known.sample}
    reservations = Reservations(
        unsigned=bool(unsigned),
        client_samples=summary.corrected | cited,
        copies_unpinned=not pinned(space, in_force.like.run).counts_copies,
    )
    finding.decided, notes = with_reservations(release, reservations)
    finding.notes += notes
    failed = summary.ruled.failed if summary.ruled else ()
    undecided = [rule.id for rule in finding.policy.rules if rule.id not in finding.decided]
    finding.failed_before = tuple(name for name in undecided if name in failed)
    if comparison := release.comparison:
        read = dict.fromkeys((rule.metric, rule.scope) for rule in finding.policy.comparison_rules)
        finding.baseline = comparison.baseline.run
        finding.differences = [comparison.difference(*place) for place in read]
        finding.rankings = {k: m for k, m in comparison.measured.items() if m.type == "ranking"}
        # Beside a baseline, a release measures only what its rules read.
        finding.metrics = measure(state, release.policy, trust, history=history)
    else:
        finding.metrics = release.metrics
    return finding


def _admit(space: Workspace, state: RunState, in_force: PolicySet, finding: Finding) -> None:
    """Note whatever keeps the workspace from deciding any rule of this run."""
    if (source := state.started.rejudges) and state.started.against:
        finding.notes.append(
            f"This run only judged the outputs of {source.run} against those of "
            f"{state.started.against.run}. The gate that reads it is that of {source.run}."
        )
        return
    if source:
        finding.note(
            Obstacle.judged_again,
            f"This run called no system: it only judged the outputs of {source.run} again. It can "
            "be a baseline, and gets no gate of its own.",
        )
    try:
        finding.suite_changes = pinned(space, in_force.like.run).changes(Pin(state))
    except VerificationError as error:
        finding.notes.append(f"The pinned run cannot be read: {error}.")
    if finding.suite_changes:
        finding.note(
            Obstacle.changed_suite, "The run differs from the pinned suite.", *finding.suite_changes
        )
    if space.summary(in_force.like.run).pushed.commit and not state.started.commit:
        finding.note(
            Obstacle.no_commit,
            "The run names no git commit, as the pinned run does, so earlier attempts cannot be "
            "found.",
        )
    if problem := stopping_problem(state, in_force.policy):
        finding.note(Obstacle.other_stopping_rule, f"The run {problem}.")


def _baseline(space: Workspace, run: str, in_force: PolicySet) -> Baseline | None:
    summary = space.summary(run)
    with space.reading():
        against = summary.project.baseline_for(summary)
        kept = dict(summary.differences_kept.get(against or "", {}))
    if against is None:
        return None
    state = space.fold(against)
    check_baseline(space, state, in_force)
    return Baseline(state, measured=kept)


def _release(
    space: Workspace,
    state: RunState,
    in_force: PolicySet,
    trust: dict[str, Trust],
    history: History,
    finding: Finding,
) -> Release:
    """Against the project's baseline; or without one, and with a note of why it cannot be used."""
    if in_force.policy.comparison_rules:
        obstacle: Obstacle | None = Obstacle.no_baseline
        problem: str | None = "The project has no baseline other than this run."
        try:
            if baseline := _baseline(space, state.run, in_force):
                pin = pinned(space, in_force.like.run)
                keys = slice_keys(pin, in_force.policy, in_force.slice_keys)
                baseline = structs.replace(baseline, run=with_slices_named(baseline.run, keys))
                judged = preferences_of(space, state, baseline.run, in_force)
                baseline = structs.replace(baseline, preferences=judged)
                trust |= preference_trust(judged, lambda run: trust_of(space, run, in_force))
                release = decide_release(
                    with_slices_named(state, keys),
                    baseline,
                    in_force.policy,
                    trust,
                    history=history,
                )
                obstacle, problem = None, unreadable_comparison(release, baseline.measured)
                if not problem:
                    return release
        except (ConfigError, VerificationError) as error:
            obstacle, problem = Obstacle.unusable_baseline, str(error)
        finding.obstacles += filter(None, [obstacle])
        finding.notes.append(f"The comparison rules cannot be decided. {problem}")
    return decide_release(state, None, in_force.policy, trust, history=history)
