"""Where a text table is broken. No message quotes a cell: the file may be private."""

import itertools
from typing import TextIO


def unquoted(line: str) -> str:
    """Without what stands in quotes."""
    return "".join(line.split('"')[::2])


def first_fault(file: TextIO, header_line: int, delimiter: str) -> str:
    """Where the file first breaks the rules of CSV, and what to do about it."""
    width, column, start, state = 0, 1, header_line, "fresh"
    for number, line in enumerate(itertools.islice(file, header_line - 1, None), header_line):
        for character in line.removeprefix("\ufeff"):
            if state == "quoted":
                state = "closed" if character == '"' else state
            elif character == delimiter:
                column, state = column + 1, "fresh"
            elif character == '"' and state != "bare":
                state = "quoted"
            elif character == '"' or (state == "closed" and character != "\n"):
                return (
                    f"line {number}, column {column} has a stray quotation mark. Put the cell in "
                    'quotes, with no space before them, and write each quote inside it as "".'
                )
            else:
                state = "bare"
        if state != "quoted":
            width = width or column
            if column > width:
                return (
                    f"line {start} has {column} cells but the header has {width}. Quote cells "
                    f"that hold the delimiter; if line {header_line} is a title, give --header-row."
                )
            column, start, state = 1, number + 1, "fresh"
    return f"line {start}, column {column} opens a quotation that never closes. Close it."
