"""The strongest rule on every set of up to three columns, from sums per cell.

Each set's rows are added into a table once. Running sums then give any box of ranges without
another pass. Rules are ranked by Bernstein's bound on their residuals, less their penalty.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

import numpy as np

from tabtrust.aggregates.keys import renumber
from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.fairness.audit.boxes import add_rows, best_box
from tabtrust.fairness.audit.conditions import ColumnConditions
from tabtrust.kernels import in_threads

Rule = tuple[tuple[int, int], ...]
"""The conditions that must all hold: each an axis and one of its conditions, in the axes' order."""

DEPTH = 3
"""The most conditions in a rule. The kernels in boxes.py are written for three."""

# These are heuristics. benchmarks/subgroups.py measures the time and power that result.
MOST_IN_TRIPLES = 60
"""The columns among which triples are sought. Their number grows with the cube of this."""
MAX_SCANNED_ROWS, _FEWEST_IN_TRIPLES = 6_000_000, 7
"""Several searches share passes over so many rows. Past that, fewer columns go into triples."""
_CELLS_AT_ONCE = 2**17
"""The cells that one pass over the rows adds to: 4 MB."""
_MAX_CACHED_CELLS = 2**22
"""The cells that are kept from one search to the next: 128 MB."""
_MIN_SCORE = -4.0
"""Bernstein's bound is the more cautious, so a rule this far short may still be significant."""


@dataclass(frozen=True, eq=False)
class _Dimension:
    """One side of a table. `rules` gives the conditions behind each span."""

    codes: Codes | Ints
    size: int
    spans: Ints
    costs: Floats
    rules: Sequence[Rule]


