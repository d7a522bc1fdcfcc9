"""A column's final ranges and their counts, from the intervals of its body and from its tails."""

from dataclasses import dataclass, replace

import numpy as np

from tabtrust.arrays import Flags, Floats
from tabtrust.data.column import Column
from tabtrust.parsing.notation import Numbers
from tabtrust.privacy.count_estimate import CountEstimate, CutTail
from tabtrust.privacy.discovery.ends import End, body_edges
from tabtrust.privacy.discovery.intervals import Intervals
from tabtrust.privacy.discovery.survey import Survey

_TAIL_SHARES = np.array([0.65, 0.4, 0.2, 0.08, 0.025])
"""A tail is drawn in ranges that leave about these shares of it beyond them."""
_MAX_TAIL_RELATIVE_STD = 0.7
"""A tail's ranges stand or fall together, so none may pass for noise on its own."""
_NEIGHBOUR_RELATIVE_STD = 0.5
"""How far a count may differ from what its neighbours suggest, as a share of the larger."""
_GAP_Z_THRESHOLD = 3.0
"""Sigmas that a range needs where the body may well have a gap. Noise gives that once in 740."""
_GAP_SPREADS = 2.0
"""A range of the body is such a place if it is wider than so many standard deviations."""
_TAIL_HORIZON = 6.0
"""What a cut tail adds to the mean is counted to so many widths of the column, as none is seen."""
_SURE_TAIL = 0.99
"""A tail is only reported as cut if it has this chance to exist."""
_MIN_REPORTED_SHIFT = 0.05
"""A cut tail is reported if it moves the mean by this share of the column's mean size."""
_LARGEST_INTEGER = 9e18
"""A little less than a 64-bit integer holds."""


@dataclass(frozen=True)
class Ranges:
    """A column and its counts. The standard error of its mean is in its standard deviations."""

    column: Column
    estimate: CountEstimate
    body_error: float = 0.0
    tail_error: float = 0.0
    cut_tail: CutTail | None = None


def assemble(survey: Survey, ends: list[End]) -> Ranges:
    """The column as it stands after the histograms so far."""
    column, estimate = _without_gaps(survey, *_drawn_ranges(survey, ends))
    cut_off = [end for end in ends if not end.reach and end.tail.empty < 0.5]
    for end in cut_off if column.ranges else ():
        nearest = np.abs(column.low - (end.edge - survey.grid.step * (end.way > 0))).argmin()
        estimate.counts[nearest] += (1 - end.tail.empty) * end.tail.expected_rows
    has_spikes_only = np.isin(column.low, survey.spikes).all() and not cut_off
    column = replace(column, listed=bool(column.ranges and has_spikes_only))
    if isinstance(column.notation, Numbers) and (
        np.abs(np.append(column.low, column.high)).max(initial=0) > _LARGEST_INTEGER
    ):
        column = replace(column, notation=replace(column.notation, integer=False))
    whole = CountEstimate.join(estimate, survey.other[survey.intervals.points.size :])
    if not (estimate.counts > 0).any():
        return Ranges(column, whole, 0.0, np.inf)
    return Ranges(column, whole, *_mean_figures(survey, ends, column, estimate))


def _drawn_ranges(survey: Survey, ends: list[End]) -> tuple[Column, CountEstimate]:
    """The proved points, the body's intervals and the tails', with the counts of those ranges."""
    low, high = body_edges(survey)
    body = np.flatnonzero(survey.beyond(low, 1) & survey.beyond(high, -1))
    edges = np.append(survey.edges[body], high)
    counts = _smoothed(survey.known[body], np.diff(edges), survey.intervals.has_room[body])
    step = survey.grid.step
    for end in (end for end in ends if end.reach):
        cuts = end.cuts(survey, _TAIL_SHARES)
        # A sliver at the end would heap the cut rows up, unless it is one of only a few values.
        last = end.reach - step if end.reach < 8 * step else 0.7 * end.reach
        cuts = np.append(cuts[np.abs(cuts - end.edge) <= last + step / 10], end.limit)
        # The rows beyond the limit are drawn in the last range.
        own = end.tail.counts(np.concatenate([[0], np.abs(cuts[:-1] - end.edge), [np.inf]]))
        rows = (1 - end.tail.empty) * own.counts
        own = CountEstimate(
            rows, np.minimum(own.sigmas, _MAX_TAIL_RELATIVE_STD * rows).clip(min=1e-3)
        )
        edges = np.union1d(edges, cuts)
        counts = CountEstimate.join(*(counts, own[:: end.way])[:: end.way])
    proved = np.flatnonzero(survey.is_proved)
    points, at_points = survey.intervals.points[proved], survey.at_points[proved]
    if edges.size < 2:
        return replace(survey.intervals.column, low=points, high=points), at_points
    intervals = Intervals.of(survey.intervals.column, edges, points)
    column, codes = intervals.column, intervals.codes[: intervals.column.ranges]
    kept = np.flatnonzero(
        (codes >= intervals.count) | ((column.low >= edges[0]) & (column.low < edges[-1]))
    )
    low_ends, codes = column.low[kept], codes[kept]
    high_ends = np.maximum(low_ends, np.minimum(column.high[kept], survey.grid.below(edges[-1:])))
    # An interval that a point lies in is several ranges, which share its rows by their widths.
    widths = np.where(codes < intervals.count, high_ends - low_ends + survey.grid.step, 1) + 1e-300
    shares = widths / np.bincount(codes, widths)[codes]
    whole = CountEstimate.join(counts, at_points)[codes]
    estimate = CountEstimate(whole.counts * shares, whole.sigmas * shares)
    return replace(column, low=low_ends, high=high_ends), estimate


