"""Each cell's value, by a rule that takes nothing from the data, not even a column's type.

A number is rounded down to four digits, and a date to its month. Either is kept as an ordinal: an
integer that is its place among all such values. All else is a word.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints
from tabtrust.data.coding import conventions_in, plain_numbers
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.forms import numbers_as_written
from tabtrust.parsing.new_cells import days_of
from tabtrust.parsing.rows import Rows
from tabtrust.rights.identity import canonical_ids

DECADE = 9_000
"""So many ordinals lie between 1 and 10, or 10 and 100."""

# Smaller and larger numbers are clipped to these powers of ten. Stored ordinals depend on them.
_LEAST_POWER = -15
_POWERS = np.array([float(f"1e{each}") for each in range(_LEAST_POWER, 25)])
# Months lie beyond all numbers, with a hundred ordinals to a year so that New Year is a round one.
FIRST_MONTH = DECADE * len(_POWERS)
# Beyond the months of the year 9999.
FURTHEST = FIRST_MONTH + 1_000_000
_SAME_WORDS = {"nan": "", "inf": "", "-inf": "", "true": "true", "false": "false"}


@dataclass(frozen=True, eq=False)
class RoundedColumn:
    """A column's distinct `ordinals` and then its `words`, both sorted, and each row's value.

    The empty word is a missing value.
    """

    ordinals: Ints
    words: list[str]
    of_row: Ints

    @classmethod
    def of(cls, rows: Rows, name: str, known: Conventions | None = None) -> "RoundedColumn":
        """A code such as 007 is a word. Unless `known`, other rows show how 1.234 is meant."""
        is_typed = rows.frame[name].dtype.is_numeric()
        if is_typed and (own := plain_numbers(rows, name, any_size=True)) is not None:
            return cls._sorted(
                _ordinals(own), pl.repeat("", len(own), eager=True), np.arange(len(own))
            )
        texts, places, _ = rows.factorised(name)
        known, words = known or conventions_in(rows, name, texts, None), texts.fill_null("")
        is_code = words.str.contains("^0[0-9]").to_numpy()
        numbers = np.where(is_code, np.nan, numbers_as_written(texts, known))
        months = _months(days_of(texts, known))
        same = words.str.to_lowercase().replace_strict(_SAME_WORDS, default=None)
        ordinals = np.where(np.isnan(numbers), months, _ordinals(numbers))
        return cls._sorted(ordinals, same.fill_null(words), places)

    @classmethod
    def of_codes(cls, rows: Rows, name: str) -> "RoundedColumn":
        """Every value is a word. As with ids, 7 and 7.0 are one, and 007 is another."""
        texts, places, _ = rows.factorised(name)
        return cls._sorted(np.full(len(texts), np.nan), canonical_ids(texts).fill_null(""), places)

    @classmethod
    def _sorted(cls, found: Floats, texts: pl.Series, places: Ints) -> "RoundedColumn":
        used, numeric = np.bincount(places, minlength=len(texts)) > 0, np.isfinite(found)
        ids, own = np.zeros(len(texts), dtype=np.int32), texts.filter(used & ~numeric)
        ordinals, ids[used & numeric] = np.unique(
            found[used & numeric].astype(np.int64), return_inverse=True
        )
        words = own.unique().sort()
        ids[used & ~numeric] = len(ordinals) + words.search_sorted(own).to_numpy()
        return cls(ordinals, words.to_list(), ids.take(places))

    def __len__(self) -> int:
        return len(self.ordinals) + len(self.words)

    def at_rows(self, rows: Ints) -> "RoundedColumn":
        """Some of the rows, with no trace of the others' values."""
        kept = self.of_row.take(rows)
        used, split = np.bincount(kept, minlength=len(self)) > 0, len(self.ordinals)
        words = [self.words[at] for at in np.flatnonzero(used[split:])]
        return RoundedColumn(
            self.ordinals[used[:split]], words, (used.cumsum(dtype=np.int32) - 1).take(kept)
        )


def ordinal_of(value: float | str) -> int:
    """The ordinal at or below a number, or that of a month such as "2030-12"."""
    if isinstance(value, str):
        return int(_months(np.array([value], dtype="M8[D]").astype(np.float64))[0])
    return int(_ordinals(np.array([value], dtype=np.float64))[0])


def value_at(ordinal: int) -> float | str:
    """The least number that has this ordinal, or its month."""
    if ordinal >= FIRST_MONTH:
        year, rest = divmod(ordinal - FIRST_MONTH, 100)
        return f"{year:04}-{rest // 5 + 1:02}"
    decade, digits = divmod(abs(ordinal), DECADE)
    return (
        float(f"{'-' * (ordinal < 0)}{digits + 1000}e{decade + _LEAST_POWER - 3}")
        if ordinal
        else 0.0
    )


def numbers_at(ordinals: Ints) -> Floats:
    """About what `value_at` gives, for many ordinals that are not months."""
    decades, digits = np.divmod(abs(ordinals), DECADE)
    numbers: Floats = np.sign(ordinals) * (1 + digits / 1000) * _POWERS[decades]
    return numbers


def _ordinals(numbers: Floats) -> Floats:
    """Plain arithmetic, which is the same on every machine. NaN for what is not finite."""
    sizes = np.where(np.isfinite(numbers), abs(numbers), np.nan).clip(_POWERS[0], _POWERS[-1])
    decades = np.searchsorted(_POWERS, sizes, side="right") - 1
    places = decades * DECADE + (sizes / _POWERS[decades] - 1) * 1000
    # The allowance lets 0.29, which a float holds as 0.28999..., reach its own ordinal.
    ordinals: Floats = np.floor(np.copysign(places, numbers) + 1e-7)
    return ordinals


def _months(days: Floats) -> Floats:
    months = np.nan_to_num(days).astype(np.int64).astype("M8[D]").astype("M8[M]")
    year, month = np.divmod(months.astype(np.int64) + 1970 * 12, 12)
    return np.where(np.isnan(days), np.nan, FIRST_MONTH + 100 * year + 5 * month)
