"""Fitting a conditional model to noisy marginals, on rows that the model itself has drawn.

A row's context comes from the rows before it, so the fit and the drawing take turns. Their fixed
point is a chain whose own marginals are the measured ones, however long it runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.counts import locate
from tabtrust.aggregates.domain import Marginal
from tabtrust.arrays import Codes, Floats, Ints, sums_by
from tabtrust.graphical.conditional import ConditionalModel, DrawingOrder
from tabtrust.graphical.consistency import Measurement
from tabtrust.graphical.corrections import rescale
from tabtrust.graphical.model import Factor
from tabtrust.graphical.scaling import solve
from tabtrust.kernels import in_threads

_PRIOR_STD, _ONE_WAY_PRIOR_STD = 0.38, 3.0
"""Of a table's log-weights, as in the default method for one table."""
_MAX_LOG_WEIGHT = 8.0
"""Bounds a log-weight, so that a chance in single precision does not vanish."""
_SWEEPS = 2
"""Over a step's tables, between two drawings."""


@dataclass(frozen=True)
class _Term:
    """A table to fit. No step can move rows between its `blocks` of cells."""

    marginal: Marginal
    target: Floats
    sigmas: Floats
    blocks: Ints


class ConditionalEstimator:
    """Keeps log-weights that multiply the `base` factors, from one fit to the next."""

    def __init__(self, order: DrawingOrder, base: Sequence[Factor]):
        self.order, self._base = order, base
        self._logs: dict[Marginal, Floats] = {}
        self._spread: dict[Marginal, tuple[Marginal, Ints]] = {}
        self._terms: list[list[_Term]] = [[] for _ in order.drawn]

    def aim_at(self, tables: Sequence[Measurement], order: DrawingOrder) -> None:
        """The `tables` must agree where they overlap."""
        if order.drawn != self.order.drawn:
            self.order, self._spread = order, {}
        domain = order.domain
        sums: dict[Marginal, Floats] = {}
        for table in tables:
            for part in dict.fromkeys(self._parts(table.marginal)):
                cells = domain.cell_map(table.marginal, part)
                precision = 1 / sums_by(cells, table.sigmas**2).clip(min=1e-6)
                own = np.array([sums_by(cells, table.counts) * precision, precision])
                sums[part] = sums.get(part, 0) + own
        self._terms = [[] for _ in order.drawn]
        # Largest first, so that a column's own counts have the last word.
        for part in sorted(sums, key=lambda each: (len(each), domain.cells(each)), reverse=True):
            weighted, precision = sums[part]
            term = _Term(part, weighted / precision, precision**-0.5, self._blocks(part))
            self._terms[order.last_step(part)].append(term)
        self._logs = {each: self._logs.get(each, np.zeros(domain.cells(each))) for each in sums}

    def factors(self) -> list[Factor]:
        """Those of the model as fitted so far."""
        return [*self._base, *(Factor(each, np.exp(logs)) for each, logs in self._logs.items())]

    def model(self) -> ConditionalModel:
        """For drawing."""
        factors = self.factors()
        for each in (factor.marginal for factor in factors):
            if each not in self._spread and self.order.last_step(each) >= 0:
                self._spread[each] = self.order.spread(each)
        return ConditionalModel(self.order, factors, self._spread)

    def fit(self, codes: Codes, weight: float, pace: float = 1.0) -> None:
        """Move that part of the way to the best fit on `codes`, whose rows stand for `weight` each."""
        before = {each: logs.copy() for each, logs in self._logs.items()}
        self.model()
        in_threads(lambda step: self._fit_step(step, codes, weight), range(len(self._terms)))
        for each, logs in self._logs.items():
            logs += (1 - pace) * (before[each] - logs)

    def _fit_step(self, step: int, codes: Codes, weight: float) -> None:
        order, terms = self.order, self._terms[step]
        if not terms:
            return
        size, rows = order.domain.sizes[order.drawn[step]][0], codes.shape[1]
        fitted = [Factor(term.marginal, np.exp(self._logs[term.marginal])) for term in terms]
        factors = [*(each for each in self._base if order.last_step(each.marginal) == step), *fitted]
        contexts = {
            each.marginal: locate(order.domain, codes, self._spread[each.marginal][0]).astype("u4")
            for each in factors
        }
        chances = np.ones(rows * size, dtype=np.float32)
        runs = np.arange(rows + 1, dtype=np.uint32) * size, np.zeros(rows, dtype=np.uint32)

        def counts_after(factor: Factor, counted: Marginal) -> Floats:
            """One pass over the rows applies a factor and counts a table."""
            change = factor.weights[self._spread[factor.marginal][1]].astype(np.float32)
            cells = self._spread[counted][1]
            counts = np.zeros(cells.shape)
            # A row with no possible option would divide by zero.
            change = np.maximum(change / max(change.max(), 1e-30), 1e-12)
            rescale(chances, *runs, change, contexts[factor.marginal], contexts[counted], counts)
            return weight * sums_by(cells.ravel(), counts.ravel(), order.domain.cells(counted))

        for factor in factors[:-1]:
            counts_after(factor, terms[-1].marginal)
        last = factors[-1]
        for term in terms * _SWEEPS:
            counts = counts_after(last, term.marginal)
            drawn, measured = (sums_by(term.blocks, each) for each in (counts, term.target))
            target = term.target + counts * ((drawn - measured) / (drawn + 1e-9))[term.blocks]
            prior_std = _PRIOR_STD if len(term.marginal) > 1 else _ONE_WAY_PRIOR_STD
            solve(counts, target, term.sigmas, prior_std, _MAX_LOG_WEIGHT, self._logs[term.marginal])
            last = Factor(term.marginal, counts)

    def _parts(self, marginal: Marginal) -> Iterator[Marginal]:
        """As much of a table as is known after each of its steps, and each drawn axis alone."""
        steps = {axis: self.order.step_of(axis[0]) for axis in marginal}
        for axis, step in steps.items():
            if step >= 0:
                yield tuple(each for each in marginal if steps[each] <= step)
                yield (axis,)

    def _blocks(self, marginal: Marginal) -> Ints:
        domain, step = self.order.domain, self.order.last_step(marginal)
        known = tuple(axis for axis in marginal if self.order.step_of(axis[0]) < step)
        blocks = domain.cell_map(marginal, known)
        for axis in (axis for axis in marginal if axis not in known):
            if axis[0] in self.order.derived:
                is_absent = domain.cell_map(marginal, (axis,)) == domain.cells((axis,)) - 1
                blocks = 2 * blocks + is_absent
        return blocks
