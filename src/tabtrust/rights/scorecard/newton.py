"""A few Newton steps of a penalised logistic regression, kept as sums of integers over the rows.

Integer sums do not depend on order, and a row can be taken out of one again. Between steps each
bin's points are rounded to quarters, so removing a row changes few bins, and only their rows
have to be summed again.
"""

from functools import cache

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, expit
from tabtrust.kernels import in_threads, kernel
from tabtrust.rights.scorecard.solving import RidgeSystem, Rounding
from tabtrust.rights.scorecard.stable_bins import StableBins

SCALE = 64
"""Points to one unit of log odds."""

UNIT = 4096
"""What one row counts for in a sum."""

# The constants of the fit were chosen by hand, and are now fixed: a stored scorecard is
# fitted again when it is opened, and must give the same points.
# Between steps, log odds are in quarters, and are clipped at so many of those.
_QUARTERS, _MOST_QUARTERS = 4, 48
# The first step starts where curvature is greatest, and so would fall short.
_FIRST_STRETCH = 1.6
# In rows' worth of curvature: towards zero for a range and a word, and towards the next range.
_RIDGE, _WORD_RIDGE, _SMOOTHING = 1.0, 8.0, 12.0
# A longer table is summed in two halves at once. This bears on speed alone.
_ROWS_FOR_THREADS = 20_000


def steps_for(rows: int, yes: int) -> int:
    """A step moves the log odds by about 1, so the rarer an outcome is, the more it takes."""
    return 3 + sum(min(yes, rows - yes) * each < rows for each in (10, 30, 90, 270))


class Newton:
    """`values` are (rows, 1 + columns), and only the rows that are `alive` count.

    `sizes` are the rows in each bin. `expected` is the sum of the chances in each value, in `UNIT`s
    and before the last step.
    """

    def __init__(self, values: Ints, label: Flags, alive: Flags, bins: StableBins, steps: int):
        self.bins, self.steps = bins, steps
        self._values, self._label, self._alive = values, label, alive
        rows = np.flatnonzero(alive)
        self._starts, self._members = _index(values, rows, bins.of_value, len(bins))
        self.sizes = np.diff(self._starts)
        self.expected: Floats = np.zeros(len(bins.of_value))
        self._points: list[Ints] = [np.zeros(len(bins), dtype=np.int64)]
        self._systems: list[RidgeSystem] = []
        for step in range(steps):
            self._systems.append(self._summed(step, rows))
            self._points.append(self._solved(step))

    @property
    def counts(self) -> Ints:
        """Each bin's rows, and a sum that tells how many of them had the outcome."""
        return np.append(self.sizes, self._systems[0].sides.astype(np.int64))

    @property
    def points(self) -> Ints:
        """Each bin's, in 1 / `SCALE` of the log odds."""
        return self._points[-1]

    def remove(self, rows: Ints) -> None:
        """Leave all as it would be had these rows, which are no longer alive, never been there."""
        np.subtract.at(self.sizes, self.bins.of_value[self._values[rows]], 1)
        for step, points in enumerate(self._points[:-1]):
            self._restate(step, rows, points, points, stay=False)
        for step in range(1, self.steps + 1):
            old, self._points[step] = self._points[step], self._solved(step - 1)
            if step < self.steps and (changed := old != self._points[step]).any():
                self._restate(step, self._rows_in(changed), old, self._points[step], stay=True)

    def _solved(self, step: int) -> Ints:
        scale = SCALE if step == self.steps - 1 else _QUARTERS
        return self._systems[step].rounded(Rounding(scale, self.bins.column_of, self.sizes))

    def _summed(self, step: int, rows: Ints) -> RidgeSystem:
        size, points, bin_of = len(self.bins), self._points[step], self.bins.of_value

        def of_part(part: Ints) -> tuple[Floats, Floats, Floats]:
            sums = np.zeros((size, size)), np.zeros(size), np.zeros(self._tracked(step).size)
            _add(self._values, self._label, part, bin_of, points, points, 0, 1, _table(step), *sums)
            return sums

        parts = in_threads(of_part, np.array_split(rows, 1 + (len(rows) > _ROWS_FOR_THREADS)))
        half, sides, expected = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        self._tracked(step)[:] = expected
        pairs = half + half.T - np.diag(half.diagonal())
        return RidgeSystem(pairs + _penalty(self.bins), sides, _RIDGE * UNIT)

    def _restate(self, step: int, rows: Ints, old: Ints, new: Ints, stay: bool) -> None:
        system, bin_of = self._systems[step], self.bins.of_value
        sums = system.matrix, system.sides, self._tracked(step)
        _add(self._values, self._label, rows, bin_of, old, new, 1, int(stay), _table(step), *sums)

    def _tracked(self, step: int) -> Floats:
        return self.expected if step == self.steps - 1 else np.zeros(0)

    def _rows_in(self, bins: Flags) -> Ints:
        own = [self._members[self._starts[at] : self._starts[at + 1]] for at in bins.nonzero()[0]]
        rows = np.sort(np.concatenate(own)).astype(np.int64)
        return rows.compress(self._alive[rows] & (np.diff(rows, prepend=-1) > 0))


