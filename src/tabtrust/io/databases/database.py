"""What each kind of database must provide."""

import string
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar

import polars as pl

from tabtrust.addresses import Address
from tabtrust.errors import InputError
from tabtrust.io.catalogue import CatalogueTable

Types = dict[str, pl.DataType]
IN_MEMORY = ":memory:"
"""The place of an empty database with no file."""
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


@dataclass(frozen=True)
class Relation:
    """A table or a view. Its `name` has the schema only if that is needed to find it.

    `database` is the name that the database has in its own SQL, where that is needed too.
    """

    name: str
    schema: str
    table: str
    is_view: bool = False
    database: str = ""
    is_partition: bool = False

    @property
    def sql(self) -> str:
        """Its full name, quoted."""
        above = f"{quoted(self.database)}." if self.database else ""
        return f"{above}{quoted(self.schema)}.{quoted(self.table)}"


class Database(ABC):
    """An open connection, in a transaction that only `commit` keeps.

    `dialect` is sqlglot's name for its SQL, and `failure` the base of its driver's errors.
    `own_name` is the `database` of its relations.
    """

    dialect: ClassVar[str]
    ignores_case: ClassVar[bool] = True
    own_name = ""
    address: Address
    connection: Any
    failure: type[Exception]

    @abstractmethod
    def __init__(self, address: Address, writable: bool): ...

    @abstractmethod
    def relations(self) -> dict[str, Relation]:
        """The user's tables and views, by name."""

    @abstractmethod
    def schemas(self) -> list[str]:
        """The default one comes first."""

    @abstractmethod
    def definition(self, relation: Relation) -> CatalogueTable:
        """From the declarations alone: no row, statistic or sequence is read."""

    @abstractmethod
    def types(self, query: str) -> Types:
        """The columns of a `query`. No row is read."""

    def narrowed(self, query: str, types: Types) -> Types:
        """The `types` that the rows allow, where they say more than the declared ones."""
        return types

    @abstractmethod
    def frames(self, query: str, types: Types) -> Iterator[pl.DataFrame]:
        """The rows in batches."""

    @abstractmethod
    def column_type(self, dtype: pl.DataType) -> str:
        """The type that holds every such value."""

    @abstractmethod
    def insert(self, relation: Relation, frame: pl.DataFrame) -> None:
        """Add rows to a table that has the frame's columns."""

    def drop(self, relations: Sequence[Relation]) -> None:
        """Remove tables, each of which comes before those that it refers to."""
        for relation in relations:
            self.connection.execute(f"DROP TABLE {relation.sql}")

    def literals(self, cells: pl.Series) -> list[str]:
        """Values as SQL, since a CHECK takes no parameters. None is missing or infinite."""
        texts = cells.cast(pl.String).to_list()
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            return texts
        return ["'" + text.replace("'", "''") + "'" for text in texts]

    def obstacle(self, relation: Relation, exists: bool) -> str:
        """Why such a table could not be created or replaced, if that can be told beforehand."""
        return ""

    def folded(self, name: str) -> str:
        """As names are compared. Case is ignored only from A to Z, if at all."""
        return name.translate(_ASCII_LOWER) if self.ignores_case else name

    def rows(self, sql: str, *values: object) -> list[Any]:
        """The answer to a question about the catalogue."""
        return list(self.connection.execute(sql, values or ()).fetchall())

    @contextmanager
    def explaining(self, what: str, advice: str, *, has_rows: bool = False) -> Iterator[None]:
        """The driver's own reason is shown unless the step `has_rows`, as it may quote a cell."""
        try:
            yield
        except (self.failure, OSError, UnicodeError, pl.exceptions.PolarsError) as error:
            reason = type(error).__name__ if has_rows else str(error).partition("\n")[0]
            raise InputError(f"{what} ({reason.rstrip('.')}). {advice}") from None


def quoted(name: str) -> str:
    """A name as an SQL identifier, which is the same in all three databases."""
    if "\0" in name:
        raise InputError(f"The name {name!r} has a character that SQL does not allow. Rename it.")
    return '"' + name.replace('"', '""') + '"'


def driver(module: str, address: Address) -> Any:
    """A library of the extra `databases`."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"{address.store} needs the library {module}, which is not installed. Run "
            '`pip install ".[databases]"` in the folder that tabtrust was installed from.'
        ) from None


def standard_type(dtype: pl.DataType) -> str:
    """The SQL type that PostgreSQL and DuckDB both have for such values."""
    if isinstance(dtype, pl.Decimal):
        return f"NUMERIC({dtype.precision}, {dtype.scale})"
    if isinstance(dtype, pl.Datetime):
        return "TIMESTAMPTZ" if dtype.time_zone else "TIMESTAMP"
    if dtype == pl.UInt64:
        return "NUMERIC(20, 0)"
    if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
        return "BIGINT"
    return _STANDARD_TYPES.get(dtype.base_type(), "TEXT")


_STANDARD_TYPES: dict[Any, str] = {
    pl.Boolean: "BOOLEAN",
    pl.Float32: "REAL",
    pl.Float64: "DOUBLE PRECISION",
    pl.Date: "DATE",
    pl.Time: "TIME",
}
