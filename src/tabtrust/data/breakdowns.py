"""The parts of a table that `--by` names: jobs, products or periods."""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import MISSING, describe
from tabtrust.data.coding import Coded
from tabtrust.data.groups import require_one_spelling
from tabtrust.errors import InputError, verbatim
from tabtrust.parsing.rows import Rows, spell
from tabtrust.report.words import listed

MOST_PARTS = 500
"""The stated limit. Each part gets all its own tables."""
_MOST_PERIODS = 36
"""Three years of months, which still fit one chart. A longer span gets quarters, and then years."""
_MONTH_FORMATS = "%Y-%m", "%b-%Y", "%b %Y", "%B %Y", "%b-%y", "%m/%Y", "%b", "%B"


@dataclass(frozen=True, eq=False)
class Breakdown:
    """The combinations of some `columns` that occur. `ids` gives each row's place in `values`.

    The first column changes slowest. Periods are in time order, other values are sorted, and rows
    with no value come last. `periods` says for each column "month", "quarter", "year" or None.
    """

    columns: tuple[str, ...]
    values: tuple[tuple[str, ...], ...]
    ids: Ints
    periods: tuple[str | None, ...]

    @classmethod
    def of(cls, rows: Rows, columns: Sequence[str], flag: str = "--by") -> "Breakdown":
        """With no columns, the whole table is the one part."""
        ids: Ints = np.zeros(len(rows), dtype=np.int64)
        values: list[tuple[str, ...]] = [()]
        periods = []
        for name in columns:
            names, own, period = _parts_of(Coded.of(name, [rows]), flag)
            cells = ids * len(names) + own
            used = np.bincount(cells, minlength=1) > 0
            if used.sum() > MOST_PARTS:
                raise InputError(
                    f"{flag} {verbatim(listed(columns))} makes over {MOST_PARTS} parts, which is "
                    "the limit. Name fewer columns, or coarser ones."
                )
            places = (divmod(at, len(names)) for at in np.flatnonzero(used).tolist())
            values = [(*values[before], names[at]) for before, at in places]
            ids = (used.cumsum() - 1).take(cells)
            periods.append(period)
        return cls(tuple(columns), tuple(values), ids, tuple(periods))

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def members(self) -> list[Ints]:
        """The rows of each part, in the table's order."""
        order = np.argsort(self.ids.astype(np.uint16), kind="stable")
        return np.split(order, np.bincount(self.ids, minlength=len(self)).cumsum()[:-1])

    def key(self, part: int) -> dict[str, str]:
        """A part's value in each column, as the JSON gives it under `by`."""
        return dict(zip(self.columns, self.values[part], strict=True))

    def name(self, part: int) -> str:
        """For example "job: Driver, applied: 2024-03"."""
        return describe(self.columns, self.values[part])


def _parts_of(column: Coded, flag: str) -> tuple[list[str], Ints, str | None]:
    """The names of one column's parts, each row's place among them, and any kind of period."""
    labels, period = column.labels.to_list(), None
    if column.dates and len(column.numbers):
        names, period = _periods(column.numbers)
    elif column.missing > MOST_PARTS:
        raise InputError(
            f"{flag} names {column.name!r}, which has {column.missing:,} values; the limit is "
            f"{MOST_PARTS}. Choose a column of categories or dates."
        )
    else:
        names = [*map(spell, column.numbers)]
    require_one_spelling(column.name, labels[:MOST_PARTS])
    in_time = None if names else _in_time_order(labels)
    ordered = list(dict.fromkeys([*names, *(in_time or labels), MISSING]))
    places = {name: at for at, name in enumerate(ordered)}
    of_id = np.array([places[each] for each in (*names, *labels, MISSING)])
    return ordered, of_id.take(column.ids[0]), "month" if in_time else period


def _periods(days: Floats) -> tuple[list[str], str]:
    """The period of each of some ascending days since 1970, and what kind those are."""
    dates = np.floor(days).astype(np.int64).astype("datetime64[D]")
    months, places = np.unique(dates.astype("datetime64[M]").astype(np.int64), return_inverse=True)
    pairs = [divmod(each + 1970 * 12, 12) for each in months.tolist()]
    spellings = {
        "month": [f"{year}-{month + 1:02}" for year, month in pairs],
        "quarter": [f"{year}-Q{month // 3 + 1}" for year, month in pairs],
        "year": [f"{year}" for year, _ in pairs],
    }
    period = next((kind for kind, own in spellings.items() if len({*own}) <= _MOST_PERIODS), "year")
    return [spellings[period][at] for at in places.tolist()], period


def _in_time_order(labels: list[str]) -> list[str] | None:
    """Months that are written as text, such as Mar-2018."""
    for form in _MONTH_FORMATS:
        with suppress(ValueError):
            starts = {each: datetime.datetime.strptime(each, form) for each in labels}
            return sorted(labels, key=starts.__getitem__) or None
    return None
