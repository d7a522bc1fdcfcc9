import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import log_loss

from tabtrust.aggregates.metrics import area_under_curve, log_losses, placement_values
from tabtrust.arrays import expit


def test_the_area_under_the_curve_is_mann_whitneys(rng):
    positive, scores = rng.random(300) < 0.3, rng.integers(9, size=300).astype(float)
    statistic = stats.mannwhitneyu(scores[positive], scores[~positive]).statistic
    expected = statistic / positive.sum() / (~positive).sum()
    assert area_under_curve(positive, scores) == pytest.approx(expected)


def test_placement_values_equal_a_count_of_all_pairs(rng):
    positive, scores = rng.random(300) < 0.3, rng.integers(9, size=300).astype(float)
    wins = (np.sign(scores[positive, None] - scores[~positive]) + 1) / 2
    _, placements = placement_values(positive, scores)
    assert placements[positive] == pytest.approx(wins.mean(axis=1))
    assert placements[~positive] == pytest.approx(wins.mean(axis=0))


def test_the_log_loss_is_scikit_learns_and_finite_for_any_log_odds(rng):
    label, logits = rng.integers(2, size=300), rng.normal(0, 3, 300)
    assert log_losses(label, logits).mean() == pytest.approx(log_loss(label, expit(logits)))
    assert log_losses(np.array([0, 1, 1]), np.array([1e4, 1e4, -1e4])).tolist() == [1e4, 0, 1e4]
