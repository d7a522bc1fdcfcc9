"""The scorecard's strategy for bins, whose edges seldom move when a person is deleted.

They follow from head counts alone. All columns are cut in one compiled pass, since that is done
again after each deletion.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from tabtrust.arrays import Ints
from tabtrust.kernels import kernel
from tabtrust.report.content import SMALLEST_CELL
from tabtrust.rights.scorecard.ordinals import DECADE, FURTHEST, RoundedColumn

_SPAN = 2 * FURTHEST
# Edges are multiples of these ordinals, the roundest first.
_ROUND_STEPS = np.array([DECADE, 1000, 500, 100, 50, 10, 5, 1])
# How finely a column is cut, the least share of the people in a range, and where in a range a cut
# is sought. From the top, round numbers come off one by one; from the middle, there are fewer.
# They were chosen by hand, and are now fixed: opening a stored scorecard fits it again.
_FINE, _COARSE = (12, 1 / 10_000, 1.0), (3, 1 / 50, 0.5)


@dataclass(frozen=True, eq=False)
class ValueIndex:
    """The values of all columns, numbered together after value 0, which every row has.

    Column c has the values from `starts[c]`, of which those from `splits[c]` are words.
    """

    starts: Ints
    splits: Ints
    ordinals: Ints

    @classmethod
    def of(cls, columns: Sequence[RoundedColumn]) -> "ValueIndex":
        """In the order given."""
        starts = np.cumsum([1, *map(len, columns)])
        ordinals = [np.pad(each.ordinals, (0, len(each.words))) for each in columns]
        splits = starts[:-1] + [len(each.ordinals) for each in columns]
        return cls(starts, splits, np.concatenate([[0], *ordinals]))

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.splits)

    @cached_property
    def column_of(self) -> Ints:
        """Each value's column, and -1 for value 0."""
        return np.arange(-1, self.width).repeat(np.diff(self.starts, prepend=0))

    @cached_property
    def words(self) -> Ints:
        """The values that are words."""
        return np.flatnonzero(np.arange(len(self.ordinals)) >= self.splits[self.column_of])


@dataclass(frozen=True, eq=False)
class StableBins:
    """The bins are, in order: the base; the ranges; each column's rest; and the `named` words.

    Each row of `ranges` is a column, and the ordinal at which one of its ranges starts.
    """

    index: ValueIndex
    ranges: Ints
    named: Ints

    @classmethod
    def of(cls, index: ValueIndex, heads: Ints, coarse: bool, min_share: Fraction) -> "StableBins":
        """`heads` are the people with each value. A word needs `min_share` of them to be named."""
        fineness, share, aim = _COARSE if coarse else _FINE
        fewest = max(SMALLEST_CELL, int(heads[0] * share))
        ranges = _ranges(
            index.starts,
            index.splits,
            index.ordinals,
            heads,
            fineness,
            fewest,
            aim,
            _ROUND_STEPS,
            -FURTHEST,
        )
        named = index.words[
            heads[index.words] >= max(SMALLEST_CELL, int(heads[0]) * min_share // 1)
        ]
        return cls(index, ranges, named)

    def __len__(self) -> int:
        return len(self.column_of)

    def same_as(self, other: "StableBins") -> bool:
        """Whether both have the same bins."""
        return np.array_equal(self.ranges, other.ranges) and np.array_equal(self.named, other.named)

    @cached_property
    def column_of(self) -> Ints:
        """Each bin's column, and -1 for the base."""
        index = self.index
        parts = [-1], self.ranges[:, 0], np.arange(index.width), index.column_of[self.named]
        return np.concatenate(parts)

    @cached_property
    def of_value(self) -> Ints:
        """Each value's bin."""
        index, rest = self.index, 1 + len(self.ranges)
        edges = self.ranges[:, 0] * _SPAN + self.ranges[:, 1]
        bins = np.searchsorted(edges, index.column_of * _SPAN + index.ordinals, side="right")
        bins[index.words] = rest + index.column_of[index.words]
        bins[self.named] = rest + index.width + np.arange(len(self.named))
        return bins.astype(np.uint32)

    @property
    def chained(self) -> Ints:
        """The ranges that are followed by another of their column."""
        return 1 + np.flatnonzero(np.diff(self.ranges[:, 0]) == 0)


@kernel
def _ranges(
    starts: Ints,
    splits: Ints,
    ordinals: Ints,
    heads: Ints,
    fineness: int,
    fewest: int,
    aim: float,
    steps: Ints,
    lowest: int,
) -> Ints:
    # A crowded range is cut at its roundest number. As in a t-digest, the tails are cut finer.
    below, found = np.zeros(len(heads) + 1, dtype=np.int64), []
    for value in range(len(heads)):
        below[value + 1] = below[value] + heads[value]
    for column in range(len(splits)):
        first, last = below[starts[column]], below[splits[column]]
        waiting = [(lowest, starts[column], splits[column])]
        while waiting:
            edge, start, stop = waiting.pop()
            low, high, cut = below[start], below[stop], edge
            outer = float(high - first) * float(last - low)
            if high - low >= 2 * fewest and float(fineness * (high - low)) ** 2 > 4 * outer:
                least = ordinals[np.searchsorted(below, low + fewest) - 1]
                most = ordinals[np.searchsorted(below, high - fewest + 1) - 1]
                near = ordinals[np.searchsorted(below, low + int(aim * (high - low))) - 1]
                for step in steps:
                    if most // step * step > least:
                        nearest = max((near + step // 2) // step, least // step + 1)
                        cut = min(nearest, most // step) * step
                        break
            if cut == edge:
                found.append((column, edge))
            else:
                middle = start + np.searchsorted(ordinals[start:stop], cut)
                waiting.append((cut, middle, stop))
                waiting.append((edge, start, middle))
    return np.array(found)
