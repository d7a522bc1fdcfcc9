"""The lines above a header or a table's first row: titles, and Excel's note of the delimiter.

A line that is taken for a title hands the names to the next one, which may be a person. So a
private job skips titles only where both their shape and the rows below leave no other reading.
"""

import re
import statistics
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from tabtrust.errors import InputError
from tabtrust.io.first_lines import Record, has_amounts, heads_amounts, records_in
from tabtrust.io.layout import DELIMITERS

MOST_TITLES = 30
"""The most lines above a header that are skipped without an option. Set by hand."""
_SHARE_ALIKE_IN_TABLE = 0.8
"""Lines with another delimiter are a table if this share have one number of cells. Set by hand."""
_NOTE = re.compile(rf'"?sep=([{DELIMITERS}])"?[{DELIMITERS}\s]*', re.IGNORECASE)


def noted_delimiter(line: str) -> str | None:
    """The delimiter that a first line such as `sep=;` gives."""
    note = _NOTE.fullmatch(line)
    return note[1] if note else None


def likely_titles(records: Sequence[Record]) -> int:
    """How many of the records seem to be titles, by their shape alone."""
    places = range(1, min(len(records) - 1, MOST_TITLES + 1))
    found = (at for test in (_follows_titles, _starts_header) for at in places if test(records, at))
    return next(found, 0)


def require_titles(path: Path, records: Sequence[Record], at: int, peek: bool, unit: str) -> None:
    """Refuse to skip the records before `at`, if the first could as well be the header."""
    titles, header = records[:at], records[at]
    are_single = all(len(title.filled) == 1 for title in titles)
    if peek:
        is_certain = are_single or _is_set_apart(records, at) or heads_amounts(records[at:])
    else:
        # A line that is padded to the table's width may be a header that names one column.
        are_short = all(len(title.cells) < len(header.cells) for title in titles)
        is_certain = (
            len(titles[0].filled) == 1
            and (_is_set_apart(records, at) or (are_single and are_short))
            and heads_amounts(records[at:])
        )
    if not is_certain:
        raise title_or_header(path, records[0].line, records[at:], unit)


def title_or_header(path: Path, line: int, rest: Sequence[Record], unit: str) -> InputError:
    """For a first line that may be either. The `rest` would start with the header."""
    if has_amounts(rest[0]):
        return InputError(
            f"{path}, {unit} {line} may be a title or the header, and {unit} {rest[0].line} may be "
            "a person: it holds a number or a date. Give --no-header if there is no header, or "
            f"else --header-row with its {unit} number, and --number-names for any column "
            "without a name."
        )
    joined = ", with --header-lines if it has several rows" * (
        len(rest) > 1 and len(rest[0].filled) < len(rest[1].filled)
    )
    return InputError(
        f"{path}, {unit} {line} may be a title or the header. If the header is on {unit} {line}, "
        f"give --header-row {line}, and --number-names for any column without a name. If it is on "
        f"{unit} {rest[0].line}, give --header-row {rest[0].line}{joined}. If there is none, give "
        "--no-header. Look first: the names are published, even if they are a person's cells."
    )


def title_lines(
    path: Path, lines: Sequence[str], first: int, delimiter_of: Callable[[str], str], peek: bool
) -> int:
    """How many of the `lines` stand above the header. They start with one that is not blank."""
    records_by = cache(lambda delimiter: records_in(lines, delimiter, first))
    own = delimiter_of(lines[0])
    if _names_the_rest(records_by(own)):
        return 0
    delimiters = dict.fromkeys(map(delimiter_of, lines[1 : MOST_TITLES + 1]))
    readings = [
        (records_by(delimiter)[at].line, at, delimiter)
        for delimiter in delimiters
        if (at := likely_titles(records_by(delimiter)))
        and delimiter_of(lines[records_by(delimiter)[at].line - first]) == delimiter
    ]
    if not readings:
        _require_one_column(path, records_by(own), peek)
        return 0
    line, at, delimiter = max(readings, key=lambda each: _width(records_by(each[2])[each[1] :]))
    records = records_by(delimiter)
    if delimiter != own and not lines[0].rstrip("\n").endswith(delimiter):
        # Cells that hold lists, as in "red|blue", look like a table with another delimiter.
        # Such a file is sound as it stands, so a private job would publish a person as its names.
        is_table = _share_alike(records[at:]) >= _SHARE_ALIKE_IN_TABLE and (
            peek or _is_set_apart(records, at)
        )
        if not is_table and has_amounts(records[at]):
            raise title_or_header(path, first, records[at:], "line")
        if not is_table:
            raise _separated_otherwise(path, first, line)
    require_titles(path, records, at, peek, "line")
    return int(line - first)


