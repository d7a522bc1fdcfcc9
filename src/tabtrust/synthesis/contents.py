"""Which of each column's named values some synthetic rows hold."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tabtrust.arrays import Ints
from tabtrust.data.column import OTHER, Column


@dataclass(frozen=True)
class ColumnContents:
    """The named values that are `present` in the rows, and those that are `absent`.

    `distinct` counts all values but "other" and missing, and `has_gaps` says if any row is missing.
    """

    present: tuple[str, ...]
    absent: tuple[str, ...]
    distinct: int
    has_gaps: bool

    @classmethod
    def of(cls, column: Column, cells: pl.Series, as_text: bool) -> "ColumnContents":
        """From a column's drawn `cells`. The result is the same for text as for typed cells."""
        # The name is set aside, because polars takes one such as ^a$ for a pattern.
        spell, held = column.text if as_text else column.typed, cells.alias("").unique()
        codes, names = _named(column)
        numbers = np.append(column.low, np.full(column.size - column.ranges, np.nan))
        is_held = spell(codes, numbers[codes]).alias("").is_in(held.implode()).to_list()
        present = dict.fromkeys(name for name, each in zip(names, is_held, strict=True) if each)
        absent = dict.fromkeys(name for name in names if name not in present)
        texts = held.cast(pl.String)
        gaps = texts.is_null() | (texts == column.blank)
        distinct = len(present) if column.boolean else int((~gaps & (texts != OTHER)).sum())
        return cls(tuple(present), tuple(absent), distinct, bool(gaps.any()))


def _named(column: Column) -> tuple[Ints, list[str]]:
    """The cells that hold one value each, and their names. A truth has one for all spellings."""
    codes = np.flatnonzero(np.append(column.low == column.high, [True] * len(column.labels)))
    if column.boolean:
        return codes, [str(label in column.true_labels).lower() for label in column.labels]
    names = column.bin_names()
    return codes, [names[code] for code in codes]
