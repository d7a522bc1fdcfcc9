"""The plan and the curator's residuals, against plain linear algebra."""

from functools import reduce
from itertools import combinations, product

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize

import tabtrust
from tabtrust.privacy.accounting import epsilon_to_rho
from tabtrust.statistics.tables.planner import ResidualPlan

SIZES = [2, 3, 4]
WORKLOADS = [[(0,)], [(0, 1), (2, 1)], [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2)], [(2, 0, 1), ()]]


def marginal(table):
    parts = [np.eye(n) if at in table else np.ones((1, n)) for at, n in enumerate(SIZES)]
    return reduce(np.kron, parts)


def centred(subset):
    parts = [np.eye(n) - 1 / n if at in subset else np.ones((1, n)) for at, n in enumerate(SIZES)]
    return reduce(np.kron, parts)


def variances(queries, table):
    """Of least squares, if each query has noise 1."""
    return np.diag(marginal(table) @ np.linalg.pinv(queries.T @ queries, 1e-11) @ marginal(table).T)


@pytest.mark.parametrize("tables", WORKLOADS)
def test_the_stated_noise_is_that_of_least_squares(tables):
    plan = ResidualPlan(SIZES, tables)
    queries = np.vstack(
        [
            centred(subset) * share**0.5 / np.linalg.norm(centred(subset)[:, 0])
            for subset, share in plan.shares.items()
        ]
    )
    assert np.linalg.norm(queries, axis=0) == pytest.approx(1)
    for table in tables:
        assert variances(queries, table) == pytest.approx(plan.noise(table) ** 2)


@pytest.mark.parametrize("tables", WORKLOADS[1:3])
def test_no_other_linear_queries_have_less_error(tables, rng):
    workload = np.vstack([*map(marginal, tables)])

    def error(flat):
        queries = flat.reshape(24, 24)
        lengths = np.linalg.norm(queries, axis=0)
        unit = queries / lengths
        inverse = np.linalg.inv(unit.T @ unit)
        slope = -2 * unit @ inverse @ workload.T @ workload @ inverse
        slope = (slope - unit * (slope * unit).sum(axis=0)) / lengths
        return np.trace(workload @ inverse @ workload.T), slope.ravel()

    start = (np.eye(24) + rng.normal(0, 0.01, (24, 24))).ravel()
    best = minimize(error, start, jac=True, method="L-BFGS-B").fun / len(workload)
    assert 1 - 1e-6 < best / ResidualPlan(SIZES, tables).mean_noise() ** 2 < 1.02


NAMES = dict(zip("abcd", (2, 2, 3, 5), strict=True))
SETS = [each for way in (1, 2, 3) for each in combinations(NAMES, way)]
SCHEMA = {
    "fields": [
        {"name": name, "categories": [f"{name}{at}" for at in range(n)]}
        for name, n in NAMES.items()
    ]
}


@pytest.fixture
def declared(rng):
    codes = {name: rng.integers(n, size=12_000) for name, n in NAMES.items()}
    return pl.DataFrame({name: [f"{name}{at}" for at in own] for name, own in codes.items()})


def errors(frame, result):
    for table in result.tables:
        true = {row[:-1]: row[-1] for row in frame.group_by(table.columns).len().rows()}
        yield table.count.value - [true.get(group, 0) for group in table.groups]


def test_the_counts_come_near_the_optimum_and_have_the_stated_noise(declared, seeded_noise):
    results = [tabtrust.stats(declared, epsilon=1, by=SETS, schema=SCHEMA) for _ in range(25)]
    seen = np.concatenate([each for result in results for each in errors(declared, result)])
    stated = np.concatenate([own.count.noise_margin for each in results for own in each.tables])
    positions = [tuple(map([*NAMES].index, each)) for each in SETS]
    least = (
        ResidualPlan([*NAMES.values()], positions).mean_noise()
        / (2 * epsilon_to_rho(1, 1e-9)) ** 0.5
    )
    assert 0.95 < seen.std() / least < 1.1
    # The margins also allow for rows that the check for empty groups could have missed.
    assert 0.94 < (abs(seen) < stated).mean() < 0.995


def test_undeclared_and_missing_values_keep_their_groups_where_there_are_some(declared, no_noise):
    frame = declared.with_columns(
        a=pl.when(pl.int_range(pl.len()) >= 300).then("a"),
        b=pl.when(pl.int_range(pl.len()) >= 300).then("b").otherwise(pl.lit("odd")),
    )
    result = tabtrust.stats(frame, epsilon=1, by=SETS, schema=SCHEMA)
    assert [table.values[0][2:] for table in result.tables[:2]] == [("(missing)",), ("(other)",)]
    named = frame.with_columns(
        pl.col("a").fill_null("(missing)"), pl.col("b").replace("odd", "(other)")
    )
    assert abs(np.concatenate([*errors(named, result)])).max() < 1e-6


def test_the_margins_allow_for_rows_too_few_to_keep_their_group(declared, seeded_noise):
    is_odd = (pl.int_range(pl.len()) < 250) & (pl.col("d") == "d0")
    frame = declared.with_columns(a=pl.when(~is_odd).then("a"))
    within = [
        (abs(own) < table.count.noise_margin)[table.is_named]
        for result in (tabtrust.stats(frame, epsilon=1, by=SETS) for _ in range(10))
        for table, own in zip(result.tables, errors(frame, result), strict=True)
        if "a" in table.columns and "(missing)" not in table.values[0]
    ]
    assert np.concatenate(within).mean() > 0.93


def test_tables_agree_under_real_noise(declared):
    result = tabtrust.stats(declared, epsilon=1, by=["c", ["d", "c"], ["c", "a"]], schema=SCHEMA)
    alone, first, last = (each.count.value for each in result.tables)
    assert first.reshape(-1, alone.size).sum(axis=0) == pytest.approx(alone)
    assert last.reshape(alone.size, -1).sum(axis=1) == pytest.approx(alone)
    assert result.tables[1].groups == list(product(*result.tables[1].values))
