"""From a metric to a rule's state, and from the states to the gate."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from oloproof_events.policy import ReleasePolicy, Rule
from oloproof_events.results import Decision, Gate, Interval, Metric
from oloproof_events.vocabulary import Action, Method, Reason, State
from oloproof_projections.gate.rules import Reading, read_count, read_interval
from oloproof_projections.judges.bias import UNBIASED, JudgeBias

UNDECIDED_EXIT, PARTIAL_EXIT = 3, 5
MAX_EXCLUDED = 0.1
ALWAYS_BLOCK = (
    Reason.workspace_cannot_decide,
    Reason.execution_not_verified,
    Reason.ppi_not_verified,
)
_EXITS = {State.FAIL: 1, State.MANUAL_REVIEW: 4, State.INSUFFICIENT_EVIDENCE: 3, State.PASS: 3}


class Grounds(NamedTuple):
    """What a rule must allow for besides its metric."""

    doubts: Collection[Reason] = ()
    """What stands against the evaluators behind the metric."""
    bias: JudgeBias = UNBIASED
    repeated: bool = False
    """Over half of the suite is copies."""
    limits_exclusions: bool = True
    uncounted: bool = False
    """The suite may have cases that the run does not list."""
    shrinkage: float = 0.0
    """By what share the candidate's suite is smaller than the baseline's."""


def decide(rule: Rule, metric: Metric, policy: ReleasePolicy, grounds: Grounds) -> Decision:
    if reasons := _for_review(rule, metric, policy, grounds.doubts):
        return decision(rule, State.MANUAL_REVIEW, reasons, policy)
    if reasons := _too_thin(rule, metric, policy, grounds):
        return decision(rule, State.INSUFFICIENT_EVIDENCE, reasons, policy)
    state, reason = _read(rule, metric, UNBIASED)
    reasons = [reason]
    # A FAIL stands whatever follows, so that no system escapes one by abstaining.
    if state is not State.FAIL and (withheld := _withholds_pass(rule, metric, grounds, state)):
        reasons = withheld if state is State.PASS else withheld + reasons
        state = State.INSUFFICIENT_EVIDENCE
    if metric.ceiling_exceeded:
        reasons.append(Reason.cost_ceiling_exceeded)
    return decision(rule, state, reasons, policy)


def _read(rule: Rule, metric: Metric, bias: JudgeBias) -> Reading:
    if rule.max_failures is not None:
        overlooked = round(bias.lenient * metric.n_observed)
        possible = (metric.possible_failures or 0) + overlooked
        return read_count(rule.max_failures, metric.observed_failures or 0, possible)
    interval = metric.interval or Interval(None, None)
    return read_interval(rule, *bias.widen(interval, difference=rule.compares))


def _withholds_pass(rule: Rule, metric: Metric, grounds: Grounds, state: State) -> list[Reason]:
    reasons = [Reason.case_count_unknown] if grounds.uncounted else []
    allowed = MAX_EXCLUDED if rule.max_excluded_fraction is None else rule.max_excluded_fraction
    if grounds.limits_exclusions and metric.output_exclusions > allowed:
        reasons.append(Reason.exclusions_exceed_policy)
    if grounds.shrinkage > allowed:
        reasons.append(Reason.suite_shrank)
    corrected = metric.is_corrected and rule.max_failures is None
    if state is State.PASS and not corrected and _read(rule, metric, grounds.bias)[0] is not state:
        reasons.append(Reason.judge_bias_could_change_outcome)
    return reasons


def _for_review(
    rule: Rule, metric: Metric, policy: ReleasePolicy, doubts: Collection[Reason]
) -> list[Reason]:
    reasons = [Reason.policy_requires_review] if rule.requires_manual_review else []
    if rule.max_failures is None:
        if metric.unsupported:
            reasons.append(metric.unsupported)
        if metric.method is Method.clustered and not policy.allow_approximate_methods:
            reasons.append(Reason.approximate_method_not_permitted)
    if Reason.evaluator_retired in doubts:
        reasons.append(Reason.evaluator_retired)
    return reasons


def _too_thin(rule: Rule, metric: Metric, policy: ReleasePolicy, grounds: Grounds) -> list[Reason]:
    reasons = [] if metric.n_observed or metric.observed_failures else [Reason.no_observations]
    if rule.max_failures is not None:
        return [*reasons, *grounds.doubts]
    if grounds.repeated:
        reasons.append(Reason.repeated_cases)
    if rule.min_support is not None and metric.n_eligible < rule.min_support:
        reasons.append(Reason.insufficient_support)
    if metric.n_missing and rule.max_missing_fraction is not None:
        if metric.n_missing / metric.n_eligible > rule.max_missing_fraction:
            reasons.append(Reason.missingness_exceeds_policy)
    elif metric.n_missing and metric.drops_missing:
        reasons.append(Reason.missingness_unbounded)
    if not metric.is_corrected:
        reasons += grounds.doubts
    if metric.interval is None:
        reasons.append(Reason.interval_unavailable)
    if metric.clusters:
        threshold = rule.min if rule.min is not None else rule.max or 0.0
        if metric.clusters.count < policy.min_clusters:
            reasons.append(Reason.insufficient_clusters)
        elif any(min(band) <= threshold <= max(band) for band in metric.clusters.bands):
            reasons.append(Reason.interval_monte_carlo_uncertain)
    return reasons


def decision(
    rule: Rule, state: State, reasons: Iterable[Reason], policy: ReleasePolicy
) -> Decision:
    reasons = tuple(reasons)
    if state in policy.block_on or any(reason in ALWAYS_BLOCK for reason in reasons):
        action = Action.BLOCK
    else:
        action = Action.WARN if state in policy.warn_on else Action.ALLOW
    return Decision(
        rule_id=rule.id,
        metric=rule.metric,
        scope=rule.scope,
        state=state,
        reasons=reasons,
        release_action=action,
    )


def gate(
    decisions: Sequence[Decision],
    policy: ReleasePolicy,
    *,
    partial: bool,
    blocked_by: Sequence[Reason] = (),
) -> Gate:
    """Of the exit codes that apply, the first of 1, 5, 4 and 3. `blocked_by` always blocks."""
    codes = {_EXITS[d.state] for d in decisions if d.release_action is Action.BLOCK}
    reasons = list(blocked_by)
    if blocked_by:
        codes.add(UNDECIDED_EXIT)
    if partial and policy.block_on_partial_run:
        codes.add(PARTIAL_EXIT)
        reasons.insert(0, Reason.partial_run)
    warns = any(d.release_action is Action.WARN for d in decisions)
    return Gate(
        release_action=Action.BLOCK if codes else Action.WARN if warns else Action.ALLOW,
        exit_code=next((code for code in (1, PARTIAL_EXIT, 4, 3) if code in codes), 0),
        decisions=tuple(decisions),
        reasons=tuple(reasons),
    )
