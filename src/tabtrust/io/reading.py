"""Opening a table of any kind. Every job reads its input through here."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.addresses import address_of, input_address
from tabtrust.errors import InputError
from tabtrust.files import FilePath, digest_of, require_file
from tabtrust.io import delimited
from tabtrust.io.arrow import ARROW_SUFFIXES, open_arrow
from tabtrust.io.compression import suffix_of
from tabtrust.io.csv_dialect import CsvDialect
from tabtrust.io.data_package import Resource
from tabtrust.io.databases.reading import open_database
from tabtrust.io.excel import EXCEL_SUFFIXES, open_sheet
from tabtrust.io.footers import FooterCheck, without_last
from tabtrust.io.frames import columns_of, library_of, to_polars
from tabtrust.io.json_lines import JSON_LINES_SUFFIXES, open_json_lines
from tabtrust.io.layout import Layout, ReleasedLayout, require_few_enough
from tabtrust.io.parquet import PARQUET_SUFFIXES, open_parquet
from tabtrust.io.source import Reader, Source, sliced, streamed
from tabtrust.io.spark import OnSpark, is_spark, on_executors, open_frame
from tabtrust.io.statistical import STATISTICAL_SUFFIXES, open_statistical
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.rows import Rows
from tabtrust.parts import Parts

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".test", ".train", ".dat", ".tab", ".psv")
TABLE_SUFFIXES = (
    *(*TEXT_SUFFIXES, *JSON_LINES_SUFFIXES, *PARQUET_SUFFIXES),
    *(*ARROW_SUFFIXES, *EXCEL_SUFFIXES, *STATISTICAL_SUFFIXES),
)


def open_table(
    data: Any,
    layout: Layout | None = None,
    *,
    peek: bool = False,
    keep_types: bool = False,
    needed: Sequence[str] = (),
) -> Source:
    """Open a path, a table in a database, or a pandas, polars, Arrow or Spark table.

    With `peek`, the rows may settle what the layout leaves open. A private job must not allow it.
    A job that copies rows for a private one may still `keep_types`, which changes no cell's text.
    If only some columns are `needed`, a database is not asked for the others.
    A source that is open already is given back as it is.
    """
    if isinstance(data, Source):
        return data
    layout = layout or Layout()
    address = input_address(data)
    if address and address.store == "Data Package":
        open_file = partial(open_table, peek=peek, keep_types=keep_types)
        source = Resource.at(address).opened(open_file, layout)
        return on_executors(source, data.spark) if isinstance(data, OnSpark) else source
    if address:
        source = open_database(address, peek, keep_types, needed)
    elif isinstance(data, str | os.PathLike):
        source = _open_path(Path(data), layout, peek, keep_types)
    elif is_spark(data):
        source = open_frame(data)
    elif isinstance(data, pl.LazyFrame):
        names = columns_of(data.collect_schema())
        source = Source(names, lambda: (rows.only(names) for rows in streamed(data)))
    else:
        frame = to_polars(data)
        names = columns_of(frame.schema)
        source = Source(names, lambda: sliced(frame[list(names)]), library_of(data), in_memory=True)
    if not source.names:
        raise InputError("The table has no columns. Give a table with at least one.")
    require_few_enough(len(source.names))
    if isinstance(data, str | os.PathLike):
        source = _without_footer(source, address or Path(data), layout)
    source = _following(
        source, layout.conventions(source.delimiter if source.is_text else None), peek
    )
    return on_executors(source, data.spark) if isinstance(data, OnSpark) else source


def open_release(data: Any, layout: Layout | None, real_names: Sequence[str]) -> Source:
    """A released table is laid out as tabtrust writes one, or else as the real one is."""
    layout = layout or Layout()
    given = replace(ReleasedLayout(**asdict(layout)), encoding=layout.released_encoding)
    plain = replace(given, no_header=False, skip_lines=None, footer_rows=0, delimiter=None)
    plain = replace(plain, header_row=1, header_lines=1)
    for attempt in dict.fromkeys((plain, replace(plain, sheet=None))) if layout != Layout() else ():
        with suppress(InputError):
            source = open_table(data, attempt, peek=True)
            if set(source.names) <= set(real_names) or set(source.names) >= set(real_names):
                return source
    return open_table(data, given, peek=True)


def digest_of_table(data: FilePath, needed: Sequence[str] = ()) -> str:
    """The SHA-256 of a file, or of a table's rows in a database, where other tables may change.

    `needed` is `open_table`'s.
    """
    address = address_of(data)
    if address is None:
        return digest_of(Path(data))
    if address.store == "Data Package":
        return digest_of(require_file(Resource.at(address).path))
    digest = hashlib.sha256()
    source = open_database(address, peek=True, keep_types=False, columns=needed)
    for at, rows in enumerate(source.batches()):
        digest.update(rows.stored(as_text=True).write_csv(include_header=not at).encode())
    return digest.hexdigest()


def _open_path(path: Path, layout: Layout, peek: bool, keep_types: bool) -> Source:
    if os.path.isdir(path):  # noqa: PTH112
        return open_parquet(path, peek)
    if _is_stream(path):
        raise InputError(
            f"{path} is a pipe or a terminal, and a table is read more than once. Save it as a "
            "file, and give that."
        )
    suffix = require_file(path).suffix.lower()
    if suffix_of(path) in TEXT_SUFFIXES:
        dialect = CsvDialect(path, layout, peek)
        return Source(
            dialect.names,
            lambda: delimited.batches(dialect),
            delimiter=dialect.delimiter,
            is_text=True,
            pieces=lambda: delimited.pieces(dialect),
        )
    if suffix_of(path) in JSON_LINES_SUFFIXES:
        return open_json_lines(path, layout, peek, keep_types)
    if suffix in PARQUET_SUFFIXES:
        return open_parquet(path, peek)
    if suffix in ARROW_SUFFIXES:
        return open_arrow(path)
    if suffix in EXCEL_SUFFIXES:
        return open_sheet(path, layout, peek)
    if suffix in STATISTICAL_SUFFIXES:
        return open_statistical(path, layout)
    raise InputError(
        f"{path} has an extension that tabtrust does not read. Save it as .csv, .tsv, .parquet, "
        ".xlsx, .jsonl, .arrow, .sav, .dta, .sas7bdat, .xpt, .sqlite or .duckdb. Only text may be "
        "packed, as .gz."
    )


def _is_stream(path: Path) -> bool:
    try:
        return stat.S_IFMT(path.stat().st_mode) in (stat.S_IFIFO, stat.S_IFCHR, stat.S_IFSOCK)
    except (OSError, ValueError):
        return str(path) == "-"


def _without_footer(source: Source, path: FilePath, layout: Layout) -> Source:
    count = layout.footer_rows
    is_sheet = source.is_text or (isinstance(path, Path) and path.suffix.lower() in EXCEL_SUFFIXES)
    if count == 0:
        return source
    if count:
        # The readers of text and sheets have left it out already.
        batches = source.batches if is_sheet else partial(without_last, source.batches, count)
        source = replace(source, batches=batches, pieces=None)
    check = FooterCheck(path, source.batches, count or 0, may_have_notes=is_sheet)
    return replace(
        source, batches=check.batches, pieces=source.pieces and partial(check.pieces, source.pieces)
    )


def _following(source: Source, stated: Conventions, peek: bool) -> Source:
    """The same rows, which carry what is known of how their dates and numbers are meant."""

    def batches() -> Iterator[Rows]:
        conventions = None if peek else stated
        for rows in source.batches():
            conventions = conventions or stated.settled_by(rows.frame)
            yield replace(rows, conventions=conventions)

    def pieces() -> list[Reader]:
        conventions = next(batches()).conventions if peek else stated
        readers = source.pieces() if source.pieces else [source.batches]
        return [partial(_carrying, read, conventions) for read in readers]

    def remote(names: Sequence[str]) -> Parts[Rows]:
        assert source.remote is not None
        return source.remote(names).map(partial(replace, conventions=stated))

    return replace(
        source,
        batches=batches,
        pieces=source.pieces and pieces,
        remote=source.remote and remote,
        conventions=stated,
    )


def _carrying(read: Reader, conventions: Conventions) -> Iterator[Rows]:
    return (replace(rows, conventions=conventions) for rows in read())
