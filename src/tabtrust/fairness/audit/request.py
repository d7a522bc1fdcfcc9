"""What an audit is asked for, whatever its label is."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabtrust.aggregates.condensing import Condensed
from tabtrust.aggregates.suppression import SmallCellSuppression
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.binning import BinnedColumn, Groups
from tabtrust.data.coding import Coded
from tabtrust.data.group_probabilities import GroupProbabilities
from tabtrust.fairness.audit.conditions import ColumnConditions
from tabtrust.fairness.audit.custom import Metric
from tabtrust.fairness.audit.groupings import GroupingColumns
from tabtrust.kernels import in_threads
from tabtrust.report.content import Progress


@dataclass(frozen=True, eq=False)
class AuditInput:
    """The `table`, its `columns` of groups, and the groups that are `skipped`.

    Rules are made of the `searched` columns. If those are None, there is no search.
    """

    table: Condensed
    columns: GroupingColumns
    probabilities: GroupProbabilities | None
    skipped: Collection[tuple[str, ...]]
    searched: Sequence[str] | None
    metrics: Mapping[str, Metric]
    reference: Mapping[str, str]
    min_cell: int
    progress: Progress

    @cached_property
    def kept(self) -> Flags | bool:
        """The rows that are in no skipped group."""
        if not self.skipped:
            return True
        groups = Groups.of(self.columns.named)
        kept: Flags = np.array([each not in self.skipped for each in groups.values])[groups.rows[0]]
        return kept

    def left_out(self, rows: Ints) -> int:
        """The people who are not in these `rows`."""
        people = self.table.weights.people
        return round(float(people.sum() - people.take(rows).sum()))

    def heads(self, rows: Ints) -> Floats:
        """The people in each of some `rows`, with a person split among theirs."""
        if self.table.persons is None:
            return self.table.weights.people.take(rows)
        persons = self.table.persons.take(rows)
        return (1 + 1e-9) / np.bincount(persons).take(persons)

    def axes(self, rows: Ints, names: Collection[str]) -> list[ColumnConditions]:
        """What rules may say of some columns. They go by name, so their order changes nothing."""
        whole = {each.column.name: each.column for each in self.columns.named}
        people = self.table.weights.people.take(rows)

        def axis(name: str) -> ColumnConditions | None:
            column = whole.get(name) or Coded.of(name, [self.table.rows])
            return ColumnConditions.of(column.at_rows(rows), people, self.min_cell)

        return [each for each in in_threads(axis, sorted({*names})) if each is not None]

    def suppression(
        self, binned: Sequence[BinnedColumn], finest: Groups, counts: Floats
    ) -> SmallCellSuppression:
        """For the `counts` of the cases' `finest` groups, of which the table may have more rows."""
        if not binned or (self.table.persons is None and counts.sum(axis=1).min() >= self.min_cell):
            return SmallCellSuppression.of(counts, self.min_cell)
        everyone = Groups.of(binned)
        places = {group: at for at, group in enumerate(everyone.values)}
        among = np.array([*map(places.get, finest.values)])
        return self.table.suppression(everyone, counts, self.min_cell, among)
