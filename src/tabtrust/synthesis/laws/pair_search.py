"""Choosing and measuring the pairs of columns whose tables may have structural zeros.

A pair scores where the model puts many rows in cells that have few. Its table is measured like any
other, so the budget is not lost if it turns out to hold no law.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce

import numpy as np

from tabtrust.aggregates.candidates import Candidates
from tabtrust.aggregates.counts import count, locate
from tabtrust.aggregates.domain import Axis, Domain, Marginal, at_level, coarsenings
from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.graphical.consistency import Measurement
from tabtrust.graphical.sampling import sample
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.views import EncodedView, SelectionQuery
from tabtrust.synthesis import loop
from tabtrust.synthesis.laws.confirmation import affordable
from tabtrust.synthesis.laws.lookup_keys import Keys, key_candidates
from tabtrust.synthesis.laws.margins import Margin
from tabtrust.synthesis.laws.zero_pattern import converse, empty_cells, still_empty
from tabtrust.synthesis.loop import MAX_MARGINAL_CELLS, Method, State

Pair = tuple[int, int]

# The figures below were set on public tables of 3,000 to 50,000 rows.
_ROUNDS, _CHOICES_A_ROUND, _FRUITFUL, _MAX_BUDGET_SHARE = 2, 8, 4, 0.15
"""Another round follows only one that found so many laws, and only until this share is spent."""
_LEAST_TOLERANCE, _MOST_TOLERANCE, _FINE_TOLERANCE = 0.1, 0.45, 0.8
"""A cell scores if it has under such a share of the model's rows; a fine table's is lower still.

It is as low as the noise allows, since a higher one also chooses pairs that are merely related.
"""
_MIN_MISSING_SHARE = 0.5
"""Skip logic on a column that is so often missing moves few rows, and gets a tolerant round."""
_MIN_SUGGESTED_SHARE = 0.0005
"""A law that others nearly imply is only tried if it would mend this share of the rows."""
_CHEAPER = 6
"""How many times less a round's first choices cost."""
_SOUGHT_SHARE, _SOUGHT_SIGMAS, _CHOICE_BUDGET_SHARE = 0.12, 9, 0.003
"""A law that moves this share of rows is to score so many times a choice's noise, at such cost."""
_SPARSE_ROWS = 4
"""Chance alone leaves a cell empty that should have so few rows, so those earn nothing."""
_TABLE_NOISE_SHARE, _LEAST_BUDGET_SHARE, _MOST_BUDGET_SHARE = 0.004, 0.004, 0.015
"""The noise that a table aims for, as a share of the rows, and bounds on its cost."""
_FINE_SIGMAS, _SMALL_SHARE, _FINE_BUDGET_SHARE = 6.0, 0.05, 0.3
"""A fine table aims for so many sigmas in each group but the smallest, which hold this share.

It may cost one column's part of the last.
"""
_LOOKUP_TOLERANCE, _LOOKUP_SIGMAS = 0.1, 25
"""A large table scores if under this share of rows break its lookup, by up to so many sigmas."""
_SHARPENING_SHARE = 0.25
"""The most of what is left for a lookup's second table. Its second column then needs no other."""
_DECIDED_SHARE = 0.97
"""A coarse group that has this share of its rows in one cell, within noise, earns a fine table."""
_MAX_COARSE_CELLS, _MAX_FINE_CELLS = 200, 20_000
_SCORED_ROWS, _MODEL_ROWS = 400_000, 20_000
"""Pairs are scored on at least so many of the real rows, against so many of the model's."""


