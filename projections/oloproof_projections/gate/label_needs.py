"""How many labels a decision needs, worked out before they are given."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple

from oloproof_events.policy import ReleasePolicy, Rule
from oloproof_events.trust import LabelCount, Validation
from oloproof_events.vocabulary import State
from oloproof_projections.gate.rules import read_interval
from oloproof_projections.journal.samples import answered_units
from oloproof_projections.judges.trust import Bars
from oloproof_projections.judges.validation import measured
from oloproof_projections.metrics.observations import observe
from oloproof_projections.run.state import FAILED, PASSED, RunState
from oloproof_projections.stats.corrected import corrected_rate

MOST_LABELS = 10_000
USUAL_DISAGREEMENT = 0.1


class ValidationNeed(NamedTuple):
    """More labels, if the judge agrees with every one. None is more than `MOST_LABELS`."""

    labels: int | None
    """For the bars on agreement and bias."""
    failed: int | None
    """On cases that people fail."""
    failing_share: float
    """Of the run's verdicts. A judge that agrees with people fails the cases that they fail."""

    @property
    def sample(self) -> int | None:
        """The blind sample that can be expected to hold both."""
        if self.labels is None or self.failed is None or (self.failed and not self.failing_share):
            return None
        return max(self.labels, ceil(self.failed / self.failing_share) if self.failed else 0)


class CorrectionNeed(NamedTuple):
    """The smallest sample that decides a rule. None if labelling every case would not."""

    rule: Rule
    agreeing: int | None
    """If people agree with every verdict."""
    usual: int | None
    """If they differ on one verdict in ten, as often in either direction."""


def _fewest(enough: Callable[[int], bool], most: int) -> int | None:
    high = 1
    while not enough(min(high, most)):
        if high >= most:
            return None
        high *= 2
    return bisect_left(range(min(high, most)), True, key=enough)


def validation_need(
    so_far: Validation | None, policy: ReleasePolicy, state: RunState, evaluator: int
) -> ValidationNeed:
    bars, codes = Bars.of(policy), state.verdicts[evaluator].codes

    def met(more: int) -> Sequence[bool]:
        agreed = LabelCount(judge_passed=False, people_passed=0, people_failed=1, cases=more)
        found = measured([*(so_far.counts if so_far else ()), agreed])
        return bars.met(found) if found else (False, False, bars.on_failed is None)

    failures = codes.count(FAILED)
    return ValidationNeed(
        _fewest(lambda more: all(met(more)[:2]), MOST_LABELS),
        _fewest(lambda more: met(more)[2], MOST_LABELS),
        failures / max(failures + codes.count(PASSED), 1),
    )


def correction_needs(
    policy: ReleasePolicy, state: RunState, evaluator: int
) -> list[CorrectionNeed]:
    """For each `min` or `max` rule on the judge's pass rate, in a run that can be corrected."""
    criterion, column = state.started.evaluators[evaluator].criterion, state.verdicts[evaluator]
    verdicts = Counter(column.codes[unit] for unit in answered_units(state, evaluator))
    framed, judged = verdicts.total(), verdicts[PASSED] + verdicts[FAILED]
    seen = observe(state, state.definitions.metrics[criterion])

    def fewest(rule: Rule, disagreement: float) -> int | None:
        def decides(size: int) -> bool:
            missing = ceil(size * (framed - judged) / max(framed, 1))
            each_way = min(ceil(size * disagreement / 2), (size - missing) // 2)
            found = corrected_rate(
                judge_passes=verdicts[PASSED],
                judge_fails=verdicts[FAILED],
                judge_missing=framed - judged,
                human_pass_judge_fail=each_way,
                human_fail_judge_pass=each_way,
                labels_agreeing=size - missing - 2 * each_way,
                drawn_missing=missing,
                outside_failed=len(seen.seen) - judged,
                outside_missing=seen.missing - (framed - judged),
                confidence=policy.confidence_level,
            )
            return read_interval(rule, found.lower, found.upper)[0] in (State.PASS, State.FAIL)

        return _fewest(decides, framed)

    return [
        CorrectionNeed(rule, fewest(rule, 0), fewest(rule, USUAL_DISAGREEMENT))
        for rule in policy.run_rules
        if rule.metric == criterion and rule.max_failures is None
    ]
