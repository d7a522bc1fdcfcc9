"""`Parts` on Spark. Executors run the same functions as a local job, on parts that travel pickled.

Only `mapInArrow` is used, and pyspark is imported only once it is needed.
"""

import atexit
import itertools
import operator
import os
import pickle
import sys
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from importlib.util import find_spec
from typing import Any, Generic, TypeAlias

import polars as pl

from tabtrust.errors import InputError, TabtrustError
from tabtrust.parts import Joined, LocalParts, Other, Part, Parts, shares_for
from tabtrust.version import __version__

Session: TypeAlias = Any
Frame: TypeAlias = Any

_SERIALISED_SCHEMA = "share long, part binary"
# More results than this are merged on the executors first, so that they cannot flood the driver.
_MERGERS = 4
_CORES_IF_UNKNOWN = 100
"""It bounds the tasks of a fold on a cluster that does not give its size. Set by hand."""
_VERSIONS = f"tabtrust {__version__} and polars {pl.__version__}"


def session_of(spark: Session | str) -> Session:
    """The session itself, or one at a master such as local[4]."""
    if not isinstance(spark, str):
        if not hasattr(spark, "createDataFrame"):
            raise InputError(f"spark must be a SparkSession or a master, not {spark!r}.")
        return spark
    if not all(map(find_spec, ("pyspark", "pyarrow", "pandas"))):
        raise InputError('Spark is an extra. In a clone of tabtrust, run: pip install ".[spark]"')
    from pyspark.sql import SparkSession

    # No part of the work goes through pandas.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    settings = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}
    if spark.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        settings["spark.ui.enabled"] = "false"
    with explaining(f"could not start at {spark}", "Check the master, and that Java 17 is there."):
        builder = SparkSession.builder.master(spark).appName("tabtrust")
        session = builder.config(map=settings).getOrCreate()
    # A cluster that is left to die with the process prints a stack trace.
    atexit.register(session.stop)
    return session


def spread(items: Sequence[Part], session: Session | None) -> Parts[Part]:
    """Each item as a part, on Spark if there is a session."""
    if session is None:
        return LocalParts(lambda: iter(items), spills=True)
    return SparkParts(
        session.range(0, len(items), 1, len(items)),
        lambda batches: (items[at] for batch in batches for at in batch.column(0).to_pylist()),
    )


@dataclass(frozen=True, eq=False)
class SparkParts(Parts[Part], Generic[Part]):
    """`parts` makes them from the Arrow batches of one partition of the `frame`."""

    frame: Frame
    parts: Callable[[Iterator[Any]], Iterable[Part]]
    cache: "_Cache | None" = None

    def __iter__(self) -> Iterator[Part]:
        # Spark fetches one partition at a time, so the work is done on all of them first.
        kept = self.kept()
        with explaining():
            for row in kept.frame.toLocalIterator(prefetchPartitions=True):
                yield _deserialise(row.part)

    def first(self) -> Part:
        with explaining():
            row = self.through(lambda parts: itertools.islice(parts, 1))._as_rows().first()
        part: Part = _deserialise(row.part)
        return part

    def map(self, work: Callable[[Part], Other]) -> "SparkParts[Other]":
        return self.through(partial(map, work))

    def through(self, work: Callable[[Iterable[Part]], Iterable[Other]]) -> "SparkParts[Other]":
        """Turn the parts of each partition into any number of others."""
        parts = self.parts
        return SparkParts(self.frame, lambda batches: work(parts(batches)), self.cache)

    def fold(self, work: Callable[[Part], Other], merge: Callable[[Other, Other], Other]) -> Other:
        def merged(each: Iterable[Other]) -> Iterator[Other]:
            rest = iter(each)
            return (reduce(merge, rest, first) for first in rest)

        # Each task has a cost of its own and gives a result, so kept parts go into few.
        tasks = None if self.cache is None else min(self.cache.count, 2 * _cores(self.frame))
        own = self if tasks is None else replace(self, frame=self.frame.coalesce(tasks))
        serialised = own.map(work).through(merged)._as_rows()
        if tasks is None or tasks > _MERGERS:
            gathered = SparkParts(serialised.repartition(_MERGERS), _deserialise_all)
            serialised = gathered.through(merged)._as_rows()
        with explaining():
            results: list[Other] = [_deserialise(each.part) for each in serialised.collect()]
        return reduce(merge, results)

    def kept(self) -> "SparkParts[Part]":
        if self.parts is _deserialise_all and self.cache is not None:
            return self
        cache = _Cache(self._as_rows())
        return SparkParts(cache.frame, _deserialise_all, cache)

    def followed_by(self, other: Parts[Part]) -> "SparkParts[Part]":
        assert isinstance(other, SparkParts)
        cache = _Cache(self._as_rows().union(other._as_rows()))
        return SparkParts(cache.frame, _deserialise_all, cache)

    def shuffled(
        self,
        split: Callable[[Part, int], Sequence[Other]],
        join: Callable[[list[Other]], Joined],
    ) -> "SparkParts[Joined]":
        kept = self.kept()
        assert kept.cache is not None
        shares, share = shares_for(kept.cache.count), operator.itemgetter(0)
        numbered = kept.through(
            lambda parts: (each for part in parts for each in enumerate(split(part, shares)))
        )
        frame = numbered._as_rows(share).repartition(shares, "share").sortWithinPartitions("share")
        pairs: SparkParts[Any] = replace(kept, frame=frame)
        return pairs.through(
            lambda own: (
                join([each for _, each in same]) for _, same in itertools.groupby(own, share)
            )
        )

    def _as_rows(self, share: Callable[[Any], int] = lambda part: 0) -> Frame:
        """A row for each part. A message for the user travels as a part, with a share of -1."""
        import pyarrow

        parts, expected = self.parts, _VERSIONS

        def row(number: int, content: object) -> Any:
            return pyarrow.record_batch({"share": [number], "part": [_serialise(content)]})

        def packed(batches: Iterator[Any]) -> Iterator[Any]:
            try:
                _require_versions(expected)
                for part in parts(batches):
                    yield row(share(part), part)
            except TabtrustError as error:
                yield row(-1, error)

        return self.frame.mapInArrow(packed, _SERIALISED_SCHEMA)