@dataclass(frozen=True, eq=False)
class EmptyCells:
    """The cells of a `marginal` that look `empty`, and what is known of its rows and columns.

    The `converse` cells are a further law, which is only tried along with this one. If it holds,
    the other cells are weighed by their `odds`.
    """

    marginal: Marginal
    empty: Flags
    margins: tuple[Margin, Margin]
    converse: Flags
    odds: Floats | float = 1.0

    @property
    def by_chance(self) -> Floats:
        """The rows that each cell would have if the columns were independent."""
        rows, columns = (each.counts for each in self.margins)
        return np.outer(rows / rows.sum(), columns)

    @property
    def rows_moved(self) -> float:
        """Those of the empty cells."""
        return float(self.by_chance[self.empty].sum())

    def breaks(self, domain: Domain, codes: Codes) -> Flags:
        """Which rows lie in them."""
        cells = locate(domain, codes.astype(np.uint16, copy=False), self.marginal)
        return self.empty.ravel()[cells]


class PairSearch:
    """A law is only sought if it would move at least `least` rows."""

    def __init__(self, view: EncodedView, method: Method, state: State, least: float):
        self._view, self._method, self._state, self._least = view, method, state, least
        self.margin = cache(self._margin)
        self._table_rho = affordable(
            view.budget, _TABLE_NOISE_SHARE * state.rows, _LEAST_BUDGET_SHARE, _MOST_BUDGET_SHARE
        )

    def proposals(self, pairs: Sequence[Pair]) -> list[EmptyCells]:
        """For those of the `pairs` that are chosen. The one that moves most rows is first."""
        budget, found = self._view.budget, list[EmptyCells]()
        pairs, end = [*pairs], budget.share_spent + _MAX_BUDGET_SHARE
        noise = 2 * _LEAST_TOLERANCE * _SOUGHT_SHARE * self._state.rows / _SOUGHT_SIGMAS
        rho = affordable(budget, noise, 1e-5, _CHOICE_BUDGET_SHARE)
        tolerance = min(_LEAST_TOLERANCE * max(budget.sigma_for(rho) / noise, 1), _MOST_TOLERANCE)

        def laws_found(tolerance: float, among: Sequence[Pair]) -> int:
            chosen = list(self._choices(self._query(among, found, tolerance), found, rho))
            fresh = [each for each in self._patterns(chosen) if each.rows_moved > self._least]
            found.extend(fresh)
            for (first, _), (second, _) in chosen:
                pairs.remove((first, second))
            return len(fresh)

        found += self._lookups(pairs, rho)
        for _ in range(_ROUNDS):
            if not pairs or budget.share_spent > end or laws_found(tolerance, pairs) < _FRUITFUL:
                break
        missing = [each.counts[-1] / self._state.rows for each in self._state.one_ways]
        sparse = [pair for pair in pairs if max(missing[at] for at in pair) > _MIN_MISSING_SHARE]
        if sparse and tolerance < _MOST_TOLERANCE:
            laws_found(_MOST_TOLERANCE, sparse)
        found = [self._sharpened(each) for each in found]
        return sorted(found, key=lambda each: -each.rows_moved)

    def suggested(self, pairs: Sequence[Pair], tried: Sequence[EmptyCells]) -> Iterator[EmptyCells]:
        """Skip logic that the model nearly keeps, along a chain of the laws that were `tried`.

        If men have no births, and births and pregnancies are mostly missing together, then men may
        have no pregnancies either.
        """
        state, domain = self._state, self._state.domain
        component, tree = np.arange(len(domain)), state.estimator.model.triangulation
        for each in tried:
            _join(component, each.marginal)
        done = {tuple(dict(each.marginal)) for each in tried}
        linked = [pair for pair in pairs if component[pair[0]] == component[pair[1]]]
        linked = [pair for pair in linked if pair not in done]
        if not linked:
            return
        codes, sigma = self._model_rows([]), self._view.budget.sigma_for(self._table_rho)
        for marginal in (self._within(pair, _MAX_COARSE_CELLS) for pair in linked):
            counts = self._scaled_counts(codes, [marginal])
            cells = self._pattern(Measurement(marginal, counts, np.array([sigma])))
            answers = (each.is_blank.any() & ~each.is_blank for each in cells.margins)
            cells = replace(cells, empty=cells.empty & np.logical_or.outer(*answers))
            cells = replace(cells, converse=np.zeros_like(cells.empty))
            is_news = counts @ cells.empty.ravel() > _MIN_SUGGESTED_SHARE * state.rows
            room = tree.cells() + _MAX_FINE_CELLS
            if is_news and cells.rows_moved > self._least and tree.fits(marginal, room):
                codes = codes.compress(~cells.breaks(domain, codes), axis=1)
                tree = tree.including(marginal)
                yield cells

    def measured(self, tables: Sequence[Marginal], fine: bool) -> list[Measurement]:
        """Measure the tables and fit the model to them. A large one always counts as `fine`."""
        if not tables:
            return []
        rhos = np.array(
            [
                self._fine_rho(each)
                if fine or self._state.domain.cells(each) > _MAX_COARSE_CELLS
                else self._table_rho
                for each in tables
            ]
        )
        rhos *= min(1, self._view.budget.left / 3 / rhos.sum())
        loop.measure(self._view, self._state, self._method, tables, rhos)
        return self._state.measurements[-len(tables) :]

    def finest(self, pair: Sequence[int]) -> Marginal:
        """The largest table of a pair that can be measured and has room in the model."""
        tree, room = self._state.estimator.model.triangulation, self._state.setting.max_cells / 2
        marginal = self._within(pair, MAX_MARGINAL_CELLS)
        return marginal if tree.fits(marginal, room) else self._within(pair, _MAX_COARSE_CELLS)

    def _lookups(self, pairs: list[Pair], rho: float) -> list[EmptyCells]:
        """Among tables so large that most cells are empty in any case. Takes them from `pairs`."""
        state, budget = self._state, self._view.budget
        keys = key_candidates(state, pairs, self.margin)
        if not keys:
            return []
        scores, found = self._view.dependencies(keys), list[EmptyCells]()
        tolerances = np.full(len(keys), _LOOKUP_TOLERANCE)
        prior, allowed = np.full(len(keys), -np.log(len(keys)) - 2), np.ones(len(keys), dtype=bool)
        rho = min(rho, budget.rho_for(_LOOKUP_TOLERANCE * state.rows / _LOOKUP_SIGMAS))
        while allowed.any() and len(found) < _CHOICES_A_ROUND and rho < budget.left / 20:
            at = scores.choose(tolerances, prior, allowed, rho, "choose a table")
            if at is None:
                break
            source, target = keys[at].source, keys[at].target
            # Each column needs only one key, and the reverse of a lookup has the same table.
            allowed &= [
                target != each.target and {source, target} != {each.source, each.target}
                for each in keys
            ]
            pairs.remove((min(source, target), max(source, target)))
            found += map(self._pattern, self.measured([self.finest([source, target])], fine=True))
        return [each for each in found if each.rows_moved > self._least]

    def _sharpened(self, cells: EmptyCells) -> EmptyCells:
        """A lookup is measured again if its rarer keys were lost in the noise."""
        state, budget = self._state, self._view.budget
        if (keys := Keys.of(cells.empty, *cells.margins)) is None:
            return cells
        table = next(each for each in state.measurements[::-1] if each.marginal == cells.marginal)
        seen, had = CountEstimate(table.counts, table.sigmas), budget.rho_for(table.sigmas[0])
        wanted = budget.rho_for(keys.small_unsettled / _FINE_SIGMAS) - had
        if (rho := min(wanted, _SHARPENING_SHARE * budget.left)) > had / 2:
            loop.measure(self._view, state, self._method, [cells.marginal], np.array([rho]))
            again = state.measurements[-1]
            seen = CountEstimate(again.counts, again.sigmas).given(seen)
            cells = self._pattern(Measurement(cells.marginal, seen.counts, seen.sigmas))
        return replace(cells, odds=keys.odds(seen.counts, float(seen.sigmas[0])))

    def _choices(
        self, query: SelectionQuery, found: Sequence[EmptyCells], rho: float
    ) -> Iterator[Marginal]:
        """Until choosing none wins. They form no cycle, since a chain of laws implies the rest."""
        state, budget = self._state, self._view.budget
        selection, tree = self._view.selection(query), state.estimator.model.triangulation
        component, (first, second) = np.arange(len(state.domain) + 1), query.candidates.columns.T
        for each in found:
            _join(component, each.marginal)
        # What earlier laws leave unexplained among their own columns may be one more law.
        is_within = component[first] == component[second]
        # The plainest laws are found with more noise, where several are to be expected.
        rhos = [rho / _CHEAPER, rho] if len(state.varying) > _CHOICES_A_ROUND else [rho]
        chosen = 0
        while rhos and chosen < _CHOICES_A_ROUND and rho < budget.left / 20:
            is_open = is_within | (component[first] != component[second])
            fits = partial(tree.fits, limit=state.setting.max_cells / 2)
            choice = selection.choose(is_open, fits, rhos[0]) if is_open.sum() > 1 else None
            if choice is None or len(choice) < 2:
                rhos.pop(0)
                continue
            yield choice
            chosen += 1
            _join(component, choice)
            is_within &= ~np.isin(query.candidates.columns, [*dict(choice)]).any(axis=1)
            tree = tree.including(choice)

    def _query(
        self, pairs: Sequence[Pair], found: Sequence[EmptyCells], tolerance: float
    ) -> SelectionQuery:
        """The last candidate is one column alone, and stands for choosing none."""
        state, rows = self._state, self._state.rows
        coarse = min(rows / self._view.budget.sigma_for(self._table_rho) / 2, _MAX_COARSE_CELLS)
        shares: dict[Marginal, float] = {}
        for pair in pairs:
            fine = self._within(pair, min(rows / 2, _MAX_FINE_CELLS))
            if not any(self.margin(axis).is_continuous.any() for axis in fine):
                shares[fine] = _FINE_TOLERANCE * tolerance
            shares[self._within(pair, coarse)] = tolerance
        shares[self._within(pairs[0][:1], 0)] = tolerance
        candidates, share = Candidates(state.domain, [*shares]), np.array([*shares.values()])
        expected = self._scaled_counts(self._model_rows(found), candidates.bases)
        continuous = ([self.margin(axis).is_continuous for axis in each] for each in shares)
        expected *= ~np.concatenate([reduce(np.outer, each).ravel() for each in continuous])
        # The L1 distance from a share of the model is twice the rows that cells lack, plus the real
        # rows less that share's. Only the first part is to differ between candidates.
        starts = np.append(0, candidates.cells.cumsum()[:-1])
        sparse = expected.clip(max=_SPARSE_ROWS * max(rows / _MODEL_ROWS, 1))
        penalties = rows + share * np.add.reduceat(sparse - expected, starts)
        penalties[-1] -= 2 * tolerance * self._least
        expected *= share.repeat(candidates.cells)
        return SelectionQuery(
            candidates,
            lambda block: expected[candidates.extent(block)],
            np.ones(len(candidates)),
            penalties,
            np.append(np.zeros(len(candidates) - 1), np.log(len(candidates))),
            max(int(rows / _SCORED_ROWS), 1),
        )

    def _scaled_counts(self, codes: Codes, tables: Sequence[Marginal]) -> Floats:
        counts = count(self._state.domain, codes, tables).astype(np.float64)
        return counts * (self._state.rows / max(codes.shape[1], 1))

    def _model_rows(self, found: Sequence[EmptyCells]) -> Codes:
        """Those that keep the laws that have been proposed so far."""
        state = self._state
        codes = sample(state.estimator.model, _MODEL_ROWS, state.rng, finest=1)
        for each in found:
            codes = codes.compress(~each.breaks(state.domain, codes), axis=1)
        return codes

    def _patterns(self, chosen: Sequence[Marginal]) -> list[EmptyCells]:
        """Measure the tables, and again more finely those that may be lookups or skip logic."""
        tables = self.measured(chosen, fine=False)
        patterns, finer = [self._pattern(each) for each in tables], {}
        tree, room = self._state.estimator.model.triangulation, self._state.setting.max_cells / 2
        for at, table in enumerate(tables):
            fine = self._within(tuple(dict(table.marginal)), _MAX_FINE_CELLS)
            if fine != table.marginal and self._hides_a_boundary(table) and tree.fits(fine, room):
                finer[at], tree = fine, tree.including(fine)
        for at, table in zip(finer, self.measured([*finer.values()], fine=True), strict=True):
            patterns[at] = self._pattern(table, patterns[at])
        return patterns

    def _pattern(self, table: Measurement, coarser: EmptyCells | None = None) -> EmptyCells:
        domain, (rows, columns) = self._state.domain, map(self.margin, table.marginal)
        counts, sigma = table.counts.reshape(domain.shape(table.marginal)), float(table.sigmas[0])
        empty = empty_cells(counts, sigma, rows, columns)
        if coarser is not None:
            # Only a heavy cell was seen to be empty. The others were inferred, and are again here.
            seen = coarser.empty & (coarser.by_chance > self._least)
            earlier = seen.ravel()[domain.cell_map(table.marginal, coarser.marginal)]
            empty |= still_empty(earlier.reshape(counts.shape), counts, sigma)
        others = converse(empty, counts, sigma, rows, columns)
        # Whatever else, every value keeps some cell that can be drawn.
        for axis in (0, 1):
            is_drawn = np.outer(rows.counts, columns.counts) > 0
            empty &= (is_drawn & ~empty).any(axis=axis, keepdims=True)
            others &= (is_drawn & ~empty & ~others).any(axis=axis, keepdims=True)
        return EmptyCells(table.marginal, empty, (rows, columns), others)

    def _hides_a_boundary(self, table: Measurement) -> bool:
        """Whether a finer table could show more of how one column decides the other."""
        margins, total = [*map(self.margin, table.marginal)], self._state.rows
        counts = table.counts.reshape(self._state.domain.shape(table.marginal))
        for rows, columns, cells in zip(margins, margins[::-1], (counts, counts.T), strict=True):
            place = cells.argmax(axis=1)
            noise = (2 * np.hypot(rows.sigmas, table.sigmas[0])).clip(max=rows.counts / 4)
            is_decided = cells.max(axis=1) + noise > _DECIDED_SHARE * rows.counts
            is_decided &= ~columns.is_continuous[place]
            moved = rows.counts * (1 - columns.counts[place] / total)
            is_lookup = rows.counts @ is_decided > total / 2
            is_decided &= is_lookup | columns.is_skip[place]
            is_vague = rows.is_joined | (is_lookup & columns.is_joined[place])
            if moved @ (is_decided & is_vague) > 1.5 * self._least:
                return True
        return False

    def _fine_rho(self, marginal: Marginal) -> float:
        """Enough to see where the rows of nearly every value go. Few columns can afford more."""
        counts = np.sort(max((self.margin(axis).counts for axis in marginal), key=len))
        small = counts[np.searchsorted(counts.cumsum(), _SMALL_SHARE * counts.sum())]
        own = _FINE_BUDGET_SHARE / max(len(self._state.varying), 1)
        most = max(self._table_rho / self._view.budget.rho, own)
        return affordable(self._view.budget, small / _FINE_SIGMAS, _LEAST_BUDGET_SHARE, most)

    def _within(self, columns: Sequence[int], cells: float) -> Marginal:
        """The finest levels with at most so many cells, or else the coarsest."""
        domain = self._state.domain
        for marginal in coarsenings(domain, at_level(columns, 1)):
            if domain.cells(marginal) <= cells:
                break
        return marginal

    def _margin(self, axis: Axis) -> Margin:
        column, level = axis
        return Margin.of(self._state.one_ways[column], self._state.domain.groups[column][level])


def _join(component: Ints, pair: Marginal) -> None:
    component[component == component[pair[0][0]]] = component[pair[1][0]]
