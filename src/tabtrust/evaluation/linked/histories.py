"""Single tables of histories, lined up person by person."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Ints
from tabtrust.data.coding import Coded
from tabtrust.errors import InputError, column_names
from tabtrust.evaluation.diagnostics.chance import Chance
from tabtrust.evaluation.linked import integrity
from tabtrust.evaluation.linked.database import require_no_database_options
from tabtrust.evaluation.linked.people import (
    LinedUp,
    LinkedPeople,
    OwnedRows,
    as_written,
    require_people,
)
from tabtrust.evaluation.scope import HOLDOUT, REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.parsing.rows import Rows, as_text


def order_of_one_table(
    person: str | None, order: Sequence[str] | str, public: Sequence[str], schema: Any
) -> str | None:
    """Refuse what only a database takes, and give the column of the `order`."""
    orders = column_names(order, "--order")
    require_no_database_options(public=public, schema=schema)
    if orders and person is None:
        raise InputError("--order puts each person's rows in order. Give --person too.")
    if orders[1:] or person in orders:
        raise InputError("--order takes one date or number, other than the --person. Keep one.")
    return next(iter(orders), None)


def histories(tables: Tables, order: str | None) -> LinedUp:
    """Rows with no id are nobody's."""
    assert tables.person is not None
    assert tables.released_person is not None
    name = tables.person.name
    if order is not None:
        tables.column(order, "--order")
    sides = [(tables.person, at) for at in range(len(tables.person.ids))]
    sides.insert(RELEASED, (tables.released_person, 0))
    is_empty = [ids.ids[at] == ids.missing for ids, at in sides]
    kept = [np.flatnonzero(~each) for each in is_empty]
    found = [
        np.unique(ids.ids[at][rows], return_index=True, return_inverse=True)
        for (ids, at), rows in zip(sides, kept, strict=True)
    ]
    owners = tuple(each[2] for each in found)
    firsts = [rows[each[1]] for rows, each in zip(kept, found, strict=True)]
    require_people([*map(len, firsts)], f"ids in {name!r}")
    key = next((each for each in tables.blank if each.name in tables.scope.keys), None)
    written = tuple(as_written(key, at, tables.rows(at))[kept[at]] for at in (REAL, RELEASED))
    child = OwnedRows("rows" if name != "rows" else "entries", owners, name, owners, written)
    person = OwnedRows(name, tuple(np.arange(len(each)) for each in firsts))
    inputs = (replace(each, rows=len(firsts[at])) for at, each in enumerate(tables.scope.inputs))
    people = LinkedPeople(
        {name: person, child.name: child.with_columns(tables, order, kept=kept)},
        replace(tables.scope, inputs=(*inputs,), counts_people=True),
        tables.paths,
        _joined_keys(sides, [each[0] for each in found]),
        firsts,
    )
    chance = Chance.of_people(owners, 1, tables.scope.smallest_cell)
    check, problems = integrity.judged("", (name,), integrity.UNLINKED, is_empty[:HOLDOUT], chance)
    return LinedUp(people, [check], problems)


def _joined_keys(sides: Sequence[tuple[Coded, int]], ids: Sequence[Ints]) -> Coded:
    """The release's ids were read on their own, as they may be of any type."""
    texts = [
        pl.concat([as_text(pl.Series(column.numbers)), column.labels]).gather(own)
        for (column, _), own in zip(sides, ids, strict=True)
    ]
    name = sides[REAL][0].name
    return Coded.of(name, [Rows(each.to_frame(name)) for each in texts])
