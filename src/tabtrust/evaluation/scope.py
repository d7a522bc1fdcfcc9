"""What a report on a release was made from: the files, their lengths and their columns."""

import datetime
from dataclasses import dataclass, field

from tabtrust.report.content import SMALLEST_CELL, Finding, Section, Table
from tabtrust.report.words import counted, listed
from tabtrust.version import __version__

REAL, RELEASED, HOLDOUT = range(3)
ROLES = "real", "released", "holdout"
_SAMPLED = (
    "Means, spreads, wild numbers and the errors of marginals count every row. All other figures "
    "come from a random sample of {:,} rows, which were sought in the whole release."
)


@dataclass(frozen=True)
class ComparedTable:
    """One table. Only a file has a name and a hash. Of a long one, a few rows are `sampled`.

    It is `weighted` if it has the column of weights that was asked for.
    """

    role: str
    rows: int
    file: str | None = None
    sha256: str | None = None
    sampled: int | None = None
    weighted: bool = False


@dataclass(frozen=True)
class Scope:
    """What was looked at. `unchecked` are those of the `ignored` columns that were released.

    The release leaves the `blank` columns empty, lacks the `absent` ones, and numbers its rows in
    the `keys`. In a `database`, the `person` is a table. If it `counts_people`, the lengths of
    the `inputs` are theirs. A `repeated_id` is a column by which real rows seem to form histories.
    """

    inputs: tuple[ComparedTable, ...]
    columns: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    person: str | None = None
    smallest_cell: int = SMALLEST_CELL
    date: str = field(default_factory=lambda: datetime.date.today().isoformat())
    absent: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    weight: str | None = None
    database: bool = False
    counts_people: bool = False
    repeated_id: str | None = None

    @property
    def is_sampled(self) -> bool:
        """Whether some measures rest on a sample."""
        return any(each.sampled for each in self.inputs)

    def subtitle(self) -> str:
        """The two tables and the date, for the top of a page."""
        kind = "database" if self.database else "table"
        real, released = (each.file or f"a {each.role} {kind}" for each in self.inputs[:HOLDOUT])
        return f"{released} against {real} · {self.date} · tabtrust {__version__}"

    def inference_note(self) -> list[Finding]:
        """For a table of people that the user did not name."""
        text = "All keys lead to that table. If it holds something else, give --person."
        return [Finding(text, lead=f"Each row of {self.person} was taken to be a person.")]

    def section(self) -> Section:
        """Enough to tell later which files a page was about."""
        rows = [
            [each.role, each.file or "in memory", f"{each.rows:,}", (each.sha256 or "")[:24]]
            for each in self.inputs
        ]
        notes = [
            f"Compared on {counted(len(self.columns), 'column')}.",
            f"Empty in the released table: {listed(self.blank, 30)}." * bool(self.blank),
            f"Not in the released table: {listed(self.absent, 30)}." * bool(self.absent),
            f"Fresh keys in the released table: {listed(self.keys, 30)}." * bool(self.keys),
            f"Left out on request: {listed(self.ignored, 30)}." * bool(self.ignored),
            _SAMPLED.format(max(each.sampled or 0 for each in self.inputs)) * self.is_sampled,
            f"A row of {self.person} and all that refer to it are one person."
            if self.database
            else f"Rows with the same {self.person} are one person."
            if self.person
            else "Each row was taken to be a different person.",
        ]
        hidden = (
            f"Values and cells of fewer than {self.smallest_cell} people are hidden, and the "
            "figures beside them are off by a few people, so that they cannot be worked out."
            if self.smallest_cell > 1
            else "Small cells are shown, on request."
        )
        return Section(
            "What was compared",
            [
                Table(
                    ["table", "file", "people" if self.counts_people else "rows", "SHA-256 begins"],
                    rows,
                    numeric=(2,),
                ),
                Finding(" ".join(filter(None, notes))),
                Finding(
                    f"{hidden} This page is still made from the real rows, without noise: it is "
                    "not differentially private, whatever the release is.",
                    warning=self.smallest_cell <= 1,
                ),
            ],
        )
