"""Less noise in small intersections, by leaning on what each column of groups says alone."""

import math

import numpy as np

from tabtrust.arrays import Floats

_SPREADS = np.array([0, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.3])
"""How far, as a share, cells might stray from the simple model beyond chance."""

_EXCEPTIONS, _SWEEPS = 0.1, 20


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
    gaps, prior = counts.ravel() - simple, simple + np.outer(_SPREADS, simple) ** 2
    variances = prior + sigma**2
    # The fit has taken up all but the `free` share of each gap's variance.
    logs = -(free * np.log(variances) + gaps**2 / variances) / 2
    overall = _chances(logs.sum(axis=1, keepdims=True))
    chances = _chances(logs + np.log((1 - _EXCEPTIONS) * overall + _EXCEPTIONS / _SPREADS.size))
    steady: Floats = simple + gaps * (chances * prior / variances).sum(axis=0)
    return steady.reshape(counts.shape)


def _without_interactions(counts: Floats) -> Floats:
    """By proportional fitting to the groups' sizes, and to each column against the class."""
    last, fitted = counts.ndim - 1, np.ones_like(counts)
    summed = [(last,), *(tuple(at for at in range(last) if at != kept) for kept in range(last))]
    for axes in summed * _SWEEPS:
        fitted *= counts.sum(axes, keepdims=True) / fitted.sum(axes, keepdims=True)
    return fitted


def _chances(logs: Floats) -> Floats:
    odds = np.exp(logs - logs.max(axis=0))
    chances: Floats = odds / odds.sum(axis=0)
    return chances
