"""Making drawn rows agree with the private models that were named.

Some rows are exchanged for spare ones, by how far each would move the coefficients. No row is
edited, so every rule and law still holds, and as few are exchanged as will do.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabtrust.arrays import Codes, Floats
from tabtrust.data.column import OTHER, Column
from tabtrust.statistics.regression.plain import fit_plainly, influences
from tabtrust.statistics.regression.result import Regression
from tabtrust.statistics.regression.variables import drawn_numbers
from tabtrust.synthesis.one_way import OneWay
from tabtrust.synthesis.weights.raking import Raking

Drawn = tuple[Codes, Floats]

_TOLERANCE, _AIM = 0.17, 0.6
"""Of an interval's width: how far a coefficient may be off, and the part of that aimed at."""
_MAX_ROUNDS, _MAX_CHANCE, _BOUNDED_SHARE = 30, 0.5, 0.97
"""Of exchanges; the highest chance that a row is exchanged in one, for that share of the rows."""
_LEAST_SPARE_ROWS = 2_000
_ROWS_PER_COEFFICIENT = 10
"""Fewer rows cannot be fitted with any sense, and are left as they were drawn."""
_EVENT_SHARES = 0.02, 0.5
"""Bounds on the rows that a rare event starts with, which must be enough to exchange."""
_RIDGE = 1e-3
"""Two models may ask nearly the same of the rows."""


def with_events(one_way: OneWay, analyses: Sequence[Regression]) -> OneWay:
    """Give rows to a rare event that a model has counted, though discovery took it for noise."""
    column = one_way.column
    for each in analyses:
        design = each.design
        if not (design and design.event and design.formula.response.column == column.name):
            continue
        cells, event = np.arange(column.missing), design.event
        numbers = drawn_numbers(
            column,
            cells,
            np.pad(column.low, (0, cells.size - column.ranges), constant_values=np.nan),
        )
        is_event = ~np.isnan(numbers) & ((numbers == event.number) == event.is_equal)
        is_event[column.other] &= not one_way.found.closed
        if is_event.any() and not one_way.counts[cells[is_event]].any():
            counts, sigmas, cell = one_way.counts.copy(), one_way.sigmas.copy(), is_event.argmax()
            share = np.clip(each.events / max(each.rows, 1), *_EVENT_SHARES)
            counts[:-1] *= 1 - share
            counts[cell] = share * one_way.counts[:-1].sum()
            sigmas[cell] = counts[cell] / 2
            one_way = replace(one_way, counts=counts, sigmas=sigmas)
    return one_way


def with_stated_references(analysis: Regression, one_ways: Mapping[str, OneWay]) -> Regression:
    """Synthetic rows spell a rare text "(other)", which statsmodels would take as the reference.

    A term's name then states its own, so that it means the same in the receipt and in such a fit.
    """
    if (design := analysis.design) is None:
        return analysis
    levels = dict(design.levels)
    for each in (each for each in design.formula.predictors if each.label in levels):
        one_way, own = one_ways[str(each.column)], levels[each.label]
        column = one_way.column
        if not column.notation and one_way.counts[column.other] > 0 and own.names[0] > OTHER:
            levels[each.label] = replace(own, is_first=False)
    estimates = [(each.value, each.low, each.high) for each in analysis.terms]
    return Regression.of(replace(design, levels=levels), estimates, analysis.rows, analysis.events)


