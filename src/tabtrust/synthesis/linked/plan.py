"""The settings of a synthesis of linked tables, checked before anything is spent."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tabtrust.addresses import input_address
from tabtrust.data.fields import SchemaField, read_field
from tabtrust.data.linkage import Linkage, LinkedTable
from tabtrust.data.rules import Order
from tabtrust.data.schema import Schema, ignored_columns, load_schema, require_reviewed
from tabtrust.errors import InputError, column_names, require_column, require_whole
from tabtrust.files import paths_among, read_json
from tabtrust.io.catalogue import Catalogue, CatalogueColumn, CatalogueTable, ForeignKey, Names
from tabtrust.io.linked import open_tables
from tabtrust.io.reading import open_table
from tabtrust.io.source import Source
from tabtrust.parsing.notation import Dates
from tabtrust.parsing.rows import Rows
from tabtrust.privacy.budget import Budget, check_guarantee
from tabtrust.privacy.curator import Curator
from tabtrust.privacy.ledger import Ledger
from tabtrust.privacy.unit import PrivacyUnit
from tabtrust.synthesis.linked.keys import (
    holds_parent,
    references_in,
    require_kept_keys,
    require_kept_targets,
    unique_keys,
)
from tabtrust.synthesis.linked.shape import TableShape, joined_key, unused
from tabtrust.synthesis.model import MAX_MEMORY_MB
from tabtrust.synthesis.plan import check_rules, stated_purpose
from tabtrust.synthesis.record import RunRecord

PEOPLE, ROWS = "people", "rows"
"""The two tables that one table of histories is taken for."""
_MAX_LISTED_KEYS = 1_000
"""Noise would drown the keys of a longer public table, so its common ones are discovered."""
_MAX_PUBLIC_ROWS = 1_000_000
"""A public table is held in memory and in the model file."""


@dataclass(frozen=True)
class LinkedPlan:
    """No private row has been read. The `sources` lack the people of one table of histories."""

    linkage: Linkage
    sources: Mapping[str, Source]
    schemas: Mapping[str, Schema]
    shapes: Mapping[str, TableShape]
    public: Mapping[str, Rows]
    formats: Mapping[str, str]
    curator: Curator
    inputs: tuple[Path, ...]
    record: RunRecord
    max_memory: int

    @property
    def is_one_table(self) -> bool:
        """Whether it is one table of histories, and not a database."""
        return self.linkage.person not in self.sources

    def source(self, name: str) -> Source:
        """The one that a table's cells come from."""
        return self.sources.get(name) or self.sources[ROWS]

    @classmethod
    def of(cls, given: SimpleNamespace, is_database: bool) -> "LinkedPlan":
        """From the arguments of `synth`."""
        check_guarantee(given.epsilon, given.delta)
        require_whole("The memory limit in MB", given.max_memory, 1, MAX_MEMORY_MB)
        formats: Mapping[str, str] = {}
        documents: Mapping[str, Any]
        if is_database:
            opened = open_tables(given.data, given.layout, schema=given.schema)
            is_file = isinstance(given.schema, str | os.PathLike)
            descriptor = Path(input_address(given.schema) or given.schema) if is_file else None
            require_reviewed(read_json(descriptor) if descriptor else given.schema or {})
            linkage = Linkage.of(
                opened.catalogue, given.person, given.order, given.public, given.ignore
            )
            _require_children(linkage)
            tables = linkage.catalogue.tables
            sources = {name: opened.source(name, each.names) for name, each in tables.items()}
            documents = {name: tables[name].schema() for name in linkage.tables}
            formats = opened.formats
        else:
            sources = {ROWS: open_table(given.data, given.layout)}
            document = sources[ROWS].schema(given.schema)
            document = read_json(document) if isinstance(document, str | os.PathLike) else document
            linkage = _of_histories(sources[ROWS], document, given)
            documents = {PEOPLE: None, ROWS: document}
        public = {name: _public_rows(linkage, name, sources.pop(name)) for name in linkage.public}
        require_kept_keys(linkage.catalogue, public)
        shapes = {name: _shape(linkage, table) for name, table in linkage.tables.items()}
        schemas = {
            name: _schema(linkage, shapes[name], documents[name], sources.get(name), public)
            for name in linkage.tables
        }
        require_kept_targets(linkage, {name: _fresh(each) for name, each in schemas.items()})
        book = given.ledger if isinstance(given.ledger, Ledger | None) else Ledger(given.ledger)
        budget = Budget(given.epsilon, given.delta, True, PrivacyUnit(given.person, all_rows=True))
        inputs = paths_among(given.data, given.schema, book and book.path)
        record = RunRecord.now(stated_purpose(given.purpose), linkage.ignored, (), bool(given.laws))
        curator = Curator(budget, book)
        return cls(
            linkage,
            sources,
            schemas,
            shapes,
            public,
            formats,
            curator,
            inputs,
            record,
            given.max_memory,
        )


