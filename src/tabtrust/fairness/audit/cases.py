"""The audited rows in one fixed order, so that the order they came in changes nothing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.labels import Weights
from tabtrust.fairness.audit.pooled_curve import pooled_curve


@dataclass(frozen=True, eq=False)
class Cases:
    """The usable `rows` of the input, by rising score. Without one, the decision is the score.

    Points that fall as the outcome gets likelier are negated, and their `sign` is -1.
    """

    rows: Ints
    label: Flags
    score: Floats
    decision: Flags | None
    weights: Weights
    has_score: bool
    sign: int = 1

    @classmethod
    def of(
        cls,
        usable: Flags,
        label: Flags,
        score: Floats | None,
        decision: Flags | None,
        weights: Weights,
    ) -> "Cases":
        """At least one of `score` and `decision` is given."""
        rows = np.flatnonzero(usable)
        kinds = label.view(np.uint8) if decision is None else label + decision * np.uint8(2)
        rows = rows.take(
            _order(None if score is None else score.take(rows), kinds.take(rows), weights, rows)
        )
        kinds = kinds.take(rows)
        made = None if decision is None else kinds > 1
        values = (kinds > 1).astype(np.float64) if score is None else score.take(rows)
        return cls(rows, (kinds & 1).view(bool), values, made, weights[rows], score is not None)

    @cached_property
    def is_probability(self) -> bool:
        """Whether the score can be read as the chance of the outcome."""
        return self.has_score and bool(
            self.sign > 0 and self.score.min() >= 0 and self.score.max() <= 1
        )

    @cached_property
    def usual(self) -> Floats:
        """The rate of the outcome among everyone with each row's score. It is never 0 or 1."""
        return pooled_curve(self.score, self.label.astype(np.float64), self.weights, prior=1)

    @cached_property
    def residual(self) -> Floats:
        """The outcome less the score."""
        return self.label - self.score


def _order(scores: Floats | None, kinds: Ints, weights: Weights, rows: Ints) -> Ints:
    if weights.sampled or weights.people.max() > 1:
        keys = weights.people[rows], weights.total[rows], kinds
        return np.lexsort(keys if scores is None else (*keys, scores))
    if scores is None:
        return np.argsort(kinds, kind="stable")
    # Two quick sorts in place of that slow one. The second is of rows that are nearly in order.
    order = scores.argsort()
    rises = np.append(False, np.diff(scores.take(order)) > 0)
    if rises[1:].all():
        return order
    blocks = rises.cumsum() * 4 + kinds[order]
    narrow = blocks.astype(np.uint16) if blocks[-1] < 2**16 - 4 else blocks
    return order.take(np.argsort(narrow, kind="stable"))
