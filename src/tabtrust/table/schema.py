"""What the owner declares about a table. All of it is public.

A schema is a Frictionless Table Schema for some or all columns, with optional `rules`, or
private-pgm's `{column: size}` file.
"""

import difflib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tabtrust.errors import InputError, require_column, require_whole
from tabtrust.files import FilePath, read_json
from tabtrust.table.column import MAX_CELLS, Column
from tabtrust.table.forms import MISSING_WORDS
from tabtrust.table.notation import DATE_FORMAT, Dates, Notation, Numbers, value_of
from tabtrust.table.rows import spell
from tabtrust.table.rules import Rule, parse_rule

DRAFT_MARKER = "unreviewedDraft"
LISTED_RANGE = 128
LARGEST = 2.0**53
_TRUE, _FALSE = ["true", "True", "TRUE", "1"], ["false", "False", "FALSE", "0"]
_CONSTRAINTS = ("minimum", "maximum", "enum", "required", "unique")
_FIELD_KEYS = (
    *("name", "type", "format", "constraints", "categories", "missingValues", "trueValues"),
    *("falseValues", "decimals", "decimalChar", "groupChar", "prefix", "suffix"),
)
_UNUSED_KEYS = ("categoriesOrdered", "fieldsMatch", "rdfType", "uniqueKeys")
_TEXT_TYPES = ("string", "time", "yearmonth", "duration")
_TYPES = ("integer", "number", "boolean", "date", "datetime", "year", "any", *_TEXT_TYPES)


@dataclass(frozen=True)
class Field:
    """One declared column. `column` holds what is known of it; discovery finds the rest.

    If it is `complete`, every cell is known. If it is `closed`, no value outside them is written.
    """

    column: Column
    complete: bool = False
    closed: bool = False
    required: bool = False
    withheld: bool = False
    minimum: float | None = None
    maximum: float | None = None


@dataclass(frozen=True)
class Schema:
    """The declared columns by name, the rules, and the texts that mean missing in any column."""

    fields: Mapping[str, Field] = field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    missing_words: tuple[str, ...] = ()


def load_schema(source: FilePath | Mapping[str, Any] | None, names: Sequence[str]) -> Schema:
    """Read a schema from a file or a dictionary, and check it against the table's columns."""
    if source is None:
        return Schema()
    document = read_json(source) if isinstance(source, str | os.PathLike) else source
    if hasattr(document, "reviewed"):
        raise InputError(
            "The schema is a draft made from the real rows. Check it, then pass its .reviewed()."
        )
    if not isinstance(document, Mapping):
        raise InputError(
            'A schema is a JSON object with "fields". Draft one with `tabtrust schema`.'
        )
    if DRAFT_MARKER in document:
        raise InputError(
            "The schema is a draft made from the real rows, so it may reveal them. Correct it, "
            f'then delete its "{DRAFT_MARKER}" line to say that all it holds is public.'
        )
    if any(isinstance(document.get(key), list) for key in ("fields", "rules", "missingValues")):
        return _table_schema(document, names)
    for name, size in document.items():
        if not isinstance(size, int | np.integer):
            raise InputError(
                'The schema has neither a list of "fields" nor a size for each column. '
                "Draft one with `tabtrust schema`."
            )
        require_column(name, names, "The schema")
        require_whole(f"The schema's size for {name!r}", size, 1, MAX_CELLS)
    return Schema({name: _coded(name, size) for name, size in document.items()})


def _coded(name: str, size: int) -> Field:
    values = np.arange(size, dtype=np.float64)
    column = Column(name, Numbers(0, integer=True), values, values, listed=True)
    return Field(column, complete=True, closed=True, required=True)


def _table_schema(document: Mapping[str, Any], names: Sequence[str]) -> Schema:
    _refuse_near_misses(document, ("fields", "rules", "missingValues", "primaryKey"))
    missing = _texts(_part(document, "missingValues", list, []))
    keys = _part(document, "primaryKey", list | str, [])
    fields: dict[str, Field] = {}
    seen: set[str] = set()
    for entry in _part(document, "fields", list, []):
        if not isinstance(entry, Mapping) or not isinstance(entry.get("name"), str):
            raise InputError('Each of the schema\'s "fields" needs a "name". Add it.')
        name = entry["name"]
        require_column(name, names, "The schema")
        if name in seen:
            raise InputError(f"The schema declares {name!r} twice. Keep one of the two.")
        seen.add(name)
        try:
            declared = _field(entry, missing, is_key=keys in (name, [name]))
        except InputError as error:
            raise InputError(f"The schema's field {name!r}: {error}") from None
        if declared is not None:
            fields[name] = declared
    rules = tuple(parse_rule(rule, names) for rule in _part(document, "rules", list, []))
    return Schema(fields, rules, missing)


