"""Comparing two proportions. Counts may be fractional unless a function says otherwise.

The tests and tails are written here, and checked against scipy's. Importing scipy.stats would
double the time of `impact` on a small table, and scipy.special would add a quarter.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from tabtrust.arrays import Floats


@dataclass(frozen=True)
class Estimate:
    """A figure with its interval. All three are NaN where it is not defined."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def __iter__(self) -> Iterator[float]:
        return iter((self.value, self.low, self.high))

    @property
    def defined(self) -> bool:
        """Whether there is a figure."""
        return not math.isnan(self.value)

    def taken_from(self, whole: float) -> "Estimate":
        """The `whole` less this figure."""
        return Estimate(whole - self.value, whole - self.high, whole - self.low)


LEVEL = 0.05
"""The significance level of a test, and the share of intervals that may miss."""
Z95 = 1.959963984540054
_MAX_LOG_RATIO, _BISECTIONS = 30.0, 45
"""An interval's end is sought from 1e-13 to 1e13, and found to about 12 digits."""
_TIE_TOLERANCE = 1e-7
"""Tables whose chances differ by less than this share are equally likely, but for rounding."""


def normal_tail(z: float) -> float:
    """The chance of a normal deviate above `z`."""
    return math.erfc(z / math.sqrt(2)) / 2


def effective_size(hits: float, misses: float, hit_squares: float, miss_squares: float) -> float:
    """How many unweighted people would give a proportion as exactly, from sums of weights."""
    total = hits + misses
    if not hits or not misses:
        return total**2 / (hit_squares + miss_squares) if total else 0.0
    return total**2 / (hit_squares * (misses / hits) + miss_squares * (hits / misses))


def wilson(rate: float, size: float, z: float = Z95) -> Estimate:
    """A proportion of `size` people, with Wilson's score interval."""
    if not size:
        return Estimate()
    shrinkage = z * z / size
    middle = (rate + shrinkage / 2) / (1 + shrinkage)
    margin = math.sqrt(shrinkage * max(rate * (1 - rate), 0) + shrinkage**2 / 4) / (1 + shrinkage)
    low = middle - margin if rate > 0 else 0.0
    return Estimate(rate, low, middle + margin if rate < 1 else 1.0)


def difference_of(own: Estimate, base: Estimate) -> Estimate:
    """One proportion less another, with Newcombe's (1998) interval from their Wilson intervals."""
    gap = own.value - base.value
    below = math.hypot(own.value - own.low, base.high - base.value)
    above = math.hypot(own.high - own.value, base.value - base.low)
    return Estimate(gap, gap - below, gap + above)


def log_normal(value: float, log_variance: float) -> Estimate:
    """A ratio whose logarithm has this variance. If that is NaN, there is no interval."""
    factor = math.exp(min(Z95 * math.sqrt(log_variance), 700)) if log_variance >= 0 else math.nan
    return Estimate(value, value / factor, value * factor)


def critical_value(tail: float) -> float:
    """The normal deviate that is exceeded with probability `tail`."""
    return -NormalDist().inv_cdf(tail)


def chi_square_tail(statistic: float, df: int) -> float:
    """The chance of a chi-square above `statistic`, with `df` degrees of freedom, by its series."""
    if statistic <= 0:
        return 1.0
    half = statistic / 2
    powers = (step + df % 2 / 2 for step in range(df // 2))
    terms = (math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(math.fsum(terms) + df % 2 * math.erfc(math.sqrt(half)), 1.0)


def ratio_score(hits: float, size: float, base_hits: float, base: float, ratio: float) -> float:
    """The score statistic for a ratio of proportions (Koopman 1984). At 1 it is the pooled z."""
    total = hits + base_hits
    linear = size * ratio + hits + base + base_hits * ratio
    root = math.sqrt(max(linear**2 - 4 * (size + base) * ratio * total, 0))
    # The base rate that is likeliest given the ratio, in the form that does not cancel.
    rate = 2 * total / (linear + root)
    variance = ratio * rate * ((1 - ratio * rate) / size + ratio * (1 - rate) / base)
    return (hits / size - ratio * base_hits / base) / math.sqrt(max(variance, 1e-300))


def ratio_interval(
    hits: float, size: float, base_hits: float, base: float, z: float
) -> tuple[float, float]:
    """The ratios that the score test does not reject. It holds with few hits, or none."""

    def crossing(score: float) -> float:
        low, high = -_MAX_LOG_RATIO, _MAX_LOG_RATIO
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            above = ratio_score(hits, size, base_hits, base, math.exp(middle)) > score
            low, high = (middle, high) if above else (low, middle)
        return math.exp(low)

    return crossing(z) if hits else 0.0, crossing(-z) if base_hits else math.inf


def fieller_interval(
    top: float, bottom: float, top_variance: float, variance: float, covariance: float, z: float
) -> tuple[float, float]:
    """Fieller's interval for the quotient of two normal figures whose means are not negative.

    `variance` is the bottom's. If that figure could be 0, there is no upper end.
    """
    square, constant = bottom**2 - z * z * variance, top**2 - z * z * top_variance
    middle = top * bottom - z * z * covariance
    root = middle + math.sqrt(max(middle**2 - square * constant, 0))
    low = constant / root if min(top, constant, root) > 0 else 0.0
    return low, max(root / square, 0.0) if min(square, bottom) > 0 else math.inf


def fisher_greater(hits: int, size: int, base_hits: int, base: int) -> float:
    """Fisher's exact p-value for the first proportion being the greater."""
    least, chances = _hypergeometric(size, base, hits + base_hits)
    return min(float(chances[max(hits - least, 0) :].sum()), 1.0)


def fisher_two_sided(hits: int, size: int, base_hits: int, base: int) -> float:
    """The chance of all tables that are no likelier than this one."""
    least, chances = _hypergeometric(size, base, hits + base_hits)
    if not least <= hits < least + len(chances):
        return 0.0
    return min(float(chances[chances <= chances[hits - least] * (1 + _TIE_TOLERANCE)].sum()), 1.0)


def _hypergeometric(size: int, base: int, total: int) -> tuple[int, Floats]:
    """The fewest of `total` hits worth reckoning in the first group, and the chances from there."""
    mean = size * total / max(size + base, 1)
    # Further out the chances are below 1e-300, and counts may run to billions.
    reach = 40 * math.sqrt(mean) + 500
    least = max(0, total - base, math.floor(mean - reach))
    hits = np.arange(least, min(size, total, math.ceil(mean + reach)), dtype=np.float64)
    steps = (size - hits) * (total - hits) / ((hits + 1) * (base - total + hits + 1))
    logs = np.append(0, np.log(steps).cumsum())
    chances = np.exp(logs - logs.max())
    return least, chances / chances.sum()
