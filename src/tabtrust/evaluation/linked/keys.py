"""Following keys from one table to another. They are matched as text, whatever their types."""

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Ints
from tabtrust.io.catalogue import ForeignKey, Names
from tabtrust.parsing.rows import Rows

ORPHAN, EMPTY = -1, -2
"""In place of a row, for a key that no row has, and for one with an empty part."""


def targets_of(rows: Rows, key: ForeignKey, table: Rows) -> Ints:
    """The row of the other `table` that each row refers to. Of several, it is the first."""
    own = key_texts(rows, key.columns)
    known = key_texts(table, key.targets).with_row_index("row").unique(own.columns, keep="first")
    found = own.join(known, on=own.columns, how="left", maintain_order="left")["row"]
    return np.where(_is_empty(own), EMPTY, found.cast(pl.Int64).fill_null(ORPHAN).to_numpy())


def repeated(rows: Rows, columns: Names, required: bool) -> Flags:
    """The rows whose key an earlier one has. An empty key counts only if one is `required`."""
    own = key_texts(rows, columns)
    is_first = own.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
    return np.where(_is_empty(own), required, ~is_first)


def followed(values: Ints, targets: Ints) -> Ints:
    """The value of each row's target, or `ORPHAN` if it has none."""
    return np.append(values, ORPHAN)[np.where(targets < 0, len(values), targets)]


def key_texts(rows: Rows, columns: Names) -> pl.DataFrame:
    """A column for each part of a key. A file in which one key is empty may write 7 as 7.0."""
    parts = (rows.texts(name).str.replace(r"^(-?[0-9]+)\.0$", "${1}") for name in columns)
    return pl.DataFrame({str(at): part for at, part in enumerate(parts)})


def _is_empty(keys: pl.DataFrame) -> Flags:
    return keys.select(pl.any_horizontal(pl.all().is_null())).to_series().to_numpy()
