"""Drafting a schema from the real rows, for their owner to correct. Nothing here is private."""

import copy
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust import options
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data import identifiers
from tabtrust.data.column import MAX_BINS
from tabtrust.data.exact_types import exact_notation, present
from tabtrust.data.fields import LARGEST, LISTED_RANGE
from tabtrust.data.people import head_count, repeated_ids, require_one_unit
from tabtrust.data.schema import DRAFT_MARKER
from tabtrust.errors import require_column
from tabtrust.files import FilePath, paths_among, text_writer
from tabtrust.io.layout import LayoutOption
from tabtrust.io.reading import open_table
from tabtrust.options import public
from tabtrust.parsing.conventions import UnclearError
from tabtrust.parsing.forms import GAPS
from tabtrust.parsing.notation import Dates, Grid, Notation
from tabtrust.parsing.rows import Rows
from tabtrust.report.content import SMALLEST_CELL, Finding, Report, Table
from tabtrust.report.result import Result
from tabtrust.report.words import counted, listed

_MOST_LISTED_NUMBERS = 64
"""A column with more distinct numbers gets bounds, and no list of them. Chosen by hand."""


@dataclass(frozen=True, repr=False)
class Draft(Result):
    """A Frictionless Table Schema that `synth` refuses until it is reviewed.

    Attributes:
        fields: Each column's type, and its values or bounds.
        rules: Orders of dates that every row keeps.
        doubts: Where the draft may have misread a column.
        counted_by: The columns that told people apart. Without any, each row was taken for one.
    """

    fields: tuple[dict[str, Any], ...]
    rules: tuple[dict[str, Any], ...] = ()
    doubts: tuple[str, ...] = ()
    protected: tuple[Path, ...] = ()
    counted_by: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        instruction = (
            "Made from the real rows. Correct each field from what is publicly known, add the "
            "values that were too rare to list, then delete this line."
        )
        return {DRAFT_MARKER: instruction, **self.reviewed()}

    def reviewed(self) -> dict[str, Any]:
        """The schema without the draft's marker. Calling this says that all it holds is public."""
        rules = {"rules": list(self.rules)} if self.rules else {}
        return copy.deepcopy({"fields": list(self.fields), **rules})

    def write(self, path: FilePath, *, report: FilePath | None = None) -> None:
        """Write the draft as JSON."""
        text = json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n"
        self.write_with({Path(path): text_writer(text)}, report)

    def report(self) -> Report:
        rows = [[field["name"], field["type"], _in_words(field)] for field in self.fields]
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
                *(
                    Finding(
                        "Drafted a rule, as every row keeps it: {} is never after {}.".format(
                            *rule["order"]
                        )
                    )
                    for rule in self.rules
                ),
                *(Finding(doubt, warning=True) for doubt in self.doubts),
                Finding(
                    f"Values of fewer than {SMALLEST_CELL} people are left out, and bounds are "
                    f"rounded outward. {unit} Correct the file, delete its "
                    f'"{DRAFT_MARKER}" line, and pass it to synth with --schema.'
                ),
            ],
        )


@public
def schema(
    data: options.Data,
    *,
    person: options.Person = None,
    row_is_person: options.RowIsPerson = False,
    layout: LayoutOption = None,
) -> Draft:
    """Draft a schema for a table. This reads the real rows and is not private.

    Without `person` or `row_is_person`, people are told apart by every identifier that repeats.

    Example:
        >>> real = tabtrust.adult().head(2000).select("age", "sex", "income")
        >>> [field["type"] for field in tabtrust.schema(real).fields]
        ['integer', 'string', 'string']
    """
    require_one_unit(person, row_is_person)
    rows = open_table(data, layout, peek=True).read()
    if person is not None:
        require_column(person, rows.names, "--person")
    people = _People(rows, {} if row_is_person else _persons(rows, person))
    fields, doubts = zip(
        *(_field(people, name, name == person) for name in rows.names), strict=True
    )
    if people.persons and person is None:
        doubts += (
            f"Values repeat in {listed([*people.persons])}, so rows that share one counted as one "
            "person. Give --person or --row-is-person to settle that, as synth will ask too.",
        )
    dates = [field["name"] for field in fields if field["type"] in ("date", "datetime")]
    rules, doubts = _orders(people, dates), tuple(filter(None, doubts))
    return Draft(fields, rules, doubts, paths_among(data), tuple(people.persons))


