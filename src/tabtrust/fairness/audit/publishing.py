"""An audit's figures as a report may show them: computed again from published counts."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tabtrust.aggregates.group_stats import Tally
from tabtrust.aggregates.proportions import Estimate
from tabtrust.aggregates.suppression import (
    Published,
    SmallCellSuppression,
    estimate_to_step,
    rescaled,
    step_for,
    to_step,
)
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.binning import Groups
from tabtrust.data.groups import Grouping
from tabtrust.fairness.audit.metrics import RATES, GroupMetrics, curve_of, rates_of
from tabtrust.fairness.audit.search import Search, Subgroup
from tabtrust.fairness.audit.sums import PEOPLE, SCORE, WEIGHT, Sums, Terms

_COARSEST_STEP = 0.05
"""A subgroup's gap is rounded no more than this, or a finding could be shown as no gap."""
_Publish = Callable[[SmallCellSuppression, Floats], Published]


@dataclass(frozen=True, eq=False)
class AuditPublisher:
    """Applies the `suppression` of the `finest` named groups, whose `sums` these are."""

    terms: Terms
    finest: Groups
    sums: Sums
    suppression: SmallCellSuppression

    @property
    def min_cell(self) -> int:
        """The fewest people who are shown."""
        return self.suppression.min_cell

    def rows(self, grouping: Grouping, exact: Sequence[GroupMetrics]) -> Sequence[GroupMetrics]:
        """Those of a table's `exact` rows that may be shown."""
        if not self.suppression.hidden.any() and min(row.count for row in exact) >= self.min_cell:
            return exact
        groups = grouping.groups().rows[0]
        publish: _Publish
        if grouping.finest is self.finest:
            people = self._people
            publish = partial(SmallCellSuppression.publish, within=grouping.within)
        else:
            people = self._across(groups, len(exact))
            publish = partial(_publish_across, blends=True)
        published = publish(self.suppression, people.sum(axis=1))
        rows = dict(enumerate(exact))
        if (moved := np.flatnonzero(published.approximate & published.shown)).size:
            score_bins = self._bands(people, publish, published)
            sums = self._reweighted(groups, published)
            stats = sums.stats.as_published(published)
            rates = rates_of(stats, self.terms.cases)
            unknown = {name: published.rate_is_open(*RATES[name][:2]) for name in rates[0]}
            for at in moved.tolist():
                withheld = [name for name, each in unknown.items() if each[at]]
                rows[at] = self._row(exact[at], sums[at], rates[at], withheld, score_bins[at])
        return [rows[at] for at in np.flatnonzero(published.shown).tolist()]

    def search(self, found: Search, members: Sequence[Flags]) -> Search:
        """A rule can pick out a named group, so its figures are treated as one's are."""
        if not self.suppression.hidden.any():
            return found
        hidden = self.suppression.hidden[self.finest.rows[0]]
        subgroups = tuple(
            self._subgroup(each, rows)
            for each, rows in zip(found.subgroups, members, strict=True)
            # Many rows of a hidden group may still be of a few people.
            if not hidden[rows].all()
            or self.suppression.people[np.unique(self.finest.rows[0][rows])].sum() >= self.min_cell
        )
        return replace(found, p_value=_rough(found.p_value), subgroups=subgroups)

    @cached_property
    def _people(self) -> Floats:
        """Shaped (finest group, bin of scores, cell of the confusion matrix)."""
        return self.sums.cells[..., PEOPLE].reshape(len(self.finest), self.terms.count, 4)

    @cached_property
    def _kinds(self) -> Ints:
        """Each case's cell of the confusion matrix."""
        label, decision = self.terms.cases.label, self.terms.cases.decision
        return 2 * label.astype(np.int32) + (label if decision is None else decision)

    def _across(self, groups: Ints, size: int) -> Floats:
        """Shaped (finest group, bin, group, cell), for groups that cut across the named ones."""
        shape = len(self.finest), self.terms.count, size, 4
        places = self.finest.rows[0], self.terms.score_bins, groups, self._kinds
        cells, people = np.ravel_multi_index(places, shape), self.terms.cases.weights.people
        return sums_by(cells, people, math.prod(shape)).reshape(shape)

    def _bands(self, people: Floats, publish: _Publish, published: Published) -> Floats:
        """The published people by (group, bin of scores, outcome)."""
        pooled, decision = published.counts.reshape(-1, 2, 2), self.terms.cases.decision
        if (
            decision is not None
            and self.terms.count == 2
            and (self.terms.score_bins == decision).all()
        ):
            return pooled.swapaxes(1, 2)
        labels = people.reshape(*people.shape[:-1], 2, 2).sum(axis=-1).swapaxes(0, 1)
        unswapped = replace(self.suppression, swaps=())
        bands = np.stack([publish(unswapped, each).counts for each in labels], axis=1)
        # A group's bands must not add up to its counts before a swap.
        for at in filter(published.is_swapped, range(len(bands))):
            own, totals = bands[at], pooled[at].sum(axis=1)
            own[own.argmax(axis=0), [0, 1]] += totals - own.sum(axis=0)
            bands[at] = own.clip(min=0) * (totals > 0)
        return bands

    def _reweighted(self, groups: Ints, published: Published) -> Sums:
        """The sums of the cases, moved and weighted so that they have the published counts.

        Rounding the true AUC, bias and loss would not do: each has its own steps, and for a score
        of a few values they would narrow a count down between them.
        """
        cases, size = self.terms.cases, len(published.counts)
        hidden = self.suppression.hidden[self.finest.rows[0]] | ~published.shown[groups]
        if published.holds.any():
            few = published.left_out | ~published.shown
            groups = np.where(hidden & few[groups], published.holds.argmax(), groups)
        cells = groups * 4 + self._kinds
        true = sums_by(cells, cases.weights.people, 4 * size)
        factors = (published.counts.ravel() / true.clip(min=1))[cells]
        people, total, squares = (
            getattr(cases.weights, name) * factors for name in ("people", "total", "squares")
        )
        weights = replace(cases.weights, people=people, total=total, squares=squares)
        terms = replace(self.terms, cases=replace(cases, weights=weights))
        return Sums.of(terms, groups, [np.arange(size)])[0]

    def _row(
        self,
        exact: GroupMetrics,
        sums: Sums,
        rates: Mapping[str, Tally],
        withheld: Sequence[str],
        score_bins: Floats,
    ) -> GroupMetrics:
        """`score_bins` are the group's published people by score and outcome."""
        count = max(rates["outcome_rate"].count, self.min_cell)
        bounds = {name: each.bounds or (0.0, 1.0) for name, each in rates.items()}
        shown = {
            name: Estimate() if name in withheld else each.estimate for name, each in rates.items()
        }
        sizes = {name: each.size * (name not in withheld) for name, each in rates.items()}
        if "outcome_rate" in withheld or not sums.cells[..., WEIGHT].any():
            metrics = dict.fromkeys(exact.metrics, Estimate()) | shown
            return GroupMetrics(exact.group, count, 0.0, metrics, sizes, None, (), None, bounds)
        everyone = float(self.sums.cells[..., WEIGHT].sum())
        row = GroupMetrics.of(exact.group, sums, rates, self.terms.cases, everyone)
        # The user's own metrics come from the rows, and can only be rounded.
        step = step_for(count, self.min_cell)
        own = {name: estimate_to_step(each, step) for name, each in exact.metrics.items()}
        bands = rescaled(sums.cells.sum(axis=2), score_bins, PEOPLE)
        curve = curve_of(bands, row.share * everyone, self.terms.cases.sign, sums)
        metrics = own | row.metrics | shown
        return replace(
            row,
            count=count,
            metrics=metrics,
            sizes=sizes,
            confusion=None,
            curve=(*curve,),
            bounds=bounds,
        )

    def _subgroup(self, found: Subgroup, rows: Flags) -> Subgroup:
        people = self._across(rows.view(np.uint8), 2).sum(axis=1)
        blends = {*found.columns}.isdisjoint(self.finest.columns)
        published = _publish_across(self.suppression, people, blends)
        if not published.approximate[1] or not found.columns:
            return found
        sums = self._reweighted(rows.astype(np.int32), published)[1]
        count = max(round(published.counts[1].sum()), self.min_cell)
        step = min(step_for(count / 2, self.min_cell), _COARSEST_STEP)
        observed, predicted = to_step(found.observed, step), to_step(found.predicted, step)
        if sums.cells[..., WEIGHT].any():
            no, yes = sums.cells.sum(axis=(0, 2))
            observed = float(yes[WEIGHT] / (no + yes)[WEIGHT])
            if self.terms.cases.is_probability:
                predicted = float((no + yes)[SCORE] / (no + yes)[WEIGHT])
            else:
                predicted = float(sums.usual.sum() / (no + yes)[WEIGHT])
        # Only the allowance for luck is rounded.
        plain = found.observed - found.predicted
        gap = (observed - predicted + to_step(each - plain, step / 2) for each in found.gap)
        figures = count, observed, predicted, Estimate(*gap), _rough(found.p_value)
        return Subgroup(found.rule, found.columns, found.conditions, *figures, approximate=True)


def _publish_across(suppression: SmallCellSuppression, counts: Floats, blends: bool) -> Published:
    """From `counts` by (finest group, group, outcome)."""
    sizes, hidden = counts.sum(axis=2), counts[suppression.hidden].sum(axis=0)
    complement = sizes[np.arange(len(counts)) == suppression.complement].sum(axis=0)
    within = np.where((sizes > 0).sum(axis=1) == 1, sizes.argmax(axis=1), -1)
    return suppression.publish_across(
        counts.sum(axis=0), hidden, complement=complement, blends=blends, within=within
    )


def _rough(p_value: float) -> float:
    """To one digit, which is too few to solve for a count."""
    return float(f"{p_value:.1g}")
