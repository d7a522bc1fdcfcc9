"""Skip logic and empty cells: values of two columns that no real row has together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.exact_laws.law import TRACE, Law, Population
from tabtrust.data.exact_laws.levels import Levels, unknown_ids
from tabtrust.data.rules import Forbid, IfThen

# All are set by hand, and were tried on halves of real tables.
_SCREENED_ROWS, _MOST_PAIRS = 4_000, 600
"""Of a wide table's pairs, those with the emptiest cells among so many rows are searched."""
_LEAST_SKIP_CHANCE, _LEAST_FORBID_CHANCE = 0.01, 0.03
"""The share of rows in which chance must break skip logic, and any other set of empty cells."""
_LEAST_SKIP_CELL, _LEAST_FORBID_CELL = 8, 25
"""The people whom chance would put in each value's cell, which might else be empty by luck."""
_LEAST_JUMP = 0.4
"""Just beyond a run of numbers, a cell must hold this share of what chance gives. Where it fills
gradually, its emptiness is a trend and no law."""


@dataclass(frozen=True, eq=False)
class Block:
    """No real row has one of the `given` levels of `first` with one of the `barred` of `second`."""

    first: Levels
    given: Flags
    second: Levels
    barred: Flags
    chance: float = 0.0

    @property
    def is_skip(self) -> bool:
        """Whether it says that a cell has one value, or that it is not missing."""
        return bool((~self.barred).sum() == 1 or not self.barred[:-1].any())

    def law(self) -> Law:
        """The block as a rule."""
        given, barred = self.first.condition(self.given), self.second.condition(self.barred)
        rule = IfThen.of([given], ~barred) if self.is_skip else Forbid((given, barred))
        return Law(rule, self.chance, self._broken)

    def _broken(self, table: int) -> Flags:
        first, second = (
            (chosen[each.of_id] & ~unknown_ids(each.column))[each.column.ids[table]]
            for each, chosen in ((self.first, self.given), (self.second, self.barred))
        )
        broken: Flags = first & second
        return broken


def pair_counts(first: Levels, second: Levels, rows: Ints | slice = slice(None)) -> Ints:
    """The real rows by the levels of two columns."""
    cells = first.rows[rows].astype(np.int32) * len(second) + second.rows[rows]
    return np.bincount(cells, minlength=len(first) * len(second)).reshape(len(first), -1)


def likely_pairs(columns: Sequence[Levels], population: Population) -> list[tuple[Levels, Levels]]:
    """All pairs, unless there are too many to search."""
    pairs = [*combinations(columns, 2)]
    if len(pairs) <= _MOST_PAIRS:
        return pairs
    rows = population.sample(_SCREENED_ROWS)
    sampled = {each: each.rows[rows].astype(np.int32) for each in columns}
    margins = {each: np.bincount(own, minlength=len(each)) for each, own in sampled.items()}

    def emptiness(first: Levels, second: Levels) -> float:
        due = np.outer(margins[first], margins[second]).ravel() / len(rows)
        counts = np.bincount(sampled[first] * len(second) + sampled[second], minlength=due.size)
        return float(due[(counts <= TRACE * due) & (due >= 2)].sum())

    ranked = np.argsort([-emptiness(*pair) for pair in pairs], kind="stable")
    return [pairs[at] for at in np.sort(ranked[:_MOST_PAIRS])]


def blocks(first: Levels, second: Levels, population: Population, related: bool) -> Iterator[Block]:
    """The largest first, while each adds enough. The numbers of a `related` pair have their law."""
    counts = pair_counts(first, second)
    due = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / population.rows
    least = max(population.least_evidence, _LEAST_SKIP_CHANCE * population.rows)
    if due[counts <= TRACE * due].sum() < least:
        return
    found = [
        *_candidates(first, second, counts, due, population),
        *_candidates(second, first, counts.T, due.T, population),
    ]
    if related:
        due[:-1, :-1] = 0
    cells = [
        np.outer(*(each.given, each.barred)[:: 1 if each.first is first else -1]) for each in found
    ]
    while found:
        gains = np.array([due[each].sum() for each in cells])
        # Of two that say about the same, skip logic reads better.
        best = int((gains * [1 + 0.05 * each.is_skip for each in found]).argmax())
        block, own = found.pop(best), cells.pop(best)
        if gains[best] < least:
            return
        if block.is_skip or gains[best] >= _LEAST_FORBID_CHANCE * population.rows:
            due[own] = 0
            yield block


def _candidates(
    first: Levels, second: Levels, counts: Ints, due: Floats, population: Population
) -> Iterator[Block]:
    """For each class of `second`, the levels of `first` that always have it, or never do."""
    named = np.flatnonzero(second.classes & (counts.sum(axis=0) > 0))
    own = np.arange(len(second)) == named[:, None]
    barred = np.concatenate([~own, own])
    seen, expected = barred @ counts.T, barred @ due.T
    hopeful = (expected * (seen <= TRACE * expected)).sum(axis=1) >= population.least_evidence
    merged: dict[bytes, Block] = {}
    for at in np.flatnonzero(hopeful).tolist():
        is_skip = at < len(named) or bool(barred[at, -1])
        least = (_LEAST_SKIP_CELL if is_skip else _LEAST_FORBID_CELL) * population.cluster_size
        for given in _empty_sets(first, seen[at], expected[at], least, population.smallest):
            chance = float(expected[at, given].sum()) / population.rows
            block = Block(first, given, second, barred[at], chance)
            if is_skip:
                yield block
            elif (alike := merged.setdefault(given.tobytes(), block)) is not block:
                both = alike.barred | block.barred
                merged[given.tobytes()] = Block(first, given, second, both, alike.chance + chance)
    yield from merged.values()


def _empty_sets(
    levels: Levels, seen: Ints, due: Floats, least: float, smallest: int
) -> Iterator[Flags]:
    """Classes, and runs of numbers from either end. No group that could be named is erased."""
    empty = (seen <= TRACE * due) & (seen < max(smallest, 1))
    if empty[:-1].all() and due[:-1].sum() >= least:
        yield np.arange(len(levels)) < len(levels) - 1
        return
    if (classes := empty & levels.classes & (due >= least)).any():
        yield classes
    ranges = len(levels.starts)
    for way in (1, -1) if ranges and not empty[:ranges].all() else ():
        order = np.arange(ranges)[::way]
        length = int(empty[order].argmin())
        # A range that holds the bound itself is only partly filled.
        starts = [length] if levels.values[order[length]] >= 0 else [length, length + 1]
        if due[order[:length]].sum() >= least and any(
            _is_filled(seen[order[start:]], due[order[start:]], least) for start in starts
        ):
            yield np.isin(np.arange(len(levels)), order[:length])


def _is_filled(seen: Ints, due: Floats, least: float) -> bool:
    """Whether the first cells that chance would give the `least` rows hold enough of those."""
    end = np.searchsorted(due.cumsum(), least) + 1
    return bool(seen[:end].sum() > _LEAST_JUMP * due[:end].sum())
