"""How a group's rows are spread over bands of weight, given a few noisy sums of capped weights.

Noise hides a small group's few heavy rows, which can make most of its total. So its distribution
is taken to be that of all rows times a smooth curve, with a Gaussian process prior on the curve's
logarithm: a group with few middling weights then has fewer heavy ones still. The posterior is
Laplace's approximation.
"""

from dataclasses import dataclass, replace

import numpy as np

from tabtrust.arrays import Floats, sums_by

_BANDS = 24
"""At most, of equal width on a logarithmic scale."""
_TAIL_SHARE, _TAIL_ENDS = 0.03, np.array([1.0, 1.3, 1.7, 2.4, 3.5, 5.0])
"""A Pareto tail is fitted to this share of the rows, and carried to such multiples of the top."""
_TILTS = np.array([0.15, 0.5, 2.0])
"""The prior standard deviations of a curve's slope. A column takes the likeliest, or
the second until it has been measured.
"""
_BEND, _BEND_LENGTH = 0.7, 1.5
"""How far a curve strays from a line, beside its slope, and over how many standard deviations."""
_MIN_HISTOGRAM_ERROR = 0.1
"""Relative, in any band of the weights' own histogram. Set by hand."""
_STEPS, _DAMPING = 30, 0.5
"""Of the Gauss-Newton search. Whole steps overshoot where a group is far from the rest."""