@dataclass(frozen=True)
class _People:
    """`persons` holds each row's person, by each column that may name people."""

    rows: Rows
    persons: Mapping[str, Ints]

    def count(self, cells: Ints, size: int) -> Ints:
        """The fewest people that each cell may hold."""
        counts = [head_count(cells, size, own) for own in (None, *self.persons.values())]
        fewest: Ints = np.min(counts, axis=0)
        return fewest

    def are_many(self, name: str, place: Callable[[pl.Series], Ints], counts: Ints) -> Flags:
        """Which of a column's values, of `counts` rows each, enough people have.

        `place` gives each text's value, or one past the last.
        """
        if self.persons and counts.max(initial=0) >= SMALLEST_CELL:
            counts = self.count(self.rows.map(name, place), counts.size + 1)[:-1]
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
    rows = people.rows
    texts, counts = present(rows, name)
    if is_person or (identifiers.named_like_identifier(name) and not _is_flag(name, texts)):
        # Left unsaid, the name does the withholding, and a shared surname stops no run.
        said = {"identifier": True} if is_person or identifiers.named_like_key(name) else {}
        return {"name": name, "type": "string", **said}, ""
    notation, doubt = None, ""
    try:
        if rows.frame.schema[name] != pl.Boolean:
            notation = exact_notation(texts, counts, name=name, known=rows.conventions)
    except UnclearError as error:
        doubt = f"{error.message} Until then the column is drafted as text."
    if notation is None:
        field, limits = _text(texts, counts, people.are_many(name, partial(_places, texts), counts))
        filled = counts.sum()
    else:
        values = notation.parse(texts)
        read = ~np.isnan(values)
        values, positions = np.unique(values[read], return_inverse=True)
        field = _describe(notation, stored_as_float=rows.frame.schema[name].is_float())
        sizes = np.bincount(positions, counts[read]).astype(np.int64)
        common = people.are_many(name, lambda own: values.searchsorted(notation.parse(own)), sizes)
        limits = _limits(notation, values, sizes, common)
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


def _is_flag(name: str, texts: pl.Series) -> bool:
    values = texts.filter(~texts.is_in(GAPS))
    return identifiers.may_be_flag(name) and len(values) > 0 and identifiers.are_yes_or_no(values)


def _orders(people: _People, dates: list[str]) -> tuple[dict[str, Any], ...]:
    """A rule for each pair of date columns that is always in order, where chance could upset it."""
    rows, days = people.rows, {}
    for name in dates:
        notation = exact_notation(*present(rows, name), name=name, known=rows.conventions)
        assert isinstance(notation, Dates)
        days[name] = rows.map(name, notation.parse) / notation.per_day
    return tuple(
        {"order": [first, second]}
        for first, second in permutations(dates, 2)
        if people.count((days[first] < days[second]).astype(np.int64), 2)[1] >= SMALLEST_CELL
        and not (days[first] > days[second]).any()
        and np.nanmax(days[first]) > np.nanmin(days[second])
    )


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


def _in_words(field: dict[str, Any]) -> str:
    limits = field.get("constraints", {})
    named = identifiers.named_like_identifier(field["name"]) and field["type"] == "string"
    if limits.get("unique") or field.get("identifier", named and "enum" not in limits):
        return "an identifier, left empty"
    if "enum" in limits:
        values = listed([str(value) for value in limits["enum"]], 3)
        return values if len(values) <= 40 else counted(len(limits["enum"]), "value")
    if "minimum" in limits:
        return f"{limits['minimum']} to {limits['maximum']}"
    return "true and false" if field["type"] == "boolean" else "no values"
