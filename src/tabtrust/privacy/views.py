"""The curator's views of one table. All that leaves them has been charged for and noised."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import polars as pl

from tabtrust.aggregates.candidates import Candidates
from tabtrust.aggregates.cells import Answers, CodedCells, Coder, Made, Readers, quietly
from tabtrust.aggregates.counts import count_parts, locate
from tabtrust.aggregates.domain import Domain, Marginal, at_level
from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.parts import Parts
from tabtrust.privacy import mechanisms
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.fixed_point import ONE, to_fixed
from tabtrust.privacy.mechanisms import CommonValues, NoisyCounts, Request
from tabtrust.privacy.residuals import ResidualQuery, Subset, noisy_residuals
from tabtrust.privacy.row_sums import RowSums
from tabtrust.privacy.row_tests import RowTests, RuleScores
from tabtrust.privacy.sums import CellSums, SumQuery

_WEIGHT_STEPS = 64
"""A candidate's weight is rounded up to so many steps of the largest, to keep scores integers."""
_MAX_PENALTY = 2**62 // (_WEIGHT_STEPS * ONE)
"""In rows. It keeps a weighted score within int64, where wrapping round would reverse the order.

Penalties are public, so holding them to it leaves the sensitivity as it is.
"""
_MAX_CACHED_CELLS = 2**24
"""Exact counts are kept for later rounds until they take 128 MiB."""
_MIN_NAMED_SHARE = 1e-5
"""Rarer values are never named, so that the search for common ones takes bounded memory."""


@dataclass(frozen=True, eq=False)
class AnswerQuery:
    """Questions about each text of a column, with `sizes` answers each, which run end to end.

    An answer scores the rows that give it, among those that hold `one_in` so many texts. Choosing
    none scores the public `floor`. Only the `eligible` answers can be chosen.
    """

    name: str
    answers: Answers
    sizes: Sequence[int]
    floor: int
    log_prior: Floats
    eligible: Flags
    one_in: int = 1


