import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeRegressor

from tabtrust.arrays import expit
from tabtrust.learners.boosting import BoostingStage, CrossValidation, boost
from tabtrust.learners.losses import LogisticLoss, SquaredError
from tabtrust.learners.trees import TreeGrower

ROWS, FEATURES, BINS = 3000, 4, 20
ONES = np.ones(ROWS)
EARLY_STOPPING = [BoostingStage(0.2, 3.0, 0.5, min_improvement=0.1, patience=3, max_rounds=200)]


def grower_of(codes):
    return TreeGrower(codes, np.full(FEATURES, BINS), np.full(FEATURES, BINS))


def features(rng):
    return rng.integers(BINS, size=(FEATURES, ROWS), dtype=np.uint8)


def signal(codes):
    return np.sin(codes[0] / 3) + (codes[1] > 10) * (codes[2] / 10 - 1)


def thirty_trees(loss, codes, target, weight, start, penalty):
    """One fold that is judged on its own rows never stops early."""
    rows = [np.arange(ROWS)]
    stage = BoostingStage(0.2, penalty, 1.0, min_improvement=0, patience=1, max_rounds=5)
    folds = CrossValidation(loss, target, weight, weight, rows, rows)
    forest = boost(grower_of(codes), folds, [start], [stage], 0)
    assert len(forest) == 30
    return forest(codes)


def cross_validated(loss, codes, target, start=0.0):
    folds = CrossValidation.of(loss, target, ONES, ONES, np.arange(ROWS) % 4)
    return boost(grower_of(codes), folds, [np.full(ROWS, start)] * 4, EARLY_STOPPING, 1)


def test_a_tree_equals_scikit_learns_with_as_many_leaves(rng):
    codes, target = features(rng), rng.normal(size=ROWS)
    ours = grower_of(codes).regression(np.arange(ROWS), target, ONES, 1e-9)(codes)
    theirs = DecisionTreeRegressor(max_leaf_nodes=6).fit(codes.T, target)
    assert ours == pytest.approx(theirs.predict(codes.T))


@pytest.mark.parametrize("unit", [1, 1e6])
def test_boosting_squared_error_equals_scikit_learns(unit, rng):
    codes, weight = features(rng), rng.uniform(0.5, 1.5, ROWS)
    target, start = unit * (signal(codes) + rng.normal(size=ROWS)), unit * codes[3] / 50
    theirs = GradientBoostingRegressor(
        n_estimators=30,
        learning_rate=0.2,
        max_leaf_nodes=6,
        max_depth=None,
        init="zero",
        random_state=0,
    ).fit(codes.T, target - start, sample_weight=weight)
    ours = thirty_trees(SquaredError(), codes, target, weight, start, 1e-9)
    assert ours == pytest.approx(theirs.predict(codes.T), abs=1e-7 * unit)


def test_boosting_logistic_loss_with_a_penalty_equals_scikit_learns(rng):
    codes, weight = features(rng), rng.uniform(0.5, 1.5, ROWS)
    label = (rng.random(ROWS) < expit(signal(codes))) * 1.0
    start = np.full(ROWS, np.log((weight @ label) / (weight @ (1 - label))))
    theirs = HistGradientBoostingClassifier(
        max_iter=30, learning_rate=0.2, max_leaf_nodes=6, min_samples_leaf=1, l2_regularization=3
    ).fit(codes.T, label, sample_weight=weight)
    ours = start + thirty_trees(LogisticLoss(), codes, label, weight, start, 3.0)
    assert ours == pytest.approx(theirs.decision_function(codes.T), abs=1e-5)


def test_early_stopping_ends_near_the_truth_for_an_amount(rng):
    codes, fresh = features(rng), features(rng)
    forest = cross_validated(SquaredError(), codes, signal(codes) + rng.normal(size=ROWS))
    assert len(forest) < 500
    assert np.mean((forest(fresh) - signal(fresh)) ** 2) < 0.1 * signal(fresh).var()


@pytest.mark.parametrize(("loss", "truth"), [(SquaredError(), 0.5), (LogisticLoss(), 0.0)])
def test_a_start_that_is_right_rarely_gets_any_trees(loss, truth, rng):
    coins = rng.integers(2, size=(20, ROWS)) * 1.0
    forests = [cross_validated(loss, features(rng), each, truth) for each in coins]
    assert sum(len(each) > 0 for each in forests) <= 2
