"""The lines of a text file above its header: titles, and Excel's note of the delimiter."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from tabtrust.errors import InputError
from tabtrust.table.heading import MOST_TITLES, Record, follows_titles
from tabtrust.table.layout import DELIMITERS

_NOTE = re.compile(rf'"?sep=([{DELIMITERS}])"?[{DELIMITERS}\s]*', re.IGNORECASE)


def noted_delimiter(line: str) -> str | None:
    """The delimiter that a first line such as `sep=;` gives."""
    note = _NOTE.fullmatch(line)
    return note[1] if note else None


def records_in(lines: Iterable[str], delimiter: str, first: int) -> list[Record]:
    """Those that are not blank, as far as they can be read. `first` numbers the first line."""
    records, start = [], first
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        for cells in reader:
            records.append(Record(start, cells))
            start = first + reader.line_num
    return [record for record in records if record.filled]


def title_lines(
    path: Path, lines: Sequence[str], first: int, delimiter_of: Callable[[str], str], peek: bool
) -> int:
    """How many of the `lines` stand above the header. They start with one that is not blank."""
    records_by = cache(lambda delimiter: records_in(lines, delimiter, first))
    own = delimiter_of(lines[0])
    if _names_the_rest(records_by(own)):
        return 0
    for skipped, line in enumerate(lines[1 : MOST_TITLES + 1], start=1):
        delimiter = delimiter_of(line)
        records = records_by(delimiter)
        at = next((at for at, each in enumerate(records) if each.line == first + skipped), 0)
        if not follows_titles(records, at):
            continue
        is_padded = lines[0].rstrip("\n").endswith(delimiter)
        # Cells that hold lists, as in "red|blue", look like a table with another delimiter.
        # Such a file is sound as it stands, so a private job would publish a person as its names.
        if delimiter == own or is_padded or (peek and _share_alike(records[at:]) >= 0.8):
            return skipped
        raise InputError(
            f"{path}, line {first} may be a title or the header, since the lines below it are "
            "separated in another way. Give --header-row with the header's line number, "
            f"which may be {first} or {first + skipped}."
        )
    return 0


def _names_the_rest(records: Sequence[Record]) -> bool:
    if len(records) < 2:
        return True
    within = sum(row.reach <= records[0].reach for row in records[1:]) >= len(records) / 2
    return len(records[0].filled) > 1 and within and _share_alike(records) >= 0.5


def _share_alike(records: Sequence[Record]) -> float:
    """How many of the others have as many cells as the first."""
    header, *rows = records
    return sum(len(row.cells) == len(header.cells) for row in rows) / len(rows)
