"""The one object that holds private rows. All that leaves it has been charged for and noised."""

import math
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tabtrust.aggregates.candidates import Candidates
from tabtrust.aggregates.cells import CodedCells, Coder
from tabtrust.aggregates.counts import count_parts, locate
from tabtrust.aggregates.domain import Domain, Marginal, at_level
from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.data.people import require_one_unit
from tabtrust.errors import InputError, require_whole
from tabtrust.parsing.rows import Rows
from tabtrust.parts import Parts
from tabtrust.privacy import mechanisms
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.mechanisms import CommonValues, NoisyCounts, Request

UNIT = 1024
"""Scores are integers in 1/UNIT of a row, so that their sensitivity is exact."""

_WEIGHT_STEPS = 64
_LARGEST_PENALTY = 2**62 // (_WEIGHT_STEPS * UNIT)
"""In rows. It keeps a weighted score within int64, where wrapping round would reverse the order.

Penalties are public, so holding them to it leaves the sensitivity as it is.
"""
_CACHED_CELLS = 2**24
_RAREST_SHARE = 1e-5
"""Rarer values are never named, so that the search for common ones takes bounded memory."""


@dataclass(frozen=True, eq=False)
class Contest:
    """A public way to score candidates: weight * (L1 distance from `expected` - penalty).

    `expected` gives the model's counts for a block of the candidates' bases. Weights are relative.
    The real counts come from a random sample of `one_in` so many rows, scaled up.
    """

    candidates: Candidates
    expected: Callable[[slice], Floats]
    weights: Floats
    penalties: Floats
    log_prior: Floats
    one_in: int = 1


@dataclass(frozen=True, eq=False)
class Residuals:
    """A public way to give a coded row, from that row alone, a residual and a cell in each table.

    A cell of -1 is none. The curator holds residuals to within 1 of zero.
    """

    sizes: Sequence[int]
    of_rows: Callable[[Codes], tuple[Sequence[Ints], Floats]]


def check_unit(person: str | None, rows_per_person: int = 1, row_is_person: bool = False) -> None:
    """Refuse a unit of privacy that makes no sense."""
    require_one_unit(person, row_is_person)
    require_whole("--rows-per-person", rows_per_person, 1, 10_000)
    if person is None and rows_per_person != 1:
        raise InputError("--rows-per-person needs --person, to say which rows are one person's.")


