"""What one row adds to its group, for each kind of figure. See `intervals.py` for w and u."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tabtrust.aggregates.cells import Coder, Readers
from tabtrust.arrays import Floats, Ints
from tabtrust.privacy.residuals import ResidualQuery
from tabtrust.statistics.tables.amounts import Amount

_Numbers = dict[str, Floats]
_Terms = tuple[Ints, Floats]


@dataclass(frozen=True, eq=False)
class RowTerms:
    """Queries by the groups of some `axes`. A row with no positive `weight` adds nothing."""

    axes: Sequence[Coder]
    weight: Amount | None

    def weights(self, power: int, any_column: Readers) -> ResidualQuery:
        """Sums of w or of w². With no axis, the rows are those of `any_column`."""
        return self._query(any_column, partial(self._weights, power), 1)

    def parts(self, amount: Amount) -> ResidualQuery:
        """Sums of w (u, 1 - u)."""
        return self._query({amount.name: amount.read}, partial(self._parts, amount), 2)

    def moments(self, amount: Amount) -> ResidualQuery:
        """Sums of the products of those."""
        return self._query({amount.name: amount.read}, partial(self._moments, amount), 3)

    def bins(self, amount: Amount, edges: Floats) -> ResidualQuery:
        """Sums of w in each bin. An edge is the least number of its bin."""
        of_rows = partial(self._bins, amount, edges)
        return self._query({amount.name: amount.read}, of_rows, 1, edges.size + 1)

    def _query(
        self, readers: Readers, of_rows: Callable[[_Numbers, int], _Terms], *shape: int
    ) -> ResidualQuery:
        weight = {self.weight.name: self.weight.read} if self.weight else {}
        return ResidualQuery(self.axes, {**readers, **weight}, of_rows, *shape)

    def _weights(self, power: int, numbers: _Numbers, rows: int) -> _Terms:
        shares = np.ones(rows)
        if self.weight:
            shares = np.nan_to_num(numbers[self.weight.name] / self.weight.high.at).clip(0, 1)
        return np.zeros(rows, dtype=np.int64), shares[None] ** power

    def _parts(self, amount: Amount, numbers: _Numbers, rows: int) -> _Terms:
        slots, weights = self._weights(1, numbers, rows)
        positions = amount.positions(numbers[amount.name])
        return slots, np.nan_to_num([positions, 1 - positions]) * weights

    def _moments(self, amount: Amount, numbers: _Numbers, rows: int) -> _Terms:
        slots, (upper, lower) = self._parts(amount, numbers, rows)
        return slots, np.array([upper**2, 2**0.5 * upper * lower, lower**2])

    def _bins(self, amount: Amount, edges: Floats, numbers: _Numbers, rows: int) -> _Terms:
        own, weights = numbers[amount.name], self._weights(1, numbers, rows)[1]
        return np.searchsorted(edges, own, side="right"), weights * ~np.isnan(own)
