"""A table's cells as plain text, whatever type its container gave them.

A stored type is a fact about all rows together: one missing value turns a pandas column of
integers into floats. So each cell is spelt as text on its own, and the type is decided later.
"""

import datetime
import decimal
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tabtrust.arrays import Ints
from tabtrust.errors import InputError

# Text that a spreadsheet would run. A sign that is followed only by digits and the like is safe.
FORMULA = r"(?s)'*(?:[=@].|[+-].*[A-Za-z(=|!])"


class Rows:
    """The rows of a table. Work on cells is done once for each distinct one."""

    def __init__(self, frame: pl.DataFrame, escaped: bool = False):
        self.frame = frame
        self.names = tuple(frame.columns)
        self._escaped = escaped
        self._distinct: dict[str, tuple[pl.Series, Ints]] = {}
        for name, dtype in frame.schema.items():
            if dtype.is_nested() or dtype in (pl.Binary, pl.Object, pl.Duration):
                raise InputError(
                    f"The column {name!r} has the type {dtype.base_type()}, which is not text, a "
                    "number or a date. Convert it or leave it out."
                )

    def __len__(self) -> int:
        return self.frame.height

    def distinct(self, name: str) -> tuple[pl.Series, Ints]:
        """Each distinct text of a column, null included, and how many rows hold it."""
        if name not in self._distinct:
            stored = self._column(name).value_counts()
            tally = (
                stored.with_columns(self._spell(stored["cell"]))
                .group_by("cell")
                .agg(pl.col("count").cast(pl.Int64).sum())
            )
            self._distinct[name] = tally["cell"], tally["count"].to_numpy()
        return self._distinct[name]

    def map(self, name: str, convert: Callable[[pl.Series], NDArray[Any]]) -> NDArray[Any]:
        """Apply `convert` to a column's texts, giving one result for each row."""
        cells = self._column(name)
        stored = cells.unique()
        results = convert(self._spell(stored))
        if len(stored) < 2:
            return results.repeat(len(cells))
        return cells.replace_strict(stored, pl.Series(results)).to_numpy()

    def at_most(self, limit: int, person: str) -> "Rows":
        """Keep each person's `limit` rows of smallest content hash. Missing ids are one person."""
        digest = np.zeros(len(self), dtype=np.uint64)
        for name in self.names:
            digest = _mix(digest ^ self.map(name, lambda texts: texts.hash().to_numpy()))
        keys = pl.DataFrame({"id": self._spell(self._column(person)), "digest": digest})
        kept = keys.select(pl.col("digest").rank("ordinal").over("id") <= limit).to_series()
        return Rows(self.frame.filter(kept), self._escaped)

    def _column(self, name: str) -> pl.Series:
        cells = self.frame.get_column(name).alias("cell")
        if cells.dtype.is_float():
            return cells.fill_nan(None)
        return cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum, pl.Null) else cells

    def _spell(self, cells: pl.Series) -> pl.Series:
        texts = as_text(cells)
        return unescape(texts) if self._escaped else texts


def as_text(cells: pl.Series) -> pl.Series:
    """Spell typed cells, so that 1 and 1.0 agree, as do a date and its midnight. Blank is null."""
    cell = pl.first()
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    if cells.dtype.is_float():
        whole = (cell == cell.round()) & (cell.abs() < 1e18)
        digits = cell.cast(pl.Int64, strict=False).cast(pl.String)
        text = pl.when(whole).then(digits).otherwise(cell.fill_nan(None).cast(pl.String))
    elif cells.dtype == pl.Decimal:
        text = cell.cast(pl.String).str.replace(r"\.0*$|(\.[0-9]*[1-9])0+$", "${1}")
    elif isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        text = cell.dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%dT%H:%M:%SZ")
    elif cells.dtype == pl.Datetime:
        text = cell.dt.to_string("%Y-%m-%d %H:%M:%S").str.strip_suffix(" 00:00:00")
    else:
        text = cell.cast(pl.String).str.strip_chars().replace("", None)
    return cells.to_frame().select(text.alias(cells.name)).to_series()


def spell(cell: object) -> str:
    """Spell one Python object as `as_text` would."""
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, float | np.floating):
        return str(int(cell)) if float(cell).is_integer() and abs(cell) < 1e18 else str(cell)
    if isinstance(cell, decimal.Decimal):
        return format(cell.normalize(), "f")
    if isinstance(cell, datetime.datetime) and cell.tzinfo:
        return f"{cell.astimezone(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
    if isinstance(cell, datetime.datetime):
        return f"{cell:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")
    return str(cell).strip()


def escape(texts: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return texts.str.replace(f"^({FORMULA})", "'${1}")


def unescape(texts: pl.Series) -> pl.Series:
    """Undo `escape`."""
    return texts.str.replace(f"^'({FORMULA})", "${1}")


def _mix(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    mixed: NDArray[np.uint64] = (bits ^ (bits >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return mixed
