"""Drawing one step so that some tables come out closer to their expectation than by chance.

Each cell's surplus over its expectation is kept, and the next draw is tilted towards the options
that have fallen behind. The tilt is an odd function of the surplus, so it cancels on average. An
exponential one would not: it would fill the cells that the model holds to be all but empty.
"""

import math
from collections.abc import Sequence

import numpy as np

from tabtrust.aggregates.domain import Marginal
from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.graphical.steps import Options, Singles, Step
from tabtrust.kernels import kernel

_TILT = 4.0
"""How strongly a surplus of one row lowers a chance. The error is flat from 2 to 10."""
_MIN_TILTED_ROWS = 1.5
"""A value expected in fewer rows keeps its chance, since it would be behind until first drawn."""
_MIN_TILTED_CHANCE = 1e-3
"""A choice of two that is more one-sided adds too little error to be worth the time."""


class Balancer:
    """Draws a step for so many `rows`, batch by batch, keeping the surpluses in `tables`.

    Each table is the step's own axis by the axes given. With no table the rows are independent.
    """

    def __init__(self, step: Step, tables: Sequence[Marginal], rows: int):
        self._column, self._members = step.column, step.members
        ends = np.cumsum([0, *map(step.domain.cells, tables)])
        self._offsets = ends[:-1].astype(np.uint32)
        self._surpluses = np.zeros((ends[-1], step.order.size), dtype=np.float32)
        self._tilted = rows * step.weights.sum(axis=0) >= _MIN_TILTED_ROWS

    def draw(self, codes: Codes, options: Options, cells: Ints, rng: np.random.Generator) -> None:
        """Refine `codes` in place. `cells` has the batch's cell in each table."""
        picks = np.empty(options.rows.size, dtype=np.int64)
        tilt = _TILT / np.sqrt(max(self._offsets.size, 1))
        balance = (cells, self._offsets, self._surpluses, self._tilted, tilt)
        uniforms = rng.random(picks.size)
        _pick(options.chances, options.starts, options.firsts, *balance, uniforms, picks)
        codes[self._column, options.rows] = self._members[picks]


@kernel
def _pick(
    chances: Singles,
    starts: Ints,
    firsts: Ints,
    cells: Ints,
    offsets: Ints,
    surpluses: Singles,
    tilted: Flags,
    tilt: float,
    uniforms: Floats,
    picks: Ints,
) -> None:
    tables = offsets.size
    ahead, odds = np.empty(tilted.size, dtype=np.float32), np.empty(tilted.size)
    for row in range(firsts.size):
        first, number = np.uint64(firsts[row]), np.uint64(starts[row + 1] - starts[row])
        start = np.uint64(starts[row])
        if number == 2:
            # The commonest case. The second option's surplus is minus the first's, and is not kept.
            chance, other = chances[start], chances[start + np.uint64(1)]
            room = min(chance, other)
            if room < _MIN_TILTED_CHANCE or not (tilted[first] and tilted[first + np.uint64(1)]):
                picks[row] = firsts[row] + (uniforms[row] * (chance + other) >= chance)
                continue
            surplus = np.float32(0)
            for table in range(tables):
                surplus += surpluses[offsets[table] + cells[table, row], first]
            is_first = uniforms[row] < chance - room * _squashed(2 * (1 - room) * tilt * surplus)
            picks[row], change = firsts[row] + 1 - is_first, np.float32(is_first) - chance
            for table in range(tables):
                surpluses[offsets[table] + cells[table, row], first] += change
            continue

        for option in range(number):
            ahead[option] = 0
        for table in range(tables):
            cell = offsets[table] + cells[table, row]
            for option in range(number):
                ahead[option] += surpluses[cell, first + option]
        mass = mean = moved = 0.0
        for option in range(number):
            odds[option] = chances[start + option] * tilted[first + option]
            mass += odds[option]
            mean += odds[option] * ahead[option]
        mean /= max(mass, 1e-300)
        for option in range(number):
            odds[option] *= 1 - _squashed(tilt * (ahead[option] - mean))
        for option in range(number):
            moved += odds[option]
        scale, running = mass / max(moved, 1e-300), 0.0
        for option in range(number):
            running += odds[option] * scale if tilted[first + option] else chances[start + option]
            odds[option] = running
        point, pick = (1.0 - uniforms[row]) * running, np.uint64(0)
        for option in range(number):
            pick += np.uint64(odds[option] < point)
        picks[row] = first + pick
        for option in range(number):
            ahead[option] = np.float32(option == pick) - chances[start + option]
        for table in range(tables):
            cell = offsets[table] + cells[table, row]
            for option in range(number):
                surpluses[cell, first + option] += ahead[option]


@kernel
def _squashed(value: float) -> float:
    """An odd function that rises from -1 to 1."""
    return value / math.sqrt(1 + value * value)
