"""The one object that holds private rows. All that leaves it has been charged for and noised."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import polars as pl

from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.counting.candidates import Candidates
from tabtrust.counting.counts import count, locate
from tabtrust.counting.domain import Domain, Marginal, at_level
from tabtrust.errors import InputError, require_whole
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


@dataclass(frozen=True, eq=False)
class Residuals:
    """A public way to give a coded row, from that row alone, a residual and a cell in each table.

    A cell of -1 is none. The curator holds residuals to within 1 of zero.
    """

    sizes: Sequence[int]
    of_rows: Callable[[Codes], tuple[Sequence[Ints], Floats]]


def check_unit(person: str | None, rows_per_person: int) -> None:
    """Refuse a unit of privacy that makes no sense."""
    require_whole("--rows-per-person", rows_per_person, 1, 10_000)
    if person is None and rows_per_person != 1:
        raise InputError("--rows-per-person needs --person, to say which rows are one person's.")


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
        self._assigned: tuple[Residuals, Sequence[Ints], Floats] | None = None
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

    def choose_cell(self, residuals: Residuals, rho: float) -> tuple[int, int]:
        """Pick a table and a cell whose residuals add up to much. Tables start out level."""
        sums = [self._cell_sums(residuals, table)[0] for table in range(len(residuals.sizes))]
        winner = mechanisms.exponential(
            self.budget,
            Request("choose a cell", (), rho),
            abs(np.concatenate(sums)),
            UNIT * self.rows_per_person,
            -np.log(residuals.sizes).repeat(residuals.sizes),
            lambda index: True,
        )
        assert winner is not None
        starts = np.cumsum([0, *residuals.sizes])
        table = int(np.searchsorted(starts, winner, side="right")) - 1
        return table, winner - int(starts[table])

    def measure_cells(
        self, residuals: Residuals, table: int, cells: Sequence[int], rho: float
    ) -> tuple[Floats, Floats, float]:
        """Some cells' noisy sums of residuals, their noisy sizes, and the noise on a sum."""
        if len(set(cells)) < len(cells):
            raise ValueError("a cell would be counted twice")
        sums, sizes = (each[list(cells)] for each in self._cell_sums(residuals, table))
        # A size matters less than a sum, so a row adds half a unit to it.
        sensitivity = math.ceil(math.hypot(UNIT, UNIT // 2)) * self.rows_per_person
        both = np.concatenate([sums, sizes * (UNIT // 2)])
        noisy = mechanisms.gaussian(
            self.budget, Request("measure a cell", (), rho), both, sensitivity
        )
        noisy_sums, noisy_sizes = np.split(noisy.counts / UNIT, 2)
        return noisy_sums, 2 * noisy_sizes, noisy.sigma / UNIT

    def _cell_sums(self, residuals: Residuals, table: int) -> tuple[Ints, Ints]:
        codes, repeats = self._distinct_rows
        if self._assigned is None or self._assigned[0] is not residuals:
            self._assigned = residuals, *residuals.of_rows(codes)
        _, cells, values = self._assigned
        units = _in_units(np.nan_to_num(values).clip(-1, 1))
        sums, sizes = np.zeros((2, residuals.sizes[table] + 1), dtype=np.int64)
        np.add.at(sums, cells[table], units * repeats)
        np.add.at(sizes, cells[table], repeats)
        return sums[:-1], sizes[:-1]

    @cached_property
    def _distinct_rows(self) -> tuple[Codes, Ints]:
        cells = locate(self._domain, self._codes, at_level(range(len(self._domain))))
        _, first, repeats = np.unique(cells, return_index=True, return_counts=True)
        return self._codes[:, first], repeats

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
