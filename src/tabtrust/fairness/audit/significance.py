"""How surprising one rule's outcomes are if the scores are right, and how large its error is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tabtrust.aggregates.keys import renumber
from tabtrust.aggregates.proportions import Estimate, critical_value, normal_tail
from tabtrust.arrays import Codes, Flags, Floats, Ints, expit
from tabtrust.fairness.audit.cases import Cases
from tabtrust.fairness.audit.conditions import Axis
from tabtrust.fairness.audit.scan import Rule
from tabtrust.kernels import kernel

_PEOPLE, _WEIGHT, _SQUARES, _PREDICTED, _OBSERVED, _SQUARED_GAP, _SQUARED_ERROR = range(7)


@dataclass(frozen=True, eq=False)
class SubgroupSums:
    """A rule's rows, as sums for each kind. Rows of a kind have like scores and weights."""

    kinds: Floats
    sampled: bool

    def __sub__(self, inner: "SubgroupSums") -> "SubgroupSums":
        return SubgroupSums(
            (self.kinds - inner.kinds) * (self.kinds[:, :1] > inner.kinds[:, :1]), self.sampled
        )

    @cached_property
    def _total(self) -> list[float]:
        totals: list[float] = self.kinds.sum(axis=0).tolist()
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
        return math.sqrt(max(self._variance_seen, self._variance_due)) / self._total[_WEIGHT]

    @cached_property
    def surprisal(self) -> float:
        """Minus the logarithm of the chance of so large a gap, on either side.

        The saddlepoint tail holds for rare outcomes and small groups, where the normal one is far
        too thin. Treating a kind's rows as alike can only thicken it.
        """
        trials, step, chance = self._binomials
        excess = self.gap * self._total[_WEIGHT]
        if excess < 0:
            chance, excess = 1 - chance, -excess
        if self.sampled:
            # Weights that depend on the outcome vary more than the scores let on.
            excess *= min(math.sqrt(self._variance_due / max(self._variance_seen, 1e-300)), 1)
        # Half a person is the correction for counting in whole ones.
        excess -= float(step.min()) / 2
        if excess <= 0:
            return 0.0
        goal, logit = float((trials * step) @ chance) + excess, np.log(chance / (1 - chance))
        tilt = _root(
            lambda tilt: float((trials * step) @ expit(logit + tilt * step)) - goal,
            excess / self._variance_due,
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

    def deflated(self, hurdle: float) -> Estimate:
        """The gap and a 95% interval, given that it was reported only for passing a `hurdle`.

        The estimate maximises the conditional likelihood (Ghosh, Zou and Wright 2008).
        """
        z = abs(self.gap) / self.error
        bar = z * math.sqrt(min(hurdle / self.surprisal, 0.999))

        def passing(mean: float, level: float) -> float:
            return normal_tail(level - mean) + normal_tail(level + mean)

        def beyond(share: float, mean: float) -> float:
            return normal_tail(z - mean) / passing(mean, bar) - share

        if z - bar > 8 or bar > 30:
            best, ends = z, [z - critical_value(0.025), z + critical_value(0.025)]
        else:
            means = np.linspace(0, z, 400).tolist()
            best = max(
                means, key=lambda mean: -((z - mean) ** 2) / 2 - math.log(passing(mean, bar))
            )
            ends = [_root(partial(beyond, share), z) for share in (0.025, 0.975)]
        low, high = sorted(math.copysign(each * self.error, self.gap) for each in ends)
        value = math.copysign(best * self.error, self.gap)
        return Estimate(value, max(min(low, value), -1), min(max(high, value), 1))

    @cached_property
    def _binomials(self) -> tuple[Floats, Floats, Floats]:
        """Each kind as trials of one weight and chance, with the same mean and variance."""
        kinds = self.kinds[(self.kinds[:, _PEOPLE] > 0.5) & (self.kinds[:, _SQUARES] > 0)]
        step = kinds[:, _SQUARES] / kinds[:, _WEIGHT]
        chance = (kinds[:, _PREDICTED] / kinds[:, _WEIGHT]).clip(1e-15, 1 - 1e-15)
        return kinds[:, _WEIGHT] / step, step, chance

    @cached_property
    def _variance_due(self) -> float:
        trials, step, chance = self._binomials
        return float((trials * step**2) @ (chance * (1 - chance)))

    @property
    def _variance_seen(self) -> float:
        total = self._total
        return (
            total[_SQUARED_ERROR]
            - 2 * self.gap * total[_SQUARED_GAP]
            + self.gap**2 * total[_SQUARES]
        )


class Residuals:
    """Gives any rule's `SubgroupSums` under one set of `chances`."""

    def __init__(self, cases: Cases, chances: Floats, axes: Sequence[Axis]):
        self._cases, self._chances, self._axes = cases, chances, axes
        weights = cases.weights
        keys = np.rint(4 * np.log(chances / (1 - chances))).astype(np.int64)
        if weights.sampled:
            keys += 1024 * np.rint(2 * np.log2(weights.total / weights.people)).astype(
                np.int64
            ).clip(-60)
        self._kinds, self._size = renumber(keys)
        self._slices: dict[Rule, SubgroupSums] = {}

    def rows(self, rule: Rule) -> Flags:
        """The cases that the rule holds for."""
        inside = np.ones(len(self._chances), dtype=bool)
        for at, condition in rule:
            _narrow(inside, self._axes[at].codes, *self._axes[at].spans[condition])
        return inside

    def __getitem__(self, rule: Rule) -> SubgroupSums:
        if rule not in self._slices:
            cases, sums = self._cases, np.zeros((self._size, 7))
            weights = cases.weights.people, cases.weights.total, cases.weights.squares
            _add_kinds(
                np.flatnonzero(self.rows(rule)),
                self._kinds,
                cases.label,
                self._chances,
                *weights,
                sums,
            )
            self._slices[rule] = SubgroupSums(sums, cases.weights.sampled)
        return self._slices[rule]


def _root(rising: Callable[[float], float], guess: float) -> float:
    """Where a rising function crosses zero, at or above 0."""
    low, high = 0.0, min(guess, 1.0)
    if rising(low) >= 0:
        return low
    while rising(high) < 0 and high < 1e12:
        low, high = high, 2 * high
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < 0 else (low, middle)
    return high


@kernel
def _narrow(inside: Flags, codes: Codes, start: int, stop: int) -> None:
    for row in range(codes.size):
        inside[row] &= np.uint16(codes[row] - start) < np.uint16(stop - start)


@kernel
def _add_kinds(
    rows: Ints,
    kinds: Ints,
    label: Flags,
    chances: Floats,
    people: Floats,
    weight: Floats,
    square: Floats,
    sums: Floats,
) -> None:
    for row in rows:
        own, residual = sums[kinds[row]], label[row] - chances[row]
        own[_PEOPLE] += people[row]
        own[_WEIGHT] += weight[row]
        own[_SQUARES] += square[row]
        own[_PREDICTED] += weight[row] * chances[row]
        own[_OBSERVED] += weight[row] * label[row]
        own[_SQUARED_GAP] += square[row] * residual
        own[_SQUARED_ERROR] += square[row] * residual * residual
