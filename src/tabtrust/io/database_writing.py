"""Writing linked tables into a database, with their keys and constraints, in one transaction."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from tabtrust.addresses import Address
from tabtrust.errors import InputError
from tabtrust.files import DatabaseWriter
from tabtrust.io.catalogue import Catalogue, ForeignKey, Names
from tabtrust.io.conforming import Loosened, OutputColumn, OutputTable, conformed
from tabtrust.io.databases.database import Database, Relation, quoted
from tabtrust.io.databases.writing import ADVICE, destinations, transaction
from tabtrust.io.writing import Batches

_SIGNS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}
_BREACHES = {
    "foreign key": "refer to a row that is not there",
    "unique": "repeat a key that must be unique",
    "duplicate key": "repeat a key that must be unique",
}
"""By a sign in the message of any of the three databases."""


def tables_writer(
    address: Address, catalogue: Catalogue, frames: Mapping[str, Batches], loosened: Loosened | None
) -> DatabaseWriter:
    """The catalogue has parents before their children."""

    def fill(database: Database) -> None:
        tables = conformed(catalogue, frames, database.dialect, loosened)
        relations, old = destinations(database, address, [*tables])
        with database.explaining(f"{address} could not be written", ADVICE):
            database.drop(old)
        _Loading(database, address, tables, relations, loosened).run()

    return DatabaseWriter(partial(transaction, address), fill)


@dataclass(frozen=True)
class _Loading:
    database: Database
    address: Address
    tables: Mapping[str, OutputTable]
    relations: Mapping[str, Relation]
    loosened: Loosened | None

    def run(self) -> None:
        database, later = self.database, list[tuple[str, str]]()
        for name, table in self.tables.items():
            parts = [*map(self._column, table.columns.values()), *self._constraints(name)]
            for key in table.table.foreign_keys:
                if not self._looks_ahead(name, key):
                    parts += self._link(name, key)
                elif database.dialect == "sqlite":
                    parts += [
                        f"{each} DEFERRABLE INITIALLY DEFERRED" for each in self._link(name, key)
                    ]
                else:
                    later += [(name, each) for each in self._link(name, key)]
            with database.explaining(
                f"The table {name!r} could not be made in {self.address}", ADVICE
            ):
                body = ",\n    ".join(parts)
                database.connection.execute(
                    f"CREATE TABLE {self.relations[name].sql} (\n    {body}\n)"
                )
        for name, table in self.tables.items():
            for frame in table.frames():
                with self._explaining(name):
                    database.insert(self.relations[name], frame)
        for name, link in later:
            with self._explaining(name):
                database.connection.execute(f"ALTER TABLE {self.relations[name].sql} ADD {link}")

    def _column(self, own: OutputColumn) -> str:
        column, name = own.column, quoted(own.column.name)
        words = [name, own.type.sql or self.database.column_type(own.type.dtype)]
        words += ["NOT NULL"] * column.required
        if column.values:
            listed = ", ".join(self.database.literals(own.typed(column.values)))
            words.append(f"CHECK ({name} IN ({listed}))")
        for key, end in column.bounds.items():
            (literal,) = self.database.literals(own.typed([end]))
            words.append(f"CHECK ({name} {_SIGNS[key]} {literal})")
        return " ".join(words)

    def _constraints(self, name: str) -> Iterator[str]:
        table = self.tables[name]
        for key in self._keys(name):
            yield f"{'PRIMARY KEY' if key == table.table.primary_key else 'UNIQUE'} {_listed(key)}"
        for low, high in table.orders:
            # SQLite compares a date and a time as texts, so a day would come before its midnight.
            dtypes = [table.columns[each].type.dtype for each in (low, high)]
            if self.database.dialect != "sqlite" or dtypes[0].is_numeric() or len({*dtypes}) == 1:
                yield f"CHECK ({quoted(low)} <= {quoted(high)})"
            else:
                yield f"CHECK (julianday({quoted(low)}) <= julianday({quoted(high)}))"

    def _keys(self, name: str) -> list[Names]:
        """SQL wants the target of a foreign key declared unique, though a package does not."""
        table = self.tables[name].table
        links = (key for each in self.tables.values() for key in each.table.foreign_keys)
        targets = (key.targets for key in links if key.table == name)
        keys: dict[frozenset[str], Names] = {}
        for key in filter(None, (table.primary_key, *table.unique_keys, *targets)):
            keys.setdefault(frozenset(key), key)
        return [*keys.values()]

    def _looks_ahead(self, name: str, key: ForeignKey) -> bool:
        """Whether the rows that it refers to may be yet to come."""
        order = [*self.tables]
        return order.index(key.table) >= order.index(name)

    def _link(self, name: str, key: ForeignKey) -> list[str]:
        """Its SQL, unless the database cannot have it."""
        own, parent = self.relations[name], self.relations[key.table]
        is_apart = self.database.folded(own.schema) != self.database.folded(parent.schema)
        if self.database.dialect == "duckdb" and (is_apart or self._looks_ahead(name, key)):
            if self.loosened:
                self.loosened(
                    f"{name!r} is written without its foreign key to {key.table!r}. DuckDB cannot "
                    "load one that runs in a cycle, or across schemas."
                )
            return []
        # DuckDB wants the columns in the order of the parent's key, and SQLite no schema.
        targets = next(each for each in self._keys(key.table) if {*each} == {*key.targets})
        columns = [key.columns[key.targets.index(each)] for each in targets]
        table = quoted(parent.table) if self.database.dialect == "sqlite" else parent.sql
        return [f"FOREIGN KEY {_listed(columns)} REFERENCES {table} {_listed(targets)}"]

    @contextmanager
    def _explaining(self, name: str) -> Iterator[None]:
        """The database's own message may quote a cell, so it is only searched."""
        failed = f"The table {name!r} could not be written to {self.address}"
        with self.database.explaining(failed, ADVICE, has_rows=True):
            try:
                yield
            except self.database.failure as error:
                said = str(error).lower()
                found = sorted(
                    (said.find(sign), text) for sign, text in _BREACHES.items() if sign in said
                )
                if not found:
                    raise
                raise InputError(
                    f"{failed}, since some of its rows {found[0][1]}. Nothing was changed. Correct "
                    "the rows, or declare the keys in a --schema."
                ) from None


def _listed(names: Sequence[str]) -> str:
    return f"({', '.join(map(quoted, names))})"
