"""The noisy weighted totals of a survey, by each column's groups of values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tabtrust.aggregates.domain import Domain
from tabtrust.arrays import Codes, Floats, Ints, sums_by
from tabtrust.data.column import Column
from tabtrust.data.fields import SchemaField
from tabtrust.parsing.notation import Numbers
from tabtrust.privacy.sums import SumQuery
from tabtrust.privacy.views import EncodedView, RawView
from tabtrust.synthesis.one_way import OneWay
from tabtrust.synthesis.weights.posterior import Bands, CappedSums, Posterior, capped

# The constants were fitted on five public surveys, and the error is flat around each of them.
MAX_WEIGHT_BUDGET_SHARE = 0.21
"""Of the whole budget, for weights with the greatest spread. More even ones get less."""
_MIN_SPREAD, _MAX_SPREAD = 0.1, 1.5
"""Over the mean. The budget follows the weights' standard deviation between these."""
_TOTAL_SHARE = 0.25
"""Of the weights' budget, for their sum over all rows."""
_ROUNDS = (0.2, 0.3, 0.5)
"""The shares of a total's budget. Each round's caps are chosen from the sums before it."""
_COUNT_ERROR = 0.6
"""The error of a group's rows in the fitted model, over that of its column's own noisy counts."""
_ROWS_PER_RANGE_SIGMA, _MIN_RANGES, _MAX_RANGES = 20, 4, 20
"""Amounts are cut into ranges of equal rows, as many as the noise allows within these limits."""
_MAX_CODES, _MAX_GROUPS = 30, 100
"""A column of so few numbers may hold codes, which get a group each; and no column has more."""
_STEPS, _OCTAVES = 16_384, 24
"""A weight is rounded to one of so many steps, over so many halvings of the highest cap."""
_SCALE = 64.0
"""Terms are summed in fixed point, which would round away a weight far below its cap."""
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

    def names(self) -> list[str]:
        """Each group in words."""
        return self.column.group_names(self.groups)

    def encode(self, texts: pl.Series) -> Ints:
        """Each text's group."""
        return self.groups[self.column.encode(texts)]


@dataclass(frozen=True, eq=False)
class NoisyTotals:
    """Sums of capped weights by group, and the error of each group's number of rows.

    Without a column to go `by`, all rows are one group.
    """

    by: GroupedColumn | None
    count_sigmas: Floats
    seen: CappedSums

    def posterior(self, bands: Bands, counts: Floats) -> Posterior:
        """For groups of about `counts` rows. The `bands` are the best guess for all rows."""
        priors = (
            bands.priors_of_groups()
            if self.by
            else bands.prior_of_all(self.count_sigmas[0] / max(counts[0], 1))
        )
        return Posterior.of(bands, priors, counts, self.count_sigmas, self.seen)

    def to_json(self) -> dict[str, Any]:
        """Plain values for a model file."""
        by = self.by and {"column": self.by.column.to_json(), "groups": self.by.groups.tolist()}
        return {"by": by, "count_sigmas": self.count_sigmas.tolist(), "seen": _lists(self.seen)}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "NoisyTotals":
        """The inverse of `to_json`."""
        by, seen = None, CappedSums(**{key: _finite(own) for key, own in fields["seen"].items()})
        if given := fields["by"]:
            by = GroupedColumn(Column.from_json(given["column"]), np.array(given["groups"], int))
            if by.groups.shape != (by.column.size,) or by.groups.min() < 0:
                raise ValueError("not the groups of this column")
        sigmas = _finite(fields["count_sigmas"])
        shapes = {seen.caps.shape, seen.sums.shape, sigmas.shape + seen.sigmas.shape}
        if shapes != {(by.size if by else 1, len(seen.sigmas))}:
            raise ValueError("not the sums of these groups")
        if min(seen.caps.min(), seen.sigmas.min()) <= 0:
            raise ValueError("not caps and standard deviations")
        return cls(by, sigmas, seen)


@dataclass(frozen=True, eq=False)
class SurveyWeights:
    """The weight's `column`, its `bands`, and its `totals`, first that of all rows.

    It has neither if it turned out to hold no positive numbers.
    """

    column: Column
    bands: Bands | None = None
    totals: tuple[NoisyTotals, ...] = ()

    @property
    def cap(self) -> float:
        """The most that a row counted for in any sum."""
        return max((float(each.seen.caps.max()) for each in self.totals), default=0.0)

    def to_json(self) -> dict[str, Any]:
        """Plain values for a model file."""
        return {
            "column": self.column.to_json(),
            "bands": self.bands and _lists(self.bands),
            "totals": [each.to_json() for each in self.totals],
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any], names: Sequence[str]) -> "SurveyWeights":
        """The inverse of `to_json`, for a table with these `names`."""
        column = Column.from_json(fields["column"])
        totals = tuple(map(NoisyTotals.from_json, fields["totals"]))
        if not {column.name, *(each.by.name for each in totals if each.by)} <= {*names}:
            raise ValueError("not the weights of this table")
        if not totals:
            return cls(column)
        table = _finite([fields["bands"][key] for key in ("tops", "means", "shares")])
        sound = table.ndim == 2 and table.min() >= 0 and table[:, -1].all()
        if not sound or totals[0].by or not _holds_numbers(column):
            raise ValueError("not the bands and totals of a weight")
        return cls(column, Bands(*table), totals)


