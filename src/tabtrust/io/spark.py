"""Tables on Spark: a DataFrame coming in or going out, or a file that the executors read."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.addresses import address_of
from tabtrust.cluster import Frame, Session, SparkParts, explaining, session_of, spread
from tabtrust.errors import InputError
from tabtrust.files import FilePath
from tabtrust.io.frames import require_distinct, without_index
from tabtrust.io.source import Source, chained, gathered
from tabtrust.parsing.rows import Rows
from tabtrust.parts import LocalParts, Parts


@dataclass(frozen=True)
class OnSpark:
    """A file or Data Package for the executors of a session, or of a master such as local[4]."""

    path: FilePath
    spark: Session | str

    def __post_init__(self) -> None:
        if (address := address_of(self.path)) and address.store != "Data Package":
            raise InputError(
                f"Spark works on files, and does not read {address.store}. Save the tables as "
                "files or as a Data Package, or run without Spark."
            )

    def __fspath__(self) -> str:
        # An executor has a working folder of its own.
        if address := address_of(self.path):
            return f"{Path(address.place).absolute()}#{address.part}".removesuffix("#")
        return os.path.abspath(self.path)  # noqa: PTH100


def is_spark(table: Any) -> bool:
    """Whether it is a Spark DataFrame."""
    return hasattr(type(table), "mapInArrow")


def on_executors(source: Source, spark: Session | str) -> Source:
    """A file that cannot be cut into pieces is read by one executor."""
    session = session_of(spark)

    def remote(names: Sequence[str]) -> Parts[Rows]:
        readers = spread([source.batches] if source.pieces is None else source.pieces(), session)
        assert isinstance(readers, SparkParts)
        return readers.through(
            lambda own: (replace(rows.only(names), start=None) for rows in chained(own))
        )

    return replace(source, remote=remote, session=session)


def open_frame(frame: Frame) -> Source:
    """A job that must hold the rows gets them through the driver."""
    require_distinct(frame.columns)
    numeric = "tinyint", "smallint", "int", "bigint", "float", "double"
    everything = without_index({name: kind in numeric for name, kind in frame.dtypes})

    def remote(names: Sequence[str]) -> Parts[Rows]:
        def rows(arrow: Any) -> Rows:
            columns = dict(zip(names, pl.DataFrame(arrow), strict=True))
            return Rows(pl.DataFrame(columns), start=None)

        plain = _numbered(frame).select(*(f"c{frame.columns.index(name)}" for name in names))
        with explaining():
            nothing = rows(plain.limit(0).toArrow())
            if plain.isEmpty():
                return LocalParts.of(nothing)
        return SparkParts(plain, lambda batches: gathered(map(rows, batches)))

    return Source(
        everything, lambda: iter(remote(everything)), remote=remote, session=frame.sparkSession
    )


def to_spark(parts: Parts[pl.DataFrame], session: Session) -> Frame:
    """The parts as a lazy DataFrame. One of them is worked out now, for its types."""
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

    example = parts.map(pl.DataFrame.clear).first()
    names, types = example.columns, from_arrow_schema(_to_arrow(example).schema)
    wanted = to_arrow_schema(types, timezone="UTC")
    if not isinstance(parts, SparkParts):
        whole = _to_arrow(pl.concat(parts)).cast(wanted)
        return session.createDataFrame(whole, types).toDF(*names)

    def arrow(frames: Iterable[pl.DataFrame]) -> Iterator[Any]:
        return (batch for each in frames for batch in _to_arrow(each).cast(wanted).to_batches())

    batches = parts.through(arrow)
    return batches.frame.mapInArrow(batches.parts, types).toDF(*names)


def _numbered(frame: Frame) -> Frame:
    """Spark takes a dot in a name for a field of a struct."""
    return frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))


def _to_arrow(frame: pl.DataFrame) -> Any:
    return frame.to_arrow().rename_columns([f"c{at}" for at in range(frame.width)])
