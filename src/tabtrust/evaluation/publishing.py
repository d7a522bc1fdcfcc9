"""Counts of the real and the released rows as an evaluation may give them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.aggregates.suppression import Published, SmallCellSuppression
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.binning import BinnedColumn, Groups
from tabtrust.data.coding import Coded
from tabtrust.data.people import head_count
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import Tables

_FEW_GROUPS, _FEW_SHARE = 10, 0.05
"""Hidden people are few if they would fill so many small groups, or are this share of all."""


@dataclass(frozen=True, eq=False)
class ReleasePublisher:
    """Hides the small ones among the finest groups of some `columns`.

    A release may be a copy, so its rows in those groups are `hidden` like the real ones. These and
    the `complement` are row numbers. `finest` gives each row's finest group in each table.
    """

    tables: Tables
    columns: tuple[str, ...]
    suppression: SmallCellSuppression
    hidden: tuple[Ints, ...]
    complement: Ints
    finest: Sequence[Ints] = ()
    decision: str | None = None

    @classmethod
    def of(
        cls,
        tables: Tables,
        groups: Sequence[BinnedColumn],
        decision: BinnedColumn | None = None,
        outcome: BinnedColumn | None = None,
    ) -> "ReleasePublisher":
        """Rates of a `decision` are given for each `outcome`, so that parts the groups further."""
        min_cell, none = tables.scope.smallest_cell, np.zeros(0, np.int64)
        if not groups:
            return cls(
                tables, (), SmallCellSuppression.of(np.zeros((0, 1)), min_cell), (none,) * 3, none
            )
        parted = Groups.of([*groups] if outcome is None else [*groups, outcome])
        columns, finest, size = parted.columns, parted.rows, len(parted)
        people = head_count(finest[REAL], size, tables.persons(REAL)).astype(np.float64)
        decided = (None, 1) if decision is None else (decision.rows(REAL), len(decision.names))
        counts = _counts(finest[REAL], size, *decided)
        # The largest group comes first, and then its commonest outcome.
        named = Groups.of(groups).rows[REAL]
        whole = counts.sum(axis=1) / (len(named) + 1)
        whole[finest[REAL]] += np.argsort(np.bincount(named), kind="stable").argsort()[named]
        suppression = SmallCellSuppression.of(counts, min_cell, people=people, whole=whole)
        hidden = tuple(np.flatnonzero(suppression.hidden[each]) for each in finest)
        complement = np.flatnonzero(finest[REAL] == suppression.complement)
        name = None if decision is None else decision.column.name
        return cls(tables, columns, suppression, hidden, complement, finest, name)

    @property
    def hides_groups(self) -> bool:
        """Whether any of the finest groups is too small."""
        return bool(self.hidden[REAL].size)

    def publish(
        self,
        columns: Sequence[str],
        rows: Sequence[Ints],
        size: int,
        outcomes: Sequence[Ints] = (),
        kinds: int = 1,
    ) -> tuple[Published, Published]:
        """The real and the released counts of `size` cells of these `columns`, by outcome.

        `rows` gives each row's cell in each table.
        """
        persons, min_cell = self.tables.persons(REAL), self.suppression.min_cell
        people = head_count(rows[REAL], size, persons)
        small: Flags = (people < min_cell) & (min_cell > 1)
        complement = np.bincount(rows[REAL][self.complement], minlength=size)
        blends = {*columns}.isdisjoint(self.columns)
        if [*columns] == [self.decision] and self.complement.size:
            # The groups add up to these totals, so any people left out could be counted.
            complement += ~small

        def counts(table: int, among: Ints | slice = slice(None)) -> Floats:
            own = outcomes[table][among] if outcomes else None
            return _counts(rows[table][among], size, own, kinds)

        real, released = counts(REAL), counts(RELEASED)
        # The release's own inventions are no secret, beyond what it could have copied.
        copied = small & (released.sum(axis=1) < min_cell + real.sum(axis=1))
        holder = complement if self.complement.size else np.where(small, 0, people)
        hidden = self.hidden[REAL]
        # A pool of many rows may still be of few people.
        heads = None
        if persons is not None:
            heads = np.where(small, people, head_count(rows[REAL][hidden], size, persons[hidden]))

        def publish(table: int, own: Floats, small: Flags) -> Published:
            suppression, within = self.suppression, None
            if outcomes and self.finest:
                finest, groups = self.finest[table], len(suppression.hidden)
                suppression = suppression.for_outcomes(
                    _counts(finest, groups, outcomes[table], kinds)
                )
                within = np.full(groups, -1)
                within[finest] = rows[table]
                within[finest[within[finest] != rows[table]]] = -1
            return suppression.publish_across(
                own,
                counts(table, self.hidden[table]),
                complement=holder,
                blends=blends,
                small=small,
                people=heads,
                within=within,
            )

        return publish(REAL, real, small), publish(RELEASED, released, copied)

    def recoded(self, column: Coded) -> Coded:
        """With hidden people given the complement's value, if it is a column of groups.

        Many hidden people are left as they are: they would distort it, and they hide each other.
        """
        most = max(_FEW_GROUPS * self.suppression.min_cell, _FEW_SHARE * self.tables.rows(REAL))
        if (
            column.name not in self.columns
            or not self.complement.size
            or self.hidden[REAL].size > most
        ):
            return column
        ids = [each.copy() for each in column.ids]
        for own, hidden in zip(ids, self.hidden, strict=True):
            own[hidden] = column.ids[REAL][self.complement[0]]
        return column.over(ids)

    def without_hidden(self, groups: Groups) -> Groups:
        """For figures that are no counts: hidden people are in no group, one past the last.

        Where they are so few that this would give their number, they go with the complement.
        """
        if not self.hides_groups:
            return groups
        few = self.hidden[REAL].size < self.suppression.min_cell and self.complement.size
        place = groups.rows[REAL][self.complement[0]] if few else len(groups)
        rows = [each.copy() for each in groups.rows]
        for own, hidden in zip(rows, self.hidden, strict=True):
            own[hidden] = place
        return replace(groups, rows=tuple(rows))


def _counts(cells: Ints, size: int, outcomes: Ints | None, kinds: int) -> Floats:
    keys = cells if outcomes is None else cells.astype(np.int64) * kinds + outcomes
    return np.bincount(keys, minlength=size * kinds).reshape(size, kinds).astype(np.float64)
