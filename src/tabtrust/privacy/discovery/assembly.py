"""A column's final ranges and their counts, from the intervals of its body and from its tails."""

from dataclasses import dataclass, replace

import numpy as np

from tabtrust.arrays import Flags, Floats
from tabtrust.data.column import Column
from tabtrust.parsing.notation import Numbers
from tabtrust.privacy.count_estimate import CountEstimate, CutTail
from tabtrust.privacy.discovery.body import body_edges
from tabtrust.privacy.discovery.drawn_tails import DrawnTail, drawn_tail
from tabtrust.privacy.discovery.ends import End
from tabtrust.privacy.discovery.intervals import Partition
from tabtrust.privacy.discovery.survey import Survey

_NEIGHBOUR_RELATIVE_STD = 0.5
"""How far a count may differ from what its neighbours suggest, as a share of the larger."""
_GAP_Z_THRESHOLD = 3.0
"""Sigmas that a range needs where the body may well have a gap. Noise gives that once in 740."""
_GAP_SPREADS = 2.0
"""A range of the body is such a place if it is wider than so many standard deviations."""
_MIN_REPORTED_SHIFT = 0.05
"""A cut tail is reported if it moves the mean by this share of the column's mean size."""
_LARGEST_INTEGER = 9e18
"""A little less than a 64-bit integer holds."""


@dataclass(frozen=True)
class Ranges:
    """A column and its counts. The errors of its mean are in its standard deviations."""

    column: Column
    estimate: CountEstimate
    body_error: float = 0.0
    tail_error: float = 0.0
    cut_tail: CutTail | None = None


def assemble(survey: Survey, ends: list[End]) -> Ranges:
    """The column as it stands after the histograms so far."""
    tails = {end: drawn_tail(survey, end) for end in ends if end.reach}
    column, estimate = _without_gaps(survey, *_drawn_ranges(survey, tails))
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
    # Rows that got no range are "other", or the column would seem to say that the table is shorter.
    counted = survey.known.total()
    placed = estimate.counts.sum() - survey.at_points.counts[survey.is_proved].sum()
    whole.counts[column.other] += counted.counts[0] - placed
    whole.sigmas[column.other] = np.hypot(whole.sigmas[column.other], counted.sigmas[0])
    if not (estimate.counts > 0).any():
        return Ranges(column, whole, 0.0, np.inf)
    return Ranges(
        column,
        whole,
        *_mean_errors(survey, ends, column, estimate),
        _cut_tail(tails, column, estimate),
    )


def _drawn_ranges(survey: Survey, tails: dict[End, DrawnTail]) -> tuple[Column, CountEstimate]:
    """The proved points, the body's intervals and the tails', with the counts of those ranges."""
    low, high = body_edges(survey)
    body = np.flatnonzero(survey.beyond(low, 1) & survey.beyond(high, -1))
    edges = np.append(survey.edges[body], high)
    # The zeros of an amount owe nothing to the density beside them.
    is_smooth = survey.intervals.has_room & ~survey.holds_only_zero
    counts = _smoothed(survey.known[body], np.diff(edges), is_smooth[body])
    for end, (cuts, own, _) in tails.items():
        edges = np.union1d(edges, cuts)
        counts = CountEstimate.join(*(counts, own[:: end.way])[:: end.way])
    proved = np.flatnonzero(survey.is_proved)
    points, at_points = survey.intervals.points[proved], survey.at_points[proved]
    if edges.size < 2:
        return replace(survey.intervals.column, low=points, high=points), at_points
    intervals = Partition.of(survey.intervals.column, edges, points)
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


def _smoothed(known: CountEstimate, widths: Floats, is_smooth: Flags) -> CountEstimate:
    """Noise must not leave holes in a body, so a count is drawn towards its neighbours' density.

    The sigmas stay as they were measured.
    """
    cells = np.flatnonzero(is_smooth)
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


def _mean_errors(
    survey: Survey, ends: list[End], column: Column, estimate: CountEstimate
) -> tuple[float, float]:
    """The error of the mean from noise in the counts, and from doubt about the tails' reach."""
    middles, mean, spread = moments(column, estimate.counts)
    low, high = body_edges(survey)
    counted = ((column.low >= low) & (column.low < high)) | np.isin(column.low, survey.spikes)
    noise, doubt = float((((middles - mean) * estimate.sigmas)[counted] ** 2).sum()), 0.0
    for end in ends:
        tail, distance = end.tail, abs(end.edge - mean)
        if end.reach:
            noise += float(tail.counts(np.array([0, np.inf])).sigmas[0] * distance) ** 2
            doubt += float(tail.excess(end.reach + 2 * (end.span + end.reach)).sigmas[0]) ** 2
        else:
            # A tail that has been given no range may exist all the same.
            distance += min(float(tail.distances(np.array([0.5]))[0]), end.span + survey.grid.step)
            doubt += ((1 - tail.empty) * tail.expected_rows * distance) ** 2 / 2
    unit = float(estimate.counts.clip(min=0).sum()) * max(spread, 1e-140)
    return noise**0.5 / unit, doubt**0.5 / unit


def _cut_tail(
    tails: dict[End, DrawnTail], column: Column, estimate: CountEstimate
) -> CutTail | None:
    middles, mean, _ = moments(column, estimate.counts)
    counts = estimate.counts.clip(min=0)
    shift = -float(sum(end.way * drawn.shortfall for end, drawn in tails.items()))
    visible = abs(shift) > _MIN_REPORTED_SHIFT * float(counts @ np.abs(middles))
    if not (visible and isinstance(column.notation, Numbers)):
        return None
    rows = float(counts.sum())
    return CutTail(min(float(sum(end.cut_rows for end in tails)) / rows, 1.0), shift / rows, mean)


def moments(column: Column, counts: Floats) -> tuple[Floats, float, float]:
    """The middle of each range, and the column's mean and standard deviation."""
    low, high = (each.clip(-1e130, 1e130) for each in (column.low, column.high))
    middles, weights = (low + high) / 2, counts.clip(min=1e-9) / counts.clip(min=1e-9).sum()
    mean = float(weights @ middles)
    return middles, mean, float(weights @ ((middles - mean) ** 2 + (high - low) ** 2 / 12)) ** 0.5
