"""Copies of some rows that carry nothing of the table that they were taken from.

A selection of rows shares its table's lists of categories, the levels of its index and its buffers
of text, and a pickle writes all of those out.
"""

import sys
from typing import Any

import numpy as np
import polars as pl


def detached(rows: Any) -> Any:
    """The same values, in the same kind of table or array."""
    if isinstance(rows, np.ndarray):
        # The width of an array of text is that of the longest text that it ever held.
        return np.array(rows.tolist(), rows.dtype.kind) if rows.dtype.kind in "SU" else rows
    match _library(rows), type(rows).__name__:
        case "polars", "DataFrame":
            return pl.DataFrame([*map(_polars_column, rows)])
        case "polars", "Series":
            return _polars_column(rows)
        case "pyarrow", "Table" | "RecordBatch":
            return type(rows).from_arrays([*map(_arrow_column, rows.columns)], rows.schema.names)
        case "pyarrow", _:
            return _arrow_column(rows)
        case "pandas", _:
            return _pandas_table(rows)
    return rows


def with_categories_of(rows: Any, table: Any) -> Any:
    """`table`, with each category numbered as it is in the detached `rows`, and new ones last.

    An estimator may read a category's number in place of its name.
    """
    if (library := _library(rows)) != _library(table) or getattr(table, "ndim", 2) != 2:
        return table
    if library == "polars" and isinstance(rows, pl.DataFrame) and isinstance(table, pl.DataFrame):
        lists = {
            name: pl.concat([own.categories, theirs.categories]).unique(maintain_order=True)
            for name, own in rows.schema.items()
            if isinstance(own, pl.Enum) and isinstance(theirs := table.schema.get(name), pl.Enum)
        }
        return table.with_columns(pl.col(name).cast(pl.Enum(own)) for name, own in lists.items())
    if library == "pandas":
        table = table.copy(deep=False)
        for name, own in rows.select_dtypes("category").items():
            if name in table and table[name].dtype == "category":
                both = own.cat.categories.append(table[name].cat.categories).unique()
                table[name] = table[name].cat.set_categories(both)
    return table


def _library(value: Any) -> str | None:
    homes = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((each for each in homes if each in ("pandas", "polars", "pyarrow")), None)


def _polars_column(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_numeric() or cells.dtype.is_temporal() or cells.dtype == pl.Boolean:
        return cells
    values, dtype = cells.to_list(), cells.dtype
    if isinstance(dtype, pl.Enum):
        used = set(values)
        return pl.Series(cells.name, values, pl.Enum(x for x in dtype.categories if x in used))
    # A nested type may hold a list of categories too, so it is worked out afresh.
    return pl.Series(cells.name, values, None if "Enum" in repr(dtype) else dtype)


def _arrow_column(cells: Any) -> Any:
    pyarrow = sys.modules["pyarrow"]
    if pyarrow.types.is_primitive(cells.type):
        return cells
    if pyarrow.types.is_dictionary(cells.type) and cells.type.ordered:
        whole = cells.combine_chunks() if hasattr(cells, "combine_chunks") else cells
        used = whole.indices.drop_null().unique().sort()
        places = pyarrow.compute.index_in(whole.indices, used).cast(cells.type.index_type)
        values = _arrow_column(whole.dictionary.take(used))
        return pyarrow.DictionaryArray.from_arrays(places, values, ordered=True)
    return pyarrow.array(cells.to_pylist(), cells.type)


def _pandas_table(rows: Any) -> Any:
    """It is built anew, which also leaves any `attrs` behind."""
    pandas = sys.modules["pandas"]
    levels = [rows.index.get_level_values(at).array for at in range(rows.index.nlevels)]
    index = pandas.MultiIndex.from_arrays([*map(_pandas_column, levels)], names=rows.index.names)
    index = index if isinstance(rows.index, pandas.MultiIndex) else index.get_level_values(0)

    def column(cells: Any) -> Any:
        own = _pandas_column(cells.array)
        dtype = object if cells.dtype == object else None
        return pandas.Series(own, dtype=dtype, name=cells.name)

    if rows.ndim == 1:
        return column(rows).set_axis(index)
    frame = pandas.DataFrame({at: column(cells) for at, (_, cells) in enumerate(rows.items())})
    return frame.set_axis(index).set_axis(rows.columns, axis="columns")


def _pandas_column(cells: Any) -> Any:
    pandas = sys.modules["pandas"]
    if isinstance(cells, pandas.Categorical):
        return cells.remove_unused_categories()
    if isinstance(cells.dtype, pandas.ArrowDtype):
        return pandas.arrays.ArrowExtensionArray(_arrow_column(cells.__arrow_array__()))
    return cells
