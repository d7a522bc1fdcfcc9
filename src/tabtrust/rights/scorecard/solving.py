"""Rounding the exact solution of a ridge regression in integers, whatever the solver does.

The matrix is a sum of squares plus a penalty, so no coefficient is further from the truth than the
residual's length over the least penalty. The solver goes on until that is less than the distance
to every boundary of the rounding. Floats nearly always get there, and big integers always do.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabtrust.arrays import Floats, Ints, sums_by

LEVELS = 3
_STALE, _MOST_STEPS = 8, 40
_EXACT_BITS, _EXACT_ROUNDS = 240, 12
OFFSET_UNIT = 2**32


@dataclass(frozen=True, eq=False)
class Rounding:
    """The integer below `scale` times a value plus its offset, which is in 1 / `OFFSET_UNIT`."""

    values: Callable[[Any], Any]
    scale: int
    offsets: Ints


class System:
    """Weighted counts of pairs of cells, and a right-hand side. Both hold integers, as floats.

    `terms[cell]` are the coefficients that add up to a cell's value. The last pads, and stays 0.
    """

    def __init__(self, terms: Ints, penalties: Floats):
        self.pairs, self.sides = np.zeros((len(terms), len(terms))), np.zeros(len(terms))
        self._terms, self._penalties = terms, penalties
        self._flat, self._least = terms.ravel(), float(penalties.min())
        self._solution, self._inverse = np.zeros(len(penalties)), np.zeros((0, 0), np.float32)

    def by_cell(self, coefficients: Any) -> Any:
        """Each cell's value."""
        return coefficients[self._terms].sum(axis=1)

    def rounded(self, rounding: Rounding) -> Ints:
        """Conjugate gradients from the last solution, with an old inverse as preconditioner."""
        if not self._inverse.size:
            self._invert()
        goal, x = self._by_term(self.sides), self._solution
        residual, direction, last = goal - self._times(x), np.zeros(len(x)), 1.0
        for step in range(_MOST_STEPS):
            places = rounding.values(x) * rounding.scale + rounding.offsets / OFFSET_UNIT
            room = (
                (0.5 - abs(places % 1 - 0.5).max() - 1e-11)
                / rounding.scale
                * self._least
                / LEVELS**0.5
            )
            if residual @ residual < room * abs(room):
                # The running residual drifts, so the proof uses a fresh one.
                residual = goal - self._times(x)
                if np.linalg.norm(residual) + self._rounding_error(x) < room:
                    rounded: Ints = np.floor(places).astype(np.int64)
                    return rounded
                if np.linalg.norm(residual) < self._rounding_error(x):
                    break
            if step == _STALE:
                self._invert()
                direction[:] = 0
            turned = (self._inverse @ residual.astype(np.float32)).astype(np.float64)
            if not (along := float(residual @ turned)) > 0:
                break
            direction, last = turned + along / last * direction, along
            change = self._times(direction)
            length = along / (direction @ change)
            x += length * direction
            residual -= length * change
        return self._exactly(rounding)

    def _by_term(self, of_cells: Floats) -> Floats:
        sums = sums_by(self._flat, of_cells.repeat(LEVELS), len(self._penalties))
        sums[-1] = 0
        return sums

    def _times(self, x: Floats) -> Floats:
        return self._by_term(self.pairs @ self.by_cell(x)) + self._penalties * x

    def _rounding_error(self, x: Floats) -> float:
        """A bound on the length of the floating-point error in a residual.

        No count of a pair exceeds that of either cell, and a row has at most one cell a column.
        """
        own, largest = self.pairs.diagonal(), LEVELS * abs(x).max()
        sizes = self._by_term(own * (own.sum() / (own.max() or 1) * largest) + abs(self.sides))
        return float(2 * len(x) * 2.0**-53 * np.linalg.norm(sizes + self._penalties * largest))

    def _matrix(self) -> Floats:
        spread = np.zeros((len(self._terms), len(self._penalties)))
        spread[np.arange(len(spread))[:, None], self._terms] = 1
        spread[:, -1] = 0
        return spread.T @ self.pairs @ spread + np.diag(self._penalties)

    def _invert(self) -> None:
        self._inverse = np.linalg.inv(self._matrix()).astype(np.float32)

    def _exactly(self, rounding: Rounding) -> Ints:
        """Iterative refinement with the residual in big integers, in units of 2 ** -240."""
        pairs, sides, penalties, offsets = (
            each.astype(np.int64)
            for each in (self.pairs, self.sides, self._penalties, rounding.offsets)
        )
        first, second = np.nonzero(pairs)
        counts, one, inverse = (
            pairs[first, second].astype(object),
            1 << _EXACT_BITS,
            np.linalg.inv(self._matrix()),
        )
        x = np.array([int(each * one) for each in self._solution], dtype=object)
        for _ in range(_EXACT_ROUNDS):
            of_cells, residual = sides.astype(object) * one, -penalties.astype(object) * x
            np.subtract.at(of_cells, first, counts * self.by_cell(x)[second])
            np.add.at(residual, self._flat, of_cells.repeat(LEVELS))
            residual[-1] = 0
            reach = (2 * abs(residual).sum() // int(self._least) + 1) * rounding.scale
            places = rounding.values(x) * rounding.scale + offsets.astype(object) * (
                one // OFFSET_UNIT
            )
            if ((places - reach) // one == (places + reach) // one).all():
                break
            x += np.array(
                [int(each) for each in inverse @ residual.astype(np.float64)], dtype=object
            )
        rounded: Ints = (places // one).astype(np.int64)
        return rounded
