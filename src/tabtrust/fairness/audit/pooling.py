"""Small-cell suppression for figures that are no counts, and so cannot be rounded to ranges.

One person's cost would show in the difference of two means, however many people are in each. So
the hidden groups are merged into pools of at least `min_cell` people, and a report's figures are
computed from whole pools and whole shown groups alone. No sum or difference of them is then about
fewer people. A group leaves out a pool that lies only partly in it, and the last few people, who
make no pool, go to the complement.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.keys import renumber
from tabtrust.aggregates.suppression import SmallCellSuppression
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.groups import Grouping


@dataclass(frozen=True, eq=False)
class Members:
    """Each case's cell, of `size` in all, and its band of scores.

    For each table, `within` gives the place of each cell's group among its `names`. A cell that is
    in none has the place after the last.
    """

    cells: Ints
    size: int
    bands: Ints
    names: Sequence[Sequence[tuple[str, ...]]]
    within: Sequence[Ints]

    @classmethod
    def of(cls, groupings: Sequence[Grouping], bands: Ints) -> "Members":
        """With the finest groups as cells."""
        finest, names = groupings[0].finest, [each.values for each in groupings]
        return cls(finest.rows[0], len(finest), bands, names, [each.within for each in groupings])


@dataclass(frozen=True, eq=False)
class Pools:
    """The `members` from which a report is computed, and each table's groups that they `move`.

    `heads` are the people in each case, with a person split among their rows.
    """

    members: Members
    move: Sequence[Flags]
    heads: Floats
    min_cell: int

    @classmethod
    def of(
        cls, exact: Members, suppression: SmallCellSuppression, heads: Floats, order: Sequence[int]
    ) -> "Pools":
        """The tables get their pools in this `order`, and so the first lose the fewest people."""
        least, people = suppression.min_cell, sums_by(exact.cells, heads, exact.size)
        # A pool goes by the number of its first cell.
        pool_of: Ints = np.arange(exact.size)
        loose = suppression.hidden.copy()
        for within in (exact.within[at] for at in order):
            for group in np.flatnonzero(sums_by(within, people * loose) >= least):
                pool = np.flatnonzero(loose & (within == group))
                pool_of[pool], loose[pool] = pool[0], False
        if not loose.all():
            sizes = sums_by(pool_of, people * ~loose)
            holder = sizes.argmax() if suppression.complement is None else suppression.complement
            pool_of[loose] = holder
        else:
            pool_of[:] = 0
        places, move = [], []
        for names, within in zip(exact.names, exact.within, strict=True):
            own = within.copy()
            own[pool_of[(within != within[pool_of]) & (~loose | loose.all())]] = len(names)
            moved = own[pool_of] != within
            touched = np.isin(np.arange(len(names)), [within[moved], own[pool_of][moved]])
            places.append(own)
            move.append(touched)
        cells = pool_of.take(exact.cells)
        bands = _merged_bands(cells, exact.size, exact.bands, heads, least)
        if not suppression.hidden.any() and (bands == exact.bands).all():
            return cls(exact, move, heads, least)
        return cls(Members(cells, exact.size, bands, exact.names, places), move, heads, least)

    def subgroups(self, found: Sequence[Flags]) -> Iterator[Flags | None]:
        """The cases from which to compute each subgroup, or None if it is of too few people.

        One that is a few people away from a sum of published figures is given as that sum.
        """
        members, heads = self.members, self.heads
        cells, size = renumber(members.cells * (int(members.bands.max()) + 1) + members.bands)
        for rows in found:
            inside, outside = (sums_by(cells, heads * each, size) for each in (rows, ~rows))
            if 0 < np.minimum(inside, outside).sum() < self.min_cell:
                rows = (inside > outside).take(cells)
            if heads @ rows < self.min_cell:
                yield None
                continue
            yield rows
            cells, size = renumber(cells * 2 + rows)


def _merged_bands(cells: Ints, size: int, bands: Ints, heads: Floats, least: int) -> Ints:
    """Within each cell, a band of too few people joins its neighbours, under the largest."""
    count = int(bands.max()) + 1
    people = sums_by(cells * count + bands, heads, size * count).reshape(size, count)
    merged = np.tile(np.arange(count), (size, 1))
    for cell in np.flatnonzero(((people > 0) & (people < least)).any(axis=1)):
        own, start = people[cell], 0
        for stop in range(1, count + 1):
            if stop == count or min(own[start:stop].sum(), own[stop:].sum()) >= least:
                merged[cell, start:stop] = start + own[start:stop].argmax()
                start = stop
    return merged.take(cells * count + bands)
