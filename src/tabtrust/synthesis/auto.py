"""The default method: many small tables, each column in each at a resolution that suits it.

Everything is planned from the number of columns and the signal, which is the number of rows over
the least noise that the budget could buy. The constants were fitted on public tables, and the
error is flat around each of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise
from typing import ClassVar

import numpy as np

from tabtrust.aggregates.candidates import Candidates
from tabtrust.aggregates.domain import Marginal
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.graphical.growth import growth
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.privacy.views import SelectionQuery
from tabtrust.synthesis.levels import nested_levels
from tabtrust.synthesis.loop import Method, Round, Setting, State
from tabtrust.synthesis.one_way import OneWay
from tabtrust.synthesis.shortlist import shortlist

_REFERENCE_COLUMNS, _REFERENCE_SIGNAL = 14, 7_000
"""The table that the plan is scaled from, which has about 50,000 rows at epsilon 1."""
_TABLES, _ROUNDS, _TREE_CELLS = 63, 9, 600_000
"""For that table: how many tables are measured, in how many rounds, in how large a tree."""
_WIDTH_POWER, _TABLES_SIGNAL_POWER, _TREE_SIGNAL_POWER = 0.7, 0.3, 1.2
"""Tables and rounds grow with the columns. A weak signal buys fewer, a strong one a larger tree."""
_MAX_ROUNDS = 16
"""Each round refits the model and scores every candidate, so this bounds a wide table's time."""

_ONE_WAY_BUDGET_SHARE, _SELECT_BUDGET_SHARE = 1 / 3, 0.12
"""At most: the part of the budget that counts single columns, and of a round's that chooses."""
_SELECTION_SCALE_POWER, _MIN_SELECTION_SCALE = -0.35, 0.2
"""How those two parts shrink as the signal grows, and how far."""
_CELLS_POWER = 0.4
"""A round's budget is split among its tables by their cells to this power."""
_FILLED_CELL_PENALTY, _ANY_CELL_PENALTY = 0.27, 0.03
"""In sigmas, off a candidate's score. AIM's paper takes 0.8 for every cell, filled or not."""
_OFF_TARGET_WEIGHT, _OFF_WORKLOAD_WEIGHT = 0.3, 0.1
"""The importance of a table that lacks the target, or any pair of the workload."""

_PARTITION_SIZE = 2_000
"""About the most candidates in one choice, whose time is in proportion to their number."""
_SCORED_ROWS, _SCORED_ROWS_PER_SIGMA = 400_000, 70_000
"""Candidates are scored on a sample of the real rows that has at least the larger of these."""
_STEPS_PER_ROW = 64
"""Expected counts are rounded to so many steps a row for the integer kernel that sums them."""


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    """Measures batches of tables of two to five columns, chosen where the model is most wrong."""

    name: ClassVar[str] = "auto"
    prior_std: ClassVar[float] = 0.8
    sweeps: ClassVar[tuple[int, int]] = (2, 40)
    finds_laws: ClassVar[bool] = True

    def one_way_rhos(self, setting: Setting, found: Sequence[NoisyColumn]) -> Sequence[float]:
        """More for larger columns, and nothing for those that discovery has counted well enough."""
        cells = [max(each.column.other, 1) for each in found]
        weights = np.array(cells) ** (2 / 3)
        share = _ONE_WAY_BUDGET_SHARE * min(1, weights.mean() / 10) ** 0.5
        share *= _selection_scale(setting)
        asked = {setting.names[column] for columns, _ in setting.workload for column in columns}
        weights *= [3 if each.column.name in asked else 1 for each in found]
        wanted = share * setting.budget.rho * weights / weights.sum()
        noise = [each.estimate.sigmas[:size].max() for each, size in zip(found, cells, strict=True)]
        had = np.array([*map(setting.budget.rho_for, noise)])
        rhos = np.where(wanted > 4 * had, wanted - had, 0.0)
        return list(rhos * min(1.0, 0.4 * setting.budget.left / max(rhos.sum(), 1e-300)))

    def levels(self, setting: Setting, one_way: OneWay) -> list[Ints]:
        return nested_levels(one_way.counts, one_way.column.ranges, setting.smallest_group)

    def rounds(self, state: State) -> Iterator[Round]:
        setting, width = state.setting, len(state.varying)
        signal, breadth = _signal(setting, state.rows), width / _REFERENCE_COLUMNS
        select_share = _SELECT_BUDGET_SHARE * _selection_scale(setting)
        tables = round(_TABLES * breadth**_WIDTH_POWER * min(signal, 1) ** _TABLES_SIGNAL_POWER)
        if setting.workload and setting.target is None:
            tables = min(tables, width + 3 * len(setting.workload))
        tables = int(np.clip(tables, 1, width * (width - 1)))
        rounds = min(tables, _MAX_ROUNDS, round(_ROUNDS * max(breadth, 1) ** _WIDTH_POWER))
        base = state.estimator.model.cells
        spare = min(_TREE_CELLS * max(signal, 1) ** _TREE_SIGNAL_POWER, setting.max_cells - base)
        ends = np.linspace(0, tables, rounds + 1).round().astype(int).tolist()
        for number, (done, after) in enumerate(pairwise(ends)):
            picks, rho = after - done, setting.budget.left / (tables - done)
            sigma = setting.budget.sigma_for((1 - select_share) * rho)
            # Room is released round by round, or the first tables would take it all.
            max_cells = base + spare * after / tables
            room = max(max_cells - state.estimator.model.cells, 0) / picks
            candidates = shortlist(state, state.rows / sigma)
            yield Round(
                query=_query(state, candidates, sigma),
                partitions=_partitions(
                    state, candidates, _eligible(state, candidates, sigma, room, number), picks
                ),
                rules_out=partial(_overlaps_the_last, candidates),
                choice_rho=select_share * rho,
                measure_rho=(1 - select_share) * rho * picks,
                share=partial(_share, state),
                max_cells=max_cells,
            )


