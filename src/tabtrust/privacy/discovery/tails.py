"""What noisy counts say of a tail: how many rows lie beyond an edge, and how far they reach.

A thin tail is spread over many cells, none of which stands out from the noise. So its counts are
compared with those of many curves, each a shape at a scale, and the curves are weighed by Bayes'
rule. Some shapes end abruptly, so a far reach is only believed when the counts rule those out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.privacy.count_estimate import CountEstimate

_normal = np.vectorize(NormalDist().inv_cdf)

_SHAPES: tuple[tuple[Callable[[Floats], Floats], float, float], ...] = (
    (lambda p: p**0.5, 0.02, 0.01),  # rising to an end
    (lambda p: p, 0.15, 0.04),  # uniform
    (lambda p: 1 - (1 - p) ** 0.5, 0.06, 0.02),  # triangular
    (lambda p: -np.log1p(-0.75 * p), 0.02, 0.01),  # exponential, cut short
    (lambda p: -np.log1p(-0.92 * p), 0.02, 0.01),
    (
        lambda p: (1 - np.minimum(p, 0.7 + p / 1e3)) ** -0.5 - 1,
        0.015,
        0.005,
    ),  # capped at a top code
    (lambda p: _normal((1 + p) / 2), 0.14, 0.05),  # half-normal
    (lambda p: -np.log1p(-p), 0.2, 0.15),  # exponential
    (lambda p: (1 - p) ** -0.25 - 1, 0.17, 0.15),  # generalised Pareto
    (lambda p: (1 - p) ** -0.5 - 1, 0.12, 0.12),
    (lambda p: (1 - p) ** -0.8 - 1, 0.05, 0.05),
    (lambda p: np.exp(0.12 * _normal(p)), 0.005, 0.02),  # lognormal
    (lambda p: np.exp(0.45 * _normal(p)), 0.005, 0.09),
    (lambda p: np.exp(0.9 * _normal(p)), 0.02, 0.16),
    (lambda p: np.exp(1.4 * _normal(p)), 0.02, 0.12),
)
"""Each shape's quantile function, then its prior odds if it continues a body and if it does not.

The odds were set by hand, and checked on public tables.
"""
_OCTAVES, _STEPS = 16, 64
"""The shapes are tabulated so many doublings each side of their median, in so many steps each."""
_SCALES = 2.0 ** np.concatenate([np.arange(-12, 10, 1 / 3), np.arange(10, 22, 1 / 2)])
"""The medians that are tried, as multiples of a typical distance."""
_CONTINUED_SPREAD, _DETACHED_SPREAD = 0.7, 2.5
"""The scale of the prior on a tail's log median, which is Student's t with 4 degrees of freedom."""
_MISFIT = 0.12
"""No curve is exact, so a count may miss it by this share beside its noise."""
_SIZES = 16
"""How many numbers of rows are tried for each curve."""
_END_QUANTILE, _HEAVY_END_QUANTILE, _HEAVY_RATIO = 0.98, 0.995, 6
"""Where a curve is taken to end; later if that is over so many medians, for the mean's sake."""
_NEGLIGIBLE = 2e-6
"""Curves with less of the posterior are dropped, for speed."""


@dataclass(frozen=True)
class TailCounts:
    """Noisy counts of the rows from `near` to `far` beyond an edge. The cells may overlap."""

    near: Floats
    far: Floats
    estimate: CountEstimate


@dataclass(frozen=True)
class TailPrior:
    """What is known apart from those counts.

    The tail is `empty` with that chance, and has no row beyond the distance `bound`. If it
    continues a body, `density` is the rows per unit just inside the edge.
    """

    typical_distance: float
    bound: float
    empty: float
    density: float | None = None


