"""Fitting a conditional model to noisy marginals, on rows that the model itself has drawn.

A row's context comes from the rows before it, so the fit and the drawing take turns. Their fixed
point is a chain whose own marginals are the measured ones, however long it runs.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations

import numpy as np

from tabtrust.aggregates.counts import locate
from tabtrust.aggregates.domain import Marginal, covers, overlap
from tabtrust.arrays import Codes, Floats, Ints, sums_by
from tabtrust.graphical.conditional import ConditionalModel, DrawingOrder
from tabtrust.graphical.consistency import Measurement
from tabtrust.graphical.model import Factor
from tabtrust.graphical.scaling import solve
from tabtrust.graphical.steps import Singles
from tabtrust.kernels import in_threads, kernel

_PRIOR_STD, _ONE_WAY_PRIOR_STD = 0.38, 3.0
"""Of a table's log-weights, as in the default method for one table."""
_MAX_LOG_WEIGHT = 8.0
"""Bounds a log-weight, so that a chance in single precision does not vanish."""
_SWEEPS = 2
"""Over a step's tables that remember no earlier row, between two drawings. The others get one."""
_PACE, _MEMORY_PACE, _MAX_MOVE = 0.7, 0.9, 1.5
"""The part of its move that each kind keeps, and a bound. A move also shifts later contexts."""
_RELATIVE_STD, _SAMPLING = 0.03, 2.0
"""The error of a drawn count: a part of it, and so many times the variance of independent rows."""


@dataclass(frozen=True)
class _Term:
    """A table to fit. No step can move rows between its `blocks` of cells.

    `sources` has the position of each measured table that covers it, with a map of the cells.
    """

    marginal: Marginal
    sources: list[tuple[int, Ints]]
    blocks: list[Ints]

    def target(self, tables: Sequence[Measurement]) -> Measurement:
        """The tables agree already, so only their precision is pooled."""
        variances = [sums_by(cells, tables[at].sigmas ** 2) for at, cells in self.sources]
        precisions = 1 / np.clip(variances, 1e-6, None)
        counts = [sums_by(cells, tables[at].counts) for at, cells in self.sources]
        mean = np.average(counts, axis=0, weights=precisions)
        return Measurement(self.marginal, mean, precisions.sum(axis=0) ** -0.5)


