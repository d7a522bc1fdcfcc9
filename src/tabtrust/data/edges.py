"""Strategies for where to cut a column's numbers or dates. None of them is private.

Each takes the column, with the rows or the people that have each of its values, and gives edges in
ascending order. An edge is the least number of its range, and the first range has none.
"""

import math
from itertools import pairwise

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.coding import Coded

MOSTLY = 0.9
"""Numbers are a few levels, such as grades, if those hold this share. Chosen by hand."""

# The rest are chosen by hand too, for ranges that read well in a table or on a form.
_MOST_ROUND_RANGES = 10
# A value with this share of a column is a spike, such as 0 among amounts, and is set apart.
_SPIKE_SHARE = 1 / 8
# Evenly spaced edges leave out this share at each end, so that no outlier sets their step.
_TAIL_SHARE = 0.02
# How far an edge may move from its quantile to be round, as a share of one range's rows.
_MOST_SHIFT = 0.4
# Beside a large spike, the other values are still cut no finer than this share of all rows.
_NARROWEST_SHARE = 1 / 600


def quantile_ends(counts: Ints | Floats, ranges: int) -> Ints:
    """The position of the last value in each of so many `ranges` of about equal count.

    A value that holds several quantiles comes several times. Few values each end a range.
    """
    if len(counts) <= ranges:
        return np.arange(len(counts))
    # Multiplied out, so that whole counts are compared exactly.
    cumulative = counts.cumsum()
    ends: Ints = np.searchsorted(cumulative * ranges, cumulative[-1] * np.arange(1, ranges + 1))
    return ends


def quantile_edges(column: Coded, counts: Ints, ranges: int) -> Floats:
    """The value after each quantile. These are somebody's own, and so are not to be shown."""
    held = np.flatnonzero(counts[: len(column.numbers)])
    starts = np.unique(held[quantile_ends(counts[held], ranges)[:-1]]) + 1
    return column.numbers[starts[starts < len(column.numbers)]]


def midpoint_edges(column: Coded, counts: Ints, ranges: int) -> Floats:
    """Halfway from each quantile to the next value, as histogram boosting cuts a feature."""
    held = np.flatnonzero(counts[: len(column.numbers)])
    # A spike counts for less than its rows, or the other values would get no ranges.
    capped = counts[held].clip(max=max(counts.sum() // ranges, 1))
    ends = np.unique(quantile_ends(capped, ranges))[:-1]
    return column.numbers[held[ends]] / 2 + column.numbers[held[ends + 1]] / 2


def round_quantile_edges(column: Coded, counts: Ints, ranges: int) -> Floats:
    """The roundest number between each quantile and the next, and on each side of a spike."""
    counts, numbers = counts[: len(column.numbers)], column.numbers
    if len(numbers) < 2:
        return np.zeros(0)
    spikes = counts > counts.sum() * _SPIKE_SHARE
    rest, ends = counts[~spikes].sum(), np.arange(len(numbers))
    if len(numbers) > ranges:
        step = max(rest // ranges, int(counts.sum() * _NARROWEST_SHARE), 1)
        running = counts.clip(max=step).cumsum()
        ends = np.searchsorted(running, [*range(0, running[-1], step), running[-1]])
    around = (np.flatnonzero(spikes)[:, None] + [-1, 0, 1]).clip(0, len(numbers) - 1)
    windows = pairwise(numbers[np.union1d(ends, around)])
    edges = np.array([roundest(low, high, column.dates) for low, high in windows])
    return np.unique(edges[~np.isnan(edges)])


def round_edges(column: Coded, people: Floats, smallest: int, most: int) -> Floats:
    """About ten round edges that may be shown: no range has fewer than `smallest` people.

    Up to `most` numbers keep a range each.
    """
    held = np.flatnonzero(people[: len(column.numbers)])
    values, people = column.numbers[held], people[held]
    total = people.sum()
    if len(values) <= most:
        shown = np.flatnonzero(people >= smallest)
        if people[shown].sum() >= MOSTLY * total:
            return values[shown[1:]]
    spikes = people >= max(total * _SPIKE_SHARE, smallest)
    rest = people[~spikes]
    ranges = int(min(_MOST_ROUND_RANGES, rest.sum() // (2 * smallest)))
    edges = _spread(values[~spikes], rest, ranges, column.dates)
    for spike in np.flatnonzero(spikes):
        edges.append(values[spike])
        if spike + 1 < len(values):
            beyond = min(values[spike + 1], values[spike] + 1)
            edges.append(roundest(values[spike], beyond, column.dates))
    # A range of too few people joins its neighbour.
    kept, before, running = [], 0.0, np.append(0, people.cumsum())
    for edge in sorted({edge for edge in edges if not math.isnan(edge)}):
        below = running[np.searchsorted(values, edge)]
        if min(below - before, total - below) >= smallest:
            kept.append(edge)
            before = below
    return np.array(kept)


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
            edge = float(f"{round((low / 2 + high / 2) / unit) * unit:.14g}") if unit else math.nan
            if low < edge <= high or low < (edge := float(f"{edge + unit:.14g}")) <= high:
                return edge
    return math.nan


def _spread(values: Floats, people: Floats, ranges: int, dates: bool) -> list[float]:
    """Round edges: evenly spaced, or near the quantiles if the values are too skewed for that."""
    if ranges < 2:
        return []
    cumulative = people.cumsum()

    def quantile(share: float) -> float:
        return float(values[np.searchsorted(cumulative, cumulative[-1] * share)])

    low, high = quantile(_TAIL_SHARE), quantile(1 - _TAIL_SHARE)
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
        (quantile((at - _MOST_SHIFT) / ranges), quantile((at + _MOST_SHIFT) / ranges))
        for at in range(1, ranges)
    )
    return [roundest(low, high, dates) for low, high in windows if low < high]
