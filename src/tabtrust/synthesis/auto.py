"""The default method: many small tables, each column in each at a resolution that suits it.

Everything is planned from the number of columns and the signal, which is the number of rows over
the least noise that the budget could buy. The constants were fitted on public tables, and the
error is flat around each of them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import ClassVar

import numpy as np

from tabtrust.aggregates.candidates import Candidates
from tabtrust.aggregates.domain import Marginal, at_level
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.graphical.growth import growth
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.privacy.views import SelectionQuery
from tabtrust.synthesis.levels import nested_levels
from tabtrust.synthesis.loop import MAX_MARGINAL_CELLS, Method, Round, Setting, State
from tabtrust.synthesis.one_way import OneWay
from tabtrust.synthesis.shortlist import KnownBases, shortlist

_REFERENCE_COLUMNS, _REFERENCE_SIGNAL = 14, 7_000
"""The table that the plan is scaled from, which has about 50,000 rows at epsilon 1."""
_TABLES, _ROUNDS = 63, 9
"""For that table: how many tables are measured, and in how many rounds if all are in the tree."""
_WIDTH_POWER, _WEAK_SIGNAL_POWER, _STRONG_SIGNAL_POWER = 0.7, 0.3, 0.15
"""Tables and rounds grow with the columns. A weak signal buys fewer tables, a strong one more."""
_MAX_SIGNAL = 50
"""A stronger signal buys no more tables, since drawing their noise takes time."""
_MAX_ROUNDS = 16
"""Each round refits the model and scores every candidate, so this bounds a wide table's time."""
_TREE_CELLS, _TREE_TABLES_SHARE = 400_000, 0.44
"""The cells that the junction tree may gain, and the share of the tables that they are kept for."""
_FULL_SHARE = 0.5
"""Once those tables have taken so much of that room, the rest stay outside the tree."""
_OUTSIDE_ROUNDS, _OUTSIDE_ROUNDS_POWER, _MAX_OUTSIDE_ROUNDS = 3, 0.15, 5
"""The rounds for them, which grow as this power of a strong signal. Time bounds them."""
_MAX_WHOLE_CELLS = 300_000
"""If one table of all the columns is no larger, the tree is given all the room that it asks for."""
_MAX_WHOLE_NOISE = 0.05
"""That table alone is measured if its noise, summed over its cells, is this share of the rows."""

_ONE_WAY_BUDGET_SHARE, _SELECT_BUDGET_SHARE = 1 / 3, 0.12
"""At most: the part of the budget that counts single columns, and of a round's that chooses."""
_MAX_ONE_WAY_SHARE = 0.4
"""Of what is left, times the share that is left: another bound on counting single columns."""
_AMPLE_SIGNAL, _SELECTION_SCALE_POWER, _MIN_SELECTION_SCALE = 0.35, -0.27, 0.2
"""From which signal choosing gets less, how fast and how far. Counting shrinks as its square."""
_CELLS_POWER = 0.4
"""A round's budget is split among its tables by their cells to this power."""
_TOLERANCE, _CELL_PENALTY = 0.25, 0.03
"""In sigmas: a cell's error counts only beyond the first, and every cell costs the second."""
_OFF_TARGET_WEIGHT, _OFF_WORKLOAD_WEIGHT = 0.3, 0.1
"""The importance of a table that lacks the target, or any pair of the workload."""

