"""Singling out: a description that fits one released row, and one person in all the real rows.

A description gives some columns' values, with numbers exact or as ranges. Each choice of columns
and widths is one attack. It cuts the table into cells, so trying it takes one pass over the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.keys import Keys, renumber, salts
from tabtrust.arrays import Flags, Ints
from tabtrust.evaluation.risk.features import AttackColumn
from tabtrust.evaluation.risk.subjects import Subjects
from tabtrust.kernels import in_threads, kernel

UNUSED, EXACT = 0, -1
_RANGES = (256, 32, 8)
"""The numbers of ranges that are tried for a column, from fine to coarse. Set by hand."""
_RANDOM_STARTS, _MOST_STEPS, _MOST_MOVES = 24, 4, 16
"""Bounds on the local search, in which each predicate takes a pass over the rows. Set by hand."""

Predicate = tuple[int, ...]
"""For each column `UNUSED`, `EXACT`, or the number of ranges that its numbers are cut into."""


@dataclass(frozen=True, eq=False)
class PredicateSearch:
    """Tries predicates on the subjects."""

    features: Sequence[AttackColumn]
    subjects: Subjects

    def successes(self, predicate: Predicate) -> Flags:
        """The rows that the predicate singles out."""
        return self._isolated(self._keys(predicate))

    def alone(self, column: int) -> Predicate:
        """The predicate of one column's exact value."""
        return tuple(EXACT if at == column else UNUSED for at in range(len(self.features)))

    def strongest(self) -> Predicate:
        """The best of many starts on the tuning split, then improved a column at a time."""
        starts = self._starts()
        bounds = in_threads(lambda predicate: self._lower_bound(self._keys(predicate)), starts)
        best, predicate = max(bounds), starts[int(np.argmax(bounds))]
        for _ in range(_MOST_STEPS):
            moves = self._moves(predicate, best)
            if not moves:
                break
            for column, width in moves:
                changed = (*predicate[:column], width, *predicate[column + 1 :])
                if (bound := self._lower_bound(self._keys(changed))) > best:
                    best, predicate = bound, changed
        return predicate

    def _starts(self) -> list[Predicate]:
        count, rng = len(self.features), np.random.default_rng(0)
        sizes = rng.integers(2, 13, _RANDOM_STARTS)
        subsets = [set(range(count)), *({*rng.permutation(count)[:size]} for size in sizes)]
        starts = [
            tuple(self._fitting(at, width) if at in subset else UNUSED for at in range(count))
            for number, subset in enumerate(subsets)
            for width in ((EXACT, _RANGES[-1]) if number else (EXACT, *_RANGES, UNUSED))
        ]
        return [
            each for each in dict.fromkeys([*starts, *map(self.alone, range(count))]) if any(each)
        ]

    def _fitting(self, column: int, width: int) -> int:
        """Text has no ranges, nor do numbers need more of them than they have values."""
        numbers = len(self.features[column].places)
        return width if numbers > max(width, 0) else EXACT

    def _moves(self, predicate: Predicate, to_beat: float) -> list[tuple[int, int]]:
        """The changes of one column that help, best first."""
        keys = self._keys(predicate)

        def best_move(column: int) -> tuple[float, int, int]:
            rest = keys - self._column_keys(column, predicate[column])
            widths = {UNUSED, *(self._fitting(column, width) for width in (EXACT, *_RANGES))}
            return max(
                (self._lower_bound(rest + self._column_keys(column, width)), column, width)
                for width in widths - {predicate[column]}
            )

        moves = sorted(in_threads(best_move, range(len(predicate))), reverse=True)
        return [(column, width) for bound, column, width in moves[:_MOST_MOVES] if bound > to_beat]

    def _lower_bound(self, keys: Keys) -> float:
        return self.subjects.tuning_split.score(self._isolated(keys)).lower_bound()

    def _isolated(self, keys: Keys) -> Flags:
        return _isolated(*renumber(keys), self.subjects.owner)

    def _keys(self, predicate: Predicate) -> Keys:
        keys = self._column_keys(0, UNUSED)
        for column, width in enumerate(predicate):
            if width != UNUSED:
                keys += self._column_keys(column, width)
        return keys

    def _column_keys(self, column: int, width: int) -> Keys:
        """For the people's rows, then the released ones."""
        feature = self.features[column]
        if width == UNUSED:
            return np.zeros(feature.people.size + feature.released.size, dtype=np.uint64)
        salt = salts(feature.size, column)
        if width != EXACT:
            ranges = (feature.places * width).astype(np.int64).clip(max=width - 1)
            salt[: len(ranges)] = salt[ranges]
        keys: Keys = salt[np.concatenate([feature.people, feature.released])]
        return keys


@kernel
def _isolated(cells: Ints, size: int, owner: Ints) -> Flags:
    nobody, several = -1, -2
    occupant = np.full(size, nobody, dtype=np.int32)
    for row in range(owner.size):
        before = occupant[cells[row]]
        occupant[cells[row]] = owner[row] if before == nobody or before == owner[row] else several
    released = np.zeros(size, dtype=np.int32)
    for row in range(owner.size, cells.size):
        released[cells[row]] += 1
    isolated = np.empty(owner.size, dtype=np.bool_)
    for row in range(owner.size):
        isolated[row] = (occupant[cells[row]] != several) & (released[cells[row]] == 1)
    return isolated
