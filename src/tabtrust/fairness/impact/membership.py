"""Who is in each group of one table, and whom a report's means and regressions leave out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.labels import Weights
from tabtrust.data.people import head_count

_NEGLIGIBLE_SHARE = 0.02
"""Leaving out so few of a group moves its mean by well under a standard error."""


@dataclass(frozen=True, eq=False)
class Membership:
    """`rows` gives each row's place in `values`, or else its probability of each.

    A group `is_named` unless it holds those of unknown group. Of the `hidden` rows, a report leaves
    out the `withheld` ones, and rounds the figures of groups that keep any.
    """

    columns: tuple[str, ...]
    values: tuple[tuple[str, ...], ...]
    rows: Ints | Floats
    is_named: Flags
    hidden: Flags | None = None
    withheld: Flags | None = None

    @cached_property
    def places(self) -> dict[tuple[str, ...], int]:
        """Of the groups in `values`."""
        return {group: at for at, group in enumerate(self.values)}

    @cached_property
    def named(self) -> Flags:
        """The rows whose group is known."""
        if self.rows.ndim == 2:
            return np.asarray(self.rows.any(axis=1))
        return self.is_named.take(self.rows.astype(np.intp))

    def of_rows(self, rows: Ints) -> Ints | Floats:
        """The groups, or the probabilities, of some rows."""
        return self.rows[rows]

    def people(self, rows: Ints, people: Floats) -> Floats:
        """How many of the `people` in some `rows` are in each group, or are expected to be."""
        if self.rows.ndim == 2:
            return np.asarray(people @ self.rows[rows], dtype=np.float64)
        return sums_by(self.rows[rows].astype(np.intp), people, len(self.values))


def masked(weights: Weights, kept: Flags) -> Weights:
    """With nobody in the other rows."""
    if kept.all():
        return weights
    if not weights.sampled:
        return Weights.of(weights.people * kept, None)
    people, total, squares = (e * kept for e in (weights.people, weights.total, weights.squares))
    return replace(weights, people=people, total=total, squares=squares)


def hidden_rows(cells: Ints, people: Floats, min_cell: int) -> Flags:
    """The rows in those of the finest `cells` that have too few `people` to be shown."""
    found: Flags = (sums_by(cells, people) < min_cell).take(cells) & (people > 0)
    return found


def withheld_rows(
    hidden: Flags, cells: Ints, people: Floats, persons: Ints | None, min_cell: int
) -> Flags:
    """The `hidden` rows of those coarser `cells` in which they are too few to hide one another.

    In a small cell they stay all the same, since without them a real gap could vanish.
    """
    rows, found = np.flatnonzero(hidden), np.zeros(len(hidden), dtype=bool)
    if rows.size:
        own = cells[rows].astype(np.int64)
        pools = sums_by(own, people[rows])
        is_negligible = pools[own] <= _NEGLIGIBLE_SHARE * sums_by(cells, people)[own]
        if persons is not None:
            pools = np.minimum(pools, head_count(own, len(pools), persons[rows]))
        found[rows] = (pools[own] < min_cell) & is_negligible
    return found
