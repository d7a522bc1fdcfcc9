"""Whether a release holds real rows word for word, judged without a holdout."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.keys import Keys, renumber, salts
from tabtrust.arrays import Flags, Ints
from tabtrust.data.coding import Coded
from tabtrust.evaluation.scope import RELEASED
from tabtrust.evaluation.two_sample import excess_tail

_CHANCE_MULTIPLE = 2
"""A release may match so many times the unique rows that a fresh sample would. Set by hand."""
_FALSE_ALARMS = 0.001
"""The chance that a release within that allowance is called a copy. Set by hand."""
_FEWEST_ROWS = 50
"""In a shorter table, all rows may differ by luck, so that proves nothing. Set by hand."""
_MOST_OMITTED = 6
"""Columns that are left out in turn, each of which takes a pass over the rows. Set by hand."""


@dataclass(frozen=True)
class Copying:
    """The `share` of a table's rows that are in the release, and whether chance is ruled out."""

    share: float
    proven: bool

    @classmethod
    def of(cls, columns: Sequence[Coded], table: int) -> "Copying":
        """For the real table or the holdout."""
        own, released = keys_of(columns, table), keys_of(columns, RELEASED)
        return cls.judged(columns, table, is_among(own, released), released.size)

    @classmethod
    def judged(
        cls, columns: Sequence[Coded], table: int, copied: Flags, released: int
    ) -> "Copying":
        """Given which rows are among the `released` ones."""
        if not copied.any():
            return cls(0.0, False)
        own = keys_of(columns, table)
        ranked = sorted(columns, key=lambda column: (entropy(column.counts[table]), column.name))
        # Where either half of a row tells everyone apart, no whole row recurs by chance.
        halves = (keys_of(ranked[start::2], table) for start in (0, 1))
        distinctive = ranked[1:] and all((duplicates(each) == 0).all() for each in halves)
        # Repeated rows may have been removed, so equal rows are sought with a column left out.
        varied = [each for each in ranked if entropy(each.counts[table])] or ranked
        looser = (
            own - keys_of([each], table)
            for each in varied[: (len(varied) + 1) // 2][-_MOST_OMITTED:]
        )
        proven = (distinctive and own.size >= _FEWEST_ROWS) or all(
            _too_many(copied, duplicates(keys), released) for keys in looser
        )
        return cls(float(copied.mean()), bool(proven))


def keys_of(columns: Sequence[Coded], table: int) -> Keys:
    """A key for each row of one table, over one or more columns."""
    keys = np.zeros(columns[0].ids[table].size, dtype=np.uint64)
    for column in columns:
        keys += salts(column.size, *column.name.encode())[column.ids[table]]
    return keys


def is_among(keys: Keys, others: Keys) -> Flags:
    """Which rows the `others` have too. Unlike `np.isin`, it sorts nothing."""
    kinds, size = renumber(np.concatenate([others, keys]))
    found: Flags = (np.bincount(kinds[: others.size], minlength=size) > 0)[kinds[others.size :]]
    return found


def duplicates(keys: Keys) -> Ints:
    """For each row, how many others equal it."""
    kinds, _ = renumber(keys)
    return np.bincount(kinds)[kinds] - 1


def entropy(counts: Ints) -> float:
    """How much a column with these counts says of a row."""
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())


def _too_many(copied: Flags, others_alike: Ints, released: int) -> bool:
    """Compare the unique rows that were matched with the table's own pairs of equal rows.

    By Good and Turing's estimate, a fresh sample as long as the table matches twice as many unique
    rows as there are pairs. A release may have `_CHANCE_MULTIPLE` times that.
    """
    matches, pairs = int((copied & (others_alike == 0)).sum()), (others_alike == 1).sum() / 2
    due = 1 / (1 + others_alike.size / (2 * _CHANCE_MULTIPLE * released))
    return excess_tail(matches, matches + pairs, due) < _FALSE_ALARMS
