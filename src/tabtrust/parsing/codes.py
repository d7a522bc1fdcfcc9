"""Codes such as 250.83, V57 and SW1A 1AA, whose first characters name a wider class."""

from collections.abc import Sequence
from string import ascii_uppercase, digits

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Ints

WILDCARD = "*"
"""It ends a parent, so that 25* cannot be taken for a code."""

_MAX_LENGTH = 12
_CODE = r"^(?:[A-Z]{0,4}[0-9][0-9A-Z]*(?:[. ][0-9][0-9A-Z]*){0,3}|[0-9]{5}-[0-9]{3,4})$"
_BRITISH_POSTCODE = r"^[A-Z]{1,2}[0-9][0-9A-Z]? ?[0-9][A-Z]{2}$"
_NEXT = (*digits, *ascii_uppercase, *(mark + digit for mark in ". -" for digit in digits))


def are_codes(texts: pl.Series) -> Flags:
    """Which texts are shaped like codes. Words and names are not, as a code needs a digit."""
    shaped = texts.str.contains(_CODE) & (texts.str.len_bytes() <= _MAX_LENGTH)
    return shaped.fill_null(False).to_numpy()


def are_british_postcodes(texts: pl.Series) -> Flags:
    """Their shape alone tells them from a serial number."""
    return texts.str.contains(_BRITISH_POSTCODE).fill_null(False).to_numpy()


def children(parent: str) -> list[str]:
    """Every parent that is one character narrower. That of all codes is the wildcard alone."""
    stem = parent.removesuffix(WILDCARD)
    return [stem + more + WILDCARD for more in _NEXT if stem or len(more) == 1]


def nearest_parent(texts: pl.Series, parents: Sequence[str]) -> Ints:
    """The position of the longest of the `parents` that each code starts with, or -1."""
    stems = [parent.removesuffix(WILDCARD) for parent in parents]
    nearest = np.full(len(texts), -1)
    for length in sorted({*map(len, stems)}):
        found = texts.str.head(length).cast(pl.Enum(stems), strict=False).to_physical()
        at = found.cast(pl.Int64).fill_null(-1).to_numpy()
        nearest = np.where(at >= 0, at, nearest)
    return np.where(are_codes(texts), nearest, -1)
