"""Drafting a schema from the real rows, for their owner to correct. Nothing here is private."""

import copy
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust import options
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data import identifiers
from tabtrust.data.code_names import named_like_code
from tabtrust.data.coding import Coded
from tabtrust.data.column import MAX_BINS
from tabtrust.data.database_people import private_linkage, rows_and_people
from tabtrust.data.exact_laws.law import Law, Population
from tabtrust.data.exact_laws.search import find_laws
from tabtrust.data.exact_types import exact_notation, present
from tabtrust.data.fields import LARGEST, LISTED_RANGE, read_field
from tabtrust.data.people import repeated_ids, require_one_unit
from tabtrust.data.schema import DRAFT_MARKER, ignored_columns
from tabtrust.errors import column_names, require_column
from tabtrust.files import FilePath, paths_among, text_writer
from tabtrust.io.catalogue import CatalogueTable
from tabtrust.io.layout import LayoutOption
from tabtrust.io.linked import names_a_table, open_tables
from tabtrust.io.reading import open_table
from tabtrust.options import public
from tabtrust.parsing import spacing
from tabtrust.parsing.conventions import UnclearError
from tabtrust.parsing.forms import GAPS
from tabtrust.parsing.notation import Dates, Grid, Notation, Numbers
from tabtrust.parsing.rows import Rows
from tabtrust.report.content import SMALLEST_CELL, Finding, Report, Table
from tabtrust.report.result import Result
from tabtrust.report.words import counted, listed

_MOST_LISTED_NUMBERS = 64
"""A column with more distinct numbers gets bounds, and no list of them. Chosen by hand."""


@dataclass(frozen=True, repr=False)
class Draft(Result):
    """A Frictionless Table Schema that `synth` refuses until it is reviewed.

    That of a database is a Data Package's descriptor, with such a schema for each private table.

    Attributes:
        fields: Each column's type, and its values or bounds.
        rules: The laws of the real rows, as a schema writes them.
        doubts: Where the draft may have misread a column.
        counted_by: The columns that told people apart. Without any, each row was taken for one.
        laws: Each of the rules in words.
        tables: For a database, each table's name and its own draft.
    """

    fields: tuple[dict[str, Any], ...]
    rules: tuple[dict[str, Any], ...] = ()
    doubts: tuple[str, ...] = ()
    protected: tuple[Path, ...] = ()
    counted_by: tuple[str, ...] = ()
    laws: tuple[str, ...] = ()
    tables: tuple[tuple[str, "Draft"], ...] = ()

    def to_dict(self) -> dict[str, Any]:
        instruction = (
            "Made from the real rows. Correct each field from what is publicly known, add the "
            "values that were too rare to list, then delete this line."
        )
        return {DRAFT_MARKER: instruction, **self.reviewed()}

    def reviewed(self) -> dict[str, Any]:
        """The schema without the draft's marker. Calling this says that all it holds is public."""
        if self.tables:
            resources = [{"name": name, "schema": own.reviewed()} for name, own in self.tables]
            return {"resources": resources}
        rules = {"rules": list(self.rules)} if self.rules else {}
        return copy.deepcopy({"fields": list(self.fields), **rules})

    def write(self, path: FilePath, *, report: FilePath | None = None) -> None:
        """Write the draft as JSON."""
        text = json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n"
        self.write_with({Path(path): text_writer(text)}, report)

    def report(self) -> Report:
        rows = [[field["name"], field["type"], _in_words(field)] for field in self.fields]
        rows += [
            [f"{name}.{field['name']}", field["type"], _in_words(field)]
            for name, own in self.tables
            for field in own.fields
        ]
        unit = (
            f"People were told apart by {listed(self.counted_by)}."
            if self.counted_by
            else "Each row was taken for another person; if that is wrong, give --person."
        )
        return Report(
            "Draft schema",
            [
                Finding(
                    "Not private: this draft was read from the real rows. What a schema declares "
                    "is outside the guarantee, so keep only what is publicly known.",
                    warning=True,
                ),
                Table(["column", "type", "declares"], rows),
                *self._rules_in_words(),
                *(Finding(doubt, warning=True) for doubt in self.doubts),
                Finding(
                    f"Values of fewer than {SMALLEST_CELL} people are left out, and bounds are "
                    f"rounded outward. {unit} Correct the file, delete its "
                    f'"{DRAFT_MARKER}" line, and pass it to synth with --schema.'
                ),
            ],
        )

    def _rules_in_words(self) -> list[Finding | Table]:
        if not self.laws:
            return []
        text = (
            "All but a trace of the real rows keep each, and chance would often break it. No "
            "synthetic row will, so delete any that is a coincidence or is not publicly known."
        )
        lead = f"Drafted {counted(len(self.laws), 'rule')}."
        return [Finding(text, lead=lead), Table(["rule"], [[each] for each in self.laws])]


