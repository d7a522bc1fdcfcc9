"""Recalibrating the score alone: Platt scaling or a linear spline, by a likelihood-ratio test."""

from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.metrics import log_losses
from tabtrust.arrays import Floats, log_odds, sums_by
from tabtrust.learners.losses import LogisticLoss
from tabtrust.learners.newton import linear_model, newton

_LINE_DEVIANCE_THRESHOLD, _SPLINE_DEVIANCE_THRESHOLD = 9.0, 14.0
"""The fall in deviance that a line, and then a spline, must bring: about the 1% level."""

# These were tuned with the rest of the default repair, on the tables of benchmarks/repairs.py.
_BINS = 400
"""The fit is to the means in so many bins of the score, so its time does not grow with the rows."""
_KNOT_QUANTILES = (0, *np.linspace(0.03, 0.97, 7), 1)
_LINE_PENALTY, _SPLINE_PENALTY = 0.01, 1.0
"""L2 penalties on the intercept and slope, and on the height at each knot."""
_MIN_LOG_ODDS_LIMIT = 20
"""Where no score was 0, or none was 1, new log odds are clipped no nearer than this."""
_MAX_LOG_ODDS_STEP, _MAX_STEPS, _TOLERANCE = 4, 50, 1e-6


@dataclass(frozen=True, eq=False)
class Curve:
    """New log odds: `line` in the old ones, plus a linear spline with `heights` at the `knots`.

    The old ones are first held within `limits`, which gives scores of 0 and 1 a place.
    """

    limits: Floats
    line: Floats
    knots: Floats
    heights: Floats

    @classmethod
    def fit(cls, scores: Floats, label: Floats, weight: Floats) -> "Curve":
        """The identity, a line in the log odds (Platt scaling), or a linear spline."""
        logits = log_odds(scores)
        limits = _limits(scores, logits)
        logits = logits.clip(*limits)
        squashed = np.arcsinh(logits / 2)
        bins = ((squashed - squashed.min()) / (np.ptp(squashed) or 1) * _BINS).astype(np.int64)
        sizes = sums_by(bins, weight)
        x, y = (
            sums_by(bins, weight * each)[sizes > 0] / sizes[sizes > 0] for each in (logits, label)
        )
        # The weights are made to add up to the effective sample size.
        sizes = sizes[sizes > 0] * weight.sum() / (weight**2).sum()
        shares = (sizes.cumsum() - sizes / 2) / sizes.sum()
        knots = np.unique(np.interp(_KNOT_QUANTILES, shares, np.arcsinh(x / 2)))
        hats = [np.interp(np.arcsinh(x / 2), knots, unit) for unit in np.eye(len(knots))]
        basis = np.array([np.ones(len(x)), x, *hats])
        penalties = np.repeat([_LINE_PENALTY, _SPLINE_PENALTY], [2, len(knots)])

        best = np.array([0, 1, *[0] * len(knots)], dtype=np.float64)
        to_beat = 2 * sizes @ log_losses(y, x)
        thresholds = np.cumsum([_LINE_DEVIANCE_THRESHOLD, _SPLINE_DEVIANCE_THRESHOLD])
        for width, threshold in zip((2, len(best)), thresholds, strict=True):
            fitted = _logistic(basis[:width], y, sizes, penalties[:width])
            if (
                deviance := 2 * sizes @ log_losses(y, fitted @ basis[:width]) + threshold
            ) < to_beat:
                best, to_beat = np.append(fitted, np.zeros(len(best) - width)), deviance
        return cls(limits, best[:2], knots, best[2:])

    @property
    def is_identity(self) -> bool:
        """Whether it changes nothing."""
        return self.line.tolist() == [0, 1] and not self.heights.any()

    def __call__(self, scores: Floats) -> Floats:
        """The new log odds."""
        logits = log_odds(scores).clip(*self.limits)
        spline = np.interp(np.arcsinh(logits / 2), self.knots, self.heights)
        new: Floats = self.line[0] + self.line[1] * logits + spline
        return new


def _limits(scores: Floats, logits: Floats) -> Floats:
    """Scores of 0 and 1 are put one unit of log odds beyond all others."""
    inner = logits[(scores > 0) & (scores < 1)]
    low, high = (inner.min() - 1, inner.max() + 1) if inner.size else (-4.0, 4.0)
    low = min(low, -_MIN_LOG_ODDS_LIMIT * (scores > 0).all())
    return np.array([low, max(high, _MIN_LOG_ODDS_LIMIT * (scores < 1).all())])


def _logistic(basis: Floats, rates: Floats, sizes: Floats, penalties: Floats) -> Floats:
    """It starts from zero, where the hessian is greatest and steps are shortest."""
    return newton(
        linear_model(LogisticLoss(), basis, rates, sizes),
        np.zeros(len(basis)),
        step_length=lambda step: abs(step @ basis).max() / _MAX_LOG_ODDS_STEP,
        max_steps=_MAX_STEPS,
        tolerance=_TOLERANCE,
        penalty=penalties,
    ).coefficients
