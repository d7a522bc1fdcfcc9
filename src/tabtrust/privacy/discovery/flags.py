"""Columns whose only common value is 0 or 1, and which may hold a few of the other.

The two values are common knowledge, so counting the rare one needs no threshold for privacy.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tabtrust.aggregates.domain import Domain
from tabtrust.arrays import Codes, Flags, Ints
from tabtrust.data.column import Column
from tabtrust.privacy.count_estimate import CountEstimate, NoisyColumn
from tabtrust.privacy.discovery.allocation import JOINT_FLAG_COUNT, ColumnBudget
from tabtrust.privacy.discovery.profiler import ColumnProfiler
from tabtrust.privacy.views import RawView

_Z_THRESHOLD = 2.4
"""Sigmas that show the rare half of 0 and 1 to exist. Noise gives that once in 120 columns."""
_AMONG_STRAYS_Z_THRESHOLD = 4.2
"""The same in a column of other numbers too, where ranges can find it later."""
_SHARP_Z = 8.0
"""With so many sigmas, its rate is known well enough to stop counting."""
_STRAY_Z_THRESHOLD, _STRAY_HINT_Z_THRESHOLD = 3.2, 1.0
"""Sigmas of other numbers that show the column to be no flag, and that call for another count."""
_SEPARATE_COUNTS = 2
"""A column with no hint of other numbers is counted so often alone, and then with the others."""
_MAX_FLAGS_PER_ALLOWED = 4
"""The joint count is paid for by at most so many columns for each flag that a row may have."""


def as_flags(
    profiler: ColumnProfiler, column: Column, estimate: CountEstimate
) -> tuple[Column, CountEstimate, bool]:
    """The column with the other half if that may exist, and whether it holds further numbers."""
    both = replace(column, low=np.arange(2.0), high=np.arange(2.0))
    common, own, budget = int(column.low[0]), profiler.column_budget, profiler.view.budget
    cells = np.append(common, np.arange(2, both.size))
    known = estimate.without(column.other).placed(cells, both.size)
    for taken, wanted in enumerate(own.flag_counts(budget), 1):
        rho = min(wanted, own.affordable(column.name, budget))
        noisy = profiler.view.histogram(both, rho, "find the ranges")
        known = CountEstimate.of(noisy).given(known)
        rare, stray = known.scores[[1 - common, both.other]]
        is_enough = rare > _SHARP_Z or (taken >= _SEPARATE_COUNTS and not own.is_favoured)
        if stray > _STRAY_Z_THRESHOLD or (is_enough and stray < _STRAY_HINT_Z_THRESHOLD):
            break
    has_strays = bool(stray > _STRAY_Z_THRESHOLD)
    if has_strays and rare < _AMONG_STRAYS_Z_THRESHOLD:
        return column, known[cells], True
    return both, known, has_strays


def with_settled_flags(
    view: RawView, column_budget: ColumnBudget, found: Sequence[NoisyColumn]
) -> list[NoisyColumn]:
    """Count the rare halves that are still in doubt, and drop those that do not show.

    A row has few rare flags, so counting all of them together costs as much as a few alone.
    """
    doubtful = [each for each in found if _is_doubtful(each)]
    if not doubtful:
        return list(found)
    rare = np.array([each.estimate.counts[:2].argmin() for each in doubtful])
    before = CountEstimate.join(
        *(each.estimate[half : half + 1] for each, half in zip(doubtful, rare, strict=True))
    )
    rows = max(float(np.median([each.estimate.counts.sum() for each in doubtful])), 1.0)
    # A Poisson number of flags passes this in about one row in a hundred, or fewer.
    mean = max(float(before.counts.sum()), 0.0) / rows
    most = min(math.ceil(mean + 2.5 * mean**0.5), len(doubtful)) or 1
    paying = min(len(doubtful), _MAX_FLAGS_PER_ALLOWED * most)
    rho = min(JOINT_FLAG_COUNT * column_budget.rho * paying, view.budget.left / 4)
    columns = [each.column for each in doubtful]
    tests = view.encode(columns, Domain([each.size for each in columns])).row_tests()
    noisy, crowded = tests.sparse_counts(partial(_are_rare, rare), most, rho, "find the ranges")
    # Flags that go together put many in one row. Such rows are left out, but their number is known.
    hidden = float(crowded.counts[0]) * (crowded.counts[0] > 2 * crowded.sigma)
    sigmas = np.full(rare.size, math.hypot(noisy.sigma, hidden / 2))
    after = CountEstimate(noisy.counts + hidden * (most + 1) / rare.size, sigmas)
    settled = {
        each.column.name: _settled(each, int(half), after[at : at + 1])
        for at, (each, half) in enumerate(zip(doubtful, rare, strict=True))
    }
    return [settled.get(each.column.name, each) for each in found]


def _is_doubtful(found: NoisyColumn) -> bool:
    column = found.column
    is_flag = column.listed and column.low.tolist() == [0, 1] and found.threshold is not None
    return is_flag and bool(found.estimate.scores[:2].min() < _SHARP_Z)


def _are_rare(rare: Ints, codes: Codes) -> Flags:
    return np.asarray(codes == rare[:, None].astype(codes.dtype))


def _settled(found: NoisyColumn, rare: int, count: CountEstimate) -> NoisyColumn:
    column = found.column
    known = count.placed(np.array([rare]), column.size).given(found.estimate)
    if known.scores[rare] > _Z_THRESHOLD:
        return replace(found, estimate=known)
    common = np.array([1.0 - rare])
    kept = np.delete(np.arange(column.size), rare)
    return replace(found, column=replace(column, low=common, high=common), estimate=known[kept])
