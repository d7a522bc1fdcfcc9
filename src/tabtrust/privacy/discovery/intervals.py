"""Cutting the number line into intervals at round numbers, and counting a column in them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.column import Column
from tabtrust.parsing.notation import Dates, Notation

_MAX_PIECES = 32
"""The most parts that one interval is cut into from one histogram to the next."""
_LARGEST_MAGNITUDE = 1e100
_WIDE_RATIO, _VAST_RATIO = 6, 1e25
"""An interval whose ends differ by these factors is cut in even ratios, or by magnitude."""


@dataclass(frozen=True, eq=False)
class Partition:
    """Interval i runs from `edges[i]` to just below the next edge, and leaves out the `points`.

    Its codes are the intervals, then the points, then the cells of `column` that are no numbers.
    A number outside the edges counts as the nearest one inside.
    """

    column: Column
    edges: Floats
    points: Floats
    codes: Ints
    """The code for each cell of `column`, whose ranges are the points and the runs between them."""

    @classmethod
    def of(cls, column: Column, edges: Floats, points: Floats) -> "Partition":
        """With the name, notation and labels of `column`. The edges and points must be sorted."""
        assert column.notation is not None
        grid = column.notation.grid
        low = np.concatenate([edges, grid.above(points)])
        low = np.union1d(low[low < edges[-1]], points)
        is_point = np.isin(low, points)
        high = np.where(is_point, low, np.maximum(low, grid.below(np.append(low, edges[-1])[1:])))
        inside = (np.searchsorted(edges, low, side="right") - 1).clip(0, edges.size - 2)
        codes = np.where(is_point, edges.size - 1 + np.searchsorted(points, low), inside)
        rest = edges.size - 1 + points.size + np.arange(column.size - column.ranges)
        cut = replace(column, low=low, high=high, listed=False)
        return cls(cut, edges, points, np.append(codes, rest))

    @property
    def name(self) -> str:
        """The column's."""
        return self.column.name

    @property
    def size(self) -> int:
        """The number of codes."""
        return int(self.codes[-1]) + 1

    @property
    def count(self) -> int:
        """The number of intervals."""
        return self.edges.size - 1

    @cached_property
    def has_room(self) -> Flags:
        """Whether each interval has any value that is not one of the points."""
        return np.bincount(self.codes)[: self.count] > 0

    def encode(self, texts: pl.Series) -> Ints:
        """Each text's code, from that text alone."""
        return self.codes[self.column.encode(texts)]


def magnitudes(notation: Notation) -> Floats:
    """Edges that depend on no data: decades of years, or 1, 2, 5, 10, ... of either sign."""
    if isinstance(notation, Dates):
        years = [1700, 1800, *range(1900, 2101, 10), 2200]
        days = (np.array(years) - 1970).astype("datetime64[Y]").astype("datetime64[D]")
        cuts = days.astype(np.float64) * notation.per_day
    else:
        # Unusual sizes get wider intervals, since each interval is a chance for noise to mislead.
        powers = [*range(-100, -20, 20), *range(-20, 20), *range(20, 101, 20)]
        digits = {power: (1, 2, 5) if -4 <= power < 10 else (1,) for power in powers}
        sizes = np.array([float(f"{digit}e{power}") for power in powers for digit in digits[power]])
        cuts = np.concatenate([-sizes, [0.0], sizes])
    return np.unique(notation.grid.at_or_above(cuts))


def split(notation: Notation, start: float, stop: float, pieces: float) -> Floats:
    """Round edges that cut an interval into about so many pieces."""
    near, far = sorted((abs(start), abs(stop)))
    if not isinstance(notation, Dates):
        from_zero = near <= max(notation.grid.step, 1e-300) or (start < 0) != (stop < 0)
        if far > (_LARGEST_MAGNITUDE if from_zero else _VAST_RATIO * near):
            return _between(magnitudes(notation), start, stop)
        if far > _WIDE_RATIO * near and not from_zero:
            cuts = np.geomspace(start, stop, min(math.ceil(pieces), _MAX_PIECES) + 1)
            return _between(
                rounded(notation, cuts[1:-1], np.abs(np.diff(cuts))[1:] / 3), start, stop
            )
    if stop - start <= 1e-14 * far + 1e-110:
        return np.zeros(0)
    step = _round_width(notation, (stop - start) / min(pieces, _MAX_PIECES))
    if step < 2 * notation.grid.step:
        # Half a step, so that no value is passed over where the steps are uneven, as months are.
        step = notation.grid.step / 2
    cuts = _tidy(np.arange(start // step, stop // step + 2, dtype=np.float64) * step)
    return _between(notation.grid.at_or_above(cuts), start, stop)


def rounded(notation: Notation, values: Floats, leeways: Floats) -> Floats:
    """An edge at a round number for each of the values, within about its leeway."""
    steps = np.array([_round_width(notation, max(leeway, 1e-110)) for leeway in leeways.tolist()])
    return notation.grid.at_or_above(_tidy(np.rint(values / steps) * steps))


def _between(cuts: Floats, start: float, stop: float) -> Floats:
    return np.unique(cuts[(cuts > start) & (cuts < stop)])


def _tidy(values: Floats) -> Floats:
    """Without the error of multiplying, so that three times 0.1 is the 0.3 that a file holds."""
    return np.array([float(f"{each:.15g}") + 0.0 for each in values.tolist()])


def _round_width(notation: Notation, width: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten; of days, if it is that long."""
    unit = notation.per_day if width >= notation.per_day else 1
    power = math.floor(math.log10(width / unit))
    options = [unit * float(f"{digit}e{power}") for digit in (1, 2, 5, 10)]
    return min(options, key=lambda option: abs(math.log(option / width)))
