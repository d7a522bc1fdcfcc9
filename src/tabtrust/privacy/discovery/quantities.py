"""The cells of a column of numbers or dates: spikes at its common values, ranges between."""

from dataclasses import replace

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.column import OTHER, Column
from tabtrust.data.fields import SchemaField
from tabtrust.parsing import forms
from tabtrust.parsing.forms import GAPS, CellKind
from tabtrust.parsing.notation import Notation, Numbers
from tabtrust.privacy.count_estimate import CountEstimate, DomainOrigin, NoisyColumn
from tabtrust.privacy.discovery import allocation as share
from tabtrust.privacy.discovery.flags import as_flags
from tabtrust.privacy.discovery.labels import laid_on
from tabtrust.privacy.discovery.profiler import ColumnProfiler
from tabtrust.privacy.discovery.ranges import find_ranges
from tabtrust.privacy.discovery.survey import Bounds

_MAX_SPIKES = 2_000
"""The most common values that keep a cell of their own. It bounds the cells of a column."""
_MAX_CODES, _LARGEST_CODE = 12, 99
"""An audited column of so few whole numbers, none above this, is taken to hold codes."""
_NEGLIGIBLE_SHARE, _NEGLIGIBLE_BESIDE_FLAG = 0.007, 0.025
"""Rows beside the common values are looked for if they could be this share of the column.

Beside 0 and 1 there are seldom any, so the share is larger.
"""


def declared_column(profiler: ColumnProfiler, field: SchemaField) -> NoisyColumn:
    """For a column whose type is known. Common values outside the bounds get no cell."""
    column, notation = field.column, field.column.notation
    assert notation is not None
    bounds = field.minimum, field.maximum
    values = _readings(profiler, column, notation)
    low, high = (
        side * np.inf if bound is None else bound
        for side, bound in zip((-1, 1), bounds, strict=True)
    )
    allowed = (values >= low) & (values <= high)
    if isinstance(notation, Numbers) and notation.integer:
        allowed &= (values == values.round()) & (np.abs(values) < 2**53)
    column = _with_spikes(profiler, column, np.where(allowed, values, np.nan))
    found = NoisyColumn(column, _first_counts(profiler, column), DomainOrigin.PARTLY_DECLARED)
    return _with_ranges(profiler, found, bounds)


def discovered_column(profiler: ColumnProfiler, column: Column, notation: Notation) -> NoisyColumn:
    """For a column whose cells voted for `notation`. Other common text is kept as labels."""
    column = replace(
        column,
        missing_words=(*column.missing_words, *GAPS),
        blank=forms.missing_word(profiler.poll) if profiler.has_missing_words else "",
    )
    values = _readings(profiler, column, notation)
    values[forms.kinds(profiler.values) == CellKind.CODE] = np.nan
    words = set(profiler.values.filter(np.isnan(values))) - {OTHER, *column.missing_words}
    notation = notation.holding(values) if isinstance(notation, Numbers) else notation
    column = _with_spikes(
        profiler,
        replace(column, notation=notation, labels=tuple(sorted(words))[:_MAX_SPIKES]),
        values,
    )
    found = NoisyColumn(column, _first_counts(profiler, column), DomainOrigin.DISCOVERED)
    if _is_whole(profiler, column) or _are_audited_codes(profiler, column):
        return found
    return _with_ranges(profiler, found, (None, None))


def is_identifier(profiler: ColumnProfiler, column: Column, estimate: CountEstimate) -> bool:
    """Whole numbers that repeat far less than chance would have."""
    notation = column.notation
    if profiler.common.values or not (isinstance(notation, Numbers) and notation.integer):
        return False
    counts = estimate.counts[: column.ranges].clip(min=0)
    room = (column.high - column.low) / notation.grid.step + 1
    by_chance = float((counts + room * np.expm1(-counts / room)).sum()) / profiler.one_in
    # Without noise this far below the repeats that chance gives, an amount could pass for an id.
    least = profiler.view.budget.rho_for(max(by_chance, 1) / 12)
    most = share.SPELLING_VOTE * profiler.column_budget.rho
    if room.sum() < counts.sum() / 2 or least > most:
        return False
    repeats = profiler.view.repeats(column.name, min(16 * least, most), profiler.one_in)
    return bool(repeats.counts[0] < by_chance / 5)


