"""Writing tables to an Excel workbook, in which text is always text."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabtrust.errors import InputError
from tabtrust.files import FilePath, Writer

Value = str | int | float | None


@dataclass(frozen=True)
class Sheet:
    """`formats` gives Excel's number format for some columns of the `header`."""

    name: str
    header: Sequence[str]
    rows: Sequence[Sequence[Value]]
    formats: Mapping[str, str]


def check_workbook_name(path: FilePath) -> None:
    """Refuse a name under which Excel would not open the file."""
    if Path(path).suffix.lower() != ".xlsx":
        raise InputError(f"{path} is to be an Excel workbook. End its name in .xlsx.")


def write_text(page: Any, row: int, column: int, text: str, style: Any = None) -> None:
    """xlsxwriter takes a text inside <r> and </r> for its own XML, unless it comes in pieces."""
    if text.startswith("<r>") and text.endswith("</r>"):
        page.write_rich_string(row, column, text[0], text[1], text[2:], *filter(None, [style]))
    else:
        page.write_string(row, column, text, style)


def workbook_writer(path: FilePath, sheets: Sequence[Sheet]) -> Writer:
    """Each cell is written by its type, so that no text is ever taken for a formula or a link."""
    import xlsxwriter

    check_workbook_name(path)
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        bold = book.add_format({"bold": True, "bottom": 1})
        prose = book.add_format({"num_format": "@", "text_wrap": True, "valign": "top"})
        for sheet in sheets:
            page = book.add_worksheet(sheet.name)
            page.freeze_panes(1, 0)
            for column, (title, *values) in enumerate(zip(sheet.header, *sheet.rows, strict=True)):
                number = book.add_format({"num_format": sheet.formats.get(title, "General")})
                texts = [each for each in (title, *values) if isinstance(each, str)]
                page.set_column(column, column, min(max(8, *map(len, texts)) + 2, 100))
                write_text(page, 0, column, title, bold)
                for row, value in enumerate(values, start=1):
                    if isinstance(value, str):
                        write_text(page, row, column, value, prose)
                    elif value is not None and math.isfinite(value):
                        page.write_number(row, column, value, number)
    return lambda draft: draft.write_bytes(content.getvalue())
