"""An audit's figures as a report may show them: computed again from published counts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.fairness.audit.metrics import RATES, Drift, GroupMetrics, curve_of, rates_of
from tabtrust.fairness.audit.search import Search, Subgroup
from tabtrust.fairness.audit.sums import PEOPLE, WEIGHT, Sums, Terms
from tabtrust.fairness.grouping import Grouping
from tabtrust.fairness.suppression import (
    Published,
    Suppression,
    estimate_to_step,
    rescaled,
    step_for,
    to_step,
)
from tabtrust.proportions import Estimate
from tabtrust.table.bands import Groups

_COARSEST_STEP = 0.1
"""A measure from 0 to 1 is withheld if it would have to be rounded more than this."""


@dataclass(frozen=True, eq=False)
class Publisher:
    """Hides the small ones among the `finest` named groups, whose `sums` these are.

    With the rows that have no outcome, those groups have `whole` people.
    """

    terms: Terms
    finest: Groups
    sums: Sums
    whole: Floats | None
    min_cell: int

    @cached_property
    def suppression(self) -> Suppression:
        """Hidden people blend in by their decisions and by their outcomes, or else by neither."""
        people = self._people.sum(axis=1)
        cells = people.reshape(-1, 2, 2)
        mixed = np.asarray(cells.sum(axis=1).all(axis=1) & cells.sum(axis=2).all(axis=1))
        counts = np.where(mixed[:, None], people, people.sum(axis=1, keepdims=True) * [1, 0, 0, 0])
        return Suppression.of(counts, self.min_cell, whole=self.whole)

    def rows(
        self, grouping: Grouping, sums: Sums, exact: Sequence[GroupMetrics]
    ) -> Sequence[GroupMetrics]:
        """Those of a table's `exact` rows that may be shown."""
        if not self.suppression.hidden.any() and min(row.count for row in exact) >= self.min_cell:
            return exact
        publish: Callable[[Floats], Published]
        if grouping.finest is self.finest:
            people, publish = (
                self._people,
                partial(self.suppression.publish, within=grouping.within),
            )
        else:
            people = self._across(grouping.groups().rows[0], len(exact))
            publish = partial(self._publish_across, blends=True)
        whole = publish(people.sum(axis=1))
        labels = people.reshape(*people.shape[:-1], 2, 2).sum(axis=-1)
        bands = np.stack([publish(each).counts for each in labels.swapaxes(0, 1)], axis=1)
        true = sums.cells.sum(axis=1).reshape(-1, 4, 4)
        cells = rescaled(true, whole.counts, PEOPLE)
        means = rescaled(true, np.ones_like(whole.counts), PEOPLE)[..., WEIGHT]
        curves = rescaled(sums.cells.sum(axis=3), bands, PEOPLE)
        withheld = {name: whole.rate_is_open(*sides) for name, sides in RATES.items()}
        bounds = {name: whole.rate_bounds(*sides, means) for name, sides in RATES.items()}
        return [
            self._row(
                exact[at],
                cells[at],
                curves[at],
                {name: (low[at], high[at]) for name, (low, high) in bounds.items()},
                [name for name, each in withheld.items() if each[at]],
            )
            if whole.approximate[at]
            else exact[at]
            for at in np.flatnonzero(whole.shown).tolist()
        ]

    def search(self, found: Search, members: Sequence[Flags]) -> Search:
        """A rule can pick out a named group, so its figures are treated as one's are."""
        if not self.suppression.hidden.any():
            return found
        subgroups = tuple(map(self._subgroup, found.subgroups, members))
        return replace(found, p_value=_rough(found.p_value), subgroups=subgroups)

    def _subgroup(self, found: Subgroup, rows: Flags) -> Subgroup:
        people = self._across(rows.view(np.uint8), 2).sum(axis=1)
        published = self._publish_across(people, {*found.columns}.isdisjoint(self.finest.columns))
        if not published.approximate[1] or not found.columns:
            return found
        counts = published.counts[1]
        step = step_for(count := max(round(counts.sum()), self.min_cell), self.min_cell)
        plain = not self.terms.cases.weights.sampled and counts.any()
        return replace(
            found,
            count=count,
            observed=counts[2:].sum() / counts.sum() if plain else to_step(found.observed, step),
            predicted=to_step(found.predicted, min(step, _COARSEST_STEP)),
            gap=estimate_to_step(found.gap, min(step, _COARSEST_STEP)),
            p_value=_rough(found.p_value),
            approximate=True,
        )

    @cached_property
    def _people(self) -> Floats:
        """Shaped (finest group, band of scores, cell of the confusion matrix)."""
        return self.sums.cells[..., PEOPLE].reshape(len(self.finest), self.terms.count, 4)

    def _publish_across(self, counts: Floats, blends: bool) -> Published:
        """From `counts` by (finest group, group, outcome)."""
        suppression = self.suppression
        complement = counts[np.arange(len(counts)) == suppression.complement].sum(axis=(0, 2))
        hidden = counts[suppression.hidden].sum(axis=0)
        return suppression.publish_across(
            counts.sum(axis=0), hidden, complement=complement, blends=blends
        )

    def _across(self, groups: Ints, size: int) -> Floats:
        """Shaped (finest group, band, group, cell), for groups that cut across the named ones."""
        cases, shape = self.terms.cases, (len(self.finest), self.terms.count, size, 4)
        kinds = 2 * cases.label + (cases.label if cases.decision is None else cases.decision)
        cells = np.ravel_multi_index((self.finest.rows[0], self.terms.bands, groups, kinds), shape)
        return sums_by(cells, cases.weights.people, math.prod(shape)).reshape(shape)

    def _row(
        self,
        exact: GroupMetrics,
        cells: Floats,
        curve: Floats,
        bounds: dict[str, tuple[float, float]],
        withheld: Sequence[str],
    ) -> GroupMetrics:
        people = cells[:, PEOPLE]
        count, rarer = (
            max(round(people.sum()), self.min_cell),
            people.reshape(2, 2).sum(axis=1).min(),
        )
        rates, sizes = rates_of(cells, exact.confusion is not None)
        for name in rates.keys() & withheld:
            rates[name], sizes[name] = Estimate(), 0.0
        steps = {
            name: step_for(rarer if name in ("auc", "ks") else count, self.min_cell)
            for name in exact.metrics.keys() - rates.keys()
        }
        others = {
            name: estimate_to_step(exact.metrics[name], step)
            if step <= _COARSEST_STEP
            else Estimate()
            for name, step in steps.items()
        }
        weight = float(cells[:, WEIGHT].sum())
        return GroupMetrics(
            exact.group,
            count,
            weight / float(self.sums.cells[..., WEIGHT].sum()),
            {name: (rates | others)[name] for name in exact.metrics},
            sizes,
            None,
            tuple(curve_of(curve, weight)) if "outcome_rate" not in withheld else (),
            exact.binless and self._drift(exact.binless, exact.count),
            {name: bounds[name] for name in rates},
        )

    def _drift(self, exact: Drift, count: int) -> Drift:
        """In standard deviations, of which one is worth so many people."""
        people = exact.range * count / exact.statistic if exact.statistic else 1.0
        step = step_for(people, self.min_cell)
        return Drift.of(math.nan, to_step(exact.statistic, step) if step <= 1 else math.nan)


def _rough(p_value: float) -> float:
    """To one digit, which is too few to solve for a count."""
    return float(f"{p_value:.1g}")
