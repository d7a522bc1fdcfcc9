"""Constraints that a database keeps only as SQL, and the lists, bounds and orders in them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from tabtrust.io.catalogue import CatalogueColumn, CatalogueTable, Value
from tabtrust.io.databases.database import quoted

_Comparison = exp.LT | exp.LTE | exp.GT | exp.GTE
_WIDENING = exp.DataType.REAL_TYPES
"""PostgreSQL stores `age > 0.5` with such a cast on the column."""


def with_checks(table: CatalogueTable, conditions: Iterable[str]) -> CatalogueTable:
    """The table with what the `conditions` say. The rest of them are its `unread_checks`."""
    for condition in conditions:
        try:
            parts = [*_parts(sqlglot.parse_one(condition, dialect=table.dialect))]
        except (SqlglotError, RecursionError):
            table = replace(table, unread_checks=(*table.unread_checks, condition.strip()))
            continue
        for part in parts:
            table, is_read = _with_part(table, part)
            if not is_read:
                table = replace(
                    table, unread_checks=(*table.unread_checks, part.sql(table.dialect))
                )
    return table


def conditions_in(statement: str) -> Iterator[str]:
    """Those of a CREATE TABLE statement, which is all that SQLite keeps of them."""
    try:
        tokens = sqlglot.tokenize(statement, dialect="sqlite")
    except SqlglotError:
        # Such a statement cannot be parsed either, so it is listed as unread.
        yield from [statement] * ("CHECK" in statement.upper())
        return
    for at, token in enumerate(tokens):
        if statement[token.start : token.end + 1].upper() != "CHECK":
            continue
        depth = 0
        for later in tokens[at + 1 :]:
            depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(later.token_type, 0)
            if not depth:
                yield statement[token.end + 1 : later.end + 1]
                break


def of_column(condition: str, name: str) -> str:
    """A PostgreSQL domain's condition, which calls any column of that type VALUE."""
    # Texts and quoted names are matched too, so as to be passed over.
    words = r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|\bVALUE\b"""
    return re.sub(words, lambda at: quoted(name) if at[0] == "VALUE" else at[0], condition)


def indexed_columns(statement: str) -> list[str]:
    """Those of DuckDB's CREATE INDEX statement, or none if it has an expression."""
    with suppress(SqlglotError):
        parts = sqlglot.parse_one(statement, dialect="duckdb").find_all(exp.Ordered)
        columns = [each.this.unnest() for each in parts]
        if all(isinstance(each, exp.Column) for each in columns):
            return [each.name for each in columns]
    return []


def _parts(condition: exp.Expr) -> Iterator[exp.Expr]:
    """Conditions that must all hold."""
    node = condition.unnest()
    if isinstance(node, exp.And):
        for side in node.flatten():
            yield from _parts(side)
    elif isinstance(node, exp.Between) and not node.args.get("symmetric"):
        yield exp.GTE(this=node.this.copy(), expression=node.args["low"].copy())
        yield exp.LTE(this=node.this.copy(), expression=node.args["high"].copy())
    elif isinstance(node, exp.Or) and (test := _apart_from_nulls(node)):
        yield from _parts(test)
    else:
        yield node


def _apart_from_nulls(node: exp.Or) -> exp.Expr | None:
    """A NULL passes any CHECK, so "x IS NULL OR" adds nothing to comparisons that all read x."""
    sides = [*node.flatten()]
    tests = [side for side in sides if not _is_null_test(side)]
    nulls = {side.this.name for side in sides if _is_null_test(side)}
    if len(tests) == 1 and all(
        isinstance(part, _Comparison) and nulls <= {each.name for each in part.find_all(exp.Column)}
        for part in _parts(tests[0])
    ):
        return tests[0]
    return None


def _is_null_test(node: exp.Expr) -> bool:
    is_test = isinstance(node, exp.Is) and not node.args.get("negate")
    return is_test and isinstance(node.this, exp.Column) and isinstance(node.expression, exp.Null)


