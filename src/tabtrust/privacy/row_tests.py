"""Questions about public tests, each of which a row passes or fails by its own values alone."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from tabtrust.arrays import Ints
from tabtrust.parts import Parts
from tabtrust.privacy import mechanisms
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.mechanisms import NoisyCounts, Request

Batch = TypeVar("Batch")


class RowTests(Generic[Batch]):
    """Over some `rows`, which come in batches."""

    def __init__(self, budget: Budget, rows: Parts[Batch]):
        self._budget, self._rows = budget, rows

    def histogram(
        self, cell_of: Callable[[Batch], Ints], cells: int, rho: float, purpose: str
    ) -> NoisyCounts:
        """Noisy counts of the rows in each of so many `cells`. A row at -1 is in none."""
        counts = self._rows.total(lambda rows: np.bincount(cell_of(rows) + 1, minlength=cells + 1))
        request, sensitivity = Request(purpose, (), rho), self._budget.unit.rows_per_person
        return mechanisms.gaussian(self._budget, request, counts[1:], sensitivity)
