"""Real numbers as integers, so that a sensitivity is exact and integer noise can be added."""

import numpy as np

from tabtrust.arrays import Floats, Ints

ONE = 1024
"""The integer that stands for 1. Rounding to it errs by under a two-thousandth of a row."""


def to_fixed(values: Floats) -> Ints:
    """The nearest multiples of 1/ONE, times ONE."""
    return np.rint(values * ONE).astype(np.int64)
