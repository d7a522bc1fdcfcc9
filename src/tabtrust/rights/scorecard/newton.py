"""Three Newton steps of a ridge logistic regression, kept as sums of integers over the rows.

Integer sums do not depend on order, and a row can be taken out of one again. Between steps each
cell's points are rounded to quarters, so removing a row changes few cells, and only their rows
have to be summed again.
"""

import hashlib
from collections.abc import Sequence
from functools import cache

import numpy as np

from tabtrust.arrays import Codes, Flags, Floats, Ints, expit
from tabtrust.kernels import in_threads, kernel
from tabtrust.rights.scorecard.solving import LEVELS, OFFSET_UNIT, Rounding, System

FINAL_SCALE = 256
_STEPS, _QUARTERS, _UNIT, _REACH = 3, 4, 1024, 40
_FIRST_STRETCH = 1.6
# In rows' worth of curvature: for a narrow range, for each wider one, and for a category.
_PENALTIES = {"#": 16, "1": 8, "0": 2, "@": 16, "=": 6, "b": 1}


class Newton:
    """`cells` are (rows, columns), and number the cells of all columns together.

    `names[cell]` is a column and a cell, and `terms[cell]` the terms that make up its points.
    """

    def __init__(
        self,
        cells: Codes,
        label: Flags,
        names: Sequence[tuple[str, str]],
        terms: Sequence[Sequence[str]],
    ):
        self.cells, self.label, self.alive = cells, label, np.ones(len(label), dtype=bool)
        own = [
            [(column, term) for term in each]
            for (column, _), each in zip(names, terms, strict=True)
        ]
        self.term_names = sorted({term for each in own for term in each})
        places = {term: at for at, term in enumerate(self.term_names)}
        self.terms = np.array(
            [[*map(places.get, each), *[len(places)] * (LEVELS - len(each))] for each in own]
        )
        penalties = np.array([*(_PENALTIES[term[0]] for _, term in self.term_names), 16.0]) * _UNIT
        self._systems = [System(self.terms, penalties) for _ in range(_STEPS)]
        between = Rounding(self._systems[0].by_cell, _QUARTERS, _offsets(names))
        self._roundings = [between] * (_STEPS - 1)
        self._roundings.append(Rounding(lambda x: x[:-1], FINAL_SCALE, _offsets(self.term_names)))
        self._points: list[Ints] = [np.zeros(len(names), dtype=np.int64)]
        self._index: tuple[Ints, Ints] | None = None
        for step, system in enumerate(self._systems):
            self._sum_all(step)
            self._points.append(system.rounded(self._roundings[step]))

    @property
    def weights(self) -> Ints:
        """Each term's, in 1 / `FINAL_SCALE` of the log odds."""
        return self._points[-1]

    @property
    def tallies(self) -> tuple[Ints, Ints]:
        """Each cell's rows, and a sum that tells how many of them had the outcome."""
        first = self._systems[0]
        return (first.pairs.diagonal() / (_UNIT // 4)).astype(np.int64), first.sides.astype(
            np.int64
        )

    def remove(self, rows: Ints) -> None:
        """Leave the sums and the weights as they would be had the `rows` never been there."""
        for step in range(_STEPS):
            self._add(step, rows, self._points[step], self._points[step], 0)
        self.alive[rows], self.cells[rows], self.label[rows] = False, 0, False
        for step, system in enumerate(self._systems):
            old, new = self._points[step + 1], system.rounded(self._roundings[step])
            if step + 1 < _STEPS and (changed := np.flatnonzero(old != new)).size:
                self._add(step + 1, self._rows_in(changed), old, new, 1)
            self._points[step + 1] = new

    def _sum_all(self, step: int) -> None:
        system, points = self._systems[step], self._points[step]

        def summed(rows: Ints) -> tuple[Floats, Floats]:
            pairs, sides = np.zeros_like(system.pairs), np.zeros_like(system.sides)
            _restate(
                self.cells,
                self.label,
                rows,
                points,
                points,
                0,
                1,
                *_tables(step),
                pairs,
                sides,
                False,
            )
            return pairs, sides

        halves = np.array_split(np.arange(len(self.label)), 1 + (len(self.label) > 20_000))
        for pairs, sides in in_threads(summed, halves):
            system.pairs += pairs + np.triu(pairs, 1).T
            system.sides += sides

    def _add(self, step: int, rows: Ints, old: Ints, new: Ints, keep: int) -> None:
        system = self._systems[step]
        _restate(
            self.cells,
            self.label,
            rows,
            old,
            new,
            1,
            keep,
            *_tables(step),
            system.pairs,
            system.sides,
            True,
        )

    def _rows_in(self, cells: Ints) -> Ints:
        if self._index is None:
            flat = self.cells.ravel()
            starts = np.append(0, np.bincount(flat, minlength=len(self.terms)).cumsum())
            self._index = (
                starts,
                (flat.argsort(kind="stable") // self.cells.shape[1]).astype(np.int32),
            )
        starts, owners = self._index
        rows = np.concatenate([owners[starts[each] : starts[each + 1]] for each in cells])
        return np.unique(rows[self.alive[rows]]).astype(np.int64)


@cache
def _tables(step: int) -> tuple[Floats, Floats]:
    """For each score in quarters: a row's curvature, and its right-hand side for each outcome."""
    scores = np.arange(-_REACH, _REACH + 1) / _QUARTERS
    chances = expit(scores)
    curvature = np.rint(_UNIT * chances * (1 - chances)).clip(min=_UNIT // 128)
    pulls = (np.array([[0], [1]]) - chances) * (1 if step else _FIRST_STRETCH)
    return curvature, np.rint(curvature * scores + _UNIT * pulls)


def _offsets(names: Sequence[tuple[str, str]]) -> Ints:
    """From a quarter to three quarters, so that no symmetry puts a value on a boundary."""
    digests = (hashlib.sha256("\0".join(each).encode()).digest()[:4] for each in names)
    return np.array(
        [int.from_bytes(each) // 2 + OFFSET_UNIT // 4 for each in digests], dtype=np.int64
    )


@kernel
def _restate(
    cells: Codes,
    label: Flags,
    rows: Ints,
    old: Ints,
    new: Ints,
    take: int,
    keep: int,
    curvature: Floats,
    pulls: Floats,
    pairs: Floats,
    sides: Floats,
    mirror: bool,
) -> None:
    # Take each row out under its old points, and put it back under its new ones.
    for row in rows:
        own, before, after, outcome = cells[row], _REACH, _REACH, int(label[row])
        for cell in own:
            before, after = before + old[cell], after + new[cell]
        before, after = min(max(before, 0), 2 * _REACH), min(max(after, 0), 2 * _REACH)
        weight = keep * curvature[after] - take * curvature[before]
        pull = keep * pulls[outcome, after] - take * pulls[outcome, before]
        for at in range(own.size):
            sides[own[at]] += pull
            line = pairs[own[at]]
            for other in own[0 if mirror else at :] if weight else own[:0]:
                line[other] += weight
