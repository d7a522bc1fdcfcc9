"""SQLite, in which any column may hold a value of any type."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.addresses import Address
from tabtrust.errors import InputError
from tabtrust.io.catalogue import (
    EXACT_DIGITS,
    CatalogueColumn,
    CatalogueTable,
    Names,
    is_wide,
    links_of,
)
from tabtrust.io.databases.database import IN_MEMORY, Database, Relation, Types, standard_type
from tabtrust.io.frames import require_distinct
from tabtrust.io.source import batch_rows
from tabtrust.parsing.rows import as_text, spell

_OBJECT_SIZE = 16
"""A batch of Python objects is so many times shorter than one of polars, for the same memory."""
_MOST_VALUES = 999
"""In one statement, in any version of SQLite."""
_LARGEST_EXACT = 2**53
# In the order of SQLite's own rules of affinity. A date may be kept in any form.
_KINDS = {
    "BOOL": "boolean",
    r"\b(TINY|SMALL|MEDIUM|BIG)?INT(EGER|[248])?\b": "integer",
    "CHAR|CLOB|TEXT": "string",
    "REAL|FLOA|DOUB|NUMERIC|DECIMAL": "number",
}
_MOMENTS: dict[str, pl.DataType] = {
    "DATE": pl.Date(),
    "TIME": pl.Time(),
    "DATETIME": pl.Datetime("us"),
    "TIMESTAMP": pl.Datetime("us"),
    "TIMESTAMPTZ": pl.Datetime("us", "UTC"),
}
_TRUTHS = {"0": "false", "f": "false", "1": "true", "t": "true"}
_PROBE = "tabtrust_query"
_STORED: dict[type, pl.DataType] = {int: pl.Int64(), float: pl.Float64(), str: pl.String()}


class SQLite(Database):
    """Each cell is spelt as text on its own, so that none changes how another is read."""

    dialect = "sqlite"

    def __init__(self, address: Address, writable: bool):
        self.address, self.failure = address, sqlite3.Error
        uri = f"{Path(address.place).absolute().as_uri()}?mode={'rwc' if writable else 'ro'}"
        uri = IN_MEMORY if address.place == IN_MEMORY else uri
        with self.explaining(
            f"{address.place} could not be opened as a SQLite database",
            "Close any program that is writing to it. A DuckDB file must end in .duckdb.",
        ):
            # A pass over the rows may start in one thread and go on in another.
            self.connection = sqlite3.connect(
                uri, uri=True, isolation_level=None, check_same_thread=False
            )
            # It is off unless it is asked for, and a transaction ignores the request.
            self.connection.execute("PRAGMA foreign_keys = ON")
            self.connection.execute("BEGIN IMMEDIATE" if writable else "BEGIN")
            self.relations()

    def relations(self) -> dict[str, Relation]:
        found = self.rows(
            "SELECT name, type = 'view' FROM sqlite_master WHERE type IN ('table', 'view') "
            "AND name NOT GLOB 'sqlite_*' ORDER BY name"
        )
        return {name: Relation(name, "main", name, bool(is_view)) for name, is_view in found}

    def schemas(self) -> list[str]:
        return ["main"]

    def definition(self, relation: Relation) -> CatalogueTable:
        from tabtrust.io.databases.checks import conditions_in, with_checks

        name = relation.table
        try:
            primary = self._primary_key(name)
        except sqlite3.OperationalError:
            # A view outlives the table that it reads, and must not keep the rest from being read.
            if not relation.is_view:
                raise
            return CatalogueTable(name, (), is_view=True, dialect=self.dialect)
        columns = [
            CatalogueColumn(
                own, kind, _kind(kind), bool(required) or own in primary, wide=_is_wide(kind)
            )
            for own, kind, required in self._columns(name)
        ]
        ((statement,),) = self.rows(
            "SELECT sql FROM sqlite_master WHERE name = ? AND type IN ('table', 'view')", name
        )
        indexes = self.rows(
            'SELECT name FROM pragma_index_list(?) WHERE "unique" AND NOT partial '
            "AND origin != 'pk' ORDER BY seq DESC",
            name,
        )
        keys = (self._names("SELECT name FROM pragma_index_info(?)", each) for (each,) in indexes)
        table = CatalogueTable(
            name,
            (*columns,),
            primary,
            (*dict.fromkeys(key for key in keys if all(key)),),
            links_of(columns, [*self._links(name)]),
            relation.is_view,
            dialect=self.dialect,
        )
        return with_checks(table, conditions_in(statement))

    def types(self, query: str) -> Types:
        found = self.connection.execute(f"SELECT * FROM ({query}\n) LIMIT 0").description
        require_distinct(names := [each[0] for each in found])
        return dict.fromkeys(names, pl.String())

    def narrowed(self, query: str, types: Types) -> Types:
        declared, held = self._declared(query), {name: set[pl.DataType]() for name in types}
        for columns in self._batches(query, len(types)):
            for name, cells in zip(types, columns, strict=True):
                held[name] |= _types_of(name, cells, declared.get(name, ""))
        return {name: _shared_type(found) for name, found in held.items()}

    def frames(self, query: str, types: Types) -> Iterator[pl.DataFrame]:
        declared = self._declared(query)
        for columns in self._batches(query, len(types)):
            yield pl.DataFrame(
                {
                    name: _column(name, cells, declared.get(name, ""), types[name])
                    for name, cells in zip(types, columns, strict=True)
                }
            )

    def column_type(self, dtype: pl.DataType) -> str:
        if dtype == pl.UInt64 or (getattr(dtype, "precision", None) or 0) > EXACT_DIGITS:
            # SQLite would keep it as a float.
            return "TEXT"
        kind = standard_type(dtype)
        return {"BIGINT": "INTEGER", "DOUBLE PRECISION": "REAL"}.get(kind, kind)

    def insert(self, relation: Relation, frame: pl.DataFrame) -> None:
        width, columns = frame.width, [*map(_storable, frame)]
        # Many rows in one statement load about twice as fast as one at a time.
        step, row = max(_MOST_VALUES // width, 1), f"({', '.join('?' * width)})"
        for start in range(0, frame.height, size := batch_rows(width * _OBJECT_SIZE)):
            values: list[Any] = [None] * (width * min(size, frame.height - start))
            for at, cells in enumerate(columns):
                values[at::width] = cells.slice(start, size).to_list()
            for first in range(0, len(values), step * width):
                some = values[first : first + step * width]
                rows = ", ".join([row] * (len(some) // width))
                self.connection.execute(f"INSERT INTO {relation.sql} VALUES {rows}", some)

    def drop(self, relations: Sequence[Relation]) -> None:
        # Dropping deletes the rows first, which tables that refer to one another would refuse.
        self.connection.execute("PRAGMA defer_foreign_keys = ON")
        super().drop(relations)
        self.connection.execute("PRAGMA defer_foreign_keys = OFF")

    def literals(self, cells: pl.Series) -> list[str]:
        return super().literals(_storable(cells) if cells.dtype.is_temporal() else cells)

    def _batches(self, query: str, width: int) -> Iterator[list[Sequence[Any]]]:
        cursor = self.connection.execute(query)
        while rows := cursor.fetchmany(batch_rows(width * _OBJECT_SIZE)):
            yield [[row[at] for row in rows] for at in range(width)]

    def _columns(self, table: str) -> list[Any]:
        return self.rows(
            'SELECT name, upper(type), "notnull" FROM pragma_table_xinfo(?) WHERE hidden != 1',
            table,
        )

    def _declared(self, query: str) -> dict[str, str]:
        """The driver gives no types for a query, but a view of it has them. It is not saved."""
        self.connection.execute(f"CREATE TEMP VIEW {_PROBE} AS {query}")
        return {name: kind for name, kind, _ in self._columns(_PROBE)}

    def _names(self, sql: str, of: str) -> Names:
        return (*(name for (name,) in self.rows(sql, of)),)

    def _primary_key(self, table: str) -> Names:
        return self._names("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", table)

    def _links(self, table: str) -> Iterator[tuple[Names, str, Names]]:
        """A key may leave out its targets, and may spell a name in another case."""
        found = self.rows(
            'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) '
            "ORDER BY id DESC, seq",
            table,
        )
        tables = {name.lower(): name for name in self.relations()}
        for (_, parent), rows in groupby(found, lambda row: row[:2]):
            _, _, own, targets = zip(*rows, strict=True)
            names = {name.lower(): name for name, *_ in self._columns(parent)}
            named = (*(names.get(each.lower(), each) for each in targets if each),)
            yield own, tables.get(parent.lower(), parent), named or self._primary_key(parent)


def _kind(declared: str) -> str:
    return next((kind for words, kind in _KINDS.items() if re.search(words, declared)), "any")


def _is_wide(declared: str) -> bool:
    """Every integer type has 64 bits, whatever it is called."""
    return _kind(declared) == "integer" or is_wide(declared)


def _classes(name: str, cells: Sequence[Any]) -> set[type]:
    classes = {*map(type, cells)} - {type(None)}
    if bytes in classes:
        raise InputError(
            f"The column {name!r} holds binary data, which is not text, a number or a date. "
            "Leave it out with a query or, in a whole database, with --ignore TABLE.COL."
        )
    return classes


def _texts(name: str, cells: Sequence[Any], declared: str) -> pl.Series:
    classes = _classes(name, cells)
    if len(classes) > 1:
        cells = [cell if cell is None or type(cell) is str else spell(cell) for cell in cells]
    stored = pl.Series(cells, dtype=_STORED[classes.pop()] if len(classes) == 1 else pl.String)
    texts = stored if stored.dtype == pl.String else as_text(stored)
    if _MOMENTS.get(declared) == pl.Datetime:
        return texts.str.strip_suffix(" 00:00:00")
    return texts.replace(_TRUTHS) if _kind(declared) == "boolean" else texts


def _column(name: str, cells: Sequence[Any], declared: str, dtype: pl.DataType) -> pl.Series:
    if dtype.is_numeric():
        return pl.Series(cells, dtype=dtype)
    return _parsed(_texts(name, cells, declared), dtype)


def _parsed(texts: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype == pl.Boolean:
        return texts.replace_strict({"true": True, "false": False}, default=None).cast(dtype)
    if isinstance(dtype, pl.Datetime):
        form = "%Y-%m-%dT%H:%M:%S%.fZ" if dtype.time_zone else "%Y-%m-%d %H:%M:%S%.f"
        full = texts.str.replace(r"^(.{10})$", "${1} 00:00:00")
        moments = full.str.to_datetime(form, time_unit="us", strict=False)
        return moments.dt.replace_time_zone(dtype.time_zone)
    if dtype == pl.Date:
        return texts.str.to_date("%Y-%m-%d", strict=False)
    return texts.str.to_time("%H:%M:%S%.f", strict=False) if dtype == pl.Time else texts


def _types_of(name: str, cells: Sequence[Any], declared: str) -> set[pl.DataType]:
    """The declared type, if it would change no cell's text; else those that the cells have."""
    classes = _classes(name, cells)
    wanted = pl.Boolean() if _kind(declared) == "boolean" else _MOMENTS.get(declared)
    if wanted is not None:
        texts = _texts(name, cells, declared)
        is_exact = as_text(_parsed(texts, wanted)).equals(as_text(texts))
        return {wanted if is_exact else pl.String()}
    found = {_STORED[each] for each in classes}
    if int in classes and any(type(each) is int and abs(each) > _LARGEST_EXACT for each in cells):
        found.add(pl.Int128())
    return found


def _shared_type(found: set[pl.DataType]) -> pl.DataType:
    """Int128 stands for whole numbers that a float would round."""
    if found == {pl.Int64(), pl.Int128()}:
        return pl.Int64()
    if found == {pl.Int64(), pl.Float64()}:
        return pl.Float64()
    return found.pop() if len(found) == 1 else pl.String()


def _storable(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Float32:
        return as_text(cells).cast(pl.Float64)
    if cells.dtype == pl.Datetime("us"):
        # With a time even at midnight, texts compare as the moments do.
        return as_text(cells).str.replace(r"^(.{10})$", "${1} 00:00:00")
    is_spelt = cells.dtype.is_temporal() or cells.dtype in (pl.Decimal, pl.UInt64)
    return as_text(cells) if is_spelt else cells
