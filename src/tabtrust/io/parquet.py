"""A Parquet file, or a folder of them, read a few row groups at a time."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from tabtrust.errors import InputError
from tabtrust.io.damage import explaining_damage
from tabtrust.io.frames import columns_of
from tabtrust.io.source import Reader, Source, batch_rows, chained, gathered, sliced
from tabtrust.parsing.rows import Rows

PARQUET_SUFFIXES = (".parquet", ".pq")
# A row group is decoded whole, so reading less than a usual one at a time would repeat the work.
_BATCHES_A_READ = 4
_MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"
_WIDE_INTEGERS = pl.UInt64(), pl.Int128(), pl.UInt128()
_LARGEST_EXACT = 2**53
"""Up to here, a float holds every whole number."""


def files_in(folder: Path) -> list[Path]:
    """Spark and Hive mark what is not data with a leading dot or underscore."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PARQUET_SUFFIXES
        and path.is_file()
        and not any(part[0] in "._" for part in path.relative_to(folder).parts)
    )


@dataclass(frozen=True)
class _File:
    """`title` stands for it in messages."""

    path: Path
    root: Path
    title: str

    def explaining(self) -> AbstractContextManager[None]:
        return explaining_damage(self.title, "a Parquet file")

    def scan(self) -> pl.LazyFrame:
        # polars would read the folders above the root too, and guess a type for each key.
        pairs = (part.partition("=") for part in self.path.relative_to(self.root).parts[:-1])
        keys = {
            unquote(key): pl.lit(None if text == _MISSING_KEY else unquote(text), pl.String)
            for key, sign, text in pairs
            if sign
        }
        scan = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
        return scan.with_columns(**keys) if keys else scan

    @cached_property
    def schema(self) -> pl.Schema:
        with self.explaining():
            return self.scan().collect_schema()

    def figure(self, expression: pl.Expr) -> Any:
        with self.explaining():
            return self.scan().select(expression).collect().item()


def open_parquet(path: Path, peek: bool) -> Source:
    """In a folder, a subfolder such as year=2024 gives its rows a column."""
    paths = files_in(path) if path.is_dir() else [path]
    if not paths:
        raise InputError(f"{path} is a folder with no Parquet file. Give the path of a table.")
    files = [
        # The path of a file in a folder may hold a cell, as patient=17/part.parquet does.
        _File(
            each.absolute(),
            path.absolute(),
            str(each) if peek or each == path else f"File {at} of {path}, in the order of paths,",
        )
        for at, each in enumerate(paths, start=1)
    ]
    names = columns_of(files[0].schema)
    for file in files:
        own = columns_of(file.schema)
        if set(own) != set(names):
            raise InputError(
                f"{file.title} has other columns than the first file. Keep one table's files in a "
                "folder."
            )
        if own != names and not peek:
            raise InputError(
                f"{file.title} has its columns in another order than the first file, and a private "
                "job cannot let a file decide it. Save every file with the same order."
            )
    shared = {name: _shared_type(files, name) for name in names}

    def pieces() -> list[Reader]:
        step = _BATCHES_A_READ * batch_rows(len(names))
        return [
            partial(_read, file, start, step, shared)
            for file in files
            for start in range(0, max(file.figure(pl.len()), 1), step)
        ]

    return Source(names, lambda: gathered(chained(pieces())), pieces=pieces)


def _shared_type(files: Sequence[_File], name: str) -> pl.DataType:
    """A type in which every cell is spelt as in its own file. Text is always one."""
    kinds = {file.schema[name] for file in files} - {pl.Null()}
    if len(kinds) < 2:
        return next(iter(kinds), pl.Null())
    if all(kind.is_integer() for kind in kinds) and not kinds & {*_WIDE_INTEGERS}:
        return pl.Int64()
    if not all(kind.is_integer() or kind.is_float() for kind in kinds):
        return pl.String()
    # pandas stores whole numbers as floats in each file that has a gap among them.
    sizes = (
        file.figure(pl.nth(file.schema.names().index(name)).cast(pl.Float64).abs().max()) or 0
        for file in files
        if file.schema[name].is_integer()
    )
    return pl.Float64() if max(sizes, default=0) < _LARGEST_EXACT else pl.String()


def _read(file: _File, start: int, length: int, types: dict[str, pl.DataType]) -> Iterator[Rows]:
    with file.explaining():
        rows = Rows(file.scan().slice(start, length).collect())
        return sliced(pl.DataFrame({name: _cast(rows, name, kind) for name, kind in types.items()}))


def _cast(rows: Rows, name: str, kind: pl.DataType) -> pl.Series:
    """No file's type may change how another file's cells are spelt."""
    cells = rows.frame[name]
    if cells.dtype != kind and (kind == pl.String or cells.dtype.is_float()):
        cells = rows.texts(name)
    return cells.cast(kind)
