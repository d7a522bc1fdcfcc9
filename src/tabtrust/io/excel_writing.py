"""Writing a table as an Excel workbook, in which text is always text and never a formula."""

import datetime
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.files import working_folder
from tabtrust.io.stored_types import Capacity, storable
from tabtrust.report.workbook import write_text

_SHEET = Capacity(
    "a sheet",
    rows=2**20 - 1,
    characters=2**15 - 1,
    # Excel's calendar has a 29 February 1900, and nothing before that year.
    first_day=datetime.date(1900, 3, 1),
)


def write_sheet(draft: Path, batches: Iterator[pl.DataFrame], path: Path) -> None:
    """Fill the `draft` of `path`. What a sheet cannot hold as a number or a date is text."""
    import xlsxwriter

    frame, content = storable(batches, path, _SHEET), _Content()
    # The rows wait in a file, which must be private and must not outlive a killed run.
    options = {"constant_memory": True, "tmpdir": str(working_folder(draft)), "use_zip64": True}
    book = xlsxwriter.Workbook(content, options)
    book.set_properties({"created": datetime.datetime(1980, 1, 1)})
    _fill(book, frame)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None
    draft.write_bytes(content.getbuffer())


class _Content(io.BytesIO):
    def close(self) -> None:
        """After a failure, xlsxwriter's zip is closed by the garbage collector, and writes here."""


class _Exact(float):
    def __format__(self, _: str) -> str:
        """xlsxwriter asks for 16 digits, and some numbers need 17 to come back the same."""
        return repr(self).removesuffix(".0").upper()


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
            elif isinstance(value, float):
                page.write_number(row, column, _Exact(value))
            elif value is not None:
                page.write(row, column, value, styles[column])
