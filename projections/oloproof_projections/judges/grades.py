"""A rating or pairwise judge's agreement with people, from counts of their grades alone."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from oloproof_events.trust import GradeCount, Scale
from oloproof_projections.stats.estimate import Estimate
from oloproof_projections.stats.means import bounded_mean
from oloproof_projections.stats.rates import pass_rate

LOWER, UPPER = -1, 1
"""The halves of a scale. Of a preference, the baseline's and the candidate's."""


def tolerance(scale: Scale) -> int:
    """By how many levels a rating may differ from people's and still agree with it."""
    return scale.width // 4


def half_of(grade: float, scale: Scale) -> int:
    """0 at the very middle, which for a preference is a tie."""
    return (grade > scale.middle) - (grade < scale.middle)


def _outcomes(outcomes: Iterable[tuple[bool | None, int]]) -> tuple[int, int, int]:
    """How many cases agree, differ and are missing."""
    totals: dict[bool | None, int] = {True: 0, False: 0, None: 0}
    for outcome, cases in outcomes:
        totals[outcome] += cases
    return totals[True], totals[False], totals[None]


def agreement(grades: Sequence[GradeCount], scale: Scale, confidence: float) -> Estimate:
    """A pair that people call a tie has no right side, so it counts only towards the bias."""

    def agrees(count: GradeCount) -> bool | None:
        if count.judge is None or not count.people:
            return None
        if scale.kind == "preference":
            return count.judge == half_of(fmean(count.people), scale)
        return abs(count.judge - fmean(count.people)) <= tolerance(scale) + 0.5

    counted = (c for c in grades if scale.kind == "rating" or not c.people or fmean(c.people) != 0)
    return pass_rate(*_outcomes((agrees(c), c.cases) for c in counted), confidence=confidence)


def on_half(grades: Sequence[GradeCount], scale: Scale, half: int) -> tuple[int, int, int]:
    """Of the cases that people put in one half: those that the judge did, did not, and missed.

    A skipped case may belong there, so it is missed unless the judge put it there too.
    """
    outcomes: list[tuple[bool | None, int]] = []
    for count in grades:
        same = None if count.judge is None else half_of(count.judge, scale) == half
        if count.people and half_of(fmean(count.people), scale) == half:
            outcomes.append((same, count.cases))
        elif not count.people and not same:
            outcomes.append((None, count.cases))
    return _outcomes(outcomes)


def on_worse_half(grades: Sequence[GradeCount], scale: Scale, confidence: float) -> Estimate:
    """A constant judge is wrong on all of one half, however few of the cases lie there."""
    halves = (pass_rate(*on_half(grades, scale, h), confidence=confidence) for h in (LOWER, UPPER))
    return min(halves, key=lambda rate: -1 if rate.value is None else rate.lower or 0)


def bias(grades: Sequence[GradeCount], scale: Scale, confidence: float) -> Estimate:
    """The judge's grade less people's, as a share of the scale."""
    errors = [
        ((count.judge - fmean(count.people)) / scale.width, count.cases)
        for count in grades
        if count.judge is not None and count.people
    ]
    values = np.repeat([error for error, _ in errors], [cases for _, cases in errors] or 0)
    missing = sum(count.cases for count in grades) - len(values)
    return bounded_mean(values, missing, -1, 1, confidence=confidence)
