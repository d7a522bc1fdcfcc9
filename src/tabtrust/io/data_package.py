"""A Frictionless Data Package: a descriptor, which names a file and a schema for each table."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import polars as pl

from tabtrust.addresses import Address, address_of
from tabtrust.errors import InputError
from tabtrust.files import read_json
from tabtrust.io.catalogue import (
    Catalogue,
    CatalogueColumn,
    CatalogueTable,
    Names,
    Value,
    chosen_table,
    links_of,
)
from tabtrust.io.compression import suffix_of
from tabtrust.io.declared_types import is_as_declared
from tabtrust.io.frames import require_distinct
from tabtrust.io.layout import Layout
from tabtrust.io.source import Reader, Source
from tabtrust.parsing.rows import Rows

_FIXED_DIALECT = {
    "quoteChar": '"',
    "doubleQuote": True,
    **dict.fromkeys(("escapeChar", "commentChar", "commentRows", "property", "table")),
}
"""What the readers assume, of the keys that they cannot follow."""


@dataclass(frozen=True)
class Resource:
    """One `entry` of the package that a `descriptor` describes."""

    descriptor: Path
    entry: Mapping[str, Any]

    @classmethod
    def at(cls, address: Address) -> "Resource":
        """The one that is named, or the only one."""
        found = resources_of(Path(address.place))
        return found[chosen_table(address.place, address.part, [*found])]

    @property
    def path(self) -> Path:
        """The file with the rows."""
        given = self.entry.get("path")
        path = self._beside(given[0] if isinstance(given, list) and len(given) == 1 else given)
        if address_of(path):
            raise self._error("is a database or another package. Give that in place of this one")
        return path

    def is_table(self, suffixes: Collection[str]) -> bool:
        """A package may also hold notes and pictures. Tables' files have one of the `suffixes`."""
        path = self.entry.get("path")
        if "schema" in self.entry or not isinstance(path, str):
            return True
        return suffix_of(Path(path)) in (*suffixes, "") and suffix_of(Path(path)) != ".txt"

    def schema(self) -> Mapping[str, Any] | None:
        """Its Table Schema, if it has one."""
        return self._object("schema") or None

    def layout(self, given: Layout) -> Layout:
        """What the package says of the file, where the user says nothing."""
        dialect, said = self._dialect(), dict[str, Any]()
        for key, usual in _FIXED_DIALECT.items():
            if dialect.get(key, usual) != usual:
                raise self._error(f'has a "{key}" that is not supported. Save it as plain CSV')
        if given.encoding == Layout.encoding:
            said["encoding"] = self.entry.get("encoding", given.encoding)
        said["delimiter"] = given.delimiter or dialect.get("delimiter")
        said["sheet"] = given.sheet or dialect.get("sheetName") or dialect.get("sheetNumber")
        if dialect.get("header") is False:
            said |= {"no_header": True, "header_row": None, "header_lines": None}
        elif not (given.places_table or given.no_header) and "headerRows" in dialect:
            lines = self._list(dialect, "headerRows", int) or [1]
            if max(lines) - min(lines) >= len(lines):
                raise self._error('has "headerRows" with a gap between them. Save it as plain CSV')
            said |= {"header_row": min(lines), "header_lines": len(lines)}
        return replace(given, **said)

    def opened(self, open_file: Callable[[Path, Layout], Source], given: Layout) -> Source:
        """Its rows. A first line with just the names that the package declares is the header."""
        path, layout = self.path, self.layout(given)
        names = {each["name"] for each in self._fields()}
        if names and not (layout.places_table or layout.no_header):
            with suppress(InputError):
                if {*(file := open_file(path, replace(layout, header_row=1))).names} == names:
                    return self._described(file)
        return self._described(open_file(path, layout))

    def _described(self, source: Source) -> Source:
        """The file's rows, with the names and the missing values that the package declares."""
        schema, dialect, names = self._object("schema"), self._dialect(), source.names
        fields = {each["name"]: each for each in self._fields()}
        if dialect.get("header") is False and fields:
            if len(fields) != len(names):
                raise self._error("has not as many fields as its file has columns. Correct them")
            names = (*fields,)
        nulls = [dialect["nullSequence"]] if "nullSequence" in dialect else []
        gaps = {
            name: [*missing_texts(holder), *map(str, nulls)]
            for name in names
            for holder in [{**schema, **fields.get(name, {})}]
        }

        def batches(read: Reader) -> Iterator[Rows]:
            for rows in read():
                named = zip(names, rows.frame, strict=True)
                frame = pl.DataFrame({name: blanked(cells, gaps[name]) for name, cells in named})
                yield replace(rows, frame=frame)

        def pieces() -> list[Reader]:
            return [partial(batches, read) for read in source.pieces()] if source.pieces else []

        return replace(
            source,
            names=names,
            batches=partial(batches, source.batches),
            pieces=source.pieces and pieces,
            declared=self.schema,
        )

    def table(self) -> CatalogueTable:
        """As an entry of a catalogue."""
        schema, name = self._object("schema"), self.entry["name"]
        primary = self._names(schema.get("primaryKey"))
        columns, unique = [], [*map(self._names, self._list(schema, "uniqueKeys", list))]
        for field in self._fields():
            columns.append(self._column(field, field["name"] in primary))
            unique += [(field["name"],)] if self._limits(field).get("unique") else []
        links = [
            (self._names(link.get("fields")), parent, self._names(to.get("fields")))
            for link in self._list(schema, "foreignKeys", dict)
            for to in [self._object("reference", link)]
            for parent in self._names([to.get("resource") or name])
        ]
        return CatalogueTable(
            name,
            (*columns,),
            primary,
            (*dict.fromkeys(filter(None, unique)),),
            links_of(columns, links),
            rules=(*self._list(schema, "rules", dict),),
            missing_values=missing_texts(schema),
        )

    def _dialect(self) -> Mapping[str, Any]:
        """The frictionless library puts the settings of each format under its name."""
        own = self._object("dialect")
        sheet = {"sheetName": self._object("excel", own).get("sheet")}
        return {**sheet, **self._object("csv", own), **own}

    def _column(self, field: Mapping[str, Any], is_key: bool) -> CatalogueColumn:
        kind, limits = field.get("type") or "any", self._limits(field)
        values = _plain(limits.get("enum") or field.get("categories"))
        ends: dict[str, Any] = {}
        for end in "minimum", "maximum":
            strict = limits.get(f"exclusive{end.title()}")
            ends[end] = limits.get(end) if strict is None else strict
            ends[f"exclusive_{end}"] = strict is not None
        required = bool(limits.get("required")) or is_key
        listing = (*(each for each in values if isinstance(each, Value)),)
        column = CatalogueColumn(field["name"], kind, kind, required, listing, given=field, **ends)
        if not is_as_declared(column):
            raise self._error(f"has a wrong type or bound for {field['name']!r}. Correct it")
        return column

    def _limits(self, field: Mapping[str, Any]) -> Mapping[str, Any]:
        if not isinstance(limits := field.get("constraints", {}), dict):
            raise self._error('has "constraints" that are not a JSON object. Correct them')
        return limits

    def _names(self, given: Any) -> Names:
        names = [] if given is None else [given] if isinstance(given, str) else given
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise self._error(f"has {given!r} in a key, where names belong. Correct it")
        return (*names,)

    def _fields(self) -> list[Mapping[str, Any]]:
        fields = self._list(self._object("schema"), "fields", dict)
        if not all(isinstance(each.get("name"), str) for each in fields):
            raise self._error('has a field with no "name". Add it')
        require_distinct([each["name"] for each in fields])
        return fields

    def _list(self, holder: Mapping[str, Any], key: str, kind: type) -> list[Any]:
        given = holder.get(key, [])
        if not isinstance(given, list) or not all(isinstance(each, kind) for each in given):
            raise self._error(f'has a "{key}" of the wrong form. Correct it')
        return given

    def _object(self, key: str, holder: Mapping[str, Any] | None = None) -> Mapping[str, Any]:
        given = (self.entry if holder is None else holder).get(key, {})
        given = read_json(self._beside(given)) if isinstance(given, str) else given
        if not isinstance(given, dict):
            raise self._error(f'has a "{key}" that is not a JSON object. Correct it')
        return given

    def _beside(self, given: object) -> Path:
        """The standard forbids a path that leaves the package, which may come from a stranger."""
        if not isinstance(given, str):
            raise self._error('is not one file. Save its rows as one, and give its "path"')
        if not is_inside(given):
            raise self._error("names a file outside the package's folder. Copy it into that")
        return self.descriptor.parent / given

    def _error(self, text: str) -> InputError:
        return InputError(f"The resource {self.entry['name']!r} of {self.descriptor} {text}.")


