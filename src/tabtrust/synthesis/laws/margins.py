"""What the search for empty cells knows of one column's groups, before any table is measured."""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.synthesis.one_way import OneWay

_MIN_WIDE_SHARE = 1 / 3
"""A column is of measurements if this share of its numbers are in ranges, not at common values."""
_MIN_RUN = 45
"""So it is if it has more common values than this, side by side, as ages in years are."""


@dataclass(frozen=True)
class Margin:
    """Each array has an entry for each group.

    Attributes:
        counts: Its rows.
        sigmas: The noise in those.
        ordered: So many of the first groups are of numbers, in order.
        is_blank: It is mostly missing or zero.
        is_joined: It holds several values, so a threshold may lie inside it.
        is_continuous: It holds measurements, such as weights or amounts, other than zero.
        is_pooled: It mostly holds values that have no label of their own.
    """

    counts: Floats
    sigmas: Floats
    ordered: int
    is_blank: Flags
    is_joined: Flags
    is_continuous: Flags
    is_pooled: Flags

    @property
    def is_skip(self) -> Flags:
        """The groups that skip logic leads to: a blank, or either of only two."""
        return self.is_blank | bool(np.count_nonzero(self.counts) == 2)

    @classmethod
    def of(cls, one_way: OneWay, groups: Ints) -> "Margin":
        """`groups` has the group of each of the column's cells."""
        column, counts = one_way.column, sums_by(groups, one_way.counts)
        cells = np.arange(column.size)

        def of_ranges(flags: Flags) -> Flags:
            return np.append(flags, np.zeros(column.size - column.ranges, dtype=bool))

        def mostly(chosen: Flags) -> Flags:
            return 2 * sums_by(groups, one_way.counts * chosen) > counts

        is_wide, is_ordered = of_ranges(column.low < column.high), mostly(cells < column.ranges)
        is_zero = of_ranges((column.low == 0) & (column.high == 0))
        is_blank = mostly(is_zero | (cells == column.missing))
        is_amount = is_ordered & ~is_blank
        is_measured = one_way.counts @ is_wide > _MIN_WIDE_SHARE * (counts @ is_amount)
        if column.notation is not None and column.ranges > _MIN_RUN:
            gaps = column.low[1:] - column.high[:-1]
            is_measured |= np.median(gaps) < 1.5 * column.notation.grid.step
        return cls(
            counts,
            np.sqrt(sums_by(groups, one_way.sigmas**2)),
            int(np.append(is_ordered, False).argmin()),
            is_blank,
            sums_by(groups, (one_way.counts > 0) * (1.0 + is_wide)) > 1,
            is_amount & is_measured,
            mostly(np.isin(cells, column.pooled)),
        )
