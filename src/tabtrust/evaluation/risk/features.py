"""The columns as an attacker sees them: exact values, and for numbers also how far apart."""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.counting.keys import Keys, renumber, salts
from tabtrust.evaluation.tables import HOLDOUT, REAL, RELEASED
from tabtrust.table.coding import Coded


@dataclass(frozen=True, eq=False)
class Feature:
    """The ids of the `people` under attack and of the distinct `released` rows.

    `places` puts each of the column's numbers between 0 and 1. `variety` is its entropy.
    """

    name: str
    size: int
    people: Ints
    released: Ints
    places: Floats
    variety: float

    @classmethod
    def of(cls, column: Coded, people: Ints, released: Ints) -> "Feature":
        """Nothing here may treat members and holdout differently, so their counts are pooled."""
        pooled = column.counts[REAL] + column.counts[HOLDOUT]
        shares = pooled[pooled > 0] / pooled.sum()
        return cls(
            column.name,
            column.size,
            people_ids(column)[people],
            column.ids[RELEASED][released],
            _places(column.numbers, pooled[: len(column.numbers)]),
            float(-(shares * np.log(shares)).sum()),
        )


def people_ids(column: Coded) -> Ints:
    """The real rows' values, then the holdout's."""
    return np.concatenate([column.ids[REAL], column.ids[HOLDOUT]])


def row_keys(columns: tuple[Coded, ...]) -> tuple[Keys, Keys]:
    """A key for each whole row: of the real table and the holdout, and of the release."""
    keys = [np.zeros(ids.size, dtype=np.uint64) for ids in columns[0].ids]
    for column in columns:
        salt = salts(column.size, *column.name.encode())
        for total, ids in zip(keys, column.ids, strict=True):
            total += salt[ids]
    return np.concatenate([keys[REAL], keys[HOLDOUT]]), keys[RELEASED]


def distinct_rows(keys: Keys) -> tuple[Ints, Ints]:
    """The first row with each key, and how many have it."""
    numbers, size = renumber(keys)
    first = np.empty(size, dtype=np.int64)
    first[numbers[::-1]] = np.arange(keys.size)[::-1]
    return first, np.bincount(numbers)


def _places(numbers: Floats, counts: Ints) -> Floats:
    """Ranks, so that no outlier sets the scale, with two changes that keep a nudge small.

    A value takes room by the root of its count, or one spike would fill the scale. A number that
    nobody has lies between its neighbours in proportion, so that 0.01 stays beside a spike at 0.
    """
    held = np.flatnonzero(counts)
    if len(held) < 2:
        return np.zeros(len(numbers))
    room = np.sqrt(counts[held])
    middles = room.cumsum() - room / 2
    scale = (middles - middles[0]) / (middles[-1] - middles[0])
    # Halved, so that the gap between two floats is a float too.
    places: Floats = np.nan_to_num(np.interp(numbers / 2, numbers[held] / 2, scale)).clip(0, 1)
    return places
