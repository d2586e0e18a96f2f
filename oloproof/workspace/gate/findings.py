"""What one run's own evidence shows under its project's policy.

Only verdicts are read from the run. Its policy, metrics, decisions and cited trust are not.
"""

from functools import lru_cache

from msgspec import Struct, structs

from oloproof.errors import ConfigError, VerificationError
from oloproof.workspace.accounts.runners import signing_problem
from oloproof.workspace.gate.pins import Pin, pinned
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.policy import GLOBAL, NO_POLICY, ReleasePolicy, Rule
from oloproof_events.results import Decision, Metric
from oloproof_events.trust import Trust, TrustStatus
from oloproof_events.vocabulary import Action, Reason, State
from oloproof_events.workspace import PolicySet
from oloproof_projections.gate.decisions import decision
from oloproof_projections.gate.release import Baseline, decide_release
from oloproof_projections.gate.stopping import stopping_obstacle
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.metrics.measuring import measure
from oloproof_projections.run.state import RunState

_DISTRUST = {
    Reason.evaluator_not_validated,
    Reason.evaluator_below_policy_bar,
    Reason.evaluator_recalibration_required,
}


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
    failed_before: tuple[str, ...] = ()
    """Rules that it failed, and that can no longer be decided, as after an erasure."""

    @property
    def failed(self) -> tuple[str, ...]:
        now = (name for name, found in self.decided.items() if found.state is State.FAIL)
        return (*now, *self.failed_before)


def trust_of(space: Workspace, state: RunState, in_force: PolicySet | None) -> dict[str, Trust]:
    """What the workspace's own journal says of the evaluators, and what its owner vouches for."""
    with space.reading() as ledger:
        trust = current_trust(ledger.journal, state)
    for evaluator in state.started.evaluators:
        known = trust.get(evaluator.criterion, Trust())
        vouched = in_force.validations.get(evaluator.version) if in_force else None
        if vouched and known.status is TrustStatus.UNVALIDATED:
            trust[evaluator.criterion] = structs.replace(
                known, status=TrustStatus.VALIDATED, validation=vouched[-1], earlier=vouched[:-1]
            )
    return trust


def stopping_problem(state: RunState, policy: ReleasePolicy) -> str | None:
    """Whoever picks the seed picks the cases, so only the policy's own will do."""
    started = state.started
    if started.stopping and not policy.early_stopping:
        # Even if it never stopped, it gets a wider interval, in which a FAIL could hide.
        return "was started with early stopping, which the workspace's policy does not have"
    if not (state.stopped_early and started.stopping):
        return None
    if started.stopping.seed != policy.early_stopping_seed:
        return "stopped early, and not by an `early_stopping_seed` in the workspace's policy"
    obstacle = stopping_obstacle(
        policy,
        state.definitions,
        replicates=started.replicates,
        grouped=bool(state.groups),
        time_ordered=started.time_ordered,
    )
    return obstacle and f"stopped early, which is not valid with {obstacle}"


def check_baseline(space: Workspace, state: RunState, in_force: PolicySet) -> None:
    if state.partial:
        raise ConfigError(f"The baseline {state.run} did not finish.")
    if changes := pinned(space, in_force.like.run).changes(pinned(space, state.run)):
        raise ConfigError(f"The baseline {state.run} differs from the pinned suite. {changes[0]}")
    if problem := stopping_problem(state, in_force.policy):
        raise ConfigError(f"The baseline {state.run} {problem}.")
    if in_force.require_runner and (problem := signing_problem(space, state)):
        raise ConfigError(f"The policy requires a runner, and the baseline {state.run} {problem}.")


@lru_cache(128)
def finding(space: Workspace, run: str, _basis: int) -> Finding:
    """Shared between requests, so it must not be changed."""
    state, summary = space.fold(run), space.summary(run)
    with space.reading():
        project = summary.project
        in_force, number = project.in_force, len(project.policies)
        baseline = project.baseline_for(summary)
    if in_force is None:
        # The client's rules are named only to show what was left undecided.
        found = Finding(policy=structs.replace(NO_POLICY, rules=state.started.policy.run_rules))
        found.notes.append(
            "The project has no policy here. An owner sets one with `oloproof policy set FILE`."
        )
    else:
        found = Finding(policy=in_force.policy, number=number)
        _hold_to_pin(space, state, in_force, found)
    if in_force is None or found.notes:
        found.metrics = measure(state, found.policy.confidence_level, {})
        return found

    trust = trust_of(space, state, in_force)
    assessed = decide_release(state, None, found.policy, trust)
    found.metrics = assessed.metrics
    found.decided = {d.rule_id: d for d in assessed.gate.decisions} if assessed.gate else {}
    if found.policy.comparison_rules:
        try:
            _compare(space, state, baseline, in_force, trust, found)
        except (ConfigError, VerificationError) as error:
            found.notes.append(f"The comparison rules cannot be decided. {error}")
            failed = summary.ruled.failed if summary.ruled else ()
            found.failed_before = tuple(name for name in failed if name not in found.decided)
    sampled = summary.corrected | {name for name, cited in state.trust.items() if cited.sample}
    unsigned = signing_problem(space, state) if in_force.require_runner else None
    if unsigned:
        found.notes.append(f"The policy requires a runner, and the run {unsigned}.")
    for rule in found.policy.rules:
        if rule.id in found.decided:
            _qualify(state, rule, found, sampled, bool(unsigned))
    return found


