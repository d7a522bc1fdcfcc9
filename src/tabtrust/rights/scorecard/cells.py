"""From a value to its cell, by a rule that takes nothing from the data, not even a column's type.

A number's cell is its first four digits. A date's is its month. All else is a word.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints
from tabtrust.data.coding import conventions_in, plain_numbers
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.forms import numbers_as_written
from tabtrust.parsing.rows import Rows
from tabtrust.rights.identity import canonical_ids
from tabtrust.rights.scorecard.reading import days_of

DECADE = 9_000
"""Numbers are kept as marks on a scale. So many lie between 1 and 10, or 10 and 100."""

_LEAST_POWER = -15
_POWERS = np.array([float(f"1e{each}") for each in range(_LEAST_POWER, 25)])
# Months lie beyond all numbers, with a hundred marks to a year so that New Year is a round one.
FIRST_MONTH = DECADE * len(_POWERS)
FURTHEST = FIRST_MONTH + 1_000_000
_SAME_WORDS = {"nan": "", "inf": "", "-inf": "", "true": "true", "false": "false"}


@dataclass(frozen=True, eq=False)
class ValueCells:
    """A column's distinct `marks` and then its `words`, both sorted, and each row's cell.

    The empty word is a missing value.
    """

    marks: Ints
    words: list[str]
    of_row: Ints

    @classmethod
    def of(cls, rows: Rows, name: str, known: Conventions | None = None) -> "ValueCells":
        """A code such as 007 is a word. Unless `known`, other rows show how 1.234 is meant."""
        is_typed = rows.frame[name].dtype.is_numeric()
        if is_typed and (own := plain_numbers(rows, name, any_size=True)) is not None:
            return cls._sorted(
                _marks(own), pl.repeat("", len(own), eager=True), np.arange(len(own))
            )
        texts, places, _ = rows.factorised(name)
        known, words = known or conventions_in(rows, name, texts, None), texts.fill_null("")
        is_code = words.str.contains("^0[0-9]").to_numpy()
        numbers = np.where(is_code, np.nan, numbers_as_written(texts, known))
        months = _months(days_of(texts, known))
        same = words.str.to_lowercase().replace_strict(_SAME_WORDS, default=None)
        marks = np.where(np.isnan(numbers), months, _marks(numbers))
        return cls._sorted(marks, same.fill_null(words), places)

    @classmethod
    def of_codes(cls, rows: Rows, name: str) -> "ValueCells":
        """Every value is a word. As with ids, 7 and 7.0 are one, and 007 is another."""
        texts, places, _ = rows.factorised(name)
        return cls._sorted(np.full(len(texts), np.nan), canonical_ids(texts).fill_null(""), places)

    @classmethod
    def _sorted(cls, found: Floats, texts: pl.Series, places: Ints) -> "ValueCells":
        used, numeric = np.bincount(places, minlength=len(texts)) > 0, np.isfinite(found)
        ids, own = np.zeros(len(texts), dtype=np.int32), texts.filter(used & ~numeric)
        marks, ids[used & numeric] = np.unique(
            found[used & numeric].astype(np.int64), return_inverse=True
        )
        words = own.unique().sort()
        ids[used & ~numeric] = len(marks) + words.search_sorted(own).to_numpy()
        return cls(marks, words.to_list(), ids.take(places))

    def __len__(self) -> int:
        return len(self.marks) + len(self.words)

    def at_rows(self, rows: Ints) -> "ValueCells":
        """Some of the rows, with no trace of the others' values."""
        kept = self.of_row.take(rows)
        used, split = np.bincount(kept, minlength=len(self)) > 0, len(self.marks)
        words = [self.words[at] for at in np.flatnonzero(used[split:])]
        return ValueCells(
            self.marks[used[:split]], words, (used.cumsum(dtype=np.int32) - 1).take(kept)
        )


def mark_of(value: float | str) -> int:
    """The mark at or below a number, or that of a month such as "2030-12"."""
    if isinstance(value, str):
        return int(_months(np.array([value], dtype="M8[D]").astype(np.float64))[0])
    return int(_marks(np.array([value], dtype=np.float64))[0])


def value_at(mark: int) -> float | str:
    """The least number that has this mark, or its month."""
    if mark >= FIRST_MONTH:
        year, rest = divmod(mark - FIRST_MONTH, 100)
        return f"{year:04}-{rest // 5 + 1:02}"
    decade, digits = divmod(abs(mark), DECADE)
    return float(f"{'-' * (mark < 0)}{digits + 1000}e{decade + _LEAST_POWER - 3}") if mark else 0.0


def numbers_at(marks: Ints) -> Floats:
    """About what `value_at` gives, for many marks that are not months."""
    decades, digits = np.divmod(abs(marks), DECADE)
    numbers: Floats = np.sign(marks) * (1 + digits / 1000) * _POWERS[decades]
    return numbers


def _marks(numbers: Floats) -> Floats:
    """Plain arithmetic, which is the same on every machine. NaN for what is not finite."""
    sizes = np.where(np.isfinite(numbers), abs(numbers), np.nan).clip(_POWERS[0], _POWERS[-1])
    decades = np.searchsorted(_POWERS, sizes, side="right") - 1
    places = decades * DECADE + (sizes / _POWERS[decades] - 1) * 1000
    # The allowance lets 0.29, which a float holds as 0.28999..., reach its own mark.
    marks: Floats = np.floor(np.copysign(places, numbers) + 1e-7)
    return marks


def _months(days: Floats) -> Floats:
    months = np.nan_to_num(days).astype(np.int64).astype("M8[D]").astype("M8[M]")
    year, month = np.divmod(months.astype(np.int64) + 1970 * 12, 12)
    return np.where(np.isnan(days), np.nan, FIRST_MONTH + 100 * year + 5 * month)
