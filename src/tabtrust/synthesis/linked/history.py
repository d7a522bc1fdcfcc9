"""What a model keeps of a child table, beyond what it would keep of a table of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.column import Column
from tabtrust.data.rules import in_days
from tabtrust.graphical.consistency import Measurement
from tabtrust.graphical.model import Factor
from tabtrust.parsing.notation import Dates
from tabtrust.synthesis.linked.context import Context, Modelled
from tabtrust.synthesis.linked.shape import TableShape
from tabtrust.synthesis.linked.timeline import Timeline
from tabtrust.synthesis.model import SyntheticModel

_FIRST_YEAR = 1970
"""Dates are counted from its start."""


class HistoryLawKind(StrEnum):
    """As the receipt names them."""

    CONSTANT = "constant"
    IN_STEP = "in step with time"
    RUNNING_TOTAL = "running total"
    RISING = "never falls"
    FINAL = "never left"
    DEADLINE = "deadline"


@dataclass(frozen=True)
class HistoryLaw:
    """What holds among the rows of one parent.

    Attributes:
        kind: Which kind it is.
        column: The name of the column. That of a deadline is in an ancestor's `table`.
        statement: The law in words.
        most_exceptions: A 97.5% upper bound on the real people who break it, from a noisy count.
        rate: What a column that is in step gains in a day, or in a unit of any other order.
            For a running total, 1 if its `origin` is added and -1 if that is taken off.
        table: The ancestor's that has a deadline's column, or the `origin`.
        origin: The column, such as a date of birth, from which one that is in step is counted.
            For a running total, the column of amounts.
        lag: 1 if that is a year, in which the count may begin on any day; otherwise 0.
        from_zero: Whether a running total is 0 before the first row.
        least: The lowest that a running total may be, if there is a limit.
        most: The highest.
        value: The one that a column never leaves.
    """

    kind: HistoryLawKind
    column: str
    statement: str
    most_exceptions: int
    rate: float = 0.0
    table: str = ""
    origin: str = ""
    lag: int = 0
    from_zero: bool = False
    least: float | None = None
    most: float | None = None
    value: str = ""

    def at_time_zero(self, time: Column, origin: Column, values: Floats) -> Floats:
        """What the column would be then, unrounded, given these `values` of its `origin`."""
        if isinstance(origin.notation, Dates) or not isinstance(time.notation, Dates):
            # A year stands for its middle, which is when half of its birthdays are over.
            return self.lag / 2 - self.rate * in_days(origin, values)
        return _FIRST_YEAR - values


@dataclass(frozen=True, eq=False)
class Inherited:
    """A `column` of an ancestor's `table`, and the `levels` at which a child sees it."""

    table: str
    column: int
    levels: tuple[Ints, ...]


@dataclass(frozen=True, eq=False)
class History:
    """How a row follows from its ancestors and from the rows before it.

    The `factors` and the `measurements` are over the columns of a `Context`, which are `drawn` in
    that order. `repeats` has, by column, the chance that a number which stays in its range stays
    exactly the same. No two siblings agree in all of any set of `unique` columns. The `hours`
    and the `weekdays` are those of a `Timeline`.
    """

    inherited: tuple[Inherited, ...]
    gap: Column | None = None
    gap_counts: Floats = field(default_factory=lambda: np.zeros(0))
    gap_levels: tuple[Ints, ...] = ()
    laws: tuple[HistoryLaw, ...] = ()
    repeats: Mapping[str, float] = field(default_factory=dict)
    unique: tuple[tuple[str, ...], ...] = ()
    drawn: tuple[int, ...] = ()
    factors: tuple[Factor, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    hours: tuple[float, ...] = ()
    weekdays: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class TableModel:
    """One private table: its `shape`, the model of its `own` columns, and a child's `history`."""

    shape: TableShape
    own: SyntheticModel
    history: History | None = None

    @cached_property
    def position(self) -> dict[str, int]:
        """Of each column of the model, by name."""
        return {column.name: at for at, column in enumerate(self.own.modelled)}

    def column(self, name: str) -> Column:
        """One of its model's."""
        return self.own.modelled[self.position[name]]

    def counts(self, column: int) -> Floats:
        """Those of its cells. They are the model's first factors."""
        return self.own.factors[column].weights

    def columns_with(self, kind: HistoryLawKind) -> dict[int, HistoryLaw]:
        """Its own columns that have such a law."""
        laws = self.history.laws if self.history else ()
        return {self.position[law.column]: law for law in laws if law.kind is kind}

    def context(self, tables: Mapping[str, "TableModel"]) -> Context:
        """`tables` has its ancestors."""
        history, order, timeline = self.history, self.shape.order, None
        assert history is not None
        own = [
            Modelled(column, self.counts(at), self.own.domain.groups[at][1:])
            for at, column in enumerate(self.own.modelled)
        ]
        if history.gap is not None and order is not None:
            time = own[self.position[order.name]]
            timeline = Timeline(
                time.column,
                time.counts,
                history.gap,
                history.gap_counts,
                history.hours,
                history.weekdays,
            )
            own.append(Modelled(history.gap, history.gap_counts, history.gap_levels))
        inherited = [_inherited(tables[each.table], each) for each in history.inherited]
        counts = (
            at
            for at, each in enumerate(history.inherited)
            if tables[each.table].shape.counts.get(self.shape.name)
            == tables[each.table].own.columns[each.column].name
        )
        totals = self.columns_with(HistoryLawKind.RUNNING_TOTAL)
        amounts = {at: self.position[law.origin] for at, law in totals.items()}
        dictated = [*self.columns_with(HistoryLawKind.IN_STEP), *totals]
        return Context(own, inherited, timeline, dictated, next(counts, None), amounts)


def _inherited(table: TableModel, inherited: Inherited) -> Modelled:
    column = table.own.modelled[inherited.column]
    named = replace(column, name=f"{table.shape.name}.{column.name}")
    return Modelled(named, table.counts(inherited.column), inherited.levels)


def last_ticks(
    timeline: Timeline,
    tables: Mapping[str, TableModel],
    deadlines: Mapping[HistoryLaw, Floats],
    rows: int,
) -> Floats:
    """The last tick that each of so many rows may have, given their ancestors' `deadlines`."""
    last, notation = np.full(rows, timeline.spans[1, -1]), timeline.time.notation
    assert notation is not None
    for law, values in deadlines.items():
        times = in_days(tables[law.table].column(law.column), values) * notation.per_day
        last = np.fmin(last, timeline.grid.index(timeline.grid.at_or_below(times)))
    return last
