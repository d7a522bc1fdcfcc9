"""What chance does to a table of counts, by resampling people with all their rows.

It is the Poisson bootstrap (Hanley and MacGibbon 2006): each person counts a random number of times
in each resample, so one pass over the rows counts all resamples.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tabtrust.aggregates.proportions import critical_value
from tabtrust.arrays import Floats, Ints
from tabtrust.evaluation.diagnostics.chance import FALSE_ALARMS
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.kernels import kernel

RESAMPLES = 31
FEWEST_PEOPLE = 20
"""Resamples of fewer people say too little of chance. Both figures are set by hand."""


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """A resample has a `share` of the real people: as many as the release, or else all.

    The `weights` are shaped (people, 1 + resamples), and the first counts everyone once.
    """

    weights: NDArray[np.uint8]
    share: float

    @classmethod
    def of(cls, people: Sequence[int]) -> "Bootstrap":
        """For so many real and released `people`."""
        share, rng = min(people[RELEASED] / people[REAL], 1), np.random.default_rng(0)
        weights = np.ones((people[REAL], 1 + RESAMPLES), np.uint8)
        for at in range(RESAMPLES):
            weights[:, 1 + at] = rng.poisson(share, people[REAL])
        return cls(weights, share)

    def shares(self, table: int, cells: Ints, size: int, owners: Ints) -> Floats:
        """Of `size` cells: a column for the table and, if it is real, one for each resample."""
        if table == REAL:
            sums = np.zeros((size, 1 + RESAMPLES), np.uint32)
            _count(cells.astype(np.int32, copy=False), owners.astype(np.int32), self.weights, sums)
        else:
            sums = np.bincount(cells, minlength=size)[:, None].astype(np.uint32)
        shares: Floats = sums / sums.sum(axis=0).clip(min=1)
        return shares

    @property
    def widening(self) -> float:
        """Other real people lie further from these than a resample does, by this factor."""
        return math.sqrt(1 + self.share)

    def margin(self, resampled: Floats, tests: int) -> float:
        """How far chance can move a figure, given its values in the resamples."""
        normal = critical_value(FALSE_ALARMS / 2 / max(tests, 1))
        # Student's t, to the first order, since the spread is itself estimated.
        student = normal * (1 + (normal**2 + 1) / (4 * (RESAMPLES - 1)))
        return student * self.widening * float(resampled.std(ddof=1))

    def excess(self, error: float, resampled: Floats, tests: int) -> float:
        """The part of an `error` that sampling does not explain, or 0 if that is within chance."""
        excess = error - self.widening * float(resampled.mean())
        return excess if excess > self.margin(resampled, tests) else 0.0


def distances(first: Floats, others: Floats) -> Floats:
    """Total variation from the first column of one table of shares to each column of another."""
    found: Floats = abs(others - first[:, :1]).sum(axis=0) / 2
    return found


@kernel
def _count(cells: Ints, owners: Ints, weights: NDArray[np.uint8], sums: NDArray[np.uint32]) -> None:
    for row in range(cells.size):
        total, own = sums[cells[row]], weights[owners[row]]
        for at in range(total.size):
            total[at] += own[at]
