"""Which rows are one person's, and how many people a cell holds."""

import numpy as np

from tabtrust.arrays import Ints

SMALLEST_CELL = 11
"""By default, nothing that is read from real rows is shown for fewer people than this."""


def head_count(cells: Ints, size: int, persons: Ints | None) -> Ints:
    """The people in each of `size` cells. Without `persons`, each row is one."""
    if persons is not None:
        cells = np.unique(persons.astype(np.int64) * size + cells) % size
    return np.bincount(cells, minlength=size)
