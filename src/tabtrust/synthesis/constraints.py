"""Putting declared rules into the model, so that it spends no weight on impossible rows."""

from collections.abc import Sequence

import numpy as np

from tabtrust.counting.domain import Domain, at_level
from tabtrust.errors import InputError
from tabtrust.graphical.junction import Triangulation
from tabtrust.graphical.model import Factor, GraphicalModel, ImpossibleError
from tabtrust.synthesis.one_way import OneWay
from tabtrust.table.rules import Rule

_MOST_CELLS = 200_000


def rule_factors(
    domain: Domain, one_ways: Sequence[OneWay], rules: Sequence[Rule], max_cells: int
) -> list[Factor]:
    """A factor for each rule that there is room for. Drawing enforces all rules in any case."""
    names = [each.column.name for each in one_ways]
    factors: list[Factor] = []
    for rule in rules:
        indices = [names.index(name) for name in rule.names]
        columns = [one_ways[index].column for index in indices]
        rule.check(columns)
        marginal = at_level(indices)
        tree = Triangulation(domain, [factor.marginal for factor in factors])
        if tree.fits(marginal, min(_MOST_CELLS, max_cells)):
            factors.append(
                Factor(marginal, rule.allowed(columns).transpose(np.argsort(indices)).ravel())
            )
    if factors:
        try:
            GraphicalModel(
                domain,
                [*factors, *(Factor(((at, 0),), each.counts) for at, each in enumerate(one_ways))],
            )
        except ImpossibleError:
            raise InputError(
                "The schema's rules forbid every row. Check them against the data."
            ) from None
    return factors
