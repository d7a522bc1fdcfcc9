"""How many children a parent has, which every figure of the child table rests on.

Discovery would cut a tail that it cannot place, and with it the rows of the few who have many.
A count is known to be a whole number, so its thin tail is carried on as it seems to decay.
"""

from dataclasses import replace

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.column import Column
from tabtrust.data.fields import SchemaField
from tabtrust.privacy.count_estimate import CountEstimate, DomainOrigin, NoisyColumn
from tabtrust.privacy.views import RawView
from tabtrust.synthesis.laws.gaps import in_ranges
from tabtrust.synthesis.shrinkage import shrink

_PURPOSE = "count the children of each parent"
_MOST_CHILDREN = 2**20
_STARTS = np.unique([*range(8), *np.round(2 ** np.arange(3, 20, 0.5))])
"""Of the first count's ranges."""
_FIRST_SHARE = 0.35
"""Of the budget. The second count splits the ranges that turn out to be full."""
_CROWDED_SHARE = 0.5
"""A wide range with so many of the parents is split twice, since they may all have one count."""
_PIECE_SIGMAS, _MOST_PIECES = 5.0, 60
"""The parents that a piece of a range should have, and about the most pieces of all ranges."""
_CLEAR_Z, _FAR_Z, _FAR = 3.7, 5.2, 12
"""Sigmas that show parents in a range. From that count on, a false one would add many rows."""
_NEXT_Z, _REST_Z = 2.5, 2.0
"""Sigmas that will do in the range after such, and in all the others below it together."""
_POOLED_RANGES = (2, 4)
"""So many neighbours may also be clear together."""
_LEAST_TAIL_ROWS = 0.015
"""The tail ends where it would add a smaller share of the rows, since no one saw those parents."""
_TAIL_RANGES = 5
"""The most that the tail may add, which is about six times the last count that was seen."""
_POWERS = np.arange(1.5, 12, 0.25)
"""Of the count, by which the tail's density may fall."""
_LEAST_POWER, _POWER_STD = 2.3, 0.3
"""The prior on its logarithm is about that of the last ranges seen, or this if they fall slower."""


def measure_family_sizes(view: RawView, field: SchemaField, rho: float) -> NoisyColumn:
    """For the column of counts that the `field` declares."""
    bounds = field.minimum or 0, field.column.high[-1] if field.complete else _MOST_CHILDREN
    coarse = fine = in_ranges(field.column.name, np.unique(_STARTS.clip(*bounds)), bounds[1])
    seen = _counted(view, coarse, _FIRST_SHARE * rho)
    is_crowded = seen.counts > _CROWDED_SHARE * seen.counts[seen.scores > _CLEAR_Z].sum()
    turns = 1 + (is_crowded & (coarse.high - coarse.low > _FAR) & (seen.scores > _FAR_Z)).any()
    for own in [(1 - _FIRST_SHARE) * rho / turns] * turns:
        wider, fine = fine, _split(fine, seen, view.budget.sigma_for(own))
        seen = _counted(view, fine, own).given(seen, wider.range_of(fine.low))
    is_held, end = _held(
        seen, coarse.range_of(fine.low), np.where(fine.low < _FAR, _CLEAR_Z, _FAR_Z)
    )
    counts, sigmas = seen.counts * is_held, seen.sigmas.copy()
    if is_held.sum() > end / 2:
        counts[:end], sigmas[:end] = shrink(seen[:end], smooth=end > 8)
    for at, count in enumerate(_tail(fine, seen, counts, end), end):
        counts[at], sigmas[at] = count, count / 2
    kept = np.flatnonzero(counts > 0) if counts.max() > 0 else np.zeros(1, dtype=np.int64)
    column = replace(fine, low=fine.low[kept], high=fine.high[kept])
    sigmas = np.minimum(sigmas, abs(counts) / 1.5 + 1e-9)
    estimate = CountEstimate(counts[kept], sigmas[kept]).placed(np.arange(kept.size), column.size)
    return NoisyColumn(column, estimate, DomainOrigin.DISCOVERED, 0, closed=True, required=True)


