"""Cutting a column of numbers or dates into ranges, from noisy histograms alone.

The first uses a grid that does not depend on the data. Each later one drops the empty ends and
cuts the full cells finer. No delta is spent: every cell is noised, full or empty.
"""

import math
from dataclasses import replace

import numpy as np

from tabtrust.arrays import Flags, Floats
from tabtrust.data.column import Column
from tabtrust.parsing.notation import Dates, Grid, Notation
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.views import RawView

Bounds = tuple[float | None, float | None]

_MAX_HISTOGRAMS = 4
"""Each costs the same, and this many fit in a column's budget beside its other steps."""
_MAX_PIECES = 32
"""The most parts that one range is cut into from one histogram to the next."""
_FIRST_Z_THRESHOLD = 4.8
"""Sigmas that show a cell of the first grid to hold rows. A false one would wreck every mean.

The grid has up to 160 cells, of which noise lifts one this far in one column of 8,000.
"""
_LATER_Z_THRESHOLD = 3.5
"""The same for finer cells, which lie within known ones. Noise gives it to one cell in 4,300."""
_ADJACENT_Z_THRESHOLD = 2.4
"""The same for a run of cells beside those that passed. Noise gives it to one run in 120."""


def find_ranges(
    view: RawView, column: Column, estimate: CountEstimate, bounds: Bounds, rho: float
) -> tuple[Column, CountEstimate]:
    """Add ranges around the spikes that `column` already has. Each histogram costs `rho`."""
    assert column.notation is not None
    notation, spikes = column.notation, column.low
    caps = _caps(notation.grid, bounds)
    points = np.concatenate([spikes, caps])
    first = _cut(replace(column, listed=False), *_first_grid(notation, bounds), points)
    cells = np.concatenate(
        [np.searchsorted(first.low, spikes), np.arange(first.ranges, first.size)]
    )
    known = estimate.placed(cells, first.size)

    finer, parents = first, np.arange(first.size)
    for refinement in range(_MAX_HISTOGRAMS):
        noisy = view.histogram(finer, rho, "find the ranges")
        seen = CountEstimate.of(noisy).given(known, parents)
        body = seen[: finer.ranges]
        significant = (
            body.counts > (_LATER_Z_THRESHOLD if refinement else _FIRST_Z_THRESHOLD) * body.sigmas
        )
        significant |= np.isin(finer.low, spikes)
        column, known = _tidy(finer, seen, significant, points, bounds)
        rows = float(known.counts[: column.ranges].sum())
        piece_rows = max(3 * noisy.sigma, rows / 100)
        # After the second, another is only taken if much of the column is still too coarse.
        body = known[: column.ranges]
        coarse = body.counts[(column.low < column.high) & (body.counts > 4 * piece_rows)].sum()
        finer = (
            _split(column, body.counts, piece_rows)
            if coarse > rows / 8 or not refinement
            else column
        )
        # Declared bounds leave long, thin tails, which need a second histogram in any case.
        if finer.ranges == column.ranges and (refinement or bounds[1] is None):
            break
        inside = np.searchsorted(column.low, finer.low, side="right") - 1
        parents = np.concatenate([inside, np.arange(column.ranges, column.size)])
    # A cap such as 99999 can carry half of a mean, so a doubtful one is counted again.
    scores = (known.counts / known.sigmas)[: column.ranges][np.isin(column.low, caps)]
    if ((scores > 2) & (scores < 7)).any():
        known = CountEstimate.of(view.histogram(column, 2 * rho, "find the ranges")).given(known)
    return column, known


def _first_grid(notation: Notation, bounds: Bounds) -> tuple[Floats, float]:
    """The starts of the cells, and the end of the last: decades of years, or 1, 2, 5, 10, ..."""
    if isinstance(notation, Dates):
        years = [1000, 1700, 1800, *range(1900, 2101, 10), 2200, 10_000]
        days = (np.array(years) - 1970).astype("datetime64[Y]").astype("datetime64[D]")
        cuts = days.astype(np.float64) * notation.per_day
    else:
        # Floats hold 15 digits, which limits how far a fine grid can reach.
        reach = 15 - max(notation.decimals or 0, 0)
        sizes = [float(f"{digit}e{power}") for power in range(-12, reach) for digit in (1, 2, 5)]
        cuts = np.array([*(-size for size in reversed(sizes)), 0.0, *sizes])
        cuts = np.append(cuts, notation.grid.above(np.zeros(1)))
    low, high = bounds
    end = float(notation.grid.below(cuts.max(keepdims=True))[0]) if high is None else high
    start = min(float(cuts.min()), end) if low is None else low
    return np.append(cuts[cuts > start], start), max(start, end)


def _caps(grid: Grid, bounds: Bounds) -> list[float]:
    """Values are often capped at a bound, or at the row of nines below it, so those get cells."""
    caps = [bound for bound in bounds if bound is not None]
    low, high = bounds
    if high is not None and high >= 100 and math.log10(high).is_integer() and grid.step:
        caps.append(max(high - 1, -math.inf if low is None else low))
    return caps


