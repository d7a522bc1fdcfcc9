"""The default method."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

import numpy as np

from tabtrust._tune import P
from tabtrust.arrays import Flags, Ints
from tabtrust.counting.candidates import Candidates
from tabtrust.counting.domain import Marginal
from tabtrust.privacy.curator import UNIT, Contest
from tabtrust.privacy.evidence import Found
from tabtrust.synthesis.levels import halvings
from tabtrust.synthesis.loop import Method, Round, Setting, State
from tabtrust.synthesis.one_way import OneWay


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    name: ClassVar[str] = "auto"
    freedom: ClassVar[float] = 0.5

    def one_way_rhos(self, setting: Setting, found: Sequence[Found]) -> Sequence[float]:
        sizes = np.array([max(each.column.other, 1) for each in found], dtype=np.float64)
        weights = sizes ** (2 / 3)
        share = P.get("one", 0.25) * min(1.0, (weights.mean() / 10) ** P.get("onepow", 1.0))
        wanted = share * setting.budget.rho * weights / weights.sum()
        had = [
            setting.rows_per_person**2
            / (2 * each.evidence.sigmas[: max(each.column.other, 1)].max() ** 2)
            for each in found
        ]
        return [
            want - have if want > 1.5 * have else 0.0
            for want, have in zip(wanted, had, strict=True)
        ]

    def levels(self, setting: Setting, one_way: OneWay) -> list[Ints]:
        return halvings(one_way, P.get("smallest", 1.0) * setting.sigma(setting.budget.rho / 30))

    def rounds(self, state: State) -> Iterator[Round]:
        setting, budget = state.setting, state.setting.budget
        total = max(state.estimator.total, 1)
        width = len(state.varying)
        signal = total / setting.sigma(budget.left)
        tables = max(
            1,
            round(
                P.get("tables", 1.0)
                * 36
                * (width / 14) ** P.get("tabd", 0.7)
                * (signal / 7000) ** P.get("tabs", 0.4)
            ),
        )
        rounds = min(tables, P.get("rounds", 10))
        cuts = np.rint(np.linspace(0, tables, rounds + 1)).astype(int)
        for done, after in zip(cuts, cuts[1:]):
            picks = int(after - done)
            rho = budget.left / (tables - done)
            choosing = P.get("choose", 0.1)
            sigma = setting.sigma((1 - choosing) * rho)
            candidates = Candidates(state.domain, _bases(state, total / sigma), coarser=True)
            expected = state.sampled_counts(candidates.bases, int(P.get("sample", 50_000)))
            penalties = P.get("pen", 0.56) * sigma * candidates.cells
            if P.get("kappa"):
                k = P["kappa"]
                penalties = P.get("pen", 0.56) * (
                    k
                    * candidates.norms(
                        np.rint(expected * UNIT).astype(np.int64), int(sigma / k * UNIT)
                    )
                    / UNIT
                    * (1 - P.get("flat", 0.2))
                    + P.get("flat", 0.2) * sigma * candidates.cells
                )
            arity = (candidates.columns >= 0).sum(axis=1)[candidates.family]
            weights = np.where(arity == 2, P.get("w2", 1.0), 1.0)
            prior = -np.log(np.bincount(candidates.family))[candidates.family]
            small = candidates.cells <= 4 * total / sigma + 4

            def eligible(chosen: Sequence[Marginal]) -> Flags:
                free = small.copy()
                for marginal in chosen:
                    free &= ~candidates.sharing([column for column, _ in marginal], 2)
                return free

            yield Round(
                contest=Contest(candidates, expected, weights, penalties, prior),
                picks=picks,
                choice_rho=choosing * rho,
                measure_rho=(1 - choosing) * rho * picks,
                max_cells=P.get("cells", 300_000) * (after / tables),
                eligible=eligible,
                shares=lambda chosen: [
                    state.domain.cells(each) ** P.get("shp", 0.0) for each in chosen
                ],
            )


def _bases(state: State, signal: float) -> list[Marginal]:
    domain = state.domain

    def axes(most: float) -> dict[int, tuple[int, int]]:
        return {
            c: (
                c,
                next(
                    (l for l in range(1, len(domain.sizes[c])) if domain.sizes[c][l] <= most),
                    len(domain.sizes[c]) - 1,
                ),
            )
            for c in state.varying
        }

    wide, narrow, tiny = axes(P.get("cap2", 130)), axes(P.get("cap3", 20)), axes(P.get("cap4", 4))
    pairs = list(combinations(state.varying, 2))
    measured = [tuple(c for c, _ in each.marginal) for each in state.measurements]
    edges = {pair for columns in measured for pair in combinations(columns, 2)}
    if math.comb(len(state.varying), 3) <= 600:
        triples = list(combinations(state.varying, 3))
    else:
        triples = sorted(
            {tuple(sorted({*edge, c})) for edge in edges for c in state.varying if c not in edge}
        )
        triples = [triples[i] for i in state.rng.permutation(len(triples))[:1000]]
    bases = [tuple(wide[c] for c in pair) for pair in pairs] + [
        tuple(narrow[c] for c in t) for t in triples
    ]
    if P.get("big", 0):
        grown = sorted(
            {
                tuple(sorted({*cols, c}))
                for cols in measured
                if 3 <= len(cols) < P.get("widest", 5)
                for c in state.varying
                if c not in cols
            }
        )
        grown = [grown[i] for i in state.rng.permutation(len(grown))[: P["big"]]]
        bases += [tuple(tiny[c] for c in t) for t in grown]
    return bases
