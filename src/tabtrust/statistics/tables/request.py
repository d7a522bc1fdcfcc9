"""Which tables and figures are asked for, checked against the header and the schema."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tabtrust.arrays import Floats
from tabtrust.data.groups import read_cuts
from tabtrust.errors import InputError, column_names, did_you_mean
from tabtrust.parsing.notation import Dates, Numbers, value_of
from tabtrust.privacy.job import PrivateJob

MAX_CELLS = 250_000
"""Of all tables together. Each cell takes a draw of exact noise, at about 50,000 a second."""
_MAX_COLUMNS = 8
"""Of one table. Each subset of them is a measurement."""
_LEAST_GROUPS = 3
"""One value, "other" and "missing"."""


@dataclass(frozen=True, eq=False)
class GroupCuts:
    """Where a column's ranges start. `dates` are in days."""

    starts: Floats
    dates: bool


@dataclass(frozen=True, eq=False)
class TableRequest:
    """The columns of each table, and those whose figures every table gives beside its counts."""

    tables: tuple[tuple[str, ...], ...]
    mean: tuple[str, ...]
    sum: tuple[str, ...]
    median: tuple[str, ...]
    weight: str | None
    cuts: Mapping[str, GroupCuts]

    @classmethod
    def of(
        cls,
        job: PrivateJob,
        by: Sequence[Sequence[str] | str] | str | None,
        figures: Mapping[str, Sequence[str] | str],
        weight: str | None,
        cuts: Mapping[str, Sequence[Any]] | None,
    ) -> "TableRequest":
        """`figures` has the columns for "mean", "sum" and "median". With no `by`, one group."""
        given = [_columns(each) for each in _several(() if by is None else by)]
        if not isinstance(weight, str | None):
            raise InputError("--weight takes the name of a column. Put the weights in the table.")
        # The same columns in another order are the same table.
        tables = {frozenset(each): each for each in reversed(given)}
        mean, summed, median = (
            column_names(figures[key], f"--{key}") for key in ("mean", "sum", "median")
        )
        request = cls(
            tuple(each for each in dict.fromkeys(given) if each in tables.values()) or ((),),
            mean,
            summed,
            median,
            weight,
            {name: _cuts(name, values) for name, values in (cuts or {}).items()},
        )
        request._check(job)
        return request

    @property
    def grouping(self) -> tuple[str, ...]:
        """Each column of groups, once."""
        return tuple(dict.fromkeys(name for table in self.tables for name in table))

    @property
    def summed(self) -> tuple[str, ...]:
        """A mean and a sum come from the same measurement."""
        return tuple(dict.fromkeys((*self.mean, *self.sum)))

    @property
    def amounts(self) -> tuple[str, ...]:
        """Each column that has a figure, once."""
        return tuple(dict.fromkeys((*self.summed, *self.median)))

    @property
    def columns(self) -> tuple[str, ...]:
        """All that are read."""
        weight = () if self.weight is None else (self.weight,)
        return tuple(dict.fromkeys((*self.grouping, *self.amounts, *weight)))

    @property
    def positions(self) -> list[tuple[int, ...]]:
        """Each table's columns, by their place in `grouping`."""
        return [tuple(map(self.grouping.index, each)) for each in self.tables]

    def cells(self, sizes: Sequence[int]) -> int:
        """Of all tables, if the `grouping` columns have so many groups."""
        return sum(math.prod(sizes[at] for at in each) for each in self.positions)

    def known_size(self, job: PrivateJob, name: str) -> int | None:
        """A column's groups, with "other" and "missing", if the settings fix them."""
        field = job.schema.field_of(name)
        if name in self.cuts:
            return len(self.cuts[name].starts) + _LEAST_GROUPS
        return (4 if field.column.boolean else field.column.size) if field.complete else None

    def _check(self, job: PrivateJob) -> None:
        for name in self.grouping:
            job.require_published(name, "--by")
        weight = () if self.weight is None else (self.weight,)
        roles = {"--mean": self.mean, "--sum": self.sum, "--median": self.median}
        for flag, names in (roles | {"--weight": weight}).items():
            for name in names:
                _require_numbers(job, name, flag)
        for name in (each for each in self.cuts if each not in self.grouping):
            advice = did_you_mean(name, self.grouping) or "Check both options."
            raise InputError(f"--cut names {name!r}, which is not a --by column. {advice}")
        if (widest := max(map(len, self.tables))) > _MAX_COLUMNS:
            raise InputError(
                f"--by names {widest} columns for one table, and the limit is {_MAX_COLUMNS}. "
                "Ask for several smaller tables."
            )
        sizes = [self.known_size(job, name) or _LEAST_GROUPS for name in self.grouping]
        if (cells := self.cells(sizes)) > MAX_CELLS:
            raise InputError(
                f"The tables would have {cells:,} cells or more, and the limit is {MAX_CELLS:,}. "
                "Name fewer columns in --by, or coarser ones."
            )


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _columns(given: Any) -> tuple[str, ...]:
    return column_names(_several(given), "--by")


def _cuts(name: str, values: Sequence[Any]) -> GroupCuts:
    """The column's type is private, so the values themselves say whether they are dates."""
    if not (given := _several(values)):
        raise InputError(f"--cut has no value for {name!r}. Give where its ranges start.")
    dates = all(math.isnan(value_of(Numbers(), each)) for each in given) and not any(
        math.isnan(value_of(Dates(), each)) for each in given
    )
    return GroupCuts(read_cuts(name, dates, given), dates)


def _require_numbers(job: PrivateJob, name: str, flag: str) -> None:
    job.require_published(name, flag)
    field = job.schema.field_of(name)
    column = field.column
    if field.typed and not column.boolean and not isinstance(column.notation, Numbers):
        raise InputError(
            f"{flag} needs numbers, but {name!r} is declared as "
            f"{'dates' if column.notation else 'text'}. Choose another column, or give it the "
            'type "number" in a schema.'
        )
