"""The noisy weighted totals of a survey, by each column's groups of values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tabtrust.aggregates.domain import Domain
from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.data.column import Column
from tabtrust.parsing.notation import Numbers
from tabtrust.privacy.sums import SumQuery
from tabtrust.privacy.views import EncodedView, RawView
from tabtrust.synthesis.one_way import OneWay

# The constants were fitted on three public surveys, and the error is flat around each of them.
MAX_WEIGHT_BUDGET_SHARE = 0.14
"""Of the whole budget, for weights whose spread equals their mean. More even ones get less."""
_MIN_SPREAD = 0.1
"""Over the mean. Weights that seem more even than this are measured as if they were not."""
_TOTAL_SHARE = 0.25
"""Of the weights' budget, for their sum over all rows."""
_CAPPED_ROWS_PER_SIGMA, _MAX_CAPPED_SHARE = 4, 0.1
"""The cap lies below so many rows' weights. A higher cap adds noise, and a lower one bias."""
_ROWS_PER_RANGE_SIGMA, _MIN_RANGES, _MAX_RANGES = 20, 4, 20
"""Amounts are cut into ranges of equal rows, as many as the noise allows within these limits."""
_MAX_CODES, _MAX_GROUPS = 30, 100
"""A column of so few numbers may hold codes, which get a group each; and no column has more."""
_STEPS = 4_096
"""A weight is rounded to so many steps of the cap."""
_DRAWN_WEIGHTS = 20_000
"""The weights that are drawn from their noisy histogram, to read off its quantiles."""


@dataclass(frozen=True, eq=False)
class GroupedColumn:
    """A column, with the group of each of its cells."""

    column: Column
    groups: Ints

    @property
    def name(self) -> str:
        """That of the column."""
        return self.column.name

    @property
    def size(self) -> int:
        """The number of groups."""
        return int(self.groups.max()) + 1

    def encode(self, texts: pl.Series) -> Ints:
        """Each text's group."""
        return self.groups[self.column.encode(texts)]


@dataclass(frozen=True, eq=False)
class NoisyTotals:
    """By group, the sums of each row's weight less the `centre`, with noise `sigma`.

    Taking the centre off lowers the noise. Without a column to go `by`, all rows are one group.
    """

    by: GroupedColumn | None
    centre: float
    sums: Floats
    sigma: float

    def to_json(self) -> dict[str, Any]:
        """Plain values for a model file."""
        by = self.by and {"column": self.by.column.to_json(), "groups": self.by.groups.tolist()}
        return {"by": by, "centre": self.centre, "sums": self.sums.tolist(), "sigma": self.sigma}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "NoisyTotals":
        """The inverse of `to_json`."""
        by, sums = None, np.array(fields["sums"], dtype=np.float64)
        if given := fields["by"]:
            by = GroupedColumn(Column.from_json(given["column"]), np.array(given["groups"], int))
            if by.groups.shape != (by.column.size,) or by.groups.min() < 0:
                raise ValueError("not the groups of this column")
        if sums.shape != (by.size if by else 1,) or not np.isfinite(sums).all():
            raise ValueError("not the sums of these groups")
        if not all(0 < fields[key] < np.inf for key in ("centre", "sigma")):
            raise ValueError("not a centre and a standard deviation")
        return cls(by, fields["centre"], sums, fields["sigma"])


