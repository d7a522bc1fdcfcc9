"""A score that predicts an amount, such as a cost or a price, and its metrics by group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tabtrust.aggregates.dominance import capped_amounts
from tabtrust.aggregates.proportions import Estimate
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.labels import Weights, amounts
from tabtrust.data.roles import Observations
from tabtrust.errors import InputError
from tabtrust.fairness.audit.metrics import Band, ComparedBand, GroupMetrics
from tabtrust.fairness.audit.moments import Kind, Quotient, Tails, TermSums, clustered
from tabtrust.fairness.audit.pooled_curve import pooled_curve, quantiles
from tabtrust.fairness.audit.pooling import Members

(_ONE, _OUTCOME, _SCORE, _GAP, _SIZE, _SQUARE, _SPREAD, _EXCESS, _EXCESS_SIZE, _COVERED, _WIDTH) = (
    range(11)
)
_MOST_BANDS, _FEWEST_BANDS, _PEOPLE_IN_A_BAND = 10, 3, 100
"""Deciles of the score, or fewer bands where those would be mostly noise."""
_MOST_NEGATIVE = 0.05
"""Amounts are signed if a greater share is negative, and their ratios then mean nothing."""
_OFF_SCALE, _HUGE_SHARE = 4.0, 0.002
"""A score this many times larger or smaller than its outcomes is a rank, or a logarithm."""
_USUAL_LEVELS, _OVER_THE_LEVEL = (0.99, 0.95, 0.9, 0.8), 0.045


@dataclass(frozen=True, eq=False)
class AmountCases:
    """The usable `rows` of the input. Their `bounds` are the two ends of a prediction interval."""

    rows: Ints
    outcome: Floats
    score: Floats
    bounds: Floats | None
    weights: Weights

    @classmethod
    def of(cls, table: Observations, interval: Sequence[str], kept: Flags | bool) -> "AmountCases":
        """From the rows that are `kept` and have every figure."""
        name = str(table.roles.label)
        if table.scores is None:
            raise InputError(f"{name!r} is an amount. Give its prediction as --score.")
        outcome = amounts(table.rows, name, "label")
        ends = [amounts(table.rows, each, "interval") for each in interval]
        if ends and (crossed := ends[0] > ends[1]).any():
            raise InputError(
                f"--interval takes the low end first, but {interval[0]!r} is above "
                f"{interval[1]!r} in {table.rows.place(int(crossed.argmax()))}. Check their order."
            )
        known = ~np.isnan(outcome + table.scores + sum(ends))
        rows = np.flatnonzero(known & (table.weights.squares > 0) & kept)
        if not rows.size:
            raise InputError("No row has a label, a weight above 0, and a score. Check the file.")
        outcome, score = outcome[rows], table.scores[rows]
        if outcome.min() == outcome.max():
            raise InputError(f"The label {name!r} is the same in every row. Check --label.")
        persons = None if table.persons is None else table.persons[rows]
        alike = outcome, outcome - score, abs(outcome - score)
        weights = clustered(table.weights[rows], persons, alike)
        return cls(rows, outcome, score, np.array(ends)[:, rows] if ends else None, weights)

    @cached_property
    def usual(self) -> Floats:
        """The mean outcome of everyone who has each row's score."""
        curve = pooled_curve(self.score, self.outcome, self.weights)
        return curve + float(np.average(self.outcome - curve, weights=self.weights.total))

    @cached_property
    def on_scale(self) -> bool:
        """Whether the score can be read as a prediction in the outcome's own unit."""
        # A few huge outcomes do not put a score off the scale.
        sizes = abs(self.outcome)
        capped = sizes.clip(max=np.quantile(sizes, 1 - _HUGE_SHARE, method="lower"))
        own, most, least = (
            float(np.average(abs(each), weights=self.weights.total))
            for each in (self.score, sizes, capped)
        )
        # A weak score of a signed amount is rightly near 0.
        least = 0 if _is_signed(self.outcome) else least
        return least / _OFF_SCALE <= own <= most * _OFF_SCALE

    def capped(self, cells: Ints, min_cell: int) -> "AmountCases":
        """For a report: without an outcome that the figures of its cell would give away."""
        if min_cell == 1:
            return self
        nobody = np.zeros(len(cells), dtype=bool)
        own = capped_amounts(self.outcome, self.weights.people, cells, nobody, (), min_cell)
        if (own == self.outcome).all() or not np.ptp(own):
            return self
        found = replace(self, outcome=own)
        vars(found).update(covered=self.covered, bands=self.bands, on_scale=self.on_scale)
        return found

    @cached_property
    def covered(self) -> Flags | None:
        """Whether each outcome lies within its interval, ends included."""
        if self.bounds is None:
            return None
        inside: Flags = (self.bounds[0] <= self.outcome) & (self.outcome <= self.bounds[1])
        return inside

    @cached_property
    def bands(self) -> Ints:
        """Each row's band of scores, with about as many people in each."""
        people = self.weights.people
        # About how many standard errors the curve of one group in four rises by.
        signal = math.sqrt(people.sum()) * self.usual.std() / self.outcome.std() / 2
        count = min(people.sum() / _PEOPLE_IN_A_BAND, signal, _MOST_BANDS)
        count = max(int(count), _FEWEST_BANDS)
        cuts = np.unique(quantiles(self.score, people, np.arange(1, count) / count))
        return np.searchsorted(cuts, self.score)

    @cached_property
    def terms(self) -> Floats:
        """Shaped (rows, terms), in a unit in which no fourth power overflows."""
        outcome, score = self.outcome / self._unit, self.score / self._unit
        more = []
        if self.bounds is not None:
            more = [self.covered, (self.bounds[1] - self.bounds[0]) / self._unit]
        return self._terms(outcome, score, outcome - self.usual / self._unit, more)

    @cached_property
    def quotients(self) -> dict[str, Quotient]:
        """The metrics but for R squared, whose divisor depends on the group."""
        term, unit = np.eye(self.terms.shape[1]), self._unit

        def mean(at: int, positive: bool = False) -> Quotient:
            kind: Kind = "positive" if positive else "signed"
            return Quotient(term[at], term[_ONE], kind, lambda each: each * unit)

        found = {
            "mean_outcome": mean(_OUTCOME, self.outcome.min() >= 0),
            "mean_score": mean(_SCORE, self.score.min() >= 0),
            "bias": mean(_GAP),
            "actual_to_expected": Quotient(
                term[_OUTCOME], term[_SCORE] * (not _is_signed(self.score)), "positive"
            ),
            "excess": mean(_EXCESS),
            "mae": mean(_SIZE, True),
            "rmse": Quotient(
                term[_SQUARE], term[_ONE], "positive", lambda each: np.sqrt(each.clip(0)) * unit
            ),
        }
        if self.bounds is not None:
            found["coverage"] = Quotient(term[_COVERED], term[_ONE], "share")
            found["width"] = mean(_WIDTH, True)
        return found

    def measured(self, members: Members) -> list[list[GroupMetrics]]:
        """The rows of each table."""
        count, total = int(self.bands.max()) + 1, float(self.weights.total.sum())
        cells = members.cells * count + members.bands
        finest = TermSums.of(self.terms, self.weights, cells, members.size * count)
        tables = []
        for names, within in zip(members.names, members.within, strict=True):
            places = (within[:, None] * count + np.arange(count)).ravel()
            banded = finest.merged(places, len(names) * count)
            whole = banded.merged(np.arange(len(names)).repeat(count), len(names))
            metrics, curves = self.metrics(whole), self._curves(banded, count)
            figures = np.transpose([whole.people, whole.firsts[:, 0] / total, whole.sizes]).tolist()
            rows = []
            for at, (people, share, size) in enumerate(figures):
                sizes = {} if self.bounds is None else {"coverage": size}
                own = round(people), share, metrics[at], sizes, None, curves[at], None
                rows.append(GroupMetrics(names[at], *own))
            tables.append(rows)
        return tables

    def metrics(self, groups: TermSums) -> list[dict[str, Estimate]]:
        """Those of each group."""
        term, means, unseen = np.eye(self.terms.shape[1]), groups.means, self._unseen(groups)
        shift = (means[_OUTCOME] - self._centre)[:, None]
        spread = term[_SPREAD] - 2 * shift * (term[_OUTCOME] - self._centre * term[_ONE])
        spread += shift**2 * term[_ONE]
        # Outcomes that are all alike leave only rounding error to explain.
        spread *= ((spread * means.T).sum(axis=1) > 1e-9 * means[_SPREAD])[:, None]
        explained = Quotient(term[_SQUARE], spread, "positive", lambda each: 1 - each)
        far = self._unseen(groups, squared=True)
        columns = {
            name: groups.estimates(each, far if name in ("rmse", "r_squared") else unseen)
            for name, each in (self.quotients | {"r_squared": explained}).items()
        }
        return [dict(zip(columns, own, strict=True)) for own in zip(*columns.values(), strict=True)]

    def gap(self, rows: Flags) -> Estimate:
        """The outcome less the score in some `rows`; off its scale, less the usual outcome."""
        at = np.flatnonzero(rows)
        own = TermSums.of(self.terms[at], self.weights[at], np.zeros(len(at), dtype=np.int64), 1)
        metrics = self.metrics(own)[0]
        return metrics["bias"].taken_from(0) if self.on_scale else metrics["excess"]

    @cached_property
    def _unit(self) -> float:
        """A power of two, by which division is exact."""
        return 2.0 ** math.frexp(max(abs(self.outcome).max(), abs(self.score).max()))[1]

    @cached_property
    def _centre(self) -> float:
        return float(self.outcome.mean()) / self._unit

    @cached_property
    def _tails(self) -> tuple[Tails, Tails]:
        """Of the outcomes around their curve, and of the scores, each over its own spread."""
        excess, score = self.terms[:, _EXCESS], self.terms[:, _SCORE]
        return Tails.of(excess / (abs(excess).mean() or 1)), Tails.of(score / (score.std() or 1))

    def _terms(self, outcome: Floats, score: Floats, excess: Floats, more: Sequence[Any]) -> Floats:
        gap, terms = score - outcome, np.empty((_COVERED + len(more), len(outcome)))
        own: tuple[Any, ...] = (
            1,
            outcome,
            score,
            gap,
            abs(gap),
            gap**2,
            (outcome - self._centre) ** 2,
        )
        for at, each in enumerate((*own, excess, abs(excess), *more)):
            terms[at] = each
        return np.ascontiguousarray(terms.T)

    def _unseen(self, groups: TermSums, squared: bool = False) -> list[Floats]:
        """The table's extreme outcome and score, at either end, on each group's scale."""
        means, sizes = groups.means, groups.sizes
        squares = groups.seconds[:, _SCORE, _SCORE] / groups.seconds[:, 0, 0].clip(min=1e-300)
        deviation = np.sqrt((squares - means[_SCORE] ** 2).clip(min=0))
        moves = [
            (each * means[_EXCESS_SIZE], 0) for each in self._tails[0].extremes(sizes, squared)
        ]
        moves += [(0, each * deviation) for each in self._tails[1].extremes(sizes)]
        if squared:
            # Both at once are what would raise R squared.
            moves += [(moves[at][0], moves[at + 2][1]) for at in range(2)]
        least = [0 if each.min() >= 0 else -np.inf for each in (self.outcome, self.score)]
        return [
            self._terms(
                (means[_OUTCOME] + excess + score * self.on_scale).clip(min=least[0]),
                (means[_SCORE] + score).clip(min=least[1]),
                means[_EXCESS] + excess,
                [*means[_COVERED:]],
            )
            for excess, score in moves
        ]

    def _curves(self, banded: TermSums, count: int) -> list[tuple[Band, ...]]:
        observed = banded.estimates(self.quotients["mean_outcome"], self._unseen(banded)[:2])
        weights = banded.firsts[:, 0].reshape(-1, count)
        shares = (weights / weights.sum(axis=1, keepdims=True).clip(min=1e-300)).ravel()
        predicted, excess = banded.means[[_SCORE, _EXCESS]] * self._unit
        figures = np.transpose([banded.people, banded.sizes, shares, predicted, excess]).tolist()
        bands = [
            ComparedBand(at % count, round(people), size, share, score, observed[at], more)
            for at, (people, size, share, score, more) in enumerate(figures)
        ]
        return [
            tuple(each for each in bands[start : start + count] if each.share)
            for start in range(0, len(bands), count)
        ]


def _is_signed(values: Floats) -> bool:
    return bool((values < 0).mean() > _MOST_NEGATIVE)


def due_coverage(overall: float) -> float:
    """What each group should get: everyone's, or else a usual level that it is a little above.

    The table does not say which level was promised, and a group that has it is not short.
    """
    return next((each for each in _USUAL_LEVELS if 0 <= overall - each < _OVER_THE_LEVEL), overall)
