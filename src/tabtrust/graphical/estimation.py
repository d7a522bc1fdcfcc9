"""Fitting a graphical model to noisy marginals.

The aim is Private-PGM's (McKenna, Sheldon and Miklau 2019): the model of greatest entropy that is
close to the measurements. The solver is iterative scaling with a prior on each table's log-weights,
so a cell that the noise drowns falls back on what the other tables say of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.arrays import Codes, Floats
from tabtrust.graphical.consistency import Measurement, Reconciler
from tabtrust.graphical.corrections import Corrector
from tabtrust.graphical.model import Factor, GraphicalModel
from tabtrust.graphical.projection import Projection
from tabtrust.graphical.sampling import sample
from tabtrust.graphical.scaling import solve

_MAX_LOG_WEIGHT = 25.0
"""Bounds a log-weight, so that a product of many factors stays within a float's range."""
_ROWS_PER_SIGNAL, _MIN_FITTED_ROWS, _MAX_FITTED_ROWS = 25, 15_000, 200_000
"""Corrections are fitted on a sample of so many times rows / sigma. More gained under 1%."""
_MAX_FITTED_CELLS = 3_000_000
"""Of that sample, which bounds the time on a wide table."""
_INTERIM_ROWS_SHARE = 0.6
"""The part of it that is drawn between rounds."""
_INTERIM_SWEEPS, _LAST_SWEEPS = 1, 3
"""Over each step's corrections. More take up the noise of the sample."""
_LAST_RECONCILIATIONS = 2
"""Each knows better than the one before which cells are empty."""
_HELD_SIGMA = 0.1
"""In rows: how closely corrections keep each column's own counts."""


@dataclass
class _Term:
    """A measurement, the prior's scale for it, and the log-weights fitted so far."""

    measurement: Measurement
    position: int
    prior_std: float
    logs: Floats


class Estimator:
    """Keeps a model fitted to a growing list of measurements, starting from the `base` factors."""

    def __init__(self, domain: Domain, base: Sequence[Factor]):
        self.base = list(base)
        self._terms: list[_Term] = []
        self._reconciler = Reconciler(domain)
        self.model = GraphicalModel(domain, base)
        self.total = 0.0
        self._fitted, self._built = 0, len(base)
        self._outside: list[tuple[Measurement, int]] = []
        self._corrector = Corrector(domain)
        self._targets: list[Floats] = []

    def add(self, measurement: Measurement, prior_std: float) -> None:
        """Add a table. `prior_std` is the prior standard deviation of its log-weights."""
        position = self._reconciler.add(measurement)
        logs = np.zeros(measurement.counts.size)
        self._terms.append(_Term(measurement, position, prior_std, logs))

    def add_outside(self, measurement: Measurement) -> None:
        """Add a table that leaves the junction tree as it is, and is fitted by corrections."""
        self._outside.append((measurement, self._reconciler.add(measurement)))

    def constrain(self, factor: Factor) -> None:
        """Multiply in a factor that is not fitted. It takes effect at the next `fit`."""
        self.base.append(factor)

    def factors(self) -> list[Factor]:
        """The factors of the fitted model, with any corrections as they were last fitted."""
        return [*self._tree_factors(), *self._corrector.corrections]

    def fit(self, sweeps: int) -> list[float]:
        """Walk the tree `sweeps` times from the present weights, rescaling at each table.

        Returns how far, in L1 distance and rows, each table added since the last fit has moved.
        """
        targets = self._reconciler.tables()
        self.total = float(targets[0].sum())
        return self._fit_tree(targets, sweeps)

    def sample(self, rows: int, rng: np.random.Generator) -> Codes:
        """Rows of the model as fitted so far, perhaps without detail below level 1.

        With tables outside the tree, they are those that the corrections are fitted on, however
        many `rows` are asked for.
        """
        if not self._outside:
            return sample(self.model, rows, rng, finest=1)
        return self._correct([], _INTERIM_ROWS_SHARE, _INTERIM_SWEEPS, rng)

    def finish(self, sweeps: int, rng: np.random.Generator) -> None:
        """The last and closest fit, once every table has been added and fitted."""
        wide = [term for term in self._terms if len(term.measurement.marginal) > 1]
        for _ in range(_LAST_RECONCILIATIONS):
            expected = {term.position: self._counts(term.measurement.marginal) for term in wide}
            targets = self._reconciler.tables_near(expected)
            # The number of rows must not depend on where the model thinks that they can lie.
            scale = self.total / targets[0].sum() if min(self.total, targets[0].sum()) > 1 else 1
            self._fit_tree([scale * each for each in targets], sweeps // _LAST_RECONCILIATIONS)
        if self._outside:
            inside = [term.measurement for term in wide]
            held = [replace(each, counts=self._counts(each.marginal)) for each in inside]
            self._correct(held, 1.0, _LAST_SWEEPS, rng)

    def _fit_tree(self, targets: list[Floats], sweeps: int) -> list[float]:
        self._targets = targets
        total, model = max(self.total, 1.0), self.model
        if len(self.base) + len(self._terms) != self._built:
            model = GraphicalModel(model.domain, self._tree_factors(), model.projections)
            self.model, self._built = model, len(self.base) + len(self._terms)
        assigned: list[list[tuple[_Term, Projection]]] = [[] for _ in model.cliques]
        for term in self._terms:
            clique = model.covering_clique(term.measurement.marginal)
            assigned[clique].append((term, model.projection(clique, term.measurement.marginal)))

        def rescale(clique: int) -> None:
            table = model.tables[clique]
            for term, projection in assigned[clique]:
                shares = projection.sum(table)
                scale = shares * (total / shares.sum())
                noisy = (targets[term.position], term.measurement.sigmas)
                # A common shift leaves the model as it is, and sweeps alone would find it slowly.
                shift = solve(scale, *noisy, term.prior_std, _MAX_LOG_WEIGHT, term.logs)
                term.logs -= shift
                projection.multiply(table, scale / (shares @ scale))

        fresh = [term.measurement.marginal for term in self._terms[self._fitted :]]
        before = [model.marginal(marginal) for marginal in fresh]
        for _ in range(sweeps):
            model.walk(rescale)
        model.distribute()
        self._fitted = len(self._terms)
        moves = zip(fresh, before, strict=True)
        return [total * float(np.abs(model.marginal(each) - old).sum()) for each, old in moves]

    def _correct(
        self, held: list[Measurement], share: float, sweeps: int, rng: np.random.Generator
    ) -> Codes:
        """Corrections shift what later steps draw, so some of the tree's tables are `held`."""
        tables = [*held, *(replace(each, counts=self._targets[at]) for each, at in self._outside)]
        for column in range(len(self.model.domain)):
            counts = self._counts(((column, 0),))
            tables.append(Measurement(((column, 0),), counts, np.full(counts.size, _HELD_SIGMA)))
        total, sigma = (
            max(self.total, 1.0),
            np.median([each.sigmas[0] for each, _ in self._outside]),
        )
        most = min(_MAX_FITTED_ROWS, _MAX_FITTED_CELLS / len(self.model.domain), 4 * total)
        rows = share * max(min(_ROWS_PER_SIGNAL * total / sigma, most), _MIN_FITTED_ROWS)
        return self._corrector.fit(self.model, tables, total, int(rows), sweeps, rng)

    def _counts(self, marginal: Marginal) -> Floats:
        return max(self.total, 1.0) * self.model.marginal(marginal)

    def _tree_factors(self) -> list[Factor]:
        fitted = [Factor(term.measurement.marginal, np.exp(term.logs)) for term in self._terms]
        return self.base + fitted
