"""Writing a table as an Excel workbook, in which text is always text and never a formula."""

import datetime
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.errors import InputError
from tabtrust.report.workbook import write_text
from tabtrust.table.rows import as_text

MOST_ROWS, LONGEST_CELL = 2**20 - 1, 2**15 - 1

# A numeral that comes back from a sheet as it went in: no padding, and no tiny fraction.
_NUMERAL = r"^(?:0|-?[1-9][0-9]*(?:\.[0-9]*[1-9])?|-?0\.0{0,3}[1-9](?:[0-9]*[1-9])?)$"
_EXACT_DIGITS = 15
# Excel's calendar has a 29 February 1900, and nothing before that year.
_CALENDAR = datetime.date(1900, 3, 1), datetime.date(9999, 12, 30)


def write_sheet(draft: Path, batches: Iterator[pl.DataFrame], path: Path) -> None:
    """Fill the `draft` of `path`. What a sheet cannot hold as a number or a date is text."""
    import xlsxwriter

    frame, content = _whole(batches, path), _Content()
    columns = [_storable(cells, path) for cells in frame]
    # The rows wait in a file, which must be private and must not outlive a failure.
    with tempfile.TemporaryDirectory() as folder:
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        book = xlsxwriter.Workbook(content, options)
        book.set_properties({"created": datetime.datetime(1980, 1, 1)})
        _fill(book, pl.DataFrame(columns))
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
    draft.write_bytes(content.getbuffer())


class _Content(io.BytesIO):
    def close(self) -> None:
        """After a failure, xlsxwriter's zip is closed by the garbage collector, and writes here."""


def _fill(book: Any, frame: pl.DataFrame) -> None:
    page, bold = book.add_worksheet("Data"), book.add_format({"bold": True})
    page.freeze_panes(1, 0)
    day, moment = (
        book.add_format({"num_format": each}) for each in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
    )
    styles = [
        day if each == pl.Date else moment if each == pl.Datetime else None for each in frame.dtypes
    ]
    for column, name in enumerate(frame.columns):
        page.set_column(column, column, min(max(len(name), 18 if styles[column] else 8) + 2, 60))
        write_text(page, 0, column, name, bold)
    for row, values in enumerate(frame.iter_rows(), start=1):
        for column, value in enumerate(values):
            if isinstance(value, str):
                write_text(page, row, column, value)
            elif value is not None:
                page.write(row, column, value, styles[column])


def _whole(batches: Iterator[pl.DataFrame], path: Path) -> pl.DataFrame:
    """Writing a sheet is slow, so its length is checked first."""
    frames, rows = [], 0
    for frame in batches:
        frames.append(frame)
        if (rows := rows + frame.height) > MOST_ROWS:
            raise InputError(
                f"{path} would have more than the {MOST_ROWS:,} rows that fit in a sheet. End the "
                "name in .csv or .parquet."
            )
    return pl.concat(frames)


def _storable(cells: pl.Series, path: Path) -> pl.Series:
    if cells.dtype == pl.Boolean:
        return cells
    if cells.dtype in (pl.Date, pl.Datetime):
        is_plain = not getattr(cells.dtype, "time_zone", None)
        return (
            cells if is_plain and cells.dt.date().is_between(*_CALENDAR).all() else as_text(cells)
        )
    texts = as_text(cells) if cells.dtype.is_numeric() else cells.cast(pl.String)
    numbers = texts.cast(pl.Float64, strict=False)
    if cells.dtype.is_float():
        return numbers if (numbers.abs() < 1e308).all() else texts
    digits = texts.str.count_matches("[0-9]")
    if (texts.str.contains(_NUMERAL) & (digits <= _EXACT_DIGITS)).all():
        return numbers
    if len(cells.name) > LONGEST_CELL or (texts.str.len_chars() > LONGEST_CELL).any():
        raise InputError(
            f"The column {cells.name[:100]!r} has a text of more than the {LONGEST_CELL:,} "
            f"characters that fit in a cell of {path}. End the name in .csv or .parquet."
        )
    return texts
