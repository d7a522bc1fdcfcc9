"""Weighing a law of histories: the people who break it, against those who could have.

A law that hardly anyone could break has few exceptions whether or not it is true. So noise must
explain the exceptions, and their upper bound must be a small share of those witnesses.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tabtrust.aggregates.linked_rows import People
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.privacy.linked_views import LinkedView
from tabtrust.privacy.mechanisms import NoisyCounts
from tabtrust.synthesis.laws.confirmation import Exceptions
from tabtrust.synthesis.linked.history import HistoryLaw
from tabtrust.synthesis.linked.real_rows import RealRows

Test = Callable[[RealRows], Flags]
"""Which rows pass. A person passes if any of their rows does."""

PURPOSE = "look for laws of histories"
_MOST_BROKEN_SHARE = 0.1
"""Of the witnesses. The upper bound on a law's exceptions must be lower."""
_ROUGH_Z_THRESHOLD = 2.5
"""Sigmas of exceptions in the rough count, beyond which a law is given up."""
_SURE_Z_THRESHOLD, _NEGLIGIBLE_SHARE = 4.0, 0.02
"""So many sigmas are put down to noise if they are under this share of the witnesses."""
_BOUND_Z, _ROUGH_BOUND_Z = 2.0, 3.0
"""Sigmas to the witnesses' lower bound. A law was picked by its rough count, which flatters it."""
_FEW_BROKEN = 2
"""Hardly anyone breaks more of the laws that are left, so the recount's noise is for so many."""
_SHARP_Z, _LEAST_SHARP_Z, _MAX_SHARP_COST = 4.0, 2.5, 4.0
"""A last count aims to fit so many sigmas under the bound, at up to this many times the cost."""


@dataclass(frozen=True)
class Questions:
    """About the people of the `table`. `rows_of` reads it, and each count costs `rho`."""

    view: LinkedView
    table: str
    rows_of: Callable[[People], RealRows]
    rho: float

    def costing(self, times: float) -> "Questions":
        """At so many times the cost, as far as that leaves most of what is left."""
        return replace(self, rho=min(times * self.rho, self.view.budget.left / 4))

    def counts(self, tests: Sequence[Test], most: int | None = None) -> list[Exceptions]:
        """The people who pass each test, and last those who pass over `most`, in no other."""
        asked = self.view.tests(self.table, partial(_passed, self.rows_of, tests))
        own, crowded = asked.sparse_counts(np.asarray, most or len(tests), self.rho, PURPOSE)
        rest = Exceptions(float(crowded.counts[0]), crowded.sigma)
        return [*(Exceptions(count, own.sigma) for count in own.counts.tolist()), rest]

    def recounted(self, tests: Sequence[Test]) -> list[Exceptions]:
        """For tests that few are thought to pass."""
        if len(tests) > _FEW_BROKEN:
            *own, crowded = self.counts(tests, _FEW_BROKEN)
            if not crowded.is_beyond_doubt:
                return own
        return self.counts(tests)[:-1] if tests else []

    def first_failed(self, tests: Sequence[Test]) -> NoisyCounts:
        """The people by the first test that they do not pass, and last those who pass all."""
        asked = self.view.tests(self.table, partial(_passed, self.rows_of, tests))
        return asked.histogram(_first_false, len(tests) + 1, self.rho, PURPOSE)

    def votes(self, vote: Callable[[RealRows], Ints], options: int) -> NoisyCounts:
        """The people by the highest option that any row of theirs votes for. -1 abstains."""
        asked = self.view.votes(self.table, partial(_voted, self.rows_of, vote))
        return asked.histogram(np.asarray, options, self.rho, PURPOSE)


@dataclass(frozen=True)
class Claim:
    """A `law`, the test of who `breaks` it, and the share of its witnesses who are `allowed` to.

    The `witnesses` could break it, or would by chance. They are a test, or a number that is known.
    """

    law: HistoryLaw
    breaks: Test
    witnesses: Test | float
    allowed: float = 0.0

    def may_hold(self, rough: Mapping[Test, Exceptions]) -> bool:
        """Whether the `rough` counts of its tests make it worth counting again."""
        own, could = rough[self.breaks], self.counted_witnesses(rough)
        is_few = is_noise(replace(own, rows=own.rows - self.allowed * could.rows), could.rows)
        return is_few and could.rows > _ROUGH_Z_THRESHOLD * could.sigma

    def counted_witnesses(self, counts: Mapping[Test, Exceptions]) -> Exceptions:
        """Among the `counts` of tests, unless their number is known."""
        own = self.witnesses
        return counts[own] if callable(own) else Exceptions(own, 0.0)

    def holds(self, own: Exceptions, witnesses: float) -> bool:
        """Whether noise explains its `own` exceptions."""
        rest = replace(own, rows=own.rows - self.allowed * witnesses)
        return rest.holds or rest.rows < _negligible(own, witnesses)

    def room(self, witnesses: float) -> float:
        """The most exceptions that it may have."""
        return (_MOST_BROKEN_SHARE + self.allowed) * witnesses


