"""Drawing the children of some parents: the first row of each, then the second, and so on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabtrust.aggregates.keys import Keys
from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.graphical.conditional import ConditionalModel
from tabtrust.synthesis.drawing import RowSampler
from tabtrust.synthesis.linked.clocks import Clocks
from tabtrust.synthesis.linked.drawn import Drawn, key_hashes
from tabtrust.synthesis.linked.history import HistoryLawKind, TableModel
from tabtrust.synthesis.linked.running_totals import RunningTotal

_MAX_TRIES = 12
"""To draw a row that keeps every rule and key. After that it is left out."""


@dataclass(eq=False)
class _Families:
    """What is known of each parent's history so far. The longest come first."""

    parents: Ints
    counts: Ints
    inherited: Codes
    before: Codes
    first: Codes
    clocks: Clocks
    total: RunningTotal | None
    codes: Codes
    values: Floats
    keys: list[list[Keys]]


class HistorySampler:
    """For the child `name` of the table `parent`. `tables` has the models of its ancestors."""

    def __init__(self, tables: Mapping[str, TableModel], name: str, parent: str):
        self._tables, self._table, self._parent = tables, tables[name], parent
        table, history = self._table, self._table.history
        assert history is not None
        self.context, self._history = table.context(tables), history
        totals = table.columns_with(HistoryLawKind.RUNNING_TOTAL)
        self.opening = [at for at, law in totals.items() if not law.from_zero]
        """The running totals whose first value is drawn."""
        self._rows = RowSampler(table.own, ())
        self._constant = table.columns_with(HistoryLawKind.CONSTANT)
        self._rising = table.columns_with(HistoryLawKind.RISING)
        repeats = {table.position[name]: each for name, each in history.repeats.items()}
        summed = {*self.context.totals, *self.context.totals.values()}
        self._repeats = {at: each for at, each in repeats.items() if at not in summed}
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
        own = drawn[self._parent].take(parents)
        ancestors = {self._parent: own} | {
            name: drawn[name].take(places) for name, places in own.above.items()
        }
        inherited = np.zeros((len(context.inherited), parents.size), dtype=np.uint16)
        for groups, each in zip(inherited, self._history.inherited, strict=True):
            groups[:] = each.levels[0][ancestors[each.table].codes[each.column]]
        values = np.full((len(self._table.position), parents.size), np.nan)
        before = context.no_row.repeat(parents.size, axis=1)
        return _Families(
            parents,
            counts[parents],
            inherited,
            before,
            before.copy(),
            Clocks(self._tables, self._table, context, ancestors, counts[parents], rng),
            RunningTotal(self._table, context, parents.size) if context.totals else None,
            np.zeros(values.shape, dtype=np.uint16),
            values,
            [[] for _ in self._unique],
        )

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
        is_late = families.clocks.advance(model, flat, given, position, left, rng)
        codes, values = families.codes[:, own].copy(), given.copy()
        is_bad, rows = is_late.copy(), np.flatnonzero(~is_late)
        total, step = families.total, int(context.timeline is not None)
        for _ in range(_MAX_TRIES):
            some, known = flat.take(rows, axis=1), given[:, rows]
            if total:
                is_bad[rows] = total.draw(model, step, some, known, rows, rng)
                values[:, rows] = known
            else:
                is_bad[rows] = model.draw(some, step, model.steps, rng)
            flat[:, rows] = some
            if whole:
                made = self._cells(families, some, known, rows, position, rng)
                codes[:, rows], values[:, rows], is_bad[rows] = (
                    made[0],
                    made[1],
                    is_bad[rows] | made[2],
                )
            if not (rows := rows[is_bad[rows]]).size:
                break
        self._remember(families, flat, codes, values if whole else None, position, rng)
        kept = np.flatnonzero(~is_bad)
        if total:
            total.remember(values, kept)
        cells = (codes, values) if whole else (flat,)
        return families.parents[kept], *(each.take(kept, axis=1) for each in cells)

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
        if families.total:
            is_good &= ~families.total.is_broken(values, rows)
        for columns, seen in zip(self._unique, families.keys, strict=True):
            keys = self._keys(columns, codes, values)
            # Rare labels are told apart when they are written, and an empty key repeats none.
            free = [codes[at] == own[at].column.missing for at in columns]
            free += [
                codes[at] == own[at].column.other for at in columns if not own[at].column.ranges
            ]
            is_free = np.any(free, axis=0)
            for each in seen:
                is_good &= (each[rows] != keys) | is_free
        return codes, values, ~is_good

    def _keys(self, columns: list[int], codes: Codes, values: Floats) -> Keys:
        own = [self.context.own[at].column for at in columns]
        return key_hashes(own, codes[columns], values[columns])

    def _remember(
        self,
        families: _Families,
        flat: Codes,
        codes: Codes,
        values: Floats | None,
        position: int,
        rng: np.random.Generator,
    ) -> None:
        own, width = slice(flat.shape[1]), self.context.width
        families.before[:, own] = flat[:width]
        if not position:
            families.first[:, own] = flat[:width]
        families.clocks.remember(flat, values, rng)
        if values is not None:
            for columns, seen in zip(self._unique, families.keys, strict=True):
                seen.append(self._keys(columns, codes, values))
            rising = [*self._rising]
            highest = np.fmax(families.values[rising, own], values[rising])
            families.codes[:, own], families.values[:, own] = codes, values
            families.values[rising, own] = highest
