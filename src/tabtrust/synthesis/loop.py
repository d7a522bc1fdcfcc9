"""Select, measure, estimate: the one loop that every private method runs on."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import ClassVar, Protocol

import numpy as np

from tabtrust.aggregates.candidates import Candidates
from tabtrust.aggregates.counts import count
from tabtrust.aggregates.domain import Domain, Marginal, at_level
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.graphical.consistency import Measurement
from tabtrust.graphical.estimation import Estimator
from tabtrust.graphical.model import Factor
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.count_estimate import CountEstimate, NoisyColumn
from tabtrust.privacy.views import EncodedView, RawView, SelectionQuery
from tabtrust.synthesis.one_way import OneWay, estimate_one_way

_ONE_WAY_PRIOR_STD = 3.0
"""Far wider than any method's prior, so that a column's own counts are fitted almost as given."""
_MIN_SPENT_SHARE = 0.995
"""If the rounds spend less, the rest is spent too, so that a release uses at least 99%."""
MAX_MARGINAL_CELLS = 250_000
"""No method measures more cells at once: drawing their noise takes seconds."""

Workload = Sequence[tuple[tuple[int, ...], float]]
"""Sets of columns whose marginals matter, each with its weight."""


@dataclass(frozen=True)
class Setting:
    """The public facts that a method plans with."""

    names: Sequence[str]
    budget: Budget
    max_cells: int
    workload: Workload = ()
    target: int | None = None
    row_count: CountEstimate = field(default_factory=partial(CountEstimate.unseen, 1))

    @property
    def rows(self) -> float:
        """The noisy number of rows; 0 until they have been counted."""
        return float(self.row_count.counts[0])

    @property
    def smallest_group(self) -> float:
        """Fewer rows than this would be lost in the noise, whatever was spent on them."""
        # Three sigmas, as in MST's rule for merging rare values.
        return 3 * self.budget.sigma_for(self.budget.rho)


class RequiredCounts(Protocol):
    """The noisy counts of a `RequiredMarginal`."""

    @property
    def measurement(self) -> Measurement:
        """As they were measured, for the model file."""

    def for_the_model(self) -> Measurement:
        """As the model is to fit them."""


class RequiredMarginal(Protocol):
    """A marginal that is measured before any is chosen, whatever the method."""

    @property
    def prior_std(self) -> float:
        """The prior standard deviation of its log-weights."""

    def levels(self, column: int, proposed: list[Ints], smallest: float) -> list[Ints]:
        """The levels that a method `proposed` for a column, with any that this marginal needs."""

    def measure(self, view: EncodedView) -> RequiredCounts:
        """Spend on it what it needs of the budget."""


@dataclass
class State:
    """All that has been learnt so far. None of it is private."""

    setting: Setting
    one_ways: list[OneWay]
    estimator: Estimator
    measurements: list[Measurement] = field(default_factory=list)
    shifts: list[float] = field(default_factory=list)
    required: list[RequiredCounts] = field(default_factory=list)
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

    def sampled_counts(self, candidates: Candidates, rows: int) -> Callable[[slice], Floats]:
        """Gives the model's counts for any block of the bases, read off one sample of `rows`."""
        codes = self.estimator.sample(rows, self.rng)
        weight = self.rows / codes.shape[1]
        return lambda block: (
            count(self.domain, codes, candidates.bases[block]).astype(np.float64) * weight
        )


@dataclass(frozen=True)
class Round:
    """After the `fixed` tables, choose one from each of the `partitions`, then measure all.

    After each choice, `rules_out` is given the tables so far and says which further candidates
    are excluded. A choice keeps the junction tree within `max_cells`. `measure_rho`
    is split in proportion to each table's `share`. The tables of a round that is `outside` stay out
    of the junction tree, so any may be chosen.
    """

    query: SelectionQuery
    partitions: Sequence[Flags]
    choice_rho: float
    measure_rho: float
    max_cells: float = math.inf
    rules_out: Callable[[Sequence[Marginal]], Flags | bool] = lambda chosen: False
    share: Callable[[Marginal], float] = lambda marginal: 1.0
    fixed: Sequence[Marginal] = ()
    outside: bool = False

    @classmethod
    def of_fixed(cls, domain: Domain, marginals: Sequence[Marginal], rho: float) -> "Round":
        """A round that chooses nothing."""
        none = np.zeros(0)
        query = SelectionQuery(Candidates(domain, []), lambda block: none, none, none, none)
        return cls(query, (), 0.0, rho, fixed=marginals)


class Method(ABC):
    """A way to spend the budget on marginals."""

    name: ClassVar[str]
    prior_std: ClassVar[float]
    """The prior standard deviation of a measured table's log-weights."""
    sweeps: ClassVar[tuple[int, int]] = (3, 25)
    """Passes of the solver after each round, and after the last."""
    finds_laws: ClassVar[bool] = False
    """Whether laws are searched for first. The published methods run as they were published."""

    def check(self, setting: Setting) -> None:  # noqa: B027
        """Refuse, before anything is spent, options that do not suit the table."""

    @abstractmethod
    def one_way_rhos(self, setting: Setting, found: Sequence[NoisyColumn]) -> Sequence[float]:
        """What to spend on each column's own counts."""

    @abstractmethod
    def levels(self, setting: Setting, one_way: OneWay) -> list[Ints]:
        """A column's coarser versions, at least one. Tables use these, never the bare cells."""

    @abstractmethod
    def rounds(self, state: State) -> Iterator[Round]:
        """The rounds, each planned once the one before has been fitted."""


