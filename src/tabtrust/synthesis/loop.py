"""Select, measure, estimate: the one loop that every private method runs on."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import ClassVar

import numpy as np

from tabtrust.aggregates.candidates import Candidates
from tabtrust.aggregates.counts import count
from tabtrust.aggregates.domain import Domain, Marginal, at_level
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.rules import Rule
from tabtrust.graphical.consistency import Measurement
from tabtrust.graphical.estimation import Estimator
from tabtrust.graphical.model import Factor
from tabtrust.graphical.sampling import sample
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.count_estimate import CountEstimate, Found
from tabtrust.privacy.curator import Contest, Curator
from tabtrust.synthesis.constraints import rule_factors
from tabtrust.synthesis.groups.banding import PrivateGroupBins, band_columns
from tabtrust.synthesis.groups.measuring import NoisyGroupCounts, measure_groups
from tabtrust.synthesis.groups.request import AuditRequest
from tabtrust.synthesis.one_way import OneWay, estimate

_ONE_WAY_FREEDOM, _GROUPS_FREEDOM = 3.0, 1.5
LARGEST_TABLE = 250_000
"""No method measures more cells at once: drawing their noise takes seconds."""

Workload = Sequence[tuple[tuple[int, ...], float]]
"""Sets of columns whose marginals matter, each with its weight."""


@dataclass(frozen=True)
class Setting:
    """The public facts that a method plans with."""

    names: Sequence[str]
    budget: Budget
    rows_per_person: int
    max_cells: int
    workload: Workload = ()
    target: int | None = None
    audit: AuditRequest | None = None
    length: CountEstimate = field(default_factory=partial(CountEstimate.unseen, 1))

    @property
    def rows(self) -> float:
        """The noisy number of rows; 0 until they have been counted."""
        return float(self.length.counts[0])

    @property
    def smallest_group(self) -> float:
        """Fewer rows than this would be lost in the noise, whatever was spent on them."""
        return 3 * self.sigma(self.budget.rho)

    def sigma(self, rho: float) -> float:
        """The noise on a table that is measured with `rho`."""
        return float(self.rows_per_person / np.sqrt(2 * rho))


@dataclass
class State:
    """All that has been learnt so far. None of it is private."""

    setting: Setting
    one_ways: list[OneWay]
    estimator: Estimator
    measurements: list[Measurement] = field(default_factory=list)
    shifts: list[float] = field(default_factory=list)
    groups: NoisyGroupCounts | None = None
    # Samples of the model only serve to score candidates, so they need no secret randomness.
    rng: np.random.Generator = field(default_factory=partial(np.random.default_rng, 0))

    @property
    def domain(self) -> Domain:
        """The columns and their levels."""
        return self.estimator.model.domain

    @property
    def rows(self) -> float:
        """The best estimate of the number of rows, and at least one."""
        return max(self.estimator.total, 1.0)

    @cached_property
    def varying(self) -> list[int]:
        """The columns that have more than one group, and so can be related to others."""
        return [column for column, sizes in enumerate(self.domain.sizes) if sizes[1] > 1]

    def model_counts(self, marginal: Marginal) -> Floats:
        """The model's exact counts for a marginal."""
        counts: Floats = self.estimator.model.marginal(marginal) * self.rows
        return counts

    def sampled_counts(self, candidates: Candidates, rows: int) -> Callable[[slice], Floats]:
        """Gives the model's counts for any block of the bases, read off one sample of `rows`."""
        codes, weight = sample(self.estimator.model, rows, self.rng, finest=1), self.rows / rows
        return lambda block: (
            count(self.domain, codes, candidates.bases[block]).astype(np.float64) * weight
        )


@dataclass(frozen=True)
class Round:
    """After the `fixed` tables, choose one from each set of `entrants`, then measure them all.

    After each choice, `rules_out` is given the tables so far and says which further candidates
    are out of the running. A choice keeps the junction tree within `max_cells`. `measure_rho`
    is split in proportion to each table's `share`.
    """

    contest: Contest
    entrants: Sequence[Flags]
    choice_rho: float
    measure_rho: float
    max_cells: float = math.inf
    rules_out: Callable[[Sequence[Marginal]], Flags | bool] = lambda chosen: False
    share: Callable[[Marginal], float] = lambda marginal: 1.0
    fixed: Sequence[Marginal] = ()


class Method(ABC):
    """A way to spend the budget on marginals."""

    name: ClassVar[str]
    freedom: ClassVar[float]
    """The prior standard deviation of a measured table's log-weights."""
    sweeps: ClassVar[tuple[int, int]] = (3, 25)
    """Passes of the solver after each round, and after the last."""

    def check(self, setting: Setting) -> None:  # noqa: B027
        """Refuse, before anything is spent, options that do not suit the table."""

    @abstractmethod
    def one_way_rhos(self, setting: Setting, found: Sequence[Found]) -> Sequence[float]:
        """What to spend on each column's own counts."""

    @abstractmethod
    def levels(self, setting: Setting, one_way: OneWay) -> list[Ints]:
        """A column's coarser versions, at least one. Tables use these, never the bare cells."""

    @abstractmethod
    def rounds(self, state: State) -> Iterator[Round]:
        """The rounds, each planned once the one before has been fitted."""


