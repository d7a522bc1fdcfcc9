"""Which line of a text file or a sheet names the columns, and what their names are.

A name is public, so no person's row may become one. The rows below a header can only confirm it
or get the file refused. No message quotes a cell, or in a private job a name.
"""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import numpy as np
import polars as pl

from tabtrust.errors import InputError
from tabtrust.table.forms import Kind, kinds
from tabtrust.table.layout import Layout, require_few_enough
from tabtrust.table.rows import as_text

MOST_TITLES = 30
LOOKAHEAD = 100
"""How many lines are looked at to find the header."""
_WIDEST_SHEET = 2**14
_GLANCE = 2**12


@dataclass(frozen=True)
class Record:
    """The cells that start on a `line`."""

    line: int
    cells: list[str]

    @cached_property
    def filled(self) -> list[int]:
        """The positions, from 1, of the cells that are not blank."""
        return [position for position, cell in enumerate(self.cells, 1) if cell.strip()]

    @property
    def reach(self) -> int:
        """The position of the last of them."""
        return self.filled[-1] if self.filled else 0


def follows_titles(records: Sequence[Record], at: int) -> bool:
    """Whether `records[at]` is a header, and those before it are too narrow to name the rows."""
    above, header, below = records[:at], records[at], records[at + 1 :]
    if not above or not below or len(header.filled) < 2:
        return False
    set_apart = header.line > above[-1].line + 1
    for title in above:
        # Names with gaps between them head groups of columns: part of the header, unless few.
        is_whole = title.reach - title.filled[0] < len(title.filled)
        is_whole |= 8 * len(title.filled) <= len(header.filled)
        if not is_whole or not (set_apart or 2 * len(title.filled) <= len(header.filled)):
            return False
    usual = statistics.median_high(row.reach for row in below)
    return max(title.reach for title in above) < usual <= header.reach


class Heading:
    """The names in the first of the `records`, which hold no blank line below the header.

    `fields` has a name for each position: "" for a pandas index or an empty column.
    """

    def __init__(
        self, path: Path, layout: Layout, records: Sequence[Record], peek: bool, unit: str = "line"
    ):
        self.path, self.layout, self._peek, self._unit = path, layout, peek, unit
        self._settled = layout.no_header or bool(layout.header_row or layout.header_lines)
        lines = layout.header_lines or 1
        top, self._below = records[:lines], records[lines:]
        self.line, self.last_line = top[0].line, top[-1].line
        width = max(len(record.cells) for record in top)
        # Empty fields at the end of a header are no columns, but no sheet has so many.
        is_padded = width <= _WIDEST_SHEET and not layout.no_header
        require_few_enough(max(len(record.filled) for record in top) if is_padded else width)
        if layout.no_header:
            self.fields = self._written = _numbered([""] * width)
        else:
            self._written = _joined(top, width)
            self.fields = self._checked(list(self._written))
        self.names = tuple(name for name in self.fields if name)

    def check(self, rows: pl.DataFrame) -> None:
        """Refuse rows of text that this cannot be the header of."""
        for position, (name, written, cells) in enumerate(
            zip_longest(self.fields, self._written, rows), start=1
        ):
            if not name:
                if position > 1 and cells.str.contains(r"\S").any():
                    raise self._unnamed(position)
            elif written and not self._settled and _holds(cells, written):
                raise self._looks_like_data(position, "also a value of that column")

    def _unnamed(self, position: int) -> InputError:
        return self._unclear(f"column {position} has no name")

    def _looks_like_data(self, position: int, what: str) -> InputError:
        return InputError(
            f"{self._place} may be a person rather than a header: the name of column {position} "
            f"is {what}. Give --header-row with the header's {self._unit} number, or --no-header "
            "if there is none."
        )

    @property
    def _place(self) -> str:
        return f"{self.path}, {self._unit} {self.line}"

    def _checked(self, names: list[str]) -> list[str]:
        if not self._settled:
            self._require_no_data(names)
        if names[0] == "Unnamed: 0" and len(names) > 1:
            names[0] = ""
        if self.layout.number_names:
            names = _numbered(names)
        in_use = {position for row in self._below for position in row.filled}
        first_use: dict[str, int] = {}
        for position, name in enumerate(names, start=1):
            if not name and position > 1 and position in in_use:
                raise self._unnamed(position)
            if name and first_use.setdefault(name, position) != position:
                cause = f"columns {first_use[name]} and {position} have the same name"
                raise self._unclear(f"{cause}, {name!r}" if self._peek else cause)
        if self._peek and not self._settled and self._has_units(len(names)):
            raise InputError(
                f"{self._place} and the next look like two header rows: names, then units. Give "
                "--header-lines 2 to join them, or --header-lines 1 if the second is a person."
            )
        return names

    def _require_no_data(self, names: list[str]) -> None:
        texts = pl.Series(names, dtype=pl.String)
        # Q1 or V57 is a fair name, but 007 is not.
        numerals = texts.str.contains("^[0-9]+$")
        for position, (kind, numeral) in enumerate(zip(kinds(texts), numerals, strict=True), 1):
            if numeral or kind in (Kind.NUMBER, Kind.DATE):
                raise self._looks_like_data(position, "a date" if kind == Kind.DATE else "a number")

    def _unclear(self, cause: str) -> InputError:
        numbering = "--number-names to tell such columns apart by their positions"
        if not self.layout.header_lines and self._below and not _has_amounts(self._below[0]):
            return InputError(
                f"{self._place}: {cause}. If {self._unit}s {self.line} and {self._below[0].line} "
                "are two header rows, give --header-lines 2 to join them, or --header-row "
                f"{self._below[0].line} to skip the first. Otherwise give {numbering}."
            )
        return InputError(
            f"{self._place}: {cause}. Correct the header, or give {numbering}. If this "
            f"{self._unit} is not the header, give --header-row or --no-header."
        )

    def _has_units(self, width: int) -> bool:
        """Whether the next line has words over several columns of amounts, and nothing else."""
        if len(self._below) < 5 or _has_amounts(self._below[0]):
            return False
        cells = [cell for row in self._below for cell in (row.cells + [""] * width)[:width]]
        texts = as_text(pl.Series(cells, dtype=pl.String)).fill_null("")
        found = kinds(texts).reshape(-1, width)
        amounts = np.isin(found[1:], (Kind.NUMBER, Kind.DATE)).mean(axis=0) > 0.5
        filled = (texts.head(width) != "").to_numpy()
        words = filled & (found[0] == Kind.TEXT) | (texts.head(width) == "-").to_numpy()
        return bool(words.sum() >= 2 and amounts[filled].all() and not amounts.all())


