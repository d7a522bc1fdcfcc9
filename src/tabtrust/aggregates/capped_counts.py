"""Counting rows so that no person adds more than a set length to a table.

A person's own counts are a vector. One that is longer than the cap is scaled down to it, so no row
is dropped, and k rows that spread over k cells take only the root of k of the cap.
"""

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.kernels import kernel


def lengths(cells: Ints, persons: Ints, counted: Flags) -> Floats:
    """For each row, the Euclidean length of its person's counts in the `counted` cells.

    The `persons` are sorted.
    """
    found = np.empty(cells.size)
    _lengths(cells, persons, counted, np.zeros(counted.size, dtype=np.int64), found)
    return found


def capped_counts(cells: Ints, persons: Ints, counted: Flags, cap: int, one: int) -> Ints:
    """The `counted` cells in units of 1 / `one`. A person adds a length of at most `cap` units.

    Weights are rounded down, by more than a square root's error, so the bound is exact.
    """
    weights = np.floor(cap / lengths(cells, persons, counted).clip(min=1) * (1 - 1e-12))
    return np.bincount(cells, weights.clip(max=one), counted.size).astype(np.int64)[counted]


@kernel
def _lengths(cells: Ints, persons: Ints, counted: Flags, scratch: Ints, found: Floats) -> None:
    start = 0
    while start < cells.size:
        stop, squares = start, 0
        while stop < cells.size and persons[stop] == persons[start]:
            squares += counted[cells[stop]] * (2 * scratch[cells[stop]] + 1)
            scratch[cells[stop]] += 1
            stop += 1
        length = np.sqrt(squares)
        for row in range(start, stop):
            scratch[cells[row]], found[row] = 0, length
        start = stop
