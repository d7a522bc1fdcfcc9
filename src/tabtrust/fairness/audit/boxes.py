"""The search's two loops: adding rows into tables, and finding a table's strongest box.

A cell holds the sums of residuals, of their variances and of people, and one unused number.
"""

import numpy as np

from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.kernels import kernel

_BLOCK_ROWS = 512
"""The rows that go into all tables together, so that their values stay in the cache."""


@kernel
def add_rows(
    codes: Codes, one: int, other: int, thirds: Ints, starts: Ints, values: Floats, tables: Floats
) -> None:
    """Into `tables[one, other, starts[i] + third i]`, a block of rows at a time."""
    first, second, width, length = codes[one], codes[other], tables.shape[1], tables.shape[2]
    flat, base = tables.reshape(-1), np.empty(_BLOCK_ROWS, dtype=np.int64)
    for start in range(0, first.size, base.size):
        stop = min(start + base.size, first.size)
        own, their, block = first[start:stop], second[start:stop], values[start:stop]
        for row in range(own.size):
            base[row] = (own[row] * width + their[row]) * length
        for at in range(thirds.size):
            third, offset = codes[thirds[at], start:stop], starts[at]
            for row in range(third.size):
                cell = np.uint64(4 * (base[row] + offset + third[row]))
                residual, variance, people = block[row, 0], block[row, 1], block[row, 2]
                flat[cell] += residual
                flat[cell + np.uint64(1)] += variance
                flat[cell + np.uint64(2)] += people


@kernel
def best_box(
    table: Floats,
    spans: tuple[Ints, ...],
    costs: tuple[Floats, ...],
    smallest: int,
    slope: float,
    floor: float,
    both_sides: bool,
) -> tuple[float, int, int, int]:
    """The best score above `floor`, and its span on each side, or -1. The table is used up.

    Unless `both_sides` count, only a negative sum of residuals scores.
    """
    (spans_a, spans_b, spans_c), (costs_a, costs_b, costs_c) = spans, costs
    height, width, depth = table.shape[:3]
    sums = table.reshape(height, width * depth * 4)
    for a in range(1, height):
        for cell in range(sums.shape[1]):
            sums[a, cell] += sums[a - 1, cell]
    plane, line = np.zeros((width + 1, depth * 4)), np.zeros((depth + 1, 3))
    best, cheapest = (floor, -1, -1, -1), costs_c.min()
    for a in range(len(spans_a)):
        top, bottom = spans_a[a, 1] - 1, spans_a[a, 0] - 1
        for b in range(width):
            for cell in range(depth * 4):
                at = b * depth * 4 + cell
                own = sums[top, at] - sums[bottom, at] if bottom >= 0 else sums[top, at]
                plane[b + 1, cell] = plane[b, cell] + own
        for b in range(len(spans_b)):
            upper, lower, cost = plane[spans_b[b, 1]], plane[spans_b[b, 0]], costs_a[a] + costs_b[b]
            # No run of cells can score more than all the cells of one sign, each on its own.
            above = below = 0.0
            for c in range(depth):
                residual = upper[4 * c] - lower[4 * c]
                variance = upper[4 * c + 1] - lower[4 * c + 1]
                spread = 2 * (variance + slope * abs(residual)) + 1e-9 * slope * slope
                term = residual * residual / spread
                above, below = above + term * (residual > 0), below + term * (residual < 0)
            if max(above * both_sides, below) - cost - cheapest <= best[0]:
                continue
            for c in range(depth):
                for which in range(3):
                    line[c + 1, which] = (
                        line[c, which] + upper[4 * c + which] - lower[4 * c + which]
                    )
            for c in range(len(spans_c)):
                start, stop = spans_c[c]
                if line[stop, 2] - line[start, 2] >= smallest:
                    residual = line[stop, 0] - line[start, 0]
                    variance = line[stop, 1] - line[start, 1]
                    bernstein = residual * residual / (2 * (variance + slope * abs(residual)))
                    score = bernstein - cost - costs_c[c]
                    if score > best[0] + 1e-9 and (both_sides or residual < 0):
                        best = (score, a, b, c)
    return best
