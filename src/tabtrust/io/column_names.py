"""Which line of a text file or a sheet names the columns, and what their names are.

A name is public, so no person's row may become one. The rows below a header can only confirm it
or get the file refused. No message quotes a cell, or in a private job a name.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from pathlib import Path

import polars as pl

from tabtrust.errors import InputError
from tabtrust.io.first_lines import AMOUNTS, FEW_ROWS, Record, continues_header, has_amounts
from tabtrust.io.header_signs import like_the_rows, personal_cell, unlike_the_rows
from tabtrust.io.layout import MAX_COLUMNS, Layout, require_few_enough
from tabtrust.io.titles import likely_titles, title_or_header
from tabtrust.parsing.forms import CellKind, kinds
from tabtrust.parsing.rows import as_text

LOOKAHEAD = 100
"""How many lines are looked at to find the header: the titles, and rows to judge it by."""
_WIDEST_SHEET = 2**14
"""Excel's limit on columns."""
_ROWS_CHECKED_FOR_PADDING = 2**12
"""Trimming a whole column is slow, so its first rows say whether to. Set by hand."""
_MOST_HEADER_ROWS = 4
"""The most rows that a message offers to join. Set by hand."""
_LEAST_DISTINCT_SHARE = 0.8
"""Of row numbers, at least this share differ, unless most count upward. Set by hand."""
_MOST_COINCIDING_SHARE = 0.2
"""Of the names, so many or one may be values of their own columns by chance. Set by hand."""
_WHOLE = r"^\s*(?:0|[1-9][0-9]*)\s*$"
_YEAR_OR_DAY = re.compile(r"(?:1[89]|20)[0-9]{2}(?:(?:0[1-9]|1[0-2])(?:[0-3][0-9])?)?")
_NUMBERING = "--number-names to tell such columns apart by their positions"


