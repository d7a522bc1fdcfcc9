"""Whether a figure rises or falls over the periods by more than chance would move it."""

import math
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.proportions import normal_tail
from tabtrust.arrays import Floats, Ints

FEWEST_PERIODS = 3


@dataclass(frozen=True)
class Trend:
    """A straight line, which runs from `start` in the first period to `end` in the last.

    `slope` is for one period, and `p_value` is two-sided.
    """

    start: float
    end: float
    slope: float
    p_value: float

    @classmethod
    def of(cls, times: Floats | Ints, values: Floats, variances: Floats) -> "Trend | None":
        """By weighted least squares, which for rates is the test of Cochran and Armitage.

        Where the periods scatter about the line by more than their `variances` explain, the error
        is widened to match (Thompson and Sharp 1999). So one odd month is no trend.
        """
        if len(times) < FEWEST_PERIODS or not (variances > 0).all():
            return None
        weights = 1 / variances
        since, level = (
            times - np.average(times, weights=weights),
            np.average(values, weights=weights),
        )
        information = float(weights @ since**2)
        slope = float(weights @ (since * values)) / information
        fitted = level + slope * since
        dispersion = max(float(weights @ (values - fitted) ** 2) / (len(times) - 2), 1.0)
        z = slope * math.sqrt(information / dispersion)
        return cls(float(fitted[0]), float(fitted[-1]), slope, 2 * normal_tail(abs(z)))
