"""What a rule may say of one column, and what saying it costs."""

import math
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Codes, Floats, Ints, sums_by
from tabtrust.data.binning import MISSING, REST, BinnedColumn
from tabtrust.data.coding import Coded
from tabtrust.data.edges import round_edges

_MOST_CODES = 60
_FINE_RANGES = 16
_MOST_LABELS = 60_000


@dataclass(frozen=True, eq=False)
class ColumnConditions:
    """A column's `codes` in the order of the cases, and its conditions.

    Condition i holds for the codes from `spans[i, 0]` up to `spans[i, 1]`. Its cost is minus the
    logarithm of its share of the column's chances of a false finding, which add up to 1.
    """

    name: str
    codes: Codes
    size: int
    spans: Ints
    costs: Floats
    bands: BinnedColumn
    band_of: Ints

    @classmethod
    def of(cls, column: Coded, people: Floats, smallest: int) -> "ColumnConditions | None":
        """Each value that enough people have, and any run of ranges. None if there is no choice."""
        ids = column.ids[0]
        tally = sums_by(ids, people, column.size)
        coarse = round_edges(column, tally, smallest, _FINE_RANGES)
        # Whole numbers may be codes, each of which deserves a rule of its own.
        are_codes = len(column.numbers) <= _MOST_CODES and not (column.numbers % 1).any()
        fine = round_edges(column, tally, smallest, _MOST_CODES) if are_codes else coarse
        cuts = np.union1d(coarse, fine)
        bands = BinnedColumn.of(column, tally, smallest, numbers=0, labels=_MOST_LABELS, cuts=cuts)
        sizes = sums_by(bands.of_id, tally, bands.ranges + len(bands.labels) + 2)
        used = (sizes > 0) | (np.arange(len(sizes)) < bands.ranges)
        band_of, sizes = np.flatnonzero(used), sizes[used]

        ends = [0, *(np.searchsorted(cuts, coarse) + 1).tolist(), bands.ranges]
        runs = {(start, stop) for start in ends for stop in ends if start < stop}
        runs |= {(at, at + 1) for at in range(len(sizes)) if band_of[at] != len(used) - 2}
        running = np.append(0, sizes.cumsum())
        spans = [
            each
            for each in sorted(runs)
            if smallest <= running[each[1]] - running[each[0]] < running[-1]
        ]
        if not spans:
            return None
        # "Under 30" is likelier to matter than "30 to 49", and there are fewer rules like it.
        inner = [start > 0 and stop < bands.ranges and (stop - start > 1) for start, stop in spans]
        kinds, within = len(set(inner)), sum(inner)
        costs = [math.log(kinds * (within if each else len(inner) - within)) for each in inner]
        codes = (used.cumsum() - 1).astype(np.uint16)[bands.of_id].take(ids)
        return cls(column.name, codes, len(sizes), np.array(spans), np.array(costs), bands, band_of)

    @property
    def is_text(self) -> bool:
        """Whether every condition is a single value."""
        return bool((self.spans[:, 1] - self.spans[:, 0] == 1).all())

    def value(self, condition: int) -> str:
        """For example "Female" or "under 30"."""
        start, stop = self.spans[condition].tolist()
        if (start, stop) == (0, self.bands.ranges) and len(self.bands.column.numbers) > 1:
            return "given"
        if stop <= self.bands.ranges:
            return self.bands.span(start, stop)
        return (*self.bands.labels, REST, MISSING)[int(self.band_of[start]) - self.bands.ranges]

    def limits(self, condition: int) -> dict[str, float]:
        """A range of numbers, for a program: it includes `from`, and stops short of `below`."""
        start, stop = self.spans[condition].tolist()
        if stop > self.bands.ranges or self.bands.column.dates:
            return {}
        ends = np.concatenate([[-np.inf], self.bands.cuts, [np.inf]])[[start, stop]]
        return {
            key: float(end)
            for key, end in zip(("from", "below"), ends, strict=True)
            if np.isfinite(end)
        }
