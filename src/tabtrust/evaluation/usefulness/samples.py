"""The real rows and their three rivals: a resample, the synthetic rows, and shuffled columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.domain import Domain
from tabtrust.arrays import Codes, Ints
from tabtrust.data.binning import quantile_bins
from tabtrust.data.coding import Coded
from tabtrust.evaluation.scope import REAL, RELEASED

DECILES = 10
# Yardsticks that are closer than this give no scale to place a figure on. Chosen by hand.
_LEAST_GAP = 0.005


@dataclass(frozen=True)
class BaselinedMetric:
    """A figure for the synthetic table, between those of the two yardsticks."""

    resampled: float
    synthetic: float
    shuffled: float

    def __iter__(self) -> Iterator[float]:
        return iter((self.resampled, self.synthetic, self.shuffled))

    @property
    def kept(self) -> float | None:
        """How far the figure is from shuffled (0) towards resampled (1), if those two differ."""
        gap = self.resampled - self.shuffled
        if abs(gap) < _LEAST_GAP:
            return None
        return min(max((self.synthetic - self.shuffled) / gap, 0.0), 1.0)


@dataclass(frozen=True, eq=False)
class Samples:
    """Four tables in the same bins: the real one, then those of a `BaselinedMetric`."""

    domain: Domain
    tables: tuple[Codes, ...]

    @classmethod
    def of(cls, columns: Sequence[Coded], labels: int, resampled: Ints) -> "Samples":
        """Numbers are cut at the real deciles, and text keeps its commonest `labels`."""
        bins = [quantile_bins(column, column.counts[REAL], DECILES, labels) for column in columns]
        coded = [
            [of_id.astype(np.uint16)[ids] for ids in rivals(column, resampled)]
            for of_id, column in zip(bins, columns, strict=True)
        ]
        sizes = [int(of_id.max()) + 1 for of_id in bins]
        return cls(Domain(sizes), tuple(map(np.array, zip(*coded, strict=True))))


def rivals(column: Coded, rows: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """A column of each of the four tables. The yardsticks are as long as the synthetic table.

    Every column's resample takes the same real `rows`, and its shuffle has an order of its own.
    """
    real, synthetic = column.ids[REAL], column.ids[RELEASED]
    resampled = real[rows]
    shuffled = np.random.default_rng([1, *column.name.encode()]).permutation(resampled)
    return real, resampled, synthetic, shuffled
