"""The one decision function for a run: live, replayed, gated again, verified or pushed."""

from collections.abc import Mapping

from msgspec import Struct

from oloproof_events.policy import GLOBAL, ReleasePolicy
from oloproof_events.results import Gate, Metric
from oloproof_events.trust import Trust
from oloproof_events.vocabulary import Method, RunStatus, State
from oloproof_projections.gate.decisions import decide, gate
from oloproof_projections.judges.trust import doubts
from oloproof_projections.run.definitions import Definitions
from oloproof_projections.run.state import RunState


class Assessment(Struct, frozen=True):
    """`gate` is None when the policy has no rule for a run. Slices go by their public names."""

    metrics: list[Metric]
    gate: Gate | None


def assess(
    state: RunState, policy: ReleasePolicy, trust: Mapping[str, Trust], *, looking: bool = False
) -> Assessment:
    """`looking` is for a look between two batches, which measures only what the rules read."""
    from oloproof_projections.metrics.measuring import measure

    rules = policy.run_rules
    only = [rule.metric for rule in rules] if looking else None
    metrics = measure(state, policy.confidence_level, trust, only=only, looking=looking)
    by_name = {metric.metric: metric for metric in metrics if metric.scope == GLOBAL}
    decisions = [
        decide(
            rule,
            by_name[rule.metric],
            policy,
            doubts(state, rule, trust, policy),
        )
        for rule in rules
    ]
    return Assessment(metrics, gate(decisions, policy, partial=state.partial) if rules else None)


def recorded(state: RunState) -> Assessment:
    """What the run itself concluded. One that never got that far is measured, and has no gate."""
    if state.metrics and (state.sealed or state.gate):
        return Assessment(state.metrics, state.gate)
    return Assessment(replayed(state).metrics, None)


def replayed(state: RunState) -> Assessment:
    """What follows from the run's events alone."""
    found = assess(state, state.started.policy, state.trust)
    undecided = state.status is RunStatus.RUN_ERROR and not state.gate
    return Assessment(found.metrics, None) if undecided else found


def is_settled(found: Gate | None) -> bool:
    """Whether more cases are of no use to any rule."""
    return not found or all(d.state in (State.PASS, State.FAIL) for d in found.decisions)


def stopping_obstacle(
    policy: ReleasePolicy,
    definitions: Definitions,
    *,
    replicates: int,
    grouped: bool,
    time_ordered: bool,
) -> str | None:
    """What rules early stopping out: each needs a method that holds only at a size fixed ahead."""
    obstacles = {
        "families": policy.families,
        "the conditional method": Method(policy.difference_method) is Method.paired_conditional,
        "replicates": replicates > 1,
        "grouped cases": grouped,
        "time-ordered cases": time_ordered,
        "quantile or ranking metrics": any(
            metric.type in ("quantile", "ranking") for metric in definitions.metrics.values()
        ),
    }
    return next((name for name, present in obstacles.items() if present), None)
