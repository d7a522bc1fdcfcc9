"""Giving rare codes the bin of a prefix that many share, as 250.83 gets 250* or 25*.

The search goes down a character at a time, and counts every prefix that could come next, whether
any row has it or not. That list is public, so no delta is spent, and the threshold is about two
thirds of the one for unknown values.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from tabtrust.data.column import MAX_BINS, Column
from tabtrust.parsing import codes
from tabtrust.privacy.count_estimate import CountEstimate, NoisyColumn
from tabtrust.privacy.views import RawView

_PURPOSE = "find common prefixes"
_PREFIX_Z_THRESHOLD = 4.4
"""Sigmas that show a prefix to be in use. Noise gives that to one unused prefix in 180,000."""
_LETTER_Z_THRESHOLD = 5.0
"""The same for one that adds a letter or a mark. Those are most of the list, and seldom in use."""
_FIRST_DIGIT_Z_THRESHOLD = 3.0
"""The same for a first digit. There are only ten, and most columns use nearly all."""
_ROWS_PER_SIGMA = 90
"""A count needs no less noise than the rows of the largest prefix that it divides, over this."""
_FIRST_COUNT_SHARE, _COUNT_SHARE = 0.35, 0.65
"""Of what is left of the search's budget, the most for the first character and for each other."""
_MAX_DIVIDED = 60
"""The most prefixes that are divided at once. It bounds the time, and the chance of a false one."""


def with_parents(view: RawView, found: NoisyColumn, rho: float) -> NoisyColumn:
    """Move what can be moved from a text column's "other" to parents, for at most `rho`."""
    column, budget = found.column, view.budget
    named, ends = found.estimate[: column.other], found.estimate[column.other :]
    own = {codes.WILDCARD: ends[:1]}
    newest = [codes.WILDCARD]
    while newest:
        rows = {parent: float(own[parent].counts[0]) for parent in newest}
        largest = max(rows.values())
        part = _COUNT_SHARE if len(own) > 1 else _FIRST_COUNT_SHARE
        spent = min(budget.rho_for(largest / _ROWS_PER_SIGMA), part * rho)
        least = 1.25 * _PREFIX_Z_THRESHOLD * budget.sigma_for(spent)
        divided = [each for each in sorted(rows, key=lambda at: -rows[at]) if rows[each] > least]
        parent_of = {child: at for at in divided[:_MAX_DIVIDED] for child in codes.children(at)}
        if not divided or len(column.labels) + len(own) + len(parent_of) > MAX_BINS:
            break
        wider, rho = _including(column, parent_of), rho - spent
        seen = CountEstimate.of(view.histogram(wider, spent, _PURPOSE))
        # The values that are named already are counted again for nothing.
        named = seen[wider.encode(pl.Series(column.labels, dtype=pl.String))].given(named)
        newest = []
        for child, at in zip(wider.parents, wider.encode(pl.Series(wider.parents)), strict=True):
            if seen.counts[at] > _z_threshold(child, parent_of[child]) * seen.sigmas[at]:
                parent, own[child] = parent_of[child], seen[at : at + 1]
                own[parent] = own[parent].less(own[child].counts, seen.sigmas[at])
                newest.append(child)
    other = own.pop(codes.WILDCARD)
    wider = _including(column, own)
    order = np.argsort(wider.encode(pl.Series([*column.labels, *own], dtype=pl.String)))
    labels = CountEstimate.join(named, *own.values())[order]
    return replace(found, column=wider, estimate=CountEstimate.join(labels, other, ends[1:]))


def _z_threshold(child: str, parent: str) -> float:
    adds_digit = len(child) == len(parent) + 1 and child[-2].isdigit()
    if parent == codes.WILDCARD:
        return _FIRST_DIGIT_Z_THRESHOLD if adds_digit else _PREFIX_Z_THRESHOLD
    return _PREFIX_Z_THRESHOLD if adds_digit else _LETTER_Z_THRESHOLD


def _including(column: Column, parents: Iterable[str]) -> Column:
    new = {*parents} - {*column.labels, *column.missing_words}
    labels = tuple(sorted(new.union(column.labels)))
    return replace(column, labels=labels, parents=tuple(sorted(new)))
