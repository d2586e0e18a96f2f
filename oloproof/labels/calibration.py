"""Fitting a probability judge's shares to people's labels, by Platt's method."""

from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

from oloproof.errors import ConfigError
from oloproof.evaluators.judges.probability import CLIP, Calibration
from oloproof.store.writer import now
from oloproof_events.journal import EvaluatorCalibrated
from oloproof_projections.journal.evaluator_versions import Version
from oloproof_projections.journal.executions import Executions
from oloproof_projections.judges.agreement import JudgeAgreement, calibration_block
from oloproof_projections.run.state import stopping_order

FEWEST_A_SIDE = 20
_PLACES = 4
Floats = NDArray[np.float64]


class Calibrated(NamedTuple):
    """`before` and `after` are mean squared errors (Brier scores) on the `checked` other cases."""

    fit: EvaluatorCalibrated
    checked: int
    before: float
    after: float


def platt(shares: Floats, passing: Floats) -> tuple[float, float]:
    """The slope and intercept that best give `passing` from the logit of `shares`.

    The targets are drawn in from 0 and 1, so that the fit is finite even if a threshold parts
    the labels perfectly.
    """
    passes, fails = passing.sum(), (1 - passing).sum()
    targets = passing * (passes + 1) / (passes + 2) + (1 - passing) / (fails + 2)
    design = np.column_stack([logit(np.clip(shares, CLIP, 1 - CLIP)), np.ones(len(shares))])

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        odds = design @ weights
        loss = np.logaddexp(0, odds).sum() - targets @ odds
        return float(loss), design.T @ (expit(odds) - targets)

    fit = minimize(loss_and_gradient, np.zeros(2), jac=True, options={"gtol": 1e-9})
    return float(fit.x[0]), float(fit.x[1])


def calibrate(answers: Executions, version: Version) -> Calibrated:
    """Fit on half of the labelled cases, check on the rest, and record the fit."""
    if version.info.type != "probability_judge":
        raise ConfigError(f"{version.name} is no probability_judge, so it has no shares to fit.")
    cases = {
        case.case_id: (case.judged.probability, fmean(case.labels))
        for case in JudgeAgreement(answers, version).cases
        if case.judged and case.judged.probability is not None
    }
    if len(cases) < 2 * FEWEST_A_SIDE:
        raise ConfigError(
            f"{version.name} has {len(cases)} labelled case(s), and needs {2 * FEWEST_A_SIDE}: "
            "half to fit and half to check. Label more with `oloproof review --sample N`."
        )
    ids = list(cases)
    order = [ids[index] for index in stopping_order(ids, 0)]
    fitted, rest = order[: len(order) // 2], [cases[name] for name in order[len(order) // 2 :]]
    shares, passing = np.array([cases[name] for name in fitted]).T
    slope, intercept = (round(value, _PLACES) for value in platt(shares, passing))
    if slope <= 0 or not np.ptp(passing) or not np.ptp(shares):
        raise ConfigError(
            f"The shares of {version.name} do not rise with people's passes on these cases, so no "
            "calibration can help. Label more cases of both kinds, or improve the question."
        )
    fit = EvaluatorCalibrated(
        at=now(),
        version=version.info.version,
        criterion=version.info.criterion,
        slope=slope,
        intercept=intercept,
        fitted_on=tuple(fitted),
    )
    answers.journal.store.record(fit)
    adjusted = Calibration(**calibration_block(fit)).apply
    return Calibrated(
        fit,
        len(rest),
        fmean((share - people) ** 2 for share, people in rest),
        fmean((adjusted(share) - people) ** 2 for share, people in rest),
    )
