"""The order in which a column's bins are numbered, in every job and every model file."""

from abc import ABC, abstractmethod


class BinOrder(ABC):
    """First the ranges, then a bin for each of the `labels`, then "other", then "missing"."""

    labels: tuple[str, ...]

    @property
    @abstractmethod
    def ranges(self) -> int:
        """The number of bins that hold numbers or dates."""

    @property
    def other(self) -> int:
        """The code of any value without a bin of its own."""
        return self.ranges + len(self.labels)

    @property
    def missing(self) -> int:
        """The code of a missing value."""
        return self.other + 1

    @property
    def size(self) -> int:
        """The number of bins."""
        return self.other + 2