class RawView:
    """A table as it was read. A question is about one column's text, or several columns' numbers.

    Its sensitivity holds only if the functions that it is given judge each text or row alone.
    """

    def __init__(self, budget: Budget, cells: CodedCells):
        self.budget, self._cells = budget, cells

    def row_count(self, rho: float) -> NoisyCounts:
        """The noisy number of rows."""
        request = Request("count the rows", (), rho)
        return _noisy_counts(self.budget, request, np.array([self._cells.rows]))

    def people_cut_short(self, rho: float) -> NoisyCounts:
        """The noisy number of people who have more rows than are used. Each counts once."""
        unit = self.budget.unit
        assert unit.person is not None
        people = self._cells.people_beyond(unit.person, unit.rows_per_person)
        request = Request("count the people with more rows", (unit.person,), rho)
        return mechanisms.gaussian(self.budget, request, np.array([people]), 1)

    def histogram(self, coder: Coder, rho: float, purpose: str, one_in: int = 1) -> NoisyCounts:
        """Noisy counts of one column's cells, among the rows that hold `one_in` so many texts."""
        counts = self._cells.histogram(coder, one_in)
        return _noisy_counts(self.budget, Request(purpose, (coder.name,), rho), counts)

    def popular_answer(self, query: AnswerQuery, rho: float, purpose: str) -> int | None:
        """An answer that many rows give, by the exponential mechanism; or none."""
        counts = self._cells.tallies(query.name, query.answers, query.sizes, query.one_in)
        indices = np.flatnonzero(query.eligible)
        chosen = mechanisms.exponential(
            self.budget,
            Request(purpose, (query.name,), rho),
            np.append(counts[indices], query.floor),
            self.budget.unit.rows_per_person,
            np.append(query.log_prior[indices], 0.0),
            lambda _: True,
        )
        return None if chosen is None or chosen == indices.size else int(indices[chosen])

    def text_sums(
        self, name: str, terms: Callable[[pl.Series], Floats], rho: float, purpose: str
    ) -> NoisyCounts:
        """Noisy sums over the rows of some `terms`, shaped (terms, texts), of one column's text.

        Each text's terms must follow from it alone. They are cut down to a Euclidean length of 1.
        """
        sums = self._cells.sums(name, lambda texts: _within_unit_length(terms(texts)))
        sensitivity = ONE * self.budget.unit.rows_per_person
        noisy = mechanisms.gaussian(self.budget, Request(purpose, (name,), rho), sums, sensitivity)
        return NoisyCounts(noisy.counts / ONE, noisy.sigma / ONE)

    def row_tests(self, readers: Readers, one_in: int = 1) -> RowTests[dict[str, Floats]]:
        """For questions about several columns' numbers together, in one row of so many."""
        return RowTests(self.budget, self._cells.numbers(readers, one_in))

    def residuals(
        self, query: ResidualQuery, rhos: Mapping[Subset, float], purpose: str
    ) -> dict[Subset, NoisyCounts]:
        """The noisy residual of each subset of the query's axes, from one pass over the rows."""
        rows = self._cells.coded_with_numbers(query.axes, query.readers)
        return noisy_residuals(self.budget, query, rows, rhos, purpose)

    def within(self, rho: float, delta: float = 0.0) -> "RawView":
        """The same rows, for steps that may spend only so much. What they leave is not lost."""
        return RawView(self.budget.part(rho, delta, self.budget.unit), self._cells)

    def row_sums(
        self, readers: Readers, prepare: Callable[[dict[str, Floats]], Made]
    ) -> RowSums[Made]:
        """For sums over what `prepare` makes of each row's numbers alone."""
        rows = self._cells.numbers(readers).map(partial(quietly, prepare)).kept()
        return RowSums(self.budget, rows, tuple(readers))

    def beside(
        self, name: str, readers: Readers, make: Callable[[dict[str, Floats]], Floats]
    ) -> "RawView":
        """With one more column, which `make` works out from each row's numbers alone."""
        return RawView(self.budget, self._cells.beside(name, readers, make))

    def repeats(self, name: str, rho: float, one_in: int) -> NoisyCounts:
        """The noisy number of rows that repeat another's value, for `one_in` so many values."""
        values = self._cells.distinct(name, one_in)
        repeats = (values.counts - 1)[values.texts.is_not_null().to_numpy()].sum()
        request = Request("look for identifiers", (name,), rho)
        return _noisy_counts(self.budget, request, np.array([repeats]))

    def variety(self, name: str, rho: float, purpose: str, one_in: int = 1) -> NoisyCounts:
        """The noisy number of a column's distinct values, among `one_in` so many."""
        values = self._cells.distinct(name, one_in)
        distinct = (values.texts.is_not_null().to_numpy() & (values.counts > 0)).sum()
        return _noisy_counts(self.budget, Request(purpose, (name,), rho), np.array([distinct]))

    def surplus(self, name: str, beyond: int, named: Sequence[str], rho: float) -> NoisyCounts:
        """The noisy number of rows that come after the first `beyond` of a value not `named`."""
        values = self._cells.frequent(name, beyond)
        counted = ~values.texts.is_in(list(named)).fill_null(True).to_numpy()
        surplus = (values.counts[counted] - beyond).clip(min=0).sum()
        request = Request("look for common values", (name,), rho)
        return _noisy_counts(self.budget, request, np.array([surplus]))

    def recurrence(self, name: str, blanks: Sequence[str], apart: bool, rho: float) -> NoisyCounts:
        """The noisy numbers of a column's values and of the rows that repeat one.

        Repeats of the two commonest values can be counted `apart`, between those two numbers.
        """
        counts = self._cells.recurrence(name, blanks)
        counts = counts if apart else np.array([counts[0], counts[1:].sum()])
        return _noisy_counts(self.budget, Request("check for repeated ids", (name,), rho), counts)

    def common_values(
        self, name: str, rho: float, delta: float, noisy_rows: float = 0.0
    ) -> CommonValues:
        """The values of a column that so many people share that they can be named.

        Given the table's `noisy_rows`, the search skips values that are very rare in a long table.
        """
        request = Request("find common values", (name,), rho, delta)
        rarest = max(int(_MIN_NAMED_SHARE * noisy_rows), 0)
        values, unit = self._cells.frequent(name, rarest), self.budget.unit
        return mechanisms.thresholded(
            self.budget, request, values.texts, values.counts, unit.rows_per_person, rarest
        )

    def encode(self, coders: Sequence[Coder], domain: Domain) -> "EncodedView":
        """The same rows in the cells of a `domain`. Dropping this view then frees the text."""
        if [coder.size for coder in coders] != [sizes[0] for sizes in domain.sizes]:
            raise ValueError("the domain does not match the columns")
        names = [coder.name for coder in coders]
        return EncodedView(self.budget, names, domain, self._cells.coded(coders))


