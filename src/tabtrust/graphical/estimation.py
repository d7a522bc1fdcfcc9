"""Fitting a graphical model to noisy marginals.

The aim is Private-PGM's (McKenna, Sheldon and Miklau 2019): the model of greatest entropy that is
close to the measurements. The solver is iterative scaling with a Gaussian prior on each table's
log-weights, so a cell that the noise drowns falls back on what the other tables say of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.domain import Domain
from tabtrust.arrays import Floats
from tabtrust.graphical.consistency import Measurement, Reconciler
from tabtrust.graphical.model import Factor, GraphicalModel
from tabtrust.graphical.projection import Projection
from tabtrust.kernels import kernel

_MAX_LOG_WEIGHT = 25.0
"""Bounds a log-weight, so that a product of many factors stays within a float's range."""


@dataclass
class _Term:
    """A measurement, the prior's scale for it, and the log-weights fitted so far."""

    measurement: Measurement
    prior_std: float
    logs: Floats


class Estimator:
    """Keeps a model fitted to a growing list of measurements, starting from the `base` factors."""

    def __init__(self, domain: Domain, base: Sequence[Factor]):
        self._base = list(base)
        self._terms: list[_Term] = []
        self._reconciler = Reconciler(domain)
        self.model = GraphicalModel(domain, base)
        self.total = 0.0
        self._fitted = 0

    def add(self, measurement: Measurement, prior_std: float) -> None:
        """Add a table. `prior_std` is the prior standard deviation of its log-weights."""
        self._terms.append(_Term(measurement, prior_std, np.zeros(measurement.counts.size)))
        self._reconciler.add(measurement)

    def constrain(self, factor: Factor) -> None:
        """Multiply in a factor that is not fitted. It takes effect at the next `fit`."""
        self._base.append(factor)

    def factors(self) -> list[Factor]:
        """The factors whose product is the fitted model."""
        fitted = [Factor(term.measurement.marginal, np.exp(term.logs)) for term in self._terms]
        return self._base + fitted

    def fit(self, sweeps: int) -> list[float]:
        """Walk the tree `sweeps` times from the present weights, rescaling at each table.

        Returns how far, in L1 distance and rows, each table added since the last fit has moved.
        """
        targets = self._reconciler.tables()
        self.total = float(targets[0].sum())
        total = max(self.total, 1.0)
        model = GraphicalModel(self.model.domain, self.factors(), self.model.projections)
        self.model = model
        assigned: list[list[tuple[_Term, Floats, Projection]]] = [[] for _ in model.cliques]
        for term, target in zip(self._terms, targets, strict=True):
            clique = model.covering_clique(term.measurement.marginal)
            assigned[clique].append(
                (term, target, model.projection(clique, term.measurement.marginal))
            )

        def rescale(clique: int) -> None:
            table = model.tables[clique]
            for term, target, projection in assigned[clique]:
                scale = projection.sum(table)
                _solve(scale, total, target, term.measurement.sigmas, term.prior_std, term.logs)
                projection.multiply(table, scale)

        fresh = [term.measurement.marginal for term in self._terms[self._fitted :]]
        before = [model.marginal(marginal) for marginal in fresh]
        for _ in range(sweeps):
            model.walk(rescale)
        model.distribute()
        self._fitted = len(self._terms)
        moves = zip(fresh, before, strict=True)
        return [total * float(np.abs(model.marginal(each) - old).sum()) for each, old in moves]


@kernel
def _solve(
    shares: Floats, total: float, target: Floats, sigmas: Floats, prior_std: float, logs: Floats
) -> None:
    """Update `logs` by x, and overwrite the model's `shares` with e^x, normalised.

    With model count m, target y and log-weight t, x solves m e^x + penalty (t + x) = y. The
    penalty is the prior's pull: it is large where m is small beside the noise.
    """
    mass = 0.0
    for cell in range(shares.size):
        mass += shares[cell]
    new_mass = 0.0
    for cell in range(shares.size):
        count = total * shares[cell] / mass
        step = 0.0
        if count > 0:
            sigma = max(sigmas[cell], 1e-3)
            penalty = sigma * sigma / (prior_std * prior_std * (count + sigma / 2))
            goal = target[cell] - penalty * logs[cell]
            # The left side is convex, so Newton's method falls straight to the root from above.
            step = max(0.0, np.log(max(goal, 1e-300) / count))
            for _ in range(40):
                moved = count * np.exp(step)
                change = (moved + penalty * step - goal) / (moved + penalty)
                step -= change
                if change < 1e-4:
                    break
            step = min(max(logs[cell] + step, -_MAX_LOG_WEIGHT), _MAX_LOG_WEIGHT) - logs[cell]
        logs[cell] += step
        new_mass += shares[cell] * np.exp(step)
        shares[cell] = np.exp(step)
    for cell in range(shares.size):
        shares[cell] /= new_mass
