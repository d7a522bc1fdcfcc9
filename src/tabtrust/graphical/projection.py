"""Moving between a table and a smaller one that it covers: summing down, multiplying up."""

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.arrays import Floats, Ints
from tabtrust.kernels import kernel


class Projection:
    """The map from the cells of `source` to those of `target`.

    The source is seen as a matrix, its leading axes as rows and the rest as columns. Whole rows
    are then added or multiplied, which vectorises, and only the few distinct rows are scattered.
    """

    def __init__(self, domain: Domain, source: Marginal, target: Marginal):
        cut = _cheapest_cut(domain, source, target)
        leading = {column for column, _ in source[:cut]}
        head = tuple(axis for axis in target if axis[0] in leading)
        tail = target[len(head) :]
        self._shape = (domain.cells(head), domain.cells(tail))
        self._rows = domain.cell_map(source[:cut], head).astype(np.uint32)
        self._columns = domain.cell_map(source[cut:], tail).astype(np.uint32)

    def sum(self, table: Floats) -> Floats:
        """The target table."""
        sums = np.zeros(self._shape)
        _sum(table, self._rows, self._columns, sums)
        return sums.ravel()

    def multiply(self, table: Floats, factor: Floats) -> None:
        """Multiply each cell of `table`, in place, by its target cell's `factor`."""
        _multiply(table, self._rows, self._columns, factor.reshape(self._shape))


def _cheapest_cut(domain: Domain, source: Marginal, target: Marginal) -> int:
    levels = dict(target)
    rows = distinct = 1
    columns = domain.cells(source)
    costs = [columns]
    for column, level in source:
        rows *= domain.sizes[column][level]
        columns //= domain.sizes[column][level]
        if column in levels:
            distinct *= domain.sizes[column][levels[column]]
        # Starting a row costs about as much as scattering four cells.
        costs.append(4 * rows + distinct * columns)
    return costs.index(min(costs))


@kernel
def _sum(table: Floats, rows: Ints, columns: Ints, sums: Floats) -> None:
    width = columns.size
    merged = np.zeros((sums.shape[0], width))
    for row in range(rows.size):
        source, target = table[row * width :], merged[rows[row]]
        for column in range(width):
            target[column] += source[column]
    for row in range(sums.shape[0]):
        for column in range(width):
            sums[row, columns[column]] += merged[row, column]


@kernel
def _multiply(table: Floats, rows: Ints, columns: Ints, factor: Floats) -> None:
    width = columns.size
    spread = np.empty((factor.shape[0], width))
    for row in range(factor.shape[0]):
        for column in range(width):
            spread[row, column] = factor[row, columns[column]]
    for row in range(rows.size):
        source, target = spread[rows[row]], table[row * width :]
        for column in range(width):
            target[column] *= source[column]
