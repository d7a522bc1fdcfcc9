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

MOST_COLUMNS = 50
_LARGEST_TRIPLE = 10_000
_MEASURING = 0.9
_MEAN_NOISE = math.sqrt(2 / math.pi)


@dataclass(frozen=True, kw_only=True)
class AIM(Method):
    """Measures, round by round, the marginal of the workload that the model gets most wrong.

    The budget is first cut for `rounds_per_column` rounds a column; rounds grow dearer, and so
    fewer, whenever one teaches nothing.
    """

    rounds_per_column: int = 16

    name: ClassVar[str] = "aim"
    prior_std: ClassVar[float] = 1.0

    def check(self, setting: Setting) -> None:
        require_whole("rounds_per_column", self.rounds_per_column, 2, 1_000)
        if len(setting.names) > MOST_COLUMNS and not setting.workload:
            raise InputError(
                f"AIM scores every triple of columns, which is too slow beyond {MOST_COLUMNS} "
                f"columns, and the table has {len(setting.names)}. Use the default method."
            )

    def one_way_rhos(self, setting: Setting, found: Sequence[NoisyColumn]) -> Sequence[float]:
        return [
            _MEASURING * setting.budget.left / (self.rounds_per_column * len(found)) for _ in found
        ]

    def levels(self, setting: Setting, one_way: OneWay) -> list[Ints]:
        return without_rare(one_way)

    def rounds(self, state: State) -> Iterator[Round]:
        setting, budget = state.setting, state.setting.budget
        candidates, weights = _candidates(state, setting.workload or _default_workload(state))
        rho = budget.left / (self.rounds_per_column - _MEASURING) / len(state.domain)
        sample_size = int(np.clip(2 * state.rows, 20_000, 200_000))
        last = not len(candidates)
        while not last:
            last = budget.left < 2 * rho
            rho = budget.left if last else rho
            noise = _MEAN_NOISE * setting.budget.sigma_for(_MEASURING * rho)
            expected = state.sampled_counts(candidates, sample_size)
            measured = len(state.measurements)
            penalties: Floats = noise * candidates.cells.astype(np.float64)
            yield Round(
                query=SelectionQuery(
                    candidates, expected, weights, penalties, np.zeros_like(weights)
                ),
                choice_rho=(1 - _MEASURING) * rho,
                measure_rho=_MEASURING * rho,
                max_cells=setting.max_cells * (budget.share_spent + rho / budget.rho),
                partitions=[np.ones(len(candidates), dtype=bool)],
            )
            if len(state.measurements) == measured:
                return
            if state.shifts[0] <= noise * state.measurements[-1].counts.size:
                rho *= 4


def _default_workload(state: State) -> Workload:
    """All pairs and all small triples; with a target, those that hold it count far more."""
    small = [
        columns
        for width, limit in ((2, MAX_MARGINAL_CELLS), (3, _LARGEST_TRIPLE))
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
