"""Names for the kinds of array that cross module boundaries, and a few functions of them."""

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


def expit(logits: Floats) -> Floats:
    """The chances that have these log odds."""
    chances: Floats = 1 / (1 + np.exp(-logits.clip(-700, 700)))
    return chances


def log_odds(scores: Floats, most: float = 36.0) -> Floats:
    """Scores of 0 and 1 get log odds of `most` in size."""
    with np.errstate(divide="ignore"):
        logits: Floats = (np.log(scores) - np.log1p(-scores)).clip(-most, most)
    return logits


def bin_cuts(width: float) -> Floats:
    """Where each bin of probabilities but the first starts, rounded so that 0.3 is 0.3."""
    cuts = (np.arange(1, np.ceil(1 / width) + 1) * width).round(12)
    return cuts[cuts < 1]


def score_bins(scores: Floats, width: float) -> Ints:
    """Each probability's bin. The last includes 1."""
    return np.searchsorted(bin_cuts(width), scores, side="right")
