"""A column whose only common value is 0 or 1, and which may hold a few of the other."""

from dataclasses import replace

import numpy as np

from tabtrust.data.column import Column
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery.profiler import ColumnProfiler

_Z_THRESHOLD = 2.4
"""Sigmas that show the rare half of 0 and 1 to exist. Noise gives that once in 120 columns."""
_AMONG_STRAYS_Z_THRESHOLD = 4.2
"""The same in a column of other numbers too, where ranges can find it later."""
_SHARP_Z = 8.0
"""With so many sigmas, its rate is known well enough to stop counting."""
_STRAY_Z_THRESHOLD, _STRAY_HINT_Z_THRESHOLD = 3.2, 2.0
"""Sigmas of other numbers that show the column to be no flag, and that call for another count."""


def as_flags(
    profiler: ColumnProfiler, column: Column, estimate: CountEstimate
) -> tuple[Column, CountEstimate, bool]:
    """The column with the other half if that exists, and whether it holds any further numbers.

    The two values are common knowledge, so counting the rare one needs no threshold for privacy.
    It is counted with less and less noise, until its rate is clear or its budget is gone.
    """
    both = replace(column, low=np.arange(2.0), high=np.arange(2.0))
    common = int(column.low[0])
    cells = np.append(common, np.arange(2, both.size))
    known, budget = estimate.without(column.other).placed(cells, both.size), profiler.view.budget
    for wanted in profiler.column_budget.flag_counts(budget):
        rho = min(wanted, profiler.column_budget.affordable(column.name, budget))
        noisy = profiler.view.histogram(both, rho, "find the ranges")
        known = CountEstimate.of(noisy).given(known)
        rare, stray = known.scores[[1 - common, both.other]]
        if stray > _STRAY_Z_THRESHOLD or (rare > _SHARP_Z and stray < _STRAY_HINT_Z_THRESHOLD):
            break
    has_strays = bool(stray > _STRAY_Z_THRESHOLD)
    if rare > (_AMONG_STRAYS_Z_THRESHOLD if has_strays else _Z_THRESHOLD):
        return both, known, has_strays
    return column, known[cells], has_strays
