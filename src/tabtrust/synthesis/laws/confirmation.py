"""Counting, with fresh noise, the real rows that break proposed laws.

A row is counted only against the first law that it breaks, so one histogram serves them all.
"""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from tabtrust.arrays import Flags, Ints
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.row_tests import RowTests

Batch = TypeVar("Batch")

_NOISE_SHARE = 0.002
"""The noise that a confirming count aims for, as a share of the rows."""
_LEAST_BUDGET_SHARE, _MOST_BUDGET_SHARE = 0.012, 0.035
"""For one such count. A long table can see even a few hundred exceptions, and pays little."""
_Z_THRESHOLD, _CERTAIN_Z_THRESHOLD = 2.0, 3.0
"""Sigmas of exceptions that fail a law. Below the second, it is counted once more first."""
_PART_Z_THRESHOLD = 1.7
"""The same for a part of a law. It is lower, since what is left must hold as a whole."""
_PURPOSE = "confirm the laws"


@dataclass(frozen=True)
class Exceptions:
    """The noisy number of rows that break a law."""

    rows: float
    sigma: float

    @property
    def holds(self) -> bool:
        """Whether noise alone explains them."""
        return self.rows < _Z_THRESHOLD * self.sigma + 0.5

    @property
    def is_beyond_doubt(self) -> bool:
        """Whether they are too many for a second count to be worth its cost."""
        return self.rows > _CERTAIN_Z_THRESHOLD * self.sigma + 0.5

    @property
    def at_most(self) -> int:
        """Their upper confidence bound."""
        return math.ceil(max(self.rows, 0) + _Z_THRESHOLD * self.sigma)


def affordable(budget: Budget, sigma: float, least: float, most: float) -> float:
    """The rho for noise `sigma`, held between two shares of the budget and within what is left."""
    wanted = np.clip(budget.rho_for(max(sigma, 1e-3)), least * budget.rho, most * budget.rho)
    return float(min(wanted, budget.left / 6))


def confirming_rho(budget: Budget, rows: float) -> float:
    """What one count costs."""
    return affordable(budget, _NOISE_SHARE * rows, _LEAST_BUDGET_SHARE, _MOST_BUDGET_SHARE)


def count_exceptions(
    tests: RowTests[Batch], breaks: Sequence[Callable[[Batch], Flags]], rho: float
) -> list[Exceptions]:
    """For each law whose test is in `breaks`, without the rows that break an earlier one."""
    if not breaks:
        return []
    noisy = tests.histogram(partial(_first_broken, breaks), len(breaks), rho, _PURPOSE)
    return [Exceptions(count, noisy.sigma) for count in noisy.counts.tolist()]


def parts_that_may_hold(
    tests: RowTests[Batch], part_of: Callable[[Batch], Ints], parts: int, rho: float
) -> Flags:
    """Of some laws that failed. `part_of` gives the part that each row breaks, or -1."""
    noisy = tests.histogram(part_of, parts, rho, _PURPOSE)
    return noisy.counts < _PART_Z_THRESHOLD * noisy.sigma + 0.5


def recounted(
    tests: RowTests[Batch],
    breaks: Sequence[Callable[[Batch], Flags]],
    columns: Sequence[Collection[Hashable]],
    first: Sequence[Exceptions | None],
    rho: float,
) -> list[Exceptions]:
    """Settle what a `first` count of laws on these `columns` left open. A changed law has None.

    That is a law that narrowly failed, or whose exceptions may be those of an earlier one.
    """
    hiding: set[Hashable] = set()
    passed, failed = [], []
    for at, own in enumerate(first):
        if own is None or not own.holds:
            hiding.update(columns[at])
            failed += [] if own and own.is_beyond_doubt else [at]
        elif hiding.intersection(columns[at]):
            passed.append(at)
    # The likeliest to fail go last, where they hide nothing.
    again = count_exceptions(tests, [breaks[at] for at in passed + failed], rho)
    fresh = dict(zip(passed + failed, again, strict=True))
    return [fresh[at] if at in fresh or each is None else each for at, each in enumerate(first)]


def _first_broken(breaks: Sequence[Callable[[Batch], Flags]], rows: Batch) -> Ints:
    first: Ints | int = -1
    for at in reversed(range(len(breaks))):
        first = np.where(breaks[at](rows), at, first)
    return np.asarray(first)
