"""A column's body: the stretch between the outermost values that are proved to hold rows."""

from functools import lru_cache

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.privacy.discovery.survey import Survey

_DETACHED_SPANS, _DETACHED_STEPS = 1.5, 4
"""A spike lies apart from the body, as a code for "unknown" does, beyond both of these gaps."""
_BODY_Z_THRESHOLD = 6
"""Sigmas of rows beside a lone spike that make a body, and not just the start of a tail."""
_FEW_SIGMAS = 11
"""Beyond this many in all, they are enough to be cut into intervals."""
_VALUE_Z_THRESHOLD = 3
"""Sigmas that show the rows which were proved beyond an edge to hold the first value there."""


@lru_cache(maxsize=1)  # Every step between two histograms asks for them.
def body_edges(survey: Survey) -> tuple[float, float]:
    """The lower and the upper edge. They are equal while too little is proved to have a body."""
    first, last = survey.edges[[0, -1]]
    spikes = _attached_spikes(survey)
    low = min(survey.bottom, spikes.min(initial=np.inf))
    high = max(survey.top, survey.grid.above(spikes).max(initial=-np.inf))
    if np.isinf(low):
        low = high = survey.zero
    elif low > high:
        low = high = min(low, high, key=abs)
    if spikes.size == 1 and survey.known.counts.sum() < _FEW_SIGMAS * survey.known.sigmas.max():
        # Amounts that are mostly zero are best fitted whole, while they are too few to cut.
        spike, after = spikes[0], survey.next_edge(spikes[0], 1)
        low = spike if _is_vague(survey, low, spike) else low
        high = after if _is_vague(survey, after, high) else high
    # An interval of one value has no unknown extent, so it belongs to the body once proved.
    if high == survey.top and _holds_one_value(survey, high, 1):
        high = survey.next_edge(high, 1)
    if low == survey.bottom and _holds_one_value(survey, low, -1):
        low = survey.next_edge(low, -1)
    return float(np.clip(low, first, last)), float(np.clip(high, first, last))


def _attached_spikes(survey: Survey) -> Floats:
    """The proved points, without those that a wide gap parts from most of the rows."""
    first, last = survey.edges[[0, -1]]
    runs = np.array([edge for edge in (survey.top, survey.bottom) if first < edge < last])
    points = survey.intervals.points[survey.is_proved].clip(first, last)
    counts = survey.at_points.counts[survey.is_proved]
    has_extent = _has_rows(survey, survey.bottom, survey.top)
    # A gap cannot be measured against rows of no proved extent, so a larger spike then stays.
    stays = np.append((counts > survey.known.counts.sum()) & (not has_extent), np.isfinite(runs))
    marks, weights = np.append(points, runs), np.append(counts, np.zeros(runs.size))
    kept = np.argsort(marks)
    while kept.size > 2:
        gaps = np.diff(marks[kept])
        sides = np.split(kept, [gaps.argmax() + 1])
        lighter, heavier = sorted(sides, key=lambda at: (stays[at].any(), weights[at].sum()))
        least = max(_DETACHED_SPANS * np.ptp(marks[heavier]), _DETACHED_STEPS * survey.grid.step)
        if stays[lighter].any() or heavier.size < 2 or gaps.max() <= least:
            break
        kept = heavier
    return points.take(kept[kept < points.size])


def _has_rows(survey: Survey, start: float, stop: float) -> bool:
    between = np.flatnonzero(survey.between(start, stop))
    return bool(between.size and survey.known[between].total().scores[0] > _BODY_Z_THRESHOLD)


def _is_vague(survey: Survey, start: float, stop: float) -> bool:
    """Whether the intervals between two edges are wide, and hold too few rows to show where."""
    is_wide = (survey.between(start, stop) & survey.is_wide).any()
    return bool(is_wide) and not _has_rows(survey, start, stop)


def _holds_one_value(survey: Survey, edge: float, way: int) -> bool:
    """Whether the interval just beyond an edge is one value, and more than noise."""
    cell = int(np.searchsorted(survey.edges, edge)) - (way < 0)
    if not 0 <= cell < survey.intervals.count:
        return False
    return bool(not survey.is_wide[cell] and survey.known.scores[cell] > _VALUE_Z_THRESHOLD)
