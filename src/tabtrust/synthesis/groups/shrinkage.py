"""Less noise in small intersections, by shrinking towards the main effects of the groups."""

import math

import numpy as np

from tabtrust.arrays import Floats

_RELATIVE_STDS = np.array([0, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.3])
"""How far, as a share, cells might stray from the simple model beyond chance."""

_OUTLIER_PRIOR = 0.1
"""The prior chance that a cell strays by its own amount, and not by that of the whole table."""
_IPF_SWEEPS = 20
"""Of iterative proportional fitting."""


def shrink_to_main_effects(counts: Floats, sigma: float) -> Floats:
    """Empirical Bayes for noisy counts, shaped (each column of groups, class).

    In the simple model, each column multiplies the odds of a class by a factor of its own. The
    table itself shows how well that holds, and any one cell may be an exception, so that a
    disparity which only an intersection has is kept.
    """
    *groups, classes = counts.shape
    sets = math.prod(groups)
    free = (sets - 1 - sum(size - 1 for size in groups)) * (classes - 1) / counts.size
    if not free:
        return counts
    simple = _without_interactions(counts.clip(min=sigma / 4)).ravel()
    gaps, prior = counts.ravel() - simple, simple + np.outer(_RELATIVE_STDS, simple) ** 2
    variances = prior + sigma**2
    # The fit has taken up all but the `free` share of each gap's variance.
    logs = -(free * np.log(variances) + gaps**2 / variances) / 2
    overall = _softmax(logs.sum(axis=1, keepdims=True))
    chances = _softmax(
        logs + np.log((1 - _OUTLIER_PRIOR) * overall + _OUTLIER_PRIOR / _RELATIVE_STDS.size)
    )
    shrunk: Floats = simple + gaps * (chances * prior / variances).sum(axis=0)
    return shrunk.reshape(counts.shape)


def _without_interactions(counts: Floats) -> Floats:
    """By proportional fitting to the groups' sizes, and to each column against the class."""
    last, fitted = counts.ndim - 1, np.ones_like(counts)
    summed = [(last,), *(tuple(at for at in range(last) if at != kept) for kept in range(last))]
    for axes in summed * _IPF_SWEEPS:
        fitted *= counts.sum(axes, keepdims=True) / fitted.sum(axes, keepdims=True)
    return fitted


def _softmax(logs: Floats) -> Floats:
    odds = np.exp(logs - logs.max(axis=0))
    chances: Floats = odds / odds.sum(axis=0)
    return chances