@public
def schema(
    data: options.Data,
    *,
    person: options.PersonOrTable = None,
    row_is_person: options.RowIsPerson = False,
    ignore: options.Ignore = (),
    layout: LayoutOption = None,
) -> Draft:
    """Draft a schema for a table or a database. This reads the real rows and is not private.

    Without `person` or `row_is_person`, people are told apart by every identifier that repeats.
    In a database, `person` is the table of people, and each table that leads to it is drafted.

    Example:
        >>> real = tabtrust.adult().head(2000).select("age", "sex", "income")
        >>> [field["type"] for field in tabtrust.schema(real).fields]
        ['integer', 'string', 'string']
    """
    require_one_unit(person, row_is_person)
    if person is not None and names_a_table(data, person):
        return _of_database(data, person, column_names(ignore, "--ignore"), layout)
    rows = open_table(data, layout, peek=True).read()
    if person is not None:
        require_column(person, rows.names, "--person")
    persons = {} if row_is_person else _persons(rows, person)
    people = _People(len(rows), [*persons.values()], SMALLEST_CELL, rows)
    ignored = ignored_columns(ignore, rows.names)
    fields, doubts = zip(
        *(_field(people, name, name == person) for name in rows.names if name not in ignored),
        strict=True,
    )
    if persons and person is None:
        doubts += (
            f"Values repeat in {listed([*persons])}, so rows that share one counted as one "
            "person. Give --person or --row-is-person to settle that, as synth will ask too.",
        )
    laws = [law.rule for law in _laws(people, fields)]
    return Draft(
        fields,
        tuple(each.to_json() for each in laws),
        tuple(filter(None, doubts)),
        paths_among(data),
        tuple(persons),
        tuple(each.sentence() for each in laws),
    )


def _of_database(data: Any, person: str, ignore: Sequence[str], layout: LayoutOption) -> Draft:
    opened = open_tables(data, layout, peek=True)
    linkage, tables = private_linkage(opened.catalogue, person, ignore), list[tuple[str, Draft]]()
    for name, rows, persons in rows_and_people(opened, linkage):
        people, table = (
            _People(len(rows), [persons], SMALLEST_CELL, rows),
            linkage.catalogue.tables[name],
        )
        drafted = [_field(people, each, False) for each in _undeclared(table)]
        drafted = [(field, doubt) for field, doubt in drafted if not _is_withheld(field)]
        fields = tuple(field for field, _ in drafted)
        laws = [law.rule for law in _laws(people, fields)]
        # A descriptor's rules replace the catalogue's, so those are repeated.
        rules = [*map(dict, table.rules)]
        rules += [each.to_json() for each in laws if each.to_json() not in rules]
        doubts = tuple(doubt for _, doubt in drafted if doubt)
        sentences = tuple(each.sentence() for each in laws)
        tables.append((name, Draft(fields, tuple(rules), doubts, laws=sentences)))
    return Draft(
        (),
        doubts=tuple(f"In {name}: {each}" for name, own in tables for each in own.doubts),
        protected=paths_among(data),
        counted_by=(person,),
        laws=tuple(f"In {name}: {each}" for name, own in tables for each in own.laws),
        tables=tuple(tables),
    )


def _undeclared(table: CatalogueTable) -> list[str]:
    """Keys, lists and bounds that the catalogue has are public already, and stay as they are."""
    keyed = {each for key in table.foreign_keys for each in key.columns}
    keyed |= {key[0] for key in (table.primary_key, *table.unique_keys) if len(key) == 1}
    return [
        each.name
        for each in table.columns
        if not (each.name in keyed or each.values or len(each.bounds) == 2)
    ]


