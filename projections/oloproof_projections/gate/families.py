"""Holm's correction, for a family of comparison rules. Only FAILs need it."""

from collections.abc import Callable, Sequence
from functools import cache

from oloproof_events.policy import ReleasePolicy, Rule
from oloproof_events.results import Decision, Metric
from oloproof_events.vocabulary import Reason, State
from oloproof_projections.gate.decisions import decision
from oloproof_projections.gate.rules import shortfall


def correct(
    rules: Sequence[Rule],
    policy: ReleasePolicy,
    decide_at: Callable[[Rule, float], tuple[Metric, Decision]],
) -> dict[str, Decision]:
    """The decisions that change. `decide_at` decides a rule at a given confidence.

    Intervals at two levels need not nest, so a FAIL stands only if it is also one at each looser
    level; and any such FAIL may go next, so that a weak one never holds back a strong one.
    """
    alpha = 1 - policy.confidence_level
    levels = [1 - alpha / k for k in range(len(rules), 1, -1)] + [policy.confidence_level]
    at = cache(decide_at)

    def distance(rule: Rule) -> tuple[float, str]:
        interval = at(rule, levels[-1])[0].interval
        assert interval
        return -shortfall(rule, interval.lower, interval.upper), rule.id

    def fails(rule: Rule, step: int) -> bool:
        return all(at(rule, level)[1].state is State.FAIL for level in levels[step:])

    left = sorted((rule for rule in rules if fails(rule, len(levels) - 1)), key=distance)
    step = 0
    while accepted := next((rule for rule in left if fails(rule, step)), None):
        left.remove(accepted)
        step += 1
    withheld = [Reason.family_correction_withheld]
    changed = {r.id: decision(r, State.INSUFFICIENT_EVIDENCE, withheld, policy) for r in left}
    if left and (first := at(left[0], levels[step])[1]).state is State.INSUFFICIENT_EVIDENCE:
        changed[left[0].id] = first
    return changed
