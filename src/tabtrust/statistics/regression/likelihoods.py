"""Each row's score and information, for the families that are fitted under privacy.

A Cox model is fitted as a piecewise exponential one, in which a row's part needs no other row.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.statistics.regression.design import ModelRows
from tabtrust.statistics.regression.formula import ModelFamily

_MAX_PREDICTOR = 30.0
"""Keeps a mean finite, and a probability away from 0 and 1."""
_GOLDEN = 1_618.033_988_7
"""Spreads a row's own numbers evenly over the fractions of 1."""


class Derivatives(NamedTuple):
    """By row. The outer products of the `roots` add up to the information.

    The rest does not depend on the response: a row's usual `terms`, the `curvature` that it is
    expected to have, and the size of `residual` that must be allowed for.
    """

    scores: Floats
    roots: Floats
    terms: Floats
    curvature: Floats
    residual: Floats


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A Cox model has a log hazard from each of the `starts` on, before its other coefficients."""

    family: ModelFamily
    starts: Floats = field(default_factory=lambda: np.zeros(0))
    usual_exposure: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, family: ModelFamily, guess: ModelRows, periods: int) -> "Likelihood":
        """A Cox model's hazard has up to so many `periods`, which are shorter early on."""
        if family is not ModelFamily.COX:
            return cls(family)
        shares = (np.arange(1, periods) / periods) ** 1.4
        starts = np.unique(np.append(0, np.quantile(guess.times, shares)))
        starts = starts[(starts < guess.times.max()) | (starts == 0)]
        return cls(family, starts, _exposure(starts, guess.times).mean(axis=0) + 1e-12)

    def null_model(self, cases: ModelRows, mean: float | None = None) -> Floats:
        """The coefficients that fit the `cases`, or another `mean` response, with no predictor."""
        found = np.zeros(self.starts.size + cases.terms.shape[1])
        mean = np.average(cases.response, weights=cases.weights) if mean is None else mean
        if self.family is ModelFamily.LINEAR:
            found[0] = mean
        elif self.family is ModelFamily.LOGISTIC:
            found[0] = np.log(np.clip(mean, 0.01, 0.99) / np.clip(1 - mean, 0.01, 0.99))
        elif self.family is ModelFamily.POISSON:
            found[0] = np.log(max(mean, 0.01) / np.exp(cases.times).mean())
        else:
            found[: self.starts.size] = np.log(max(mean, 0.01) / self.usual_exposure.sum())
        return found

    def derivatives(self, coefficients: Floats, cases: ModelRows) -> Derivatives:
        """Without the rows' weights."""
        if self.family is ModelFamily.COX:
            return self._of_survival(coefficients, cases)
        terms, mean = cases.terms, cases.terms @ coefficients + cases.times
        curvature, residual = np.ones(mean.size), np.zeros(mean.size)
        if self.family is ModelFamily.LOGISTIC:
            mean = 1 / (1 + np.exp(-mean.clip(-_MAX_PREDICTOR, _MAX_PREDICTOR)))
            curvature, residual = mean * (1 - mean), np.maximum(mean, 1 - mean)
        elif self.family is ModelFamily.POISSON:
            mean = curvature = np.exp(mean.clip(-_MAX_PREDICTOR, _MAX_PREDICTOR))
            residual = 1 + np.sqrt(mean)
        scores = terms * (cases.response - mean)[:, None]
        return Derivatives(scores, terms * np.sqrt(curvature)[:, None], terms, curvature, residual)

    def _of_survival(self, coefficients: Floats, cases: ModelRows) -> Derivatives:
        periods, terms, events = self.starts.size, cases.terms, cases.response
        linear = (terms @ coefficients[periods:])[:, None] + coefficients[:periods]
        hazards = np.exp(linear.clip(max=_MAX_PREDICTOR))
        ended = np.eye(periods)[np.searchsorted(self.starts[1:], cases.times)] * events[:, None]
        expected = hazards * _exposure(self.starts, cases.times)
        residuals = ended - expected
        scores = np.hstack([residuals, terms * residuals.sum(axis=1, keepdims=True)])
        # Events and their expectation both measure the information, and their mean varies less.
        # One period stands for all of a row's, which keeps its part to one outer product.
        mass = ((ended + expected) / 2).cumsum(axis=1)
        luck = (_GOLDEN * (cases.times + terms.sum(axis=1))) % 1
        picked = (mass[:, :-1] < luck[:, None] * mass[:, -1:]).sum(axis=1)
        roots = np.hstack([np.eye(periods)[picked], terms]) * np.sqrt(mass[:, -1:])
        usual = hazards * self.usual_exposure + 1e-300
        total = usual.sum(axis=1)
        mixed = np.hstack([usual / total[:, None], terms])
        return Derivatives(scores, roots, mixed, -np.expm1(-total), np.ones(total.size))


def _exposure(starts: Floats, times: Floats) -> Floats:
    """Shaped (rows, periods)."""
    spent: Floats = (times[:, None] - starts).clip(0, np.diff(starts, append=np.inf))
    return spent
