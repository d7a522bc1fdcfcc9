"""Conditional drawing and fitting, against the probabilities worked out by hand."""

import numpy as np
import pytest

from tabtrust.aggregates.domain import Domain
from tabtrust.graphical.conditional import ConditionalModel, Derived, DrawingOrder
from tabtrust.graphical.conditional_fitting import ConditionalEstimator
from tabtrust.graphical.consistency import Measurement
from tabtrust.graphical.model import Factor

ROWS, SIZES = 60_000, [3, 4, 2, 2]
GIVEN, FIRST, SECOND, IS_EQUAL = range(4)
EQUAL = np.eye(3, 4, dtype=np.int64)
DOMAIN = Domain(SIZES, [[np.zeros(size, dtype=np.int64)] for size in SIZES])
ORDER = DrawingOrder(DOMAIN, (FIRST, SECOND), {IS_EQUAL: Derived(FIRST, GIVEN, EQUAL)}, {})


def axes(*columns):
    return tuple((column, 0) for column in columns)


def draw(model, rng):
    codes = np.zeros((4, ROWS), dtype=np.uint16)
    codes[GIVEN] = np.arange(ROWS) % 3
    return codes, model.draw(codes, 0, 2, rng)


def shares(codes, *columns):
    sizes = [SIZES[column] for column in columns]
    cells = np.ravel_multi_index(codes[[*columns]], sizes)
    return np.bincount(cells, minlength=np.prod(sizes)).reshape(sizes) / ROWS


@pytest.mark.parametrize("seed", range(4))
def test_each_step_follows_the_factors_that_it_completes(seed):
    rng = np.random.default_rng(seed)
    pair, equal, triple = rng.random((3, 4)), rng.random(2), rng.random((3, 4, 2))
    factors = [
        Factor(axes(GIVEN, FIRST), pair.ravel()),
        Factor(axes(IS_EQUAL), equal),
        Factor(axes(GIVEN, FIRST, SECOND), triple.ravel()),
    ]
    first = pair * equal[EQUAL] / (pair * equal[EQUAL]).sum(axis=1, keepdims=True)
    expected = first[..., None] * triple / triple.sum(axis=2, keepdims=True) / 3
    codes, stuck = draw(ConditionalModel(ORDER, factors), rng)
    assert shares(codes, GIVEN, FIRST, SECOND) == pytest.approx(expected, abs=0.007)
    assert (codes[IS_EQUAL] == (codes[GIVEN] == codes[FIRST])).all() and not stuck.any()


def test_rows_with_no_possible_option_are_flagged():
    mask = Factor(axes(GIVEN, SECOND), np.array([1.0, 1, 0, 0, 0, 1]))
    codes, stuck = draw(ConditionalModel(ORDER, [mask]), np.random.default_rng(0))
    assert (stuck == (codes[GIVEN] == 1)).all() and codes[SECOND, codes[GIVEN] == 2].all()


def test_fitting_and_drawing_in_turn_reach_the_measured_tables():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.ones(8), 3).reshape(3, 4, 2) / 3
    wanted = {(GIVEN, FIRST): truth.sum(axis=2), (FIRST, SECOND): truth.sum(axis=0)}
    tables = [
        Measurement(axes(*columns), ROWS * own.ravel(), np.ones(own.size))
        for columns, own in wanted.items()
    ]
    base = [Factor(axes(column), np.ones(SIZES[column])) for column in (FIRST, SECOND)]
    estimator = ConditionalEstimator(ORDER, base)
    estimator.arrange([each.marginal for each in tables], ORDER)
    for _ in range(12):
        estimator.fit(tables, draw(estimator.model(), rng)[0], 1.0, 1.0)
    codes, _ = draw(estimator.model(), rng)
    for columns, own in wanted.items():
        assert shares(codes, *columns) == pytest.approx(own, abs=0.008)
