import numpy as np
import pytest

from oloproof_projections.stats.race import beaten_by


def test_a_variant_is_beaten_exactly_when_the_mean_stake_reaches_the_bar():
    stakes = np.arange(1, 21) / 21
    for wins in range(25):
        leader, other = np.repeat([[1.0, 0, 1], [0, 1, 1]], [wins, 3, 40], axis=1)
        reaches = np.mean((1 + stakes) ** wins * (1 - stakes) ** 3) >= 2 / 0.05
        wanted = 0 if reaches else None
        assert beaten_by([leader, other, other], confidence=0.95) == [None, wanted, wanted]


def test_scores_race_on_the_cases_that_both_have_reached():
    ahead, dropped = np.r_[np.full(40, 5.0), np.ones(200)], np.full(40, 3.0)
    assert beaten_by([ahead, dropped], 1, 5, confidence=0.95) == [None, 0]
    with pytest.raises(ValueError, match="range"):
        beaten_by([ahead, dropped], confidence=0.95)


def test_missing_values_beat_nobody_and_drop_nobody():
    missing = np.full(100, np.nan)
    assert beaten_by([np.ones(100), missing], confidence=0.95) == [None, None]
    assert beaten_by([np.zeros(100), missing], confidence=0.95) == [None, None]
