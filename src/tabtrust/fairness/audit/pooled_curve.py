"""The mean outcome at each score, for everyone together: what a score means on any scale."""

import math

import numpy as np

from tabtrust.arrays import Floats, sums_by

_MOST_BINS = 200
"""With more, the curve would follow the noise and gain nothing. Chosen by hand."""
_FEWEST_IN_A_BIN = 20


def pooled_curve(scores: Floats, outcomes: Floats, weights: Floats, prior: float = 0.0) -> Floats:
    """For each row, by centred isotonic regression (Oron and Flournoy 2017) on bins of the scores.

    It rises or falls, whichever fits better. Each of its levels is drawn towards the mean outcome
    by so many `prior` rows.
    """
    count = min(max(round(math.sqrt(len(scores))), 2), _MOST_BINS)
    # The bins are narrower at the ends, where the curve is steepest.
    places = (1 - np.cos(np.linspace(0, math.pi, count + 1)[1:-1])) / 2 * len(scores)
    places = places[np.minimum(places, len(scores) - places) >= _FEWEST_IN_A_BIN]
    ordered = np.sort(scores)
    cuts = ordered[places.astype(int)]
    # A common score gets a bin of its own.
    tied = cuts[:-1][np.diff(cuts) == 0]
    bins = np.searchsorted(np.union1d(cuts, np.nextafter(tied, np.inf)), scores, side="right")
    mean = float(np.average(outcomes, weights=weights))
    sums = np.array([sums_by(bins, weights * each) for each in (1, scores, outcomes - mean)]).T
    fits = (_monotone(sums[sums[:, 0] > 0], sign) for sign in (1, -1))
    mass, across, excess = max(fits, key=lambda each: float((each[2] ** 2 / each[0]).sum()))
    return np.interp(scores, across / mass, mean + excess / (mass + prior * weights.mean()))


def _monotone(sums: Floats, sign: int) -> Floats:
    """Pool adjacent violators. Each bin has its weight, and its sums of scores and outcomes."""
    blocks: list[Floats] = []
    for block in sums:
        while blocks and sign * (blocks[-1][2] / blocks[-1][0] - block[2] / block[0]) >= 0:
            block = block + blocks.pop()
        blocks.append(block)
    return np.array(blocks).T
