"""A smooth trend in each column of numbers, which trees would need many steps to copy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, Ints, expit
from tabtrust.data.feature_bins import Bytes, Feature

_PENALTY = 10.0
_ROWS_A_TERM, _MOST_TERMS, _MOST_CELLS = 30, 200, 2**22


@dataclass(frozen=True, eq=False)
class Trends:
    """New log odds: the line `trust` in the old ones, plus a value for each feature's code."""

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
        cls,
        features: Sequence[Feature],
        codes: Bytes,
        start: Floats,
        label: Floats,
        weight: Floats,
        parts: Sequence[Ints],
    ) -> list["Trends"]:
        """A ridge logistic regression on the columns' ranks, for each part of the rows."""
        numeric = [at for at, each in enumerate(features) if each.ranges > 1]
        if not 0 < len(numeric) <= min(len(label) / _ROWS_A_TERM, _MOST_TERMS):
            return [cls.none(len(features))] * len(parts)
        scales = np.array([_scale(features[at], codes[at]) for at in numeric])
        found = []
        for rows in parts:
            rows = rows[:: len(rows) * len(numeric) // _MOST_CELLS + 1]
            ranks = (
                scale.take(codes[at].take(rows)) for at, scale in zip(numeric, scales, strict=True)
            )
            terms = np.array([np.ones(len(rows)), start[rows], *ranks])
            fitted, tables = (
                _ridge(terms, label[rows], weight[rows]),
                np.zeros((len(features), 256)),
            )
            tables[numeric] = fitted[2:, None] * scales
            found.append(cls(fitted[:2] + np.array([0, 1]), tables))
        return found

    def used(self) -> Ints:
        """The features that have a trend."""
        return np.flatnonzero(self.tables.any(axis=1))

    def on(self, kept: Ints) -> "Trends":
        """For codes that hold only the `kept` features."""
        return Trends(self.trust, self.tables[kept])

    def __call__(self, logits: Floats, codes: Bytes) -> Floats:
        """The new log odds."""
        new: Floats = self.trust[0] + self.trust[1] * logits
        for at in self.used():
            new += self.tables[at].take(codes[at])
        return new


def _scale(feature: Feature, codes: Bytes) -> Floats:
    """For each code, the log odds of its rank, standardised. What is no number gets 0."""
    counts = np.bincount(codes, minlength=256)[: feature.ranges]
    ranks = (counts.cumsum() - counts / 2 + 1) / (counts.sum() + 2)
    places = np.log(ranks / (1 - ranks)).clip(-4, 4)
    places -= np.average(places, weights=counts)
    return np.pad(
        places / (np.sqrt(np.average(places**2, weights=counts)) or 1), (0, 256 - len(places))
    )


def _ridge(terms: Floats, label: Floats, weight: Floats) -> Floats:
    """What to add to the second term, by three damped Newton steps from nothing."""
    fitted = np.zeros(len(terms))
    for _ in range(3):
        chance = expit(terms[1] + fitted @ terms)
        curvature = (terms * (weight * chance * (1 - chance))) @ terms.T + _PENALTY * np.eye(
            len(terms)
        )
        step = np.linalg.solve(curvature, terms @ (weight * (label - chance)) - _PENALTY * fitted)
        fitted += step / max((step @ terms).std() / 1.5, 1)
    return fitted
