"""Each group's mean of a value, when groups are known only as probabilities.

The probability-weighted mean shrinks gaps (Chen, Kallus, Mao, Svacha and Udell 2019). Least squares
of the value on all the probabilities does not (McCartan, Fisher, Goldin, Ho and Imai 2023).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.aggregates.proportions import Z95, Estimate
from tabtrust.aggregates.reference_group import FIRM_REFERENCE
from tabtrust.aggregates.suppression import mean_to_step
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.labels import Weights

_COLLINEAR = 1e-10
"""An eigenvalue of a Gram matrix with a unit diagonal that is rounding error."""
UNDETERMINED = 1e-6
"""The share of a coefficient in the null space from which it means nothing."""


@dataclass(frozen=True, eq=False)
class InferredMeans:
    """Least-squares `means` with their HC1 `covariance`, beside the `weighted` means.

    A group has `expected` people, and its mean is as exact as that of a recorded group of its
    `effective` size. The mean is NaN if the probabilities do not tell the group from others.
    """

    means: Floats
    covariance: Floats
    weighted: Floats
    expected: Floats
    effective: Floats

    @classmethod
    def of(
        cls,
        shares: Floats,
        values: Floats,
        weights: Weights,
        *,
        per: Floats | None = None,
        persons: Ints | None = None,
    ) -> "InferredMeans":
        """Rows whose value is NaN, or whose `shares` are all 0, are left out.

        With `per`, each mean is divided by the group's mean of that, as a false positive rate is
        false positives per negative. Errors are clustered by any `persons`.
        """
        bottom = np.ones(len(values)) if per is None else per
        kept = ~np.isnan(values + bottom) & shares.any(axis=1) & (weights.total > 0)
        if not kept.all():
            rows = np.flatnonzero(kept)
            shares, values, bottom, weights = (
                shares[rows],
                values[rows],
                bottom[rows],
                weights[rows],
            )
            persons = None if persons is None else persons[rows]
        scaled = shares * weights.total[:, None]
        gram = scaled.T @ shares
        inverse, null = pseudo_inverse(gram, np.diag(gram))
        determined = (null**2).sum(axis=1) < UNDETERMINED
        top_sums, bottom_sums = values @ scaled, bottom @ scaled
        tops, bottoms = inverse @ top_sums, inverse @ bottom_sums
        determined &= bottoms > UNDETERMINED * abs(bottoms).max()
        divisors = np.where(determined, bottoms, np.nan)
        means = tops / divisors
        pulls = shares @ inverse
        residuals = (values - shares @ tops)[:, None]
        if per is not None:
            residuals = (residuals - np.outer(bottom - shares @ bottoms, means)) / divisors
        covariance = sandwich(pulls * residuals, weights, int(determined.sum()), persons)
        with np.errstate(all="ignore"):
            sizes = bottoms**2 / ((weights.squares * abs(bottom)) @ pulls**2)
            weighted = top_sums / bottom_sums
        if per is not None:
            sizes = np.minimum(sizes, 1 / (weights.squares @ pulls**2).clip(min=1e-300))
        effective = np.where(determined, sizes, 0.0)
        return cls(means, covariance, weighted, weights.people @ shares, effective)

    @property
    def firm(self) -> Flags:
        """The groups whose estimates are exact enough to bear a verdict, or to be the reference."""
        return self.effective >= FIRM_REFERENCE

    def to_step(self, rounded: Flags, min_cell: int) -> "InferredMeans":
        """With the figures of the `rounded` groups too coarse to give a few people away."""
        means, weighted, scales = self.means.copy(), self.weighted.copy(), np.ones(len(rounded))
        for at in np.flatnonzero(rounded & (np.diag(self.covariance) > 0) & ~np.isnan(means)):
            rest = self.covariance[at, at], self.expected[at], min_cell
            means[at], variance = mean_to_step(means[at], *rest)
            weighted[at] = mean_to_step(weighted[at], *rest)[0]
            scales[at] = math.sqrt(variance / rest[0])
        covariance = self.covariance * np.outer(scales, scales)
        return replace(self, means=means, weighted=weighted, covariance=covariance)

    def estimate(self, group: int) -> Estimate:
        """A group's mean. Least squares can put a rate outside 0 to 1."""
        return normal_estimate(self.means[group], self.covariance[group, group])


def normal_estimate(value: float, variance: float) -> Estimate:
    """A figure with the interval of a normal distribution."""
    reach = Z95 * math.sqrt(max(variance, 0))
    return Estimate(float(value), float(value - reach), float(value + reach))


def pseudo_inverse(gram: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """A generalised inverse of a Gram matrix, and as columns a basis of its null space.

    Both are judged with each term scaled by the root of its sum of `squares`.
    """
    lengths = np.sqrt(np.where(squares > 0, squares, 1))
    scale = np.outer(lengths, lengths)
    roots, directions = np.linalg.eigh(gram / scale)
    seen = roots > _COLLINEAR
    return (directions[:, seen] / roots[seen]) @ directions[:, seen].T / scale, directions[:, ~seen]


def sandwich(influences: Floats, weights: Weights, terms: int, persons: Ints | None) -> Floats:
    """The HC1 covariance of a fit of so many `terms`, or the one that is clustered by `persons`.

    `influences` are shaped (rows, figures): how far a unit of each row's weight moves each figure.
    """
    size = float(weights.people.sum())
    if persons is None:
        summed, units, top = influences * np.sqrt(weights.squares)[:, None], size, size
    else:
        summed = np.stack([sums_by(persons, each * weights.total) for each in influences.T], axis=1)
        units = float(np.count_nonzero(np.bincount(persons)))
        top = (size - 1) * units / max(units - 1, 1)
    correction = top / (size - terms) if size > terms and units > 1 else math.nan
    covariance: Floats = summed.T @ summed * correction
    return covariance
