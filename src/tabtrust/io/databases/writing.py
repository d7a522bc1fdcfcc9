"""Writing a table into a database, in a transaction that a job's other tables there share."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl

from tabtrust.addresses import Address
from tabtrust.errors import InputError
from tabtrust.files import DatabaseWriter
from tabtrust.io.databases.connecting import connected
from tabtrust.io.databases.database import IN_MEMORY, Database, Relation, quoted, standard_type
from tabtrust.parsing.rows import as_text

_LONGEST_NAME = 63
"""In bytes. PostgreSQL would cut a longer one short."""
ADVICE = "Nothing was changed. Check your rights there, its disk and the names."


def check_destination(address: Address, tables: Mapping[str, Sequence[str]]) -> None:
    """Refuse `tables`, given with their columns, that are there already or would not be taken."""
    with connected(address) if _exists(address) else _empty(address) as database:
        found, old = destinations(database, address, [*tables])
        for name, relation in found.items():
            require_names(database, tables[name])
            if obstacle := database.obstacle(relation, relation in old):
                raise InputError(f"{replace(address, part=name)} cannot be written. {obstacle}")


def _exists(address: Address) -> bool:
    return bool(address.url) or os.path.exists(address.place)  # noqa: PTH110


def _empty(address: Address) -> AbstractContextManager[Database]:
    """It stands for a file that is yet to be made, and shows a missing driver."""
    return connected(replace(address, place=IN_MEMORY), writable=True)


def database_writer(
    address: Address, frames: Callable[[], Iterator[pl.DataFrame]]
) -> DatabaseWriter:
    """`frames` yields at least one."""
    return DatabaseWriter(partial(transaction, address), partial(_fill, address, frames))


@contextmanager
def transaction(address: Address, draft: Path | None) -> Iterator[Database]:
    """In the `draft` of a new file, if there is one. It is committed if nothing fails."""
    with connected(replace(address, place=str(draft or address.place)), writable=True) as database:
        yield database
        with database.explaining(f"{address} could not be written", ADVICE, has_rows=True):
            database.connection.commit()


def destinations(
    database: Database, address: Address, names: Sequence[str]
) -> tuple[dict[str, Relation], list[Relation]]:
    """The table to write for each name, and those of them to drop first, children before parents.

    A name such as a.b is in the schema a, if there is one.
    """
    fold, schemas = database.folded, database.schemas()
    present = {fold(each.sql): each for each in database.relations().values()}
    found: dict[str, Relation] = {}
    for name in names:
        schema, _, table = name.partition(".")
        if not table or fold(schema) not in map(fold, schemas):
            schema, table = schemas[0], name
        require_names(database, [table])
        wanted, shown = (
            Relation(name, schema, table, False, database.own_name),
            replace(address, part=name),
        )
        found[name] = old = present.get(fold(wanted.sql), wanted)
        if old.is_view:
            raise InputError(f"{shown} is a view, which is never replaced. Choose another name.")
        if old is not wanted and not address.replace:
            raise InputError(f"{shown} exists already. Give --replace, or choose another name.")
    _require_distinct(database, [*found], [each.sql for each in found.values()])
    replaced = {each.name: each for each in found.values() if fold(each.sql) in present}
    return found, _children_first(database, address, replaced)


def _children_first(
    database: Database, address: Address, replaced: Mapping[str, Relation]
) -> list[Relation]:
    """Refuses to take a table from under one that stays."""
    parents = {
        name: {key.table for key in database.definition(each).foreign_keys} - {name}
        for name, each in database.relations().items()
        if replaced and not (each.is_view or each.is_partition)
    }
    for other in sorted(parents.keys() - replaced.keys()):
        for name in sorted(parents[other] & replaced.keys()):
            raise InputError(
                f"{replace(address, part=name)} is not replaced, since the table {other!r} refers "
                "to it. Choose another name."
            )
    waiting, placed = [*replaced], []
    while waiting:
        free = (name for name in waiting if not any(name in parents[each] for each in waiting))
        waiting.remove(name := next(free, waiting[0]))
        placed.append(replaced[name])
    return placed


def require_names(database: Database, names: Sequence[str]) -> None:
    """Refuse names that the database would cut short, or take for the same."""
    for name in names:
        if database.address.url and len(name.encode(errors="replace")) > _LONGEST_NAME:
            raise InputError(
                f"The name {name!r} has more than the {_LONGEST_NAME} bytes that PostgreSQL keeps. "
                "Shorten it."
            )
    _require_distinct(database, names, [*map(quoted, names)])


def _require_distinct(database: Database, names: Sequence[str], spellings: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name, spelt in zip(names, spellings, strict=True):
        if (other := seen.setdefault(database.folded(spelt), name)) != name:
            raise InputError(
                f"{database.address.store} takes the names {other!r} and {name!r} for the same. "
                "Rename one, or write to files."
            )


def _fill(
    address: Address, frames: Callable[[], Iterator[pl.DataFrame]], database: Database
) -> None:
    found, old = destinations(database, address, [address.part])
    batches = (pl.DataFrame([*map(storable, frame)]) for frame in frames())
    relation, first, failed = found[address.part], next(batches), f"{address} could not be written"
    require_names(database, first.columns)
    columns = (f"{quoted(each.name)} {database.column_type(each.dtype)}" for each in first)
    with database.explaining(failed, ADVICE):
        database.drop(old)
        database.connection.execute(f"CREATE TABLE {relation.sql} ({', '.join(columns)})")
    for frame in chain([first], batches):
        with database.explaining(failed, ADVICE, has_rows=True):
            database.insert(relation, frame)


def storable(cells: pl.Series) -> pl.Series:
    """Databases keep moments to the microsecond."""
    if isinstance(cells.dtype, pl.Datetime):
        cells = cells.dt.cast_time_unit("us")
        return (
            cells.dt.convert_time_zone("UTC") if getattr(cells.dtype, "time_zone", None) else cells
        )
    if standard_type(cells.dtype) != "TEXT":
        return cells
    return as_text(cells) if cells.dtype.is_numeric() else cells.cast(pl.String)
