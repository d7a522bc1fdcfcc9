"""A few Newton steps of a penalised logistic regression, kept as sums of integers over the rows.

Integer sums do not depend on order, and a row can be taken out of one again. Between steps each
band's points are rounded to quarters, so removing a row changes few bands, and only their rows
have to be summed again.
"""

from functools import cache

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, expit
from tabtrust.kernels import in_threads, kernel
from tabtrust.rights.scorecard.banding import CoarseClassing
from tabtrust.rights.scorecard.solving import RidgeSystem, Rounding

SCALE = 64
"""Points to one unit of log odds."""

UNIT = 4096
"""What one row counts for in a sum."""

_QUARTERS, _REACH = 4, 48
_FIRST_STRETCH = 1.6
# In rows' worth of curvature: towards zero for a range and a word, and towards the next range.
_RIDGE, _WORD_RIDGE, _SMOOTHING = 1.0, 8.0, 12.0
_ROWS_FOR_THREADS = 20_000


def steps_for(rows: int, yes: int) -> int:
    """A step moves the log odds by about 1, so the rarer an outcome is, the more it takes."""
    return 3 + sum(min(yes, rows - yes) * each < rows for each in (10, 30, 90, 270))


class Newton:
    """`cells` are (rows, 1 + columns), and only the rows that are `alive` count.

    `sizes` are the rows in each band. `expected` is the sum of the chances in each cell, in `UNIT`s
    and before the last step.
    """

    def __init__(
        self, cells: Ints, label: Flags, alive: Flags, banding: CoarseClassing, steps: int
    ):
        self.banding, self.steps = banding, steps
        self._cells, self._label, self._alive = cells, label, alive
        rows = np.flatnonzero(alive)
        self._starts, self._members = _index(cells, rows, banding.of_cell, len(banding))
        self.sizes = np.diff(self._starts)
        self.expected: Floats = np.zeros(len(banding.of_cell))
        self._points: list[Ints] = [np.zeros(len(banding), dtype=np.int64)]
        self._systems: list[RidgeSystem] = []
        for step in range(steps):
            self._systems.append(self._summed(step, rows))
            self._points.append(self._solved(step))

    @property
    def counts(self) -> Ints:
        """Each band's rows, and a sum that tells how many of them had the outcome."""
        return np.append(self.sizes, self._systems[0].sides.astype(np.int64))

    @property
    def points(self) -> Ints:
        """Each band's, in 1 / `SCALE` of the log odds."""
        return self._points[-1]

    def remove(self, rows: Ints) -> None:
        """Leave all as it would be had these rows, which are no longer alive, never been there."""
        np.subtract.at(self.sizes, self.banding.of_cell[self._cells[rows]], 1)
        for step, points in enumerate(self._points[:-1]):
            self._restate(step, rows, points, points, stay=False)
        for step in range(1, self.steps + 1):
            old, self._points[step] = self._points[step], self._solved(step - 1)
            if step < self.steps and (changed := old != self._points[step]).any():
                self._restate(step, self._rows_in(changed), old, self._points[step], stay=True)

    def _solved(self, step: int) -> Ints:
        scale = SCALE if step == self.steps - 1 else _QUARTERS
        return self._systems[step].rounded(Rounding(scale, self.banding.column_of, self.sizes))

    def _summed(self, step: int, rows: Ints) -> RidgeSystem:
        size, points, bands = len(self.banding), self._points[step], self.banding.of_cell

        def of_part(part: Ints) -> tuple[Floats, Floats, Floats]:
            sums = np.zeros((size, size)), np.zeros(size), np.zeros(self._tracked(step).size)
            _add(self._cells, self._label, part, bands, points, points, 0, 1, _table(step), *sums)
            return sums

        parts = in_threads(of_part, np.array_split(rows, 1 + (len(rows) > _ROWS_FOR_THREADS)))
        half, sides, expected = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        self._tracked(step)[:] = expected
        pairs = half + half.T - np.diag(half.diagonal())
        return RidgeSystem(pairs + _penalty(self.banding), sides, _RIDGE * UNIT)

    def _restate(self, step: int, rows: Ints, old: Ints, new: Ints, stay: bool) -> None:
        system, bands = self._systems[step], self.banding.of_cell
        sums = system.matrix, system.sides, self._tracked(step)
        _add(self._cells, self._label, rows, bands, old, new, 1, int(stay), _table(step), *sums)

    def _tracked(self, step: int) -> Floats:
        return self.expected if step == self.steps - 1 else np.zeros(0)

    def _rows_in(self, bands: Flags) -> Ints:
        own = [self._members[self._starts[at] : self._starts[at + 1]] for at in bands.nonzero()[0]]
        rows = np.sort(np.concatenate(own)).astype(np.int64)
        return rows.compress(self._alive[rows] & (np.diff(rows, prepend=-1) > 0))


