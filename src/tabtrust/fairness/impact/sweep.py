"""Selection rates and impact ratios over a range of cut-offs."""

import math
from dataclasses import replace

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.labels import YesNo
from tabtrust.fairness.impact.figures import SweepPoint
from tabtrust.fairness.impact.review import Review
from tabtrust.fairness.impact.selection import Selection

_SHARES = np.array([0.05, *np.arange(1, 10) / 10, 0.95])
"""Cut-offs are sought near the scores that so many are below."""


def swept(
    review: Review, high: bool, own: float | None
) -> tuple[tuple[SweepPoint, ...], tuple[SweepPoint, ...]]:
    """For everyone, and with any cut-off of the user's `own`: exactly, and as published."""
    scores, weights = review.table.scores, review.table.weights.total
    name = str(review.table.roles.score)
    assert scores is not None
    single = [each for each in review.groupings if len(each[0].columns) == 1]
    review = replace(review, groupings=single, strata=None, parts=None, controls=None)
    review = replace(review, table=replace(review.table, scores=None))
    exact, published = [], []
    for cutoff in sorted({*_cutoffs(scores, weights), *([] if own is None else [float(own)])}):
        made = YesNo.at_or_above(scores, name, cutoff)
        pairs = review.rates(selection := Selection.of(made if high else ~made))
        rate = float(np.average(selection.share, weights=weights * selection.known))
        exact.append(SweepPoint(cutoff, rate, tuple(each.exact for each in pairs)))
        published.append(SweepPoint(cutoff, rate, tuple(each.published for each in pairs)))
    return tuple(exact), tuple(published)


def _cutoffs(scores: Floats, weights: Floats) -> list[float]:
    """Round numbers, so that none is one person's own score, each with people on both sides."""
    order = np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]
    ascending, below = scores[order], weights[order].cumsum()
    near = np.unique(ascending[np.searchsorted(below, _SHARES * below[-1])])
    near = np.unique([*near, *ascending[ascending > near[-1]][:1]]) if len(near) < 3 else near
    if len(near) < 2:
        return []
    steps = np.diff(near)
    rooms = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
    found = (
        float(round(each, -math.floor(math.log10(room / 2))))
        for each, room in zip(near.tolist(), rooms.tolist(), strict=True)
    )
    return [each for each in found if ascending[0] < each <= ascending[-1]]
