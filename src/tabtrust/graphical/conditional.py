"""Drawing some columns of a row given its other columns, which differ from row to row.

The columns are drawn in a fixed order. Each one's chances are the product of the factors that it
completes, as in a multinomial logistic regression on all that is known by then.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.graphical.model import Factor
from tabtrust.kernels import kernel


@dataclass(frozen=True, eq=False)
class Derived:
    """A column whose code is `codes[source's code, drawn column's code]`.

    Its coarsest level only tells whether the source is there, which no draw can change.
    """

    drawn: int
    source: int
    codes: Ints


@dataclass(frozen=True, eq=False)
class DrawingOrder:
    """The `drawn` columns in their order, and those that are `derived` from them.

    `memories` maps each column that tells of an earlier row to the drawn column that it tells of.
    """

    domain: Domain
    drawn: tuple[int, ...]
    derived: Mapping[int, Derived]
    memories: Mapping[int, int]

    def remembered(self, marginal: Marginal) -> Marginal:
        """Its axes that tie the column of its last step to that column's earlier values."""
        drawn, sizes = self.drawn[self.last_step(marginal)], self.domain.sizes
        return tuple(
            (column, level)
            for column, level in marginal
            if self.memories.get(column) == drawn
            and (column not in self.derived or level < len(sizes[column]) - 1)
        )

    def step_of(self, column: int) -> int:
        """At which step a column becomes known. That of a given one is -1."""
        column = self.derived[column].drawn if column in self.derived else column
        return self.drawn.index(column) if column in self.drawn else -1

    def last_step(self, marginal: Marginal) -> int:
        """The step that completes a marginal."""
        return max(self.step_of(column) for column, _ in marginal)

    def spread(self, marginal: Marginal) -> tuple[Marginal, Ints]:
        """What its last step must know, and its cell for each such context and each option."""
        domain, step = self.domain, self.last_step(marginal)
        known = {column: level for column, level in marginal if self.step_of(column) < step}
        sources = {
            self.derived[c].source: 0 for c in {*dict(marginal)} - {*known} & {*self.derived}
        }
        context = tuple(sorted((known | sources).items()))
        cells = np.zeros((domain.cells(context), domain.sizes[self.drawn[step]][0]), dtype=np.int64)
        for column, level in marginal:
            groups = domain.groups[column][level]
            if column in known:
                groups = domain.cell_map(context, ((column, level),))[:, None]
            elif derived := self.derived.get(column):
                groups = groups[derived.codes[domain.cell_map(context, ((derived.source, 0),))]]
            cells = cells * domain.sizes[column][level] + groups
        return context, cells


class ConditionalModel:
    """The `factors`, laid out for drawing in that `order`."""

    def __init__(
        self,
        order: DrawingOrder,
        factors: Sequence[Factor],
        spread: Mapping[Marginal, tuple[Marginal, Ints]] | None = None,
    ):
        """`spread` has any results of `order.spread` that are known already."""
        domain, tables, axes, lookups = order.domain, [], [], []
        by_step: list[list[Factor]] = [[] for _ in order.drawn]
        for factor in factors:
            if (step := order.last_step(factor.marginal)) >= 0:
                by_step[step].append(factor)
        for factor in (factor for own in by_step for factor in own):
            context, cells = (spread or {}).get(factor.marginal) or order.spread(factor.marginal)
            tables.append((factor.weights / max(factor.weights.max(), 1e-300))[cells].ravel())
            axes.append([column for column, _ in context])
            strides = cells.size // np.cumprod(domain.shape(context), dtype=np.int64)
            lookups += [
                domain.groups[c][at] * s for (c, at), s in zip(context, strides, strict=True)
            ]
        derived = sorted(order.derived.items(), key=lambda each: order.step_of(each[0]))
        derived = [(column, each) for column, each in derived if each.drawn in order.drawn]
        steps = [order.step_of(column) for column, _ in derived]
        self._layout = (
            np.array([(each, domain.sizes[each][0]) for each in order.drawn], int).reshape(-1, 2),
            _starts(by_step),
            _starts(tables),
            _starts(axes),
            _joined(axes),
            _starts(lookups),
            _joined(lookups),
            np.concatenate([np.zeros(0), *tables]),
            np.searchsorted(steps, np.arange(len(order.drawn) + 1)),
            np.array([(column, each.source) for column, each in derived], int).reshape(-1, 2),
            _starts([each.codes.ravel() for _, each in derived]),
            _joined([each.codes.ravel() for _, each in derived]),
        )
        self.order, self.steps = order, len(order.drawn)

    def draw(self, codes: Codes, first: int, last: int, rng: np.random.Generator) -> Flags:
        """Take those steps in place. Gives the rows that met a step with no possible option."""
        stuck = np.zeros(codes.shape[1], dtype=bool)
        _draw(codes, first, rng.random((last - first, stuck.size)), stuck, *self._layout)
        return stuck


def _starts(lists: Sequence[Sequence[object] | Ints | Floats]) -> Ints:
    return np.cumsum([0, *map(len, lists)])


def _joined(lists: Sequence[Sequence[int] | Ints]) -> Ints:
    return np.concatenate([np.zeros(0), *lists]).astype(np.int64)


@kernel
def _draw(
    codes: Codes,
    first: int,
    uniforms: Floats,
    stuck: Flags,
    drawn: Ints,
    first_tables: Ints,
    table_starts: Ints,
    first_axes: Ints,
    axes: Ints,
    lookup_starts: Ints,
    lookups: Ints,
    tables: Floats,
    first_derived: Ints,
    derived: Ints,
    code_starts: Ints,
    derived_codes: Ints,
) -> None:
    for step in range(first, first + uniforms.shape[0]):
        column, size = drawn[step, 0], np.uint64(drawn[step, 1])
        odds = np.empty(size)
        for row in range(stuck.size):
            for option in range(size):
                odds[option] = 1.0
            for table in range(first_tables[step], first_tables[step + 1]):
                start = table_starts[table]
                for axis in range(first_axes[table], first_axes[table + 1]):
                    start += lookups[lookup_starts[axis] + codes[axes[axis], row]]
                origin = np.uint64(start)
                for option in range(size):
                    odds[option] *= tables[origin + option]
            total = 0.0
            for option in range(size):
                total += odds[option]
                odds[option] = total
            point, pick = (1.0 - uniforms[step - first, row]) * total, 0
            for option in range(size):
                pick += odds[option] < point
            stuck[row] |= total == 0
            codes[column, row] = pick
            for at in range(first_derived[step], first_derived[step + 1]):
                source = np.int64(codes[derived[at, 1], row])
                codes[derived[at, 0], row] = derived_codes[
                    code_starts[at] + source * drawn[step, 1] + pick
                ]
