"""Keeping time while histories are drawn: when each row comes, and the ages that follow."""

from collections.abc import Mapping

import numpy as np

from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.data.rules import in_days
from tabtrust.graphical.conditional import ConditionalModel
from tabtrust.privacy.count_estimate import DomainOrigin
from tabtrust.synthesis.laws.law import LawKind
from tabtrust.synthesis.linked.context import Context
from tabtrust.synthesis.linked.drawn import Drawn
from tabtrust.synthesis.linked.history import HistoryLawKind, TableModel, last_ticks

_SHORT_GAP_SHARE = 0.25
"""A start is moved back if even gaps as short as this share of them would overrun the last time."""


class Clocks:
    """One for each parent of the `table`. Those with the highest `counts` of rows come first.

    `ancestors` has each parent's own row and those above it, by table, with the parent's first.
    """

    def __init__(
        self,
        tables: Mapping[str, TableModel],
        table: TableModel,
        context: Context,
        ancestors: Mapping[str, Drawn],
        counts: Ints,
        rng: np.random.Generator,
    ):
        self._tables, self._table, self._context = tables, table, context
        self._ancestors, self._parent = ancestors, next(iter(ancestors))
        self._in_step = table.columns_with(HistoryLawKind.IN_STEP)
        self._ticks, self._last_ticks = self._span(counts, rng)
        self._origins, self._times = self._given_origins(counts.size, rng), np.zeros(0)

    def advance(
        self,
        model: ConditionalModel,
        flat: Codes,
        given: Floats,
        position: int,
        left: Ints,
        rng: np.random.Generator,
    ) -> Flags:
        """Put each next row's time into `flat` and `given`, with the columns that it dictates.

        Gives the rows that have no time left.
        """
        is_late, self._times = self._next_times(model, flat, given, position, left, rng)
        self._dictate(flat, given)
        return is_late

    def remember(self, flat: Codes, values: Floats | None, rng: np.random.Generator) -> None:
        """A column that keeps step with time goes on from the first value that was drawn for it."""
        times = self._times
        for at, law in self._in_step.items():
            modelled, origins = self._context.own[at], self._origins[at, : times.size]
            assert modelled.column.notation is not None
            if values is None:
                numbers = modelled.column.draw(modelled.cells_in(flat[at], rng), rng)
            else:
                numbers = values[at]
            # An age in whole years may be at any point of its year.
            phases = (rng.random(times.size) - 0.5) * modelled.column.notation.grid.step
            origins[:] = np.where(np.isnan(origins), numbers + phases - law.rate * times, origins)

    def _inherited(self, table: str, name: str) -> Floats:
        values: Floats = self._ancestors[table].values[self._tables[table].position[name]]
        return values

    def _given_origins(self, parents: int, rng: np.random.Generator) -> Floats:
        """Those that an ancestor gives, such that rounding an age rounds it down."""
        origins = np.full((len(self._table.position), parents), np.nan)
        for at, law in self._in_step.items():
            time, notation = self._table.shape.order, self._context.own[at].column.notation
            if law.origin and time and notation:
                values = self._inherited(law.table, law.origin)
                origins[at] = law.at_time_zero(
                    time, self._tables[law.table].column(law.origin), values
                )
                origins[at] -= 0.499 * notation.grid.step + law.lag * rng.random(values.size)
        return origins

    def _span(self, counts: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The first tick of each history, and the last that it may reach."""
        timeline, above = self._context.timeline, self._tables[self._parent]
        if timeline is None:
            return np.zeros(counts.size), np.zeros(counts.size)
        name = above.shape.starts[self._table.shape.name]
        at, time = above.position[name], timeline.time
        starts = self._inherited(self._parent, name)
        if not timeline.time_counts[time.ranges :].any():
            # A parent with no children has no start, and the model may mix the two kinds up.
            known = above.counts(at)[: time.ranges] + 1e-9
            cells = rng.choice(time.ranges, counts.size, p=known / known.sum())
            starts = np.where(np.isnan(starts), time.draw(cells, rng), starts)
        assert self._table.history is not None
        deadlines = {
            law: self._inherited(law.table, law.column)
            for law in self._table.history.laws
            if law.kind is HistoryLawKind.DEADLINE
        }
        last = last_ticks(timeline, self._tables, deadlines, counts.size)
        ticks = timeline.grid.index(starts)
        laws = [law for law in above.own.laws.found if name in law.columns]
        if not any(law.kind in (LawKind.FORMULA, LawKind.GAP) for law in laws):
            short = timeline.gap_quantile(_SHORT_GAP_SHARE)
            latest = timeline.earlier(last, counts - 1, short)
            for law in (
                law for law in laws if law.kind is LawKind.ORDER and law.columns[1] == name
            ):
                least = self._inherited(self._parent, law.columns[0])
                least = in_days(above.column(law.columns[0]), least) / in_days(time, np.ones(1))
                latest = np.fmax(latest, timeline.grid.index(timeline.grid.at_or_above(least)))
            ticks = np.minimum(timeline.at_usual_times(ticks, rng), latest)
        return timeline.snapped(np.minimum(ticks, last)), last

    def _next_times(
        self,
        model: ConditionalModel,
        flat: Codes,
        given: Floats,
        position: int,
        left: Ints,
        rng: np.random.Generator,
    ) -> tuple[Flags, Floats]:
        """Draw each row's gap. Gives the rows that have no time left, and the times in days."""
        context, timeline = self._context, self._context.timeline
        if timeline is None or context.time is None:
            return np.zeros(left.size, dtype=bool), np.full(left.size, float(position))
        ticks, last = self._ticks[: left.size], self._last_ticks[: left.size]
        longest = timeline.longest_gaps(ticks, last, left)
        flat[context.room] = timeline.room(ticks if position else ticks * np.nan, last, left)
        flat[context.longest] = context.gap_options(longest, position)
        is_late = model.draw(flat, 0, 1, rng) | (ticks > last)
        if position:
            cells = context.own[-1].cells_in(flat[context.width - 1], rng)
            later = timeline.after(ticks, cells, longest, rng)
            is_late |= (later > last) | (later < ticks + timeline.gap_quantile(0))
            ticks[~is_late] = later[~is_late]
        given[context.time] = times = timeline.grid.point(ticks)
        cells = np.where(np.isnan(times), timeline.time.missing, timeline.time.range_of(times))
        flat[context.time] = context.own[context.time].levels[0][cells]
        return is_late, in_days(timeline.time, times)

    def _dictate(self, flat: Codes, given: Floats) -> None:
        """The columns that keep step with time, once they have had a value."""
        for at, law in self._in_step.items():
            own = self._context.own[at]
            assert own.column.notation is not None
            grid, values = (
                own.column.notation.grid,
                self._origins[at, : self._times.size] + law.rate * self._times,
            )
            values = grid.point(grid.index(values)) if grid.step else values
            values = values.clip(min=0 if own.column.low[0] >= 0 else -np.inf)
            if self._table.own.summaries[at].origin != DomainOrigin.DISCOVERED:
                values = values.clip(own.column.low[0], own.column.high[-1])
            groups = own.levels[0][own.column.range_of(values)] + 1
            given[at], flat[self._context.dictated[at]] = (
                values,
                np.where(np.isnan(values), 0, groups),
            )
