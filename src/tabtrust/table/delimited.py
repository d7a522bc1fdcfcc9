"""Reading CSV and TSV as text. No message quotes a cell: the file may be private."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import polars as pl

from tabtrust.errors import InputError, require_whole
from tabtrust.table.forms import Kind, kinds
from tabtrust.table.rows import Rows, unescape

DELIMITERS = ",;\t|"
_LONGEST_HEADER = _CHUNK = 2**20
_BLANK = re.compile(rf'(?:[{DELIMITERS} \n\ufeff]|"")*+')
_OPEN_NAME = re.compile(r'"(?:[^"]|"")*+')
_SETTLE_HEADER = "Give --header-row with the header's line number, or --no-header if there is none."


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What a text file does not say of itself. `header_row` counts lines from 1."""

    header_row: int | None = None
    no_header: bool = False
    delimiter: str | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.delimiter not in (None, *DELIMITERS):
            raise InputError(f"--delimiter must be one of , ; | and a tab, not {self.delimiter!r}.")
        if self.header_row is not None:
            require_whole("--header-row", self.header_row, 1, 10_000)
            if self.no_header:
                raise InputError("--header-row and --no-header contradict each other. Give one.")
        try:
            "".encode(self.encoding, "replace")
        except (LookupError, ValueError):
            raise InputError(
                f"{self.encoding!r} is not an encoding. Try utf-8, cp1252 or utf-16."
            ) from None


class DelimitedFile:
    """A text table. The delimiter and the names come from the header line alone."""

    def __init__(self, path: Path, layout: Layout):
        self._path, self._layout = path, layout
        self.delimiter = ","
        self._settled = layout.no_header or layout.header_row is not None
        # Decoding runs ahead of the header, and a fault in a row is not the header's.
        with self._explaining(), self._open(errors="replace") as file:
            lines = enumerate(iter(lambda: file.readline(_LONGEST_HEADER), ""), start=1)
            lines_left = itertools.islice(lines, (layout.header_row or 1) - 1, None)
            self._line, header = next(
                (each for each in lines_left if not _BLANK.fullmatch(each[1])), (0, "")
            )
            if not header:
                raise InputError(
                    f"{path} has no header line. The first line must name the columns."
                )
            if len(header) == _LONGEST_HEADER or "\0" in header:
                raise InputError(
                    f"{path} does not look like a text table. Save it as CSV, or give --encoding."
                )
            header = header.removeprefix("\ufeff")
            header_lines = [header]
            # The first name may hold line breaks, and the delimiter only shows after it.
            while _OPEN_NAME.fullmatch("".join(header_lines)) and len(header_lines) < 10:
                header_lines.append(file.readline(_LONGEST_HEADER))
            self.delimiter = _delimiter("".join(header_lines), path, layout)
            records = csv.reader(
                itertools.chain(header_lines, file),
                delimiter=self.delimiter,
                skipinitialspace=True,
                # Or a quotation that never closes would make every row part of a name.
                strict=header.count('"') % 2 == 1,
            )
            cells = next(records)
        self._lines_above = self._line - 1 + (0 if layout.no_header else records.line_num)
        self._fields = self._name(cells)
        self.names = tuple(name for name in self._fields if name)

    def read(self) -> Rows:
        """All rows, as text. A blank line is a row only in a table of one column."""
        with self._explaining():
            body = self._body()
            if not _is_well_quoted(body, self.delimiter):
                raise self._fault()
            if self._layout.no_header:
                self._require_equal_rows(body)
            frame = pl.read_csv(body, separator=self.delimiter, infer_schema=False)
        if frame.width > 1:
            frame = frame.filter(pl.any_horizontal(pl.all().str.contains(r"\S")))
        columns: dict[str, pl.Series] = {}
        for position, (name, cells) in enumerate(zip(self._fields, frame, strict=True), start=1):
            if not name:
                if position > 1 and cells.str.contains(r"\S").any():
                    raise self._unnamed(position)
            elif not self._settled and (cells.str.strip_chars() == name).any():
                raise self._looks_like_data(position, "also a value of that column")
            else:
                columns[name] = cells
        return Rows(pl.DataFrame(columns), escaped=True)

    def _require_equal_rows(self, body: bytes) -> None:
        """Without a header, the first person would otherwise decide the number of columns."""
        records = csv.reader(io.StringIO(body.decode()), delimiter=self.delimiter)
        for cells in records:
            if len(cells) != len(self._fields) and any(map(str.strip, cells)):
                raise InputError(
                    f"{self._path}, line {records.line_num - 1 + self._lines_above} has "
                    f"{len(cells)} cells but the first has {len(self._fields)}. Without a header, "
                    "every line needs the same number."
                )

    def _body(self) -> bytes:
        """The rows as UTF-8 with one kind of line end, under a header of plain numbers.

        polars takes a name such as ^a$ for a pattern, and a file that starts with x^ for a zip.
        """
        body = io.BytesIO()
        body.write(self.delimiter.join(map(str, range(len(self._fields)))).encode() + b"\n")
        with self._open() as file:
            for _ in range(self._lines_above):
                file.readline()
            while chunk := file.read(_CHUNK):
                # From every row, or a person's cell would depend on whether they came first.
                body.write(chunk.replace("\ufeff", "").encode())
        return body.getvalue()

    def _name(self, cells: list[str]) -> list[str]:
        """The name of each field; "" for a pandas index or what follows trailing delimiters."""
        if self._layout.no_header:
            return [f"column_{position}" for position in range(1, len(cells) + 1)]
        texts = unescape(pl.Series(cells, dtype=pl.String).str.strip_chars())
        # Q1 or V57 is a fair name, but 007 is not.
        numerals = texts.str.contains("^[0-9]+$")
        for position, (kind, numeral) in enumerate(zip(kinds(texts), numerals, strict=True), 1):
            if not self._settled and (numeral or kind in (Kind.NUMBER, Kind.DATE)):
                raise self._looks_like_data(position, "a date" if kind == Kind.DATE else "a number")
        names: list[str] = texts.to_list()
        if names[0] == "Unnamed: 0" and len(names) > 1:
            names[0] = ""
        first_use: dict[str, int] = {}
        for position, name in enumerate(names, start=1):
            if not name and position > 1 and any(names[position:]):
                raise self._unnamed(position)
            if name and first_use.setdefault(name, position) != position:
                raise InputError(
                    f"{self._path}, line {self._line}: columns {first_use[name]} and {position} "
                    "have the same name. Rename one, or give --no-header if this line is not a "
                    "header."
                )
        return names

    def _unnamed(self, position: int) -> InputError:
        return InputError(
            f"{self._path}, line {self._line}: column {position} has no name. If this line is "
            "the header, name the column; if it is a title, give --header-row."
        )

    def _looks_like_data(self, position: int, what: str) -> InputError:
        return InputError(
            f"{self._path}, line {self._line} may be a person rather than a header: the name of "
            f"column {position} is {what}. {_SETTLE_HEADER}"
        )

    def _open(self, errors: str = "strict") -> TextIO:
        return self._path.open(encoding=self._layout.encoding, errors=errors)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """The parsers' own messages quote cells and give no line, so they are never shown."""
        try:
            yield
        except (pl.exceptions.PolarsError, csv.Error, UnicodeError):
            raise self._fault() from None

    def _fault(self) -> InputError:
        raw, encoding = self._path.read_bytes(), self._layout.encoding
        try:
            io.TextIOWrapper(io.BytesIO(raw), encoding).read()
        except UnicodeError as error:
            sound = raw[: getattr(error, "start", 0)].decode(encoding, "replace")
            lines = re.split(r"\r\n?|\n", sound)
            column = _unquoted(lines[-1]).count(self.delimiter) + 1
            return InputError(
                f"{self._path}, line {len(lines)}, column {column} is not {encoding} text. Save "
                "the file as UTF-8, or give --encoding (cp1252 is usual for Excel on Windows)."
            )
        with self._open() as file:
            return InputError(f"{self._path}, {_first_fault(file, self._line, self.delimiter)}")


