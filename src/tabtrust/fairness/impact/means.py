"""Comparing means: of an amount in recorded groups, and of anything in inferred ones."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tabtrust.aggregates.group_means import GroupMeans, group_medians, middle_means
from tabtrust.aggregates.inferred_means import InferredMeans, normal_estimate
from tabtrust.aggregates.proportions import LEVEL, Z95, fieller_interval, normal_tail
from tabtrust.aggregates.reference_group import FIRM_REFERENCE
from tabtrust.aggregates.suppression import mean_to_step
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.direction import Favourable, declared_signs
from tabtrust.data.group_probabilities import REMAINDER
from tabtrust.data.labels import Weights
from tabtrust.errors import InputError
from tabtrust.fairness.estimates import FEWEST_TESTED, Inference
from tabtrust.fairness.impact.membership import Membership
from tabtrust.fairness.rates import SMALL_SHARE, Comparison, Rate
from tabtrust.fairness.reference import may_be_reference

_EXACT = 100
"""A rate of so many people has a standard error of 5 points at most."""
# Only words whose meaning for the person is the same in every trade. A rate may be of pay.
_RECEIVED = (
    r"pay|salary|salaries|wages?|earnings|earned|income|bonus|compensation|remuneration|raise"
    r"|pension|benefits?|award|scholarship|discount|refund|rebate|credit li(?:mit|ne)"
)
_PAID = (
    r"prices?|interest|int rate|apr|fees?|costs?|premiums?|spread|charges?|charged|mark ?up"
    r"|penalty|fines?|rent|tax|debt|cut|loss|deductions?|bail|sentence|wait|waiting|delay|to pay"
)


@dataclass(frozen=True)
class GroupAmount(Rate):
    """One group's `mean` and `median`. `difference` and `adjusted` are in the amount's unit.

    The `ratio` is that of the means, taken so that under 1 is worse for the group: for a price it
    is the reference's over the group's. In a report, one or two of its amounts may be `capped`.
    """

    mean: float | None = None
    mean_interval: tuple[float, float] | None = None
    median: float | None = None
    capped: bool = False


class Protection(NamedTuple):
    """For a report: each group's `counts`, 0 if hidden, and whether it is `rounded` or `capped`."""

    counts: Floats
    rounded: Flags
    capped: Flags