def confirmed(
    questions: Questions, claims: Sequence[Claim], rough: Mapping[Test, Exceptions]
) -> list[HistoryLaw]:
    """The laws that fresh counts bear out, in the order of their `claims`."""
    likely = [each for each in claims if each.may_hold(rough)]
    counted = zip(likely, questions.recounted([each.breaks for each in likely]), strict=True)
    broken = {
        each: own for each, own in counted if each.holds(own, each.counted_witnesses(rough).rows)
    }
    fewest = _fewest_witnesses(questions, broken, rough)
    unproven = [each for each, own in broken.items() if own.at_most > each.room(fewest[each])]
    broken |= _sharper(questions, {each: each.room(fewest[each]) for each in unproven})
    return [
        replace(each.law, most_exceptions=own.at_most)
        for each, own in broken.items()
        if own.at_most <= each.room(fewest[each])
        and (each not in unproven or each.holds(own, fewest[each]))
    ]


def is_noise(rough: Exceptions, witnesses: float) -> bool:
    """Whether a `rough` count could be of nobody."""
    return rough.rows < max(_ROUGH_Z_THRESHOLD * rough.sigma + 0.5, _negligible(rough, witnesses))


def changing_by_chance(shares: Floats, sizes: Floats, parents: Floats) -> float:
    """Of so many `parents` of these `sizes`, those whose rows would differ if dealt at random.

    `shares` are those of a column's common values.
    """
    alike = (shares[:, None] ** sizes).sum(axis=0)
    return float(parents @ np.where(sizes > 1, 1 - alike, 0))


def _fewest_witnesses(
    questions: Questions, broken: Mapping[Claim, Exceptions], rough: Mapping[Test, Exceptions]
) -> dict[Claim, float]:
    """Lower bounds. Witnesses are only counted again where the rough count leaves a doubt."""

    def bound(claim: Claim, counts: Mapping[Test, Exceptions], z: float) -> float:
        own = claim.counted_witnesses(counts)
        return own.rows - z * own.sigma

    fewest = {each: bound(each, rough, _ROUGH_BOUND_Z) for each in broken}
    doubtful = {
        each: each.witnesses
        for each, own in broken.items()
        if callable(each.witnesses) and own.at_most > each.room(fewest[each])
    }
    if tests := [*dict.fromkeys(doubtful.values())]:
        fresh = dict(zip(tests, questions.costing(1).counts(tests), strict=False))
        fewest |= {each: bound(each, fresh, _BOUND_Z) for each in doubtful}
    return fewest


def _sharper(questions: Questions, rooms: Mapping[Claim, float]) -> dict[Claim, Exceptions]:
    """A count with less noise, for the claims whose `rooms` for exceptions it could prove."""
    dearest, budget = questions.costing(_MAX_SHARP_COST), questions.view.budget
    claims = sorted(rooms, key=lambda each: -rooms[each])

    def cost(z: float) -> float:
        return len(claims) * budget.rho_for(max(rooms[claims[-1]] / z, 1e-3))

    while claims and cost(_LEAST_SHARP_Z) > dearest.rho:
        claims.pop()
    if not claims:
        return {}
    sharp = replace(dearest, rho=min(cost(_SHARP_Z), dearest.rho))
    return dict(zip(claims, sharp.counts([each.breaks for each in claims]), strict=False))


def _negligible(exceptions: Exceptions, witnesses: float) -> float:
    return min(_SURE_Z_THRESHOLD * exceptions.sigma, _NEGLIGIBLE_SHARE * witnesses)


def _passed(rows_of: Callable[[People], RealRows], tests: Sequence[Test], people: People) -> Flags:
    real = rows_of(people)
    return np.array([test(real) for test in tests])


def _voted(
    rows_of: Callable[[People], RealRows], vote: Callable[[RealRows], Ints], people: People
) -> Ints:
    return vote(rows_of(people))


def _first_false(passed: Flags) -> Ints:
    first: Ints = np.vstack([passed, np.zeros(passed.shape[1], dtype=bool)]).argmin(axis=0)
    return first
