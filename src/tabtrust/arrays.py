"""Names for the kinds of array that cross module boundaries, and a typed `bincount`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

Codes = NDArray[np.uint16]
"""Coded rows, shaped (columns, rows) so that each column is contiguous."""


def sums_by(groups: Ints, values: Floats, size: int = 0) -> Floats:
    """The sum of the `values` in each group, for at least `size` groups."""
    return np.bincount(groups, values, size).astype(np.float64, copy=False)
