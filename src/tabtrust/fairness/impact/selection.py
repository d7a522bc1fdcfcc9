"""Who counts as selected: by a decision, a cut-off, the median score, or a column of counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.labels import Weights, YesNo

Outcomes = tuple[tuple[Floats, ...], tuple[int, ...], tuple[int, ...]]
"""Each row's share in each outcome; then which of these count as selected, and which as not."""


@dataclass(frozen=True, eq=False)
class Selection:
    """`share` is the part of each row's people who were selected. `rule` says when, in words.

    Only the `known` rows have an outcome. `label` names the class, if each has its own tables.
    Published counts may leave the outcomes of some people of unknown category `undecided`.
    The `others` are the values of a decision that count as not selected. A `stage` of a funnel is
    counted from `joint` outcomes. With a median for each part, each has its own of the `rules`.
    """

    share: Floats
    known: Flags
    rule: str
    label: str | None = None
    median: float | None = None
    otherwise: str | None = None
    undecided: Flags | None = None
    others: tuple[str, ...] = ()
    stage: str | None = None
    joint: Outcomes | None = None
    rules: tuple[str, ...] = ()

    @property
    def outcomes(self) -> Outcomes:
        """Those that are counted."""
        return self.joint or ((self.share * self.known, (1 - self.share) * self.known), (0,), (1,))

    def take(self, rows: Ints) -> "Selection":
        """Some rows of a single decision."""
        return replace(self, share=self.share[rows], known=self.known[rows])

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

    @classmethod
    def past_own_median(
        cls, scores: Floats, name: str, weights: Weights, high: bool, parts: Sequence[Ints]
    ) -> "Selection":
        """Those past the median of their own part. The `parts` list their rows."""
        share, rules = np.zeros(len(scores)), []
        for rows in parts:
            own = cls.past_median(scores[rows], name, weights[rows], high)
            share[rows] = own.share
            rules.append(own.rule)
        return cls(share, ~np.isnan(scores), "", rules=tuple(rules))


def _median(scores: Floats, weights: Floats) -> float:
    values, positions = np.unique(scores[weights > 0], return_inverse=True)
    if not len(values):
        return 0.0
    below = sums_by(positions, weights[weights > 0]).cumsum()
    lower, upper = np.searchsorted(below, below[-1] / 2 * (1 + np.array([-1e-12, 1e-12])))
    return float(values[lower] / 2 + values[upper] / 2)