@dataclass(frozen=True, eq=False)
class Bands:
    """Ascending ranges of weight: the top of each, its mean, and its share of the rows."""

    tops: Floats
    means: Floats
    shares: Floats

    @classmethod
    def of(cls, drawn: Floats, rows: float, maximum: float) -> "Bands":
        """From sorted weights of a histogram of so many `rows`, with the tail that it cut off."""
        logs = np.log1p(drawn / np.median(drawn[drawn > 0]))
        bands = np.ceil(_BANDS * (logs - logs[0]) / (np.ptp(logs) or 1))
        _, band, sizes = np.unique(bands, return_inverse=True, return_counts=True)
        tops, means = drawn[sizes.cumsum() - 1], sums_by(band, drawn) / sizes
        # Hill's estimate of the tail's index.
        heavy = drawn[drawn > 0][-int(_TAIL_SHARE * drawn.size) :]
        index = 1 / max(float(np.log(heavy / heavy[0]).mean()), 1e-9)
        ends = (tops[-1] * _TAIL_ENDS).clip(max=max(maximum, tops[-1]))
        beyond = -np.diff(heavy.size * (heavy[0] / ends) ** index)
        kept = (beyond * rows / drawn.size > 0.5) & (heavy[-heavy.size // 10] < heavy[-1])
        sizes = np.append(sizes, beyond[kept])
        middles = np.sqrt(ends[1:]) * np.sqrt(ends[:-1])
        return cls(
            np.append(tops, ends[1:][kept]), np.append(means, middles[kept]), sizes / sizes.sum()
        )

    def quantile(self, share: float) -> float:
        """The top of the band that holds it, among the positive weights."""
        below = (self.shares * (self.means > 0)).cumsum()
        return float(self.tops[np.searchsorted(below, share * below[-1])])

    def terms(self, caps: Floats) -> Floats:
        """What a row of each band adds to a sum with each cap, along a new last axis."""
        return capped(self.means, caps[..., None])

    def prior_of_all(self, sigma_share: float) -> list[Floats]:
        """The covariance of all rows' curve, whose histogram had noise of this share of them."""
        error = (2 * sigma_share / self.shares[::-1].cumsum()[::-1]).clip(_MIN_HISTOGRAM_ERROR, 1)
        return [np.outer(error, error) * self._bends()]

    def priors_of_groups(self) -> list[Floats]:
        """The covariances that a group's curve may have."""
        places = self._places()
        return [tilt**2 * (np.outer(places, places) + _BEND**2 * self._bends()) for tilt in _TILTS]

    def _places(self) -> Floats:
        logs = np.log1p(self.means / self.quantile(0.5))
        logs -= self.shares @ logs
        places: Floats = logs / max(np.sqrt(self.shares @ logs**2), 1e-3)
        return places

    def _bends(self) -> Floats:
        gaps = np.subtract.outer(self._places(), self._places())
        bends: Floats = np.exp(-((gaps / _BEND_LENGTH) ** 2) / 2)
        return bends


def capped(weights: Floats, caps: Floats) -> Floats:
    """From -1 for no weight to 1 at the cap. Centring halves the noise of a sum."""
    terms: Floats = 2 * np.minimum(weights / caps, 1) - 1
    return terms


@dataclass(frozen=True, eq=False)
class CappedSums:
    """Sums of `capped` weights, shaped (groups, rounds) like their caps, and each round's noise."""

    caps: Floats
    sums: Floats
    sigmas: Floats

    @classmethod
    def none(cls, groups: int) -> "CappedSums":
        """Before the first round."""
        return cls(np.zeros((groups, 0)), np.zeros((groups, 0)), np.zeros(0))

    def then(self, caps: Floats, sums: Floats, sigma: float) -> "CappedSums":
        """With one more round."""
        return CappedSums(np.c_[self.caps, caps], np.c_[self.sums, sums], np.r_[self.sigmas, sigma])


@dataclass(frozen=True, eq=False)
class Posterior:
    """The `rows` in each band, shaped (groups, bands), with a `covariance` for each group."""

    bands: Bands
    rows: Floats
    covariance: Floats

    @classmethod
    def of(
        cls, bands: Bands, priors: list[Floats], counts: Floats, sigmas: Floats, seen: CappedSums
    ) -> "Posterior":
        """For groups of about `counts` rows, give or take `sigmas`, under the likeliest prior."""
        if not seen.sigmas.size:
            priors = [priors[:2][-1]]
        fits = [_fit(bands, prior, counts.clip(min=1), sigmas, seen) for prior in priors]
        return max(fits, key=lambda fit: fit[0])[1]

    def pooled(self) -> Bands:
        """The bands, with the shares that they have in all groups together."""
        return replace(self.bands, shares=self.rows.sum(axis=0) / self.rows.sum())

    def above(self, floor: float) -> tuple[Floats, Floats]:
        """Each group's total of what its weights have above a `floor`, and the variance of that."""
        excess = (self.bands.means - floor).clip(min=0)
        return self.rows @ excess, (self.covariance @ excess @ excess).clip(min=0)

    def best_caps(self, sigma: float) -> Floats:
        """For each group, the cap whose sum, with noise `sigma`, would tell most of its total."""
        caps = self.bands.tops[self.bands.tops > 0]
        terms = self.bands.terms(caps)
        links = terms @ self.covariance
        gains = (links @ self.bands.means) ** 2 / ((links * terms).sum(axis=2) + sigma**2)
        best: Floats = caps[gains.argmax(axis=1)]
        return best


def _fit(
    bands: Bands, prior: Floats, counts: Floats, sigmas: Floats, seen: CappedSums
) -> tuple[float, Posterior]:
    """The log evidence, and the posterior. A group's last parameter is its log number of rows."""
    size, terms = bands.means.size, bands.terms(seen.caps)
    before = np.tile(np.pad(prior, (0, 1)), (counts.size, 1, 1))
    before[:, -1, -1] = (sigmas / counts).clip(max=1) ** 2
    point = np.zeros((counts.size, size + 1, 1))
    for _ in range(_STEPS):
        odds = bands.shares * np.exp(point[:, :-1, 0])
        shares = odds / odds.sum(axis=1, keepdims=True)
        rows = counts[:, None] * np.exp(point[:, -1]) * shares
        of_logs = np.concatenate([np.eye(size) - shares[:, None], np.ones((*rows.shape, 1))], 2)
        of_rows = rows[..., None] * of_logs
        slopes = terms @ of_rows
        links = slopes @ before
        spread = links @ slopes.swapaxes(1, 2) + np.diag(seen.sigmas**2)
        gaps = seen.sums[..., None] - terms @ rows[..., None] + slopes @ point
        pulls = np.linalg.solve(spread, gaps)
        step = _DAMPING * (links.swapaxes(1, 2) @ pulls - point)
        point += step / abs(step).max(axis=1, keepdims=True).clip(min=1)
    after = before - links.swapaxes(1, 2) @ np.linalg.solve(spread, links)
    evidence = -float((gaps * pulls).sum() + np.linalg.slogdet(spread)[1].sum()) / 2
    return evidence, Posterior(bands, rows, of_rows @ after @ of_rows.swapaxes(1, 2))
