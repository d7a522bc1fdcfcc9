"""Where each histogram of a column is cut, given what the earlier ones have shown."""

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.parsing.notation import Dates
from tabtrust.privacy.discovery.body import body_edges
from tabtrust.privacy.discovery.ends import End
from tabtrust.privacy.discovery.intervals import magnitudes, split
from tabtrust.privacy.discovery.survey import Survey

PIECE_SIGMAS, _MIN_PIECE_SHARE = 3.0, 0.01
"""An interval is cut into pieces of so many sigmas, or this share of the rows if that is more."""
HEAVY_SIGMAS, _OUTERMOST_SIGMAS = 10, 6.5
"""An interval of a tail with more rows than this is cut like one of the body; the last, sooner."""
_TAIL_SIGMAS = np.array([14, 10, 6.5, 3.5, 1.4, 0.3])
"""A tail is cut where about so many sigmas of rows are expected to lie beyond."""
_LOCATING_PIECES = 10
"""The fewest pieces for an interval that holds most of the rows, however few those are."""
_SHORT_TAIL = 4
"""In a tail of fewer values, the last one is counted alone, since it may well not exist."""
_NEGLIGIBLE_RATIO = 500
"""Magnitudes this far below the smallest of several spikes get no intervals of their own."""
_LONE_SPIKE_GAPS = np.array([4, 50, 500])
"""One spike gives no scale, so the rest is first cut at so many units above it."""
_ZERO_Z_THRESHOLD = 1.5
"""Sigmas of zeros that keep them an interval of their own in the next histogram."""
_NINES = np.array([-9999, -999, -99, -9, -1, 9, 99, 999, 9999, 99_999, 999_999], dtype=np.float64)
"""The usual codes for "unknown", and caps on amounts."""


def first_edges(survey: Survey) -> Floats:
    """For rows that could be of any magnitude."""
    edges, sizes = magnitudes(survey.notation), np.abs(survey.spikes[survey.spikes != 0])
    if isinstance(survey.notation, Dates):
        return edges
    if survey.spikes.size > 1:
        edges = edges.compress(np.abs(edges) > sizes.min() / _NEGLIGIBLE_RATIO)
    return np.append(edges, survey.next_edge(survey.zero, 1))


def edges_beside_spikes(survey: Survey) -> Floats:
    """For rows that are too few to be found among all magnitudes, and are probably close by."""
    low, high = body_edges(survey)
    gaps = np.array([max((high - low) / 3, survey.grid.step)])
    if survey.spikes.size == 1:
        gaps = max(survey.grid.step, abs(low) / 100, float(low == 0)) * _LONE_SPIKE_GAPS
    return survey.grid.at_or_above(np.append(low - gaps[0], high + gaps))


def lasting_edges(survey: Survey) -> Floats:
    """Those that every histogram has: the body's, those round its spikes, and zero.

    Many amounts are exactly zero in some rows, so that value is counted alone while it seems so.
    """
    low, high = body_edges(survey)
    spikes = survey.spikes[(survey.spikes >= low) & (survey.spikes < high)]
    proved = [edge for edge in (survey.top, survey.bottom) if np.isfinite(edge)]
    zero = [] if isinstance(survey.notation, Dates) else [survey.zero]
    if zero and (survey.known.scores[survey.holds_only_zero] > _ZERO_Z_THRESHOLD).any():
        zero.append(survey.next_edge(survey.zero, 1))
    return np.concatenate([[low, high], proved, zero, spikes, survey.grid.above(spikes)])


def far_codes(survey: Survey) -> Floats:
    """The bounds and rows of nines that lie far from the body. Many rows may hold exactly one."""
    grid, (first, last) = survey.grid, survey.edges[[0, -1]]
    caps = np.array([bound for bound in survey.bounds if bound is not None])
    codes = caps if isinstance(survey.notation, Dates) else np.append(caps, _NINES)
    low, high = body_edges(survey)
    gap = max(high - low, _SHORT_TAIL * grid.step)
    far = (codes < low - gap) | (codes > high + gap)
    return codes.compress(far & (codes >= first) & (codes < last) & grid.holds(codes))


def piece_rows(survey: Survey, noise: float) -> float:
    """The rows that an interval of the body should hold, if it is counted with that `noise`."""
    return max(PIECE_SIGMAS * noise, _MIN_PIECE_SHARE * survey.clear_rows)


def is_heavy(survey: Survey, noise: float) -> Flags:
    """Which intervals have rows enough to be cut without regard to any tail."""
    known = survey.known
    full = (known.counts > HEAVY_SIGMAS * noise) | _holds_most(survey)
    # An outermost interval reaches to every magnitude, which a fitted tail would search too slowly.
    outermost = ~survey.between(*survey.edges[[1, -2]]) & (len(survey.history) > 1)
    full |= outermost & (known.counts > _OUTERMOST_SIGMAS * noise)
    return survey.is_wide & full & (known.scores > 5)


def finer_edges(survey: Survey, ends: list[End], rows: float, noise: float) -> Floats:
    """Round edges that cut the body into pieces of about so many `rows`, and some in each tail."""
    edges, heavy = survey.edges, np.flatnonzero(is_heavy(survey, noise))
    low, high = body_edges(survey)
    start, stop = edges[heavy].min(initial=low), edges[heavy + 1].max(initial=high)
    cells = np.flatnonzero(survey.between(start, stop))
    cuts = [np.array([start, stop]), _pooled_edges(survey, cells, rows)]
    known = survey.known
    # The values may stop anywhere inside an outer interval, so those are cut finer.
    pieces = (known.counts - known.sigmas / 2) / rows * np.where(survey.between(low, high), 1, 1.5)
    # An interval that holds nearly every row may hold them in a small part of it.
    pieces = np.where(_holds_most(survey), pieces.clip(min=_LOCATING_PIECES), pieces)
    for cell in cells[(survey.is_wide & (pieces > 1.6) & (known.scores > 3))[cells]]:
        cuts.append(split(survey.notation, edges[cell], edges[cell + 1], pieces[cell]))
    cuts += [
        _tail_edges(survey, end, noise) for end in ends if end.edge == (start, stop)[end.way > 0]
    ]
    return np.concatenate(cuts)


def _holds_most(survey: Survey) -> Flags:
    rows = float(survey.known.counts[survey.known.scores > 2].sum() + survey.at_points.counts.sum())
    return survey.known.counts > 0.8 * rows


def _pooled_edges(survey: Survey, cells: Ints, rows: float) -> Floats:
    """The starts of those intervals, with thin neighbours joined: each adds noise to the mean."""
    known = survey.known
    alone = ~survey.is_wide | (known.counts > (2 * known.sigmas).clip(rows / 2, rows))
    starts, pooled = [], np.inf
    for cell in cells:
        if alone[cell] or pooled > 0.7 * rows:
            starts.append(cell)
            pooled = np.inf if alone[cell] else 0.0
        pooled += known.counts[cell]
    return survey.edges.take(np.array(starts, dtype=np.int64))


def _tail_edges(survey: Survey, end: End, noise: float) -> Floats:
    shares = _TAIL_SIGMAS * noise / max(end.tail.expected_rows, 2.5 * noise)
    shares = shares[shares < 0.7]
    # Rows that continue no body may start well away from the edge.
    cuts = end.cuts(survey, shares if end.span > survey.grid.step else np.append(0.9, shares))
    if end.reach >= _SHORT_TAIL * survey.grid.step:
        return cuts
    beside = survey.next_edge(end.limit, -end.way if end.reach else end.way)
    return np.append(cuts, [end.limit, beside])