@dataclass(frozen=True, eq=False)
class _People(Population):
    """The people of a `table`."""

    table: Rows

    def are_many(self, name: str, place: Callable[[pl.Series], Ints], counts: Ints) -> Flags:
        """Which of a column's values, of `counts` rows each, enough people have.

        `place` gives each text's value, or one past the last.
        """
        if self.persons and counts.max(initial=0) >= SMALLEST_CELL:
            counts = self.count(self.table.map(name, place), counts.size + 1)[:-1]
        return counts >= SMALLEST_CELL


def _persons(rows: Rows, person: str | None) -> dict[str, Ints]:
    """As in `synth`, rows with no `person` are one person's. A gap in another id joins nobody."""
    if person is not None:
        return {person: _places(present(rows, person)[0], rows.texts(person))}
    persons = {}
    for name, texts in repeated_ids(rows):
        own = rows.map(name, partial(_places, texts))
        persons[name] = np.where(own < len(texts), own, len(texts) + np.arange(len(rows)))
    return persons


def _places(known: pl.Series, texts: pl.Series) -> Ints:
    """Each text's position among the `known`, or one past the last."""
    places = texts.cast(pl.Enum(known), strict=False).to_physical().cast(pl.Int64)
    return places.fill_null(len(known)).to_numpy()


def _field(people: _People, name: str, is_person: bool) -> tuple[dict[str, Any], str]:
    """The column's entry, and any doubt about it."""
    rows = people.table
    texts, counts = present(rows, name)
    if is_person or (identifiers.named_like_identifier(name) and not _is_flag(name, texts)):
        # Left unsaid, the name does the withholding, and a shared surname stops no run.
        said = {"identifier": True} if is_person or identifiers.named_like_key(name) else {}
        return {"name": name, "type": "string", **said}, ""
    notation, doubt = None, ""
    try:
        if rows.frame.schema[name] != pl.Boolean:
            notation = exact_notation(texts, counts, name=name, known=rows.conventions)
        if named_like_code(name) and isinstance(notation, Numbers) and _are_long(texts):
            notation = None
    except UnclearError as error:
        doubt = f"{error.message} Until then the column is drafted as text."
    if notation is None:
        field, limits = _text(texts, counts, people.are_many(name, partial(_places, texts), counts))
        filled = counts.sum()
    else:
        notation = spacing.exactly_spaced(notation, texts.filter(~texts.is_in(GAPS)))
        values = notation.parse(texts)
        read = ~np.isnan(values)
        values, positions = np.unique(values[read], return_inverse=True)
        field = _describe(notation, stored_as_float=rows.frame.schema[name].is_float())
        sizes = np.bincount(positions, counts[read]).astype(np.int64)
        common = people.are_many(name, lambda own: values.searchsorted(notation.parse(own)), sizes)
        limits = _limits(notation, values, sizes, common)
        if "minimum" in limits:
            field |= spacing.declaration(notation)
        if identifiers.named_like_identifier(name):
            field["identifier"] = False
        if strays := counts[~read & ~texts.is_in(GAPS).to_numpy()].sum():
            doubt = (
                f"{name} has {counted(strays, 'cell')} that cannot be read as its type, and will "
                "come out empty. Look for a stray word, or a row of totals or units."
            )
        if words := sorted(texts.filter(texts.is_in(GAPS)), key=GAPS.index):
            field["missingValues"] = [*words, ""]
        filled = counts[read].sum()
    if 0 < filled == len(rows):
        limits = {"required": True} | limits
    return {"name": name} | field | ({"constraints": limits} if limits else {}), doubt


def _are_long(texts: pl.Series) -> bool:
    """Shorter codes are mostly numbered in a row, so that bounds describe them well."""
    return bool((texts.str.len_chars() >= 3).sum() > len(texts) / 2)


def _is_flag(name: str, texts: pl.Series) -> bool:
    values = texts.filter(~texts.is_in(GAPS))
    return identifiers.may_be_flag(name) and len(values) > 0 and identifiers.are_yes_or_no(values)


