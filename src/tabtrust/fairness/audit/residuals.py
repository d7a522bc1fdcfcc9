"""What the search asks of a score's errors, whatever the score predicts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import numpy as np

from tabtrust.aggregates.proportions import Z95, Estimate, normal_tail
from tabtrust.arrays import Codes, Flags, Floats
from tabtrust.data.labels import Weights
from tabtrust.fairness.audit.conditions import ColumnConditions
from tabtrust.fairness.audit.scan import Rule
from tabtrust.kernels import kernel

_MAX_ADJUSTED_MARGIN, _MAX_ADJUSTED_CUTOFF = 8, 30
"""In standard errors: selection does not bias a gap so far out, and the tails nearly underflow."""
_LIKELIHOOD_GRID_POINTS = 400
_BISECTIONS = 20
"""They find a root to a millionth of its bracket."""


class Residuals(ABC):
    """Each case's `outcome` and what was `expected`, with the `axes` that rules are made of."""

    outcome: Floats | Flags
    expected: Floats
    weights: Weights
    axes: Sequence[ColumnConditions]
    both_sides = True
    """If not, only outcomes below what was expected are sought."""

    def rows(self, rule: Rule) -> Flags:
        """The cases that the rule holds for."""
        inside = np.ones(len(self.expected), dtype=bool)
        for at, condition in rule:
            _narrow(inside, self.axes[at].codes, *self.axes[at].spans[condition])
        return inside

    def people(self, rows: Flags) -> int:
        """How many there are."""
        return round(float(self.weights.people[rows].sum()))

    def means(self, rows: Flags) -> tuple[float, float]:
        """Of the outcome and of what was expected."""
        weights = self.weights.total[rows]
        observed, predicted = (
            float(np.average(each[rows], weights=weights)) for each in (self.outcome, self.expected)
        )
        return observed, predicted

    @abstractmethod
    def scanned(self) -> Sequence[tuple[Floats, Floats, float]]:
        """For each way to rank the rules: residuals, their variances, and a typical step."""

    @abstractmethod
    def surprisal(self, rule: Rule) -> float:
        """Minus the logarithm of the chance of so large a gap, on either side."""

    @abstractmethod
    def side(self, rule: Rule) -> float:
        """Positive if the rule's outcomes are above what was expected, and negative if below."""

    @abstractmethod
    def stands_out(self, rule: Rule, wider: Rule, tail: float) -> bool:
        """Whether the rule's gap is larger than in the rest of a `wider` one, beyond chance."""

    @abstractmethod
    def adjusted_gap(self, rule: Rule, threshold: float) -> Estimate:
        """The gap and a 95% interval, given that it was reported only for passing a `threshold`."""

    @abstractmethod
    def corrected(self, rows: Flags) -> Self:
        """The residuals that are left once the score is refitted in the `rows`."""


def after_selection(gap: float, error: float, needed: float) -> Estimate:
    """A gap that was reported as its surprisal passed a threshold: the share `needed` of it.

    The estimate maximises the conditional likelihood (Ghosh, Zou and Wright 2008).
    """
    z = abs(gap) / error
    cutoff = z * math.sqrt(min(needed, 0.999))

    def passing(mean: float, level: float) -> float:
        return normal_tail(level - mean) + normal_tail(level + mean)

    def beyond(share: float, mean: float) -> float:
        return normal_tail(z - mean) / passing(mean, cutoff) - share

    if z - cutoff > _MAX_ADJUSTED_MARGIN or cutoff > _MAX_ADJUSTED_CUTOFF:
        best, ends = z, [z - Z95, z + Z95]
    else:
        means = np.linspace(0, z, _LIKELIHOOD_GRID_POINTS).tolist()
        best = max(means, key=lambda mean: -((z - mean) ** 2) / 2 - math.log(passing(mean, cutoff)))
        ends = [root(partial(beyond, share), z) for share in (0.025, 0.975)]
    low, high = sorted(math.copysign(each * error, gap) for each in ends)
    value = math.copysign(best * error, gap)
    return Estimate(value, min(low, value), max(high, value))


def root(rising: Callable[[float], float], guess: float) -> float:
    """Where a rising function crosses zero, at or above 0."""
    low, high = 0.0, min(guess, 1.0)
    if rising(low) >= 0:
        return low
    while rising(high) < 0 and high < 1e12:
        low, high = high, 2 * high
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < 0 else (low, middle)
    return high


@kernel
def _narrow(inside: Flags, codes: Codes, start: int, stop: int) -> None:
    for row in range(codes.size):
        inside[row] &= np.uint16(codes[row] - start) < np.uint16(stop - start)
