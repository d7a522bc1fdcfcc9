"""The synthetic rows of one table, before they are given keys and written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tabtrust.aggregates.keys import Keys
from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.data.column import Column
from tabtrust.io.catalogue import ForeignKey
from tabtrust.parsing.rows import mixed


@dataclass(frozen=True, eq=False)
class Drawn:
    """A table's `codes` and `values`, with each row's place in its parent's table and in all above.

    `above` is by table, and `references` has the places that further keys lead to, or -1. The
    rows of one parent are together, and in their order.
    """

    codes: Codes
    values: Floats
    above: Mapping[str, Ints] = field(default_factory=dict)
    references: Mapping[ForeignKey, Ints] = field(default_factory=dict)

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    def take(self, rows: Ints) -> "Drawn":
        """Some of the rows."""
        above = {name: each[rows] for name, each in self.above.items()}
        references = {key: each[rows] for key, each in self.references.items()}
        return Drawn(self.codes[:, rows], self.values[:, rows], above, references)


def key_hashes(columns: Sequence[Column], codes: Codes, values: Floats) -> Keys:
    """A number for each row, which is the same for rows whose `columns` are stored alike."""
    hashes = np.zeros(codes.shape[1], dtype=np.uint64)
    for column, cells, numbers in zip(columns, codes, values, strict=True):
        if column.boolean:
            # True has several spellings, each with a cell of its own.
            cells = column.typed(cells, numbers).cast(pl.UInt8).fill_null(2).to_numpy()
        hashes = mixed(hashes ^ cells.astype(np.uint64))
        hashes = mixed(hashes ^ (np.nan_to_num(numbers) + 0.0).view(np.uint64))
    return hashes
