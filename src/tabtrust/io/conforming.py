"""Settling each column's type and constraints by the rows that are about to be written.

Fresh keys and "(other)" may not fit a declared type, and a withheld column is empty.
"""

import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from tabtrust.errors import InputError
from tabtrust.io.catalogue import Catalogue, CatalogueColumn, CatalogueTable, Names, Value
from tabtrust.io.column_types import TEXT, ColumnType, declared_types
from tabtrust.io.data_package import blanked, missing_texts
from tabtrust.io.databases.writing import storable
from tabtrust.io.staging import StagedTable
from tabtrust.io.writing import Batches
from tabtrust.parsing.rows import spell, unescape

Loosened = Callable[[str], object]
"""Is told, in a sentence, of each constraint that an output goes without."""
_Place = tuple[str, str]
"""A table and a column."""
_TESTS = {
    "minimum": operator.ge,
    "exclusiveMinimum": operator.gt,
    "maximum": operator.le,
    "exclusiveMaximum": operator.lt,
}
_OWN_SPELLING = ("bareNumber", "prefix", "suffix", "format")


@dataclass(frozen=True)
class OutputColumn:
    """The `column` has only the constraints that are kept, and `type` holds all its cells.

    It `is_declared` if that is the declared type, or a wider one of its kind. It `is_key` if it is
    in one and is no date, so that it may hold fresh keys. If it is `untouched`, its text is spelt
    in a way of its own, and is taken on trust.
    """

    column: CatalogueColumn
    type: ColumnType
    is_declared: bool
    is_key: bool
    untouched: bool = False

    def convert(self, cells: pl.Series) -> pl.Series:
        """As the type holds them."""
        return self.type.convert(cells, self.column.given or {})

    def typed(self, values: Collection[Value]) -> pl.Series:
        """Those of a constraint's values that the type can hold."""
        texts = (each if isinstance(each, str) else spell(each) for each in values)
        cells = self.convert(
            pl.Series([each for each in texts if "\0" not in each], dtype=pl.String)
        )
        return (cells.filter(cells.is_finite()) if cells.dtype.is_float() else cells).drop_nulls()


@dataclass(frozen=True)
class OutputTable:
    """The `table` has only the keys and rules that are kept. Cells that are `as_text` stay so."""

    table: CatalogueTable
    columns: Mapping[str, OutputColumn]
    staged: StagedTable
    as_text: bool

    @property
    def orders(self) -> list[Names]:
        """The pairs of columns in which the first is at most the second."""
        pairs = map(self.order_in, self.table.rules)
        return [pair for pair in pairs if pair]

    def order_in(self, rule: Mapping[str, Any]) -> Names:
        """The rule's two columns, if it is an order that their types can be compared by."""
        names = rule.get("order")
        if not isinstance(names, list) or len(names) != 2:
            return ()
        dtypes = [self.columns[name].type.dtype for name in names if name in self.table.names]
        are_numbers = sum(dtype.is_numeric() for dtype in dtypes) == 2
        are_dates = sum(dtype in (pl.Date, pl.Datetime) for dtype in dtypes) == 2
        return (*names,) if are_numbers or are_dates else ()

    def cells(self, name: str) -> Iterator[pl.Series]:
        """One column, as its type holds it."""
        plain = _Member(self.table, name, self.staged, self.as_text).cells()
        return map(self.columns[name].convert, plain)

    def frames(self) -> Iterator[pl.DataFrame]:
        """The rows to write."""
        read = self.staged.column if self.as_text else self._filled
        for columns in zip(*map(read, self.columns), strict=True):
            yield pl.DataFrame(dict(zip(self.columns, columns, strict=True)))

    def _filled(self, name: str) -> Iterator[pl.Series]:
        is_filled = (
            self.columns[name].column.required and self.columns[name].type.dtype == pl.String
        )
        return (cells.fill_null("") if is_filled else cells for cells in self.cells(name))


