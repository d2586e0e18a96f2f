"""The one function that decides a release: live, replayed, gated again, compared or pushed."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from oloproof_events.errors import ConfigError, within
from oloproof_events.history import NO_HISTORY, History
from oloproof_events.journal import RunOpened
from oloproof_events.policy import GLOBAL, ReleasePolicy, Rule
from oloproof_events.results import Decision, Gate, Metric
from oloproof_events.run import CHECKS, RunStarted
from oloproof_events.trust import Trust
from oloproof_events.vocabulary import Action, Reason, RunStatus, State
from oloproof_projections.gate.decisions import Grounds, decide, gate
from oloproof_projections.gate.families import correct
from oloproof_projections.gate.history import after_selection
from oloproof_projections.judges.bias import measured_bias
from oloproof_projections.judges.trust import doubts
from oloproof_projections.run.state import RunState

if TYPE_CHECKING:
    from oloproof_projections.metrics.comparison import Comparison


class Baseline(Struct, frozen=True):
    """A run to hold the candidate against, and which of its metrics and cases to pair."""

    run: RunState
    criteria: Sequence[str] = ()
    shared_cases: bool = False
    measured: Mapping[tuple[str, str, float], Metric] = {}
    """Differences by metric, scope and confidence, from before an erasure took what they need."""
    preferences: Mapping[str, RunState] = {}
    """By criterion, the preference run that holds a pairwise judge's verdicts on the two."""


class Release(Struct, frozen=True, kw_only=True):
    candidate: RunState
    policy: ReleasePolicy
    """With the confidence that was applied, which is higher for one of several variants."""
    trust: Mapping[str, Trust]
    metrics: list[Metric]
    """The candidate's, with slices under their public names. Beside a baseline, and at a look,
    only those that a run rule reads."""
    gate: Gate | None
    """None when the policy has no rule that could be decided."""
    comparison: "Comparison | None" = None
    history: History = NO_HISTORY


def refuse_part(run: RunStarted | RunOpened) -> None:
    if run.diagnoses:
        raise ConfigError(
            f"{run.run} only answered failed cases again, for a diagnosis, so it cannot stand for "
            "a release. Mend the system, and make a whole run with `oloproof run`."
        )
    if run.part:
        raise ConfigError(
            f"{run.run} ran only a part of its suite, so it cannot stand for a release. Make a "
            "whole run with `oloproof run`."
        )


def decide_release(
    candidate: RunState,
    baseline: Baseline | None,
    policy: ReleasePolicy,
    trust: Mapping[str, Trust],
    *,
    blocked_by: Sequence[Reason] = (),
    looking: bool = False,
    checks: int = CHECKS,
    history: History | None = None,
) -> Release:
    """Decide the run rules and, given a baseline, the comparison rules too, as one gate.

    `trust` is that of the candidate's evaluators. `blocked_by` is what the caller knows to block
    whatever the rules say. `looking` is for a look between two batches of an early-stopping run.
    `history` is by default the one that the candidate cites.
    A rule that these runs cannot answer is a `ConfigError` that names it.
    """
    from oloproof_projections.metrics.measuring import measure

    if policy.rules or baseline:
        refuse_part(candidate.started)
    if baseline:
        refuse_part(baseline.run.started)
    history = history or candidate.history
    written, policy = policy, after_selection(policy, history)
    comparison = None
    if baseline:
        from oloproof_projections.metrics.comparison import Comparison

        comparison = Comparison(
            candidate,
            baseline.run,
            policy,
            criteria=baseline.criteria,
            shared_cases=baseline.shared_cases,
            looking=looking,
            measured=baseline.measured,
            history=history,
            preferences=baseline.preferences,
        )
    for at, rule in enumerate(policy.rules):
        with within("rules", at):
            if not rule.compares:
                candidate.definitions.check_rule(rule)
            elif comparison:
                comparison.check_rule(rule)

    only = [rule.metric for rule in policy.run_rules] if looking or baseline else None
    metrics = measure(
        candidate, policy, trust, only=only, looking=looking, checks=checks, history=history
    )
    by_name = {metric.metric: metric for metric in metrics if metric.scope == GLOBAL}
    # A baseline of the very same cases shows how many there are.
    uncounted = candidate.started.uncounted and (baseline is None or baseline.shared_cases)
    decisions = {
        rule.id: decide(
            rule,
            by_name[rule.metric],
            policy,
            _grounds([candidate], rule, policy, trust, checks)._replace(uncounted=uncounted),
        )
        for rule in policy.run_rules
    }
    partial = candidate.partial
    if comparison and policy.comparison_rules:
        decisions |= _decide_comparison(comparison, trust, uncounted)
        read = (comparison.preferences.get(rule.metric) for rule in policy.comparison_rules)
        partial |= any(run.partial for run in (comparison.baseline, *read) if run)
    if history != NO_HISTORY and any(map(_passes_undecided, decisions.values())):
        # Under such a policy a wider interval would release a system that its FAIL blocks.
        plain = decide_release(
            candidate, baseline, written, trust, looking=looking, checks=checks, history=NO_HISTORY
        )
        for made in plain.gate.decisions if plain.gate else ():
            if made.state is State.FAIL and _passes_undecided(decisions[made.rule_id]):
                decisions[made.rule_id] = made
    in_order = [decisions[rule.id] for rule in policy.rules if rule.id in decisions]
    return Release(
        candidate=candidate,
        policy=policy,
        trust=trust,
        metrics=metrics,
        gate=gate(in_order, policy, partial=partial, blocked_by=blocked_by) if in_order else None,
        comparison=comparison,
        history=history,
    )


