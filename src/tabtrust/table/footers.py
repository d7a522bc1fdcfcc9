"""The rows at the end of a file that are not people: totals and notes."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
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
    # The last batch alone may be too short to show that the word is an ordinary value.
    last: deque[pl.DataFrame] = deque(maxlen=2)
    for rows in read():
        last.extend([rows.frame] if len(rows) else [])
        yield rows
    for cells in pl.concat(last) if last else ():
        word = spell(cells[-1]).lower().removesuffix(":") if cells.dtype == pl.String else ""
        if word in _TOTALS and (cells == cells[-1]).sum() == 1:
            raise InputError(
                f"The last row of {path} looks like a total: its {cells.name!r} is "
                f"{cells[-1]!r}. Give --footer-rows 1 to leave it out, or 0 to keep it."
            )


def pieces_refusing_totals(pieces: Callable[[], Sequence[Reader]], path: Path) -> list[Reader]:
    """The same, for a file in pieces."""
    readers = pieces()
    end = readers[-2:]
    both = partial(refusing_totals, lambda: itertools.chain(*(read() for read in end)), path)
    return [*readers[:-2], both]
