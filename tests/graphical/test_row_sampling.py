from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from naive_engine import GRAPHS, cells_of, exact, flat, graphs, joint, random_factors, tabulate

from tabtrust.aggregates.domain import at_level
from tabtrust.graphical.model import Factor, GraphicalModel
from tabtrust.graphical.sampling import balanced_sample, sample

SAMPLERS = {
    "independent": sample,
    "barely balanced": lambda model, rows, rng: balanced_sample(model, rows, rng, 2),
    "balanced": lambda model, rows, rng: balanced_sample(model, rows, rng, 30),
}
every_sampler = pytest.mark.parametrize("draw", SAMPLERS.values(), ids=SAMPLERS)


def assert_follows(domain, factors, codes, marginal):
    """Each count is within six standard errors, and one of a rare cell within a few rows."""
    expected = codes.shape[1] * exact(domain, factors, marginal)
    gaps = np.abs(tabulate(domain, codes, marginal) - expected)
    assert (gaps <= 6 * np.sqrt(expected) + 4).all(), marginal


@every_sampler
@pytest.mark.parametrize("shape", GRAPHS)
def test_rows_match_the_model_on_all_pairs_even_those_in_no_clique(shape, draw, rng):
    domain, scopes = GRAPHS[shape]
    factors = random_factors(domain, scopes, rng)
    codes = draw(GraphicalModel(domain, factors), 20_000, rng)
    for columns in combinations(range(len(domain)), min(2, len(domain))):
        assert_follows(domain, factors, codes, at_level(columns))


@every_sampler
def test_independent_columns_stay_independent_in_every_order(draw, rng):
    domain, scopes = flat([2, 2, 2, 3, 2], *([at] for at in range(5)))
    factors = random_factors(domain, scopes, rng)
    codes = draw(GraphicalModel(domain, factors), 40_000, rng)
    assert_follows(domain, factors, codes, at_level(range(5)))


@every_sampler
def test_neighbouring_rows_are_unrelated(draw, rng):
    domain, _ = flat([2])
    (codes,) = draw(GraphicalModel(domain, []), 20_000, rng)
    assert np.mean(codes[1:] == codes[:-1]) == pytest.approx(0.5, abs=0.025)


@every_sampler
@given(graphs())
def test_an_impossible_row_is_never_drawn(draw, graph):
    domain, scopes = graph
    rng = np.random.default_rng(0)
    factors = random_factors(domain, scopes, rng, zeros=0.4)
    codes = draw(GraphicalModel(domain, factors), 500, rng)
    assert joint(domain, factors)[cells_of(domain, codes, at_level(range(len(domain))))].all()


@every_sampler
@pytest.mark.parametrize("rows", [0, 1, 17_000])
def test_a_seed_gives_the_same_rows_in_the_number_asked(draw, rows, rng):
    domain, scopes = GRAPHS["mixed levels"]
    model = GraphicalModel(domain, random_factors(domain, scopes, rng))
    first, second = (draw(model, rows, np.random.default_rng(5)) for _ in range(2))
    assert first.shape == (len(domain), rows)
    assert np.array_equal(first, second)


def test_balancing_brings_pairs_closer_than_chance_does(rng):
    domain, scopes = GRAPHS["long cycle"]
    factors = random_factors(domain, scopes, rng)
    model = GraphicalModel(domain, factors)

    def error(codes):
        return sum(
            np.abs(tabulate(domain, codes, pair) - 20_000 * exact(domain, factors, pair)).sum()
            for pair in map(at_level, combinations(range(6), 2))
        )

    assert error(balanced_sample(model, 20_000, rng, 30)) < error(sample(model, 20_000, rng)) / 2


def test_balancing_draws_rare_cells_as_often_as_the_model_expects(rng):
    """Each column nearly copies the one before, and its last values are rare."""
    domain, scopes = flat([6] * 5, *((at, at + 1) for at in range(4)))
    factors = [Factor(each, np.eye(6).ravel() + 1e-3) for each in scopes]
    factors.append(Factor(at_level([0]), np.array([1, 1, 1, 1, 3e-3, 1e-3])))
    model = GraphicalModel(domain, factors)
    codes = np.hstack([balanced_sample(model, 500, rng, 30) for _ in range(500)])
    for marginals in ([at_level([at]) for at in range(5)], scopes):
        expected = np.concatenate([500 * exact(domain, factors, each) for each in marginals])
        drawn = np.concatenate([tabulate(domain, codes, each) for each in marginals]) / 500
        assert drawn[expected < 1].sum() == pytest.approx(expected[expected < 1].sum(), rel=0.2)