def _cut(column: Column, starts: Floats, end: float, points: Floats) -> Column:
    """The column with a range from each start, and a cell of its own for each point."""
    assert column.notation is not None
    grid = column.notation.grid
    low = np.concatenate([grid.at_or_above(starts), grid.above(points)])
    low = np.unique(np.concatenate([low[low <= end], points]))
    high = np.append(grid.below(low[1:]), grid.below(grid.above(np.array([end]))))
    return replace(column, low=low, high=np.where(np.isin(low, points), low, np.maximum(low, high)))


def _tidy(
    column: Column, seen: CountEstimate, significant: Flags, points: Floats, bounds: Bounds
) -> tuple[Column, CountEstimate]:
    """Drop the empty ends that no bound vouches for, and merge runs of empty cells inside."""
    body, cells = seen[: column.ranges], np.arange(column.ranges)
    occupied = _occupied(column, body, significant)
    empty = occupied & (body.counts < 1.5 * body.sigmas) & ~np.isin(column.low, points)
    after_first, before_last = occupied.cumsum() > 0, occupied[::-1].cumsum()[::-1] > 0
    cells = cells[(after_first | (bounds[0] is not None)) & (before_last | (bounds[1] is not None))]
    opens = ~(empty & np.roll(empty, 1))[cells]
    opens[:1] = True
    low, high = column.low[cells][opens], column.high[cells][np.roll(opens, -1)]
    estimate = CountEstimate.join(body[cells].merged(np.cumsum(opens) - 1), seen[column.ranges :])
    return replace(column, low=low, high=high), estimate


def _occupied(column: Column, body: CountEstimate, significant: Flags) -> Flags:
    """The cells from the first to the last that seem to hold rows."""
    if not significant.any() and column.ranges > 1:
        # In a small table, two neighbours may be significant together where neither is alone.
        pairs = (body.counts[1:] + body.counts[:-1]) / np.hypot(body.sigmas[1:], body.sigmas[:-1])
        significant = np.convolve(pairs > _FIRST_Z_THRESHOLD - 0.5, [1, 1]) > 0
    occupied = np.zeros(column.ranges, dtype=bool)
    if significant.any():
        first, last = np.flatnonzero(significant)[[0, -1]]
        # Noise must not give a column of counts negative values, so zero is never crossed.
        negative = column.low < 0
        below = np.flatnonzero(negative[:first] == negative[first])[::-1]
        above = last + 1 + np.flatnonzero(negative[last + 1 :] == negative[last])
        occupied[first - _reach(body[below]) : last + 1 + _reach(body[above])] = True
    return occupied


def _reach(tail: CountEstimate) -> int:
    """How many cells of a tail, taken together, hold more than noise would give them."""
    scores = np.append(0, np.cumsum(tail.counts / tail.sigmas))
    length = int(np.argmax(scores - 0.7 * np.arange(scores.size)))
    return length if scores[length] > _ADJACENT_Z_THRESHOLD * math.sqrt(length) else 0


def _split(column: Column, counts: Floats, piece_rows: float) -> Column:
    """Cut the ranges, at round numbers, into pieces of about `piece_rows` rows."""
    assert column.notation is not None
    grid = column.notation.grid
    unit = column.notation.per_day if isinstance(column.notation, Dates) else 1
    starts = [column.low]
    for low, high, count in zip(column.low, column.high, counts, strict=False):
        if count < 2 * piece_rows or high - low <= 1e-12 * abs(high) + 1e-100:
            continue
        # The values may stop anywhere inside an outer range, so those are cut finer.
        pieces = count / piece_rows * (2 if low in column.low[[0, -1]] else 1)
        width = (high - low + grid.step) / min(pieces, _MAX_PIECES)
        step = unit * _round_width(width / unit) if width >= unit else _round_width(width)
        step = grid.step if width <= 2 * grid.step else step
        cuts = Grid(step if step >= 1 else 10.0 ** math.floor(math.log10(step) + 1e-9))
        raw = np.arange(math.floor(low / step) + 1, math.floor(high / step + 1e-9) + 1) * step
        inner = grid.at_or_above(cuts.point(cuts.index(raw)))
        starts.append(inner[(inner > low) & (inner <= high)])
    low = np.unique(np.concatenate(starts))
    limits = column.high[np.searchsorted(column.low, low, side="right") - 1]
    high = np.minimum(np.maximum(low, np.append(grid.below(low[1:]), np.inf)[: low.size]), limits)
    return replace(column, low=low, high=high)


def _round_width(width: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    power = math.floor(math.log10(width))
    options = [float(f"{digit}e{power}") for digit in (1, 2, 5, 10)]
    return min(options, key=lambda option: abs(math.log(option / width)))
