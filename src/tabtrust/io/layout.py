"""What a file does not say of itself, and the user must."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar

from tabtrust.errors import InputError, column_names
from tabtrust.options import Heading, Option, Range, kinds
from tabtrust.options.signatures import check, documented, parameters_of

if TYPE_CHECKING:
    from tabtrust.parsing.conventions import Conventions

DELIMITERS = ",;\t|"
USUAL_DELIMITERS = {".tsv": "\t", ".tab": "\t", ".psv": "|"}
MAX_COLUMNS = 1_000
_MOST_LINES = 10_000
"""Above or below a table. A larger number is taken for a slip."""
_DATE_ORDERS = {"day-first": True, "month-first": False}
_DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
# Where the comma is the decimal mark, it is not also the delimiter, and the semicolon usually is.
_DOUBTED_MARKS = {",": "", ";": ".,", "\t": ",", "|": ","}


_option = partial(Option, under=Heading.READING, part_of="Layout")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What a file does not say of itself. Lines, rows and sheets are counted from 1.

    Example:
        >>> tabtrust.adult().head(100).write_csv("people.csv", include_header=False)
        >>> tabtrust.schema("people.csv", layout=tabtrust.Layout(no_header=True)).fields[0]["name"]
        'column_1'
    """

    sheet: Annotated[
        str | int | None, _option("--sheet", kinds.SHEET, "A workbook's sheet, by name or number.")
    ] = None
    header_row: Annotated[
        int | None,
        _option(
            "--header-row",
            kinds.WHOLE,
            "The line or row that names the columns.",
            allowed=Range(1, _MOST_LINES),
            shown_as="LINE",
        ),
    ] = None
    header_lines: Annotated[
        int | None,
        _option(
            "--header-lines",
            kinds.WHOLE,
            "Join the names from so many header rows.",
            allowed=Range(1, 10),
        ),
    ] = None
    no_header: Annotated[
        bool, _option("--no-header", kinds.SWITCH, "No line names the columns.")
    ] = False
    skip_lines: Annotated[
        int | None,
        _option(
            "--skip-lines",
            kinds.WHOLE,
            "With --no-header: the lines above the first row.",
            allowed=Range(0, _MOST_LINES),
        ),
    ] = None
    number_names: Annotated[
        bool,
        _option("--number-names", kinds.SWITCH, "Add its position to a repeated or empty name."),
    ] = False
    footer_rows: Annotated[
        int | None,
        _option(
            "--footer-rows",
            kinds.WHOLE,
            "Leave out the last rows: totals or notes.",
            allowed=Range(0, _MOST_LINES),
        ),
    ] = None
    delimiter: Annotated[
        str | None,
        _option(
            "--delimiter",
            kinds.TEXT,
            "What separates cells, if no header line shows it.",
            shown_as="CHAR",
        ),
    ] = None
    encoding: Annotated[
        str, _option("--encoding", kinds.TEXT, "The text file's encoding.", shown_as="NAME")
    ] = "utf-8"
    released_encoding: Annotated[
        str,
        _option(
            "--released-encoding", kinds.TEXT, "The released table's encoding.", shown_as="NAME"
        ),
    ] = "utf-8"
    keys: Annotated[
        Sequence[str], _option("--keys", kinds.COLUMNS, "The columns of a JSON Lines file.")
    ] = ()
    dates: Annotated[
        str | None,
        _option("--dates", kinds.TEXT, "How to read 01/02/2024.", allowed=[*_DATE_ORDERS]),
    ] = None
    decimal: Annotated[
        str | None,
        _option("--decimal", kinds.TEXT, "How to read 1.234 and 1,234.", shown_as="point|comma"),
    ] = None

    encoding_option: ClassVar[str] = "--encoding"

    def __post_init__(self) -> None:
        object.__setattr__(self, "keys", column_names(self.keys, "--keys"))
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter not in (None, *DELIMITERS):
            raise InputError(f"--delimiter must be one of , ; | and tab, not {self.delimiter!r}.")
        if self.decimal not in (None, *_DECIMAL_MARKS):
            raise InputError(f"--decimal must be point or comma, not {self.decimal!r}.")
        check(_PARTS, vars(self))
        if self.skip_lines is not None and not self.no_header:
            raise InputError(
                "--skip-lines goes with --no-header. To skip the lines above a header, give "
                "--header-row."
            )
        if self.no_header and (self.header_row or self.header_lines):
            option = "--header-row" if self.header_row else "--header-lines"
            raise InputError(f"{option} and --no-header contradict each other. Give one.")
        for encoding in self.encoding, self.released_encoding:
            try:
                "".encode(encoding, "replace")
            except (LookupError, TypeError, ValueError):
                raise InputError(
                    f"{encoding!r} is not an encoding. Try utf-8, cp1252 or utf-16."
                ) from None

    @property
    def skipped(self) -> int:
        """How many lines the settings put above the table."""
        return self.skip_lines or (self.header_row or 1) - 1

    @property
    def places_table(self) -> bool:
        """Whether the settings say where the table starts, so that no title is looked for."""
        return (self.header_row, self.header_lines, self.skip_lines) != (None, None, None)

    def conventions(self, delimiter: str | None) -> "Conventions":
        """What the settings say, and what a text file's delimiter leaves in doubt."""
        # It needs polars, which a command's help does not wait for.
        from tabtrust.parsing.conventions import Conventions

        return Conventions(
            _DATE_ORDERS.get(self.dates or ""),
            _DECIMAL_MARKS.get(self.decimal or ""),
            _DOUBTED_MARKS[delimiter or ","],
            typed=delimiter is None,
        )


Layout.__doc__ = documented(Layout, "Attributes")
_PARTS = parameters_of(Layout)
_whole = partial(Option, "", kinds.TEXT, "How to read a file, as a `Layout`.", argument="layout")
ReleaseLayoutOption = Annotated[Layout | None, _whole(parts=_PARTS)]
"""The argument `layout` of a job that reads a real table and a released one."""
LayoutOption = Annotated[
    Layout | None,
    _whole(parts=[each for each in _PARTS if each.option.name != "released_encoding"]),
]


@dataclass(frozen=True, kw_only=True)
class ReleasedLayout(Layout):
    """That of a released table, which is UTF-8 if tabtrust wrote it, whatever the real one is."""

    encoding_option: ClassVar[str] = "--released-encoding"


def require_few_enough(columns: int) -> None:
    """Refuse a table that is too wide, before any work is done for each column."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"The table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep only the columns that you need."
        )
