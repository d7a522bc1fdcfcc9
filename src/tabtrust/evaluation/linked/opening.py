"""Databases, lined up table by table and person by person."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust.addresses import DESCRIPTOR, input_address
from tabtrust.arrays import Ints
from tabtrust.data.coding import Coded
from tabtrust.data.linkage import Linkage
from tabtrust.errors import InputError
from tabtrust.evaluation.linked import integrity
from tabtrust.evaluation.linked.database import (
    DatabaseRows,
    files_of,
    key_columns,
    require_likely_people,
    root_of,
)
from tabtrust.evaluation.linked.keys import key_texts
from tabtrust.evaluation.linked.naming import table_and_column
from tabtrust.evaluation.linked.people import (
    LinedUp,
    LinkedPeople,
    OwnedRows,
    as_written,
    require_people,
    with_people,
)
from tabtrust.evaluation.scope import HOLDOUT, REAL, RELEASED, ROLES, ComparedTable, Scope
from tabtrust.evaluation.tables import Tables, described, shared_names
from tabtrust.files import paths_among
from tabtrust.io.catalogue import Catalogue
from tabtrust.io.layout import Layout
from tabtrust.io.linked import (
    OpenDatabase,
    is_one_table,
    is_whole_database,
    open_tables,
    wanted_columns,
)
from tabtrust.parsing.rows import Rows


def are_databases(data: Sequence[Any], person: str | None) -> bool:
    """The real data decides, and the others must be of its kind."""
    if is_one_table(data[REAL], person):
        return False
    for role, each in zip(ROLES[1:], data[1:], strict=False):
        if not is_whole_database(each):
            raise InputError(
                f"The real data is a whole database, but the {role} data is not. Give a database "
                "for both, or name one real table, as in clinic.sqlite#visits."
            )
    return True


def databases(
    data: Sequence[Any],
    person: str | None,
    order: Sequence[str] | str,
    public: Sequence[str],
    ignore: Sequence[str],
    schema: Any,
    smallest_cell: int,
    layout: Layout | None,
    weight: str | None = None,
) -> LinedUp:
    """`data` is the real database, whose keys count, the released one and perhaps a holdout."""
    real = open_tables(data[REAL], layout, schema=schema, peek=True)
    root = root_of(real.catalogue, public, ignore) if person is None else person
    linkage = Linkage.of(real.catalogue, root, order, public, ignore)
    opened = [real, *(open_tables(each, layout, peek=True) for each in data[RELEASED:])]
    read = [_read(real, linkage, REAL, {})]
    read += [_read(opened[at], linkage, at, read[REAL].rows) for at in range(1, len(data))]
    require_people([len(each.rows[root]) for each in read], f"rows in {root!r}")
    if person is None:
        require_likely_people(root, read[REAL].rows[root])
    declared = {name: linkage.catalogue.tables[name].names for name in linkage.tables}
    weights = dict([] if weight is None else [table_and_column(weight, declared, "--weight")])
    scope = Scope((), person=root, smallest_cell=smallest_cell, database=True)
    owned, compared = {}, {}
    for name, table in linkage.tables.items():
        kept = [np.flatnonzero(each.owners[name] >= 0) for each in read]
        owned[name] = own = _owned(read, name, kept)
        rows = [each.rows[name].take(at) for each, at in zip(read, kept, strict=True)]
        inputs = (
            described(role, _part(given, name), len(each), len(each), each.names)
            for role, given, each in zip(ROLES, data, rows, strict=False)
        )
        own_scope = replace(scope, inputs=(*inputs,), weight=weights.get(name))
        if tables := _lined_up(linkage, name, rows, own_scope):
            compared[name] = with_people(tables, own.owners) if table.parent else tables
            owned[name] = own.with_columns(tables, table.order, f"{name}.")
    scope = _whole_scope(scope, data, read, compared, opened[RELEASED].catalogue)
    people = LinkedPeople(owned, scope, _paths(data, opened), _person_keys(read))
    checked = [*integrity.check(read, smallest_cell)]
    problems = [each for _, own in checked for each in own]
    problems += integrity.changed_public_tables(read)
    return LinedUp(people, [each for each, _ in checked], problems, compared, person is None)


def _read(
    opened: OpenDatabase, linkage: Linkage, side: int, real: Mapping[str, Rows]
) -> DatabaseRows:
    """A public table that is left out is taken to be the real one."""
    rows, tables = {}, linkage.catalogue.tables
    for name in tables:
        if name in opened.catalogue.tables:
            wanted = wanted_columns(opened.catalogue.tables[name], linkage.ignored)
            rows[name] = opened.source(name, wanted).read().only(wanted)
        elif name in linkage.public:
            rows[name] = real[name]
        else:
            raise InputError(
                f"The {ROLES[side]} database has no table {name!r}. Add it, or name it in --ignore."
            )
    for name, table in linkage.tables.items():
        needed = [(name, table.order)] if table.order else []
        for key in tables[name].foreign_keys:
            needed += [*product([name], key.columns), *product([key.table], key.targets)]
        for owner, column in (each for each in needed if each[1] not in rows[each[0]].names):
            raise InputError(
                f"In the {ROLES[side]} database, {owner!r} lacks {column!r}, which links or orders "
                "its rows. Add that column."
            )
    return DatabaseRows(linkage, rows)


def _owned(read: Sequence[DatabaseRows], name: str, kept: Sequence[Ints]) -> OwnedRows:
    linkage = read[REAL].linkage
    owners = tuple(each.owners[name][rows] for each, rows in zip(read, kept, strict=True))
    if (link := linkage.tables[name].parent) is None:
        return OwnedRows(name, owners)
    parents, written = [], []
    primary = linkage.catalogue.tables[name].primary_key
    for each, rows in zip(read, kept, strict=True):
        places = (each.owners[link.table] >= 0).cumsum() - 1
        parents.append(places[each.targets[name, link][rows]])
        own = each.rows[name]
        has_key = len(primary) == 1 and primary[0] in own.names and len(own)
        key = Coded.of(primary[0], [own]) if has_key else None
        written.append(as_written(key, 0, len(own))[rows])
    return OwnedRows(name, owners, link.table, (*parents,), (*written[:HOLDOUT],))


def _lined_up(linkage: Linkage, name: str, rows: Sequence[Rows], scope: Scope) -> Tables | None:
    """None if there are only keys, or no real or no released rows."""
    left_out = key_columns(linkage, name)
    headers = [[each for each in own.names if each not in left_out] for own in rows]
    if not (headers[REAL] and len(rows[REAL]) and len(rows[RELEASED])):
        return None
    try:
        names, absent = shared_names(headers, (), None)
        return Tables.of(rows, names, replace(scope, absent=absent))
    except InputError as error:
        raise InputError(f"In {name!r}: {error.message}") from None


def _part(data: Any, name: str) -> Any:
    address = input_address(data)
    return address and replace(address, part=name)


def _paths(data: Sequence[Any], opened: Sequence[OpenDatabase]) -> tuple[Path, ...]:
    return tuple(path for own in zip(data, opened, strict=True) for path in files_of(*own))


def _whole_scope(
    scope: Scope,
    data: Sequence[Any],
    read: Sequence[DatabaseRows],
    tables: Mapping[str, Tables],
    released: Catalogue,
) -> Scope:
    """A database's hash is that of the hashes of the tables that were compared."""
    linkage, inputs = read[REAL].linkage, []
    for at, (given, each) in enumerate(zip(data, read, strict=True)):
        whole = ComparedTable(ROLES[at], len(each.rows[linkage.person]))
        for path in paths_among(input_address(given)):
            digests = "".join(own.scope.inputs[at].sha256 or "" for own in tables.values())
            # Every Data Package has the same name, so its folder says which it is.
            is_package = path.name == DESCRIPTOR
            name = f"{path.parent.name}/{path.name}" if is_package else path.name
            whole = replace(whole, file=name, sha256=hashlib.sha256(digests.encode()).hexdigest())
        inputs.append(whole)

    def named(part: str) -> tuple[str, ...]:
        own = ((name, getattr(each.scope, part)) for name, each in tables.items())
        return tuple(f"{name}.{column}" for name, columns in own for column in columns)

    held = {f"{name}.{each}" for name, table in released.tables.items() for each in table.names}
    unchecked = [name for name in linkage.ignored if name in held]
    unchecked += [
        name
        for name, table in released.tables.items()
        if name not in linkage.catalogue.tables and not table.is_view
    ]
    return replace(
        scope,
        inputs=(*inputs,),
        columns=named("columns"),
        blank=named("blank"),
        absent=named("absent"),
        keys=named("keys"),
        ignored=linkage.ignored,
        unchecked=(*unchecked,),
        counts_people=True,
    )


def _person_keys(read: Sequence[DatabaseRows]) -> Coded | None:
    linkage = read[REAL].linkage
    names = linkage.catalogue.tables[linkage.person].primary_key or next(
        (each.parent.targets for each in linkage.children(linkage.person) if each.parent), ()
    )
    tables = [each.rows[linkage.person] for each in read]
    if not names or any({*names} - {*each.names} for each in tables):
        return None
    whole = pl.concat_str(pl.all(), separator="\t").alias(linkage.person)
    return Coded.of(linkage.person, [Rows(key_texts(each, names).select(whole)) for each in tables])
