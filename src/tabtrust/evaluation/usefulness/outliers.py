"""Which amounts are too far from the rest to train or test a model on.

R² sums squares, so one mistyped amount or one code such as 999999999 would decide it alone.
"""

import numpy as np

from tabtrust.arrays import Flags, Floats

# These are heuristics.
_TAIL_SHARE, _TAIL_VALUES = 0.01, 5
"""The distinct values at each end that do not count towards the usual range: 1%, or 5 if more."""
_MAX_OUTLIER_SHARE = 0.05
"""The most rows at each end that can be outliers. An amount in more rows is no accident."""
_MIN_EXCLUDED = 3
"""The outliers of a release that are put down to accident, whatever the real table holds."""


def fences(real: Floats) -> tuple[float, float]:
    """The usual range, with its own length added at each end. Amounts outside are outliers.

    The range is that of the distinct values, so that a code counts once however many rows have it,
    and a column that is nearly all zero keeps its other amounts.
    """
    values = np.unique(real)
    tail = min(max(int(_TAIL_SHARE * len(values)), _TAIL_VALUES), len(values) // 4)
    low = min(values[tail], np.quantile(real, _MAX_OUTLIER_SHARE, method="higher"))
    high = max(values[-1 - tail], np.quantile(real, 1 - _MAX_OUTLIER_SHARE, method="lower"))
    return _widened(low, high)


def outside(amounts: Floats, bounds: tuple[float, float]) -> Flags:
    """An unknown amount is not outside."""
    return (amounts < bounds[0]) | (amounts > bounds[1])


def excluded(released: Floats, real: Floats, bounds: tuple[float, float]) -> Flags:
    """The outliers of a release that do not count against it. Its model trains on all the others.

    They are the few furthest, and those of a size that the real table has too, up to twice its
    share. So a release that invents many wild amounts gets the poor score that its user would.
    """
    far = np.flatnonzero(outside(released, bounds))
    far = far[np.argsort(-abs(released[far] - released[far].clip(*bounds)), kind="stable")]
    furthest, others = far[:_MIN_EXCLUDED], far[_MIN_EXCLUDED:]
    alike = others[~outside(released[others], _widened(real.min(), real.max()))]
    allowed = int(2 * outside(real, bounds).mean() * len(released))
    flags = np.zeros(len(released), dtype=np.bool_)
    flags[furthest] = flags[alike[:allowed]] = True
    return flags


def _widened(low: float, high: float) -> tuple[float, float]:
    length = float(high) - float(low)
    return float(low) - length, float(high) + length