def _with_part(table: CatalogueTable, part: exp.Expr) -> tuple[CatalogueTable, bool]:
    """Also whether the table now says all that the `part` does."""
    column = None
    # A literal may be no value of its type, as 'NaN'::numeric is, or of another type than a bound.
    with suppress(ValueError, TypeError):
        if not isinstance(part, _Comparison):
            column = _with_list(table, part)
        else:
            low, high = (part.this, part.expression)[
                :: 1 if isinstance(part, exp.LT | exp.LTE) else -1
            ]
            first, second = _compared(table, low), _compared(table, high)
            is_strict = isinstance(part, exp.LT | exp.GT)
            if first and second and _may_be_ordered(table, first, second):
                # A schema's order allows the two to be equal.
                rule = {"order": [first.name, second.name]}
                rules = (*(each for each in table.rules if each != rule), rule)
                return replace(table, rules=rules), not is_strict
            if first:
                column = _with_bound(first, "maximum", _value(high), is_strict)
            elif second:
                column = _with_bound(second, "minimum", _value(low), is_strict)
    if column is None:
        return table, False
    columns = (column if each.name == column.name else each for each in table.columns)
    return replace(table, columns=(*columns,)), True


def _column(table: CatalogueTable, node: exp.Expr) -> CatalogueColumn | None:
    if not isinstance(node, exp.Column):
        return None
    alike = [each for each in table.columns if each.name.lower() == node.name.lower()]
    return min(alike, key=lambda each: each.name != node.name, default=None)


def _compared(table: CatalogueTable, node: exp.Expr) -> CatalogueColumn | None:
    """The column, unless a cast changes how it compares."""
    column, casts = _column(table, _bare(node)), [*node.find_all(exp.Cast)]
    is_number = column and column.type in ("integer", "number")
    return column if all(is_number and each.is_type(*_WIDENING) for each in casts) else None


def _may_be_ordered(table: CatalogueTable, first: CatalogueColumn, second: CatalogueColumn) -> bool:
    """Two dates, or two numbers. Those in a key are withheld, so no rule may read them."""
    pair, links = (first, second), (key.columns for key in table.foreign_keys)
    keys = {name for key in (table.primary_key, *table.unique_keys, *links) for name in key}
    return first != second and (
        all(each.type in ("integer", "number") and each.name not in keys for each in pair)
        or all(each.declared.upper().startswith(("DATE", "TIMESTAMP")) for each in pair)
    )


def _with_bound(
    column: CatalogueColumn, end: str, value: Value, is_strict: bool
) -> CatalogueColumn | None:
    old = getattr(column, end)
    if old is not None and not (is_strict if old == value else (old < value) == (end == "minimum")):
        return column
    changes: dict[str, Any] = {end: value, f"exclusive_{end}": is_strict}
    column = replace(column, **changes)
    return column if column.bounds.keys() <= column.field()["constraints"].keys() else None


def _with_list(table: CatalogueTable, part: exp.Expr) -> CatalogueColumn | None:
    sides = [*map(_bare, part.flatten())] if isinstance(part, exp.Or) else [part]
    columns, values = set(), list[Value]()
    for side in sides:
        if not isinstance(side, exp.In | exp.EQ | exp.Is) or not (items := _items(side)):
            return None
        columns.add(_column(table, _bare(side.this)))
        values += [_value(item) for item in items if not isinstance(_bare(item), exp.Null)]
    if len(columns) != 1 or not (column := columns.pop()) or not values:
        return None
    if column.type == "boolean":
        return column if {*values} == {0, 1} else None
    both = [each for each in column.values if each in values]
    column = replace(column, values=(*(both or dict.fromkeys(values)),))
    return column if "enum" in column.field()["constraints"] else None


def _items(test: exp.In | exp.EQ | exp.Is) -> list[exp.Expr]:
    """PostgreSQL stores `x IN (1, 2)` as `x = ANY (ARRAY[1, 2])`."""
    if isinstance(test, exp.In):
        return test.expressions
    if test.args.get("negate"):
        return []
    if isinstance(test.expression, exp.Any):
        array = _bare(test.expression.this)
        return array.expressions if isinstance(array, exp.Array) else []
    return [test.expression]


def _value(item: exp.Expr) -> Value:
    """PostgreSQL stores -1 as '-1'::integer."""
    bare = _bare(item)
    if not (bare.is_string or bare.is_number):
        raise ValueError("not a literal")
    is_number = any(each.is_type(*exp.DataType.NUMERIC_TYPES) for each in item.find_all(exp.Cast))
    if bare.is_string and not is_number:
        return bare.name
    text = bare.name if bare.is_string else bare.sql()
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _bare(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Paren | exp.Cast):
        node = node.this
    return node
