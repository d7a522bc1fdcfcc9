"""Making noisy tables agree where they overlap, by least squares."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal, covers, overlap
from tabtrust.arrays import Floats, Ints
from tabtrust.kernels import kernel

_PROJECTION_CYCLES = 12
"""Cycles of alternating projections. The number is fixed, so that the time is too."""


@dataclass(frozen=True)
class Measurement:
    """Counts for a marginal, each with independent noise of standard deviation `sigmas`."""

    marginal: Marginal
    counts: Floats
    sigmas: Floats


class Reconciler:
    """Collects measurements and returns the nearest tables that agree on every overlap.

    Agreement on one overlap is a linear constraint whose projection is an inverse-variance mean.
    Cycling through such projections converges to the projection onto all of them.
    """

    def __init__(self, domain: Domain):
        self._domain = domain
        self._measurements: list[Measurement] = []
        self._sharers: dict[Marginal, list[tuple[int, Ints]]] = {(): []}

    def add(self, measurement: Measurement) -> None:
        """Take in one more table."""
        marginal = measurement.marginal
        overlaps = {overlap(marginal, other.marginal) for other in self._measurements}
        # Lower orders follow from the overlaps, but settling them first converges far sooner.
        overlaps |= {part for whole in overlaps for part in combinations(whole, 1)}
        for shared in sorted(overlaps - self._sharers.keys()):
            self._sharers[shared] = [
                (index, self._domain.cell_map(other.marginal, shared))
                for index, other in enumerate(self._measurements)
                if covers(other.marginal, shared)
            ]
        for shared, sharers in self._sharers.items():
            if covers(marginal, shared):
                sharers.append((len(self._measurements), self._domain.cell_map(marginal, shared)))
        self._measurements.append(measurement)

    def tables(self) -> list[Floats]:
        """The reconciled counts of each measurement, in the order they were added."""
        counts = np.concatenate([each.counts for each in self._measurements])
        variances = np.concatenate([each.sigmas for each in self._measurements]) ** 2
        starts = np.cumsum([0] + [each.counts.size for each in self._measurements])
        overlaps = sorted(self._sharers, key=self._domain.cells)
        sharers = [sharer for shared in overlaps for sharer in self._sharers[shared]]
        _reconcile(
            counts,
            np.maximum(variances, 1e-12),
            np.array([self._domain.cells(shared) for shared in overlaps]),
            np.cumsum([0] + [len(self._sharers[shared]) for shared in overlaps]),
            np.array([starts[index] for index, _ in sharers]),
            np.cumsum([0] + [cells.size for _, cells in sharers]),
            np.concatenate([cells for _, cells in sharers]),
        )
        return np.split(counts, starts[1:-1])


@kernel
def _reconcile(
    counts: Floats,
    variances: Floats,
    sizes: Ints,
    firsts: Ints,
    table_starts: Ints,
    map_starts: Ints,
    maps: Ints,
) -> None:
    for _ in range(_PROJECTION_CYCLES):
        for shared in range(sizes.size):
            size, first = sizes[shared], firsts[shared]
            sharers = firsts[shared + 1] - first
            sums = np.zeros((sharers, size))
            sum_variances = np.zeros((sharers, size))
            for sharer in range(sharers):
                cells = maps[map_starts[first + sharer] : map_starts[first + sharer + 1]]
                start = table_starts[first + sharer]
                for cell in range(cells.size):
                    sums[sharer, cells[cell]] += counts[start + cell]
                    sum_variances[sharer, cells[cell]] += variances[start + cell]
            for cell in range(size):
                weighted = precision = 0.0
                for sharer in range(sharers):
                    weighted += sums[sharer, cell] / sum_variances[sharer, cell]
                    precision += 1 / sum_variances[sharer, cell]
                for sharer in range(sharers):
                    gap = weighted / precision - sums[sharer, cell]
                    sums[sharer, cell] = gap / sum_variances[sharer, cell]
            for sharer in range(sharers):
                cells = maps[map_starts[first + sharer] : map_starts[first + sharer + 1]]
                start = table_starts[first + sharer]
                for cell in range(cells.size):
                    counts[start + cell] += sums[sharer, cells[cell]] * variances[start + cell]
