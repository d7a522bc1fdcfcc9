"""A logistic model of a few categories, from one noisy table of them by the event.

That table is the sufficient statistic, so no row is weighted and all the budget goes to one count.
"""

from functools import partial

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.privacy.row_sums import RowSums
from tabtrust.statistics.regression.design import Design, ModelRows
from tabtrust.statistics.regression.result import Regression

_DRAWS, _STEPS, _MAX_MOVE = 4_000, 30, 2.0
"""Of the posterior; Newton steps for each; the most that one moves a pattern's log odds."""
_PRIOR_ROWS = 0.5
"""In each cell, as in Jeffreys' prior. It keeps every draw's coefficients finite."""


def fit_table(sums: RowSums[ModelRows], design: Design, patterns: Floats, rho: float) -> Regression:
    """`patterns` has the terms of each combination of the categories."""
    cell_of = partial(_cells, patterns)
    noisy = sums.histogram(cell_of, 2 * len(patterns), rho, "count a model's table")
    rng, rows = np.random.default_rng(0), sums.rows_per_person
    real = np.transpose([_real_counts(each, noisy.sigma, rng) for each in noisy.counts])
    # A person's rows may be all alike, and then count as one.
    drawn = rows * rng.gamma(real / rows + _PRIOR_ROWS).clip(min=1e-3)
    low, value, high = np.quantile(_fitted(patterns, drawn), [0.025, 0.5, 0.975], axis=0)
    total = max(round(noisy.counts.sum()), 0)
    events = int(np.clip(noisy.counts[1::2].sum(), 0, total))
    return Regression.of(design, np.transpose([value, low, high]), total, events)


def _real_counts(noisy: float, sigma: float, rng: np.random.Generator) -> Floats:
    """Draws from the posterior, under Jeffreys' prior for a count."""
    counts = np.linspace(max(noisy - 5 * sigma, 0), max(noisy, 0) + 5 * sigma, 400)
    logs = -(((counts - noisy) / sigma) ** 2) / 2 - np.log(counts + _PRIOR_ROWS) / 2
    odds = np.exp(logs - logs.max())
    return rng.choice(counts, _DRAWS, p=odds / odds.sum())


def _cells(patterns: Floats, cases: ModelRows) -> Ints:
    """A row that has none of the patterns is in no cell."""
    cells = np.full(len(cases.terms), -1)
    for at, pattern in enumerate(patterns):
        cells[(cases.terms == pattern).all(axis=1)] = at
    return np.where(cells < 0, -1, 2 * cells + (cases.response > 0))


def _fitted(patterns: Floats, counts: Floats) -> Floats:
    """Newton's method for each row of `counts` at once."""
    events, totals = counts[:, 1::2], counts[:, ::2] + counts[:, 1::2]
    found = np.zeros((len(counts), patterns.shape[1]))
    for _ in range(_STEPS):
        chances = 1 / (1 + np.exp(-found @ patterns.T))
        curvature = (patterns.T * (totals * chances * (1 - chances))[:, None]) @ patterns
        scores = (events - totals * chances) @ patterns
        steps = np.linalg.solve(curvature, scores[..., None])[..., 0]
        moves = abs(steps @ patterns.T).max(axis=1, keepdims=True)
        found += steps / np.maximum(moves / _MAX_MOVE, 1)
        if moves.max() < 1e-4:
            break
    return found
