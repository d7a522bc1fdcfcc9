"""DuckDB, whose rows come and go as Arrow."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from tabtrust.addresses import Address
from tabtrust.errors import InputError
from tabtrust.io.catalogue import CatalogueColumn, CatalogueTable, Names, is_wide, links_of
from tabtrust.io.databases.database import Database, Relation, Types, driver, standard_type
from tabtrust.io.frames import require_distinct
from tabtrust.io.source import batch_rows

_KINDS = {
    "U?(TINYINT|SMALLINT|INTEGER|BIGINT)": "integer",
    r"FLOAT|DOUBLE|DECIMAL\([0-9,]+\)": "number",
    "BOOLEAN": "boolean",
    "DATE": "date",
    "TIMESTAMP(_S|_MS|_NS)?": "datetime",
    r"VARCHAR|UUID|ENUM\(.*\)": "string",
}
_ALSO_TYPED = ("TIME", "TIMESTAMP WITH TIME ZONE")
_OF_TABLE = "WHERE database_name = current_database() AND schema_name = ? AND table_name = ?"


class DuckDB(Database):
    """It may open no other file, and fetch no extension, whatever a view or a query asks for."""

    dialect = "duckdb"

    def __init__(self, address: Address, writable: bool):
        self._duckdb = driver("duckdb", address)
        driver("pyarrow", address)
        self.address, self.failure = address, self._duckdb.Error
        with self.explaining(
            f"{address.place} could not be opened as a DuckDB database",
            "Check the file, and close any other connection to it.",
        ):
            settings = {"enable_external_access": False, "autoinstall_known_extensions": False}
            self.connection = self._duckdb.connect(address.place, not writable, settings)
            self.connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'; BEGIN")
            # Without it, a schema that is named as the file is would be ambiguous.
            ((self.own_name,),) = self.rows("SELECT current_database()")

    def relations(self) -> dict[str, Relation]:
        found = self.rows(
            "SELECT table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables "
            "WHERE table_catalog = current_database() ORDER BY ALL"
        )
        relations = (
            Relation(_name(schema, table), schema, table, view, self.own_name)
            for schema, table, view in found
        )
        return {each.name: each for each in relations}

    def schemas(self) -> list[str]:
        found = self.rows(
            "SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()"
        )
        return ["main", *(name for (name,) in found)]

    def definition(self, relation: Relation) -> CatalogueTable:
        from tabtrust.io.databases.checks import with_checks

        which = relation.schema, relation.table
        columns = [
            CatalogueColumn(
                name, kind, _kind(kind), not nullable, _enum_values(kind), scale, is_wide(kind)
            )
            for name, kind, nullable, scale in self.rows(
                "SELECT column_name, data_type, is_nullable, "
                "if(data_type LIKE 'DECIMAL%', numeric_scale, NULL) "
                f"FROM duckdb_columns() {_OF_TABLE} ORDER BY column_index",
                *which,
            )
        ]
        constraints = self.rows(
            "SELECT constraint_type, constraint_column_names, expression, referenced_table, "
            f"referenced_column_names FROM duckdb_constraints() {_OF_TABLE} "
            "ORDER BY constraint_index",
            *which,
        )

        def of_kind(kind: str) -> list[Any]:
            return [rest for own, *rest in constraints if own == kind]

        tables = {name.lower(): each for name, each in self.relations().items()}
        links = [
            (self._spelt(relation, own), parent.name, self._spelt(parent, targets))
            for own, _, name, targets in of_kind("FOREIGN KEY")
            for parent in [tables[_name(relation.schema, name).lower()]]
        ]
        unique = [*(own for own, *_ in of_kind("UNIQUE")), *self._unique_indexes(relation)]
        table = CatalogueTable(
            relation.name,
            (*columns,),
            self._spelt(relation, [name for own, *_ in of_kind("PRIMARY KEY") for name in own]),
            (*dict.fromkeys(self._spelt(relation, own) for own in unique),),
            links_of(columns, links),
            relation.is_view,
            dialect=self.dialect,
        )
        return with_checks(table, (text for _, text, *_ in of_kind("CHECK")))

    def types(self, query: str) -> Types:
        result = self._result(query)
        require_distinct(names := self.connection.sql(query).columns)
        return dict(zip(names, result.limit(0).pl().dtypes, strict=True))

    def frames(self, query: str, types: Types) -> Iterator[pl.DataFrame]:
        for batch in self._result(query).to_arrow_reader(batch_rows(len(types))):
            yield pl.DataFrame(dict(zip(types, pl.DataFrame(batch), strict=True)))

    def column_type(self, dtype: pl.DataType) -> str:
        return standard_type(dtype)

    def insert(self, relation: Relation, frame: pl.DataFrame) -> None:
        numbered = pl.DataFrame({f"c{at}": cells for at, cells in enumerate(frame)})
        self.connection.register("batch", numbered.to_arrow())
        self.connection.execute(f"INSERT INTO {relation.sql} SELECT * FROM temp.batch")
        self.connection.unregister("batch")

    def _unique_indexes(self, relation: Relation) -> Iterator[list[str]]:
        """Those on plain columns. DuckDB keeps their names only as SQL."""
        from tabtrust.io.databases.checks import indexed_columns

        found = self.rows(
            f"SELECT sql FROM duckdb_indexes() {_OF_TABLE} AND is_unique ORDER BY index_name",
            relation.schema,
            relation.table,
        )
        return filter(None, (indexed_columns(statement) for (statement,) in found))

    def _spelt(self, relation: Relation, names: list[str]) -> Names:
        """A key may spell a column's name in another case than its table does."""
        found = self.rows(
            f"SELECT column_name FROM duckdb_columns() {_OF_TABLE}", relation.schema, relation.table
        )
        own = {name.lower(): name for (name,) in found}
        return (*(own.get(name.lower(), name) for name in names),)

    def _result(self, query: str) -> Any:
        """With any type that is no number, date or boolean as its text. It has not yet run."""
        kinds = [each.type for each in self.connection.extract_statements(query)]
        if kinds != [self._duckdb.StatementType.SELECT]:
            raise InputError("The query must be a single SELECT statement. Remove the rest.")
        result = self.connection.sql(query)
        columns = (
            f"#{at}{'::VARCHAR' * (_kind(kind) in ('string', 'any') and kind not in _ALSO_TYPED)}"
            f" AS c{at}"
            for at, kind in enumerate(map(str, result.types), 1)
        )
        return result.project(", ".join(columns))


def _name(schema: str, table: str) -> str:
    return table if schema == "main" else f"{schema}.{table}"


def _kind(declared: str) -> str:
    found = (kind for form, kind in _KINDS.items() if re.fullmatch(form, declared, re.DOTALL))
    return next(found, "any")


def _enum_values(declared: str) -> tuple[str, ...]:
    texts = re.findall(r"'((?:[^']|'')*)'", declared) if _kind(declared) == "string" else []
    return (*(text.replace("''", "'") for text in texts),)
