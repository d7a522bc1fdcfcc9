"""Each group's gap before and after controls: a difference in an amount, or an odds ratio."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabtrust.aggregates.group_means import GroupMeans
from tabtrust.aggregates.inferred_means import UNDETERMINED, normal_estimate
from tabtrust.aggregates.proportions import Z95, Estimate, log_normal, normal_tail
from tabtrust.aggregates.suppression import mean_to_step
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.labels import Weights
from tabtrust.fairness.estimates import FEWEST_TESTED, Adjustment, ModelSummary
from tabtrust.fairness.impact.controls import Controls, separation_by
from tabtrust.fairness.impact.means import GroupAmount
from tabtrust.fairness.impact.membership import Membership, masked
from tabtrust.fairness.rates import Rate, RateTable
from tabtrust.learners.fixed_effects import SparseFit, SparseTerms, fit_linear, fit_logistic

_FEWEST_EVENTS = 5
"""For each term. With fewer, a logistic fit is biased (Vittinghoff and McCulloch 2007)."""
_FEW_SEPARATED = 0.05
"""Up to this share of the rows may be left out because rare categories and groups separate them."""
_MOST_REFITS = 3
_CERTAIN = 20.0
"""Log odds against a row's own outcome which show that it could not be left out."""
_TOO_FEW = "Too few people have every control and each outcome. Name fewer --controls."
_UNKNOWN = "their group is unknown"
_NOBODY = "nobody in the group has every control"
_UNIFORM = "all who can be compared had the same decision (separation)"
_COLLINEAR = "the controls tell it from the reference (collinear)"

_Contrast = tuple[float, float]
"""A difference of two coefficients, and its variance."""


@dataclass(frozen=True, eq=False)
class _GroupFit:
    """The groups' coefficients start at `first`. Each has `people`, of whom some are `fitted`."""

    summary: ModelSummary
    people: Floats
    lacking: Floats
    raw: GroupMeans | SparseFit | None = None
    fit: SparseFit | None = None
    first: int = 0
    fitted: Floats | None = None


