"""One sheet of an Excel workbook, read whole. Each cell keeps the type that it has in the sheet."""

import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import polars as pl

from tabtrust.errors import InputError, did_you_mean
from tabtrust.io.column_names import LOOKAHEAD, ColumnNames, filled_rows
from tabtrust.io.damage import explaining_damage
from tabtrust.io.first_lines import FEW_ROWS, Record
from tabtrust.io.layout import MAX_COLUMNS, Layout, require_few_enough
from tabtrust.io.source import Source, batch_rows, sliced
from tabtrust.io.titles import likely_titles, require_titles, titles_above_rows
from tabtrust.parsing.rows import as_text
from tabtrust.report.words import listed

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls")
MAX_UNPACKED_BYTES = 2**31
MAX_SHEET_CELLS = 50_000_000
"""Both bound the memory of the reader, which holds a sheet whole. Set by hand."""

_ZIP_SIGNS = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError
# The address of a cell that has content: the tag of an empty one closes itself.
_ADDRESS = r"""\br\s*=\s*["'][A-Za-z]+[0-9]+["'][^>/]*>"""
_LAST_DAY = 9e7
"""The reader gives any smaller number as a date too, if asked, which it never does with text."""
_LOWEST_AS_DATE = -1e11
"""The reader panics if so many days, as milliseconds, do not fit 64 bits: from -1.07e11 on."""
_IN_EXPONENT_FORM = 1e18
"""From here on, `as_text` spells a whole number with an exponent."""


def open_sheet(path: Path, layout: Layout, peek: bool) -> Source:
    """The first sheet that is not hidden, unless the layout names one."""
    import fastexcel

    advice = "Open it in Excel, remove any password, and save it again."
    with explaining_damage(path, "a workbook", (fastexcel.FastExcelError, *_ZIP_SIGNS), advice):
        _require_modest(path)
        book = fastexcel.read_excel(path)
        from_first = not (layout.no_header and peek)
        columns = _cells(book, _chosen(book, layout.sheet, path), from_first)
    texts = pl.DataFrame({str(at): cells["text"] for at, cells in enumerate(columns)})
    rows = filled_rows(texts.slice(layout.skipped)) + layout.skipped
    rows = rows.head(max(len(rows) - (layout.footer_rows or 0), 1))
    records = _from_header(texts, rows, layout, path, peek)
    top = records[: layout.header_lines or 1]
    kept = rows.filter(rows >= (top[0].line - 1 if layout.no_header else top[-1].line))
    if not peek and not _fills_last_column(texts, kept, layout):
        # The sheet is as wide as its longest row, which must not add a column.
        if layout.no_header:
            raise InputError(
                f"Without a header, the longest row of {path} would decide its columns, and a "
                "private job cannot allow that. Add a row of names."
            )
        width = max(each.reach for each in top)
        records = [Record(each.line, each.cells[: max(width, each.reach)]) for each in records]
    header = ColumnNames(path, layout, records, peek, "row")
    header.check(texts[kept])
    named = zip(header.fields, columns, strict=False)
    frame = pl.DataFrame({name: _typed(cells[kept]) for name, cells in named if name})
    return Source(header.names, lambda: sliced(frame), in_memory=True)


def _fills_last_column(texts: pl.DataFrame, rows: pl.Series, layout: Layout) -> bool:
    """Whether columns may go without names, and the last is no one person's doing."""
    if not (layout.no_header or layout.number_names):
        return False
    return len(filled_rows(texts[rows, -1:])) == len(rows) >= FEW_ROWS


def _from_header(
    texts: pl.DataFrame, rows: pl.Series, layout: Layout, path: Path, peek: bool
) -> list[Record]:
    """The header and the first of the `rows` below it."""
    records = [Record(at + 1, [cell or "" for cell in texts.row(at)]) for at in rows[:LOOKAHEAD]]
    if not records:
        raise InputError(
            f"{path} has no header row in this sheet. Choose another with --sheet, or check "
            "--header-row."
        )
    if layout.places_table:
        return records
    if layout.no_header:
        return records[titles_above_rows(path, records, peek, "row") :]
    if titles := likely_titles(records):
        require_titles(path, records, titles, peek, "row")
    return records[titles:]


def _chosen(book: Any, sheet: str | int | None, path: Path) -> Any:
    """The sheet, with its cells as text."""
    names: list[str] = book.sheet_names
    if sheet is None:
        sheets = (_load(book, name, "string") for name in names)
        return next((each for each in sheets if each.visible == "visible"), None)
    if isinstance(sheet, str) and sheet in names:
        return _load(book, sheet, "string")
    if str(sheet) in map(str, range(1, len(names) + 1)):
        return _load(book, names[int(sheet) - 1], "string")
    advice = did_you_mean(str(sheet), names) or f"It has {listed([*map(repr, names)], 12)}."
    raise InputError(f"--sheet names {sheet!r}, which {path} lacks. {advice}")


def _load(book: Any, name: str, dtype: str, **part: list[int]) -> Any:
    return book.load_sheet(name, header_row=None, dtypes=dtype, **{"skip_rows": 0} | part)


