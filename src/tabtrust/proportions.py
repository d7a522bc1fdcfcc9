"""Comparing two proportions. Counts may be fractional unless a function says otherwise."""

import math
from statistics import NormalDist

import numpy as np

from tabtrust.arrays import Floats


def critical_value(tail: float) -> float:
    """The normal deviate that is exceeded with probability `tail`."""
    return -NormalDist().inv_cdf(tail)


def chi_square_tail(statistic: float, freedom: int) -> float:
    """The chance of a chi-square above `statistic`, by the finite series for whole `freedom`."""
    if statistic <= 0:
        return 1.0
    half = statistic / 2
    powers = (step + freedom % 2 / 2 for step in range(freedom // 2))
    terms = (math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(math.fsum(terms) + freedom % 2 * math.erfc(math.sqrt(half)), 1.0)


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
        low, high = -30.0, 30.0
        for _ in range(45):
            middle = (low + high) / 2
            above = ratio_score(hits, size, base_hits, base, math.exp(middle)) > score
            low, high = (middle, high) if above else (low, middle)
        return math.exp(low)

    return crossing(z) if hits else 0.0, crossing(-z) if base_hits else math.inf


def fisher_greater(hits: int, size: int, base_hits: int, base: int) -> float:
    """Fisher's exact p-value for the first proportion being the greater."""
    least, chances = _hypergeometric(size, base, hits + base_hits)
    return min(float(chances[hits - least :].sum()), 1.0)


def _hypergeometric(size: int, base: int, total: int) -> tuple[int, Floats]:
    """The fewest of `total` hits that can fall in the first group, and the chances from there."""
    least = max(0, total - base)
    hits = np.arange(least, min(size, total), dtype=np.float64)
    steps = (size - hits) * (total - hits) / ((hits + 1) * (base - total + hits + 1))
    logs = np.append(0, np.log(steps).cumsum())
    chances = np.exp(logs - logs.max())
    return least, chances / chances.sum()