def _first_counts(profiler: ColumnProfiler, column: Column) -> CountEstimate:
    """Those of the common values, with all the unnamed ones as "other"."""
    estimate = laid_on(column, profiler.common)
    estimate.counts[column.missing] += profiler.unnamed_missing
    estimate.counts[column.other] += profiler.unnamed.counts[0] - profiler.unnamed_missing
    estimate.sigmas[column.other] = profiler.unnamed.sigmas[0]
    return estimate


def _is_whole(profiler: ColumnProfiler, column: Column) -> bool:
    """Whether the common values leave too few rows to be worth a histogram."""
    if profiler.has_unnamed or len(profiler.values) > _MAX_SPIKES or column.ranges == 1:
        return False
    unseen = profiler.unnamed.counts[0] + 2 * profiler.unnamed.sigmas[0]
    negligible = _NEGLIGIBLE_BESIDE_FLAG if column.low.tolist() == [0, 1] else _NEGLIGIBLE_SHARE
    return bool(not column.ranges or unseen < negligible * profiler.common.counts.sum())


def _are_audited_codes(profiler: ColumnProfiler, column: Column) -> bool:
    """Among ranges, a rare code could be counted with a neighbour, and change that group's rate."""
    codes = 2 <= column.ranges <= _MAX_CODES and np.isin(column.low, range(_LARGEST_CODE + 1)).all()
    nearly_all = profiler.common.counts.sum() > 19 * profiler.unnamed.counts[0]
    return bool(profiler.column_budget.audited and codes and nearly_all)


def _readings(profiler: ColumnProfiler, column: Column, notation: Notation) -> Floats:
    """The common values as numbers; NaN for those that are none, or that stand for missing."""
    missing = profiler.values.is_in(list(column.missing_words)).to_numpy()
    return np.where(missing, np.nan, notation.parse(profiler.values))


def _with_spikes(profiler: ColumnProfiler, column: Column, values: Floats) -> Column:
    by_count = values[np.argsort(-profiler.common.counts, kind="stable")]
    spikes = np.unique(by_count[~np.isnan(by_count)][:_MAX_SPIKES])
    return replace(column, low=spikes, high=spikes, listed=True)


def _with_ranges(profiler: ColumnProfiler, found: NoisyColumn, bounds: Bounds) -> NoisyColumn:
    column, estimate, budget = found.column, found.estimate, profiler.view.budget
    own, before = profiler.column_budget, budget.left
    most = own.for_histograms(column.name, budget)
    if _may_be_a_flag(profiler, column, bounds):
        column, estimate, has_strays = as_flags(profiler, column, estimate)
        if not has_strays:
            return replace(found, column=column, estimate=estimate)
        most = min(
            max(most - (before - budget.left), most / 2), own.affordable(column.name, budget)
        )
    rho = share.RANGE_HISTOGRAM * own.rho
    ranges = find_ranges(profiler.view, column, estimate, bounds, rho, most)
    return replace(found, column=ranges.column, estimate=ranges.estimate, cut_tail=ranges.cut_tail)


def _may_be_a_flag(profiler: ColumnProfiler, column: Column, bounds: Bounds) -> bool:
    """The other half of 0 and 1 would have been common if it held many rows."""
    notation, (low, high) = column.notation, bounds
    if column.low.tolist() not in ([0], [1]) or not isinstance(notation, Numbers):
        return False
    allowed = (low is None or low <= 0) and (high is None or high >= 1)
    few = profiler.unnamed.counts[0] - profiler.unnamed_missing < 2.5 * profiler.common.threshold
    return bool(allowed and few and not (profiler.has_unnamed and (notation.decimals or 0) > 0))