def _passes_undecided(made: Decision) -> bool:
    return made.state is State.INSUFFICIENT_EVIDENCE and made.release_action is not Action.BLOCK


def _grounds(
    runs: Sequence[RunState],
    rule: Rule,
    policy: ReleasePolicy,
    trust: Mapping[str, Trust],
    checks: int,
) -> Grounds:
    against = [*dict.fromkeys(d for run in runs for d in doubts(run, rule, trust, policy))]
    if checks < 2:
        return Grounds(against, limits_exclusions=False)
    repeated = 2 * runs[0].copies > runs[0].started.cases
    return Grounds(against, measured_bias(runs[0], rule.metric, trust), repeated)


def _decide_comparison(
    comparison: "Comparison", trust: Mapping[str, Trust], uncounted: bool
) -> dict[str, Decision]:
    policy, runs = comparison.policy, (comparison.candidate, comparison.baseline)

    ours, theirs = (len(run.ids) for run in runs)

    def decide_at(rule: Rule, confidence: float) -> tuple[Metric, Decision]:
        metric = comparison.difference(rule.metric, rule.scope, confidence)
        judged = comparison.preferences.get(rule.metric)
        grounds = _grounds([judged] if judged else runs, rule, policy, trust, CHECKS)._replace(
            uncounted=uncounted, shrinkage=(theirs - ours) / theirs
        )
        return metric, decide(rule, metric, policy, grounds)

    rules = {rule.id: rule for rule in policy.comparison_rules}
    decisions = {id: decide_at(rule, policy.confidence_level)[1] for id, rule in rules.items()}
    for family in policy.families:
        decisions |= correct([rules[id] for id in family.rules], policy, decide_at)
    return decisions


def replayed(state: RunState) -> Release:
    """What follows from the run's events alone, under the checks that it was decided with."""
    started = state.started
    release = decide_release(state, None, started.policy, state.trust, checks=started.checks)
    undecided = state.status is RunStatus.RUN_ERROR and not state.gate
    return structs.replace(release, gate=None) if undecided else release


def recorded(state: RunState) -> Release:
    """What the run itself concluded. One that never got that far is measured, and has no gate."""
    concluded = state.metrics and (state.sealed or state.gate)
    return Release(
        candidate=state,
        policy=after_selection(state.started.policy, state.history),
        history=state.history,
        trust=state.trust,
        metrics=state.metrics if concluded else replayed(state).metrics,
        gate=state.gate if concluded else None,
    )
