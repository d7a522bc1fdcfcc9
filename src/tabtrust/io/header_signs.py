"""Signs that a first line of words is a person, and no header.

They can only get a file refused, so no row decides through them how another is read.
"""

from collections.abc import Sequence

import polars as pl

from tabtrust.io.first_lines import FEW_ROWS
from tabtrust.parsing.forms import MISSING_WORDS

_ROWS_COMPARED = 5_000
"""Enough for common categories and given names to recur, and quick. Set by hand."""
_MOST_ALIKE_SHARE = 0.02
"""No more of the rows may pass for a header, which bounds the chance that a person does."""
_FEWEST_TELLING, _FEWEST_CELLS, _MOST_ODD_SHARE = 4, 20, 0.05
"""So many columns must tell a line from a row, each by so many cells, of which no more than this
share are words that occur once. Set by hand."""
_PERSONAL = {
    "a street address": r"(?i)^\d+[a-z]?,? [\p{L}.' -]+ "
    r"(?:street|st|road|rd|avenue|ave|lane|ln|drive|boulevard|blvd|way|close|terrace)\b",
    "a person's name": r"^(?:Mrs?|Miss|Mx)\.? \p{Lu}\p{Ll}|^(?:Ms|Dr|Prof)\. \p{Lu}\p{Ll}",
    "a telephone number": r"^(?:\+\d[\d ()-]{8,}|\(\d{3,5}\) ?\d[\d -]{5,}|\d{3}-\d{3}-\d{4})$",
    "a UUID": r"(?i)^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$",
}
_HEADING = (
    r"(?i)(?:^|[\s_.-])(?:id|(?:sur|first|last|full|user)?names?|address|e-?mail|title|text"
    r"|description|comments?|notes?)$"
)
"""What columns of unique words are mostly called. No person's cell ends in one of these."""
_SEVERAL_NAMES = r"^\p{Lu}[\p{L}'.-]*,?(?: \p{Lu}[\p{L}'.-]*){1,3}$"


def personal_cell(cells: pl.Series) -> tuple[int, str] | None:
    """The position, from 1, of a cell that by itself looks like a person's, and what it is."""
    for what, pattern in _PERSONAL.items():
        if (found := cells.str.contains(pattern).arg_true()).len():
            return found[0] + 1, what
    return None


def like_the_rows(names: Sequence[str], rows: pl.DataFrame) -> tuple[int, str] | None:
    """The position, from 1, of a name that is like the cells below it, and in what way.

    `rows` are the table's first, and a column with no name is not looked at.
    """
    columns = [
        (position, pl.Series([name]), cells.head(_ROWS_COMPARED))
        for position, (name, cells) in enumerate(zip(names, rows, strict=False), start=1)
        if name
    ]
    if rows.height < FEW_ROWS or not columns:
        return None
    for position, name, cells in columns:
        if _is_code_among(name, cells):
            return position, "a code like those below it"
        if _is_name_among(name, cells):
            return position, "made of the same words as the names below it"
    if any(name.str.contains(_HEADING).item() for _, name, _ in columns):
        return None
    alike = pl.repeat(True, len(columns[0][2]), eager=True)
    for _, name, cells in columns:
        cells = _trimmed(cells)
        is_word = cells.cast(pl.Float64, strict=False).is_null()
        alike &= is_word & cells.is_unique() & (_style(cells) == _style(name).item())
        if alike.sum() < max(_MOST_ALIKE_SHARE * len(alike), FEW_ROWS):
            return None
    return columns[0][0], "like the cells below it, and no other column tells the line from a row"


def unlike_the_rows(names: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether most names are new words above numbers or categories, as a row's would seldom be."""
    telling = 0
    for name, *below in zip(names, *rows, strict=False):
        cells = _trimmed(pl.Series(below, dtype=pl.String))
        cells = cells.filter(cells != "")
        if name and name not in MISSING_WORDS and len(cells) >= _FEWEST_CELLS:
            odd = cells.is_unique() & cells.cast(pl.Float64, strict=False).is_null()
            telling += name not in cells and odd.sum() <= _MOST_ODD_SHARE * len(cells)
    return telling >= max(_FEWEST_TELLING, len(names) / 2)


def _is_code_among(name: pl.Series, cells: pl.Series) -> bool:
    """Whether it has three digits or more, and its digits and letters lie as most cells' do."""
    if sum(map(str.isdigit, name.item())) < 3:
        return False
    own, others = (
        _trimmed(each).str.replace_all(r"\d", "0").str.replace_all(r"\p{L}", "a")
        for each in (name, cells)
    )
    return bool(2 * (others == own.item()).sum() > (others != "").sum())


def _is_name_among(name: pl.Series, cells: pl.Series) -> bool:
    """Whether one cell starts as it does and another ends so, in a column of many such names."""
    if not name.str.contains(_SEVERAL_NAMES).item() or name.str.contains(_HEADING).item():
        return False
    first, *_, last = name.item().split()
    texts = _trimmed(cells).unique()
    texts = texts.filter(texts.str.contains(_SEVERAL_NAMES))
    recurs = texts.str.starts_with(f"{first} ").any() and texts.str.ends_with(f" {last}").any()
    return recurs and 4 * len(texts) > len(cells)


def _style(texts: pl.Series) -> pl.Series:
    """A number that says whether each has letters, has digits, and starts with a capital."""
    signs = r"\p{L}", r"\d", r"^\p{Lu}"
    first, second, third = (texts.str.contains(each).cast(pl.UInt8) for each in signs)
    return first + 2 * second + 4 * third


def _trimmed(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().fill_null("")
