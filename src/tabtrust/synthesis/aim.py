"""AIM: McKenna, Mullins, Sheldon and Miklau, "An Adaptive and Iterative Mechanism" (2022)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

import numpy as np

from tabtrust.aggregates.candidates import Candidates
from tabtrust.aggregates.domain import at_level
from tabtrust.arrays import Floats, Ints
from tabtrust.errors import InputError, require_whole
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.privacy.views import SelectionQuery
from tabtrust.synthesis.levels import without_rare
from tabtrust.synthesis.loop import MAX_MARGINAL_CELLS, Method, Round, Setting, State, Workload
from tabtrust.synthesis.one_way import OneWay

_MAX_COLUMNS = 50
"""Without a workload every triple is scored in every round, and 50 columns have 19,600."""
_MAX_TRIPLE_CELLS = 10_000
"""Larger triples are left out of the default workload."""
_MEASURE_BUDGET_SHARE = 0.9
"""The part of a round's budget that measures, the rest choosing. It is the paper's alpha."""
_MEAN_ABSOLUTE_NOISE = math.sqrt(2 / math.pi)
"""In standard deviations of a Gaussian."""
_MODEL_SAMPLE_ROWS = 20_000, 200_000
"""The bounds on the sample that stands for the model in scores: its error, and its time."""


@dataclass(frozen=True, kw_only=True)
class AIM(Method):
    """Measures, round by round, the marginal of the workload that the model gets most wrong.

    The budget is first cut for `rounds_per_column` rounds a column; the budget of a round is
    quadrupled whenever one moves the model by less than its noise.
    """

    rounds_per_column: int = 16

    name: ClassVar[str] = "aim"
    prior_std: ClassVar[float] = 1.0

    def check(self, setting: Setting) -> None:
        require_whole("rounds_per_column", self.rounds_per_column, 2, 1_000)
        if len(setting.names) > _MAX_COLUMNS and not setting.workload:
            raise InputError(
                f"AIM scores every triple of columns, which is too slow beyond {_MAX_COLUMNS} "
                f"columns, and the table has {len(setting.names)}. Use the default method."
            )

    def one_way_rhos(self, setting: Setting, found: Sequence[NoisyColumn]) -> Sequence[float]:
        return [
            _MEASURE_BUDGET_SHARE * setting.budget.left / (self.rounds_per_column * len(found))
            for _ in found
        ]

    def levels(self, setting: Setting, one_way: OneWay) -> list[Ints]:
        return without_rare(one_way)

    def rounds(self, state: State) -> Iterator[Round]:
        setting, budget = state.setting, state.setting.budget
        candidates, weights = _candidates(state, setting.workload or _default_workload(state))
        rho = budget.left / (self.rounds_per_column - _MEASURE_BUDGET_SHARE) / len(state.domain)
        sample_size = int(np.clip(2 * state.rows, *_MODEL_SAMPLE_ROWS))
        last = not len(candidates)
        while not last:
            last = budget.left < 2 * rho
            rho = budget.left if last else rho
            noise = _MEAN_ABSOLUTE_NOISE * setting.budget.sigma_for(_MEASURE_BUDGET_SHARE * rho)
            expected = state.sampled_counts(candidates, sample_size)
            measured = len(state.measurements)
            penalties: Floats = noise * candidates.cells.astype(np.float64)
            yield Round(
                query=SelectionQuery(
                    candidates, expected, weights, penalties, np.zeros_like(weights)
                ),
                choice_rho=(1 - _MEASURE_BUDGET_SHARE) * rho,
                measure_rho=_MEASURE_BUDGET_SHARE * rho,
                max_cells=setting.max_cells * (budget.share_spent + rho / budget.rho),
                partitions=[np.ones(len(candidates), dtype=bool)],
            )
            if len(state.measurements) == measured:
                return
            if state.shifts[0] <= noise * state.measurements[-1].counts.size:
                rho *= 4  # The paper's annealing: half the noise.


def _default_workload(state: State) -> Workload:
    """All pairs and all small triples; with a target, those that hold it count far more."""
    small = [
        columns
        for width, limit in ((2, MAX_MARGINAL_CELLS), (3, _MAX_TRIPLE_CELLS))
        for columns in combinations(state.varying, width)
        if state.domain.cells(at_level(columns, 1)) <= limit
    ]
    return [
        (columns, len(state.domain) if state.setting.target in columns else 1) for columns in small
    ]


def _candidates(state: State, workload: Workload) -> tuple[Candidates, Floats]:
    """Every subset of the workload's marginals, weighted by the columns it shares with them."""
    demand = np.zeros(len(state.domain) + 1)
    varying = set(state.varying)
    subsets: set[tuple[int, ...]] = set()
    for columns, weight in workload:
        demand[list(columns)] += weight
        useful = sorted(varying.intersection(columns))
        subsets.update(
            part for width in range(len(useful)) for part in combinations(useful, width + 1)
        )
    marginals = (at_level(columns, 1) for columns in sorted(subsets))
    candidates = Candidates(
        state.domain, [each for each in marginals if state.domain.cells(each) <= MAX_MARGINAL_CELLS]
    )
    return candidates, demand[candidates.columns].sum(axis=1)