def sibling_keys(linkage: Linkage, name: str) -> list[Names]:
    """For each unique key that holds the table's parent key and no further one: the rest of it."""
    parent = linkage.tables[name].parent
    return [
        tuple(each for each in key if parent and each not in parent.columns)
        for key in unique_keys(linkage, name)
        if holds_parent(linkage, name, key) and not references_in(linkage, name, key)
    ]


def _require_children(linkage: Linkage) -> None:
    if len(linkage.tables) == 1:
        raise InputError(
            f"No table refers to {linkage.person!r}, so there is nothing to link. Give that table "
            f"alone, as in DATABASE#{linkage.person}, with no --person."
        )


def _of_histories(source: Source, document: Any, given: SimpleNamespace) -> Linkage:
    person, order = given.person, column_names(given.order, "--order")
    if given.public:
        raise InputError(
            "--public names tables of a database, and this is one table. Leave it out."
        )
    load_schema(document, source.names, person)
    ignored = ignored_columns(given.ignore, source.names)
    if len(order) > 1:
        raise InputError("--order names two columns of one table. Keep one.")
    for name, flag in ((person, "--person"), *((each, "--order") for each in order)):
        require_column(name, source.names, flag)
        if name in ignored:
            raise InputError(
                f"{flag} names {name!r}, which --ignore leaves out. Take it out of one of them."
            )
    if person in order:
        raise InputError(f"--person and --order both name {person!r}. Order by a date or a number.")
    keys = [(document or {}).get("primaryKey") or [], *(document or {}).get("uniqueKeys", [])]
    primary, *unique = ((key,) if isinstance(key, str) else tuple(key) for key in keys)
    link = ForeignKey((person,), PEOPLE, (person,))
    columns = tuple(CatalogueColumn(name, "") for name in source.names)
    tables = {
        PEOPLE: CatalogueTable(PEOPLE, (CatalogueColumn(person, ""),), (person,)),
        ROWS: CatalogueTable(ROWS, columns, primary, tuple(unique), (link,)).without(ignored),
    }
    child = LinkedTable(ROWS, link, order=order[0] if order else None)
    return Linkage(Catalogue(tables), {PEOPLE: LinkedTable(PEOPLE), ROWS: child}, (), ignored)


def _public_rows(linkage: Linkage, name: str, source: Source) -> Rows:
    batches, rows = [], 0
    for batch in source.batches():
        batches.append(batch.only(linkage.catalogue.tables[name].names))
        if (rows := rows + len(batch)) > _MAX_PUBLIC_ROWS:
            raise InputError(
                f"--public names {name!r}, which has over {_MAX_PUBLIC_ROWS:,} rows. Check that it "
                "is about no person, and give a shorter list."
            )
    return Rows(Rows.joined(batches).stored(as_text=False))


def _shape(linkage: Linkage, table: LinkedTable) -> TableShape:
    names = linkage.catalogue.tables[table.name].names
    inherited = table.parent.columns if table.parent else ()
    keyed = {
        *inherited,
        *(each for key in (*table.references, *table.lookups) for each in key.columns),
    }
    stored = tuple(name for name in names if name not in keyed)
    lookups: dict[str, Names] = {}
    for key in table.lookups:
        lookups[unused(", ".join(key.columns), (*stored, *lookups))] = key.columns
    flags = {
        unused(f"has {', '.join(key.columns)}", names): key.columns
        for key in table.references
        if key.nullable
    }
    counts = {
        each.name: unused(f"number of {each.name}", names) for each in linkage.children(table.name)
    }
    return TableShape(table.name, stored, counts, lookups=lookups, flags=flags)


