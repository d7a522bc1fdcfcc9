"""A graphical model as a chain of steps, each of which refines one column given what is known.

Until its last step, a column's code is a stand-in cell for the group that it has reached.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tabtrust.aggregates.counts import locate_each
from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.graphical.model import Factor, GraphicalModel
from tabtrust.kernels import kernel

Singles = NDArray[np.float32]

_BATCH_CELLS = 2**21
"""About the options and table cells of the rows that are taken at once. It bounds memory."""


@dataclass(frozen=True)
class Step:
    """Refining one column to `level`, given the axes in `context`.

    `weights` is shaped (context cells, groups), with the groups in an `order` in which the options
    of a row whose present code is c are the run from `first[c]` to `last[c]`, exclusive.
    `reached` has the level of every column that earlier steps have drawn.
    """

    domain: Domain
    column: int
    level: int
    reached: dict[int, int]
    context: Marginal
    weights: Floats
    order: Ints
    first: Ints
    last: Ints
    corrections: Sequence[Factor] = ()

    @property
    def members(self) -> Ints:
        """The cell that stands for each group."""
        return self.domain.member(self.column, self.level)[self.order]

    def others(self, marginal: Marginal) -> Marginal:
        """The axes of the other columns."""
        return tuple(axis for axis in marginal if axis[0] != self.column)

    def arranged(self, marginal: Marginal, table: Floats) -> Floats:
        """A table that holds the step's own axis, laid out as `weights` is."""
        own = marginal.index((self.column, self.level))
        before = self.domain.cells(marginal[:own])
        shaped = table.reshape(before, self.order.size, -1).transpose(0, 2, 1)
        return np.ascontiguousarray(shaped.take(self.order, axis=2)).reshape(-1, self.order.size)

    def restored(self, marginal: Marginal, table: Floats) -> Floats:
        """The inverse of `arranged`."""
        before = self.domain.cells(marginal[: marginal.index((self.column, self.level))])
        shaped = table.reshape(before, -1, self.order.size).take(self.order.argsort(), axis=2)
        return shaped.transpose(0, 2, 1).ravel()

    def visible(self, marginal: Marginal) -> Marginal | None:
        """As much of `marginal` as is known after this step, or None if the step adds nothing."""
        level = dict(marginal).get(self.column)
        if level is None or level >= self.reached.get(self.column, level + 1):
            return None
        known = self.reached | {self.column: self.level}
        return tuple((column, max(at, known[column])) for column, at in marginal if column in known)


@dataclass(frozen=True)
class Options:
    """The choice that a step leaves to each of some `rows`.

    Row i's chances run from `starts[i]` to `starts[i + 1]`, and are of the groups from `firsts[i]`
    on. The corrections multiplied their sum by `normalisers[i]`, which has been divided out again.
    `cells` has the row's cell in the step's context, in each correction and in each further table.
    """

    rows: Ints
    firsts: Ints
    starts: Ints
    chances: Singles
    normalisers: Floats
    cells: Ints


def steps(model: GraphicalModel, by_level: bool = True) -> Iterator[Step]:
    """From the root down: a step for each clique or, `by_level`, for each level that it adds.

    Only steps by level carry the model's corrections.
    """
    domain = model.domain
    reached: dict[int, int] = {}
    waiting = list(model.corrections) if by_level else []
    for index, clique in enumerate(model.cliques[1:], start=1):
        column, finest = clique.column, dict(clique.scope)[clique.column]
        coarsest = reached.get(column, len(domain.sizes[column])) - 1 if by_level else finest
        for level in range(coarsest, finest - 1, -1):
            scope = tuple(sorted((dict(clique.scope) | {column: level}).items()))
            table = model.tables[index]
            table = table if level == finest else model.projection(index, scope).sum(table)
            step = _step(domain, column, level, reached, scope, table)
            reached = reached | {column: level}
            due = [_is_known(each.marginal, reached) for each in waiting]
            own = [each for each, is_due in zip(waiting, due, strict=True) if is_due]
            waiting = [each for each, is_due in zip(waiting, due, strict=True) if not is_due]
            yield replace(step, corrections=own)


