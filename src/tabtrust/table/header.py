"""The header of a CSV or TSV file. No message quotes a cell: the file may be private."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

import polars as pl

from tabtrust.errors import InputError
from tabtrust.table.faults import MARKING, first_fault, undecodable, unquoted
from tabtrust.table.forms import Kind, kinds
from tabtrust.table.layout import DELIMITERS, Layout
from tabtrust.table.packing import open_bytes, suffix_of
from tabtrust.table.rows import unescape

_LONGEST_HEADER = 2**20
_BLANK = re.compile(rf'(?:[{DELIMITERS} \n\ufeff]|"")*+')
_OPEN_NAME = re.compile(r'"(?:[^"]|"")*+')
_SETTLE_HEADER = "Give --header-row with the header's line number, or --no-header if there is none."


class Header:
    """The delimiter and the names of a text table, which come from its header line alone."""

    def __init__(self, path: Path, layout: Layout):
        self.path, self.layout = path, layout
        self.delimiter, self.line = ",", 1
        self.settled = layout.no_header or layout.header_row is not None
        # Decoding runs ahead of the header, and a fault in a row is not the header's.
        with self.explaining(), self.open(errors="replace") as file:
            lines = enumerate(iter(lambda: file.readline(_LONGEST_HEADER), ""), start=1)
            lines_left = itertools.islice(lines, (layout.header_row or 1) - 1, None)
            self.line, header = next(
                (each for each in lines_left if not _BLANK.fullmatch(each[1])), (0, "")
            )
            if not header:
                raise InputError(
                    f"{path} has no header line. The first line must name the columns."
                )
            if len(header) == _LONGEST_HEADER or "\0" in header:
                raise InputError(
                    f"{path} does not look like a text table. Save it as CSV, or give --encoding."
                )
            header = header.removeprefix("\ufeff")
            header_lines = [header]
            # The first name may hold line breaks, and the delimiter only shows after it.
            while _OPEN_NAME.fullmatch("".join(header_lines)) and len(header_lines) < 10:
                header_lines.append(file.readline(_LONGEST_HEADER))
            self.delimiter = _delimiter("".join(header_lines), path, layout)
            records = csv.reader(
                itertools.chain(header_lines, file),
                delimiter=self.delimiter,
                skipinitialspace=True,
                # Or a quotation that never closes would make every row part of a name.
                strict=header.count('"') % 2 == 1,
            )
            cells = next(records)
        self.lines_above = self.line - 1 + (0 if layout.no_header else records.line_num)
        self.fields = self._name(cells)
        self.names = tuple(name for name in self.fields if name)

    def _name(self, cells: list[str]) -> list[str]:
        """The name of each field; "" for a pandas index or what follows trailing delimiters."""
        if self.layout.no_header:
            return [f"column_{position}" for position in range(1, len(cells) + 1)]
        texts = unescape(pl.Series(cells, dtype=pl.String).str.strip_chars())
        # Q1 or V57 is a fair name, but 007 is not.
        numerals = texts.str.contains("^[0-9]+$")
        for position, (kind, numeral) in enumerate(zip(kinds(texts), numerals, strict=True), 1):
            if not self.settled and (numeral or kind in (Kind.NUMBER, Kind.DATE)):
                raise self.looks_like_data(position, "a date" if kind == Kind.DATE else "a number")
        names: list[str] = texts.to_list()
        if names[0] == "Unnamed: 0" and len(names) > 1:
            names[0] = ""
        first_use: dict[str, int] = {}
        for position, name in enumerate(names, start=1):
            if not name and position > 1 and any(names[position:]):
                raise self.unnamed(position)
            if name and first_use.setdefault(name, position) != position:
                raise InputError(
                    f"{self.path}, line {self.line}: columns {first_use[name]} and {position} "
                    "have the same name. Rename one, or give --no-header if this line is not a "
                    "header."
                )
        return names

    def unnamed(self, position: int) -> InputError:
        return InputError(
            f"{self.path}, line {self.line}: column {position} has no name. If this line is "
            "the header, name the column; if it is a title, give --header-row."
        )

    def looks_like_data(self, position: int, what: str) -> InputError:
        return InputError(
            f"{self.path}, line {self.line} may be a person rather than a header: the name of "
            f"column {position} is {what}. {_SETTLE_HEADER}"
        )

    def open_bytes(self) -> BinaryIO:
        """The file from its start, unpacked if it is gzipped."""
        return open_bytes(self.path)

    def open(self, errors: str = "strict") -> TextIO:
        return io.TextIOWrapper(self.open_bytes(), self.layout.encoding, errors)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """The parsers' own messages quote cells and give no line, so they are never shown."""
        try:
            yield
        except (pl.exceptions.PolarsError, csv.Error, UnicodeError):
            raise self.fault() from None

    def fault(self) -> InputError:
        """What is wrong with a file that could not be parsed."""
        try:
            with self.open(MARKING) as file:
                found = first_fault(file, self.line, self.delimiter, self.layout.no_header)
        except UnicodeError:
            # UTF-16 without its byte-order mark fails before any error handler is asked.
            found = f"line 1 {undecodable(self.layout.encoding)}"
        return InputError(f"{self.path}, {found}")


def _delimiter(header: str, path: Path, layout: Layout) -> str:
    bare = unquoted(header)
    if layout.delimiter is not None:
        return layout.delimiter
    if layout.no_header:
        # The first line is a person, who must not decide how everyone else is read.
        usual = "\t" if suffix_of(path) == ".tsv" else ","
        if usual not in bare and set(bare) & set(DELIMITERS):
            raise InputError(
                f"{path} has no header, and its first line is not separated by {usual!r}. "
                "Give --delimiter."
            )
        return usual
    if "\t" in bare or (suffix_of(path) == ".tsv" and not set(bare) & set(DELIMITERS)):
        return "\t"
    return max(DELIMITERS, key=bare.count)
