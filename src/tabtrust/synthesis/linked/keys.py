"""Which of a catalogue's keys the synthetic rows keep.

A unique key is kept by a fresh column in it, or else by drawing, if it holds a link to a private
table and so concerns one person's rows. Different people are drawn independently, so they may
repeat any other, such as a room and a date.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import polars as pl

from tabtrust.data.linkage import Linkage
from tabtrust.errors import InputError
from tabtrust.io.catalogue import Catalogue, ForeignKey, Names
from tabtrust.parsing.rows import Rows
from tabtrust.synthesis.linked.shape import joined_key

Fresh = Mapping[str, Collection[str]]
"""By private table, the columns that come out as fresh keys."""


def unique_keys(linkage: Linkage, name: str) -> list[Names]:
    """Columns that another table refers to are unique, whether or not that is declared."""
    own = linkage.catalogue.tables[name]
    targets = (key.targets for _, key in _referring_to(linkage, name))
    return [*dict.fromkeys(key for key in (own.primary_key, *own.unique_keys, *targets) if key)]


def holds_parent(linkage: Linkage, name: str, key: Names) -> bool:
    """Whether only siblings could repeat the `key`."""
    parent = linkage.tables[name].parent
    return parent is not None and {*parent.columns} <= {*key}


def references_in(linkage: Linkage, name: str, key: Names) -> list[ForeignKey]:
    """The further keys to private tables that the `key` holds, beyond any parent key in it."""
    table = linkage.tables[name]
    inherited = table.parent.columns if table.parent and holds_parent(linkage, name, key) else ()
    held = (each for each in table.references if {*each.columns} <= {*key})
    return [each for each in held if not {*each.columns} <= {*inherited}]


def require_kept_targets(linkage: Linkage, fresh: Fresh) -> None:
    """Refuse a key that may repeat, if a row's parent could then not be told by it."""
    for name in linkage.tables:
        loose = _loose_unique_keys(linkage, name, fresh)
        for child, key in _referring_to(linkage, name):
            if key.targets in loose:
                raise InputError(
                    f"{child!r} refers to {name!r} by {_listed(key.targets)}, which synthetic rows "
                    "could repeat: dates, listed values and the keys of public tables are not made "
                    f"afresh. Link the two by a number or a code, or name {child!r} in --ignore."
                )


def require_kept_keys(catalogue: Catalogue, public: Mapping[str, Rows]) -> None:
    """Refuse a public table whose copy would not load, before that could cost any budget."""
    for name in public:
        for breach in _breaches(catalogue, name, public):
            raise InputError(
                f"Some rows of the public table {name!r} {breach}. Nothing was spent. Correct "
                "them, or declare other keys in a --schema."
            )


def _breaches(catalogue: Catalogue, name: str, public: Mapping[str, Rows]) -> Iterator[str]:
    table, rows = catalogue.tables[name], public[name]
    if any(rows.frame[each].has_nulls() for each in table.primary_key):
        yield f"have no {_listed(table.primary_key)}, which is its primary key"
    links = (key for each in catalogue.tables.values() for key in each.foreign_keys)
    targets = (key.targets for key in links if key.table == name)
    for names in filter(None, (table.primary_key, *table.unique_keys, *targets)):
        cells = pl.DataFrame({str(at): rows.frame[each] for at, each in enumerate(names)})
        if cells.drop_nulls().is_duplicated().any():
            yield f"share a value of {_listed(names)}, which must be unique"
    for key in table.foreign_keys:
        known = joined_key(public[key.table], key.targets).implode()
        if not joined_key(rows, key.columns).is_in(known).all():
            yield f"refer by {_listed(key.columns)} to a row that {key.table!r} lacks"


def kept_catalogue(linkage: Linkage, fresh: Fresh) -> tuple[Catalogue, list[str]]:
    """Without the keys that the rows may break, and a sentence about each of those."""
    tables, sentences = dict(linkage.catalogue.tables), list[str]()
    for name in linkage.tables:
        table, loose = tables[name], _loose_unique_keys(linkage, name, fresh)
        lookups = [each for each in linkage.tables[name].lookups if _is_torn(linkage, name, each)]
        tables[name] = replace(
            table,
            primary_key=() if table.primary_key in loose else table.primary_key,
            unique_keys=tuple(key for key in table.unique_keys if key not in loose),
            foreign_keys=tuple(key for key in table.foreign_keys if key not in lookups),
        )
        sentences += [
            f"{name!r} is written without its unique key of {_listed(key)}, which the rows of "
            "different people may repeat."
            for key in loose
        ]
        sentences += [
            f"{name!r} is written without its foreign key to {key.table!r}, which shares a column "
            "with another of its keys."
            for key in lookups
        ]
    return Catalogue(tables), sentences


def _referring_to(linkage: Linkage, name: str) -> Iterator[tuple[str, ForeignKey]]:
    for table in linkage.catalogue.tables.values():
        yield from ((table.name, key) for key in table.foreign_keys if key.table == name)


def _loose_unique_keys(linkage: Linkage, name: str, fresh: Fresh) -> list[Names]:
    return [
        key
        for key in unique_keys(linkage, name)
        if {*key}.isdisjoint(fresh[name])
        and not (holds_parent(linkage, name, key) or references_in(linkage, name, key))
    ]


def _is_torn(linkage: Linkage, name: str, lookup: ForeignKey) -> bool:
    """Whether a key that is filled in later could overwrite a part of the `lookup`."""
    table = linkage.tables[name]
    by_length = sorted(table.lookups, key=lambda key: len(key.columns))
    later = (*by_length[by_length.index(lookup) + 1 :], *table.references, table.parent)
    return any(
        key and {*key.columns} & {*lookup.columns} and not _implies(linkage, key, lookup)
        for key in later
    )


def _implies(linkage: Linkage, key: ForeignKey, lookup: ForeignKey) -> bool:
    """Whether the table that the `key` leads to keeps the same `lookup` on the same columns."""
    targets = dict(zip(key.columns, key.targets, strict=True))
    wanted = tuple(map(targets.get, lookup.columns)), lookup.table, lookup.targets
    return any(
        (each.columns, each.table, each.targets) == wanted
        and not (key.table in linkage.tables and _is_torn(linkage, key.table, each))
        for each in linkage.catalogue.tables[key.table].foreign_keys
    )


def _listed(names: Names) -> str:
    return ", ".join(map(repr, names))
