"""The rows of a CSV or TSV file, as text, a block of lines at a time."""

import csv
import io
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TextIO

import polars as pl

from tabtrust.errors import InputError
from tabtrust.io.column_names import filled_rows
from tabtrust.io.csv_dialect import CsvDialect
from tabtrust.io.source import BATCH_CELLS, Reader
from tabtrust.io.text_errors import LONGEST_ROW, unquoted
from tabtrust.parsing.rows import Rows

_BLOCK = 5 * BATCH_CELLS
"""In characters: a batch of cells that have five each."""
_MOST_CELLS = 3 * _BLOCK
"""Short lines are filled out, so without a limit a small block could fill the memory."""


def batches(dialect: CsvDialect) -> Iterator[Rows]:
    """All rows above the footer. A blank line is a row only below the header of one column."""
    footer, count = "", dialect.layout.footer_rows or 0
    with dialect.explaining(), _at_first_row(dialect) as file:
        block, is_first = _next_block(dialect, file), True
        while True:
            # Notes need not have the table's shape, so they go before anything is parsed.
            block = footer + block
            end = _start_of_last(block, count, dialect.delimiter)
            yield _parsed(dialect, block[:end], is_first)
            footer, is_first = block[end:], False
            if not (block := _next_block(dialect, file)):
                return


def _start_of_last(block: str, count: int, delimiter: str) -> int:
    """Where the last `count` rows that are not blank begin."""
    start = end = len(block)
    quotes = 0
    while count and start:
        line_end, start = start, block.rfind("\n", 0, start - 1) + 1
        quotes += block.count('"', start, line_end)
        if not quotes % 2:
            count -= bool(block[start:end].replace(delimiter, "").replace('"', "").strip())
            end = start
    return end


def pieces(dialect: CsvDialect) -> Sequence[Reader]:
    """Only a pass from the start can tell which line ends lie inside a quotation."""
    with dialect.explaining(), _at_first_row(dialect) as file:
        if not isinstance(file.buffer, io.BufferedReader):
            # A packed file cannot be entered in the middle.
            return [partial(batches, dialect)]
        starts = [file.tell()]
        while _next_block(dialect, file):
            starts.append(file.tell())
    return [partial(_block_at, dialect, at, at == starts[0]) for at in starts[:-1] or starts]


def _block_at(dialect: CsvDialect, start: int, is_first: bool) -> Iterator[Rows]:
    with dialect.explaining(), dialect.open() as file:
        file.seek(start)
        yield _parsed(dialect, _next_block(dialect, file), is_first)


def _at_first_row(dialect: CsvDialect) -> TextIO:
    file = dialect.open()
    for _ in range(dialect.lines_above):
        file.readline()
    return file


def _next_block(dialect: CsvDialect, file: TextIO) -> str:
    """Whole rows, with one kind of line end."""
    lines = [file.read(_BLOCK)]
    quotes, room = lines[0].count('"') if '"' in lines[0] else 0, LONGEST_ROW
    while line := file.readline(room + 1):
        lines.append(line)
        quotes, room = quotes + line.count('"'), room - len(line)
        if room < 0:
            raise dialect.fault()
        if not quotes % 2:
            break
    block = "".join(lines)
    # Any line over the limit covers one of these stretches whole.
    for start in range(0, len(block), LONGEST_ROW // 2):
        end = block.find("\n", start)
        if (len(block) if end < 0 else end) - block.rfind("\n", 0, start) - 1 > LONGEST_ROW:
            raise dialect.fault()
    return block


def _parsed(dialect: CsvDialect, block: str, is_first: bool) -> Rows:
    # polars takes a name such as ^a$ for a pattern, and a file that starts with x^ for a zip.
    numbers = dialect.delimiter.join(map(str, range(len(dialect.fields))))
    # A mark goes from every row, or a person's cell would depend on whether they came first.
    text = f"{numbers}\n" + block.replace("\ufeff", "")
    if not _is_well_quoted(text, dialect.delimiter):
        raise dialect.fault()
    room = _MOST_CELLS // len(dialect.fields)
    if len(text) > room and text.count("\n") > room and unquoted(text).count("\n") > room:
        raise InputError(
            f"{dialect.path} has over {room:,} lines together that are blank or far shorter than "
            "its header. Delete them."
        )
    if dialect.layout.no_header:
        # Without a header, the first person would otherwise decide the number of columns.
        for cells in csv.reader(io.StringIO(text), delimiter=dialect.delimiter):
            if len(cells) != len(dialect.fields) and any(map(str.strip, cells)):
                raise dialect.fault()
    frame = pl.read_csv(text.encode(), separator=dialect.delimiter, infer_schema=False)
    # With no header, blank lines would count only below the first person who has a value.
    keeps_blanks = frame.width == 1 and not dialect.layout.no_header
    if not keeps_blanks and len(kept := filled_rows(frame)) < frame.height:
        frame = frame[kept]
    dialect.check(frame, is_first)
    named = zip(dialect.fields, frame, strict=True)
    return Rows(pl.DataFrame({name: cells for name, cells in named if name}), escaped=True)


def _is_well_quoted(text: str, delimiter: str) -> bool:
    """polars does not always notice a stray quote, and may then drop text or join two rows."""
    if '"' not in text:
        return True
    plain = f'[^"{delimiter}\\n]'
    cell = f'(?:"(?:[^"]|"")*"|{plain}(?:{plain}|"{plain}*")*)?'
    return bool(pl.Series([text]).str.contains(rf"\A{cell}(?:[{delimiter}\n]{cell})*\z")[0])
