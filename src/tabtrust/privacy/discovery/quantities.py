"""The cells of a column of numbers or dates: spikes at its common values, ranges between."""

from dataclasses import replace

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.column import OTHER, Column
from tabtrust.data.fields import SchemaField
from tabtrust.parsing import forms
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.forms import GAPS, CellKind
from tabtrust.parsing.notation import Grid, Notation, Numbers
from tabtrust.privacy.count_estimate import CountEstimate, DomainOrigin, NoisyColumn
from tabtrust.privacy.discovery import allocation as share
from tabtrust.privacy.discovery.labels import laid_on
from tabtrust.privacy.discovery.profiler import ColumnProfiler
from tabtrust.privacy.discovery.ranges import Bounds, find_ranges
from tabtrust.privacy.discovery.tails import with_tails

_MAX_SPIKES = 2_000
"""The most common values that keep a cell of their own. It bounds the cells of a column."""
_MAX_CODES, _LARGEST_CODE = 12, 99
"""An audited column of so few whole numbers, none above this, is taken to hold codes."""
_FLAG_Z_THRESHOLD = 3.0
"""Sigmas that show the rare half of 0 and 1 to exist. Noise gives that once in 740 columns."""


def declared_column(
    profiler: ColumnProfiler, field: SchemaField, known: Conventions
) -> NoisyColumn:
    """For a column whose type is known."""
    return NoisyColumn(*declared_cells(profiler, field, known), DomainOrigin.PARTLY_DECLARED)


def discovered_column(profiler: ColumnProfiler, column: Column, notation: Notation) -> NoisyColumn:
    """For a column whose cells voted for `notation`."""
    return NoisyColumn(*discovered_cells(profiler, column, notation), DomainOrigin.DISCOVERED)


def declared_cells(
    profiler: ColumnProfiler, field: SchemaField, known: Conventions
) -> tuple[Column, CountEstimate]:
    """For a column whose type is known. Common values outside the bounds get no cell."""
    column, notation = field.column, field.column.notation
    assert notation is not None
    bounds = field.minimum, field.maximum
    if isinstance(notation, forms.AnyDates):
        notation = notation.settled(profiler.poll, known)
    elif isinstance(notation, Numbers) and notation.decimals is None:
        notation = forms.precision(profiler.poll, notation)
        bounds = _on_grid(notation.grid, bounds) if field.exclusive else bounds
    values = _readings(profiler, column, notation)
    low, high = (
        side * np.inf if bound is None else bound
        for side, bound in zip((-1, 1), bounds, strict=True)
    )
    allowed = (values >= low) & (values <= high)
    if isinstance(notation, Numbers) and notation.integer:
        allowed &= (values == values.round()) & (np.abs(values) < 2**53)
    column = _with_spikes(
        profiler, replace(column, notation=notation), np.where(allowed, values, np.nan)
    )
    return _with_ranges(profiler, column, laid_on(column, profiler.common), bounds)


def discovered_cells(
    profiler: ColumnProfiler, column: Column, notation: Notation
) -> tuple[Column, CountEstimate]:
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
    estimate = laid_on(column, profiler.common)
    estimate.counts[column.missing] += profiler.unnamed_missing
    if profiler.column_budget.audited and (flags := _as_flags(profiler, column, estimate)):
        return flags
    if not profiler.has_unnamed and values.size <= _MAX_SPIKES:
        estimate.sigmas[column.other] = profiler.unnamed.sigmas[0]
        return column, estimate
    if _are_audited_codes(profiler, column):
        estimate.counts[column.other] = profiler.unnamed.counts[0] - profiler.unnamed_missing
        estimate.sigmas[column.other] = profiler.unnamed.sigmas[0]
        return column, estimate
    return _with_ranges(profiler, column, estimate, (None, None))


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


def _as_flags(
    profiler: ColumnProfiler, column: Column, estimate: CountEstimate
) -> tuple[Column, CountEstimate] | None:
    """If only 0 or only 1 is common, count the other: that takes half the rows of a search."""
    if column.low.tolist() not in ([0], [1]):
        return None
    both = replace(column, low=np.arange(2.0), high=np.arange(2.0))
    rho = profiler.column_budget.search(share.RANGE_HISTOGRAM, profiler.view.budget)
    noisy = CountEstimate.of(profiler.view.histogram(both, rho, "find the ranges"))
    rare, stray = (noisy.counts / noisy.sigmas)[[1 - int(column.low[0]), both.other]]
    if rare < _FLAG_Z_THRESHOLD or stray > _FLAG_Z_THRESHOLD:
        return None
    cells = np.append(int(column.low[0]), np.arange(2, both.size))
    return both, noisy.given(estimate.placed(cells, both.size))


def _are_audited_codes(profiler: ColumnProfiler, column: Column) -> bool:
    """Among ranges, a rare code could be counted with a neighbour, and change that group's rate."""
    codes = 2 <= column.ranges <= _MAX_CODES and np.isin(column.low, range(_LARGEST_CODE + 1)).all()
    nearly_all = profiler.common.counts.sum() > 19 * profiler.unnamed.counts[0]
    return bool(profiler.column_budget.audited and codes and nearly_all)


def _on_grid(grid: Grid, bounds: Bounds) -> Bounds:
    """Above 0 is 0.01 among cents. Bounds with no point between them stay as they are."""
    low, high = (
        None if bound is None else side * float(grid.at_or_above(np.array([side * bound]))[0]) + 0.0
        for side, bound in zip((1, -1), bounds, strict=True)
    )
    return bounds if low is not None and high is not None and low > high else (low, high)


def _readings(profiler: ColumnProfiler, column: Column, notation: Notation) -> Floats:
    """The common values as numbers; NaN for those that are none, or that stand for missing."""
    missing = profiler.values.is_in(list(column.missing_words)).to_numpy()
    return np.where(missing, np.nan, notation.parse(profiler.values))


def _with_spikes(profiler: ColumnProfiler, column: Column, values: Floats) -> Column:
    by_count = values[np.argsort(-profiler.common.counts, kind="stable")]
    spikes = np.unique(by_count[~np.isnan(by_count)][:_MAX_SPIKES])
    return replace(column, low=spikes, high=spikes, listed=True)


def _with_ranges(
    profiler: ColumnProfiler, column: Column, estimate: CountEstimate, bounds: Bounds
) -> tuple[Column, CountEstimate]:
    rho = share.RANGE_HISTOGRAM * profiler.column_budget.rho
    column, estimate = find_ranges(profiler.view, column, estimate, bounds, rho)
    return with_tails(profiler.view, column, estimate, bounds, rho)