@dataclass(frozen=True)
class Tail:
    """The chance that a tail is `empty`, and the curves that it may follow if it is not.

    Each curve has a shape, a median, a weight, and the mean and mean square of its rows.
    """

    empty: float
    bound: float
    shapes: Ints
    medians: Floats
    weights: Floats
    rows: Floats
    squares: Floats

    @classmethod
    def fit(cls, seen: TailCounts, total: CountEstimate, prior: TailPrior) -> "Tail":
        """The posterior. The `total` only says which numbers of rows are worth trying."""
        curves = cls._curves(prior)
        count, sigma = max(float(total.counts[0]), 0.0), float(total.sigmas[0])
        noise, margin = float(seen.estimate.sigmas.min()), 4 * sigma + 3 * _MISFIT * count
        limits = np.linspace(max(count - margin, 0), count + margin, _SIZES + 1)
        sizes = (limits[1:] + limits[:-1]) / 2

        counts = seen.estimate.counts
        precisions = 1 / (seen.estimate.sigmas**2 + (_MISFIT * counts.clip(min=0)) ** 2)
        shares = curves._within(seen.far) - curves._within(seen.near)
        # Logarithms of the odds against an empty tail, for each curve and number of rows.
        odds = np.outer(shares @ (counts * precisions), sizes)
        odds -= np.outer(shares**2 @ precisions, sizes**2 / 2)
        if prior.density is None:
            expected, spread = np.full(_SIZES, prior.typical_distance), _DETACHED_SPREAD
        else:
            # An exponential tail that starts at the body's density has this median.
            expected, spread = np.log(2) * sizes / prior.density, _CONTINUED_SPREAD
        gaps = np.subtract.outer(np.log(curves.medians), np.log(expected)) / spread
        chances = np.outer(curves.weights, 1 / (sizes + noise)) * (1 + gaps**2 / 4) ** -2.5
        best = float(odds.max())
        joint = chances / chances.sum() * np.exp(odds - best)
        weights, evidence = joint.sum(axis=1), float(joint.sum())
        against = (1 - prior.empty) * evidence * np.exp(np.clip(best, -200, 200))
        kept = np.flatnonzero(weights > _NEGLIGIBLE * evidence)
        return cls(
            empty=prior.empty / (prior.empty + against),
            bound=prior.bound,
            shapes=curves.shapes[kept],
            medians=curves.medians[kept],
            weights=weights[kept] / weights[kept].sum(),
            rows=joint[kept] @ sizes / weights[kept],
            squares=joint[kept] @ sizes**2 / weights[kept],
        )

    @property
    def expected_rows(self) -> float:
        """If it is not empty."""
        return float(self.weights @ self.rows)

    @property
    def ends(self) -> Floats:
        """The distance at which each curve runs out of rows."""
        ends: Floats = np.minimum(_tables()[1][self.shapes] * self.medians, self.bound)
        return ends

    def quantile(self, values: Floats, chance: float) -> float:
        """Of one of the `values` for each curve, and of 0 for an empty tail."""
        if chance <= self.empty:
            return 0.0
        order = np.argsort(values)
        passed = self.empty + (1 - self.empty) * self.weights[order].cumsum()
        return float(values[order[min(int(np.searchsorted(passed, chance)), order.size - 1)]])

    def counts(self, distances: Floats) -> CountEstimate:
        """The rows between each of the `distances` and the next, if the tail is not empty."""
        return self._sums(np.diff(self._within(distances)))

    def distances(self, shares: Floats) -> Floats:
        """Beyond which those `shares` of the rows are expected."""
        least, most = self.medians.min() / 16, min(self.medians.max() * 64, self.bound)
        tried = np.geomspace(min(least, most / 16), most, 64)
        within = (self.weights * self.rows) @ self._within(tried) / self.expected_rows
        return np.exp(np.interp(1 - shares, within, np.log(tried)))

    def excess(self, far: float) -> CountEstimate:
        """The sum of the rows' distances, with none counted as farther than `far`."""
        steps = np.linspace(0, 1, 25) ** 3
        beyond = 1 - self._within(far * (steps[1:] + steps[:-1]) / 2)
        sums = self._sums(beyond @ np.diff(steps)[:, None])
        return CountEstimate(sums.counts * far, sums.sigmas * far)

    def excess_beyond(self, distances: Floats) -> Floats:
        """The sum of how far rows lie past each of some ascending `distances`, for each curve.

        The distances must be close together, and run to where the rows end.
        """
        beyond = self.rows[:, None] * (1 - self._within(distances))
        strips = (beyond[:, 1:] + beyond[:, :-1]) / 2 * np.diff(distances)
        return np.pad(strips, [(0, 0), (0, 1)])[:, ::-1].cumsum(axis=1)[:, ::-1]

    @classmethod
    def _curves(cls, prior: TailPrior) -> "Tail":
        """Every shape at every scale that leaves some rows within the bound, at its prior odds."""
        shapes, scales = np.indices((len(_SHAPES), _SCALES.size)).reshape(2, -1)
        medians = min(prior.typical_distance, prior.bound) * _SCALES[scales]
        kept = _cumulative(shapes, medians, np.array([prior.bound]))[:, 0] > 0.1
        odds = np.array([shape[2 if prior.density is None else 1] for shape in _SHAPES])
        weights, none = odds[shapes] * np.gradient(np.log(_SCALES))[scales], np.zeros(0)
        return cls(prior.empty, prior.bound, shapes[kept], medians[kept], weights[kept], none, none)

    def _within(self, distances: Floats) -> Floats:
        """The share of rows up to each distance, shaped (curves, distances)."""
        capped = np.append(distances, np.inf).clip(max=self.bound)
        shares = _cumulative(self.shapes, self.medians, capped)
        return shares[:, :-1] / shares[:, -1:]

    def _sums(self, per_row: Floats) -> CountEstimate:
        means = (self.weights * self.rows) @ per_row
        variances = (self.weights * self.squares) @ per_row**2 - means**2
        return CountEstimate(means, np.sqrt(variances.clip(min=0)))


def _cumulative(shapes: Ints, medians: Floats, distances: Floats) -> Floats:
    """The distribution functions, shaped (curves, distances)."""
    table = _tables()[0]
    asked = np.rint(_STEPS * (np.log2(distances.clip(1e-305, 1e305)) + _OCTAVES)).astype(np.int64)
    places = asked - np.rint(_STEPS * np.log2(medians)).astype(np.int64)[:, None]
    shares: Floats = table.take(
        places.clip(0, table.shape[1] - 1) + table.shape[1] * shapes[:, None]
    )
    return shares


@cache
def _tables() -> tuple[Floats, Floats]:
    """Each shape's distribution function and its end, with its median as the unit."""
    chances = 1 / (1 + np.exp(-np.linspace(-11, 11, 177)))
    distances = 2.0 ** np.linspace(-_OCTAVES, _OCTAVES, 2 * _OCTAVES * _STEPS + 1)
    quantiles = [shape(chances) / shape(np.array([0.5])) for shape, _, _ in _SHAPES]
    table = np.array([np.interp(distances, each, chances, 0, 1) for each in quantiles])
    table[:, 0] = 0
    light, heavy = np.array(
        [np.interp([_END_QUANTILE, _HEAVY_END_QUANTILE], chances, each) for each in quantiles]
    ).T
    return table, np.where(light > _HEAVY_RATIO, heavy, light)
