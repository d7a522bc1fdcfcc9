"""The test of calibration in one subgroup, and the estimate of its gap."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tabtrust.aggregates.keys import renumber
from tabtrust.aggregates.proportions import Estimate, critical_value, normal_tail
from tabtrust.arrays import Codes, Flags, Floats, Ints, expit
from tabtrust.fairness.audit.cases import Cases
from tabtrust.fairness.audit.conditions import ColumnConditions
from tabtrust.fairness.audit.scan import Rule
from tabtrust.kernels import kernel

_PEOPLE, _WEIGHT, _SQUARES, _PREDICTED, _OBSERVED, _SQUARED_GAP, _SQUARED_ERROR = range(7)

# These are heuristics. benchmarks/subgroups.py measures the false alarms and gaps that result.
_STRATA_PER_LOG_ODDS, _STRATA_PER_DOUBLING = 4, 2
"""How finely rows are stratified by score and by weight. Coarser strata give a cautious test."""
_MAX_ADJUSTED_MARGIN, _MAX_ADJUSTED_CUTOFF = 8, 30
"""In standard errors: selection does not bias a gap so far out, and the tails nearly underflow."""
_LIKELIHOOD_GRID_POINTS = 400
_BISECTIONS = 20
"""They find a root to a millionth of its bracket."""


@dataclass(frozen=True, eq=False)
class SubgroupSums:
    """A rule's rows, as sums for each stratum. Rows of a stratum have like scores and weights."""

    strata: Floats
    sampled: bool

    def __sub__(self, inner: "SubgroupSums") -> "SubgroupSums":
        return SubgroupSums(
            (self.strata - inner.strata) * (self.strata[:, :1] > inner.strata[:, :1]), self.sampled
        )

    @cached_property
    def _total(self) -> list[float]:
        totals: list[float] = self.strata.sum(axis=0).tolist()
        return totals

    @property
    def count(self) -> int:
        """The number of people."""
        return round(self._total[_PEOPLE])

    @property
    def gap(self) -> float:
        """The mean outcome less the mean score."""
        return (self._total[_OBSERVED] - self._total[_PREDICTED]) / self._total[_WEIGHT]

    @property
    def error(self) -> float:
        """The `gap`'s standard error: from the residuals, but no less than the scores imply."""
        return math.sqrt(max(self._empirical_variance, self._null_variance)) / self._total[_WEIGHT]

    @cached_property
    def surprisal(self) -> float:
        """Minus the logarithm of the chance of so large a gap, on either side.

        The saddlepoint tail holds for rare outcomes and small groups, where the normal one is far
        too thin. Treating a stratum's rows as alike can only thicken it.
        """
        trials, step, chance = self._binomials
        excess = self.gap * self._total[_WEIGHT]
        if excess < 0:
            chance, excess = 1 - chance, -excess
        if self.sampled:
            # Weights that depend on the outcome vary more than the scores let on.
            excess *= min(math.sqrt(self._null_variance / max(self._empirical_variance, 1e-300)), 1)
        # The continuity correction is half a person.
        excess -= float(step.min()) / 2
        if excess <= 0:
            return 0.0
        goal, logit = float((trials * step) @ chance) + excess, np.log(chance / (1 - chance))
        tilt = _root(
            lambda tilt: float((trials * step) @ expit(logit + tilt * step)) - goal,
            excess / self._null_variance,
        )
        tilted = expit(logit + tilt * step)
        exponent = tilt * goal - trials @ (np.logaddexp(0, logit + tilt * step) + np.log1p(-chance))
        width = tilt * math.sqrt((trials * step**2) @ (tilted * (1 - tilted)))
        # Bahadur and Rao's factor, which can never lift the chance above Chernoff's bound.
        return max(float(exponent) + math.log(max(width * math.sqrt(2 * math.pi), 1) / 2), 0.0)

    def differs_from(self, other: "SubgroupSums", tail: float) -> bool:
        """Whether this gap lies further out than the other's, beyond chance."""
        if not other.count:
            return False
        further = (self.gap - other.gap) * math.copysign(1, self.gap)
        return further > critical_value(tail / 2) * math.hypot(self.error, other.error)

    def adjusted_gap(self, threshold: float) -> Estimate:
        """The gap and a 95% interval, given that it was reported only for passing a `threshold`.

        The estimate maximises the conditional likelihood (Ghosh, Zou and Wright 2008).
        """
        z = abs(self.gap) / self.error
        cutoff = z * math.sqrt(min(threshold / self.surprisal, 0.999))

        def passing(mean: float, level: float) -> float:
            return normal_tail(level - mean) + normal_tail(level + mean)

        def beyond(share: float, mean: float) -> float:
            return normal_tail(z - mean) / passing(mean, cutoff) - share

        if z - cutoff > _MAX_ADJUSTED_MARGIN or cutoff > _MAX_ADJUSTED_CUTOFF:
            best, ends = z, [z - critical_value(0.025), z + critical_value(0.025)]
        else:
            means = np.linspace(0, z, _LIKELIHOOD_GRID_POINTS).tolist()
            best = max(
                means, key=lambda mean: -((z - mean) ** 2) / 2 - math.log(passing(mean, cutoff))
            )
            ends = [_root(partial(beyond, share), z) for share in (0.025, 0.975)]
        low, high = sorted(math.copysign(each * self.error, self.gap) for each in ends)
        value = math.copysign(best * self.error, self.gap)
        return Estimate(value, max(min(low, value), -1), min(max(high, value), 1))

    @cached_property
    def _binomials(self) -> tuple[Floats, Floats, Floats]:
        """Each stratum as trials of one weight and chance, with the same mean and variance."""
        strata = self.strata[(self.strata[:, _PEOPLE] > 0.5) & (self.strata[:, _SQUARES] > 0)]
        step = strata[:, _SQUARES] / strata[:, _WEIGHT]
        chance = (strata[:, _PREDICTED] / strata[:, _WEIGHT]).clip(1e-15, 1 - 1e-15)
        return strata[:, _WEIGHT] / step, step, chance

    @cached_property
    def _null_variance(self) -> float:
        trials, step, chance = self._binomials
        return float((trials * step**2) @ (chance * (1 - chance)))

    @property
    def _empirical_variance(self) -> float:
        total = self._total
        return (
            total[_SQUARED_ERROR]
            - 2 * self.gap * total[_SQUARED_GAP]
            + self.gap**2 * total[_SQUARES]
        )


