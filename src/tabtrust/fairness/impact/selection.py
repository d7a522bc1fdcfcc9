"""Who counts as selected: by a decision, a cut-off, the median score, or a column of counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.condensing import Condensed
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.labels import Weights, YesNo


@dataclass(frozen=True, eq=False)
class Selection:
    """`share` is the part of each row's people who were selected. `rule` says when, in words.

    Only the `known` rows have an outcome. `label` names the class, if each has its own tables.
    Published counts may leave the outcomes of some people of unknown category `undecided`.
    The `others` are the values of a decision that count as not selected.
    """

    share: Floats
    known: Flags
    rule: str
    label: str | None = None
    median: float | None = None
    otherwise: str | None = None
    undecided: Flags | None = None
    others: tuple[str, ...] = ()

    @classmethod
    def of(cls, decision: YesNo, label: str | None = None) -> "Selection":
        """Those for whom a decision is yes."""
        return cls(
            decision.yes.astype(np.float64),
            decision.known,
            decision.meaning,
            label,
            otherwise=decision.otherwise,
            others=decision.negative,
        )

    @classmethod
    def past_median(cls, scores: Floats, name: str, weights: Weights, high: bool) -> "Selection":
        """Those strictly past the median of the whole sample, on the favourable side."""
        known = ~np.isnan(scores)
        median = _median(scores[known], weights.total[known])
        past = scores > median if high else scores < median
        rule = f"{name} is {'above' if high else 'below'} the median, {median:.12g}"
        return cls(past.astype(np.float64), known, rule, median=median)


@dataclass(frozen=True)
class Tally:
    """One group: its people, and the sums of weights and of their squares for (selected, not).

    `scores` holds the weight, the mean and the sum of squared deviations of its scores.
    """

    count: int
    selected: int
    weights: tuple[float, float]
    squares: tuple[float, float]
    scores: tuple[float, float, float] | None = None

    @classmethod
    def of(cls, own: Floats, scores: tuple[float, float, float] | None = None) -> "Tally":
        """From one cell's `sums`."""
        (yes, no), weights, squares = own.tolist()
        return cls(round(yes + no), round(yes), (*weights,), (*squares,), scores)

    @classmethod
    def by(cls, groups: Ints, size: int, selection: Selection, table: Condensed) -> list["Tally"]:
        """One for each of `size` groups."""
        weights, scores = table.weights, table.scores
        totals = sums(groups, size, selection, weights)
        moments: Sequence[tuple[float, float, float] | None] = [None] * size
        if scores is not None:
            kept = selection.known & ~np.isnan(scores)
            groups, scores, weight = groups[kept], scores[kept], weights.total[kept]
            mass = sums_by(groups, weight, size)
            means = sums_by(groups, weight * scores, size) / np.where(mass, mass, 1)
            spread = sums_by(groups, weight * (scores - means[groups]) ** 2, size)
            if table.spreads is not None:
                spread += sums_by(groups, table.spreads[kept], size)
            moments = list(zip(mass.tolist(), means.tolist(), spread.tolist(), strict=True))
        return [cls.of(totals[:, at], moments[at]) for at in range(size)]


def sums(cells: Ints, size: int, selection: Selection, weights: Weights) -> Floats:
    """Shaped (people, weight or squared weight; cell; selected or not)."""
    sides = selection.share * selection.known, (1 - selection.share) * selection.known

    def total(values: Floats) -> Floats:
        return np.stack([sums_by(cells, values * side, size) for side in sides], axis=1)

    people = total(weights.people).round()
    if not weights.sampled:
        return np.array([people] * 3)
    return np.array([people, total(weights.total), total(weights.squares)])


def _median(scores: Floats, weights: Floats) -> float:
    values, positions = np.unique(scores[weights > 0], return_inverse=True)
    if not len(values):
        return 0.0
    below = sums_by(positions, weights[weights > 0]).cumsum()
    lower, upper = np.searchsorted(below, below[-1] / 2 * (1 + np.array([-1e-12, 1e-12])))
    return float(values[lower] / 2 + values[upper] / 2)
