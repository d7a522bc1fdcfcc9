"""The points of a scorecard, kept up to date as people leave."""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from tabtrust.arrays import Flags, Ints
from tabtrust.errors import InputError
from tabtrust.kernels import kernel
from tabtrust.rights.scorecard.newton import Newton, steps_for
from tabtrust.rights.scorecard.ordinals import RoundedColumn
from tabtrust.rights.scorecard.special_values import special_values
from tabtrust.rights.scorecard.stable_bins import StableBins, ValueIndex

# Each Newton step keeps a square matrix of the bins, which takes 288 MB at this size.
_MOST_BINS = 6_000


class Fit:
    """`persons` numbers each row's person, whose rows lie together.

    `tallies` are each value's people, rows, and rows with the outcome.
    """

    def __init__(
        self,
        columns: Mapping[str, RoundedColumn],
        label: Flags,
        persons: Ints,
        coarse: bool,
        min_share: float,
    ):
        self.index, self.label = ValueIndex.of([*columns.values()]), label
        self.alive = np.ones(len(label), dtype=bool)
        self._persons, self._coarse, self._min_share = persons, coarse, Fraction(str(min_share))
        self.values = np.zeros((len(label), 1 + len(columns)), dtype=np.uint32)
        for at, each in enumerate(columns.values()):
            self.values[:, 1 + at] = each.of_row + self.index.starts[at]
        self.tallies = np.zeros((3, len(self.index.ordinals)), dtype=np.int64)
        self._seen = np.full(len(self.index.ordinals), -1, dtype=np.int64)
        self._count(np.arange(len(label)), 1)
        bins, steps = self._plan()
        if len(bins) > _MOST_BINS:
            sizes = np.bincount(bins.column_of[1:])
            raise InputError(
                f"The columns have {len(bins):,} ranges and categories in all, and the limit "
                f"is {_MOST_BINS:,}. {[*columns][sizes.argmax()]!r} has the most, with "
                f"{sizes.max():,}. Group its values, leave it out with --ignore, or give "
                "--min-share 0.001 to pool the rarer ones."
            )
        self.newton = Newton(self.values, label, self.alive, bins, steps)

    def remove(self, rows: Ints) -> None:
        """All the rows of some people. In the rare case that the bins change, it starts afresh."""
        self.alive[rows] = False
        self._count(rows, -1)
        bins, steps = self._plan()
        if steps == self.newton.steps and bins.same_as(self.newton.bins):
            self.newton.remove(rows)
        else:
            self.newton = Newton(self.values, self.label, self.alive, bins, steps)

    def singles(self) -> tuple[Ints, Ints]:
        """The values that have points of their own, in order, and those points."""
        bins, points = self.newton.bins, self.newton.points
        values, extras = bins.named, 0 * bins.named
        if not self._coarse:
            odd, theirs = special_values(bins, self.tallies, self.newton.expected)
            values, extras = np.append(values, odd), np.append(extras, theirs)
        order = values.argsort()
        return values[order], (points[bins.of_value[values]] + extras)[order]

    def _count(self, rows: Ints, sign: int) -> None:
        _tally(self.values, self.label, self._persons, rows, sign, self._seen, self.tallies)

    def _plan(self) -> tuple[StableBins, int]:
        bins = StableBins.of(self.index, self.tallies[0], self._coarse, self._min_share)
        return bins, steps_for(*self.tallies[1:, 0])


@kernel
def _tally(
    values: Ints, label: Flags, persons: Ints, rows: Ints, sign: int, seen: Ints, tallies: Ints
) -> None:
    for row in rows:
        # Each person comes once and leaves once, and each visit has a number of its own.
        visit = 2 * persons[row] + (sign < 0)
        for value in values[row]:
            tallies[0, value] += sign * (seen[value] != visit)
            tallies[1, value] += sign
            tallies[2, value] += sign * label[row]
            seen[value] = visit
