"""Where a column's body ends on each side, and how far its tails are drawn.

The body runs between the outermost values that are proved to hold rows. A tail is drawn only as
far as the evidence bears, and the farther that would be from the body, the more evidence it needs.
"""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.parsing.notation import Dates
from tabtrust.privacy.discovery.intervals import rounded
from tabtrust.privacy.discovery.survey import Bounds, Survey
from tabtrust.privacy.discovery.tails import Tail, TailPrior

_DETACHED_SPANS, _DETACHED_STEPS = 1.5, 4
"""A spike lies apart from the body, as a code for "unknown" does, beyond both of these gaps."""
_BODY_Z_THRESHOLD = 6
"""Sigmas of rows beside a lone spike that make a body, and not just the start of a tail."""
_DENSITY_SIGMAS = 5
"""The density at an edge is taken over rows worth so many sigmas."""
_FEW_VALUES = 24
"""In a column with no more values than this, a single one that does not exist is noticed."""
_RISK, _FEW_VALUES_RISKS, _DECLARED_RISK = 0.3, (0.02, 0.1), 0.5
"""The greatest chance that a tail is drawn past the real one at all."""
_FAR_RISK, _DECLARED_FAR_RISK = 0.008, 0.05
_EMPTY_RISK = 0.005
"""The greatest chance that it is drawn far past, or where the real one has no row."""
_FAR, _FEW_VALUES_FAR = 0.8, 0.24
"""How far that is, as a share of the width of the real values."""
_SHOWN_Z_THRESHOLD = 1.5
"""Sigmas that suggest rows. This only holds a fitted tail back, so it need not be proof."""
_USUAL_MAXIMA = (1.0, 100.0)
"""Shares and percentages stop here, so a tail passes these only on good evidence."""
_USUAL_MAXIMUM_RISK = 0.03


@dataclass(frozen=True)
class End:
    """One side of a column: a `tail` from the body's `edge`, upward if `way` is 1 and else down.

    It may be drawn as far as the edge `limit`. The body is `span` wide.
    """

    way: int
    edge: float
    span: float
    limit: float
    tail: Tail

    @property
    def reach(self) -> float:
        """The distance from the edge to the limit."""
        return abs(self.limit - self.edge)

    def cuts(self, survey: Survey, shares: Floats) -> Floats:
        """Round edges beyond which about those falling `shares` of the tail lie, outward."""
        distances = self.tail.distances(shares)
        leeways = np.diff(distances, prepend=0) / 2
        leeways = np.maximum(leeways, np.maximum(distances / 8, survey.grid.step))
        # A cut within the first value would part nothing from the rest.
        distances = distances.clip(min=survey.grid.step)
        cuts = rounded(survey.notation, self.edge + self.way * distances, leeways)
        return np.unique(cuts[self.way * (cuts - self.edge) > 0])[:: self.way]


def body_edges(survey: Survey) -> tuple[float, float]:
    """The lower and the upper edge. They are equal while too little is proved to have a body."""
    grid, (first, last) = survey.grid, survey.edges[[0, -1]]
    spikes = _attached_spikes(survey)
    low = min(survey.bottom, spikes.min(initial=np.inf))
    high = max(survey.top, grid.above(spikes).max(initial=-np.inf))
    if np.isinf(low):
        low = high = first if first > 0 else min(zero_edge(survey), last)
    elif low > high:
        low = high = min(low, high, key=abs)
    if spikes.size == 1:
        low, high = _beside_one_spike(survey, float(spikes[0]), low, high)
    # An interval of one value has no unknown extent, so it belongs to the body once proved.
    if high == survey.top and _is_alone(survey, high, 1):
        high = grid.above(np.array([high]))[0]
    if low == survey.bottom and _is_alone(survey, low, -1):
        low = grid.below(np.array([low]))[0]
    return float(np.clip(low, first, last)), float(np.clip(high, first, last))


def zero_edge(survey: Survey) -> float:
    """The edge between negative values and the rest."""
    return float(survey.grid.at_or_above(np.zeros(1))[0])


