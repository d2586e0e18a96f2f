"""A judged pass rate, corrected by a random sample of people's labels: `ppi_judge_rate@1`."""

import numpy as np

from oloproof_projections.stats.estimate import NO_ESTIMATE, Estimate
from oloproof_projections.stats.means import counted_mean


def corrected_rate(
    *,
    judge_passes: int,
    judge_fails: int,
    judge_missing: int,
    human_pass_judge_fail: int,
    human_fail_judge_pass: int,
    labels_agreeing: int,
    drawn_missing: int,
    outside_failed: int,
    outside_missing: int,
    confidence: float,
) -> Estimate:
    """Bounds on the rate that people would give, however biased the judge is.

    The `judge_` counts cover the cases that executed, and the next four cover the sample drawn
    from them; a drawn case without a label or a verdict is missing. The `outside_` cases did not
    execute. There is no estimate without a verdict and a labelled case.
    """
    error = 1 - confidence
    verdicts = np.array([judge_fails, judge_passes])
    changes = np.array([human_fail_judge_pass, labels_agreeing, human_pass_judge_fail])
    judged = counted_mean(np.arange(2.0), verdicts, judge_missing, 0, 1, confidence=1 - error / 4)
    correction = counted_mean(
        np.arange(-1.0, 2.0), changes, drawn_missing, -1, 1, confidence=1 - 3 * error / 4
    )
    if judged.value is None or correction.value is None:
        return NO_ESTIMATE
    frame = judge_passes + judge_fails + judge_missing
    value, lower, upper = (frame * np.clip(np.array([judged, correction]).sum(0), 0, 1)).tolist()
    eligible = frame + outside_failed + outside_missing
    return Estimate(
        value / (frame + outside_failed), lower / eligible, (upper + outside_missing) / eligible
    )