def _signal(setting: Setting, rows: float) -> float:
    return max(rows, 1) / setting.budget.sigma_for(setting.budget.left) / _REFERENCE_SIGNAL


def _selection_scale(setting: Setting) -> float:
    """With a strong signal, choosing and counting single columns are easy and need less."""
    scale = _signal(setting, setting.rows) ** _SELECTION_SCALE_POWER
    return float(np.clip(scale, _MIN_SELECTION_SCALE, 1))


def _query(state: State, candidates: Candidates, sigma: float) -> SelectionQuery:
    """Score a table by the model's error on it, less the error that measuring it would leave."""
    # Enough rows that sampling error is small beside the noise, as far as time allows.
    ample = (state.rows / sigma) ** 2
    rows = min(ample, max(ample / 16, 40_000), 200_000, 2.5e8 / len(candidates.bases))
    expected = state.sampled_counts(candidates, int(max(rows, 5_000)))(slice(None))
    # Estimation shrinks away most of the noise in cells that the model holds to be empty.
    steps = (expected * _STEPS_PER_ROW).astype(np.int64)
    exposed = candidates.norms(steps, int(sigma * _STEPS_PER_ROW)) / _STEPS_PER_ROW
    penalties = _FILLED_CELL_PENALTY * exposed + _ANY_CELL_PENALTY * sigma * candidates.cells
    weights = _importance(state.setting, candidates.columns)[candidates.base_of]
    # A set of columns gets no better odds for having more resolutions.
    log_prior = -np.log(candidates.resolutions)
    # The model's own sample is the shorter, so more real rows would not sharpen the choice.
    least_sigma = state.setting.budget.sigma_for(state.setting.budget.rho)
    enough = max(_SCORED_ROWS, _SCORED_ROWS_PER_SIGMA * least_sigma)
    one_in = max(int(state.setting.rows / enough), 1)
    return SelectionQuery(
        candidates,
        lambda block: expected[candidates.extent(block)],
        weights,
        penalties,
        log_prior,
        one_in,
    )


def _eligible(state: State, candidates: Candidates, sigma: float, room: float, turn: int) -> Flags:
    """Choosing takes time in proportion to the candidates, so the hopeless ones are left out."""
    above_noise = candidates.cells <= max(state.rows / sigma / 2, 48)
    # The estimate of growth errs on the high side.
    affordable = growth(state.estimator.model, candidates) <= 8 * room
    # Neighbouring resolutions score alike, so where there are many they take turns.
    on_turn = (candidates.resolutions < 20) | (candidates.levels.sum(axis=1) % 3 == turn % 3)
    eligible: Flags = above_noise & affordable & on_turn
    return eligible


def _partitions(state: State, candidates: Candidates, eligible: Flags, picks: int) -> list[Flags]:
    """Split many candidates at random, so that each choice is among a part of them."""
    count = min(picks, 1 + int(eligible.sum()) // _PARTITION_SIZE)
    partition = state.rng.integers(count, size=len(candidates.bases))[candidates.base_of]
    return [eligible & (partition == pick % count) for pick in range(picks)]


def _overlaps_the_last(candidates: Candidates, chosen: Sequence[Marginal]) -> Flags:
    """Until the model is refitted, these would win on an error that is about to be mended."""
    return candidates.sharing_a_pair(chosen[-1])


def _share(state: State, marginal: Marginal) -> float:
    """A larger table needs more budget for the same error, and a more important one earns it."""
    columns = np.array([[column for column, _ in marginal]])
    size = state.domain.cells(marginal) ** _CELLS_POWER
    return float(size * _importance(state.setting, columns)[0])


def _importance(setting: Setting, columns: Ints) -> Floats:
    """How much each set of columns matters; -1 pads the shorter sets."""
    demand = np.zeros((len(setting.names) + 1,) * 2)
    for members, weight in setting.workload:
        for pair in combinations(members, 2):
            demand[pair] += weight
    weights = np.full(len(columns), 1.0 if setting.target is None else _OFF_TARGET_WEIGHT)
    if demand.any():
        first, second = np.triu_indices(columns.shape[1], 1)
        asked = demand[columns[:, first], columns[:, second]].sum(axis=1) / demand.max()
        weights = np.maximum(asked / (columns[:, second] >= 0).sum(axis=1), _OFF_WORKLOAD_WEIGHT)
    return np.where((columns == setting.target).any(axis=1), 1.0, weights)
