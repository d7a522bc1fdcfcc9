"""Code a raw table as small integers, the way the peers' benchmark tables are coded."""

import json
from pathlib import Path

import polars as pl

BINS = 32
MOST_VALUES = 100


def code_table(raw: Path, folder: Path) -> Path:
    """Write `folder/<name>.parquet` and its domain file, and return the first.

    A number with more than 32 values is cut into 32 bins of equal width. Any other column's
    values are numbered in sorted order, the rarest merged beyond 100. Missing is a last code.
    """
    table = pl.read_parquet(raw)
    coded = pl.DataFrame([_code(column) for column in table])
    path = folder / raw.name
    coded.write_parquet(path)
    sizes = {column.name: column.max() + 1 for column in coded}
    path.with_suffix(".domain.json").write_text(json.dumps(sizes))
    return path


def _code(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric() and column.n_unique() > BINS:
        share = (column - column.min()) / (column.max() - column.min())
        return (share * BINS).floor().clip(0, BINS - 1).cast(pl.Int64).fill_null(BINS)
    tally = column.drop_nulls().alias("value").value_counts()
    kept = tally.sort("count", "value", descending=True)["value"].head(MOST_VALUES - 1).sort()
    return column.replace_strict(kept, range(len(kept)), default=len(kept), return_dtype=pl.Int64)
