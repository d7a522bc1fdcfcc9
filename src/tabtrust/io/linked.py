"""Whole databases, in and out. Every job on linked tables reads and writes them through here."""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from tabtrust.addresses import DESCRIPTOR, Address, address_of, input_address
from tabtrust.errors import InputError, did_you_mean, require_column
from tabtrust.files import FilePath, Writers, check_outputs, digest_of
from tabtrust.io.catalogue import Catalogue, CatalogueColumn, CatalogueTable, chosen_table, links_of
from tabtrust.io.cataloguing import catalogue as read_catalogue
from tabtrust.io.compression import suffix_of
from tabtrust.io.conforming import Loosened
from tabtrust.io.data_package import Resource, resources_of
from tabtrust.io.database_writing import tables_writer
from tabtrust.io.databases.writing import check_destination
from tabtrust.io.layout import Layout
from tabtrust.io.package_writing import check_package, package_writers
from tabtrust.io.reading import TABLE_SUFFIXES, digest_of_table, open_table
from tabtrust.io.source import Source
from tabtrust.io.spark import OnSpark
from tabtrust.io.writing import Batches

_Opener = Callable[[str, Sequence[str]], Source]
_OUTPUTS = "Name a .sqlite or .duckdb file, a postgresql:// URL or a folder."


@dataclass(frozen=True)
class OpenDatabase:
    """Tables that are open but not read. `formats` has each one's path in its package, if any."""

    catalogue: Catalogue
    _open: _Opener = field(repr=False)
    formats: Mapping[str, str] = field(default_factory=dict)

    def source(self, name: str, needed: Sequence[str] = ()) -> Source:
        """One of the tables, with the catalogue as its schema. `needed` is `open_table`'s."""
        schema = self.catalogue.tables[name].schema
        return replace(self._open(name, needed), declared=schema)


class LinkedFrames(dict[str, Any]):
    """Tables in memory by their names, with the `catalogue` that has their keys."""

    def __init__(self, frames: Mapping[str, Any], catalogue: Catalogue) -> None:
        super().__init__(frames)
        self.catalogue = catalogue


def is_whole_database(data: Any) -> bool:
    """Whether it is a database or a Data Package with no #table, or frames by their names."""
    if isinstance(data, Mapping):
        return bool(data) and all(hasattr(type(each), "columns") for each in data.values())
    address = input_address(data)
    return address is not None and not address.part


def is_one_table(data: Any, person: str | None) -> bool:
    """A database's only table is read as a file would be, unless `person` is no column of it."""
    if isinstance(data, Mapping) or not is_whole_database(data):
        return not is_whole_database(data)
    tables = [*read_catalogue(data).tables.values()]
    if len(tables) != 1:
        return False
    # A package need not declare every column, so a mistyped one is left to the table's reader.
    return person != tables[0].name or person in tables[0].names


def names_a_table(data: Any, person: str | None) -> bool:
    """Whether a job is to work on linked tables, with `person` as the table of people.

    With no `person` it is not, and `open_table` then asks which of several tables is meant.
    """
    if person is None and isinstance(data, Mapping) and is_whole_database(data):
        raise InputError("These are several tables. Name the table of people with --person.")
    return person is not None and not is_one_table(data, person)


