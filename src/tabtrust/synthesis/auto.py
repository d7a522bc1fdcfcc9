"""The default method: many small tables, each column in each at the resolution that it earns.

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

# For 14 columns at a signal of 1, which is about 50,000 rows at epsilon 1.
_TABLES, _ROUNDS, _TREE_CELLS = 63, 9, 600_000
_COUNTING_COLUMNS, _CHOOSING = 1 / 3, 0.12

_MOST_ROUNDS = 16
_HEAT = 2_000
_ENOUGH_ROWS, _ENOUGH_SIGNAL = 400_000, 70_000
_OFF_TARGET, _OFF_WORKLOAD = 0.3, 0.1
_FINE = 64
"""Expected counts are rounded to 1/_FINE of a row for the integer kernel that sums them."""


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    """Measures batches of tables of two to five columns, chosen where the model is most wrong."""

    name: ClassVar[str] = "auto"
    prior_std: ClassVar[float] = 0.8
    sweeps: ClassVar[tuple[int, int]] = (2, 40)

    def one_way_rhos(self, setting: Setting, found: Sequence[NoisyColumn]) -> Sequence[float]:
        """More for larger columns, and nothing for those that discovery has counted well enough."""
        cells = [max(each.column.other, 1) for each in found]
        weights = np.array(cells) ** (2 / 3)
        share = _COUNTING_COLUMNS * min(1, weights.mean() / 10) ** 0.5 * _thrift(setting)
        asked = {setting.names[column] for columns, _ in setting.workload for column in columns}
        weights *= [3 if each.column.name in asked else 1 for each in found]
        wanted = share * setting.budget.rho * weights / weights.sum()
        noise = [each.estimate.sigmas[:size].max() for each, size in zip(found, cells, strict=True)]
        had = (setting.budget.unit.rows_per_person / np.array(noise)) ** 2 / 2
        rhos = np.where(wanted > 4 * had, wanted - had, 0.0)
        return list(rhos * min(1.0, 0.4 * setting.budget.left / max(rhos.sum(), 1e-300)))

    def levels(self, setting: Setting, one_way: OneWay) -> list[Ints]:
        return nested_levels(one_way.counts, one_way.column.ranges, setting.smallest_group)

    def rounds(self, state: State) -> Iterator[Round]:
        setting, width = state.setting, len(state.varying)
        signal, choosing = _signal(setting, state.rows), _CHOOSING * _thrift(setting)
        tables = round(_TABLES * (width / 14) ** 0.7 * min(signal, 1) ** 0.3)
        if setting.workload and setting.target is None:
            tables = min(tables, width + 3 * len(setting.workload))
        tables = int(np.clip(tables, 1, width * (width - 1)))
        rounds = min(tables, _MOST_ROUNDS, round(_ROUNDS * max(width / 14, 1) ** 0.7))
        base = state.estimator.model.cells
        spare = min(_TREE_CELLS * max(signal, 1) ** 1.2, setting.max_cells - base)
        ends = np.linspace(0, tables, rounds + 1).round().astype(int).tolist()
        for number, (done, after) in enumerate(pairwise(ends)):
            picks, rho = after - done, setting.budget.left / (tables - done)
            sigma = setting.budget.sigma_for((1 - choosing) * rho)
            # Room is released round by round, or the first tables would take it all.
            max_cells = base + spare * after / tables
            room = max(max_cells - state.estimator.model.cells, 0) / picks
            candidates = shortlist(state, state.rows / sigma)
            yield Round(
                query=_query(state, candidates, sigma),
                partitions=_heats(
                    state, candidates, _eligible(state, candidates, sigma, room, number), picks
                ),
                rules_out=partial(_repeats_the_last, candidates),
                choice_rho=choosing * rho,
                measure_rho=(1 - choosing) * rho * picks,
                share=partial(_share, state),
                max_cells=max_cells,
            )


def _signal(setting: Setting, rows: float) -> float:
    return max(rows, 1) / setting.budget.sigma_for(setting.budget.left) / 7_000


def _thrift(setting: Setting) -> float:
    """With a strong signal, choosing and counting single columns are easy and need less."""
    return float(np.clip(_signal(setting, setting.rows) ** -0.35, 0.2, 1))


def _query(state: State, candidates: Candidates, sigma: float) -> SelectionQuery:
    """Score a table by the model's error on it, less the error that measuring it would leave."""
    # Enough rows that sampling error is small beside the noise, as far as time allows.
    ample = (state.rows / sigma) ** 2
    rows = min(ample, max(ample / 16, 40_000), 200_000, 2.5e8 / len(candidates.bases))
    expected = state.sampled_counts(candidates, int(max(rows, 5_000)))(slice(None))
    # Estimation shrinks away most of the noise in cells that the model holds to be empty.
    exposed = candidates.norms((expected * _FINE).astype(np.int64), int(sigma * _FINE)) / _FINE
    penalties = 0.27 * exposed + 0.03 * sigma * candidates.cells
    weights = _importance(state.setting, candidates.columns)[candidates.base_of]
    # A set of columns gets no better odds for having more resolutions.
    log_prior = -np.log(candidates.resolutions)
    # The model's own sample is the shorter, so more real rows would not sharpen the choice.
    setting = state.setting
    enough = max(_ENOUGH_ROWS, _ENOUGH_SIGNAL * setting.budget.sigma_for(setting.budget.rho))
    one_in = max(int(setting.rows / enough), 1)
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


def _heats(state: State, candidates: Candidates, eligible: Flags, picks: int) -> list[Flags]:
    """Split a large field at random, so that each choice is among a part of it."""
    heats = min(picks, 1 + int(eligible.sum()) // _HEAT)
    heat = state.rng.integers(heats, size=len(candidates.bases))[candidates.base_of]
    return [eligible & (heat == pick % heats) for pick in range(picks)]


def _repeats_the_last(candidates: Candidates, chosen: Sequence[Marginal]) -> Flags:
    """Until the model is refitted, these would win on an error that is about to be mended."""
    return candidates.sharing_a_pair(chosen[-1])


def _share(state: State, marginal: Marginal) -> float:
    """A larger table needs more budget for the same error, and a more important one earns it."""
    columns = np.array([[column for column, _ in marginal]])
    return float(state.domain.cells(marginal) ** 0.4 * _importance(state.setting, columns)[0])


def _importance(setting: Setting, columns: Ints) -> Floats:
    """How much each set of columns matters; -1 pads the shorter sets."""
    demand = np.zeros((len(setting.names) + 1,) * 2)
    for members, weight in setting.workload:
        for pair in combinations(members, 2):
            demand[pair] += weight
    weights = np.full(len(columns), 1.0 if setting.target is None else _OFF_TARGET)
    if demand.any():
        first, second = np.triu_indices(columns.shape[1], 1)
        asked = demand[columns[:, first], columns[:, second]].sum(axis=1) / demand.max()
        weights = np.maximum(asked / (columns[:, second] >= 0).sum(axis=1), _OFF_WORKLOAD)
    return np.where((columns == setting.target).any(axis=1), 1.0, weights)
