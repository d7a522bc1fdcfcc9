"""An amount's residuals in units of their typical size at their score."""

import math
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.labels import Weights

# These are heuristics. benchmarks/amount_audits.py measures their false alarms and power.
_MOST_STRATA, _ROWS_IN_A_STRATUM, _LARGE_IN_A_STRATUM = 30, 300, 30
"""A stratum of scores needs so many residuals above its mean size, or it may hold no claim."""
_SCALE_ROUNDS, _SCALE_CAP = 2, 3.0
"""The typical residual is a mean of ones that are capped at so many times itself."""
_CAPPED_SHARE = 0.05
"""The residuals that are capped at each end, where rules are only ranked or compared."""
_LEAST_CAP, _MEAN_Z_THRESHOLD = 2.0, 3.0
_NEGLIGIBLE = 0.01
"""A residual under this share of the table's mean one is not large in any stratum."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """Each case's stratum of scores and the `factor` that standardises its residual.

    Residuals are capped at the `caps`, and then `shifted` back to their mean. `variances`
    are those of each stratum, before and after.
    """

    strata: Ints
    factor: Floats
    caps: tuple[float, float]
    shifted: Floats
    variances: Floats

    @classmethod
    def of(cls, outcome: Floats, expected: Floats, weights: Weights) -> "Scaling":
        """The factors also hold the weights, as shares of the mean one."""
        gaps, people = outcome - expected, weights.people
        strata = _strata(expected, gaps)
        sizes = sums_by(strata, people)

        def mean(values: Floats) -> Floats:
            return sums_by(strata, people * values) / sizes

        # Were a huge cost to raise its stratum's scale, it would count for too little.
        typical = mean(abs(gaps))
        for _ in range(_SCALE_ROUNDS):
            typical = mean(np.minimum(abs(gaps), _SCALE_CAP * typical[strata]))
        least = max(1e-3 * typical.max(), 1e-9 * abs(outcome).mean())
        scale = np.interp(expected, mean(expected), typical.clip(min=least))
        own = weights.total / people
        factor = own / np.average(own, weights=people) / scale
        values = gaps * factor
        low, high = np.quantile(values, [_CAPPED_SHARE, 1 - _CAPPED_SHARE])
        middle = np.average(values, weights=people)
        caps = min(low, middle - _LEAST_CAP), max(high, middle + _LEAST_CAP)
        # A mean that is within the noise of the tail would make every large rule look wrong.
        beyond = abs(middle) > _MEAN_Z_THRESHOLD * values.std() / math.sqrt(people.sum())
        capped = values.clip(*caps)
        variances = np.array([mean(each**2) - mean(each) ** 2 for each in (values, capped)])
        shifted = middle * beyond - np.average(capped, weights=people)
        return cls(strata, factor, caps, shifted, variances.clip(min=1e-3))


def _strata(expected: Floats, gaps: Floats) -> Ints:
    count = min(max(len(gaps) // _ROWS_IN_A_STRATUM, 1), _MOST_STRATA)
    cuts = np.unique(np.quantile(expected, np.arange(1, count) / count, method="lower"))
    bins = np.searchsorted(cuts, expected)
    sizes = np.bincount(bins)
    # A row that is only a little off a score near 0 is not the rare event that sets the spread.
    centred = gaps - (sums_by(bins, gaps) / sizes.clip(min=1))[bins]
    far = np.maximum(
        sums_by(bins, abs(centred)) / sizes.clip(min=1), abs(centred).mean() * _NEGLIGIBLE
    )
    seen = sums_by(bins, 1.0 * (abs(centred) > far[bins]))
    strata, start = np.zeros(len(sizes), dtype=np.int64), 0
    for stop in range(1, len(sizes)):
        if min(seen[start:stop].sum(), seen[stop:].sum()) >= _LARGE_IN_A_STRATUM:
            strata[stop:] += 1
            start = stop
    return strata.take(bins)