def find_ends(survey: Survey, bounds: Bounds, noise: float) -> list[End]:
    """The sides that have room for a tail. `noise` is that of an ordinary histogram."""
    low, high = body_edges(survey)
    ends = []
    for way, edge, declared in ((-1, low, bounds[0] is not None), (1, high, bounds[1] is not None)):
        seen, bound = survey.counts_beyond(edge, way), _bound(survey, edge, way, declared)
        cells = np.flatnonzero(survey.beyond(edge, way) & survey.intervals.has_room)
        if bound <= 0 or not cells.size or not (seen.near < bound).any():
            continue
        total = survey.known[cells].total()
        density = _density(survey, low, high, way, noise)
        # With nothing proved, declared bounds are all that says where the rows are.
        blind = None not in bounds and np.isinf(survey.top) and not survey.spikes.size
        typical = bound / 8 if blind else _typical_distance(survey, edge, high - low, density)
        tail = Tail.fit(seen, total, TailPrior(typical, bound, 0.0 if blind else 0.5, density))
        reach = _reach(survey, tail, edge, way, high - low, declared)
        ends.append(End(way, edge, high - low, _limit(survey, edge, way, reach, bound), tail))
    return ends


def _beside_one_spike(survey: Survey, spike: float, low: float, high: float) -> tuple[float, float]:
    """Amounts that are mostly zero are best fitted whole, while they are too few to cut."""
    edges = [low, high]
    for side, (start, stop) in enumerate(
        ((low, spike), (survey.grid.above(np.array([spike]))[0], high))
    ):
        nearer = (stop, start)[side]
        is_wide = (survey.beyond(start, 1) & survey.beyond(stop, -1) & survey.is_wide).any()
        if is_wide and nearer in survey.edges and not _has_rows(survey, start, stop):
            edges[side] = float(nearer)
    return edges[0], edges[1]


def _has_rows(survey: Survey, start: float, stop: float) -> bool:
    between = np.flatnonzero(survey.beyond(start, 1) & survey.beyond(stop, -1))
    return bool(between.size and survey.known[between].total().scores[0] > _BODY_Z_THRESHOLD)


def _is_alone(survey: Survey, edge: float, way: int) -> bool:
    """Whether the interval just beyond an edge is one value, and more than noise."""
    cell = int(np.searchsorted(survey.edges, edge)) - (way < 0)
    if not 0 <= cell < survey.intervals.count:
        return False
    return bool(not survey.is_wide[cell] and survey.known.scores[cell] > 3)


def _attached_spikes(survey: Survey) -> Floats:
    """The proved points, without those that a wide gap parts from most of the rows."""
    runs = np.array([survey.top, survey.bottom])
    runs = runs[(runs > survey.edges[0]) & (runs < survey.edges[-1])]
    points, counts = (
        each[survey.is_proved] for each in (survey.intervals.points, survey.at_points.counts)
    )
    marks = np.append(points.clip(*survey.edges[[0, -1]]), runs)
    order = np.argsort(marks)
    marks, weights = marks[order], np.append(counts, np.full(runs.size, np.inf))[order]
    if (
        counts.size
        and counts.max() > survey.known.counts.sum()
        and not _has_rows(survey, survey.bottom, survey.top)
    ):
        # The other rows have no proved extent, so no gap can be measured against them.
        weights[order == counts.argmax()] = -np.inf
    while marks.size > 2:
        gap = int(np.diff(marks).argmax()) + 1
        lighter, heavier = sorted(
            (slice(gap), slice(gap, None)), key=lambda at: np.abs(weights[at]).sum()
        )
        least = max(_DETACHED_SPANS * np.ptp(marks[heavier]), _DETACHED_STEPS * survey.grid.step)
        if (
            np.isinf(weights[lighter]).any()
            or marks[heavier].size < 2
            or marks[gap] - marks[gap - 1] <= least
        ):
            break
        marks, weights = marks[heavier], weights[heavier]
    spikes: Floats = marks[weights < np.inf]
    return spikes


def _bound(survey: Survey, edge: float, way: int, declared: bool) -> float:
    """How far a tail may reach. Noise must not change a sign, so crossing zero needs proof."""
    bound = abs(float(survey.edges[0 if way < 0 else -1]) - edge)
    if isinstance(survey.notation, Dates) or (declared and np.isinf(survey.top)):
        return bound
    zero = zero_edge(survey)
    if way < 0 and edge >= zero and survey.bottom > zero:
        return min(bound, edge - zero)
    if way > 0 and edge < 0:
        return min(bound, float(survey.grid.above(np.zeros(1))[0]) - edge)
    return bound