@dataclass(frozen=True, eq=False)
class SurveyWeights:
    """The weight's `column`, and its `totals`: none if it turned out to hold no positive numbers.

    In them a weight counts for at most `cap`.
    """

    column: Column
    cap: float = 0.0
    totals: tuple[NoisyTotals, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Plain values for a model file."""
        totals = [each.to_json() for each in self.totals]
        return vars(self) | {"column": self.column.to_json(), "totals": totals}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any], names: Sequence[str]) -> "SurveyWeights":
        """The inverse of `to_json`, for a table with these `names`."""
        totals = tuple(map(NoisyTotals.from_json, fields["totals"]))
        found = cls(Column.from_json(fields["column"]), fields["cap"], totals)
        named = {found.column.name, *(each.by.name for each in totals if each.by)}
        usable = _holds_numbers(found.column) and 0 < found.cap < np.inf
        if not named <= {*names} or (totals and not usable):
            raise ValueError("not the weights of this table")
        return found


@dataclass(frozen=True)
class _Steps:
    """A weight in steps of the `cap`. One that is missing or negative counts for nothing."""

    column: Column
    cap: float
    size = _STEPS + 1

    @property
    def name(self) -> str:
        return self.column.name

    def encode(self, texts: pl.Series) -> Ints:
        capped = np.nan_to_num(read_weights(self.column, texts)).clip(0, self.cap)
        steps: Ints = np.rint(capped / self.cap * _STEPS).astype(np.int64)
        return steps


def read_weights(column: Column, texts: pl.Series) -> Floats:
    """The number in each text, or NaN if it has none."""
    assert column.notation is not None
    missing = texts.is_in([*column.missing_words]).fill_null(True).to_numpy()
    return np.where(missing, np.nan, column.notation.parse(texts))


def measure_weights(
    view: RawView, name: str, one_ways: Sequence[OneWay], published: Sequence[str]
) -> SurveyWeights:
    """Sum the weights in the column `name` over all rows, and by each `published` column."""
    own = next(each for each in one_ways if each.column.name == name)
    drawn = _drawn(own) if _holds_numbers(own.column) else np.zeros(1)
    if not drawn.any():
        return SurveyWeights(own.column)
    related = [
        each
        for each in one_ways
        if each is not own and each.column.name in published and np.count_nonzero(each.counts) > 1
    ]
    spread = float(np.clip(drawn.std() / drawn.mean(), _MIN_SPREAD, 1))
    rho = min(MAX_WEIGHT_BUDGET_SHARE * spread * view.budget.rho, 0.4 * view.budget.left)
    rhos = [_TOTAL_SHARE * rho, *((1 - _TOTAL_SHARE) * rho / len(related) for _ in related)]
    sigma = view.budget.sigma_for(rhos[-1])
    capped = min(_CAPPED_ROWS_PER_SIGMA * sigma / own.counts.sum(), _MAX_CAPPED_SHARE)
    cap = float(np.quantile(drawn[drawn > 0], 1 - capped))
    steps, columns = _Steps(own.column, cap), [_grouped(each, sigma) for each in related]
    sizes = [steps.size, *(each.size for each in columns)]
    encoded = view.encode([steps, *columns], Domain(sizes, [[np.arange(size)] for size in sizes]))
    # Any error in a count comes back times the centre. That of all rows is known best, so their
    # total takes the centre that has least noise.
    totals = _measure(encoded, [None], cap, cap / 2, rhos[0])
    if columns:
        totals += _measure(encoded, columns, cap, min(float(drawn.mean()), cap / 2), rhos[-1])
    return SurveyWeights(own.column, cap, tuple(totals))


def _measure(
    view: EncodedView,
    columns: Sequence[GroupedColumn | None],
    cap: float,
    centre: float,
    rho: float,
) -> list[NoisyTotals]:
    """The totals by each of the `columns`, each for `rho`. The `centre` is at most half the cap."""
    sizes, bound = [each.size if each else 1 for each in columns], cap - centre
    places = [view.names.index(each.name) if each else None for each in columns]
    sums = view.sums(SumQuery(sizes, [1.0], partial(_terms, places, centre / cap)))
    answers = [
        sums.measure(at, range(size), rho, "sum the weights") for at, size in enumerate(sizes)
    ]
    return [
        NoisyTotals(by, centre, noisy.counts[0] * bound, noisy.sigma * bound)
        for by, noisy in zip(columns, answers, strict=True)
    ]


def _terms(
    places: Sequence[int | None], centre: float, codes: Codes
) -> tuple[list[Ints], list[Floats]]:
    """Each row's groups, and its weight less the `centre`, scaled to lie within 1 of zero."""
    everyone = np.zeros(codes.shape[1], dtype=np.int64)
    cells = [everyone if at is None else codes[at].astype(np.int64) for at in places]
    return cells, [(codes[0] / _STEPS - centre) / (1 - centre)]


def _holds_numbers(column: Column) -> bool:
    return isinstance(column.notation, Numbers) and column.ranges > 0


def _drawn(weight: OneWay) -> Floats:
    shares = (np.arange(_DRAWN_WEIGHTS) + 0.5) / _DRAWN_WEIGHTS
    cells = np.searchsorted(weight.counts.cumsum() / weight.counts.sum(), shares)
    drawn: Floats = np.nan_to_num(weight.column.draw(cells, np.random.default_rng(0))).clip(min=0)
    return drawn


def _grouped(one_way: OneWay, sigma: float) -> GroupedColumn:
    """Amounts go into ranges. Other values stand alone, but for the rarest, which are pooled."""
    column, counts = one_way.column, one_way.counts
    commonest = np.argsort(-counts, kind="stable")[:_MAX_GROUPS]
    groups = np.full(column.size, -1)
    groups[commonest] = np.where(counts[commonest] > 0, _MAX_RANGES + commonest, -1)
    amounts = counts[: column.ranges]
    if amounts.any() and (column.ranges > _MAX_CODES or (column.low < column.high).any()):
        ranges = int(
            np.clip(amounts.sum() / sigma / _ROWS_PER_RANGE_SIGMA, _MIN_RANGES, _MAX_RANGES)
        )
        middles = (amounts.cumsum() - amounts / 2) / amounts.sum()
        groups[: column.ranges] = (middles * ranges).clip(max=ranges - 1)
    return GroupedColumn(column, np.unique(groups, return_inverse=True)[1])
