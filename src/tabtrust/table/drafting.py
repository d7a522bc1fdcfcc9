"""Drafting a schema from the real rows, for their owner to correct. Nothing here is private."""

import copy
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints
from tabtrust.files import FilePath, paths_among, text_writer
from tabtrust.report.content import SMALLEST_CELL, Finding, Report, Result, Table
from tabtrust.report.words import counted, listed
from tabtrust.table import forms
from tabtrust.table.column import MAX_CELLS
from tabtrust.table.conventions import Conventions, UnclearError
from tabtrust.table.forms import MISSING_WORDS, Kind, Tally
from tabtrust.table.layout import Layout
from tabtrust.table.notation import Dates, Grid, Notation
from tabtrust.table.reading import open_table
from tabtrust.table.rows import Rows
from tabtrust.table.schema import DRAFT_MARKER, LARGEST, LISTED_RANGE

_MOST_LISTED_NUMBERS = 64
_NEARLY_ALL = 0.9


@dataclass(frozen=True, repr=False)
class Draft(Result):
    """A Frictionless Table Schema that `synth` refuses until it is reviewed.

    `doubts` say where the draft may have misread a column.
    """

    fields: tuple[dict[str, Any], ...]
    rules: tuple[dict[str, Any], ...] = ()
    doubts: tuple[str, ...] = ()
    protected: tuple[Path, ...] = ()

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
                    f"Values in fewer than {SMALLEST_CELL} rows are left out, and bounds are "
                    f'rounded outward. Correct the file, delete its "{DRAFT_MARKER}" line, and '
                    "pass it to synth with --schema."
                ),
            ],
        )


def schema(data: Any, *, layout: Layout | None = None) -> Draft:
    """Draft a schema for a table. This reads the real rows and is not private."""
    rows = open_table(data, layout, peek=True).read()
    fields, doubts = zip(*(_field(rows, name) for name in rows.names), strict=True)
    dates = [field["name"] for field in fields if field["type"] in ("date", "datetime")]
    return Draft(fields, _orders(rows, dates), tuple(filter(None, doubts)), paths_among(data))


def present(rows: Rows, name: str) -> tuple[pl.Series, Ints]:
    """A column's distinct texts without the missing one, sorted, and their counts."""
    texts, counts = rows.distinct(name)
    order = texts.arg_sort(nulls_last=True).to_numpy()[: len(texts) - texts.null_count()]
    return texts.gather(order), counts[order]


def exact_notation(
    texts: pl.Series,
    counts: Ints,
    enough: float = _NEARLY_ALL,
    *,
    name: str,
    known: Conventions,
) -> Notation | None:
    """How a column is written if `enough` of it is numbers or dates, by an exact vote."""

    def poll(options: int, answer: Callable[[pl.Series], Ints]) -> Tally:
        return Tally(np.bincount(answer(texts), counts, options + 1)[:options].astype(float), 0.0)

    votes = poll(len(Kind), forms.kinds).votes[: Kind.MISSING_WORD]
    if votes[Kind.DATE] > enough * votes.sum():
        dates = forms.date_style(poll, known)
        if dates is None and forms.date_style(poll, replace(known, day_first=True)):
            raise UnclearError.of_dates(name)
        return dates
    if (
        votes[Kind.NUMBER] <= enough * votes.sum()
        or votes[Kind.CODE] > forms.CODE_SHARE * votes.sum()
    ):
        return None
    style, guessed = forms.number_style(poll, known)
    if guessed:
        raise UnclearError.of_numbers(name)
    numbers = forms.precision(poll, style)
    values = numbers.parse(texts)
    return None if np.isnan(values).all() else numbers.holding(values)


