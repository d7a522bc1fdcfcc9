"""The columns as an attacker sees them: exact values, and for numbers also how far apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.keys import Keys
from tabtrust.arrays import Floats, Ints
from tabtrust.data.coding import Coded
from tabtrust.evaluation.copying import entropy, keys_of
from tabtrust.evaluation.scope import HOLDOUT, REAL, RELEASED

# Released numbers count as shifted or rescaled if their Kolmogorov-Smirnov distance from the real
# ones is over this, and beyond chance. Chosen by hand.
_SHIFTED_KS_DISTANCE = 0.25


@dataclass(frozen=True, eq=False)
class AttackColumn:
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
    def of(cls, column: Coded, people: Ints, released: Ints) -> "AttackColumn":
        """Nothing here may treat members and holdout differently, so their counts are pooled."""
        pooled = column.counts[REAL] + column.counts[HOLDOUT]
        meaning = _realigned(pooled, column.counts[RELEASED], len(column.numbers))
        return cls(
            column.name,
            column.size,
            people_ids(column)[people],
            meaning[column.ids[RELEASED][released]],
            _places(column.numbers, pooled[: len(column.numbers)]),
            entropy(pooled),
        )


def people_ids(column: Coded) -> Ints:
    """The real rows' values, then the holdout's."""
    return np.concatenate([column.ids[REAL], column.ids[HOLDOUT]])


def people_keys(columns: Sequence[Coded]) -> Keys:
    """A key for each whole row of the real table, then of the holdout."""
    return np.concatenate([keys_of(columns, REAL), keys_of(columns, HOLDOUT)])


def distinct_rows(keys: Keys) -> tuple[Ints, Ints]:
    """The first row with each key, and how many have it, in an order that is not the table's."""
    _, first, repeats = np.unique(keys, return_index=True, return_counts=True)
    return first, repeats


def _realigned(pooled: Ints, released: Ints, numbers: int) -> Ints:
    """What each released id stands for. Shifted or rescaled numbers are put back by rank."""
    ids = np.arange(len(pooled))
    real, theirs = pooled[:numbers].cumsum(), released[:numbers].cumsum()
    if numbers and real[-1] and theirs[-1]:
        apart = abs(real / real[-1] - theirs / theirs[-1]).max()
        if apart > max(_SHIFTED_KS_DISTANCE, 3 / math.sqrt(min(real[-1], theirs[-1]))):
            ranks = (theirs - released[:numbers] / 2) / theirs[-1]
            ids[:numbers] = np.searchsorted(real / real[-1], ranks)
    return ids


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
