"""Measuring all tables: fix the groups, find the caps, then measure each kind of figure once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabtrust.arrays import Floats
from tabtrust.data.edges import quantile_ends
from tabtrust.parsing.forms import stated_numbers
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.privacy.job import PrivateJob
from tabtrust.privacy.mechanisms import NoisyCounts
from tabtrust.privacy.residuals import ResidualQuery
from tabtrust.privacy.views import RawView
from tabtrust.statistics.tables import intervals
from tabtrust.statistics.tables.amounts import Amount, find_amount
from tabtrust.statistics.tables.axes import TableAxis, table_axes
from tabtrust.statistics.tables.empty_groups import CHECK_SHARE, spread_error, without_empty_groups
from tabtrust.statistics.tables.figures import GroupEstimates, StatsTable
from tabtrust.statistics.tables.intervals import GroupSizes
from tabtrust.statistics.tables.planner import ResidualPlan
from tabtrust.statistics.tables.request import MAX_CELLS, TableRequest
from tabtrust.statistics.tables.shares import TableShares
from tabtrust.statistics.tables.terms import RowTerms

_MIN_BINS, _MAX_BINS = 4, 128
"""For a median. More bins place it more finely, and each adds noise."""


@dataclass(frozen=True, eq=False)
class MeasuredTables:
    """The `tables`, and for their receipt the `axes`, the `amounts` and the `whole` table."""

    request: TableRequest
    tables: tuple[StatsTable, ...]
    whole: StatsTable
    axes: Sequence[TableAxis]
    amounts: Mapping[str, Amount]


@dataclass(frozen=True, eq=False)
class _Measurer:
    """Gives each query's sums for every table of the `plan`, and then for all rows together."""

    view: RawView
    plan: ResidualPlan
    strays: Sequence[float]

    @property
    def tables(self) -> list[tuple[int, ...]]:
        return [*self.plan.tables, ()]

    def __call__(self, query: ResidualQuery, rho: float, purpose: str) -> list[NoisyCounts]:
        rhos = {subset: share * rho for subset, share in self.plan.shares.items()}
        noisy = self.view.residuals(query, rhos, purpose)
        rebuilt = [self.plan.rebuilt(table, noisy) for table in self.tables]
        spread = [spread_error(self.plan, table, self.strays) for table in self.tables]
        return [
            replace(each, sigma=math.hypot(each.sigma, own / query.slots**0.5))
            for each, own in zip(rebuilt, spread, strict=True)
        ]

    def noise(self, rho: float) -> float:
        return self.view.budget.sigma_for(rho) * self.plan.mean_noise()


def measure_tables(
    job: PrivateJob,
    view: RawView,
    request: TableRequest,
    found: Mapping[str, NoisyColumn],
    rows: float,
) -> MeasuredTables:
    """Spend all of the view's budget, for a table of about so many `rows`."""
    plain = stated_numbers(job.source.conventions)
    budget, grouping = view.budget, [found[name] for name in request.grouping]
    noise = budget.sigma_for(TableShares.of(request, budget.left).counts)
    axes = table_axes(request, grouping, plain, noise)
    axes = without_empty_groups(view, axes, request.positions, rows, CHECK_SHARE * budget.left)
    plan = ResidualPlan([each.size for each in axes], request.positions)
    measure = _Measurer(view, plan, [each.strays for each in axes])

    shares = TableShares.of(request, budget.left)

    def amount(name: str, rho: float) -> Amount:
        field = job.schema.field_of(name)
        return find_amount(view, found[name], field, plain, shares.caps, measure.noise(rho))

    weight = None if request.weight is None else _as_weight(amount(request.weight, shares.counts))
    amounts = {name: amount(name, shares.sums) for name in request.amounts}
    terms = RowTerms(axes, weight)
    sizes = _sizes(job, measure, terms, shares, rows)
    summed = {name: _summed(measure, terms, amounts[name], shares) for name in request.summed}
    medians = {
        name: _medians(measure, terms, amounts[name], sizes, shares.medians)
        for name in request.median
    }

    def table(at: int, means: Sequence[str], sums: Sequence[str]) -> StatsTable:
        return StatsTable(
            tuple(axes[axis].name for axis in measure.tables[at]),
            tuple(axes[axis].names for axis in measure.tables[at]),
            intervals.counts(sizes[at]),
            {name: intervals.means(amounts[name], sizes[at], *summed[name][at]) for name in means},
            {name: intervals.sums(amounts[name], sizes[at], *summed[name][at]) for name in sums},
            {name: own[at] for name, own in medians.items()},
        )

    tables = tuple(table(at, request.mean, request.sum) for at in range(len(request.tables)))
    whole = table(-1, (), request.summed)
    return MeasuredTables(
        request, tables, whole, axes, ({weight.name: weight} if weight else {}) | amounts
    )