@dataclass(frozen=True)
class _Steps:
    """A weight on a logarithmic scale up to `top`. One that is missing or negative counts as 0."""

    column: Column
    top: float
    size = _STEPS + 1

    @property
    def name(self) -> str:
        return self.column.name

    def encode(self, texts: pl.Series) -> Ints:
        weights = np.nan_to_num(read_weights(self.column, texts)).clip(0, self.top)
        octaves = np.log2((weights / self.top).clip(min=2.0**-_OCTAVES))
        steps: Ints = np.rint(_STEPS * (1 + octaves / _OCTAVES)).astype(np.int64)
        return steps

    def decode(self, steps: Codes) -> Floats:
        weights: Floats = self.top * 2 ** (_OCTAVES * (steps / _STEPS - 1))
        return weights


def read_weights(column: Column, texts: pl.Series) -> Floats:
    """The number in each text, or NaN if it has none."""
    assert column.notation is not None
    missing = texts.is_in([*column.missing_words]).fill_null(True).to_numpy()
    return np.where(missing, np.nan, column.notation.parse(texts))


def measure_weights(
    view: RawView, field: SchemaField, one_ways: Sequence[OneWay], published: Sequence[str]
) -> SurveyWeights:
    """Sum the weights in a `field` over all rows, and by each `published` column."""
    own = next(each for each in one_ways if each.column.name == field.column.name)
    drawn = _drawn(own) if _holds_numbers(own.column) else np.zeros(1)
    if not drawn.any():
        return SurveyWeights(own.column)
    related = [
        each
        for each in one_ways
        if each is not own and each.column.name in published and np.count_nonzero(each.counts) > 1
    ]
    spread = float(np.clip(drawn.std() / drawn.mean(), _MIN_SPREAD, _MAX_SPREAD)) / _MAX_SPREAD
    rho = min(MAX_WEIGHT_BUDGET_SHARE * spread * view.budget.rho, 0.4 * view.budget.left)
    each_rho = (1 - _TOTAL_SHARE) * rho / max(len(related), 1)
    rows = own.counts.sum(keepdims=True)
    maximum = own.column.high[-1] if field.exclusive or field.closed else field.maximum
    bands = Bands.of(np.sort(drawn), rows[0], maximum or np.inf)
    columns = [_grouped(each, view.budget.sigma_for(each_rho)) for each in related]
    steps = _Steps(own.column, bands.tops[-1])
    sizes = [steps.size, *(each.size for each in columns)]
    encoded = view.encode([steps, *columns], Domain(sizes, [[np.arange(size)] for size in sizes]))
    errors = [
        _COUNT_ERROR * np.sqrt(sums_by(by.groups, each.sigmas**2))
        for by, each in zip(columns, related, strict=True)
    ]
    least = min(np.linalg.norm(each.sigmas[each.sigmas > 0]) or np.inf for each in one_ways)
    error = _COUNT_ERROR * np.minimum(least, rows)
    totals = _measure(encoded, steps, bands, [(None, rows, error)], _TOTAL_SHARE * rho)
    if columns:
        counts = [
            sums_by(by.groups, each.counts) for by, each in zip(columns, related, strict=True)
        ]
        groups = [*zip(columns, counts, errors, strict=True)]
        pooled = totals[0].posterior(bands, rows).pooled()
        totals += _measure(encoded, steps, pooled, groups, each_rho)
    return SurveyWeights(own.column, bands, tuple(totals))


def _measure(
    view: EncodedView,
    steps: _Steps,
    bands: Bands,
    columns: Sequence[tuple[GroupedColumn | None, Floats, Floats]],
    rho: float,
) -> list[NoisyTotals]:
    """The sums by each of the `columns`, given with its noisy counts and their errors, for `rho`.

    A row is in one group of a column, so each group can have its own cap, and noise to match.
    """
    totals = [NoisyTotals(by, errors, CappedSums.none(errors.size)) for by, _, errors in columns]
    for share in _ROUNDS:
        for at, (by, counts, _) in enumerate(columns):
            caps = totals[at].posterior(bands, counts).best_caps(view.budget.sigma_for(share * rho))
            terms = partial(_terms, steps, view.names.index(by.name) if by else None, caps)
            sums = view.sums(SumQuery([caps.size], [_SCALE], terms))
            noisy = sums.measure(0, range(caps.size), share * rho, "sum the weights")
            seen = totals[at].seen.then(caps, noisy.counts[0] / _SCALE, noisy.sigma / _SCALE)
            totals[at] = replace(totals[at], seen=seen)
    return totals


def _terms(
    steps: _Steps, place: int | None, caps: Floats, codes: Codes
) -> tuple[list[Ints], list[Floats]]:
    """Each row's group in the column at `place`, and its weight under that group's cap."""
    groups = np.zeros(codes.shape[1], np.int64) if place is None else codes[place].astype(np.int64)
    return [groups], [_SCALE * capped(steps.decode(codes[0]), caps[groups])]


def _lists(arrays: Bands | CappedSums) -> dict[str, Any]:
    return {key: each.tolist() for key, each in vars(arrays).items()}


def _finite(numbers: Any) -> Floats:
    return np.asarray_chkfinite(numbers, dtype=np.float64)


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
