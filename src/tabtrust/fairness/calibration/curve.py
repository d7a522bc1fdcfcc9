"""Recalibrating the score alone: a line or a linear spline, by a likelihood-ratio test."""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, sums_by
from tabtrust.fairness.calibration.links import AmountLink, Link
from tabtrust.learners.losses import Loss
from tabtrust.learners.newton import linear_model, newton

_LINE_DEVIANCE_THRESHOLD, _SPLINE_DEVIANCE_THRESHOLD = 9.0, 14.0
"""The fall in deviance that a line, and then a spline, must bring: about the 1% level."""

# These were tuned with the rest of the default repair, on the tables of benchmarks/repairs.py.
_BINS = 400
"""The fit is to the means in so many bins of the score, so its time does not grow with the rows."""
_KNOT_QUANTILES = (0, *np.linspace(0.03, 0.97, 7), 1)
_LINE_PENALTY, _SPLINE_PENALTY = 0.01, 1.0
"""L2 penalties on the intercept and slope, and on the height at each knot."""
_MAX_RAW_STEP, _MAX_STEPS, _TOLERANCE = 4, 50, 1e-6


@dataclass(frozen=True, eq=False)
class Curve:
    """New raw scores: `line` in the old ones, plus a linear spline with `heights` at the `knots`.

    The old ones are first held within `limits`, which gives scores of 0 and 1 a place.
    """

    limits: Floats
    line: Floats
    knots: Floats
    heights: Floats

    @classmethod
    def fit(cls, link: Link, scores: Floats, target: Floats, weight: Floats) -> "Curve":
        """The identity, a line (in log odds, that is Platt scaling), or a linear spline."""
        limits, loss = link.limits(scores), link.loss
        raw = link.raw(scores).clip(*limits)
        squashed = np.arcsinh(raw / 2)
        bins = ((squashed - squashed.min()) / (np.ptp(squashed) or 1) * _BINS).astype(np.int64)
        sizes = sums_by(bins, weight)
        x, y = (
            sums_by(bins, weight * each)[sizes > 0] / sizes[sizes > 0] for each in (raw, target)
        )
        # The weights are made to add up to the effective sample size.
        sizes = sizes[sizes > 0] * weight.sum() / (weight**2).sum()
        shares = (sizes.cumsum() - sizes / 2) / sizes.sum()
        knots = np.unique(np.interp(_KNOT_QUANTILES, shares, np.arcsinh(x / 2)))
        hats = [np.interp(np.arcsinh(x / 2), knots, unit) for unit in np.eye(len(knots))]
        basis = np.array([np.ones(len(x)), x, *hats])
        penalties = np.repeat([_LINE_PENALTY, _SPLINE_PENALTY], [2, len(knots)])

        best = np.array([0, 1, *[0] * len(knots)], dtype=np.float64)
        if isinstance(link, AmountLink):
            # The noise is measured around the fullest fit, so that a bad score cannot inflate it.
            penalties[:2] *= min(x.var(), 1) + _TOLERANCE
            fullest = fitted_terms(loss, basis, y, sizes, penalties)
            around = cls(limits, fullest[:2], knots, fullest[2:])(raw)
            sizes /= link.dispersion(target, around, weight)
        to_beat = 2 * sizes @ loss(y, x)
        thresholds = np.cumsum([_LINE_DEVIANCE_THRESHOLD, _SPLINE_DEVIANCE_THRESHOLD])
        for width, threshold in zip((2, len(best)), thresholds, strict=True):
            fitted = fitted_terms(loss, basis[:width], y, sizes, penalties[:width])
            if (deviance := 2 * sizes @ loss(y, fitted @ basis[:width]) + threshold) < to_beat:
                best, to_beat = np.append(fitted, np.zeros(len(best) - width)), deviance
        return cls(limits, best[:2], knots, best[2:])

    @property
    def is_identity(self) -> bool:
        """Whether it changes nothing."""
        return self.line.tolist() == [0, 1] and not self.heights.any()

    def __call__(self, raw: Floats) -> Floats:
        """The new raw scores."""
        raw = raw.clip(*self.limits)
        spline = np.interp(np.arcsinh(raw / 2), self.knots, self.heights)
        new: Floats = self.line[0] + self.line[1] * raw + spline
        return new


def fitted_terms(
    loss: Loss, basis: Floats, means: Floats, sizes: Floats, penalties: Floats
) -> Floats:
    """The coefficients of a `basis`, from a start at even odds or at the mean amount."""
    return newton(
        linear_model(loss, basis, means, sizes),
        np.zeros(len(basis)),
        step_length=lambda step: abs(step @ basis).max() / _MAX_RAW_STEP,
        max_steps=_MAX_STEPS,
        tolerance=_TOLERANCE,
        penalty=penalties,
    ).coefficients
