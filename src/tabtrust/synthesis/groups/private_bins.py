"""The audited columns in the bands that `impact` would make of them, from noisy counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.binning import MISSING, REST, Binning
from tabtrust.data.coding import Coded
from tabtrust.data.column import OTHER
from tabtrust.data.edges import round_edges
from tabtrust.data.groups import MOST_NUMBERS
from tabtrust.fairness.questions import MOST_CLASSES, Side
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.views import RawView
from tabtrust.synthesis.groups.request import AuditRequest, per_day, values_of
from tabtrust.synthesis.levels import nested_levels
from tabtrust.synthesis.one_way import OneWay, estimate_one_way

_RECOUNT_SHARE = 0.01
_MOST_BANDS, _MOST_CELLS = 64, 20_000
_POINTS_IN_A_RANGE = 9


@dataclass(frozen=True, eq=False)
class PrivateGroupBins:
    """`merged` gives each cell's band. The first `ordered` of the bands hold numbers."""

    one_way: OneWay
    merged: Ints
    ordered: int
    side: Side

    def levels(self, own: Sequence[Ints], smallest: float) -> list[Ints]:
        """A method's `own` levels for the column, changed so that the bands are one of them."""
        size = len(self.side.values)
        if size == self.merged.size:
            return list(own)
        finer = [
            np.unique(level * size + self.merged, return_inverse=True)[1]
            for at, level in enumerate(own)
            if not at or level.max() >= size
        ]
        coarser = nested_levels(sums_by(self.merged, self.one_way.counts), self.ordered, smallest)
        return [*finer, self.merged, *(level[self.merged] for level in coarser)]

    def trimmed(self, most: int, spared: Sequence[str] = ()) -> "PrivateGroupBins":
        """With all but the commonest bands and the `spared` ones put with the unnamed values."""
        side, named = self.side, len(self.side.values) - 2
        if named <= most:
            return self
        first = side.classes().matches(spared)
        ranked = sorted(
            range(named), key=lambda at: (side.values[at] not in first, -side.sizes[at])
        )
        kept = np.sort(ranked[:most])
        places = np.append(np.full(named + 1, most), most + 1)
        places[kept] = np.arange(most)
        names = [*(side.values[at] for at in kept), REST, MISSING]
        ordered = int((kept < self.ordered).sum())
        return _banding(self.one_way, places[self.merged], ordered, names, side.scored)


def private_bins(
    view: RawView, request: AuditRequest, one_ways: Sequence[OneWay], max_cells: int
) -> dict[int, PrivateGroupBins]:
    """For each audited column, by its position. Together the bands make a table that fits."""
    roles, bandings = request.roles, {}
    for at, one_way in enumerate(one_ways):
        if one_way.column.name in roles.groups:
            bandings[at] = _of_groups(view, request, one_way).trimmed(_MOST_BANDS)
        elif one_way.column.name in roles.judged:
            bandings[at] = _of_judged(view, request, one_way).trimmed(MOST_CLASSES, roles.positive)
    while True:
        sizes = {at: len(each.side.values) for at, each in bandings.items()}
        widest = max(sizes, key=sizes.__getitem__)
        if math.prod(sizes.values()) <= min(max_cells, _MOST_CELLS) or sizes[widest] <= 4:
            return bandings
        bandings[widest] = bandings[widest].trimmed(sizes[widest] - 3, roles.positive)


def _of_groups(view: RawView, request: AuditRequest, one_way: OneWay) -> PrivateGroupBins:
    cuts = request.cuts_for(one_way.column)
    if cuts is None and not _has_few_numbers(one_way, MOST_NUMBERS):
        numbers, people = _as_numbers(one_way)
        cuts = round_edges(numbers, people, smallest=1, most=0) * per_day(one_way.column)
    return _each_cell(one_way) if cuts is None else _in_ranges(view, one_way, cuts)


