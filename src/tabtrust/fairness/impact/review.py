"""All the tables of one outcome: for everyone and for each part, and with any controls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tabtrust.aggregates.condensing import Condensed
from tabtrust.aggregates.dominance import capped_amounts
from tabtrust.aggregates.inferred_means import InferredMeans
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.binning import NAMELESS
from tabtrust.data.breakdowns import Breakdown
from tabtrust.data.group_probabilities import INFERRED, GroupProbabilities
from tabtrust.data.groups import Grouping
from tabtrust.fairness.impact.adjusting import GapRegression
from tabtrust.fairness.impact.controls import Controls
from tabtrust.fairness.impact.means import MeanComparison, Protection
from tabtrust.fairness.impact.membership import Membership, hidden_rows, masked, withheld_rows
from tabtrust.fairness.impact.selection import Selection
from tabtrust.fairness.impact.tables import Layers, Tabulation, require_few_cells
from tabtrust.fairness.rates import Comparison, RateTable
from tabtrust.kernels import in_threads

EVERYONE = -1


class TablePair(NamedTuple):
    """One table of a `part`, or of `EVERYONE`: exactly, and as a report may give it."""

    part: int
    exact: RateTable
    published: RateTable
    groups: Membership | None = None


@dataclass(frozen=True, eq=False)
class Review:
    """The groups, parts and controls of a `table`.

    Under the NYC rule, each of the `groupings` comes with the places of its known groups. Tables
    are made for everyone if it is `pooled`, and for each part if it is `apart`.
    """

    table: Condensed
    groupings: Sequence[tuple[Grouping, list[int] | None]]
    comparison: Comparison
    strata: Layers | None = None
    parts: Breakdown | None = None
    controls: Controls | None = None
    probabilities: GroupProbabilities | None = None
    pooled: bool = True
    apart: bool = True

    def rates(self, selection: Selection, in_parts: Selection | None = None) -> list[TablePair]:
        """Another selection may hold `in_parts`, as when each has its own median."""
        own, found = in_parts or selection, []
        tabulations: dict[int, tuple[Tabulation, Tabulation]] = {}
        for grouping, known in self.groupings:
            if id(grouping.finest) not in tabulations:
                layered = Tabulation(
                    self.table, own, grouping.finest, self._layers, self.comparison
                )
                pooled = replace(layered, selection=selection, strata=None) if in_parts else layered
                tabulations[id(grouping.finest)] = pooled, layered
            pooled, layered = tabulations[id(grouping.finest)]
            exact = pooled.exact(grouping, known)
            groups = (
                self._members(grouping, selection.known, known) if self.controls else (None,) * 2
            )
            published = pooled.published(grouping, exact) if known is None else exact
            found.append(TablePair(EVERYONE, exact, published, groups[0]))
            for part, pair in enumerate(layered.parts(grouping, known) if self._part_rows else ()):
                found.append(TablePair(part, *pair, groups[1]))
        overall, apart = (np.where(each.known, each.share, np.nan) for each in (selection, own))
        if self.probabilities is not None:
            found += self._inferred(overall, apart, None, MeanComparison(self.comparison, 1, False))

        def labelled(table: RateTable, part: int) -> RateTable:
            rule = own.rules[part] if own.rules and part != EVERYONE else None
            return replace(table, label=selection.label, stage=selection.stage, rule=rule)

        found = [
            TablePair(part, labelled(exact, part), labelled(published, part), groups)
            for part, exact, published, groups in found
        ]
        return self._finished(found, overall, apart, None, logistic=True)

    def amounts(self, values: Floats, sign: int) -> list[TablePair]:
        """`values` are NaN where they are missing."""
        means, found = MeanComparison(self.comparison, sign, True), []
        capped = self._capped(values)
        if self.groupings:
            exact = self._ascending(values)
            sides = (values, exact), (values, exact)
            sides = sides if capped is None else (sides[0], (capped, self._ascending(capped)))
            for own in in_threads(
                lambda each: [*self._recorded(each[0], sides, means)], self.groupings
            ):
                found += own
        if self.probabilities is not None:
            found += self._inferred(values, values, capped, means)
        return self._finished(found, values, values, capped, logistic=False)

    def _ascending(self, values: Floats) -> dict[int, Ints]:
        """The rows of everyone and of each part, by their values."""
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        members: dict[int, Ints] = {EVERYONE: order}
        if self.parts is not None and self.apart:
            in_order = replace(self.parts, ids=self.parts.ids[order])
            members |= {part: order[rows] for part, rows in enumerate(in_order.members)}
        return members

    def _capped(self, values: Floats) -> Floats | None:
        """The amounts of a report, if they differ. All tables share them, or two would show one."""
        (count, parts), least, found = self._part_ids, self.comparison.min_cell, values
        people, layouts = self.table.weights.people * ~np.isnan(values), []
        if least == 1:
            return None
        if self.groupings:
            finest = self.groupings[0][0].finest
            require_few_cells(len(finest) * count)
            layouts.append((finest.rows[0], [each.within for each, _ in self.groupings]))
        if self.probabilities is not None:
            likeliest = self.probabilities.shares.argmax(axis=1)
            layouts.append((likeliest, [np.arange(len(self.probabilities.names))]))
        for ids, groupings in layouts:
            cells = ids * np.int64(count) + parts
            exposed = hidden_rows(cells, people, least)
            if self.controls is not None:
                # The gap before the controls leaves these out, and the plain gap does not.
                exposed |= hidden_rows(cells, people * ~self.controls.complete, least)
            groups, part = np.divmod(np.arange(cells.max() + 1), count)
            tables = (
                within[groups] * np.int64(count) + part * apart
                for within in groupings
                for apart in range(min(count, 2))
            )
            found = capped_amounts(found, people, cells, exposed, tables, least)
        return None if np.array_equal(found, values, equal_nan=True) else found

    @property
    def _part_rows(self) -> list[Ints]:
        return self.parts.members if self.parts and self.apart else []

    @cached_property
    def _layers(self) -> Layers | None:
        if self.parts is None or not self.apart:
            return self.strata
        return Layers([", ".join(each) for each in self.parts.values], self.parts.ids, apart=True)

    @property
    def _part_ids(self) -> tuple[int, Ints]:
        if self.parts is None:
            return 1, np.zeros(len(self.table.weights.people), dtype=np.int64)
        return len(self.parts), self.parts.ids

    def _hidden(self, finest: Ints, entered: Flags) -> Flags:
        count, parts = self._part_ids
        people = self.table.weights.people * entered
        return hidden_rows(finest * np.int64(count) + parts, people, self.comparison.min_cell)

    def _withholding(
        self, groups: Membership, ids: Ints, entered: Flags, hidden: Flags
    ) -> list[Membership]:
        """For the table of everyone, and for those of the parts."""
        (count, parts), table = self._part_ids, self.table
        rest = table.weights.people * entered, table.persons, self.comparison.min_cell
        return [
            replace(groups, hidden=hidden, withheld=withheld_rows(hidden, cells, *rest))
            for cells in (ids, ids * np.int64(count) + parts)
        ]

    def _members(
        self, grouping: Grouping, entered: Flags, known: Sequence[int] | None = None
    ) -> list[Membership]:
        ids, places = grouping.groups().rows[0], np.arange(len(grouping.values))
        is_named = np.array([{*each}.isdisjoint(NAMELESS) for each in grouping.values])
        is_named = is_named if known is None else np.isin(places, known)
        groups = Membership(grouping.columns, grouping.values, ids, is_named)
        return self._withholding(
            groups, ids, entered, self._hidden(grouping.finest.rows[0], entered)
        )

    def _recorded(
        self,
        grouping: Grouping,
        sides: Sequence[tuple[Floats, dict[int, Ints]]],
        means: MeanComparison,
    ) -> Iterator[TablePair]:
        """The `sides` are the exact amounts and a report's, each with its rows in order."""
        (values, members), (public, public_members) = sides
        entered, least = ~np.isnan(values), self.comparison.min_cell
        memberships, counts = self._members(grouping, entered), self._counts(grouping, entered)
        is_capped = public != values
        for part, rows in members.items():
            groups = memberships[part != EVERYONE]
            exact = published = RateTable(
                groups.columns, means.recorded(groups, rows, values[rows], self.table.weights[rows])
            )
            assert groups.withheld is not None and groups.hidden is not None
            if least > 1:
                rows = public_members[part]
                weights = masked(self.table.weights[rows], ~groups.withheld[rows])
                rounded, capped = (
                    groups.people(rows[own], weights.people[own]) > 0
                    for own in (groups.hidden.take(rows), is_capped.take(rows))
                )
                protection = Protection(counts[:, part], rounded, capped)
                visible = means.recorded(groups, rows, public[rows], weights, protection)
                published = replace(exact, rows=visible, hidden=len(exact.rows) - len(visible))
            yield TablePair(part, exact, published, groups)

    def _counts(self, grouping: Grouping, entered: Flags) -> Floats:
        """Each group's people as a report may give them, in each part and last in all."""
        (count, parts), finest = self._part_ids, grouping.finest
        require_few_cells(len(finest) * count)
        cells, people = (
            finest.rows[0] * np.int64(count) + parts,
            self.table.weights.people * entered,
        )
        sizes = sums_by(cells, people, len(finest) * count).reshape(-1, count, 1)
        suppression = self.table.suppression(finest, sizes.sum(axis=1), self.comparison.min_cell)
        both = (
            suppression.publish_strata(sizes, grouping.within),
            suppression.publish(sizes.sum(axis=1), grouping.within),
        )
        size = len(grouping.values)
        return np.hstack([(each.counts[:, 0] * each.shown).reshape(size, -1) for each in both])

    def _inferred(
        self, pooled: Floats, apart: Floats, capped: Floats | None, means: MeanComparison
    ) -> list[TablePair]:
        assert self.probabilities is not None
        names, shares, table = self.probabilities.names, self.probabilities.shares, self.table
        groups = Membership((INFERRED,), (*zip(names),), shares, np.ones(len(names), dtype=bool))
        nobody, least = np.zeros(len(pooled), dtype=np.int64), self.comparison.min_cell
        entered = ~np.isnan(pooled) & self.probabilities.known
        everyone, in_part = self._withholding(
            groups, nobody, entered, self._hidden(nobody, entered)
        )

        count, parts = self._part_ids
        people = table.weights.people * ~np.isnan(pooled)
        sizes = np.array([sums_by(parts, each * people, count) for each in shares.T])
        is_small = (sizes > 0) & (sizes < least) & (least > 1)
        # Recorded and inferred groups add up to the same people, but for those whom one hides.
        differs = np.zeros(count, dtype=bool)
        for grouping, _ in self.groupings[: least > 1]:
            few = self._hidden(grouping.finest.rows[0], people > 0)
            few |= self._hidden(nobody, (people > 0) & ~self.probabilities.known)
            differs = (sums_by(parts, people * few, count) > 0) | is_small.any(axis=0)

        def pair(part: int, rows: Ints, values: Floats, rounded: Flags) -> TablePair:
            own, weights = shares[rows], table.weights[rows]
            stats = public = InferredMeans.of(own, values[rows], weights)
            is_capped = np.zeros(len(names), dtype=bool)
            if part == EVERYONE and everyone.withheld is not None:
                weights = masked(weights, ~everyone.withheld)
            if capped is not None:
                moved = weights.people * (abs(capped[rows] - values[rows]) > 0)
                is_capped = moved @ own > 0
            if is_capped.any() or weights.people.sum() < table.weights.people[rows].sum():
                public = InferredMeans.of(
                    own, (values if capped is None else capped)[rows], weights
                )
            counts = public.expected * ((public.expected >= least) | (least == 1))
            exact = RateTable(groups.columns, means.inferred(groups, stats))
            shown = means.inferred(groups, public, Protection(counts, rounded, is_capped))
            published = replace(exact, rows=shown, hidden=len(exact.rows) - len(shown))
            return TablePair(part, exact, published, everyone if part == EVERYONE else in_part)

        found = [
            pair(part, rows, apart, np.full(len(names), differs[part]))
            for part, rows in enumerate(self._part_rows)
        ]
        # With probabilities near 0 and 1, everyone less the other parts would give a small one.
        rounded = np.asarray((is_small.any(axis=1) & (count > 1)) | differs.any())
        return [pair(EVERYONE, np.arange(len(pooled)), pooled, rounded), *found]

    def _finished(
        self,
        pairs: list[TablePair],
        pooled: Floats,
        apart: Floats,
        capped: Floats | None,
        logistic: bool,
    ) -> list[TablePair]:
        """With each part's values in `by`, and with the adjusted figures."""
        pairs, regressions = [each for each in pairs if self.pooled or each.part != EVERYONE], {}
        if self.controls is not None:
            weights = self.table.weights
            members = [np.arange(len(pooled) * self.pooled), *self._part_rows]
            for part, rows in enumerate(members, EVERYONE):
                values = pooled if part == EVERYONE else apart
                entered = rows[~np.isnan(values[rows]) & (weights.total[rows] > 0)]
                regressions[part] = GapRegression(
                    self.controls, entered, values, weights, logistic, part == EVERYONE, capped
                )
            in_threads(lambda each: each.doubts, [*regressions.values()])

        def finished(pair: TablePair) -> TablePair:
            part, exact, published, groups = pair
            if regressions and groups is not None:
                least = self.comparison.min_cell
                exact, published = regressions[part].adjusted(exact, published, groups, least)
            by = {} if self.parts is None or part == EVERYONE else self.parts.key(part)
            return TablePair(part, replace(exact, by=by), replace(published, by=by))

        return in_threads(finished, pairs) if regressions else [*map(finished, pairs)]
