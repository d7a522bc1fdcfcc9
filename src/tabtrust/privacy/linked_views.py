"""The curator's views of linked tables, in which a person has any number of rows.

Each sensitivity holds only if the functions that a view is given judge each person alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tabtrust.aggregates.capped_counts import capped_counts
from tabtrust.aggregates.cells import quietly
from tabtrust.aggregates.counts import locate
from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.aggregates.keys import Keys
from tabtrust.aggregates.linked_rows import People, luckiest
from tabtrust.arrays import Codes, Flags, Ints
from tabtrust.io.source import Source
from tabtrust.parsing.rows import Rows
from tabtrust.parts import Parts
from tabtrust.privacy import mechanisms
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.mechanisms import NoisyCounts, Request
from tabtrust.privacy.row_tests import RowTests
from tabtrust.privacy.unit import PrivacyUnit
from tabtrust.privacy.views import EncodedView

_FULL_WEIGHT = 2**16
"""A row's weight is a whole number up to this, so that even one row in 50,000 counts."""


@dataclass(frozen=True, eq=False)
class CodedRows:
    """A table's `codes`, with the sorted `persons` whose rows they are, and each row's `luck`."""

    codes: Codes
    persons: Ints
    luck: Keys


@dataclass(frozen=True, eq=False)
class CappedQuery:
    """The `counted` cells of a marginal, to which a person adds at most `cap` in L2 length."""

    marginal: Marginal
    counted: Flags
    cap: float

    @property
    def length(self) -> int:
        """The cap in whole units of weight."""
        return int(self.cap * _FULL_WEIGHT)


class LinkedView:
    """All the tables, as they were read."""

    def __init__(self, budget: Budget, people: Parts[People]):
        self.budget, self._people = budget, people

    def within(self, budget: Budget) -> "LinkedView":
        """The same view, spending from a part of its budget."""
        return LinkedView(budget, self._people)

    def one_row_each(
        self,
        table: str,
        like: Source,
        rows_of: Callable[[People], Rows],
        among: Callable[[People], Flags] | None = None,
    ) -> Source:
        """A table for a curator's view, with one row of each person who has any `among` them.

        `rows_of` gives a row for each of the `table`'s, with the names of the source that it is
        `like`.
        """
        parts = self._people.map(partial(quietly, partial(_one_each, table, rows_of, among)))
        return replace(like, remote=lambda names: parts.map(lambda rows: rows.only(names)))

    def tests(self, table: str, passes: Callable[[People], Flags]) -> RowTests[Flags]:
        """For tests that a person passes if any of their rows does. `passes` is (tests, rows)."""
        return RowTests(
            self.budget, self._people.map(partial(quietly, partial(_any, table, passes))).kept()
        )

    def votes(self, table: str, vote: Callable[[People], Ints]) -> RowTests[Ints]:
        """For a question that each row answers. A person gives the highest of their answers."""
        return RowTests(self.budget, self._people.map(partial(quietly, partial(_top, table, vote))))

    def encode(
        self,
        table: str,
        names: Sequence[str],
        domain: Domain,
        codes_of: Callable[[People], Codes],
    ) -> "CappedView":
        """The `table` in the cells of a `domain`. A person's rows may come in any order."""

        def coded(people: People) -> CodedRows:
            own = people[table]
            return CodedRows(quietly(codes_of, people), own.persons, own.luck)

        return CappedView(self.budget, names, domain, self._people.map(coded).kept())


class CappedView:
    """A coded table whose questions each bound what one person adds to the answer."""

    def __init__(
        self, budget: Budget, names: Sequence[str], domain: Domain, rows: Parts[CodedRows]
    ):
        self.budget, self.names, self.domain, self._rows = budget, names, domain, rows

    def measure(self, queries: Sequence[CappedQuery], rhos: Sequence[float]) -> list[NoisyCounts]:
        """The noisy counts of each query's `counted` cells."""
        counts = self._rows.total(partial(_capped, self.domain, queries))
        tables = np.split(counts, np.cumsum([each.counted.sum() for each in queries])[:-1])
        answers = []
        for query, rho, table in zip(queries, rhos, tables, strict=True):
            names = tuple(self.names[column] for column, _ in query.marginal)
            request = Request("measure a table of histories", names, rho)
            noisy = mechanisms.gaussian(self.budget, request, table, query.length)
            answers.append(NoisyCounts(noisy.counts / _FULL_WEIGHT, noisy.sigma / _FULL_WEIGHT))
        return answers

    def sampled(self, most: int) -> EncodedView:
        """Up to so many rows of each person, for choosing marginals."""
        codes = self._rows.map(lambda own: own.codes[:, luckiest(own.persons, own.luck, most)])
        budget = self.budget.part(self.budget.left, unit=PrivacyUnit("person", most))
        return EncodedView(budget, self.names, self.domain, codes.kept())


def _one_each(
    table: str,
    rows_of: Callable[[People], Rows],
    among: Callable[[People], Flags] | None,
    people: People,
) -> Rows:
    return rows_of(people).take(people[table].luckiest(1, among and among(people)))


def _any(table: str, passes: Callable[[People], Flags], people: People) -> Flags:
    starts = np.flatnonzero(np.diff(people[table].persons, prepend=-1))
    return np.logical_or.reduceat(passes(people), starts, axis=1)


def _top(table: str, vote: Callable[[People], Ints], people: People) -> Ints:
    starts = np.flatnonzero(np.diff(people[table].persons, prepend=-1))
    return np.maximum.reduceat(vote(people), starts)


def _capped(domain: Domain, queries: Sequence[CappedQuery], rows: CodedRows) -> Ints:
    codes, tables = rows.codes.astype(np.uint16, copy=False), []
    for query in queries:
        cells = locate(domain, codes, query.marginal)
        tables.append(capped_counts(cells, rows.persons, query.counted, query.length, _FULL_WEIGHT))
    return np.concatenate(tables)
