"""Shapley values of any model, by original column, against a whole reference population."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.table.coding import Coded
from tabtrust.table.conventions import Conventions
from tabtrust.table.frames import is_table, library_of, to_polars
from tabtrust.table.rows import Rows

DRAWS = 64
_EXACT_BUDGET = 2**14
_BATCH_CELLS = 2**22
_MOST_CANDIDATES = 20_000

Predictor = Callable[[Any], Floats]


def shapley(
    predict: Predictor, table: Any, rows: Ints, reference: Any, pool: Ints, draws: int
) -> Floats:
    """For some `rows` of the `table`, against a `pool` of `reference` rows: (columns, rows).

    They are exact where that is cheap. Otherwise each of `draws` reference rows, picked to match
    the pool, is walked to the person in one order of the columns and in its reverse.
    """
    width = table.shape[1]
    if 2**width * len(pool) <= _EXACT_BUDGET:
        donors, masks, credit = _every_coalition(width, pool)
    else:
        donors, masks, credit = _walks(width, _herded(reference, pool, draws))
    step = max(_BATCH_CELLS // masks.size, 1)
    values = np.empty((width, len(rows)))
    for start in range(0, len(rows), step):
        own = rows[start : start + step]
        chances = predict(_hybrids(table, own, reference, donors, masks))
        values[:, start : start + step] = credit @ chances.reshape(len(own), -1).T
    return values


def _every_coalition(width: int, pool: Ints) -> tuple[Ints, Flags, Floats]:
    """Each hybrid row's donor, its columns from the person, and its part in each value."""
    masks = (np.arange(2**width)[:, None] >> np.arange(width) & 1).astype(bool)
    shares = np.array([1 / (width * math.comb(width - 1, size)) for size in range(width)] + [0])
    sizes = masks.sum(axis=1)
    credit = np.where(masks.T, shares[sizes - 1], -shares[sizes]) / len(pool)
    return (
        np.tile(pool, len(masks)),
        masks.repeat(len(pool), axis=0),
        credit.repeat(len(pool), axis=1),
    )


def _walks(width: int, donors: Ints) -> tuple[Ints, Flags, Floats]:
    turns = np.random.default_rng(0).random((len(donors), width)).argsort(axis=1)
    turns = np.concatenate([turns, width - 1 - turns])[:, None, :]
    stops = np.arange(width + 1)[None, :, None]
    credit = ((turns + 1 == stops) * 1.0 - (turns == stops)) / len(turns)
    return (
        np.tile(donors, 2).repeat(width + 1),
        (turns < stops).reshape(-1, width),
        credit.reshape(-1, width).T,
    )


def _herded(reference: Any, pool: Ints, draws: int) -> Ints:
    """Rows among which each value is as common as in the pool (Welling 2009)."""
    frame = (
        to_polars(reference)
        if is_table(reference)
        else pl.DataFrame(np.asarray(reference), orient="row")
    )
    # Dates are only spread over ranges here, for which either order will do.
    rows = Rows(frame.gather(pool), conventions=Conventions(day_first=True))
    columns = [Coded.of(name, [rows]) for name in rows.names]
    cells = [each.cells(each.counts[0], 16, 64)[each.ids[0]] for each in columns]
    some = slice(None, None, len(pool) // _MOST_CANDIDATES + 1)
    shares = [np.bincount(each) / len(pool) for each in cells]
    owed, chosen = [np.zeros(len(each)) for each in shares], []
    for _ in range(draws):
        for debt, share in zip(owed, shares, strict=True):
            debt += share
        chosen.append(
            best := int(
                np.sum(
                    [debt[own[some]] for debt, own in zip(owed, cells, strict=True)], axis=0
                ).argmax()
            )
        )
        for debt, own in zip(owed, cells, strict=True):
            debt[own[some][best]] -= 1
    return pool[some][chosen]


def _hybrids(table: Any, rows: Ints, reference: Any, donors: Ints, masks: Flags) -> Any:
    """For each person, each donor with the masked columns replaced, in the kind of table given."""
    used, places = np.unique(donors, return_inverse=True)
    picks = np.where(
        masks.T[:, None, :], np.arange(len(rows))[:, None], len(rows) + places
    ).reshape(masks.shape[1], -1)
    if not is_table(table):
        both = np.concatenate([table[rows], reference[used]])
        return both[picks.T, np.arange(len(picks))]
    if library_of(table) == "pandas":
        pandas = sys.modules["pandas"]
        both = pandas.concat([table.iloc[rows], reference[table.columns].iloc[used]])
        return pandas.DataFrame(
            {name: both[name].array.take(own) for name, own in zip(both, picks, strict=True)}
        )
    mine = to_polars(table)
    joined = pl.concat(
        [mine.gather(rows), to_polars(reference)[mine.columns].gather(used)], how="vertical_relaxed"
    )
    hybrids = pl.DataFrame([cells.gather(own) for cells, own in zip(joined, picks, strict=True)])
    return hybrids if library_of(table) == "polars" else hybrids.to_arrow()
