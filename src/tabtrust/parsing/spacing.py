"""The grids that are coarser than a column's precision, and how a schema and a reader name them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.parsing.forms import month_calendars
from tabtrust.parsing.grids import SECONDS_A_DAY, Grid, Months, Weekdays
from tabtrust.parsing.notation import COMPACT_MONTH, Dates, Notation, Numbers, spelt

_MULTIPLES = (2, 3, 5, 7, 10, 25)
"""Taken again and again, these lead to 0.25, 12, 15, 500 and the other steps that forms use."""
_MIN_EXACT_VALUES = 20
"""So many days are all weekdays by chance in one column of 800, and other grids are rarer still."""
_DAYS_OF_A_MONTH = (0, 14, -1)
"""The first, the 15th and the last, in days from the first."""
_SECONDS = {
    "week": 7 * SECONDS_A_DAY,
    "day": SECONDS_A_DAY,
    "hour": 3_600,
    "minute": 60,
    "second": 1,
}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
DATE_STEPS = (*reversed(_SECONDS), "weekday", *reversed(_MONTHS))


@dataclass(frozen=True)
class Family:
    """The grids that each take one point in `multiple` of a `base`, and so share it out."""

    base: Grid
    multiple: int

    @cached_property
    def grids(self) -> list[Grid]:
        """In the order of their first points."""
        if self.multiple == 1:
            return [self.base]
        return [self.base.every(self.multiple, first) for first in range(self.multiple)]

    def fitting(self, values: Floats, strictly: bool = False) -> Flags:
        """Which grids hold the sorted `values`. One at an end may be a code, as -1 is."""
        own = members([self], values)[0] == np.arange(self.multiple)[:, None]
        fits: Flags = (
            own.all(axis=1) if strictly else own[:, 1:].all(axis=1) | own[:, :-1].all(axis=1)
        )
        return fits


def members(families: Sequence[Family], values: Floats) -> list[Ints]:
    """For each family, which of its grids holds each value; one past the last if none does."""
    indices = {}
    for base in {each.base for each in families}:
        index = base.index(values.clip(-(2**53), 2**53))
        on = (base.point(index) == values) & (np.abs(index) < 2**53)
        indices[base] = on, np.where(on, index, 0).astype(np.int64)
    return [
        np.where(indices[each.base][0], indices[each.base][1] % each.multiple, each.multiple)
        for each in families
    ]


def coarser(notation: Notation, grid: Grid) -> list[Family]:
    """The grids to try next for a column that is known to keep to `grid`."""
    if not isinstance(notation, Dates):
        return [Family(grid, multiple) for multiple in _MULTIPLES]
    day, families = notation.per_day, []
    if isinstance(grid, Months):
        families = [
            Family(grid, each // grid.months) for each in (3, 6, 12) if each % grid.months == 0
        ]
    elif grid.step < day:
        families = [Family(Grid(60.0 * minutes), 1) for minutes in (1, 5, 10, 15, 30, 60)]
        families.append(Family(Grid(1_800.0), 48))
    elif grid.step == day:
        families = [Family(Months.of(day, grid.offset + at * day), 1) for at in _DAYS_OF_A_MONTH]
        families += [Family(grid, 7), Family(Weekdays.of(day, grid.offset), 1)]
    elif isinstance(grid, Weekdays):
        families = [Family(Grid(float(day), grid.offset), 7)]
    return [each for each in families if each.base.step * each.multiple > grid.step]


def grids_of(notation: Notation, values: Floats) -> list[Grid]:
    """Ever coarser grids that each hold all of some distinct `values`, at least two of them."""
    grids = [notation.grid]
    while grids[-1].step and values.size > 1:
        fitting = [
            family.grids[at]
            for family in coarser(notation, grids[-1])
            for at in np.flatnonzero(family.fitting(values, strictly=True))
        ]
        if not fitting:
            break
        grids.append(max(fitting, key=lambda grid: grid.step))
    return grids[1:]


def exactly_spaced(notation: Notation, texts: pl.Series) -> Notation:
    """`notation` on the coarsest grid that holds all the distinct `texts`. This is not private."""
    if len(texts) < _MIN_EXACT_VALUES:
        return notation
    if notation == Numbers(0, integer=True) and not month_calendars(texts).any():
        return Dates(COMPACT_MONTH)
    # A schema cannot say in which zone to write midnights, and discovery can.
    if isinstance(notation, Dates) and notation.is_zoned:
        return notation
    values = np.unique(notation.parse(texts))
    values = values[~np.isnan(values)]
    grids = grids_of(notation, values) if notation.grid.holds(values).all() else []
    return replace(notation, spacing=grids[-1]) if grids else notation


def date_grid(dates: Dates, step: str, origin: float) -> Grid | None:
    """The grid through `origin` whose `step` is such as "week" or "15 minutes", if there is one."""
    parts = re.fullmatch(rf"(?:([1-9][0-9]{{0,2}}) )?({'|'.join(DATE_STEPS)})s?", step)
    if parts is None:
        return None
    count, unit, day = int(parts[1] or 1), parts[2], dates.per_day
    if unit == "weekday":
        return Weekdays.of(day, origin) if count == 1 and dates.has_days else None
    if unit in _SECONDS:
        length = count * _SECONDS[unit] * day / SECONDS_A_DAY
        fits = dates.has_days and length % dates.grid.step == 0
        return Grid(length, origin % length) if fits else None
    starts, moment = Months.of(day), np.array([origin])
    # No other day after the 28th is in every month, so those stand for the last.
    start = starts.at_or_below(moment)
    if origin - start[0] >= 28 * day or starts.above(moment)[0] - origin <= day:
        start, offset = starts.above(moment), origin % day - day
    else:
        offset = origin - float(start[0])
    return Months.of(day, offset, count * _MONTHS[unit], int(starts.index(start)[0]))


def declaration(notation: Notation) -> dict[str, Any]:
    """The keys with which a schema's field declares the notation's `spacing`."""
    if notation.spacing is None:
        return {}
    grid = notation.spacing
    origin = float(grid.at_or_above(np.zeros(1))[0])
    if isinstance(notation, Dates):
        day = spelt(origin / notation.per_day, date=True)
        return {"step": _length(notation)} | ({"origin": day} if origin else {})
    keys = {"step": grid.step} | ({"origin": origin} if origin else {})
    return {key: int(value) if value.is_integer() else value for key, value in keys.items()}


def in_words(notation: Notation | None) -> str:
    """Such as "steps of 500" or "every month, on the last day". Empty for a plain one."""
    if notation is None or notation.spacing is None:
        coarse = isinstance(notation, Numbers) and notation.grid.step > 1
        return f"steps of {spelt(notation.grid.step, date=False)}" if notation and coarse else ""
    grid, keys = notation.spacing, declaration(notation)
    if not isinstance(notation, Dates):
        through = f" from {spelt(keys['origin'], date=False)}" if "origin" in keys else ""
        return f"steps of {spelt(grid.step, date=False)}{through}"
    first = grid.at_or_above(np.zeros(1))
    words = [f"every {keys['step']}"]
    if isinstance(grid, Months) and notation.has_days:
        day = (grid.offset + 60 * notation.zone) // notation.per_day
        words.append("on the last day" if day < 0 else f"on day {day + 1:.0f}")
    elif grid.step == 7 * notation.per_day:
        words.append(notation.moments(first + 60 * notation.zone).dt.to_string("on %A")[0])
    if notation.clock and grid.step >= SECONDS_A_DAY:
        words.append(notation.moments(first + 60 * notation.zone).dt.to_string("at %H:%M")[0])
    return ", ".join(words)


def _length(dates: Dates) -> str:
    grid = dates.grid
    if isinstance(grid, Weekdays):
        return "weekday"
    if isinstance(grid, Months):
        length, units = grid.months, _MONTHS
    else:
        length, units = int(grid.step * SECONDS_A_DAY / dates.per_day), _SECONDS
    unit = next(unit for unit, size in units.items() if length % size == 0)
    return unit if length == units[unit] else f"{length // units[unit]} {unit}s"
