"""Names for the kinds of array that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

Codes = NDArray[np.uint16]
"""Coded rows, shaped (columns, rows) so that each column is contiguous."""
