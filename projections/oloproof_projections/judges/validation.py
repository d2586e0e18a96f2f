"""A judge's agreement with people, from counts alone: so anyone who has the counts can check it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, repeat

from oloproof_events.trust import GradeCount, LabelCount, Measured, Scale, Validation
from oloproof_projections.judges import grades
from oloproof_projections.stats.agreement import judge_agreement
from oloproof_projections.stats.estimate import Estimate
from oloproof_projections.stats.rates import pass_rate

CONFIDENCE = 0.95
"""Whatever the policy's, since a validation outlives the policy that it was made under."""


Observation = tuple[int | None, tuple[int, ...]]
"""A case's verdict and its labels in order: grades, or else True and False. A skip has no label."""


def observations(validation: Validation) -> Counter[Observation]:
    """The cases behind a validation."""
    cases: Counter[Observation] = Counter()
    for c in validation.counts:
        cases[c.judge_passed, (False,) * c.people_failed + (True,) * c.people_passed] += c.cases
    for grade in validation.grades:
        cases[grade.judge, tuple(sorted(grade.people))] += grade.cases
    return cases


def validation_of(
    cases: Mapping[Observation, int], scale: Scale | None, served_models: Iterable[str] = ()
) -> Validation | None:
    """None if no labelled case has a verdict. The order of the cases changes nothing."""
    if scale:
        counted = [
            GradeCount(judge=judge, people=people, cases=count)
            for (judge, people), count in sorted(cases.items(), key=repr)
            if count > 0
        ]
        return _graded(counted, scale, served_models)
    alike = {
        (None if verdict is None else bool(verdict), sum(said), len(said) - sum(said)): count
        for (verdict, said), count in cases.items()
        if count > 0
    }
    counts = [
        LabelCount(judge_passed=verdict, people_passed=passed, people_failed=failed, cases=count)
        for (verdict, passed, failed), count in sorted(alike.items(), key=repr)
    ]
    return measured(counts, served_models)


def _graded(
    counts: Sequence[GradeCount], scale: Scale, served_models: Iterable[str]
) -> Validation | None:
    agreement = _measured(grades.agreement(counts, scale, CONFIDENCE))
    if not (bias := _measured(grades.bias(counts, scale, CONFIDENCE))):
        return None
    return Validation(
        cases=sum(count.cases for count in counts),
        agreement=agreement or Measured(0.0, 0.0, 1.0),  # people called every pair a tie
        bias=bias,
        agreement_on_failed=_measured(grades.on_worse_half(counts, scale, CONFIDENCE)),
        served_models=tuple(sorted(served_models)),
        scale=scale,
        grades=tuple(counts),
    )


def on_failed(counts: Iterable[LabelCount]) -> tuple[int, int, int]:
    """Of the cases that most of their labellers failed: those the judge failed, passed and missed.

    A tie is no failure, since either verdict would agree with as many people. A skipped case
    may be one, so it is missed unless the judge failed it.
    """
    verdicts: Counter[bool | None] = Counter()
    for count in counts:
        if count.people_failed > count.people_passed:
            verdicts[count.judge_passed] += count.cases
        elif count.is_skipped and count.judge_passed is not False:
            verdicts[None] += count.cases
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

    def case(c: LabelCount) -> tuple[bool | None, list[bool]]:
        """A skipped case is bounded like one that has a label and no verdict."""
        said = [True] * c.people_passed + [False] * c.people_failed
        return (c.judge_passed, said) if said else (None, [False])

    cases = chain.from_iterable(repeat(case(count), count.cases) for count in counts)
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