def options(step: Step, codes: Codes, further: Sequence[Marginal] = ()) -> Iterator[Options]:
    """Batches of the rows that have a choice. Any other row's code already stands for its group."""
    present = codes[step.column]
    numbers = (step.last - step.first)[present]
    rows = np.flatnonzero(numbers > 1)
    # Rows with the same options come together, which keeps the kernels' branches predictable.
    rows = rows[np.argsort(present[rows], kind="stable")]
    tables = [step.context, *(step.others(each.marginal) for each in step.corrections), *further]
    arranged = [step.arranged(each.marginal, each.weights) for each in step.corrections]
    factors = np.concatenate([np.zeros((0, step.order.size)), *arranged])
    offsets = np.cumsum([0, *map(len, arranged)])[:-1].astype(np.uint32)
    load = (numbers[rows] + len(tables)).cumsum()
    cuts = np.searchsorted(load, np.arange(0, load[-1:].sum(), _BATCH_CELLS), side="right")
    for start, stop in pairwise([*cuts.tolist(), rows.size]):
        some = rows[start:stop]
        firsts = step.first[present[some]].astype(np.uint32)
        starts = np.append(0, numbers[some].cumsum()).astype(np.uint32)
        cells = locate_each(step.domain, codes, some, tables)
        chances, normalisers = np.empty(starts[-1], dtype=np.float32), np.empty(some.size)
        _weigh(step.weights, factors, offsets, cells, firsts, starts, chances, normalisers)
        yield Options(some, firsts, starts, chances, normalisers, cells)


def _is_known(marginal: Marginal, reached: dict[int, int]) -> bool:
    return all(reached.get(column, level + 1) <= level for column, level in marginal)


def _step(
    domain: Domain, column: int, level: int, reached: dict[int, int], scope: Marginal, table: Floats
) -> Step:
    parents: Ints = np.zeros(domain.sizes[column][level], dtype=np.int64)
    present: Ints = np.zeros(domain.sizes[column][0], dtype=np.int64)
    if (known := reached.get(column)) is not None:
        parents, present = domain.coarsening(column, level, known), domain.groups[column][known]
    order = np.argsort(parents, kind="stable")
    first = np.searchsorted(parents[order], present, side="left")
    last = np.searchsorted(parents[order], present, side="right")
    step = Step(domain, column, level, reached, (), table, order, first, last)
    return replace(step, context=step.others(scope), weights=step.arranged(scope, table))


@kernel
def _weigh(
    weights: Floats,
    factors: Floats,
    offsets: Ints,
    cells: Ints,
    firsts: Ints,
    starts: Ints,
    chances: Singles,
    normalisers: Floats,
) -> None:
    odds, one = np.empty(weights.shape[1]), np.uint64(1)
    for row in range(firsts.size):
        first, number = np.uint64(firsts[row]), np.uint64(starts[row + 1] - starts[row])
        context, start = cells[0, row], np.uint64(starts[row])
        if number == 2:
            # The commonest case, in which a loop over the options would cost more than its body.
            left, right = weights[context, first], weights[context, first + one]
            before = left + right
            for table in range(offsets.size):
                cell = offsets[table] + cells[table + 1, row]
                left *= factors[cell, first]
                right *= factors[cell, first + one]
            normalisers[row], scale = (left + right) / before, 1 / (left + right)
            chances[start], chances[start + one] = left * scale, right * scale
            continue
        before = after = 0.0
        for option in range(number):
            odds[option] = weights[context, first + option]
            before += odds[option]
        for table in range(offsets.size):
            cell = offsets[table] + cells[table + 1, row]
            for option in range(number):
                odds[option] *= factors[cell, first + option]
        for option in range(number):
            after += odds[option]
        normalisers[row], scale = after / before, 1 / after
        for option in range(number):
            chances[start + option] = odds[option] * scale
