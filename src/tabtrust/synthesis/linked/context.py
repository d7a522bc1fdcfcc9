"""All that a child's row is drawn from, and the row itself, as the columns of one flat table.

The context is the columns of its ancestors, its place among its siblings, the row before and the
first row. The first row stands for who the person is, which a chain of single steps would forget.
A column's change since either row is a column too, so that "mostly stays the same" is a table of
three cells and not of hundreds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.data.column import Column
from tabtrust.graphical.conditional import Derived, DrawingOrder
from tabtrust.graphical.model import Factor
from tabtrust.synthesis.linked.timeline import ROOM_CELLS, Timeline

# Changing any of these changes the meaning of a stored model's factors.
_PLACE_STARTS = np.array([0, 1, 2, 3, 4, 6, 9, 16, 32])
_PLACE_LEVELS = ([0, 1, 2, 3, 4, 5, 6, 7, 8], [0, 1, 1, 2, 2, 3, 3, 3, 3], [0, *[1] * 8])
"""For the siblings before a row, and for those after it."""
_CHANGE_STARTS = np.array([-4, -2, -1, 0, 1, 2, 3, 5])
"""In groups. A change between numbers has a cell below the first of these, and one from each."""
FALLS, SAME, UNORDERED, NO_EARLIER_ROW = slice(4), 4, 9, 10
_CHANGE_LEVELS = (
    [*range(11)],
    [0, 0, 0, 1, 2, 3, 4, 4, 4, 5, 6],
    [0, 0, 0, 0, 1, 2, 2, 2, 2, 3, 4],
    [0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 2],
    [*[0] * 10, 1],
)
ROUGH_CHANGE, WHETHER_CHANGED = 2, 4
"""Two of those levels."""
_ROOM_LEVELS = [np.arange(ROOM_CELLS) // each for each in (1, 2, 4)]
_BLOCKS = ("", " in the row before", " in the first row", ", change", ", change since the first")
_PLACES = ("rows before", "rows after", "time left for each row", "longest gap")

Levels = Sequence[Ints]
"""A column's groups of cells, from the finest that is modelled to the coarsest."""


@dataclass(frozen=True, eq=False)
class Modelled:
    """A column with the `counts` of its cells, and its `levels`."""

    column: Column
    counts: Floats
    levels: Levels

    @cached_property
    def size(self) -> int:
        """The groups of its finest level, which are its cells in the flat table."""
        return int(self.levels[0].max()) + 1

    @cached_property
    def flat_levels(self) -> list[Ints]:
        """The `levels` as groupings of those."""
        members = np.unique(self.levels[0], return_index=True)[1]
        return [level[members] for level in self.levels]

    @cached_property
    def ordered(self) -> int:
        """How many of them, from the first on, are mostly numbers or dates."""
        signs = np.where(np.arange(self.column.size) < self.column.ranges, 1, -1)
        return int(np.cumprod(np.bincount(self.levels[0], signs * self.counts) > 0).sum())

    def cells_in(self, groups: Ints, rng: np.random.Generator) -> Ints:
        """A cell from each of those groups, by the counts."""
        order, cumulative, ends = self._cumulative
        points = ends[groups] + (1 - rng.random(groups.size)) * np.diff(ends)[groups]
        return order[np.searchsorted(cumulative[:-1], points.clip(max=ends[groups + 1]))]

    @cached_property
    def _cumulative(self) -> tuple[Ints, Floats, Floats]:
        order = np.argsort(self.levels[0], kind="stable")
        cumulative = self.counts[order].cumsum()
        return order, cumulative, np.append(0, cumulative[np.bincount(self.levels[0]).cumsum() - 1])


