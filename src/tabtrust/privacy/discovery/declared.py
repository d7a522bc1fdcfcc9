"""Settling what a schema leaves unsaid about how a column's numbers or dates are written."""

from dataclasses import replace

import numpy as np

from tabtrust.data.fields import SchemaField
from tabtrust.parsing import forms
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.grids import Grid
from tabtrust.parsing.notation import COMPACT_MONTH, Dates, Notation, Numbers
from tabtrust.privacy.discovery.profiler import ColumnProfiler
from tabtrust.privacy.discovery.spacing import with_spacing

_FIRST_MONTH, _LAST_MONTH = 100_001, 999_912


def settled(
    profiler: ColumnProfiler, field: SchemaField, known: Conventions, keeps_type: bool
) -> SchemaField:
    """The field with its calendar, precision and grid, and with its bounds on that grid.

    Whole numbers such as 202403 are read as months, unless the column `keeps_type`.
    """
    notation = field.column.notation
    assert notation is not None
    if isinstance(notation, forms.AnyDates):
        notation = notation.settled(profiler.poll, known)
    elif isinstance(notation, Numbers) and notation.decimals is None:
        notation = forms.precision(profiler.poll, notation)
        field = _bounded_on(notation.grid, field) if field.exclusive else field
    elif not keeps_type and _admits_months(field) and _are_months(profiler):
        notation, field = Dates(COMPACT_MONTH), _bounded_by_months(field)
    spaced = with_spacing(profiler, notation)
    if spaced.spacing and _bounds_hold_common_values(profiler, spaced, field):
        field = _bounded_on(spaced.grid, field)
    return replace(field, column=replace(field.column, notation=spaced))


def _bounded_on(grid: Grid, field: SchemaField) -> SchemaField:
    """Above 0 is 0.01 among cents. Bounds with no point between them stay as they are."""
    low, high = (
        None if bound is None else float(inward(np.array([bound]))[0])
        for inward, bound in ((grid.at_or_above, field.minimum), (grid.at_or_below, field.maximum))
    )
    crossed = low is not None and high is not None and low > high
    return field if crossed else replace(field, minimum=low, maximum=high)


def _bounds_hold_common_values(
    profiler: ColumnProfiler, notation: Notation, field: SchemaField
) -> bool:
    """Whether moving the bounds onto the grid would spare them, as it would not a cap of 99999."""
    values = notation.parse(profiler.valued)
    before, after = (
        (values >= (-np.inf if each.minimum is None else each.minimum))
        & (values <= (np.inf if each.maximum is None else each.maximum))
        for each in (field, _bounded_on(notation.grid, field))
    )
    return bool((before == after).all())


def _admits_months(field: SchemaField) -> bool:
    """Whether it is one of whole numbers whose bounds have a year of months between them."""
    low = max(_FIRST_MONTH if field.minimum is None else field.minimum, 190_001)
    high = min(_LAST_MONTH if field.maximum is None else field.maximum, 209_912)
    return field.column.notation == Numbers(0, integer=True) and high - low >= 100


def _are_months(profiler: ColumnProfiler) -> bool:
    """A common value that is no month, such as 0, would have no cell among declared dates."""
    months = Dates(COMPACT_MONTH)
    return not np.isnan(months.parse(profiler.valued)).any() and profiler.months() == months


def _bounded_by_months(field: SchemaField) -> SchemaField:
    def day(bound: float | None, least: int) -> float | None:
        if bound is None or not _FIRST_MONTH <= bound <= _LAST_MONTH:
            return None
        year, month = divmod(bound, 100)
        index = 12 * (year - 1970) + np.clip([month], least, least + 12) - 1
        return float(Dates(COMPACT_MONTH).grid.point(index)[0])

    return replace(field, minimum=day(field.minimum, 1), maximum=day(field.maximum, 0))
