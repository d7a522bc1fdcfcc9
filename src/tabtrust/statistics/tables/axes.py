"""The groups of a --by column, from what was declared or discovered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.binning import MISSING, range_name
from tabtrust.data.column import OTHER, Column
from tabtrust.data.column_numbers import as_numbers
from tabtrust.data.edges import MOSTLY, round_edges
from tabtrust.data.groups import MOST_NUMBERS
from tabtrust.parsing.forms import GAPS
from tabtrust.parsing.notation import Dates, Notation, Numbers, spelt
from tabtrust.privacy.count_estimate import UNSEEN, DomainOrigin, NoisyColumn
from tabtrust.statistics.tables.request import MAX_CELLS, GroupCuts, TableRequest

_MAX_CODE_STEPS = 100
"""Numbers that span more steps are amounts, even if most are 0, unless nearly all are common."""
_NEARLY_ALL = 0.98
_ROWS_PER_THRESHOLD = 4
"""So many times the rows that naming a value takes are ten sigmas of the vote on decimals."""
_ROWS_PER_RANGE_SIGMA = 5
"""A range holds at least so many times the noise of a count."""


@dataclass(frozen=True, eq=False)
class TableAxis:
    """Each bin of the `column` is in one of the `groups`, which have `names`.

    The groups "other" and "missing" come last. A bin whose group is `size` is in none, and about
    `strays` rows could be in those bins.
    """

    column: Column
    groups: Ints
    names: tuple[str, ...]
    is_declared: bool = False
    strays: float = 0.0

    @property
    def name(self) -> str:
        """That of the column."""
        return self.column.name

    @property
    def size(self) -> int:
        """The number of groups."""
        return len(self.names)

    def encode(self, texts: pl.Series) -> Ints:
        """Each text's group."""
        return self.groups[self.column.encode(texts)]

    def keeping(self, kept: Flags, strays: float) -> "TableAxis":
        """With only some groups. The others' rows are in none."""
        places = np.where(kept, kept.cumsum() - 1, kept.sum())
        names = tuple(name for name, stays in zip(self.names, kept, strict=True) if stays)
        return replace(self, groups=places[self.groups], names=names, strays=strays)

    def commonest(self, counts: Floats, most: int) -> "TableAxis":
        """With all but so many values in "other", by the `counts` of the column's bins."""
        sizes = sums_by(self.groups, counts, self.size)[:-2]
        kept = np.sort(np.argsort(-sizes, kind="stable")[:most])
        places = np.append(np.full(self.size - 1, most), most + 1)
        places[kept] = np.arange(most)
        names = (*(self.names[at] for at in kept), OTHER, MISSING)
        return replace(self, groups=places[self.groups], names=names)


def table_axes(
    request: TableRequest, found: Sequence[NoisyColumn], plain: Numbers, noise: float
) -> list[TableAxis]:
    """For the `grouping` columns. A column of no known type that is cut is read as `plain`.

    Ranges are wide enough for counts with this `noise`. Values join "other" until the tables fit.
    """
    axes = [_axis(each, request.cuts.get(each.column.name), plain, noise) for each in found]
    free = [
        at for at, each in enumerate(axes) if not (each.is_declared or each.name in request.cuts)
    ]
    while request.cells([each.size for each in axes]) > MAX_CELLS:
        at = max(free, key=lambda own: axes[own].size)
        counts = noisy_counts(found[at])
        counts = counts if axes[at].column is found[at].column else np.ones(axes[at].column.size)
        axes[at] = axes[at].commonest(counts, max((axes[at].size - 2) * 4 // 5, 1))
    return axes


def noisy_counts(found: NoisyColumn) -> Floats:
    """The rows in each bin, as far as discovery has counted them."""
    return np.where(found.estimate.sigmas < UNSEEN / 1e3, found.estimate.counts, 0).clip(min=0)


def is_surely_whole(found: NoisyColumn) -> bool:
    """Discovery also takes numbers for whole ones if they are too few to show their decimals."""
    notation, rows = found.column.notation, noisy_counts(found)[: found.column.ranges].sum()
    is_clear = rows >= _ROWS_PER_THRESHOLD * (found.threshold or 0)
    return isinstance(notation, Numbers) and notation.integer and bool(is_clear)


def _axis(found: NoisyColumn, cuts: GroupCuts | None, plain: Numbers, noise: float) -> TableAxis:
    column, is_declared = found.column, found.origin == DomainOrigin.DECLARED
    is_whole = is_surely_whole(found)
    if cuts is not None:
        notation = column.notation
        if notation is None or isinstance(notation, Dates) != cuts.dates:
            notation = Dates() if cuts.dates else plain
        bare = Column(column.name, missing_words=(*column.missing_words, *GAPS))
        return _in_ranges(bare, notation, cuts.starts, is_whole and not cuts.dates)
    if is_declared and column.boolean:
        truths = [label in column.true_labels for label in column.labels]
        names = ("false", "true", OTHER, MISSING)
        return TableAxis(column, np.array([*truths, 2, 3]), names, is_declared)
    counts = noisy_counts(found)[: column.ranges]
    if column.notation is not None and not (is_declared or _has_few_numbers(column, counts)):
        smallest = int(min(_ROWS_PER_RANGE_SIGMA * noise, counts.sum() / 4)) + 1
        starts = round_edges(*as_numbers(column, counts), smallest, most=0)
        return _in_ranges(column, column.notation, starts, is_whole)
    if column.ranges:
        # A number that has no bin of its own must not be counted under its neighbour's name.
        values = column.low[column.low == column.high]
        column = replace(column, low=values, high=values, listed=True, slopes=())
    return TableAxis(column, np.arange(column.size), tuple(column.bin_names()), is_declared)


def _has_few_numbers(column: Column, counts: Floats) -> bool:
    if not counts.any():
        return True
    assert column.notation is not None
    exact = column.low == column.high
    are_codes = column.high[-1] - column.low[0] <= _MAX_CODE_STEPS * column.notation.grid.step
    enough = (MOSTLY if are_codes else _NEARLY_ALL) * counts.sum()
    return bool(exact.sum() <= MOST_NUMBERS and counts[exact].sum() >= enough)


def _in_ranges(column: Column, notation: Notation, starts: Floats, is_whole: bool) -> TableAxis:
    """The outer ranges are open, so that every number is in one that is true of it."""
    low = np.append(-np.inf, starts * notation.per_day)
    column = replace(column, notation=notation, low=low, high=low, listed=False, slopes=())
    dates = isinstance(notation, Dates)
    ranges = (_range_name(*ends, dates, is_whole) for ends in pairwise([-np.inf, *starts, np.inf]))
    return TableAxis(column, np.arange(column.size), (*ranges, *column.labels, OTHER, MISSING))


def _range_name(start: float, stop: float, dates: bool, is_whole: bool) -> str:
    if is_whole and start % 1 == stop % 1 == 0:
        return " to ".join(spelt(end, False) for end in dict.fromkeys((start, stop - 1)))
    since, until = (spelt(end, dates) if np.isfinite(end) else "" for end in (start, stop))
    return range_name(since, until, dates)
