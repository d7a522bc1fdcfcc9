"""A column's counted ranges as plain numbers, for the code that cuts real ones into bins."""

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, sums_by
from tabtrust.data.coding import Coded
from tabtrust.data.column import Column

_POINTS_IN_A_RANGE = 9
"""A range's rows are spread over so many numbers, so that a round edge can fall inside it."""


def as_numbers(column: Column, counts: Floats) -> tuple[Coded, Floats]:
    """Some numbers from each range, and the rows that each stands for. Dates are in days."""
    assert column.notation is not None
    grid, along = column.notation.grid, np.linspace(0, 1, _POINTS_IN_A_RANGE)[:, None]
    points = grid.at_or_above(column.low * (1 - along) + column.high * along)
    points = points.clip(column.low, column.high).ravel()
    numbers, places = np.unique(points / column.notation.per_day, return_inverse=True)
    people = sums_by(places, np.tile(counts[: column.ranges], along.size) / along.size)
    no_labels = pl.Series([], dtype=pl.String)
    return Coded(column.name, numbers, no_labels, (), (column.notation,)), people