class _Cache:
    """Serialised parts on the executors' disks, for as long as anything refers to them."""

    def __init__(self, serialised: Frame):
        from pyspark import StorageLevel

        self.frame = serialised.persist(StorageLevel.DISK_ONLY)
        weakref.finalize(self, _forget, self.frame).atexit = False
        with explaining():
            totals = self.frame.selectExpr("count(*)", "first(part) filter (where share < 0)")
            self.count, failure = totals.first()
        if failure is not None:
            _deserialise(failure)


def _cores(frame: Frame) -> int:
    """Spark Connect does not say."""
    is_connect = ".connect." in type(frame).__module__
    return _CORES_IF_UNKNOWN if is_connect else frame.sparkSession.sparkContext.defaultParallelism


def _forget(frame: Frame) -> None:
    # A session that has stopped has let go of everything already.
    with suppress(Exception):
        frame.unpersist()


def _deserialise_all(batches: Iterator[Any]) -> Iterator[Any]:
    return (_deserialise(each.as_buffer()) for batch in batches for each in batch.column("part"))


def _serialise(content: object) -> bytes:
    """Java copies a part several times on its way, and has little memory by default."""
    import pyarrow

    plain = pickle.dumps(content, pickle.HIGHEST_PROTOCOL)
    return len(plain).to_bytes(8) + bytes(pyarrow.compress(plain, "zstd", asbytes=True))


def _deserialise(serialised: Any) -> Any:
    import pyarrow

    view = memoryview(serialised)
    content = pickle.loads(pyarrow.decompress(view[8:], int.from_bytes(view[:8]), "zstd"))
    if isinstance(content, TabtrustError):
        raise content
    return content


def _require_versions(expected: str) -> None:
    """Another polars may hash differently, and so send one person's rows to different shares."""
    if expected != _VERSIONS:
        raise InputError(
            f"An executor has {_VERSIONS}. Install {expected} there, as on the driver."
        )


@contextmanager
def explaining(
    what: str = "could not finish the job",
    advice: str = "Every executor needs tabtrust, and any file under the same path; or Spark may "
    "need more memory. Its logs have the details.",
) -> Iterator[None]:
    """Spark's own messages are pages long and may quote cells, so they stay as the cause."""
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    try:
        yield
    except (Py4JError, PySparkException) as error:
        raise InputError(f"Spark {what}. {advice}") from error
