"""Writing linked tables as a Frictionless Data Package: a file for each, and their descriptor."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl

from tabtrust.addresses import Address, address_of
from tabtrust.errors import InputError
from tabtrust.files import Confidential, Writers, check_outputs, text_writer
from tabtrust.io.catalogue import Catalogue, CatalogueTable, Value
from tabtrust.io.compression import is_gzipped, suffix_of
from tabtrust.io.conforming import Loosened, OutputColumn, OutputTable, conformed, with_keys_inside
from tabtrust.io.data_package import is_inside, missing_texts
from tabtrust.io.reading import TEXT_SUFFIXES
from tabtrust.io.writing import Batches, delimiter_for, is_writable, table_writer

_PROFILE = "https://datapackage.org/profiles/2.0/datapackage.json"
_LONGEST_STEM = 60
"""In characters, of up to four bytes each. Most disks allow a name 255 bytes."""
_DEVICES = re.compile(r"(?i)con|prn|aux|nul|(com|lpt)[0-9]")
"""Windows has no files of these names."""
_SPELLING = (
    *("format", "decimalChar", "groupChar", "bareNumber", "prefix", "suffix"),
    *("trueValues", "falseValues"),
)
_OF_ANY_TYPE = ("name", "title", "description", "missingValues", "identifier")
_TEXT_LIMITS = ("pattern", "minLength", "maxLength")
_KINDS: dict[Any, str] = {
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Datetime: "datetime",
    pl.Time: "time",
}


def check_package(
    output: Address, catalogue: Catalogue, formats: Mapping[str, str], protected: Sequence[Path]
) -> None:
    """Refuse files that are there already, or that a link would put outside the folder."""
    folder = Path(output.place).parent
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} is a file, where a folder is needed. Choose another name.")
    paths = [folder / each for each in _paths(catalogue, formats).values()]
    check_outputs([output, *paths], protected)
    for path in (Path(output.place), *paths):
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
            raise InputError(f"{path} is a link that leads out of {folder}. Choose another folder.")
        if path.exists() and not output.replace:
            raise InputError(f"{path} exists already. Give --replace, or choose another folder.")


def package_writers(
    output: Address,
    catalogue: Catalogue,
    frames: Mapping[str, Batches],
    formats: Mapping[str, str],
    confidential: bool,
    loosened: Loosened | None,
) -> Writers:
    """The descriptor comes last, so that a package is never seen before its files are there."""
    folder, paths = Path(output.place).parent, _paths(catalogue, formats)
    as_text = {name for name, path in paths.items() if suffix_of(path) in TEXT_SUFFIXES}

    @cache
    def tables() -> dict[str, OutputTable]:
        return conformed(catalogue, frames, "", loosened, as_text)

    def batches_of(name: str) -> Batches:
        if confidential:
            return lambda as_text: _declared_columns(frames[name](as_text), catalogue.tables[name])
        return lambda _: tables()[name].frames()

    def schema_of(table: CatalogueTable) -> dict[str, Any]:
        if confidential:
            return with_keys_inside(table, catalogue).schema()
        output = tables()[table.name]
        fields = [_field(each, output) for each in output.columns.values()]
        return output.table.schema() | {"fields": fields}

    def describe(draft: Path) -> None:
        resources = [
            _resource(table, schema_of(table), paths[name])
            for name, table in catalogue.tables.items()
        ]
        document = {"$schema": _PROFILE, "resources": resources}
        text_writer(json.dumps(document, indent=2, ensure_ascii=False) + "\n")(draft)

    writers: dict[Any, Any] = {
        folder / path: table_writer(
            folder / path,
            batches_of(name),
            catalogue.tables[name].delimiter,
            confidential=confidential,
        )
        for name, path in paths.items()
    }
    return writers | {output: Confidential(describe) if confidential else describe}


def _paths(catalogue: Catalogue, formats: Mapping[str, str]) -> dict[str, Path]:
    """Within the folder. Names and `formats` may come from a stranger's model file."""
    paths: dict[str, Path] = {}
    for name in catalogue.tables:
        given = formats.get(name, "")
        path = Path(PurePosixPath(given))
        if not (is_inside(given) and is_writable(path)) or address_of(given):
            stem = re.sub(r"[^\w-]", "_", name)[:_LONGEST_STEM].lstrip("-")
            path = Path(f"{stem}{'_' * (not stem or bool(_DEVICES.fullmatch(stem)))}.parquet")
        # Two tables may be sheets of one workbook, and some disks ignore case.
        taken, wanted, number = {str(each).casefold() for each in paths.values()}, path, 1
        suffix = "".join(path.suffixes[-1 - is_gzipped(path) :])
        while str(path).casefold() in taken:
            number += 1
            path = wanted.with_name(f"{wanted.name.removesuffix(suffix)}_{number}{suffix}")
        paths[name] = path
    return paths


