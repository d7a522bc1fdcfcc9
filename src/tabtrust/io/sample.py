"""A random sample of a table's rows, gathered part by part."""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.parsing.rows import Rows


@dataclass(frozen=True, eq=False)
class Sample:
    """Of `length` rows, the `size` that drew the lowest random `keys`. They keep their order."""

    rows: Rows
    keys: Floats
    length: int
    size: int

    @classmethod
    def of(cls, size: int, rows: Rows) -> "Sample":
        """The same part always gives the same sample."""
        seed = [rows.start or 0, *rows.frame.head(8).hash_rows()]
        return cls(rows, np.random.default_rng(seed).random(len(rows)), len(rows), size)._thinned()

    def __add__(self, other: "Sample") -> "Sample":
        rows, keys = Rows.joined([self.rows, other.rows]), np.append(self.keys, other.keys)
        return Sample(rows, keys, self.length + other.length, self.size)._thinned()

    @property
    def is_whole(self) -> bool:
        """Whether it holds every row."""
        return self.length <= self.size

    def _thinned(self) -> "Sample":
        if len(self.rows) <= self.size:
            return self
        kept = np.sort(np.argpartition(self.keys, self.size)[: self.size])
        return Sample(self.rows.take(kept), self.keys[kept], self.length, self.size)
