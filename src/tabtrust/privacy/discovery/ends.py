"""How far the tails beyond a column's body are drawn.

A tail is drawn only as far as the evidence bears, and the farther that would be from the body,
the more evidence it needs.
"""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.parsing.notation import Dates
from tabtrust.privacy.discovery.body import body_edges
from tabtrust.privacy.discovery.intervals import rounded
from tabtrust.privacy.discovery.survey import Survey
from tabtrust.privacy.discovery.tails import Tail, TailCounts, TailPrior

_DENSITY_SIGMAS = 5
"""The density at an edge is taken over rows worth so many sigmas."""
_FEW_VALUES = 24
"""In a column with no more values than this, a single one that does not exist is noticed."""
_RISK, _DECLARED_RISK = 0.25, 0.5
"""The greatest chance that a tail is drawn past the real one at all."""
_FEW_VALUES_RISKS = {-1: 0.02, 1: 0.1}
"""The same among few values, by side. Counts thin out upward, but they start abruptly."""
_NEAR_ZERO_RISK, _NEAR_ZERO, _FINE_VALUES = 0.85, 0.55, 150
"""The same below a body that starts within this part of its width from zero, and has more values
than ages do. Amounts and durations of that kind nearly always run down to zero.
"""
_FAR_RISK, _DECLARED_FAR_RISK = 0.008, 0.05
"""The greatest chance that it is drawn far past. All were tuned on public tables."""
_FAR, _FEW_VALUES_FAR = 0.9, 0.24
"""How far that is, as a share of the width of the real values."""
_EMPTY_RISK = 0.005
"""The greatest chance that a tail is drawn where the real column has none."""
_SHOWN_Z_THRESHOLD = 1.9
"""Sigmas that suggest rows. This only holds a fitted tail back, so it need not be proof."""
_MAX_SCALE_RATIO = 5
"""Numbers are only drawn if their usual size is known to within this factor."""
_USUAL_MAXIMA = (1.0, 100.0)
"""Shares and percentages stop here, so a tail passes these only on good evidence."""
_USUAL_MAXIMUM_RISK = 0.03


@dataclass(frozen=True, eq=False)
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

    @property
    def cut_rows(self) -> float:
        """The rows that are expected beyond the limit."""
        beyond = self.tail.counts(np.array([self.reach, np.inf]))
        return (1 - self.tail.empty) * float(beyond.counts[0])

    def cuts(self, survey: Survey, shares: Floats) -> Floats:
        """Round edges beyond which about those falling `shares` of the tail lie, outward."""
        distances = self.tail.distances(shares)
        leeways = np.diff(distances, prepend=0) / 2
        leeways = np.maximum(leeways, np.maximum(distances / 8, survey.grid.step))
        # A cut within the first value would part nothing from the rest.
        distances = distances.clip(min=survey.grid.step)
        cuts = rounded(survey.notation, self.edge + self.way * distances, leeways)
        return np.unique(cuts[self.way * (cuts - self.edge) > 0])[:: self.way]


def find_ends(survey: Survey, noise: float) -> list[End]:
    """The sides that have room for a tail. `noise` is that of an ordinary histogram."""
    (low, high), bounds = body_edges(survey), survey.bounds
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
        span = high - low
        reach = _declared_reach(tail, span) if declared else _reach(survey, tail, edge, way, span)
        if not (span or survey.spikes.size or blind):
            reach = _reach_without_body(survey, tail, edge, way, reach)
        ends.append(End(way, edge, span, _limit(survey, edge, way, reach, bound), tail))
    return ends


def _bound(survey: Survey, edge: float, way: int, declared: bool) -> float:
    """How far a tail may reach. Noise must not change a sign, so crossing zero needs proof."""
    bound = abs(float(survey.edges[0 if way < 0 else -1]) - edge)
    if isinstance(survey.notation, Dates) or (declared and np.isinf(survey.top)):
        return bound
    zero = survey.zero
    if way < 0 and edge >= zero and survey.bottom > zero:
        return min(bound, edge - zero)
    if way > 0 and edge < 0:
        return min(bound, survey.next_edge(0.0, 1) - edge)
    return bound


