"""A table's distinct rows, each with sums over the rows that are equal to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tabtrust.parsing.rows import Rows

MOST_DISTINCT = 2**20
"""Bounds the memory that the distinct rows take, whatever the table's length."""


@dataclass(frozen=True, eq=False)
class Distinct:
    """Parts' results add up. With over `MOST_DISTINCT` rows there is no `frame`.

    Of each further figure the sum is kept, or the least or greatest if it is named so.
    """

    shape: Rows
    frame: pl.DataFrame | None

    @classmethod
    def of(cls, rows: Rows, figures: Mapping[str, NDArray[Any]] | None = None) -> "Distinct":
        """The `figures` have a value for each row."""
        # polars takes a name such as ^a$ for a pattern.
        columns = {f"key {at}": cells for at, cells in enumerate(rows.frame)}
        columns["repeats"] = pl.repeat(1, len(rows), dtype=pl.Int64, eager=True)
        if rows.start is not None:
            columns["least row"] = pl.Series(rows.start + np.arange(len(rows)))
        return cls(rows.take(np.arange(0)), _grouped(pl.DataFrame({**columns, **(figures or {})})))

    def __add__(self, other: "Distinct") -> "Distinct":
        if self.frame is None or other.frame is None:
            return replace(self, frame=None)
        return replace(self, frame=_grouped(pl.concat([self.frame, other.frame])))

    def rows(self) -> Rows:
        """With their repeats, and where each first stood."""
        assert self.frame is not None
        frame = pl.DataFrame(dict(zip(self.shape.names, self.frame, strict=False)))
        firsts = self.figure("least row") if "least row" in self.frame else None
        return replace(self.shape, frame=frame, repeats=self.figure("repeats"), firsts=firsts)

    def figure(self, name: str) -> NDArray[Any]:
        """One for each distinct row."""
        assert self.frame is not None
        return self.frame[name].to_numpy()


def _grouped(frame: pl.DataFrame) -> pl.DataFrame | None:
    least, greatest, keys = (pl.col(f"^{word} .*$") for word in ("least", "greatest", "key"))
    sums = pl.exclude("^(least|greatest|key) .*$").sum()
    grouped = frame.group_by(keys, maintain_order=True).agg(sums, least.min(), greatest.max())
    return grouped.select(frame.columns) if grouped.height <= MOST_DISTINCT else None
