"""One field of a Frictionless Table Schema. Each key that bears on values is used or refused."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats
from tabtrust.data.column import MAX_BINS, Column
from tabtrust.data.conditions import Condition
from tabtrust.errors import InputError, require_whole
from tabtrust.parsing.forms import GAPS, MISSING_WORDS, AnyDates
from tabtrust.parsing.grids import Grid, Months
from tabtrust.parsing.notation import DATE_FORMAT, Dates, Notation, Numbers, NumbersInText, value_of
from tabtrust.parsing.rows import spell
from tabtrust.parsing.spacing import DATE_STEPS, date_grid
from tabtrust.report.words import listed

LISTED_RANGE = 128
"""A declared range of up to so many whole numbers gives each one a cell. Set by hand."""
LARGEST = 2.0**53
"""Up to here, a float holds every whole number."""
_TRUE, _FALSE = ["true", "True", "TRUE", "1"], ["false", "False", "FALSE", "0"]
_NUMBER_TYPES, _DATE_TYPES = ("integer", "number", "year"), ("date", "datetime")
_TEXT_TYPES = ("string", "time", "yearmonth", "duration")
_TYPES = (*_NUMBER_TYPES, "boolean", *_DATE_TYPES, "any", *_TEXT_TYPES)
_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
_TEXT_LIMITS = ("pattern", "minLength", "maxLength")
_NUMBER_KEYS = ("decimals", "decimalChar", "groupChar", "bareNumber", "prefix", "suffix")
_SPACING_KEYS = ("step", "origin")
_TRUTHS = ("trueValues", "falseValues")
_CONSTRAINTS = (*_BOUNDS, *_TEXT_LIMITS, "enum", "required", "unique")
_FIELD_KEYS = (
    *("name", "type", "format", "constraints", "categories", "categoriesOrdered", "rdfType"),
    *("missingValues", "identifier", *_TRUTHS, *_NUMBER_KEYS, *_SPACING_KEYS),
)
_KEYS_OF_TYPES = {
    _BOUNDS: (*_NUMBER_TYPES, *_DATE_TYPES),
    _SPACING_KEYS: (*_NUMBER_TYPES, *_DATE_TYPES),
    _TEXT_LIMITS: _TEXT_TYPES,
    _NUMBER_KEYS: _NUMBER_TYPES,
    _TRUTHS: ("boolean",),
}
_IDENTIFYING_FORMATS = ("email", "uuid")


@dataclass(frozen=True)
class TextLimits:
    """The `pattern` that a whole text must match, and the bounds on its length."""

    pattern: str | None = None
    shortest: int = 0
    longest: int | None = None

    def allowed(self, texts: Sequence[str]) -> tuple[str, ...]:
        """Those of the texts that keep the limits."""
        cells = pl.Series(texts, dtype=pl.String)
        kept = cells.str.len_chars() >= self.shortest
        if self.longest is not None:
            kept &= cells.str.len_chars() <= self.longest
        if self.pattern is not None:
            kept &= cells.str.contains(f"^(?:{self.pattern})$")
        return tuple(cells.filter(kept))


@dataclass(frozen=True)
class SchemaField:
    """One declared column. `column` holds what is known of it; discovery finds the rest.

    If it is `complete`, every cell is known. If it is `closed`, no value outside them is written.
    A `withheld` one is left empty. `identifier` is the owner's word on whether it is one, if any.
    An `exclusive` bound is the nearest value inside, which depends on the column's precision.
    """

    column: Column
    complete: bool = False
    closed: bool = False
    required: bool = False
    withheld: bool = False
    minimum: float | None = None
    maximum: float | None = None
    exclusive: bool = False
    typed: bool = True
    identifier: bool | None = None
    limits: TextLimits | None = None

    def admits(self, value: Condition) -> bool:
        """Whether the column may hold the one `value`, as far as it is declared."""
        column = self.column
        if self.complete:
            return bool(value.shares(column).any())
        if column.notation is None:
            return True
        numbers = value.spans(column)[:, 0]
        is_below = self.minimum is not None and (numbers < self.minimum).any()
        is_above = self.maximum is not None and (numbers > self.maximum).any()
        return bool(numbers.size) and not (is_below or is_above)

    def emptied(self) -> "SchemaField":
        """This field, withheld."""
        column = Column(
            self.column.name, self.column.notation, missing_words=self.column.missing_words
        )
        return SchemaField(column, complete=True, withheld=True, identifier=self.identifier)


def read_field(entry: Mapping[str, Any], missing: tuple[str, ...]) -> SchemaField:
    """`missing` are the schema's missing values, which the field's own replace."""
    limits = part(entry, "constraints", Mapping, {})
    _check_keys(entry, limits)
    listing = _listing(entry, limits)
    given = {key for key, value in (*entry.items(), *limits.items()) if value is not None}
    form = part(entry, "format", str, "default").removeprefix("fmt:")
    kind = entry.get("type") or _implied_type(listing, limits, given, form)
    _check_type(kind, given, form)
    column = Column(entry["name"], missing_words=missing_values(entry, missing))
    notation = _notation(entry, kind, form)
    if notation is not None:
        notation = _spaced(notation, entry)
    if kind == "boolean":
        field = _boolean(column, entry, listing)
    elif notation is None:
        field = _text(column, limits, listing, typed=kind != "any" or bool(listing))
    else:
        field = _quantity(column, notation, limits, listing, whole=kind != "number")
    identifier = part(entry, "identifier", bool, None)
    if part(limits, "unique", bool, False) or form in _IDENTIFYING_FORMATS:
        identifier = identifier is not False
    elif identifier is None and (listing or kind == "boolean"):
        identifier = False
    return replace(field, required=part(limits, "required", bool, False), identifier=identifier)


def missing_values(holder: Mapping[str, Any], default: tuple[str, ...] = ()) -> tuple[str, ...]:
    """A stored -99.0 is spelt -99, so a declared "-99.0" stands for both."""
    words = _texts(part(holder, "missingValues", list, list(default)))
    whole = (re.sub(r"^(-?[0-9]+)\.0+$", r"\1", word) for word in words)
    return tuple(dict.fromkeys((*words, *whole)))


def part(holder: Mapping[str, Any], key: str, expected: Any, default: Any) -> Any:
    """The value of a key, which must be of the `expected` type."""
    value = holder.get(key)
    if value is not None and not isinstance(value, expected):
        raise InputError(
            f'"{key}" cannot be {value!r} in a schema. See docs/schema.md for its form.'
        )
    return default if value is None else value


def refuse_near_misses(holder: Mapping[str, Any], known: Sequence[str]) -> None:
    """Frictionless allows any other key, but a misspelt one would silently do nothing."""
    spellings = {key.lower(): key for key in known}
    for key in sorted(holder.keys() - {*known}, key=str):
        plain = str(key).lower().replace("_", "")
        cut_short = [each for each in spellings if len(plain) >= 3 and each.startswith(plain)]
        for meant in difflib.get_close_matches(plain, spellings, 1, 0.8) or cut_short:
            raise InputError(
                f'"{key}" is not a key of a schema. Did you mean "{spellings[meant]}"?'
            )


def _check_keys(entry: Mapping[str, Any], limits: Mapping[str, Any]) -> None:
    for key in sorted(entry.keys() & set(_CONSTRAINTS)):
        raise InputError(f'"{key}" would have no effect here. Move it into "constraints".')
    for key in sorted(limits.keys() & set(_FIELD_KEYS)):
        raise InputError(f'"{key}" would have no effect here. Move it out of "constraints".')
    refuse_near_misses(entry, _FIELD_KEYS)
    refuse_near_misses(limits, _CONSTRAINTS)
    for key in sorted(limits.keys() - set(_CONSTRAINTS), key=str):
        raise InputError(f'the constraint "{key}" is not supported. Remove it.')


def _check_type(kind: Any, given: set[str], form: str) -> None:
    if kind not in _TYPES:
        raise InputError(f"the type {kind!r} is not supported. Use one of {', '.join(_TYPES)}.")
    for keys, kinds in _KEYS_OF_TYPES.items():
        for key in sorted(given.intersection(keys)) if kind not in kinds else ():
            raise InputError(
                f'"{key}" needs the "type" {listed(kinds, joint="or")}. Give that, or remove it.'
            )
    # Text is copied as it stands, so it keeps its format without being told.
    formats = ("uri", "binary", *_IDENTIFYING_FORMATS) if kind == "string" else ()
    if kind not in (*_DATE_TYPES, "time") and form not in ("default", "any", *formats):
        raise InputError(
            f'the format {form!r} is not one of the type {kind}. Correct the "type", or remove it.'
        )


def _listing(entry: Mapping[str, Any], limits: Mapping[str, Any]) -> list[Any]:
    categories = _plain(part(entry, "categories", list, []))
    enum = _plain(part(limits, "enum", list, []))
    if categories and (stray := [each for each in _texts(enum) if each not in _texts(categories)]):
        raise InputError(f'its "enum" has {stray[0]!r}, which its "categories" lack. Add it there.')
    if (size := len(_texts(enum or categories))) > MAX_BINS:
        raise InputError(f"it lists {size:,} values. Group them into {MAX_BINS:,} or fewer.")
    return enum or categories


def _implied_type(listing: list[Any], limits: Mapping[str, Any], given: set[str], form: str) -> str:
    """The type that the other keys of a field without one call for."""
    if given.intersection(_TRUTHS):
        return "boolean"
    if given.intersection(_NUMBER_KEYS):
        return "number"
    if given.intersection(_TEXT_LIMITS) or form in _IDENTIFYING_FORMATS:
        return "string"
    if "%" in form:
        return "datetime" if "%M" in form else "date"
    values = listing or [limits[key] for key in given.intersection(_BOUNDS)]
    if values and all(type(value) in (int, float) for value in values):
        return "integer" if all(type(value) is int for value in values) else "number"
    return "any"


def _boolean(column: Column, entry: Mapping[str, Any], listing: list[Any]) -> SchemaField:
    true = _texts(part(entry, "trueValues", list, _TRUE))
    labels = tuple(dict.fromkeys(_texts(part(entry, "falseValues", list, _FALSE)) + true))
    truths = {each if isinstance(each, bool) else spell(each) in true for each in listing}
    kept = [each for each in labels if not listing or (each in true) in truths]
    column = replace(column, labels=_present(column, kept), boolean=True, true_labels=true)
    return SchemaField(column, complete=True)


def _text(column: Column, given: Mapping[str, Any], listing: list[Any], typed: bool) -> SchemaField:
    limits = TextLimits(
        part(given, "pattern", str, None),
        part(given, "minLength", int, 0),
        part(given, "maxLength", int, None),
    )
    try:
        limits.allowed(["a"])
    except (pl.exceptions.PolarsError, OverflowError, UnicodeError):
        raise InputError('its "pattern" or length cannot be read. Correct it.') from None
    if values := _texts(listing):
        return SchemaField(replace(column, labels=_present(column, limits.allowed(values))), True)
    return SchemaField(column, typed=typed, limits=None if limits == TextLimits() else limits)


def _quantity(
    column: Column, notation: Notation, limits: Mapping[str, Any], listing: list[Any], whole: bool
) -> SchemaField:
    blank = next((word for word in column.missing_words if word in MISSING_WORDS), "")
    words = (*column.missing_words, *GAPS)
    column = replace(column, notation=notation, missing_words=words, blank=blank)
    low, high = _bounds(notation, limits)
    if listing:
        points = np.unique([_point(notation, value) for value in listing])
        if whole and (points % 1).any():
            raise InputError('it lists a fraction. Remove it, or make the "type" number.')
        points = _without_missing(column, points[(points >= low) & (points <= high)])
        return SchemaField(replace(column, low=points, high=points, listed=True), complete=True)
    low = float(notation.grid.at_or_above(np.array([low]))[0])
    high = float(notation.grid.at_or_below(np.array([high]))[0])
    if low > high:
        raise InputError("no value of its type lies between its bounds. Widen them.")
    # Dates in any format need discovery to tell day from month.
    grid = notation.grid
    countable = grid.step == 1 or notation.spacing or isinstance(grid, Months)
    if countable and high - low < LISTED_RANGE * grid.step and type(notation) is not AnyDates:
        first, last = grid.index(np.array([low, high]))
        points = _without_missing(column, grid.point(np.arange(first, last + 1)))
        return SchemaField(replace(column, low=points, high=points), complete=True)
    minimum, maximum = (end if np.isfinite(end) else None for end in (low, high))
    exclusive = any(limits.get(key) is not None for key in _BOUNDS[1::2])
    return SchemaField(column, minimum=minimum, maximum=maximum, exclusive=exclusive)


def _bounds(notation: Notation, limits: Mapping[str, Any]) -> tuple[float, float]:
    """The least and the greatest number that all of the bounds allow."""
    least, above, most, below = (
        none if limits.get(key) is None else _point(notation, limits[key])
        for key, none in zip(_BOUNDS, (-np.inf, -np.inf, np.inf, np.inf), strict=True)
    )
    if max(least, above) > min(most, below):
        raise InputError("its minimum is above its maximum. Swap them.")
    low = least if least > above or np.isinf(above) else np.nextafter(above, np.inf)
    high = most if most < below or np.isinf(below) else np.nextafter(below, -np.inf)
    return float(low), float(high)


def _present(column: Column, labels: Sequence[str]) -> tuple[str, ...]:
    """A missing value is missing even if it is listed too."""
    kept = tuple(label for label in labels if label not in column.missing_words)
    _require_some(len(kept))
    return kept


def _without_missing(column: Column, points: Floats) -> Floats:
    assert column.notation is not None
    codes = column.notation.parse(pl.Series(column.missing_words, dtype=pl.String))
    kept: Flags = ~np.isin(points, codes)
    _require_some(int(kept.sum()))
    return points[kept]


def _require_some(values: int) -> None:
    if not values:
        raise InputError("its constraints and missing values leave it no value. Correct them.")


def _notation(entry: Mapping[str, Any], kind: str, form: str) -> Notation | None:
    if kind in _NUMBER_TYPES:
        decimals = part(entry, "decimals", int, None if kind == "number" else 0)
        if decimals is not None:
            require_whole('its "decimals"', decimals, -9, 12 if kind == "number" else 0)
        marks = part(entry, "decimalChar", str, "."), part(entry, "groupChar", str, "")
        if marks[1] == "." and entry.get("decimalChar") is None and kind != "number":
            marks = ",", "."
        if marks[0] not in (".", ",") or marks[1] not in {"", ".", ",", " ", "'"} - {marks[0]}:
            raise InputError('its "decimalChar" must be . or , and its "groupChar" another mark.')
        affixes = part(entry, "prefix", str, ""), part(entry, "suffix", str, "")
        if not re.fullmatch("[$€£% ]*", "".join(affixes)):
            raise InputError('its "prefix" and "suffix" may hold only $, €, £ or %.')
        numbers = Numbers if part(entry, "bareNumber", bool, True) else NumbersInText
        return numbers(decimals, max(decimals or 0, 0), *marks, *affixes, integer=kind != "number")
    if kind not in _DATE_TYPES:
        return None
    if form in ("default", "any"):
        dates = AnyDates if form == "any" else Dates
        return dates(clock="T%H:%M:%S" if kind == "datetime" else "")
    parts = re.fullmatch(DATE_FORMAT, re.sub(r"\.%f|%\.f", "", form))
    units = ("%[Yy]", "%[mbB]", *(["%d"] if "%d" in form or "%M" in form else []))
    if parts is None or any(len(re.findall(unit, parts[1])) != 1 for unit in units):
        raise InputError(
            f"the format {form!r} is not supported. It needs a year, a month and a day, "
            "as in %d/%m/%Y or %Y-%m-%d %H:%M. Months need no day, as in %Y%m."
        )
    return Dates(parts[1], parts[2] or "")


def _spaced(notation: Notation, entry: Mapping[str, Any]) -> Notation:
    """With the grid that the field's "step" and "origin" declare."""
    step, origin = entry.get("step"), entry.get("origin")
    if step is None:
        if origin is not None:
            raise InputError('its "origin" needs a "step". Give that, or remove it.')
        return notation
    start = 0.0 if origin is None else _point(notation, origin)
    if isinstance(notation, Dates):
        if not isinstance(step, str) or (grid := date_grid(notation, step, start)) is None:
            steps = ", ".join(DATE_STEPS)
            raise InputError(
                f'its "step" cannot be {step!r}. Use {steps}, or a '
                'multiple such as "15 minutes", and nothing finer than its format shows.'
            )
        return replace(notation, spacing=grid)
    if type(step) not in (int, float) or not 0 < step < LARGEST:
        raise InputError(f'its "step" cannot be {step!r}. Give a number above 0, such as 0.25.')
    grid = Grid(float(step), start)
    if grid.decimals > (12 if notation.decimals is None else max(notation.decimals, 0)):
        raise InputError('its "step" or "origin" has more decimals than it allows. Correct them.')
    decimals = grid.decimals if notation.decimals is None else notation.decimals
    return replace(notation, decimals=decimals, spacing=grid)


def _point(notation: Notation, value: Any) -> float:
    point = value_of(notation, value)
    if np.isnan(point) or abs(point) > LARGEST:
        raise InputError(f"{value!r} is not a value of its type, or is too large. Correct it.")
    return point


def _plain(values: Sequence[Any]) -> list[Any]:
    """Frictionless allows plain values or {"value": ..., "label": ...}."""
    plain = (value.get("value") if isinstance(value, Mapping) else value for value in values)
    return [value for value in plain if value is not None]


def _texts(values: Sequence[Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for text in map(spell, _plain(values)) if text))