def filled_rows(texts: pl.DataFrame) -> pl.Series:
    """The positions of the rows that are not blank."""
    blank = rows = pl.int_range(texts.height, eager=True)
    for cells in texts:
        if not len(blank):
            return rows
        blank = blank.filter(cells.gather(blank).str.strip_chars().fill_null("") == "")
    return rows.filter(~rows.is_in(blank.implode()))


def _holds(cells: pl.Series, name: str) -> bool:
    top = cells.head(_GLANCE)
    if len(cells) > _GLANCE and name.isascii() and as_text(top).equals(top):
        # A long column that starts without padding is taken to have none.
        return bool((cells == name).any())
    word = name.partition(" ")[0]
    near = cells.filter(cells.str.contains(word, literal=True)) if word.isascii() else cells
    return bool((as_text(near.unique()) == name).any())


def _has_amounts(record: Record) -> bool:
    texts = pl.Series(record.cells, dtype=pl.String).str.strip_chars()
    return bool(np.isin(kinds(texts), (Kind.NUMBER, Kind.DATE)).any())


def _joined(records: Sequence[Record], width: int) -> list[str]:
    """Each column's cells from the top down. A merged cell's text is stored in its first column."""
    lines = [
        as_text(pl.Series(record.cells, dtype=pl.String)).fill_null("").to_list()
        + [""] * (width - len(record.cells))
        for record in records
    ]
    for depth, line in enumerate(lines[:-1]):
        for at in range(1, width):
            starts_group = any(upper[at] != upper[at - 1] for upper in lines[:depth])
            if not line[at] and not starts_group and lines[-1][at] and lines[-1][at - 1]:
                line[at] = line[at - 1]
    return [" ".join(filter(None, parts)) for parts in zip(*lines, strict=True)]


def _numbered(names: list[str]) -> list[str]:
    uses = Counter(names)
    return [
        name if name and uses[name] == 1 else f"{name or 'column'}_{position}"
        for position, name in enumerate(names, start=1)
    ]
