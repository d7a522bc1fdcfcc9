"""Sums of bounded values by cell: a private choice of the largest, and noisy measurements."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.parts import Parts
from tabtrust.privacy import mechanisms
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.fixed_point import ONE, to_fixed
from tabtrust.privacy.mechanisms import NoisyCounts, Request


@dataclass(frozen=True, eq=False)
class SumQuery:
    """A public way to give a coded row, from that row alone, a cell in each table and some values.

    The tables have `sizes` cells, and a cell of -1 is none. Each value is clipped to within its
    bound of zero. All sums get the same noise, so a value with a wider bound is measured better.
    """

    sizes: Sequence[int]
    bounds: Sequence[float]
    of_rows: Callable[[Codes], tuple[Sequence[Ints], Sequence[Floats]]]


class CellSums:
    """The exact answers to a `SumQuery`, from one pass over rows that each stand for so many."""

    def __init__(self, budget: Budget, query: SumQuery, rows: Parts[tuple[Codes, Ints]]):
        self._budget, self._sizes = budget, query.sizes
        self._bounds: list[int] = to_fixed(np.array(query.bounds)).tolist()
        self._starts = np.cumsum([0, *query.sizes])
        self._sums = rows.total(partial(_sums, query))

    def choose_largest(self, rho: float, purpose: str) -> tuple[int, int]:
        """A table and a cell whose first sum is far from zero. All tables start with equal odds."""
        chosen = mechanisms.exponential(
            self._budget,
            Request(purpose, (), rho),
            abs(self._sums[0]),
            self._bounds[0] * self._budget.unit.rows_per_person,
            -np.log(self._sizes).repeat(self._sizes),
            lambda index: True,
        )
        assert chosen is not None
        table = int(np.searchsorted(self._starts, chosen, side="right")) - 1
        return table, chosen - int(self._starts[table])

    def measure(self, table: int, cells: Sequence[int], rho: float, purpose: str) -> NoisyCounts:
        """Noisy sums, shaped (values, cells). A row is in one cell, so many cost what one does."""
        if len(set(cells)) < len(cells) or not all(0 <= at < self._sizes[table] for at in cells):
            raise ValueError("the cells must be distinct, and of the one table")
        sums = self._sums[:, self._starts[table] + np.array(cells)]
        sensitivity = math.ceil(math.hypot(*self._bounds)) * self._budget.unit.rows_per_person
        noisy = mechanisms.gaussian(
            self._budget, Request(purpose, (), rho), sums.ravel(), sensitivity
        )
        return NoisyCounts(noisy.counts.reshape(sums.shape) / ONE, noisy.sigma / ONE)


def _sums(query: SumQuery, rows: tuple[Codes, Ints]) -> Ints:
    """Shaped (values, the cells of all the tables end to end)."""
    codes, copies = rows
    cells, values = query.of_rows(codes)
    terms = [
        to_fixed(np.nan_to_num(each).clip(-bound, bound)) * copies
        for each, bound in zip(values, query.bounds, strict=True)
    ]
    # The extra cell at the end of each table takes the rows at -1.
    tables = [np.zeros((len(terms), size + 1), dtype=np.int64) for size in query.sizes]
    for table, own in zip(tables, cells, strict=True):
        for sums, term in zip(table, terms, strict=True):
            np.add.at(sums, own, term)
    return np.hstack([table[:, :-1] for table in tables])
