"""Cutting a column of numbers or dates into ranges, from noisy histograms alone.

Cheap histograms find where the rows lie, starting from edges that depend on no data. Sharper ones
then cut the full intervals finer and probe the tails, for as long as the answer is in doubt.
No delta is spent: every interval is noised, full or empty.
"""

import numpy as np

from tabtrust.arrays import Flags, Floats
from tabtrust.data.column import Column
from tabtrust.parsing.notation import Dates
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery import allocation as share
from tabtrust.privacy.discovery.assembly import Ranges, assemble
from tabtrust.privacy.discovery.ends import End, body_edges, find_ends, zero_edge
from tabtrust.privacy.discovery.intervals import magnitudes, split
from tabtrust.privacy.discovery.means import with_measured_mean
from tabtrust.privacy.discovery.profiler import ColumnProfiler
from tabtrust.privacy.discovery.survey import Bounds, Survey

_MAX_HISTOGRAMS = 14
"""Enough to close in on values that differ only in their fifteenth digit."""
_ROWS_PER_ROUGH_SIGMA = 40
"""A histogram that only locates the rows needs no less noise than their number over this."""
_CONCENTRATED_SHARE = 0.85
"""While two intervals hold more of the rows than this, they have not been located."""
_PIECE_SIGMAS, _MIN_PIECE_SHARE = 3.0, 0.01
"""An interval is cut into pieces of so many sigmas, or this share of the rows if that is more."""
_HEAVY_SIGMAS = 10
"""An interval of a tail with more rows than this is cut like one of the body."""
_TAIL_SIGMAS = np.array([14, 10, 6.5, 3.5, 1.4, 0.3])
"""A tail is cut where about so many sigmas of rows are expected to lie beyond."""
_MAX_MEAN_ERROR = 0.03
"""In standard deviations of the column. While its mean is less sure, it is counted again."""
_HINT_Z_THRESHOLD = 2.8
"""Sigmas at which rows that are not yet proved are counted again. Noise gives it once in 390."""
_DOUBTFUL_TAIL = (0.005, 0.35)
"""So is a tail whose chance of being empty lies between these."""
_LONE_SPIKE_GAPS = np.array([4, 50, 500])
"""One spike gives no scale, so the rest is first cut at so many units above it."""
_NINES = np.array([-9999, -999, -99, -9, -1, 9, 99, 999, 9999, 99_999, 999_999], dtype=np.float64)
"""The usual codes for "unknown" and caps on amounts. Far from the body, each is counted apart."""


def find_ranges(
    profiler: ColumnProfiler, column: Column, estimate: CountEstimate, bounds: Bounds, most: float
) -> Ranges:
    """Add ranges around the spikes that `column` already has, for a rho of at `most` so much."""
    view, whole = profiler.view, profiler.column_budget.rho
    floor = view.budget.left - min(most, view.budget.left / 2)
    full = min(share.RANGE_HISTOGRAM * whole, (view.budget.left - floor) / 2.5)
    noise = view.budget.sigma_for(full)

    def measured(survey: Survey, edges: Floats, rho: float) -> Survey:
        intervals = survey.cut_at(np.append(edges, _lasting_edges(survey, bounds)))
        return survey.measured(intervals, view.histogram(intervals, rho, "find the ranges"))

    def rough(rows: float) -> float:
        return min(full / 2, view.budget.rho_for(max(rows, 1) / _ROWS_PER_ROUGH_SIGMA))

    # So far "other" holds the numbers that are about to be given ranges.
    unplaced, estimate = estimate[column.other : column.missing], estimate.without(column.other)
    survey, unnamed = Survey.of(column, estimate, bounds), float(unplaced.counts[0])
    if unnamed > _HEAVY_SIGMAS * noise or not column.ranges:
        survey = measured(survey, _first_edges(survey), rough(unnamed / 3))
        located = max(survey.known.counts[survey.known.scores > 3].sum(), 0.8 * unnamed)
        for _ in range(_MAX_HISTOGRAMS):
            rows = _concentrated_rows(survey, located)
            if rows < _HEAVY_SIGMAS * noise or view.budget.left - floor < 2.5 * full:
                break
            piece_rows = _PIECE_SIGMAS / 2 * view.budget.sigma_for(rough(rows))
            survey = measured(survey, _next_edges(survey, [], piece_rows, noise), rough(rows))
        edges = _next_edges(survey, find_ends(survey, bounds, noise), None, noise)
    else:
        edges = _beside_spikes(survey)
    survey = survey.guessing(_far_codes(survey, bounds))
    for done in range(1, _MAX_HISTOGRAMS):
        survey = measured(survey, edges, full)
        ends = find_ends(survey, bounds, noise)
        ranges = assemble(survey, ends)
        is_new = ~np.isin(ranges.column.low, column.low)
        placed = ranges.estimate.counts[: is_new.size][is_new].sum()
        lost = unplaced.scores[0] > _HINT_Z_THRESHOLD and placed < unnamed / 3 and done < 4
        unfinished = lost or (done == 1 and np.isfinite(survey.top))
        spare = view.budget.left - floor
        if spare < full or not (unfinished or _in_doubt(survey, ends, ranges, noise)):
            break
        edges = _next_edges(survey, ends, None, noise)
    return (
        with_measured_mean(view, ranges, spare) if ranges.body_error > _MAX_MEAN_ERROR else ranges
    )


def _lasting_edges(survey: Survey, bounds: Bounds) -> Floats:
    """Those that every histogram has: the body's, round its spikes, at zero, and at the bounds."""
    grid, (low, high) = survey.grid, body_edges(survey)
    spikes = survey.spikes[(survey.spikes >= low) & (survey.spikes < high)]
    proved = [each for each in (survey.top, survey.bottom) if np.isfinite(each)]
    zero = [] if isinstance(survey.notation, Dates) else [zero_edge(survey)]
    return np.concatenate([[low, high], proved, zero, spikes, grid.above(spikes)])


