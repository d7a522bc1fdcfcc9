"""The columns that stand for a table in its model, and how they follow from its stored rows.

A key to a private table is not among them. A parent gains the number of its children in each table
and the time of the first, and a key to a public table becomes a category.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tabtrust.aggregates.linked_rows import People, TableRows, positions_in
from tabtrust.arrays import Floats, Ints
from tabtrust.data.column import Column
from tabtrust.io.catalogue import Names
from tabtrust.parsing.rows import Rows

_WIDEST_NUMBER = 20
"""Runs of digits in text are padded to so many, which sorts V2 before V10."""


@dataclass(frozen=True)
class Numbering:
    """The `column` counts a parent's rows from `first`, in at least so many `digits`."""

    column: str
    first: int
    digits: int

    def cells(self, positions: Ints, as_text: bool) -> pl.Series:
        """Those of rows that have so many earlier siblings."""
        numbers = pl.Series(positions + self.first, dtype=pl.Int64)
        is_text = as_text or self.digits > 1
        return numbers.cast(pl.String).str.zfill(self.digits) if is_text else numbers


@dataclass(frozen=True, eq=False)
class TableShape:
    """The `stored` columns are modelled as they are.

    By child table, `counts` and `starts` name the columns that describe a row's children. The
    `hoisted` columns are those of the only child table that never change within a person. By name,
    `lookups` join the columns of a key to a public table, and `flags` say whether a further key to
    a private table is filled in. Siblings follow a `numbering`, or else any `order`.
    """

    name: str
    stored: Names
    counts: Mapping[str, str] = field(default_factory=dict)
    starts: Mapping[str, str] = field(default_factory=dict)
    hoisted: Names = ()
    lookups: Mapping[str, Names] = field(default_factory=dict)
    flags: Mapping[str, Names] = field(default_factory=dict)
    numbering: Numbering | None = None
    order: Column | None = None

    @property
    def names(self) -> Names:
        """All the columns of its model."""
        own = (*self.stored, *self.hoisted, *self.lookups)
        return (*own, *self.flags, *self.counts.values(), *self.starts.values())

    @property
    def is_timed(self) -> bool:
        """Whether it is ordered by a number or a date, and so has gaps."""
        return self.order is not None and self.order.ranges > 0

    def modelled_as(self, columns: Names) -> Names:
        """Those of its model that stand for some of the table's own."""
        lookups = (name for name, key in self.lookups.items() if {*key} & {*columns})
        return (*(each for each in columns if each in self.stored), *lookups)

    def sequence(self, own: TableRows) -> Ints:
        """The positions of the rows, parent by parent, in their order."""
        if self.numbering is not None:
            return in_sequence(own, own.rows.map(self.numbering.column, as_numbers))
        if self.order is None:
            return np.arange(len(own.rows))
        if self.is_timed:
            return in_sequence(own, numbers_in(own.rows, self.order))
        return in_sequence(own, natural_ranks(own.rows.texts(self.order.name)))


def modelled_rows(shapes: Mapping[str, TableShape], name: str, people: People) -> Rows:
    """Each row of the table `name`, in the columns of its model."""
    shape, rows = shapes[name], people[name].rows
    cells = {each: rows.frame[each] for each in shape.stored}
    cells |= {each: joined_key(rows, key) for each, key in shape.lookups.items()}
    cells |= {each: joined_key(rows, key).is_not_null() for each, key in shape.flags.items()}
    for child, column in shape.counts.items():
        own = people[child]
        cells[column] = pl.Series(np.bincount(own.parents, minlength=len(rows)))
        if child in shape.starts or shape.hoisted:
            firsts = np.full(len(rows), -1)
            is_first = positions_in(own.parents) == 0
            firsts[own.parents[is_first]] = shapes[child].sequence(own)[is_first]
            cells |= {each: taken(own.rows.frame[each], firsts) for each in shape.hoisted}
        if (order := shapes[child].order) and child in shape.starts:
            cells[shape.starts[child]] = taken(own.rows.frame[order.name], firsts)
    return rows.only(()).beside({each: cells[each] for each in shape.names})


def taken(cells: pl.Series, places: Ints) -> pl.Series:
    """Null at -1. The name is dropped, because polars takes one such as ^a$ for a pattern."""
    return cells.alias("").gather(pl.Series(places).set(pl.Series(places < 0), None))


def joined_key(rows: Rows, names: Names) -> pl.Series:
    """The texts of a key's columns as one, which is null if any of them is."""
    parts = pl.DataFrame({str(at): rows.texts(name) for at, name in enumerate(names)})
    return parts.select(pl.concat_str(pl.all(), separator=" | ")).to_series()


def in_sequence(own: TableRows, times: Floats) -> Ints:
    """Ties keep the order that they have, and rows with no time come last."""
    frame = pl.DataFrame({"parent": own.parents, "time": times})
    order = frame.select(pl.arg_sort_by("parent", "time", maintain_order=True))
    return order.to_series().to_numpy().astype(np.int64)


def numbers_in(rows: Rows, column: Column) -> Floats:
    """Each row's number or date, or NaN."""
    return rows.map(column.name, column.numbers)


def as_numbers(texts: pl.Series) -> Floats:
    """NaN for any text that is no plain number."""
    return texts.cast(pl.Float64, strict=False).to_numpy()


def natural_ranks(texts: pl.Series) -> Floats:
    """The order of texts, with runs of digits compared as numbers. NaN for null."""
    padded = texts.str.replace_all("[0-9]+", "0" * _WIDEST_NUMBER + "${0}")
    keys = padded.str.replace_all(f"0*([0-9]{{{_WIDEST_NUMBER}}})", "${1}")
    return keys.rank("dense").cast(pl.Float64).to_numpy()


def unused(name: str, taken: Collection[str]) -> str:
    """For a column that is made up."""
    return unused(f"{name}'", taken) if name in taken else name
