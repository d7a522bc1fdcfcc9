"""The tables of rates: exact for the table's holder, and as a report may publish them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabtrust.aggregates.condensing import Condensed
from tabtrust.aggregates.group_stats import WEIGHT, GroupStats
from tabtrust.aggregates.suppression import SmallCellSuppression, estimate_to_step, step_for
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.binning import BinnedColumn, Groups, describe
from tabtrust.data.groups import Grouping
from tabtrust.errors import InputError, verbatim
from tabtrust.fairness.impact import nyc as local_law
from tabtrust.fairness.impact.selection import Selection
from tabtrust.fairness.rates import Comparison, Rate, RateTable, StratumRates
from tabtrust.fairness.strata import Stratified

_MOST_STRATIFIED_CELLS = 2_000_000
"""Their sums take about 100 MB."""
_FEWEST_HIDDEN_STRATA = 10
"""Each has two unknown counts or more, so the seven pooled figures cannot be solved for them."""


@dataclass(frozen=True, eq=False)
class Tabulation:
    """Makes the tables of one `selection`. The `finest` groups part everyone."""

    rows: Condensed
    selection: Selection
    finest: Groups
    strata: BinnedColumn | None
    comparison: Comparison

    def exact(self, grouping: Grouping, known: Sequence[int] | None = None) -> RateTable:
        """Under the NYC rule only the `known` groups are listed."""
        listed = np.arange(len(grouping.values)) if known is None else np.array(known)
        undecided, pooled = self._undecided(grouping, listed), self._pooled(grouping)
        table = self._table(grouping, pooled, np.isin(np.arange(len(pooled)), listed))
        if self.strata is not None:
            layered = self._layered(grouping)
            shown = layered.people.sum(axis=1) >= self.comparison.min_cell
            shown &= np.isin(np.arange(len(shown)) // self._layers, listed)
            table = self._stratified(table, grouping, layered, shown, layered)
        if known is None:
            return table
        unknown = round(pooled.people.sum()) - sum(row.count for row in table.rows)
        weights = pooled.sums[..., WEIGHT] + np.outer(undecided, [1, 0])
        bounded = local_law.with_bounds(table.rows, grouping.values, weights)
        return replace(table, rows=bounded, unknown=unknown)

    def published(self, grouping: Grouping, exact: RateTable) -> RateTable:
        """The same table, from the sums that small-cell suppression lets out."""
        suppression, people = self._suppression, self._stats.people.reshape(-1, self._layers, 2)
        table = replace(
            exact, rows=tuple(row for row in exact.rows if row.count or suppression.min_cell == 1)
        )
        if suppression.hidden.any():
            counts = suppression.publish(people.sum(axis=1), grouping.within)
            table = self._table(grouping, self._pooled(grouping).as_published(counts), counts.shown)
            hidden = sum(row.count > 0 for row in exact.rows) - len(table.rows)
            table = replace(table, rows=self._with_scores(table, exact), hidden=hidden)
        sizes = people.sum(axis=2)
        small = ((sizes > 0) & (sizes < suppression.min_cell)).any() or suppression.hidden.any()
        if self.strata is None or not small:
            return table
        true, counts = self._layered(grouping), suppression.publish_strata(people, grouping.within)
        return self._stratified(table, grouping, true.as_published(counts), counts.shown, true)

    @property
    def _layers(self) -> int:
        return 1 if self.strata is None else len(self.strata.names)

    @cached_property
    def _stats(self) -> GroupStats:
        """Of each finest group in each stratum."""
        cells, size = self.finest.rows[0], self._layers * len(self.finest)
        if size > _MOST_STRATIFIED_CELLS:
            raise InputError("There are too many strata for so many groups. Merge some of either.")
        if self.strata is not None:
            cells = cells * self._layers + self.strata.rows(0)
        rows, share, known = self.rows, self.selection.share, self.selection.known
        stats = GroupStats.of(cells, size, (share * known, (1 - share) * known), rows.weights)
        if rows.scores is None:
            return stats
        kept = known & ~np.isnan(rows.scores)
        spreads = None if rows.spreads is None else rows.spreads[kept]
        return stats.with_scores(cells[kept], rows.scores[kept], rows.weights.total[kept], spreads)

    @cached_property
    def _suppression(self) -> SmallCellSuppression:
        counts = self._stats.people.reshape(-1, self._layers, 2).sum(axis=1)
        return self.rows.suppression(self.finest, counts, self.comparison.min_cell)

    def _pooled(self, grouping: Grouping) -> GroupStats:
        return self._stats.merged(grouping.within.repeat(self._layers), len(grouping.values))

    def _layered(self, grouping: Grouping) -> GroupStats:
        """Each group in each stratum, the strata changing fastest."""
        within = grouping.within[:, None] * self._layers + np.arange(self._layers)
        return self._stats.merged(within.ravel(), len(grouping.values) * self._layers)

    def _table(self, grouping: Grouping, stats: GroupStats, shown: Flags) -> RateTable:
        groups = [grouping.values[at] for at in np.flatnonzero(shown)]
        tallies = stats[np.flatnonzero(shown)].tallies([0], [1])
        rows = self.comparison.rates(grouping.columns, groups, tallies)
        return RateTable(grouping.columns, rows, self.selection.label)

    def _stratified(
        self,
        table: RateTable,
        grouping: Grouping,
        layered: GroupStats,
        shown: Flags,
        true: GroupStats,
    ) -> RateTable:
        """Each stratum against its own reference, and all of them against the pooled one."""
        assert self.strata is not None
        layers, strata = self._layers, []
        shown = shown.reshape(-1, layers)
        for layer in np.flatnonzero(shown.sum(axis=0) > 1):
            members = np.flatnonzero(shown[:, layer])
            groups = [grouping.values[at] for at in members]
            own = layered[cells := members * layers + layer]
            if own.published is not None:
                # Rounding may put people into an empty cell, who then weigh as their stratum's do.
                own = true[cells].as_published(own.published)
            tallies = own.tallies([0], [1])
            rows = self.comparison.in_stratum(table.columns, groups).rates(
                table.columns, groups, tallies
            )
            strata.append(StratumRates(self.strata.names[layer], rows))
        places = {group: at for at, group in enumerate(grouping.values)}
        by_stratum = [each.sums.reshape(-1, layers, 2, 3) for each in (layered, true)]

        def pooled(row: Rate) -> Rate:
            if row.z is None or table.reference is None:
                return row
            pair = [places[row.group], places[table.reference.group]]
            people = true.people.reshape(-1, layers, 2)[pair]
            unseen = people.any(axis=2).all(axis=0) & ~shown[pair].all(axis=0)
            varied = people.sum(axis=1).min() >= self.comparison.min_cell
            many = bool(varied and unseen.sum() >= _FEWEST_HIDDEN_STRATA)
            return replace(row, stratified=Stratified.of(by_stratum[many][pair]))

        return replace(table, rows=tuple(map(pooled, table.rows)), strata=tuple(strata))

    def _undecided(self, grouping: Grouping, listed: Ints) -> Floats:
        if self.selection.undecided is None:
            return np.zeros(len(grouping.values))
        people = self.rows.weights.people * self.selection.undecided
        undecided = sums_by(grouping.groups().rows[0], people, len(grouping.values))
        if blank := [grouping.values[at] for at in listed if undecided[at]]:
            group = describe(grouping.columns, blank[0])
            raise InputError(
                f"--selected is blank for {verbatim(group)}. Fill it in, or remove the row."
            )
        return undecided

    def _with_scores(self, table: RateTable, exact: RateTable) -> tuple[Rate, ...]:
        """Cohen's d comes from the scores, which are no counts, so it is rounded."""
        if (
            not table.reference
            or not exact.reference
            or table.reference.group != exact.reference.group
        ):
            return table.rows
        true = {row.group: row.standardised_mean_difference for row in exact.rows}

        def with_score(row: Rate) -> Rate:
            if (d := true[row.group]) is not None and row.ratio_bounds is not None:
                d = estimate_to_step(d, step_for(row.count, self.comparison.min_cell))
            return replace(row, standardised_mean_difference=d)

        return tuple(map(with_score, table.rows))
