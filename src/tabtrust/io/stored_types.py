"""The types in which a workbook, an SPSS file or a Stata file holds a table's columns.

A column is numbers or dates only if every cell would read back the same. Otherwise it is text, so
that no cell changes how another is read.
"""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tabtrust.errors import InputError
from tabtrust.parsing.rows import as_text

# A numeral that comes back as it went in: no padding, and no tiny fraction.
_NUMERAL = r"^(?:0|-?[1-9][0-9]*(?:\.[0-9]*[1-9])?|-?0\.0{0,3}[1-9](?:[0-9]*[1-9])?)$"
_EXACT_DIGITS = 15
"""A float holds every decimal numeral of this length."""
_LARGEST = 8e307
"""Stata takes the floats a little above this for missing values."""
_LAST_DAY = datetime.date(9999, 12, 30)
_ADVICE = "End the name in .csv or .parquet."


@dataclass(frozen=True)
class Capacity:
    """The most that a format holds: `rows`, and `characters` or `size` in bytes in a cell."""

    name: str
    rows: int
    first_day: datetime.date
    characters: int = 2**31
    size: int = 2**31


def storable(batches: Iterator[pl.DataFrame], path: Path, capacity: Capacity) -> pl.DataFrame:
    """The whole table. Writing these formats is slow, so what would not fit is refused first."""
    frames, rows = [], 0
    for frame in batches:
        frames.append(frame)
        if (rows := rows + frame.height) > capacity.rows:
            raise InputError(
                f"{path} would have more than the {capacity.rows:,} rows that fit in "
                f"{capacity.name}. {_ADVICE}"
            )
    columns = [_column(cells, capacity) for cells in pl.concat(frames)]
    for cells in columns:
        texts = cells if cells.dtype == pl.String else pl.Series(dtype=pl.String)
        texts = pl.concat([pl.Series([cells.name]), texts])
        for unit, most, lengths in (
            ("characters", capacity.characters, texts.str.len_chars()),
            ("bytes", capacity.size, texts.str.len_bytes()),
        ):
            if (lengths > most).any():
                raise InputError(
                    f"The column {cells.name[:100]!r} has a text of more than the {most:,} {unit} "
                    f"that fit in a cell of {path}. {_ADVICE}"
                )
    return pl.DataFrame(columns)


def _column(cells: pl.Series, capacity: Capacity) -> pl.Series:
    if cells.dtype == pl.Boolean:
        return cells
    if cells.dtype in (pl.Date, pl.Datetime):
        fits = cells.dt.date().is_between(capacity.first_day, _LAST_DAY).all()
        if isinstance(cells.dtype, pl.Datetime):
            in_milliseconds = (cells.dt.nanosecond() % 10**6 == 0).all()
            fits = fits and in_milliseconds and not cells.dtype.time_zone
        return cells if fits else as_text(cells)
    is_typed = cells.dtype.is_numeric() or cells.dtype == pl.Time
    texts = as_text(cells) if is_typed else cells.cast(pl.String)
    numbers = texts.cast(pl.Float64, strict=False)
    if cells.dtype.is_float():
        return numbers if (numbers.abs() < _LARGEST).all() else texts
    digits = texts.str.count_matches("[0-9]")
    return numbers if (texts.str.contains(_NUMERAL) & (digits <= _EXACT_DIGITS)).all() else texts
