"""Sharing a budget between tables so that they agree, with the least sum of variances.

This is ResidualPlanner (Xiao, He, Zhang and Kifer 2023). Each subset of a table's columns has a
residual, which is measured once for all tables that hold it. A table is the sum of its residuals.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.privacy.mechanisms import NoisyCounts
from tabtrust.privacy.residuals import Subset


@dataclass(frozen=True)
class ResidualPlan:
    """Axis i has `sizes[i]` groups. Each of the `tables` lists its axes, in any order."""

    sizes: Sequence[int]
    tables: Sequence[tuple[int, ...]]

    @cached_property
    def shares(self) -> dict[Subset, float]:
        """Each residual's part of the budget."""
        weights: dict[Subset, float] = {}
        for table in self.tables:
            for subset in _subsets(table):
                own = self.cells(table) * self._reach(subset, table)
                weights[subset] = weights.get(subset, 0.0) + own
        roots = {each: math.sqrt(own * self._cost(each)) for each, own in weights.items()}
        return {each: root / math.fsum(roots.values()) for each, root in roots.items()}

    def cells(self, table: Sequence[int]) -> int:
        """The number of its groups."""
        return math.prod(self.sizes[at] for at in table)

    def noise(self, table: tuple[int, ...]) -> float:
        """The standard deviation of a cell, over that of one count with the whole budget."""
        return math.sqrt(
            sum(
                self._cost(each) / self.shares[each] * self._reach(each, table)
                for each in _subsets(table)
            )
        )

    def mean_noise(self) -> float:
        """The root mean square of `noise` over all cells."""
        variances = [self.noise(each) ** 2 for each in self.tables]
        return math.sqrt(np.average(variances, weights=[*map(self.cells, self.tables)]))

    def rebuilt(self, table: tuple[int, ...], noisy: Mapping[Subset, NoisyCounts]) -> NoisyCounts:
        """Shaped (terms, cells), with the table's last axis running fastest."""
        axes, variance = sorted(table), 0.0
        sums = np.zeros((len(noisy[()].counts), *(self.sizes[at] for at in axes)))
        for subset in _subsets(table):
            shape = (self.sizes[at] if at in subset else 1 for at in axes)
            spread = self.cells(table) / self.cells(subset)
            sums += _recentred(noisy[subset].counts).reshape(-1, *shape) / spread
            variance += noisy[subset].sigma ** 2 * self._reach(subset, table)
        ordered = sums.transpose(0, *(1 + axes.index(at) for at in table))
        return NoisyCounts(ordered.reshape(len(sums), -1), math.sqrt(variance))

    def _cost(self, subset: Subset) -> float:
        """The squared length of what one row adds to a residual."""
        return math.prod(1 - 1 / self.sizes[at] for at in subset)

    def _reach(self, subset: Subset, table: tuple[int, ...]) -> float:
        """The part of the variance of a residual's noise that reaches a cell of the table."""
        return self._cost(subset) * (self.cells(subset) / self.cells(table)) ** 2


def _subsets(table: Sequence[int]) -> Iterator[Subset]:
    return (each for size in range(len(table) + 1) for each in combinations(sorted(table), size))


def _recentred(residual: Floats) -> Floats:
    """A true residual sums to 0 along each axis, so any other part is noise."""
    for axis in range(1, residual.ndim):
        residual = residual - residual.mean(axis=axis, keepdims=True)
    return residual
