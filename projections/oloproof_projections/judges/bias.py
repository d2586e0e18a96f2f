"""How far a judge's measured errors could move a metric, in the direction that flatters it."""

from collections.abc import Mapping
from statistics import fmean, linear_regression
from typing import NamedTuple

from oloproof_events.results import Interval
from oloproof_events.trust import Scale, Trust, Validation
from oloproof_projections.judges.trust import covering
from oloproof_projections.run.state import RunState

_LEAST_SENSITIVITY = 1e-6


class JudgeBias(NamedTuple):
    lenient: float = 0.0
    """By how much the judge's pass rate, or mean rating, is above people's."""
    harsh: float = 0.0
    """By how much it is below."""
    sensitivity: float = 1.0
    """The part of a true difference that shows in its verdicts (Youden's J). A bias that two runs
    share cancels, but a judge that overlooks half of the failures sees half of a regression."""
    lean: float = 0.0
    """A pairwise judge's net preference between two runs that people find equally good."""

    def widen(self, interval: Interval, *, difference: bool) -> tuple[float | None, float | None]:
        """The bounds with the bias taken off. Neither ever moves inwards."""
        lower, upper = interval.lower, interval.upper
        if difference:
            lower = None if lower is None else lower - max(self.lean, 0)
            upper = None if upper is None else upper - min(self.lean, 0)
            return (
                None if lower is None else min(lower, lower / self.sensitivity),
                None if upper is None else max(upper, upper / self.sensitivity),
            )
        return (
            None if lower is None else lower - self.lenient,
            None if upper is None else upper + self.harsh,
        )


UNBIASED = JudgeBias()


def _sensitivity(validation: Validation) -> float:
    """The judge's pass rate where people passed, less its pass rate where they failed.

    A skipped case counts as one that the judge got wrong.
    """
    judged = [count for count in validation.counts if count.judge_passed is not None]
    rates = []
    for good in (True, False):
        labels = [
            (c.judge_passed, c.cases * (c.people_passed if good else c.people_failed))
            for c in judged
        ]
        wrong_if_labelled = (c for c in judged if c.is_skipped and c.judge_passed is not good)
        labels += [(c.judge_passed, c.cases) for c in wrong_if_labelled]
        total = sum(size for _, size in labels)
        rates.append(sum(size for passed, size in labels if passed) / total if total else good)
    return max(rates[0] - rates[1], _LEAST_SENSITIVITY)


def _offsets(validation: Validation) -> tuple[float, float]:
    """How far the judge's mean may be above people's, and below, whatever skipped cases were."""
    scale = validation.scale
    low, high = (scale.low, scale.high) if scale else (0, 1)
    verdicts = [(c.judge_passed, c.cases, c.is_skipped) for c in validation.counts]
    graded = [(c.judge, c.cases, not c.people) for c in validation.grades]
    judged = [(value, n, skip) for value, n, skip in (*verdicts, *graded) if value is not None]
    labelled = sum(n for _, n, skip in judged if not skip)
    skipped = [(value, n) for value, n, skip in judged if skip]
    measured = validation.bias.estimate * (high - low)
    if not skipped:
        return measured, -measured
    total = labelled + sum(n for _, n in skipped)
    return (
        (labelled * measured + sum((value - low) * n for value, n in skipped)) / total,
        (-labelled * measured + sum((high - value) * n for value, n in skipped)) / total,
    )


def _rating_slope(validation: Validation, scale: Scale) -> float:
    """How far the judge's rating moves for each level of people's, by least squares.

    A skipped case counts as one that people would have put at the far end of the scale.
    """
    judge: list[float] = []
    people: list[float] = []
    for count in validation.grades:
        if count.judge is not None:
            far_end = scale.low if count.judge > scale.middle else scale.high
            judge += [count.judge] * count.cases
            people += [fmean(count.people or [far_end])] * count.cases
    slope = linear_regression(people, judge).slope if len(set(people)) > 1 else 0
    return min(max(slope, _LEAST_SENSITIVITY), 1)


def _of_preferences(validation: Validation) -> JudgeBias:
    """On the labelled pairs, the judge's net preference is `lean` + `sensitivity` × people's.

    A skipped pair counts as one on which people would have preferred the baseline.
    """
    said: dict[int, list[int]] = {-1: [], 0: [], 1: []}
    for count in validation.grades:
        votes = sum(count.people or [-1])
        if count.judge is not None:
            said[(votes > 0) - (votes < 0)] += [count.judge] * count.cases
    for_baseline, for_candidate = fmean(said[-1] or [-1]), fmean(said[1] or [1])
    decided = len(said[-1]) + len(said[1])
    lean = (sum(said[0]) + decided * (for_candidate + for_baseline) / 2) / (len(said[0]) + decided)
    sensitivity = max((for_candidate - for_baseline) / 2, _LEAST_SENSITIVITY)
    return JudgeBias(sensitivity=sensitivity, lean=lean)


def _bias_of(validation: Validation) -> JudgeBias:
    scale = validation.scale
    if scale and scale.kind == "preference":
        return _of_preferences(validation)
    sensitivity = _rating_slope(validation, scale) if scale else _sensitivity(validation)
    return JudgeBias(*_offsets(validation), sensitivity)


def measured_bias(state: RunState, metric: str, trust: Mapping[str, Trust]) -> JudgeBias:
    """Of the judges behind a metric, together. One that was never measured adds nothing."""
    lenient, harsh, sensitivity, lean = UNBIASED
    for evaluator in state.definitions.behind(state.definitions.metrics[metric]):
        known = trust.get(evaluator.criterion)
        if not (evaluator.judge and known and known.validation):
            continue
        column = state.verdicts[state.definitions.index[evaluator.criterion]]
        biases = list(map(_bias_of, covering(known, column.served_models) or [known.validation]))
        lenient += max(0, *(bias.lenient for bias in biases))
        harsh += max(0, *(bias.harsh for bias in biases))
        sensitivity *= min(bias.sensitivity for bias in biases)
        if column.orders:  # it cannot lean on a pair of equal answers, which it is not asked about
            lean = max(bias.lean for bias in biases) * fmean(map(bool, column.orders.values()))
    return JudgeBias(lenient, harsh, sensitivity, lean)
