"""What a file does not say of itself, and the user must."""

from dataclasses import dataclass
from typing import ClassVar

from tabtrust.errors import InputError, column_names, require_whole
from tabtrust.parsing.conventions import Conventions

DELIMITERS = ",;\t|"
USUAL_DELIMITERS = {".tsv": "\t", ".tab": "\t", ".psv": "|"}
MAX_COLUMNS = 1_000
_DATE_ORDERS = {"day-first": True, "month-first": False}
_DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
# Where the comma is the decimal mark, it is not also the delimiter, and the semicolon usually is.
_DOUBTED_MARKS = {",": "", ";": ".,", "\t": ",", "|": ","}


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What a file does not say of itself. docs/files.md explains each setting.

    `header_row` counts from 1, and so does a `sheet` that is given by number.
    """

    header_row: int | None = None
    header_lines: int | None = None
    no_header: bool = False
    skip_lines: int | None = None
    number_names: bool = False
    footer_rows: int | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    released_encoding: str = "utf-8"
    sheet: str | int | None = None
    keys: tuple[str, ...] = ()
    dates: str | None = None
    decimal: str | None = None

    encoding_option: ClassVar[str] = "--encoding"

    def __post_init__(self) -> None:
        object.__setattr__(self, "keys", column_names(self.keys, "--keys"))
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter not in (None, *DELIMITERS):
            raise InputError(f"--delimiter must be one of , ; | and tab, not {self.delimiter!r}.")
        if self.dates not in (None, *_DATE_ORDERS):
            raise InputError(f"--dates must be day-first or month-first, not {self.dates!r}.")
        if self.decimal not in (None, *_DECIMAL_MARKS):
            raise InputError(f"--decimal must be point or comma, not {self.decimal!r}.")
        require_whole("--footer-rows", self.footer_rows or 0, 0, 10_000)
        if self.skip_lines is not None:
            require_whole("--skip-lines", self.skip_lines, 0, 10_000)
            if not self.no_header:
                raise InputError(
                    "--skip-lines goes with --no-header. To skip the lines above a header, give "
                    "--header-row."
                )
        for option, value, most in (
            ("--header-row", self.header_row, 10_000),
            ("--header-lines", self.header_lines, 10),
        ):
            if value is not None:
                require_whole(option, value, 1, most)
                if self.no_header:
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

    def conventions(self, delimiter: str | None) -> Conventions:
        """What the settings say, and what a text file's delimiter leaves in doubt."""
        return Conventions(
            _DATE_ORDERS.get(self.dates or ""),
            _DECIMAL_MARKS.get(self.decimal or ""),
            _DOUBTED_MARKS[delimiter or ","],
            typed=delimiter is None,
        )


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
