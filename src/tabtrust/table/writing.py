"""Writing a table batch by batch, in the format that its extension names."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path

import polars as pl

from tabtrust.errors import InputError
from tabtrust.files import FilePath, Writer
from tabtrust.table.layout import DELIMITERS
from tabtrust.table.parquet import PARQUET_SUFFIXES
from tabtrust.table.reading import TEXT_SUFFIXES
from tabtrust.table.rows import escape

Batches = Callable[[bool], Iterator[pl.DataFrame]]
"""Yields at least one frame: of text if asked with True, else typed."""


def check_format(path: FilePath) -> None:
    """Refuse an extension that cannot be written."""
    if Path(path).suffix.lower() not in (*TEXT_SUFFIXES, *PARQUET_SUFFIXES):
        raise InputError(
            f"{path} has an extension that tabtrust does not write. "
            "End it in .csv, .tsv or .parquet."
        )


def table_writer(path: FilePath, batches: Batches, delimiter: str = ",") -> Writer:
    """A writer for `path`. A .csv file keeps the input's `delimiter`, unless that is a tab."""
    check_format(path)
    suffix = Path(path).suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        return lambda draft: _write_parquet(draft, batches(False))
    delimiter = {".tsv": "\t", ".csv": delimiter.replace("\t", ",")}.get(suffix, delimiter)
    return lambda draft: _write_text(draft, batches(True), delimiter)


def _write_text(path: Path, batches: Iterator[pl.DataFrame], delimiter: str) -> None:
    with path.open("wb") as file:
        for number, batch in enumerate(batches):
            if not number:
                file.write(_header(batch.columns, delimiter).encode())
            # A lone empty cell is quoted, or most readers would skip its line.
            blank = '""' if batch.width == 1 else ""
            batch.write_csv(file, include_header=False, separator=delimiter, null_value=blank)


def _header(names: list[str], delimiter: str) -> str:
    """A name that holds any delimiter is quoted, since a reader finds the true one on this line."""
    cells = (
        '"' + name.replace('"', '""') + '"' if set(name) & set(DELIMITERS + '"\r\n') else name
        for name in escape(pl.Series(names))
    )
    return delimiter.join(cells) + "\n"


def _write_parquet(path: Path, batches: Iterator[pl.DataFrame]) -> None:
    from polars.io.plugins import register_io_source

    first = next(batches)
    failures: list[BaseException] = []
    stopped = threading.Event()

    def stream(*_: object) -> Iterator[pl.DataFrame]:
        yield first
        try:
            yield from takewhile(lambda _: not stopped.is_set(), batches)
        except BaseException as failure:
            # polars would wrap it in an error of its own.
            failures.append(failure)

    # Python handles no signal while its main thread is inside polars, so that thread only waits.
    with path.open("wb") as file, ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(register_io_source(stream, schema=first.schema).sink_parquet, file).result()
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).partition("\n")[0]) from None
        finally:
            stopped.set()
    if failures:
        raise failures[0]
