"""The one door through which tables come in."""

import os
import re
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.errors import InputError
from tabtrust.files import require_file
from tabtrust.table import delimited
from tabtrust.table.frames import library_of, to_polars
from tabtrust.table.header import Header
from tabtrust.table.layout import Layout
from tabtrust.table.packing import suffix_of
from tabtrust.table.rows import Rows
from tabtrust.table.source import Source

MAX_COLUMNS = 1_000
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
PARQUET_SUFFIXES = (".parquet", ".pq")
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def open_table(data: Any, layout: Layout | None = None) -> Source:
    """Open a path, or a pandas, polars or Arrow table."""
    if isinstance(data, str | os.PathLike):
        source = _open_file(require_file(data), layout or Layout())
    else:
        frame = to_polars(data)
        names = _without_index(frame.columns)
        source = Source(names, lambda: iter([Rows(frame[list(names)])]), library_of(data))
    if not source.names:
        raise InputError("The table has no columns. Give a table with at least one.")
    if len(source.names) > MAX_COLUMNS:
        raise InputError(
            f"The table has {len(source.names):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep only the columns that you need."
        )
    return source


def _open_file(path: Path, layout: Layout) -> Source:
    suffix = path.suffix.lower()
    if suffix_of(path) in TEXT_SUFFIXES:
        header = Header(path, layout)
        return Source(
            header.names,
            lambda: delimited.batches(header),
            delimiter=header.delimiter,
            is_text=True,
        )
    if suffix in PARQUET_SUFFIXES:
        names = _without_index(_read_parquet(path, rows=0).columns)
        return Source(names, lambda: iter([Rows(_read_parquet(path)[list(names)])]))
    raise InputError(
        f"{path} has an extension that tabtrust does not read. Save it as .csv, .tsv or .parquet."
    )


def _read_parquet(path: Path, rows: int | None = None) -> pl.DataFrame:
    try:
        return pl.read_parquet(path, n_rows=rows, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError(f"{path} is not a Parquet file, or is damaged. Export it again.") from None


def _without_index(names: list[str]) -> tuple[str, ...]:
    return tuple(name for name in names if not _PANDAS_INDEX.fullmatch(name))
