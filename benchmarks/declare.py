"""The schema that an owner who knew a table exactly would declare."""

import polars as pl


def full_schema(table: pl.DataFrame) -> dict:
    """Every text value, and the true bounds of every number."""
    return {"fields": [_field(column) for column in table]}


def _field(column: pl.Series) -> dict:
    limits = {"required": not column.has_nulls()}
    if column.dtype == pl.Boolean:
        kind = "boolean"
    elif column.dtype.is_numeric():
        kind = "integer" if column.dtype.is_integer() else "number"
        limits |= {"minimum": column.min(), "maximum": column.max()}
    else:
        kind = "string"
        limits["enum"] = column.drop_nulls().unique().sort().to_list()
    return {"name": column.name, "type": kind, "constraints": limits}
