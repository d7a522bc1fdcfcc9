"""Counting each person once in each part of the table, however many rows they have there."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.coding import Coded
from tabtrust.data.groups import MOST_GROUPS, MOST_NUMBERS
from tabtrust.data.roles import Observations
from tabtrust.data.values import is_missing_group


@dataclass(frozen=True, eq=False)
class Repeats:
    """`units` numbers each row's person and part. Each unit's groups are read from one of `rows`.

    That is the first with the fewest gaps, whatever its outcome. So many people's rows hold
    `conflicts` about their group.
    """

    units: Ints
    rows: Ints
    conflicts: int

    @classmethod
    def of(cls, table: Observations, parts: Ints | None) -> "Repeats | None":
        """None if nobody has two rows in one of the `parts`."""
        assert table.persons is not None
        keys = table.persons if parts is None else table.persons * (int(parts.max()) + 1) + parts
        units = pl.Series(keys).rank("dense").to_numpy().astype(np.int64) - 1
        if (size := int(units.max()) + 1) == len(units):
            return None
        gaps, differs = np.zeros(len(units)), np.zeros(size, dtype=bool)
        for name in (*table.roles.groups, *table.roles.group_probabilities):
            column = Coded.of(name, [table.rows])
            labels = column.labels.head(MOST_GROUPS).to_list()
            unknown = np.zeros(column.size, dtype=bool)
            unknown[len(column.numbers) :][: len(labels)] = [
                is_missing_group(e, name) for e in labels
            ]
            unknown[-1] = True
            gaps += (lacks := unknown.take(column.ids[0]))
            # An age may well change between two applications.
            if len(column.numbers) <= MOST_NUMBERS:
                own, ids, seen = units[~lacks], column.ids[0][~lacks], np.zeros(size, np.int64)
                seen[own] = ids
                differs[own[seen[own] != ids]] = True
        return cls(units, _best(units, -gaps), int(differs.sum()))

    def best(self, merits: Floats) -> Ints:
        """Each unit's first row with the highest of the `merits`, among which NaN is lowest."""
        return _best(self.units, np.where(np.isnan(merits), -np.inf, merits))

    def mean(self, values: Floats) -> Floats:
        """Of each unit's values that are not NaN."""
        counts = sums_by(self.units, 1.0 * ~np.isnan(values))
        return sums_by(self.units, np.nan_to_num(values)) / np.where(counts, counts, np.nan)


def _best(units: Ints, merits: Floats) -> Ints:
    highest = np.full(int(units.max()) + 1, -np.inf)
    np.maximum.at(highest, units, merits)
    rows = np.flatnonzero(merits == highest[units])
    first = np.full(len(highest), len(units))
    np.minimum.at(first, units[rows], rows)
    return first
