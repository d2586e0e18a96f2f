"""How well a judge's verdicts agree with people's labels."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from oloproof_projections.stats.estimate import NO_ESTIMATE, Estimate
from oloproof_projections.stats.means import bounded_mean
from oloproof_projections.stats.rates import pass_rate


class AgreementEstimates(NamedTuple):
    """`bias` is the judge's pass rate less people's: positive for a lenient judge.

    `on_passed` and `on_failed` are the agreement on the cases that people passed and failed. They
    are empty when a case has several labels, as people may then differ on it. `observed` and
    `missing` count labelled cases with and without a verdict. The last four count label-verdict
    pairs.
    """

    method: str
    agreement: Estimate
    on_passed: Estimate
    on_failed: Estimate
    kappa: float | None
    bias: Estimate
    observed: int
    missing: int
    both_pass: int
    both_fail: int
    human_pass_judge_fail: int
    human_fail_judge_pass: int


def judge_agreement(
    cases: Iterable[tuple[bool | None, Sequence[bool]]], *, confidence: float
) -> AgreementEstimates:
    """Measure a judge on (verdict, labels) cases. A case without labels is left out.

    A verdict of None is missing, and widens the bounds. Cohen's kappa is None when judge and
    people gave one and the same answer throughout.
    """
    rows = [(verdict is None, bool(verdict), sum(said), len(said)) for verdict, said in cases]
    table = np.array([row for row in rows if row[3]], dtype=np.int64).reshape(-1, 4)
    unjudged = table[:, 0] == 1
    _, verdicts, passes, labels = table[~unjudged].T
    missing = int(unjudged.sum())
    both_pass, harsh = int(passes @ verdicts), int(passes @ (1 - verdicts))
    lenient = int((labels - passes) @ verdicts)
    both_fail = int((labels - passes) @ (1 - verdicts))
    errors = verdicts - passes / labels
    agreement = on_passed = on_failed = NO_ESTIMATE
    single = bool((table[:, 3] == 1).all())
    if not single:
        agreement = bounded_mean(1 - np.abs(errors), missing, 0, 1, confidence=confidence)
    elif len(verdicts):
        missing_passes = int(table[unjudged, 2].sum())
        agreeing = both_pass + both_fail
        agreement = pass_rate(agreeing, harsh + lenient, missing, confidence=confidence)
        on_passed = pass_rate(both_pass, harsh, missing_passes, confidence=confidence)
        on_failed = pass_rate(both_fail, lenient, missing - missing_passes, confidence=confidence)
    return AgreementEstimates(
        method="agreement_clopper_pearson@1" if single else "agreement_case_mean@1",
        agreement=agreement,
        on_passed=on_passed,
        on_failed=on_failed,
        kappa=_kappa(both_pass, both_fail, harsh, lenient),
        bias=bounded_mean(errors, missing, -1, 1, confidence=confidence),
        observed=len(verdicts),
        missing=missing,
        both_pass=both_pass,
        both_fail=both_fail,
        human_pass_judge_fail=harsh,
        human_fail_judge_pass=lenient,
    )


def _kappa(both_pass: int, both_fail: int, harsh: int, lenient: int) -> float | None:
    by_chance = (both_pass + harsh) * (both_fail + harsh)
    by_chance += (both_pass + lenient) * (both_fail + lenient)
    return 2 * (both_pass * both_fail - harsh * lenient) / by_chance if by_chance else None
