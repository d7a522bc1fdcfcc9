"""A table that has been opened, but not yet read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tabtrust.table.frames import Library
from tabtrust.table.rows import Rows

BATCH_CELLS = 2**22
"""About how many cells a reader gives at a time."""


@dataclass(frozen=True)
class Source:
    """`batches` starts afresh on each call, and gives at least one, all with the same types."""

    names: tuple[str, ...]
    batches: Callable[[], Iterator[Rows]]
    library: Library = "polars"
    delimiter: str = ","
    is_text: bool = False

    def read(self) -> Rows:
        """All rows at once."""
        return Rows.joined(list(self.batches()))