@dataclass(frozen=True, eq=False)
class Agreement:
    """For rows of these `columns`, whose weights will be changed by any `raking`."""

    columns: Sequence[Column]
    analyses: Sequence[Regression]
    raking: Raking | None = None

    def reached(self, rows: Drawn, draw: Callable[[int], Drawn], rng: np.random.Generator) -> Drawn:
        """The same number of rows. `draw` gives so many spare ones."""
        size, best, least = rows[0].shape[1], rows, np.inf
        if size < _ROWS_PER_COEFFICIENT * sum(len(each.terms) for each in self.analyses):
            return rows
        held, spare = np.zeros(0, dtype=bool), None
        for _ in range(_MAX_ROUNDS):
            fits = self._fits(rows)
            misses = self._misses(fits)
            if (worst := abs(misses).max(initial=0)) < least:
                best, least = rows, worst
            if worst <= 1:
                break
            if spare is None or spare[0].shape[1] < size / 2:
                spare = draw(max(size, _LEAST_SPARE_ROWS))
            held = (held if held.size else False) | (abs(misses) > 1)
            pulls = self._pulls(fits, rows, spare)[:, held]
            wanted = (misses.clip(-_AIM, _AIM) - misses)[held]
            rows, spare = _exchanged(rows, spare, pulls, wanted, rng)
        return best

    def stray_terms(self, rows: Drawn) -> dict[str, list[str]]:
        """By formula: those that the rows do not give within a quarter of their interval."""
        strays: dict[str, list[str]] = {}
        for analysis, fit in zip(self.analyses, self._fits(rows), strict=True):
            for term, value in zip(analysis.terms, fit, strict=True):
                if term.is_bounded and not abs(value - term.value) <= (term.high - term.low) / 4:
                    strays.setdefault(analysis.formula, []).append(term.name)
        return strays

    def _numbers(self, rows: Drawn) -> dict[str, Floats]:
        read = {name for each in self.analyses if each.design for name in each.design.columns}
        cells = {each[0].name: each for each in zip(self.columns, *rows, strict=True)}
        numbers = {name: drawn_numbers(*cells[name]) for name in read}
        if self.raking:
            weights = self.raking.weights
            names = [weights.column.name, *(each.by.name for each in weights.totals if each.by)]
            texts = pl.DataFrame({name: Column.text(*cells[name]) for name in names})
            numbers[weights.column.name] = self.raking.unrounded(texts)
        return numbers

    def _fits(self, rows: Drawn) -> list[Floats]:
        numbers, designs = self._numbers(rows), (each.design for each in self.analyses)
        return [fit_plainly(own.family, own.cases(numbers)).coefficients for own in designs if own]

    def _tolerances(self) -> Floats:
        terms = (term for each in self.analyses for term in each.terms)
        return np.array([_TOLERANCE * (each.high - each.low) + 1e-300 for each in terms])

    def _misses(self, fits: Sequence[Floats]) -> Floats:
        """In tolerances. A coefficient that the rows do not determine cannot be steered."""
        values = [term.value for each in self.analyses for term in each.terms]
        return np.nan_to_num((np.concatenate(fits) - values) / self._tolerances())

    def _pulls(self, fits: Sequence[Floats], rows: Drawn, spare: Drawn) -> Floats:
        """In tolerances, how far each of the rows and then of the spare ones moves each term."""
        both = np.hstack([rows[0], spare[0]]), np.hstack([rows[1], spare[1]])
        numbers, found = self._numbers(both), []
        is_own = np.arange(both[0].shape[1]) < rows[0].shape[1]
        for analysis, fit in zip(self.analyses, fits, strict=True):
            assert analysis.design is not None
            cases, own = analysis.design.cases(numbers), np.zeros((is_own.size, fit.size))
            counted = is_own[cases.is_complete]
            own[cases.is_complete] = influences(analysis.design.family, cases, fit, counted)
            found.append(own)
        return np.asarray(np.hstack(found) / self._tolerances())


def _exchanged(
    rows: Drawn, spare: Drawn, pulls: Floats, wanted: Floats, rng: np.random.Generator
) -> tuple[Drawn, Drawn]:
    """Rows leave as they pull against the `wanted` move, and spare ones enter as they aid it."""
    size = rows[0].shape[1]
    shares = np.where(np.arange(len(pulls)) < size, 1, size / (len(pulls) - size))
    moments = pulls.T @ (pulls * shares[:, None]) / 2
    moments += np.diag(_RIDGE * np.diag(moments) + 1e-300)
    slopes = pulls @ np.linalg.solve(moments, wanted)
    slopes /= max(np.quantile(abs(slopes), _BOUNDED_SHARE) / _MAX_CHANCE, 1)
    odds = np.append(-slopes[:size], slopes[size:]).clip(0, 1) * shares
    leaving, entering = odds[:size], odds[size:]
    count = int(np.ceil((leaving.sum() + entering.sum()) / 2))
    if not (count := min(count, int((leaving > 0).sum()), int((entering > 0).sum()))):
        return rows, spare
    out, into = (
        rng.choice(each.size, count, replace=False, p=each / each.sum())
        for each in (leaving, entering)
    )
    codes, values = rows[0].copy(), rows[1].copy()
    codes[:, out], values[:, out] = spare[0][:, into], spare[1][:, into]
    return (codes, values), (np.delete(spare[0], into, 1), np.delete(spare[1], into, 1))