def _density(survey: Survey, low: float, high: float, way: int, noise: float) -> float | None:
    """The rows per unit just inside an edge, or None if the body is no more than one value."""
    if high <= survey.next_edge(low, 1):
        return None
    places = np.append(survey.edges[:-1], survey.intervals.points)
    least = _DENSITY_SIGMAS * noise
    counts = np.append(survey.known.counts, survey.at_points.counts.clip(max=2 * least))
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
    # Beside zero, nothing gives a scale but habit: counts are small, and amounts are some tens.
    is_zero = abs(edge) <= max(step, 1e-100)
    return max(abs(edge) / 2, 10 * step, 30.0 if is_zero and step < 1 else 0.0)


def _declared_reach(tail: Tail, span: float) -> float:
    """Within declared bounds no value is wrong, but a few false rows far out would swamp a mean."""
    far = tail.quantile(tail.ends + _FAR * (span + tail.ends), _DECLARED_FAR_RISK)
    return min(tail.quantile(tail.ends, _DECLARED_RISK), max(far, _FAR * span))


def _reach(survey: Survey, tail: Tail, edge: float, way: int, span: float) -> float:
    """The distance to which a tail with no declared bound is drawn."""
    if tail.empty > _EMPTY_RISK:
        return 0.0
    step = survey.grid.step
    ends = np.ceil(tail.ends / step) * step if step else tail.ends
    few = span + ends <= _FEW_VALUES * step
    risk = _FEW_VALUES_RISKS[way] if few @ tail.weights > 0.5 else _RISK
    if way < 0 and tail.bound < _NEAR_ZERO * span and span > _FINE_VALUES * step:
        risk = _NEAR_ZERO_RISK
    likely = tail.quantile(ends, risk)
    # Scattered spikes that hold most of the rows are probably most of the values, too.
    scattered = survey.spikes.size > 2 and span > _FEW_VALUES * step
    few |= scattered and survey.at_points.counts.sum() > 3 * survey.known.counts.sum()
    margins = np.where(few, _FEW_VALUES_FAR, _FAR) * (span + ends - step)
    safe = tail.quantile(ends + margins, _FAR_RISK)
    # Real tails can end in ways that no curve does, so the bare counts must bear this out too.
    shown = _shown_reach(survey.counts_beyond(edge, way), tail) + step
    far = _FEW_VALUES_FAR if span + shown <= _FEW_VALUES * step / 2 else _FAR
    reaches = [likely, safe, shown + far * (span + shown - step)]
    if way > 0 and not isinstance(survey.notation, Dates):
        sure = edge + tail.quantile(ends, _USUAL_MAXIMUM_RISK)
        maxima = survey.grid.above(np.array(_USUAL_MAXIMA))
        reaches += [
            most - edge for most in maxima if most / 2 < edge <= most and sure <= 1.08 * most
        ]
    return float(min(reaches))


def _reach_without_body(survey: Survey, tail: Tail, edge: float, way: int, reach: float) -> float:
    """In a very short table. An empty column is better than one of the wrong magnitude."""
    near, far = (tail.quantile(tail.medians, chance) + abs(edge) for chance in (0.1, 0.9))
    if far > _MAX_SCALE_RATIO * near:
        return 0.0
    if survey.top >= survey.bottom:
        return reach
    # All that is proved is one run of intervals, so the rows may be anywhere within it.
    inside = abs((survey.top, survey.bottom)[way > 0] - edge)
    return max(reach, min(tail.quantile(tail.ends, _RISK), inside))


def _shown_reach(seen: TailCounts, tail: Tail) -> float:
    """The greatest distance beyond which the counts, taken together, suggest any rows."""
    order = np.argsort(-seen.near)
    distances, inverse = np.unique(
        np.append(seen.near[order], seen.far[order]), return_inverse=True
    )
    within = np.append(0, tail.counts(distances).counts.cumsum())[inverse].reshape(2, -1)
    counts, near = seen.estimate[order], seen.near[order]
    weights = (within[1] - within[0]) / counts.sigmas
    shown = (weights * counts.scores).cumsum() > _SHOWN_Z_THRESHOLD * np.sqrt((weights**2).cumsum())
    return max(float(near[shown].max(initial=0)), tail.quantile(tail.medians, 0.05))


def _limit(survey: Survey, edge: float, way: int, reach: float, bound: float) -> float:
    """The last edge within `reach`, allowing for the error of floats."""
    grid = survey.grid
    aim = np.array([edge + way * (min(reach, bound) + 0.1 * grid.step)])
    limit = grid.below(grid.above(aim)) if way > 0 else grid.at_or_above(aim)
    return float(limit.clip(*survey.edges[[0, -1]])[0]) if reach > 0 else edge
