"""A Parquet file, or a folder of them, read a few row groups at a time."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from tabtrust.errors import InputError
from tabtrust.table.damage import explaining_damage
from tabtrust.table.frames import without_index
from tabtrust.table.rows import Rows
from tabtrust.table.source import Reader, Source, batch_rows, gathered, sliced

PARQUET_SUFFIXES = (".parquet", ".pq")
# A row group is decoded whole, so reading less than a usual one at a time would repeat the work.
_BATCHES_A_READ = 4
_MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"
_explaining = partial(explaining_damage, kind="a Parquet file")


def files_in(folder: Path) -> list[Path]:
    """Spark and Hive mark what is not data with a leading dot or underscore."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PARQUET_SUFFIXES
        and path.is_file()
        and not any(part[0] in "._" for part in path.relative_to(folder).parts)
    )


def open_parquet(path: Path) -> Source:
    """In a folder, a subfolder such as year=2024 gives its rows a column."""
    files = files_in(path) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} is a folder with no Parquet file. Give the path of a table.")
    scans = [_scan(file, path) for file in files]
    schemas = [_schema(scan, file) for scan, file in zip(scans, files, strict=True)]
    names = without_index(schemas[0].names())
    for file, schema in zip(files, schemas, strict=True):
        if set(without_index(schema.names())) != set(names):
            raise InputError(
                f"{file} has other columns than {files[0]}. Keep one table's files in a folder."
            )
    shared = {name: _shared_type(schema[name] for schema in schemas) for name in names}

    def pieces() -> list[Reader]:
        step, found = _BATCHES_A_READ * batch_rows(len(names)), list[Reader]()
        for file in files:
            with _explaining(file):
                length = _scan(file, path).select(pl.len()).collect().item()
            found += [
                partial(_read, file.absolute(), path.absolute(), start, step, shared)
                for start in range(0, max(length, 1), step)
            ]
        return found

    return Source(
        names, lambda: gathered(rows for read in pieces() for rows in read()), pieces=pieces
    )


def _scan(file: Path, root: Path) -> pl.LazyFrame:
    # polars would read the folders above `root` too, and guess a type for each key.
    pairs = (part.partition("=") for part in file.relative_to(root).parts[:-1])
    keys = {
        unquote(key): pl.lit(None if text == _MISSING_KEY else unquote(text), pl.String)
        for key, sign, text in pairs
        if sign
    }
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    return scan.with_columns(**keys) if keys else scan


def _schema(scan: pl.LazyFrame, file: Path) -> pl.Schema:
    with _explaining(file):
        return scan.collect_schema()


def _shared_type(kinds: Iterable[pl.DataType]) -> pl.DataType:
    """One file's whole numbers may be another's floats, and a column of blanks has any type.

    Types that are not alike meet as text, since polars would turn a date or a truth into a number.
    """
    known = list(dict.fromkeys(kind for kind in kinds if kind != pl.Null)) or [pl.Null()]
    numbers = all(kind.is_integer() or kind.is_float() for kind in known)
    if len(known) == 1 or numbers or all(kind in (pl.Date, pl.Datetime) for kind in known):
        with suppress(pl.exceptions.PolarsError):
            empties = [pl.Series(dtype=kind).to_frame() for kind in known]
            return pl.concat(empties, how="vertical_relaxed").dtypes[0]
    return pl.String()


def _read(
    file: Path, root: Path, start: int, length: int, types: dict[str, pl.DataType]
) -> Iterator[Rows]:
    with _explaining(file):
        rows = Rows(_scan(file, root).slice(start, length).collect())
        return sliced(pl.DataFrame({name: _cast(rows, name, kind) for name, kind in types.items()}))


def _cast(rows: Rows, name: str, kind: pl.DataType) -> pl.Series:
    """No file's type may change how another file's cells are spelt."""
    cells = rows.frame[name]
    if cells.dtype != kind and (kind == pl.String or cells.dtype == pl.Float32):
        cells = rows.texts(name)
    return cells.cast(kind)
