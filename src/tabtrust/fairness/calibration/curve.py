"""A smooth recalibration of the score alone, kept only as far as the rows bear it out."""

from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.metrics import log_losses
from tabtrust.arrays import Floats, expit, log_odds, sums_by

_BINS, _KNOTS = 400, 7
# Twice the gain in log likelihood that a line, and then a bend, must bring: about the 1% level.
_LINE_PROOF, _BEND_PROOF = 9.0, 14.0
_BEND_PENALTY = 1.0
_CERTAIN = 20


@dataclass(frozen=True, eq=False)
class Curve:
    """New log odds: `line` in the old ones, plus a broken line with `heights` at the `knots`.

    The old ones are first held within `limits`, which gives scores of 0 and 1 a place.
    """

    limits: Floats
    line: Floats
    knots: Floats
    heights: Floats

    @classmethod
    def fit(cls, scores: Floats, label: Floats, weight: Floats) -> "Curve":
        """The identity, a line in the log odds (Platt's), or a line with bends."""
        logits = log_odds(scores)
        inner = logits[(scores > 0) & (scores < 1)]
        limits = (
            np.array([inner.min() - 1, inner.max() + 1]) if inner.size else np.array([-4.0, 4.0])
        )
        limits = np.array(
            [
                min(limits[0], -_CERTAIN * (scores > 0).all()),
                max(limits[1], _CERTAIN * (scores < 1).all()),
            ]
        )
        logits = logits.clip(*limits)
        squashed = np.arcsinh(logits / 2)
        bins = ((squashed - squashed.min()) / (np.ptp(squashed) or 1) * _BINS).astype(np.int64)
        mass = sums_by(bins, weight)
        x, y = (sums_by(bins, weight * each)[mass > 0] / mass[mass > 0] for each in (logits, label))
        # Uneven weights say less than their sum.
        mass = mass[mass > 0] * weight.sum() / (weight**2).sum()
        shares = (mass.cumsum() - mass / 2) / mass.sum()
        knots = np.unique(
            np.interp([0, *np.linspace(0.03, 0.97, _KNOTS), 1], shares, np.arcsinh(x / 2))
        )
        hats = [np.interp(np.arcsinh(x / 2), knots, unit) for unit in np.eye(len(knots))]
        basis = np.stack([np.ones(len(x)), x, *hats], axis=1)
        penalties = np.array([0.01, 0.01, *[_BEND_PENALTY] * len(knots)])

        best = np.array([0, 1, *[0] * len(knots)], dtype=np.float64)
        to_beat = 2 * mass @ log_losses(y, x)
        for width, proof in ((2, _LINE_PROOF), (len(best), _LINE_PROOF + _BEND_PROOF)):
            fitted = _logistic(basis[:, :width], y, mass, penalties[:width])
            if (deviance := 2 * mass @ log_losses(y, basis[:, :width] @ fitted) + proof) < to_beat:
                best, to_beat = np.append(fitted, np.zeros(len(best) - width)), deviance
        return cls(limits, best[:2], knots, best[2:])

    @property
    def is_identity(self) -> bool:
        """Whether it changes nothing."""
        return self.line.tolist() == [0, 1] and not self.heights.any()

    def __call__(self, scores: Floats) -> Floats:
        """The new log odds."""
        logits = log_odds(scores).clip(*self.limits)
        bends = np.interp(np.arcsinh(logits / 2), self.knots, self.heights)
        new: Floats = self.line[0] + self.line[1] * logits + bends
        return new


def _logistic(basis: Floats, rate: Floats, mass: Floats, penalties: Floats) -> Floats:
    """Newton's method from zero, where the curvature is greatest and steps are shortest."""
    fitted = np.zeros(basis.shape[1])
    for _ in range(50):
        chance = expit(basis @ fitted)
        slope = basis.T @ (mass * (rate - chance)) - penalties * fitted
        step = np.linalg.solve(
            (basis.T * (mass * chance * (1 - chance))) @ basis + np.diag(penalties), slope
        )
        fitted += step / max(abs(basis @ step).max() / 4, 1)
        if step @ slope < 1e-6:
            break
    return fitted
