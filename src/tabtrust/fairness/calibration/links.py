"""Link functions: the scale on which the stages of a repair add up, and the loss that goes with it.

A probability is repaired in its log odds. An amount is repaired as it is under squared error, or
in its logarithm under the Poisson deviance if it is skewed and never negative.
"""

import math
from dataclasses import astuple, dataclass

import numpy as np

from tabtrust.arrays import Floats, expit, log_odds
from tabtrust.io.archive import Arrays
from tabtrust.learners.losses import LogisticLoss, Loss, PoissonLoss, SquaredError

_MIN_LOG_ODDS_LIMIT = 20
"""Where no score was 0, or none was 1, new log odds are clipped no nearer than this."""
_NO_LIMIT = 1e30

# These were tuned on the tables of benchmarks/amounts.py.
_SKEWED = 1.0
"""The skewness from which an amount is repaired in its logarithm."""
_KNEE = 0.05
"""As a share of the mean amount: scores near or below this are bent, so that they stay positive."""


@dataclass(frozen=True)
class LogitLink:
    """For probabilities."""

    @property
    def loss(self) -> Loss:
        return LogisticLoss()

    def target(self, label: Floats) -> Floats:
        """The label as the loss takes it."""
        return label

    def raw(self, scores: Floats) -> Floats:
        """The scores on the scale of the stages."""
        return log_odds(scores)

    def mean(self, raw: Floats, scores: Floats) -> Floats:
        """Back on the scale of the label, for rows that came with these `scores`."""
        return expit(raw)

    def within(self, values: Floats, scores: Floats) -> Floats:
        """A probability is in its range already."""
        return values

    def limits(self, scores: Floats) -> Floats:
        """Of the raw scores. Scores of 0 and 1 are put one unit of log odds beyond all others."""
        inner = log_odds(scores[(scores > 0) & (scores < 1)])
        low, high = (inner.min() - 1, inner.max() + 1) if inner.size else (-4.0, 4.0)
        low = min(low, -_MIN_LOG_ODDS_LIMIT * (scores > 0).all())
        return np.array([low, max(high, _MIN_LOG_ODDS_LIMIT * (scores < 1).all())])

    def parts(self) -> Arrays:
        """For a model file."""
        return {}


@dataclass(frozen=True)
class AmountLink:
    """Amounts are measured from the `centre` in the `unit`; if `logarithmic`, as multiples of it.

    No label was below `lowest` or above `highest`. These are rounded outward, since an extreme is
    somebody's own. A score moves by the `share` of its correction.
    """

    logarithmic: bool
    centre: float
    unit: float
    knee: float
    lowest: float
    highest: float
    share: float = 1.0

    @classmethod
    def of(
        cls, label: Floats, scores: Floats, weight: Floats, logarithmic: bool | None = None
    ) -> "AmountLink":
        """By the shape of the label, unless told whether it is to be `logarithmic`."""
        mean = float(np.average(label, weights=weight))
        spread = math.sqrt(np.average((label - mean) ** 2, weights=weight)) or 1.0
        if logarithmic is None:
            skewness = np.average(((label - mean) / spread) ** 3, weights=weight)
            logarithmic = bool(label.min() >= 0 and skewness > _SKEWED)
        ends = _outward(label.min(), -1), _outward(label.max(), 1)
        if not logarithmic:
            return cls(False, mean, spread, 0.0, *ends)
        return cls(True, 0.0, mean or 1.0, _KNEE * bool(scores.min() <= 0), *ends)

    @property
    def loss(self) -> Loss:
        return PoissonLoss() if self.logarithmic else SquaredError()

    def target(self, label: Floats) -> Floats:
        """The label as the loss takes it."""
        return (label - self.centre) / self.unit

    def raw(self, scores: Floats) -> Floats:
        """The scores on the scale of the stages."""
        own = self.target(scores)
        if not self.logarithmic:
            return own
        if self.knee:
            bent: Floats = math.log(self.knee) + np.arcsinh(own / self.knee / 2)
            return bent
        logarithms: Floats = np.log(own.clip(min=1 / _NO_LIMIT))
        return logarithms

    def mean(self, raw: Floats, scores: Floats) -> Floats:
        """Back on the scale of the label, for rows that came with these `scores`."""
        whole = self.within(self.centre + self.unit * self.loss.prediction(raw), scores)
        return self.within(self.share * whole + (1 - self.share) * scores, scores)

    def within(self, amounts: Floats, scores: Floats) -> Floats:
        """No amount goes beyond the labels unless its score does, and none changes their sign."""
        low = np.minimum(scores, self.lowest).clip(min=0 if self.lowest >= 0 else -np.inf)
        high = np.maximum(scores, self.highest).clip(max=0 if self.highest <= 0 else np.inf)
        return amounts.clip(low, high)

    def limits(self, scores: Floats) -> Floats:
        """Of the raw scores. A new score of 0 must not be infinitely far below the others."""
        return np.array([self.raw(scores).min() - 1 if self.logarithmic else -_NO_LIMIT, _NO_LIMIT])

    def dispersion(self, target: Floats, raw: Floats, weight: Floats) -> float:
        """What the loss is divided by to be a negative log likelihood."""
        gradient, hessian = self.loss.gradients(target, weight, self.loss.prediction(raw)).T
        return max(float(gradient @ (gradient / weight) / hessian.sum()), 1 / _NO_LIMIT)

    def parts(self) -> Arrays:
        """For a model file."""
        return {"link": np.array(astuple(self), dtype=np.float64)}


Link = LogitLink | AmountLink


def link_in(arrays: Arrays) -> Link:
    """The inverse of `parts`."""
    if "link" not in arrays:
        return LogitLink()
    logarithmic, *figures = arrays["link"].astype(np.float64).tolist()
    if (link := AmountLink(bool(logarithmic), *figures)).unit <= 0 or link.knee < 0:
        raise ValueError("not a link")
    return link


def _outward(end: float, way: int) -> float:
    """To two significant digits."""
    if not end:
        return 0.0
    step = 10.0 ** (math.floor(math.log10(abs(end))) - 1)
    return float(f"{way * math.ceil(round(way * end / step, 9)) * step:.3g}")
