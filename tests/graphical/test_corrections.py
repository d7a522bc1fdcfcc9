from itertools import combinations

import numpy as np
import pytest
from naive_engine import exact, random_factors, tabulate

from tabtrust.aggregates.domain import Domain, at_level
from tabtrust.graphical.consistency import Measurement
from tabtrust.graphical.estimation import Estimator
from tabtrust.graphical.model import Factor, GraphicalModel
from tabtrust.graphical.sampling import balanced_sample, sample

ROWS = 40_000


def corrected(domain, truth, outside, rng, base=()):
    """A model whose tree has single columns only, fitted to nearly exact tables of the `truth`."""

    def measured(marginal):
        counts = ROWS * exact(domain, truth, marginal)
        return Measurement(marginal, counts, np.full(counts.size, 0.5))

    estimator = Estimator(domain, base)
    for column in range(len(domain)):
        estimator.add(measured(at_level([column])), 3.0)
    for marginal in outside:
        estimator.add_outside(measured(marginal))
    estimator.fit(5)
    estimator.sample(ROWS, rng)
    estimator.finish(10, rng)
    return GraphicalModel(domain, estimator.factors())


def distance(domain, truth, codes, marginal):
    shares = tabulate(domain, codes, marginal) / codes.shape[1]
    return np.abs(shares - exact(domain, truth, marginal)).sum() / 2


def coarse(sizes):
    """Columns with a level 1 that equals their cells, since corrections leave level 0 alone."""
    return Domain(sizes, [[np.arange(size), np.arange(size) // 2] for size in sizes])


@pytest.fixture
def pairs(rng):
    """Every pair of five columns is related, which would take a tree of one whole clique."""
    domain = coarse([4, 3, 6, 4, 5])
    scopes = [at_level(each, 1) for each in combinations(range(5), 2)]
    truth = [Factor(each, rng.lognormal(0, 0.6, domain.cells(each))) for each in scopes]
    return domain, scopes, truth


@pytest.mark.parametrize("balanced", [False, True])
def test_tables_outside_the_tree_show_in_the_rows_and_take_none_of_its_cells(pairs, balanced, rng):
    domain, scopes, truth = pairs
    model = corrected(domain, truth, scopes, rng)
    codes = balanced_sample(model, ROWS, rng, 10) if balanced else sample(model, ROWS, rng)
    alone = sample(corrected(domain, truth, [], rng), ROWS, rng)
    assert model.cells == 22
    assert min(distance(domain, truth, alone, each) for each in scopes) > 0.08
    assert max(distance(domain, truth, codes, each) for each in scopes) < 0.025


@pytest.mark.parametrize("column", [0, 2, 4])
def test_conditioned_rows_are_like_those_picked_from_all_rows(pairs, column, rng):
    domain, scopes, truth = pairs
    model = corrected(domain, truth, scopes, rng)
    wanted = np.arange(domain.sizes[column][0]) == 1
    given = balanced_sample(model.given([Factor(at_level([column]), 1.0 * wanted)]), 8000, rng, 9)
    everyone = sample(model, 100_000, rng)
    picked = everyone[:, everyone[column] == 1]
    for each in (at_level([other]) for other in range(5)):
        shares = [tabulate(domain, rows, each) / rows.shape[1] for rows in (given, picked)]
        assert shares[0] == pytest.approx(shares[1], abs=0.03)


def test_no_correction_revives_a_cell_that_the_tree_forbids(pairs, rng):
    domain, scopes, truth = pairs
    forbidden = Factor(at_level([0, 3], 1), 1 - np.eye(4).ravel())
    codes = sample(corrected(domain, truth, scopes, rng, [forbidden]), ROWS, rng)
    assert (codes[0] != codes[3]).all()


def test_corrections_keep_each_columns_own_counts(rng):
    domain = coarse([9, 3, 14, 4])
    scopes = [at_level(each, 1) for each in combinations(range(len(domain)), 2)]
    truth = random_factors(domain, scopes, rng)
    codes = balanced_sample(corrected(domain, truth, scopes, rng), ROWS, rng, 10)
    for column in range(len(domain)):
        assert distance(domain, truth, codes, at_level([column])) < 0.003
