"""Which cells share a weight. That follows from head counts alone, and seldom changes with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from tabtrust.arrays import Ints
from tabtrust.kernels import kernel
from tabtrust.report.content import SMALLEST_CELL
from tabtrust.rights.scorecard.cells import DECADE, FURTHEST, ValueCells

_SPAN = 2 * FURTHEST
_ROUND_STEPS = np.array([DECADE, 1000, 500, 100, 50, 10, 5, 1])
# How finely a column is cut, the least share of the people in a range, and where in a range a cut
# is sought. From the top, round numbers come off one by one; from the middle, there are fewer.
_FINE, _COARSE = (12, 1 / 10_000, 1.0), (3, 1 / 50, 0.5)


@dataclass(frozen=True, eq=False)
class CellGrid:
    """The cells of all columns, numbered together after cell 0, which every row has.

    Column c has the cells from `starts[c]`, of which those from `splits[c]` are words.
    """

    starts: Ints
    splits: Ints
    marks: Ints

    @classmethod
    def of(cls, columns: Sequence[ValueCells]) -> "CellGrid":
        """In the order given."""
        starts = np.cumsum([1, *map(len, columns)])
        marks = [np.pad(each.marks, (0, len(each.words))) for each in columns]
        splits = starts[:-1] + [len(each.marks) for each in columns]
        return cls(starts, splits, np.concatenate([[0], *marks]))

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.splits)

    @cached_property
    def column_of(self) -> Ints:
        """Each cell's column, and -1 for cell 0."""
        return np.arange(-1, self.width).repeat(np.diff(self.starts, prepend=0))

    @cached_property
    def words(self) -> Ints:
        """The cells that are words."""
        return np.flatnonzero(np.arange(len(self.marks)) >= self.splits[self.column_of])


@dataclass(frozen=True, eq=False)
class CoarseClassing:
    """The bands are, in order: the base; the ranges; each column's rest; and the `named` words.

    Each row of `ranges` is a column, and the mark at which one of its ranges starts.
    """

    grid: CellGrid
    ranges: Ints
    named: Ints

    @classmethod
    def of(cls, grid: CellGrid, heads: Ints, coarse: bool, min_share: Fraction) -> "CoarseClassing":
        """`heads` are the people in each cell. A word needs `min_share` of them to be named."""
        fineness, share, aim = _COARSE if coarse else _FINE
        fewest = max(SMALLEST_CELL, int(heads[0] * share))
        ranges = _ranges(
            grid.starts,
            grid.splits,
            grid.marks,
            heads,
            fineness,
            fewest,
            aim,
            _ROUND_STEPS,
            -FURTHEST,
        )
        named = grid.words[heads[grid.words] >= max(SMALLEST_CELL, int(heads[0]) * min_share // 1)]
        return cls(grid, ranges, named)

    def __len__(self) -> int:
        return len(self.column_of)

    def same_as(self, other: "CoarseClassing") -> bool:
        """Whether both have the same bands."""
        return np.array_equal(self.ranges, other.ranges) and np.array_equal(self.named, other.named)

    @cached_property
    def column_of(self) -> Ints:
        """Each band's column, and -1 for the base."""
        grid = self.grid
        parts = [-1], self.ranges[:, 0], np.arange(grid.width), grid.column_of[self.named]
        return np.concatenate(parts)

    @cached_property
    def of_cell(self) -> Ints:
        """Each cell's band."""
        grid, rest = self.grid, 1 + len(self.ranges)
        edges = self.ranges[:, 0] * _SPAN + self.ranges[:, 1]
        bands = np.searchsorted(edges, grid.column_of * _SPAN + grid.marks, side="right")
        bands[grid.words] = rest + grid.column_of[grid.words]
        bands[self.named] = rest + grid.width + np.arange(len(self.named))
        return bands.astype(np.uint32)

    @property
    def chained(self) -> Ints:
        """The ranges that are followed by another of their column."""
        return 1 + np.flatnonzero(np.diff(self.ranges[:, 0]) == 0)


@kernel
def _ranges(
    starts: Ints,
    splits: Ints,
    marks: Ints,
    heads: Ints,
    fineness: int,
    fewest: int,
    aim: float,
    steps: Ints,
    lowest: int,
) -> Ints:
    # A crowded range is cut at its roundest number. As in a t-digest, the tails are cut finer.
    below, found = np.zeros(len(heads) + 1, dtype=np.int64), []
    for cell in range(len(heads)):
        below[cell + 1] = below[cell] + heads[cell]
    for column in range(len(splits)):
        first, last = below[starts[column]], below[splits[column]]
        waiting = [(lowest, starts[column], splits[column])]
        while waiting:
            edge, start, stop = waiting.pop()
            low, high, cut = below[start], below[stop], edge
            outer = float(high - first) * float(last - low)
            if high - low >= 2 * fewest and float(fineness * (high - low)) ** 2 > 4 * outer:
                least = marks[np.searchsorted(below, low + fewest) - 1]
                most = marks[np.searchsorted(below, high - fewest + 1) - 1]
                near = marks[np.searchsorted(below, low + int(aim * (high - low))) - 1]
                for step in steps:
                    if most // step * step > least:
                        nearest = max((near + step // 2) // step, least // step + 1)
                        cut = min(nearest, most // step) * step
                        break
            if cut == edge:
                found.append((column, edge))
            else:
                middle = start + np.searchsorted(marks[start:stop], cut)
                waiting.append((cut, middle, stop))
                waiting.append((edge, start, middle))
    return np.array(found)
