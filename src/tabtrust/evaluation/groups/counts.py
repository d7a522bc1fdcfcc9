"""Both tables as counts of groups by decision by outcome, in cells whose names may be shown."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.suppression import Published
from tabtrust.arrays import Floats
from tabtrust.data.binning import BinnedColumn
from tabtrust.data.coding import Coded
from tabtrust.data.edges import roundest
from tabtrust.data.groups import Grouping, intersections
from tabtrust.errors import InputError
from tabtrust.evaluation.publishing import ReleasePublisher
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.fairness.questions import MOST_CLASSES, AuditedColumns, Side
from tabtrust.parsing.rows import spell

_MOST_NAMED = 100
"""The most values of a decision or an outcome that are told apart."""


@dataclass(frozen=True, eq=False)
class Counts:
    """The `sides` are the decision and any outcome, in the bins that were `judged`."""

    groupings: Sequence[Grouping]
    sides: Sequence[Side]
    judged: Sequence[BinnedColumn]
    publisher: ReleasePublisher

    @classmethod
    def of(cls, tables: Tables, roles: AuditedColumns, groups: Sequence[BinnedColumn]) -> "Counts":
        """The real table settles the bins, so that both are asked the same."""
        judged, sides = zip(*(_judged(tables, roles, name) for name in roles.judged), strict=True)
        publisher = ReleasePublisher.of(tables, groups, *judged)
        return cls(intersections(groups), sides, judged, publisher)

    def published(self, groups: Grouping) -> tuple[Published, Published]:
        """Each table's counts by decision, with a row for each group and outcome."""
        decision, *outcome = self.judged
        cells = [groups.within.take(groups.finest.rows[table]) for table in (REAL, RELEASED)]
        size = len(groups.values)
        for binned in outcome:
            cells = [
                own * len(binned.names) + binned.rows(table) for table, own in enumerate(cells)
            ]
            size *= len(binned.names)
        decisions = [decision.rows(table) for table in (REAL, RELEASED)]
        return self.publisher.publish(groups.columns, cells, size, decisions, len(decision.names))


def _judged(tables: Tables, roles: AuditedColumns, name: str) -> tuple[BinnedColumn, Side]:
    """A decision or an outcome by its values, or a score in two halves."""
    column = tables.column(name, roles.option(name))
    numbers = column.numbers[column.counts[REAL, : len(column.numbers)] > 0]
    binned, cut = tables.binned(column, _MOST_NAMED), None
    if name == roles.target and roles.cutoff is not None:
        if column.dates or not numbers.size:
            raise InputError(f"--cutoff needs numbers, and {name!r} holds none. Leave it out.")
        cut = roles.cutoff
    elif numbers.size > MOST_CLASSES and {*binned.names}.isdisjoint(roles.positive):
        cut = _past_median(column, numbers)
    if cut is not None:
        binned = tables.binned(column, _MOST_NAMED, np.array([cut]))
    sizes = np.bincount(binned.rows(REAL), minlength=len(binned.names))
    if name == roles.target and roles.cutoff is not None and not sizes[:2].all():
        raise InputError(f"Every real {name!r} is on one side of --cutoff {spell(cut)}. Move it.")
    return binned, Side(name, binned.names, tuple(sizes.tolist()), scored=cut is not None)


def _past_median(column: Coded, numbers: Floats) -> float:
    """A round number that parts those above the median from the rest, if there are any."""
    counts = column.counts[REAL, : len(column.numbers)]
    below = counts[counts > 0].cumsum()
    at = min(int(np.searchsorted(below, below[-1] / 2)), numbers.size - 2)
    low, high = numbers[at : at + 2].tolist()
    cut = roundest(low, high, column.dates)
    return high if math.isnan(cut) else cut
