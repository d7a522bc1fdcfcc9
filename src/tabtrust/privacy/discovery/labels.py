"""The values of a text column."""

from dataclasses import replace

import numpy as np
import polars as pl

from tabtrust.arrays import sums_by
from tabtrust.data.column import MAX_BINS, OTHER, Column
from tabtrust.data.fields import TextLimits
from tabtrust.privacy.count_estimate import UNSEEN, CountEstimate
from tabtrust.privacy.mechanisms import CommonValues

_OPPOSITES = {"true": "false", "false": "true", "yes": "no", "no": "yes"}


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


def _opposite(word: str) -> set[str]:
    """These words are common knowledge, so one half of a pair vouches for the other."""
    if word.lower() not in _OPPOSITES:
        return set()
    opposite = _OPPOSITES[word.lower()]
    return {
        opposite.upper() if word.isupper() else opposite.title() if word.istitle() else opposite
    }
