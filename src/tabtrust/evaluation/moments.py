"""The mean, the spread and the ends of a column's numbers, gathered part by part."""

import math
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats

_KEPT = 64
"""The numbers that are kept at each end, which is enough to fit a tail. Set by hand."""
_LARGEST = 4e307
"""Larger numbers are clipped, so that their differences are finite."""


@dataclass(frozen=True, eq=False)
class Moments:
    """Of so many `rows` with a number, whose weights sum to `weight`.

    `lowest` ascends and `highest` descends. Neither is weighted.
    """

    rows: int
    weight: float
    mean: float
    spread: float
    lowest: Floats
    highest: Floats

    @classmethod
    def of(cls, numbers: Floats, weights: Floats | None = None) -> "Moments":
        """Rows whose number is NaN are left out."""
        filled = ~np.isnan(numbers)
        numbers = numbers[filled].clip(-_LARGEST, _LARGEST)
        weights = np.ones(len(numbers)) if weights is None else weights[filled]
        weight, mean, spread = float(weights.sum()), 0.0, 0.0
        if weight:
            shares = weights / weight
            mean = float(numbers[0] + ((numbers - numbers[0]) * shares).sum())
            unit = float(abs(numbers - mean).max()) or 1.0
            spread = unit * math.sqrt((((numbers - mean) / unit) ** 2 * shares).sum())
        return cls(len(numbers), weight, mean, spread, _least(numbers), -_least(-numbers))

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share, gap = other.weight / (weight or 1), other.mean - self.mean
        return Moments(
            self.rows + other.rows,
            weight,
            self.mean + share * gap,
            math.hypot(
                self.spread * math.sqrt(1 - share),
                other.spread * math.sqrt(share),
                gap * math.sqrt(share * (1 - share)),
            ),
            _least(np.append(self.lowest, other.lowest)),
            -_least(-np.append(self.highest, other.highest)),
        )


def _least(numbers: Floats) -> Floats:
    return np.sort(np.partition(numbers, _KEPT)[:_KEPT] if len(numbers) > _KEPT else numbers)
