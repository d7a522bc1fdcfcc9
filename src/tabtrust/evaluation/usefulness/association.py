"""How strongly pairs of columns go together: Cramer's V, with Bergsma's (2013) correction."""

from collections.abc import Sequence

import numpy as np

from tabtrust.aggregates.counts import count_in_batches
from tabtrust.aggregates.domain import Marginal
from tabtrust.arrays import Floats, Ints
from tabtrust.evaluation.usefulness.samples import Samples
from tabtrust.kernels import kernel

CUTS = (0.1, 0.3, 0.5)
"""Cohen's conventional small, medium and large effects."""
LEVELS = ("none", "weak", "moderate", "strong")
MOST_LABELS = 100
"""The commonest texts of a column that are told apart. It is a heuristic, like the next."""
MOST_PAIRS = 20_000
"""All pairs of 200 columns. A wider table is judged on some of its pairs, to bound the time."""


def cramers_v(samples: Samples, pairs: Sequence[Marginal]) -> Floats:
    """For each table and pair. It is 0 where a column has a single value."""
    strengths = np.zeros((len(samples.tables), len(pairs)))
    shapes = np.array([samples.domain.shape(pair) for pair in pairs])
    for part, starts, counts in count_in_batches(samples.domain, samples.tables, pairs):
        for table, out in zip(counts, strengths, strict=True):
            _cramers_v(table, starts, shapes[part], out[part])
    return strengths


def levels(strengths: Floats) -> Ints:
    """Positions in `LEVELS`. A cut belongs to the level above it."""
    return np.searchsorted(CUTS, strengths, side="right")


@kernel
def _cramers_v(counts: Ints, starts: Ints, shapes: Ints, out: Floats) -> None:
    for pair in range(len(starts)):
        height, width = shapes[pair]
        by_row, by_column = np.zeros(height), np.zeros(width)
        for cell in range(height * width):
            by_row[cell // width] += counts[starts[pair] + cell]
            by_column[cell % width] += counts[starts[pair] + cell]
        phi_squared, total, rows, columns = -1.0, 0.0, -1, -1
        for row in range(height):
            total += by_row[row]
            rows += by_row[row] > 0
            for column in range(width):
                count = float(counts[starts[pair] + row * width + column])
                if count:
                    phi_squared += count * count / (by_row[row] * by_column[column])
        for column in range(width):
            columns += by_column[column] > 0
        # `rows` and `columns` are one less than the values in use.
        room = min(rows - rows**2 / (total - 1), columns - columns**2 / (total - 1))
        if total > 1 and room > 0:
            out[pair] = min(max(phi_squared - rows * columns / (total - 1), 0.0) / room, 1.0) ** 0.5
