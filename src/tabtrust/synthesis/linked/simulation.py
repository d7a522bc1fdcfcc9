"""A history's model, kept fitted to its measurements on a simulated population.

A cap shrinks the part of the people whose rows are many and alike. The same cap on the simulated
people shows by how much in each cell, and each measurement is stretched back by that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tabtrust.aggregates.capped_counts import lengths
from tabtrust.aggregates.counts import locate
from tabtrust.aggregates.domain import Marginal
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.graphical.conditional_fitting import ConditionalEstimator
from tabtrust.graphical.consistency import Measurement, Reconciler, shrunk
from tabtrust.graphical.model import Factor
from tabtrust.privacy.linked_views import CappedQuery
from tabtrust.synthesis.linked.drawing import HistorySampler
from tabtrust.synthesis.linked.drawn import Drawn

# The figures below were set on four public panels of 4,700 to 21,000 people.
_SMOOTHING_ROWS = 20
"""Simulated rows that pull a thin cell's shrinkage towards that of its whole table."""
_SHRINKAGE_RELATIVE_STD = 0.1
"""How far the real people's shrinkage of a whole table may be from the simulated people's."""
_STRETCH_ERROR, _SAMPLE_ERROR = 0.3, 0.05
"""For a table of one row a person: the error of its stretching, and a part of each count."""
_BIAS_COST = 0.05
"""The total variation that is put down to a cap that shrinks all the rows away."""
_CAP_QUANTILES = np.linspace(0.05, 0.95, 10)
"""Of the rows, by their person's length: the caps that are considered."""
_RARE_SHARE = 0.22
"""A column's rarest labels have under this share of its rows between them."""


@dataclass(frozen=True)
class CappedCounts:
    """The answer to a `query`, or else a `measurement` of one row of each person."""

    measurement: Measurement
    query: CappedQuery | None


