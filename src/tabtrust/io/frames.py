"""To and from the caller's kind of table: pandas, polars or Arrow."""

import re
import sys
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats
from tabtrust.errors import InputError
from tabtrust.kernels import in_threads
from tabtrust.parsing.rows import spell

Library = Literal["polars", "pandas", "pyarrow"]
_TABLE_KINDS = "DataFrame", "LazyFrame", "Table", "RecordBatch"


def library_of(table: Any) -> Library:
    """Which library a table belongs to, found without importing any of them."""
    for kind in type(table).__mro__:
        match kind.__module__.partition(".")[0], kind.__name__:
            case "polars", "DataFrame" | "LazyFrame":
                return "polars"
            case "pandas", "DataFrame":
                return "pandas"
            case "pyarrow", "Table" | "RecordBatch":
                return "pyarrow"
            case "pyspark", "DataFrame":
                raise InputError("This does not take a Spark DataFrame. Give its .toArrow().")
    raise InputError(
        f"A {type(table).__name__} is not a table. Give a path, or a pandas, polars, Arrow or "
        "Spark table."
    )


def is_table(value: Any) -> bool:
    """Whether one of the libraries made it, and it has columns."""
    return any(kind.__name__ in _TABLE_KINDS for kind in type(value).__mro__)


def to_polars(table: Any) -> pl.DataFrame:
    """The same cells as a polars frame. A pandas index is kept only if it is named."""
    match library_of(table):
        case "polars":
            frame: pl.DataFrame = table.lazy().collect()
            return frame
        case "pyarrow":
            require_distinct(table.schema.names)
            return pl.DataFrame(table)
        case "pandas":
            named = [name for name in table.index.names if name not in (None, *table.columns)]
            table = table.reset_index(named) if named else table
            require_distinct([str(name) for name in table.columns])
            columns = in_threads(_from_pandas, [cells for _, cells in table.items()])
            return pl.DataFrame(dict(zip(map(str, table.columns), columns, strict=True)))


def from_polars(frame: pl.DataFrame, library: Library) -> Any:
    """A polars frame as a table of `library`."""
    match library:
        case "polars":
            return frame
        case "pyarrow":
            return frame.to_arrow()
        case "pandas":
            import pandas

            return pandas.DataFrame({cells.name: _to_pandas(cells) for cells in frame})


def to_series(cells: Any, asked_by: str) -> pl.Series:
    """A list, an array or a column of any of the libraries, as a polars column."""
    if isinstance(cells, pl.Series):
        return cells
    library = type(cells).__module__.partition(".")[0]
    if library == "pyarrow":
        return pl.Series(cells)
    if library == "pandas" and cells.ndim == 1:
        return _from_pandas(sys.modules["pandas"].Series(cells))
    array = np.asarray(cells, dtype=None if hasattr(cells, "dtype") else object)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1:
        raise InputError(
            f"{asked_by} needs one value for each row, but has the shape {array.shape}. Of "
            "predict_proba's result, give the column [:, 1]."
        )
    if array.dtype.kind != "O":
        return pl.Series(array)
    return pl.Series([None if _is_absent(cell) else spell(cell) for cell in array], dtype=pl.String)


def _is_absent(cell: object) -> bool:
    return cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "<NA>", "NaT"))


def rows_where(table: Any, chosen: Flags) -> Any:
    """Some rows of a table, in its own library and types."""
    return table[chosen] if library_of(table) == "pandas" else table.filter(chosen)


def with_column(table: Any, name: str, values: Floats) -> Any:
    """A table with one more column of numbers, in its own library. NaN is missing."""
    column = pl.Series(name, values, nan_to_null=True)
    match library_of(table):
        case "pandas":
            return table.assign(**{name: values})
        case "pyarrow":
            return table.append_column(name, column.to_arrow())
        case "polars":
            return table.with_columns(column)


def without_index(numeric: Mapping[str, bool]) -> tuple[str, ...]:
    """The names, without row numbers: numbers with no name, or as pandas stores such an index.

    `numeric` says of each column whether it holds numbers.
    """
    if not numeric.get("", True):
        raise InputError(
            f"Column {list(numeric).index('') + 1} has no name, and holds no row numbers. Name it."
        )
    unnamed = re.compile(r"(__index_level_\d+__)?")
    return tuple(name for name in numeric if not (numeric[name] and unnamed.fullmatch(name)))


def columns_of(schema: pl.Schema) -> tuple[str, ...]:
    """The same, for a polars table."""
    return without_index({name: kind.is_numeric() for name, kind in schema.items()})


def require_distinct(names: list[str]) -> None:
    """Refuse a name that two columns have."""
    for position, name in enumerate(names):
        if name in names[:position]:
            raise InputError(f"Two columns are named {name!r}. Give each its own name.")


# polars' own conversions to and from pandas need pyarrow, and reject columns of mixed objects.
def _from_pandas(cells: Any) -> pl.Series:
    kind = cells.dtype.kind
    if kind == "f":
        narrow = cells.dtype.itemsize <= 4
        return pl.Series(cells.to_numpy(np.float32 if narrow else np.float64, na_value=np.nan))
    if kind == "m":
        return pl.Series(cells.to_numpy("timedelta64[us]"))
    if isinstance(cells.dtype, np.dtype) and kind in "biu":
        return pl.Series(cells.to_numpy())
    if isinstance(cells.dtype, np.dtype) and kind == "M":
        return pl.Series(cells.to_numpy("datetime64[us]"))
    if getattr(cells.dtype, "tz", None):
        return _from_pandas(cells.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if cells.dtype.name in ("category", "str", "string"):
        codes, values = cells.factorize()
        spelt = pl.Series([*map(spell, values), None], dtype=pl.String)
        return spelt.cast(pl.Enum(spelt.drop_nulls().unique())).gather(codes)
    objects = cells.astype(object).where(cells.notna(), None).tolist()
    texts = [
        cell if cell is None or (type(cell) is str and cell.isascii()) else spell(cell)
        for cell in objects
    ]
    return pl.Series(texts, dtype=pl.String)


def _to_pandas(cells: pl.Series) -> Any:
    import pandas

    if cells.has_nulls() and cells.dtype in (pl.Int64, pl.Boolean):
        return pandas.array(
            cells.to_list(), dtype="Int64" if cells.dtype == pl.Int64 else "boolean"
        )
    converted = pandas.Series(cells.to_numpy())
    return converted.dt.tz_localize("UTC") if getattr(cells.dtype, "time_zone", None) else converted
