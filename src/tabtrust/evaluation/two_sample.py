"""Tests of whether two sets of rows come from one distribution, marginal by marginal."""

import math
from collections.abc import Sequence

import numpy as np

from tabtrust.aggregates.counts import count
from tabtrust.aggregates.domain import Domain, some_marginals
from tabtrust.aggregates.proportions import chi_square_tail
from tabtrust.arrays import Flags, Floats, Ints

_LEAST_EXPECTED = 5
"""The usual least expected count of a cell in Pearson's test (Cochran 1954)."""
_LEAST_EXPECTED_ALONE = 2 * _LEAST_EXPECTED
"""Cells that expect fewer are pooled, since the far tail of the chi-square needs fuller ones."""


def marginal_counts(
    columns: Sequence[Ints], is_first: Flags, way: int, most: int
) -> dict[tuple[int, ...], Ints]:
    """For up to `most` sets of `way` columns of codes, each sample's counts, shaped (2, cells)."""
    if not (marginals := some_marginals(len(columns), way, most)):
        return {}
    codes = np.array(columns, dtype=np.uint16)
    domain = Domain((codes.max(axis=1) + 1).tolist())
    sides = [count(domain, codes.compress(side, 1), marginals) for side in (is_first, ~is_first)]
    tables = np.split(np.array(sides), np.cumsum([*map(domain.cells, marginals)])[:-1], axis=1)
    return {tuple(dict(each)): table for each, table in zip(marginals, tables, strict=True)}


def pearson_test(counts: Ints) -> tuple[float, float]:
    """The p-value, and the statistic for each degree of freedom, by which marginals are ranked."""
    share, pooled = counts[0].sum() / counts.sum(), _pooled(counts)
    kept = _expected(pooled) >= _LEAST_EXPECTED
    hits, totals = pooled[0, kept], pooled[:, kept].sum(axis=0)
    if len(totals) < 2:
        return 1.0, 0.0
    statistic = float(((hits - share * totals) ** 2 / (totals * share * (1 - share))).sum())
    df = len(totals) - int(kept[-1] or not pooled[:, -1].any())
    return chi_square_tail(statistic, df), statistic / df


def g_test(counts: Ints) -> float:
    """The p-value. Unlike `pearson_test`, it keeps the pooled cell however few rows that has."""
    pooled = _pooled(counts)
    expected, seen = np.outer(pooled.sum(axis=1), pooled.sum(axis=0) / pooled.sum()), pooled > 0
    statistic = 2 * pooled[seen] @ np.log(pooled[seen] / expected[seen])
    return chi_square_tail(float(statistic), max(pooled.shape[1] - 1, 1))


def excess_tail(hits: float, trials: float, chance: float) -> float:
    """A bound on the chance of so many hits or more (Hoeffding 1963).

    It holds for trials of unequal chances too, if `chance` is their mean.
    """
    if hits <= chance * trials:
        return 1.0
    sides = (hits, chance), (trials - hits, max(1 - chance, 1e-300))
    return math.exp(-sum(seen * math.log(seen / trials / due) for seen, due in sides if seen))


def _expected(counts: Ints) -> Floats:
    """In each cell, of the smaller sample."""
    expected: Floats = counts.sum(axis=0) * (counts.sum(axis=1).min() / counts.sum())
    return expected


def _pooled(counts: Ints) -> Ints:
    """The full cells, and then all the others as one."""
    full = _expected(counts) >= _LEAST_EXPECTED_ALONE
    return np.column_stack([counts[:, full], counts[:, ~full].sum(axis=1)])
