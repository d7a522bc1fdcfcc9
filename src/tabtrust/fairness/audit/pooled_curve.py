"""The mean outcome at each score, for everyone together: what a score means on any scale."""

import math

import numpy as np

from tabtrust.arrays import Floats, sums_by
from tabtrust.data.labels import Weights

_MOST_BINS = 200
"""With more, the curve would follow the noise and gain nothing. Chosen by hand."""
_FEWEST_IN_A_BIN = 20


def pooled_curve(scores: Floats, outcomes: Floats, weights: Weights, prior: float = 0.0) -> Floats:
    """For each row, by centred isotonic regression (Oron and Flournoy 2017) on bins of the scores.

    It rises or falls, whichever fits better. Each of its levels is drawn towards the mean outcome
    by so many `prior` people.
    """
    people, total = float(weights.people.sum()), weights.total
    count = min(max(round(math.sqrt(people)), 2), _MOST_BINS)
    # The bins are narrower at the ends, where the curve is steepest.
    shares = (1 - np.cos(np.linspace(0, math.pi, count + 1)[1:-1])) / 2
    shares = shares[np.minimum(shares, 1 - shares) * people >= _FEWEST_IN_A_BIN]
    cuts = quantiles(scores, weights.people, shares)
    # A common score gets a bin of its own.
    tied = cuts[:-1][np.diff(cuts) == 0]
    bins = np.searchsorted(np.union1d(cuts, np.nextafter(tied, np.inf)), scores, side="right")
    mean = float(np.average(outcomes, weights=total))
    sums = np.array([sums_by(bins, total * each) for each in (1, scores, outcomes - mean)]).T
    fits = (_monotone(sums[sums[:, 0] > 0], sign) for sign in (1, -1))
    mass, across, excess = max(fits, key=lambda each: float((each[2] ** 2 / each[0]).sum()))
    levels = mean + excess / (mass + prior * total.sum() / people)
    curve: Floats = np.interp(scores, across / mass, levels)
    return curve


def quantiles(values: Floats, people: Floats, shares: Floats) -> Floats:
    """The values that have these `shares` of the people at or below them."""
    if people.max() == 1:
        return np.sort(values).take((shares * len(values)).astype(int))
    order = values.argsort()
    running = people.take(order).cumsum()
    found: Floats = values.take(order.take(np.searchsorted(running, shares * running[-1])))
    return found


def _monotone(sums: Floats, sign: int) -> Floats:
    """Pool adjacent violators. Each bin has its weight, and its sums of scores and outcomes."""
    blocks: list[Floats] = []
    for block in sums:
        while blocks and sign * (blocks[-1][2] / blocks[-1][0] - block[2] / block[0]) >= 0:
            block = block + blocks.pop()
        blocks.append(block)
    return np.array(blocks).T
