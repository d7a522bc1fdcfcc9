"""What a result needs to know of the table that it was made from."""

from dataclasses import dataclass
from typing import Any

from tabtrust.data.dataset import Dataset
from tabtrust.io.frames import Library


@dataclass(frozen=True, eq=False)
class TableOrigin:
    """Unlike an open table, it can be pickled. `frame` is the user's own, if that is in memory."""

    frame: Any
    library: Library
    delimiter: str
    subtitle: str

    @classmethod
    def of(cls, records: Dataset) -> "TableOrigin":
        """Of a table that is open."""
        in_memory = records.source is not None and records.source.in_memory
        frame = records.data if in_memory else None
        return cls(frame, records.library, records.delimiter, records.subtitle())
