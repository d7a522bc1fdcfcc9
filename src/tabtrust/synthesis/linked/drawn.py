"""The synthetic rows of one table, before they are given keys and written."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.io.catalogue import ForeignKey


@dataclass(frozen=True, eq=False)
class Drawn:
    """A table's `codes` and `values`, with each row's place in its parent's table and in all above.

    `above` is by table, and `references` has the places that further keys lead to, or -1. The
    rows of one parent are together, and in their order.
    """

    codes: Codes
    values: Floats
    above: Mapping[str, Ints] = field(default_factory=dict)
    references: Mapping[ForeignKey, Ints] = field(default_factory=dict)

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    def take(self, rows: Ints) -> "Drawn":
        """Some of the rows."""
        above = {name: each[rows] for name, each in self.above.items()}
        references = {key: each[rows] for key, each in self.references.items()}
        return Drawn(self.codes[:, rows], self.values[:, rows], above, references)
