"""MST: McKenna, Miklau and Sheldon, "Winning the NIST Contest" (2021)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations
from typing import ClassVar

import numpy as np

from tabtrust.aggregates.candidates import Candidates
from tabtrust.aggregates.domain import Marginal, at_level
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.errors import InputError, require_column
from tabtrust.graphical.junction import Triangulation
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.privacy.views import SelectionQuery
from tabtrust.synthesis.levels import without_rare
from tabtrust.synthesis.loop import MAX_MARGINAL_CELLS, Method, Round, Setting, State
from tabtrust.synthesis.one_way import OneWay


@dataclass(frozen=True, kw_only=True)
class MST(Method):
    """Measures a spanning tree of column pairs.

    `pairs` are measured whatever is chosen. `weights` scales the precision of a pair if it is
    measured: a weight of 2 halves its noise relative to a pair with the default of 1.
    """

    pairs: Sequence[tuple[str, str]] = ()
    weights: Mapping[tuple[str, str], float] = field(default_factory=dict)

    name: ClassVar[str] = "mst"
    prior_std: ClassVar[float] = 1.0
    sweeps: ClassVar[tuple[int, int]] = (1, 20)

    def check(self, setting: Setting) -> None:
        if setting.workload or setting.target is not None:
            raise InputError(
                "MST has no workload or target. Use the default method, or give MST fixed pairs."
            )
        for pair in (*self.pairs, *self.weights):
            _positions(pair, setting.names)
        for pair, weight in self.weights.items():
            if not isinstance(weight, int | float) or not 1e-3 <= weight <= 1e3:
                raise InputError(
                    f"The weight of {pair!r} must be from 0.001 to 1,000, not {weight!r}."
                )

    def one_way_rhos(self, setting: Setting, found: Sequence[NoisyColumn]) -> Sequence[float]:
        return [setting.budget.left / 3 / len(found) for _ in found]

    def levels(self, setting: Setting, one_way: OneWay) -> list[Ints]:
        return without_rare(one_way)

    def rounds(self, state: State) -> Iterator[Round]:
        domain, setting = state.domain, state.setting
        fixed = list(
            dict.fromkeys(at_level(_positions(pair, setting.names), 1) for pair in self.pairs)
        )
        tree = reduce(Triangulation.including, fixed, state.estimator.model.triangulation)
        if fixed and tree.cells() > setting.max_cells:
            raise InputError("The fixed pairs need more memory than allowed. Raise max_memory.")
        weights = {
            at_level(_positions(pair, setting.names), 1): w for pair, w in self.weights.items()
        }
        pairs = [at_level(pair, 1) for pair in combinations(state.varying, 2)]
        candidates = Candidates(
            domain, [pair for pair in pairs if domain.cells(pair) <= MAX_MARGINAL_CELLS]
        )
        picks = (
            len(set(components(len(domain), fixed)[state.varying])) - 1 if len(candidates) else 0
        )

        def closes_a_cycle(chosen: Sequence[Marginal]) -> Flags:
            first, second = components(len(domain), chosen)[candidates.columns].T
            closes: Flags = first == second
            return closes

        share = setting.budget.left / 2
        yield Round(
            query=_against_independence(state, candidates),
            partitions=[np.ones(len(candidates), dtype=bool)] * picks,
            choice_rho=share / max(picks, 1),
            measure_rho=share if picks else 2 * share,
            rules_out=closes_a_cycle,
            share=lambda pair: weights.get(pair, 1.0) ** 2,
            fixed=fixed,
        )


def components(columns: int, pairs: Sequence[Marginal]) -> Ints:
    """A label for each column, equal for those that the pairs connect."""
    labels = np.arange(columns)
    for (first, _), (second, _) in pairs:
        labels[labels == labels[first]] = labels[second]
    return labels


def _against_independence(state: State, candidates: Candidates) -> SelectionQuery:
    model = state.estimator.model
    counts = {column: model.marginal(((column, 1),)) * state.rows for column in state.varying}

    def expected(block: slice) -> Floats:
        pairs = (
            (counts[first], counts[second]) for (first, _), (second, _) in candidates.bases[block]
        )
        return np.concatenate(
            [np.outer(first, second).ravel() / second.sum() for first, second in pairs]
        )

    none = np.zeros(len(candidates))
    return SelectionQuery(candidates, expected, np.ones(len(candidates)), none, none)


def _positions(pair: Sequence[str], names: Sequence[str]) -> list[int]:
    if isinstance(pair, str) or len(set(pair)) != 2 or len(pair) != 2:
        raise InputError(
            f"{pair!r} is not a pair. Name two different columns, as in ('age', 'sex')."
        )
    return [require_column(name, names, "MST") for name in pair]
