"""A table with a row for each group: what every job returns of groups, and how it is drawn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from tabtrust.aggregates.suppression import table_note
from tabtrust.report.content import Finding, Table


class GroupRow(Protocol):
    """It is `approximate` if hidden people move its figures."""

    @property
    def group(self) -> tuple[str, ...]: ...

    @property
    def count(self) -> int: ...

    @property
    def approximate(self) -> bool: ...


Row = TypeVar("Row", bound=GroupRow, covariant=True)


def largest(rows: Sequence[Row], most: int) -> list[Row]:
    """The `most` largest of some groups, in their own order."""
    kept = {row.group for row in sorted(rows, key=lambda row: -row.count)[:most]}
    return [row for row in rows if row.group in kept]


@dataclass(frozen=True)
class GroupTable(Generic[Row]):
    """The groups of some `columns`. A report leaves out so many `hidden` ones."""

    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    hidden: int = field(default=0, kw_only=True)

    @property
    def heading(self) -> str:
        """For example "By sex and race"."""
        return f"By {' and '.join(self.columns)}" if self.columns else "Everyone"

    @property
    def approximate(self) -> bool:
        """Whether hidden people move any of its figures."""
        return any(row.approximate for row in self.rows)

    def largest(self, most: int) -> list[Row]:
        """So many of the rows, in their own order."""
        return largest(self.rows, most)

    def drawn(self, figures: Mapping[str, Callable[[Row], str]], most: int) -> Table:
        """The `most` largest groups. A column of `figures` that stays empty is left out."""
        rows = self.largest(most)
        cells = {title: [*map(spelt, rows)] for title, spelt in figures.items()}
        return Table.of_columns(self.columns, [row.group for row in rows], cells)

    def notes(self, most: int, min_cell: int = 1, advice: str = "") -> Sequence[Finding]:
        """What a drawing of so many rows leaves out."""
        return table_note(
            min_cell, self.hidden, self.approximate, max(len(self.rows) - most, 0), advice
        )
