"""Data swapping, for an outcome that the complement of some hidden groups lacks.

The complement is published together with the hidden people. If that sum has nobody hired, then no
hidden person was. So the largest groups are given none of an outcome if they have only one or two
between them, and the next group is given those. Each gets a common outcome in exchange, which keeps
all sizes and totals. A published 0 then stands for 0, 1 or 2.

The swaps depend only on figures that would otherwise be published, so they give nothing new away.
Choosing another complement would: the choice itself tells, and two reports would have different
ones, which could be subtracted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Swap:
    """Some finest `groups` trade a `rare` outcome for a `common` one, and the last takes it.

    The others have `given` so many, which is `most` or fewer in all, and often none.
    """

    rare: int
    common: int
    groups: Ints
    given: Floats
    most: int


def swaps_of(spare: Floats, order: Ints, most: int) -> Iterator[Swap]:
    """`spare` is by (finest group, outcome). The shown groups are in `order`, the complement first.

    The complement's counts include the hidden people, less the fewest that a reader knows of.
    """
    common, so_far = int(spare[order[0]].argmax()), spare[order].cumsum(axis=0)
    for rare in np.flatnonzero((so_far[0] <= most) & (so_far[-1] > 0)).tolist():
        givers = int((so_far[:, rare] <= most).sum())
        # If the whole table has so few, the complement takes them from everyone.
        groups = order[: givers + 1] if givers < len(order) else np.roll(order, -1)
        if rare != common and len(groups) > 1:
            yield Swap(rare, common, groups, spare[groups[:-1], rare], most)


def swapped(swaps: Sequence[Swap], within: Ints, shape: Sequence[int]) -> Floats:
    """What the swaps add to each count, and how much less and how much more the true one may be.

    Each of the three has this `shape`: (group that the finest are `within`, outcome).
    """
    added, less, more = found = np.zeros((3, *shape))
    for swap in swaps:
        taker, givers = within[swap.groups[-1]], within[swap.groups[:-1]]
        given, givers = swap.given[givers != taker], givers[givers != taker]
        for outcome, sign, below, above in (
            (swap.rare, 1, less, more),
            (swap.common, -1, more, less),
        ):
            np.add.at(added[:, outcome], givers, -sign * given)
            added[taker, outcome] += sign * given.sum()
            above[np.unique(givers), outcome] += swap.most
            below[taker, outcome] += swap.most * bool(givers.size)
    return found