def _field(rows: Rows, name: str) -> tuple[dict[str, Any], str]:
    """The column's entry, and any doubt about it."""
    texts, counts = present(rows, name)
    notation, doubt = None, ""
    try:
        if rows.frame.schema[name] != pl.Boolean:
            notation = exact_notation(texts, counts, name=name, known=rows.conventions)
    except UnclearError as error:
        doubt = f"{error} Until then the column is drafted as text."
    if notation is None:
        field, limits = _text(texts, counts)
        filled = counts.sum()
    else:
        values = notation.parse(texts)
        read = ~np.isnan(values)
        values, positions = np.unique(values[read], return_inverse=True)
        field = _describe(notation, stored_as_float=rows.frame.schema[name].is_float())
        limits = _limits(name, notation, values, np.bincount(positions, counts[read]))
        if strays := counts[~read & ~texts.is_in(MISSING_WORDS).to_numpy()].sum():
            doubt = (
                f"{name} has {counted(strays, 'cell')} that cannot be read as its type, and will "
                "come out empty. Look for a stray word, or a row of totals or units."
            )
        if words := [word for word in MISSING_WORDS if word in texts]:
            field["missingValues"] = [*words, ""]
        filled = counts[read].sum()
    if 0 < filled == len(rows):
        limits = {"required": True} | limits
    return {"name": name} | field | ({"constraints": limits} if limits else {}), doubt


def _orders(rows: Rows, dates: list[str]) -> tuple[dict[str, Any], ...]:
    """A rule for each pair of date columns that is always in order, where chance could upset it."""
    days = {}
    for name in dates:
        notation = exact_notation(*present(rows, name), name=name, known=rows.conventions)
        assert isinstance(notation, Dates)
        days[name] = rows.map(name, notation.parse) / notation.per_day
    return tuple(
        {"order": [first, second]}
        for first, second in permutations(dates, 2)
        if (days[first] < days[second]).sum() >= SMALLEST_CELL
        and not (days[first] > days[second]).any()
        and np.nanmax(days[first]) > np.nanmin(days[second])
    )


def _text(texts: pl.Series, counts: Ints) -> tuple[dict[str, Any], dict[str, Any]]:
    if len(texts) and texts.str.to_lowercase().is_in(["true", "false"]).all():
        return {"type": "boolean"}, {}
    common = texts.filter(counts >= SMALLEST_CELL).head(MAX_CELLS).to_list()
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


def _limits(name: str, notation: Notation, values: Floats, counts: Floats | Ints) -> dict[str, Any]:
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
    named = len(values) > counts.sum() / SMALLEST_CELL and forms.IDENTIFIER_NAME.search(name)
    if notation.integer and len(values) >= 100 and (numbered or named):
        return {"unique": True}
    common = counts >= SMALLEST_CELL
    scattered = not notation.integer or span >= LISTED_RANGE or 2 * len(values) < span
    if (
        scattered
        and len(values) <= _MOST_LISTED_NUMBERS
        and counts[common].sum() >= 0.99 * counts.sum()
    ):
        return {"enum": [_plain(value) for value in values[common]]}
    magnitude = math.floor(math.log10(span / 2 or abs(values[0]) or 1))
    unit = max(10.0**magnitude, notation.grid.step, 1e-15)
    # An end that many rows share is no secret; a rare one is moved out to a round number.
    low = values[0] if common[0] else -Grid(unit).at_or_above(-values[:1])[0]
    high = values[-1] if common[-1] else Grid(unit).at_or_above(values[-1:])[0]
    low, high = np.clip([low, high], -LARGEST, LARGEST)
    return {"minimum": _plain(low), "maximum": _plain(high)}


def _plain(value: float) -> int | float:
    return int(value) if float(value).is_integer() else float(value)


def _in_words(field: dict[str, Any]) -> str:
    limits = field.get("constraints", {})
    if limits.get("unique"):
        return "an identifier, left empty"
    if "enum" in limits:
        values = listed([str(value) for value in limits["enum"]], 3)
        return values if len(values) <= 40 else counted(len(limits["enum"]), "value")
    if "minimum" in limits:
        return f"{limits['minimum']} to {limits['maximum']}"
    return "true and false" if field["type"] == "boolean" else "no values"
