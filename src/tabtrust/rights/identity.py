"""Telling which person an id means."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from tabtrust.errors import InputError
from tabtrust.io.frames import is_table
from tabtrust.parsing.rows import spell
from tabtrust.report.words import listed


def canonical_id(value: object) -> str:
    """So that 7, 7.0 and "7.0" are one person."""
    whole, point, fraction = (text := spell(value)).partition(".")
    digits = whole.removeprefix("-")
    return (
        whole
        if point and digits.isascii() and digits.isdigit() and not fraction.strip("0")
        else text
    )


def canonical_ids(texts: pl.Series) -> pl.Series:
    """The same for a whole column, which only needs a look at the few ids with a point."""
    odd = texts.filter(texts.str.contains(".", literal=True)).unique().to_list()
    return texts.replace(odd, [*map(canonical_id, odd)]) if odd else texts


def distinct_ids(ids: Any) -> list[str]:
    """One id or several, each once."""
    if is_table(ids):
        raise InputError("Give the column of ids, not the whole table.")
    several = hasattr(ids, "__iter__") and not isinstance(ids, str)
    return sorted({canonical_id(each) for each in (ids if several else [ids])})


def ids_or_positions(ids: Any, rows: int) -> Any:
    """Whose each of so many `rows` is. Without `ids`, each is a person, numbered from 0."""
    if ids is None:
        return np.arange(rows)
    if isinstance(ids, str) or np.shape(ids) != (rows,):
        raise InputError(
            f'ids needs one value for each of the {rows:,} rows, as in ids=table["id"].'
        )
    return ids


def refuse_unknown(ids: Sequence[str], advice: str = "") -> None:
    """Stop a request that names anybody whom the model does not have."""
    if ids:
        raise InputError(
            f"The model has nobody with the id {listed([*map(repr, ids)], joint='or')}, so nobody "
            f"was forgotten. Check the spelling{advice}."
        )