class Context:
    """For a table with its `own` columns, the last of which is the gap of any `timeline`.

    The `dictated` ones among them get a further column, which says what value they must take.
    `count` is where the parent's number of rows is among the `inherited` columns, if it varies.
    `totals` has, for a column that is a running total, the column that it adds up.
    """

    def __init__(
        self,
        own: Sequence[Modelled],
        inherited: Sequence[Modelled],
        timeline: Timeline | None,
        dictated: Sequence[int] = (),
        count: int | None = None,
        totals: Mapping[int, int] | None = None,
    ):
        self.totals = totals or {}
        self.own, self.inherited, self.timeline = own, inherited, timeline
        self.width = width = len(own)
        names = [each.column.name for each in own]
        self.time = names.index(timeline.time.name) if timeline else None
        self.gap = width - 1 if timeline else None
        self.before, self.first, self.change, self.drift = (width * at for at in range(1, 5))
        self.position, self.remaining, self.room, self.longest = range(5 * width, 5 * width + 4)
        self.dictated = {column: self.longest + 1 + at for at, column in enumerate(dictated)}
        self.ancestral = self.longest + 1 + len(dictated)
        self.count = None if count is None else self.ancestral + count
        earlier = [[np.append(at, at.max() + 1) for at in each.flat_levels] for each in own]
        levels = [
            *(each.flat_levels for each in own),
            *earlier * 2,
            *[[*map(np.array, _CHANGE_LEVELS)]] * (2 * width),
            *[[*map(np.array, _PLACE_LEVELS)]] * 2,
            _ROOM_LEVELS,
            [np.arange(own[-1].size + 3 if timeline else 1)],
            *([np.arange(own[column].size + 1)] for column in dictated),
            *(each.flat_levels for each in inherited),
        ]
        self.domain = Domain([each[0].size for each in levels], levels)
        self.names = [
            *(f"{name}{block}" for block in _BLOCKS for name in names),
            *_PLACES,
            *(names[column] for column in dictated),
            *(each.column.name for each in inherited),
        ]
        changes = [*map(_changes, own)]
        self.derived = {
            block + at: Derived(at, source + at, changes[at])
            for block, source in ((self.change, self.before), (self.drift, self.first))
            for at in range(width)
        }

    @property
    def drawn(self) -> list[int]:
        """The columns that have a step of their own. A time follows from its gap."""
        gap = [] if self.gap is None else [self.gap]
        rest = (at for at in range(self.width) if at not in (self.time, self.gap))
        return [*gap, *(at for at in rest if self.own[at].size > 1)]

    def order(self, drawn: Sequence[int]) -> DrawingOrder:
        """With those columns drawn in turn, but for a total, which comes right after its amount."""
        free = (column for column in drawn if column not in self.totals)
        after = {amount: [total] for total, amount in self.totals.items()}
        drawn = [each for column in free for each in (column, *after.get(column, ()))]
        memories = {at: at % self.width for at in range(self.before, self.position)}
        memories |= {told: column for column, told in self.dictated.items()}
        return DrawingOrder(self.domain, tuple(drawn), self.derived, memories)

    @cached_property
    def no_row(self) -> Codes:
        """The groups of the row before a first one."""
        return np.array([[each.size] for each in self.own], dtype=np.uint16)

    def given(
        self, inherited: Codes, before: Codes, first: Codes, position: Ints | int, left: Ints
    ) -> Codes:
        """Flat rows with only their context. So many rows are `left`, each one's own included."""
        flat = np.zeros((len(self.domain), left.size), dtype=np.uint16)
        flat[self.ancestral :] = inherited
        flat[self.before : self.first], flat[self.first : self.change] = before, first
        flat[self.position] = np.searchsorted(_PLACE_STARTS, position, side="right") - 1
        flat[self.remaining] = np.searchsorted(_PLACE_STARTS, left - 1, side="right") - 1
        return flat

    def complete(self, flat: Codes, own: Codes) -> None:
        """Put in the groups of real rows, and their changes."""
        flat[: self.width] = own
        for column, each in self.derived.items():
            flat[column] = each.codes[flat[each.source], flat[each.drawn]]

    def counted(self, marginal: Marginal) -> Flags:
        """The cells worth counting. Rows in the others would only use up their person's cap.

        A first row tells nothing of steps, and the rows that stay the same are all the rest.
        """
        domain = self.domain
        counted, is_same = np.ones((2, domain.cells(marginal)), dtype=bool)
        for column, level in marginal:
            groups = domain.groups[column][level]
            cells = domain.cell_map(marginal, ((column, level),))
            if column == self.gap or self.before <= column < self.position:
                counted &= cells != groups[-1]
            is_same &= cells == groups[SAME] if column in self.derived else False
        return counted & ~is_same

    def is_of_changes(self, marginal: Marginal) -> bool:
        """Whether it has no column but changes."""
        return all(column in self.derived for column, _ in marginal)

    def gap_options(self, longest: Floats, position: int) -> Ints:
        """The code that rules out each group of gaps beyond the `longest`."""
        gap = self.own[-1]
        if not position:
            return np.full(longest.size, gap.size + 2)
        starts = gap.column.low[np.unique(gap.levels[0], return_index=True)[1][: gap.ordered]]
        return np.where(np.isnan(longest), gap.size + 1, np.searchsorted(starts, longest, "right"))

    def masks(self, constant: Sequence[int], rising: Sequence[int]) -> list[Factor]:
        """The factors that keep time moving forward, and those columns to their laws."""
        factors = []
        for columns, allowed in ((constant, [SAME, NO_EARLIER_ROW]), (rising, slice(SAME, None))):
            weights = np.zeros(NO_EARLIER_ROW + 1)
            weights[allowed] = 1
            factors += [Factor(((self.change + column, 1),), weights) for column in columns]
        for column, told in self.dictated.items():
            size = self.own[column].size
            weights = np.hstack([np.ones((size, 1)), np.eye(size)])
            factors.append(Factor(((column, 1), (told, 1)), weights.ravel()))
        if self.gap is not None:
            gap = self.own[-1]
            weights = np.zeros((gap.size, gap.size + 3))
            weights[:, : gap.size + 1] = np.triu(np.ones((gap.size, gap.size + 1)), 1)
            no_time, first = gap.levels[0][-2:]
            weights[no_time, 1 : gap.size + 2], weights[first] = 1, 0
            weights[first, -1] = 1
            factors.append(Factor(((self.gap, 1), (self.longest, 1)), weights.ravel()))
        return factors

    def never_left(self, column: int, value: str) -> Factor:
        """The factor that keeps a column at a `value`, which has a group of its own, once it is."""
        own = self.own[column]
        group = own.levels[0][own.column.ranges + own.column.labels.index(value)]
        weights = np.ones((own.size, own.size + 1))
        weights[:, group] = np.arange(own.size) == group
        return Factor(((column, 1), (self.before + column, 1)), weights.ravel())

    def in_groups(self, domain: Domain, factor: Factor) -> Factor:
        """A factor of the table's own `domain`. A group is possible if any of its cells is."""
        marginal: Marginal = tuple((column, max(level, 1)) for column, level in factor.marginal)
        weights = np.zeros(domain.cells(marginal))
        np.maximum.at(weights, domain.cell_map(factor.marginal, marginal), factor.weights)
        return Factor(marginal, weights)


def _changes(own: Modelled) -> Ints:
    """Shaped (the earlier row's group or none, this row's group)."""
    groups = np.arange(own.size)
    steps = np.searchsorted(_CHANGE_STARTS, groups - groups[:, None], side="right")
    is_ordered = np.maximum.outer(groups, groups) < own.ordered
    changes = np.where(is_ordered | (steps == SAME), steps, UNORDERED)
    return np.vstack([changes, np.full(own.size, NO_EARLIER_ROW)])