class ColumnNames:
    """The names in the first of the `records`, which hold no blank line below the header.

    `fields` has a name for each position: "" for row numbers or an empty column.
    """

    def __init__(
        self, path: Path, layout: Layout, records: Sequence[Record], peek: bool, unit: str = "line"
    ):
        self.path, self.layout, self._peek, self._unit = path, layout, peek, unit
        self._settled = layout.no_header or bool(
            layout.header_row or (peek and layout.header_lines)
        )
        lines = layout.header_lines or 1
        self._top, self._below = records[:lines], records[lines:]
        self.line, self.last_line = records[0].line, self._top[-1].line
        self._keeps_first, self._is_continued = False, False
        width = max(len(record.cells) for record in self._top)
        # Empty fields at the end of a header are no columns, but no sheet has so many.
        is_padded = width <= _WIDEST_SHEET and not layout.no_header
        require_few_enough(max(len(record.filled) for record in self._top) if is_padded else width)
        if layout.no_header:
            self.fields = self._written = _numbered([""] * width)
        else:
            self._require_placed()
            # Of several lines, the last is the one that may be a person.
            self._written = _joined(self._top[-1:], width)
            self.fields = self._checked(_joined(self._top, width))
        self.names = tuple(name for name in self.fields if name)

    def check(self, rows: pl.DataFrame, are_first: bool = True) -> None:
        """Refuse rows of text that this cannot be the header of. They may be a later block."""
        if self._is_continued:
            raise self._continued()
        coincidences = 0
        for position, (name, written, cells) in enumerate(
            zip_longest(self.fields, self._written, rows), start=1
        ):
            if position == 1 and (not name or (self._keeps_first and not self._peek)):
                filled, whole = (cells.str.contains(each).sum() for each in (r"\S", _WHOLE))
                if (whole or filled < len(cells)) if name else whole < filled:
                    raise self._more_than_row_numbers()
            elif not name:
                if cells.str.contains(r"\S").any():
                    raise self._unnamed(position)
            elif written and not self._settled and _holds(cells, written):
                # A column named dead may well hold "dead", but a row would match in more places.
                coincidences += 1
                below = [row.padded(len(self._written)) for row in self._below]
                is_rare = coincidences <= max(1, _MOST_COINCIDING_SHARE * len(self.names))
                if not is_rare or not unlike_the_rows(self._written, below):
                    what = "also a value of that column"
                    raise self._looks_like_data(self.last_line, position, what)
        is_in_doubt = are_first and not (self._settled or self._peek)
        if is_in_doubt and (sign := like_the_rows(self._written, rows)):
            raise self._looks_like_data(self.last_line, *sign)

    @property
    def _place(self) -> str:
        return f"{self.path}, {self._unit} {self.line}"

    def _require_placed(self) -> None:
        """Past a blank line, the user's count of lines would reach a person."""
        if not self._peek and self.layout.header_row not in (None, self.line):
            raise InputError(
                f"{self.path}, {self._unit} {self.layout.header_row} has no names. If the header "
                f"is on {self._unit} {self.line}, give --header-row {self.line}."
            )
        filled = [record for record in (*self._top, *self._below[:1]) if record.filled]
        for upper, lower in pairwise(filled[: len(self._top)]):
            if lower.line > upper.next_line:
                raise InputError(
                    f"{self.path}, {self._unit} {upper.next_line} is blank, and --header-lines "
                    f"takes it for part of the header. If the header starts on {self._unit} "
                    f"{lower.line}, add --header-row {lower.line}."
                )

    def _checked(self, names: list[str]) -> list[str]:
        layout, width = self.layout, len(names)
        for record in () if self._settled else self._top:
            self._require_no_data(record)
        if layout.number_names:
            # Numbering would let a title pass for a header, wherever the rows fail to show it up.
            is_lone = len(self._top[0].filled) == 1 and self._top[0].reach < width
            if is_lone and self._below and not (self._peek or layout.places_table):
                raise title_or_header(self.path, self.line, self._below, self._unit)
        is_made_up = layout.number_names and not all(names[1:])
        if names[0] in ("", "Unnamed: 0") and width > 1:
            self._keeps_first = not layout.number_names and self._holds_data()
            names[0] = (names[0] or "column_1") if self._keeps_first else ""
        if layout.number_names:
            names = _numbered(names)
        in_use = {position for row in self._below for position in row.filled}
        first_use: dict[str, int] = {}
        for position, name in enumerate(names, start=1):
            if not name and position > 1 and position in in_use:
                raise self._unnamed(position)
            if name and first_use.setdefault(name, position) != position:
                cause = f"columns {first_use[name]} and {position} have the same name"
                raise self._unclear(f"{cause}, {name!r}" if self._peek else cause)
        if not layout.header_lines or (layout.header_lines > 1 and not layout.header_row):
            expected = is_made_up or bool(layout.header_lines)
            self._is_continued = continues_header(self._below, min(width, MAX_COLUMNS), expected)
        # A private job is refused for what one row holds only when it reads the rows.
        if self._is_continued and self._peek:
            raise self._continued()
        return names

    def _holds_data(self) -> bool:
        """Whether a first column that has no name holds more than row numbers.

        In a private job, `check` holds all other rows to this answer.
        """
        cells = [row.cells[0].strip() for row in self._below if row.cells[0].strip()]
        whole = [cell for cell in cells if re.match(_WHOLE, cell)]
        if 2 * len(whole) < len(cells):
            if self._peek or len(cells) >= FEW_ROWS:
                return 2 * len(cells) >= len(self._below)
        elif not whole or not (all(map(_YEAR_OR_DAY.fullmatch, whole)) or _repeat(whole)):
            return False
        elif self._peek:
            return True
        raise self._more_than_row_numbers()

    def _require_no_data(self, record: Record) -> None:
        texts = _texts(record.cells)
        # Q1 or V57 is a fair name, but 007 is not.
        numerals = texts.str.contains("^[0-9]+$")
        addresses = texts.str.contains(r"^[^@\s]+@[^@\s]+\.[A-Za-z]{2,}$")
        cells = zip(kinds(texts), numerals, addresses, strict=True)
        for position, (kind, is_numeral, is_address) in enumerate(cells, start=1):
            if is_address:
                raise self._looks_like_data(record.line, position, "an email address")
            if is_numeral or kind in AMOUNTS:
                what = "a date" if kind == CellKind.DATE else "a number"
                raise self._looks_like_data(record.line, position, what)
        if not self._peek and (sign := personal_cell(texts)):
            raise self._looks_like_data(record.line, *sign)

    def _looks_like_data(self, line: int, position: int, what: str) -> InputError:
        advice = (
            f"Give --header-row with the header's {self._unit} number, or --no-header if there is "
            "none."
            if line == self.line
            else f"Give fewer --header-lines, or confirm them with --header-row {self.line}."
        )
        return InputError(
            f"{self.path}, {self._unit} {line} may be a person rather than a header: the name of "
            f"column {position} is {what}. {advice}"
        )

    def _more_than_row_numbers(self) -> InputError:
        return InputError(
            f"{self._place}: column 1 has no name, and seems to hold more than row numbers. Name "
            "it, or give --number-names to read it as column_1, or --footer-rows if what it holds "
            "is a note below the table."
        )

    def _continued(self) -> InputError:
        if lines := self.layout.header_lines:
            return InputError(
                f"{self.path}, {self._unit} {self._below[0].line} looks like part of the header. "
                f"Give --header-lines {lines + 1}, or add --header-row with the {self._unit} on "
                "which the header starts, below any title."
            )
        return InputError(
            f"{self._place} and the next look like two header rows: names, then units. Give "
            f"{self._joining(self.line, 2)} to join them, or {self._joining(self.line, 1)} if the "
            "second is a person."
        )

    def _unnamed(self, position: int) -> InputError:
        if self.layout.number_names:
            return InputError(
                f"{self._place}: column {position} has no name, and a private job counts it as a "
                "column only if every row fills it. Name it, or delete its cells."
            )
        return self._unclear(f"column {position} has no name")

    def _unclear(self, cause: str) -> InputError:
        records = [record for record in (*self._top, *self._below) if record.filled]
        if self.layout.header_lines and not self.layout.header_row:
            if titles := likely_titles(records):
                return InputError(
                    f"{self._place}: {cause}. If this {self._unit} is a title, add --header-row "
                    f"{records[titles].line}. Otherwise give {_NUMBERING}."
                )
        elif not self.layout.header_lines and (depth := _depth(records)) > 1:
            last = records[depth - 1].line
            rows = f"and {last} are two" if depth == 2 else f"to {last} are all"
            return InputError(
                f"{self._place}: {cause}. If {self._unit}s {self.line} {rows} header rows, give "
                f"{self._joining(self.line, depth)} to join them, or --header-row {last} to use "
                f"only the last. Otherwise give {_NUMBERING}."
            )
        return InputError(
            f"{self._place}: {cause}. Correct the header, or give {_NUMBERING}. If this "
            f"{self._unit} is not the whole header, give --header-row, --header-lines or "
            "--no-header."
        )

    @staticmethod
    def _joining(line: int, lines: int) -> str:
        return f"--header-row {line} " * (line > 1) + f"--header-lines {lines}"


