"""What the owner declares about a table, and which of its columns are withheld. All is public.

A schema is a Frictionless Table Schema for some or all columns, with optional `rules`, or
private-pgm's `{column: size}` file.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tabtrust.data import identifiers
from tabtrust.data.column import MAX_BINS, Column
from tabtrust.data.fields import SchemaField, missing_values, part, read_field, refuse_near_misses
from tabtrust.data.rules import Rule, parse_rule
from tabtrust.errors import InputError, column_names, require_column, require_whole
from tabtrust.files import FilePath, read_json
from tabtrust.parsing.notation import Dates, Numbers

DRAFT_MARKER = "unreviewedDraft"
HOW_TO_KEEP = 'list its values in a schema, or give it "identifier": false there'
_LISTS = ("fields", "rules", "missingValues", "primaryKey", "uniqueKeys", "foreignKeys")
_MATCHES = ("exact", "equal", "subset", "superset", "partial")


@dataclass(frozen=True)
class Schema:
    """The declared columns by name, the rules, and the texts that mean missing in any column.

    `identifiers` are the columns that are taken for such without the owner saying so. Each is
    withheld, or is one of the `possible_flags`, which are kept if they hold only yes and no.
    A repeat in one of the `keys` would show that a person has several rows. `text_formats` has
    "email", "uuid" or "text" for each column that is declared as text.
    """

    fields: Mapping[str, SchemaField] = field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    missing_words: tuple[str, ...] = ()
    identifiers: tuple[str, ...] = ()
    possible_flags: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    text_formats: Mapping[str, str] = field(default_factory=dict)

    @property
    def withheld(self) -> tuple[str, ...]:
        """The columns whose values are never published, whatever they hold."""
        return tuple(name for name, each in self.fields.items() if each.withheld)

    def field_of(self, name: str) -> SchemaField:
        """What is known of any column, declared or not."""
        unknown = SchemaField(Column(name, missing_words=self.missing_words), typed=False)
        return self.fields.get(name, unknown)

    def without(self, ignored: Collection[str]) -> "Schema":
        """With no rule on the `ignored` columns. Their keys must still be checked for repeats."""
        rules = tuple(rule for rule in self.rules if not any(n in ignored for n in rule.names))
        return replace(self, rules=rules)

    def require_published(self, name: str, asked_by: str) -> None:
        """Refuse an identifier in a role whose values would be shown."""
        if name in self.identifiers:
            raise InputError(
                f"{asked_by} names {name!r}, which is taken for an identifier and withheld. "
                f"Choose another or, if it is none, {HOW_TO_KEEP}."
            )
        if name in self.withheld:
            raise InputError(
                f"{asked_by} names {name!r}, which identifies people and is withheld. "
                "Choose another."
            )


def load_schema(
    source: FilePath | Mapping[str, Any] | None, names: Sequence[str], person: str | None = None
) -> Schema:
    """Read a schema from a file or a dictionary, and check it against the table's columns.

    The `person` column and the identifiers are withheld, with a schema or without one.
    """
    if person is not None:
        require_column(person, names, "--person")
    return _withholding(Schema() if source is None else _read(source, names), names, person)


def ignored_columns(ignore: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """The columns to leave out, checked against the table's `names`."""
    ignored = column_names(ignore, "--ignore")
    for name in ignored:
        require_column(name, names, "--ignore")
    if len(ignored) == len(names):
        raise InputError("--ignore names every column. Leave at least one in.")
    return ignored


def _withholding(declared: Schema, names: Sequence[str], person: str | None) -> Schema:
    fields: dict[str, SchemaField] = {}
    taken, flags, keys = [], [], []
    for name in names:
        own, in_key = declared.field_of(name), name in declared.keys
        said = True if name == person else own.identifier
        if said is None and (in_key or identifiers.named_like_identifier(name)):
            taken.append(name)
        elif not said:
            fields |= {name: own} if name in declared.fields else {}
            continue
        if said or in_key or identifiers.named_like_key(name):
            keys.append(name)
        if not (said or in_key) and identifiers.may_be_flag(name):
            flags.append(name)
            fields |= {name: own} if name in declared.fields else {}
        else:
            fields[name] = own.emptied()
    return replace(
        declared,
        fields=fields,
        identifiers=tuple(taken),
        possible_flags=tuple(flags),
        keys=tuple(keys),
    )


