"""The tables of rates: exact for the table's holder, and as a report may publish them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabtrust.aggregates.condensing import Condensed
from tabtrust.aggregates.suppression import (
    Published,
    SmallCellSuppression,
    estimate_to_step,
    fewer_people,
    rescaled,
    step_for,
)
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.binning import Binning, Groups, describe
from tabtrust.data.groups import Grouping
from tabtrust.errors import InputError
from tabtrust.fairness.impact import nyc as local_law
from tabtrust.fairness.impact.rates import Comparison, Rate, RateTable, StratumRates
from tabtrust.fairness.impact.selection import Selection, Tally, sums
from tabtrust.fairness.impact.strata import Stratified

_MOST_STRATIFIED_CELLS = 2_000_000
_FEWEST_HIDDEN_STRATA = 10
"""Each has two unknown counts or more, so the seven pooled figures cannot be solved for them."""


@dataclass(frozen=True, eq=False)
class Counter:
    """Makes the tables of one `selection`. The `finest` groups part everyone.

    Some of those may have fewer `persons` than rows.
    """

    rows: Condensed
    selection: Selection
    finest: Groups
    strata: Binning | None
    comparison: Comparison
    min_cell: int
    persons: Mapping[tuple[str, ...], int]

    def exact(self, grouping: Grouping, known: Sequence[int] | None = None) -> RateTable:
        """Under the NYC rule only the `known` groups are listed."""
        groups = grouping.groups()
        listed = range(len(groups)) if known is None else known
        tallies = Tally.by(groups.rows[0], len(groups), self.selection, self.rows)
        values = [groups.values[at] for at in listed]
        rows = self.comparison.rates(groups.columns, values, [tallies[at] for at in listed])
        table = RateTable(groups.columns, rows, self.selection.label)
        undecided = self._undecided(groups, listed)
        if self.strata is not None:
            layered = self._layered(grouping)
            judged = (layered[0].sum(axis=2) >= self.min_cell)[listed]
            table = self._stratified(table, layered[:, listed], judged)
        if known is None:
            return table
        unknown = sum(tally.count for tally in tallies) - sum(row.count for row in rows)
        weights = np.array([tally.weights for tally in tallies])
        weights[:, 0] += undecided
        bounded = local_law.with_bounds(table.rows, groups.values, weights)
        return replace(table, rows=bounded, unknown=unknown)

    def published(self, grouping: Grouping, exact: RateTable) -> RateTable:
        """The same table, from the sums that small-cell suppression lets out."""
        if self._suppression.hidden.any():
            table = self._published_groups(grouping, exact)
        else:
            table = replace(
                exact, rows=tuple(row for row in exact.rows if row.count or self.min_cell == 1)
            )
        sizes = self._sums[0].sum(axis=1)
        small = ((sizes > 0) & (sizes < self.min_cell)).any() or self._suppression.hidden.any()
        if self.strata is None or not small:
            return table
        return self._published_strata(table, grouping, self._layered(grouping))

    def _published_groups(self, grouping: Grouping, exact: RateTable) -> RateTable:
        pooled = self._suppression.publish(self._people.sum(axis=1), grouping.within)
        true_sums = self._layered(grouping).sum(axis=2)
        rows = self._approximate(grouping, pooled, true_sums, np.arange(len(grouping.values)))
        true = {row.group: row for row in exact.rows}
        same = exact.reference is not None and any(
            row.reference and row.group == exact.reference.group for row in rows
        )
        rows = tuple(self._with_scores(row, true[row.group]) if same else row for row in rows)
        hidden = sum(row.count > 0 for row in exact.rows) - len(rows)
        return RateTable(grouping.columns, rows, exact.label, hidden=hidden)

    @property
    def _people(self) -> Floats:
        """Shaped (finest group, stratum, selected or not)."""
        people: Floats = self._sums[0].reshape(-1, self._layers, 2)
        return people

    @property
    def _layers(self) -> int:
        return 1 if self.strata is None else len(self.strata.names)

    @cached_property
    def _sums(self) -> Floats:
        """As `selection.sums` gives them, for each finest group in each stratum."""
        cells, size = self.finest.rows[0], self._layers * len(self.finest)
        if size > _MOST_STRATIFIED_CELLS:
            raise InputError("There are too many strata for so many groups. Merge some of either.")
        if self.strata is not None:
            cells = cells * self._layers + self.strata.rows(0)
        return sums(cells, size, self.selection, self.rows.weights)

    @cached_property
    def _suppression(self) -> SmallCellSuppression:
        whole = sums_by(self.finest.rows[0], self.rows.weights.people, len(self.finest))
        counts = self._people.sum(axis=1)
        people = fewer_people(counts, self.finest.values, self.persons)
        return SmallCellSuppression.of(counts, self.min_cell, people=people, whole=whole)

    def _layered(self, grouping: Grouping) -> Floats:
        """Shaped (people, weight or squared weight; group; stratum; selected or not)."""
        found = np.zeros((len(grouping.values), 3, self._layers, 2))
        np.add.at(found, grouping.within, self._sums.reshape(3, -1, self._layers, 2).swapaxes(0, 1))
        return found.swapaxes(0, 1)

    def _undecided(self, groups: Groups, listed: Sequence[int]) -> Floats:
        if self.selection.undecided is None:
            return np.zeros(len(groups))
        people = self.rows.weights.people * self.selection.undecided
        undecided = sums_by(groups.rows[0], people, len(groups))
        if blank := [groups.values[at] for at in listed if undecided[at]]:
            group = describe(groups.columns, blank[0])
            raise InputError(f"--selected is blank for {group}. Fill it in, or remove the row.")
        return undecided

    def _stratified(self, table: RateTable, layered: Floats, judged: Flags) -> RateTable:
        """Each stratum against its own reference, and all of them against the pooled one."""
        assert self.strata is not None
        strata = []
        for layer in np.flatnonzero(judged.sum(axis=0) > 1):
            members = np.flatnonzero(judged[:, layer])
            tallies = [Tally.of(layered[:, at, layer]) for at in members]
            groups = [table.rows[at].group for at in members]
            rows = self.comparison.in_stratum(table.columns, groups).rates(
                table.columns, groups, tallies
            )
            strata.append(StratumRates(self.strata.names[layer], rows))
        pooled = _mantel_haenszel(table.rows, [layered] * len(table.rows))
        return replace(table, rows=pooled, strata=tuple(strata))

    def _published_strata(self, table: RateTable, grouping: Grouping, true: Floats) -> RateTable:
        assert self.strata is not None
        layers, size = self._layers, len(grouping.values)
        cells = self._suppression.publish_strata(self._people, grouping.within)
        flat, shown = true.reshape(3, -1, 2), cells.shown.reshape(size, layers)
        strata = tuple(
            StratumRates(
                self.strata.names[layer],
                self._approximate(grouping, cells, flat, np.arange(size) * layers + layer, True),
            )
            for layer in np.flatnonzero(shown.sum(axis=0) > 1)
        )
        places = [grouping.values.index(row.group) for row in table.rows]
        rounded = _rescaled(flat, cells.counts).reshape(true.shape)[:, places]
        true, shown = true[:, places], shown[places]
        base = next((at for at, row in enumerate(table.rows) if row.reference), 0)

        def usable(at: int) -> Floats:
            people = true[0][[at, base]]
            unseen = people.any(axis=2).all(axis=0) & ~shown[[at, base]].all(axis=0)
            varied = people.sum(axis=1).min() >= self.min_cell
            return true if varied and unseen.sum() >= _FEWEST_HIDDEN_STRATA else rounded

        rows = _mantel_haenszel(table.rows, [usable(at) for at in range(len(table.rows))])
        return replace(table, rows=rows, strata=strata)

    def _approximate(
        self,
        grouping: Grouping,
        published: Published,
        true: Floats,
        cells: Ints,
        in_stratum: bool = False,
    ) -> tuple[Rate, ...]:
        """The rates of those of the groups' `cells` that may be shown."""
        groups = [grouping.values[at] for at in np.flatnonzero(published.shown[cells])]
        cells = cells[published.shown[cells]]
        own, true = published[cells], true[:, cells]
        tallies = [Tally.of(each) for each in _rescaled(true, own.counts).swapaxes(0, 1)]
        means = _rescaled(true, np.ones_like(own.counts))[1]
        comparison = self.comparison
        comparison = comparison.in_stratum(grouping.columns, groups) if in_stratum else comparison
        return comparison.approximate(grouping.columns, groups, tallies, own, means)

    def _with_scores(self, row: Rate, true: Rate) -> Rate:
        """Cohen's d comes from the scores, which are not counts."""
        if (d := true.standardised_mean_difference) is None or row.z is None:
            return row
        if row.ratio_bounds is not None:
            d = estimate_to_step(d, step_for(row.count, self.min_cell))
        return replace(row, standardised_mean_difference=d)


def _rescaled(true: Floats, published: Floats) -> Floats:
    return np.moveaxis(rescaled(np.moveaxis(true, 0, -1), published, 0), -1, 0)


def _mantel_haenszel(rows: Sequence[Rate], layered: Sequence[Floats]) -> tuple[Rate, ...]:
    """`layered` gives, for each row, the sums of all rows by stratum."""
    base = next((at for at, row in enumerate(rows) if row.reference), 0)
    return tuple(
        row if row.z is None else replace(row, stratified=Stratified.of(own[:, [at, base]]))
        for at, (row, own) in enumerate(zip(rows, layered, strict=True))
    )
