"""Sums by group and outcome, from which every rate of every job follows.

Their variance comes from sampling, or from privacy noise. They add up, so a table of coarser groups
needs no pass over the rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from tabtrust.aggregates.proportions import Z95, Estimate, effective_size, fieller_interval, wilson
from tabtrust.aggregates.suppression import Published, rescaled
from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.labels import Weights

WEIGHT, SQUARES, PEOPLE = range(3)
_SEEN_Z_THRESHOLD = 2.0
"""A noisy count gives a rate only if it is so many standard deviations above 0."""
_OWN_SHARE = 0.9
"""Chosen by hand: a table whose weights are 50 times a group's moves the guess by half."""


@dataclass(frozen=True)
class Tally:
    """One group, as a rate sees it: `selected` of its `count` people are hits.

    `weights`, their `squares` and the variance of any `noise` are for (hits, misses). `scores` are
    the weight, the mean and the sum of squared deviations of its scores. If hidden people move it,
    its true rate is within the `bounds`, and they are `left_out` of it if they are few.
    """

    count: int
    selected: int
    weights: tuple[float, float]
    squares: tuple[float, float]
    noise: tuple[float, float] = (0.0, 0.0)
    scores: tuple[float, float, float] | None = None
    bounds: tuple[float, float] | None = None
    left_out: bool = False

    @property
    def exact_rate(self) -> Fraction:
        """So that exactly four fifths is not a hair below."""
        hits, misses = map(Fraction, self.weights)
        return hits / (hits + misses)

    @property
    def size(self) -> float:
        """That of an unweighted group that would say as much."""
        return effective_size(*self.weights, *self.squares)

    @property
    def estimate(self) -> Estimate:
        """With Wilson's interval for sampling, or Fieller's for privacy noise."""
        hits, total, variance = self.weights[0], sum(self.weights), sum(self.noise)
        if not variance:
            return wilson(hits / total if total else 0, self.size)
        if total <= max(_SEEN_Z_THRESHOLD * math.sqrt(variance), 0.5):
            return Estimate(math.nan, 0.0, 1.0)
        low, high = fieller_interval(hits, total, self.noise[0], variance, self.noise[0], Z95)
        return Estimate(min(max(hits / total, 0.0), 1.0), min(low, 1.0), min(high, 1.0))


@dataclass(frozen=True, eq=False)
class GroupStats:
    """`sums` are shaped (group; outcome; `WEIGHT`, `SQUARES` or `PEOPLE`).

    `noise` is the variance that privacy adds to each of a group's counts, and `scores` are as in a
    `Tally`. If the sums are those that a report may give, they were `published` so.
    """

    sums: Floats
    noise: Floats | None = None
    scores: Floats | None = None
    published: Published | None = None

    @classmethod
    def of(
        cls, groups: Ints, size: int, shares: Sequence[Floats], weights: Weights
    ) -> "GroupStats":
        """For each outcome, `shares` gives the part of each row's people who have it."""

        def total(values: Floats) -> Floats:
            return np.stack([sums_by(groups, values * each, size) for each in shares], axis=1)

        people = total(weights.people).round()
        if not weights.sampled:
            return cls.of_counts(people)
        return cls(np.stack([total(weights.total), total(weights.squares), people], axis=-1))

    @classmethod
    def of_counts(cls, counts: Floats, noise: float | None = None) -> "GroupStats":
        """From counts by (group, outcome), each with privacy `noise` of this variance."""
        return cls(
            np.stack([counts] * 3, axis=-1), None if noise is None else np.full(len(counts), noise)
        )

    def with_scores(
        self, groups: Ints, scores: Floats, weights: Floats, spreads: Floats | None
    ) -> "GroupStats":
        """A row that stands for several has their mean score, and the `spreads` around it."""
        own = np.zeros(len(scores)) if spreads is None else spreads
        return replace(self, scores=_pooled(groups, len(self), weights, scores, own))

    def __len__(self) -> int:
        return len(self.sums)

    def __getitem__(self, groups: Ints) -> "GroupStats":
        parts = (None if each is None else each[groups] for each in vars(self).values())
        return GroupStats(*parts)  # type: ignore[arg-type]

    @property
    def people(self) -> Floats:
        """By (group, outcome)."""
        return self.sums[..., PEOPLE]

    def merged(self, within: Ints, size: int) -> "GroupStats":
        """The sums of `size` coarser groups, which these are `within`."""
        sums = np.zeros((size, *self.sums.shape[1:]))
        np.add.at(sums, within, self.sums)
        noise = None if self.noise is None else sums_by(within, self.noise, size)
        return GroupStats(
            sums, noise, None if self.scores is None else _pooled(within, size, *self.scores.T)
        )

    def as_published(self, published: Published) -> "GroupStats":
        """With the counts that small-cell suppression lets out, and weights in proportion."""
        means = rescaled(self.sums, np.ones_like(published.counts), PEOPLE)
        # Rounding may put people into an empty cell. With the table's mean weight, one of them
        # could outweigh a whole oversampled group. With exactly the group's, the rate would show
        # that the cell is empty.
        own = rescaled(self.sums.sum(axis=1), np.ones(len(self)), PEOPLE)[:, None]
        empty = self.sums[..., [PEOPLE]] == 0
        means = np.where(empty & (means != own), own**_OWN_SHARE * means ** (1 - _OWN_SHARE), means)
        published = replace(published, weights=means[..., WEIGHT])
        return GroupStats(means * published.counts[..., None], published=published)

    def tallies(self, hits: Sequence[int], misses: Sequence[int]) -> list[Tally]:
        """For the rate that has these outcomes as its `hits` and its `misses`."""
        sides = np.stack([self.sums[:, [*each]].sum(axis=1) for each in (hits, misses)], axis=-1)
        found = []
        for weights, squares, (yes, no) in sides.tolist():
            count = max(round(yes + no), 0)
            found.append(Tally(count, min(max(round(yes), 0), count), (*weights,), (*squares,)))
        if self.noise is not None:
            noise = ((each * len(hits), each * len(misses)) for each in self.noise.tolist())
            found = [replace(tally, noise=own) for tally, own in zip(found, noise, strict=True)]
        if self.scores is not None:
            pairs = zip(found, self.scores.tolist(), strict=True)
            found = [replace(tally, scores=(*own,)) for tally, own in pairs]
        if (published := self.published) is not None:
            low, high = published.rate_bounds(hits, misses)
            for at in np.flatnonzero(published.approximate).tolist():
                bounds = float(low[at]), float(high[at])
                left_out = bool(published.left_out[at]) and not published.is_swapped(at)
                found[at] = replace(found[at], bounds=bounds, left_out=left_out)
        return found


def _pooled(within: Ints, size: int, weights: Floats, means: Floats, spreads: Floats) -> Floats:
    """By the formula of Chan, Golub and LeVeque (1979), which does not lose a small spread."""
    mass = sums_by(within, weights, size)
    mean = sums_by(within, weights * means, size) / np.where(mass, mass, 1)
    spread = sums_by(within, spreads + weights * (means - mean[within]) ** 2, size)
    return np.stack([mass, mean, spread], axis=1)
