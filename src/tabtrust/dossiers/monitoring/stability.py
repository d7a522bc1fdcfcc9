"""The population stability index (PSI) of a column, and how much of it sampling would explain.

Two samples of one population, of n and m people, have a PSI near (1/n + 1/m) times a chi-square
with one degree of freedom fewer than there are bins (Yurdakul and Naranjo 2020). So a month of 100
people reaches the customary 0.1 by chance about one time in three.
"""

import math
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.proportions import Z95, Estimate, chi_square_tail, critical_value
from tabtrust.arrays import Floats, Ints
from tabtrust.data.coding import Coded

CUSTOMARY_LIMIT = 0.1
"""Lenders call a population stable below this, and changed above 0.25."""
_RANGES = 10
_RAREST_LABEL = 0.02
"""Texts that are rarer in the baseline share one bin with the new ones. Set by hand."""
_EMPTY_BIN = 0.5
"""The people who are put into an empty bin, whose logarithm would be infinite."""


def baseline_bins(column: Coded, people: Floats) -> Ints:
    """For each of a column's values, with so many `people` in the baseline, one of a few bins.

    A number goes to the baseline's decile that holds the middle of its ties. So the numbers on
    either side of a very common one stay apart from it, even if the baseline has none of them.
    """
    split = len(column.numbers)
    numbers, labels = people[:split], people[split:-1]
    middles = _RANGES * (numbers.cumsum() - numbers / 2) / (numbers.sum() or 1)
    common = labels >= _RAREST_LABEL * people.sum()
    return np.concatenate(
        [
            np.minimum(middles, _RANGES - 1).astype(np.int64),
            _RANGES + 1 + common * common.cumsum(),
            [_RANGES],
        ]
    )


@dataclass(frozen=True)
class Stability:
    """`psi` is the plain index, over one more bin than `df`. `scale` is 1/n + 1/m.

    `p_value` is that of the G-test, with Williams' correction, for no change at all.
    """

    psi: float
    df: int
    scale: float
    p_value: float

    @classmethod
    def of(cls, period: Floats, baseline: Floats) -> "Stability":
        """From the people in each bin. With weights, each adds up to its effective size."""
        counts = np.array([period, baseline], dtype=np.float64)[:, period + baseline > 0]
        sizes, pooled = counts.sum(axis=1), counts.sum(axis=0)
        scale, df = float((1 / sizes).sum()), len(pooled) - 1
        if not df:
            return cls(0.0, 0, scale, 1.0)
        # Half a person of a short period may be a greater share than the bin has in all.
        filled = np.minimum(_EMPTY_BIN / sizes[:, None], counts[::-1] / sizes[::-1, None])
        own, base = np.where(counts > 0, counts / sizes[:, None], filled)
        total = sizes.sum()
        ratios = np.where(counts > 0, counts * total / np.outer(sizes, pooled), 1)
        # A bin of one or two people would swell the correction until no change could be seen.
        sparseness = (total * scale - 1) * (total * (1 / pooled.clip(min=total / 50)).sum() - 1)
        statistic = 2 * (counts * np.log(ratios)).sum() / (1 + sparseness / (6 * total * df))
        psi = float((own - base) @ np.log(own / base))
        return cls(psi, df, scale, chi_square_tail(float(statistic), df))

    @property
    def noise(self) -> float:
        """The PSI that is expected of no change."""
        return self.df * self.scale

    @property
    def net(self) -> Estimate:
        """The PSI less its `noise`. The root of a noncentral chi-square is nearly normal."""
        root = math.sqrt(self.psi / self.scale)
        ends = (max(root + side * Z95, 0) ** 2 * self.scale for side in (0, -1, 1))
        return Estimate(*(max(each - self.noise, 0.0) for each in ends))

    def by_chance(self, level: float) -> float:
        """The net PSI that no change exceeds so often, by Wilson and Hilferty's approximation."""
        if not self.df:
            return 0.0
        spread = 2 / (9 * self.df)
        return self.noise * ((1 - spread + critical_value(level) * math.sqrt(spread)) ** 3 - 1)
