"""Questions about public tests, each of which a row passes or fails by its own values alone."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from tabtrust.aggregates.cells import quietly
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.law_candidates import tally
from tabtrust.parts import Parts
from tabtrust.privacy import mechanisms
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.fixed_point import ONE, to_fixed
from tabtrust.privacy.mechanisms import NoisyCounts, Request

Batch = TypeVar("Batch")


Question = tuple[Callable[[Batch], Ints], int] | None
"""What gives each row's answer, as `Candidate.answers` does, and its buckets. None is not asked."""


class RuleScores:
    """For so many `rows`, how many each rule `applies` to, and how many have `kept` it."""

    def __init__(self, budget: Budget, rows: int, applies: Ints, kept: Ints):
        self._budget, self._rows, self._applies, self._kept = budget, rows, applies, kept

    def choose(
        self, tolerances: Floats, log_prior: Floats, allowed: Flags, rho: float, purpose: str
    ) -> int | None:
        """One of the `allowed` rules that is broken in less than its tolerance of rows, or None.

        A rule scores its tolerance for each row that it applies to, less 1 for each that breaks it.
        None scores 0, and has a log prior of 0.
        """
        indices = np.flatnonzero(allowed)
        weights = to_fixed(tolerances[indices].clip(0, 1))
        scores = ((weights - ONE) * self._applies[indices]) + ONE * self._kept[indices]
        # A row moves each score by -1 to the largest weight. Adding the same to all of them changes
        # no odds, and centres that interval on zero.
        shift = (ONE - int(weights.max())) // 2
        chosen = mechanisms.exponential(
            self._budget,
            Request(purpose, (), rho),
            np.append(scores, 0) + shift * self._rows,
            (ONE - shift) * self._budget.unit.rows_per_person,
            np.append(log_prior[indices], 0.0),
            lambda index: True,
        )
        return None if chosen is None or chosen == indices.size else int(indices[chosen])


class RowTests(Generic[Batch]):
    """Over some `rows`, which come in batches."""

    def __init__(self, budget: Budget, rows: Parts[Batch]):
        self._budget, self._rows = budget, rows

    def histogram(
        self, cell_of: Callable[[Batch], Ints], cells: int, rho: float, purpose: str
    ) -> NoisyCounts:
        """Noisy counts of the rows in each of so many `cells`. A row at -1 is in none."""
        counts = self._total(lambda rows: np.bincount(cell_of(rows) + 1, minlength=cells + 1))
        request, sensitivity = Request(purpose, (), rho), self._budget.unit.rows_per_person
        return mechanisms.gaussian(self._budget, request, counts[1:], sensitivity)

    def sparse_counts(
        self, passes: Callable[[Batch], Flags], most: int, rho: float, purpose: str
    ) -> tuple[NoisyCounts, NoisyCounts]:
        """The rows that pass each of some tests, and apart, those that pass over `most` of them.

        `passes` is shaped (tests, rows). The noise grows with the root of `most`, not of the tests.
        """
        # Either way, a row adds a vector no longer than `length`.
        length = math.ceil(ONE * math.sqrt(most))

        def counts(rows: Batch) -> Ints:
            passed = passes(rows)
            is_crowded = passed.sum(axis=0) > most
            return np.append(ONE * (passed & ~is_crowded).sum(axis=1), length * is_crowded.sum())

        request, sensitivity = Request(purpose, (), rho), length * self._budget.unit.rows_per_person
        noisy = mechanisms.gaussian(self._budget, request, self._total(counts), sensitivity)
        return (
            NoisyCounts(noisy.counts[:-1] / ONE, noisy.sigma / ONE),
            NoisyCounts(noisy.counts[-1:] / length, noisy.sigma / length),
        )

    def scores(self, questions: Sequence[Question[Batch]]) -> RuleScores:
        """For choosing among rules. Nothing is spent until one is chosen."""
        asked = [each for each in questions if each is not None]
        counts = self._total(partial(_answer_counts, asked))
        tables = np.split(counts, np.cumsum([2 + buckets for _, buckets in asked])[:-1])
        tallies = np.zeros((len(questions), 2), dtype=np.int64)
        tallies[[each is not None for each in questions]] = [tally(table) for table in tables]
        return RuleScores(self._budget, int(tables[0].sum()), *tallies.T)

    def _total(self, count: Callable[[Batch], Ints]) -> Ints:
        return self._rows.total(partial(quietly, count))


def _answer_counts(asked: Sequence[tuple[Callable[[Batch], Ints], int]], rows: Batch) -> Ints:
    return np.concatenate([np.bincount(ask(rows), minlength=2 + size) for ask, size in asked])
