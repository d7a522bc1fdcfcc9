"""PostgreSQL, whose rows come and go as CSV through COPY."""

import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import polars as pl

from tabtrust.addresses import IDENTITIES, Address
from tabtrust.errors import InputError
from tabtrust.io.catalogue import CatalogueColumn, CatalogueTable, is_wide, links_of
from tabtrust.io.databases.database import Database, Relation, Types, driver, standard_type
from tabtrust.io.frames import require_distinct
from tabtrust.io.source import batch_rows
from tabtrust.parsing.rows import TRAILING_ZEROS

_PATIENCE = 15
"""Seconds to wait for a server, unless the URL says otherwise."""
_MOST_DIGITS = 38
"""Of a decimal in polars."""
# Cells are spelt alike on any server, and each pass has the rows in the same order.
_SETTINGS = (
    "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET extra_float_digits = 3; "
    "SET synchronize_seqscans = off; SET max_parallel_workers_per_gather = 0; "
    "SET standard_conforming_strings = on"
)
_TYPES: dict[str, tuple[pl.DataType, str]] = {
    **dict.fromkeys(("int2", "int4", "int8"), (pl.Int64(), "integer")),
    **dict.fromkeys(("text", "varchar", "bpchar", "uuid"), (pl.String(), "string")),
    "float4": (pl.Float32(), "number"),
    "float8": (pl.Float64(), "number"),
    "numeric": (pl.String(), "number"),
    "bool": (pl.Boolean(), "boolean"),
    "date": (pl.Date(), "date"),
    "timestamp": (pl.Datetime("us"), "datetime"),
    "timestamptz": (pl.Datetime("us", "UTC"), "any"),
    "time": (pl.Time(), "any"),
}
_OTHER = pl.String(), "any"
_REFUSALS = {
    "password": "refused the user or the password. Check both: the password goes in PGPASSWORD, "
    "in ~/.pgpass or in the URL",
    "does not exist": "names a database or a user that the server lacks. Check both names",
    "pg_hba.conf": "does not admit this user from here. Ask the server's administrator",
    "permission denied": "does not admit this user. Ask the server's administrator",
    "SSL": "could not make a secure connection. Check the URL's sslmode and certificates",
}
_UNREACHED = "could not be reached. Check the host and the port, and that the server is running"

_NAME = (
    "CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text "
    "ELSE n.nspname || '.' || c.relname END"
)
_CLASSES = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
_RELATIONS = f"""
    SELECT {_NAME}, n.nspname, c.relname, c.relkind IN ('v', 'm', 'f'), '', c.relispartition
    FROM {_CLASSES}
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
    AND n.nspname !~ '^pg_' AND n.nspname != 'information_schema' ORDER BY 1"""
