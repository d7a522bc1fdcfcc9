"""The points of a scorecard, kept up to date as people leave."""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from tabtrust.arrays import Flags, Ints
from tabtrust.errors import InputError
from tabtrust.kernels import kernel
from tabtrust.rights.scorecard.banding import CellGrid, CoarseClassing
from tabtrust.rights.scorecard.cells import ValueCells
from tabtrust.rights.scorecard.exceptions import exceptions
from tabtrust.rights.scorecard.newton import Newton, steps_for

_MOST_BANDS = 6_000


class Fit:
    """`persons` numbers each row's person, whose rows lie together.

    `tallies` are each cell's people, rows, and rows with the outcome.
    """

    def __init__(
        self,
        columns: Mapping[str, ValueCells],
        label: Flags,
        persons: Ints,
        coarse: bool,
        min_share: float,
    ):
        self.grid, self.label = CellGrid.of([*columns.values()]), label
        self.alive = np.ones(len(label), dtype=bool)
        self._persons, self._coarse, self._min_share = persons, coarse, Fraction(str(min_share))
        self.cells = np.zeros((len(label), 1 + len(columns)), dtype=np.uint32)
        for at, each in enumerate(columns.values()):
            self.cells[:, 1 + at] = each.of_row + self.grid.starts[at]
        self.tallies = np.zeros((3, len(self.grid.marks)), dtype=np.int64)
        self._seen = np.full(len(self.grid.marks), -1, dtype=np.int64)
        self._count(np.arange(len(label)), 1)
        banding, steps = self._plan()
        if len(banding) > _MOST_BANDS:
            sizes = np.bincount(banding.column_of[1:])
            raise InputError(
                f"The columns have {len(banding):,} ranges and categories in all, and the limit "
                f"is {_MOST_BANDS:,}. {[*columns][sizes.argmax()]!r} has the most, with "
                f"{sizes.max():,}. Group its values, leave it out with --ignore, or give "
                "--min-share 0.001 to pool the rarer ones."
            )
        self.newton = Newton(self.cells, label, self.alive, banding, steps)

    def remove(self, rows: Ints) -> None:
        """All the rows of some people. In the rare case that the bands change, it starts afresh."""
        self.alive[rows] = False
        self._count(rows, -1)
        banding, steps = self._plan()
        if steps == self.newton.steps and banding.same_as(self.newton.banding):
            self.newton.remove(rows)
        else:
            self.newton = Newton(self.cells, self.label, self.alive, banding, steps)

    def singles(self) -> tuple[Ints, Ints]:
        """The cells that have points of their own, in order, and those points."""
        banding, points = self.newton.banding, self.newton.points
        cells, extras = banding.named, 0 * banding.named
        if not self._coarse:
            odd, theirs = exceptions(banding, self.tallies, self.newton.expected)
            cells, extras = np.append(cells, odd), np.append(extras, theirs)
        order = cells.argsort()
        return cells[order], (points[banding.of_cell[cells]] + extras)[order]

    def _count(self, rows: Ints, sign: int) -> None:
        _tally(self.cells, self.label, self._persons, rows, sign, self._seen, self.tallies)

    def _plan(self) -> tuple[CoarseClassing, int]:
        banding = CoarseClassing.of(self.grid, self.tallies[0], self._coarse, self._min_share)
        return banding, steps_for(*self.tallies[1:, 0])


@kernel
def _tally(
    cells: Ints, label: Flags, persons: Ints, rows: Ints, sign: int, seen: Ints, tallies: Ints
) -> None:
    for row in rows:
        # Each person comes once and leaves once, and each visit has a number of its own.
        visit = 2 * persons[row] + (sign < 0)
        for cell in cells[row]:
            tallies[0, cell] += sign * (seen[cell] != visit)
            tallies[1, cell] += sign
            tallies[2, cell] += sign * label[row]
            seen[cell] = visit
