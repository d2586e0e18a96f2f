"""When a run may stop before its last case."""

from oloproof_events.policy import ReleasePolicy
from oloproof_events.results import Gate
from oloproof_events.vocabulary import Method, State
from oloproof_projections.run.definitions import Definitions


def is_settled(gate: Gate | None) -> bool:
    """Whether more cases are of no use to any rule."""
    return not gate or all(d.state in (State.PASS, State.FAIL) for d in gate.decisions)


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
        "the conditional method": policy.difference_method == Method.paired_conditional.value,
        "a rule on a pairwise judge": any(
            metric.type == "preference" and any(rule.metric == name for rule in policy.rules)
            for name, metric in definitions.metrics.items()
        ),
        "replicates": replicates > 1,
        "grouped cases": grouped,
        "time-ordered cases": time_ordered,
        "quantile or ranking metrics": any(
            metric.type in ("quantile", "ranking") for metric in definitions.metrics.values()
        ),
    }
    return next((name for name, present in obstacles.items() if present), None)