def _first_edges(survey: Survey) -> Floats:
    """Every magnitude, but those that are negligible beside all of the spikes."""
    edges, sizes = magnitudes(survey.notation), np.abs(survey.spikes[survey.spikes != 0])
    if survey.spikes.size < 2 or isinstance(survey.notation, Dates):
        return edges
    return edges.compress(np.abs(edges) > sizes.min() / 500)


def _beside_spikes(survey: Survey) -> Floats:
    """Where few rows are left beside the spikes, they are probably close to them."""
    low, high = body_edges(survey)
    gaps = np.array([max((high - low) / 3, survey.grid.step)])
    if survey.spikes.size == 1:
        gaps = max(survey.grid.step, abs(low) / 100, float(low == 0)) * _LONE_SPIKE_GAPS
    return survey.grid.at_or_above(np.append(low - gaps[0], high + gaps))


def _far_codes(survey: Survey, bounds: Bounds) -> Floats:
    """Values are often capped at a bound, or at a row of nines. Those far from the body."""
    grid, (first, last) = survey.grid, survey.edges[[0, -1]]
    caps = np.array([bound for bound in bounds if bound is not None])
    codes = caps if isinstance(survey.notation, Dates) else np.append(caps, _NINES)
    low, high = body_edges(survey)
    gap = max(high - low, 4 * grid.step)
    far = (codes < low - gap) | (codes > high + gap)
    return codes.compress(far & (codes >= first) & (codes < last) & grid.holds(codes))


def _concentrated_rows(survey: Survey, located: float) -> float:
    """The rows of two neighbouring wide intervals, if those hold nearly all; else 0."""
    counts = np.where(survey.known.scores > 3, survey.known.counts, 0)
    rows = float(np.convolve(counts * survey.is_wide, [1, 1]).max())
    return rows if rows > _CONCENTRATED_SHARE * located else 0.0


def _piece_rows(survey: Survey, noise: float) -> float:
    rows = survey.known.counts[survey.known.scores > 2].sum()
    return max(_PIECE_SIGMAS * noise, _MIN_PIECE_SHARE * float(rows))


def _is_heavy(survey: Survey, noise: float) -> Flags:
    known = survey.known
    return survey.is_wide & (known.counts > _HEAVY_SIGMAS * noise) & (known.scores > 5)


def _next_edges(survey: Survey, ends: list[End], piece_rows: float | None, noise: float) -> Floats:
    """Round edges that cut the body into pieces of about equal rows, and some in each tail."""
    piece_rows = piece_rows or _piece_rows(survey, noise)
    edges, heavy = survey.edges, np.flatnonzero(_is_heavy(survey, noise))
    low, high = body_edges(survey)
    start, stop = edges[heavy].min(initial=low), edges[heavy + 1].max(initial=high)
    cuts, pooled = [np.array([start, stop])], np.inf
    cells = np.flatnonzero((edges[:-1] >= start) & (edges[:-1] < stop))
    for cell, is_wide in zip(cells, survey.is_wide[cells], strict=True):
        count, near, far = survey.known.counts[cell], edges[cell], edges[cell + 1]
        # Thin intervals are pooled, since each one more adds its noise to the mean.
        sigma = survey.known.sigmas[cell]
        alone = not is_wide or count > max(piece_rows / 2, min(2 * sigma, piece_rows))
        if alone or pooled > piece_rows * 0.7:
            cuts.append(edges[cell : cell + 1])
            pooled = np.inf if alone else 0.0
        pooled += count
        # The values may stop anywhere inside an outer interval, so those are cut finer.
        pieces = (
            (count - survey.known.sigmas[cell] / 2)
            / piece_rows
            * (1.5 if near < low or far > high else 1)
        )
        if is_wide and pieces > 1.6 and survey.known.scores[cell] > 3:
            cuts.append(split(survey.notation, near, far, pieces))
    for end in ends:
        if end.edge == (stop if end.way > 0 else start):
            shares = _TAIL_SIGMAS * noise / max(end.tail.expected_rows, 2.5 * noise)
            cuts.append(end.cuts(survey, shares[shares < 0.7]))
            if end.reach < 4 * survey.grid.step:
                # So near the edge, it matters whether each single value exists.
                limit, outward = np.array([end.limit]), (end.way > 0) != bool(end.reach)
                cuts += [limit, (survey.grid.above if outward else survey.grid.below)(limit)]
    return np.concatenate(cuts)


def _in_doubt(survey: Survey, ends: list[End], ranges: Ranges, noise: float) -> bool:
    """Whether another histogram could change the column visibly."""
    known, heavy = survey.known, _is_heavy(survey, noise)
    low, high = body_edges(survey)
    outside = survey.beyond(low, -1) | survey.beyond(high, 1)
    coarse = known.counts[heavy & (known.counts > 4 * _piece_rows(survey, noise))].sum()
    signed = any(end.way < 0 and end.tail.bound > end.edge - zero_edge(survey) for end in ends)
    negative = survey.beyond(min(low, zero_edge(survey)), -1) & (not signed)
    hints = np.append(survey.at_points.scores[~survey.is_proved], known.scores[negative])
    return bool(
        (heavy & outside).any()
        or coarse > known.counts.sum() / 8 > 0
        or (hints > _HINT_Z_THRESHOLD).any()
        or any(_DOUBTFUL_TAIL[0] < end.tail.empty < _DOUBTFUL_TAIL[1] for end in ends)
        or ranges.tail_error > max(_MAX_MEAN_ERROR, ranges.body_error)
    )
