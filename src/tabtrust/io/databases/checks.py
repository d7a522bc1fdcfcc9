"""The lists of values that CHECK constraints allow."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from tabtrust.io.catalogue import CatalogueColumn

Value = str | int | float


def with_lists(
    columns: Sequence[CatalogueColumn], conditions: Iterable[str], dialect: str
) -> tuple[CatalogueColumn, ...]:
    """The columns, with the values that the `conditions` list. Other conditions are ignored."""
    found = {column.name: column for column in columns}
    folded = {name.lower(): name for name in found}
    for condition in conditions:
        with suppress(SqlglotError):
            for name, values in _lists(sqlglot.parse_one(condition, dialect=dialect)):
                if column := found.get(name) or found.get(folded.get(name.lower(), "")):
                    both = [each for each in column.values if each in values]
                    found[column.name] = replace(column, values=(*(both or values),))
    return (*found.values(),)


def conditions_in(statement: str) -> Iterator[str]:
    """Those of a CREATE TABLE statement, which is all that SQLite keeps of them."""
    tokens = sqlglot.tokenize(statement, dialect="sqlite")
    for at, token in enumerate(tokens):
        if statement[token.start : token.end + 1].upper() != "CHECK":
            continue
        depth = 0
        for later in tokens[at + 1 :]:
            depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(later.token_type, 0)
            if not depth:
                yield statement[token.end + 1 : later.end + 1]
                break


def _lists(condition: exp.Expr) -> Iterator[tuple[str, list[Value]]]:
    node = _bare(condition)
    if isinstance(node, exp.And):
        for side in node.flatten():
            yield from _lists(side)
        return
    # A NULL passes any CHECK, so "OR x IS NULL" adds nothing to a list.
    sides = [*map(_bare, node.flatten())] if isinstance(node, exp.Or) else [node]
    names, values = set(), []
    for side in sides:
        if not isinstance(side, exp.In | exp.EQ | exp.Is):
            return
        column, items = _bare(side.this), _items(side)
        if not isinstance(column, exp.Column) or not items:
            return
        names.add(column.name)
        for item in items:
            if not isinstance(bare := _bare(item), exp.Null):
                if not (bare.is_string or bare.is_number):
                    return
                values.append(_value(item))
    if len(names) == 1 and values:
        yield names.pop(), [*dict.fromkeys(values)]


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
    is_number = any(each.is_type(*exp.DataType.NUMERIC_TYPES) for each in item.find_all(exp.Cast))
    if bare.is_string and not is_number:
        return bare.name
    text = bare.name if bare.is_string else bare.sql()
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _bare(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Paren | exp.Cast):
        node = node.this
    return node