_CELLS_PER_NOISE, _PAIR_CELLS_PER_NOISE = 0.5, 3.0
"""The most cells of a candidate, over rows / sigma. A pair may be mostly empty, and so larger."""
_MAX_FINE_PAIR_COLUMNS = 60
"""Beyond so many columns, pairs are too many to be given that favour."""
_PARTITION_SIZE = 2_000
"""About the most candidates in one choice, whose time is in proportion to their number."""
_SCORED_ROWS, _SCORED_ROWS_PER_SIGMA = 400_000, 70_000
"""Candidates are scored on a sample of the real rows that has at least the larger of these."""
_MAX_MODEL_ROWS, _MAX_SMALL_MODEL_ROWS = 50_000, 200_000
"""Of the model's sample that they are scored against. A model with room for all is more exact."""


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    """Measures batches of tables of two to five columns, chosen where the model is most wrong."""

    name: ClassVar[str] = "auto"
    prior_std: ClassVar[float] = 0.38
    sweeps: ClassVar[tuple[int, int]] = (2, 30)
    finds_laws: ClassVar[bool] = True

    def one_way_rhos(self, setting: Setting, found: Sequence[NoisyColumn]) -> Sequence[float]:
        """More for larger columns, and nothing for those that discovery has counted well enough."""
        cells = [max(each.column.other, 1) for each in found]
        weights = np.array(cells) ** (2 / 3)
        share = _ONE_WAY_BUDGET_SHARE * min(1, weights.mean() / 10) ** 0.5
        share *= _selection_scale(setting) ** 2
        asked = {setting.names[column] for columns, _ in setting.workload for column in columns}
        weights *= [3 if each.column.name in asked else 1 for each in found]
        wanted = share * setting.budget.rho * weights / weights.sum()
        noise = [each.estimate.sigmas[:size].max() for each, size in zip(found, cells, strict=True)]
        had = np.array([*map(setting.budget.rho_for, noise)])
        # Ranges that were found by counting are already as fine as their counts can bear.
        ranged = [
            each.threshold is not None and each.column.ranges and each.column.name not in asked
            for each in found
        ]
        rhos = np.where((wanted > 4 * had) & np.logical_not(ranged), wanted - had, 0.0)
        # Where discovery has taken much, relations need the rest more.
        most = _MAX_ONE_WAY_SHARE * setting.budget.left**2 / setting.budget.rho
        return list(rhos * min(1.0, most / max(rhos.sum(), 1e-300)))

    def levels(self, setting: Setting, one_way: OneWay) -> list[Ints]:
        return nested_levels(one_way.counts, one_way.column.ranges, setting.smallest_group)

    def rounds(self, state: State) -> Iterator[Round]:
        budget, whole = state.setting.budget, at_level(state.varying, 1)
        cells = state.domain.cells(whole)
        if (
            cells <= MAX_MARGINAL_CELLS
            and cells * budget.sigma_for(budget.left) <= _MAX_WHOLE_NOISE * state.rows
            and state.estimator.model.triangulation.fits(whole, state.setting.max_cells)
        ):
            yield Round.of_fixed(state.domain, [whole], budget.left)
            return
        select_share = _SELECT_BUDGET_SHARE * _selection_scale(state.setting)
        model_rows = _MAX_SMALL_MODEL_ROWS if cells <= _MAX_WHOLE_CELLS else _MAX_MODEL_ROWS
        known: KnownBases = {}
        for number, (picks, left, max_cells) in enumerate(_schedule(state, cells)):
            rho = budget.left / left
            sigma = budget.sigma_for((1 - select_share) * rho)
            candidates = shortlist(state, state.rows / sigma, known)
            eligible = _eligible(state, candidates, sigma, number)
            if max_cells is not None:
                room = max(max_cells - state.estimator.model.cells, 0) / picks
                # The estimate of growth errs on the high side.
                eligible &= growth(state.estimator.model, candidates) <= 8 * room
            yield Round(
                query=_query(state, candidates, sigma, model_rows),
                partitions=_partitions(state, candidates, eligible, picks),
                rules_out=partial(_overlaps_the_last, candidates),
                choice_rho=select_share * rho,
                measure_rho=(1 - select_share) * rho * picks,
                share=partial(_share, state),
                max_cells=max_cells or math.inf,
                outside=max_cells is None,
            )


