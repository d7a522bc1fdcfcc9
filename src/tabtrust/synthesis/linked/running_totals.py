"""Keeping a running total, such as a balance, while histories are drawn.

The amount is drawn given the total so far, and then dictates the new total. The columns that come
later in the row, and the next row, see the true one.
"""

import numpy as np

from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.graphical.conditional import ConditionalModel
from tabtrust.synthesis.linked.context import Context
from tabtrust.synthesis.linked.history import HistoryLawKind, TableModel


class RunningTotal:
    """The one of the `table`, for each of so many `parents`."""

    def __init__(self, table: TableModel, context: Context, parents: int):
        assert table.history is not None
        ((self.column, self._law),) = table.columns_with(HistoryLawKind.RUNNING_TOTAL).items()
        self.amount, self._context = table.position[self._law.origin], context
        is_constant = self.amount in table.columns_with(HistoryLawKind.CONSTANT)
        self._repeats = 1.0 if is_constant else table.history.repeats.get(self._law.origin, 0.0)
        self._totals = np.full(parents, 0.0 if self._law.from_zero else np.nan)
        self._amounts = np.full(parents, np.nan)

    def draw(
        self,
        model: ConditionalModel,
        first: int,
        flat: Codes,
        given: Floats,
        rows: Ints,
        rng: np.random.Generator,
    ) -> Flags:
        """As the `model` does from its `first` step on, for the parents at these `rows`.

        Puts the amounts and the totals into `given`. Gives the rows that must be drawn again.
        """
        own, step = self._context.own[self.column], model.order.step_of(self.column)
        is_bad = model.draw(flat, first, step, rng)
        given[self.amount] = amounts = self._drawn_amounts(flat, rows, rng)
        totals = self._after(rows, amounts)
        groups = own.levels[0][own.column.range_of(totals)] + 1
        flat[self._context.dictated[self.column]] = np.where(np.isnan(totals), 0, groups)
        is_bad |= model.draw(flat, step, model.steps, rng)
        opening = own.column.draw(own.cells_in(flat[self.column], rng), rng)
        given[self.column] = np.where(np.isnan(totals), opening, totals)
        if self._law.least is not None:
            is_bad |= totals < self._law.least
        if self._law.most is not None:
            is_bad |= totals > self._law.most
        return is_bad

    def is_broken(self, values: Floats, rows: Ints) -> Flags:
        """A rule may have changed the `values` that were given."""
        totals = self._after(rows, values[self.amount])
        differs: Flags = totals != values[self.column]
        return ~np.isnan(totals) & differs

    def remember(self, values: Floats, kept: Ints) -> None:
        """A row that is left out adds nothing."""
        self._totals[kept], self._amounts[kept] = (
            values[self.column, kept],
            values[self.amount, kept],
        )

    def _drawn_amounts(self, flat: Codes, rows: Ints, rng: np.random.Generator) -> Floats:
        own, earlier = self._context.own[self.amount], self._amounts[rows]
        cells = own.cells_in(flat[self.amount], rng)
        stays = (cells == own.column.range_of(earlier)) | (self._repeats == 1)
        repeats = stays & ~np.isnan(earlier) & (rng.random(rows.size) < self._repeats)
        return np.where(repeats, earlier, own.column.draw(cells, rng))

    def _after(self, rows: Ints, amounts: Floats) -> Floats:
        """A row with no amount leaves the total as it is."""
        notation = self._context.own[self.column].column.notation
        assert notation is not None
        totals: Floats = self._totals[rows] + self._law.rate * np.nan_to_num(amounts)
        return notation.grid.point(notation.grid.index(totals)) if notation.grid.step else totals
