"""Many marginals that are scored together: a few finest tables and their coarser versions."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.arrays import Flags, Ints
from tabtrust.kernels import in_threads, kernel, slices

_BLOCK_CELLS = 2**21
"""About the cells that are scored at once, which take 16 MiB an array."""
_MIN_THREADED_CELLS = 100_000
_ALL = slice(None)


class Candidates:
    """The tables `bases` and, if `coarser`, each of them at every combination of coarser levels.

    Candidates are numbered base by base; `base_of[i]` is the base that candidate i comes from,
    and `levels[i]` has the level of each of that base's `columns`. Only the bases are ever counted.
    """

    def __init__(self, domain: Domain, bases: Sequence[Marginal], coarser: bool = False):
        self.domain = domain
        self.bases = list(bases)
        width = max(map(len, bases), default=1)
        padded = [[*base, *[(-1, 0)] * (width - len(base))] for base in bases]
        axes = np.array(padded, dtype=np.int64).reshape(len(bases), width, 2)
        # Short bases are padded with column -1, a last column that has one level of one group.
        self.columns = np.ascontiguousarray(axes[:, :, 0])
        self._levels = np.ascontiguousarray(axes[:, :, 1])
        self._sizes, self._parents, self._parent_starts = _flatten(domain)
        levels = np.array([*map(len, domain.sizes), 1])
        self._depths = (
            levels[self.columns] - self._levels if coarser else np.ones_like(self._levels)
        )
        self._starts = _starts(self._sizes[self.columns, self._levels].prod(axis=1))
        self._firsts = _starts(self._depths.prod(axis=1))
        self.base_of = np.repeat(np.arange(len(bases)), np.diff(self._firsts))
        self.levels = self._all_levels()
        self.cells: Ints = self._sizes[self.columns[self.base_of], self.levels].prod(axis=1)

    def __len__(self) -> int:
        return len(self.base_of)

    def marginal(self, index: int) -> Marginal:
        """The axes of one candidate."""
        axes = zip(
            self.columns[self.base_of[index]].tolist(), self.levels[index].tolist(), strict=True
        )
        return tuple(axis for axis in axes if axis[0] >= 0)

    @property
    def resolutions(self) -> Ints:
        """For each candidate, how many come from its base."""
        return np.diff(self._firsts)[self.base_of]

    @property
    def widths(self) -> Ints:
        """For each candidate, its number of columns."""
        widths: Ints = (self.columns >= 0).sum(axis=1)
        return widths[self.base_of]

    def sharing_a_pair(self, marginal: Marginal) -> Flags:
        """Which candidates have two or more columns in common with `marginal`."""
        member = np.zeros(len(self.domain) + 1, dtype=np.int8)
        member[[column for column, _ in marginal]] = 1
        shared: Flags = member[self.columns].sum(axis=1) >= 2
        return shared[self.base_of]

    def blocks(self) -> list[slice]:
        """Runs of bases whose tables are small enough to hold at once."""
        cuts = np.flatnonzero(np.diff(self._starts[:-1] // _BLOCK_CELLS)) + 1
        return [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(self.bases)])]

    def extent(self, block: slice) -> slice:
        """Where a block's cells lie among those of all bases, end to end."""
        start, stop, _ = block.indices(len(self.bases))
        return slice(self._starts[start], self._starts[stop])

    def norms(self, tables: Ints, tolerance: int = 0, block: slice = _ALL) -> Ints:
        """For each candidate of a block, the sum of what each |cell| exceeds `tolerance` by.

        `tables` are those of the block's bases.
        """
        start, stop, _ = block.indices(len(self.bases))
        starts, firsts = (
            each[start : stop + 1] - each[start] for each in (self._starts, self._firsts)
        )
        if tables.shape != (starts[-1],):
            raise ValueError("the tables do not match the bases")
        norms = np.zeros(firsts[-1], dtype=np.int64)
        hierarchy = (self._sizes, self._parents, self._parent_starts)

        def fill(part: slice) -> None:
            axes = (each[block][part] for each in (self.columns, self._levels, self._depths))
            columns, levels, depths = axes
            layout = (starts[part], columns, levels, depths, *hierarchy)
            _norms(tables, *layout, tolerance, firsts[part], norms)

        in_threads(fill, slices(stop - start, tables.size > _MIN_THREADED_CELLS))
        return norms

    def _all_levels(self) -> Ints:
        levels = self._levels[self.base_of]
        rank = np.arange(len(self)) - self._firsts[self.base_of]
        for position in reversed(range(self.columns.shape[1])):
            rank, step = np.divmod(rank, self._depths[self.base_of, position])
            levels[:, position] += step
        return levels


def _starts(lengths: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(lengths)])


def _flatten(domain: Domain) -> tuple[Ints, Ints, Ints]:
    """Sizes by (column, level), and each group's parent at the next level, as plain arrays."""
    sizes = np.ones((len(domain) + 1, max(map(len, domain.sizes))), dtype=np.int64)
    starts = np.zeros_like(sizes)
    parents: list[Ints] = [np.zeros(1, dtype=np.int64)]
    position = 1
    for column, levels in enumerate(domain.sizes):
        sizes[column, : len(levels)] = levels
        for level in range(len(levels) - 1):
            starts[column, level] = position
            parents.append(domain.coarsening(column, level, level + 1))
            position += levels[level]
    return sizes, np.concatenate(parents), starts


@kernel
def _norms(
    tables: Ints,
    starts: Ints,
    columns: Ints,
    levels: Ints,
    depths: Ints,
    sizes: Ints,
    parents: Ints,
    parent_starts: Ints,
    tolerance: int,
    firsts: Ints,
    norms: Ints,
) -> None:
    """Turn the levels like an odometer, so each version is summed from one a step finer."""
    width = columns.shape[1]
    steps = np.empty(width, dtype=np.int64)
    for base in range(columns.shape[0]):
        column, level = columns[base], levels[base]
        cells = 1
        for axis in range(width):
            steps[axis] = 0
            cells *= sizes[column[axis], level[axis]]
        # Row a holds the table with the axes up to a at their present levels, the rest finest.
        work = np.empty((width + 1, cells), dtype=np.int64)
        source = tables[starts[base] :]
        turned = 0
        candidate = firsts[base]
        while turned >= 0:
            for axis in range(turned, width):
                copy = work[axis]
                for cell in range(cells):
                    copy[cell] = source[cell]
            norm = 0
            for cell in range(cells):
                norm += max(abs(source[cell]) - tolerance, 0)
            norms[candidate] = norm
            candidate += 1

            turned = width - 1
            while turned >= 0 and steps[turned] + 1 == depths[base, turned]:
                steps[turned] = 0
                turned -= 1
            if turned < 0:
                break
            before = after = 1
            for axis in range(width):
                if axis < turned:
                    before *= sizes[column[axis], level[axis] + steps[axis]]
                elif axis > turned:
                    after *= sizes[column[axis], level[axis]]
            at = level[turned] + steps[turned]
            fine, coarse = sizes[column[turned], at], sizes[column[turned], at + 1]
            parent = parents[parent_starts[column[turned], at] :]
            steps[turned] += 1
            cells = before * coarse * after
            source = work[width]
            for cell in range(cells):
                source[cell] = 0
            finer = work[turned]
            for outer in range(before):
                for group in range(fine):
                    origin = np.uint64((outer * fine + group) * after)
                    target = np.uint64((outer * coarse + parent[group]) * after)
                    for inner in range(np.uint64(after)):
                        source[target + inner] += finer[origin + inner]
