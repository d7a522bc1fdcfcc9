"""Writing a table batch by batch, in the format that its extension names."""

import io
import json
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

import polars as pl

from tabtrust.addresses import Address
from tabtrust.errors import InputError
from tabtrust.files import Confidential, DatabaseWriter, FilePath, Writer
from tabtrust.io.arrow import ARROW_SUFFIXES
from tabtrust.io.compression import is_gzipped, packing, suffix_of
from tabtrust.io.databases.writing import check_destination, database_writer
from tabtrust.io.excel_writing import write_sheet
from tabtrust.io.json_lines import JSON_LINES_SUFFIXES
from tabtrust.io.layout import DELIMITERS, USUAL_DELIMITERS
from tabtrust.io.parquet import PARQUET_SUFFIXES
from tabtrust.io.reading import TEXT_SUFFIXES
from tabtrust.io.statistical_writing import WRITTEN_SUFFIXES, write_statistical
from tabtrust.parsing.rows import as_text, escape

Batches = Callable[[bool], Iterator[pl.DataFrame]]
"""Yields at least one frame: of text if asked with True, else typed."""

_Sink = Callable[[pl.LazyFrame, BinaryIO], object]
_SINKS: dict[str, _Sink] = {
    **dict.fromkeys(PARQUET_SUFFIXES, pl.LazyFrame.sink_parquet),
    # The older layout of text is the one that every reader of Arrow knows.
    **dict.fromkeys(
        ARROW_SUFFIXES, partial(pl.LazyFrame.sink_ipc, compat_level=pl.CompatLevel.oldest())
    ),
}
_WHOLE = {".xlsx": write_sheet, **dict.fromkeys(WRITTEN_SUFFIXES, write_statistical)}


def is_writable(path: Path) -> bool:
    """Whether its extension names a format that tables are written in."""
    may_be_packed = suffix_of(path) in (*TEXT_SUFFIXES, *JSON_LINES_SUFFIXES)
    return may_be_packed or path.suffix.lower() in (*_SINKS, *_WHOLE)


def delimiter_for(path: Path, delimiter: str) -> str:
    """That of a text file, given the input's. A .csv file keeps it, unless it is a tab."""
    return {**USUAL_DELIMITERS, ".csv": delimiter.replace("\t", ",")}.get(
        suffix_of(path), delimiter
    )


def check_format(path: FilePath) -> None:
    """Refuse an extension that cannot be written, or a table that its database would not take."""
    if isinstance(path, Address):
        check_destination(path, {path.part: ()})
        return
    if not is_writable(Path(path)):
        raise InputError(
            f"{path} has an extension that tabtrust does not write. End it in .csv, .tsv, "
            ".parquet, .xlsx, .jsonl, .arrow, .sav, .dta or .csv.gz, or name a table, as in "
            "out.sqlite#results."
        )


def table_writer(
    path: FilePath, batches: Batches, delimiter: str = ",", *, confidential: bool = False
) -> Writer | DatabaseWriter:
    """A writer for `path`, which is an `Address` if the table goes into a database."""
    check_format(path)
    if isinstance(path, Address):
        return replace(database_writer(path, partial(batches, False)), confidential=confidential)
    write = _file_writer(path, batches, delimiter)
    return Confidential(write) if confidential else write


def _file_writer(path: FilePath, batches: Batches, delimiter: str) -> Writer:
    suffix, packed = suffix_of(Path(path)), is_gzipped(Path(path))
    if suffix in _SINKS:
        return lambda draft: _sink(draft, batches(False), _SINKS[suffix])
    if suffix in _WHOLE:
        return lambda draft: _WHOLE[suffix](draft, batches(False), Path(path))
    delimiter = delimiter_for(Path(path), delimiter)

    def write(draft: Path) -> None:
        with draft.open("wb") as plain, packing(plain) if packed else nullcontext(plain) as file:
            is_json = suffix in JSON_LINES_SUFFIXES
            for text in (
                _json_lines(batches(False)) if is_json else _lines(batches(True), delimiter)
            ):
                file.write(text)

    return write


def _lines(batches: Iterator[pl.DataFrame], delimiter: str) -> Iterator[memoryview | bytes]:
    for number, batch in enumerate(batches):
        if not number:
            yield _header(batch.columns, delimiter).encode()
        # A lone empty cell is quoted, or most readers would skip its line.
        blank, text = '""' if batch.width == 1 else "", io.BytesIO()
        batch.write_csv(text, include_header=False, separator=delimiter, null_value=blank)
        yield text.getbuffer()


def _json_lines(batches: Iterator[pl.DataFrame]) -> Iterator[memoryview | bytes]:
    """JSON has no dates and one kind of number, so cells are spelt as they will be read."""
    for batch in batches:
        values = pl.DataFrame({str(at): _json_values(cells) for at, cells in enumerate(batch)})
        keys = (json.dumps(name, ensure_ascii=False) for name in batch.columns)
        parts = [
            part
            for at, key in enumerate(keys)
            for part in (pl.lit(f"{',' if at else '{'}{key}:"), pl.nth(at).fill_null("null"))
        ]
        lines = values.select(pl.concat_str(*parts, pl.lit("}")))
        lines.write_csv(text := io.BytesIO(), include_header=False, quote_style="never")
        yield text.getbuffer()


def _json_values(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float() and cells.is_infinite().any():
        return as_text(cells).replace({"inf": '"inf"', "-inf": '"-inf"'})
    if cells.dtype.is_numeric():
        return as_text(cells)
    values = as_text(cells) if cells.dtype.is_temporal() else cells
    objects = values.alias("").to_frame().to_struct().struct.json_encode()
    return objects.str.strip_prefix('{"":').str.strip_suffix("}")


def _header(names: list[str], delimiter: str) -> str:
    """A name that holds any delimiter is quoted, since a reader finds the true one on this line."""
    cells = (
        '"' + name.replace('"', '""') + '"' if set(name) & set(DELIMITERS + '"\r\n') else name
        for name in escape(pl.Series(names))
    )
    return delimiter.join(cells) + "\n"


def _sink(path: Path, batches: Iterator[pl.DataFrame], sink: _Sink) -> None:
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
            pool.submit(sink, register_io_source(stream, schema=first.schema), file).result()
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).partition("\n")[0]) from None
        finally:
            stopped.set()
    if failures:
        raise failures[0]
