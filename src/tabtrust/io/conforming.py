"""Settling each column's type and constraints by the rows that are about to be written.

Fresh keys and "(other)" may not fit a declared type, and a withheld column is empty.
"""

import operator
from collections.abc import Callable, Collection, Iterator, Mapping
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
        plain = _plain(self.table, self.staged, name, self.as_text)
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
    tables = {name: _with_keys_inside(table, catalogue) for name, table in catalogue.tables.items()}
    staged = {
        name: StagedTable(frames[name](name in as_text), table.names)
        for name, table in tables.items()
    }
    declared = {(name, each.name): each for name in tables for each in tables[name].columns}

    def read(place: _Place) -> Iterator[pl.Series]:
        return _plain(tables[place[0]], staged[place[0]], place[1], place[0] in as_text)

    settled: dict[_Place, OutputColumn] = {}
    for group in _joined_columns(tables):
        own = {
            each: declared_types(declared[each], tables[each[0]].dialect, dialect) for each in group
        }
        wanted = next(filter(None, own.values()), [])
        dtypes = [storable(cells).dtype for each in group for cells in read(each) if cells.count()]
        found = (ColumnType(each, exact=True) for each in dict.fromkeys(dtypes))
        kind = next(
            kind
            for kind in (*wanted, *found, TEXT)
            if all(
                kind.holds(cells, declared[each].given or {})
                for each in group
                for cells in read(each)
            )
        )
        for place in group:
            table, column = tables[place[0]], declared[place]
            keys = (table.primary_key, *table.unique_keys)
            is_key = len(group) > 1 or any(column.name in key for key in keys)
            is_key &= not kind.dtype.is_temporal()
            is_own = any(key in (column.given or {}) for key in _OWN_SPELLING)
            untouched = place[0] in as_text and is_own and not is_key and kind not in wanted
            is_declared = any(_is_alike(kind, each) for each in own[place])
            settled[place] = OutputColumn(column, kind, is_declared, is_key, untouched)
    outputs = (
        OutputTable(
            table, {n: settled[name, n] for n in table.names}, staged[name], name in as_text
        )
        for name, table in tables.items()
    )
    return {each.table.name: _Judge(each, bool(dialect), loosened).kept() for each in outputs}


def _is_alike(first: ColumnType, second: ColumnType) -> bool:
    return first.dtype == second.dtype or (first.dtype.is_integer() and second.dtype.is_integer())


def _plain(
    table: CatalogueTable, staged: StagedTable, name: str, as_text: bool
) -> Iterator[pl.Series]:
    """A text file's cells have their formulas escaped, and words for what is missing."""
    if not as_text:
        return staged.column(name)
    given = table.columns[table.names.index(name)].given or {}
    gaps = ["", *missing_texts({"missingValues": [*table.missing_values], **given})]
    return (blanked(unescape(cells.cast(pl.String)), gaps) for cells in staged.column(name))


def _with_keys_inside(table: CatalogueTable, catalogue: Catalogue) -> CatalogueTable:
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
        return replace(output, columns=columns, table=replace(output.table, rules=rules))

    def _column(self, own: OutputColumn) -> CatalogueColumn:
        column, changes = own.column, dict[str, Any]()

        def keeps(what: str, test: Callable[[pl.Series], pl.Series] | None) -> bool:
            if test and all(test(cells).all() for cells in self.output.cells(column.name)):
                return True
            # A fresh key is made to look like no real one.
            return self._give_up(f"the {what} of {column.name!r}", own.is_key)

        if column.required and not self._is_filled(own):
            changes["required"] = False
        listed = own.typed(column.values)
        if (
            column.values
            and not keeps("list of values", lambda cells: cells.is_in(listed.implode()))
        ) or listed.is_empty():
            changes["values"] = ()
        for key, end in column.bounds.items():
            typed = own.typed([end]) if own.type.dtype != pl.String else listed.clear()
            if typed.is_empty() or not keeps("bounds", _within(key, typed)):
                changes[key.removeprefix("exclusive").lower()] = None
        return replace(column, **changes)

    def _is_filled(self, own: OutputColumn) -> bool:
        name, rows = own.column.name, self.output.staged.rows
        present = sum(cells.count() for cells in self.output.cells(name))
        if present == rows:
            return True
        if name in self.output.table.primary_key:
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


def _within(key: str, end: pl.Series) -> Callable[[pl.Series], pl.Series]:
    return lambda cells: _TESTS[key](cells, end)