def package_catalogue(descriptor: Path) -> Catalogue:
    """No file of rows is opened."""
    return Catalogue({name: each.table() for name, each in resources_of(descriptor).items()})


def resources_of(descriptor: Path, document: Any = None) -> dict[str, Resource]:
    """By name. The `document` is what the descriptor holds, if it is no file."""
    document = read_json(descriptor) if document is None else document
    entries = document.get("resources") if isinstance(document, Mapping) else None
    if not isinstance(entries, list) or not all(
        isinstance(each, dict) and isinstance(each.get("name"), str) for each in entries
    ):
        raise InputError(f'{descriptor} needs a list of "resources", each with a "name". Add it.')
    found: dict[str, Resource] = {}
    for resource in (Resource(descriptor, each) for each in entries):
        if found.setdefault(name := resource.entry["name"], resource) is not resource:
            raise InputError(f"{descriptor} has two resources named {name!r}. Rename one.")
    return found


def is_inside(path: str) -> bool:
    """Whether a resource's path keeps within the package's folder, on any system."""
    parsed = PureWindowsPath(path)
    return not (parsed.anchor or ".." in parsed.parts or "://" in path or "\0" in path)


def missing_texts(holder: Mapping[str, Any]) -> tuple[str, ...]:
    """Those that a schema or a field declares."""
    return (*map(str, _plain(holder.get("missingValues"))),)


def blanked(cells: pl.Series, gaps: Collection[str]) -> pl.Series:
    """With the texts that mean missing made so."""
    return cells.replace([*{*gaps}], None) if gaps and cells.dtype == pl.String else cells


def _plain(values: object) -> list[Any]:
    """The standard allows plain values or {"value": ..., "label": ...}."""
    given = values if isinstance(values, list) else []
    return [each.get("value") if isinstance(each, dict) else each for each in given]
