"""A score in points, such as 300 to 850, read as a probability. Either end may be the likelier."""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, expit, log_odds, sums_by
from tabtrust.fairness.calibration.curve import fitted_terms
from tabtrust.io.archive import Arrays
from tabtrust.learners.losses import LogisticLoss

_KNOTS = 200
"""The scale is drawn through so many quantiles of the points. Chosen by hand."""
_PENALTIES = np.array([0.01, 0.01])
"""On the intercept and the slope. They keep a score that parts the outcomes perfectly finite."""
_MOSTLY = 0.9
"""If this share of a column is probabilities, the rest are errors and it is not in points."""


@dataclass(frozen=True, eq=False)
class PointsScale:
    """The `logits` at some `points`, between which it is linear."""

    points: Floats
    logits: Floats

    @classmethod
    def fit(cls, scores: Floats, label: Floats, weight: Floats) -> "PointsScale":
        """Platt scaling of the points or of their ranks, which a code such as 9999 cannot upset."""
        levels, places = np.unique(scores, return_inverse=True)
        sizes, hits = (sums_by(places, each) for each in (weight, weight * label))
        ranks = log_odds((sizes.cumsum() - sizes / 2) / sizes.sum())
        loss, rates = LogisticLoss(), hits / sizes
        standard = (levels - scores.mean()) / (scores.std() or 1)
        bases = (np.stack([np.ones(len(levels)), each]) for each in (standard, ranks))
        fits = (fitted_terms(loss, each, rates, sizes, _PENALTIES) @ each for each in bases)
        logits = min(fits, key=lambda each: float(sizes @ loss(rates, each)))
        wanted = np.linspace(ranks[0], ranks[-1], _KNOTS)
        kept = np.unique(np.searchsorted(ranks, wanted).clip(max=len(levels) - 1))
        kept = kept if len(levels) > _KNOTS else np.arange(len(levels))
        return cls(levels[kept], logits[kept])

    @classmethod
    def from_parts(cls, arrays: Arrays) -> "PointsScale | None":
        """The inverse of `parts`."""
        if "points" not in arrays:
            return None
        points, logits = arrays["points"].astype(np.float64).reshape(2, -1)
        if not points.size:
            raise ValueError("not a scale")
        return cls(points, logits)

    @property
    def falls(self) -> bool:
        """Whether the outcome is rarer at more points."""
        return bool(self.logits[-1] < self.logits[0])

    def __call__(self, scores: Floats) -> Floats:
        """The probabilities, with NaN for NaN."""
        return expit(np.interp(scores, self.points, self.logits) + 0 * scores)

    def at(self, probability: float) -> float:
        """The points that have it."""
        way = -1 if self.falls else 1
        logit = log_odds(np.array(probability))
        return float(np.interp(logit, self.logits[::way], self.points[::way]))

    def parts(self) -> Arrays:
        """For a model file."""
        return {"points": np.stack([self.points, self.logits])}


def are_points(scores: Floats) -> bool:
    """Whether a column is on another scale than that of probabilities."""
    outside = np.count_nonzero((scores < 0) | (scores > 1))
    return bool(outside > (1 - _MOSTLY) * np.count_nonzero(~np.isnan(scores)))
