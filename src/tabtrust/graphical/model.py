"""A distribution that is a product of small tables, and exact inference on it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.arrays import Floats
from tabtrust.graphical.junction import ScopeIndex, Triangulation
from tabtrust.graphical.projection import Projection

Projections = dict[tuple[Marginal, Marginal], Projection]


class ImpossibleError(ValueError):
    """The factors give every row a weight of zero."""


@dataclass(frozen=True)
class Factor:
    """A non-negative weight for each cell of a marginal."""

    marginal: Marginal
    weights: Floats


class CorrectionFactor(Factor):
    """A factor that the junction tree does not hold, and so one that takes none of its memory.

    While a row is drawn, it reweighs the options of the step that completes its marginal.
    """


def in_tree(factors: Iterable[Factor]) -> list[Factor]:
    """Those that are not corrections."""
    return [factor for factor in factors if not isinstance(factor, CorrectionFactor)]


class GraphicalModel:
    """The normalised product of `factors`, held as the probabilities of each clique.

    Any corrections among them are kept apart, in `corrections`, and only samples show them.
    `known` are projections that an earlier model on the same domain has worked out already.
    """

    def __init__(self, domain: Domain, factors: Sequence[Factor], known: Projections | None = None):
        self.domain, self._factors = domain, factors
        self.corrections = [factor for factor in factors if isinstance(factor, CorrectionFactor)]
        self.unconditioned: GraphicalModel | None = None
        factors = in_tree(factors)
        self.triangulation = Triangulation(domain, [factor.marginal for factor in factors])
        self.cliques = self.triangulation.cliques()
        self.projections: Projections = {}
        self._known = known or {}
        self._scopes = ScopeIndex(domain)
        self._children: list[list[int]] = [[] for _ in self.cliques]
        for index, clique in enumerate(self.cliques):
            self._scopes.add(clique.scope)
            if index:
                self._children[clique.parent].append(index)
        self._edges = {
            index: (
                self.projection(clique.parent, clique.separator),
                self.projection(index, clique.separator),
            )
            for index, clique in enumerate(self.cliques)
            if index
        }
        self.tables = [np.ones(domain.cells(clique.scope)) for clique in self.cliques]
        self._separators = [np.ones(1)] * len(self.cliques)
        self._calibrate(factors)

    @property
    def cells(self) -> int:
        """The size of the junction tree."""
        return sum(table.size for table in self.tables[1:])

    def given(self, evidence: Sequence[Factor]) -> "GraphicalModel":
        """The model conditioned on `evidence`, each factor of which is about a single column."""
        if not evidence:
            return self
        conditioned = GraphicalModel(self.domain, [*self._factors, *evidence], self.projections)
        # Only corrections need it, and it doubles the memory.
        conditioned.unconditioned = (self.unconditioned or self) if self.corrections else None
        return conditioned

    def covering_clique(self, marginal: Marginal) -> int:
        """The smallest clique that covers `marginal`, which must lie within a factor."""
        return self._scopes.smallest(marginal)

    def projection(self, clique: int, marginal: Marginal) -> Projection:
        """The projection from a clique onto a marginal that it covers."""
        key = (self.cliques[clique].scope, marginal)
        if key not in self.projections:
            self.projections[key] = self._known.get(key) or Projection(self.domain, *key)
        return self.projections[key]

    def marginal(self, marginal: Marginal) -> Floats:
        """The exact probabilities of any marginal. One outside the factors needs a larger tree."""
        if marginal and not self.triangulation.covers(marginal):
            anything = Factor(marginal, np.ones(self.domain.cells(marginal)))
            return GraphicalModel(self.domain, [*self._conditionals(), anything]).marginal(marginal)
        clique = self.covering_clique(marginal)
        return self.projection(clique, marginal).sum(self.tables[clique])

    def walk(self, visit: Callable[[int], None]) -> None:
        """Call `visit` on each clique while it is up to date, and pass on what it changes.

        `visit` may rescale its clique's table. Call `distribute` before reading the model again.
        """
        pending = [(0, True)]
        while pending:
            index, entering = pending.pop()
            if entering:
                if index:
                    self._pass_down(index)
                    pending.append((index, False))
                visit(index)
                pending.extend((child, True) for child in self._children[index])
            else:
                self._pass_up(index)

    def distribute(self) -> None:
        """Bring every clique into agreement with the root, and make each sum to one."""
        self.tables[0][:] = 1.0
        for index in range(1, len(self.cliques)):
            self._pass_down(index)

    def _calibrate(self, factors: Sequence[Factor]) -> None:
        for factor in factors:
            clique = self.covering_clique(factor.marginal)
            self.projection(clique, factor.marginal).multiply(
                self.tables[clique], _scaled(factor.weights)
            )
        for index in range(len(self.cliques) - 1, 0, -1):
            above, below = self._edges[index]
            parent = self.tables[self.cliques[index].parent]
            self._separators[index] = below.sum(self.tables[index])
            # Scaling each message keeps a long product from underflowing.
            above.multiply(parent, _scaled(self._separators[index]))
        self.distribute()

    def _pass_down(self, index: int) -> None:
        above, below = self._edges[index]
        message = above.sum(self.tables[self.cliques[index].parent])
        below.multiply(self.tables[index], ratio(message, self._separators[index]))
        self._separators[index] = message

    def _pass_up(self, index: int) -> None:
        above, below = self._edges[index]
        message = below.sum(self.tables[index])
        parent = self.tables[self.cliques[index].parent]
        above.multiply(parent, ratio(message, self._separators[index]))
        self._separators[index] = message

    def _conditionals(self) -> Iterable[Factor]:
        for index, (_, below) in self._edges.items():
            table = self.tables[index].copy()
            below.multiply(
                table, ratio(np.ones_like(self._separators[index]), self._separators[index])
            )
            yield Factor(self.cliques[index].scope, table)


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """Divide, where a cell that is impossible (or all but) stays impossible."""
    quotient = np.zeros_like(numerator)
    np.divide(numerator, denominator, out=quotient, where=denominator > 1e-300)
    return quotient


def _scaled(weights: Floats) -> Floats:
    largest = weights.max()
    if not largest > 0:
        raise ImpossibleError
    scaled: Floats = weights / largest
    return scaled
