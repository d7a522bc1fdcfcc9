"""The one object that holds private rows. All that leaves it has been charged for and noised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.counting.candidates import Candidates
from tabtrust.counting.counts import count
from tabtrust.counting.domain import Domain, Marginal
from tabtrust.kernels import in_threads
from tabtrust.privacy import mechanisms
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.mechanisms import CommonValues, NoisyCounts, Request
from tabtrust.table.rows import Rows

UNIT = 1024
"""Scores are integers in 1/UNIT of a row, so that their sensitivity is exact."""

_WEIGHT_STEPS = 64
_CACHED_CELLS = 2**24


class Coder(Protocol):
    """Gives each cell of the column `name` one of `size` codes, looking at that cell alone."""

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int: ...

    def encode(self, texts: pl.Series) -> Ints: ...


@dataclass(frozen=True, eq=False)
class Contest:
    """A public way to score candidates: weight * (L1 distance from `expected` - penalty).

    `expected` gives the model's counts for a block of the candidates' bases. Weights are relative.
    """

    candidates: Candidates
    expected: Callable[[slice], Floats]
    weights: Floats
    penalties: Floats
    log_prior: Floats


class Curator:
    """Answers with noisy counts, noisy choices and common values until the budget is spent."""

    def __init__(self, rows: Rows, budget: Budget, person: str | None, rows_per_person: int):
        self.budget = budget
        self.rows_per_person = rows_per_person
        self._rows = rows if person is None else rows.at_most(rows_per_person, person)
        self._names: tuple[str, ...] = ()
        self._codes: Codes = np.zeros((0, 0), dtype=np.uint16)
        self._domain = Domain([])
        self._counted: dict[Marginal, Ints] = {}
        self._counted_cells = 0
        self._scored: tuple[Contest, Ints] | None = None

    def rho_for(self, sigma: float) -> float:
        """What counts with noise `sigma` would cost."""
        return (self.rows_per_person / sigma) ** 2 / 2

    def row_count(self, rho: float) -> NoisyCounts:
        """The noisy number of rows."""
        return self._release(Request("count the rows", (), rho), np.array([len(self._rows)]))

    def histogram(self, coder: Coder, rho: float, purpose: str) -> NoisyCounts:
        """Noisy counts of one column's cells."""
        texts, repeats = self._rows.distinct(coder.name)
        counts = np.bincount(coder.encode(texts), repeats, coder.size).astype(np.int64)
        return self._release(Request(purpose, (coder.name,), rho), counts)

    def repeats(self, name: str, rho: float) -> NoisyCounts:
        """The noisy number of rows that repeat another row's value."""
        texts, counts = self._rows.distinct(name)
        repeats = (counts - 1)[texts.is_not_null().to_numpy()].sum()
        return self._release(Request("look for identifiers", (name,), rho), np.array([repeats]))

    def common_values(self, name: str, rho: float, delta: float) -> CommonValues:
        """The values of a column that so many people share that they can be named."""
        request = Request("find common values", (name,), rho, delta)
        texts, counts = self._rows.distinct(name)
        return mechanisms.thresholded(self.budget, request, texts, counts, self.rows_per_person)

    def encode(self, coders: Sequence[Coder], domain: Domain) -> None:
        """Fix the columns that `measure` and `choose` speak of, and let go of the raw cells."""
        if [coder.size for coder in coders] != [sizes[0] for sizes in domain.sizes]:
            raise ValueError("the domain does not match the columns")
        codes = np.empty((len(coders), len(self._rows)), dtype=np.uint16)

        def fill(index: int) -> None:
            codes[index] = self._rows.map(coders[index].name, coders[index].encode)

        in_threads(fill, range(len(coders)))
        self._names = tuple(coder.name for coder in coders)
        self._codes, self._domain = codes, domain
        del self._rows

    def measure(self, marginal: Marginal, rho: float, purpose: str) -> NoisyCounts:
        """Noisy counts for a marginal."""
        request = Request(purpose, tuple(self._names[column] for column, _ in marginal), rho)
        return self._release(request, count(self._domain, self._codes, [marginal]))

    def choose(
        self, contest: Contest, eligible: Flags, fits: Callable[[Marginal], bool], rho: float
    ) -> Marginal | None:
        """Pick a high-scoring candidate among the eligible ones that fit; both tests are public."""
        if self._scored is None or self._scored[0] is not contest:
            self._scored = contest, self._score(contest)
        entrants = np.flatnonzero(eligible)
        winner = mechanisms.exponential(
            self.budget,
            Request("choose a table", (), rho),
            self._scored[1][entrants],
            _WEIGHT_STEPS * UNIT * self.rows_per_person,
            contest.log_prior[entrants],
            lambda index: fits(contest.candidates.marginal(entrants[index])),
        )
        return None if winner is None else contest.candidates.marginal(entrants[winner])

    def _score(self, contest: Contest) -> Ints:
        candidates = contest.candidates

        def distances_in(block: slice) -> Ints:
            real = self._real_counts(candidates.bases[block])
            return candidates.norms(real * UNIT - _in_units(contest.expected(block)), block=block)

        distances = np.concatenate([distances_in(block) for block in candidates.blocks()])
        weights = np.ceil(_WEIGHT_STEPS * np.abs(contest.weights) / np.abs(contest.weights).max())
        scores: Ints = weights.astype(np.int64) * (distances - _in_units(contest.penalties))
        return scores

    def _real_counts(self, marginals: Sequence[Marginal]) -> Ints:
        new = [marginal for marginal in marginals if marginal not in self._counted]
        ends = np.cumsum([self._domain.cells(marginal) for marginal in new], dtype=np.int64)
        fresh = dict(zip(new, np.split(count(self._domain, self._codes, new), ends), strict=False))
        if self._counted_cells < _CACHED_CELLS:
            self._counted.update(fresh)
            self._counted_cells += int(ends[-1]) if new else 0
        return np.concatenate(
            [(fresh if each in fresh else self._counted)[each] for each in marginals]
        )

    def _release(self, request: Request, counts: Ints) -> NoisyCounts:
        # A row adds at most one to one count, and all of a person's rows may add to the same.
        return mechanisms.gaussian(self.budget, request, counts, self.rows_per_person)


def _in_units(rows: Floats) -> Ints:
    return np.rint(rows * UNIT).astype(np.int64)
