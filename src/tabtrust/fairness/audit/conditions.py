"""What a rule may say of one column, and what saying it costs."""

import math
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Codes, Floats, Ints, sums_by
from tabtrust.data.binning import BinnedColumn
from tabtrust.data.coding import Coded
from tabtrust.data.edges import round_edges

# Both chosen by hand. So many whole numbers are tried one by one, and so many numbers of any kind
# also in every run, of which there are half the square.
_MOST_CODES, _MOST_IN_RUNS = 60, 16
# With the ranges, they fit a code's 16 bits.
_MOST_LABELS = 60_000


@dataclass(frozen=True, eq=False)
class ColumnConditions:
    """The conditions on a `binned` column, and its `codes` in the order of the cases.

    The codes skip empty bins, and `bin_of` gives each one's bin. Condition i holds for the codes
    from `spans[i, 0]` up to `spans[i, 1]`. Its cost is minus the logarithm of its share of the
    column's chances of a false finding, which add up to 1.
    """

    name: str
    codes: Codes
    size: int
    spans: Ints
    costs: Floats
    binned: BinnedColumn
    bin_of: Ints

    @classmethod
    def of(cls, column: Coded, people: Floats, smallest: int) -> "ColumnConditions | None":
        """Each value that enough people have, and any run of ranges. None if there is no choice."""
        ids = column.ids[0]
        tally = sums_by(ids, people, column.size)
        coarse = round_edges(column, tally, smallest, _MOST_IN_RUNS)
        # Whole numbers may be codes, each of which deserves a rule of its own.
        are_codes = len(column.numbers) <= _MOST_CODES and not (column.numbers % 1).any()
        fine = round_edges(column, tally, smallest, _MOST_CODES) if are_codes else coarse
        edges = np.union1d(coarse, fine)
        binned = BinnedColumn.of(column, tally, smallest, edges=edges, labels=_MOST_LABELS)
        binning = binned.binning
        sizes = sums_by(binned.of_id, tally, binning.size)
        used = (sizes > 0) | (np.arange(len(sizes)) < binning.ranges)
        bin_of, sizes = np.flatnonzero(used), sizes[used]

        ends = [0, *(np.searchsorted(edges, coarse) + 1).tolist(), binning.ranges]
        runs = {(start, stop) for start in ends for stop in ends if start < stop}
        runs |= {(at, at + 1) for at in range(len(sizes)) if bin_of[at] != binning.other}
        running = np.append(0, sizes.cumsum())
        spans = [
            each
            for each in sorted(runs)
            if smallest <= running[each[1]] - running[each[0]] < running[-1]
        ]
        if not spans:
            return None
        # "Under 30" is likelier to matter than "30 to 49", and there are fewer rules like it.
        inner = [
            start > 0 and stop < binning.ranges and (stop - start > 1) for start, stop in spans
        ]
        kinds, within = len(set(inner)), sum(inner)
        costs = [math.log(kinds * (within if each else len(inner) - within)) for each in inner]
        codes = (used.cumsum() - 1).astype(np.uint16)[binned.of_id].take(ids)
        return cls(column.name, codes, len(sizes), np.array(spans), np.array(costs), binned, bin_of)

    @property
    def is_text(self) -> bool:
        """Whether every condition is a single value."""
        return bool((self.spans[:, 1] - self.spans[:, 0] == 1).all())

    def value(self, condition: int) -> str:
        """For example "Female" or "under 30"."""
        (start, stop), ranges = self.spans[condition].tolist(), self.binned.binning.ranges
        if (start, stop) == (0, ranges) and len(self.binned.column.numbers) > 1:
            return "given"
        if stop <= ranges:
            return self.binned.span(start, stop)
        return self.binned.binning.bin_name(int(self.bin_of[start]))

    def limits(self, condition: int) -> dict[str, float]:
        """A range of numbers, for a program: it includes `from`, and stops short of `below`."""
        (start, stop), binning = self.spans[condition].tolist(), self.binned.binning
        if stop > binning.ranges or binning.dates:
            return {}
        ends = zip(("from", "below"), binning.bounds(start, stop), strict=True)
        return {key: end for key, end in ends if math.isfinite(end)}
