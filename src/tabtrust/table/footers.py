"""The rows at the end of a file that are not people: totals and notes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from tabtrust.errors import InputError
from tabtrust.table.rows import Rows, spell
from tabtrust.table.source import Reader

_TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt", "insgesamt", "totale")


def without_last(read: Reader, count: int) -> Iterator[Rows]:
    """All rows but the last `count`, wherever the batches end."""
    held: list[pl.DataFrame] = []
    for rows in read():
        frame = pl.concat([*held, rows.frame])
        held = [frame.tail(count)]
        yield replace(rows, frame=frame.head(max(frame.height - count, 0)))


def refusing_totals(read: Reader, path: Path) -> Iterator[Rows]:
    """The same rows, unless the last is labelled as their total. This is not private."""
    for rows in read():
        yield rows
    for cells in rows.frame if len(rows) else ():
        word = spell(cells[-1]).lower().removesuffix(":") if cells.dtype == pl.String else ""
        if word in _TOTALS and (cells == cells[-1]).sum() == 1:
            raise InputError(
                f"The last row of {path} looks like a total: its {cells.name!r} is "
                f"{cells[-1]!r}. Give --footer-rows 1 to leave it out, or 0 to keep it."
            )
