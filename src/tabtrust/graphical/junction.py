"""The junction tree for a set of marginals, built by eliminating one level of a column at a time.

A column need not be eliminated all at once: its fine detail can go while a coarser version stays
for the tables that need no more. Cliques then hold most columns at low resolution, so the same
memory takes far more tables than a tree over whole columns would.
"""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal, covers
from tabtrust.arrays import Floats, Ints
from tabtrust.kernels import kernel

BYTES_PER_CELL = 24
"""A clique's cell is held in the tree, once more while refitting, and once more for sampling."""

_ABSENT = 63
"""The level of a column that a factor lacks. It is coarser than any real level."""


@dataclass(frozen=True)
class Clique:
    """A node of the tree. Its `scope` is its `separator` with more detail of one `column`."""

    scope: Marginal
    separator: Marginal
    column: int
    parent: int


class Triangulation:
    """The elimination order for some marginals, and what it would cost to add another."""

    def __init__(self, domain: Domain, marginals: Iterable[Marginal]):
        self.domain = domain
        self._sizes = np.ones((len(domain), _ABSENT + 1))
        for column, sizes in enumerate(domain.sizes):
            self._sizes[column, : len(sizes)] = sizes
        whole_columns = [((column, 0),) for column in range(len(domain))]
        self._factors = self._as_rows(_maximal([*marginals, *whole_columns]))

    def including(self, extra: Marginal) -> "Triangulation":
        """The same as starting afresh with `extra` among the marginals, but far quicker."""
        if self.covers(extra):
            return self
        larger, row = copy.copy(self), self._as_rows([extra])
        larger._factors = np.concatenate([self._factors[~(row <= self._factors).all(axis=1)], row])
        return larger

    def cells(self, extra: Marginal = ()) -> float:
        """The number of cells in the tree once `extra` is added."""
        return self._eliminate(self.including(extra)._factors)[0]

    def fits(self, extra: Marginal, limit: float) -> bool:
        """Whether `extra` can be added without the tree growing beyond `limit` cells."""
        return self.covers(extra) or self.cells(extra) <= limit

    def covers(self, marginal: Marginal) -> bool:
        """Whether adding `marginal` would leave the tree as it is."""
        return bool((self._factors <= self._as_rows([marginal])).all(axis=1).any())

    def cliques(self) -> list[Clique]:
        """The tree, parents first. Clique 0 is an empty root that joins the components."""
        _, scopes, columns, remains = self._eliminate(self._factors)
        tree = [Clique((), (), -1, -1)]
        index = ScopeIndex(self.domain)
        index.add(())
        for row, column, remain in zip(scopes[::-1], columns[::-1], remains[::-1], strict=True):
            scope = _as_marginal(row)
            row[column] = remain
            separator = _as_marginal(row)
            tree.append(Clique(scope, separator, int(column), index.smallest(separator)))
            index.add(scope)
        return tree

    def _as_rows(self, marginals: Sequence[Marginal]) -> Ints:
        rows = np.full((len(marginals), len(self.domain)), _ABSENT, dtype=np.uint8)
        for row, marginal in zip(rows, marginals, strict=True):
            for column, level in marginal:
                row[column] = level
        return rows

    def _eliminate(self, factors: Ints) -> tuple[float, Ints, Ints, Ints]:
        most = sum(map(len, self.domain.sizes))
        scopes = np.empty((most, len(self.domain)), dtype=np.uint8)
        columns, remains = np.empty((2, most), dtype=np.int64)
        cells, steps = _eliminate(factors.copy(), self._sizes, scopes, columns, remains)
        return cells, scopes[:steps], columns[:steps], remains[:steps]


class ScopeIndex:
    """Finds the smallest of a growing list of scopes that covers a marginal."""

    def __init__(self, domain: Domain):
        self._domain = domain
        self._scopes: list[Marginal] = []
        self._holding: dict[int, list[tuple[int, int]]] = {}

    def add(self, scope: Marginal) -> None:
        """Append a scope to the list."""
        entry = (self._domain.cells(scope), len(self._scopes))
        self._scopes.append(scope)
        for column, _ in scope:
            self._holding.setdefault(column, []).append(entry)

    def smallest(self, marginal: Marginal) -> int:
        """The position of the scope. The empty marginal lives in the first."""
        if not marginal:
            return 0
        nearby = sorted(self._holding[marginal[0][0]])
        return next(index for _, index in nearby if covers(self._scopes[index], marginal))


def _as_marginal(row: Ints) -> Marginal:
    return tuple((int(column), int(row[column])) for column in np.flatnonzero(row != _ABSENT))


def _maximal(marginals: Iterable[Marginal]) -> list[Marginal]:
    distinct = sorted(set(marginals) - {()})
    holding: dict[int, list[Marginal]] = {}
    for marginal in distinct:
        for column, _ in marginal:
            holding.setdefault(column, []).append(marginal)
    return [
        inner
        for inner in distinct
        if not any(outer != inner and covers(outer, inner) for outer in holding[inner[0][0]])
    ]


@kernel
def _merge(factors: Ints, alive: int, sizes: Floats, column: int, scope: Ints) -> tuple[float, int]:
    """Join into `scope` the factors that hold `column` at its finest level.

    Returns the cells of that clique, and the finest level of the column in any other factor.
    """
    finest = remain = _ABSENT
    for factor in range(alive):
        level = factors[factor, column]
        if level < finest:
            finest, remain = level, finest
        elif finest < level < remain:
            remain = level
    if finest == _ABSENT:
        return np.inf, remain
    for other in range(scope.size):
        scope[other] = _ABSENT
    for factor in range(alive):
        if factors[factor, column] == finest:
            for other in range(scope.size):
                scope[other] = min(scope[other], factors[factor, other])
    cells = 1.0
    for other in range(scope.size):
        cells *= sizes[other, scope[other]]
    return cells, remain


@kernel
def _eliminate(
    factors: Ints, sizes: Floats, scopes: Ints, columns: Ints, remains: Ints
) -> tuple[float, int]:
    """Greedily take the step with the smallest clique. The order of `factors` does not matter."""
    alive, width = factors.shape
    scratch = np.empty(width, dtype=np.uint8)
    costs = np.empty(width)
    for column in range(width):
        costs[column] = _merge(factors, alive, sizes, column, scratch)[0]
    total = 0.0
    for step in range(columns.size):
        best = 0
        for column in range(width):
            if costs[column] < costs[best]:
                best = column
        if costs[best] == np.inf:
            return total, step
        scope = scopes[step]
        cells, remain = _merge(factors, alive, sizes, best, scope)
        total += cells
        columns[step], remains[step] = best, remain
        kept = 0
        for factor in range(alive):
            if factors[factor, best] != scope[best]:
                for column in range(width):
                    factors[kept, column] = factors[factor, column]
                kept += 1
        for column in range(width):
            factors[kept, column] = scope[column]
        factors[kept, best] = remain
        alive = kept + 1
        for column in range(width):
            if scope[column] != _ABSENT:
                costs[column] = _merge(factors, alive, sizes, column, scratch)[0]
    return total, columns.size
