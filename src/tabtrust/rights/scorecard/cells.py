"""From a value to its cell, by a rule that takes nothing from the data, not even a column's type.

A number lies in three nested ranges, given by its leading binary digits. A date lies in a year and
a month. Anything else is a category. Other rows only show how 01/02/2024 and 1.234 are meant.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints
from tabtrust.table.coding import conventions_in, plain_numbers
from tabtrust.table.forms import dates_as_written, numbers_as_written
from tabtrust.table.notation import Dates
from tabtrust.table.rows import Rows

FINE, COARSE = (1, 3, 5), (1, 2, 3)
"""The binary digits that each of a number's three ranges keeps."""

_LEAST_EXPONENT = -4


def cells_of(rows: Rows, name: str, digits: Sequence[int]) -> tuple[list[str], Ints]:
    """A column's distinct cells, sorted, and each row's. A cell's first character is its kind."""
    stored = rows.frame[name]
    places: Ints
    if (
        stored.dtype.is_numeric()
        and (numbers := plain_numbers(rows, name, any_size=True)) is not None
    ):
        floors, places = np.unique(_floor(numbers, digits[-1]), return_inverse=True)
        names = [f"#{each!r}" if np.isfinite(each) else "=" for each in floors.tolist()]
    else:
        texts, places, _ = rows.factorised(name)
        known = conventions_in(rows, name, texts, None)
        floors = _floor(numbers_as_written(texts, known), digits[-1])
        days = Dates().text(dates_as_written(texts, known.day_first))
        words = texts.fill_null("")
        is_number = pl.Series(~np.isnan(floors)) & ~words.str.contains("^0[0-9]")
        folded = words.str.to_lowercase()
        words = folded.zip_with(folded.is_in(["true", "false"]), words).replace(
            ["nan", "NaN", "inf", "-inf"], ""
        )
        parts = zip(is_number, floors.tolist(), days.str.head(7), words, strict=True)
        names = [
            f"#{floor!r}" if number else f"@{month}" if month else f"={word}"
            for number, floor, month, word in parts
        ]
    used = np.bincount(places, minlength=len(names)) > 0
    cells = sorted({name for name, is_used in zip(names, used, strict=True) if is_used})
    positions = {cell: at for at, cell in enumerate(cells)}
    return cells, np.array([positions.get(name, 0) for name in names], dtype=np.int32).take(places)


def terms_of(cell: str, digits: Sequence[int]) -> list[str]:
    """The terms whose weights add up to a cell's points: its own, and those of any wider ranges."""
    if cell[0] == "#":
        floors = (float(_floor(np.array([float(cell[1:])]), each)[0]) for each in digits[:-1])
        return [cell, *(f"{level}{floor!r}" for level, floor in enumerate(floors))]
    return [cell, f"0@{cell[1:5]}"] if cell[0] == "@" else [cell]


def in_words(cell: str, digits: Sequence[int]) -> str:
    """For example "32 to under 36"."""
    if cell[0] != "#":
        return cell[1:] or "missing"
    low = float(cell[1:])
    high = low + np.copysign(_step(np.array([low]), digits[-1])[0], low)
    return f"{low:,.10g} to under {high:,.10g}" if low >= 0 else f"over {high:,.10g} to {low:,.10g}"


def _step(numbers: Floats, digits: int) -> Floats:
    exponents = np.where(numbers, np.frexp(numbers)[1], _LEAST_EXPONENT).clip(min=_LEAST_EXPONENT)
    steps: Floats = np.ldexp(1.0, exponents - digits)
    return steps


def _floor(numbers: Floats, digits: int) -> Floats:
    """Towards zero. Every operation is exact, so no machine can differ."""
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    step = _step(numbers, digits)
    floors: Floats = np.trunc(numbers / step) * step + 0.0
    return floors