def conformed(
    catalogue: Catalogue,
    frames: Mapping[str, Batches],
    dialect: str,
    loosened: Loosened | None,
    as_text: Collection[str] = (),
) -> dict[str, OutputTable]:
    """For a database of this `dialect`, or for files if it is "". Some tables go `as_text`."""
    tables = {name: with_keys_inside(table, catalogue) for name, table in catalogue.tables.items()}
    staged = {
        name: StagedTable(frames[name](name in as_text), table.names)
        for name, table in tables.items()
    }
    settled: dict[_Place, OutputColumn] = {}
    for group in _joined_columns(tables):
        members = [
            _Member(tables[name], column, staged[name], name in as_text) for name, column in group
        ]
        settled |= zip(group, _typed(members, dialect), strict=True)
    outputs = (
        OutputTable(
            table, {n: settled[name, n] for n in table.names}, staged[name], name in as_text
        )
        for name, table in tables.items()
    )
    return {each.table.name: _Judge(each, bool(dialect), loosened).kept() for each in outputs}


@dataclass(frozen=True)
class _Member:
    """One of some columns that must have the same type."""

    table: CatalogueTable
    name: str
    staged: StagedTable
    as_text: bool

    @property
    def column(self) -> CatalogueColumn:
        return self.table.columns[self.table.names.index(self.name)]

    def cells(self) -> Iterator[pl.Series]:
        """A text file's have their formulas escaped, and words for what is missing."""
        batches = self.staged.column(self.name)
        if not self.as_text:
            return batches
        holder = {"missingValues": [*self.table.missing_values], **(self.column.given or {})}
        gaps = ["", *missing_texts(holder)]
        return (blanked(unescape(cells.cast(pl.String)), gaps) for cells in batches)

    def fits(self, kind: ColumnType) -> bool:
        return all(kind.holds(cells, self.column.given or {}) for cells in self.cells())


def _typed(members: Sequence[_Member], dialect: str) -> Iterator[OutputColumn]:
    """The first type that holds them all: a declared one, one that they came as, or text."""
    declared = [declared_types(each.column, each.table.dialect, dialect) for each in members]
    wanted: list[ColumnType] = next(filter(None, declared), [])
    dtypes = (
        storable(pl.Series([], dtype=own)).dtype
        for each in members
        for own in each.staged.dtypes[each.name]
    )
    found = [ColumnType(dtype, exact=True) for dtype in dict.fromkeys(dtypes) if dtype != pl.String]
    kind = next(kind for kind in (*wanted, *found, TEXT) if all(m.fits(kind) for m in members))
    for member, own in zip(members, declared, strict=True):
        column, keys = member.column, (member.table.primary_key, *member.table.unique_keys)
        is_key = len(members) > 1 or any(column.name in key for key in keys)
        is_key &= not kind.dtype.is_temporal()
        is_declared = any(_is_alike(kind.dtype, each.dtype) for each in own)
        has_spelling = any(key in (column.given or {}) for key in _OWN_SPELLING)
        untouched = member.as_text and has_spelling and not (is_key or is_declared)
        yield OutputColumn(column, kind, is_declared, is_key, untouched)


def _is_alike(first: pl.DataType, second: pl.DataType) -> bool:
    return first == second or (first.is_integer() and second.is_integer())


def with_keys_inside(table: CatalogueTable, catalogue: Catalogue) -> CatalogueTable:
    """Without any foreign key to a table that is not written."""
    keys = (key for key in table.foreign_keys if key.table in catalogue.tables)
    return replace(table, foreign_keys=(*keys,))


def _joined_columns(tables: Mapping[str, CatalogueTable]) -> list[list[_Place]]:
    """All the columns, in groups that foreign keys join. A parent's comes before its child's."""
    groups = {(name, each): [(name, each)] for name in tables for each in tables[name].names}
    for name, table in tables.items():
        for key in table.foreign_keys:
            for own, target in zip(key.columns, key.targets, strict=True):
                parents, children = groups[key.table, target], groups[name, own]
                if parents is not children:
                    parents += children
                    groups |= dict.fromkeys(children, parents)
    return [group for place, group in groups.items() if place == group[0]]


