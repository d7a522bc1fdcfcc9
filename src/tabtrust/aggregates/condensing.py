"""A table of any length as few rows, from which the same figures follow.

Equal rows become one. If that leaves too many, rows are merged that differ only in their weight,
in their score within a range, or in a group's number within its band.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tabtrust.aggregates.distinct import MOST_DISTINCT, Distinct
from tabtrust.aggregates.suppression import SmallCellSuppression
from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data import labels as outcomes
from tabtrust.data.binning import BinnedColumn, Groups
from tabtrust.data.coding import Coded
from tabtrust.data.dataset import NO_ROWS
from tabtrust.data.groups import group_bins, with_missing
from tabtrust.data.labels import Weights
from tabtrust.data.people import head_count
from tabtrust.data.roles import Observations, Roles
from tabtrust.errors import InputError, verbatim
from tabtrust.io.sample import Sample
from tabtrust.io.source import Source
from tabtrust.kernels import in_threads
from tabtrust.parsing.forms import MISSING_WORDS
from tabtrust.parsing.notation import Numbers
from tabtrust.parsing.rows import Rows
from tabtrust.parts import Parts
from tabtrust.report.words import listed

_SCORE_RANGES = 2**12
"""The most ranges that scores are merged into, which keeps AUC within about 0.0005."""
_SAMPLED = 2**17
"""The rows from which those ranges are cut: 32 to a range."""
_MOST_NUMBERS = 2**10
"""A group column with more distinct numbers is merged into its bins while streaming."""
# Log loss is steep near 0 and 1, where quantiles can be far apart.
_NEAR_CERTAIN = 2.0 ** -np.arange(4, 52, 0.125)


@dataclass(frozen=True)
class NeededColumns:
    """The columns that a job reads, and what it must know of the score.

    No range of scores spans one of the `edges`. They may also have to be `fine` all over, or give
    the exact `median`.
    """

    roles: Roles
    cuts: Mapping[str, Sequence[Any]] | None
    edges: Sequence[float] = ()
    fine: bool = False
    median: bool = False


@dataclass(frozen=True, eq=False)
class Condensed(Observations):
    """If rows were merged, `scores` are means, and `spreads` their weighted squared deviations.

    The `prebinned` columns then hold the numbers of these bins. Fine scores have so many `ranges`.
    """

    spreads: Floats | None = None
    prebinned: Mapping[str, BinnedColumn] = field(default_factory=dict)
    ranges: int | None = None

    @classmethod
    def streamed(
        cls, source: Source, wanted: NeededColumns, positive: Any = None, leave_out: Any = None
    ) -> "Condensed":
        """From one pass over the table; or from two or three, if rows have to be merged."""
        parts = source.parts([*wanted.roles.groups, *wanted.roles.single.values()])
        distinct, sample = parts.fold(
            lambda rows: (Distinct.of(rows), Sample.of(_SAMPLED, rows)),
            lambda one, other: (one[0] + other[0], one[1] + other[1]),
        )
        if not sample.length:
            raise InputError(NO_ROWS)
        if distinct.frame is None:
            merged = _Merger.of(sample.rows, wanted).condensed(parts)
            return replace(merged, positive=positive, leave_out=leave_out)
        return cls.of(distinct.rows(), wanted.roles, positive, leave_out)

    @property
    def length(self) -> int:
        """The rows of the table itself."""
        return len(self.rows) if self.rows.repeats is None else int(self.rows.repeats.sum())

    def binned(self, cuts: Mapping[str, Sequence[Any]] | None) -> list[BinnedColumn]:
        """The columns of groups."""
        columns = in_threads(lambda name: Coded.of(name, [self.rows]), self.roles.groups)
        left = {name: each for name, each in (cuts or {}).items() if name not in self.prebinned}
        return [
            with_missing(
                self._numbered(each.column) if each.column.name in self.prebinned else each
            )
            for each in group_bins(columns, self.weights.people, left)
        ]

    def suppression(
        self, finest: Groups, counts: Floats, min_cell: int, among: Ints | None = None
    ) -> SmallCellSuppression:
        """For `counts` by outcome of the `finest` groups of all rows, or of those `among` them."""
        kept, cells = slice(None) if among is None else among, finest.rows[0]
        people = None
        if self.persons is not None:
            people = np.minimum(
                head_count(cells, len(finest), self.persons)[kept], counts.sum(axis=1)
            )
        whole = sums_by(cells, self.weights.people, len(finest))[kept]
        return SmallCellSuppression.of(counts, min_cell, people=people, whole=whole)

    def _numbered(self, column: Coded) -> BinnedColumn:
        binned = self.prebinned[column.name].over([column.numbers.astype(np.int32)[column.ids[0]]])
        return replace(binned, of_id=np.arange(len(binned.names)))


@dataclass(frozen=True, eq=False)
class _Merger:
    """What a sample settles for all parts alike: how numbers are written, and where they are cut.

    Scores are summed as distances from their `centre`, and weights in a `unit`.
    """

    wanted: NeededColumns
    notations: Mapping[str, Numbers]
    prebinned: Mapping[str, BinnedColumn]
    groups: int
    quantiles: Floats
    centre: float
    unit: float

    @classmethod
    def of(cls, sample: Rows, wanted: NeededColumns) -> "_Merger":
        roles = wanted.roles
        amounts = [name for name in (roles.score, roles.weight, roles.count) if name]
        coded = {name: Coded.of(name, [sample]) for name in {*amounts, *wanted.roles.groups}}
        notations = {
            name: notation
            for name in amounts
            if isinstance(notation := coded[name].notation, Numbers)
        }
        weights, scores = _amounts(sample, wanted.roles)
        binned = group_bins(
            [coded[name] for name in wanted.roles.groups], weights.people, wanted.cuts
        )
        prebinned = {
            each.column.name: each for each in binned if len(each.column.numbers) > _MOST_NUMBERS
        }
        groups = len(Groups.of(binned)) if binned else 1
        known = np.sort(scores[~np.isnan(scores)])
        quantiles = np.unique(known[:: len(known) // _SCORE_RANGES + 1])
        centre = float(known[len(known) // 2]) if len(known) else 0.0
        return cls(wanted, notations, prebinned, groups, quantiles, centre, weights.unit)

    def condensed(self, parts: Parts[Rows]) -> Condensed:
        roles, edges, exact = self.wanted.roles, [np.array(self.wanted.edges)], (0.0, 0.0)
        ranges = None
        if self.wanted.fine:
            # Many groups leave less room for ranges. Each may come with either label and decision.
            step = 1 + 8 * self.groups * len(self.quantiles) // MOST_DISTINCT
            ranges = _SCORE_RANGES // step
            edges += [self.quantiles[::step], _NEAR_CERTAIN, 1 - _NEAR_CERTAIN]
        if self.wanted.median:
            exact = self._around_median(parts)
            edges.append(np.array(exact))
        merged = parts.total(partial(self._merged, np.unique(np.concatenate(edges)), exact))
        if merged.frame is None:
            raise InputError(
                f"{verbatim(listed(self._keys))} make over {MOST_DISTINCT:,} combinations, "
                "which is the "
                "limit for a table of counts. Name fewer columns, or coarser ones."
            )
        rows, total, offset = merged.rows(), merged.figure("total"), merged.figure("offset")
        weights = Weights.read(rows, roles.count, None)
        if roles.weight is not None:
            weights = Weights(weights.people, total, merged.figure("squares"), True, self.unit)
        if roles.score is None:
            return Condensed(rows, roles, weights, None, prebinned=self.prebinned)
        shift = offset / np.where(total, total, 1)
        means = (self.centre + shift).clip(*map(merged.figure, ("least score", "greatest score")))
        if np.isnan(means).all():
            raise InputError(f"The score column {roles.score!r} is empty. Check the file.")
        spreads = (merged.figure("spread") - offset * shift).clip(min=0)
        return Condensed(
            rows, roles, weights, means, spreads=spreads, prebinned=self.prebinned, ranges=ranges
        )

    @property
    def _keys(self) -> list[str]:
        roles = self.wanted.roles
        others = (name for role, name in roles.single.items() if role not in ("score", "weight"))
        return list(dict.fromkeys([*self.wanted.roles.groups, *others]))

    def _around_median(self, parts: Parts[Rows]) -> tuple[float, float]:
        def weight_by_range(rows: Rows) -> Floats:
            weights, scores = self._amounts(rows)
            ranges = np.searchsorted(self.quantiles, scores, side="right")
            return sums_by(ranges, weights.total * ~np.isnan(scores), len(self.quantiles) + 1)

        below = parts.total(weight_by_range).cumsum()
        first, last = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-9, 1 + 1e-9]))
        ends = np.concatenate([[-np.inf], self.quantiles, [np.inf]])
        return ends[first], ends[last + 1]

    def _merged(self, edges: Floats, exact: tuple[float, float], rows: Rows) -> Distinct:
        weights, scores = self._amounts(rows)
        starts = np.append(-np.inf, edges)[np.searchsorted(edges, scores, side="right")]
        own = (scores >= exact[0]) & (scores < exact[1]) | np.isnan(scores)
        keys = {name: pl.Series(_bin_numbers(each, rows)) for name, each in self.prebinned.items()}
        spare = max(rows.names, key=len)
        keys[f"{spare} range"] = pl.Series(np.where(own, scores, starts))
        keys[f"{spare} counts"] = pl.Series(weights.total > 0)
        distances = np.nan_to_num(scores - self.centre)
        figures = {
            "total": weights.total,
            "squares": weights.squares,
            "offset": weights.total * distances,
            "spread": weights.total * distances**2,
            "least score": scores,
            "greatest score": scores,
        }
        return Distinct.of(rows.only(self._keys).beside(keys), figures)

    def _amounts(self, rows: Rows) -> tuple[Weights, Floats]:
        plain = {name: _as_numbers(rows, name, each) for name, each in self.notations.items()}
        weights, scores = _amounts(rows.beside(plain), self.wanted.roles)
        scale = weights.unit / self.unit
        return replace(
            weights, total=weights.total * scale, squares=weights.squares * scale**2
        ), scores


def _amounts(rows: Rows, roles: Roles) -> tuple[Weights, Floats]:
    """A part may have no rows, or no score."""
    if not len(rows):
        return Weights.of(np.zeros(0), None), np.zeros(0)
    weights = Weights.read(rows, roles.count, roles.weight)
    if roles.score is None:
        return weights, np.zeros(len(rows))
    return weights, outcomes.amounts(rows, roles.score, "score", empty=True)


def _as_numbers(rows: Rows, name: str, notation: Numbers) -> pl.Series:
    """A column with any other text stays as it is, so that reading it names that text."""
    if (cells := rows.frame[name]).dtype.is_numeric():
        return cells
    texts = rows.texts(name)
    numbers = notation.bare(texts).cast(pl.Float64, strict=False)
    return numbers if texts.filter(numbers.is_null()).is_in(MISSING_WORDS).all() else cells


def _bin_numbers(binned: BinnedColumn, rows: Rows) -> Ints:
    """A word that the sample lacked goes with the rest."""
    ids, numbers = binned.column.find(rows)
    of_words = np.append(binned.of_id, len(binned.names) - 2)[ids]
    return np.where(np.isnan(numbers), of_words, binned.binning.of_numbers(numbers))
