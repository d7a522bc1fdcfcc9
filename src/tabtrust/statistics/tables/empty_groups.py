"""Leaving out the groups "other" and "missing" where they seem empty.

Each further group adds noise to every table that shares the column: for a column of two values, up
to a third. So where that matters, a small part of the budget first asks whether they hold rows.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints
from tabtrust.privacy.residuals import ResidualQuery
from tabtrust.privacy.views import RawView
from tabtrust.statistics.tables.axes import TableAxis
from tabtrust.statistics.tables.planner import ResidualPlan

CHECK_SHARE = 0.04
"""Of the tables' budget. It adds 2% to the noise."""
_LEAST_GAIN = 1.1
"""The check is made if the groups would multiply the noise by more than this."""
_PRESENT_Z_THRESHOLD = 2.3
"""Sigmas at which a group is kept. Noise gives that once in 90."""
_MAX_MISSED_SHARE = 0.02
"""The check is not made if it could overlook more than this share of the rows."""


def without_empty_groups(
    view: RawView,
    axes: Sequence[TableAxis],
    tables: Sequence[tuple[int, ...]],
    rows: float,
    rho: float,
) -> list[TableAxis]:
    """For a table of about so many `rows`. The `rho` is spent only if that pays."""
    asked = [each for each in axes if each.size > 3]
    whole = ResidualPlan([each.size for each in axes], tables)
    narrow = ResidualPlan([each.size - 2 * (each in asked) for each in axes], tables)
    missed = (_PRESENT_Z_THRESHOLD + 2) * view.budget.sigma_for(rho)
    if missed > _MAX_MISSED_SHARE * rows or whole.mean_noise() < _LEAST_GAIN * narrow.mean_noise():
        return list(axes)

    def of_rows(codes: dict[str, Floats], rows: int) -> tuple[Ints, Floats]:
        strays = [codes[each.name] == each.size - back for each in asked for back in (2, 1)]
        return np.zeros(rows, dtype=np.int64), np.array(strays, dtype=np.float64)

    readers = {each.name: partial(_codes, each) for each in asked}
    query = ResidualQuery((), readers, of_rows, terms=2 * len(asked))
    noisy = view.residuals(query, {(): rho}, "look for other and missing values")[()]
    narrowed = {}
    for axis, counts in zip(asked, noisy.counts.reshape(-1, 2), strict=True):
        present = counts > _PRESENT_Z_THRESHOLD * noisy.sigma
        strays = 0.0 if present.all() else math.hypot(*counts[~present].clip(min=0), noisy.sigma)
        narrowed[axis.name] = axis.keeping(np.append([True] * (axis.size - 2), present), strays)
    return [narrowed.get(each.name, each) for each in axes]


def spread_error(plan: ResidualPlan, table: tuple[int, ...], strays: Sequence[float]) -> float:
    """The root mean square of what each axis's `strays` add to a cell, if they are all alike."""
    return math.hypot(*(strays[at] / math.sqrt(plan.sizes[at] * plan.cells(table)) for at in table))


def _codes(axis: TableAxis, texts: pl.Series) -> Floats:
    return axis.encode(texts).astype(np.float64)