def _counted(view: RawView, column: Column, rho: float) -> CountEstimate:
    return CountEstimate.of(view.histogram(column, rho, _PURPOSE))[: column.ranges]


def _split(coarse: Column, seen: CountEstimate, sigma: float) -> Column:
    counts = np.where(seen.scores > _CLEAR_Z, seen.counts, 0)
    piece = max(counts.sum() / _MOST_PIECES, _PIECE_SIGMAS * sigma)
    starts = [
        np.floor(np.linspace(low, high + 1, max(int(count / piece), 1), endpoint=False))
        for low, high, count in zip(coarse.low, coarse.high, counts, strict=True)
    ]
    return in_ranges(coarse.name, np.unique(np.concatenate(starts)), coarse.high[-1])


def _held(seen: CountEstimate, parents: Ints, clear: Floats) -> tuple[Flags, int]:
    """The ranges that have parents, and where the last that is clear of the noise ends.

    In a balanced panel everyone has the same count, and the ranges below it must stay empty.
    """
    is_held = seen.scores > clear
    is_held |= (seen.merged(parents).scores[parents] > clear) & ~np.isin(parents, parents[is_held])
    for width in _POOLED_RANGES:
        for at in range(is_held.size - width + 1):
            run = slice(at, at + width)
            if not is_held[run].any() and seen[run].total().scores[0] > clear[run].max():
                is_held[run] = seen.scores[run] > 1
    for at in np.flatnonzero(seen.scores[1:] > _NEXT_Z).tolist():
        is_held[at + 1] |= is_held[at]
    end = int(np.flatnonzero(is_held).max(initial=-1)) + 1
    rest = np.flatnonzero(~is_held[:end])
    if rest.size and seen[rest].total().scores[0] > _REST_Z:
        is_held[rest] = seen.counts[rest] > 0
    return is_held, end


def _tail(column: Column, seen: CountEstimate, counts: Floats, end: int) -> Floats:
    """The counts from the range `end` on, as the posterior mean of a power law that stops."""
    if not 0 < end < column.ranges or not column.low[end - 1]:
        return np.zeros(0)
    cells = slice(end - 1, end + _TAIL_RANGES)
    edges = np.append(column.low, column.high[-1] + 1) - 0.5
    low, high = edges[:-1][cells], edges[1:][cells]
    shapes = low ** (1 - _POWERS[:, None]) - high ** (1 - _POWERS[:, None])
    # Shaped (power, ranges before it stops, range).
    shapes = (shapes / shapes[:, :1])[:, None] * np.tri(low.size)
    own = seen[cells]
    scales = (shapes / own.sigmas) @ own.scores / ((shapes / own.sigmas) ** 2).sum(axis=2)
    expected = scales[..., None] * shapes
    logs = -(((expected - own.counts) / own.sigmas) ** 2).sum(axis=2) / 2
    logs -= (np.log(_POWERS / _power(column, counts, end))[:, None] / _POWER_STD) ** 2 / 2
    odds = np.exp(logs - logs.max()) / _POWERS[:, None]
    odds /= odds.sum()
    longest = int(np.searchsorted(odds.sum(axis=0).cumsum(), 0.5))
    mean: Floats = np.tensordot(odds, expected)[1 : longest + 1]
    rows = mean * np.sqrt(low * high)[1 : longest + 1]
    is_kept = rows > _LEAST_TAIL_ROWS * (counts @ (column.low + column.high) / 2)
    is_kept[:1] |= low[0] < _FAR
    return mean[np.logical_and.accumulate(is_kept)]


def _power(column: Column, counts: Floats, end: int) -> float:
    """By which the density falls over the last halving of the counts that were seen."""
    cells = np.flatnonzero((counts > 0) & (column.high >= max(column.low[end - 1] / 2, 1)))
    if cells.size < 2:
        return _LEAST_POWER
    low, high = column.low[cells], column.high[cells]
    slope = np.polyfit(np.log(low * high) / 2, np.log(counts[cells] / (high - low + 1)), 1)[0]
    return float(max(-slope, _LEAST_POWER))
