"""Fitting the tables that the junction tree has no room for.

The tree gives each step's chances. A table outside it reweighs those of every step that refines one
of its columns, as the terms of a multinomial logistic regression on the earlier steps would. The
weights are fitted by iterative scaling, step by step, on a sample that is drawn along the way. So
time grows with the number of tables and not with how they interlock, and rows are drawn exactly.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.graphical.balancing import Balancer
from tabtrust.graphical.consistency import Measurement
from tabtrust.graphical.model import CorrectionFactor, GraphicalModel, Projections
from tabtrust.graphical.projection import Projection
from tabtrust.graphical.scaling import solve
from tabtrust.graphical.steps import Options, Singles, Step, options, steps
from tabtrust.kernels import kernel

_PRIOR_STD, _ONE_WAY_PRIOR_STD = 0.2, 3.0
"""Of the log-weights at one step. A table has several steps, and the tree has the strong links."""
_MAX_LOG_WEIGHT = 10.0
"""Bounds a log-weight, so that a chance in single precision does not vanish."""


@dataclass(frozen=True)
class _Term:
    """A table as one step sees it, laid out as the step's weights are."""

    marginal: Marginal
    target: Floats
    sigmas: Floats
    logs: Floats


class Corrector:
    """Keeps the log-weights of the corrections from one fit to the next."""

    def __init__(self, domain: Domain):
        self._domain = domain
        self._projections: Projections = {}
        self.corrections: list[CorrectionFactor] = []

    def fit(
        self,
        model: GraphicalModel,
        tables: Sequence[Measurement],
        total: float,
        rows: int,
        sweeps: int,
        rng: np.random.Generator,
    ) -> Codes:
        """Fit the corrections of `model` to `tables` of `total` rows, and return the sample."""
        codes = np.zeros((len(self._domain), rows), dtype=np.uint16)
        earlier = {each.marginal: each.weights for each in self.corrections}
        self.corrections = []
        for step in steps(model):
            terms = self._terms(step, tables, earlier)
            begun = replace(step, corrections=_as_corrections(step, terms))
            balanced = [step.context, *(step.others(term.marginal) for term in terms)]
            batches: Iterable[Options] = options(begun, codes)
            if terms:
                batches = list(batches)
                _scale(step, terms, batches, total / rows, sweeps)
                self.corrections += _as_corrections(step, terms)
            balancer = Balancer(step, balanced, rows)
            for batch in batches:
                balancer.draw(codes, batch, batch.cells, rng)
        return codes

    def _terms(
        self, step: Step, tables: Sequence[Measurement], earlier: dict[Marginal, Floats]
    ) -> list[_Term]:
        """Largest first, so that the column's own counts have the last word."""
        sums: dict[Marginal, Floats] = {}
        for table in tables if step.level else ():
            if (visible := step.visible(table.marginal)) is not None:
                key = (table.marginal, visible)
                if key not in self._projections:
                    self._projections[key] = Projection(self._domain, *key)
                project = self._projections[key].sum
                precision = 1 / project(table.sigmas**2).clip(min=1e-6)
                own = np.array([project(table.counts) * precision, precision])
                sums[visible] = sums.get(visible, 0) + own
        if not step.context and all(len(each) == 1 for each in sums):
            return []
        terms = []
        for marginal in sorted(sums, key=self._domain.cells, reverse=True):
            weighted, precision = sums[marginal]
            logs = np.log(earlier.get(marginal, np.ones(precision.size)))
            parts = (weighted / precision, precision**-0.5, logs)
            terms.append(_Term(marginal, *(step.arranged(marginal, each) for each in parts)))
        return terms


def _as_corrections(step: Step, terms: Sequence[_Term]) -> list[CorrectionFactor]:
    return [
        CorrectionFactor(term.marginal, step.restored(term.marginal, np.exp(term.logs)))
        for term in terms
    ]


def _scale(
    step: Step, terms: Sequence[_Term], batches: Sequence[Options], weight: float, sweeps: int
) -> None:
    """Rescale the batches' chances towards each term in turn. A row stands for `weight` rows."""
    ends = np.unique(step.last)
    # One pass over the rows applies the last term's change and counts the next term.
    last, change = 0, np.ones(terms[0].logs.shape, dtype=np.float32)
    for turn in range(sweeps * len(terms) + 1):
        at = turn % len(terms)
        term, counts = terms[at], np.zeros(terms[at].logs.shape)
        for each in batches:
            cells = each.cells[last + 1], each.cells[at + 1]
            _rescale(each.chances, each.starts, each.firsts, change, *cells, counts)
        if turn == sweeps * len(terms):
            return
        counts *= weight
        target = term.target.copy()
        _match_totals(counts, target, ends)
        prior_std = _PRIOR_STD if len(term.marginal) > 1 else _ONE_WAY_PRIOR_STD
        flat = (counts.ravel(), target.ravel(), term.sigmas.ravel())
        solve(*flat, prior_std, _MAX_LOG_WEIGHT, term.logs.ravel())
        last, change = at, counts.astype(np.float32)


@kernel
def _rescale(
    chances: Singles,
    starts: Ints,
    firsts: Ints,
    change: Singles,
    changed_cells: Ints,
    counted_cells: Ints,
    counts: Floats,
) -> None:
    one = np.uint64(1)
    for row in range(firsts.size):
        first, start = np.uint64(firsts[row]), np.uint64(starts[row])
        number = np.uint64(starts[row + 1] - starts[row])
        changed, counted = changed_cells[row], counted_cells[row]
        if number == 2:
            # The commonest case, in which a loop over the options would cost more than its body.
            left = chances[start] * change[changed, first]
            right = chances[start + one] * change[changed, first + one]
            scale = np.float32(1) / (left + right)
            chances[start], chances[start + one] = left * scale, right * scale
            counts[counted, first] += left * scale
            counts[counted, first + one] += right * scale
            continue
        total = np.float32(0)
        for option in range(number):
            total += chances[start + option] * change[changed, first + option]
        scale = np.float32(1) / total
        for option in range(number):
            chance = chances[start + option] * change[changed, first + option] * scale
            chances[start + option] = chance
            counts[counted, first + option] += chance


@kernel
def _match_totals(counts: Floats, target: Floats, ends: Ints) -> None:
    """Give `target` the total of `counts` in each run of options, since no step can move that."""
    for cell in range(counts.shape[0]):
        start = 0
        for end in ends:
            drawn = measured = 0.0
            for option in range(start, end):
                drawn += counts[cell, option]
                measured += target[cell, option]
            excess = 1 - measured / drawn if drawn > 0 else 0.0
            for option in range(start, end):
                target[cell, option] += excess * counts[cell, option]
            start = end
