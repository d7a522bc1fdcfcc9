"""The ranges in which a fitted tail is drawn, and the rows that each is given."""

from typing import NamedTuple

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery.ends import End
from tabtrust.privacy.discovery.survey import Survey

_SHARES = np.array([0.65, 0.4, 0.2, 0.08, 0.025])
"""A tail is drawn in ranges that leave about these shares of it beyond them."""
_FEW_STEPS = 8
"""A tail of fewer values than this keeps its fitted counts, since each of them is looked at."""
_TILTS = np.linspace(0, 1.4, 15)
"""The logarithms of the factors that are tried on a tail's far end, against its near end."""
_AIMED_HORIZON, _REPORTED_HORIZON = 2.0, 6.0
"""The tilt makes up for the tail to so many widths of the column past the limit, and the shortfall
counts it to so many. No count sees that far, so what is drawn relies on less than what is said.
"""
_MAX_RELATIVE_STD = 0.7
"""A tail's ranges stand or fall together, so none may pass for noise on its own."""


class DrawnTail(NamedTuple):
    """The far edges of the ranges, outward, and their counts.

    Drawn so, the rows' distances from the body add up to a `shortfall` less than they should.
    """

    cuts: Floats
    estimate: CountEstimate
    shortfall: float


def drawn_tail(survey: Survey, end: End) -> DrawnTail:
    """The rows beyond the limit join the last range, and others move out a little for the mean."""
    step, exists = survey.grid.step, 1 - end.tail.empty
    is_short = end.reach < _FEW_STEPS * step
    # A sliver at the end would heap the cut rows up, unless it is one of only a few values.
    last = end.reach - 0.9 * step if is_short else 0.7 * end.reach
    cuts = end.cuts(survey, _SHARES)
    cuts = np.append(cuts[np.abs(cuts - end.edge) <= last], end.limit)
    distances = np.append(0, np.abs(cuts - end.edge))
    fitted = end.tail.counts(np.append(distances[:-1], np.inf))
    rows = (exists * fitted.counts).clip(min=1e-3)

    # Density falls across a range, so its rows lie a little short of its middle.
    places = distances[:-1] + 0.46 * np.diff(distances)
    wanted, whole = (
        exists * float(end.tail.excess(end.reach + horizon * (end.span + end.reach)).counts[0])
        for horizon in (_AIMED_HORIZON, _REPORTED_HORIZON)
    )
    options = rows * np.exp(np.outer(_TILTS[: 1 if is_short else None], places / end.reach))
    options *= rows.sum() / options.sum(axis=1, keepdims=True)
    rows = options[np.abs(options @ places - wanted).argmin()]
    sigmas = np.minimum(fitted.sigmas, _MAX_RELATIVE_STD * rows).clip(min=1e-4)
    return DrawnTail(cuts, CountEstimate(rows, sigmas), max(float(whole - rows @ places), 0.0))