def _schema(
    linkage: Linkage,
    shape: TableShape,
    document: Any,
    source: Source | None,
    public: Mapping[str, Rows],
) -> Schema:
    """For the table's stored columns and those that are made up."""
    table = linkage.tables[shape.name]
    names = source.names if source else shape.stored
    if document is None or "fields" in document:
        document = {**(document or {}), "primaryKey": [], "uniqueKeys": [], "foreignKeys": []}
        fresh = _to_make_afresh(linkage, shape, load_schema(document, names))
        document["uniqueKeys"] = [[name] for name in fresh]
    schema = load_schema(document, names)
    fields = dict(schema.fields)
    for name in {*(each for key in sibling_keys(linkage, shape.name) for each in key), table.order}:
        if name in shape.stored and schema.field_of(name).identifier is None:
            fields[name] = _declared_field(document, name)
    for name, key in zip(shape.lookups, table.lookups, strict=True):
        fields[name] = _lookup_field(name, key, public[key.table])
    for child, name in shape.counts.items():
        bounds = {
            "minimum": int(source is None),
            "maximum": 1 if () in sibling_keys(linkage, child) else None,
        }
        entry = {"name": name, "type": "integer", "constraints": {"required": True, **bounds}}
        fields[name] = replace(read_field(entry, ()), identifier=False)
    fields |= {name: read_field({"name": name, "type": "boolean"}, ()) for name in shape.flags}
    unmodelled = {*names} - {*shape.stored}
    own = linkage.catalogue.tables[shape.name]
    for rule in (rule for rule in schema.rules if {*rule.names} & unmodelled - {*shape.lookups}):
        # A database's CHECK cannot be removed. The output goes without it if the rows break it.
        is_check = own.dialect and isinstance(rule, Order)
        if {*rule.names} <= {*own.names} and not is_check:
            raise InputError(
                f"A rule of {shape.name!r} names a foreign key, whose values come from another "
                f"table: {rule.sentence()} Remove the rule."
            )
    uuids = {each.name: "uuid" for each in own.columns if each.declared.upper() == "UUID"}
    schema = replace(schema, fields=fields, text_formats={**schema.text_formats, **uuids})
    schema = schema.without(unmodelled - {*shape.lookups})
    kept = tuple(name for name in schema.identifiers if schema.field_of(name).identifier is None)
    schema = replace(
        schema, identifiers=kept, possible_flags=tuple({*schema.possible_flags} & {*kept})
    )
    check_rules(schema)
    return schema


def _to_make_afresh(linkage: Linkage, shape: TableShape, declared: Schema) -> list[str]:
    """Any part of a key may be an id, unless it is a date or its values are listed.

    A key needs none if siblings keep it by drawing, or if a shorter key inside it has one.
    """
    table, fresh = linkage.catalogue.tables[shape.name], list[str]()
    # SQLite's dates and times with zones have no notation until it is discovered.
    dates = {each.name for each in table.columns if each.is_moment}
    dates |= {name for name, each in declared.fields.items() if _is_date(each)}
    for key in sorted(unique_keys(linkage, shape.name), key=len):
        if holds_parent(linkage, shape.name, key) or {*key} & {*fresh}:
            continue
        own = [name for name in key if name in shape.stored and name not in dates]
        if len(key) > 1:
            order = linkage.tables[shape.name].order
            own = [n for n in own if n != order and declared.field_of(n).identifier is not False]
        fresh += own
    return fresh


def _is_date(field: SchemaField) -> bool:
    return isinstance(field.column.notation, Dates)


def _fresh(schema: Schema) -> list[str]:
    return [name for name in schema.withheld if not _is_date(schema.field_of(name))]


def _declared_field(document: Any, name: str) -> SchemaField:
    """As it was declared, whatever its name suggests: an order is no identifier."""
    entries: Sequence[Any] = document.get("fields", ())
    entry = next((each for each in entries if each["name"] == name), {"name": name})
    missing = document.get("missingValues", [])
    declared = {"fields": [{**entry, "identifier": False}], "missingValues": missing}
    return load_schema(declared, [name]).field_of(name)


def _lookup_field(name: str, key: ForeignKey, rows: Rows) -> SchemaField:
    values = joined_key(rows, key.targets).drop_nulls().unique(maintain_order=True).to_list()
    if not values:
        raise InputError(
            f"The public table {key.table!r} has no rows. Fill it, or ignore {name!r}."
        )
    limits = {
        "required": not key.nullable,
        "enum": values if len(values) <= _MAX_LISTED_KEYS else None,
    }
    return read_field(
        {"name": name, "type": "string", "identifier": False, "constraints": limits}, ()
    )