def fit(
    curator: Curator,
    method: Method,
    setting: Setting,
    found: Sequence[Found],
    rules: Sequence[Rule],
    tick: Callable[[], None],
) -> State:
    """Spend the rest of the budget, and return the fitted model."""
    one_ways, audit = _count_columns(curator, method, setting, found), setting.audit
    bandings = band_columns(curator, audit, one_ways, setting.max_cells) if audit else {}
    state = _start(curator, method, setting, one_ways, bandings, rules)
    if audit:
        state.groups = measure_groups(curator, audit, state.domain, bandings)
        state.measurements.append(state.groups.measurement)
        state.estimator.add(state.groups.for_the_model(), _GROUPS_FREEDOM)
        state.estimator.fit(method.sweeps[0])
    for plan in method.rounds(state) if len(state.varying) > 1 else ():
        chosen = _select(curator, state, plan)
        if not chosen:
            continue
        shares = np.array([plan.share(marginal) for marginal in chosen])
        _measure(curator, state, method, chosen, plan.measure_rho * shares / shares.sum())
        tick()
    if setting.budget.share_spent < 0.995:
        # There was nothing to relate, or no room to: the columns' own counts get the rest.
        live = [column for column, each in enumerate(found) if not each.is_blank]
        singles = [at_level([column], 1) for column in live] or [at_level([])]
        rhos = np.full(len(singles), setting.budget.left / len(singles))
        _measure(curator, state, method, singles, rhos)
    state.estimator.fit(method.sweeps[1])
    return state


def _count_columns(
    curator: Curator, method: Method, setting: Setting, found: Sequence[Found]
) -> list[OneWay]:
    live = [each for each in found if not each.is_blank]
    rhos = method.one_way_rhos(setting, live) if live else ()
    counted = {
        each.column.name: each.measured(curator.histogram(each.column, rho, "count each column"))
        if rho
        else each
        for each, rho in zip(live, rhos, strict=True)
    }
    total = reduce(
        CountEstimate.given, (each.evidence.total() for each in counted.values()), setting.length
    )
    return [estimate(counted.get(each.column.name, each), float(total.counts[0])) for each in found]


def _start(
    curator: Curator,
    method: Method,
    setting: Setting,
    one_ways: list[OneWay],
    bandings: Mapping[int, PrivateGroupBins],
    rules: Sequence[Rule],
) -> State:
    """Fix the levels, and begin from the model in which the columns are independent."""
    one_ways = [bandings[at].one_way if at in bandings else own for at, own in enumerate(one_ways)]
    columns = [each.column for each in one_ways]
    levels = [method.levels(setting, each) for each in one_ways]
    for at, banding in bandings.items():
        levels[at] = banding.levels(levels[at], setting.smallest_group)
    domain = Domain([column.size for column in columns], levels)
    curator.encode(columns, domain)
    base = [Factor(at_level([index]), each.counts) for index, each in enumerate(one_ways)]
    estimator = Estimator(domain, base + rule_factors(domain, one_ways, rules, setting.max_cells))
    total = one_ways[0].counts.sum(keepdims=True)
    estimator.add(Measurement((), total, setting.length.sigmas), _ONE_WAY_FREEDOM)
    for factor, each in zip(base, one_ways, strict=True):
        # A blank column, or one that noise has drowned, says nothing about the rows.
        if each.sigmas.any():
            estimator.add(Measurement(factor.marginal, each.counts, each.sigmas), _ONE_WAY_FREEDOM)
    estimator.fit(method.sweeps[0] if rules else 0)
    return State(setting, one_ways, estimator)


def _select(curator: Curator, state: State, plan: Round) -> list[Marginal]:
    chosen = list(plan.fixed)
    running = np.ones(len(plan.contest.candidates), dtype=bool)
    tree = state.estimator.model.triangulation
    for marginal in chosen:
        tree = tree.including(marginal)
    for entrants in plan.entrants:
        if chosen:
            running &= np.logical_not(plan.rules_out(chosen))
        eligible = entrants & running
        fits = partial(tree.fits, limit=min(plan.max_cells, state.setting.max_cells))
        winner = (
            curator.choose(plan.contest, eligible, fits, plan.choice_rho)
            if eligible.any()
            else None
        )
        if winner is not None:
            chosen.append(winner)
            tree = tree.including(winner)
    return chosen


def _measure(
    curator: Curator, state: State, method: Method, marginals: Sequence[Marginal], rhos: Floats
) -> None:
    answers = curator.measure(marginals, rhos.tolist(), "measure a table")
    for marginal, noisy in zip(marginals, map(CountEstimate.of, answers), strict=True):
        measurement = Measurement(marginal, noisy.counts, noisy.sigmas)
        state.measurements.append(measurement)
        state.estimator.add(measurement, method.freedom if len(marginal) > 1 else _ONE_WAY_FREEDOM)
    moved = state.estimator.fit(method.sweeps[0])
    state.shifts = moved[-len(marginals) :]
