"""The periods of a table, in time order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.binning import MISSING
from tabtrust.data.breakdowns import Breakdown
from tabtrust.data.coding import Coded
from tabtrust.errors import InputError
from tabtrust.parsing.rows import Rows
from tabtrust.report.words import listed

MOST_PERIODS = 120
"""The stated limit: ten years of months."""
WHOLE_TABLE = "this table"


@dataclass(frozen=True, eq=False)
class Periods:
    """`ids` gives each row's place among the `names`, or one more if it has no period.

    A period of too few people to show is joined to the one before it, so that the others cannot be
    subtracted from the whole table to find them. `of_value` gives the place of each as it came.
    """

    names: tuple[str, ...]
    ids: Ints
    of_value: dict[str, int]
    people: Floats

    @classmethod
    def of(
        cls, rows: Rows, column: str | None, people: Floats, persons: Ints | None, min_cell: int
    ) -> "Periods":
        """With no `column`, the whole table is one period. A person may have several rows."""
        if column is None:
            ids = np.zeros(len(rows), dtype=np.int64)
            return cls((WHOLE_TABLE,), ids, {WHOLE_TABLE: 0}, sums_by(ids, people))
        parts = Breakdown.of(rows, [column], "[data] period")
        values = [value for (value,) in parts.values if value != MISSING]
        _require_time_order(Coded.of(column, [rows]), values, parts.periods[0] is not None)
        sizes = sums_by(parts.ids, people, len(values) + 1)
        if persons is not None:
            firsts = np.unique(persons * len(sizes) + parts.ids, return_index=True)[1]
            sizes = sums_by(parts.ids[firsts], people[firsts], len(sizes))
        is_shown = sizes[:-1] >= min_cell
        if not is_shown.any():
            raise InputError(
                f"No period of {column!r} has {min_cell} people. Name a column of dates or of "
                "longer periods as [data] period."
            )
        places = (is_shown.cumsum() - 1).clip(min=0)
        members = [np.flatnonzero(places == at)[[0, -1]] for at in range(places[-1] + 1)]
        names = [" to ".join(dict.fromkeys(values[at] for at in ends)) for ends in members]
        undated = len(names) if sizes[-1] >= min_cell else places[sizes[:-1].argmax()]
        of_value = dict(zip(values, places.tolist(), strict=True))
        ids = np.append(places, undated).take(parts.ids)
        return cls(tuple(names), ids, of_value, sums_by(ids, people, len(names) + 1)[:-1])

    def __len__(self) -> int:
        return len(self.names)

    def sums(self, values: Floats) -> Floats:
        """For each period."""
        return sums_by(self.ids, values, len(self) + 1)[:-1]

    def rows_of(self, chosen: Flags) -> Flags:
        """The rows of the `chosen` periods."""
        flags: Flags = np.append(chosen, False).take(self.ids)
        return flags

    def named(self, values: Sequence[str], key: str) -> Flags:
        """The periods that hold the `values`, which the project file gives under a `key`."""
        for value in values:
            if value not in self.of_value:
                raise InputError(
                    f"{key} names {value!r}, which is no period. They are "
                    f"{listed([*map(repr, self.of_value)], 8)}."
                )
        return np.isin(np.arange(len(self)), [self.of_value[each] for each in values])

    def last(self, count: int) -> Flags:
        """The periods that hold any of the last so many, as they came."""
        return self.named([*self.of_value][::-1][:count], "")

    def span(self, chosen: Flags) -> str:
        """In words, such as "2024-01 to 2024-03"."""
        values = [value for value, at in self.of_value.items() if chosen[at]]
        is_unbroken = (np.diff(np.flatnonzero(chosen)) == 1).all()
        return f"{values[0]} to {values[-1]}" if is_unbroken and values[1:] else listed(values)


def _require_time_order(column: Coded, values: Sequence[str], is_dated: bool) -> None:
    """Texts sort by time only if they start with the year and have one form, as 2024-Q1 has."""
    if not 0 < len(values) <= MOST_PERIODS:
        raise InputError(
            f"[data] period names {column.name!r}, which has {len(values):,} periods; the limit is "
            f"1 to {MOST_PERIODS}. Give dates as 2024-03-31, or a column of months or quarters."
        )
    texts = column.labels.to_list()
    forms = {re.sub("[0-9]", "0", each) for each in texts}
    if len(column.numbers):
        is_ordered = not texts
    else:
        is_ordered = is_dated or (len(forms) == 1 and re.match("[^0]*0000", min(forms)) is not None)
        is_ordered &= is_dated or all(re.match("[^0-9]*(19|20)", each) for each in texts)
    if not is_ordered:
        raise InputError(
            f"The order in time of {column.name!r} is unclear, since it holds "
            f"{listed([*map(repr, texts)], 3)}. Give [data] period as dates, as numbers, or in one "
            "form that starts with the year, such as 2024-Q1."
        )
