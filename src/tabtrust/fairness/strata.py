"""Comparing like with like: Mantel and Haenszel's (1959) test across jobs, sites or periods."""

import math
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.group_stats import SQUARES, WEIGHT
from tabtrust.aggregates.proportions import Estimate, chi_square_tail, log_normal
from tabtrust.arrays import Floats


@dataclass(frozen=True)
class Test:
    """A chi-square statistic."""

    statistic: float
    p_value: float

    @classmethod
    def of(cls, statistic: float, df: int = 1) -> "Test":
        """With its p-value."""
        return cls(float(statistic), chi_square_tail(float(statistic), df))


@dataclass(frozen=True)
class Stratified:
    """A group against the reference, in the `strata` that have both.

    It has the lower rate in `behind` of them. `mantel_haenszel` has the continuity correction.
    Breslow and Day's test asks whether the odds ratio differs between strata.
    """

    strata: int
    behind: int
    ratio: Estimate
    odds_ratio: Estimate
    mantel_haenszel: Test
    mantel_haenszel_uncorrected: Test
    breslow_day: Test | None
    breslow_day_tarone: Test | None

    @classmethod
    def of(cls, sums: Floats) -> "Stratified | None":
        """`sums` are those of `GroupStats`, shaped (group or reference, stratum, outcome, sum)."""
        shared = np.flatnonzero((sums[..., WEIGHT].sum(axis=2) > 0).all(axis=0))
        if not shared.size:
            return None
        weights, squares = (sums[:, shared][..., each] for each in (WEIGHT, SQUARES))
        # Weights set the rates within a stratum, which then counts by its effective size.
        counts = weights * (weights.sum(axis=2) / squares.sum(axis=2))[:, :, None]
        rates = weights[:, :, 0] / weights.sum(axis=2)
        return cls(
            shared.size,
            int((rates[0] < rates[1]).sum()),
            log_normal(*_common_ratio(counts)),
            log_normal(*_common_odds(counts)),
            *_mantel_haenszel(counts),
            *_breslow_day(counts),
        )


def _cells(counts: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    return counts[0, :, 0], counts[0, :, 1], counts[1, :, 0], counts[1, :, 1]


def _common_odds(counts: Floats) -> tuple[float, float]:
    """With the variance of its logarithm by Robins, Breslow and Greenland (1986)."""
    a, b, c, d = _cells(counts)
    n = a + b + c + d
    r, s, p = a * d / n, b * c / n, (a + d) / n
    top, bottom = float(r.sum()), float(s.sum())
    if not top or not bottom:
        return (0.0 if bottom else math.inf if top else math.nan), math.nan
    mixed = (p @ s + (1 - p) @ r) / (top * bottom)
    return top / bottom, float(p @ r / top**2 + mixed + (1 - p) @ s / bottom**2) / 2


def _common_ratio(counts: Floats) -> tuple[float, float]:
    """With the variance of its logarithm by Greenland and Robins (1985)."""
    a, b, c, d = _cells(counts)
    own, base = a + b, c + d
    n = own + base
    top, bottom = float((a * base / n).sum()), float((c * own / n).sum())
    if not top or not bottom:
        return (0.0 if bottom else math.nan), math.nan
    spread = float(((own * base * (a + c) - a * c * n) / n**2).sum())
    return top / bottom, max(spread, 0) / (top * bottom)


def _mantel_haenszel(counts: Floats) -> tuple[Test, Test]:
    a, b, c, d = _cells(counts)
    n = a + b + c + d
    gap = abs(float((a - (a + b) * (a + c) / n).sum()))
    variance = float(((a + b) * (c + d) * (a + c) * (b + d) / (n**2 * (n - 1))).sum()) or math.inf
    return Test.of(max(gap - 0.5, 0) ** 2 / variance), Test.of(gap**2 / variance)


def _breslow_day(counts: Floats) -> tuple[Test | None, Test | None]:
    """A stratum in which all or none were selected says nothing, and is left out."""
    a, b, c, d = _cells(counts[:, (counts.sum(axis=0) > 0).all(axis=1)])
    odds = _common_odds(counts)[0]
    if len(a) < 2 or not 0 < odds < math.inf:
        return None, None
    linear, constant = d - a + odds * (2 * a + b + c), odds * (a + b) * (a + c)
    # The root of the quadratic for the expected count, in the form that holds at odds of 1.
    expected = 2 * constant / (linear + np.sqrt(linear**2 + 4 * (1 - odds) * constant))
    gap = a - expected
    variance = 1 / (1 / expected + 1 / (b + gap) + 1 / (c + gap) + 1 / (d - gap))
    statistic, df = (gap**2 / variance).sum(), len(a) - 1
    return Test.of(statistic, df), Test.of(statistic - gap.sum() ** 2 / variance.sum(), df)