def _field(entry: Mapping[str, Any], missing: tuple[str, ...], is_key: bool) -> Field | None:
    limits = _part(entry, "constraints", Mapping, {})
    for key in entry.keys() & set(_CONSTRAINTS):
        raise InputError(f'"{key}" would have no effect here. Move it into "constraints".')
    _refuse_near_misses(entry, _FIELD_KEYS)
    _refuse_near_misses(limits, _CONSTRAINTS)
    listing = _plain(_part(entry, "categories", list, None) or _part(limits, "enum", list, []))
    values = _texts(listing)
    bounds = [limits.get("minimum"), limits.get("maximum")]
    kind = entry.get("type") or _implied_type(listing or [end for end in bounds if end is not None])
    if kind not in _TYPES:
        raise InputError(f"the type {kind!r} is not supported. Use one of {', '.join(_TYPES)}.")
    if len(values) > MAX_CELLS:
        raise InputError(
            f"it lists {len(values):,} values. Group them into {MAX_CELLS:,} or fewer."
        )
    missing = _texts(_part(entry, "missingValues", list, list(missing)))
    column = Column(entry["name"], missing_words=missing)
    required = _part(limits, "required", bool, False)
    notation = _notation(entry, kind)
    if is_key or _part(limits, "unique", bool, False):
        return Field(replace(column, notation=notation), complete=True, withheld=True)
    if kind == "any" and not values:
        return None
    if kind == "boolean":
        true = _texts(_part(entry, "trueValues", list, _TRUE))
        labels = tuple(dict.fromkeys(_texts(_part(entry, "falseValues", list, _FALSE)) + true))
        column = replace(column, labels=labels, boolean=True, true_labels=true)
        return Field(column, complete=True, required=required)
    if notation is None:
        return Field(replace(column, labels=values), complete=bool(values), required=required)
    blank = next((word for word in missing if word in MISSING_WORDS), "")
    column = replace(
        column, notation=notation, missing_words=(*missing, *MISSING_WORDS), blank=blank
    )
    if listing:
        points = np.unique([_point(notation, value) for value in listing])
        if kind != "number" and (points % 1).any():
            raise InputError('it lists a fraction. Remove it, or make the "type" number.')
        column = replace(column, low=points, high=points, listed=True)
        return Field(column, complete=True, required=required)
    low, high = (None if end is None else _point(notation, end) for end in bounds)
    if low is not None and high is not None and low > high:
        raise InputError("its minimum is above its maximum. Swap them.")
    if low is not None:
        low = float(notation.grid.at_or_above(np.array([low]))[0])
    if high is not None:
        high = 0.0 - float(notation.grid.at_or_above(np.array([-high]))[0])
    if low is not None and high is not None:
        if low > high:
            raise InputError("no value of its type lies between its bounds. Widen them.")
        if notation.grid.step == 1 and high - low < LISTED_RANGE:
            points = np.arange(low, high + 1)
            return Field(replace(column, low=points, high=points), True, required=required)
    return Field(column, required=required, minimum=low, maximum=high)


def _refuse_near_misses(holder: Mapping[str, Any], known: Sequence[str]) -> None:
    """Frictionless allows any other key, but a misspelt one would silently do nothing."""
    spellings = {key.lower(): key for key in known}
    for key in sorted(holder.keys() - {*known, *_UNUSED_KEYS}, key=str):
        plain = str(key).lower().replace("_", "")
        cut_short = [each for each in spellings if len(plain) >= 3 and each.startswith(plain)]
        for meant in difflib.get_close_matches(plain, spellings, 1, 0.8) or cut_short:
            raise InputError(
                f'"{key}" is not a key of a schema. Did you mean "{spellings[meant]}"?'
            )


def _implied_type(values: Sequence[Any]) -> str:
    if values and all(type(value) in (int, float) for value in values):
        return "integer" if all(type(value) is int for value in values) else "number"
    return "any"


def _notation(entry: Mapping[str, Any], kind: str) -> Notation | None:
    if kind in ("integer", "year", "number"):
        decimals = _part(entry, "decimals", int, None if kind == "number" else 0)
        if decimals is not None:
            require_whole('its "decimals"', decimals, -9, 12 if kind == "number" else 0)
        marks = _part(entry, "decimalChar", str, "."), _part(entry, "groupChar", str, "")
        if marks[0] not in (".", ",") or marks[1] not in {"", ".", ",", " ", "'"} - {marks[0]}:
            raise InputError('its "decimalChar" must be . or , and its "groupChar" another mark.')
        affixes = _part(entry, "prefix", str, ""), _part(entry, "suffix", str, "")
        if not re.fullmatch("[$€£% ]*", "".join(affixes)):
            raise InputError('its "prefix" and "suffix" may hold only $, €, £ or %.')
        return Numbers(decimals, max(decimals or 0, 0), *marks, *affixes, integer=kind != "number")
    if kind not in ("date", "datetime"):
        return None
    pattern = _part(entry, "format", str, "default")
    if pattern in ("default", "any"):
        return Dates(clock="T%H:%M:%S" if kind == "datetime" else "")
    parts = re.fullmatch(DATE_FORMAT, re.sub(r"\.%f|%\.f", "", pattern))
    units = ("%[Yy]", "%[mbB]", "%d")
    if parts is None or any(len(re.findall(unit, parts[1])) != 1 for unit in units):
        raise InputError(
            f"the format {pattern!r} is not supported. It needs a year, a month and a day, "
            "as in %d/%m/%Y or %Y-%m-%d %H:%M."
        )
    return Dates(parts[1], parts[2] or "")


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


def _part(holder: Mapping[str, Any], key: str, expected: Any, default: Any) -> Any:
    value = holder.get(key)
    if value is not None and not isinstance(value, expected):
        raise InputError(
            f'"{key}" cannot be {value!r} in a schema. See docs/schema.md for its form.'
        )
    return default if value is None else value
