"""Whether a release holds real rows word for word, judged without a holdout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.keys import Keys, renumber, salts
from tabtrust.arrays import Flags, Ints
from tabtrust.data.coding import Coded
from tabtrust.evaluation.tables import RELEASED

_MARGIN = 2
_FALSE_PROOFS = 0.001
_FEWEST_ROWS = 50
_MOST_TRIED = 6


@dataclass(frozen=True)
class Copying:
    """The `share` of a table's rows that are in the release, and whether chance is ruled out."""

    share: float
    proven: bool

    @classmethod
    def of(cls, columns: Sequence[Coded], table: int) -> "Copying":
        """For the real table or the holdout."""
        own, released = keys_of(columns, table), keys_of(columns, RELEASED)
        kinds, size = renumber(np.concatenate([own, released]))
        copied = (np.bincount(kinds[own.size :], minlength=size) > 0)[kinds[: own.size]]
        return cls.judged(columns, table, copied, released.size)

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
        distinctive = ranked[1:] and all((_twins(each) == 0).all() for each in halves)
        # Repeated rows may have been removed, so twins are sought with one column left out.
        varied = [each for each in ranked if entropy(each.counts[table])] or ranked
        looser = (
            own - keys_of([each], table) for each in varied[: (len(varied) + 1) // 2][-_MOST_TRIED:]
        )
        proven = (distinctive and own.size >= _FEWEST_ROWS) or all(
            _too_many(copied, _twins(keys), released) for keys in looser
        )
        return cls(float(copied.mean()), bool(proven))


def keys_of(columns: Sequence[Coded], table: int) -> Keys:
    """A key for each row of one table, over one or more columns."""
    keys = np.zeros(columns[0].ids[table].size, dtype=np.uint64)
    for column in columns:
        keys += salts(column.size, *column.name.encode())[column.ids[table]]
    return keys


def entropy(counts: Ints) -> float:
    """How much a column with these counts says of a row."""
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())


def _twins(keys: Keys) -> Ints:
    kinds, _ = renumber(keys)
    return np.bincount(kinds)[kinds] - 1


def _too_many(copied: Flags, twins: Ints, released: int) -> bool:
    """Compare the unique rows that were matched with the table's own pairs of equal rows.

    By Good and Turing's estimate, a fresh sample as long as the table matches twice as many unique
    rows as there are pairs. A release may have `_MARGIN` times that.
    """
    matches, pairs = int((copied & (twins == 0)).sum()), (twins == 1).sum() / 2
    due = 1 / (1 + twins.size / (2 * _MARGIN * released))
    if matches <= due * (matches + pairs):
        return False
    seen = matches / (matches + pairs)
    divergence = matches * math.log(seen / due)
    divergence += pairs * math.log((1 - seen) / (1 - due)) if pairs else 0
    return bool(divergence > -math.log(_FALSE_PROOFS))
