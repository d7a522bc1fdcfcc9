"""An Arrow or Feather file, read a few record batches at a time, or an Arrow stream, read whole."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from tabtrust.io.damage import explaining_damage
from tabtrust.io.frames import columns_of
from tabtrust.io.source import Reader, Source, batch_rows, chained, sliced
from tabtrust.parsing.rows import Rows

ARROW_SUFFIXES = (".arrow", ".feather", ".ipc")
_STREAM_MARK = b"\xff" * 4
_explaining = partial(explaining_damage, kind="an Arrow file")


def open_arrow(path: Path) -> Source:
    """Both of Arrow's layouts go by the same extensions."""
    with _explaining(path), path.open("rb") as file:
        if file.read(len(_STREAM_MARK)) == _STREAM_MARK:
            frame = pl.read_ipc_stream(path)
            names = columns_of(frame.schema)
            return Source(names, lambda: sliced(frame[list(names)]), in_memory=True)
        names = columns_of(_scan(path).collect_schema())

    def pieces() -> list[Reader]:
        with _explaining(path):
            length, step = _scan(path).select(pl.len()).collect().item(), batch_rows(len(names))
        starts = range(0, max(length, 1), step)
        return [partial(_read, path.absolute(), start, step, names) for start in starts]

    return Source(names, lambda: chained(pieces()), pieces=pieces)


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_ipc(path, glob=False, hive_partitioning=False)


def _read(path: Path, start: int, length: int, names: tuple[str, ...]) -> Iterator[Rows]:
    with _explaining(path):
        frame = _scan(path).slice(start, length).collect()
    yield Rows(pl.DataFrame([frame[name] for name in names]))