def _density(survey: Survey, low: float, high: float, way: int, noise: float) -> float | None:
    """The rows per unit just inside an edge, or None if the body is no more than one value."""
    if high <= survey.grid.above(np.array([low]))[0]:
        return None
    places = np.append(survey.edges[:-1], survey.intervals.points)
    least = _DENSITY_SIGMAS * noise
    counts = np.append(survey.known.counts, survey.at_points.counts.clip(max=2 * least))
    if way < 0:
        stops = np.append(survey.edges[1:], survey.grid.above(survey.intervals.points))
    inside = np.flatnonzero((places >= low) & (places < high))
    depths = (high - places if way > 0 else stops - low)[inside]
    order = np.argsort(depths)
    rows = counts[inside][order].cumsum()
    # A spike at the edge says little of the density round it, so some width is taken in.
    enough = np.flatnonzero((rows >= least) & (depths[order] >= (high - low) / 20))
    if not enough.size:
        return None
    return float(rows[enough[0]] / depths[order][enough[0]])


def _typical_distance(survey: Survey, edge: float, span: float, density: float | None) -> float:
    """The middle of the scales that are tried for a tail."""
    step = survey.grid.step
    if density is not None:
        return max(span / 4, step)
    if survey.edges[0] < survey.top < survey.bottom < survey.edges[-1]:
        return (survey.bottom - survey.top) / 2
    if isinstance(survey.notation, Dates):
        return 365.0 * survey.notation.per_day
    return max(
        abs(edge) / 2, 10 * step if step >= 1 else 30.0 * (abs(edge) < 1e-100 + 2 * step), step
    )


def _reach(survey: Survey, tail: Tail, edge: float, way: int, span: float, declared: bool) -> float:
    """The distance to which a tail is drawn."""
    step, ends = survey.grid.step, tail.ends
    if declared:
        far = tail.quantile(ends + _FAR * (span + ends), _DECLARED_FAR_RISK)
        return min(tail.quantile(ends, _DECLARED_RISK), max(far, _FAR * span))
    if tail.empty > _EMPTY_RISK:
        return 0.0
    # In a column that is mostly spikes, those are probably most of its values.
    spiky = survey.spikes.size > 2 and survey.at_points.counts.sum() > 3 * survey.known.counts.sum()
    ends = np.ceil(ends / step) * step if step else ends
    few = span + ends <= _FEW_VALUES * step
    widths = (span + ends - step).clip(min=0)
    shares = np.where(few | (spiky and span > _FEW_VALUES * step), _FEW_VALUES_FAR, _FAR)
    likely = tail.quantile(ends, _FEW_VALUES_RISKS[way > 0] if few @ tail.weights > 0.5 else _RISK)
    reach = min(likely, tail.quantile(ends + shares * widths, _FAR_RISK))
    # Real tails can end in ways that no curve does, so the bare counts must bear this out too.
    shown = _shown_reach(survey, edge, way) + step
    far = _FEW_VALUES_FAR if span + shown <= _FEW_VALUES * step / 2 else _FAR
    reach = min(reach, shown + far * (span + shown - step))
    if way > 0 and not isinstance(survey.notation, Dates):
        sure = edge + tail.quantile(ends, _USUAL_MAXIMUM_RISK)
        for most in survey.grid.above(np.array(_USUAL_MAXIMA)):
            reach = min(reach, most - edge) if sure <= most and edge > most / 2 else reach
    return float(reach)


def _shown_reach(survey: Survey, edge: float, way: int) -> float:
    """The greatest distance beyond which the latest counts suggest any rows."""
    cells = np.flatnonzero(survey.beyond(edge, way))[::-way]
    known = survey.known[cells]
    shown = known.counts.cumsum() > _SHOWN_Z_THRESHOLD * np.sqrt((known.sigmas**2).cumsum())
    return float(np.abs(survey.edges[cells[shown] + (way < 0)] - edge).max(initial=0))


def _limit(survey: Survey, edge: float, way: int, reach: float, bound: float) -> float:
    """The last edge within `reach`, allowing for the error of floats."""
    grid = survey.grid
    aim = np.array([edge + way * (min(reach, bound) + 0.1 * grid.step)])
    limit = grid.below(grid.above(aim)) if way > 0 else grid.at_or_above(aim)
    return float(limit.clip(*survey.edges[[0, -1]])[0]) if reach > 0 else edge