def open_tables(
    data: Any,
    layout: Layout | None = None,
    *,
    schema: FilePath | Mapping[str, Any] | None = None,
    peek: bool = False,
    keep_types: bool = False,
) -> OpenDatabase:
    """Read the catalogue, and the headers of any files. `peek` and `keep_types` are `open_table`'s.

    `schema` is a Data Package's descriptor. A field of it replaces the catalogue's of that name,
    and so do its "primaryKey", "uniqueKeys", "foreignKeys", "rules" and "missingValues".
    """
    if not is_whole_database(data):
        raise InputError(
            "This is one table, where a whole database is needed. Give a .sqlite or .duckdb file, "
            "a postgresql:// URL or a datapackage.json, with no #table."
        )
    address, formats = input_address(data), dict[str, str]()
    opener = partial(_open, data, layout, peek, keep_types)
    if address is None:
        known = data.catalogue.tables if isinstance(data, LinkedFrames) else {}
        tables = {
            _named(name): _completed(known.get(name, CatalogueTable(name, ())), opener(name, ()))
            for name in data
        }
    elif address.store == "Data Package":
        tables, formats = _package_tables(Path(address.place), opener)
    else:
        tables = {**read_catalogue(address).tables}
    if address and not tables:
        chosen_table(address.place, "", [])
    for name, resource in _declared(schema, [*tables]).items():
        tables[name] = _overridden(tables[name], resource, [*tables])
    catalogue = Catalogue({name: _with_required_keys(table) for name, table in tables.items()})
    catalogue.check_keys()
    return OpenDatabase(catalogue, opener, formats)


def wanted_columns(table: CatalogueTable, ignored: Collection[str]) -> list[str]:
    """Those that are not `ignored` as TABLE.COL. The others may be of a type that is never read."""
    return [name for name in table.names if f"{table.name}.{name}" not in ignored]


def digest_of_tables(data: FilePath, layout: Layout | None, ignored: Collection[str]) -> str:
    """The SHA-256 of a whole database's stored tables, but for what is `ignored` in it."""
    address, digest = input_address(data), hashlib.sha256()
    assert address is not None
    if address.store == "Data Package":
        digest.update(digest_of(Path(address.place)).encode())
    for name, table in open_tables(address, layout, peek=True).catalogue.tables.items():
        if not table.is_view and name not in ignored:
            own = digest_of_table(replace(address, part=name), wanted_columns(table, ignored))
            digest.update(json.dumps([name, own]).encode())
    return digest.hexdigest()


def _named(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"A table cannot be named {name!r}. Give each a text as its name.")
    return name


def _open(
    data: Any, layout: Layout | None, peek: bool, keep_types: bool, name: str, needed: Sequence[str]
) -> Source:
    address = input_address(data)
    table = data[name] if address is None else replace(address, part=name)
    table = OnSpark(table, data.spark) if isinstance(data, OnSpark) else table
    return open_table(table, layout, peek=peek, keep_types=keep_types, needed=needed)


def _package_tables(
    descriptor: Path, opener: _Opener
) -> tuple[dict[str, CatalogueTable], dict[str, str]]:
    tables, formats = {}, {}
    for name, resource in resources_of(descriptor).items():
        if not resource.is_table(TABLE_SUFFIXES):
            continue
        tables[name] = table = resource.table()
        try:
            source = opener(name, ())
        except InputError:
            # The job may be told to ignore this table. If not, opening it fails again.
            if table.columns:
                continue
            raise
        tables[name] = _completed(table, source)
        formats[name] = resource.path.relative_to(descriptor.parent).as_posix()
    return tables, formats


def _completed(table: CatalogueTable, source: Source) -> CatalogueTable:
    """With the columns that the header names, in its order."""
    declared = {column.name: column for column in table.columns}
    if (source.schema(None) or {}).get("fieldsMatch") not in ("superset", "partial"):
        for name in declared:
            require_column(name, source.names, f"The schema of {table.name!r}")
    columns = (*(declared.get(name, CatalogueColumn(name, "")) for name in source.names),)
    table = table.without(absent) if (absent := declared.keys() - {*source.names}) else table
    return replace(table, columns=columns, delimiter=source.delimiter)


def _declared(
    schema: FilePath | Mapping[str, Any] | None, tables: Sequence[str]
) -> dict[str, Resource]:
    if schema is None:
        return {}
    if isinstance(schema, str | os.PathLike):
        resources = resources_of(Path(input_address(schema) or schema))
    else:
        try:
            # The catalogue goes into a model file, as JSON.
            resources = resources_of(Path("the schema"), json.loads(json.dumps(schema)))
        except TypeError:
            raise InputError("The schema holds more than JSON can. Give dates as text.") from None
    for name in resources:
        _require_table(name, tables)
    return resources


