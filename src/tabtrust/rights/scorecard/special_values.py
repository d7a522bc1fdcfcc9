"""Single values that get points of their own, because their outcomes are unlike their bin's.

An amount of exactly 7,688 or a code of 11 may mean something that its neighbours do not.
"""

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.kernels import kernel
from tabtrust.report.content import SMALLEST_CELL
from tabtrust.rights.scorecard.newton import SCALE, UNIT
from tabtrust.rights.scorecard.stable_bins import StableBins

# A value must pass this chi-squared, and its rate is shrunk by so many rows of the usual one.
# These were chosen by hand, and stored scorecards depend on them.
_CHI_SQUARED_THRESHOLD, _PRIOR_ROWS = 6.0, 1.5
_MOST_IN_A_COLUMN = 50
# A chi-squared's tail halves with about each such step.
_HALVING = 1.3
# The odds ratio at which each further point starts. A logarithm could differ between machines.
_ODDS = np.full(6 * SCALE, 1 + 1 / SCALE).cumprod()


def special_values(bins: StableBins, tallies: Ints, expected: Floats) -> tuple[Ints, Ints]:
    """Those values, in order, and the points that each adds to its bin's."""
    values, (statistics, ratios) = np.empty(len(expected), np.int64), np.empty((2, len(expected)))
    sums = tallies, expected, np.zeros((len(bins), 3))
    found = _candidates(bins.of_value, *sums, SMALLEST_CELL, UNIT, values, statistics, ratios)
    column_of = bins.index.column_of
    tried = np.bincount(column_of[1:][tallies[0, 1:] >= SMALLEST_CELL])
    kept = _beyond_chance(column_of[values[:found]], statistics[:found], tried)
    chosen = ratios[:found][kept]
    return values[:found][kept], _ODDS.searchsorted(chosen) - _ODDS.searchsorted(1 / chosen)


@kernel
def _beyond_chance(columns: Ints, statistics: Floats, tried: Ints) -> Flags:
    """Benjamini and Hochberg's rule in each column, at a false share of about one in twenty.

    Counting in steps of `_HALVING` needs no logarithm.
    """
    kept, start = np.zeros(len(columns), np.bool_), 0
    while start < len(columns):
        stop = np.searchsorted(columns, columns[start], side="right")
        ranked, least = np.sort(statistics[start:stop])[::-1], np.inf
        for rank in range(min(len(ranked), _MOST_IN_A_COLUMN)):
            bar, rivals = _CHI_SQUARED_THRESHOLD, tried[columns[start]] // (rank + 1)
            while rivals > 4:
                bar, rivals = bar + _HALVING, rivals // 2
            if ranked[rank] > bar:
                least = ranked[rank]
        kept[start:stop], start = statistics[start:stop] >= least, stop
    return kept


@kernel
def _candidates(
    bin_of: Ints,
    tallies: Ints,
    expected: Floats,
    totals: Floats,
    fewest: int,
    unit: int,
    values: Ints,
    statistics: Floats,
    ratios: Floats,
) -> int:
    for value in range(len(bin_of)):
        totals[bin_of[value], 0] += tallies[1, value]
        totals[bin_of[value], 1] += tallies[2, value]
        totals[bin_of[value], 2] += expected[value] / unit
    found = 0
    for value in range(len(bin_of)):
        bin_id, rows, yes = bin_of[value], tallies[1, value], tallies[2, value]
        all_rows, all_yes, all_due = totals[bin_id, 0], totals[bin_id, 1], totals[bin_id, 2]
        if tallies[0, value] < fewest or rows == all_rows:
            continue
        # What the whole bin has over its expectation is already in the bin's points.
        due = expected[value] / unit
        pro = (due + 0.01) * (all_yes + 0.5) * (all_rows - all_due + 0.5)
        con = (rows - due + 0.01) * (all_rows - all_yes + 0.5) * (all_due + 0.5)
        usual = pro / (pro + con)
        gap = yes / rows - usual
        # The wider of two variances, or one chance event where few are expected would pass.
        spread = max(usual * (1 - usual), (usual + gap / 2) * (1 - usual - gap / 2))
        if rows * gap * gap > _CHI_SQUARED_THRESHOLD * spread:
            values[found], statistics[found] = value, rows * gap * gap / spread
            shrunk = (yes + _PRIOR_ROWS * usual) / (rows - yes + _PRIOR_ROWS * (1 - usual))
            ratios[found] = shrunk * con / pro
            found += 1
    return found
