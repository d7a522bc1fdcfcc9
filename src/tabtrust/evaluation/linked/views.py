"""The pairs of rows in which relations are sought, such as a parent's row and a child's."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations, permutations, product

import numpy as np

from tabtrust.arrays import Ints
from tabtrust.data.coding import Coded
from tabtrust.evaluation.linked.people import LinkedPeople, OwnedRows
from tabtrust.evaluation.linked.sequences import Sequences
from tabtrust.evaluation.scope import REAL, RELEASED

RowPairs = tuple[Ints, Ints]
_SIDES = REAL, RELEASED


class ViewKind(StrEnum):
    """Which two rows are paired."""

    PARENT = "parent by child"
    COUNT = "parent by number of children"
    TABLES = "child by child of another table"
    LENGTH = "a row by the length of its history"
    SIBLING = "a row by another of its parent"
    NEXT = "a row by the next"
    ENDS = "first by last"
    LAGGED = "a column by another in the next row"


@dataclass(frozen=True, eq=False)
class View:
    """Pairs of `rows` of two `tables` on each side, their `owners`, and the `columns` to cross.

    A relation is how far their counts lie from independence or, for steps in time, from those of
    the `unordered` rows of the same histories.
    """

    kind: ViewKind
    tables: tuple[str, str]
    columns: Sequence[tuple[Coded, Coded]]
    rows: Sequence[RowPairs]
    owners: Sequence[Ints]
    unordered: Sequence[RowPairs] = ()


def across_tables(people: LinkedPeople) -> Iterator[View]:
    """Each table with those above it, the numbers of its children, and those beside it."""
    # In one table, all that is known of a parent is its number of rows.
    kind = ViewKind.PARENT if people.scope.database else ViewKind.LENGTH
    for table in people.tables.values():
        own: list[Ints] = [np.arange(len(table.owners[side])) for side in _SIDES]
        for above, rows in people.ancestry(table):
            theirs = [*above.columns, *map(people.counts, people.children(above))]
            columns, pairs = [*product(theirs, table.columns)], [*zip(rows, own, strict=False)]
            yield View(kind, (above.name, table.name), columns, pairs, table.owners)
        children = people.children(table)
        for at, child in enumerate(children):
            theirs = [*table.columns, *map(people.counts, children[:at])]
            columns = [(each, people.counts(child)) for each in theirs]
            pairs = [*zip(own, own, strict=True)]
            yield View(ViewKind.COUNT, (table.name, child.name), columns, pairs, table.owners)
        for first, second in combinations(children, 2):
            pairs = [_beside(first.parents[side], second.parents[side]) for side in _SIDES]
            columns = [*product(first.columns, second.columns)]
            names = first.name, second.name
            yield View(ViewKind.TABLES, names, columns, pairs, _owners(first, pairs))


def within(table: OwnedRows, lines: Sequence[Sequences], lawful: Collection[str]) -> Iterator[View]:
    """The rows of one parent with each other.

    A `lawful` column is judged by its law. A date that still rises would otherwise speak for
    histories whose other columns are in no order.
    """
    names, shuffled = (table.name, table.name), [each.shuffled(at) for at, each in enumerate(lines)]
    siblings, steps = [each.steps() for each in shuffled], [each.steps() for each in lines]
    same = [(each, each) for each in table.columns]
    yield View(ViewKind.SIBLING, names, same, siblings, _owners(table, siblings))
    if table.order is None:
        return
    free = [each for each in table.columns if each is not table.order and each.name not in lawful]
    same, owners = [(each, each) for each in free], _owners(table, steps)
    yield View(ViewKind.NEXT, names, same, steps, owners, siblings)
    ends, any_two = [each.ends() for each in lines], [each.ends() for each in shuffled]
    yield View(ViewKind.ENDS, names, same, ends, _owners(table, ends), any_two)
    yield View(ViewKind.LAGGED, names, [*permutations(free, 2)], steps, owners, siblings)


def _owners(table: OwnedRows, pairs: Sequence[RowPairs]) -> list[Ints]:
    return [table.owners[side][own[0]] for side, own in enumerate(pairs)]


def _beside(first: Ints, second: Ints) -> RowPairs:
    """Each row of one table with a random row of another that has the same parent, if any has."""
    counts = np.bincount(second, minlength=first.max(initial=0) + 1)
    rows = np.flatnonzero(counts[first])
    places = (counts.cumsum() - counts)[first[rows]]
    places += np.random.default_rng(0).integers(counts[first[rows]])
    return rows, np.argsort(second, kind="stable")[places]
