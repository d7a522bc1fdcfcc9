"""Rows that are in the release word for word, and how few of them could have been noticed."""

from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.keys import Keys, renumber
from tabtrust.arrays import Flags, Ints
from tabtrust.evaluation.risk.subjects import Risk, Subjects

_LEAK_SHARES = (1, 0.5, 0.2, 0.1, 0.05, 0.04, 0.03, 0.02, 0.01, 5e-3, 2e-3, 1e-3, 5e-4, 2e-4, 1e-4)
"""Round shares of the members, closest together below the 5% that a clean verdict needs."""
_TRIALS, _MISSES_ALLOWED = 10, 1
"""A planted leak counts as detectable at a power of 90%."""


@dataclass(frozen=True, eq=False)
class Copies:
    """`kinds` numbers the subjects' distinct rows, and `released` counts each in the release."""

    kinds: Ints
    released: Ints
    subjects: Subjects

    @classmethod
    def of(cls, people: Keys, released: Keys, subjects: Subjects) -> "Copies":
        """From the keys of whole rows."""
        kinds, size = renumber(np.concatenate([people, released]))
        return cls(
            kinds[: people.size], np.bincount(kinds[people.size :], minlength=size), subjects
        )

    @property
    def found(self) -> Flags:
        """The people's rows that the release holds."""
        found: Flags = self.released[self.kinds] > 0
        return found

    def risk(self) -> Risk:
        """Nothing is chosen here, so everyone counts."""
        return self.subjects.everyone.score(self.found).risk()

    def smallest_detectable(self) -> float | None:
        """The least share of people whose planted rows are found in nine trials of ten.

        Membership is first dealt out afresh, so that the plant is the only leak.
        """
        rng, actual = np.random.default_rng(0), self.risk()
        # Copies that are there already would hide the plant; only coincidences are left in.
        coincidental = actual.holdout_rate / actual.member_rate if actual.found else 1
        present = (self.released > 0) & (rng.random(self.released.size) < coincidental)
        misses = np.zeros(len(_LEAK_SHARES))
        for _ in range(_TRIALS):
            subjects = self.subjects.relabelled(rng)
            turn = np.full(subjects.member.size, np.inf)
            turn[subjects.member] = (rng.permutation(actual.members) + 1) / actual.members
            planted_at = np.where(present, 0, np.inf)
            np.minimum.at(planted_at, self.kinds, turn[subjects.owner])
            of_rows = planted_at[self.kinds]
            misses += [
                not subjects.everyone.score(of_rows <= each).beats_chance() for each in _LEAK_SHARES
            ]
        seen = int(np.logical_and.accumulate(misses <= _MISSES_ALLOWED).sum())
        return float(_LEAK_SHARES[seen - 1]) if seen else None
