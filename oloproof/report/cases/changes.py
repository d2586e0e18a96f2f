"""Which cases a candidate fixed and which it broke. That depends on which way is better."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from oloproof_events.policy import Rule
from oloproof_events.results import Metric
from oloproof_projections.run.state import RunState

if TYPE_CHECKING:
    from oloproof_projections.metrics.comparison import Comparison


class Changes(Struct, frozen=True):
    fixed: list[str]
    broken: list[str]


def lower_is_better(metric: str, rules: Sequence[Rule], run: RunState) -> bool:
    return run.definitions.lower_is_better(metric, [*rules, *run.started.policy.rules])


def case_gains(comparison: "Comparison", falling: set[str]) -> dict[str, dict[int, float]]:
    """For each metric that averages a verdict or a score, how much better each changed case did.

    In the `falling` metrics, lower is better. Cases go by their number in the candidate.
    """
    return {
        name: {
            case: -shift if name in falling else shift
            for case, shift in comparison.shifts(name).items()
        }
        for name, pairs in comparison.pairs.items()
        if pairs.info.criteria and pairs.info.type not in ("ranking", "quantile")
    }


def changed_cases(gains: dict[int, float], ids: Sequence[str]) -> Changes:
    """The largest change comes first."""
    by_size = sorted(gains, key=lambda case: -abs(gains[case]))
    return Changes(
        [ids[case] for case in by_size if gains[case] > 0],
        [ids[case] for case in by_size if gains[case] < 0],
    )


def with_counts_swapped(difference: Metric) -> Metric:
    """A difference counts each rise as fixed, which is wrong where lower is better."""
    return structs.replace(difference, n_fixed=difference.n_broken, n_broken=difference.n_fixed)
