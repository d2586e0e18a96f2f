"""What a workspace adds to a release's decision, since it did not see the run being made.

Nothing here decides a rule. It takes the decisions of `decide_release`, and can only hold one back.
"""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import NamedTuple

from msgspec import Struct, structs

from oloproof_events.policy import GLOBAL, ReleasePolicy, Rule
from oloproof_events.results import Decision, Gate
from oloproof_events.vocabulary import Action, Reason, State
from oloproof_projections.gate.decisions import ALWAYS_BLOCK, decision, gate
from oloproof_projections.gate.release import Release
from oloproof_projections.gate.stopping import stopping_obstacle
from oloproof_projections.run.state import RunState

_ATTEMPTS_NAMED = 3
_DISTRUST = {
    Reason.evaluator_not_validated,
    Reason.evaluator_below_policy_bar,
    Reason.evaluator_recalibration_required,
}


class Reservations(Struct, frozen=True, kw_only=True):
    """What the workspace cannot verify about a run."""

    unsigned: bool = False
    """The policy requires a runner, and none vouches for the run."""
    client_samples: frozenset[str] = frozenset()
    """The criteria that the client corrects by labels that the workspace did not draw."""
    copies_unpinned: bool = False
    """The pinned run is too old to say how many of its cases are copies."""


class ReservedDecisions(NamedTuple):
    by_rule: dict[str, Decision]
    notes: list[str]


def stopping_problem(state: RunState, policy: ReleasePolicy) -> str | None:
    """The seed chooses which cases run, so a run may stop early only by the policy's own seed."""
    started = state.started
    if started.stopping and not policy.early_stopping:
        # Even a run that never stopped gets a wider interval, which could hide a FAIL.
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


def with_slices_named(state: RunState, keys: Mapping[str, bytes]) -> RunState:
    """A copy in which the slice with each key has that scope, even if its value was erased."""
    scopes = {key: scope for scope, key in keys.items()}
    named = copy(state)
    named.slices = copy(state.slices)
    named.slices.all = [copy(part) for part in state.slices.all]
    for part in named.slices.all:
        part.scope = scopes.get(part.key, part.scope)
    return named


def unreadable_comparison(release: Release, kept: Collection[tuple[str, str, float]]) -> str | None:
    """Why a comparison rule's decision rests on something that the workspace does not have.

    `kept` names the differences that were measured before an erasure took their scores.
    """
    comparison = release.comparison
    if comparison is None:
        return None
    for rule in release.policy.comparison_rules:
        read = [place for place in comparison.measured if place[:2] == (rule.metric, rule.scope)]
        for run in (comparison.candidate, comparison.baseline):
            criteria = run.definitions.metrics[rule.metric].criteria
            columns = [run.verdicts[run.definitions.index[name]] for name in criteria]
            if any(column.scores_withheld for column in columns) and not set(read) <= set(kept):
                return (
                    f"Rule '{rule.id}' pairs ranking scores, which are withheld or erased in "
                    f"{run.run}. Add raw_inputs and raw_outputs to `egress` and push both runs "
                    "again; in place of an erased run, make a new one."
                )
            # A small slice's name is content, which a run could set to that of another slice.
            named = [part.is_public for part in run.slices.all if part.scope == rule.scope]
            if rule.scope != GLOBAL and named != [True]:
                return (
                    f"Rule '{rule.id}' reads a slice, and {run.run} has no such slice with "
                    "at least `min_slice_support` cases."
                )
    return None


def with_reservations(release: Release, reservations: Reservations) -> ReservedDecisions:
    """The release's decisions, each with what the workspace cannot verify about it."""
    state, rules = release.candidate, {rule.id: rule for rule in release.policy.rules}
    reserved = ReservedDecisions({}, [])
    for made in release.gate.decisions if release.gate else ():
        rule, outcome, reasons = rules[made.rule_id], made.state, list(made.reasons)
        if excuse := _client_left_unsettled(state, made, reservations):
            # The client could otherwise turn a FAIL into a state that `block_on` leaves out.
            reasons.insert(0, Reason.workspace_cannot_decide)
            reserved.notes.append(excuse)
        criteria = state.definitions.metrics[rule.metric].criteria
        reads_interval = not rule.compares and rule.max_failures is None
        on_sample = reads_interval and reservations.client_samples.intersection(criteria)
        if on_sample and _DISTRUST.intersection(reasons):
            reasons.insert(0, Reason.ppi_not_verified)
        fail_blocks = outcome is State.FAIL and made.release_action is Action.BLOCK
        if reservations.unsigned and outcome is State.PASS:
            outcome, reasons = State.INSUFFICIENT_EVIDENCE, [Reason.execution_not_verified]
        elif reservations.unsigned and not fail_blocks:
            reasons.append(Reason.execution_not_verified)
        reserved.by_rule[rule.id] = decision(rule, outcome, reasons, release.policy)
    return reserved


def _client_left_unsettled(state: RunState, made: Decision, known: Reservations) -> str | None:
    if state.stopped_early and made.state is State.INSUFFICIENT_EVIDENCE:
        return f"The run stopped early, before rule '{made.rule_id}' was settled."
    if known.copies_unpinned and Reason.repeated_cases in made.reasons:
        return (
            f"Rule '{made.rule_id}' is undecided because most cases are copies, which the pinned "
            "run is too old to confirm. An owner can pin a newer run with `oloproof policy accept`."
        )
    return None


def standing_gate(
    policy: ReleasePolicy,
    own: Mapping[str, Decision],
    failed_in: Mapping[str, Sequence[str]],
    *,
    partial: bool,
    has_policy: bool,
) -> tuple[Gate, list[str]]:
    """The workspace's gate, with its notes. A rule that is absent from `own` cannot be decided.

    `failed_in` names, for each rule, the other attempts on the same commit that failed it.
    """
    decisions, notes = [], []
    cannot = [Reason.workspace_cannot_decide]
    for rule in policy.rules:
        made, runs = own.get(rule.id), failed_in.get(rule.id)
        if made is None:
            made = decision(rule, State.INSUFFICIENT_EVIDENCE, cannot, policy)
        elif runs and made.state is not State.FAIL:
            more = f" and {len(runs) - _ATTEMPTS_NAMED} more" * (len(runs) > _ATTEMPTS_NAMED)
            notes.append(
                f"Rule '{rule.id}' failed in {', '.join(runs[:_ATTEMPTS_NAMED])}{more}, on the "
                f"same commit and system version. By itself this run reads {made.state}."
            )
            made = _failed_elsewhere(rule, made, policy)
        decisions.append(made)
    return gate(decisions, policy, partial=partial, blocked_by=() if has_policy else cannot), notes


def _failed_elsewhere(rule: Rule, own: Decision, policy: ReleasePolicy) -> Decision:
    failed = decision(rule, State.FAIL, [Reason.another_attempt_failed], policy)
    if own.release_action is not Action.BLOCK:
        return failed
    # Where the policy only warns of a FAIL, that must not lift the run's own block.
    kept = [reason for reason in own.reasons if reason in ALWAYS_BLOCK]
    return structs.replace(failed, reasons=(*failed.reasons, *kept), release_action=Action.BLOCK)


def blocked_too(decided: Gate, policy: ReleasePolicy, reasons: Sequence[Reason]) -> Gate:
    """The workspace's gate, with what only its client can know to block the release."""
    if not reasons:
        return decided
    partial = Reason.partial_run in decided.reasons
    others = [reason for reason in decided.reasons if reason is not Reason.partial_run]
    return gate(decided.decisions, policy, partial=partial, blocked_by=[*others, *reasons])