def _depth(records: Sequence[Record]) -> int:
    """How many of the records would have to be joined to give each column a name of its own."""
    top = records[:_MOST_HEADER_ROWS]
    most = next((at for at, each in enumerate(top[1:], 1) if has_amounts(each)), len(top))
    depths, width = range(2, most + 1), max(record.reach for record in top)
    for depth in depths:
        names = _joined(records[:depth], width)
        if all(names[1:]) and len(set(names)) == width:
            return depth
    return 2 if depths else 1


def _repeat(numbers: Sequence[str]) -> bool:
    """Row numbers repeat where tables were stacked, but then most still count upward."""
    steps = sum(later == str(int(earlier[:18]) + 1) for earlier, later in pairwise(numbers))
    return len(set(numbers)) < _LEAST_DISTINCT_SHARE * len(numbers) and 2 * steps < len(numbers)


def filled_rows(texts: pl.DataFrame) -> pl.Series:
    """The positions of the rows that are not blank."""
    blank = rows = pl.int_range(texts.height, eager=True)
    for cells in texts:
        if not len(blank):
            return rows
        blank = blank.filter(cells.gather(blank).str.strip_chars().fill_null("") == "")
    return rows.filter(~rows.is_in(blank.implode()))


def _holds(cells: pl.Series, name: str) -> bool:
    top = cells.head(_ROWS_CHECKED_FOR_PADDING)
    if len(cells) > _ROWS_CHECKED_FOR_PADDING and name.isascii() and as_text(top).equals(top):
        # A long column that starts without padding is taken to have none.
        return bool((cells == name).any())
    word = name.partition(" ")[0]
    near = cells.filter(cells.str.contains(word, literal=True)) if word.isascii() else cells
    return bool((as_text(near.unique()) == name).any())


def _joined(records: Sequence[Record], width: int) -> list[str]:
    """Each column's cells from the top down. A merged cell's text is stored in its first column."""
    lines = [_texts(record.padded(width)).to_list() for record in records]
    for depth, line in enumerate(lines[:-1]):
        for at in range(1, width):
            starts_group = any(upper[at] != upper[at - 1] for upper in lines[:depth])
            if not line[at] and not starts_group and lines[-1][at] and lines[-1][at - 1]:
                line[at] = line[at - 1]
    return [" ".join(filter(None, parts)) for parts in zip(*lines, strict=True)]


def _texts(cells: Sequence[str]) -> pl.Series:
    return as_text(pl.Series(cells, dtype=pl.String)).fill_null("")


def _numbered(names: list[str]) -> list[str]:
    uses = Counter(names)
    return [
        name if name and uses[name] == 1 else f"{name or 'column'}_{position}"
        for position, name in enumerate(names, start=1)
    ]
