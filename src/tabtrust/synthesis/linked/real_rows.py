"""From some people's real rows to what the curator's views count. Each person is judged alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tabtrust.aggregates.linked_rows import People, positions_in
from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.data.column import Column
from tabtrust.data.fields import LARGEST
from tabtrust.data.linkage import Linkage
from tabtrust.data.rules import in_days
from tabtrust.parsing.rows import Rows
from tabtrust.synthesis.laws.gaps import Gap
from tabtrust.synthesis.linked.context import Context
from tabtrust.synthesis.linked.history import HistoryLawKind, TableModel, last_ticks
from tabtrust.synthesis.linked.shape import TableShape, in_sequence, modelled_rows, numbers_in
from tabtrust.synthesis.linked.timeline import CYCLES, places_in_cycles, tick_grid


@dataclass(frozen=True, eq=False)
class RealRows:
    """The rows of the table `name` among some `people`, parent by parent and in their order."""

    linkage: Linkage
    shapes: Mapping[str, TableShape]
    name: str
    people: People

    @cached_property
    def sequence(self) -> Ints:
        """Their positions among the stored rows."""
        return self.shapes[self.name].sequence(self.people[self.name])

    @cached_property
    def positions(self) -> Ints:
        """How many siblings come before each."""
        return positions_in(self.people[self.name].parents)

    @cached_property
    def firsts(self) -> Ints:
        """Where each one's first sibling is."""
        return np.arange(self.positions.size) - self.positions

    def in_order_of(self, numbers: Floats) -> Ints:
        """The `sequence` that these numbers of the stored rows would give."""
        return in_sequence(self.people[self.name], numbers)

    def before(self, cells: Floats) -> Floats:
        """Those of the row before each, or NaN."""
        return np.where(self.positions > 0, np.roll(cells, 1), np.nan)

    def codes(self, column: Column, table: str | None = None) -> Ints:
        """Each row's cell in a column of its own, or of its ancestor's in that `table`."""
        rows, places = self._rows[table or self.name]
        return rows.map(column.name, column.encode)[places]

    def numbers(self, column: Column, table: str | None = None) -> Floats:
        """Each row's number or date, or NaN. As in discovery, all beyond the largest are one."""
        rows, places = self._rows[table or self.name]
        return numbers_in(rows, column)[places].clip(-LARGEST, LARGEST)

    def texts(self, name: str) -> Ints:
        """A hash of each row's text."""
        return self._rows[self.name][0].digest([name])[self.sequence]

    def times(self) -> Floats:
        """In days if they are dates. Rows with no such order have their positions."""
        shape = self.shapes[self.name]
        if shape.order is None or not shape.is_timed:
            return self.positions.astype(np.float64)
        return in_days(shape.order, self.numbers(shape.order))

    @cached_property
    def _rows(self) -> Mapping[str, tuple[Rows, Ints]]:
        found, places, below = {}, self.sequence, self.name
        for name in (self.name, *self.linkage.ancestors(self.name)):
            places = places if name == self.name else self.people[below].parents[places]
            found[name], below = (modelled_rows(self.shapes, name, self.people), places), name
        return found


def gap_rows(
    linkage: Linkage, shapes: Mapping[str, TableShape], name: str, gap: str, people: People
) -> Rows:
    """The ticks from the row before to each row, in a column named `gap`."""
    real, order = RealRows(linkage, shapes, name, people), shapes[name].order
    assert order is not None
    ticks = tick_grid(order).index(real.numbers(order))
    return Rows(pl.Series(gap, ticks - real.before(ticks), nan_to_null=True).to_frame())


def cycle_rows(shapes: Mapping[str, TableShape], name: str, people: People) -> Rows:
    """Each row's hour and weekday, in the columns that `CYCLES` names."""
    order = shapes[name].order
    assert order is not None
    places = places_in_cycles(order, numbers_in(people[name].rows, order))
    return Rows(pl.DataFrame(dict(zip(CYCLES, places, strict=True)), nan_to_null=True))


def has_earlier_row(name: str, people: People) -> Flags:
    """For each of a table's rows, in their order."""
    return positions_in(people[name].parents) > 0


def flat_codes(
    linkage: Linkage,
    shapes: Mapping[str, TableShape],
    tables: Mapping[str, TableModel],
    name: str,
    gaps: Sequence[Gap],
    context: Context,
    people: People,
) -> Codes:
    """The rows of the table `name` in the columns of its `context`."""
    real = RealRows(linkage, shapes, name, people)
    table, history, timeline = tables[name], tables[name].history, context.timeline
    assert history is not None
    cells = [real.codes(column) for column in table.own.columns]
    for gap in gaps:
        columns = (table.own.columns[table.position[each]] for each in gap.order.names)
        cells.append(gap.cells({each.name: in_days(each, real.numbers(each)) for each in columns}))
    inherited = np.zeros((len(history.inherited), real.positions.size), dtype=np.uint16)
    for own, each in zip(inherited, history.inherited, strict=True):
        own[:] = each.levels[0][real.codes(tables[each.table].own.columns[each.column], each.table)]
    parents, positions = people[name].parents, real.positions
    left = np.bincount(parents)[parents] - positions
    if timeline:
        ticks = timeline.grid.index(real.numbers(timeline.time))
        cells.append(timeline.gap_cells(ticks, real.before(ticks), positions))
    groups = np.array(
        [each.levels[0][own] for each, own in zip(context.own, cells, strict=True)], np.uint16
    )
    earlier = (np.roll(groups, 1, axis=1), groups[:, real.firsts])
    before, first = (np.where(positions > 0, each, context.no_row) for each in earlier)
    flat = context.given(inherited, before, first, positions, left)
    context.complete(flat, groups)
    if timeline:
        deadlines = {
            law: real.numbers(tables[law.table].column(law.column), law.table)
            for law in history.laws
            if law.kind is HistoryLawKind.DEADLINE
        }
        last = last_ticks(timeline, tables, deadlines, positions.size)
        flat[context.room] = timeline.room(real.before(ticks), last, left)
    return flat.astype(np.min_scalar_type(max(sizes[0] for sizes in context.domain.sizes) - 1))
