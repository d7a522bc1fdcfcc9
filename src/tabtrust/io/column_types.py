"""The types that a declared column may be written with, and cells made to fit one.

A declared type is never copied into SQL. It is looked up here, and spelt anew.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tabtrust.io.catalogue import EXACT_DIGITS, CatalogueColumn
from tabtrust.parsing.rows import as_text

_DECLARED = re.compile(r"([A-Z0-9_ ]*?) *(?:\( *([0-9]{1,7}) *(?:, *([0-9]{1,7}) *)?\))?([A-Z ]*)")
_LONGEST_NAME = 64
"""No type that is known here has a longer one, and the pattern is slow on long text."""
_INTEGERS: dict[str, pl.DataType] = {
    "TINYINT": pl.Int8(),
    "SMALLINT": pl.Int16(),
    "INTEGER": pl.Int32(),
    "BIGINT": pl.Int64(),
    "UTINYINT": pl.UInt8(),
    "USMALLINT": pl.UInt16(),
    "UINTEGER": pl.UInt32(),
    "UBIGINT": pl.UInt64(),
}
_STANDARD_INTEGERS = ("SMALLINT", "INTEGER", "BIGINT")
_NEAREST_STANDARD = {"USMALLINT": "INTEGER", "UINTEGER": "BIGINT", "UBIGINT": "BIGINT"}
_SQLITE_NAMES = ("INT", "INT8", "DOUBLE", "DOUBLE PRECISION", "FLOAT", "BOOL", "CLOB")
"""Other names for its types, which a copy keeps."""
_LENGTHS = {
    **dict.fromkeys(("VARCHAR", "NVARCHAR", "CHARACTER VARYING"), "VARCHAR"),
    **dict.fromkeys(("CHAR", "NCHAR", "CHARACTER"), "CHAR"),
}
_MOST_DIGITS = 38
"""Of a decimal in polars and in DuckDB."""
_ROUNDING = 1e-14
"""The share by which arithmetic may leave a float off the decimal that it stands for."""
_UUID = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
_NUMERAL = r"^-?[0-9]+(\.[0-9]+)?$"
_MOMENT_FORMS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d")
_TRUE, _FALSE = ["true", "True", "TRUE", "1"], ["false", "False", "FALSE", "0"]


@dataclass(frozen=True)
class ColumnType:
    """Cells are held as the `dtype`. `sql` is its name, if not the database's usual one for that.

    Text must match the `pattern`, and be no longer than `length`. An `exact` type takes only cells
    that keep their spelling in it.
    """

    dtype: pl.DataType
    sql: str = ""
    length: int | None = None
    pattern: str = ""
    exact: bool = False

    def convert(self, cells: pl.Series, field: Mapping[str, Any]) -> pl.Series:
        """What it cannot hold is missing. The `field` says how any text is spelt."""
        if self.dtype == pl.String:
            is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum)
            texts = cells.cast(pl.String) if is_text else as_text(cells)
            # SQL pads such text with spaces, and ignores them when it compares.
            return texts.str.strip_chars_end(" ") if self.sql.startswith("CHAR") else texts
        if cells.dtype == self.dtype:
            return cells.fill_nan(None) if cells.dtype.is_float() else cells
        if self.dtype.is_numeric():
            return _numbers(cells, self.dtype, field)
        if self.dtype == pl.Boolean:
            true, false = field.get("trueValues", _TRUE), field.get("falseValues", _FALSE)
            truths = dict.fromkeys(map(str, false), False) | dict.fromkeys(map(str, true), True)
            return as_text(cells).replace_strict(truths, default=None, return_dtype=pl.Boolean)
        return _moments(cells, self.dtype, field)

    def holds(self, cells: pl.Series, field: Mapping[str, Any]) -> bool:
        """Whether no cell would be lost or changed."""
        if cells.dtype == self.dtype and self.length is None and not self.pattern:
            return True
        converted = self.convert(cells, field)
        if self.dtype == pl.String:
            is_short = self.length is None or (converted.str.len_chars() <= self.length).all()
            return is_short and (not self.pattern or converted.str.contains(self.pattern).all())
        if self.exact:
            return as_text(converted).equals(as_text(cells))
        lost = cells.filter(converted.is_null())
        return as_text(lost).null_count() == len(lost)


TEXT = ColumnType(pl.String())
_PLAIN = {
    "DATE": ColumnType(pl.Date()),
    "TIME": ColumnType(pl.Time()),
    "TIME WITHOUT TIME ZONE": ColumnType(pl.Time()),
    **dict.fromkeys(("DATETIME", "TIMESTAMP"), ColumnType(pl.Datetime("us"))),
    **dict.fromkeys(
        ("TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE"), ColumnType(pl.Datetime("us", "UTC"))
    ),
}
_OF_KINDS = {
    **dict.fromkeys(("integer", "year"), ColumnType(pl.Int64())),
    **dict.fromkeys(("string", "yearmonth", "duration"), TEXT),
    "number": ColumnType(pl.Float64()),
    "boolean": ColumnType(pl.Boolean()),
    "date": _PLAIN["DATE"],
    "datetime": _PLAIN["DATETIME"],
}


def declared_types(column: CatalogueColumn, source: str, target: str) -> list[ColumnType]:
    """The declared type, then wider ones. `source` and `target` are dialects, or "" for files."""
    found = _DECLARED.fullmatch(column.declared[:_LONGEST_NAME].upper())
    name = f"{found[1]}{found[4]}".strip() if found else ""
    size, scale = (int(each or 0) for each in found.group(2, 3)) if found else (0, 0)
    if name in ("NUMERIC", "DECIMAL", "HUGEINT", "UHUGEINT"):
        return _decimals(size, scale, target)
    if name in _SQLITE_NAMES and source == target == "sqlite" and column.type in _OF_KINDS:
        return [ColumnType(_OF_KINDS[column.type].dtype, name)]
    # In SQLite, these have 64 bits.
    if name in _INTEGERS and not ("sqlite" in (source, target) and name == "INTEGER"):
        is_known = target in ("duckdb", "") or (target, name) == ("sqlite", "TINYINT")
        own = name if is_known or name in _STANDARD_INTEGERS else ""
        least = _NEAREST_STANDARD.get(name, name if name in _STANDARD_INTEGERS else "SMALLINT")
        wider = _STANDARD_INTEGERS[_STANDARD_INTEGERS.index(least) :]
        return [ColumnType(_INTEGERS[each], each) for each in (own, *wider) if each]
    if name in ("REAL", "FLOAT") and source != "sqlite" and target != "sqlite":
        return [ColumnType(pl.Float32()), ColumnType(pl.Float64())]
    if name in _LENGTHS and size:
        return [ColumnType(pl.String(), f"{_LENGTHS[name]}({size})", size), TEXT]
    if name == "UUID":
        # SQLite would take a type of that name for a number's.
        return [ColumnType(pl.String(), "" if target == "sqlite" else name, pattern=_UUID), TEXT]
    if name == "DATETIME" and target == "sqlite":
        return [ColumnType(pl.Datetime("us"), name), _PLAIN["TIMESTAMPTZ"]]
    kind = _PLAIN.get(name) or _OF_KINDS.get(column.type)
    if kind and kind.dtype == pl.Datetime:
        return [kind, _PLAIN["TIMESTAMPTZ"]]
    return [kind] if kind else []


def _decimals(digits: int, scale: int, target: str) -> list[ColumnType]:
    is_sized = 0 < digits <= _MOST_DIGITS and scale <= digits
    if is_sized and (target != "sqlite" or digits <= EXACT_DIGITS):
        sizes = (digits,) if target == "sqlite" else (digits, _MOST_DIGITS)
        exact = [ColumnType(pl.Decimal(each, scale)) for each in sizes]
        return [*exact, *_decimals(0, 0, target)]
    # DuckDB's NUMERIC has three decimals, and SQLite's is an integer or a float.
    name = "" if target == "duckdb" else f"NUMERIC({digits}, {scale})" if is_sized else "NUMERIC"
    kinds = [ColumnType(dtype, name, exact=True) for dtype in (pl.Int64(), pl.Float64())]
    return [*kinds, *[ColumnType(pl.String(), name, pattern=_NUMERAL)] * (target == "postgres")]


def _numbers(cells: pl.Series, dtype: pl.DataType, field: Mapping[str, Any]) -> pl.Series:
    if not cells.dtype.is_numeric():
        cells = as_text(cells)
        for key, mark in ("groupChar", ""), ("decimalChar", "."):
            if isinstance(own := field.get(key), str) and own:
                cells = cells.str.replace_all(own, mark, literal=True)
        # A whole number may be spelt 45.0.
        cells = cells.str.replace(r"\.0*$", "")
    elif cells.dtype == pl.Float32:
        cells = as_text(cells)
    numbers = cells.cast(dtype, strict=False)
    if dtype.is_float() or cells.dtype.is_integer():
        return numbers
    before = cells.cast(pl.Float64, strict=False)
    is_kept = (numbers.cast(pl.Float64) - before).abs() <= before.abs() * _ROUNDING
    return _only(numbers, is_kept)


def _moments(cells: pl.Series, dtype: pl.DataType, field: Mapping[str, Any]) -> pl.Series:
    if isinstance(cells.dtype, pl.Datetime) and isinstance(dtype, pl.Datetime):
        if bool(cells.dtype.time_zone) == bool(dtype.time_zone):
            return cells.cast(dtype)
    elif cells.dtype == pl.Date and dtype == pl.Datetime:
        return cells.cast(dtype)
    text, own = pl.first(), str(field.get("format", "")).removeprefix("fmt:")
    frame, own = as_text(cells).to_frame(), own.replace(".%f", "%.f")
    given = [own] if "%" in own and not cells.dtype.is_temporal() else []
    if dtype == pl.Time:
        readings = [text.str.to_time(form, strict=False) for form in (*given, "%H:%M:%S%.f")]
    else:
        forms = [*given, *_MOMENT_FORMS]
        if getattr(dtype, "time_zone", None):
            forms += [f"{form}%#z" for form in _MOMENT_FORMS[:2]]
        else:
            forms = [form for form in forms if "z" not in form]
        readings = [
            text.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
            for form in forms
        ]
    try:
        moments = frame.select(pl.coalesce(readings)).to_series()
    except pl.exceptions.PolarsError:
        # The format is one that polars does not know.
        return _moments(cells, dtype, {})
    converted = moments.cast(dtype)
    return _only(converted, converted.cast(moments.dtype) == moments)


def _only(cells: pl.Series, kept: pl.Series) -> pl.Series:
    return pl.select(pl.when(kept).then(cells)).to_series().alias(cells.name)