def _cells(book: Any, sheet: Any, from_first: bool) -> list[pl.DataFrame]:
    """For each column, the `text` of each row and any `number`, `moment` or `truth` that it has.

    The reader gives a column one type, and its text has only nine decimals, so it is asked thrice.
    """
    if sheet is None or not sheet.width or not sheet.height:
        return []
    if sheet.width > MAX_COLUMNS + 1:
        require_few_enough(sheet.width)
    texts, numbers = sheet.to_polars(), _numbers(book, sheet.name)
    views = [texts.get_columns(), numbers.get_columns(), _moments(book, sheet, numbers)]
    columns, height = list[pl.DataFrame](), len(views[0][0])
    # Short columns are worked on end to end, since each call to polars has a cost of its own.
    for start in range(0, sheet.width, step := batch_rows(8 * height)):
        cells = _told_apart(*(pl.concat(view[start : start + step]) for view in views))
        columns += cells.iter_slices(height)
    # Positions count from column A, wherever a stray cell makes the sheet's content start.
    margin = sheet.available_columns()[0].absolute_index if from_first else 0
    return [columns[0].clear(height)] * margin + columns


def _numbers(book: Any, name: str) -> pl.DataFrame:
    """Without the long numerals that are text: taken for a number, an id would be respelt."""
    numbers: pl.DataFrame = _load(book, name, "float").to_polars()
    is_long = numbers.select((pl.all().abs() >= _IN_EXPONENT_FORM).fill_null(False))
    if not is_long.max_horizontal().any():
        return numbers
    # The reader gives any number as a truth too, and no text.
    columns = zip(numbers, is_long, _load(book, name, "boolean").to_polars(), strict=True)
    return pl.DataFrame([own.set(long & truths.is_null(), None) for own, long, truths in columns])


def _moments(book: Any, sheet: Any, numbers: pl.DataFrame) -> list[pl.Series]:
    """A column with a number that the reader cannot try as a date is read alone, without it."""

    def read(**part: list[int]) -> list[pl.Series]:
        return list(_load(book, sheet.name, "datetime", **part).to_polars())

    is_low = numbers.select((pl.all() < _LOWEST_AS_DATE).fill_null(False))
    if not is_low.max_horizontal().any():
        return read()
    places = [each.absolute_index for each in sheet.available_columns()]
    usual = [at for at, low in zip(places, is_low, strict=True) if not low.any()]
    found = dict(zip(usual, read(use_columns=usual) if usual else (), strict=True))
    for at, low in zip(places, is_low, strict=True):
        if at not in found:
            (kept,) = read(use_columns=[at], skip_rows=low.arg_true().to_list())
            found[at] = kept.clear(len(low)).scatter((~low).arg_true(), kept)
    return [found[at] for at in places]


def _told_apart(texts: pl.Series, numbers: pl.Series, moments: pl.Series) -> pl.DataFrame:
    is_number = numbers.is_not_null() & moments.is_not_null()
    large = (numbers.abs() > _LAST_DAY).arg_true()
    spelt = [f"{number:.9f}".rstrip("0").removesuffix(".") for number in numbers.gather(large)]
    is_same = texts.gather(large) == pl.Series(spelt, dtype=pl.String)
    # A sheet keeps 15 digits of a number, so a longer numeral that is exact by chance is a code.
    is_code = texts.gather(large).str.contains("^[0-9]{16,}$")
    is_code &= numbers.gather(large) < _IN_EXPONENT_FORM
    is_number.scatter(large, is_same & ~is_code)
    number = numbers.set(~is_number, None)
    moment = moments.set(numbers.is_not_null(), None)
    truth = (numbers == 1).set(~texts.is_in(["true", "false"]).fill_null(False), None)
    # A time of day is stored as a moment on the day before the calendar starts.
    times = as_text(moment).str.replace("^1899-12-31$", "00:00:00").str.strip_prefix("1899-12-31 ")
    text = pl.select(pl.coalesce(as_text(number), times, texts)).to_series()
    moment = moment.set(~times.str.contains("-").fill_null(False), None)
    return pl.DataFrame({"text": text, "number": number, "moment": moment, "truth": truth})


def _typed(cells: pl.DataFrame) -> pl.Series:
    """In the one type that all cells have, so that a table made from this one keeps it."""
    text, number, moment, truth = cells
    if not text.count():
        return text
    if number.count() == text.count():
        is_whole = ((number == number.round()) & (number.abs() < 1e15)).all()
        return number.cast(pl.Int64) if is_whole else number
    if moment.count() == text.count():
        return moment if text.str.contains(":").any() else moment.dt.date()
    return truth if truth.count() == text.count() else text


def _require_modest(path: Path) -> None:
    """The reader holds every cell up to the farthest, and ends the process if it cannot."""
    if not zipfile.is_zipfile(path) and path.suffix.lower() == ".xls":
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB for a "
                "workbook. Save the sheet as CSV."
            )
        for member in archive.infolist():
            with archive.open(member) as file:
                rows, columns = _extent(file)
            if rows * columns > MAX_SHEET_CELLS:
                raise InputError(
                    f"A sheet of {path} reaches row {rows:,} and column {columns:,}, and the limit "
                    f"is {MAX_SHEET_CELLS:,} cells. Delete any stray cell, or save it as CSV."
                )


def _extent(file: IO[bytes]) -> tuple[int, int]:
    """The last row and the last column that a part of a workbook fills."""
    rows, columns, end = 0, 0, b""
    while block := file.read(2**23):
        text, end = pl.Series([(end + block).decode("latin-1")]), block[-200:]
        found = text.str.extract_all(_ADDRESS)[0]
        numbers = found.str.extract("([0-9]{1,12})").cast(pl.Int64)
        rows = max(rows, int(numbers.to_numpy().max(initial=0)))
        for letters in found.str.extract("([A-Za-z]{1,9})[0-9]").unique():
            places = enumerate(reversed(letters.upper()))
            columns = max(columns, sum((ord(letter) - 64) * 26**at for at, letter in places))
    return rows, columns
