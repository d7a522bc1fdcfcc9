"""The first lines of a text file or a sheet, and what their cells show of their part in it."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Ints
from tabtrust.io.layout import MAX_COLUMNS
from tabtrust.parsing.forms import CellKind, kinds

AMOUNTS = CellKind.NUMBER, CellKind.DATE
BLANK = -1
"""In place of a `CellKind`."""
_NO_NAMES = *AMOUNTS, CellKind.MISSING_WORD
FEW_ROWS = 5
"""Fewer than these show nothing about a column. Set by hand."""


@dataclass(frozen=True)
class Record:
    """The cells that start on a `line`, and take up so many `lines`."""

    line: int
    cells: list[str]
    lines: int = 1

    @property
    def next_line(self) -> int:
        """The number of the line after them."""
        return self.line + self.lines

    @cached_property
    def filled(self) -> list[int]:
        """The positions, from 1, of the cells that are not blank."""
        return [position for position, cell in enumerate(self.cells, 1) if cell.strip()]

    @property
    def reach(self) -> int:
        """The position of the last of them."""
        return self.filled[-1] if self.filled else 0

    def padded(self, width: int) -> list[str]:
        """Exactly so many cells."""
        return (self.cells + [""] * width)[:width]


def parse_records(
    lines: Iterable[str], delimiter: str, first: int, strict: bool = False
) -> Iterator[Record]:
    """`first` numbers the first line. Text that is not CSV raises `csv.Error`."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = first
    for cells in reader:
        yield Record(start, cells, first + reader.line_num - start)
        start = first + reader.line_num


def records_in(lines: Iterable[str], delimiter: str, first: int) -> list[Record]:
    """Those that are not blank, as far as they can be read."""
    records = []
    with suppress(csv.Error):
        for record in parse_records(lines, delimiter, first):
            if record.filled:
                records.append(record)
    return records


def kinds_in(records: Sequence[Record], width: int) -> Ints:
    """The `CellKind` of each cell, or `BLANK`, shaped (records, width)."""
    cells = [cell.strip() for each in records for cell in each.padded(width)]
    # Bytes of another encoding get their own message when the rows are read.
    texts = pl.Series([each.encode(errors="replace").decode() for each in cells], dtype=pl.String)
    return np.where((texts == "").to_numpy(), BLANK, kinds(texts)).reshape(len(records), width)


def has_amounts(record: Record) -> bool:
    """Whether any cell is a number or a date."""
    return bool(np.isin(kinds_in([record], record.reach), AMOUNTS).any())


def heads_amounts(records: Sequence[Record]) -> bool:
    """Whether the first record has words, and none below has, in a column of numerals or dates.

    That proves it to be no row, unless it has a numeral or a missing word in another such column.
    """
    found = kinds_in(records, min(records[0].reach, MAX_COLUMNS))
    numerals = _mostly(found[1:], (*AMOUNTS, CellKind.CODE))
    names = found[0, numerals]
    return bool((names == CellKind.TEXT).any() and not np.isin(names, _NO_NAMES).any())


def continues_header(records: Sequence[Record], width: int, expected: bool) -> bool:
    """Whether the first record, which follows a header, holds units or further names.

    One name over a column of amounts is enough if a further line is to be `expected`.
    """
    if len(records) < FEW_ROWS or has_amounts(records[0]):
        return False
    found, cells = kinds_in(records, width), np.array(records[0].padded(width))
    cells, amounts = np.char.strip(cells), _mostly(found[1:], AMOUNTS)
    if width > 1 and not "".join(cells).strip("-"):
        return True
    words = cells[amounts & (found[0] == CellKind.TEXT)]
    # A person whose amounts are withheld has the same word for each.
    distinct, has_all = len(set(words)), len(words) == amounts.sum()
    if has_all and distinct >= (1 if expected else 2):
        return True
    if not np.isin(cells[~amounts], ("", "-")).all():
        return False
    lacks_the_usual = (found[1:, ~amounts] != BLANK).all(axis=0).any()
    return distinct >= 2 or (distinct == 1 and bool(lacks_the_usual))


def _mostly(found: Ints, wanted: Sequence[CellKind]) -> Flags:
    """The columns in which most cells that are not missing are of the `wanted` kinds."""
    present = ~np.isin(found, (BLANK, CellKind.MISSING_WORD))
    mostly: Flags = 2 * np.isin(found, wanted).sum(axis=0) > present.sum(axis=0)
    return mostly