def _declared_columns(
    frames: Iterator[pl.DataFrame], table: CatalogueTable
) -> Iterator[pl.DataFrame]:
    return (pl.DataFrame({name: each.get_column(name) for name in table.names}) for each in frames)


def _resource(table: CatalogueTable, schema: dict[str, Any], path: Path) -> dict[str, Any]:
    # What is missing is written as an empty cell.
    for holder in (each for each in (schema, *schema["fields"]) if "missingValues" in each):
        holder["missingValues"] = [*dict.fromkeys(("", *missing_texts(holder)))]
    entry: dict[str, Any] = {"name": table.name, "type": "table", "path": path.as_posix()}
    entry["format"] = suffix_of(path).lstrip(".")
    if suffix_of(path) in TEXT_SUFFIXES:
        dialect = {"delimiter": delimiter_for(path, table.delimiter)}
        entry |= {"format": "csv", "encoding": "utf-8", "dialect": dialect}
    # The standard allows no empty list of keys.
    return entry | {"schema": {key: each for key, each in schema.items() if each}}


def _field(own: OutputColumn, output: OutputTable) -> dict[str, Any]:
    """The package's own field, as far as it is still true."""
    column, dtype = own.column, own.type.dtype
    field = {"name": column.name, **(column.given or {})}
    if own.untouched:
        return field
    old = field.pop("constraints", {})
    # Text says nothing of an undeclared type, but both ends of a key need the same one.
    is_open = column.type == "any" and not own.is_key and (output.as_text or "type" in field)
    is_same = is_open or ("type" in field and own.is_declared)
    if not is_same:
        field = {key: each for key, each in field.items() if key in _OF_ANY_TYPE}
        field["type"] = _kind(dtype)
        if dtype == pl.Decimal and column.given is None and column.decimals is not None:
            field |= {key: each for key, each in column.field().items() if key == "decimals"}
    is_respelt = not output.as_text and dtype != pl.String
    for key in _SPELLING if is_respelt else ():
        field.pop(key, None)
    if not column.values:
        field = {key: each for key, each in field.items() if not key.startswith("categories")}

    def spelt(values: Sequence[Value]) -> list[Any]:
        return [*values] if output.as_text and is_same else [*map(_json_value, own.typed(values))]

    limits: dict[str, Any] = {"required": True} if column.required else {}
    limits |= {"enum": spelt(column.values)} if column.values else {}
    limits |= {key: spelt([end])[0] for key, end in column.bounds.items()}
    if is_same and dtype == pl.String:
        limits |= {key: old[key] for key in _TEXT_LIMITS if _keeps(output, column.name, old, key)}
    return field | ({"constraints": limits} if limits else {})


def _keeps(output: OutputTable, name: str, limits: Mapping[str, Any], key: str) -> bool:
    """Whether a limit on text was declared, and leaves room for fresh keys and "(other)"."""
    if key not in limits:
        return False
    text, limit = pl.first(), limits[key]
    try:
        if key == "pattern":
            test = text.str.contains(f"^(?:{limit})$")
        else:
            test = (
                text.str.len_chars() >= limit
                if key == "minLength"
                else text.str.len_chars() <= limit
            )
        return all(cells.to_frame().select(test.all()).item() for cells in output.cells(name))
    except (pl.exceptions.PolarsError, TypeError):
        return False


def _kind(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "number"
    return _KINDS.get(dtype.base_type(), "string")


def _json_value(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value if isinstance(value, Value) else float(value)