class Curator:
    """Answers with noisy counts, noisy choices and common values until the budget is spent."""

    def __init__(self, rows: Parts[Rows], budget: Budget, person: str | None, rows_per_person: int):
        self.budget = budget
        self.rows_per_person = rows_per_person
        self._cells = CodedCells(rows, person, rows_per_person)
        self._noisy_rows = 0.0
        self._names: tuple[str, ...] = ()
        self._codes: dict[int, Parts[Codes]] = {}
        self._domain = Domain([])
        self._counted: dict[tuple[Marginal, int], Ints] = {}
        self._counted_cells = 0
        self._assigned: tuple[Residuals, list[Ints]] | None = None
        self._scored: tuple[Contest, Ints] | None = None

    def rho_for(self, sigma: float) -> float:
        """What counts with noise `sigma` would cost."""
        return (self.rows_per_person / sigma) ** 2 / 2

    def row_count(self, rho: float) -> NoisyCounts:
        """The noisy number of rows."""
        noisy = self._release(Request("count the rows", (), rho), np.array([self._cells.rows]))
        self._noisy_rows = float(noisy.counts[0])
        return noisy

    def histogram(self, coder: Coder, rho: float, purpose: str, one_in: int = 1) -> NoisyCounts:
        """Noisy counts of one column's cells, among the rows that hold `one_in` so many texts."""
        counts = self._cells.histogram(coder, one_in)
        return self._release(Request(purpose, (coder.name,), rho), counts)

    def repeats(self, name: str, rho: float, one_in: int) -> NoisyCounts:
        """The noisy number of rows that repeat another's value, for `one_in` so many values."""
        tally = self._cells.distinct(name, one_in)
        repeats = (tally.counts - 1)[tally.texts.is_not_null().to_numpy()].sum()
        return self._release(Request("look for identifiers", (name,), rho), np.array([repeats]))

    def recurrence(self, name: str, blanks: Sequence[str], apart: bool, rho: float) -> NoisyCounts:
        """The noisy numbers of a column's values and of the rows that repeat one.

        Repeats of the two commonest values can be counted `apart`, between those two numbers.
        """
        counts = self._cells.recurrence(name, blanks)
        counts = counts if apart else np.array([counts[0], counts[1:].sum()])
        return self._release(Request("check for repeated ids", (name,), rho), counts)

    def common_values(self, name: str, rho: float, delta: float) -> CommonValues:
        """The values of a column that so many people share that they can be named."""
        request = Request("find common values", (name,), rho, delta)
        rarest = max(int(_RAREST_SHARE * self._noisy_rows), 0)
        tally = self._cells.frequent(name, rarest)
        return mechanisms.thresholded(
            self.budget, request, tally.texts, tally.counts, self.rows_per_person, rarest
        )

    def encode(self, coders: Sequence[Coder], domain: Domain) -> None:
        """Fix the columns that `measure` and `choose` speak of, and let go of the raw cells."""
        if [coder.size for coder in coders] != [sizes[0] for sizes in domain.sizes]:
            raise ValueError("the domain does not match the columns")
        self._names = tuple(coder.name for coder in coders)
        self._codes, self._domain = {1: self._cells.coded(coders)}, domain
        del self._cells

    def measure(
        self, marginals: Sequence[Marginal], rhos: Sequence[float], purpose: str
    ) -> list[NoisyCounts]:
        """Noisy counts for each marginal, from one pass over the rows."""
        tables = count_parts(self._domain, self._codes[1], marginals)
        columns = [tuple(self._names[column] for column, _ in each) for each in marginals]
        return [
            self._release(Request(purpose, names, rho), table)
            for names, rho, table in zip(columns, rhos, tables, strict=True)
        ]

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
            _WEIGHT_STEPS * UNIT * self.rows_per_person * contest.one_in,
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

    def _cell_sums(self, residuals: Residuals, table: int) -> Ints:
        """The sum of the residuals in each cell, above the size of each."""
        if self._assigned is None or self._assigned[0] is not residuals:
            sums = self._distinct_rows.total(partial(_residual_sums, residuals))
            self._assigned = residuals, np.split(sums, np.cumsum(residuals.sizes), axis=1)
        return self._assigned[1][table]

    @cached_property
    def _distinct_rows(self) -> Parts[tuple[Codes, Ints]]:
        return self._codes[1].map(partial(_distinct, self._domain)).kept()

    def _score(self, contest: Contest) -> Ints:
        candidates = contest.candidates

        def distances_in(block: slice) -> Ints:
            real = self._real_counts(candidates.bases[block], contest.one_in) * contest.one_in
            return candidates.norms(real * UNIT - _in_units(contest.expected(block)), block=block)

        distances = np.concatenate([distances_in(block) for block in candidates.blocks()])
        weights = np.ceil(_WEIGHT_STEPS * np.abs(contest.weights) / np.abs(contest.weights).max())
        penalties = _in_units(contest.penalties.clip(max=_LARGEST_PENALTY))
        scores: Ints = weights.astype(np.int64) * (distances - penalties)
        return scores

    def _real_counts(self, marginals: Sequence[Marginal], one_in: int) -> Ints:
        if one_in not in self._codes:
            self._codes[one_in] = self._codes[1].map(partial(_sampled, one_in)).kept()
        new = [marginal for marginal in marginals if (marginal, one_in) not in self._counted]
        tables = count_parts(self._domain, self._codes[one_in], new) if new else []
        fresh = {(marginal, one_in): table for marginal, table in zip(new, tables, strict=True)}
        if self._counted_cells < _CACHED_CELLS:
            self._counted.update(fresh)
            self._counted_cells += sum(map(len, tables))
        known = ChainMap(fresh, self._counted)
        return np.concatenate([known[each, one_in] for each in marginals])

    def _release(self, request: Request, counts: Ints) -> NoisyCounts:
        # A row adds at most one to one count, and all of a person's rows may add to the same.
        return mechanisms.gaussian(self.budget, request, counts, self.rows_per_person)


def _sampled(one_in: int, codes: Codes) -> Codes:
    """Each row tosses its own coin, so for any outcome of the coins one row still adds only one."""
    return codes.compress(np.random.default_rng().random(codes.shape[1]) < 1 / one_in, axis=1)


def _distinct(domain: Domain, codes: Codes) -> tuple[Codes, Ints]:
    codes = codes.astype(np.uint16, copy=False)
    cells = locate(domain, codes, at_level(range(len(domain))))
    _, first, repeats = np.unique(cells, return_index=True, return_counts=True)
    return codes[:, first], repeats


def _residual_sums(residuals: Residuals, distinct: tuple[Codes, Ints]) -> Ints:
    """For all the tables, end to end."""
    codes, repeats = distinct
    cells, values = residuals.of_rows(codes)
    units = _in_units(np.nan_to_num(values).clip(-1, 1))
    tables = [np.zeros((2, size + 1), dtype=np.int64) for size in residuals.sizes]
    for (sums, sizes), own in zip(tables, cells, strict=True):
        np.add.at(sums, own, units * repeats)
        np.add.at(sizes, own, repeats)
    return np.hstack([table[:, :-1] for table in tables])


def _in_units(rows: Floats) -> Ints:
    return np.rint(rows * UNIT).astype(np.int64)
