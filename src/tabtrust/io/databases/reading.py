"""A table or a query of a database, read afresh in each pass as a file is."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import polars as pl

from tabtrust.addresses import Address
from tabtrust.errors import InputError
from tabtrust.io.catalogue import chosen_table
from tabtrust.io.databases.connecting import connected
from tabtrust.io.databases.database import Database, Relation, Types, quoted
from tabtrust.io.frames import columns_of
from tabtrust.io.source import Source, gathered
from tabtrust.parsing.rows import Rows

_ROWS_ADVICE = (
    "The database's own message is left out, since it may quote a cell. Read the same rows in "
    "its own client to see it."
)


def open_database(
    address: Address, peek: bool, keep_types: bool, columns: Sequence[str] = ()
) -> Source:
    """Without `peek`, it is refused unless each of its rows is one stored row.

    Of a table, only the `columns` are asked for, if any are named.
    """
    with connected(address) as database:
        query, relation = _query(database, address)
        if relation and columns:
            query = f"SELECT {', '.join(map(quoted, columns))} FROM {relation.sql}"
        if not peek:
            _require_stored_rows(database, query, relation)
        advice = "Check your rights to it." if relation else "Correct the query."
        with database.explaining(f"{address} could not be read", advice):
            declared = database.types(query)
    names = columns_of(pl.Schema(declared))

    @cache
    def types() -> Types:
        if not (peek or keep_types):
            return declared
        with connected(address) as database, _hiding_cells(database):
            return database.narrowed(query, declared)

    def frames() -> Iterator[pl.DataFrame]:
        yield pl.DataFrame(schema=types())
        with connected(address) as database, _hiding_cells(database):
            yield from database.frames(query, types())

    def schema() -> Mapping[str, Any] | None:
        if relation is None:
            return None
        with connected(address) as database:
            return {**database.definition(relation).schema(), "fieldsMatch": "partial"}

    return Source(
        names, lambda: gathered(Rows(each).only(names) for each in frames()), declared=schema
    )


def _query(database: Database, address: Address) -> tuple[str, Relation | None]:
    relations = database.relations()
    if address.is_query and address.part not in relations:
        return address.part.rstrip("; \t\r\n"), None
    full_names = {f"{each.schema}.{each.table}": each for each in relations.values()}
    whole = [name for name, each in relations.items() if not each.is_partition]
    relation = (full_names | relations).get(address.part) or relations[
        chosen_table(address.place, address.part, whole)
    ]
    return f"SELECT * FROM {relation.sql}", relation


def _require_stored_rows(database: Database, query: str, relation: Relation | None) -> None:
    if relation is None:
        from tabtrust.io.databases.row_queries import require_row_by_row

        require_row_by_row(query, database)
    elif relation.is_view:
        raise InputError(
            f"{relation.name!r} is a view, in which one person may change others' rows, so a "
            "private job does not read it. Save it as a table, check that each row is about one "
            "person, and give that."
        )


def _hiding_cells(database: Database) -> AbstractContextManager[None]:
    what = f"The rows of {database.address} could not be read"
    return database.explaining(what, _ROWS_ADVICE, has_rows=True)
