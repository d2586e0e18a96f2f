"""How many labels a decision needs, worked out before they are given."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple

from oloproof_events.policy import ReleasePolicy, Rule
from oloproof_events.trust import LabelCount, Scale, Validation
from oloproof_events.vocabulary import State
from oloproof_projections.gate.history import after_selection
from oloproof_projections.gate.rules import read_interval
from oloproof_projections.journal.samples import answered_units
from oloproof_projections.judges import grades
from oloproof_projections.judges.trust import Bars
from oloproof_projections.judges.validation import (
    CONFIDENCE,
    Observation,
    measured,
    observations,
    validation_of,
)
from oloproof_projections.metrics.correcting import Strata
from oloproof_projections.metrics.methods import Methods, undecided_sizes
from oloproof_projections.metrics.observations import observe
from oloproof_projections.run.state import FAILED, PASSED, RunState
from oloproof_projections.stats.rates import pass_rate
from oloproof_projections.stats.stratified import Stratum

MOST_LABELS = 10_000
USUAL_DISAGREEMENT = 0.1


class ValidationNeed(NamedTuple):
    """More labels, if the judge agrees with every one. None is more than `MOST_LABELS`."""

    labels: int | None
    """For the bars on agreement and bias."""
    failed: int | None
    """On cases that people fail; or, on a scale, in the half of it that will take longer."""
    failing_share: float
    """Of the run's verdicts. A judge that agrees with people fails the cases that they fail."""
    half: int = grades.LOWER
    """On a scale, the half that `failed` and `failing_share` are about."""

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
    if scale := state.started.evaluators[evaluator].scale:
        return _grades_needed(so_far, bars, state, evaluator, scale)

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


def _expected_labels(strata: Strata, share: float, each_way: int) -> Strata:
    """With this share of each verdict drawn, and up to `each_way` of its labels against it.

    Shares are rounded down, so that no draw of the size does worse. People are taken to pass the
    cases with no verdict as often as the judge passes the rest.
    """
    passed, failed, unjudged = (
        int(part.cases * share + 1e-9) for part in (strata.passed, strata.failed, strata.unjudged)
    )
    lenient, harsh = min(each_way, passed), min(each_way, failed)
    passes = round(unjudged * passed / max(passed + failed, 1))
    return strata._replace(
        passed=Stratum(strata.passed.cases, passed - lenient, lenient),
        failed=Stratum(strata.failed.cases, harsh, failed - harsh),
        unjudged=Stratum(strata.unjudged.cases, passes, unjudged - passes),
    )


def _grades_needed(
    so_far: Validation | None, bars: Bars, state: RunState, evaluator: int, scale: Scale
) -> ValidationNeed:
    given = observations(so_far) if so_far else Counter()

    def met(more: int) -> bool:
        agreed = Counter[Observation]({(scale.high, (scale.high,)): more})
        validation = validation_of(given + agreed, scale)
        return bool(validation and all(bars.met(validation)[:2]))

    scores = state.verdicts[evaluator].scores
    halves = Counter(grades.half_of(scores[u], scale) for u in answered_units(state, evaluator))

    def need(half: int) -> ValidationNeed:
        agreed, *others = grades.on_half(so_far.grades if so_far else (), scale, half)

        def enough(more: int) -> bool:
            lower = pass_rate(agreed + more, *others, confidence=CONFIDENCE).lower
            return bars.on_failed is None or (lower or 0) > bars.on_failed

        share = halves[half] / max(halves.total(), 1)
        return ValidationNeed(labels, _fewest(enough, MOST_LABELS), share, half)

    labels = _fewest(met, MOST_LABELS)
    needs = need(grades.LOWER), need(grades.UPPER)
    return max(needs, key=lambda one: (one.sample is None, one.sample or 0, one.failed or 0))


def correction_needs(
    policy: ReleasePolicy, state: RunState, evaluator: int
) -> list[CorrectionNeed]:
    """For each `min` or `max` rule on the judge's pass rate, in a run that can be corrected."""
    criterion = state.started.evaluators[evaluator].criterion
    strata = Strata.of(state, observe(state, state.definitions.metrics[criterion]), {})
    framed = strata.passed.cases + strata.failed.cases + strata.unjudged.cases
    looks = len(undecided_sizes(state.history, criterion, difference=False))
    methods = Methods.of(after_selection(policy, state.history), stopping=False, looks=looks)

    def fewest(rule: Rule, disagreement: float) -> int | None:
        def decides(size: int) -> bool:
            expected = _expected_labels(
                strata, size / max(framed, 1), ceil(size * disagreement / 2)
            )
            _, lower, upper = expected.stratified(methods.one_look_confidence)
            return read_interval(rule, lower, upper)[0] in (State.PASS, State.FAIL)

        return _fewest(decides, framed)

    return [
        CorrectionNeed(rule, fewest(rule, 0), fewest(rule, USUAL_DISAGREEMENT))
        for rule in policy.run_rules
        if rule.metric == criterion and rule.max_failures is None
    ]