def _penalty(banding: CoarseClassing) -> Floats:
    ranges = np.arange(len(banding)) <= len(banding.ranges)
    matrix, lower = np.diag(np.where(ranges, _RIDGE, _WORD_RIDGE)), banding.chained
    for one, other in ((lower, lower + 1), (lower + 1, lower)):
        matrix[one, one] += _SMOOTHING
        matrix[one, other] -= _SMOOTHING
    return np.array(matrix * UNIT)


@cache
def _table(step: int) -> Floats:
    """By score in quarters: a row's right-hand side if no and if yes, its curvature and chance."""
    scores = np.arange(-_REACH, _REACH + 1) / _QUARTERS
    chances = expit(scores)
    # The floor keeps a step short where a few surprises meet next to no curvature.
    curvature = np.rint(UNIT * chances * (1 - chances)).clip(min=UNIT >> (5 + step))
    pulls = (np.array([[0], [1]]) - chances) * (1 if step else _FIRST_STRETCH)
    return np.rint([*(curvature * scores + UNIT * pulls), curvature, UNIT * chances])


@kernel
def _add(
    cells: Ints,
    label: Flags,
    rows: Ints,
    band_of: Ints,
    old: Ints,
    new: Ints,
    take: int,
    keep: int,
    table: Floats,
    pairs: Floats,
    sides: Floats,
    expected: Floats,
) -> None:
    # Takes each row out under its old points, and puts it in under its new ones. If nothing is
    # taken, each pair is added in one order only.
    bands = np.empty(cells.shape[1], dtype=np.uint32)
    for row in rows:
        before, after, outcome = _REACH, _REACH, int(label[row])
        for at in range(len(bands)):
            bands[at] = band_of[cells[row, at]]
            before, after = before + old[bands[at]], after + new[bands[at]]
        before, after = min(max(before, 0), 2 * _REACH), min(max(after, 0), 2 * _REACH)
        pull = keep * table[outcome, after] - take * table[outcome, before]
        weight = keep * table[2, after] - take * table[2, before]
        chance = keep * table[3, after] - take * table[3, before]
        for at in range(len(bands)):
            sides[bands[at]] += pull
            if len(expected):
                expected[cells[row, at]] += chance
            if weight:
                for other in range(0 if take else at, len(bands)):
                    pairs[bands[at], bands[np.uint32(other)]] += weight


@kernel
def _index(cells: Ints, rows: Ints, band_of: Ints, size: int) -> tuple[Ints, Ints]:
    # Each band's rows, by a counting sort.
    starts = np.zeros(size + 1, dtype=np.int64)
    for row in rows:
        for cell in cells[row]:
            starts[band_of[cell] + 1] += 1
    starts = starts.cumsum()
    members, ends = np.empty(starts[-1], dtype=np.int32), starts.copy()
    for row in rows:
        for cell in cells[row]:
            members[ends[band_of[cell]]] = row
            ends[band_of[cell]] += 1
    return starts, members
