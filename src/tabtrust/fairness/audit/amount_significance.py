"""The test of an amount's mean in one subgroup, under heavy tails and unequal variance.

Residuals are divided by their typical size at their score. A test for a gap on one side then takes
the two sides of a residual v differently. With f(x) = log(1 + x) above 0 and x below it,

    E exp f(t v) = 1 + E[exp(-t v⁻) - 1 + t v⁻]    whenever E v = 0,

so Chernoff's bound on the sum of f(t v) needs only the distribution of the negative part v⁻. The
side that is tested normalises itself, as in Waudby-Smith and Ramdas (2024), and one large cost is
no evidence. The other side is what a subgroup may lack by luck, so its own rows cannot vouch for
it. It is taken from the worst of several populations: everyone, everyone at the same scores, each
wider rule, and the subgroup itself, each rescaled to the mean that the score claims. The first two
are stretched to the subgroup's own spread, if that is wider.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from tabtrust.aggregates.proportions import Estimate, critical_value
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.labels import Weights
from tabtrust.fairness.audit.amounts import AmountCases
from tabtrust.fairness.audit.conditions import ColumnConditions
from tabtrust.fairness.audit.residuals import Residuals, after_selection
from tabtrust.fairness.audit.scaling import Scaling
from tabtrust.fairness.audit.scan import Rule
from tabtrust.kernels import kernel

_PEOPLE, _RESIDUAL, _WEIGHT, _OUTCOME = range(4)

# These are heuristics. benchmarks/amount_audits.py measures their false alarms and power.
_UNSEEN = 4.0
"""The table may lack one residual this many times as large as its largest."""
_ALSO_Z_THRESHOLD, _ALSO_SHARE = 2.5, 0.5
"""A standardised gap stands out only if it does so as an amount and as a ratio too: by so many
standard errors, and by this share of itself. Else one error would be split by the score."""
_BINS_A_SIDE, _BIN_WIDTH, _FINEST = 120, 0.125, 0.125
"""The histogram of residuals: even in asinh(residual / `_FINEST`), and so out to 200,000."""
_TILTS = np.geomspace(1e-5, 30, 80)[:, None]
_MOST_OF_A_ROW = 12.0
"""The cap on t v, which only makes the bound more cautious: a typing error is no finding."""
_MOST_RESCALING = 5.0
"""Outcomes that are further below their score say nothing about the shape of the tail."""
_SKEWED, _FLOOR_SHARE = 1.0, 0.02
"""Residuals with this skewness are rescaled about their short end, which this share lies beyond."""


@dataclass(frozen=True, eq=False)
class _Histogram:
    """A rule's sums in each bin of residuals, and its people in each stratum.

    `capped` has the people, sum and sum of squares of its capped residuals, in each of three units.
    """

    bins: Floats
    strata: Floats
    capped: Floats

    @cached_property
    def total(self) -> Floats:
        total: Floats = self.bins.sum(axis=0)
        return total

    @cached_property
    def points(self) -> tuple[Floats, Floats]:
        """The mean residual of each bin that is in use, and its share of the people."""
        used = self.bins[self.bins[:, _PEOPLE] > 0]
        return used[:, _RESIDUAL] / used[:, _PEOPLE], used[:, _PEOPLE] / self.total[_PEOPLE]

    def mean(self, which: int) -> float:
        return float(self.total[which] / self.total[_PEOPLE])

    def centred(self, skew: int, never_negative: bool) -> Floats:
        """The `points` with a mean of 0. A long tail grows with the mean; other shapes shift."""
        values, shares = self.points
        mean, room = self.mean(_RESIDUAL), math.inf
        if skew:
            end = np.searchsorted(shares[::skew].cumsum(), _FLOOR_SHARE)
            room = abs(mean - values[::skew][end])
        if never_negative and skew >= 0:
            room, skew = min(room, self.mean(_OUTCOME)), 1
        factor = 1 - skew * mean / max(room, 1e-300)
        centred: Floats = (values - mean) * min(max(factor, 0), _MOST_RESCALING)
        return centred


@dataclass(frozen=True, eq=False)
class AmountResiduals(Residuals):
    """The `cases`' outcomes against what is `expected` of them."""

    cases: AmountCases
    outcome: Floats
    expected: Floats
    weights: Weights
    axes: Sequence[ColumnConditions]
    scaling: Scaling
    _histograms: dict[Rule, _Histogram] = field(default_factory=dict, init=False)
    _surprisals: dict[Rule, float] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, cases: AmountCases, axes: Sequence[ColumnConditions]) -> Self:
        """A score on another scale is held to what it means for everyone."""
        expected = cases.score if cases.on_scale else cases.usual
        scaling = Scaling.of(cases.outcome, expected, cases.weights)
        return cls(cases, cases.outcome, expected, cases.weights, axes, scaling)

    def scanned(self) -> Sequence[tuple[Floats, Floats, float]]:
        # Capped residuals see a gap sooner, but also see groups that only have another shape.
        people, scaling = self.weights.people, self.scaling
        plain, capped = scaling.variances.take(scaling.strata, axis=1) * people
        return [
            (people * self._values, (plain + people * self._values**2) / 2, 0.1),
            (people * self._capped, capped, 0.1),
        ]

    def side(self, rule: Rule) -> float:
        return self._of(rule).mean(_RESIDUAL)

    def surprisal(self, rule: Rule) -> float:
        if rule not in self._surprisals:
            own, sign = self._of(rule), math.copysign(1, self.side(rule))
            values, shares = own.points
            tilted = sign * _TILTS * values
            gain = (np.log1p(tilted.clip(0, _MOST_OF_A_ROW)) + tilted.clip(max=0)) @ shares
            lacking = np.max([_lacking(*each, sign) for each in self._populations(rule)], axis=0)
            exponent = float((gain - np.log1p(lacking)).max()) * own.total[_PEOPLE]
            exponent = max(exponent / self._design_effect, 0.0)
            # Bahadur and Rao's factor for a normal tail, less the logarithm of the two sides.
            factor = max(math.sqrt(4 * math.pi * exponent), 1) / 2
            self._surprisals[rule] = max(exponent + math.log(factor), 0.0)
        return self._surprisals[rule]

    def stands_out(self, rule: Rule, wider: Rule, tail: float) -> bool:
        inside, outside = self._of(rule).capped, self._of(wider).capped - self._of(rule).capped
        if outside[0, 0] < 0.5:
            return False
        people, sums, squares = np.array([inside, outside]).T
        means = sums / people
        # Skewed values whose mean is low by luck vary less too, so neither side vouches for itself.
        variances = (squares / people - means**2).max(axis=1).clip(min=0) * (1 / people).sum(axis=1)
        further = (means[:, 0] - means[:, 1]) * math.copysign(1, self.side(rule))
        first, *others = further / np.sqrt(variances * self._design_effect).clip(min=1e-300)
        larger = (further > _ALSO_SHARE * abs(means[:, 0]))[1:].all()
        return bool(first > critical_value(tail / 2) and min(others) > _ALSO_Z_THRESHOLD and larger)

    def adjusted_gap(self, rule: Rule, threshold: float) -> Estimate:
        plain, surprisal = self.cases.gap(self.rows(rule)), self.surprisal(rule)
        if not plain.value:
            return plain
        error = abs(plain.value) / math.sqrt(2 * surprisal)
        found = after_selection(plain.value, error, threshold / surprisal)
        # The test says which side the gap is on, and the plain mean how far the tail may take it.
        low, high = min(found.low, plain.low), max(found.high, plain.high)
        ends = (max(low, 0), high) if plain.value > 0 else (low, min(high, 0))
        return Estimate(found.value, *ends)

    def corrected(self, rows: Flags) -> Self:
        own, root = self.expected[rows], self.scaling.factor[rows]
        root = root * np.sqrt(self.weights.people[rows] / self._each_weight[rows])
        middle = np.average(own, weights=root**2)
        terms = np.array([root, root * (own - middle)])
        lengths = np.sqrt((terms**2).sum(axis=1))
        # The two terms are orthogonal. The second is empty if all scores are equal.
        terms = terms[lengths > 1e-9 * lengths[0] * abs(middle) * np.array([0, 1])]
        steps = terms @ (root * (self.outcome[rows] - own)) / (terms**2).sum(axis=1)
        expected = self.expected.copy()
        expected[rows] += steps @ terms / root
        if rows.mean() < 0.5:
            return replace(self, expected=expected)
        scaling = Scaling.of(self.outcome, expected, self.weights)
        return replace(self, expected=expected, scaling=scaling)

    @cached_property
    def _values(self) -> Floats:
        return (self.outcome - self.expected) * self.scaling.factor

    @cached_property
    def _capped(self) -> Floats:
        capped: Floats = self._values.clip(*self.scaling.caps) + self.scaling.shifted
        return capped

    @cached_property
    def _columns(self) -> Floats:
        """What each row adds to its bin; then its capped residual, and as an amount and a ratio."""
        people, factor = self.weights.people, self.scaling.factor
        amount = self._capped * self._each_weight / factor
        ratio = amount / self.expected if self.expected.min() > 0 else amount
        sums = people, people * self._values, self.weights.total, people * self.outcome * factor
        return np.column_stack([*sums, self._capped, amount, ratio])

    @cached_property
    def _bins(self) -> Ints:
        places = np.floor(np.arcsinh(self._values / _FINEST) / _BIN_WIDTH) + _BINS_A_SIDE
        return places.clip(0, 2 * _BINS_A_SIDE - 1).astype(np.uint8)

    @cached_property
    def _each_weight(self) -> Floats:
        return self.weights.total / self.weights.people

    @cached_property
    def _design_effect(self) -> float:
        """What `clustered` has multiplied the squares by."""
        return float(self.weights.squares.sum() / (self.weights.total @ self._each_weight))

    @cached_property
    def _never_negative(self) -> bool:
        return bool(self.outcome.min() >= 0)

    @cached_property
    def _skew(self) -> int:
        """The side of the long tail, or 0."""
        values, shares = self._of(()).points
        centred = values - values @ shares
        skewness = centred**3 @ shares / max(float(centred**2 @ shares), 1e-100) ** 1.5
        return int(np.sign(skewness)) * bool(abs(skewness) > _SKEWED)

    @cached_property
    def _by_stratum(self) -> Floats:
        """Everyone's bins in each stratum, for one person."""
        count = len(self.scaling.variances[0])
        cells = self.scaling.strata * (2 * _BINS_A_SIDE) + self._bins
        sums = self._summed(np.arange(len(cells)), cells, count * 2 * _BINS_A_SIDE)
        shares: Floats = sums.bins.reshape(count, 2 * _BINS_A_SIDE, -1) / sums.strata[:, None, None]
        return shares

    def _populations(self, rule: Rule) -> Iterator[tuple[Floats, Floats]]:
        """The residuals, and their shares, that the rule's rows might have been drawn from."""
        own, shape = self._of(rule), (self._skew, self._never_negative)
        spread = float(abs(own.centred(*shape)) @ own.points[1])
        for size in range(1, len(rule) + 1):
            for wider in map(self._of, combinations(rule, size)):
                weight = own.mean(_WEIGHT) / wider.mean(_WEIGHT)
                yield wider.centred(*shape) * weight, wider.points[1]
        everyone = self._of(())
        for other in (everyone, self._at_the_same_scores(own)):
            values, shares = other.centred(*shape), other.points[1]
            wider_by = spread / max(float(abs(values) @ shares), 1e-300)
            values = values * max(own.mean(_WEIGHT) / other.mean(_WEIGHT), wider_by)
            unseen = _UNSEEN * values[[0, -1]], [1 / everyone.total[_PEOPLE]] * 2
            yield np.append(values, unseen[0]), np.append(shares, unseen[1])

    def _at_the_same_scores(self, own: _Histogram) -> _Histogram:
        return _Histogram(np.tensordot(own.strata, self._by_stratum, 1), own.strata, own.capped)

    def _of(self, rule: Rule) -> _Histogram:
        if rule not in self._histograms:
            rows = np.flatnonzero(self.rows(rule))
            self._histograms[rule] = self._summed(rows, self._bins, 2 * _BINS_A_SIDE)
        return self._histograms[rule]

    def _summed(self, rows: Ints, cells: Ints, size: int) -> _Histogram:
        scaling = self.scaling
        sums = _Histogram(
            np.zeros((size, 4)), np.zeros(len(scaling.variances[0])), np.zeros((3, 3))
        )
        _add_rows(rows, cells, scaling.strata, self._columns, sums.bins, sums.strata, sums.capped)
        return sums


def _lacking(values: Floats, shares: Floats, sign: float) -> Floats:
    """For each tilt, E exp f(t v) less 1, from the residuals that speak against a gap."""
    against = (-sign * _TILTS * values).clip(min=0)
    lacking: Floats = (np.expm1(-against) + against) @ shares
    return lacking


@kernel
def _add_rows(
    rows: Ints,
    cells: Ints,
    strata: Ints,
    columns: Floats,
    bins: Floats,
    by_stratum: Floats,
    capped: Floats,
) -> None:
    for row in rows:
        people = columns[row, _PEOPLE]
        by_stratum[strata[row]] += people
        for at in range(4):
            bins[cells[row], at] += columns[row, at]
        for unit in range(3):
            value = columns[row, 4 + unit]
            capped[unit, 0] += people
            capped[unit, 1] += people * value
            capped[unit, 2] += people * value * value
