"""Whether the mean, the spread, the shape and the ends of a column's numbers are kept."""

import math
from collections.abc import Iterator

import numpy as np

from tabtrust.evaluation.diagnostics.columns import ComparedColumn
from tabtrust.evaluation.diagnostics.problems import Limits, Problem, ProblemKind
from tabtrust.evaluation.diagnostics.summaries import Summary
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.parsing.notation import spelt

# All limits are set by hand. A gap of 0.2 standard deviations is Cohen's small effect.
_MEAN_GAP = Limits(0.1, 0.2)
"""In real standard deviations."""
_MEAN_FACTOR = Limits(1.15, 4 / 3)
"""For amounts that are never negative, whose spread may be many times their mean."""
_LEAST_NOT_ZERO = 0.02
"""A factor alone misleads only if this share of all rows of either table is above 0."""
_SPREAD_FACTOR = Limits(1.25, 1.5)
_CUMULATIVE_GAP = Limits(0.1, 0.2)
_LOST_TAIL = Limits(0.005, 0.015)
"""The share of the rows that is gone from one end."""
_DISTINCT_END, _LOST_OF_ANY_END = 0.2, 0.03
"""A thin end misleads if its middle differs by this share from the numbers that are kept, as a
death within the year does from a later one. Any other end must hold the second share of rows."""
_SPARSE = 0.2
"""A column that is filled in fewer rows than this share is judged as if it had that many."""
_KEPT_OF_END = 0.25
"""An end is lost if the release has no more than this part of its share."""
_SHORTEST_END = 0.05
"""In standard deviations, from the middle of a lost tail to the numbers that are kept."""
_ENDS_TRIED = 20
"""About how many independent places an end could be cut at."""


def check(column: ComparedColumn, summary: Summary, is_asked_for: bool) -> Iterator[Problem]:
    """The worst problem of the distribution, and any lost tail. Flags are judged as shares."""
    if column.has_amounts and len(column.real_numbers) > 2:
        found = [*_mean(column, summary, is_asked_for)]
        found += _spread(column) if column.is_scale or not column.has_few_numbers else ()
        found += _shape(column)
        yield from sorted(found, key=lambda each: not each.misleads)[:1]
        if not column.has_few_numbers and not any(each.misleads for each in found):
            yield from _lost_tails(column)


def _mean(column: ComparedColumn, summary: Summary, is_asked_for: bool) -> Iterator[Problem]:
    real, synthetic = column.moments
    gap = synthetic.mean - real.mean
    if not column.chance.means_differ(gap, (real.spread, synthetic.spread), column.filled):
        return
    size, factor = abs(gap) / (real.spread or math.inf), 1.0
    if real.lowest[0] >= 0 and not column.coded.dates:
        less, more = sorted([real.mean, synthetic.mean])
        factor = more / less if less > 0 else math.inf
    if size >= _MEAN_GAP.warning or factor >= _MEAN_FACTOR.warning:
        above_zero = column.of_numbers[:, column.numbers > 0].sum(axis=1).max()
        matters = is_asked_for or bool(above_zero >= _LEAST_NOT_ZERO)
        misleads = size >= _MEAN_GAP.misleading or (matters and factor >= _MEAN_FACTOR.misleading)
        yield Problem(
            ProblemKind.MEAN, column.names, misleads, summary.real.mean, summary.synthetic.mean
        )


def _spread(column: ComparedColumn) -> Iterator[Problem]:
    values, shares = column.winsorised, column.of_numbers / np.array(column.filled)[:, None]
    squares = (values - (shares * values).sum(axis=1, keepdims=True)) ** 2
    variances = (shares * squares).sum(axis=1)
    errors = np.sqrt((shares * (squares - variances[:, None]) ** 2).sum(axis=1))
    real, synthetic = variances.tolist()
    if not real or not column.chance.means_differ(synthetic - real, (*errors,), column.filled):
        return
    ratio = math.sqrt(synthetic / real)
    if (factor := max(ratio, 1 / ratio) if ratio else math.inf) >= _SPREAD_FACTOR.warning:
        misleads = factor >= _SPREAD_FACTOR.misleading
        yield Problem(ProblemKind.SPREAD, column.names, misleads, 1.0, round(ratio, 1))


def _shape(column: ComparedColumn) -> Iterator[Problem]:
    """The gap must hold across a small step, or a spike that moved by a hair would count."""
    real, synthetic = (column.of_numbers / np.array(column.filled)[:, None]).cumsum(axis=1)
    values = column.winsorised
    step = 0 if column.has_few_numbers else _SHORTEST_END * _winsorised_sd(column)
    later = np.searchsorted(values, values + step, side="right") - 1
    gap = float(max((real - synthetic[later]).max(), (synthetic - real[later]).max()))
    if gap >= max(_CUMULATIVE_GAP.warning, column.chance.largest_gap(column.filled)):
        misleads = gap >= _CUMULATIVE_GAP.misleading
        yield Problem(ProblemKind.DISTRIBUTION, column.names, misleads, 0.0, round(gap, 2))


def _lost_tails(column: ComparedColumn) -> Iterator[Problem]:
    chance, filled = column.chance, column.filled
    cumulative = column.of_numbers[REAL].cumsum() / filled[REAL]
    low, high = column.numbers[np.searchsorted(cumulative, [0.01, 0.99])]
    shortest = _SHORTEST_END * min(column.moments[REAL].spread, high / 2 - low / 2)
    for way, word in ((1, "below"), (-1, "above")):
        real, synthetic = (column.of_numbers[:, ::way] / np.array(filled)[:, None]).cumsum(axis=1)
        numbers = column.numbers[::way]
        lost = np.where(synthetic <= _KEPT_OF_END * real, real - synthetic, 0)[:-1]
        if lost[at := int(lost.argmax())] < _LOST_TAIL.warning:
            continue
        middle = numbers[np.searchsorted(real, real[at] / 2)]
        shares = real[at] * filled[REAL], synthetic[at] * filled[RELEASED]
        # Rows that lack a number are another problem, so both shares are of as many numbers.
        due = real[at] * min(filled), synthetic[at] * min(filled)
        if abs(numbers[at + 1] - middle) < shortest or not chance.shares_differ(*due, _ENDS_TRIED):
            continue
        level = real[at] + 1e-9 if way > 0 else 1 - real[at] - 1e-9
        (cut,) = column.quantiles(REAL, np.array([level]))
        detail = "at one end" if cut is None else f"{word} about {spelt(cut, column.coded.dates)}"
        size = max(abs(middle), abs(numbers[at + 1]))
        is_distinct = abs(numbers[at + 1] - middle) >= _DISTINCT_END * size
        least = _LOST_TAIL.misleading if is_distinct or column.coded.dates else _LOST_OF_ANY_END
        misleads = bool(lost[at] * max(filled[REAL], _SPARSE) >= least)
        yield Problem(
            ProblemKind.LOST_TAIL, column.names, misleads, *chance.both_rounded(*shares), detail
        )


def _winsorised_sd(column: ComparedColumn) -> float:
    shares = column.of_numbers[REAL] / column.filled[REAL]
    mean = (shares * column.winsorised).sum()
    return math.sqrt((shares * (column.winsorised - mean) ** 2).sum())
