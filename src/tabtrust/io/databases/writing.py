"""Writing a table into a database, in a transaction that a job's other tables there share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl

from tabtrust.addresses import Address
from tabtrust.errors import InputError
from tabtrust.files import DatabaseWriter
from tabtrust.io.databases.connecting import connected
from tabtrust.io.databases.database import Database, Relation, quoted, standard_type
from tabtrust.parsing.rows import as_text

_LONGEST_NAME = 63
"""In bytes. PostgreSQL would cut a longer one short."""
_ADVICE = "Nothing was changed. Check your rights there, its disk and the names."


def check_destination(address: Address) -> None:
    """Refuse a table that is there already, or a database that will not take it."""
    if address.url or Path(address.place).exists():
        with connected(address) as database:
            if obstacle := database.obstacle(*_destination(database, address)):
                raise InputError(f"{address} cannot be written. {obstacle}")
    elif address.store == "DuckDB":
        # This shows a missing driver before any work is done.
        with connected(replace(address, place=":memory:"), writable=True):
            pass


def database_writer(
    address: Address, frames: Callable[[], Iterator[pl.DataFrame]]
) -> DatabaseWriter:
    """`frames` yields at least one."""
    return DatabaseWriter(partial(_transaction, address), partial(_fill, address, frames))


@contextmanager
def _transaction(address: Address, draft: Path | None) -> Iterator[Database]:
    with connected(replace(address, place=str(draft or address.place)), writable=True) as database:
        yield database
        with database.explaining(f"{address} could not be written", _ADVICE, has_rows=True):
            database.connection.commit()


def _destination(database: Database, address: Address) -> tuple[Relation, bool]:
    """The table to write, and whether it exists. A name such as a.b is in the schema a, if any."""
    fold = str.lower if database.ignores_case else str
    schemas, (schema, _, table) = database.schemas(), address.part.partition(".")
    if not table or fold(schema) not in map(fold, schemas):
        schema, table = schemas[0], address.part
    _require_short(database, table)
    wanted, relations = Relation(address.part, schema, table), database.relations().values()
    old = next((each for each in relations if fold(each.sql) == fold(wanted.sql)), None)
    if old is None:
        return wanted, False
    if old.is_view:
        raise InputError(f"{address} is a view, which is never replaced. Choose another name.")
    if not address.replace:
        raise InputError(f"{address} exists already. Give --replace, or choose another name.")
    for other in (each for each in relations if each != old and not each.is_view):
        if any(key.table == old.name for key in database.definition(other).foreign_keys):
            raise InputError(
                f"{address} is not replaced, since the table {other.name!r} refers to it. "
                "Choose another name."
            )
    return wanted, True


def _require_short(database: Database, name: str) -> None:
    if database.address.url and len(name.encode(errors="replace")) > _LONGEST_NAME:
        raise InputError(
            f"The name {name!r} has more than the {_LONGEST_NAME} bytes that PostgreSQL keeps. "
            "Shorten it."
        )


def _fill(
    address: Address, frames: Callable[[], Iterator[pl.DataFrame]], database: Database
) -> None:
    relation, exists = _destination(database, address)
    batches = (pl.DataFrame([*map(_storable, frame)]) for frame in frames())
    first, failed = next(batches), f"{address} could not be written"
    for name in first.columns:
        _require_short(database, name)
    columns = (f"{quoted(each.name)} {database.column_type(each.dtype)}" for each in first)
    with database.explaining(failed, _ADVICE):
        if exists:
            database.connection.execute(f"DROP TABLE {relation.sql}")
        database.connection.execute(f"CREATE TABLE {relation.sql} ({', '.join(columns)})")
    for frame in chain([first], batches):
        with database.explaining(failed, _ADVICE, has_rows=True):
            database.insert(relation, frame)


def _storable(cells: pl.Series) -> pl.Series:
    """Databases keep moments to the microsecond."""
    if isinstance(cells.dtype, pl.Datetime):
        cells = cells.dt.cast_time_unit("us")
        return (
            cells.dt.convert_time_zone("UTC") if getattr(cells.dtype, "time_zone", None) else cells
        )
    if standard_type(cells.dtype) != "TEXT":
        return cells
    return as_text(cells) if cells.dtype.is_numeric() else cells.cast(pl.String)
