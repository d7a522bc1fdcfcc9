"""Rounding the exact solution of a ridge regression in integers, whatever the solver does.

The matrix is a sum of squares plus a ridge, so the solution is no further from the truth than the
residual's length over the ridge. The solver goes on until that is less than the distance to every
boundary of the rounding. Floats nearly always get there, and big integers do the rest.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.kernels import kernel

# Conjugate gradients take so many steps before the inverse is renewed. This bears on speed alone.
_STEPS = 10
# The binary places of a residual in 64-bit integers and in big ones, and the latter's rounds.
_BITS, _EXACT_BITS, _EXACT_ROUNDS = 50, 240, 12
# Nearly a half. Symmetry often puts a value on a simple fraction, and never on this one.
_OFFSET = 0.5 + 2.0**-12 + 2.0**-47


@dataclass(frozen=True, eq=False)
class Rounding:
    """Points, in 1 / `scale`. Each column's mean over the rows goes to the base, which is bin 0.

    Without that, a change in one rare bin would shift all the common ones of its column.
    """

    scale: int
    column_of: Ints
    sizes: Ints


class RidgeSystem:
    """A `matrix`, whose eigenvalues are at least `ridge`, and `sides`. Both hold whole floats."""

    def __init__(self, matrix: Floats, sides: Floats, ridge: float):
        self.matrix, self.sides, self._ridge = matrix, sides, ridge
        self._solution = np.zeros(len(sides))
        self._invert()

    def rounded(self, rounding: Rounding) -> Ints:
        """Conjugate gradients from the last solution, with an old inverse as preconditioner."""
        points = np.zeros(len(self.sides), dtype=np.int64)
        for _ in range(3):
            equations = self.matrix, self.sides, self._ridge, self._inverse, self._solution
            if _solve(*equations, rounding.scale, rounding.column_of, rounding.sizes, points):
                return points
            self._invert()
        return self.exactly(rounding)

    def exactly(self, rounding: Rounding) -> Ints:
        """The same by iterative refinement in big integers, in units of 2 ** -240."""
        one, inverse = 1 << _EXACT_BITS, np.linalg.inv(self.matrix)
        matrix, sides = (each.astype(np.int64).astype(object) for each in (self.matrix, self.sides))
        sizes, columns = rounding.sizes.astype(object), rounding.column_of[1:]
        x = np.zeros(len(sides), dtype=object)
        for _ in range(_EXACT_ROUNDS):
            residual, means = sides * one - matrix @ x, np.zeros(columns.max() + 1, dtype=object)
            np.add.at(means, columns, (sizes * x)[1:] // max(sizes[0], 1))
            values = (x - np.append(-means.sum(), means[columns])) * (rounding.sizes > 0)
            places = values * rounding.scale + int(_OFFSET * one)
            reach = (abs(residual).sum() // int(self._ridge) + 2) * len(x) * rounding.scale
            if ((places - reach) // one == (places + reach) // one).all():
                break
            x += np.array([int(each) for each in inverse @ residual.astype(float)], dtype=object)
        points: Ints = (places // one).astype(np.int64)
        return points

    def _invert(self) -> None:
        self._inverse: Any = np.linalg.inv(self.matrix).astype(np.float32)


@kernel
def _solve(
    matrix: Floats,
    sides: Floats,
    ridge: float,
    inverse: Floats,
    x: Floats,
    scale: int,
    column_of: Ints,
    sizes: Ints,
    points: Ints,
) -> bool:
    residual, direction, last = sides - _times(matrix, x), np.zeros(len(x)), 1.0
    for _ in range(_STEPS):
        room = _round(x, scale, column_of, sizes, points) * ridge
        if math.sqrt((residual * residual).sum()) < min(room, 1.0):
            # The running residual drifts, so the proof takes an exact one.
            residual = _exact_residual(matrix, sides, x)
            if math.sqrt((residual * residual).sum()) < room:
                return True
        turned = _times(inverse, residual.astype(np.float32)).astype(np.float64)
        along = (residual * turned).sum()
        if not along > 0:
            break
        direction, last = turned + along / last * direction, along
        change = _times(matrix, direction)
        length = along / (direction * change).sum()
        x += length * direction
        residual -= length * change
    return False


@kernel
def _round(x: Floats, scale: int, column_of: Ints, sizes: Ints, points: Ints) -> float:
    # Fills in the points, and says how far x could move without changing any.
    means, room = np.zeros(column_of.max() + 1), 0.5
    for bin_id in range(1, len(x)):
        means[column_of[bin_id]] += x[bin_id] * sizes[bin_id] / max(sizes[0], 1)
    for bin_id in range(len(x)):
        value = x[bin_id] - means[column_of[bin_id]] if bin_id else x[0] + means.sum()
        place = (value * scale if sizes[bin_id] else 0.0) + _OFFSET
        points[bin_id] = math.floor(place)
        room = min(room, place - points[bin_id], points[bin_id] + 1 - place)
    # Each value is x times a vector no longer than this root. 1e-8 covers the floats above.
    return (room - 1e-8) / scale / math.sqrt(len(means) + 1)


@kernel
def _times(matrix: Floats, x: Floats) -> Floats:
    # The matrix is symmetric, and adding up its rows vectorises where dot products would not.
    product = np.zeros_like(x)
    for row in range(len(x)):
        line, factor = matrix[row], x[row]
        for at in range(len(x)):
            product[at] += factor * line[at]
    return product


@kernel
def _exact_residual(matrix: Floats, sides: Floats, x: Floats) -> Floats:
    # Of x in fixed point. The sums wrap around, but the result is known to be small, so is right.
    fixed = np.rint(x * 2.0**_BITS).astype(np.int64).view(np.uint64)
    residual = sides.astype(np.int64).view(np.uint64) << np.uint64(_BITS)
    for row in range(len(x)):
        line, factor = matrix[row], fixed[row]
        for at in range(len(x)):
            residual[at] -= factor * np.uint64(np.int64(line[at]))
    return residual.view(np.int64) / 2.0**_BITS