def _smoothed(known: CountEstimate, widths: Floats, has_room: Flags) -> CountEstimate:
    """Noise must not leave holes in a body, so a count is drawn towards its neighbours' density.

    The sigmas stay as they were measured.
    """
    cells = np.flatnonzero(has_room)
    if cells.size < 3:
        return known
    counts, sigmas = known.counts[cells], known.sigmas[cells]
    widths = widths[cells].clip(min=1e-140)
    densities = np.pad(counts.clip(min=0) / widths, 1, mode="reflect")
    guesses = np.sqrt(densities[:-2]) * np.sqrt(densities[2:]) * widths
    variances = (_NEIGHBOUR_RELATIVE_STD * np.maximum(guesses, counts)) ** 2
    gains = np.where(guesses > 0, sigmas**2 / (sigmas**2 + variances), 0)
    smoothed = known.counts.copy()
    smoothed[cells] += gains * (guesses - counts)
    return CountEstimate(smoothed, known.sigmas)


def _without_gaps(
    survey: Survey, column: Column, estimate: CountEstimate
) -> tuple[Column, CountEstimate]:
    """Noise must not put rows between a few codes, or far out between two clusters."""
    low, high = body_edges(survey)
    inner = (column.low < column.high) & (column.low >= low) & (column.low < high)
    if not inner.any():
        return column, estimate
    doubtful: Flags = inner
    if (
        np.isfinite(survey.top)
        or estimate[np.flatnonzero(inner)].total().scores[0] > _GAP_Z_THRESHOLD
    ):
        _, _, spread = moments(column, np.where(inner & (estimate.scores < 2), 0, estimate.counts))
        doubtful = inner & (column.high - column.low > _GAP_SPREADS * spread)
    kept = np.flatnonzero(~doubtful | (estimate.scores > _GAP_Z_THRESHOLD))
    return replace(column, low=column.low[kept], high=column.high[kept]), estimate[kept]


def _mean_figures(
    survey: Survey, ends: list[End], column: Column, estimate: CountEstimate
) -> tuple[float, float, CutTail | None]:
    """How unsure the mean is, and what cutting the tails does to it."""
    middles, mean, spread = moments(column, estimate.counts)
    counts = estimate.counts.clip(min=0)
    rows, (low, high) = float(counts.sum()), body_edges(survey)
    counted = ((column.low >= low) & (column.low < high)) | np.isin(column.low, survey.spikes)
    variance = float((((middles - mean) * estimate.sigmas)[counted] ** 2).sum())
    cut_rows = shift = doubt = 0.0
    for end in ends:
        chance, horizon = 1 - end.tail.empty, _TAIL_HORIZON * (end.span + end.reach)
        if not end.reach:
            # Rows that may lie beyond a proved edge, and have been given no range.
            nearer = float(end.tail.distances(np.array([0.5]))[0])
            distance = abs(end.edge - mean) + min(nearer, end.span + survey.grid.step)
            doubt += chance * (end.tail.expected_rows * distance) ** 2 * (1 - chance) * 0.5
        if chance < 0.5 or not horizon:
            continue
        size = end.tail.counts(np.array([0, np.inf]))
        variance += float(size.sigmas[0] * (end.edge - mean)) ** 2
        doubt += float(end.tail.excess(0, end.reach + horizon / 3).sigmas[0]) ** 2
        if chance < _SURE_TAIL:
            continue
        cut_rows += chance * float(end.tail.counts(np.array([end.reach, np.inf])).counts[0])
        shift -= end.way * chance * float(end.tail.excess(end.reach, end.reach + horizon).counts[0])
    visible = abs(shift) > _MIN_REPORTED_SHIFT * float(counts @ np.abs(middles))
    cut = CutTail(min(float(cut_rows) / rows, 1.0), float(shift) / rows, mean) if visible else None
    unit = rows * max(spread, 1e-140)
    return (
        variance**0.5 / unit,
        doubt**0.5 / unit,
        cut if isinstance(column.notation, Numbers) else None,
    )


def moments(column: Column, counts: Floats) -> tuple[Floats, float, float]:
    """The middle of each range, and the column's mean and standard deviation."""
    low, high = (each.clip(-1e130, 1e130) for each in (column.low, column.high))
    middles, weights = (low + high) / 2, counts.clip(min=1e-9) / counts.clip(min=1e-9).sum()
    mean = float(weights @ middles)
    return middles, mean, float(weights @ ((middles - mean) ** 2 + (high - low) ** 2 / 12)) ** 0.5
