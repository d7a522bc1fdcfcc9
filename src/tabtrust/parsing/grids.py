"""The values that a column of numbers or dates can take: even steps, months or weekdays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats

SECONDS_A_DAY = 86_400
DAYS_A_MONTH = 146_097 / 4_800
"""The mean over the calendar's cycle of 400 years."""


@dataclass(frozen=True)
class Grid:
    """`offset` plus the multiples of `step`, or every float if the step is 0."""

    step: float
    offset: float = 0.0

    def at_or_above(self, values: Floats) -> Floats:
        """The nearest points that are not below `values`."""
        if not self.step:
            return values
        index = self.index(values)
        return self.point(index + (self.point(index) < values))

    def at_or_below(self, values: Floats) -> Floats:
        """The nearest points that are not above `values`."""
        return 0.0 - self.facing(-1).at_or_above(-values)

    def above(self, values: Floats) -> Floats:
        """The nearest points that are strictly above `values`."""
        beyond = np.nextafter(values, np.inf)
        return np.maximum(self.at_or_above(beyond), beyond)

    def below(self, values: Floats) -> Floats:
        """The nearest points that are strictly below `values`."""
        return 0.0 - self.facing(-1).above(-values)

    def holds(self, values: Floats) -> Flags:
        """Which of the values are points."""
        on: Flags = self.at_or_above(values) == values
        return on

    def index(self, values: Floats) -> Floats:
        """How many steps from the offset the nearest point lies."""
        with np.errstate(over="ignore"):
            return np.rint((values - self.offset) / self.step)

    def point(self, index: Floats) -> Floats:
        """Dividing by a power of ten gives the very float that reading its digits would."""
        scale = self._scale
        units: Floats = index * np.rint(self.step * scale) + np.rint(self.offset * scale)
        return units / scale + 0.0

    def facing(self, way: int) -> "Grid":
        """This grid if `way` is 1, and the grid of its points' negatives if it is -1."""
        return self if way > 0 else _Mirrored(self.step, original=self)

    def every(self, multiple: int, first: int) -> "Grid":
        """One point in so many, from the one at index `first`."""
        step = np.rint(self.step * self._scale) * multiple / self._scale
        return Grid(float(step), float(self.point(np.array([first]))[0]))

    @cached_property
    def decimals(self) -> int:
        """The most that any point has."""
        digits = (Decimal(f"{each:.15g}").as_tuple().exponent for each in (self.step, self.offset))
        return max(0, *(-int(each) for each in digits))

    @property
    def _scale(self) -> float:
        return float(10**self.decimals)


@dataclass(frozen=True)
class Months(Grid):
    """The start of one month in so many `months`, from the one `first` after January 1970.

    Each point is moved by `offset`, so a day less gives the ends of months. Values are in units of
    which `per_day` make a day, and `step` is only the mean gap.
    """

    months: int = 1
    first: int = 0
    per_day: int = 1

    @classmethod
    def of(cls, per_day: int, offset: float = 0.0, months: int = 1, first: int = 0) -> "Months":
        """With the step that follows from the rest."""
        return cls(DAYS_A_MONTH * months * per_day, offset, months, first % months, per_day)

    def index(self, values: Floats) -> Floats:
        """No month starts three days away from where even steps would put it."""
        months = (values - self.offset) / self.per_day / DAYS_A_MONTH
        return np.rint((months - self.first) / self.months)

    def point(self, index: Floats) -> Floats:
        """Years are counted from March, which puts the leap day last."""
        finite = np.isfinite(index)
        months = np.where(finite, index, 0) * self.months + self.first + 1970 * 12 - 2
        years = np.floor(months / 12)
        leap_days = np.floor(years / 4) - np.floor(years / 100) + np.floor(years / 400)
        days = 365 * years + leap_days + np.floor((153 * (months - 12 * years) + 2) / 5) - 719_468
        return np.where(finite, days * self.per_day + self.offset, index)

    def every(self, multiple: int, first: int) -> "Months":
        """One point in so many, from the one at index `first`."""
        start = self.first + first * self.months
        return Months.of(self.per_day, self.offset, self.months * multiple, start)


@dataclass(frozen=True)
class Weekdays(Grid):
    """Monday to Friday, each at the time `offset`. `step` is only the mean gap."""

    per_day: int = 1

    @classmethod
    def of(cls, per_day: int, offset: float = 0.0) -> "Weekdays":
        """With the step that follows from the rest."""
        return cls(7 / 5 * per_day, offset % per_day, per_day)

    def index(self, values: Floats) -> Floats:
        """Counted from the Monday three days before 1970."""
        days = (values - self.offset) / self.per_day + 3
        weeks = np.floor((np.where(np.isfinite(days), days, 0) + 1) / 7)
        index: Floats = 5 * weeks + np.rint(days - 7 * weeks).clip(0, 4)
        return np.where(np.isfinite(days), index, days)

    def point(self, index: Floats) -> Floats:
        """Every five points are followed by two days without any."""
        days: Floats = index + 2 * np.floor(index / 5) - 3
        return days * self.per_day + self.offset


@dataclass(frozen=True)
class _Mirrored(Grid):
    original: Grid = Grid(0.0)

    def index(self, values: Floats) -> Floats:
        return -self.original.index(-values)

    def point(self, index: Floats) -> Floats:
        return 0.0 - self.original.point(-index)

    def facing(self, way: int) -> Grid:
        return self if way > 0 else self.original


def grid_from(fields: Mapping[str, Any] | None) -> Grid | None:
    """The inverse of `dataclasses.asdict`."""
    if fields is None:
        return None
    grid = (Months if "months" in fields else Weekdays if "per_day" in fields else Grid)(**fields)
    if fields.get("per_day", 1) not in (1, SECONDS_A_DAY) or not 0 < fields.get("months", 1) < 1e5:
        raise ValueError("not a grid of dates")
    if isinstance(grid, Weekdays):
        grid = Weekdays.of(grid.per_day, grid.offset)
    elif isinstance(grid, Months):
        grid = Months.of(grid.per_day, grid.offset, int(grid.months), int(grid.first))
    if not (1e-12 <= grid.step < 2**53 and abs(grid.offset) < 2**53):
        raise ValueError("not a grid")
    return replace(grid, offset=float(grid.offset))
