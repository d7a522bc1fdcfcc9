"""Capping the amounts that a report's means and intervals would give away.

An amount far from the rest is nearly all of its group's variance, so the group's interval gives it
back, and no rounding of the mean hides it. A report therefore takes it to be at a limit that the
others set. Three or more such people hide one another, and are left as they are.
"""

from collections.abc import Iterable

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, sums_by

_MOST_CAPPED = 2
"""In one group. Either of two could take their own amount from the sum."""
_DOMINANT = 3.0
"""Times the root of the others' sum of squares: nine tenths of the group's variance."""
_HIDDEN_REACH = 3.0
"""Times the others' standard deviation: about as much as the rounding of a mean hides."""


def capped_amounts(
    values: Floats,
    people: Floats,
    cells: Ints,
    exposed: Flags,
    tables: Iterable[Ints],
    min_cell: int,
) -> Floats:
    """With none that dominates its cell, and no `exposed` one that stands out in a group.

    The `exposed` rows are those that differencing could single out. Each of the `tables` gives the
    group of each of the finest `cells`. A row of no `people` has no value.
    """
    rows, found = np.flatnonzero(people > 0), values.copy()
    if not rows.size:
        return found
    size = int(cells.max()) + 1
    own = values[rows], people[rows], cells[rows]
    found[rows] = _capped(*own, np.zeros((3, size)), min_cell, exposed=False)
    rows, rest = rows[exposed[rows]], rows[~exposed[rows]]
    if not rows.size:
        return found
    centre = float(np.median(found[people > 0]))
    known = _moments(found[rest] - centre, people[rest], cells[rest], size)
    before = after = found[rows] - centre
    for within in tables:
        others = np.array([sums_by(within, each) for each in known])
        after = _capped(after, people[rows], within[cells[rows]], others, min_cell, exposed=True)
    found[rows[after != before]] = after[after != before] + centre
    return found


def _moments(values: Floats, people: Floats, groups: Ints, size: int) -> Floats:
    return np.array([sums_by(groups, people * values**each, size) for each in range(3)])


def _capped(
    values: Floats, people: Floats, groups: Ints, others: Floats, min_cell: int, exposed: bool
) -> Floats:
    """Each group also holds `others`, which come as their number, sum and sum of squares."""
    size, inner = others.shape[1], people.astype(np.float64)
    heads = others[0] + sums_by(groups, people, size)

    def centres() -> Floats:
        sums = others[1] + sums_by(groups, inner * values, size)
        means: Floats = sums / (others[0] + sums_by(groups, inner, size)).clip(min=1)
        return means

    def furthest(distances: Floats) -> Floats:
        most = np.zeros(size)
        np.maximum.at(most, groups, distances * (inner > 0))
        return most

    for _ in range(_MOST_CAPPED):
        distances = abs(values - centres()[groups])
        tied = np.flatnonzero((distances == furthest(distances)[groups]) & (inner > 0))
        inner[tied[np.unique(groups[tied], return_index=True)[1]]] -= 1
    means, count = centres(), (heads - _MOST_CAPPED).clip(min=1)
    distances = abs(values - means[groups])
    squares = (others[2] - 2 * means * others[1] + means**2 * others[0]).clip(min=0)
    squares += sums_by(groups, inner * distances**2, size)
    reach = _HIDDEN_REACH * np.sqrt(squares / count) if exposed else _DOMINANT * np.sqrt(squares)
    reach = np.where(heads > max(min_cell - 1, _MOST_CAPPED), reach, np.inf)
    reach = np.maximum(reach, furthest(distances))[groups]
    limits = means[groups] + np.sign(values - means[groups]) * np.minimum(reach, distances)
    return np.where(distances > reach, limits, values)