def _laws(people: _People, fields: Sequence[Mapping[str, Any]]) -> list[Law]:
    """Among the columns that are no identifiers, each read as its field declares."""
    rows, columns = people.table, []
    for field in fields:
        if _is_withheld(field):
            continue
        notation = read_field(field, ()).column.notation
        column = Coded.declared(field["name"], rows, notation)
        if notation is not None:
            # A stray word among numbers comes out empty.
            ids = column.ids[0]
            column = column.over([np.where(ids < len(column.numbers), ids, column.missing)])
        columns.append(column)
    return find_laws(columns, people)


def _text(texts: pl.Series, counts: Ints, many: Flags) -> tuple[dict[str, Any], dict[str, Any]]:
    if len(texts) and texts.str.to_lowercase().is_in(["true", "false"]).all():
        return {"type": "boolean"}, {}
    common = texts.filter(many).head(MAX_BINS).to_list()
    unique = len(texts) >= 100 and counts.max() == 1
    return {"type": "string"}, {"unique": True} if unique else {"enum": common} if common else {}


def _describe(notation: Notation, stored_as_float: bool) -> dict[str, Any]:
    if isinstance(notation, Dates):
        return {
            "type": "datetime" if notation.clock else "date",
            "format": notation.calendar + notation.clock,
        }
    whole = notation.integer and not stored_as_float
    details = (
        ("decimals", notation.decimals, 0 if whole else None),
        ("decimalChar", notation.decimal_mark, "."),
        ("groupChar", notation.group_mark, ""),
        ("prefix", notation.prefix, ""),
        ("suffix", notation.suffix, ""),
    )
    return {"type": "integer" if whole else "number"} | {
        key: value for key, value, usual in details if value != usual
    }


def _limits(notation: Notation, values: Floats, counts: Ints, common: Flags) -> dict[str, Any]:
    if isinstance(notation, Dates):
        years = (
            (values[[0, -1]] // notation.per_day).astype("datetime64[D]").astype("datetime64[Y]")
        )
        return {
            "minimum": f"{years[0]}-01-01",
            "maximum": f"{years[1]}-12-31{' 23:59:59' if notation.clock else ''}",
        }
    values = values.clip(-LARGEST, LARGEST)
    span = values[-1] - values[0]
    numbered = counts.max() == 1 and span < 2 * len(values)
    if notation.integer and len(values) >= 100 and numbered:
        return {"unique": True}
    scattered = not notation.integer or span >= LISTED_RANGE or 2 * len(values) < span
    if (
        scattered
        and len(values) <= _MOST_LISTED_NUMBERS
        and counts[common].sum() >= 0.99 * counts.sum()
    ):
        return {"enum": [_plain(value) for value in values[common]]}
    magnitude = math.floor(math.log10(span / 2 or abs(values[0]) or 1))
    # On the column's own grid, the next value out would give a rare end away.
    step = notation.grid.step
    grid = Grid(max(10.0**magnitude, step * (5 if step >= 1 else 10), 1e-15))
    # An end that many people share is no secret, nor is the end of a share or a percentage.
    low = values[0] if common[0] or values[0] == 0 else grid.below(values[:1])[0]
    high = values[-1] if common[-1] or values[-1] in (0, 1, 100) else grid.above(values[-1:])[0]
    low, high = np.clip([low, high], -LARGEST, LARGEST)
    return {"minimum": _plain(low), "maximum": _plain(high)}


def _plain(value: float) -> int | float:
    return int(value) if float(value).is_integer() else float(value)


def _is_withheld(field: Mapping[str, Any]) -> bool:
    limits = field.get("constraints", {})
    named = identifiers.named_like_identifier(field["name"]) and field["type"] == "string"
    return bool(limits.get("unique") or field.get("identifier", named and "enum" not in limits))


def _in_words(field: dict[str, Any]) -> str:
    limits = field.get("constraints", {})
    if _is_withheld(field):
        return "an identifier, given fresh keys"
    if "enum" in limits:
        values = listed([str(value) for value in limits["enum"]], 3)
        return values if len(values) <= 40 else counted(len(limits["enum"]), "value")
    if "minimum" in limits:
        return f"{limits['minimum']} to {limits['maximum']}"
    return "true and false" if field["type"] == "boolean" else "no values"
