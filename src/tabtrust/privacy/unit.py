"""The unit of privacy: which rows the guarantee protects together."""

from dataclasses import dataclass

from tabtrust.data.people import require_one_unit
from tabtrust.errors import InputError, require_whole

_MAX_ROWS_PER_PERSON = 10_000
"""Noise grows in proportion to it, so this limit only catches a mistaken value."""


@dataclass(frozen=True)
class PrivacyUnit:
    """Neighbouring tables differ by one row, or by all the rows with one value of `person`.

    At most `rows_per_person` rows of a person are used, or else `all_rows` in every table, and
    `person` may then name a table. `row_is_person` vouches that each row is another person, even
    where an identifier repeats.
    """

    person: str | None = None
    rows_per_person: int = 1
    row_is_person: bool = False
    all_rows: bool = False

    def __post_init__(self) -> None:
        require_one_unit(self.person, self.row_is_person)
        require_whole("--rows-per-person", self.rows_per_person, 1, _MAX_ROWS_PER_PERSON)
        if self.person is None and self.rows_per_person != 1:
            raise InputError(
                "--rows-per-person needs --person, to say which rows are one person's."
            )
        # A sensitivity must be one of Python's integers, which never wrap round.
        object.__setattr__(self, "rows_per_person", int(self.rows_per_person))

    @property
    def is_assumed(self) -> bool:
        """Whether a row is taken for a person only because the user said nothing."""
        return self.person is None and not self.row_is_person


ONE_ROW = PrivacyUnit()
ONE_ROW_EACH = PrivacyUnit(row_is_person=True)
"""That of a view which is known to hold one row of each person."""
