"""What a series of noisy histograms has shown of one column of numbers or dates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabtrust.arrays import Flags, Floats
from tabtrust.data.column import Column
from tabtrust.parsing.grids import Grid
from tabtrust.parsing.notation import Dates, Notation
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery.intervals import Partition
from tabtrust.privacy.discovery.tails import TailCounts
from tabtrust.privacy.mechanisms import NoisyCounts

Bounds = tuple[float | None, float | None]

_FARTHEST = 1e120
"""Where the outermost intervals of numbers end. Squares of distances must not overflow."""
_WINDOWS = (1, 2, 4)
"""Runs of so many intervals are tested together, since rows may be spread over several."""
_Z_THRESHOLD, _MANY_Z_THRESHOLD, _MANY_INTERVALS = 4.6, 5.2, 40
"""Sigmas that prove a run to hold rows, and among more than so many intervals.

Either way, noise gives that to a run of an empty histogram about once in 10,000.
"""
_POINT_Z_THRESHOLD = 4.8
"""Sigmas that prove a guessed value. Noise gives that to one of ten once in 125,000 counts."""
_EXACT = 1e-6
"""The sigma of an interval that has no room for a row."""


@dataclass(frozen=True, eq=False)
class Survey:
    """The latest `intervals`, with the best `known` counts of them and of their `other` codes.

    The `spikes` are common values, and the other points are guesses. Some rows that hold no point
    are proved to lie at or above `top`, and some below `bottom`. `history` has the edges and the
    counts of each histogram. The `bounds` are declared.
    """

    intervals: Partition
    known: CountEstimate
    other: CountEstimate
    spikes: Floats
    bounds: Bounds
    top: float = -np.inf
    bottom: float = np.inf
    history: tuple[tuple[Floats, CountEstimate], ...] = ()

    @classmethod
    def of(cls, column: Column, estimate: CountEstimate, bounds: Bounds) -> "Survey":
        """Before any histogram, from a `column` that has only spikes."""
        notation = column.notation
        assert notation is not None
        limits = notation.limits if isinstance(notation, Dates) else (-_FARTHEST, _FARTHEST)
        low, high = (
            limit if own is None else own for own, limit in zip(bounds, limits, strict=True)
        )
        edges = np.append(min(low, high), notation.grid.above(np.array([max(low, high)])))
        return cls(
            Partition.of(column, edges, column.low),
            CountEstimate.unseen(1),
            estimate,
            column.low,
            bounds,
        )

    @property
    def notation(self) -> Notation:
        """The column's."""
        assert self.intervals.column.notation is not None
        return self.intervals.column.notation

    @cached_property
    def grid(self) -> Grid:
        """The values that the column can take."""
        return self.notation.grid

    @cached_property
    def zero(self) -> float:
        """The edge between negative values and the rest."""
        return float(self.grid.at_or_above(np.zeros(1))[0])

    @property
    def edges(self) -> Floats:
        """Those of the latest intervals."""
        return self.intervals.edges

    @cached_property
    def is_wide(self) -> Flags:
        """Whether each interval has more than one value."""
        wide: Flags = self.grid.above(self.edges[:-1]) < self.edges[1:]
        return wide

    @property
    def holds_only_zero(self) -> Flags:
        """Which interval, if any, has that one value."""
        is_zero: Flags = self.edges[:-1] == 0
        return is_zero & ~self.is_wide

    @property
    def clear_rows(self) -> float:
        """The rows of the intervals that stand out from the noise."""
        return float(self.known.counts[self.known.scores > 3].sum())

    @property
    def at_points(self) -> CountEstimate:
        """The counts of the points."""
        return self.other[: self.intervals.points.size]

    @cached_property
    def is_proved(self) -> Flags:
        """Whether each point is known to hold rows."""
        clear = self.at_points.scores > _POINT_Z_THRESHOLD
        return clear | np.isin(self.intervals.points, self.spikes)

    def guessing(self, values: Floats) -> "Survey":
        """With some more points, which nothing has counted yet."""
        old = self.intervals
        points = np.union1d(old.points, values)
        unseen = self.at_points.placed(np.searchsorted(points, old.points), points.size)
        other = CountEstimate.join(unseen, self.other[old.points.size :])
        return replace(self, intervals=Partition.of(old.column, old.edges, points), other=other)

    def cut_at(self, edges: Floats) -> Partition:
        """The same stretch of values in other intervals."""
        first, last = self.edges[[0, -1]]
        edges = np.unique(np.append(edges.clip(first, last), [first, last]))
        return Partition.of(self.intervals.column, edges, self.intervals.points)

    def measured(self, intervals: Partition, noisy: NoisyCounts) -> "Survey":
        """With one more histogram. Earlier counts sharpen it between the edges that both have."""
        seen, room = CountEstimate.of(noisy), intervals.has_room
        own = CountEstimate(
            np.where(room, noisy.counts[: intervals.count], 0), np.where(room, noisy.sigma, _EXACT)
        )
        shared = np.intersect1d(self.edges, intervals.edges)
        before, parents = (
            np.searchsorted(shared, edges[:-1], side="right") - 1
            for edges in (self.edges, intervals.edges)
        )
        known = own.given(self.known.merged(before), parents)
        known = CountEstimate(known.counts, known.sigmas.clip(min=_EXACT))
        starts, stops = _proved_runs(intervals, known)
        return replace(
            self,
            intervals=intervals,
            known=known,
            other=seen[intervals.count :].given(self.other),
            top=float(starts.max(initial=self.top)),
            bottom=float(stops.min(initial=self.bottom)),
            history=(*self.history, (intervals.edges, own)),
        )

    def next_edge(self, edge: float, way: int) -> float:
        """The edge one value higher if `way` is 1, and one value lower if it is -1."""
        return float((self.grid.above if way > 0 else self.grid.below)(np.array([edge]))[0])

    def between(self, start: float, stop: float) -> Flags:
        """The intervals from one edge up to another."""
        return self.beyond(start, 1) & self.beyond(stop, -1)

    def beyond(self, edge: float, way: int) -> Flags:
        """The intervals above an edge if `way` is 1, and those below it if it is -1."""
        return self.edges[:-1] >= edge if way > 0 else self.edges[:-1] < edge

    def counts_beyond(self, edge: float, way: int) -> TailCounts:
        """Every count so far of an interval on that side of an edge."""
        starts = np.concatenate([edges[:-1] for edges, _ in self.history])
        stops = np.concatenate([edges[1:] for edges, _ in self.history])
        counts = CountEstimate.join(*(own for _, own in self.history))
        near, far = (starts - edge, stops - edge) if way > 0 else (edge - stops, edge - starts)
        kept = np.flatnonzero((near >= 0) & (counts.sigmas > _EXACT))
        return TailCounts(near[kept], far[kept], counts[kept])


def _proved_runs(intervals: Partition, known: CountEstimate) -> tuple[Floats, Floats]:
    """The starts and the stops of the runs of intervals that hold more than noise."""
    cells = np.flatnonzero(intervals.has_room)
    threshold = _MANY_Z_THRESHOLD if cells.size > _MANY_INTERVALS else _Z_THRESHOLD
    counts, variances = (
        np.append(0, each[cells].cumsum()) for each in (known.counts, known.sigmas**2)
    )
    firsts, lasts = [], []
    for length in _WINDOWS:
        noise = np.sqrt(variances[length:] - variances[:-length])
        first = np.flatnonzero(counts[length:] - counts[:-length] > threshold * noise)
        firsts.append(cells[first])
        lasts.append(cells[first + length - 1])
    return intervals.edges[np.concatenate(firsts)], intervals.edges[np.concatenate(lasts) + 1]
