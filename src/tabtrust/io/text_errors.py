"""Where a text table is broken. No message quotes a cell: the file may be private."""

import codecs
import re
from typing import TextIO

from tabtrust.io.layout import Layout

LONGEST_ROW = 2**22
"""In characters, so that a file without line ends cannot fill the memory. Set by hand."""

MARKING = "tabtrust.mark"
"""Decodes bad bytes as a character that no encoding yields."""
BAD_BYTE = "\ud800"
codecs.register_error(MARKING, lambda error: (BAD_BYTE, getattr(error, "end", 0)))


def undecodable(layout: Layout) -> str:
    """The end of a sentence about bytes that do not decode."""
    return (
        f"is not {layout.encoding} text. Save the file as UTF-8, or give {layout.encoding_option} "
        "(cp1252 is usual for Excel on Windows)."
    )


def too_long(number: int) -> str:
    """A sentence about a line that is over the limit."""
    return (
        f"line {number} is longer than the limit of {LONGEST_ROW:,} characters. Check that the "
        "file is a table with a row on each line."
    )


def unquoted(line: str) -> str:
    """Without what stands in quotes."""
    return "".join(line.split('"')[::2])


def first_fault(file: TextIO, first_line: int, delimiter: str, layout: Layout) -> str:
    """Where the file, from its `first_line` on, breaks the rules of CSV, and what to do."""
    marks = re.compile(f'["{delimiter}\n{BAD_BYTE}]|[^"{delimiter}\n{BAD_BYTE}]+')
    cell = f'(?:"[^"{BAD_BYTE}]*+"|[^"{delimiter}{BAD_BYTE}]*+)'
    plain = re.compile(f"{cell}(?:[{delimiter}]{cell})*+\\n?")
    width, column, start, state, length = 0, 1, first_line, "fresh", 0
    lines = enumerate(iter(lambda: file.readline(LONGEST_ROW + 2), ""), start=1)
    for number, line in lines:
        if number < first_line and BAD_BYTE not in line:
            continue
        line = line.removeprefix("\ufeff")
        if (length := length + len(line)) > LONGEST_ROW and state == "quoted":
            break
        if length > LONGEST_ROW:
            return too_long(number)
        is_plain = state == "fresh" and plain.fullmatch(line)
        column += unquoted(line).count(delimiter) if is_plain else 0
        for mark in () if is_plain else marks.findall(line):
            if mark == BAD_BYTE:
                return f"line {number}, column {column} {undecodable(layout)}"
            if state == "quoted":
                state = "closed" if mark == '"' else state
            elif mark == delimiter:
                column, state = column + 1, "fresh"
            elif mark == '"' and state != "bare":
                state = "quoted"
            elif mark == '"' or (state == "closed" and mark != "\n"):
                return (
                    f"line {number}, column {column} has a stray quotation mark. Put the cell in "
                    'quotes, with no space before them, and write each quote inside it as "".'
                )
            else:
                state = "bare"
        if state == "quoted":
            continue
        width = width or column
        if layout.no_header and column != width and line.strip(f'{delimiter}" \n'):
            return (
                f"line {start} has {column} cells but the first has {width}. Without a header, "
                "every line needs the same number. Give --skip-lines for titles, or --footer-rows "
                "for notes."
            )
        if column > width:
            return (
                f"line {start} has {column} cells but the header has {width}. Quote cells "
                f"that hold the delimiter; if line {first_line} is a title, give --header-row; for "
                "notes below the table, give --footer-rows."
            )
        column, start, state, length = 1, number + 1, "fresh", 0
    return f"line {start}, column {column} opens a quotation that never closes. Close it."
