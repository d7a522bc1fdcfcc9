"""The tables of an audit: everyone, the named groups, and those within each part of `--by`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, groupby

import numpy as np
import polars as pl

from tabtrust.aggregates.proportions import Estimate
from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import MISSING, BinnedColumn, Groups
from tabtrust.data.breakdowns import Breakdown
from tabtrust.data.coding import Coded
from tabtrust.data.groups import MOST_GROUPS, Grouping, each_value
from tabtrust.errors import InputError, verbatim
from tabtrust.fairness.audit.metrics import GroupMetrics
from tabtrust.fairness.audit.parity import MetricTable
from tabtrust.parsing.rows import Rows
from tabtrust.report.words import listed

Gaps = Callable[[Sequence[str], Sequence[GroupMetrics]], dict[str, Estimate]]
"""From a table's columns and rows to how far apart those are."""


@dataclass(frozen=True, eq=False)
class GroupingColumns:
    """The `named` groups, the parts that they are broken down `by`, and the user's `predicates`."""

    named: Sequence[BinnedColumn]
    by: Sequence[BinnedColumn] = ()
    predicates: Sequence[BinnedColumn] = ()

    @property
    def binned(self) -> list[BinnedColumn]:
        """All of them."""
        return [*self.named, *self.by, *self.predicates]

    def groupings(self, rows: Ints) -> list[Grouping]:
        """For some `rows`: everyone, each set of named columns, each predicate, then the parts."""
        if not self.binned:
            finest = Groups((), ((),), (np.zeros(len(rows), np.int32),))
        else:
            finest = Groups.of([each.over([each.column.ids[0].take(rows)]) for each in self.binned])
        if len(finest) > MOST_GROUPS:
            raise InputError(
                f"{verbatim(listed(finest.columns))} make {len(finest):,} groups, and the limit is "
                f"{MOST_GROUPS:,}. Name fewer columns in --groups{' and --by' * bool(self.by)}, or "
                "coarser ones."
            )
        sets: list[Sequence[BinnedColumn]] = [
            each for size in range(len(self.named) + 1) for each in combinations(self.named, size)
        ]
        sets += [[each] for each in self.predicates]
        sets += [self.by, *([*self.by, each] for each in self.named)] if self.by else []
        return [
            Grouping(tuple(b.column.name for b in each), *finest.coarser(each), finest)
            for each in sets
        ]

    def parted(
        self, tables: Sequence[MetricTable], gaps: Gaps
    ) -> tuple[tuple[MetricTable, ...], tuple[MetricTable, ...]]:
        """The tables of all rows, and those of `--by` as one for each part.

        The first part counts the groups that any of them hides.
        """
        depth, whole, parts = len(self.by), [], []
        for table in tables:
            if not depth or self.by[0].column.name not in table.columns:
                whole.append(table)
                continue
            columns, hidden = table.columns[depth:], table.hidden
            for part, own in groupby(table.rows, lambda row: row.group[:depth]):
                rows = tuple(replace(row, group=row.group[depth:]) for row in own)
                by = dict(zip(table.columns, part, strict=False))
                parts.append(MetricTable(columns, rows, gaps(columns, rows), by, hidden=hidden))
                hidden = 0
        return tuple(whole), tuple(parts)


def parts_of(rows: Rows, by: Sequence[str], people: Floats) -> list[BinnedColumn]:
    """The columns of `--by`, with a bin for each of their parts, in order."""
    Breakdown.of(rows, by if len(by) > 1 else ())
    binned = []
    for name in by:
        parts = Breakdown.of(rows, [name])
        labels = [value for (value,) in parts.values]
        column = Coded(name, np.zeros(0), pl.Series(labels), (parts.ids,))
        named = [each for each in labels if each != MISSING]
        binned.append(each_value(column, people, "--by", 0).with_labels(named))
    return binned


def rejoined(parts: Sequence[MetricTable]) -> list[MetricTable]:
    """The tables of all parts as one for each column, as a page draws them."""
    joined = []
    for columns, group in groupby((each for each in parts if each.by), lambda each: each.columns):
        own = list(group)
        rows = tuple(
            replace(row, group=(*each.by.values(), *row.group)) for each in own for row in each.rows
        )
        joined.append(MetricTable((*own[0].by, *columns), rows, {}, hidden=own[0].hidden))
    return joined
