"""Time as a start and gaps, so that it only moves forward and keeps to its column's grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.column import Column
from tabtrust.data.rules import in_days
from tabtrust.parsing.grids import Grid

_DIGITS_OF_SPAN = 5
"""A time that is any float is counted in ticks of about this many digits below its span."""
_LEAST_RELATIVE_SPAN = 1e-8
"""Of the times themselves. A float could not tell finer ticks apart."""
ROOM_CELLS = 34
"""Room for a gap has a cell for each doubling of ticks up to a century of seconds, and for none."""


CYCLES = {"hour": 24, "weekday": 7}
_MAX_TRIES, _TRIES_WITHIN, _DAYS_A_TRY = 40, 20, 0.15
"""To hit an hour and a weekday that are in use. A gap that finds none is then made longer."""
_MAX_DELAY_DAYS, _MAX_DELAY_SHARE = 7, 0.05
"""By which a start may be put off for that, and the same as a share of all the times' span."""


def places_in_cycles(column: Column, times: Floats) -> tuple[Floats, Floats]:
    """The hour of the day and the day of the week."""
    days = in_days(column, times)
    return np.floor(24 * days + 1e-6) % 24, np.floor(days + 1e-8) % 7


def tick_grid(column: Column) -> Grid:
    """The times that a history may take."""
    assert column.notation is not None
    if column.notation.grid.step:
        return column.notation.grid
    ends = np.array([column.low[0], column.high[-1]])
    span = max(float(np.ptp(ends)), _LEAST_RELATIVE_SPAN * float(abs(ends).max()), 1e-6)
    return Grid(float(f"1e{max(int(np.log10(span)) - _DIGITS_OF_SPAN, -12)}"))


@dataclass(frozen=True, eq=False)
class Timeline:
    """The `time` column and that of the `gap` to the row before, in ticks, with their counts.

    A gap's "other" is for a row with no time, and its "missing" for a first row. The `hours`
    and the `weekdays` say how busy each is beside the busiest, and are empty if that is not known.
    """

    time: Column
    time_counts: Floats
    gap: Column
    gap_counts: Floats
    hours: Sequence[float] = ()
    weekdays: Sequence[float] = ()

    @cached_property
    def grid(self) -> Grid:
        """Its points are the ticks."""
        return tick_grid(self.time)

    @cached_property
    def spans(self) -> Floats:
        """The first and the last tick of each range of times that has rows."""
        kept = self.time_counts[: self.time.ranges] > 0
        kept |= not kept.any()
        ends = self.grid.at_or_above(self.time.low[kept]), self.time.high[kept]
        low, high = self.grid.index(ends[0]), self.grid.index(self.grid.at_or_below(ends[1]))
        return np.array([low, np.maximum(low, high)])

    def gap_quantile(self, share: float) -> float:
        """The least gap of the range in which that share of the gaps is reached."""
        counts = self.gap_counts[: self.gap.ranges].cumsum()
        return float(self.gap.low[np.searchsorted(counts, share * counts[-1], side="right")])

    def gap_cells(self, ticks: Floats, before: Floats, positions: Ints) -> Ints:
        """Those of real rows, given the ticks of the rows `before`."""
        cells = np.where(np.isnan(ticks), self.gap.other, self.gap.range_of(ticks - before))
        return np.where(positions == 0, self.gap.missing, cells)

    def room(self, before: Floats, last: Floats, left: Ints) -> Ints:
        """The cell of the mean gap that would end a history at its `last` tick.

        So many rows are `left` to draw, this one included.
        """
        doublings = np.log2(1 + 2 * (last - before).clip(min=0) / left).clip(max=ROOM_CELLS - 2)
        return np.where(np.isnan(doublings), ROOM_CELLS - 1, doublings).astype(np.int64)

    def longest_gaps(self, before: Floats, last: Floats, left: Ints) -> Floats:
        """They leave the later rows their least gaps, as far as any gap can."""
        least, spare = self.gap_quantile(0), last - before
        latest = self.earlier(last, left - 1, least)
        longest: Floats = np.maximum(latest - before, np.minimum(spare, least))
        return longest

    def earlier(self, ticks: Floats, gaps: Ints, gap: float) -> Floats:
        """So many `gaps` back, counting only ticks that have rows, and at most to the first."""
        low, high = self.spans
        starts = np.append(0, (high - low + 1).cumsum()[:-1])
        at = np.searchsorted(low[1:], ticks, side="right")
        ranks = (starts[at] + np.minimum(ticks, high[at]) - low[at] - gaps * gap).clip(min=0)
        at = np.searchsorted(starts[1:], ranks, side="right")
        found: Floats = low[at] + ranks - starts[at]
        return found

    def after(
        self, before: Floats, cells: Ints, longest: Floats, rng: np.random.Generator
    ) -> Floats:
        """The ticks that follow by a gap in these `cells`. NaN for a cell that is no range."""
        low, high = (np.append(ends, [np.nan] * 2)[cells] for ends in (self.gap.low, self.gap.high))
        widths = np.minimum(high, np.maximum(longest, low)) - low + 1
        return self.snapped(self._within(before + low, widths, rng))

    def at_usual_times(self, ticks: Floats, rng: np.random.Generator) -> Floats:
        """Those starts, each put off a little to keep to the hours and the weekdays."""
        if not (self.hours or self.weekdays):
            return ticks
        width = min(_MAX_DELAY_DAYS * self._day, _MAX_DELAY_SHARE * np.ptp(self.spans))
        return self._within(ticks, np.full(ticks.size, width), rng)

    @property
    def _day(self) -> float:
        return float(1 / in_days(self.time, np.array(self.grid.step)))

    def _within(self, low: Floats, widths: Floats, rng: np.random.Generator) -> Floats:
        """One of so many ticks from each `low` on, by rejection."""
        ticks = low + np.floor(rng.random(low.size) * widths)
        rows = np.flatnonzero((widths > 1) & ~np.isnan(ticks))
        for turn in range(_MAX_TRIES if self.hours or self.weekdays else 0):
            chances = np.ones(rows.size)
            places = places_in_cycles(self.time, self.grid.point(ticks[rows]))
            for own, at in zip((self.hours, self.weekdays), places, strict=True):
                chances *= np.take(own, at.astype(np.int64)) if own else 1
            if not (rows := rows[rng.random(rows.size) > chances]).size:
                break
            reach = np.maximum(widths[rows], (turn - _TRIES_WITHIN) * _DAYS_A_TRY * self._day)
            ticks[rows] = low[rows] + np.floor(rng.random(rows.size) * reach)
        return ticks

    def snapped(self, ticks: Floats) -> Floats:
        """A time that no real row has, such as a year with no survey, moves on to the next."""
        low, high = self.spans
        at = np.searchsorted(high[:-1], ticks)
        snapped: Floats = ticks.clip(low[at], high[at])
        return snapped