@dataclass(frozen=True, eq=False)
class GapRegression:
    """Of the `values` on groups and `controls`, among the rows of one part that are `entered`.

    Only in the `whole` table is a control refused for adding nothing: within one job, the job does.
    A report is fitted on any `capped` values.
    """

    controls: Controls
    entered: Ints
    values: Floats
    weights: Weights
    logistic: bool
    whole: bool
    capped: Floats | None = None

    def adjusted(
        self, exact: RateTable, published: RateTable, groups: Membership, min_cell: int
    ) -> tuple[RateTable, RateTable]:
        """Both tables with their adjusted figures. A report's fit has no withheld rows."""
        if exact.reference is None:
            return exact, published
        found = self._fit(groups, None, None)
        exact = self._filled(exact, groups, found, 1)
        withheld, public = groups.withheld, self._public
        if public is not self or (withheld is not None and withheld[self.entered].any()):
            found = public._fit(groups, withheld, found.fit)
        return exact, self._filled(published, groups, found, min_cell)

    @cached_property
    def _public(self) -> "GapRegression":
        if self.capped is None or (self.capped[self._rows] == self.values[self._rows]).all():
            return self
        found = replace(self, values=self.capped, capped=None)
        vars(found).update(_rows=self._rows, _prepared=self._prepared, doubts=self.doubts)
        return found

    @cached_property
    def _rows(self) -> Ints:
        return self.entered[self.controls.complete[self.entered]]

    @cached_property
    def _prepared(self) -> Controls:
        return self.controls.take(self._rows).prepared()

    @cached_property
    def _own(self) -> tuple[Floats, Weights]:
        values = self.values[self._rows]
        return values if self.logistic else values - values.mean(), self.weights[self._rows]

    @cached_property
    def doubts(self) -> tuple[str | None, str | None]:
        """A problem and a caution that hold whatever the groups are."""
        if self._rows.size < 2 or (self.logistic and self._own[0].mean() in (0, 1)):
            return _TOO_FEW, None
        controls, (values, weights) = self._prepared, self._own
        if weights.people.sum() <= len(controls.names) + 2:
            return _TOO_FEW, None
        if self.whole and (problem := controls.collinear(weights.people)):
            return problem, None
        if self.logistic:
            return controls.separating(values, weights.people), None
        return controls.restating(values, weights)

    def _fit(
        self, groups: Membership, withheld: Flags | None, start: SparseFit | None
    ) -> _GroupFit:
        named = groups.named if withheld is None else groups.named & ~withheld
        lacks = self.entered[~self.controls.complete[self.entered] & named[self.entered]]
        lacking = groups.people(lacks, self.weights.people[lacks])
        if not named[self._rows].any():
            return _GroupFit(
                ModelSummary(0, round(lacking.sum()), 0, _TOO_FEW), lacking * 0, lacking
            )
        values, own = self._own[0], groups.of_rows(self._rows)
        weights = masked(self._own[1], named[self._rows])
        people = groups.people(self._rows, weights.people)
        summary = ModelSummary(round(people.sum()), round(lacking.sum()), 0, *self.doubts)
        found = _GroupFit(summary, people, lacking, self._unadjusted(own, len(people), weights))
        if summary.problem:
            return found
        terms, first = self._prepared.terms(own)
        if not self.logistic:
            fit = fit_linear(terms, values, weights)
            if summary.people <= fit.equations.rank:
                return replace(found, summary=replace(summary, problem=_TOO_FEW))
            return replace(found, fit=fit, first=first, fitted=people)
        categories = [*self._prepared.categories.values(), *[own] * (own.ndim == 1)]
        weights = _informative(categories, values, weights)
        uninformative = summary.people - round(weights.people.sum())
        if (settled := self._logistic(terms, categories, weights, start)) is None:
            return replace(found, summary=replace(summary, problem=separation_by(None)))
        fit, weights = settled
        fitted = groups.people(self._rows, weights.people)
        events = min(weights.people @ values, weights.people @ (1 - values))
        caution = (
            f"The rarer decision was made fewer than {_FEWEST_EVENTS} times for each term of the "
            "model, so odds ratios tend to be too far from 1. Name fewer or coarser --controls."
        )
        summary = replace(
            summary,
            uninformative=uninformative,
            caution=caution if events < _FEWEST_EVENTS * fit.equations.rank else None,
        )
        return replace(found, summary=summary, fit=fit, first=first, fitted=fitted)

    def _logistic(
        self,
        terms: SparseTerms,
        categories: Sequence[Ints | Floats],
        weights: Weights,
        start: SparseFit | None,
    ) -> tuple[SparseFit, Weights] | None:
        """With the weights of the rows that bear on it. None if the controls separate the rows.

        A few rows' log odds may run away because rare categories separate them, or because they
        hold a code such as 999999. Either way the fit tends to that of the other rows. But if those
        leave a number's coefficient open, that number separates.
        """
        values, numbers = self._own[0], len(self._prepared.numbers)
        dropped = np.zeros(len(values), dtype=bool)
        for _ in range(_MOST_REFITS):
            if not weights.total.any() or dropped.mean() > _FEW_SEPARATED:
                return None
            fit = fit_logistic(terms, values, weights, None if dropped.any() else start)
            if fit.separated is None:
                is_open = ((fit.equations.null[:numbers] ** 2).sum(axis=1) > UNDETERMINED).any()
                is_wrong = (fit.predictor * (1 - 2 * values))[dropped] > _CERTAIN
                return None if dropped.any() and (is_open or is_wrong.any()) else (fit, weights)
            dropped |= fit.separated
            weights = _informative(categories, values, masked(weights, ~dropped))
        return None

    def _unadjusted(
        self, groups: Ints | Floats, size: int, weights: Weights
    ) -> GroupMeans | SparseFit | None:
        values = self._own[0]
        if groups.ndim == 1:
            means = GroupMeans.of(groups.astype(np.int32), size, values, weights, self.logistic)
            return means if self.logistic else means.corrected(np.arange(size))
        terms = self._prepared.only([]).terms(groups)[0]
        if not self.logistic:
            return fit_linear(terms, values, weights)
        if not np.ptp(values[weights.total > 0]):
            return None
        fit = fit_logistic(terms, values, weights)
        return fit if fit.separated is None else None

    def _filled(
        self, table: RateTable, groups: Membership, found: _GroupFit, min_cell: int
    ) -> RateTable:
        if (reference := table.reference) is None:
            return table
        base, summary = groups.places[reference.group], found.summary
        if found.fitted is not None and not found.fitted[base]:
            cause = _UNIFORM if found.people[base] else _NOBODY
            problem = f"In the reference, {cause}. Name another with --reference."
            summary = replace(summary, problem=problem)

        keeps_hidden = np.zeros(len(groups.values), dtype=bool)
        if min_cell > 1 and groups.hidden is not None and groups.withheld is not None:
            kept = self._rows[groups.hidden[self._rows] & ~groups.withheld[self._rows]]
            keeps_hidden = groups.people(kept, self.weights.people[kept]) > 0

        # Through the controls, a capped amount moves every group's figure.
        is_capped = any(isinstance(row, GroupAmount) and row.capped for row in table.rows)

        def filled(row: Rate) -> Rate:
            if row.reference or row.difference is None:
                return row
            at = groups.places[row.group]
            count, reason = round(found.people[at]), summary.problem
            if min(count, found.people[base]) < min_cell > 1 and groups.is_named[at]:
                reason = reason or f"fewer than {min_cell} people have every control"
                return replace(row, adjustment=Adjustment(0, None, reason=reason))
            before, lacking = self._before(found.raw, at, base), found.lacking[[at, base]]
            is_coarse = bool(keeps_hidden[[at, base]].any())
            blurred = row.approximate or reference.approximate or is_coarse
            # Otherwise the figures with and without a few people would give theirs away.
            rounded = min_cell > 1 and bool(blurred or ((lacking > 0) & (lacking < min_cell)).any())
            if rounded and before is not None:
                before = mean_to_step(*before, min(count, found.people[base]), min_cell)
            adjustment = Adjustment(count, self._estimate(before), rounded=rounded)
            if blurred and not lacking.any() and row.inferred is None:
                adjustment = replace(
                    adjustment, unadjusted=row.odds_ratio if self.logistic else row.difference
                )
            if reason := reason or self._reason(groups, found, at, base):
                return replace(row, adjustment=replace(adjustment, reason=reason))
            assert found.fit is not None
            value, variance = _contrast(found.fit, found.first + at, found.first + base)
            variance = variance if count > 1 else math.nan
            if variance > 0 and count >= FEWEST_TESTED and not (row.inferred and row.excluded):
                p_value = 2 * normal_tail(abs(value) / math.sqrt(variance))
                adjustment = replace(adjustment, p_value=p_value)
            if is_coarse:
                side, people = math.copysign(1, value), min(count, found.people[base])
                value, variance = mean_to_step(value, variance, people, min_cell)
                if adjustment.significant and not value:
                    # A real gap must not be rounded away, so it is the least that is significant.
                    value = side * Z95 * math.sqrt(variance)
            adjustment = replace(adjustment, approximate=is_coarse or is_capped)
            return replace(row, adjusted=self._estimate((value, variance)), adjustment=adjustment)

        rows = tuple(map(filled, table.rows))
        reasons = {row.adjustment.reason for row in rows if row.adjustment} - {_UNKNOWN}
        if _COLLINEAR in reasons and not any(row.adjusted for row in rows):
            summary = replace(summary, problem=self._copy_of_groups(groups))
        return replace(table, rows=rows, model=summary)

    def _reason(self, groups: Membership, found: _GroupFit, at: int, base: int) -> str | None:
        assert found.fit is not None and found.fitted is not None
        if not groups.is_named[at]:
            return _UNKNOWN
        if not found.fitted[at]:
            return _UNIFORM if found.people[at] else _NOBODY
        return (
            None
            if found.fit.equations.determines(found.first + at, found.first + base)
            else _COLLINEAR
        )

    def _copy_of_groups(self, groups: Membership) -> str:
        own = groups.of_rows(self._rows)
        weights = masked(self._own[1], groups.named[self._rows])
        largest = groups.people(self._rows, weights.people).argmax()
        one = (own[:, largest] if own.ndim == 2 else own == largest).astype(np.float64)

        def is_copy(name: str) -> bool:
            fit = fit_linear(self._prepared.only([name]).terms()[0], one, weights)
            return bool(weights.total @ (one - fit.predictor) ** 2 < 1e-9 * weights.total.sum())

        name = next(filter(is_copy, self._prepared.names), None)
        return (
            f"{f'{name!r} gives' if name else 'The controls give'} each person's group, so groups "
            "and controls are collinear, and no like can be compared with like. Leave "
            f"{'it' if name else 'one'} out of --controls."
        )

    def _before(self, raw: GroupMeans | SparseFit | None, at: int, base: int) -> _Contrast | None:
        if not isinstance(raw, GroupMeans):
            return _contrast(raw, at, base) if raw and raw.equations.determines(at, base) else None
        means, variances = raw.means[[at, base]], raw.variances[[at, base]]
        if np.isnan(means).any() or (self.logistic and not 0 < means.min() <= means.max() < 1):
            return None
        if self.logistic:
            means, variances = np.log(means / (1 - means)), variances / (means * (1 - means)) ** 2
        return float(means[0] - means[1]), float(variances.sum())

    def _estimate(self, contrast: _Contrast | None) -> Estimate | None:
        if contrast is None:
            return None
        value, variance = contrast
        if self.logistic:
            return log_normal(math.exp(min(value, 700)), variance)
        return normal_estimate(value, variance)


def _contrast(fit: SparseFit, term: int, other: int) -> _Contrast:
    variances = fit.covariance[term, term] + fit.covariance[other, other]
    value = fit.coefficients[term] - fit.coefficients[other]
    return float(value), float(variances - 2 * fit.covariance[term, other])


def _informative(categories: Sequence[Ints | Floats], shares: Floats, weights: Weights) -> Weights:
    """Without the levels in which all had one decision. The fit tends to that of the other rows."""
    while True:
        kept = weights.total > 0
        hits, misses = kept * shares, kept * (1 - shares)
        for ids in (each.astype(np.intp) for each in categories):
            if not (mixed := (sums_by(ids, hits) > 0) & (sums_by(ids, misses) > 0)).all():
                kept &= mixed.take(ids)
        if not (hits.any() and misses.any()):
            kept[:] = False
        if np.count_nonzero(kept) == np.count_nonzero(weights.total):
            return weights
        weights = masked(weights, kept)
