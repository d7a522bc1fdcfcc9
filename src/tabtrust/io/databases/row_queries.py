"""The queries that a private job accepts: each row of the result comes from one stored row."""

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from tabtrust.errors import InputError
from tabtrust.io.databases.database import Database

# No other function is allowed, since one that the user defined may read the whole table.
_OF_ONE_ROW = {
    *(exp.From, exp.Where, exp.Table, exp.TableAlias, exp.Column, exp.Identifier, exp.Star),
    *(exp.Alias, exp.Literal, exp.Null, exp.Boolean, exp.Paren, exp.And, exp.Or, exp.Not),
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Is, exp.In, exp.Between),
    *(exp.Like, exp.ILike, exp.Neg, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.DPipe),
    *(exp.Case, exp.If, exp.Coalesce, exp.Nullif, exp.Cast, exp.DataType, exp.DataTypeParam),
}


def require_row_by_row(query: str, database: Database) -> None:
    """Refuse a query in which one person's rows could change what others' rows hold."""
    try:
        tree = normalize_identifiers(
            sqlglot.parse_one(query, dialect=database.dialect), dialect=database.dialect
        )
    except SqlglotError:
        raise _refusal() from None
    inside = [node for node in tree.walk() if node is not tree]
    # `x IN other_table` is SQLite's short form of a subquery.
    if not isinstance(tree, exp.Select) or any(
        type(node) not in _OF_ONE_ROW or node.arg_key == "field" for node in inside
    ):
        raise _refusal()
    fold = str.lower if database.ignores_case else str
    stored = {
        (fold(schema), fold(each.table))
        for each in database.relations().values()
        for schema in (each.schema, *[""] * (each.name == each.table))
        if not each.is_view
    }
    tables = [(node.db, node.name) for node in inside if isinstance(node, exp.Table)]
    if len(tables) != 1 or tables[0] not in stored:
        raise _refusal()


def _refusal() -> InputError:
    return InputError(
        "A private job takes only a query that picks columns and rows of one stored table, as in "
        "SELECT age, sex FROM patients WHERE age >= 18. With a join, a view, a function, an order "
        "or a limit, one person may change others' rows. Save the result as a table, check that "
        "each row is about one person, and give that."
    )
