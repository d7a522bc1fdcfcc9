"""Drawing the children of some parents: the first row of each, then the second, and so on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.data.rules import in_days
from tabtrust.graphical.conditional import ConditionalModel
from tabtrust.io.catalogue import ForeignKey
from tabtrust.parsing.rows import mixed
from tabtrust.privacy.count_estimate import DomainOrigin
from tabtrust.synthesis.drawing import RowSampler
from tabtrust.synthesis.laws.law import LawKind
from tabtrust.synthesis.linked.history import HistoryLawKind, TableModel, last_ticks

_MAX_TRIES = 12
"""To draw a row that keeps every rule and key. After that it is left out."""
_SHORT_GAP_SHARE = 0.25
"""A start is moved back if even gaps as short as this share of them would overrun the last time."""


@dataclass(frozen=True, eq=False)
class Drawn:
    """A table's `codes` and `values`, with each row's place in its parent's table and in all above.

    `above` is by table, and `references` has the places that further keys lead to, or -1. The
    rows of one parent are together, and in their order.
    """

    codes: Codes
    values: Floats
    above: Mapping[str, Ints] = field(default_factory=dict)
    references: Mapping[ForeignKey, Ints] = field(default_factory=dict)

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    def take(self, rows: Ints) -> "Drawn":
        """Some of the rows."""
        above = {name: each[rows] for name, each in self.above.items()}
        references = {key: each[rows] for key, each in self.references.items()}
        return Drawn(self.codes[:, rows], self.values[:, rows], above, references)


@dataclass(eq=False)
class _Families:
    """What is known of each parent's history so far. The longest come first."""

    parents: Ints
    counts: Ints
    inherited: Codes
    before: Codes
    first: Codes
    ticks: Floats
    last_tick: Floats
    codes: Codes
    values: Floats
    origins: Floats
    keys: list[list[Ints]]