def _penalty(bins: StableBins) -> Floats:
    ranges = np.arange(len(bins)) <= len(bins.ranges)
    matrix, lower = np.diag(np.where(ranges, _RIDGE, _WORD_RIDGE)), bins.chained
    for one, other in ((lower, lower + 1), (lower + 1, lower)):
        matrix[one, one] += _SMOOTHING
        matrix[one, other] -= _SMOOTHING
    return np.array(matrix * UNIT)


@cache
def _table(step: int) -> Floats:
    """By score in quarters: a row's right-hand side if no and if yes, its curvature and chance."""
    scores = np.arange(-_MOST_QUARTERS, _MOST_QUARTERS + 1) / _QUARTERS
    chances = expit(scores)
    # The floor keeps a step short where a few surprises meet next to no curvature.
    curvature = np.rint(UNIT * chances * (1 - chances)).clip(min=UNIT >> (5 + step))
    gradients = (np.array([[0], [1]]) - chances) * (1 if step else _FIRST_STRETCH)
    return np.rint([*(curvature * scores + UNIT * gradients), curvature, UNIT * chances])


@kernel
def _add(
    values: Ints,
    label: Flags,
    rows: Ints,
    bin_of: Ints,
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
    bins = np.empty(values.shape[1], dtype=np.uint32)
    for row in rows:
        before, after, outcome = _MOST_QUARTERS, _MOST_QUARTERS, int(label[row])
        for at in range(len(bins)):
            bins[at] = bin_of[values[row, at]]
            before, after = before + old[bins[at]], after + new[bins[at]]
        before, after = (
            min(max(before, 0), 2 * _MOST_QUARTERS),
            min(max(after, 0), 2 * _MOST_QUARTERS),
        )
        gradient = keep * table[outcome, after] - take * table[outcome, before]
        weight = keep * table[2, after] - take * table[2, before]
        chance = keep * table[3, after] - take * table[3, before]
        for at in range(len(bins)):
            sides[bins[at]] += gradient
            if len(expected):
                expected[values[row, at]] += chance
            if weight:
                for other in range(0 if take else at, len(bins)):
                    pairs[bins[at], bins[np.uint32(other)]] += weight


@kernel
def _index(values: Ints, rows: Ints, bin_of: Ints, size: int) -> tuple[Ints, Ints]:
    # Each bin's rows, by a counting sort.
    starts = np.zeros(size + 1, dtype=np.int64)
    for row in rows:
        for value in values[row]:
            starts[bin_of[value] + 1] += 1
    starts = starts.cumsum()
    members, ends = np.empty(starts[-1], dtype=np.int32), starts.copy()
    for row in rows:
        for value in values[row]:
            members[ends[bin_of[value]]] = row
            ends[bin_of[value]] += 1
    return starts, members
