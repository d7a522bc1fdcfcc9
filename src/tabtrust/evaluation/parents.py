"""Rare codes that a release gives as their parent, as E11* is that of E11.9."""

import numpy as np
import polars as pl

from tabtrust.arrays import Ints
from tabtrust.data.coding import Coded
from tabtrust.evaluation.scope import RELEASED
from tabtrust.parsing.codes import WILDCARD, are_codes, nearest_parent
from tabtrust.parsing.rows import as_text


def with_parents(column: Coded) -> tuple[Coded, float]:
    """With each real code that the release lacks put under its parent, in the real table too.

    Also the share of synthetic rows that have a parent in place of a code.
    """
    ids, rows = parent_ids(column), column.counts[RELEASED]
    share = float(rows[np.unique(ids[ids != np.arange(column.size)])].sum() / rows.sum())
    return column.over([ids[each] for each in column.ids]) if share else column, share


def parent_ids(column: Coded) -> Ints:
    """For each id, that of the parent which the release gives in its place, or else its own."""
    ids = np.arange(column.size)
    real, released = column.counts[: RELEASED + 1, :-1] > 0
    split = len(column.numbers)
    new = np.flatnonzero((released & ~real)[split:])
    stems = column.labels.gather(new).str.strip_suffix(WILDCARD)
    # A letter alone is a parent only by its wildcard, and the wildcard alone says nothing.
    is_marked = (column.labels.gather(new) != stems) & (stems != "")
    chosen = (are_codes(stems) | is_marked.to_numpy()) & stems.is_first_distinct().to_numpy()
    if column.dates or not chosen.any():
        return ids
    texts = pl.concat([as_text(pl.Series(column.numbers)), column.labels])
    lacking = np.flatnonzero(real & ~released)
    nearest = nearest_parent(texts.gather(lacking), stems.filter(chosen).to_list())
    ids[lacking[nearest >= 0]] = split + new[chosen][nearest[nearest >= 0]]
    return ids
