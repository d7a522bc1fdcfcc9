"""The default method: many small tables, each column in each at the resolution that it earns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import ClassVar

import numpy as np

from tabtrust._tune import P
from tabtrust.arrays import Floats, Ints
from tabtrust.counting.candidates import Candidates
from tabtrust.graphical.growth import growth
from tabtrust.privacy.curator import Contest
from tabtrust.privacy.evidence import Found
from tabtrust.synthesis.levels import halvings
from tabtrust.synthesis.loop import Method, Round, Setting, State
from tabtrust.synthesis.one_way import OneWay
from tabtrust.synthesis.shortlist import shortlist

_ROUNDS = 9
_CHOOSING = 0.12
_PENALTY = 0.3
_OFF_TARGET = 0.4
_OFF_WORKLOAD = 0.1
_FINE = 64
"""Expected counts are rounded to 1/_FINE of a row for the integer kernel that sums them."""


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    """Plans everything from the number of columns and the signal: rows over the least noise.

    The constants were fitted on public tables; docs/methods.md says what each part is worth.
    """

    name: ClassVar[str] = "auto"
    freedom: ClassVar[float] = 0.8
    sweeps: ClassVar[tuple[int, int]] = (2, 40)

    def one_way_rhos(self, setting: Setting, found: Sequence[Found]) -> Sequence[float]:
        """Up to a third of the budget, more for larger columns, less what discovery measured."""
        sizes = np.array([max(each.column.other, 1) for each in found]) ** (2 / 3)
        share = P.get("one", 1 / 3) * min(1.0, (sizes.mean() / 10) ** P.get("onepow", 0.5))
        wanted = share * setting.budget.rho * sizes / sizes.sum()
        noise = [each.evidence.sigmas[: max(each.column.other, 1)].max() for each in found]
        had = (setting.rows_per_person / np.array(noise)) ** 2 / 2
        rhos = np.where(wanted > 1.5 * had, wanted - had, 0.0)
        return list(rhos * min(1.0, 0.4 * setting.budget.left / max(rhos.sum(), 1e-300)))

    def levels(self, setting: Setting, one_way: OneWay) -> list[Ints]:
        return halvings(one_way, P.get("smallest", 1.0) * setting.sigma(setting.budget.rho / 30))

    def rounds(self, state: State) -> Iterator[Round]:
        setting, budget = state.setting, state.setting.budget
        # 1 is about the signal of 50,000 rows at epsilon 1.
        signal = state.rows / setting.sigma(budget.left) / 7_000
        width = len(state.varying)
        tables = max(
            1,
            round(
                P.get("tables", 63)
                * (width / 14) ** P.get("tabd", 0.7)
                * min(signal, 1) ** P.get("tabs", 0.3)
            ),
        )
        tables = min(tables, width * (width - 1))
        most_cells = min(
            P.get("cells", 600_000) * max(signal, 1) ** P.get("cellpow", 1.2), setting.max_cells
        )
        ends = (
            np.linspace(0, tables, min(tables, P.get("rounds", _ROUNDS)) + 1)
            .round()
            .astype(int)
            .tolist()
        )
        for number, (done, after) in enumerate(pairwise(ends)):
            picks, rho = after - done, budget.left / (tables - done)
            choosing = P.get("choose", _CHOOSING)
            sigma = setting.sigma((1 - choosing) * rho)
            # Room is released round by round, or the first tables would take it all.
            max_cells = most_cells * after / tables
            candidates = shortlist(state, state.rows / sigma)
            room = max(max_cells - state.estimator.model.cells, 0) / picks
            affordable = growth(state.estimator.model, candidates) <= P.get("slack", 8) * room
            useful = candidates.cells <= max(
                P.get("hi", 0.5) * state.rows / sigma, P.get("himin", 48)
            )
            # Neighbouring resolutions score alike and choosing is slow, so they take turns.
            crowded = np.bincount(candidates.family)[candidates.family] >= 20
            useful &= ~crowded | (candidates.levels.sum(axis=1) % 3 == number % 3)
            yield Round(
                contest=_contest(state, candidates, sigma),
                eligible=affordable & useful,
                rules_out=lambda chosen, among=candidates: among.sharing_a_pair(chosen[-1]),
                picks=picks,
                choice_rho=choosing * rho,
                measure_rho=(1 - choosing) * rho * picks,
                shares=lambda chosen: [
                    state.domain.cells(each) ** P.get("shp", 0.4) for each in chosen
                ],
                max_cells=max_cells,
            )


def _contest(state: State, candidates: Candidates, sigma: float) -> Contest:
    """Score a table by the model's error on it, less the error that measuring it would leave."""
    # Enough rows that sampling error is small beside the noise, as far as time allows.
    enough = min(
        max((state.rows / sigma) ** 2 / 16, P.get("sample", 40_000)),
        (state.rows / sigma) ** 2,
        200_000,
        4e8 / len(candidates.bases),
    )
    expected = state.sampled_counts(candidates.bases, int(max(enough, 5_000)))
    # Estimation shrinks away most of the noise in cells that the model holds to be empty.
    exposed = candidates.norms((expected * _FINE).astype(np.int64), int(sigma * _FINE)) / _FINE
    penalties = P.get("pen", _PENALTY) * (0.9 * exposed + 0.1 * sigma * candidates.cells)
    # A set of columns gets no better odds for having more resolutions.
    log_prior = -np.log(np.bincount(candidates.family))[candidates.family]
    weights = _importance(state.setting, candidates.columns)[candidates.family]
    return Contest(candidates, expected, weights, penalties, log_prior)


def _importance(setting: Setting, columns: Ints) -> Floats:
    """How much each set of columns matters; -1 pads the shorter sets."""
    weights = np.ones(len(columns))
    demand = np.zeros((len(setting.names) + 1,) * 2)
    for members, weight in setting.workload:
        for pair in combinations(members, 2):
            demand[pair] += weight
    if demand.any():
        first, second = np.triu_indices(columns.shape[1], 1)
        asked = demand[columns[:, first], columns[:, second]].sum(axis=1) / demand.max()
        weights = np.maximum(asked / (columns[:, second] >= 0).sum(axis=1), _OFF_WORKLOAD)
    if setting.target is not None:
        on_target = (columns == setting.target).any(axis=1)
        weights = np.where(
            on_target, 1.0, weights * (1 if demand.any() else P.get("off", _OFF_TARGET))
        )
    return weights