# A domain is read as the type that it is built on.
_COLUMNS = """
    SELECT a.attnum, a.attname, format_type(b.oid, greatest(a.atttypmod, t.typtypmod)),
        b.typname, a.attnotnull OR t.typnotnull,
        ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = b.oid ORDER BY enumsortorder),
        information_schema._pg_numeric_scale(b.oid, greatest(a.atttypmod, t.typtypmod))
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
    WHERE a.attrelid = %s::regclass AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""
_KEYS = """
    SELECT indisprimary, (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index
    WHERE indrelid = %s::regclass AND indisunique AND indisvalid
    AND indpred IS NULL AND indexprs IS NULL ORDER BY indexrelid"""
_LINKS = f"""
    SELECT k.conkey, {_NAME}, ARRAY(
        SELECT a.attname::text FROM unnest(k.confkey) WITH ORDINALITY AS u(number, place)
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = u.number ORDER BY u.place)
    FROM {_CLASSES} JOIN pg_constraint k ON k.confrelid = c.oid
    WHERE k.conrelid = %s::regclass AND k.contype = 'f' AND k.conparentid = 0 ORDER BY k.oid"""
_CHECKS = """
    SELECT pg_get_expr(conbin, conrelid) FROM pg_constraint
    WHERE conrelid = %s::regclass AND contype = 'c' AND convalidated ORDER BY oid"""
_DOMAIN_CHECKS = """
    SELECT pg_get_expr(k.conbin, 0), a.attname
    FROM pg_attribute a JOIN pg_constraint k ON k.contypid = a.atttypid
    WHERE a.attrelid = %s::regclass AND NOT a.attisdropped AND k.contype = 'c' AND k.convalidated
    ORDER BY a.attnum, k.oid"""
_MAY_DROP = """
    SELECT pg_has_role(relowner, 'USAGE') AND NOT EXISTS (
        SELECT FROM pg_depend WHERE refobjid = c.oid AND classid = 'pg_rewrite'::regclass)
    FROM pg_class c WHERE oid = %s::regclass"""


class PostgreSQL(Database):
    """A source is read in a transaction that the server keeps read-only."""

    dialect = "postgres"
    ignores_case = False

    def __init__(self, address: Address, writable: bool):
        psycopg = driver("psycopg", address)
        self.address, self.failure = address, psycopg.Error
        self.connection = _connection(psycopg, address)
        self.connection.read_only = not writable
        with self.explaining(f"{address.place} could not be used", "Check your rights there."):
            self.connection.execute(_SETTINGS)
            ((server, name),) = self.rows(
                "SELECT system_identifier, current_database() FROM pg_control_system()"
            )
        IDENTITIES[address.place] = f"{server}/{name}"

    def relations(self) -> dict[str, Relation]:
        return {row[0]: Relation(*row) for row in self.rows(_RELATIONS)}

    def schemas(self) -> list[str]:
        found = self.rows(
            "SELECT nspname FROM pg_namespace "
            "ORDER BY nspname = coalesce(current_schema(), 'public') DESC"
        )
        return [name for (name,) in found]

    def definition(self, relation: Relation) -> CatalogueTable:
        from tabtrust.io.databases.checks import of_column, with_checks

        numbered = {
            number: CatalogueColumn(
                name,
                declared,
                "string" if values else _TYPES.get(base, _OTHER)[1],
                required,
                (*values,),
                scale if base == "numeric" else None,
                is_wide(declared),
            )
            for number, name, declared, base, required, values, scale in self.rows(
                _COLUMNS, relation.sql
            )
        }

        def names(numbers: list[int]) -> tuple[str, ...]:
            return (*(numbered[each].name for each in numbers),)

        columns, keys = [*numbered.values()], self.rows(_KEYS, relation.sql)
        links = [(names(own), table, to) for own, table, to in self.rows(_LINKS, relation.sql)]
        checks = [of_column(*row) for row in self.rows(_DOMAIN_CHECKS, relation.sql)]
        checks += [text for (text,) in self.rows(_CHECKS, relation.sql)]
        table = CatalogueTable(
            relation.name,
            (*columns,),
            next((names(key) for is_primary, key in keys if is_primary), ()),
            (*dict.fromkeys(names(key) for is_primary, key in keys if not is_primary),),
            links_of(columns, links),
            relation.is_view,
            dialect=self.dialect,
        )
        return with_checks(table, checks)

    def types(self, query: str) -> Types:
        columns = self._described(query)
        require_distinct([each.name for each in columns])
        return {each.name: self._type(each) for each in columns}

    def frames(self, query: str, types: Types) -> Iterator[pl.DataFrame]:
        header = ",".join(map(str, range(len(types)))).encode() + b"\n"
        # A decimal is spelt by its value, even one that is too wide to be anything but text.
        trimmed = [
            pl.nth(at).str.replace(TRAILING_ZEROS, "${1}")
            for at, column in enumerate(self._described(query))
            if self._type_name(column) == "numeric"
        ]
        with self.connection.cursor().copy(f"COPY ({query}\n) TO STDOUT (FORMAT csv)") as copy:
            lines = map(bytes, copy)
            while block := b"".join(islice(lines, batch_rows(len(types)))):
                texts = pl.read_csv(header + block, infer_schema=False).with_columns(trimmed)
                named = zip(types.items(), texts, strict=True)
                yield pl.DataFrame({name: _parsed(cells, kind) for (name, kind), cells in named})

    def column_type(self, dtype: pl.DataType) -> str:
        return standard_type(dtype)

    def insert(self, relation: Relation, frame: pl.DataFrame) -> None:
        frame.write_csv(text := io.BytesIO(), include_header=False, quote_style="non_numeric")
        with self.connection.cursor().copy(f"COPY {relation.sql} FROM STDIN (FORMAT csv)") as copy:
            copy.write(text.getbuffer())

    def drop(self, relations: Sequence[Relation]) -> None:
        # One statement may drop tables that refer to one another.
        if relations:
            self.connection.execute(f"DROP TABLE {', '.join(each.sql for each in relations)}")

    def obstacle(self, relation: Relation, exists: bool) -> str:
        if not self.rows("SELECT has_schema_privilege(%s, 'CREATE')", relation.schema)[0][0]:
            return "You may not create tables in its schema. Ask the server's administrator."
        if exists and not self.rows(_MAY_DROP, relation.sql)[0][0]:
            return "A view depends on it, or another user owns it. Choose another name."
        return ""

    def _described(self, query: str) -> list[Any]:
        """The server declares a cursor only for a single SELECT, and runs nothing until a fetch."""
        with self.connection.cursor("columns") as cursor:
            return list(cursor.execute(query).description or [])

    def _type_name(self, column: Any) -> str:
        """The driver finds a type by its array's number too."""
        known = self.connection.adapters.types.get(column.type_code)
        return known.name if known and known.oid == column.type_code else ""

    def _type(self, column: Any) -> pl.DataType:
        name = self._type_name(column)
        if name == "numeric" and column.precision:
            fits = 0 <= column.scale <= column.precision <= _MOST_DIGITS
            return pl.Decimal(column.precision, column.scale) if fits else pl.String()
        return _TYPES.get(name, _OTHER)[0]


def _connection(psycopg: Any, address: Address) -> Any:
    """The driver's messages may quote the URL, and its errors hold the password."""
    try:
        settings = {"connect_timeout": _PATIENCE, **psycopg.conninfo.conninfo_to_dict(address.url)}
        return psycopg.connect(**{**settings, "client_encoding": "UTF8"})
    except psycopg.OperationalError as error:
        found = (text for sign, text in _REFUSALS.items() if sign in str(error))
        reason = next(found, _UNREACHED)
    except (psycopg.Error, UnicodeError):
        reason = "is not a valid URL. Check its settings, and write a % in a password as %25"
    raise InputError(f"{address.place} {reason}.")


def _parsed(texts: pl.Series, dtype: pl.DataType) -> pl.Series:
    """A date that no calendar has, such as infinity, is missing, and so is a decimal NaN."""
    if dtype == pl.Boolean:
        return texts == "t"
    if isinstance(dtype, pl.Datetime):
        form = "%Y-%m-%d %H:%M:%S%.f" + "+00" * bool(dtype.time_zone)
        moments = texts.str.to_datetime(form, time_unit="us", strict=False)
        return moments.dt.replace_time_zone(dtype.time_zone)
    if dtype == pl.Date:
        return texts.str.to_date("%Y-%m-%d", strict=False)
    if dtype == pl.Time:
        return texts.str.to_time("%H:%M:%S%.f", strict=False)
    return texts.cast(dtype, strict=False)
