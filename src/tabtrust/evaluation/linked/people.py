"""The people of the real data, the release and any holdout, each with their rows in every table.

One table of histories has the same shape as a database: people with no columns, and their rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tabtrust.arrays import Ints
from tabtrust.data.coding import Coded
from tabtrust.errors import InputError
from tabtrust.evaluation.diagnostics.problems import Problem
from tabtrust.evaluation.linked.integrity import KeyCheck
from tabtrust.evaluation.parents import with_parents
from tabtrust.evaluation.scope import REAL, RELEASED, ROLES, ComparedTable, Scope
from tabtrust.evaluation.tables import Tables
from tabtrust.evaluation.usefulness.measures import identifies


@dataclass(frozen=True, eq=False)
class OwnedRows:
    """The rows of one table that are somebody's, in the real data, the release and any holdout.

    `owners` gives each row's person, and `parents` its row in the `parent` table. `written` ranks
    the real and the released rows as they were written. The `columns` are those that are compared,
    and the `texts` those that are not, as they differ in most rows.
    """

    name: str
    owners: tuple[Ints, ...]
    parent: str | None = None
    parents: tuple[Ints, ...] = ()
    written: tuple[Ints, ...] = ()
    columns: tuple[Coded, ...] = ()
    texts: tuple[Coded, ...] = ()
    order: Coded | None = None

    def with_columns(
        self, tables: Tables, order: str | None, prefix: str = "", kept: Sequence[Ints] = ()
    ) -> "OwnedRows":
        """Those of the `tables`, named with a `prefix`, and perhaps at only the `kept` rows."""
        columns, texts, ordering = [], [], None
        for column in tables.columns:
            own = replace(with_parents(column)[0], name=prefix + column.name)
            if kept:
                own = own.over([ids[rows] for ids, rows in zip(own.ids, kept, strict=True)])
            ordering = own if column.name == order else ordering
            if column.name == order or not identifies(column, tables):
                columns.append(own)
            elif not len(column.numbers):
                texts.append(own)
        return replace(self, columns=(*columns,), texts=(*texts,), order=ordering)


@dataclass(frozen=True, eq=False)
class LinkedPeople:
    """The person table comes first in the `tables`, and the `scope` counts people as its rows.

    `keys` are what each side calls its people, if anything. `rows` are the row numbers at which the
    real and the released people are first found.
    """

    tables: Mapping[str, OwnedRows]
    scope: Scope
    paths: tuple[Path, ...]
    keys: Coded | None
    rows: Sequence[Ints] = ()
    _counts: dict[str, Coded] = field(default_factory=dict)

    @property
    def person(self) -> OwnedRows:
        """The table that has one row for each person."""
        return next(iter(self.tables.values()))

    @property
    def sizes(self) -> list[int]:
        """The people of each side."""
        return [len(each) for each in self.person.owners]

    def children(self, table: OwnedRows | None = None) -> list[OwnedRows]:
        """Those of one `table`, or else all tables that have a parent."""
        linked = (each for each in self.tables.values() if each.parent is not None)
        return [each for each in linked if table is None or each.parent == table.name]

    def parent(self, table: OwnedRows) -> OwnedRows:
        """The table that a child table refers to."""
        return self.tables[table.parent or ""]

    def counts(self, table: OwnedRows) -> Coded:
        """A column of the parent table: how many children each of its rows has in this one."""
        if table.name not in self._counts:
            parent = self.parent(table)
            counts = [
                np.bincount(rows, minlength=len(owners))
                for rows, owners in zip(table.parents, parent.owners, strict=True)
            ]
            self._counts[table.name] = Coded.of_numbers(f"number of {table.name}", counts)
        return self._counts[table.name]

    def ancestry(self, table: OwnedRows) -> list[tuple[OwnedRows, list[Ints]]]:
        """From its parent up: each table, and the row there that each row of this one leads to."""
        found, rows = [], list[Ints](np.arange(len(each)) for each in table.owners)
        while table.parent is not None:
            rows = [up[own] for up, own in zip(table.parents, rows, strict=True)]
            table = self.parent(table)
            found.append((table, rows))
        return found

    def as_tables(self, columns: Sequence[Coded], owners: Sequence[Ints]) -> Tables:
        """Computed or joined columns, as the checks and the suppression of one table take them."""
        columns = [each.over(each.ids[: RELEASED + 1]) for each in columns]
        inputs = [
            ComparedTable(each.role, len(rows))
            for each, rows in zip(self.scope.inputs, owners[: RELEASED + 1], strict=False)
        ]
        scope = replace(self.scope, inputs=(*inputs,), weight=None, counts_people=False)
        return with_people(Tables((*columns,), (), None, scope, ()), owners[: RELEASED + 1])


def with_people(tables: Tables, owners: Sequence[Ints]) -> Tables:
    """The same tables, whose rows have these `owners`."""
    name, beyond = tables.scope.person or "", owners[REAL].max(initial=0) + 1
    known = [owners[REAL], *(each + beyond for each in owners[RELEASED + 1 :])]
    return replace(
        tables,
        person=Coded.of_numbers(name, known),
        released_person=Coded.of_numbers(name, [owners[RELEASED]]),
    )


def as_written(key: Coded | None, table: int, rows: int) -> Ints:
    """The rank of each row. SQLite stores rows by a whole `key`, and fresh ones count down."""
    if key is not None and (key.amounts(table) < 0).all():
        return -key.ids[table]
    return np.arange(rows)


@dataclass(frozen=True, eq=False)
class LinedUp:
    """The `people`, each of a database's `tables` that has rows to compare, and the keys' checks.

    The person table is `inferred` if the user did not name it.
    """

    people: LinkedPeople
    keys: Sequence[KeyCheck]
    problems: Sequence[Problem]
    tables: Mapping[str, Tables] = field(default_factory=dict)
    inferred: bool = False


def require_people(sizes: Sequence[int], what: str) -> None:
    """Refuse a side with no `what`."""
    for role, size in zip(ROLES, sizes, strict=False):
        if not size:
            raise InputError(f"The {role} data has no {what}. Give data with people in it.")
