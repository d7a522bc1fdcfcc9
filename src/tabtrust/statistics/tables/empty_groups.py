"""Leaving out the groups "other" and "missing" of declared columns, where they seem empty.

Each further group adds noise to every table that shares the column: for a column of two values, up
to a third. So where that matters, a small part of the budget first asks whether they hold rows.
"""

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
_LEAST_GAIN = 1.05
"""The check is made if the groups would multiply the noise by more than this."""
_PRESENT_Z_THRESHOLD = 2.3
"""Sigmas at which a group is kept. Noise gives that once in 90."""
_MAX_MISSED_SHARE = 0.02
"""The check is not made if it could overlook more than this share of the rows."""


def is_worth_checking(plan: ResidualPlan, declared: Sequence[bool]) -> bool:
    """`declared` says which axes have both groups and at least two declared values."""
    sizes = [size - 2 * own for size, own in zip(plan.sizes, declared, strict=True)]
    return plan.mean_noise() > _LEAST_GAIN * ResidualPlan(sizes, plan.tables).mean_noise()


def without_empty_groups(
    view: RawView,
    axes: Sequence[TableAxis],
    tables: Sequence[tuple[int, ...]],
    rows: float,
    rho: float,
) -> tuple[list[TableAxis], float]:
    """The axes, and about how many rows a group that was left out could have held unnoticed."""
    declared = [each.is_declared and each.size > 3 for each in axes]
    missed = (_PRESENT_Z_THRESHOLD + 2) * view.budget.sigma_for(rho)
    plan = ResidualPlan([each.size for each in axes], tables)
    if missed > _MAX_MISSED_SHARE * rows or not is_worth_checking(plan, declared):
        return list(axes), 0.0
    asked = [each for each, own in zip(axes, declared, strict=True) if own]

    def of_rows(codes: dict[str, Floats], rows: int) -> tuple[Ints, Floats]:
        strays = [codes[each.name] == each.size - back for each in asked for back in (2, 1)]
        return np.zeros(rows, dtype=np.int64), np.array(strays, dtype=np.float64)

    readers = {each.name: partial(_codes, each) for each in asked}
    query = ResidualQuery((), readers, of_rows, terms=2 * len(asked))
    noisy = view.residuals(query, {(): rho}, "look for undeclared values")[()]
    present = (noisy.counts > _PRESENT_Z_THRESHOLD * noisy.sigma).reshape(-1, 2)
    narrowed = {
        each.name: each.keeping(np.append(np.ones(each.size - 2, dtype=bool), own))
        for each, own in zip(asked, present, strict=True)
    }
    return [narrowed.get(each.name, each) for each in axes], missed * (not present.all())


def _codes(axis: TableAxis, texts: pl.Series) -> Floats:
    return axis.encode(texts).astype(np.float64)
