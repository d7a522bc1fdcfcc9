"""What a file does not say of itself, and the user must."""

from dataclasses import dataclass

from tabtrust.errors import InputError, require_whole

DELIMITERS = ",;\t|"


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
