"""Finding the rows that lie beyond a column's ranges.

A thin tail is spread over many cells, none of which stands out from the noise. Counted as one
cell it often does, and a further count then says how far it reaches.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.column import Column
from tabtrust.parsing.notation import Dates, Grid
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery.ranges import Bounds
from tabtrust.privacy.views import RawView

_REACHES = 4.0 ** np.arange(8) / 8
"""How far each step of a tail ends from the edge, in spreads of the column."""

_SHAPES = ((1.0,), (0.45, 0.55), (0.25, 0.35, 0.4))
"""The ways in which a tail's rows are tried over one, two or three steps, as shares."""
_TAIL_Z_THRESHOLD = 2.8
"""Sigmas that show a tail to hold rows. Noise gives that to one empty tail in 390."""
_DETACHED_Z_THRESHOLD = 3.8
"""The same for rows across zero or away from the edge. Noise gives that once in 14,000."""
_MAX_FOLDED_VALUES = 100
"""A thin outer range of up to so many possible values is taken into the tail and found afresh."""


@dataclass(frozen=True)
class _Tail:
    """Ranges of growing width, outward from an edge, kept if their count passes `z_threshold`."""

    low: Floats
    high: Floats
    z_threshold: float

    def whole(self) -> "_Tail":
        return replace(self, low=self.low.min(keepdims=True), high=self.high.max(keepdims=True))

    def steps(self, chosen: Ints) -> "_Tail":
        return replace(self, low=self.low[chosen], high=self.high[chosen])


def with_tails(
    view: RawView, column: Column, known: CountEstimate, bounds: Bounds, rho: float
) -> tuple[Column, CountEstimate]:
    """Extend the column on each side that has no bound, where rows are found. At most 2 `rho`."""
    if not column.ranges or None not in bounds:
        return column, known
    column, known, tails = _plan(column, known, bounds)
    known, totals = _measure(view, column, known, [tail.whole() for tail in tails], rho)
    found = [
        each.counts[0] > tail.z_threshold * each.sigmas[0]
        for tail, each in zip(tails, totals, strict=True)
    ]
    if not any(found):
        return column, known
    known, seen = _measure(view, column, known, tails, rho)
    kept, estimate = [], []
    for tail, total, steps, is_found in zip(tails, totals, seen, found, strict=True):
        if is_found:
            chosen = _occupied_steps(steps, float(total.counts[0]))
            kept.append(tail.steps(chosen))
            estimate.append(steps[chosen].given(total, np.zeros_like(chosen)))
    extended, order = _extended(column, kept)
    ranges = CountEstimate.join(known[: column.ranges], *estimate)[order]
    return extended, CountEstimate.join(ranges, known[column.ranges :])


def _plan(
    column: Column, known: CountEstimate, bounds: Bounds
) -> tuple[Column, CountEstimate, list[_Tail]]:
    """The tails to look for, and the column without any outer range that they take over.

    A thin outer range such as 10 to 19 may hold only 10s, so its extent is found afresh.
    """
    assert column.notation is not None
    grid = column.notation.grid
    cumulative = known.counts[: column.ranges].clip(min=1e-9).cumsum()
    lower, upper = np.searchsorted(cumulative, cumulative[-1] * np.array([0.25, 0.75]))
    spread = max(column.high[upper] - column.low[lower], 4 * grid.step, 1e-9)
    widths = column.high - column.low
    thin = (known.counts < 8 * known.sigmas)[: column.ranges]
    vague = thin & (widths > 0) & (widths <= _MAX_FOLDED_VALUES * grid.step) & (column.ranges > 2)
    fold_low, fold_high = (bool(vague[end]) and bounds[end] is None for end in (0, -1))
    core = np.arange(int(fold_low), column.ranges - fold_high)
    bottom, top = column.low[core[0]], column.high[core[-1]]
    is_date = isinstance(column.notation, Dates)
    # Beyond this, dates have no spelling and whole numbers are not exact.
    least, most = column.notation.limits
    tails = []
    if bounds[1] is None:
        reach = max(spread, widths[-1] / 2 * fold_high)
        limit = most if is_date or top >= 0 else 0.0
        tails.append(_outward(grid, top, 1, reach, limit, 0.0 if fold_high else _TAIL_Z_THRESHOLD))
    if bounds[0] is None:
        reach = max(spread, widths[0] / 2 * fold_low)
        limit = least if is_date or bottom < 0 else 0.0
        tails.append(
            _outward(grid, bottom, -1, reach, limit, 0.0 if fold_low else _TAIL_Z_THRESHOLD)
        )
        if limit == 0:
            tails.append(_outward(grid, 0.0, -1, spread, least, _DETACHED_Z_THRESHOLD))
    return (
        replace(column, low=column.low[core], high=column.high[core]),
        known[np.append(core, np.arange(column.ranges, column.size))],
        [tail for tail in tails if tail.low.size],
    )


def _outward(
    grid: Grid, edge: float, way: int, spread: float, limit: float, z_threshold: float
) -> _Tail:
    """The steps from just past `edge` to at most `limit`. A lower tail is worked out mirrored."""
    ends = np.unique(np.minimum(grid.at_or_above(way * edge + spread * _REACHES), way * limit))
    ends = ends[ends > way * edge]
    starts = np.minimum(grid.above(np.append(way * edge, ends)[:-1]), ends)
    return (
        _Tail(starts, ends, z_threshold)
        if way > 0
        else _Tail(0.0 - ends, 0.0 - starts, z_threshold)
    )


def _measure(
    view: RawView, column: Column, known: CountEstimate, tails: Sequence[_Tail], rho: float
) -> tuple[CountEstimate, list[CountEstimate]]:
    """Count the column with the tails. Gives its sharper estimate, and that of each tail."""
    extended, order = _extended(column, tails)
    seen = CountEstimate.of(view.histogram(extended, rho, "find the ranges"))
    own, *cells = np.split(
        np.argsort(order), np.cumsum([column.ranges, *(tail.low.size for tail in tails)])
    )
    sharper = CountEstimate.join(seen[own], seen[extended.ranges :]).given(known)
    return sharper, [seen[each] for each in cells[:-1]]


def _extended(column: Column, tails: Sequence[_Tail]) -> tuple[Column, Ints]:
    """The column with the tails' ranges, and the order that sorted them in."""
    low = np.concatenate([column.low, *(tail.low for tail in tails)])
    high = np.concatenate([column.high, *(tail.high for tail in tails)])
    order = np.argsort(low)
    return replace(column, low=low[order], high=high[order]), order


def _occupied_steps(steps: CountEstimate, total: float) -> Ints:
    """The run of steps that best explains the counts. A detached one must be significant."""
    best, chosen = -np.inf, np.arange(1)
    for shape in _SHAPES:
        for first in range(steps.counts.size - len(shape) + 1):
            run = np.arange(first, first + len(shape))
            expected, counts = total * np.array(shape), steps.counts[run]
            gain = float(expected @ (2 * counts - expected))
            significant = counts.sum() > _DETACHED_Z_THRESHOLD * steps[run].total().sigmas[0]
            if gain > best and (first == 0 or significant):
                best, chosen = gain, run
    return chosen
