"""The one door through which tables come in."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.errors import InputError
from tabtrust.files import require_file
from tabtrust.table import delimited
from tabtrust.table.frames import library_of, to_polars, without_index
from tabtrust.table.header import Header
from tabtrust.table.layout import Layout
from tabtrust.table.packing import suffix_of
from tabtrust.table.parquet import PARQUET_SUFFIXES, open_parquet
from tabtrust.table.source import Source, sliced, streamed
from tabtrust.table.spark import OnSpark, is_spark, on_executors, open_frame

MAX_COLUMNS = 1_000
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


def open_table(data: Any, layout: Layout | None = None) -> Source:
    """Open a path, or a pandas, polars, Arrow or Spark table."""
    if isinstance(data, str | os.PathLike):
        folder = os.path.isdir(data)  # noqa: PTH112
        source = (
            open_parquet(Path(data))
            if folder
            else _open_file(require_file(data), layout or Layout())
        )
        source = on_executors(source, data.spark) if isinstance(data, OnSpark) else source
    elif is_spark(data):
        source = open_frame(data)
    elif isinstance(data, pl.LazyFrame):
        names = without_index(data.collect_schema().names())
        source = Source(names, lambda: (rows.only(names) for rows in streamed(data)))
    else:
        frame = to_polars(data)
        names = without_index(frame.columns)
        source = Source(names, lambda: sliced(frame[list(names)]), library_of(data), in_memory=True)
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
            pieces=lambda: delimited.pieces(header),
        )
    if suffix in PARQUET_SUFFIXES:
        return open_parquet(path)
    raise InputError(
        f"{path} has an extension that tabtrust does not read. Save it as .csv, .tsv or .parquet."
    )
