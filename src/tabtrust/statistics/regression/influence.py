"""What each row adds to a fit, in whitened units and weighted down so that it stays bounded.

A weight that depends only on a row's predictors costs precision but adds no bias (Mallows, 1975).
Only a residual larger than the family allows for is clipped.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.statistics.regression.design import ModelRows
from tabtrust.statistics.regression.formula import ModelFamily
from tabtrust.statistics.regression.information import Information
from tabtrust.statistics.regression.likelihoods import Likelihood

_SURVIVAL_SLACK = 1.6
"""A row's information in a Cox model also depends on its follow-up, so it gets this much room."""
_SHORTFALL = 0.6
"""How far the slope among far rows may be from that among the others, as a part of it."""
_LEVELLING, _MOST_LEVELLING, _SKEWS = 2.5, 0.8, (0.8, 1.6)
"""A term that is this skewed may lose so many times as much of its slope as of its information."""
_UNSEEN_LEVELLING = 0.45
"""And up to this part, for the outliers that such a term has and the guess lacks."""
_UNSEEN_LOSS = 0.025
"""The guess lacks the farthest rows. A term loses so much more for each unit of its kurtosis."""


class _Rows(NamedTuple):
    scores: Floats
    roots: Floats
    reach: Floats
    usual_reach: Floats
    weights: Floats


@dataclass(frozen=True, eq=False)
class Influence:
    """At some `coefficients`, after the `whitening` that makes a row's mean information 1.

    A row's leverage is held to `most_leverage`, and the length of its score to `cap`.
    """

    likelihood: Likelihood
    coefficients: Floats
    whitening: Floats
    mean_weight: float
    most_leverage: float
    cap: float

    @property
    def most_information(self) -> float:
        """The unit of the outer products of `roots`."""
        return self.most_leverage * (
            _SURVIVAL_SLACK if self.likelihood.family is ModelFamily.COX else 1
        )

    def scores(self, cases: ModelRows) -> Floats:
        """In units of the cap."""
        own = self._rows(cases)
        return own.scores * (own.weights / np.maximum(own.reach, self.cap))[:, None]

    def roots(self, cases: ModelRows) -> Floats:
        """Their outer products are the slope of the sum of those scores."""
        own = self._rows(cases)
        weights = own.weights * self.cap / np.maximum(own.reach, self.cap)
        return own.roots * np.sqrt(weights / self.most_information)[:, None]

    def lengths(self, cases: ModelRows) -> Floats:
        """Of the scores, before the cap."""
        own = self._rows(cases)
        return own.weights * _lengths(own.scores)

    def by_length(self, edges: Floats, cases: ModelRows) -> Ints:
        """The range of each of those."""
        return np.searchsorted(edges, self.lengths(cases))

    def pulls(self, least: float, cases: ModelRows) -> Floats:
        """Unit vectors along the scores that are longer than the `least`, and otherwise 0."""
        own = self._rows(cases)
        lengths = _lengths(own.scores)
        return own.scores * ((own.weights * lengths > least) / lengths)[:, None]

    def kept(self, cases: ModelRows) -> Floats:
        """The part of each row's weight that its predictors leave to it."""
        own = self._rows(cases)
        weights = own.weights * self.cap / np.maximum(own.usual_reach, self.cap)
        return weights * self.mean_weight / cases.weights

    def squares(self, directions: Floats, most: float, cases: ModelRows) -> Floats:
        """Of the scores along some `directions`, in units of the `most`."""
        return (self.scores(cases) @ directions) ** 2 / most

    def _rows(self, cases: ModelRows) -> _Rows:
        own, survey = self.likelihood.derivatives(self.coefficients, cases), cases.weights
        scores, lengths = own.scores @ self.whitening, _lengths(own.terms @ self.whitening)
        weights = np.minimum(
            survey / self.mean_weight, self.most_leverage / (own.curvature * lengths**2 + 1e-300)
        )
        usual = weights * own.residual * lengths
        reach = np.maximum(weights * _lengths(scores), usual)
        return _Rows(scores, own.roots @ self.whitening, reach, usual, weights)


class WeightingLosses(NamedTuple):
    """The mean weight that is `kept`, and what that may do to the coefficients.

    The `shifts` are shaped (coefficients, slopes), for a unit of each slope. The `attenuation` is
    the part by which a plain fit's slope may be nearer to 0.
    """

    kept: float
    shifts: Floats
    attenuation: Floats


def weighting_losses(at: Influence, guess: ModelRows) -> WeightingLosses:
    """On made-up rows.

    Where a model is wrong, far rows have a slope of their own, which the weights play down. Along
    a long tail an effect nearly always levels off, so there that slope is the flatter one.
    """
    size = at.coefficients.size
    own = at.likelihood.derivatives(at.coefficients, guess)
    at = replace(at, whitening=Information.guessed(own.roots).whitening)
    kept = at.kept(guess)
    mean = float(np.average(kept, weights=own.curvature))
    squares = (own.terms @ at.whitening @ at.whitening.T) ** 2 * own.curvature[:, None] + 1e-100
    lost = (1 - kept @ squares / squares.sum(axis=0) / mean).clip(min=0)[-guess.terms.shape[1] :]
    kurtosis = len(squares) * (squares**2).sum(axis=0) / squares.sum(axis=0) ** 2
    unseen = _UNSEEN_LOSS * (kurtosis - 2.5).clip(0, 20) * (size / at.most_leverage) ** 0.5
    lost += unseen[-lost.size :]
    lost *= np.array([np.unique(each).size > 2 for each in guess.terms.T])
    shifts = np.diag(_SHORTFALL * np.pad(lost, (size - lost.size, 0)))
    if at.likelihood.family is not ModelFamily.COX:
        # A line turns about the middle of its rows, which moves its intercept.
        shifts[0] = np.diag(shifts) * np.average(guess.terms, axis=0, weights=own.curvature)
    centred = guess.terms - guess.terms.mean(axis=0)
    skews = abs((centred**3).mean(axis=0)) / (centred.std(axis=0) ** 3 + 1e-300)
    flatter = _LEVELLING * lost + _UNSEEN_LEVELLING * (size / at.most_leverage) ** 0.25
    flatter = flatter.clip(max=_MOST_LEVELLING) * np.interp(skews, _SKEWS, [0, 1]) * (lost > 0)
    return WeightingLosses(mean, shifts, np.pad(flatter, (size - lost.size, 0)))


def _lengths(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))
