"""Noisy residuals: tables of sums that are centred along each of their axes.

Centring an axis of n groups is multiplying by n and taking away the axis's total, so that all stays
in integers. One row then adds a vector whose squared length is the product of n (n - 1).
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tabtrust.aggregates.cells import Coder, Readers, quietly
from tabtrust.arrays import Floats, Ints
from tabtrust.parts import Parts
from tabtrust.privacy import mechanisms
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.mechanisms import NoisyCounts, Request

Subset = tuple[int, ...]
"""The positions of some axes, in ascending order."""
_Batch = tuple[list[Ints], dict[str, Floats]]

_MAX_STEPS, _MAX_ROW_ENTRY = 2**22, 2**31
"""A term of 1 is so many steps, or fewer if a centred sum of 2 ** 31 rows could then overflow."""


@dataclass(frozen=True, eq=False)
class ResidualQuery:
    """A public way to give a row, from that row alone, a group on each axis and some terms.

    A code equal to an axis's size is no group: such a row adds nothing to that axis's residuals.
    `of_rows` takes the numbers from the `readers` and how many rows there are. It gives each row
    one of so many `slots`, and its `terms`, shaped (terms, rows). They are cut down to length 1.
    """

    axes: Sequence[Coder]
    readers: Readers
    of_rows: Callable[[dict[str, Floats], int], tuple[Ints, Floats]]
    terms: int = 1
    slots: int = 1

    def shape(self, subset: Subset) -> tuple[int, ...]:
        """The number of groups on each of those axes."""
        return tuple(self.axes[at].size for at in subset)


def noisy_residuals(
    budget: Budget,
    query: ResidualQuery,
    rows: Parts[_Batch],
    rhos: Mapping[Subset, float],
    purpose: str,
) -> dict[Subset, NoisyCounts]:
    """Each is shaped (terms times slots, its axes' groups), and is in the terms' own units."""
    tables = [each for each in rhos if not any({*each} < {*other} for other in rhos)]
    steps = min(_MAX_STEPS, _MAX_ROW_ENTRY // max(math.prod(query.shape(each)) for each in tables))
    sums = rows.fold(partial(quietly, partial(_sums, query, tables, steps)), _added)
    # Rounding a term moves it by at most half a step.
    length = (steps + query.terms) * budget.unit.rows_per_person
    noisy = {}
    for subset, rho in rhos.items():
        table, own = next(
            pair for pair in zip(tables, sums, strict=True) if {*subset} <= {*pair[0]}
        )
        summed = tuple(1 + at for at, axis in enumerate(table) if axis not in subset)
        residual, shape = _centred(own.sum(axis=summed)), query.shape(subset)
        sensitivity = math.isqrt(length**2 * math.prod(n * (n - 1) for n in shape)) + 1
        request = Request(purpose, tuple(query.axes[at].name for at in subset), rho)
        drawn = mechanisms.gaussian(budget, request, residual.ravel(), sensitivity)
        unit = steps * math.prod(shape)
        noisy[subset] = NoisyCounts(drawn.counts.reshape(residual.shape) / unit, drawn.sigma / unit)
    return noisy


def _centred(sums: Ints) -> Ints:
    """Along every axis but the first, without the rows that are in no group."""
    sums = sums[(slice(None), *[slice(-1)] * (sums.ndim - 1))]
    for axis in range(1, sums.ndim):
        sums = sums.shape[axis] * sums - sums.sum(axis=axis, keepdims=True)
    return sums


def _sums(query: ResidualQuery, tables: Sequence[Subset], steps: int, batch: _Batch) -> list[Ints]:
    codes, numbers = batch
    slots, terms = query.of_rows(numbers, len(next(iter([*codes, *numbers.values()]))))
    whole = _in_steps(terms, steps)
    found: list[Ints] = []
    for table in tables:
        shape = (query.slots, *(size + 1 for size in query.shape(table)))
        cells = np.ravel_multi_index([slots, *(codes[at] for at in table)], shape, mode="clip")
        # Floats add whole numbers exactly, up to 2 ** 53.
        sums = [np.bincount(cells, each, math.prod(shape)) for each in whole]
        found.append(np.array(sums, dtype=np.int64).reshape(query.terms * query.slots, *shape[1:]))
    return found


def _in_steps(terms: Floats, steps: int) -> Floats:
    terms = np.nan_to_num(terms).clip(-1, 1)
    whole: Floats = np.rint(terms * (steps / np.sqrt((terms**2).sum(axis=0)).clip(min=1)))
    return whole


def _added(first: list[Ints], second: list[Ints]) -> list[Ints]:
    return [one + other for one, other in zip(first, second, strict=True)]