def _as_weight(amount: Amount) -> Amount:
    """Weights none of which seems positive are no better than unseen ones."""
    if amount.high.at > 0:
        return amount
    return replace(amount, high=replace(amount.high, at=1.0), is_seen=False)


def _summed(
    measure: _Measurer, terms: RowTerms, amount: Amount, shares: TableShares
) -> list[tuple[NoisyCounts, NoisyCounts]]:
    parts = measure(terms.parts(amount), shares.sums, "sum by group")
    moments = measure(terms.moments(amount), shares.moments, "size the sampling error")
    return list(zip(parts, moments, strict=True))


def _sizes(
    job: PrivateJob, measure: _Measurer, terms: RowTerms, shares: TableShares, rows: float
) -> list[GroupSizes]:
    any_column = {} if terms.axes or terms.weight else {job.names[0]: _zeros}
    sums = measure(terms.weights(1, any_column), shares.counts, "count by group")
    # No w is above 1, so a sum of w bounds that of w².
    squares = [each.counts[0].clip(min=0) for each in sums]
    if terms.weight:
        measured = measure(terms.weights(2, {}), shares.moments, "size the sampling error")
        squares = [
            (each.counts[0] + each.sigma).clip(0, most)
            for each, most in zip(measured, squares, strict=True)
        ]
    else:
        rows = float(sums[-1].counts.sum())
    most = job.budget.unit.rows_per_person
    return [
        GroupSizes(own, squared, max(rows, 1.0), most, terms.weight)
        for own, squared in zip(sums, squares, strict=True)
    ]


def _zeros(texts: pl.Series) -> Floats:
    return np.zeros(len(texts))


def _medians(
    measure: _Measurer, terms: RowTerms, amount: Amount, sizes: Sequence[GroupSizes], rho: float
) -> list[GroupEstimates]:
    """A bin's width and the noise of all bins together are about equal in a typical group."""
    counts = np.concatenate([each.sums.counts[0].clip(min=0) for each in sizes[:-1]])
    typical = np.exp(np.average(np.log1p(counts), weights=np.sqrt(counts) + 1e-9))
    most = min(_MAX_BINS, max(2 * MAX_CELLS // counts.size, _MIN_BINS))
    edges = _edges(amount, int(np.clip((typical / measure.noise(rho)) ** (2 / 3), _MIN_BINS, most)))
    bins = measure(terms.bins(amount, edges), rho, "place the medians")
    return [
        intervals.medians(amount, own, edges, each) for own, each in zip(sizes, bins, strict=True)
    ]


def _edges(amount: Amount, bins: int) -> Floats:
    """At quantiles and at the caps. A number that fills a bin is set apart, to come out exactly."""
    points, rows = amount.sketch.points, amount.sketch.rows
    spikes = points[rows > rows.sum() / bins]
    ends = np.unique(quantile_ends(rows, bins))
    starts = np.concatenate([points[ends[:-1] + 1], spikes, [amount.low.at]])
    stops = np.append(spikes, amount.high.at)
    if amount.step:
        return np.union1d(np.ceil(starts), np.floor(stops) + 1)
    return np.union1d(starts, np.nextafter(stops, np.inf))
