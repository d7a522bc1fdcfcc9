"""A table that has been opened, but not yet read."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from tabtrust.cluster import Session
from tabtrust.io.frames import Library
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.rows import Rows
from tabtrust.parts import LocalParts, Parts

BATCH_CELLS = 2**22
"""About how many cells a reader gives at a time, which bounds a job's memory. Set by hand."""

Reader = Callable[[], Iterator[Rows]]


@dataclass(frozen=True)
class Source:
    """`batches` starts afresh on each call, and gives at least one, all with the same types.

    `pieces` cuts a file into runs of batches that different machines can read. `remote` gives
    some columns of the same table on the executors of a Spark `session`. The `conventions` come
    from the settings and the dialect, never from the rows. `declared` gives the Table Schema that
    a database or a Data Package has for the table.
    """

    names: tuple[str, ...]
    batches: Reader
    library: Library = "polars"
    delimiter: str = ","
    is_text: bool = False
    pieces: Callable[[], Sequence[Reader]] | None = None
    in_memory: bool = False
    remote: Callable[[Sequence[str]], Parts[Rows]] | None = None
    session: Session | None = None
    conventions: Conventions = field(default_factory=Conventions)
    declared: Callable[[], Mapping[str, Any] | None] | None = None

    def schema(self, given: Any) -> Any:
        """The schema that the user has `given`, or else the one that came with the table."""
        return self.declared() if given is None and self.declared else given

    def read(self) -> Rows:
        """All rows at once. Those of a long file are held as small codes."""
        return Rows.joined(self.batches(), compact=not self.in_memory)

    def parts(self, names: Sequence[str] | None = None) -> Parts[Rows]:
        """The rows, for a job that needs only some at a time, and perhaps only some columns."""
        names = self.names if names is None else list(dict.fromkeys(names))
        if self.remote is not None:
            return self.remote(names)
        return LocalParts(self._numbered, not self.in_memory, lambda rows: rows.only(names))

    def _numbered(self) -> Iterator[Rows]:
        start = 0
        for rows in self.batches():
            yield replace(rows, start=start)
            start += len(rows)


def batch_rows(columns: int) -> int:
    """How many rows make a batch."""
    return max(BATCH_CELLS // max(columns, 1), 1)


def chained(readers: Iterable[Reader]) -> Iterator[Rows]:
    """The batches of one reader after another."""
    return (rows for read in readers for rows in read())


def sliced(frame: pl.DataFrame) -> Iterator[Rows]:
    """A frame in batches, which share its memory."""
    step = batch_rows(frame.width)
    return (Rows(frame.slice(start, step)) for start in range(0, max(frame.height, 1), step))


def gathered(batches: Iterable[Rows]) -> Iterator[Rows]:
    """Many small batches as a few of the usual size."""
    waiting: list[Rows] = []
    for rows in batches:
        if waiting and sum(map(len, waiting)) + len(rows) > batch_rows(len(rows.names)):
            yield Rows.joined(waiting)
            waiting = []
        waiting.append(rows)
    if waiting:
        yield Rows.joined(waiting)


def streamed(query: pl.LazyFrame) -> Iterator[Rows]:
    """The result of a polars query, which is never held whole."""
    schema = query.collect_schema()
    frames = query.collect_batches(chunk_size=batch_rows(len(schema)))
    return gathered(map(Rows, itertools.chain([pl.DataFrame(schema=schema)], frames)))
