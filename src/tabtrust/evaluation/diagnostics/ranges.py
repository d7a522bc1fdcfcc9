"""Synthetic numbers outside the range of the real ones."""

from collections.abc import Iterable, Iterator

import numpy as np

from tabtrust.arrays import Flags, Floats
from tabtrust.evaluation.diagnostics.columns import ComparedColumn
from tabtrust.evaluation.diagnostics.problems import Limits, Problem, ProblemKind
from tabtrust.evaluation.moments import Moments
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.parsing.notation import spelt

# These were set by hand, and then tried on halves of real tables.
_TAIL_ROWS = 20
"""The real numbers at one end to which a Pareto tail is fitted."""
_TAIL_LEVEL = 0.01
"""Numbers that such a tail gives with more than this chance are not wild."""
FEWEST_WILD, _WILD_WIDTHS, _WILD_SPREAD = 5, 20, 3
"""Real tables hold stray numbers too. So fewer wild rows mislead only if one lies so many widths of
the range beyond it, or if they multiply the standard deviation by the last figure."""
_STRAY_FACTOR = 100
"""One code for "unknown" lies this much further out in a narrow column than in a wide one."""
_MARGINS = (0.25, Limits(0.0005, 0.002)), (0.1, Limits(0.005, 0.02)), (0.0, Limits(0.02, 0.1))
"""For each distance beyond the real range, in its widths, the shares of rows that may lie there."""
_NEGATIVE = Limits(0.0, 0.002)
"""The share of negative numbers in a column that has none."""


def stray_reach(real: Iterable[Moments]) -> float:
    """How many widths of a range a few rows may lie beyond it, going by the table's own strays.

    A table with a code such as 999999 in one column is likely to have a few in others.
    """
    furthest = 0.0
    for each in real:
        for own, other in ((each.highest, each.lowest), (-each.lowest, -each.highest)):
            widths = own[1:] / 2 - other[:1] / 2
            # Among a few rows, one is often far from the others.
            if each.rows > 2 * len(own) and (widths > 0).any():
                gaps = -np.diff(own / 2)[widths > 0] / widths[widths > 0]
                furthest = max(furthest, float(gaps.max()))
    return _STRAY_FACTOR * furthest if furthest >= _WILD_WIDTHS else 0.0


def check(column: ComparedColumn, strays: float) -> Iterator[Problem]:
    """At most one problem: the worst. `strays` is the real table's `stray_reach`."""
    if column.has_amounts:
        found = [*_wild(column, strays), *_outside(column)]
        yield from sorted(found, key=lambda each: not each.misleads)[:1]


def _wild(column: ComparedColumn, strays: float) -> Iterator[Problem]:
    """Further outside the real range than it is wide, and than its tail explains."""
    real, synthetic = column.moments
    width = real.highest[0] - real.lowest[0]
    cumulative = column.of_numbers[REAL].cumsum()
    median = column.numbers[np.searchsorted(cumulative, cumulative[-1] / 2)]
    cluster = column.tables.cluster_size
    for sign, own, theirs in (
        (1, real.highest, synthetic.highest),
        (-1, real.lowest, synthetic.lowest),
    ):
        own, theirs = sign * (own - median), sign * (theirs - median)
        wild, scale = theirs[theirs > own[0] + width], synthetic.rows / real.rows
        if not wild.size or (chance := _tail_chance(own, wild, scale, cluster)) > _TAIL_LEVEL:
            continue
        is_gross = wild[0] > own[0] + _WILD_WIDTHS * width or (
            synthetic.spread > _WILD_SPREAD * real.spread and chance < _TAIL_LEVEL / 10
        )
        misleads = len(wild) >= FEWEST_WILD * cluster * max(scale, 1) or (
            is_gross and wild[0] > own[0] + strays * width
        )
        # Every digit might be that of somebody in the holdout.
        furthest = median + sign * wild[0]
        furthest = round(furthest) if column.coded.dates else float(f"{furthest:.2g}")
        detail = f"{'up' if sign > 0 else 'down'} to about {spelt(furthest, column.coded.dates)}"
        yield Problem(ProblemKind.WILD, column.names, bool(misleads), detail=detail)


def _tail_chance(real: Floats, wild: Floats, scale: float, cluster: float) -> float:
    """A bound on the chance that a table `scale` times as long has numbers as far out as `wild`.

    Both are distances from the median, descending. The tail's index is Hill's (1975), and its
    uncertainty is integrated out, so a short or ragged tail allows much.
    """
    if real[0] <= 0:
        return 0.0
    logs = np.log(real[real > 0][: _TAIL_ROWS + 1])
    rows, spacings = len(logs) - 1, float((logs - logs[-1]).sum())
    if not spacings:
        # Many rows at one end show a limit, and one or two show nothing.
        return (scale / (1 + scale)) ** (len(wild) / cluster) if rows < 2 else 0.0
    due = scale * (rows + 1) * (1 + (np.log(wild) - logs[-1]) / spacings) ** -rows
    ranks = np.ceil(np.arange(1, len(wild) + 1) / cluster)
    # An error in the index moves all the wild numbers together, so many are no surer than a few.
    return float(np.min(due / ranks**2))


def _outside(column: ComparedColumn) -> Iterator[Problem]:
    real, numbers, chance = column.moments[REAL], column.numbers, column.chance
    low, high = real.lowest[0], real.highest[0]
    beyond = np.maximum(numbers / 2 - high / 2, low / 2 - numbers / 2) / (high / 2 - low / 2 or 1)

    def judged(counted: Flags, limits: Limits, told: Flags, detail: str) -> Iterator[Problem]:
        share, whole = (float(column.of_numbers[RELEASED, at].sum()) for at in (counted, told))
        among = share / column.filled[RELEASED]
        if among >= limits.warning and chance.is_excess(0, share):
            misleads, whole = among >= limits.misleading, chance.rounded(whole)
            yield Problem(ProblemKind.OUT_OF_RANGE, column.names, misleads, 0.0, whole, detail)

    if low >= 0 and not column.coded.dates:
        yield from judged(numbers < 0, _NEGATIVE, numbers < 0, "below 0")
    for margin, limits in _MARGINS:
        yield from judged(beyond > margin, limits, beyond > 0, "outside the real range")