class Scanner:
    """Covers every rule that the `axes` allow, for groups of at least `smallest` people.

    So many `searches` share the chance of a false finding.
    """

    def __init__(
        self,
        axes: Sequence[ColumnConditions],
        people: Floats,
        smallest: int,
        searches: int = 1,
        both_sides: bool = True,
    ):
        self._axes, self._people, self._smallest, self._searches = axes, people, smallest, searches
        self._both_sides = both_sides
        is_long = searches > 1 and searches * len(people) > MAX_SCANNED_ROWS
        self._in_triples = _FEWEST_IN_TRIPLES if is_long else MOST_IN_TRIPLES
        self.exhaustive = len(axes) <= self._in_triples
        # One more axis, on which all rows are alike, stands in for the columns that a rule lacks.
        self._codes = np.stack([*(axis.codes for axis in axes), np.zeros(len(people), np.uint16)])
        self._sides = [
            _Dimension(
                codes,
                axis.size,
                axis.spans,
                axis.costs,
                [((at, each),) for each in range(len(axis.spans))],
            )
            for at, (axis, codes) in enumerate(zip(axes, self._codes, strict=False))
        ]
        self._sides.append(_Dimension(self._codes[-1], 1, np.array([[0, 1]]), np.zeros(1), [()]))
        # While they are small, the tables are kept, and only rows that change are added again.
        cells = _products([axis.size for axis in axes])
        keeps = cells <= _MAX_CACHED_CELLS and self.exhaustive
        self._tables: dict[tuple[int, int, int], Floats] | None = {} if keeps else None
        self._values = np.zeros((len(people), 3))
        self._values[:, 2] = people

    def penalty(self, rule: Rule) -> float:
        """Minus the logarithm of the rule's share of all false findings. The shares add up to 1."""
        return self._set_penalty(len(rule)) + sum(
            float(self._axes[at].costs[each]) for at, each in rule
        )

    def rules(self) -> int:
        """How many there are, counting those with too few people."""
        return _products([len(axis.spans) for axis in self._axes])

    def candidates(
        self, residuals: Floats, variances: Floats, weight: float
    ) -> list[tuple[float, Rule]]:
        """The best rule of each set of columns, strongest first. `weight` is a typical row's."""
        values, none = self._values, len(self._axes)
        delta = self._codes, values
        if self._tables:
            changed = np.flatnonzero((residuals != values[:, 0]) | (variances != values[:, 1]))
            delta = self._codes.take(changed, axis=1), -values.take(changed, axis=0)
            delta[1][:, 0] += residuals[changed]
            delta[1][:, 1] += variances[changed]
            delta[1][:, 2] = 0
        values[:, 0], values[:, 1] = residuals, variances

        def scan(sets: Iterator[tuple[int, int, list[int]]]) -> list[tuple[float, Rule]]:
            tasks = list(sets)
            found = in_threads(lambda task: self._scan(*task, delta, weight), tasks)
            return [each for part in found for each in part]

        # Narrow axes come first, so that the widest is the one that changes along a row of cells.
        order = sorted(range(none), key=lambda at: self._axes[at].size)
        found = scan(
            (none, first, [none, *order[place + 1 :]]) for place, first in enumerate(order)
        )
        if not self.exhaustive:
            strength = np.full(none, -np.inf)
            for score, rule in found:
                np.maximum.at(strength, [at for at, _ in rule], score)
            kept = set(np.argsort(-strength, kind="stable")[: self._in_triples].tolist())
            order = [at for at in order if at in kept]
        pairs = combinations(range(len(order) - 1), 2)
        found += scan((order[first], order[second], order[second + 1 :]) for first, second in pairs)
        return sorted(
            ((score, rule) for score, rule in found if score > _MIN_SCORE),
            key=lambda each: (-each[0], each[1]),
        )

    def _set_penalty(self, depth: int) -> float:
        sets = (min(len(self._axes), DEPTH) + 1) * math.comb(len(self._axes), depth)
        return math.log(self._searches * sets)

    def _scan(
        self, first: int, second: int, thirds: list[int], delta: tuple[Codes, Floats], weight: float
    ) -> list[tuple[float, Rule]]:
        sides, values, found = self._sides, self._values, []
        base, dense = sides[first].size * sides[second].size, []
        for third in thirds:
            if base * sides[third].size <= max(_CELLS_AT_ONCE // 4, len(values)):
                dense.append(third)
            else:
                chosen = [first, second, third]
                parts = _in_parts(self._merged(chosen), values)
                found.append(max(self._best(*each, chosen, weight) for each in parts))
        while dense:
            sizes = np.array([sides[third].size for third in dense])
            count = max(int((base * sizes.cumsum() <= _CELLS_AT_ONCE).sum()), 1)
            batch, dense, sizes = dense[:count], dense[count:], sizes[:count]
            starts = np.append(0, sizes.cumsum())
            tables = np.zeros((sides[first].size, sides[second].size, starts[-1], 4))
            if self._tables is not None:
                tables = self._tables.setdefault((first, second, batch[0]), tables)
            add_rows(delta[0], first, second, np.array(batch), starts, delta[1], tables)
            for third, start, stop in zip(batch, starts, starts[1:], strict=False):
                chosen = [first, second, third]
                table = tables[:, :, start:stop].copy()
                found.append(self._best(table, [sides[at] for at in chosen], chosen, weight))
        return found

    def _best(
        self, table: Floats, sides: Sequence[_Dimension], chosen: Sequence[int], weight: float
    ) -> tuple[float, Rule]:
        penalty = self._set_penalty(sum(at < len(self._axes) for at in chosen))
        # Pairs are scored in full where they decide which columns go into triples.
        decides = not self.exhaustive and len(self._axes) in chosen
        floor = -np.inf if decides else _MIN_SCORE
        if not len(sides[0].spans):
            return -np.inf, ()
        spans, costs = tuple(side.spans for side in sides), tuple(side.costs for side in sides)
        score, *best = best_box(
            table, spans, costs, self._smallest, weight / 3, floor + penalty, self._both_sides
        )
        if best[0] < 0:
            return -np.inf, ()
        return score - penalty, tuple(
            sorted(each for side, at in zip(sides, best, strict=True) for each in side.rules[at])
        )

    def _merged(self, chosen: Sequence[int]) -> list[_Dimension]:
        """For a table that would be mostly empty: its text columns as one, of the cells in use."""
        texts = [at for at in chosen if at < len(self._axes) and self._axes[at].is_text]
        if not texts:
            return [self._sides[at] for at in chosen]
        keys = np.zeros(len(self._people), dtype=np.int64)
        for at in texts:
            keys = keys * self._sides[at].size + self._codes[at]
        cells, size = renumber(keys)
        example = np.empty(size, dtype=np.int64)
        example[cells] = np.arange(cells.size)
        full = np.bincount(cells, self._people) >= self._smallest
        conditions = []
        for at in texts:
            of_code = np.full(self._sides[at].size, -1)
            of_code[self._sides[at].spans[:, 0]] = np.arange(len(self._sides[at].spans))
            conditions.append(of_code[self._codes[at][example]])
            full &= conditions[-1] >= 0
        kept = np.flatnonzero(full)
        costs = sum(
            self._sides[at].costs[each[kept]] for at, each in zip(texts, conditions, strict=True)
        )
        rules = [
            tuple(zip(texts, each, strict=True)) for each in np.array(conditions).T[kept].tolist()
        ]
        spans = np.stack([np.arange(len(kept)), np.arange(len(kept)) + 1], axis=1)
        codes = np.where(full, full.cumsum() - 1, len(kept))[cells]
        rest = [self._sides[at] for at in chosen if at not in texts] + [self._sides[-1]] * 2
        return [_Dimension(codes, len(kept) + 1, spans, np.asarray(costs), rules), *rest[:2]]


def _products(sizes: Sequence[int]) -> int:
    """The sum, over every set of up to three of the `sizes`, of its product."""
    by_depth = [1, 0, 0, 0]
    for size in sizes:
        for depth in range(DEPTH, 0, -1):
            by_depth[depth] += by_depth[depth - 1] * size
    return sum(by_depth)


def _in_parts(sides: list[_Dimension], values: Floats) -> Iterator[tuple[Floats, list[_Dimension]]]:
    """A table and its sides; or several, of some values each of a first side that is text."""
    first, *rest = sides
    step = max(8 * _CELLS_AT_ONCE // (rest[0].size * rest[1].size), 1)
    if step >= first.size or (np.diff(first.spans) > 1).any():
        yield _table([side.codes for side in sides], [side.size for side in sides], values), sides
        return
    order = np.argsort(first.codes, kind="stable")
    bounds = np.searchsorted(first.codes[order], np.arange(0, first.size + step, step))
    for part, (start, stop) in enumerate(pairwise(bounds)):
        rows, own = order[start:stop], np.flatnonzero(first.spans[:, 0] // step == part)
        codes = [first.codes[rows] - part * step, *(side.codes[rows] for side in rest)]
        spans, rules = first.spans[own] - part * step, [first.rules[at] for at in own.tolist()]
        side = replace(first, size=step, spans=spans, costs=first.costs[own], rules=rules)
        yield _table(codes, [step, *(each.size for each in rest)], values[rows]), [side, *rest]


def _table(codes: Sequence[Ints], shape: Sequence[int], values: Floats) -> Floats:
    cells, table = np.ravel_multi_index(codes, shape), np.zeros((math.prod(shape), 4))
    for at in range(values.shape[1]):
        table[:, at] = np.bincount(cells, values[:, at], len(table))
    return table.reshape(*shape, 4)
