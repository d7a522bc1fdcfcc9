"""The private strategy: audited columns in the bins that `impact` would make, from noisy counts.

A synthetic column has bins of its own already. These are unions of those, so that the model can
count in them, and an own bin that lies across an edge is split first.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.binning import MISSING, REST, BinnedColumn
from tabtrust.data.column import OTHER
from tabtrust.data.column_numbers import as_numbers
from tabtrust.data.edges import MOSTLY, quantile_ends, round_edges
from tabtrust.data.groups import MOST_NUMBERS
from tabtrust.fairness.questions import MOST_CLASSES, Side
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.views import RawView
from tabtrust.synthesis.groups.request import AuditRequest, per_day, values_of
from tabtrust.synthesis.levels import nested_levels
from tabtrust.synthesis.one_way import OneWay, estimate_one_way

# Each is chosen by hand. This share of the budget counts the parts of bins that an edge splits.
_RECOUNT_SHARE = 0.01
# For one column of groups, and for the table of all audited columns, each cell of which gets noise.
_MOST_BINS, _MOST_CELLS = 64, 20_000


@dataclass(frozen=True, eq=False)
class PrivateGroupBins:
    """Each of the column's own bins joins the one in `merged`. The first `ordered` are ranges."""

    one_way: OneWay
    merged: Ints
    ordered: int
    side: Side

    def levels(self, own: Sequence[Ints], smallest: float) -> list[Ints]:
        """A method's `own` levels for the column, changed so that the bins are one of them."""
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
        """With all but the commonest bins and the `spared` ones put with the unnamed values."""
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
        return _merged(self.one_way, places[self.merged], ordered, names, side.scored)


def private_bins(
    view: RawView, request: AuditRequest, one_ways: Sequence[OneWay], max_cells: int
) -> dict[int, PrivateGroupBins]:
    """For each audited column, by its position. Together the bins make a table that fits."""
    roles, found = request.roles, {}
    for at, one_way in enumerate(one_ways):
        if one_way.column.name in roles.groups:
            found[at] = _of_groups(view, request, one_way).trimmed(_MOST_BINS)
        elif one_way.column.name in roles.judged:
            found[at] = _of_judged(view, request, one_way).trimmed(MOST_CLASSES, roles.positive)
    while True:
        sizes = {at: len(each.side.values) for at, each in found.items()}
        widest = max(sizes, key=sizes.__getitem__)
        if math.prod(sizes.values()) <= min(max_cells, _MOST_CELLS) or sizes[widest] <= 4:
            return found
        found[widest] = found[widest].trimmed(sizes[widest] - 3, roles.positive)


def _of_groups(view: RawView, request: AuditRequest, one_way: OneWay) -> PrivateGroupBins:
    edges = request.cuts_for(one_way.column)
    if edges is None and not _has_few_numbers(one_way, MOST_NUMBERS):
        numbers, people = as_numbers(one_way.column, one_way.counts)
        edges = round_edges(numbers, people, smallest=1, most=0) * per_day(one_way.column)
    return _unmerged(one_way) if edges is None else _in_ranges(view, one_way, edges)


def _of_judged(view: RawView, request: AuditRequest, one_way: OneWay) -> PrivateGroupBins:
    """A score without a cut-off is cut at its median, as near as the own bins allow."""
    column, own = one_way.column, _unmerged(one_way)
    edges = request.cuts_for(column)
    if edges is None:
        has_yes = own.side.classes().matches(request.roles.positive)
        if has_yes or column.ranges < 2 or _has_few_numbers(one_way, MOST_CLASSES):
            return own
        median = quantile_ends(one_way.counts[: column.ranges], 2)[0]
        edges = column.low[[min(median + 1, column.ranges - 1)]]
    halves = _in_ranges(view, one_way, edges)
    return replace(halves, side=replace(halves.side, scored=halves.ordered == 2))


def _has_few_numbers(one_way: OneWay, most: int) -> bool:
    column = one_way.column
    counts, exact = one_way.counts[: column.ranges], column.low == column.high
    few = exact.sum() <= most and counts[exact].sum() >= MOSTLY * counts.sum()
    return bool(few or not counts.any())


def _unmerged(one_way: OneWay) -> PrivateGroupBins:
    column = one_way.column
    names = [*values_of(column), OTHER, MISSING]
    return _merged(one_way, np.arange(column.size), column.ranges, names)


def _in_ranges(view: RawView, one_way: OneWay, edges: Floats) -> PrivateGroupBins:
    """A range starts at each of the `edges` that has own bins on both sides."""
    one_way = _split_at(view, one_way, edges)
    column = one_way.column
    if not column.ranges:
        return _unmerged(one_way)
    starts, first = np.unique(np.searchsorted(column.low, edges), return_index=True)
    edges = edges[first[(starts > 0) & (starts < column.ranges)]]
    ranges, numbers = len(edges) + 1, as_numbers(one_way.column, one_way.counts)[0]
    merged = np.append(
        np.searchsorted(edges, column.low, side="right"),
        ranges + np.arange(column.size - column.ranges),
    )
    # These numbers are nobody's own, so any of them may be named.
    everyone, days = np.ones(numbers.size), edges / per_day(column)
    spans = BinnedColumn.of(numbers, everyone, 1, edges=days, labels=0).names[:ranges]
    return _merged(one_way, merged, ranges, [*spans, *column.labels, OTHER, MISSING])


def _split_at(view: RawView, one_way: OneWay, edges: Floats) -> OneWay:
    """Split any own bin that lies across an edge, and count the parts."""
    column = one_way.column
    if column.notation is None or column.listed or not column.ranges:
        return one_way
    grid = column.notation.grid
    starts = grid.at_or_above(edges)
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


def _merged(
    one_way: OneWay, merged: Ints, ordered: int, names: Sequence[str], scored: bool = False
) -> PrivateGroupBins:
    sizes = tuple(map(math.ceil, sums_by(merged, one_way.counts)))
    return PrivateGroupBins(
        one_way, merged, ordered, Side(one_way.column.name, tuple(names), sizes, scored)
    )
