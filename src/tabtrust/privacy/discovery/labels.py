"""The values of a text column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tabtrust.arrays import sums_by
from tabtrust.data.column import MAX_BINS, OTHER, Column
from tabtrust.data.fields import TextLimits
from tabtrust.privacy.count_estimate import UNSEEN, CountEstimate, NoisyColumn
from tabtrust.privacy.discovery import allocation as share
from tabtrust.privacy.discovery.allocation import ColumnBudget
from tabtrust.privacy.mechanisms import CommonValues
from tabtrust.privacy.views import RawView

_OPPOSITES = {"true": "false", "false": "true", "yes": "no", "no": "yes"}
_SEARCH_SHARE_FACTOR, _SEARCH_SHARE_POWER = 14, 0.8
"""Turn the share of all cells that are lost into the second search's share of what is left.

Fitted on public tables: a sixth if 0.4% of all cells are lost, and most of it at 2%.
"""


def with_labels(
    column: Column, common: CommonValues, unnamed: CountEstimate, limits: TextLimits | None = None
) -> tuple[Column, CountEstimate]:
    """Add the common values to a text column. The `unnamed` rows are its "other"."""
    commonest = np.argsort(-common.counts, kind="stable")[: MAX_BINS - len(column.labels)]
    labels = {*column.labels, *(common.values[index] for index in commonest)}
    labels -= {OTHER, *column.missing_words}
    opposite = _opposite(*labels) - {*column.missing_words} if len(labels) == 1 else set()
    if limits:
        labels, opposite = {*limits.allowed([*labels])}, set()
    column = replace(column, labels=tuple(sorted(labels | opposite)))
    estimate = laid_on(column, common)
    if not opposite:
        estimate.counts[column.other] += unnamed.counts[0]
        estimate.sigmas[column.other] = unnamed.sigmas[0]
    return column, estimate


def laid_on(column: Column, common: CommonValues) -> CountEstimate:
    """The released counts by cell. Cells that got none stay unseen, as does "other"."""
    cells = np.append(column.encode(pl.Series(common.values, dtype=pl.String)), column.missing)
    parts = np.bincount(cells, minlength=column.size)
    parts[column.other] = 0
    counts = sums_by(cells, np.append(common.counts, common.missing), column.size)
    return CountEstimate(counts, np.where(parts, common.sigma * np.sqrt(parts), UNSEEN))


def second_search(
    view: RawView,
    column_budget: ColumnBudget,
    found: Sequence[NoisyColumn],
    rows: float,
    focused: bool,
    reserved: float,
) -> list[NoisyColumn]:
    """Search again, with less noise, the text columns that lose most to "other".

    The more of the table is lost that way, the more of the remaining budget goes to it;
    less if the release is `focused` on a target or a workload. The `reserved` rho is left alone.
    """
    losses = np.array([_recoverable(each) for each in found])
    wanted = _SEARCH_SHARE_FACTOR * losses.mean() ** _SEARCH_SHARE_POWER
    part = min(share.SECOND_SEARCH, wanted) / (3 if focused else 1)
    rhos, spare = np.zeros(len(found)), max(view.budget.left - reserved, 0.0)
    # A search that is not much sharper than the first finds nothing new.
    for least in np.unique(losses[losses > 0]):
        kept = np.where(losses >= least, losses, 0.0)
        offers = part * spare * kept / kept.sum()
        if offers[kept > 0].min() >= 2 * share.COMMON_VALUES * column_budget.rho:
            rhos = offers
            break
    return [
        _extended(each, view.common_values(each.column.name, rho, column_budget.delta, rows))
        if rho
        else each
        for each, rho in zip(found, rhos.tolist(), strict=True)
    ]


def _recoverable(found: NoisyColumn) -> float:
    """The share of rows that more values might name.

    Where the first search named next to nothing, the column is free text and the second would too.
    """
    column, counts = found.column, found.estimate.counts.clip(min=0)
    if found.threshold is None or column.notation is not None or column.boolean:
        return 0.0
    if counts[column.other] < found.threshold:
        return 0.0
    return float(min(counts[column.other], 5 * counts[: column.other].sum()) / counts.sum())


def _extended(before: NoisyColumn, common: CommonValues) -> NoisyColumn:
    old = before.column
    was_other = old.encode(pl.Series(common.values, dtype=pl.String)) == old.other
    unnamed = before.estimate[old.other : old.missing].less(common.counts[was_other], common.sigma)
    column, estimate = with_labels(old, common, unnamed, before.limits)
    cells = np.append(column.encode(pl.Series(old.labels)), column.missing)
    earlier = before.estimate[np.delete(np.arange(old.size), old.other)].placed(cells, column.size)
    return replace(
        before, column=column, estimate=estimate.given(earlier), threshold=common.threshold
    )


def _opposite(word: str) -> set[str]:
    """These words are common knowledge, so one half of a pair vouches for the other."""
    if word.lower() not in _OPPOSITES:
        return set()
    opposite = _OPPOSITES[word.lower()]
    return {
        opposite.upper() if word.isupper() else opposite.title() if word.istitle() else opposite
    }