class Simulation:
    """Children of the `drawn` ancestors, whose people stand for `weight` real ones each."""

    def __init__(
        self,
        sampler: HistorySampler,
        base: Sequence[Factor],
        drawn: Mapping[str, Drawn],
        persons: Ints,
        weight: float,
    ):
        """`persons` has the person of each parent."""
        self.context, self.weight = sampler.context, weight
        self.opening = sampler.opening
        self.measured: list[CappedCounts] = []
        self._sampler, self._base, self._drawn, self._persons_of = sampler, base, drawn, persons
        self.estimator = ConditionalEstimator(self.context.order(self.context.drawn), base)
        self._reconciler = Reconciler(self.context.domain)
        self.rng = np.random.default_rng(0)
        self._draw()

    @property
    def rows(self) -> float:
        """The real rows that the simulated ones stand for."""
        return max(self.weight * self.persons.size, 1.0)

    @property
    def people(self) -> float:
        """The real people who have any."""
        return max(self.weight * np.count_nonzero(np.diff(self.persons, prepend=-1)), 1.0)

    def query_for(
        self, marginal: Marginal, sigma: float, among: Flags | bool = True
    ) -> CappedQuery:
        """With the cap that best trades bias against noise, which is `sigma` for a cap of 1.

        Only cells `among` some are counted.
        """
        counted, cells = self.context.counted(marginal) & among, self._cells(marginal)
        own = lengths(cells, self.persons, counted)[counted[cells]]
        caps = np.quantile(own, _CAP_QUANTILES) if own.size else np.ones(1)
        kept = np.array([np.minimum(cap / own, 1).sum() for cap in caps]).clip(min=1)
        noise = 0.4 * counted.sum() * sigma * caps / (self.weight * kept)
        best = np.argmin(noise + _BIAS_COST * (1 - kept / max(own.size, 1)))
        return CappedQuery(marginal, counted, float(caps[best]))

    def of_rare_labels(self, marginal: Marginal) -> Flags:
        """Its cells in which a label that few rows have meets a number of the same row."""
        context, domain = self.context, self.context.domain
        own = [axis for axis in marginal if axis[0] < context.width and axis[0] != context.gap]
        labels = [axis for axis in own if not context.own[axis[0]].ordered]
        rare = np.zeros(domain.cells(marginal), dtype=bool)
        for axis in labels if len(labels) < len(own) else ():
            counts = np.bincount(self._cells((axis,)), minlength=domain.cells((axis,)))
            order = counts.argsort()
            few = order[counts[order].cumsum() < _RARE_SHARE * counts.sum()]
            rare |= np.isin(domain.cell_map(marginal, (axis,)), few)
        return rare

    def fit(self, paces: Sequence[float], may_reorder: bool = True) -> None:
        """Fit and draw in turn, once for each of the `paces`."""
        if not self.persons.size or not self.measured:
            return
        tables, order = self._reconciled(), self.estimator.order
        order = self.context.order(self._order(tables)) if may_reorder else order
        self.estimator.arrange([each.marginal for each in tables], order)
        for at, pace in enumerate(paces):
            self.estimator.fit(self._reconciled() if at else tables, self.codes, self.weight, pace)
            self._draw()

    def add(self, measurement: Measurement, query: CappedQuery | None = None) -> None:
        """Take in the answer to a `query`, or else a table of one row of each person."""
        self.measured.append(CappedCounts(measurement, query))
        self._reconciler.add(measurement)

    def _cells(self, marginal: Marginal) -> Ints:
        return locate(self.context.domain, self.codes, marginal)

    def _draw(self) -> None:
        parents, self.codes = self._sampler.flat(self.estimator.model(), self._drawn, self.rng)
        self.persons = self._persons_of[parents]

    def _reconciled(self) -> list[Measurement]:
        tables = [
            shrunk(table, expected)[0] if len(table.marginal) > 1 else table
            for table, expected in map(self._stretched, self.measured)
        ]
        agreed = zip(tables, self._reconciler.agreeing(tables), strict=True)
        return [Measurement(each.marginal, counts, each.sigmas) for each, counts in agreed]

    def _stretched(self, capped: CappedCounts) -> tuple[Measurement, Floats]:
        """As if no row had been shrunk. Also gives the model's own counts."""
        noisy, query = capped.measurement, capped.query
        cells, size = self._cells(noisy.marginal), noisy.counts.size
        counted = query.counted if query else np.ones(size, dtype=bool)
        if query:
            weights = query.cap / lengths(cells, self.persons, counted).clip(min=query.cap)
        else:
            weights = 1 / np.bincount(self.persons)[self.persons]
        whole, kept = np.bincount(cells, minlength=size), sums_by(cells, weights, size)
        expected = self.weight * whole.astype(np.float64)
        usual = (whole[counted].sum() + 1) / (kept[counted].sum() + 1)
        stretch = (whole + _SMOOTHING_ROWS) / (kept + _SMOOTHING_ROWS / usual)
        counts, sigmas = noisy.counts * stretch, noisy.sigmas * stretch
        if not query:
            errors = _STRETCH_ERROR * abs(np.log(stretch / usual)) + _SAMPLE_ERROR
            sigmas = np.hypot(sigmas, errors * expected)
        is_whole = (counted >= self.context.counted(noisy.marginal)).all()
        if is_whole and not self.context.is_of_changes(noisy.marginal):
            # The total is known already, so what it is off by is an error of the stretching.
            total = max(expected[counted].sum(), 1.0)
            gain = 1 / (1 + (sigmas @ sigmas) / (_SHRINKAGE_RELATIVE_STD * total) ** 2)
            scale = np.clip(1 + gain * (counts.sum() / total - 1), 0.25, 4)
            counts, sigmas = counts / scale, sigmas / scale
        counts = np.where(counted, counts, expected)
        return Measurement(
            noisy.marginal, counts, np.where(counted, sigmas, expected + 1)
        ), expected

    def _order(self, tables: Sequence[Measurement]) -> list[int]:
        """Next comes the column most tied to what is known, so that influence runs outwards."""
        context = self.context
        ties = np.zeros((len(context.domain),) * 2)
        strengths = [(each.marginal, self._dependence(each)) for each in tables]
        strengths += [(each.marginal, 1.0) for each in self._base if not each.weights.all()]
        for marginal, strength in strengths:
            for first, second in combinations(dict(marginal), 2):
                ties[first, second] = ties[second, first] = max(ties[first, second], strength)
        known = [
            *range(context.ancestral, len(context.domain)),
            context.position,
            context.remaining,
        ]
        known += [] if context.time is None else [context.time]
        order = [] if context.gap is None else [context.gap]
        waiting = [column for column in context.drawn if column not in order]
        while waiting:
            pulls = (ties[np.ix_(waiting, [*known, *order])] ** 2).sum(axis=1)
            pulls += 0.01 * (ties[np.ix_(waiting, waiting)] ** 2).sum(axis=1)
            order.append(waiting.pop(int(pulls.argmax())))
        return order

    def _dependence(self, table: Measurement) -> float:
        """The total variation from independence, beyond the noise."""
        domain, independent = self.context.domain, np.full(table.counts.size, self.rows)
        for axis in table.marginal:
            cells = domain.cell_map(table.marginal, (axis,))
            independent *= sums_by(cells, table.counts).clip(min=0)[cells] / self.rows
        return float(
            (abs(table.counts - independent) - table.sigmas).clip(min=0).sum() / self.rows / 2
        )
