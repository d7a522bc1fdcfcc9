"""The rows of a CSV or TSV file, as text."""

import csv
import io
from collections.abc import Iterator

import polars as pl

from tabtrust.errors import InputError
from tabtrust.table.header import Header
from tabtrust.table.rows import Rows

_CHUNK = 2**20


def batches(header: Header) -> Iterator[Rows]:
    """All rows, as text. A blank line is a row only in a table of one column."""
    with header.explaining():
        body = _body(header)
        if not _is_well_quoted(body, header.delimiter):
            raise header.fault()
        if header.layout.no_header:
            _require_equal_rows(header, body)
        frame = pl.read_csv(body, separator=header.delimiter, infer_schema=False)
    if frame.width > 1:
        frame = frame.filter(pl.any_horizontal(pl.all().str.contains(r"\S")))
    columns: dict[str, pl.Series] = {}
    for position, (name, cells) in enumerate(zip(header.fields, frame, strict=True), start=1):
        if not name:
            if position > 1 and cells.str.contains(r"\S").any():
                raise header.unnamed(position)
        elif not header.settled and (cells.str.strip_chars() == name).any():
            raise header.looks_like_data(position, "also a value of that column")
        else:
            columns[name] = cells
    yield Rows(pl.DataFrame(columns), escaped=True)


def _require_equal_rows(header: Header, body: bytes) -> None:
    """Without a header, the first person would otherwise decide the number of columns."""
    records = csv.reader(io.StringIO(body.decode()), delimiter=header.delimiter)
    for cells in records:
        if len(cells) != len(header.fields) and any(map(str.strip, cells)):
            raise InputError(
                f"{header.path}, line {records.line_num - 1 + header.lines_above} has "
                f"{len(cells)} cells but the first has {len(header.fields)}. Without a header, "
                "every line needs the same number."
            )


def _body(header: Header) -> bytes:
    """The rows as UTF-8 with one kind of line end, under a header of plain numbers.

    polars takes a name such as ^a$ for a pattern, and a file that starts with x^ for a zip.
    """
    body = io.BytesIO()
    body.write(header.delimiter.join(map(str, range(len(header.fields)))).encode() + b"\n")
    with header.open() as file:
        for _ in range(header.lines_above):
            file.readline()
        while chunk := file.read(_CHUNK):
            # From every row, or a person's cell would depend on whether they came first.
            body.write(chunk.replace("\ufeff", "").encode())
    return body.getvalue()


def _is_well_quoted(body: bytes, delimiter: str) -> bool:
    """polars does not always notice a stray quote, and may then drop text or join two rows."""
    if b'"' not in body:
        return True
    plain = f'[^"{delimiter}\\n]'
    cell = f'(?:"(?:[^"]|"")*"|{plain}(?:{plain}|"{plain}*")*)?'
    text = pl.Series([body]).cast(pl.String)
    return bool(text.str.contains(rf"\A{cell}(?:[{delimiter}\n]{cell})*\z")[0])