def good_end(name: str, favourable: Favourable) -> tuple[int, tuple[str, ...]]:
    """1 if a high amount is good for the person, -1 if bad, or else 0; and any doubt of that."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
    received, paid = (bool(re.search(rf"\b(?:{each})\b", words)) for each in (_RECEIVED, _PAID))
    declared = declared_signs(favourable)
    if declared.keys() - {""}:
        raise InputError("With --amount, give --favourable high for pay, or low for a price.")
    sign, suggested = declared.get("", received - paid), received - paid
    doubt = f"--favourable {'high' if sign > 0 else 'low'} goes against the words of {name!r}"
    return sign, (doubt,) * (sign * suggested < 0)


@dataclass(frozen=True)
class MeanComparison:
    """A higher mean is better if the `sign` is 1. If it is 0, the reference is the largest group.

    Inferred means are of an `amount`, or else are rates.
    """

    comparison: Comparison
    sign: int
    amount: bool

    def recorded(
        self,
        groups: Membership,
        rows: Ints,
        values: Floats,
        weights: Weights,
        protection: Protection | None = None,
    ) -> tuple[Rate, ...]:
        """Of some `rows`, which come by ascending value, with their `values` and `weights`."""
        ids, size = groups.rows[rows].astype(np.intp), len(groups.values)
        stats = GroupMeans.of(ids, size, values, weights).corrected(np.flatnonzero(groups.is_named))
        least, nobody = self.comparison.min_cell, np.zeros(size, dtype=bool)
        counts, rounded, capped = protection or Protection(stats.people, nobody, nobody)
        counts = counts * (stats.people >= least) if protection else counts
        medians = (
            middle_means(ids, size, values, weights, least)
            if protection
            else group_medians(ids, size, values, weights.total)
        )
        true, shown = list(zip(stats.means.tolist(), stats.variances.tolist(), strict=True)), {}
        for at in np.flatnonzero(rounded).tolist():
            shown[at] = mean_to_step(*true[at], stats.people[at], least)
            medians[at] = mean_to_step(medians[at], true[at][1], stats.people[at], least)[0]
        everyone, found = counts.sum(), {}
        for at in np.flatnonzero((counts > 0) & (stats.people > 0)).tolist():
            small = self.comparison.exclude_small and counts[at] < SMALL_SHARE * everyone
            found[at] = GroupAmount(
                groups.values[at],
                round(counts[at]),
                0,
                excluded=bool(small),
                approximate=bool(counts[at] != stats.people[at] or capped[at]),
                median=float(medians[at]),
                capped=bool(capped[at]),
            )
        base = self._reference(groups.columns, found, stats.means)

        def compared(at: int, row: GroupAmount) -> Rate:
            mean, variance = shown.get(at, true[at])
            row = replace(row, mean=mean, mean_interval=_ends(mean, variance))
            row = replace(row, approximate=True) if at in shown else row
            if base is None or at == base or row.excluded:
                return _as_reference(row) if at == base else row
            other = shown.get(base, true[base])
            given = self._against(row, mean, other[0], (variance, 0, other[1]))
            if at not in shown and base not in shown:
                return replace(given, approximate=True) if capped[base] else given
            exact = self._against(row, true[at][0], true[base][0], (true[at][1], 0, true[base][1]))
            return _with_verdicts(given, exact)

        return tuple(compared(at, row) for at, row in found.items())

    def inferred(
        self, groups: Membership, stats: InferredMeans, protection: Protection | None = None
    ) -> tuple[Rate, ...]:
        """A group is `excluded` if its estimate is too uncertain to bear a verdict."""
        nobody = np.zeros(len(stats.means), dtype=bool)
        counts, rounded, capped = protection or Protection(stats.expected, nobody, nobody)
        given = stats.to_step(rounded, self.comparison.min_cell)
        means, weighted = given.means, given.weighted
        places, rows = np.flatnonzero(counts).tolist(), {}
        for at in places:
            count, mean = round(counts[at]), float(means[at])
            interval = _ends(mean, given.covariance[at, at])
            figure = None if math.isnan(mean) else mean
            small = self.comparison.exclude_small and count < SMALL_SHARE * stats.expected.sum()
            row = (
                GroupAmount(groups.values[at], count, 0, mean=figure, mean_interval=interval)
                if self.amount
                else Rate(groups.values[at], count, _selected(figure, count), figure, interval)
            )
            rows[at] = replace(
                replace(row, capped=True) if isinstance(row, GroupAmount) and capped[at] else row,
                excluded=bool(small or not stats.firm[at]),
                approximate=bool(rounded[at] or capped[at]),
                inferred=Inference(float(stats.effective[at]), float(weighted[at])),
            )
        # The highest of several noisy estimates is mostly luck, so the surest to be high is taken.
        reaches = Z95 * np.sqrt(np.diag(stats.covariance).clip(min=0))
        firm = [at for at in places if not rows[at].excluded]
        fixed = self.comparison.fixed.get(groups.columns[0])
        allowed = [at for at in firm if groups.values[at] == (fixed,)] or [
            at for at in firm if groups.values[at] != (REMAINDER,) or len(groups.values) == 2
        ]
        merits = self.sign * stats.means - reaches if self.sign else stats.expected
        base = max(allowed, key=merits.__getitem__, default=None)
        if base is None or (not self.amount and means[base] <= reaches[base]):
            return tuple(rows.values())

        def compared(at: int, row: Rate) -> Rate:
            if at == base or math.isnan(means[at]):
                return _as_reference(row) if at == base else row
            pairs = [at, at, base], [at, base, base]
            spreads = given.covariance[pairs].tolist()
            row = self._against(row, float(means[at]), float(means[base]), spreads)
            if (rounded | capped)[[at, base]].any():
                true, spreads = stats.means[[at, base]].tolist(), stats.covariance[pairs].tolist()
                row = _with_verdicts(row, self._against(row, true[0], true[1], spreads))
            ratio = self._ratio(float(weighted[at]), float(weighted[base]))
            gap = float(weighted[at] - weighted[base])
            assert row.inferred is not None
            inferred = replace(row.inferred, weighted_ratio=ratio, weighted_difference=gap)
            if not _bears_verdict(row, float(stats.effective[at]), self.comparison):
                row = replace(row, below_threshold=None, significant=False, excluded=True)
            elif not stats.firm[at]:
                row = replace(row, excluded=False)
            return replace(row, inferred=inferred)

        return tuple(compared(at, row) for at, row in rows.items())

    def _reference(
        self, columns: Sequence[str], rows: Mapping[int, Rate], means: Floats
    ) -> int | None:
        large = [row.group for row in rows.values() if row.count >= self.comparison.min_cell]
        own = self.comparison.in_stratum(columns, large)
        least = own.fewest_in_reference(columns, sum(row.count for row in rows.values()))
        allowed = (
            at
            for at, row in rows.items()
            if row.count >= least
            and not row.excluded
            and may_be_reference(columns, row.group, own.fixed)
        )
        return max(allowed, key=lambda at: (self.sign * means[at], rows[at].count), default=None)

    def _ratio(self, own: float, base: float) -> float | None:
        top, bottom = (base, own) if self.sign < 0 else (own, base)
        return max(top / bottom, 0.0) if bottom > 0 and (top >= 0 or not self.amount) else None

    def _against(self, row: Rate, own: float, base: float, spreads: Sequence[float]) -> Rate:
        """`spreads` are the variance of the row's mean, the covariance, and the base's variance."""
        variance, gap = spreads[0] + spreads[2] - 2 * spreads[1], own - base
        is_tie = abs(gap) <= 1e-12 * abs(base)
        z = 0.0 if is_tie or math.isnan(variance) else gap / math.sqrt(max(variance, 1e-300))
        p_value = 2 * normal_tail(abs(z))
        row = replace(
            row,
            difference=normal_estimate(gap, variance),
            z=z,
            z_p_value=p_value,
            significant=p_value < LEVEL and row.count >= FEWEST_TESTED,
            shortfall=None if self.amount else max(-gap, 0.0) * row.count,
        )
        if (ratio := self._ratio(own, base)) is None:
            # With no ratio to screen, any real gap counts.
            return replace(row, below_threshold=row.significant and gap * self.sign < 0)
        pairs = [(own, spreads[0]), (base, spreads[2])][:: -1 if self.sign < 0 else 1]
        (top, top_variance), (bottom, bottom_variance) = pairs
        ends = fieller_interval(top, bottom, top_variance, bottom_variance, spreads[1], Z95)
        return replace(
            row,
            ratio=ratio,
            ratio_interval=None if math.isnan(variance) else ends,
            below_threshold=bool(self.sign) and ratio < self.comparison.threshold * (1 - 1e-12),
        )


def _bears_verdict(row: Rate, effective: float, comparison: Comparison) -> bool:
    """The less exact an inferred group's estimate, the plainer its shortfall must be."""
    if effective < FIRM_REFERENCE:
        is_plain = row.ratio_interval is not None and row.ratio_interval[1] < comparison.threshold
        return is_plain and effective >= FEWEST_TESTED and not comparison.exclude_small
    return not row.excluded and (effective >= _EXACT or row.significant or not row.below_threshold)


def _with_verdicts(row: Rate, exact: Rate) -> Rate:
    """Rounding may not turn a verdict. A report gives the p-value only as a range."""
    return replace(
        row,
        z=exact.z,
        z_p_value=exact.z_p_value,
        approximate=True,
        significant=exact.significant,
        below_threshold=exact.below_threshold,
    )


def _as_reference(row: Rate) -> Rate:
    return replace(row, ratio=1.0, below_threshold=False, reference=True)


def _ends(mean: float, variance: float) -> tuple[float, float] | None:
    _, low, high = normal_estimate(mean, variance)
    return None if math.isnan(low) else (low, high)


def _selected(rate: float | None, count: int) -> int:
    return round(min(max(rate or 0, 0), 1) * count)
