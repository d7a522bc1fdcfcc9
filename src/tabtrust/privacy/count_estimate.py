"""What noisy counts have shown of one column so far."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.column import Column
from tabtrust.data.fields import TextLimits
from tabtrust.privacy.mechanisms import NoisyCounts

UNSEEN = 1e12
"""The sigma of a count that nothing has measured."""


@dataclass(frozen=True)
class CountEstimate:
    """A noisy count and its standard deviation for each cell."""

    counts: Floats
    sigmas: Floats

    @classmethod
    def unseen(cls, size: int) -> "CountEstimate":
        """No knowledge of `size` cells."""
        return cls(np.zeros(size), np.full(size, UNSEEN))

    @classmethod
    def of(cls, noisy: NoisyCounts) -> "CountEstimate":
        """One measurement."""
        return cls(noisy.counts, np.full(noisy.counts.size, noisy.sigma))

    @classmethod
    def join(cls, *parts: "CountEstimate") -> "CountEstimate":
        """The cells of each part, end to end."""
        return cls(*np.concatenate([[part.counts, part.sigmas] for part in parts], axis=1))

    def __getitem__(self, cells: slice | Ints) -> "CountEstimate":
        return CountEstimate(self.counts[cells], self.sigmas[cells])

    @property
    def scores(self) -> Floats:
        """Each count in its own sigmas."""
        return self.counts / self.sigmas

    def merged(self, groups: Ints) -> "CountEstimate":
        """The sums over groups of cells."""
        return CountEstimate(sums_by(groups, self.counts), np.sqrt(sums_by(groups, self.sigmas**2)))

    def total(self) -> "CountEstimate":
        """The sum over all cells."""
        return self.merged(np.zeros(self.counts.size, dtype=np.int64))

    def less(self, parts: Floats, sigma: float) -> "CountEstimate":
        """One count without some `parts` of it, each measured with noise `sigma`."""
        return CountEstimate(
            self.counts - parts.sum(), np.hypot(self.sigmas, sigma * parts.size**0.5)
        )

    def placed(self, cells: Ints, size: int) -> "CountEstimate":
        """These counts at the given `cells` of a longer, otherwise unseen column."""
        longer = CountEstimate.unseen(size)
        longer.counts[cells], longer.sigmas[cells] = self.counts, self.sigmas
        return longer

    def without(self, cell: int) -> "CountEstimate":
        """With one cell unseen again."""
        kept = np.delete(np.arange(self.counts.size), cell)
        return self[kept].placed(kept, self.counts.size)

    def given(self, earlier: "CountEstimate", parents: Ints | None = None) -> "CountEstimate":
        """Combine by least squares with an independent estimate of the cells or `parents`."""
        parents = np.arange(self.counts.size) if parents is None else parents
        sums = self.merged(parents)
        variances = self.sigmas**2
        spread = (sums.sigmas**2 + earlier.sigmas**2)[parents]
        # Written so that nothing cancels when one side is unseen.
        rest = (sums.sigmas[parents] ** 2 - variances).clip(min=0) + earlier.sigmas[parents] ** 2
        counts = self.counts + variances / spread * (earlier.counts - sums.counts)[parents]
        return CountEstimate(counts, np.sqrt(variances * rest / spread))


class DomainOrigin(StrEnum):
    """Where a column's cells came from."""

    DECLARED = "declared"
    PARTLY_DECLARED = "partly declared"
    DISCOVERED = "discovered"
    WITHHELD = "withheld"
    IDENTIFIER = "identifier"


@dataclass(frozen=True)
class CutTail:
    """The numbers beyond a column's outermost range, which are drawn inside that range instead.

    They are a `share` of the column's numbers. Moving them in adds `mean_shift` to the mean, which
    comes out as `mean`. Both rest on how the tail seems to decay, so they are rough.
    """

    share: float
    mean_shift: float
    mean: float


@dataclass(frozen=True)
class NoisyColumn:
    """A column's cells with their noisy counts.

    `threshold` is the noisy count that a value needed to be named. A `closed` column never
    writes "other", and a `required` one is never missing. Only text within the `limits` is named.
    A column of numbers has a `cut_tail` if that moves its mean visibly.
    """

    column: Column
    estimate: CountEstimate
    origin: DomainOrigin
    threshold: int | None = None
    closed: bool = False
    required: bool = False
    unclear_dates: bool = False
    unclear_numbers: bool = False
    limits: TextLimits | None = None
    cut_tail: CutTail | None = None

    def as_stored(self) -> "NoisyColumn":
        """In a table with types, booleans are spelt in lower case, so TRUE can only be text."""
        if self.origin != DomainOrigin.DISCOVERED or {*self.column.labels} <= {"true", "false"}:
            return self
        return replace(self, column=replace(self.column, boolean=False, true_labels=()))

    @property
    def is_blank(self) -> bool:
        """Whether the column is left empty, and so needs no budget."""
        return self.origin in (DomainOrigin.WITHHELD, DomainOrigin.IDENTIFIER)

    def measured(self, noisy: NoisyCounts) -> "NoisyColumn":
        """With one more measurement of every cell."""
        return replace(self, estimate=CountEstimate.of(noisy).given(self.estimate))
