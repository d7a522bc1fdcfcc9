"""Making noisy tables agree where they overlap, by least squares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal, covers, overlap
from tabtrust.arrays import Floats, Ints
from tabtrust.kernels import kernel

_FIRST_CYCLES, _LATER_CYCLES = 12, 4
"""Of alternating projections, afresh and from an earlier answer. They fix the time."""
_MODEL_RELATIVE_STD, _MODEL_VARIANCE_PER_ROW = 1.0, 40.0
"""How far a count may be from a fitted model's. Much less lets a wrong model confirm itself."""
_EMPTY_SIGMAS, _REFUTING_SIGMAS = 0.1, 3.0
"""A table is left as it is if the cells expected to hold under the first show over the second."""


@dataclass(frozen=True)
class Measurement:
    """Counts for a marginal, each with independent noise of standard deviation `sigmas`."""

    marginal: Marginal
    counts: Floats
    sigmas: Floats


def shrunk(table: Measurement, mean: Floats) -> tuple[Measurement, Floats]:
    """Moved towards a model's `mean` where noise dominates, and the share kept of each gap."""
    empty = mean < _EMPTY_SIGMAS * table.sigmas
    # Real rows may break a rule, and so lie where the model can have none.
    if (table.counts - mean)[empty].sum() > _REFUTING_SIGMAS * np.linalg.norm(table.sigmas[empty]):
        return table, np.ones(1)
    variance = (_MODEL_RELATIVE_STD * mean) ** 2 + _MODEL_VARIANCE_PER_ROW * mean + 1e-3
    gains = variance / (variance + table.sigmas**2)
    counts = mean + gains * (table.counts - mean)
    return Measurement(table.marginal, counts, table.sigmas * np.sqrt(gains)), gains


class Reconciler:
    """Collects measurements and returns the nearest tables that agree on every overlap.

    Agreement on one overlap is a linear constraint whose projection is an inverse-variance mean.
    Cycling through such projections converges to the projection onto all of them.
    """

    def __init__(self, domain: Domain):
        self._domain = domain
        self._measurements: list[Measurement] = []
        self._sharers: dict[Marginal, list[tuple[int, Ints]]] = {(): []}
        self._holding: dict[int, set[int]] = {}
        self._counts: list[Floats] = []
        self._cycles = _FIRST_CYCLES

    def add(self, measurement: Measurement) -> int:
        """Take in one more table, and return its position."""
        marginal, position = measurement.marginal, len(self._measurements)
        columns = {column for column, _ in marginal}
        near = set().union(*(self._holding.get(column, ()) for column in columns))
        overlaps = {overlap(marginal, self._measurements[at].marginal) for at in near}
        # Lower orders follow from the overlaps, but settling them first converges far sooner.
        overlaps |= {part for whole in overlaps for part in combinations(whole, 1)}
        for shared in sorted(overlaps - self._sharers.keys()):
            holders = set.intersection(*(self._holding[column] for column, _ in shared))
            self._sharers[shared] = [
                (at, self._cell_map(self._measurements[at].marginal, shared))
                for at in sorted(holders)
                if covers(self._measurements[at].marginal, shared)
            ]
        for shared, sharers in self._sharers.items():
            if not shared or (shared[0][0] in columns and covers(marginal, shared)):
                sharers.append((position, self._cell_map(marginal, shared)))
        for column in columns:
            self._holding.setdefault(column, set()).add(position)
        self._measurements.append(measurement)
        self._counts.append(measurement.counts)
        return position

    def tables(self) -> list[Floats]:
        """The reconciled counts of each measurement, in the order they were added."""
        # The last answer is a projection onto some of the constraints, so it leads to the same one.
        sigmas = [each.sigmas for each in self._measurements]
        self._counts = self._reconciled(self._counts, sigmas, self._cycles)
        self._cycles = _LATER_CYCLES
        return self._counts

    def tables_near(self, expected: Mapping[int, Floats]) -> list[Floats]:
        """As `tables`, given roughly the `expected` counts of those at some positions.

        The noise of a cell that is all but empty then stays out of the sums that tables share.
        Each count is shrunk towards the expected one, reconciled, and stretched back again.
        """
        tables, gains = [*self._measurements], [np.ones(1)] * len(self._measurements)
        for at, mean in expected.items():
            tables[at], gains[at] = shrunk(tables[at], mean)
        moves = zip(self._measurements, tables, self.agreeing(tables), gains, strict=True)
        return [each.counts + (after - own.counts) / gain for each, own, after, gain in moves]

    def agreeing(self, tables: Sequence[Measurement]) -> list[Floats]:
        """The reconciled counts of other `tables` of the same marginals."""
        counts, sigmas = [each.counts for each in tables], [each.sigmas for each in tables]
        return self._reconciled(counts, sigmas, _FIRST_CYCLES)

    def _cell_map(self, source: Marginal, target: Marginal) -> Ints:
        return self._domain.cell_map(source, target).astype(np.uint32)

    def _reconciled(self, tables: list[Floats], sigmas: list[Floats], cycles: int) -> list[Floats]:
        counts, variances = np.concatenate(tables), np.concatenate(sigmas) ** 2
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
            cycles,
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
    cycles: int,
) -> None:
    # Each sharer's sums over its overlap lie end to end, and so do their variances.
    places = np.zeros(sizes.size + 1, dtype=np.int64)
    for shared in range(sizes.size):
        places[shared + 1] = places[shared] + sizes[shared] * (firsts[shared + 1] - firsts[shared])
    all_sums, all_variances = np.empty(places[-1]), np.zeros(places[-1])
    for cycle in range(cycles):
        for shared in range(sizes.size):
            size, first = sizes[shared], firsts[shared]
            sharers = firsts[shared + 1] - first
            sums = all_sums[places[shared] :]
            sum_variances = all_variances[places[shared] :]
            for at in range(sharers * size):
                sums[at] = 0.0
            for sharer in range(sharers):
                cells = maps[map_starts[first + sharer] : map_starts[first + sharer + 1]]
                start = table_starts[first + sharer]
                _add_up(counts[start:], cells, sums[sharer * size :])
                if cycle == 0:
                    _add_up(variances[start:], cells, sum_variances[sharer * size :])
            for cell in range(size):
                weighted = precision = 0.0
                for at in range(cell, sharers * size, size):
                    weighted += sums[at] / sum_variances[at]
                    precision += 1 / sum_variances[at]
                for at in range(cell, sharers * size, size):
                    sums[at] = (weighted / precision - sums[at]) / sum_variances[at]
            for sharer in range(sharers):
                cells = maps[map_starts[first + sharer] : map_starts[first + sharer + 1]]
                start, gaps = table_starts[first + sharer], sums[sharer * size :]
                table, own_variances = counts[start:], variances[start:]
                for cell in range(cells.size):
                    table[cell] += gaps[cells[cell]] * own_variances[cell]


@kernel
def _add_up(values: Floats, cells: Ints, sums: Floats) -> None:
    for cell in range(cells.size):
        sums[cells[cell]] += values[cell]
