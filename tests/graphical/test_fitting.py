from itertools import combinations

import numpy as np
import pytest
from naive_engine import GRAPHS, all_rows, cells_of, exact, flat, random_factors

from tabtrust.aggregates.domain import at_level
from tabtrust.graphical.consistency import Measurement, Reconciler
from tabtrust.graphical.estimation import Estimator
from tabtrust.graphical.model import Factor

MEASURED = [shape for shape, (_, scopes) in GRAPHS.items() if scopes]


def least_squares(domain, measurements):
    """The tables of the best joint table, with no limit on its signs."""
    rows = all_rows(domain)
    design = np.vstack(
        [
            np.eye(domain.cells(each.marginal))[:, cells_of(domain, rows, each.marginal)]
            for each in measurements
        ]
    )
    counts = np.concatenate([each.counts for each in measurements])
    sigmas = np.concatenate([each.sigmas for each in measurements])
    return design @ np.linalg.lstsq(design / sigmas[:, None], counts / sigmas)[0]


def fitted(domain, measurements, sweeps, base=()):
    estimator = Estimator(domain, base)
    for measurement in measurements:
        estimator.add(measurement, 5.0)
    estimator.fit(sweeps)
    return estimator


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("shape", MEASURED)
def test_reconciled_tables_are_the_least_squares_ones(shape, uneven, rng):
    domain, scopes = GRAPHS[shape]
    factors = random_factors(domain, scopes, rng)
    reconciler, measurements = Reconciler(domain), []
    for scope in scopes:
        sigmas = np.broadcast_to(
            rng.uniform(5, 15, domain.cells(scope) if uneven else 1), domain.cells(scope)
        ).copy()
        counts = rng.normal(1000 * exact(domain, factors, scope), sigmas)
        measurements.append(Measurement(scope, counts, sigmas))
        reconciler.add(measurements[-1])
    # The solver is iterative, and need only be exact beside noise of about 10.
    assert np.concatenate(reconciler.tables()) == pytest.approx(
        least_squares(domain, measurements), abs=0.5
    )


@pytest.mark.parametrize("zeros", [0, 0.2])
@pytest.mark.parametrize("shape", MEASURED)
def test_tables_with_tiny_noise_are_recovered(shape, zeros, rng):
    domain, scopes = GRAPHS[shape]
    factors = random_factors(domain, scopes, rng, zeros)
    tables = [exact(domain, factors, scope) for scope in scopes]
    measurements = [
        Measurement(scope, 1e5 * table, np.full(table.size, 0.01))
        for scope, table in zip(scopes, tables, strict=True)
    ]
    estimator = fitted(domain, measurements, 100)
    assert estimator.total == pytest.approx(1e5)
    for scope, table in zip(scopes, tables, strict=True):
        assert estimator.model.marginal(scope) == pytest.approx(table, abs=2e-3)
        assert exact(domain, estimator.factors(), scope) == pytest.approx(table, abs=2e-3)


@pytest.mark.parametrize(
    "tables",
    [
        pytest.param([[500, 0, 0, 500], [500, 0, 0, 500], [0, 500, 500, 0]], id="no joint"),
        pytest.param([[1e6, 0, 0, 0], [0, 0, 0, 1], [0, 5, 0, 0]], id="unequal totals"),
        pytest.param([[-50, -3, -9, -1]] * 3, id="negative"),
        pytest.param([[0, 0, 0, 0]] * 3, id="empty"),
    ],
)
@pytest.mark.parametrize("sigma", [1e-3, 10, 1e6])
def test_contradictory_tables_still_give_a_distribution(tables, sigma):
    domain, scopes = flat([2, 2, 2], *combinations(range(3), 2))
    measurements = [
        Measurement(scope, np.array(table, dtype=float), np.full(4, float(sigma)))
        for scope, table in zip(scopes, tables, strict=True)
    ]
    estimator = fitted(domain, measurements, 30)
    assert all(np.isfinite(factor.weights).all() for factor in estimator.factors())
    everything = estimator.model.marginal(at_level(range(3)))
    assert everything.min() >= 0
    assert everything.sum() == pytest.approx(1)


def test_no_measurement_revives_a_cell_that_the_base_forbids():
    domain, (pair,) = flat([2, 2], (0, 1))
    measurement = Measurement(pair, np.full(4, 100.0), np.ones(4))
    estimator = fitted(domain, [measurement], 10, [Factor(pair, np.array([1.0, 0, 1, 1]))])
    assert estimator.model.marginal(pair) == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3])
