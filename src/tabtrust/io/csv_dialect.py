"""The delimiter and header of a CSV or TSV file. No message quotes a cell, which may be private."""

import csv
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

import polars as pl

from tabtrust.errors import InputError
from tabtrust.io.column_names import LOOKAHEAD, ColumnNames
from tabtrust.io.compression import open_text, suffix_of
from tabtrust.io.first_lines import FEW_ROWS, Record, has_amounts, parse_records, records_in
from tabtrust.io.layout import DELIMITERS, USUAL_DELIMITERS, Layout
from tabtrust.io.text_errors import BAD_BYTE, MARKING, first_fault, undecodable, unquoted
from tabtrust.io.titles import noted_delimiter, title_lines, titles_above_rows
from tabtrust.parsing.rows import unescape

LONGEST_HEADER = 2**20
"""In characters: about a thousand for each of `MAX_COLUMNS` names."""
_SHARE_SEPARATED_OTHERWISE = 0.9
"""A single column is refused if more of its cells than this look like rows. Set by hand."""
_MOST_WORDS = 5
"""A date with its time has up to so many, so every cell of one column may."""
_BLANK = re.compile(rf'(?:[{DELIMITERS} \n\ufeff]|"")*+')
_OPEN_NAME = re.compile(r'"(?:[^"]|"")*+')


class CsvDialect(ColumnNames):
    """The delimiter and the names of a text table. Its rows start below `lines_above` lines."""

    def __init__(self, path: Path, layout: Layout, peek: bool):
        self.path, self.layout, self.delimiter, self.line = path, layout, ",", 1
        lines, noted = self._first_lines()
        delimiter_of = partial(_delimiter, path=path, layout=layout, noted=noted)
        if not layout.places_table:
            if layout.no_header:
                records = records_in(lines, delimiter_of(""), self.line)
                titles = titles_above_rows(path, records, peek, "line")
                skipped = records[titles].line - self.line if titles else 0
            else:
                skipped = title_lines(path, lines, self.line, delimiter_of, peek)
            self.line, lines = self.line + skipped, lines[skipped:]
        # The first name may hold line breaks, and the delimiter only shows after it.
        starts = itertools.accumulate(lines[:10])
        self.delimiter = delimiter_of(next(itertools.filterfalse(_OPEN_NAME.fullmatch, starts), ""))
        # Or a quotation that never closes would make every row part of a name.
        strict = lines[0].count('"') % 2 == 1
        found = parse_records(lines, self.delimiter, self.line, strict)
        with self.explaining():
            top = [*map(_unescaped, itertools.islice(found, layout.header_lines or 1))]
        length = top[-1].next_line - self.line
        if BAD_BYTE in "".join(lines[:length]):
            raise self.fault()
        rest = (line.replace(BAD_BYTE, "?") for line in lines[length:])
        below = records_in(rest, self.delimiter, self.line + length)
        self.lines_above = self.line - 1 + (0 if layout.no_header else length)
        if len(top[0].cells) == 1 and not (layout.delimiter or noted):
            self._require_one_column(top[0], below)
        super().__init__(path, layout, top + below, peek)

    def _require_one_column(self, first: Record, below: list[Record]) -> None:
        """A table that is separated in another way reads as one column, named by its first line."""
        if len(below) < FEW_ROWS:
            return
        most = _SHARE_SEPARATED_OTHERWISE * len(below)
        texts, words = [row.cells[0] for row in below], first.cells[0].split()
        if self.layout.no_header:
            for mark in DELIMITERS.replace(self.delimiter, ""):
                if sum(mark in text for text in texts) > most:
                    raise InputError(
                        f"{self.path} has no header, and line {below[0].line} and those below it "
                        f"are not separated by {self.delimiter!r}. Give --delimiter."
                    )
        has_data = not self.layout.no_header and has_amounts(Record(0, words))
        is_wide = len(words) > (1 if has_data else _MOST_WORDS)
        if is_wide and sum(len(t.split()) == len(words) for t in texts) > most:
            raise InputError(
                f"{self.path}, line {self.line} and those below it seem to be separated by spaces. "
                "Save the table as CSV, or give --delimiter , if it has only one column."
            )

    def _first_lines(self) -> tuple[list[str], str | None]:
        """The lines from the first that could be the header, and any delimiter noted above it."""
        # Decoding runs ahead of the header, and a fault in a row is not the header's.
        with self.explaining(), self.open(MARKING) as file:
            read = iter(lambda: file.readline(LONGEST_HEADER), "")
            first = next(read, "").removeprefix("\ufeff")
            noted = noted_delimiter(first)
            numbered = enumerate(itertools.chain(["" if noted else first], read), start=1)
            left = itertools.islice(numbered, self.layout.skipped, None)
            self.line, header = next(
                (each for each in left if not _BLANK.fullmatch(each[1])), (0, "")
            )
            lines, size = [header.removeprefix("\ufeff")], 0
            for line in itertools.islice(read, LOOKAHEAD):
                lines.append(line)
                if (size := size + len(line)) > LONGEST_HEADER:
                    break
        if not header:
            raise InputError(
                f"{self.path} has no header line. The first line must name the columns."
            )
        if len(header) >= LONGEST_HEADER - 1:
            raise InputError(
                f"{self.path}, line {self.line} is over the limit of {LONGEST_HEADER:,} characters "
                "for a header. Check that the file is a table with one row to a line."
            )
        if "\0" in header:
            raise InputError(
                f"{self.path} does not look like a text table. Save it as CSV, or give "
                f"{self.layout.encoding_option} (utf-16 for Excel's Unicode text)."
            )
        return lines, noted

    def open(self, errors: str = "strict") -> TextIO:
        return open_text(self.path, self.layout.encoding, errors)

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
                found = first_fault(file, self.line, self.delimiter, self.layout)
        except UnicodeError:
            # UTF-16 without its byte-order mark fails before any error handler is asked.
            found = f"line 1 {undecodable(self.layout)}"
        return InputError(f"{self.path}, {found}")


def _unescaped(record: Record) -> Record:
    cells = unescape(pl.Series(record.cells, dtype=pl.String).str.strip_chars())
    return Record(record.line, cells.to_list(), record.lines)


def _delimiter(header: str, path: Path, layout: Layout, noted: str | None) -> str:
    if given := layout.delimiter or noted:
        return given
    bare, usual = unquoted(header), USUAL_DELIMITERS.get(suffix_of(path), ",")
    if layout.no_header:
        # The first line is a person, who must not decide how everyone else is read.
        if usual not in bare and set(bare) & set(DELIMITERS):
            raise InputError(
                f"{path} has no header, and its first line is not separated by {usual!r}. "
                "Give --delimiter, or --skip-lines if that line is a title."
            )
        return usual
    if not set(bare) & set(DELIMITERS):
        return usual
    if "\t" in bare:
        return "\t"
    return max(DELIMITERS, key=bare.count)
