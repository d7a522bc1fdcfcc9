"""A table that has been opened, but not yet read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from tabtrust.parts import LocalParts, Parts
from tabtrust.table.frames import Library
from tabtrust.table.rows import Rows

BATCH_CELLS = 2**22
"""About how many cells a reader gives at a time."""

Reader = Callable[[], Iterator[Rows]]


@dataclass(frozen=True)
class Source:
    """`batches` starts afresh on each call, and gives at least one, all with the same types.

    `pieces` cuts a file into runs of batches that different machines can read. `remote` is the
    same table on Spark.
    """

    names: tuple[str, ...]
    batches: Reader
    library: Library = "polars"
    delimiter: str = ","
    is_text: bool = False
    pieces: Callable[[], Sequence[Reader]] | None = None
    in_memory: bool = False
    remote: Parts[Rows] | None = None

    def read(self) -> Rows:
        """All rows at once. Those of a long file are held as small codes."""
        return Rows.joined(self.batches(), compact=not self.in_memory)

    def parts(self) -> Parts[Rows]:
        """The rows, for a job that needs only some at a time."""
        return self.remote or LocalParts(self._numbered, spills=not self.in_memory)

    def _numbered(self) -> Iterator[Rows]:
        start = 0
        for rows in self.batches():
            yield replace(rows, start=start)
            start += len(rows)


def batch_rows(columns: int) -> int:
    """How many rows make a batch."""
    return max(BATCH_CELLS // max(columns, 1), 1)


def sliced(frame: pl.DataFrame) -> Iterator[Rows]:
    """A frame in batches, which share its memory."""
    step = batch_rows(frame.width)
    return (Rows(frame.slice(start, step)) for start in range(0, max(frame.height, 1), step))
