"""The tables of rates: exact for the table's holder, and as a report may publish them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabtrust.aggregates.condensing import Condensed
from tabtrust.aggregates.group_stats import PEOPLE, WEIGHT, GroupStats
from tabtrust.aggregates.suppression import SmallCellSuppression, estimate_to_step, step_for
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.binning import Groups, describe
from tabtrust.data.groups import Grouping
from tabtrust.errors import InputError, verbatim
from tabtrust.fairness.impact import nyc as local_law
from tabtrust.fairness.impact.selection import Outcomes, Selection
from tabtrust.fairness.rates import Comparison, Rate, RateTable, StratumRates
from tabtrust.fairness.strata import Stratified

_MOST_STRATIFIED_CELLS = 2_000_000
"""Their sums take about 100 MB."""
_FEWEST_HIDDEN_STRATA = 10
"""Each has two unknown counts or more, so the seven pooled figures cannot be solved for them."""


@dataclass(frozen=True, eq=False)
class Layers:
    """The strata or the parts, and each row's place among their `names`.

    Parts get tables `apart` from the pooled one, and strata are listed in it.
    """

    names: Sequence[str]
    rows: Ints
    apart: bool = False


@dataclass(frozen=True, eq=False)
class Tabulation:
    """Makes the tables of one `selection`. The `finest` groups part everyone."""

    rows: Condensed
    selection: Selection
    finest: Groups
    strata: Layers | None
    comparison: Comparison

    def exact(self, grouping: Grouping, known: Sequence[int] | None = None) -> RateTable:
        """Under the NYC rule only the `known` groups are listed."""
        listed = np.arange(len(grouping.values)) if known is None else np.array(known)
        undecided, pooled = self._undecided(grouping, listed), self._pooled(grouping)
        table = self._table(grouping, pooled, np.isin(np.arange(len(pooled)), listed))
        if self.strata is not None:
            layered = self._layered(grouping)
            shown = self._entered(layered) >= self.comparison.min_cell
            shown &= np.isin(np.arange(len(shown)) // self._layers, listed)
            table = self._stratified(table, grouping, layered, shown, layered)
        return table if known is None else self._bounded(table, grouping, pooled, undecided.sum(1))

    def published(self, grouping: Grouping, exact: RateTable) -> RateTable:
        """The same table, from the sums that small-cell suppression lets out."""
        suppression, pooled = self._suppression, self._pooled(grouping)
        table = replace(
            exact, rows=tuple(row for row in exact.rows if row.count or suppression.min_cell == 1)
        )
        if suppression.hidden.any() or self._few_at_stage(pooled):
            counts = suppression.publish(self._people.sum(axis=1), grouping.within)
            stats = pooled.as_published(counts)
            table = self._table(grouping, stats, self._enough(stats, counts.shown))
            hidden = np.count_nonzero(pooled.people.any(axis=1)) - len(table.rows)
            table = replace(table, rows=self._with_scores(table, exact), hidden=int(hidden))
        if self.strata is None or not (self._has_small_cells or table.hidden):
            return table
        layered, shown, true = self._published_layers(grouping)
        return self._stratified(table, grouping, layered, shown, true)

    def parts(
        self, grouping: Grouping, known: Sequence[int] | None
    ) -> list[tuple[RateTable, RateTable]]:
        """Each part's table, exactly and as it may be published."""
        true, layers = self._layered(grouping), self._layers
        present = true.people.any(axis=1).reshape(-1, layers)
        listed = np.arange(len(present)) if known is None else np.array(known)
        undecided, found = self._undecided(grouping, listed), []
        hides = known is None and (self._has_small_cells or self._few_at_stage(true))
        layered, shown, _ = self._published_layers(grouping) if hides else (true, present, true)
        for layer in range(layers):
            members = np.flatnonzero(present[:, layer]) if known is None else listed
            exact = published = self._labelled(
                grouping, self._layer(grouping, true, members, layer)
            )
            if known is not None:
                own = true[np.arange(len(present)) * layers + layer]
                exact = published = self._bounded(exact, grouping, own, undecided[:, layer])
            elif hides:
                visible = np.flatnonzero(shown.reshape(-1, layers)[:, layer])
                rows = self._layer(grouping, layered, visible, layer, true)
                published = replace(exact, rows=rows, hidden=len({*members} - {*visible}))
            found.append((exact, published))
        return found

    @cached_property
    def _outcomes(self) -> Outcomes:
        return self.selection.outcomes

    @property
    def _people(self) -> Floats:
        """By (finest group, stratum, outcome)."""
        return self._stats.people.reshape(len(self.finest), self._layers, -1)

    @property
    def _has_small_cells(self) -> bool:
        sizes, suppression = self._people.sum(axis=2), self._suppression
        return bool(
            ((sizes > 0) & (sizes < suppression.min_cell)).any() or suppression.hidden.any()
        )

    def _sides(self, stats: GroupStats) -> Floats:
        """The sums of those who are selected, and of those who are not."""
        return np.stack([stats.sums[:, [*each]].sum(axis=1) for each in self._outcomes[1:]], axis=1)

    def _entered(self, stats: GroupStats) -> Floats:
        return np.asarray(self._sides(stats)[..., PEOPLE].sum(axis=1))

    def _enough(self, stats: GroupStats, shown: Flags) -> Flags:
        """A group that is shown may still have too few at a later stage."""
        if self.selection.stage is None or self.comparison.min_cell == 1:
            return shown
        return shown & (self._entered(stats) >= self.comparison.min_cell)

    def _few_at_stage(self, stats: GroupStats) -> bool:
        present = np.asarray(stats.people.any(axis=1))
        return bool((self._enough(stats, present) != present).any())

    def _published_layers(self, grouping: Grouping) -> tuple[GroupStats, Flags, GroupStats]:
        """The published sums of each group in each stratum, which are shown, and the true sums."""
        true = self._layered(grouping)
        counts = self._suppression.publish_strata(self._people, grouping.within)
        layered = true.as_published(counts)
        return layered, self._enough(layered, counts.shown), true

    def _bounded(
        self, table: RateTable, grouping: Grouping, stats: GroupStats, undecided: Floats
    ) -> RateTable:
        unknown = round(self._entered(stats).sum()) - sum(row.count for row in table.rows)
        weights = self._sides(stats)[..., WEIGHT] + np.outer(undecided, [1, 0])
        bounded = local_law.with_bounds(table.rows, grouping.values, weights)
        return replace(table, rows=bounded, unknown=unknown)

    def _layer(
        self,
        grouping: Grouping,
        layered: GroupStats,
        members: Ints,
        layer: int,
        true: GroupStats | None = None,
    ) -> tuple[Rate, ...]:
        """Some groups of one stratum or part, against its own reference."""
        if not members.size:
            return ()
        groups = [grouping.values[at] for at in members]
        own = layered[cells := members * self._layers + layer]
        if own.published is not None and true is not None:
            # Rounding may put people into an empty cell, who then weigh as their stratum's do.
            own = true[cells].as_published(own.published)
        tallies, least = own.tallies(*self._outcomes[1:]), self.comparison.min_cell
        large = [each for each, tally in zip(groups, tallies, strict=True) if tally.count >= least]
        comparison = self.comparison.in_stratum(grouping.columns, large)
        return comparison.rates(grouping.columns, groups, tallies)

    def _labelled(self, grouping: Grouping, rows: tuple[Rate, ...]) -> RateTable:
        return RateTable(grouping.columns, rows, self.selection.label, stage=self.selection.stage)

    @property
    def _layers(self) -> int:
        return 1 if self.strata is None else len(self.strata.names)

    @cached_property
    def _stats(self) -> GroupStats:
        """Of each finest group in each stratum."""
        cells, size = self.finest.rows[0], self._layers * len(self.finest)
        require_few_cells(size)
        if self.strata is not None:
            cells = cells * self._layers + self.strata.rows
        rows, known = self.rows, self.selection.known
        stats = GroupStats.of(cells, size, self._outcomes[0], rows.weights)
        if rows.scores is None:
            return stats
        kept = known & ~np.isnan(rows.scores)
        spreads = None if rows.spreads is None else rows.spreads[kept]
        return stats.with_scores(cells[kept], rows.scores[kept], rows.weights.total[kept], spreads)

    @cached_property
    def _suppression(self) -> SmallCellSuppression:
        counts = self._people.sum(axis=1)
        return self.rows.suppression(self.finest, counts, self.comparison.min_cell)

    def _pooled(self, grouping: Grouping) -> GroupStats:
        return self._stats.merged(grouping.within.repeat(self._layers), len(grouping.values))

    def _layered(self, grouping: Grouping) -> GroupStats:
        """Each group in each stratum, the strata changing fastest."""
        within = grouping.within[:, None] * self._layers + np.arange(self._layers)
        return self._stats.merged(within.ravel(), len(grouping.values) * self._layers)

    def _table(self, grouping: Grouping, stats: GroupStats, shown: Flags) -> RateTable:
        groups = [grouping.values[at] for at in np.flatnonzero(shown)]
        tallies = stats[np.flatnonzero(shown)].tallies(*self._outcomes[1:])
        return self._labelled(grouping, self.comparison.rates(grouping.columns, groups, tallies))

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
        for layer in () if self.strata.apart else np.flatnonzero(shown.sum(axis=0) > 1).tolist():
            rows = self._layer(grouping, layered, np.flatnonzero(shown[:, layer]), layer, true)
            strata.append(StratumRates(self.strata.names[layer], rows))
        places = {group: at for at, group in enumerate(grouping.values)}
        by_stratum = [self._sides(each).reshape(-1, layers, 2, 3) for each in (layered, true)]

        def pooled(row: Rate) -> Rate:
            if row.z is None or table.reference is None:
                return row
            pair = [places[row.group], places[table.reference.group]]
            people = by_stratum[1][pair][..., PEOPLE]
            unseen = people.any(axis=2).all(axis=0) & ~shown[pair].all(axis=0)
            varied = people.sum(axis=1).min() >= self.comparison.min_cell
            many = bool(varied and unseen.sum() >= _FEWEST_HIDDEN_STRATA)
            return replace(row, stratified=Stratified.of(by_stratum[many][pair]))

        return replace(table, rows=tuple(map(pooled, table.rows)), strata=tuple(strata))

    def _undecided(self, grouping: Grouping, listed: Ints) -> Floats:
        """By (group, stratum)."""
        shape = len(grouping.values), self._layers
        if self.selection.undecided is None:
            return np.zeros(shape)
        people = self.rows.weights.people * self.selection.undecided
        cells = grouping.groups().rows[0] * shape[1] + (self.strata.rows if self.strata else 0)
        undecided = sums_by(cells, people, shape[0] * shape[1]).reshape(shape)
        if blank := [grouping.values[at] for at in listed if undecided[at].any()]:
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


def require_few_cells(size: int) -> None:
    """Refuse more pairs of a group and a stratum or part than fit in memory."""
    if size > _MOST_STRATIFIED_CELLS:
        raise InputError("There are too many strata for so many groups. Merge some of either.")
