"""How far a judge's measured errors could move a metric, in the direction that flatters it."""

from collections.abc import Mapping
from typing import NamedTuple

from oloproof_events.results import Interval
from oloproof_events.trust import Trust, Validation
from oloproof_projections.judges.trust import covering
from oloproof_projections.run.state import RunState

_LEAST_SENSITIVITY = 1e-6


class JudgeBias(NamedTuple):
    lenient: float = 0.0
    """By how much the judge's pass rate is above people's."""
    harsh: float = 0.0
    """By how much it is below."""
    sensitivity: float = 1.0
    """The part of a true difference that shows in its verdicts (Youden's J). A bias that two runs
    share cancels, but a judge that overlooks half of the failures sees half of a regression."""

    def widen(self, interval: Interval, *, difference: bool) -> tuple[float | None, float | None]:
        """The bounds with the bias taken off. Neither ever moves inwards."""
        lower, upper = interval.lower, interval.upper
        if difference:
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
    """The judge's pass rate where people passed, less its pass rate where they failed."""
    judged = [count for count in validation.counts if count.judge_passed is not None]
    rates = []
    for good in (True, False):
        labels = [
            (c.judge_passed, c.cases * (c.people_passed if good else c.people_failed))
            for c in judged
        ]
        total = sum(size for _, size in labels)
        rates.append(sum(size for passed, size in labels if passed) / total if total else good)
    return max(rates[0] - rates[1], _LEAST_SENSITIVITY)


def measured_bias(state: RunState, metric: str, trust: Mapping[str, Trust]) -> JudgeBias:
    """Of the judges behind a metric, together. One that was never measured adds nothing."""
    lenient, harsh, sensitivity = UNBIASED
    for evaluator in state.definitions.behind(state.definitions.metrics[metric]):
        known = trust.get(evaluator.criterion)
        if not (evaluator.judge and known and known.validation):
            continue
        served = state.verdicts[state.definitions.index[evaluator.criterion]].served_models
        validations = covering(known, served) or [known.validation]
        biases = [validation.bias.estimate for validation in validations]
        lenient += max(0, *biases)
        harsh -= min(0, *biases)
        sensitivity *= min(map(_sensitivity, validations))
    return JudgeBias(lenient, harsh, sensitivity)
