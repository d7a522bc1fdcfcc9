"""Sums of a vector that each row gives by its own values alone, as in fitting a regression."""

import math
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from tabtrust.aggregates.cells import quietly
from tabtrust.arrays import Floats, Ints
from tabtrust.parts import Parts
from tabtrust.privacy import mechanisms
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.mechanisms import NoisyCounts, Request
from tabtrust.privacy.row_tests import RowTests

Batch = TypeVar("Batch")

_ONE = 2**12
"""The integer that stands for 1. Products of two, summed over any part, are exact in a float."""


class RowSums(Generic[Batch]):
    """Each vector is cut down to a Euclidean length of 1, whatever the function gives."""

    def __init__(self, budget: Budget, rows: Parts[Batch], columns: tuple[str, ...]):
        self._budget, self._rows, self._columns = budget, rows, columns

    @property
    def rows_per_person(self) -> int:
        """The most that one person has."""
        return self._budget.unit.rows_per_person

    def total(self, vectors: Callable[[Batch], Floats], rho: float, purpose: str) -> NoisyCounts:
        """The noisy sum of the `vectors`, which are shaped (rows, length)."""
        sums = self._rows.total(partial(quietly, partial(_total, vectors)))
        return self._noisy(sums, _longest(_ONE**2, sums.size), _ONE**2, rho, purpose)

    def products(self, vectors: Callable[[Batch], Floats], rho: float, purpose: str) -> NoisyCounts:
        """The same for each one's outer product with itself. Every entry has noise of its own."""
        sums = self._rows.total(partial(quietly, partial(_products, vectors)))
        noisy = self._noisy(sums.ravel(), _longest(_ONE, len(sums)) ** 2, _ONE**2, rho, purpose)
        return NoisyCounts(noisy.counts.reshape(sums.shape), noisy.sigma)

    def histogram(
        self, cell_of: Callable[[Batch], Ints], cells: int, rho: float, purpose: str
    ) -> NoisyCounts:
        """Noisy counts of the rows in each of so many `cells`."""
        return RowTests(self._budget, self._rows).histogram(cell_of, cells, rho, purpose)

    def _noisy(self, sums: Ints, longest: int, one: int, rho: float, purpose: str) -> NoisyCounts:
        request, rows = Request(purpose, self._columns, rho), self._budget.unit.rows_per_person
        noisy = mechanisms.gaussian(self._budget, request, sums, longest * rows)
        return NoisyCounts(noisy.counts / one, noisy.sigma / one)


def _longest(one: int, length: int) -> int:
    """Rounding adds up to a half to each entry."""
    return one + math.ceil(math.sqrt(length) / 2) + 1


def _whole(vectors: Floats, one: int) -> Floats:
    vectors = np.nan_to_num(vectors).clip(-1, 1)
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(min=1)
    return np.asarray(np.rint(vectors * (one / lengths)[:, None]))


def _total(vectors: Callable[[Batch], Floats], rows: Batch) -> Ints:
    return np.asarray(_whole(vectors(rows), _ONE**2).sum(axis=0), np.int64)


def _products(vectors: Callable[[Batch], Floats], rows: Batch) -> Ints:
    whole = _whole(vectors(rows), _ONE)
    return (whole.T @ whole).astype(np.int64)
