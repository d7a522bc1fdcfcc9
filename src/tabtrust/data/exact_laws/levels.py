"""A column's values in the few levels that a law on a pair of columns tells apart."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Ints
from tabtrust.data.coding import Coded
from tabtrust.data.conditions import Condition
from tabtrust.data.edges import round_quantile_edges
from tabtrust.data.exact_laws.law import Population
from tabtrust.parsing.notation import SECONDS_A_DAY, spelt

# All are set by hand.
_MOST_LABELS = 100
_MOST_CLASSES = 12
"""With more distinct numbers than this, a law takes a column's numbers in runs from either end."""
_MOST_WHOLE_NUMBERS = 130
"""Up to so many whole numbers, as ages are, each has a level. Other numbers are put in ranges."""
_MOST_RANGES = 80
_NUMBERS_TRIED, _MOST_DECIMALS = 2_000, 8


@dataclass(frozen=True, eq=False)
class Levels:
    """First the numbers' levels in order, then the labels', then the rest, and last "missing".

    `values` has the id of each level's one common value, or -1. If the numbers are `ordered`, the
    `starts` are the least number of each of their levels but the first, which has NaN.
    """

    column: Coded
    of_id: Ints
    values: Ints
    starts: list[float]
    ordered: bool

    @classmethod
    def of(cls, column: Coded, population: Population) -> "Levels":
        """Rare labels, and the rare ones among few numbers, are "the rest"."""
        common, split = population.common(column), len(column.numbers)
        counts = column.counts[0]
        held = np.flatnonzero(counts[:split])
        ordered = len(held) > _MOST_CLASSES or column.dates
        labels = split + np.argsort(-counts[split:-1], kind="stable")[:_MOST_LABELS]
        labels = np.sort(labels[common[labels]])
        starts: list[float] = []
        numbers = held[common[held]]
        if ordered:
            edges = _edges(column, held, common, population)
            of_numbers, starts = np.searchsorted(edges, column.numbers, "right"), [np.nan, *edges]
            alone = np.bincount(of_numbers[held], minlength=len(starts))[of_numbers[numbers]] == 1
            named, numbers = numbers[alone], np.full(len(starts), -1)
            numbers[of_numbers[named]] = named
        values = np.concatenate([numbers, labels, [-1, column.missing]])
        of_id = np.full(column.size, len(values) - 2)
        of_id[values[values >= 0]] = np.flatnonzero(values >= 0)
        if ordered:
            of_id[:split] = of_numbers
        return cls(column, of_id, values, starts, ordered)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def rows(self) -> Ints:
        """The level of each real row."""
        return self.of_id.astype(np.int16)[self.column.ids[0]]

    @cached_property
    def held(self) -> Flags:
        """The levels that some real row has."""
        return np.bincount(self.rows, minlength=len(self)) > 0

    @cached_property
    def classes(self) -> Flags:
        """The levels that a law may name on their own. Of ordered numbers, that is only zero."""
        named = self.values >= 0
        own = self.values[: len(self.starts)]
        named[: len(own)] &= self.column.numbers[own] == 0
        return named

    def condition(self, chosen: Flags) -> Condition:
        """For a run of ordered numbers from one end, for some `classes`, or for all but some."""
        name, ranges = self.column.name, len(self.starts)
        if chosen[-2]:
            return ~self.condition(~chosen)
        if not (chosen & ~self.classes).any():
            return Condition(name, tuple(portable(self.column, at) for at in self.values[chosen]))
        run = np.flatnonzero(chosen[:ranges])
        if run[0]:
            return Condition(name, minimum=_plain(self.starts[run[0]], self.column.dates))
        # A condition includes its bound, and a level stops short of the next one's start.
        start = self.starts[run[-1] + 1]
        step = step_of(self.column) or 10.0 ** math.floor(math.log10(abs(start) or 1) - 5)
        last = float(f"{(math.ceil(start / step - 1e-3) - 1) * step:.15g}")
        return Condition(name, maximum=_plain(last, self.column.dates))


def portable(column: Coded, at: int) -> Any:
    """A value as a schema writes it."""
    if at < len(column.numbers):
        return _plain(float(column.numbers[at]), column.dates)
    return None if at == column.missing else column.labels[int(at) - len(column.numbers)]


def step_of(column: Coded) -> float:
    """The last decimal place of the real numbers, or 0 if they may be any float."""
    real = column.numbers[column.counts[0, : len(column.numbers)] > 0]
    real = real[:: len(real) // _NUMBERS_TRIED + 1].clip(-1e15, 1e15)
    if column.dates:
        return 1 / SECONDS_A_DAY if (real % 1).any() else 1.0
    fitting = (at for at in range(_MOST_DECIMALS + 1) if (real.round(at) == real).all())
    return next((10.0**-decimals for decimals in fitting), 0.0)


def unknown_ids(column: Coded) -> Flags:
    """Texts that no real row has, such as "(other)". Any value may be behind one."""
    unknown: Flags = column.counts[0] == 0
    unknown[: len(column.numbers)] = unknown[-1] = False
    return unknown


def _edges(column: Coded, held: Ints, common: Flags, population: Population) -> list[float]:
    """The numbers at which levels start. Each is round, or else common."""
    real = column.numbers[held]
    if len(held) <= _MOST_WHOLE_NUMBERS and not (real % 1).any():
        return [*real[1:][common[held[1:]]].tolist()]
    people = column.counts[0, held].sum() / population.cluster_size
    ranges = int(min(_MOST_RANGES, people // (2 * population.smallest)))
    edges = round_quantile_edges(replace(column, numbers=real), column.counts[0, held], ranges + 1)
    # An edge with few people beyond it would say where they are.
    beyond = np.append(0, column.counts[0, held].cumsum())[np.searchsorted(real, edges)]
    beyond = np.minimum(beyond, column.counts[0, held].sum() - beyond)
    return [*edges[beyond >= population.smallest * population.cluster_size].tolist()]


def _plain(number: float, is_date: bool) -> Any:
    return spelt(number, True) if is_date else int(number) if number % 1 == 0 else number