class Residuals:
    """Gives any rule's `SubgroupSums` under one set of `chances`."""

    def __init__(self, cases: Cases, chances: Floats, axes: Sequence[ColumnConditions]):
        self._cases, self._chances, self._axes = cases, chances, axes
        weights = cases.weights
        keys = np.rint(_STRATA_PER_LOG_ODDS * np.log(chances / (1 - chances))).astype(np.int64)
        if weights.sampled:
            by_weight = np.rint(_STRATA_PER_DOUBLING * np.log2(weights.total / weights.people))
            keys += 1024 * by_weight.astype(np.int64).clip(-60)
        self._strata, self._size = renumber(keys)
        self._sums: dict[Rule, SubgroupSums] = {}

    def rows(self, rule: Rule) -> Flags:
        """The cases that the rule holds for."""
        inside = np.ones(len(self._chances), dtype=bool)
        for at, condition in rule:
            _narrow(inside, self._axes[at].codes, *self._axes[at].spans[condition])
        return inside

    def __getitem__(self, rule: Rule) -> SubgroupSums:
        if rule not in self._sums:
            cases, sums = self._cases, np.zeros((self._size, 7))
            weights = cases.weights.people, cases.weights.total, cases.weights.squares
            rows = np.flatnonzero(self.rows(rule))
            _add_rows(rows, self._strata, cases.label, self._chances, *weights, sums)
            self._sums[rule] = SubgroupSums(sums, cases.weights.sampled)
        return self._sums[rule]


def _root(rising: Callable[[float], float], guess: float) -> float:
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


@kernel
def _add_rows(
    rows: Ints,
    strata: Ints,
    label: Flags,
    chances: Floats,
    people: Floats,
    weight: Floats,
    square: Floats,
    sums: Floats,
) -> None:
    for row in rows:
        own, residual = sums[strata[row]], label[row] - chances[row]
        own[_PEOPLE] += people[row]
        own[_WEIGHT] += weight[row]
        own[_SQUARES] += square[row]
        own[_PREDICTED] += weight[row] * chances[row]
        own[_OBSERVED] += weight[row] * label[row]
        own[_SQUARED_GAP] += square[row] * residual
        own[_SQUARED_ERROR] += square[row] * residual * residual
