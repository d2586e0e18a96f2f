"""A judge's agreement with people, from counts alone: so anyone who has the counts can check it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, repeat

from oloproof_events.trust import LabelCount, Measured, Validation
from oloproof_projections.stats.agreement import judge_agreement
from oloproof_projections.stats.estimate import Estimate
from oloproof_projections.stats.rates import pass_rate

CONFIDENCE = 0.95
"""Whatever the policy's, since a validation outlives the policy that it was made under."""


def label_counts(cases: Iterable[tuple[bool | None, Sequence[bool]]]) -> tuple[LabelCount, ...]:
    """Of (verdict, labels) cases, in an order that does not depend on theirs."""
    alike = Counter((verdict, sum(said), len(said) - sum(said)) for verdict, said in cases)
    return tuple(
        LabelCount(judge_passed=verdict, people_passed=passed, people_failed=failed, cases=count)
        for (verdict, passed, failed), count in sorted(alike.items(), key=repr)
    )


def on_failed(counts: Iterable[LabelCount]) -> tuple[int, int, int]:
    """Of the cases that most of their labellers failed: those the judge failed, passed and missed.

    A tie is no failure, since either verdict would agree with as many people.
    """
    verdicts: Counter[bool | None] = Counter()
    for count in counts:
        if count.people_failed > count.people_passed:
            verdicts[count.judge_passed] += count.cases
    return verdicts[False], verdicts[True], verdicts[None]


def lower_bound_on_passed(counts: Iterable[LabelCount]) -> float:
    """Of agreement on the cases that most of their labellers passed."""
    mirrored = (
        LabelCount(
            judge_passed=None if c.judge_passed is None else not c.judge_passed,
            people_passed=c.people_failed,
            people_failed=c.people_passed,
            cases=c.cases,
        )
        for c in counts
    )
    return pass_rate(*on_failed(mirrored), confidence=CONFIDENCE).lower or 0.0


def _measured(estimate: Estimate) -> Measured | None:
    value, lower, upper = estimate
    if value is None or lower is None or upper is None:
        return None
    return Measured(value, lower, upper)


def measured(counts: Sequence[LabelCount], served_models: Iterable[str] = ()) -> Validation | None:
    """None if no labelled case has a verdict."""
    cases = chain.from_iterable(
        repeat((c.judge_passed, [True] * c.people_passed + [False] * c.people_failed), c.cases)
        for c in counts
    )
    found = judge_agreement(cases, confidence=CONFIDENCE)
    agreement, bias = _measured(found.agreement), _measured(found.bias)
    if not (agreement and bias):
        return None
    return Validation(
        cases=found.observed + found.missing,
        agreement=agreement,
        bias=bias,
        agreement_on_failed=_measured(pass_rate(*on_failed(counts), confidence=CONFIDENCE)),
        kappa=found.kappa,
        served_models=tuple(sorted(served_models)),
        counts=tuple(counts),
    )