def _read(source: FilePath | Mapping[str, Any], names: Sequence[str]) -> Schema:
    document = read_json(source) if isinstance(source, str | os.PathLike) else source
    if hasattr(document, "reviewed"):
        raise InputError(
            "The schema is a draft made from the real rows. Check it, then pass its .reviewed()."
        )
    if not isinstance(document, Mapping):
        raise InputError(
            'A schema is a JSON object with "fields". Draft one with `tabtrust schema`.'
        )
    require_reviewed(document)
    if any(isinstance(document.get(key), list | str) for key in _LISTS):
        return _table_schema(document, names)
    for name, size in document.items():
        if not isinstance(size, int | np.integer):
            raise InputError(
                'The schema has neither a list of "fields" nor a size for each column. '
                "Draft one with `tabtrust schema`."
            )
        require_column(name, names, "The schema")
        require_whole(f"The schema's size for {name!r}", size, 1, MAX_BINS)
    return Schema({name: _coded(name, size) for name, size in document.items()})


def _coded(name: str, size: int) -> SchemaField:
    values = np.arange(size, dtype=np.float64)
    column = Column(name, Numbers(0, integer=True), values, values, listed=True)
    return SchemaField(column, complete=True, closed=True, required=True, identifier=False)


def _table_schema(document: Mapping[str, Any], names: Sequence[str]) -> Schema:
    refuse_near_misses(document, (*_LISTS, "fieldsMatch"))
    missing, fields = missing_values(document), {}
    for entry in part(document, "fields", list, []):
        if not isinstance(entry, Mapping) or not isinstance(entry.get("name"), str):
            raise InputError('Each of the schema\'s "fields" needs a "name". Add it.')
        name = entry["name"]
        if name in fields:
            raise InputError(f"The schema declares {name!r} twice. Keep one of the two.")
        try:
            fields[name] = read_field(entry, missing)
        except InputError as error:
            raise InputError(f"The schema's field {name!r}: {error.message}") from None
    _match(part(document, "fieldsMatch", str, "subset"), list(fields), names)
    rules = tuple(parse_rule(rule, names) for rule in part(document, "rules", list, []))
    formats = {
        entry["name"]: entry["format"] if entry.get("format") in ("email", "uuid") else "text"
        for entry in part(document, "fields", list, [])
        if fields[entry["name"]].typed and fields[entry["name"]].column.notation is None
    }
    schema = Schema(fields, rules, missing, text_formats=formats)
    return _with_keys(schema, document, [*names, *fields])


def _match(how: str, declared: Sequence[str], names: Sequence[str]) -> None:
    """Fields are always matched by name."""
    if how not in _MATCHES:
        raise InputError(f'"fieldsMatch" cannot be {how!r}. Use one of {", ".join(_MATCHES)}.')
    if how not in ("superset", "partial") or not set(declared) & set(names):
        for name in declared:
            require_column(name, names, "The schema")
    if how not in ("subset", "partial") and (extra := [n for n in names if n not in declared]):
        raise InputError(
            f'The schema lacks the column {extra[0]!r}, and its "fieldsMatch" is {how!r}. '
            'Declare the column, or make that "subset".'
        )


def _with_keys(schema: Schema, document: Mapping[str, Any], names: Sequence[str]) -> Schema:
    """A key of one column is an identifier. So may any part of a longer key be, except a date."""
    fields, suspects = dict(schema.fields), []

    def columns(given: Any, key: str) -> list[str]:
        own = _names(given, key)
        for name in own:
            require_column(name, names, f'The schema\'s "{key}"')
        return own

    primary = columns(document.get("primaryKey"), "primaryKey")
    others = [columns(each, "uniqueKeys") for each in part(document, "uniqueKeys", list, [])]
    fields |= {name: replace(schema.field_of(name), required=True) for name in primary}
    for key in (primary, *others):
        if len(key) == 1:
            fields[key[0]] = replace(schema.field_of(key[0]), identifier=True)
        suspects += [n for n in key if not isinstance(schema.field_of(n).column.notation, Dates)]
    for link in part(document, "foreignKeys", list, []):
        if not isinstance(link, Mapping):
            raise InputError('Each of the schema\'s "foreignKeys" needs "fields". Add them.')
        reference = part(link, "reference", Mapping, {})
        table = part(reference, "resource", str, "")
        targets = _names(reference.get("fields"), "foreignKeys")
        for name in columns(link.get("fields"), "foreignKeys"):
            to_own_key = not table and any(each in suspects for each in targets)
            if to_own_key or identifiers.refers_to_people(name, table, targets):
                suspects.append(name)
    return replace(schema, fields=fields, keys=tuple(suspects))


def _names(given: Any, key: str) -> list[str]:
    names = [] if given is None else [given] if isinstance(given, str) else given
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f'"{key}" cannot hold {given!r}. Give a list of the names of columns.')
    return list(dict.fromkeys(names))


def require_reviewed(document: Mapping[str, Any]) -> None:
    """Refuse a table's schema, or a database's, that is still a draft."""
    if DRAFT_MARKER in document:
        raise InputError(
            "The schema is a draft made from the real rows, so it may reveal them. Correct it, "
            f'then delete its "{DRAFT_MARKER}" line to say that all it holds is public.'
        )