def _unquoted(line: str) -> str:
    return "".join(line.split('"')[::2])


def _delimiter(header: str, path: Path, layout: Layout) -> str:
    unquoted = _unquoted(header)
    if layout.delimiter is not None:
        return layout.delimiter
    if layout.no_header:
        # The first line is a person, who must not decide how everyone else is read.
        usual = "\t" if path.suffix.lower() == ".tsv" else ","
        if usual not in unquoted and set(unquoted) & set(DELIMITERS):
            raise InputError(
                f"{path} has no header, and its first line is not separated by {usual!r}. "
                "Give --delimiter."
            )
        return usual
    if "\t" in unquoted or (path.suffix.lower() == ".tsv" and not set(unquoted) & set(DELIMITERS)):
        return "\t"
    return max(DELIMITERS, key=unquoted.count)


def _is_well_quoted(body: bytes, delimiter: str) -> bool:
    """polars does not always notice a stray quote, and may then drop text or join two rows."""
    if b'"' not in body:
        return True
    plain = f'[^"{delimiter}\\n]'
    cell = f'(?:"(?:[^"]|"")*"|{plain}(?:{plain}|"{plain}*")*)?'
    text = pl.Series([body]).cast(pl.String)
    return bool(text.str.contains(rf"\A{cell}(?:[{delimiter}\n]{cell})*\z")[0])


def _first_fault(file: TextIO, header_line: int, delimiter: str) -> str:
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
