"""From an attack's success on each row to a risk with an interval.

An attack is never told who is a member. If the release does not depend on that, members and
holdout people succeed alike, whatever their numbers, and any difference is chance.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabtrust.aggregates.keys import Keys
from tabtrust.aggregates.proportions import (
    critical_value,
    fisher_greater,
    ratio_interval,
    ratio_score,
)
from tabtrust.arrays import Flags, Ints

Successes = NDArray[Any]
"""How well an attack did on each row, from 0 to 1."""

FALSE_ALARMS = 0.002
"""The chance that one check finds a leak where there is none.

Seven checks together then err about once in a hundred times.
"""

_SELECTION_Z = 3.0
"""Standard errors taken off an attack's rate, so that luck picks no noisy one. Set by hand."""


@dataclass(frozen=True)
class Risk:
    """`value` is (member rate - holdout rate) / (1 - holdout rate), and never below 0."""

    value: float
    low: float
    high: float
    member_rate: float
    holdout_rate: float
    members: int
    holdout: int

    @property
    def found(self) -> bool:
        """Whether chance cannot explain it."""
        return self.low > 0


@dataclass(frozen=True)
class SuccessCounts:
    """Successes among members and among holdout people."""

    member_hits: float
    members: int
    holdout_hits: float
    holdout: int

    def beats_chance(self, tail: float = FALSE_ALARMS) -> bool:
        """By the score test and Fisher's, as the first is too eager when hits are few."""
        if not self.members or not self.holdout:
            return False
        counts = round(self.member_hits), self.members, round(self.holdout_hits), self.holdout
        z = ratio_score(self.member_hits, self.members, self.holdout_hits, self.holdout, 1)
        return z > critical_value(tail) and fisher_greater(*counts) <= tail

    def risk(self, tail: float = FALSE_ALARMS) -> Risk:
        """One minus the risk is the ratio of the two rates of failure."""
        if not self.members or not self.holdout:
            return Risk(0.0, 0.0, 1.0, 0.0, 0.0, self.members, self.holdout)
        rates = self.member_hits / self.members, self.holdout_hits / self.holdout
        failures = max(self.members - self.member_hits, 0), max(self.holdout - self.holdout_hits, 0)
        least, most = ratio_interval(
            failures[0], self.members, failures[1], self.holdout, critical_value(tail)
        )
        value = max((rates[0] - rates[1]) / (1 - rates[1]), 0.0) if failures[1] else 0.0
        low = max(1 - most, 0.0) if self.beats_chance(tail) else 0.0
        return Risk(value, low, max(1 - least, value), *rates, self.members, self.holdout)

    def lower_bound(self) -> float:
        """A quick lower bound on the risk, by which attacks are chosen."""
        first, second = self.members + 2, self.holdout + 2
        member, holdout = (self.member_hits + 1) / first, (self.holdout_hits + 1) / second
        error = math.sqrt(member * (1 - member) / first + holdout * (1 - holdout) / second)
        return (member - holdout - _SELECTION_Z * error) / (1 - holdout)


@dataclass(frozen=True, eq=False)
class Subjects:
    """People and their rows: `rows` are positions among the real rows and then the holdout's.

    `owner` gives each row's person. A person's success is the mean over their rows, so that
    someone with many rows is not taken for many pieces of evidence. `member` and `is_tuning` are by
    person. Attacks are chosen on the tuning split, and measured on the test split.
    """

    rows: Ints
    owner: Ints
    member: Flags
    is_tuning: Flags

    @classmethod
    def of(cls, contents: Keys, real_rows: int, persons: Ints | None) -> "Subjects":
        """People are dealt out by the `contents` of their rows, so that row order is of no matter.

        They are numbered at random, members first.
        """
        held_out = np.arange(contents.size) >= real_rows
        owner = np.arange(contents.size)
        if persons is not None:
            owner = np.unique(persons.astype(np.int64) * 2 + held_out, return_inverse=True)[1]
        digest = np.zeros(owner.max() + 1, dtype=np.uint64)
        np.add.at(digest, owner, contents)
        member = np.ones(digest.size, dtype=bool)
        member[owner[held_out]] = False
        rng = np.random.default_rng(0)
        sides = (np.flatnonzero(side) for side in (member, ~member))
        order = np.concatenate([rng.permutation(each[digest[each].argsort()]) for each in sides])
        is_tuning = np.arange(order.size) % 3 == 2
        return cls(np.arange(contents.size), order.argsort()[owner], member[order], is_tuning)

    def at_most(self, limit: int) -> "Subjects":
        """Whole people, at random, up to about `limit` rows of each table."""
        lengths = np.bincount(self.owner)
        before = lengths.cumsum() - lengths
        kept = before - np.where(self.member, 0, lengths[self.member].sum()) < limit
        theirs = kept[self.owner]
        owner = (kept.cumsum() - 1)[self.owner[theirs]]
        return Subjects(self.rows[theirs], owner, self.member[kept], self.is_tuning[kept])

    def relabelled(self, rng: np.random.Generator) -> "Subjects":
        """The same people, with membership dealt out again at random."""
        return replace(self, member=rng.permutation(self.member))

    @cached_property
    def tuning_split(self) -> "Subset":
        """The third on whom attacks are chosen."""
        return self.subset(self.is_tuning[self.owner])

    @cached_property
    def test_split(self) -> "Subset":
        """The two thirds on whom a chosen attack is measured."""
        return self.subset(~self.is_tuning[self.owner])

    @cached_property
    def everyone(self) -> "Subset":
        """For an attack that was fixed beforehand."""
        return self.subset(np.ones(self.owner.size, dtype=bool))

    def subset(self, chosen: Flags) -> "Subset":
        """The people of the `chosen` rows, judged on those rows alone."""
        member = self.member[self.owner]
        members, holdout = np.flatnonzero(chosen & member), np.flatnonzero(chosen & ~member)
        return Subset(members, holdout, self._shares(members), self._shares(holdout))

    def _shares(self, rows: Ints) -> NDArray[np.float64]:
        owners = np.unique(self.owner[rows], return_inverse=True)[1]
        return 1 / np.bincount(owners)[owners]


@dataclass(frozen=True, eq=False)
class Subset:
    """Some rows of each table, and each row's share of its person."""

    members: Ints
    holdout: Ints
    member_shares: NDArray[np.float64]
    holdout_shares: NDArray[np.float64]

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """The numbers of members and of holdout people."""
        return round(self.member_shares.sum()), round(self.holdout_shares.sum())

    def score(self, successes: Successes) -> SuccessCounts:
        """How an attack did on these people."""
        first = float((successes[self.members] * self.member_shares).sum())
        second = float((successes[self.holdout] * self.holdout_shares).sum())
        return SuccessCounts(
            min(first, self.sizes[0]), self.sizes[0], min(second, self.sizes[1]), self.sizes[1]
        )
