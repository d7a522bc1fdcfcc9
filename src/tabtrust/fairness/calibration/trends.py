"""A smooth trend in each column of numbers, which trees would need many steps to copy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import Binning, Bytes
from tabtrust.learners.boosting import CrossValidation
from tabtrust.learners.losses import Loss
from tabtrust.learners.newton import linear_model, newton

# These were tuned with the rest of the default repair, on the tables of benchmarks/repairs.py.
_L2_PENALTY = 10.0
_MIN_ROWS_PER_TERM, _MAX_TERMS = 30, 200
"""A table with more columns of numbers than these allow gets no trends."""
_MAX_CELLS = 2**22
"""In rows times terms. A larger table is thinned to about this size."""
_MAX_RANK_LOG_ODDS = 4
"""Ranks beyond about 2% from either end count alike."""
_NEWTON_STEPS, _MAX_STEP_STD = 3, 1.5
"""The fit need not converge, as trees follow. A step is measured in the rows' raw scores."""


@dataclass(frozen=True, eq=False)
class Trends:
    """New raw scores: the line `trust` in the old ones, plus a value for each feature's bin.

    `trust` holds an intercept and a slope. Model files use these two names.
    """

    trust: Floats
    tables: Floats

    @classmethod
    def none(cls, features: int) -> "Trends":
        """Changes nothing."""
        return cls(np.array([0.0, 1.0]), np.zeros((features, 256)))

    @classmethod
    def mean(cls, several: Sequence["Trends"]) -> "Trends":
        """Their average."""
        return cls(
            np.mean([each.trust for each in several], axis=0),
            np.mean([each.tables for each in several], axis=0),
        )

    @classmethod
    def fit(
        cls, features: Sequence[Binning], codes: Bytes, start: Floats, folds: CrossValidation
    ) -> list["Trends"]:
        """A ridge regression on the columns' ranks, for each fold."""
        label, weight, parts = folds.target, folds.weight, folds.training
        numeric = [at for at, each in enumerate(features) if each.ranges > 1]
        if not 0 < len(numeric) <= min(len(label) / _MIN_ROWS_PER_TERM, _MAX_TERMS):
            return [cls.none(len(features))] * len(parts)
        scales = np.array([_scale(features[at], codes[at]) for at in numeric])
        found = []
        for rows in parts:
            rows = rows[:: len(rows) * len(numeric) // _MAX_CELLS + 1]
            ranks = (
                scale.take(codes[at].take(rows)) for at, scale in zip(numeric, scales, strict=True)
            )
            terms = np.array([np.ones(len(rows)), start[rows], *ranks])
            fitted = _ridge(folds.loss, terms, label[rows], weight[rows])
            tables = np.zeros((len(features), 256))
            tables[numeric] = fitted[2:, None] * scales
            found.append(cls(fitted[:2] + np.array([0, 1]), tables))
        return found

    def used(self) -> Ints:
        """The features that have a trend."""
        return np.flatnonzero(self.tables.any(axis=1))

    def on(self, kept: Ints) -> "Trends":
        """For codes that hold only the `kept` features."""
        return Trends(self.trust, self.tables[kept])

    def __call__(self, raw: Floats, codes: Bytes) -> Floats:
        """The new raw scores."""
        new: Floats = self.trust[0] + self.trust[1] * raw
        for at in self.used():
            new += self.tables[at].take(codes[at])
        return new


def _scale(feature: Binning, codes: Bytes) -> Floats:
    """For each code, the log odds of its rank, standardised. What is no number gets 0."""
    counts = np.bincount(codes, minlength=256)[: feature.ranges]
    ranks = (counts.cumsum() - counts / 2 + 1) / (counts.sum() + 2)
    places = np.log(ranks / (1 - ranks)).clip(-_MAX_RANK_LOG_ODDS, _MAX_RANK_LOG_ODDS)
    places -= np.average(places, weights=counts)
    return np.pad(
        places / (np.sqrt(np.average(places**2, weights=counts)) or 1), (0, 256 - len(places))
    )


def _ridge(loss: Loss, terms: Floats, label: Floats, weight: Floats) -> Floats:
    """The second term is also the offset, so the penalty draws its slope towards 1."""
    return newton(
        linear_model(loss, terms, label, weight, offset=terms[1]),
        np.zeros(len(terms)),
        step_length=lambda step: (step @ terms).std() / _MAX_STEP_STD,
        max_steps=_NEWTON_STEPS,
        penalty=_L2_PENALTY,
    ).coefficients
