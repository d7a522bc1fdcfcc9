"""The rows of one parent in a line: in the order of time, as written, or at random."""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Flags, Ints
from tabtrust.evaluation.linked.people import OwnedRows
from tabtrust.evaluation.tables import says_nothing


@dataclass(frozen=True, eq=False)
class Sequences:
    """The `rows` of a table, parent by parent, and the `parents` of those."""

    rows: Ints
    parents: Ints

    @classmethod
    def by(cls, parents: Ints, rows: Ints, ranks: Ints) -> "Sequences":
        """Some `rows` by their `ranks`. Ties stay as the rows were given."""
        own = ranks[rows].astype(np.int64) - ranks.min(initial=0)
        keys = parents[rows].astype(np.int64) * (own.max(initial=0) + 1) + own
        rows = rows[np.argsort(keys, kind="stable")]
        return cls(rows, parents[rows])

    @classmethod
    def in_time(cls, table: OwnedRows, side: int, as_written: bool = False) -> "Sequences":
        """Ties are at random or `as_written`, and so are all rows if there is no order.

        Undated rows are left out.
        """
        parents, order = table.parents[side], table.order
        rows = np.random.default_rng([2, side]).permutation(len(parents))
        if as_written:
            rows = np.argsort(table.written[side], kind="stable")
        if order is None:
            return cls.by(parents, rows, np.zeros(len(rows), np.int8))
        undated = says_nothing(order)
        undated[len(order.numbers) :] |= len(order.numbers) > 0
        return cls.by(parents, rows[~undated[order.ids[side][rows]]], order.ids[side])

    def shuffled(self, side: int) -> "Sequences":
        """The same rows, in a random order within each parent."""
        chances = np.random.default_rng([3, side]).random(len(self.rows))
        return Sequences(self.rows[np.argsort(self.parents + chances / 2)], self.parents)

    def where(self, kept: Flags) -> "Sequences":
        """Only the rows of the table that are `kept`."""
        own = kept[self.rows]
        return self if own.all() else Sequences(self.rows[own], self.parents[own])

    def steps(self) -> tuple[Ints, Ints]:
        """Each row that has a next one, and that one."""
        goes_on = self.parents[1:] == self.parents[:-1]
        return self.rows[:-1][goes_on], self.rows[1:][goes_on]

    def ends(self, fewest: int = 2) -> tuple[Ints, Ints]:
        """The first and the last row of each parent that has at least so many."""
        first = np.flatnonzero(np.diff(self.parents, prepend=-1))
        last = np.flatnonzero(np.diff(self.parents, append=-1))
        is_long = last - first + 1 >= fewest
        return self.rows[first[is_long]], self.rows[last[is_long]]