@dataclass(frozen=True, eq=False)
class SelectionQuery:
    """A public way to score candidates: weight * (L1 distance from `expected` - penalty).

    `expected` gives the model's counts for a block of the candidates' bases. Weights are relative.
    The real counts come from a random sample of `one_in` so many rows, scaled up. A cell adds to
    the distance only what exceeds `tolerance`, which leaves the sensitivity as it is.
    """

    candidates: Candidates
    expected: Callable[[slice], Floats]
    weights: Floats
    penalties: Floats
    log_prior: Floats
    one_in: int = 1
    tolerance: float = 0.0


@dataclass(frozen=True, eq=False)
class KeyQuery:
    """Whether the `target` column follows from the `counted` groups of the `source`, at level 1."""

    source: int
    target: int
    counted: Flags


class PrivateSelection:
    """Choices by the exponential mechanism, from exact scores that are worked out at most once."""

    def __init__(self, budget: Budget, query: SelectionQuery, scores: Callable[[], Ints]):
        self._budget, self._query, self._scores = budget, query, cache(scores)

    def choose(
        self, eligible: Flags, fits: Callable[[Marginal], bool], rho: float
    ) -> Marginal | None:
        """Pick a high-scoring candidate among the eligible ones that fit; both tests are public."""
        query, indices = self._query, np.flatnonzero(eligible)
        if not indices.size:
            return None
        chosen = mechanisms.exponential(
            self._budget,
            Request("choose a table", (), rho),
            self._scores()[indices],
            _WEIGHT_STEPS * ONE * self._budget.unit.rows_per_person * query.one_in,
            query.log_prior[indices],
            lambda index: fits(query.candidates.marginal(indices[index])),
        )
        return None if chosen is None else query.candidates.marginal(indices[chosen])


