"""A rule that the real rows keep, and the evidence that any such rule needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabtrust.arrays import Flags, Ints
from tabtrust.data.coding import Coded
from tabtrust.data.people import cluster_size, head_count
from tabtrust.data.rules import Rule

TRACE = 1 / 200
"""Real rows may break a law this often for each row that chance would make break it. It allows for
errors of entry, and was set by hand."""
_LEAST_EVIDENCE = 40
"""The people whom chance would make break a law. With independent columns, all of them keep it
once in 10^17 times, which leaves room for the many laws that are tried."""


@dataclass(frozen=True, eq=False)
class Law:
    """`broken` marks the rows of any one of the columns' tables that break the `rule`.

    Independent columns would break it in the share `chance` of the rows.
    """

    rule: Rule
    chance: float
    broken: Callable[[int], Flags]


@dataclass(frozen=True, eq=False)
class Population:
    """The real table's `rows`. Each of `persons` is one way to say whose each row is.

    No law names a value of fewer than `smallest` people.
    """

    rows: int
    persons: Sequence[Ints]
    smallest: int

    @cached_property
    def cluster_size(self) -> float:
        """The rows of the average row's person, all of which may say the same."""
        return max(map(cluster_size, self.persons), default=1.0)

    @property
    def least_evidence(self) -> float:
        """The rows that chance must make break a law."""
        return _LEAST_EVIDENCE * self.cluster_size

    def count(self, cells: Ints, size: int) -> Ints:
        """The fewest people that each cell may hold."""
        fewest: Ints = np.min([head_count(cells, size, own) for own in (None, *self.persons)], 0)
        return fewest

    def common(self, column: Coded) -> Flags:
        """The values that a law may name."""
        return self.count(column.ids[0], column.size) >= max(self.smallest, 1)

    def sample(self, most: int) -> Ints:
        """Some rows, in a fixed random order."""
        return np.random.default_rng(0).choice(self.rows, min(most, self.rows), replace=False)