@dataclass(frozen=True)
class _Judge:
    """Finds which constraints the rows keep. In a database, empty text passes NOT NULL."""

    output: OutputTable
    is_database: bool
    loosened: Loosened | None

    def kept(self) -> OutputTable:
        output = self.output
        columns = {
            name: each if each.untouched else replace(each, column=self._column(each))
            for name, each in output.columns.items()
        }
        rules = (*filter(self._keeps_rule, output.table.rules),)
        table = replace(output.table, rules=rules)
        if any(
            output.columns[name].column.required and not columns[name].column.required
            for name in table.primary_key
        ):
            # A unique key may have empty parts, and other tables can still refer to it.
            unique = dict.fromkeys((table.primary_key, *table.unique_keys))
            table = replace(table, primary_key=(), unique_keys=(*unique,))
        return replace(output, columns=columns, table=table)

    def _column(self, own: OutputColumn) -> CatalogueColumn:
        column, changes = own.column, dict[str, Any]()

        def keeps(
            what: str, test: Callable[[pl.Series, pl.Series], Any], values: pl.Series
        ) -> bool:
            batches = self.output.cells(column.name)
            if len(values) and all(test(cells, values).all() for cells in batches):
                return True
            # A fresh key is made to look like no real one.
            return self._give_up(f"the {what} of {column.name!r}", own.is_key or not len(values))

        if column.required and not self._is_filled(own):
            changes["required"] = False
        if column.values and not keeps("list of values", _is_in, own.typed(column.values)):
            changes["values"] = ()
        for key, end in column.bounds.items():
            # Text has no bounds.
            if not keeps("bounds", _TESTS[key], own.typed([end] * (own.type.dtype != pl.String))):
                changes[key.removeprefix("exclusive").lower()] = None
        return replace(column, **changes)

    def _is_filled(self, own: OutputColumn) -> bool:
        name, rows = own.column.name, self.output.staged.rows
        gaps = [] if self.is_database else [""]
        present = sum(blanked(cells, gaps).count() for cells in self.output.cells(name))
        if present == rows:
            return True
        if name in self.output.table.primary_key:
            if self.loosened:
                return self._give_up(f"its primary key and the NOT NULL of {name!r}", False)
            raise InputError(
                f"Some rows of {self.output.table.name!r} have no {name!r}, which is in its "
                "primary key. Nothing was written. Fill it in, or declare the keys in a --schema."
            )
        is_free_text = own.type.dtype == pl.String and not (own.type.pattern or own.column.values)
        if self.is_database and is_free_text and not own.is_key:
            return True
        # A column with no value at all was withheld, and empty text is missing only in a file.
        is_expected = not present or (is_free_text and not self.is_database)
        return self._give_up(f"the NOT NULL of {name!r}", is_expected)

    def _keeps_rule(self, rule: Mapping[str, Any]) -> bool:
        if not (names := self.output.order_in(rule)):
            return True
        first, second = (self.output.columns[name] for name in names)
        common = pl.Float64 if first.type.dtype.is_numeric() else pl.Datetime("us")
        pairs = zip(*map(self.output.cells, names), strict=True)
        if all((low.cast(common) <= high.cast(common)).all() for low, high in pairs):
            return True
        what = f"the order of {names[0]!r} and {names[1]!r}"
        return self._give_up(what, first.is_key or second.is_key)

    def _give_up(self, what: str, is_expected: bool) -> bool:
        table = self.output.table.name
        if self.loosened:
            self.loosened(f"{table!r} is written without {what}, which its rows do not keep.")
        elif not is_expected:
            raise InputError(
                f"Some rows of {table!r} break {what}. Nothing was written. Correct them, or "
                "declare the column anew in a --schema."
            )
        return False


def _is_in(cells: pl.Series, values: pl.Series) -> pl.Series:
    return cells.is_in(values.implode())