class HistorySampler:
    """For the child `name` of the table `parent`. `tables` has the models of its ancestors."""

    def __init__(self, tables: Mapping[str, TableModel], name: str, parent: str):
        self._tables, self._table, self._parent = tables, tables[name], parent
        table, history = self._table, self._table.history
        assert history is not None
        self.context, self._history = table.context(tables), history
        self._rows = RowSampler(table.own, ())
        self._constant, self._in_step, self._rising = (
            table.columns_with(kind)
            for kind in (HistoryLawKind.CONSTANT, HistoryLawKind.IN_STEP, HistoryLawKind.RISING)
        )
        self._repeats = {table.position[name]: each for name, each in history.repeats.items()}
        self._unique = [[table.position[name] for name in key] for key in history.unique]

    def draw(
        self, model: ConditionalModel, drawn: Mapping[str, Drawn], rng: np.random.Generator
    ) -> Drawn:
        """The children of the `drawn` parents."""
        parents, (codes, values) = self._rows_in_order(model, drawn, rng, True)
        above = {name: each[parents] for name, each in drawn[self._parent].above.items()}
        return Drawn(codes, values, {self._parent: parents, **above})

    def flat(
        self, model: ConditionalModel, drawn: Mapping[str, Drawn], rng: np.random.Generator
    ) -> tuple[Ints, Codes]:
        """Their parents, and only their groups and contexts, which is quicker."""
        parents, (flat,) = self._rows_in_order(model, drawn, rng, False)
        return parents, flat

    def counts(self, drawn: Mapping[str, Drawn]) -> Ints:
        """How many children each parent is to have."""
        above = self._tables[self._parent]
        column = above.position[above.shape.counts[self._table.shape.name]]
        counts: Floats = np.fmax(drawn[self._parent].values[column], 0)
        return counts.astype(np.int64)

    def _rows_in_order(
        self,
        model: ConditionalModel,
        drawn: Mapping[str, Drawn],
        rng: np.random.Generator,
        whole: bool,
    ) -> tuple[Ints, list[NDArray[Any]]]:
        families = self._families(drawn, rng)
        pieces = [
            self._next_rows(model, families, position, rng, whole)
            for position in range(int(families.counts.max(initial=1)))
        ]
        parents, *cells = (np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True))
        order = np.argsort(parents, kind="stable")
        return parents[order], [each.take(order, axis=1) for each in cells]

    def _families(self, drawn: Mapping[str, Drawn], rng: np.random.Generator) -> _Families:
        context, counts = self.context, self.counts(drawn)
        parents = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        places = {self._parent: parents} | {
            name: each[parents] for name, each in drawn[self._parent].above.items()
        }
        inherited = np.zeros((len(context.inherited), parents.size), dtype=np.uint16)
        for own, each in zip(inherited, self._history.inherited, strict=True):
            own[:] = each.levels[0][drawn[each.table].codes[each.column, places[each.table]]]
        values = np.full((len(self._table.position), parents.size), np.nan)
        ticks, last_tick = self._span(drawn, places, counts[parents], rng)
        before = context.no_row.repeat(parents.size, axis=1)
        return _Families(
            parents,
            counts[parents],
            inherited,
            before,
            before.copy(),
            ticks,
            last_tick,
            np.zeros(values.shape, dtype=np.uint16),
            values,
            self._origins(drawn, places, values.copy(), rng),
            [[] for _ in self._unique],
        )

    def _inherited(
        self, drawn: Mapping[str, Drawn], places: Mapping[str, Ints], table: str, name: str
    ) -> Floats:
        values: Floats = drawn[table].values[self._tables[table].position[name], places[table]]
        return values

    def _origins(
        self,
        drawn: Mapping[str, Drawn],
        places: Mapping[str, Ints],
        origins: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        """Fill in those that an ancestor gives, such that rounding an age rounds it down."""
        for at, law in self._in_step.items():
            time, notation = self._table.shape.order, self.context.own[at].column.notation
            if law.origin and time and notation:
                values = self._inherited(drawn, places, law.table, law.origin)
                origins[at] = law.at_time_zero(
                    time, self._tables[law.table].column(law.origin), values
                )
                origins[at] -= 0.499 * notation.grid.step + law.lag * rng.random(values.size)
        return origins

    def _span(
        self,
        drawn: Mapping[str, Drawn],
        places: Mapping[str, Ints],
        counts: Ints,
        rng: np.random.Generator,
    ) -> tuple[Floats, Floats]:
        """The first tick of each history, and the last that it may reach."""
        timeline, above = self.context.timeline, self._tables[self._parent]
        if timeline is None:
            return np.zeros(counts.size), np.zeros(counts.size)
        name = above.shape.starts[self._table.shape.name]
        at, time = above.position[name], timeline.time
        starts = drawn[self._parent].values[at, places[self._parent]]
        if not timeline.time_counts[time.ranges :].any():
            # A parent with no children has no start, and the model may mix the two kinds up.
            known = above.counts(at)[: time.ranges] + 1e-9
            cells = rng.choice(time.ranges, counts.size, p=known / known.sum())
            starts = np.where(np.isnan(starts), time.draw(cells, rng), starts)
        deadlines = {
            law: self._inherited(drawn, places, law.table, law.column)
            for law in self._history.laws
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
                least = self._inherited(drawn, places, self._parent, law.columns[0])
                least = in_days(above.column(law.columns[0]), least) / in_days(time, np.ones(1))
                latest = np.fmax(latest, timeline.grid.index(timeline.grid.at_or_above(least)))
            ticks = np.minimum(timeline.at_usual_times(ticks, rng), latest)
        return timeline.snapped(np.minimum(ticks, last)), last

    def _next_rows(
        self,
        model: ConditionalModel,
        families: _Families,
        position: int,
        rng: np.random.Generator,
        whole: bool,
    ) -> tuple[Ints | Codes | Floats, ...]:
        """The parents that have a row at this position, and those rows."""
        context, own = self.context, slice(np.count_nonzero(families.counts > position))
        left = families.counts[own] - position
        before, first = families.before[:, own], families.first[:, own]
        flat = context.given(families.inherited[:, own], before, first, position, left)
        given = np.full((len(self._table.position), left.size), np.nan)
        is_late, times = self._time(model, families, flat, given, position, left, rng)
        self._dictate(families.origins[:, own], times, flat, given)
        codes, values = families.codes[:, own].copy(), given.copy()
        is_bad, rows = is_late.copy(), np.flatnonzero(~is_late)
        for _ in range(_MAX_TRIES):
            some = flat.take(rows, axis=1)
            is_bad[rows] = model.draw(some, context.timeline is not None, model.steps, rng)
            flat[:, rows] = some
            if whole:
                made = self._cells(families, some, given[:, rows], rows, position, rng)
                codes[:, rows], values[:, rows], is_bad[rows] = (
                    made[0],
                    made[1],
                    is_bad[rows] | made[2],
                )
            if not (rows := rows[is_bad[rows]]).size:
                break
        self._remember(families, flat, codes, values if whole else None, times, position, rng)
        kept = np.flatnonzero(~is_bad)
        cells = (codes, values) if whole else (flat,)
        return families.parents[kept], *(each.take(kept, axis=1) for each in cells)

    def _time(
        self,
        model: ConditionalModel,
        families: _Families,
        flat: Codes,
        given: Floats,
        position: int,
        left: Ints,
        rng: np.random.Generator,
    ) -> tuple[Flags, Floats]:
        """Draw each row's gap. Gives the rows that have no time left, and the times in days."""
        context, timeline = self.context, self.context.timeline
        if timeline is None or context.time is None:
            return np.zeros(left.size, dtype=bool), np.full(left.size, float(position))
        ticks, last = families.ticks[: left.size], families.last_tick[: left.size]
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

    def _dictate(self, origins: Floats, times: Floats, flat: Codes, given: Floats) -> None:
        """The columns that keep step with time, once they have had a value."""
        for at, law in self._in_step.items():
            own = self.context.own[at]
            assert own.column.notation is not None
            grid, values = own.column.notation.grid, origins[at] + law.rate * times
            values = grid.point(grid.index(values)) if grid.step else values
            values = values.clip(min=0 if own.column.low[0] >= 0 else -np.inf)
            if self._table.own.summaries[at].origin != DomainOrigin.DISCOVERED:
                values = values.clip(own.column.low[0], own.column.high[-1])
            groups = own.levels[0][own.column.range_of(values)] + 1
            given[at], flat[self.context.dictated[at]] = (
                values,
                np.where(np.isnan(values), 0, groups),
            )

    def _cells(
        self,
        families: _Families,
        flat: Codes,
        given: Floats,
        rows: Ints,
        position: int,
        rng: np.random.Generator,
    ) -> tuple[Codes, Floats, Flags]:
        """From groups to cells and values. Also gives the rows that break a rule or a key."""
        own = self.context.own[: len(given)]
        codes = np.array([each.cells_in(flat[at], rng) for at, each in enumerate(own)], np.uint16)
        if (time := self.context.time) is not None:
            codes[time] = own[time].column.missing
        before, earlier = families.codes[:, rows], families.values[:, rows]
        for at in self._constant if position else ():
            codes[at], given[at] = before[at], earlier[at]
        for at, chance in self._repeats.items() if position else ():
            repeats = (codes[at] == before[at]) & (rng.random(rows.size) < chance)
            given[at, repeats] = earlier[at, repeats]
        for at in self._rising:
            values = own[at].column.draw(codes[at], rng)
            given[at] = np.where(values < earlier[at], earlier[at], np.fmin(given[at], values))
        for at in np.flatnonzero(~np.isnan(given).all(axis=1)).tolist():
            codes[at] = np.where(np.isnan(given[at]), codes[at], own[at].column.range_of(given[at]))
        values, is_good = self._rows.fill(codes, rng, given)
        for columns, seen in zip(self._unique, families.keys, strict=True):
            keys = _keys(codes[columns], values[columns])
            # Rare labels are all one cell here, and are told apart when they are written.
            labels = [at for at in columns if not own[at].column.ranges]
            is_rare = np.any([codes[at] == own[at].column.other for at in labels], axis=0)
            for each in seen:
                is_good &= (each[rows] != keys) | is_rare
        return codes, values, ~is_good

    def _remember(
        self,
        families: _Families,
        flat: Codes,
        codes: Codes,
        values: Floats | None,
        times: Floats,
        position: int,
        rng: np.random.Generator,
    ) -> None:
        own, width = slice(times.size), self.context.width
        families.before[:, own] = flat[:width]
        if not position:
            families.first[:, own] = flat[:width]
        for at, law in self._in_step.items():
            modelled, origins = self.context.own[at], families.origins[at, own]
            assert modelled.column.notation is not None
            if values is None:
                numbers = modelled.column.draw(modelled.cells_in(flat[at], rng), rng)
            else:
                numbers = values[at]
            # An age in whole years may be at any point of its year.
            phases = (rng.random(times.size) - 0.5) * modelled.column.notation.grid.step
            origins[:] = np.where(np.isnan(origins), numbers + phases - law.rate * times, origins)
        if values is not None:
            for columns, seen in zip(self._unique, families.keys, strict=True):
                seen.append(_keys(codes[columns], values[columns]))
            rising = [*self._rising]
            highest = np.fmax(families.values[rising, own], values[rising])
            families.codes[:, own], families.values[:, own] = codes, values
            families.values[rising, own] = highest


def _keys(codes: Codes, values: Floats) -> Ints:
    keys = np.zeros(codes.shape[1], dtype=np.uint64)
    for cells in (*codes.astype(np.uint64), *(np.nan_to_num(values) + 0.0).view(np.uint64)):
        keys = mixed(keys ^ cells)
    return keys