def _hold_to_pin(space: Workspace, state: RunState, in_force: PolicySet, found: Finding) -> None:
    try:
        found.suite_changes = pinned(space, in_force.like.run).changes(Pin(state))
    except VerificationError as error:
        found.notes.append(f"The pinned run cannot be read: {error}.")
    if found.suite_changes:
        found.notes += ["The run differs from the pinned suite.", *found.suite_changes]
    if space.summary(in_force.like.run).pushed.commit and not state.started.commit:
        found.notes.append(
            "The run names no git commit, as the pinned run does, so earlier attempts cannot be "
            "found. Run it in a checkout where `git rev-parse HEAD` works."
        )
    if problem := stopping_problem(state, in_force.policy):
        found.notes.append(f"The run {problem}.")


def _compare(
    space: Workspace,
    state: RunState,
    against: str | None,
    in_force: PolicySet,
    trust: dict[str, Trust],
    found: Finding,
) -> None:
    if against is None:
        raise ConfigError(
            "The project has no baseline other than this run. An owner sets one with "
            "`oloproof policy baseline RUN`."
        )
    baseline, rules = space.fold(against), found.policy.comparison_rules
    check_baseline(space, baseline, in_force)
    release = decide_release(state, Baseline(baseline), found.policy, trust)
    comparison, decided = release.comparison, release.gate
    assert comparison and decided
    for rule in rules:
        _check_readable(rule, (state, baseline))
    found.baseline = against
    found.decided |= {d.rule_id: d for d in decided.decisions}
    read = dict.fromkeys((rule.metric, rule.scope) for rule in rules)
    found.differences = [comparison.difference(*place) for place in read]


def _check_readable(rule: Rule, runs: tuple[RunState, RunState]) -> None:
    for run in runs:
        criteria = run.definitions.metrics[rule.metric].criteria
        if any(run.verdicts[run.definitions.index[name]].scores_withheld for name in criteria):
            raise ConfigError(
                f"Rule '{rule.id}' pairs ranking scores, which {run.run} withholds. Add raw_inputs "
                "and raw_outputs to `egress`, and push both runs again."
            )
        # A small slice's name is content, which a run could set to that of another slice.
        named = [part.is_public for part in run.slices.all if part.scope == rule.scope]
        if rule.scope != GLOBAL and named != [True]:
            raise ConfigError(
                f"Rule '{rule.id}' reads {rule.scope}, and {run.run} has no such slice with at "
                "least `min_slice_support` cases."
            )


def _qualify(
    state: RunState, rule: Rule, found: Finding, sampled: frozenset[str], unsigned: bool
) -> None:
    """Add what the workspace cannot verify to a rule's decision."""
    made = found.decided[rule.id]
    outcome, reasons = made.state, list(made.reasons)
    if state.stopped_early and outcome is State.INSUFFICIENT_EVIDENCE:
        # Or stopping under a looser policy would turn a FAIL into a state that may not block.
        reasons.insert(0, Reason.workspace_cannot_decide)
        found.notes.append(f"The run stopped early, before rule '{rule.id}' was settled.")
    reads_interval = not rule.compares and rule.max_failures is None
    on_sample = reads_interval and sampled & set(state.definitions.metrics[rule.metric].criteria)
    if on_sample and _DISTRUST.intersection(reasons):
        reasons.insert(0, Reason.ppi_not_verified)
    if unsigned and outcome is State.PASS:
        outcome, reasons = State.INSUFFICIENT_EVIDENCE, [Reason.execution_not_verified]
    elif unsigned and not (outcome is State.FAIL and made.release_action is Action.BLOCK):
        reasons.append(Reason.execution_not_verified)
    found.decided[rule.id] = decision(rule, outcome, reasons, found.policy)