def _require_table(name: str, tables: Sequence[str]) -> None:
    if name not in tables:
        advice = did_you_mean(name, tables) or "Correct it, or take it out."
        raise InputError(f"The schema names the table {name!r}, which the data lacks. {advice}")


def _overridden(table: CatalogueTable, resource: Resource, tables: Sequence[str]) -> CatalogueTable:
    own, said = resource.table(), resource.schema() or {}
    columns = {column.name: column for column in table.columns}
    for column in own.columns:
        require_column(column.name, table.names, f"The schema of {table.name!r}")
        old, limits = columns[column.name], (column.given or {}).get("constraints", {})
        # How the database stores the column still holds, unless the field says otherwise.
        if table.dialect and column.type in ("any", old.type):
            column = replace(column, declared=old.declared, type=old.type, wide=old.wide)
        columns[column.name] = replace(column, required=bool(limits.get("required", old.required)))
    for key in own.foreign_keys:
        _require_table(key.table, tables)
    unique = (*(() if "uniqueKeys" in said else table.unique_keys), *own.unique_keys)
    return replace(
        table,
        columns=(*columns.values(),),
        primary_key=(own if "primaryKey" in said else table).primary_key,
        unique_keys=(*dict.fromkeys(unique),),
        foreign_keys=(own if "foreignKeys" in said else table).foreign_keys,
        rules=(own if "rules" in said else table).rules,
        missing_values=(own if "missingValues" in said else table).missing_values,
    )


def _with_required_keys(table: CatalogueTable) -> CatalogueTable:
    """Keys and columns may have come from different places."""
    columns = [
        replace(each, required=each.required or each.name in table.primary_key)
        for each in table.columns
    ]
    links = [(key.columns, key.table, key.targets) for key in table.foreign_keys]
    return replace(table, columns=(*columns,), foreign_keys=links_of(columns, links))


def is_database_output(path: FilePath) -> bool:
    """Whether it names a database or a folder, and not one table."""
    address = address_of(path)
    return not address.part if address else suffix_of(Path(path)) not in TABLE_SUFFIXES


def database_output(path: FilePath, replace: bool = False) -> Address:
    """Where linked tables are to be written. That of a folder is its datapackage.json."""
    address = address_of(path)
    if not is_database_output(path):
        raise InputError(f"{address or path} is one table, and there are several. {_OUTPUTS}")
    if address is None:
        folder = os.fspath(path)
        return Address("Data Package", str(Path(folder, DESCRIPTOR)), "", "", replace, folder)
    return address.replacing(replace)


def check_tables_output(
    output: Address, catalogue: Catalogue, formats: Mapping[str, str], protected: Sequence[Path]
) -> None:
    """Refuse an output that could not take these tables, or that is one of the `protected`."""
    if output.store == "Data Package":
        check_package(output, catalogue, formats, protected)
        return
    check_outputs([output], protected)
    check_destination(output, {name: each.names for name, each in catalogue.tables.items()})
    # A server is known by all its names only now that it has been reached.
    check_outputs([output], protected)


def tables_writers(
    output: Address,
    catalogue: Catalogue,
    frames: Mapping[str, Batches],
    formats: Mapping[str, str],
    *,
    confidential: bool = False,
    loosened: Loosened | None = None,
) -> Writers:
    """For `write_together`. Each table's `frames` are asked for once, in the catalogue's order.

    Rows that break a key are refused. So are those that break a NOT NULL, even that of a primary
    key, a list, a bound or an order, unless `loosened` is given: the constraint is then left out,
    and `loosened` gets a sentence that says so. Pass it if privacy has been spent, and put these
    writers before the receipt's.

    `confidential` rows are real ones. A new file of them is for its owner alone, and a package has
    them as they are, under the catalogue's own schema: a private job will take that to be public.
    """
    check_tables_output(output, catalogue, formats, ())
    if output.store == "Data Package":
        return package_writers(output, catalogue, frames, formats, confidential, loosened)
    return {
        output: replace(
            tables_writer(output, catalogue, frames, loosened), confidential=confidential
        )
    }
