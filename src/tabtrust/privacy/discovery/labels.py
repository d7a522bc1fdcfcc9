"""The values of a text column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tabtrust.arrays import sums_by
from tabtrust.privacy.curator import Curator
from tabtrust.privacy.discovery import allowance as share
from tabtrust.privacy.discovery.allowance import Allowance
from tabtrust.privacy.evidence import UNSEEN, Evidence, Found
from tabtrust.privacy.mechanisms import CommonValues
from tabtrust.table.column import MAX_CELLS, OTHER, Column

_OPPOSITES = {"true": "false", "false": "true", "yes": "no", "no": "yes"}


def with_labels(column: Column, common: CommonValues, unnamed: Evidence) -> tuple[Column, Evidence]:
    """Add the common values to a text column. The `unnamed` rows are its "other"."""
    commonest = np.argsort(-common.counts, kind="stable")[: MAX_CELLS - len(column.labels)]
    labels = {*column.labels, *(common.values[index] for index in commonest)}
    labels -= {OTHER, *column.missing_words}
    opposite = _opposite(*labels) if len(labels) == 1 else set()
    column = replace(column, labels=tuple(sorted(labels | opposite)))
    evidence = laid_on(column, common)
    if not opposite:
        evidence.counts[column.other] += unnamed.counts[0]
        evidence.sigmas[column.other] = unnamed.sigmas[0]
    return column, evidence


def laid_on(column: Column, common: CommonValues) -> Evidence:
    """The released counts by cell. Cells that got none stay unseen, as does "other"."""
    cells = np.append(column.encode(pl.Series(common.values, dtype=pl.String)), column.missing)
    parts = np.bincount(cells, minlength=column.size)
    parts[column.other] = 0
    counts = sums_by(cells, np.append(common.counts, common.missing), column.size)
    return Evidence(counts, np.where(parts, common.sigma * np.sqrt(parts), UNSEEN))


def second_look(curator: Curator, allowance: Allowance, found: Sequence[Found]) -> list[Found]:
    """Search again, with less noise, the few text columns that have most left over.

    A column with no common value at all is free text or an identifier, and would gain nothing.
    """
    leftovers = {
        index: each.evidence.counts[each.column.other] / each.threshold
        for index, each in enumerate(found)
        if each.threshold
        and each.column.labels
        and not (each.column.notation or each.column.boolean)
    }
    first_rho, total = share.COMMON_VALUES * allowance.rho, share.SECOND_LOOK * curator.budget.rho
    fullest = sorted(
        (index for index in leftovers if leftovers[index] > 1), key=leftovers.__getitem__
    )
    chosen = fullest[::-1][: int(total / (2 * first_rho))]
    rho = min(total / max(len(chosen), 1), 6 * first_rho)
    return [
        _extended(each, curator.common_values(each.column.name, rho, allowance.delta))
        if index in chosen
        else each
        for index, each in enumerate(found)
    ]


def _extended(before: Found, common: CommonValues) -> Found:
    old = before.column
    was_other = old.encode(pl.Series(common.values, dtype=pl.String)) == old.other
    unnamed = before.evidence[old.other : old.missing].less(common.counts[was_other], common.sigma)
    column, evidence = with_labels(old, common, unnamed)
    cells = np.append(column.encode(pl.Series(old.labels)), column.missing)
    earlier = before.evidence[np.delete(np.arange(old.size), old.other)].placed(cells, column.size)
    return replace(
        before, column=column, evidence=evidence.given(earlier), threshold=common.threshold
    )


def _opposite(word: str) -> set[str]:
    """These words are common knowledge, so one half of a pair vouches for the other."""
    if word.lower() not in _OPPOSITES:
        return set()
    opposite = _OPPOSITES[word.lower()]
    return {
        opposite.upper() if word.isupper() else opposite.title() if word.istitle() else opposite
    }