def titles_above_rows(path: Path, records: Sequence[Record], peek: bool, unit: str) -> int:
    """How many records stand above the first row of a table that has no header."""
    at = next((at for at, each in enumerate(records) if len(each.filled) > 1), 0)
    titles, rows = records[:at], records[at:]
    if not 0 < at <= MOST_TITLES or len(rows) < 3 or _width(rows) < 2:
        return 0
    # No row may be short, so a line of one cell is none. A padded line could be a person.
    if (peek or at == 1) and all(len(title.cells) == 1 for title in titles):
        return at
    if not any(map(str.isalpha, "".join(titles[0].cells))):
        return 0
    raise InputError(
        f"{path}, {unit} {titles[0].line} may be a title or a person. Give --skip-lines "
        f"{rows[0].line - 1} if the table starts on {unit} {rows[0].line}, or else --skip-lines 0."
    )


def _follows_titles(records: Sequence[Record], at: int) -> bool:
    """Whether `records[at]` names the rows, and those before it are too narrow to."""
    above, header = records[:at], records[at]
    if len(header.filled) < 2:
        return False
    for title in above:
        # Names with gaps between them head groups of columns: part of the header, unless few.
        is_whole = title.reach - title.filled[0] < len(title.filled)
        is_whole |= 8 * len(title.filled) <= len(header.filled)
        is_narrow = 2 * len(title.filled) <= len(header.filled)
        if not is_whole or not (is_narrow or header.line > above[-1].next_line):
            return False
    return max(title.reach for title in above) < _width(records[at + 1 :]) <= header.reach


def _starts_header(records: Sequence[Record], at: int) -> bool:
    """Whether `records[at]` follows titles, and has the gaps of merged headings."""
    above, header = records[:at], records[at]
    return (
        all(len(title.filled) == 1 for title in above)
        and 1 < len(header.filled) < len(records[at + 1].filled) + 2
        and max(title.reach for title in above) < header.reach < _width(records[at + 1 :])
    )


def _width(rows: Sequence[Record]) -> int:
    return statistics.median_high(row.reach for row in rows)


def _is_set_apart(records: Sequence[Record], at: int) -> bool:
    """By a blank line, in a file that does not have one after every line."""
    gaps = [later.line > earlier.next_line for earlier, later in pairwise(records[at - 1 :])]
    return gaps[0] and not all(gaps)


def _require_one_column(path: Path, records: Sequence[Record], peek: bool) -> None:
    """Whatever the rows are, a title that is set apart from a header never names one column."""
    if peek or not records or len(records[0].cells) > 1:
        return
    for earlier, later in pairwise(records[: MOST_TITLES + 1]):
        if later.line > earlier.next_line and set("".join(later.cells)) & set(DELIMITERS[1:]):
            raise _separated_otherwise(path, records[0].line, later.line)


def _separated_otherwise(path: Path, first: int, other: int) -> InputError:
    return InputError(
        f"{path}, line {first} may be a title or the header, since the lines below it are "
        "separated in another way. Give --header-row with the header's line number, "
        f"which may be {first} or {other}."
    )


def _names_the_rest(records: Sequence[Record]) -> bool:
    if len(records) < 2:
        return True
    within = sum(row.reach <= records[0].reach for row in records[1:]) >= len(records) / 2
    return len(records[0].filled) > 1 and within and _share_alike(records) >= 0.5


def _share_alike(records: Sequence[Record]) -> float:
    """How many of the others have as many cells as the first."""
    header, *rows = records
    return sum(len(row.cells) == len(header.cells) for row in rows) / len(rows)
