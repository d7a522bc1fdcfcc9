"""A formula as a factor: how likely each group of its output is, given the groups of its inputs."""

from collections.abc import Sequence

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.rules import in_days
from tabtrust.graphical.model import Factor, ratio
from tabtrust.synthesis.laws.law import Derivation
from tabtrust.synthesis.one_way import OneWay

_DRAWS, _MIN_DRAWS_A_CELL = 30_000, 12
"""The chances are estimated from about so many draws, and no fewer for each set of input groups."""
_UNSEEN_SHARE = 0.002
"""What is left for the results that so few draws did not happen to give."""


def formula_factor(
    domain: Domain, marginal: Marginal, one_ways: Sequence[OneWay], derivation: Derivation
) -> Factor:
    """It is relative to the output's own counts, which the model multiplies in as well."""
    rng = np.random.default_rng(0)
    names = [one_ways[column].column.name for column, _ in marginal]
    last = names.index(derivation.formula.output)
    inputs = tuple(axis for at, axis in enumerate(marginal) if at != last)
    cells = domain.cells(inputs)
    draws = max(_DRAWS // cells, _MIN_DRAWS_A_CELL)
    combination, amounts = np.arange(cells).repeat(draws), {}
    for (at, level), wanted in zip(
        inputs, np.unravel_index(combination, domain.shape(inputs)), strict=True
    ):
        column = one_ways[at].column
        codes = _cells_within(domain.groups[at][level], one_ways[at].counts, wanted, rng)
        amounts[column.name] = in_days(column, column.draw(codes, rng))
    at, level = marginal[last]
    output, groups = one_ways[at], domain.groups[at][level]
    values, ranges, outside = derivation.results(output.column, amounts)
    # A result in a range that is never drawn counts for the nearest that is.
    drawn = np.flatnonzero(output.counts[: output.column.ranges])
    nearest = drawn[np.searchsorted(drawn, ranges).clip(max=drawn.size - 1)]
    size, applies = groups.max() + 1, ~np.isnan(values)
    weights = (1 - derivation.exception_share) * applies / draws
    landed = sums_by(combination * size + groups[nearest], weights * ~outside, cells * size)
    own, numbers = (
        sums_by(groups, output.counts),
        sums_by(groups[drawn], output.counts[drawn], size),
    )
    # Where the formula does not apply, the output's numbers are drawn as they were counted.
    free = 1 - sums_by(combination, weights, cells) + _UNSEEN_SHARE
    rows = landed.reshape(cells, size) * numbers.sum() + np.outer(free.clip(min=0), numbers)
    rows += (own - numbers).clip(min=0)
    table = ratio(rows, np.broadcast_to(own, rows.shape)).reshape(*domain.shape(inputs), size)
    return Factor(marginal, np.moveaxis(table, -1, last).ravel())


def _cells_within(groups: Ints, counts: Floats, wanted: Ints, rng: np.random.Generator) -> Ints:
    """A cell from each of the `wanted` groups, in proportion to the counts."""
    order, sizes = np.argsort(groups, kind="stable"), sums_by(groups, counts)
    points = (sizes.cumsum() - sizes)[wanted] + rng.random(wanted.size) * sizes[wanted]
    cells: Ints = order.take(np.searchsorted(counts[order].cumsum(), points), mode="clip")
    return cells
