"""Fresh keys in place of identifiers, so that a synthetic table loads and joins.

A key follows from its row's position alone.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats

_TEXTS = {
    "integer": ("-", 0, ""),
    "text": ("synthetic-", 0, ""),
    "email": ("synthetic-", 0, "@example.invalid"),
    "uuid": ("00000000-0000-4000-8000-", 12, ""),
}
"""For each style: what comes before the number, its least digits, and what comes after it."""
_INTEGER_OFFSET = 10**9
"""It keeps keys clear of codes such as -1 and -99, and a billion of them within 32 bits."""


@dataclass(frozen=True)
class FreshKey:
    """The column `name` numbers the rows, in a `style` that no real identifier has."""

    name: str
    style: str

    def __post_init__(self) -> None:
        if self.style not in _TEXTS:
            raise ValueError("not a style of key")

    @property
    def type(self) -> str:
        """The type that the column comes out as."""
        return "integer" if self.style == "integer" else "text"

    def cells(self, first: int, rows: int, as_text: bool) -> pl.Series:
        """The keys of so many `rows`, which have `first` others before them."""
        start = first + 1 + _INTEGER_OFFSET * (self.style == "integer")
        numbers = pl.int_range(start, start + rows, dtype=pl.Int64, eager=True)
        # The name comes last, because polars takes one such as ^a$ for a pattern.
        if self.style == "integer" and not as_text:
            return (-numbers).alias(self.name)
        before, digits, after = _TEXTS[self.style]
        return (before + numbers.cast(pl.String).str.zfill(digits) + after).alias(self.name)

    def ascending(self, first: int, rows: int, as_text: bool) -> pl.Series:
        """The same keys from the lowest up, since rows are often read in key order."""
        cells = self.cells(first, rows, as_text)
        return cells.alias("").reverse().alias(self.name) if self.style == "integer" else cells

    def matches(self, texts: pl.Series) -> Flags:
        """Which of the texts are such keys."""
        before, digits, after = _TEXTS[self.style]
        numbers = (
            texts.str.strip_prefix(before).str.strip_suffix(after).cast(pl.Int64, strict=False)
        )
        spelt = before + numbers.cast(pl.String).str.zfill(digits) + after
        least = _INTEGER_OFFSET * (self.style == "integer")
        return ((spelt == texts) & (numbers > least)).fill_null(False).to_numpy()


def are_fresh_keys(numbers: Floats, labels: pl.Series) -> bool:
    """Whether the distinct values of a column, as `numbers` and other `labels`, are such keys."""
    if numbers.size:
        within = (-numbers > _INTEGER_OFFSET) & (-numbers <= 2 * _INTEGER_OFFSET)
        return labels.is_empty() and bool(np.all(within & (numbers % 1 == 0)))
    return len(labels) > 0 and any(FreshKey("", style).matches(labels).all() for style in _TEXTS)
