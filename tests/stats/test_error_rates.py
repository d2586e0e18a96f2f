"""The quick part of the audits: error rates hold, and decisions come as early as documented."""

import coverage_audit
import pytest
from coverage_audit import PAIRED
from power_audit import mean_cases, paired_chance, stopped_rate, within

from oloproof_projections.stats.estimate import Estimate
from oloproof_projections.stats.rates import pass_rate


def test_no_exact_method_errs_more_often_than_it_claims():
    rows = list(coverage_audit.audit(quick=True))
    assert [row for row in rows if row.exact and row.error > row.limit + 1e-12] == []
    assert [row for row in rows if row.error > 0.08] == []
    errors = {row.method: row.error for row in rows}
    assert errors["Paired, exact"] > 0.024, "the exact method should use nearly all of its error"


def test_the_audit_catches_methods_that_are_wrong():
    def drops_missing(passed, failed, missing):
        return pass_rate(passed, failed, 0, confidence=0.95)

    def normal(fixed, broken, same, missing):
        pairs = fixed + broken + same
        value = (fixed - broken) / pairs
        reach = 1.96 * (((fixed + broken) / pairs - value**2) / pairs) ** 0.5
        return Estimate(value, value - reach, value + reach)

    assert coverage_audit.rate_error(drops_missing, 18, hidden=2) > 0.1
    assert coverage_audit.paired_error(normal, 10, hidden=0) > 0.1


def test_340_pairs_show_non_inferiority_four_times_in_five():
    assert paired_chance(340, 0, 0.1, PAIRED["exact"], low=-0.05) >= 0.8


def test_a_good_system_stops_early():
    stopped = stopped_rate(500, 0.9, within(0.8))
    assert sum(stopped.values()) == pytest.approx(1, abs=0.002)
    assert mean_cases(stopped, 500) <= 150
