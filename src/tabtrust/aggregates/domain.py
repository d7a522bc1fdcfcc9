"""Columns at several resolutions, and the marginals that can be asked of them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, pairwise

import numpy as np

from tabtrust.arrays import Ints

Axis = tuple[int, int]
"""A column and the level at which it is seen. Level 0 is its cells; higher is coarser."""

Marginal = tuple[Axis, ...]
"""The axes of a table of counts, sorted by column. Its cells are laid out flat, in C order."""


class Domain:
    """For each column, its cells and a chain of ever coarser groupings of them.

    `groups[column][level][cell]` is the cell's group. Each level merges whole groups of the one
    before, and level 0 is the identity.
    """

    def __init__(self, cells: Sequence[int], coarser: Sequence[Sequence[Ints]] | None = None):
        self.groups: list[list[Ints]] = [
            [np.asarray(level, dtype=np.int64) for level in (np.arange(size), *levels)]
            for size, levels in zip(cells, coarser or [()] * len(cells), strict=True)
        ]
        self.sizes = [[int(level.max()) + 1 for level in levels] for levels in self.groups]
        self._coarsenings: dict[tuple[int, int, int], Ints] = {}
        self._check_nesting()

    def __len__(self) -> int:
        return len(self.groups)

    def shape(self, marginal: Marginal) -> tuple[int, ...]:
        """The number of groups along each axis."""
        return tuple([self.sizes[column][level] for column, level in marginal])

    def cells(self, marginal: Marginal) -> int:
        """The number of cells in the table."""
        return math.prod(self.shape(marginal))

    def member(self, column: int, level: int) -> Ints:
        """One cell from each group, to stand for it."""
        members = np.zeros(self.sizes[column][level], dtype=np.int64)
        members[self.groups[column][level]] = self.groups[column][0]
        return members

    def coarsening(self, column: int, fine: int, coarse: int) -> Ints:
        """For each group at level `fine`, the group at level `coarse` that holds it."""
        key = (column, fine, coarse)
        if key not in self._coarsenings:
            self._coarsenings[key] = self.groups[column][coarse][self.member(column, fine)]
        return self._coarsenings[key]

    def cell_map(self, source: Marginal, target: Marginal) -> Ints:
        """For each cell of `source`, the cell of `target` that it falls in."""
        levels = dict(target)
        index: Ints = np.zeros(1, dtype=np.int64)
        for column, level in source:
            if column in levels:
                index = np.add.outer(
                    index * self.sizes[column][levels[column]],
                    self.coarsening(column, level, levels[column]),
                ).ravel()
            else:
                index = index.repeat(self.sizes[column][level])
        return index

    def _check_nesting(self) -> None:
        # Kernels index by these numbers without bounds checks.
        for column, levels in enumerate(self.groups):
            for level, (fine, coarse) in enumerate(pairwise(levels)):
                sound = (
                    coarse.shape == fine.shape
                    and 0 <= coarse.min() <= coarse.max() < len(coarse)
                    and np.bincount(coarse).all()
                    and np.array_equal(self.coarsening(column, level, level + 1)[fine], coarse)
                )
                if not sound:
                    raise ValueError(f"level {level + 1} of column {column} does not nest")


def at_level(columns: Iterable[int], level: int = 0) -> Marginal:
    """The marginal over `columns`, all at one level."""
    return tuple((column, level) for column in sorted(columns))


def some_marginals(columns: int, way: int, most: int) -> list[Marginal]:
    """All marginals over `way` of the columns or, if that is too many, a fixed sample of them."""
    if math.comb(columns, way) <= most:
        return [at_level(each) for each in combinations(range(columns), way)]
    rng = np.random.default_rng(0)
    drawn: dict[Marginal, None] = {}
    while len(drawn) < most:
        drawn[at_level(rng.choice(columns, way, replace=False).tolist())] = None
    return list(drawn)


def coarsenings(domain: Domain, marginal: Marginal) -> Iterator[Marginal]:
    """From `marginal` to its coarsest, the column with the most groups giving way each time."""
    levels = dict(marginal)
    while True:
        yield tuple(levels.items())
        coarser = [each for each in levels if levels[each] + 1 < len(domain.sizes[each])]
        if not coarser:
            return
        levels[max(coarser, key=lambda each: domain.sizes[each][levels[each]])] += 1


def covers(outer: Marginal, inner: Marginal) -> bool:
    """Whether the table `inner` can be had by adding up cells of `outer`."""
    levels = dict(outer)
    for column, level in inner:  # noqa: SIM110 (a generator would take three times as long)
        if levels.get(column, level + 1) > level:
            return False
    return True


def overlap(first: Marginal, second: Marginal) -> Marginal:
    """The finest marginal that both cover."""
    levels = dict(second)
    return tuple(
        (column, max(level, levels[column])) for column, level in first if column in levels
    )