def measure_required(
    view: EncodedView, method: Method, state: State, required: Sequence[RequiredMarginal]
) -> None:
    """Measure the `required` marginals, before any is chosen."""
    for each in required:
        counts = each.measure(view)
        state.required.append(counts)
        state.measurements.append(counts.measurement)
        state.estimator.add(counts.for_the_model(), each.prior_std)
        state.estimator.fit(method.sweeps[0])


def fit(view: EncodedView, method: Method, state: State, tick: Callable[[], None]) -> None:
    """Spend the rest of the budget on the method's choice of marginals."""
    for plan in method.rounds(state) if len(state.varying) > 1 else ():
        chosen = select(view, state, plan)
        if not chosen:
            continue
        shares = np.array([plan.share(marginal) for marginal in chosen])
        measure(view, state, method, chosen, plan.measure_rho * shares / shares.sum(), plan.outside)
        tick()
    if view.budget.share_spent < _MIN_SPENT_SHARE:
        # There was nothing to relate, or no room to: the columns' own counts get the rest.
        live = [column for column, each in enumerate(state.one_ways) if not each.found.is_blank]
        singles = [at_level([column], 1) for column in live] or [at_level([])]
        rhos = np.full(len(singles), view.budget.left / len(singles))
        measure(view, state, method, singles, rhos)
    state.estimator.finish(method.sweeps[1], state.rng)


def measure_one_ways(
    view: RawView, method: Method, setting: Setting, found: Sequence[NoisyColumn]
) -> list[OneWay]:
    """Each column's own distribution, from discovery's counts and any that the method adds."""
    live = [each for each in found if not each.is_blank]
    rhos = method.one_way_rhos(setting, live) if live else ()
    counted = {
        each.column.name: each.measured(view.histogram(each.column, rho, "count each column"))
        if rho
        else each
        for each, rho in zip(live, rhos, strict=True)
    }
    total = reduce(
        CountEstimate.given, (each.estimate.total() for each in counted.values()), setting.row_count
    )
    return [
        estimate_one_way(counted.get(each.column.name, each), float(total.counts[0]))
        for each in found
    ]


def start(
    method: Method,
    setting: Setting,
    one_ways: list[OneWay],
    domain: Domain,
    constraints: Sequence[Factor],
) -> State:
    """Begin from the model in which the columns are independent, but for the `constraints`."""
    base = [Factor(at_level([index]), each.counts) for index, each in enumerate(one_ways)]
    estimator = Estimator(domain, [*base, *constraints])
    total = one_ways[0].counts.sum(keepdims=True)
    estimator.add(Measurement((), total, setting.row_count.sigmas), _ONE_WAY_PRIOR_STD)
    for factor, each in zip(base, one_ways, strict=True):
        # A blank column, or one that noise has drowned, says nothing about the rows.
        if each.sigmas.any():
            estimator.add(
                Measurement(factor.marginal, each.counts, each.sigmas), _ONE_WAY_PRIOR_STD
            )
    estimator.fit(method.sweeps[0] if constraints else 0)
    return State(setting, one_ways, estimator)


def select(view: EncodedView, state: State, plan: Round) -> list[Marginal]:
    """The marginals of one round, chosen privately."""
    chosen, selection = list(plan.fixed), view.selection(plan.query)
    allowed = np.ones(len(plan.query.candidates), dtype=bool)
    tree = state.estimator.model.triangulation
    for marginal in chosen:
        tree = tree.including(marginal)
    for partition in plan.partitions:
        if chosen:
            allowed &= np.logical_not(plan.rules_out(chosen))
        fits = partial(tree.fits, limit=min(plan.max_cells, state.setting.max_cells))
        eligible = partition & allowed
        choice = selection.choose(eligible, _any if plan.outside else fits, plan.choice_rho)
        if choice is not None:
            chosen.append(choice)
            tree = tree.including(choice)
    return chosen


def measure(
    view: EncodedView,
    state: State,
    method: Method,
    marginals: Sequence[Marginal],
    rhos: Floats,
    outside: bool = False,
) -> None:
    """Measure each marginal with its rho, and refit the model."""
    answers = view.measure(marginals, rhos.tolist(), "measure a table")
    for marginal, noisy in zip(marginals, map(CountEstimate.of, answers), strict=True):
        measurement = Measurement(marginal, noisy.counts, noisy.sigmas)
        state.measurements.append(measurement)
        measurement = replace(measurement, sigmas=_spread(noisy.sigmas))
        if outside:
            state.estimator.add_outside(measurement)
        else:
            prior_std = method.prior_std if len(marginal) > 1 else _ONE_WAY_PRIOR_STD
            state.estimator.add(measurement, prior_std)
    moved = state.estimator.fit(method.sweeps[0])
    state.shifts = moved[-len(marginals) :]


def _spread(scales: Floats) -> Floats:
    """The noise is whole, so at a small scale it is nearly always 0, and else 1 or -1."""
    odds = 2 * np.exp(-0.5 / scales**2)
    return np.where(scales < 0.5, np.sqrt(odds / (1 + odds)).clip(min=1e-5), scales)


def _any(marginal: Marginal) -> bool:
    return True
