"""The columns that a formula reads, in one table or in a table and its ancestors."""

from dataclasses import replace

import numpy as np

from tabtrust.data.coding import Coded
from tabtrust.errors import InputError
from tabtrust.evaluation.linked.naming import table_and_column
from tabtrust.evaluation.linked.people import LinedUp
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.report.words import listed
from tabtrust.statistics.regression.formula import ModelFormula

Named = tuple[ModelFormula, Tables]
"""A formula, and tables that have just its columns. The release lacks any that are `blank`."""


def in_table(text: str, tables: Tables) -> Named:
    """The formula is read as one on these `tables`."""
    scope = tables.scope
    formula = ModelFormula.parse(text, [*_names(tables), *scope.ignored, scope.person or ""])
    if scope.person in formula.columns and scope.person not in scope.columns:
        raise InputError(f"--analysis names {scope.person!r}, which is the --person. Take it out.")
    columns = [_column(tables, name) for name in formula.columns]
    lacking = [each for each in columns if each.name not in scope.columns]
    return formula, replace(tables, columns=(*columns,), blank=(*lacking,))


def in_database(text: str, lined: LinedUp) -> Named:
    """The rows are those of the lowest table that it names."""
    people, headers = lined.people, {name: _names(each) for name, each in lined.tables.items()}
    whole = [f"{table}.{name}" for table, names in headers.items() for name in names]
    formula = ModelFormula.parse(
        text, [*whole, *(name for own in headers.values() for name in own)]
    )
    places = {name: table_and_column(name, headers, "--analysis") for name in formula.columns}
    named = [*dict.fromkeys(table for table, _ in places.values())]
    lowest = max((people.tables[name] for name in named), key=lambda own: len(people.ancestry(own)))
    rows = {above.name: own for above, own in people.ancestry(lowest)}
    rows = {lowest.name: [np.arange(len(each)) for each in lowest.owners], **rows}
    if {*named} - {*rows}:
        raise InputError(
            f"--analysis names columns of {listed([*map(repr, named)])}, whose rows do not pair "
            "up. Choose them from one table and those that it refers to."
        )
    columns, lacking = [], []
    for name, (table, own) in places.items():
        column = _column(lined.tables[table], own)
        columns.append(replace(column, name=name).over([*map(np.take, column.ids, rows[table])]))
        lacking += columns[-1:] * (own not in lined.tables[table].scope.columns)
    weights = (
        tuple(map(np.take, lined.tables[name].weights, own))
        for name, own in rows.items()
        if name in lined.tables and lined.tables[name].weights
    )
    tables = people.as_tables(columns, lowest.owners)
    return formula, replace(tables, blank=(*lacking,), weights=next(weights, ()))


def _names(tables: Tables) -> tuple[str, ...]:
    scope = tables.scope
    return (*scope.columns, *scope.blank, *scope.absent, *scope.keys)


def _column(tables: Tables, name: str) -> Coded:
    """One that the release lacks is missing in all its rows."""
    if name in tables.scope.blank:
        column = next(each for each in tables.blank if each.name == name)
    elif name in tables.scope.absent and tables.withheld is not None:
        column = Coded.of(name, [tables.withheld])
    else:
        return tables.column(name, "--analysis")
    return column.over([column.ids[REAL], np.full(tables.rows(RELEASED), column.missing)])