def _schedule(state: State, whole_cells: int) -> Iterator[tuple[int, int, float | None]]:
    """For each round: its tables, those still to come with them, and the limit on the tree.

    The first tables are the strongest links, and go into the tree. Once that is full, the limit is
    None, and the rest stay outside it.
    """
    setting, width = state.setting, len(state.varying)
    signal, breadth = _signal(setting, state.rows), width / _REFERENCE_COLUMNS
    planned = _TABLES * breadth**_WIDTH_POWER * min(signal, 1) ** _WEAK_SIGNAL_POWER
    if setting.workload and setting.target is None:
        planned = min(planned, width + 3 * len(setting.workload))
    # Pairs that the search for laws has measured need not be measured again.
    planned -= min(len(state.measurements), planned / 4)
    planned = float(np.clip(round(planned), 1, width * (width - 1)))
    rounds = min(planned, _MAX_ROUNDS, round(_ROUNDS * max(breadth, 1) ** _WIDTH_POWER))
    base, roomy = state.estimator.model.cells, whole_cells <= _MAX_WHOLE_CELLS
    spare = min(math.inf if roomy else _TREE_CELLS, setting.max_cells - base)
    tables = round(
        planned * (1 if roomy else np.clip(signal, 1, _MAX_SIGNAL) ** _STRONG_SIGNAL_POWER)
    )
    first = max(round(_TREE_TABLES_SHARE * planned), 1)
    later = min(
        round(_OUTSIDE_ROUNDS * max(signal, 1) ** _OUTSIDE_ROUNDS_POWER), _MAX_OUTSIDE_ROUNDS
    )
    done, batch, outside = 0, planned / rounds, False
    while (left := tables - done) > 0:
        if done >= first and not outside:
            outside = state.estimator.model.cells - base >= _FULL_SHARE * spare
            batch = max(batch, left / (later if outside else max(rounds, 1)))
        picks = left if left < 1.5 * batch else round(batch)
        done, rounds = done + picks, rounds - 1
        # Room is released round by round, or the first tables would take it all.
        yield picks, left, None if outside else base + spare * min(done / first, 1)


def _signal(setting: Setting, rows: float) -> float:
    return max(rows, 1) / setting.budget.sigma_for(setting.budget.left) / _REFERENCE_SIGNAL


def _selection_scale(setting: Setting) -> float:
    """With a strong signal, choosing and counting single columns are easy and need less."""
    scale = (_signal(setting, setting.rows) / _AMPLE_SIGNAL) ** _SELECTION_SCALE_POWER
    return float(np.clip(scale, _MIN_SELECTION_SCALE, 1))


def _query(state: State, candidates: Candidates, sigma: float, model_rows: int) -> SelectionQuery:
    """Score a table by the model's error on it, less the error that measuring it would leave."""
    # Enough rows that sampling error is small beside the noise, as far as time allows.
    ample = (state.rows / sigma) ** 2
    rows = min(ample, max(ample / 16, 40_000), model_rows, 2.5e8 / len(candidates.bases))
    expected = state.sampled_counts(candidates, int(max(rows, 5_000)))(slice(None))
    penalties = _CELL_PENALTY * sigma * candidates.cells.astype(np.float64)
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
        _TOLERANCE * sigma,
    )


def _eligible(state: State, candidates: Candidates, sigma: float, turn: int) -> Flags:
    """Choosing takes time in proportion to the candidates, so the hopeless ones are left out."""
    noise_cells, is_pair = state.rows / sigma, candidates.widths == 2
    above_noise = candidates.cells <= max(_CELLS_PER_NOISE * noise_cells, 48)
    # Neighbouring resolutions score alike, so where there are many they take turns.
    on_turn = (candidates.resolutions < 20) | (candidates.levels.sum(axis=1) % 3 == turn % 3)
    eligible: Flags = above_noise & on_turn
    if len(state.varying) <= _MAX_FINE_PAIR_COLUMNS:
        eligible |= is_pair & (candidates.cells <= _PAIR_CELLS_PER_NOISE * noise_cells)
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