def _of_judged(view: RawView, request: AuditRequest, one_way: OneWay) -> PrivateGroupBins:
    """A score without a cut-off is cut at its median, as near as the cells allow."""
    column, cells = one_way.column, _each_cell(one_way)
    cuts = request.cuts_for(column)
    if cuts is None:
        has_yes = cells.side.classes().matches(request.roles.positive)
        if has_yes or column.ranges < 2 or _has_few_numbers(one_way, MOST_CLASSES):
            return cells
        below = one_way.counts[: column.ranges].cumsum()
        cuts = column.low[[min(np.searchsorted(below, below[-1] / 2) + 1, column.ranges - 1)]]
    halves = _in_ranges(view, one_way, cuts)
    return replace(halves, side=replace(halves.side, scored=halves.ordered == 2))


def _has_few_numbers(one_way: OneWay, most: int) -> bool:
    column = one_way.column
    counts, exact = one_way.counts[: column.ranges], column.low == column.high
    few = exact.sum() <= most and counts[exact].sum() >= 0.9 * counts.sum()
    return bool(few or not counts.any())


def _each_cell(one_way: OneWay) -> PrivateGroupBins:
    column = one_way.column
    names = [*values_of(column), OTHER, MISSING]
    return _banding(one_way, np.arange(column.size), column.ranges, names)


def _in_ranges(view: RawView, one_way: OneWay, cuts: Floats) -> PrivateGroupBins:
    """A range starts at each of the `cuts` that has cells on both sides."""
    one_way = _split_at(view, one_way, cuts)
    column = one_way.column
    if not column.ranges:
        return _each_cell(one_way)
    starts, first = np.unique(np.searchsorted(column.low, cuts), return_index=True)
    cuts = cuts[first[(starts > 0) & (starts < column.ranges)]]
    ranges, numbers = len(cuts) + 1, _as_numbers(one_way)[0]
    merged = np.append(
        np.searchsorted(cuts, column.low, side="right"),
        ranges + np.arange(column.size - column.ranges),
    )
    public = np.ones(len(numbers.numbers), dtype=bool)
    spans = Binning(numbers, cuts / per_day(column), (), merged, public).names[:ranges]
    return _banding(one_way, merged, ranges, [*spans, *column.labels, OTHER, MISSING])


def _split_at(view: RawView, one_way: OneWay, cuts: Floats) -> OneWay:
    """Split any cell that lies across a cut, and count the parts."""
    column = one_way.column
    if column.notation is None or column.listed or not column.ranges:
        return one_way
    grid = column.notation.grid
    starts = grid.at_or_above(cuts)
    low = np.union1d(column.low, starts[(starts > column.low[0]) & (starts <= column.high[-1])])
    if low.size == column.ranges:
        return one_way
    inside = np.searchsorted(column.low, low, side="right") - 1
    high = np.minimum(np.append(grid.below(low[1:]), np.inf), column.high[inside])
    finer = replace(column, low=low, high=np.maximum(low, high), slopes=())
    rho = min(_RECOUNT_SHARE * view.budget.rho, view.budget.left / 10)
    noisy = CountEstimate.of(view.histogram(finer, rho, "count each column"))
    parents = np.append(inside, np.arange(column.ranges, column.size))
    found = one_way.found
    found = replace(found, column=finer, estimate=noisy.given(found.estimate, parents))
    return estimate_one_way(found, float(one_way.counts.sum()))


def _as_numbers(one_way: OneWay) -> tuple[Coded, Floats]:
    """Some numbers from each of a column's ranges, and the rows that each stands for."""
    column = one_way.column
    assert column.notation is not None
    grid, along = column.notation.grid, np.linspace(0, 1, _POINTS_IN_A_RANGE)[:, None]
    points = grid.at_or_above(column.low * (1 - along) + column.high * along)
    points = points.clip(column.low, column.high).ravel()
    numbers, places = np.unique(points / per_day(column), return_inverse=True)
    people = sums_by(places, np.tile(one_way.counts[: column.ranges], along.size) / along.size)
    no_labels = pl.Series([], dtype=pl.String)
    return Coded(column.name, numbers, no_labels, (), (column.notation,)), people


def _banding(
    one_way: OneWay, merged: Ints, ordered: int, names: Sequence[str], scored: bool = False
) -> PrivateGroupBins:
    sizes = tuple(map(math.ceil, sums_by(merged, one_way.counts)))
    return PrivateGroupBins(
        one_way, merged, ordered, Side(one_way.column.name, tuple(names), sizes, scored)
    )
