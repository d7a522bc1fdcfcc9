"""The test of a probability's calibration in one subgroup, and the estimate of its gap."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tabtrust.aggregates.keys import renumber
from tabtrust.aggregates.proportions import Estimate, critical_value
from tabtrust.arrays import Flags, Floats, Ints, expit
from tabtrust.fairness.audit.cases import Cases
from tabtrust.fairness.audit.conditions import ColumnConditions
from tabtrust.fairness.audit.residuals import Residuals, after_selection, root
from tabtrust.fairness.audit.scan import Rule
from tabtrust.kernels import kernel
from tabtrust.learners.losses import LogisticLoss
from tabtrust.learners.newton import linear_model, newton

_PEOPLE, _WEIGHT, _SQUARES, _PREDICTED, _OBSERVED, _SQUARED_GAP, _SQUARED_ERROR = range(7)

# These are heuristics. benchmarks/subgroups.py measures the false alarms and gaps that result.
_STRATA_PER_LOG_ODDS, _STRATA_PER_DOUBLING = 4, 2
"""How finely rows are stratified by score and by weight. Coarser strata give a cautious test."""
_REFIT_STEPS, _REFIT_TOLERANCE, _REFIT_DAMPING = 30, 0.1, np.array([1e-9, 1.0])
"""For a row of weight 1. The slope is damped, as all scores in a subgroup may be equal."""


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
        tilt = root(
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


class BinaryResiduals(Residuals):
    """The `cases`' outcomes of yes or no, against their scores or other `expected` chances."""

    def __init__(
        self, cases: Cases, axes: Sequence[ColumnConditions], expected: Floats | None = None
    ):
        self._cases, self.axes, self.weights, self.outcome = cases, axes, cases.weights, cases.label
        self.expected, weights = cases.score if expected is None else expected, cases.weights
        # A score of 0 or 1 would make one surprise infinite, so it stands for half a case in all.
        margin = 0.5 / max(weights.people.sum(), 2)
        self._chances = chances = self.expected.clip(margin, 1 - margin)
        keys = np.rint(_STRATA_PER_LOG_ODDS * np.log(chances / (1 - chances))).astype(np.int64)
        if weights.sampled:
            by_weight = np.rint(_STRATA_PER_DOUBLING * np.log2(weights.total / weights.people))
            keys += 1024 * by_weight.astype(np.int64).clip(-60)
        self._strata, self._size = renumber(keys)
        self._sums: dict[Rule, SubgroupSums] = {}

    def __getitem__(self, rule: Rule) -> SubgroupSums:
        if rule not in self._sums:
            cases, sums = self._cases, np.zeros((self._size, 7))
            weights = cases.weights.people, cases.weights.total, cases.weights.squares
            rows = np.flatnonzero(self.rows(rule))
            _add_rows(rows, self._strata, cases.label, self._chances, *weights, sums)
            self._sums[rule] = SubgroupSums(sums, cases.weights.sampled)
        return self._sums[rule]

    def scanned(self) -> Sequence[tuple[Floats, Floats, float]]:
        weights, chances = self.weights, self._chances
        residuals = weights.total * (self._cases.label - chances)
        variances = weights.squares * chances * (1 - chances)
        return [(residuals, variances, float(weights.squares.sum() / weights.total.sum()))]

    def surprisal(self, rule: Rule) -> float:
        return self[rule].surprisal

    def side(self, rule: Rule) -> float:
        return self[rule].gap

    def stands_out(self, rule: Rule, wider: Rule, tail: float) -> bool:
        return self[rule].differs_from(self[wider] - self[rule], tail)

    def adjusted_gap(self, rule: Rule, threshold: float) -> Estimate:
        own = self[rule]
        value, low, high = after_selection(own.gap, own.error, threshold / own.surprisal)
        return Estimate(value, max(low, -1), min(high, 1))

    def corrected(self, rows: Flags) -> Self:
        """With a new intercept and slope of the log odds."""
        own, weight, label = self._chances[rows], self.weights.total[rows], self.outcome[rows]
        logits = np.log(own / (1 - own))
        terms = np.array([np.ones(len(own)), logits - np.average(logits, weights=weight)])
        typical = np.array([1, 1 + abs(terms[1]).mean()])
        fit = newton(
            linear_model(LogisticLoss(), terms, label.astype(np.float64), weight, offset=logits),
            np.zeros(2),
            step_length=lambda step: abs(step) @ typical,
            max_steps=_REFIT_STEPS,
            tolerance=_REFIT_TOLERANCE * weight.mean(),
            damping=_REFIT_DAMPING * weight.mean(),
        )
        chances = self._chances.copy()
        chances[rows] = expit(logits + fit.coefficients @ terms)
        return type(self)(self._cases, self.axes, chances)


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