class EncodedView:
    """A table whose columns have been binned. Each question is about the cells of its `domain`."""

    def __init__(self, budget: Budget, names: Sequence[str], domain: Domain, codes: Parts[Codes]):
        self.budget, self.names, self.domain = budget, names, domain
        self._codes = codes
        self._samples = {1: codes}
        self._counted: dict[tuple[Marginal, int], Ints] = {}
        self._counted_cells = 0

    def measure(
        self, marginals: Sequence[Marginal], rhos: Sequence[float], purpose: str
    ) -> list[NoisyCounts]:
        """Noisy counts for each marginal, from one pass over the rows."""
        tables = count_parts(self.domain, self._codes, marginals)
        columns = [tuple(self.names[column] for column, _ in each) for each in marginals]
        return [
            _noisy_counts(self.budget, Request(purpose, names, rho), table)
            for names, rho, table in zip(columns, rhos, tables, strict=True)
        ]

    def selection(self, query: SelectionQuery) -> PrivateSelection:
        """For choosing marginals. Nothing is spent until one is chosen."""
        return PrivateSelection(self.budget, query, partial(self._scores, query))

    def sums(self, query: SumQuery) -> CellSums:
        """For choosing and measuring sums. Nothing is spent until one of those is done."""
        quiet = replace(query, of_rows=partial(quietly, query.of_rows))
        return CellSums(self.budget, quiet, self._distinct_rows)

    def row_tests(self) -> RowTests[Codes]:
        """For questions about which rows lie in some sets of cells."""
        return RowTests(self.budget, self._codes)

    def dependencies(self, keys: Sequence[KeyQuery]) -> RuleScores:
        """For choosing lookups. Nothing is spent until one is chosen.

        Of each key's rows, those with its commonest value keep the lookup. One more row adds one to
        a key's rows, and at most one to that number.
        """
        pairs = [at_level([each.source, each.target], 1) for each in keys]
        tallies = []
        for query, pair, counts in zip(
            keys, pairs, count_parts(self.domain, self._codes, pairs), strict=True
        ):
            table = counts.reshape(self.domain.shape(pair))
            own = (table if query.source < query.target else table.T)[query.counted]
            tallies.append((own.sum(), own.max(axis=1).sum()))
        return RuleScores(self.budget, int(counts.sum()), *np.array(tallies).T)

    @cached_property
    def _distinct_rows(self) -> Parts[tuple[Codes, Ints]]:
        return self._codes.map(partial(_distinct, self.domain)).kept()

    def _scores(self, query: SelectionQuery) -> Ints:
        candidates = query.candidates
        tolerance = int(min(query.tolerance, _MAX_PENALTY) * ONE)

        def distances_in(block: slice) -> Ints:
            real = self._real_counts(candidates.bases[block], query.one_in)
            gaps = real * (query.one_in * ONE) - to_fixed(query.expected(block))
            return candidates.norms(gaps, tolerance=tolerance, block=block)

        distances = np.concatenate([distances_in(block) for block in candidates.blocks()])
        weights = np.ceil(_WEIGHT_STEPS * np.abs(query.weights) / np.abs(query.weights).max())
        penalties = to_fixed(query.penalties.clip(max=_MAX_PENALTY))
        scores: Ints = weights.astype(np.int64) * (distances - penalties)
        return scores

    def _real_counts(self, marginals: Sequence[Marginal], one_in: int) -> Ints:
        if one_in not in self._samples:
            self._samples[one_in] = self._codes.map(partial(_sampled, one_in)).kept()
        new = [marginal for marginal in marginals if (marginal, one_in) not in self._counted]
        tables = count_parts(self.domain, self._samples[one_in], new) if new else []
        fresh = {(marginal, one_in): table for marginal, table in zip(new, tables, strict=True)}
        if self._counted_cells < _MAX_CACHED_CELLS:
            self._counted.update(fresh)
            self._counted_cells += sum(map(len, tables))
        known = ChainMap(fresh, self._counted)
        return np.concatenate([known[each, one_in] for each in marginals])


def _noisy_counts(budget: Budget, request: Request, counts: Ints) -> NoisyCounts:
    # A row adds at most one to one count, and all of a person's rows may add to the same.
    return mechanisms.gaussian(budget, request, counts, budget.unit.rows_per_person)


def _within_unit_length(terms: Floats) -> Ints:
    """In fixed point, rounded towards zero so that no length grows."""
    terms = np.nan_to_num(terms).clip(-1, 1)
    lengths = np.sqrt((terms**2).sum(axis=0)).clip(min=1)
    whole: Ints = np.trunc(terms / lengths * ONE).astype(np.int64)
    return whole


def _sampled(one_in: int, codes: Codes) -> Codes:
    """Each row tosses its own coin, so for any outcome of the coins one row still adds only one."""
    return codes.compress(np.random.default_rng().random(codes.shape[1]) < 1 / one_in, axis=1)


def _distinct(domain: Domain, codes: Codes) -> tuple[Codes, Ints]:
    """Each row once, with the number of its copies."""
    codes, whole = codes.astype(np.uint16, copy=False), at_level(range(len(domain)))
    if domain.cells(whole) >= 2**63:
        # A cell's number would wrap round, and one row could then stand for a different one.
        return codes, np.ones(codes.shape[1], dtype=np.int64)
    _, first, copies = np.unique(
        locate(domain, codes, whole), return_index=True, return_counts=True
    )
    return codes[:, first], copies
