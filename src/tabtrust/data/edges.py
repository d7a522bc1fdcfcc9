"""Strategies for where to cut numbers."""

import math

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.coding import Coded

_RANGES = 10


def round_edges(column: Coded, people: Floats, smallest: int, most: int) -> Floats:
    """Where each range but the first starts. Up to `most` numbers keep a range each."""
    held = np.flatnonzero(people[: len(column.numbers)])
    values, people = column.numbers[held], people[held]
    total, cumulative = people.sum(), people.cumsum()
    if len(values) <= most:
        shown = np.flatnonzero(people >= smallest)
        if people[shown].sum() >= 0.9 * total:
            return values[shown[1:]]
    spikes = people >= max(total / 8, smallest)
    rest = people[~spikes]
    cuts = _spread(
        values[~spikes], rest, int(min(_RANGES, rest.sum() // (2 * smallest))), column.dates
    )
    for spike in np.flatnonzero(spikes):
        cuts.append(values[spike])
        if spike + 1 < len(values):
            beyond = min(values[spike + 1], values[spike] + 1)
            cuts.append(roundest(values[spike], beyond, column.dates))
    # A range of too few people joins its neighbour.
    kept, before, running = [], 0.0, np.append(0, cumulative)
    for cut in sorted({cut for cut in cuts if not math.isnan(cut)}):
        below = running[np.searchsorted(values, cut)]
        if min(below - before, total - below) >= smallest:
            kept.append(cut)
            before = below
    return np.array(kept)


def _spread(values: Floats, people: Floats, ranges: int, dates: bool) -> list[float]:
    """Round cuts: evenly spaced, or near the quantiles if the values are too skewed for that."""
    if ranges < 2:
        return []
    cumulative = people.cumsum()

    def quantile(share: float) -> float:
        return float(values[np.searchsorted(cumulative, cumulative[-1] * share)])

    low, high = quantile(0.02), quantile(0.98)
    rough = (high - low) / ranges
    if (
        not dates
        and max(1e-9 * abs(high), 1e-300) < rough < quantile(0.75) / 2 - quantile(0.25) / 2
    ):
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * each for each in (1, 2, 5, 10, 20) if power * each >= rough)
        step = max(step, 1) if (values == np.floor(values)).all() else step
        multiples = range(math.floor(low / step) + 1, math.floor(high / step) + 1)
        return [float(f"{each * step:.14g}") for each in multiples]
    windows = (
        (quantile((at - 0.4) / ranges), quantile((at + 0.4) / ranges)) for at in range(1, ranges)
    )
    return [roundest(low, high, dates) for low, high in windows if low < high]


def roundest(low: float, high: float, dates: bool) -> float:
    """The roundest number above `low` and up to `high`; NaN for dates within one day."""
    if dates:
        day = np.datetime64(math.floor(high), "D")
        starts = (day.astype(f"datetime64[{unit}]").astype("datetime64[D]") for unit in "YMD")
        days = (float(start.astype(np.int64)) for start in starts)
        return next((each for each in days if each > low), math.nan)
    if low < 0 <= high:
        return 0.0
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(top, top - 12, -1):
        for multiple in (10, 5, 1):
            unit = multiple * 10.0**power
            cut = float(f"{round((low / 2 + high / 2) / unit) * unit:.14g}") if unit else math.nan
            if low < cut <= high or low < (cut := float(f"{cut + unit:.14g}")) <= high:
                return cut
    return math.nan