class ConditionalEstimator:
    """Keeps log-weights that multiply the `base` factors, from one fit to the next."""

    def __init__(self, order: DrawingOrder, base: Sequence[Factor]):
        self.order, self._base = order, base
        self._logs: dict[Marginal, Floats] = {}
        self._spread: dict[Marginal, tuple[Marginal, Ints]] = {}
        self._terms: list[list[_Term]] = [[] for _ in order.drawn]

    def arrange(self, marginals: Sequence[Marginal], order: DrawingOrder) -> None:
        """Prepare for fits to tables of these `marginals`, drawn in that `order`."""
        if order.drawn != self.order.drawn:
            self.order, self._spread = order, {}
        domain, parts = order.domain, {part for each in marginals for part in self._parts(each)}
        singles = {part for part in parts if len(part) == 1}
        parts -= {a for a, b in permutations(singles, 2) if covers(b, a)}
        self._terms = [[] for _ in order.drawn]
        # Largest first, so that a column's own counts have the last word.
        for part in sorted(parts, key=lambda each: (len(each), domain.cells(each), each)):
            sources = [
                (at, domain.cell_map(each, part))
                for at, each in enumerate(marginals)
                if covers(each, part)
            ]
            smaller = self._terms[order.last_step(part)]
            blocks = self._blocks(part, [term.marginal for term in smaller])
            smaller.insert(0, _Term(part, sources, blocks))
        kept = (term.marginal for terms in self._terms for term in terms)
        self._logs = {each: self._logs.get(each, np.zeros(domain.cells(each))) for each in kept}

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

    def fit(self, tables: Sequence[Measurement], codes: Codes, weight: float, pace: float) -> None:
        """Move that part of the way to the `tables`, which must agree where they overlap.

        Each row of the `codes` stands for `weight` real ones.
        """
        self.model()
        in_threads(partial(self._fit_step, tables, codes, weight, pace), range(len(self._terms)))

    def _fit_step(
        self, tables: Sequence[Measurement], codes: Codes, weight: float, pace: float, step: int
    ) -> None:
        order, terms = self.order, self._terms[step]
        fitted = [Factor(term.marginal, np.exp(self._logs[term.marginal])) for term in terms]
        factors = [
            *(each for each in self._base if order.last_step(each.marginal) == step),
            *fitted,
        ]
        contexts = {
            each.marginal: locate(order.domain, codes, self._spread[each.marginal][0]).astype("u4")
            for each in factors
        }
        chances = _Chances(order, self._spread, contexts, weight)
        chances.multiply(each for each in factors if not order.remembered(each.marginal))
        forgetful = chances.copy()
        chances.multiply(each for each in factors if order.remembered(each.marginal))
        lasting = [term for term in terms if not order.remembered(term.marginal)]
        ratios = [
            chances.counts(term.marginal) / (forgetful.counts(term.marginal) + 1e-30)
            for term in lasting
        ]
        before = {term.marginal: self._logs[term.marginal].copy() for term in terms}
        scaled = partial(
            self._scaled, {term.marginal: term.target(tables) for term in terms}, weight
        )
        for term, ratio in [*zip(lasting, ratios, strict=True)] * _SWEEPS:
            forgetful.multiply([scaled(term, ratio * forgetful.counts(term.marginal))])
        for term in (term for term in terms if order.remembered(term.marginal)):
            chances.multiply([scaled(term, chances.counts(term.marginal))])
        for marginal, logs in before.items():
            share = pace * (_MEMORY_PACE if order.remembered(marginal) else _PACE)
            self._logs[marginal] = logs + share * (self._logs[marginal] - logs).clip(
                -_MAX_MOVE, _MAX_MOVE
            )

    def _scaled(
        self, targets: Mapping[Marginal, Measurement], weight: float, term: _Term, counts: Floats
    ) -> Factor:
        """Update a term's log-weights, given the model's `counts`, and give the change."""
        target, sigmas = targets[term.marginal].counts, targets[term.marginal].sigmas
        for blocks in term.blocks * min(len(term.blocks), 3):
            drawn, measured = (sums_by(blocks, each) for each in (counts, target))
            target = target + counts * ((drawn - measured) / (drawn + 1e-9))[blocks]
        prior_std = _PRIOR_STD if len(term.marginal) > 1 else _ONE_WAY_PRIOR_STD
        sigmas = np.sqrt(sigmas**2 + (_RELATIVE_STD * counts) ** 2 + _SAMPLING * weight * counts)
        solve(counts, target, sigmas, prior_std, _MAX_LOG_WEIGHT, self._logs[term.marginal])
        return Factor(term.marginal, counts)

    def _parts(self, marginal: Marginal) -> Iterator[Marginal]:
        """As much of a table as is known after each of its steps, and each drawn axis alone."""
        steps = {axis: self.order.step_of(axis[0]) for axis in marginal}
        for axis, step in steps.items():
            if step >= 0:
                yield (known := tuple(each for each in marginal if steps[each] <= step))
                for part in (self._without_memory(known), (axis,)):
                    if any(column == self.order.drawn[step] for column, _ in part) or (
                        part and self.order.remembered(part)
                    ):
                        yield part

    def _without_memory(self, marginal: Marginal) -> Marginal:
        """All that is kept of an earlier row is whether there is one."""
        order = self.order
        remembered = order.remembered(marginal)
        kept = [axis for axis in marginal if axis not in remembered]
        changes = [column for column, _ in remembered if column in order.derived]
        return tuple(
            sorted([*kept, *((each, len(order.domain.sizes[each]) - 1) for each in changes[:1])])
        )

    def _blocks(self, marginal: Marginal, smaller: Sequence[Marginal]) -> list[Ints]:
        order, step = self.order, self.order.last_step(marginal)
        known = [axis for axis in marginal if order.step_of(axis[0]) < step]
        known += [
            (c, len(order.domain.sizes[c]) - 1)
            for c, _ in marginal
            if c in order.derived and order.step_of(c) == step
        ]
        parts = [
            tuple(sorted(known)),
            *([self._without_memory(marginal)] if order.remembered(marginal) else []),
        ]
        parts = [*dict.fromkeys([*parts, *(overlap(marginal, each) for each in smaller)])]
        parts = [each for each in parts if each != marginal]
        widest = [
            each
            for each in parts
            if not any(covers(other, each) and other != each for other in parts)
        ]
        return [order.domain.cell_map(marginal, each) for each in widest]


class _Chances:
    """Each row's chances at one step. `contexts` has its cell in the context of each marginal."""

    def __init__(
        self,
        order: DrawingOrder,
        spread: Mapping[Marginal, tuple[Marginal, Ints]],
        contexts: Mapping[Marginal, Ints],
        weight: float,
    ):
        self._domain, self._spread, self._contexts, self._weight = (
            order.domain,
            spread,
            contexts,
            weight,
        )
        marginal, cells = next(iter(contexts.items()))
        size = spread[marginal][1].shape[1]
        self._chances = np.full((cells.size, size), 1 / size, dtype=np.float32)

    def copy(self) -> "_Chances":
        other = copy.copy(self)
        other._chances = self._chances.copy()
        return other

    def multiply(self, factors: Iterable[Factor]) -> None:
        for factor in factors:
            # A row with no possible option would divide by zero.
            weights = np.maximum(factor.weights / max(factor.weights.max(), 1e-30), 1e-12)
            change = weights.astype(np.float32)[self._spread[factor.marginal][1]]
            _multiply(self._chances, change, self._contexts[factor.marginal])

    def counts(self, marginal: Marginal) -> Floats:
        cells = self._spread[marginal][1]
        counts = np.zeros(cells.shape)
        _add(self._chances, self._contexts[marginal], counts)
        return self._weight * sums_by(cells.ravel(), counts.ravel(), self._domain.cells(marginal))


@kernel
def _multiply(chances: Singles, change: Singles, contexts: Ints) -> None:
    for row in range(contexts.size):
        context, total = contexts[row], np.float32(0)
        for option in range(chances.shape[1]):
            chances[row, option] *= change[context, option]
            total += chances[row, option]
        scale = np.float32(1) / total
        for option in range(chances.shape[1]):
            chances[row, option] = max(chances[row, option] * scale, np.float32(1e-20))


@kernel
def _add(chances: Singles, contexts: Ints, counts: Floats) -> None:
    for row in range(contexts.size):
        context = contexts[row]
        for option in range(chances.shape[1]):
            counts[context, option] += chances[row, option]
