"""Putting declared rules into the model, so that it spends no weight on impossible rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal, at_level
from tabtrust.data.rules import Formula, Rule
from tabtrust.errors import InputError
from tabtrust.graphical.junction import Triangulation
from tabtrust.graphical.model import Factor, GraphicalModel, ImpossibleError
from tabtrust.synthesis.one_way import OneWay

_MAX_ADDED_CELLS = 400_000
"""What all rules together may add to the junction tree, so that room is left for marginals."""
_MAX_RULE_CELLS = 2**23
"""A rule over more cells is not tabulated, for memory's sake. Drawing still enforces it."""


def rule_factors(
    domain: Domain, one_ways: Sequence[OneWay], rules: Sequence[Rule], max_cells: int
) -> list[Factor]:
    """A factor for each rule, as fine as there is room for. Drawing enforces them in any case."""
    names = [each.column.name for each in one_ways]
    factors: list[Factor] = []
    tree = Triangulation(domain, [])
    for rule in rules:
        indices = [names.index(name) for name in rule.names]
        columns = [one_ways[index].column for index in indices]
        with _after_spending():
            rule.check(columns)
        if isinstance(rule, Formula) or domain.cells(at_level(indices)) > _MAX_RULE_CELLS:
            continue
        allowed = rule.allowed(columns).transpose(np.argsort(indices)).ravel()
        limit = min(tree.cells() + _MAX_ADDED_CELLS / len(rules), max_cells)
        marginal = next(
            (each for each in _coarsenings(domain, indices) if tree.fits(each, limit)), None
        )
        if marginal is not None:
            # A group stays possible if any of its cells is; drawing rejects the rest.
            weights = np.zeros(domain.cells(marginal))
            np.maximum.at(weights, domain.cell_map(at_level(indices), marginal), allowed)
            factors.append(Factor(marginal, weights))
            tree = tree.including(marginal)
    own = [Factor(((index, 0),), each.counts) for index, each in enumerate(one_ways)]
    with _after_spending():
        if factors:
            GraphicalModel(domain, [*factors, *own])
    return factors


def _coarsenings(domain: Domain, columns: Sequence[int]) -> Iterator[Marginal]:
    depths = {column: len(domain.sizes[column]) for column in sorted(columns)}
    for level in range(max(depths.values())):
        yield tuple((column, min(level, depth - 1)) for column, depth in depths.items())


@contextmanager
def _after_spending() -> Iterator[None]:
    """These faults only show once the columns are known, when a ledger has been charged."""
    try:
        yield
    except (ImpossibleError, InputError) as error:
        cause = str(error) or "The schema's rules forbid every row. Check them against the data."
        raise InputError(
            f"{cause} Nothing was written, but a ledger counts this run as spent. Rules on "
            "declared columns are checked beforehand."
        ) from None
